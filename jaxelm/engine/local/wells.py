"""The size of the wells around some ends of descents, read from energies alone.

Near a minimum the energy rises as a power of the distance: the square in a smooth well, the first
power at a kink. A power law has no scale. The well's own length is where that law gives way, and
its depth is the rise there. Neither depends on the bounds, or on anything far from the well.
"""

from typing import NamedTuple

import numpy as np

from jaxelm.engine.local import states
from jaxelm.engine.local.stationary import coordinates, place
from jaxelm.engine.runtime.program import Program

_DISTANCES = np.geomspace(1e-16, 0.5, 41)
"""In the smooth chart."""
_RAYS = 3
_CLEAR = 1e4
"""A rise is clear of rounding at so many times the least change that shows at all."""
_OFF_CENTRE = 30
"""The law is read from so many times the distance by which the end misses its minimum."""
_DEPARTURE = 0.5
"""The change of exponent at which the law has given way."""
_GENTLE = 0.1
"""The quantile of a state's uphill moves that is its depth. The others may meet a penalty."""


class Wells(NamedTuple):
    """One entry for each end whose well has a scale."""

    lengths: np.ndarray
    depths: np.ndarray


def measure(program: Program, x: np.ndarray, energy: np.ndarray) -> Wells:
    """The wells of some ends, which must have descended as far as rounding lets them."""
    find = _among_neighbours if program.geometry.discrete else _along_rays
    sizes = [size for size in find(program, x, energy) if len(size)]
    return Wells(*np.reshape([np.median(size, axis=0) for size in sizes], (-1, 2)).T)


def _among_neighbours(program: Program, x: np.ndarray, energy: np.ndarray) -> list[np.ndarray]:
    sizes = []
    for level, changes in zip(energy, states.changes(program, x)[1], strict=True):
        finite = np.abs(changes[np.isfinite(changes)])
        rounding = _CLEAR * program.epsilon * (abs(level) + min(finite.max(initial=0), 1))
        if len(uphill := finite[finite > rounding]):
            sizes.append(np.array([[1.0, np.quantile(uphill, _GENTLE, method="lower")]]))
    return sizes


def _along_rays(program: Program, x: np.ndarray, energy: np.ndarray) -> list[np.ndarray]:
    rays = np.random.default_rng(0).normal(size=(_RAYS, program.geometry.dim))
    rays /= np.linalg.norm(rays, axis=1, keepdims=True)
    offsets = np.stack([rays, -rays], axis=1)[:, :, None] * _DISTANCES[:, None]
    u = coordinates(program, x)[:, None, None, None] + offsets
    changes = program.evaluate(place(program, u)) - energy[:, None, None, None]
    return [np.array([size for ray in end if (size := _end_of_law(ray))]) for end in changes]


def _end_of_law(changes: np.ndarray) -> tuple[float, float] | None:
    """The length and the depth on one ray, from the changes of energy along its two sides."""
    lower, rise = changes.min(axis=0), np.sum(changes / 2, axis=0)
    visible = np.abs(changes).max(axis=0)
    if not visible.any():
        return None
    clear = np.flatnonzero(lower / _CLEAR > visible[np.argmax(visible > 0)])
    if not len(clear):
        return None
    missed = _DISTANCES[: clear[0]][lower[: clear[0]] < -visible[: clear[0]] / 2].max(initial=0)
    first = max(clear[0], int(np.searchsorted(_DISTANCES, _OFF_CENTRE * missed)))
    with np.errstate(all="ignore"):
        exponents = np.diff(np.log(rise[first:])) / np.diff(np.log(_DISTANCES[first:]))
        if len(exponents) < 2 or not exponents[0] > _DEPARTURE or np.isinf(exponents[0]):
            return None
        holds = np.abs(exponents - exponents[0]) < _DEPARTURE
    last = first + int(np.argmin(np.append(holds, False)))
    return float(_DISTANCES[last]), float(rise[last])
