"""Funnels under ripples, whose coarse trees follow from those of their one-dimensional terms.

The energy is a sum of one term for each axis of a frame, which may be rotated. Each term is a well
or a double well, plus a cosine. A bottom takes one bottom of each term, and its lowest way out
changes one term at a time.
"""

import itertools
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

import jaxelm
from jaxelm import spaces

_GRID = np.linspace(-3, 3, 600_001)


class Funnels(NamedTuple):
    problem: jaxelm.Problem
    min_depth: float
    energies: np.ndarray
    barriers: np.ndarray
    masses: np.ndarray
    """At temperature 1, with the basins parted at the terms' highest passes."""
    rotated: bool


def _terms(y, data, xp):
    smooth = data["double"] * ((y**2 - 1) ** 2 + data["tilt"] * y) + data["single"] * y**2
    return smooth + data["height"] * (1 - xp.cos(data["wave"] * y + data["phase"]))


def _energy(x, data):
    return jnp.sum(_terms(x @ data["frame"] if "frame" in data else x, data, jnp))


def generate(seed, dim):
    """With two or three double wells, and so four or eight basins."""
    rng = np.random.default_rng(seed)
    doubles = np.arange(dim) < rng.integers(2, 4)
    data = {
        "double": doubles * rng.uniform(5, 8, dim),
        "tilt": rng.uniform(-0.15, 0.15, dim),
        "single": ~doubles * rng.uniform(0.7, 1.5, dim),
        "height": rng.uniform(0.2, 0.4, dim),
        "wave": rng.uniform(9, 14, dim),
        "phase": rng.uniform(0, 2 * np.pi, dim),
    }
    floor, wells = 0.0, []
    for axis in range(dim):
        term = _terms(_GRID, {name: column[axis] for name, column in data.items()}, np)
        if not doubles[axis]:
            floor += term.min()
            continue
        left, right = np.argmin(term[_GRID < 0]), np.argmin(np.where(_GRID > 0, term, np.inf))
        top = left + np.argmax(term[left:right])
        share = np.exp(-term[:top]).sum() / np.exp(-term).sum()
        wells.append((term[[left, right]], term[top], (share, 1 - share)))
    corners = list(itertools.product((0, 1), repeat=len(wells)))
    energies = np.array(
        [floor + sum(w[0][k] for w, k in zip(wells, c, strict=True)) for c in corners]
    )
    masses = np.array([np.prod([w[2][k] for w, k in zip(wells, c, strict=True)]) for c in corners])
    barriers = np.where(np.eye(len(corners)), energies, np.inf)
    for (i, a), (j, b) in itertools.permutations(enumerate(corners), 2):
        if len(changed := np.flatnonzero(np.not_equal(a, b))) == 1:
            bottoms, top, _ = wells[changed[0]]
            barriers[i, j] = energies[i] - bottoms[a[changed[0]]] + top
    for k in range(len(corners)):
        barriers = np.minimum(barriers, np.maximum(barriers[:, k, None], barriers[k]))
    if rotated := bool(rng.random() < 0.5):
        data["frame"] = np.linalg.qr(rng.normal(size=(dim, dim)))[0]
    side = np.full(dim, 4.0 if rotated else 2.5)
    order = np.argsort(energies)
    problem = jaxelm.Problem(_energy, spaces.Box(-side, side), data)
    return Funnels(
        problem, 2.0, energies[order], barriers[np.ix_(order, order)], masses[order], rotated
    )


def errors(found, energies, barriers):
    """Whether a map has just the true basins where it vouches, and its worst barrier's error as a
    share of the higher basin's depth below it."""
    up_to = found.report.up_to + 1e-6
    ours, true = found.energies[found.energies <= up_to], energies[energies <= up_to]
    if len(ours) != len(true) or not np.allclose(ours, true, 0, 1e-5):
        return False, np.inf
    count = len(ours)
    if count < 2:
        return True, 0.0
    mine, theirs = found.barriers(count), barriers[:count, :count]
    # Sorted rows do not depend on the order of basins that are equally low.
    mine, theirs = np.sort(mine, axis=1)[:, 1:], np.sort(theirs, axis=1)[:, 1:]
    return True, float(np.max(np.abs(mine - theirs) / (theirs - true[:, None])))
