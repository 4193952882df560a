"""Symmetric starts for clusters: atoms are added by whole orbits of a random point group.

The lowest structures of most potentials are symmetric, or nearly so, and there are few such
structures beside all the others. Lengths are in bonds.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

_AXES = range(2, 7)
"""The orders of a principal axis."""
_LEAST_ORDER, _MOST_ORDER = 4, 120
_RAYS = 64
"""From the centre. The next orbit is that of the first free place on one of them."""
_FINE, _AIM = 24, 0.2
"""So many more then pass about so far from that place, for a better one."""
_CONTACT, _NEAR = 0.3, 1.25
"""A place counts as nearer to the centre by the first, for each atom within the second."""
_SQUEEZE = 0.97
"""How near that place may lie to an atom. A ray seldom meets the very bottom of a hollow."""
_NOISE, _MISFIT = 0.15, 0.5
"""The nearest place is taken, give or take the first. One whose orbit is larger than the atoms that
are left counts as further by the second."""
_LARGER, _OFF_CENTRE = 1.3, 0.7
"""Half of the clusters grow larger, by up to the first factor, and then lose the atoms that lie
furthest from a point about so far from their centre."""
_SHAKE = 0.01
"""So that a descent can leave the symmetry."""
_SAME = 1 - 1e-9
"""A cosine."""


class _Groups(NamedTuple):
    """With a row for each group, and a column for each of its elements."""

    matrices: np.ndarray
    """The identity comes first. Zeros fill a row."""
    projections: np.ndarray
    """Onto what each element leaves in place."""
    chances: np.ndarray
    """That a ray lies there. They add up along a row."""


def symmetric(kinds: np.ndarray, key: Array) -> Array:
    """Atoms of these kinds. Each orbit has one kind, as far as their numbers allow."""
    count, keys, groups = len(kinds), jax.random.split(key, 8), _point_groups()
    number = jax.random.randint(keys[0], (), 0, len(groups.chances))
    matrices, projections, chances = (jnp.asarray(table)[number] for table in groups)
    element = jnp.sum(chances < jax.random.uniform(keys[1], (_RAYS, 1)), axis=1)
    room = int(_LARGER * count)
    wanted = jnp.maximum(jax.random.randint(keys[2], (), 2 * count - room, room + 1), count)
    x, orbit = _grown(room, wanted, matrices, projections[element], keys[3])
    middle = _OFF_CENTRE * jax.random.normal(keys[7], (3,))
    far = jnp.where(np.arange(room) < wanted, jnp.sum((x - middle) ** 2, axis=1), jnp.inf)
    x, orbit = (column[jnp.sort(jnp.argsort(far)[:count])] for column in (x, orbit))
    if kinds.any():
        x = x[jnp.argsort(jax.random.uniform(keys[4], (room,))[orbit])]
        x = x[jnp.argsort(jnp.argsort(jax.random.uniform(keys[5], (count,))[kinds]))]
    return x - x.mean(axis=0) + _SHAKE * jax.random.normal(keys[6], x.shape)


class _Rays(NamedTuple):
    """Directions from the centre."""

    ways: Array
    sizes: Array
    """Of their orbits."""
    least: Array
    """The radius from which a ray's own images keep clear of each other."""

    @classmethod
    def along(cls, matrices: Array, ways: Array) -> "_Rays":
        real = jnp.any(matrices != 0, axis=(1, 2))
        ways /= jnp.linalg.norm(ways, axis=1, keepdims=True)
        cosines = (ways[:, :, None] * ways[:, None]).reshape(-1, 9) @ matrices.reshape(-1, 9).T
        closest = jnp.max(jnp.where(real & (cosines <= _SAME), cosines, -1), axis=1)
        sizes = real.sum() // jnp.sum(cosines > _SAME, axis=1)
        return cls(ways, sizes, _SQUEEZE / jnp.sqrt(2 - 2 * closest))

    def places(self, x: Array, there: Any) -> tuple[Array, Array]:
        """The radius of the first free place on each beyond some atoms, and a cost of taking it."""
        along, squares = self.ways @ x.T, jnp.sum(x**2, axis=1)
        room = _SQUEEZE**2 - squares + along**2
        radii = jnp.where(there & (room > 0), along + jnp.sqrt(jnp.abs(room)), 0).max(axis=1)
        radii = jnp.maximum(radii, self.least)[:, None]
        gaps = (radii**2 - 2 * radii * along + squares) / _NEAR**2
        return radii[:, 0], radii[:, 0] - _CONTACT * jnp.sum(there / (1 + gaps**6), axis=1)


