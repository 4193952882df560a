"""The (basin, level) bins: which one a point is in, and what it weighs."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

LEVELS = 24
_NEIGHBOURS = 8


class Ladder(NamedTuple):
    """Levels that widen geometrically above the best minimum. The last has no upper end."""

    base: Any
    width: Any
    growth: Any

    def height(self, energy: Any) -> Any:
        """The level as a real number. Serves NumPy and JAX arrays."""
        xp = energy.__array_namespace__()
        return xp.log1p(xp.maximum(energy - self.base, 0) / self.width) / self.growth

    def level(self, energy: Any) -> Any:
        """The level's index."""
        return energy.__array_namespace__().minimum(self.height(energy), LEVELS - 1).astype(int)

    def energy(self, height: Any) -> Any:
        """The inverse of `height`, on the host."""
        return self.base + self.width * np.expm1(self.growth * height)

    def interpolate(self, values: Any, energy: Any) -> Any:
        """A curve through one value at the middle of each level."""
        xp = energy.__array_namespace__()
        place = xp.clip(self.height(energy) - 0.5, 0, LEVELS - 1)
        below = xp.minimum(place.astype(int), LEVELS - 2)
        return values[below] + (place - below) * (values[below + 1] - values[below])


class Weights(NamedTuple):
    """The chains sample the density `exp(-trend(E) - table[basin, level])`."""

    ladder: Ladder
    trend: Any
    table: Any
    """One row per basin that has bins of its own, and a last row for the pool."""

    def total(self, slot: Any, energy: Any) -> Any:
        """The log weight of a point with this basin and energy."""
        own = self.table[slot, self.ladder.level(energy)]
        return self.ladder.interpolate(self.trend, energy) + own


class Index(NamedTuple):
    """The known minima, sorted along one generic direction. Unused rows have infinite keys."""

    direction: Any
    keys: Any
    features: Any
    energies: Any
    radii: Any
    slots: Any
    window: Any


def look_up(index: Index, features: Array, energy: Array, pool: int) -> Array:
    """The slot of the known minimum at which a descent ended, or else the pool's.

    A miss costs only efficiency: the host identifies whatever lands in the pool.
    """
    middle = jnp.searchsorted(index.keys, jnp.sum(features * index.direction))
    rows = jnp.clip(middle + jnp.arange(_NEIGHBOURS) - _NEIGHBOURS // 2, 0, len(index.keys) - 1)
    gaps = jnp.sum((index.features[rows] - features) ** 2, axis=1)
    same = (gaps <= index.radii[rows] ** 2) & (
        jnp.abs(index.energies[rows] - energy) <= index.window
    )
    nearest = rows[jnp.argmin(jnp.where(same, gaps, jnp.inf))]
    return jnp.where(same.any(), index.slots[nearest], pool)
