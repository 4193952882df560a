"""The (basin, level) bins: which one a point is in, and what it weighs."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxelm.kernels import rows

LEVELS = 24
POOL = -1
"""The label of a descent that reached no known minimum."""
HIGHEST_RISE = 1e200
"""Energies further above a ladder's base are weighed and summed as if they were this far."""
STRAIGHT = 1e-12
"""The bend of a ladder whose levels all grow by one factor."""
_NEIGHBOURS = 8
"""Rows of the index that are compared with an end."""


class Ladder(NamedTuple):
    """Levels that widen geometrically above the best minimum. The last has no upper end."""

    base: float
    width: float
    growth: float
    bend: float = STRAIGHT
    """How fast the growth itself grows, so that few levels can span any number of decades."""

    def height(self, energy: Any) -> Any:
        """The level as a real number. Serves NumPy and JAX arrays, as do the next two."""
        xp = energy.__array_namespace__()
        folds = xp.log(1 + xp.clip(energy - self.base, 0, HIGHEST_RISE) / self.width)
        return xp.log1p(self.bend * folds) / (self.bend * self.growth)

    def level(self, energy: Any) -> Any:
        """The level's index."""
        return level_at(self.height(energy))

    def interpolate(self, values: Any, energy: Any) -> Any:
        """A curve through one value at the middle of each level."""
        return curve_at(values, self.height(energy))

    def energy(self, height: Any) -> Any:
        """The inverse of `height`, on the host."""
        folds = np.expm1(self.bend * self.growth * height) / self.bend
        return self.base + self.width * np.expm1(folds)


def level_at(height: Any) -> Any:
    """The index of the level at a height."""
    return height.__array_namespace__().minimum(height, LEVELS - 1).astype(np.int32)


def curve_at(values: Any, height: Any) -> Any:
    """As `Ladder.interpolate`, at a height."""
    xp = height.__array_namespace__()
    place = xp.clip(height - 0.5, 0, LEVELS - 1)
    below = xp.minimum(place.astype(np.uint32), LEVELS - 2)
    low = values[below]
    return low + (place - below) * (values[below + 1] - low)


class Weights(NamedTuple):
    """The chains sample the density `exp(-trend(E) - table[slot, level])`."""

    ladder: Ladder
    trend: Array
    table: Array
    """A row for each slot: one for each basin that has bins of its own, and last the pool's."""

    def total(self, slot: Array, height: Array) -> Array:
        """The log weight of a point in this slot's basin and at this height."""
        return curve_at(self.trend, height) + self.own(slot, height)

    def own(self, slot: Array, height: Array) -> Array:
        """The table's part of that."""
        return self.table.ravel()[(slot * LEVELS + level_at(height)).astype(jnp.uint32)]


class Index(NamedTuple):
    """The known minima, sorted along one generic direction. Unused rows have infinite keys."""

    sketch: Array
    """A random projection of the features. Its first column is that direction."""
    keys: Array
    features: Array
    facts: Array
    """For each row: the minimum's energy, its radius, its node and its slot."""
    window: Array
    """How far above its minimum a descent may stop."""
    roof: Array
    """Beyond this size of energy, the window grows in proportion."""


def look_up(index: Index, features: Array, energy: Array, pool: int) -> tuple[Array, Array]:
    """The node and the slot of the known minimum at which each descent ended, or the pool's.

    The host identifies whatever is not found here, but the chain is weighed as in the pool.
    """
    middle = _bisect(index.keys, jnp.sum(features * index.sketch[:, 0], axis=1))

    window = index.window * jnp.maximum(jnp.abs(energy) / index.roof, 1)

    def compare(offset: Array, best: tuple[Array, Array]) -> tuple[Array, Array]:
        row = middle + (offset - _NEIGHBOURS // 2)
        known, facts = rows.take((index.features, index.facts), row)
        gap = jnp.sum((known - features) ** 2, axis=1)
        same = (gap <= facts[:, 1] ** 2) & (jnp.abs(facts[:, 0] - energy) < window)
        return rows.choose(same & (gap < best[0]), (gap, row), best)

    nothing = (jnp.full_like(energy, jnp.inf), middle)
    gap, row = jax.lax.fori_loop(jnp.int32(0), jnp.int32(_NEIGHBOURS), compare, nothing)
    labels = rows.take(index.facts, row)[:, 2:].astype(jnp.int32)
    found = gap < jnp.inf
    return jnp.where(found, labels[:, 0], POOL), jnp.where(found, labels[:, 1], pool)


def _bisect(keys: Array, wanted: Array) -> Array:
    """How many of the ascending keys lie below each wanted one."""
    bits = len(keys).bit_length()

    def halve(done: Array, below: Array) -> Array:
        ahead = below + (1 << (bits - 1 - done))
        return jnp.where(rows.take(keys, ahead - 1) < wanted, ahead, below)

    first = jnp.zeros(wanted.shape, jnp.int32)
    return jax.lax.fori_loop(jnp.int32(0), jnp.int32(bits), halve, first)
