"""Pairs of minima whose barrier is known, and a dense scan of a route."""

import itertools

import jax.numpy as jnp
import numpy as np

import jaxelm
from jaxelm.spaces.geometry import Geometry


def double_wells(dim, flips, seed=0, rotated=True):
    """A sum of tilted double wells, two minima that differ in some, and their barrier.

    The barrier comes from the lowest way through all sets of flipped wells.
    """
    rng = np.random.default_rng(seed)
    rotation = np.linalg.qr(rng.normal(size=(dim, dim)))[0] if rotated else None
    heights, tilts = rng.uniform(1, 3, dim), rng.uniform(-0.5, 0.5, dim)

    def wells(y, heights=heights, tilts=tilts):
        return heights * ((y**2 - 1) ** 2 + tilts * y)

    def energy(x, data):
        return jnp.sum(wells(x if data[0] is None else data[0] @ x, *data[1:]))

    roots = np.array([-1.0, 0.0, 1.0])[:, None] * np.ones(dim)
    for _ in range(30):
        roots -= (4 * roots**3 - 4 * roots + tilts) / (12 * roots**2 - 4)
    low, top, high = wells(roots)
    lowest = {(): -np.inf}
    for size in range(1, flips + 1):
        for flipped in itertools.combinations(range(flips), size):
            level = low.sum() + np.sum((high - low)[list(flipped)])
            lowest[flipped] = min(
                max(lowest[tuple(k for k in flipped if k != last)], level + (top - high)[last])
                for last in flipped
            )
    ends = np.array([roots[0], np.where(np.arange(dim) < flips, roots[2], roots[0])])
    problem = jaxelm.Problem(energy, jaxelm.spaces.Real(dim), (rotation, heights, tilts))
    return problem, *(ends @ rotation if rotated else ends), lowest[tuple(range(flips))]


def dense_top(problem, route, count=400):
    """The highest energy among so many points on each segment."""
    geometry = Geometry(problem.space)
    x = geometry.ravel(route.points, route.energies.shape, np)
    lines = (geometry.unravel(np.linspace(a, b, count)) for a, b in itertools.pairwise(x))
    return max(jaxelm.evaluate(problem, line).max() for line in lines)
