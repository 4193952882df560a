"""What makes a space discrete: a table of moves between flat vectors of small integers."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

_SKETCH = 16


class Lattice(NamedTuple):
    """Move `m` sets `x[sites[m]]` to `factors[m] * x[sites[m]] + offsets[m]`, at two sites.

    A move of one site names it twice.
    """

    sites: Any
    factors: Any
    offsets: Any
    least: Any
    """The lowest value that a move may write."""
    sketch: Any
    """A random projection. Different states never have the same image."""

    @classmethod
    def build(cls, size: int, sites: Any, factors: Any, offsets: Any, least: Any) -> "Lattice":
        """From columns that broadcast to one row a move."""
        table = (np.broadcast_to(a, (len(sites), 2)) for a in (sites, factors, offsets, least))
        sketch = np.random.default_rng(0).normal(size=(size, _SKETCH)) / np.sqrt(size * _SKETCH)
        return cls._make([*(column.astype(np.int32) for column in table), sketch])

    def apply(self, x: Any, move: Any) -> Any:
        """The state after a move. One that is not allowed changes nothing."""
        new = self.factors[move] * x[self.sites[move]] + self.offsets[move]
        sites = jnp.where(jnp.all(new >= self.least[move]), self.sites[move], -1)
        place, new = jnp.arange(len(x), dtype=jnp.int32), new.astype(x.dtype)
        return jnp.where(place == sites[0], new[0], jnp.where(place == sites[1], new[1], x))

    def allowed(self, x: Any) -> Any:
        """Which moves lead from one state to another."""
        old = x[self.sites]
        new = self.factors * old + self.offsets
        return (new[:, 0] != old[:, 0]) & (new[:, 0] >= self.least[:, 0])
