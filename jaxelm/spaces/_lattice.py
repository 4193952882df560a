"""What makes a space discrete: a table of moves between flat vectors of small integers."""

from typing import Any, NamedTuple

import numpy as np

_SKETCH = 16


class Lattice(NamedTuple):
    """Move `m` sets `x[sites[m]]` to `factors[m] * x[sites[m]] + offsets[m]`, at two sites.

    A move of one site names it twice. One that `swaps` first exchanges the two values.
    """

    sites: Any
    factors: Any
    offsets: Any
    least: Any
    """The lowest value that a move may write."""
    swaps: Any
    """None if no move does. The arrays here identify a space in its checkpoints, so the spaces of
    release 1.0 may gain none."""
    sketch: Any
    """A random projection. Different states never have the same image."""

    @classmethod
    def build(
        cls, size: int, sites: Any, factors: Any, offsets: Any, least: Any, swaps: Any = 0
    ) -> "Lattice":
        """From columns that broadcast to one row a move."""
        table = [
            np.broadcast_to(column, (len(sites), 2)).astype(np.int32)
            for column in (sites, factors, offsets, least, swaps)
        ]
        sketch = np.random.default_rng(0).normal(size=(size, _SKETCH)) / np.sqrt(size * _SKETCH)
        return cls._make([*table[:-1], table[-1] if table[-1].any() else None, sketch])

    def columns(self, first_site: int) -> tuple[Any, ...]:
        """As `build` takes them, for a part of a longer vector."""
        swaps = np.zeros_like(self.sites) if self.swaps is None else self.swaps
        return self.sites + first_site, self.factors, self.offsets, self.least, swaps

    def written(self, old: Any, move: Any = slice(None)) -> Any:
        """What some moves write at their two sites, over the `old` values. Serves NumPy too."""
        if self.swaps is not None:
            old = old + self.swaps[move] * (old[..., ::-1] - old)
        return self.factors[move] * old + self.offsets[move]

    def allowed(self, x: Any) -> Any:
        """Which moves lead from one state to another."""
        old = x[self.sites]
        new = self.written(old)
        return (new[:, 0] != old[:, 0]) & (new[:, 0] >= self.least[:, 0])
