"""Go down from a batch of points, each free or held in a plane of its own."""

from typing import NamedTuple

import numpy as np

from jaxelm.engine.routes.ground import Ground
from jaxelm.kernels.saddles import Plane, Relax

_LONGEST_STEP = 0.15
"""As a share of a problem's length."""
_TRAIL_GROWTH = 2
"""A trail keeps a point whenever the steps have grown by this factor."""


class Lowered(NamedTuple):
    """Where each search ended."""

    u: np.ndarray
    energy: np.ndarray
    gradient: np.ndarray
    """The whole of it, also across the plane."""
    converged: np.ndarray


def lowered(
    ground: Ground,
    start: np.ndarray,
    normal: np.ndarray | None,
    length: np.ndarray,
    patience: int,
    reach: float = np.inf,
) -> Lowered:
    """Go down from each start, at right angles to its unit `normal` if there is one.

    Steps are short beside each one's `length`, and it stops at `reach` times that from its start,
    or after `patience` evaluations.
    """
    normal = np.zeros_like(start) if normal is None else normal
    plane = Plane(start, normal, _LONGEST_STEP * length, reach * length)
    shared = (ground.rounding, np.int32(1 + patience))
    return Lowered(*ground.run(Relax, plane, ground.sizes.first_step * length, shared=shared))


def trail(ground: Ground, start: np.ndarray, length: float, patience: int) -> list[np.ndarray]:
    """Some points on the way down from one start, which is the first of them."""
    points, steps = [start], 1
    while steps < patience:
        end = lowered(ground, start[None], None, np.full(1, length), steps)
        points.append(end.u[0])
        steps = patience if end.converged[0] else _TRAIL_GROWTH * steps
    return points


def dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Each row's inner product."""
    return np.einsum("ij,ij->i", a, b)


def across(vectors: np.ndarray, normal: np.ndarray) -> np.ndarray:
    """Each row without its part along a unit vector."""
    return vectors - dot(vectors, normal)[:, None] * normal


def unit(vectors: np.ndarray) -> np.ndarray:
    """Each row with length 1, unless it is zero."""
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-300)
