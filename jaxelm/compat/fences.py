"""Keep XLA from repeating work.

It copies a cheap-looking expression into every consumer, however long the expression is. Those
copies then take much of the time to compile a kernel, and to run it. Some versions drop
`optimization_barrier` too early to prevent that. None copies a division or a reduction.
"""

from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import Array

Tree = TypeVar("Tree")


class Fence:
    """Marks arrays that are to be computed once and stored.

    `unknown` is any traced number that is not negative. Integers must fit in 53 bits.
    """

    def __init__(self, unknown: Array | float) -> None:
        self._true = jnp.asarray(unknown >= 0)

    def __call__(self, values: Tree) -> Tree:
        """The same values."""
        return jax.tree.map(self._divided, values)

    def _divided(self, array: Array) -> Array:
        wide = jax.lax.convert_element_type(array, jnp.float64)
        # A divisor that is plainly one number would be turned into a factor.
        ones = jax.lax.select(self._true, jax.lax.full_like(wide, 1), wide)
        return jax.lax.convert_element_type(jax.lax.div(wide, ones), array.dtype)
