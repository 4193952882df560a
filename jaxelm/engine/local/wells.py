"""The size of the wells around some ends of descents.

Near a minimum the energy rises as a power of the distance: the square in a smooth well, the first
power at a kink. A power law has no scale. The well's own length is where that law gives way, and
its depth is the rise there. Neither depends on the bounds, or on anything far from the well.
"""

from typing import NamedTuple

import numpy as np

from jaxelm.engine.local import Local, conditioning, states
from jaxelm.engine.local.probing import SHARP
from jaxelm.engine.local.rules import NO_METRIC
from jaxelm.engine.local.stationary import expansion, place
from jaxelm.kernels.newton import Site

_DISTANCES = np.geomspace(1e-16, 0.5, 41)
"""In the smooth chart."""
_RAYS = 3
_HARMONIC = 0.2
"""The share by which a rise may miss what the curvature foretells. Nearer in, terms that cancel
can hide a part of it."""
_CLEAR = 1e4
"""A rise is clear of rounding at so many times the least change that shows at all."""
_OFF_CENTRE = 30
"""The law is read from so many times the distance by which the end misses its minimum."""
_BESIDE = 1e-11
"""In the smooth chart. So near to an end, falls are noise, and laws come from its own offset."""
_DEPARTURE = 0.5
"""The change of exponent at which the law has given way."""
_GENTLE = 0.1
"""The quantile of a state's uphill moves that is its depth. The others may meet a penalty."""


class Wells(NamedTuple):
    """One entry for each end whose well has a scale."""

    lengths: np.ndarray
    depths: np.ndarray
    exponents: np.ndarray
    metric: np.ndarray = NO_METRIC
    """Their common shape; see `conditioning`."""
    rounding: float = 0.0
    """Near the lowest end, a change of energy above this is surely real."""


class _Size(NamedTuple):
    length: float
    depth: float
    exponent: float


def measure(local: Local, x: np.ndarray) -> Wells:
    """The wells of some ends, lowest first, which must be as low as rounding lets them get."""
    if local.geometry.discrete:
        return Wells(*np.reshape(_among_neighbours(local, x), (-1, 3)).T)
    site = expansion(local, x)
    with np.errstate(all="ignore"):  # Whatever is not finite fails the comparisons.
        changes, foretold = _along_rays(local, site)
        laws = [list(map(_law, *end)) for end in zip(changes, foretold, strict=True)]
    # If some ends are at kinks or rise as their curvature foretells, the others do not count.
    sure = any(law.sure for end in laws for law in end)
    sizes = ([law.size for law in end if law.size and law.sure == sure] for end in laws)
    medians = np.reshape([np.median(size, axis=0) for size in sizes if size], (-1, 3))
    lengths, depths, exponents = medians.T
    rounding = _CLEAR * max(_noise(changes[0]), np.spacing(abs(site.energy[0])))
    rounding = max(rounding, np.spacing(depths[:1]).sum())  # Near 0, energies show mere offsets.
    return Wells(lengths, depths, exponents, conditioning.metric(local, site), rounding)


def _among_neighbours(local: Local, x: np.ndarray) -> list[_Size]:
    sizes = []
    for energy, changes in zip(*states.changes(local.program, x), strict=True):
        finite = np.abs(changes[np.isfinite(changes)])
        rounding = _CLEAR * local.program.epsilon * (abs(energy) + min(finite.max(initial=0), 1))
        if len(uphill := finite[finite > rounding]):
            sizes.append(_Size(1, np.quantile(uphill, _GENTLE, method="lower"), 1))
    return sizes


def _along_rays(local: Local, site: Site) -> tuple[np.ndarray, np.ndarray]:
    """The changes of energy by end, ray, side and distance; and those that curvature foretells."""
    shares = np.random.default_rng(0).normal(
        size=(1 if local.program.thrifty else _RAYS, site.curvatures.shape[1])
    )
    shares /= np.linalg.norm(shares, axis=1, keepdims=True)
    rays = np.nan_to_num(shares @ site.axes)
    offsets = np.stack([rays, -rays], axis=2)[..., None, :] * np.append(0, _DISTANCES)[:, None]
    energy = local.program.evaluate(
        place(local.program, site.coords[:, None, None, None] + offsets)
    )
    foretold = (site.curvatures @ shares.T**2)[..., None] * _DISTANCES**2 / 2
    return energy[..., 1:] - energy[..., :1], foretold


def _noise(changes: np.ndarray) -> float:
    """Of one end's energy: the least change that shows at all, or a fall right beside it."""
    visible = np.abs(changes[np.isfinite(changes) & (changes != 0)])
    return max(visible.min(initial=np.inf), -changes[..., _DISTANCES < _BESIDE].min())


class _Law(NamedTuple):
    """How the energy rises along one ray."""

    size: _Size | None
    sure: bool = False
    """Whether it rises as from a kink, or as foretold."""


def _law(changes: np.ndarray, foretold: np.ndarray) -> _Law:
    """From the changes on both sides. Far from a kink the curvature may well be right again."""
    rise = np.sum(changes / 2, axis=0)
    clear = _clear(changes)
    size = _end_of_law(rise, clear[0]) if len(clear) else None
    if size and size.exponent < SHARP:
        return _Law(size, sure=True)
    harmonic = (np.abs(rise / foretold - 1) < _HARMONIC) & (changes.min(axis=0) > foretold / 2)
    harmonic &= _DISTANCES >= _BESIDE
    if len(onsets := np.flatnonzero(harmonic[:-2] & harmonic[1:-1] & harmonic[2:])):
        return _Law(_end_of_law(rise, onsets[0]), sure=True)
    return _Law(size)


def _clear(changes: np.ndarray) -> np.ndarray:
    """The distances at which both sides of a ray rise clear of rounding and of the end's offset."""
    lower, visible = changes.min(axis=0), np.abs(changes).max(axis=0)
    clear = np.flatnonzero(lower / _CLEAR > visible[np.argmax(visible > 0)])
    near = slice(clear[0] if len(clear) else 0)
    missed = _DISTANCES[near][lower[near] < -visible[near] / 2].max(initial=0)
    return clear[_DISTANCES[clear] >= max(_OFF_CENTRE * missed, _BESIDE)]


def _end_of_law(rise: np.ndarray, first: int) -> _Size | None:
    """The size on one ray, if a law holds from the distance number `first` on."""
    exponents = np.diff(np.log(rise[first:])) / np.diff(np.log(_DISTANCES[first:]))
    holds = (np.abs(exponents - exponents[:1]) < _DEPARTURE) & (exponents > _DEPARTURE)
    held = int(np.argmin(np.append(holds, False)))
    return _Size(_DISTANCES[first + held], rise[first + held], exponents[0]) if held >= 2 else None
