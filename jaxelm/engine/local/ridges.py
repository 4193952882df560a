"""Ridges between some ends of descents, which bound the size of the wells from above.

A well can follow its power law along nearly every ray, far past a neighbour: in a mixture of
Gaussians all but one direction do. A ridge shows that it has ended, whatever its bottom is like.
"""

from typing import NamedTuple

import numpy as np

from jaxelm.engine.local import Local, lines
from jaxelm.engine.local.descents import Ends
from jaxelm.engine.local.stationary import coordinates, expansion, place

_DISTANCES = np.geomspace(1e-9, 0.5, 40)
"""In the smooth chart."""
_WIDENING = 1.3
"""While a ray leads outwards, each of its points is at least so much further than the last."""
_AXES, _PAIRED = 64, 32
"""The most axes of each kind that are scanned, and the most ends of which all pairs are."""
_LANES_EACH = 4
"""Costly energies, which have few lanes, get fewer of both."""
_PROMINENT = 1e-6
"""A ridge rises above both its ends by at least this share of its height above the lowest end."""


class Ridges(NamedTuple):
    """How far each lies from an end, and how high above it."""

    lengths: np.ndarray = np.zeros(0)
    heights: np.ndarray = np.zeros(0)


def among(local: Local, ends: Ends, rounding: float) -> Ridges:
    """The lowest end comes first. A change of energy counts above the `rounding`."""
    count = local.program.lanes // _LANES_EACH
    found = [_between(local, ends, min(count, _PAIRED), rounding)]
    if count:
        found.append(_on_axes(local, ends.x[:1], min(count, _AXES), rounding))
    return Ridges(*np.hstack(found))


def _between(local: Local, ends: Ends, count: int, rounding: float) -> Ridges:
    """On the segments from the first end to every other, and between the first `count`."""
    program = local.program
    a, b = np.triu_indices(len(ends.x), 1)
    a, b = (rows[(a == 0) | (b < count)] for rows in (a, b))
    if not len(a):
        return Ridges()
    x, images = ends.x[a], program.align(ends.x[b], ends.x[a])
    tops = lines.rough_tops(program, x, images)
    lower, higher = np.sort(ends.energy[[a, b]], axis=0)
    parted = tops - higher > rounding + _PROMINENT * (tops - ends.energy[0])
    apart = np.linalg.norm(coordinates(program, images) - coordinates(program, x), axis=1)
    return Ridges(apart[parted] / 2, (tops - lower)[parted])


def _on_axes(local: Local, x: np.ndarray, count: int, rounding: float) -> Ridges:
    """The first peak along each axis of one point's Hessian, and of the coordinates."""
    program, site = local.program, expansion(local, x)
    dim = local.geometry.dim
    rays = np.vstack([np.nan_to_num(site.axes[0, :count]), np.eye(min(count, dim), dim)])
    rays = np.vstack([rays, -rays])
    points = place(program, site.coords[0] + rays[:, None] * _DISTANCES[:, None])
    rise = program.evaluate(points) - site.energy[0]
    # The chart folds at a bound, and a ray that has turned back there falls without any ridge.
    away = local.geometry.length(points - points[:, :1])
    outward = np.cumprod(away[:, 1:] > _WIDENING * away[:, :-1], axis=1) > 0
    risen = np.isfinite(rise[:, :-1]) & (rise[:, :-1] > rounding)
    falls = outward & risen & (rise[:, 1:] + rounding < (1 - _PROMINENT) * rise[:, :-1])
    ray = np.flatnonzero(falls.any(axis=1))
    peak = np.argmax(falls[ray], axis=1)
    return Ridges(_DISTANCES[peak], rise[ray, peak])
