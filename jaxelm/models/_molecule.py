"""Atoms that are held by given bonds: their graph, their starts and their torsions."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.sparse.csgraph import shortest_path

_TRIES = 16
_CLEAR, _BESIDE = 1.6, 2.2
"""In bonds: how near atoms with no bond may come, and how far apart molecules are put."""


def steps_between(bonds: Any, atoms: int) -> np.ndarray:
    """The bonds on the shortest way between any two atoms, or `atoms` if there is none."""
    pairs = np.array(list(bonds) if np.iterable(bonds) else bonds, object)
    whole = all(isinstance(end, int | np.integer) and 0 <= end < atoms for end in pairs.flat)
    if pairs.shape[1:] != (2,) or not whole or np.any(pairs[:, 0] == pairs[:, 1]):
        raise ValueError(
            f"bonds must list pairs of different atoms by their numbers from 0 to {atoms - 1}, "
            f"such as [(0, 1), (1, 2)]; got {bonds!r:.60}."
        )
    joined = np.zeros((atoms, atoms))
    joined[*pairs.astype(int).T] = 1
    return np.minimum(shortest_path(joined, directed=False), atoms).astype(int)


def refined(kinds: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Kinds that also part the atoms whose places in the graph differ."""
    while True:
        views = np.sort(steps * len(kinds) + kinds, axis=1)
        finer = np.unique(views, axis=0, return_inverse=True)[1].ravel()
        if finer.max() == kinds.max():
            return finer
        kinds = finer


def assembled(steps: np.ndarray, key: Array) -> Array:
    """Add each atom beside one that it is bonded to, clear of the others. Lengths are in bonds."""
    count = len(steps)
    first = np.argmax(steps < count, axis=1)
    order = np.lexsort((steps[np.arange(count), first], first))
    bonded, places = jnp.asarray(steps[order][:, order] == 1), np.arange(count)

    def add(k: Array, x: Array) -> Array:
        keys, there = jax.random.split(jax.random.fold_in(key, k), 3), places < k
        held = jnp.any(bonded[k] & there)
        host = jnp.where(held, jnp.argmax(bonded[k]), jax.random.randint(keys[0], (), 0, k))
        way = jax.random.normal(keys[1], (_TRIES, 3))
        way *= jnp.where(held, 1, _BESIDE) / jnp.linalg.norm(way, axis=1, keepdims=True)
        gaps = jnp.linalg.norm((x[host] + way)[:, None] - x, axis=-1)
        strain = jnp.where(bonded[k], jnp.abs(gaps - 1), jnp.maximum(_CLEAR - gaps, 0))
        strain = jnp.sum(there * strain, axis=1) + 0.03 * jax.random.normal(keys[2], (_TRIES,))
        return jnp.where((places == k)[:, None], x[host] + way[jnp.argmin(strain)], x)

    x = jax.lax.fori_loop(1, count, add, jnp.zeros((count, 3)))[np.argsort(order)]
    return x - x.mean(axis=0)


def torsions(steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The bonds that lie in no ring and at no end; and the atoms beyond each."""
    pairs = np.argwhere(np.triu(steps == 1))
    beyond, behind = (steps[pairs[:, k]] < steps[pairs[:, 1 - k]] for k in (1, 0))
    crossing = np.sum((beyond @ (steps == 1).astype(int)) * ~beyond, axis=1)
    free = (crossing == 1) & (np.minimum(beyond.sum(axis=1), behind.sum(axis=1)) > 1)
    return pairs[free], beyond[free]


def twist(pairs: np.ndarray, beyond: np.ndarray, key: Array, x: Array) -> tuple[Array, Array]:
    """Turn one side of a bond about it, by any angle."""
    choosing, turning = jax.random.split(key)
    number = jax.random.randint(choosing, (), 0, len(pairs))
    angle, (a, b) = 2 * np.pi * jax.random.uniform(turning), x[jnp.asarray(pairs)[number]]
    axis = (b - a) / jnp.linalg.norm(b - a)
    across = jnp.cross(axis, x - b)
    move = jnp.sin(angle) * across + (1 - jnp.cos(angle)) * jnp.cross(axis, across)
    return x + jnp.asarray(beyond)[number][:, None] * move, jnp.zeros(())
