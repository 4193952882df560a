"""Keep XLA from repeating work.

It copies a cheap-looking expression into every consumer, however long the expression is. Random
draws and indices then take most of the time to compile a round, and much of the time to run it.
Some versions drop `optimization_barrier` too early to prevent that. None fuses across a branch.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array


def once(counter: Array, function: Callable[[], Any]) -> Any:
    """`function()`, computed once. `counter` is any count that is traced, but not batched."""
    function = jax.jit(function)
    shapes = jax.eval_shape(function)
    return jax.lax.cond(counter >= 0, function, lambda: jax.tree.map(jnp.zeros_like, shapes))