def _grown(
    room: int, count: Array, matrices: Array, planes: Array, key: Array
) -> tuple[Array, Array]:
    """`count` atoms in a table with more room, and a number for the orbit of each. `planes` project
    each ray's direction."""
    places, real = np.arange(room), jnp.any(matrices != 0, axis=(1, 2))
    keys = jax.random.split(key, 4)
    ways = jnp.sum(planes * jax.random.normal(keys[0], (_RAYS, 1, 3)), axis=-1)
    rays, jitter = _Rays.along(matrices, ways), _AIM * jax.random.normal(keys[1], (_FINE, 3))
    noise = _NOISE * jax.random.gumbel(keys[2], (_RAYS,))

    def add(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        x, orbit, placed = state
        there = places < placed
        radii, costs = rays.places(x, there)
        best = jnp.argmin(costs + _MISFIT * (rays.sizes > count - placed) - jnp.roll(noise, placed))
        finer = _Rays.along(matrices, radii[best] * rays.ways[best] + jitter @ planes[best])
        radii, costs = finer.places(x, there)
        best = jnp.argmin(costs)
        images = jnp.sum(matrices * finer.ways[best], axis=-1)
        marks = images @ np.array([0.6, 0.64, 0.48]) ** 0.5
        copies = jnp.tril(jnp.abs(marks[:, None] - marks) < 1e-9, -1).any(axis=1)
        rows = jnp.sum(jnp.cumsum(real & ~copies) <= (places - placed)[:, None], axis=1)
        new = (radii[best] + 1 - _SQUEEZE) * images[jnp.minimum(rows, _MOST_ORDER - 1)]
        x, orbit = jnp.where(there[:, None], x, new), jnp.where(there, orbit, placed)
        return x, orbit, placed + finer.sizes[best]

    centred = jax.random.bernoulli(keys[3]).astype(rays.sizes.dtype)
    start = (jnp.zeros((room, 3)), jnp.zeros(room, centred.dtype), centred)
    return jax.lax.while_loop(lambda state: state[2] < count, add, start)[:2]


@functools.cache
def _point_groups() -> _Groups:
    """Each is a group of rotations; or that with its negatives; or that with half of it negated."""
    from scipy.spatial.transform import Rotation  # Slow to import.

    def rotations(name: str) -> np.ndarray:
        return Rotation.create_group(name).as_matrix()

    names = ["T", "O", "I", *(f"{kind}{n}" for kind in "CD" for n in _AXES)]
    groups = list(map(rotations, names))
    groups += [np.concatenate([group, -group]) for group in groups]
    halves = [("O", "T"), *((f"D{n}", f"C{n}") for n in _AXES)]
    halves += [(f"{kind}{2 * n}", f"{kind}{n}") for kind in "CD" for n in _AXES]
    for whole, half in (map(rotations, pair) for pair in halves):
        kept = np.isclose(whole[:, None], half).all(axis=(2, 3)).any(axis=1)
        groups.append(np.where(kept[:, None, None], whole, -whole))
    rows = [_tabulated(group) for group in groups if len(group) >= _LEAST_ORDER]
    return _Groups(*map(np.array, zip(*rows, strict=True)))


def _tabulated(group: np.ndarray) -> _Groups:
    """Rays are as often in a mirror as in no special place, and half as often on an axis."""
    group = group[np.argsort(-np.trace(group, axis1=1, axis2=2), kind="stable")]
    values, vectors = np.linalg.eigh(group + group.mT)
    still = values > 2 * _SAME
    dimensions = still.sum(axis=1)
    chances = np.minimum(dimensions, 2) / np.bincount(dimensions)[dimensions]
    padding = [(0, _MOST_ORDER - len(group)), (0, 0), (0, 0)]
    return _Groups(
        np.pad(group, padding),
        np.pad(vectors * still[:, None] @ vectors.mT, padding),
        np.cumsum(np.pad(chances, padding[:1])) / chances.sum(),
    )
