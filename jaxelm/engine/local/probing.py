"""Tell by energies alone what kind of place a point is, where its curvature cannot."""

from typing import NamedTuple

import numpy as np

from jaxelm.engine.local.interface import FAILED, Local
from jaxelm.engine.local.stationary import coordinates, newton_search, place
from jaxelm.engine.runtime.program import Program
from jaxelm.engine.runtime.rows import take
from jaxelm.kernels.newton import DENSE, Search, Site
from jaxelm.landscape.internal import FLAT, KINK, SOFT

CLEAR = 10
"""A change is clear at so many times the rounding noise."""
FARTHEST = 0.03
_NEAREST, _RATIO = 1e-7, 3.0
"""With `FARTHEST`, the distances of probes in the smooth chart. The nearest is zoomed."""
_GENERIC, _OWN_AXES, _COORDINATE_AXES = 6, 16, 64
"""Directions in which a point is probed."""
_GRAZE = 3e-4
"""In radians. A point that is so far off a minimum on a cliff is within a window of it."""
SHARP = 1.5
"""The energy rises from a kink with a lower power of the distance than this."""
_SHEER = 0.05
"""And from the foot of a cliff with a lower one than this."""
_RETURNED = 0.25
"""A search has come back if it ends within this share of the distance that it was sent out."""
_FLAT_RADIUS, _KINK_RADIUS = 0.05, 1e-3
"""Zoomed."""
_JITTER, _JITTERS, _STEADY = 1e-12, 4, 1e-5
"""A relative change of a point, how many are tried, and by what share its energy may change."""


class Bottoms(NamedTuple):
    """What probing has shown of some points."""

    shape: np.ndarray
    radius: np.ndarray
    lower: np.ndarray
    """For one that is no minimum, a point to go on from."""


def generic_directions(dim: int) -> np.ndarray:
    """A few unit vectors that lie along nothing in particular."""
    generic = np.random.default_rng(0).normal(size=(_GENERIC, dim))
    return generic / np.linalg.norm(generic, axis=1, keepdims=True)


def classify(local: Local, x: np.ndarray, site: Site, stationary: np.ndarray) -> Bottoms:
    """Each point is a KINK, a FLAT or a SOFT bottom, or FAILED.

    `stationary` says where Newton's method converged. A smooth point at which it did not is on a
    slope, unless it saw only part of the Hessian.
    """
    dim, zoom, rows = local.geometry.dim, local.rule.zoom, np.arange(len(x))
    fixed = np.concatenate([generic_directions(dim), np.eye(min(dim, _COORDINATE_AXES), dim)])
    fixed = np.tile(fixed, (len(x), 1, 1))
    rays = np.concatenate([site.axes[:, :_OWN_AXES], fixed], axis=1)
    if (cliff := against_cliff(local, x)).any():
        rays = np.concatenate([rays, _grazing(site, fixed) * cliff[:, None, None]], axis=1)
    rays = np.stack([rays, -rays], axis=2)
    count = np.log(FARTHEST / (_NEAREST * zoom)) / np.log(_RATIO)
    distances = np.geomspace(_NEAREST * zoom, FARTHEST, 1 + round(count))
    points = place(
        local.program, site.coords[:, None, None, None] + rays[..., None, :] * distances[:, None]
    )
    change = local.program.evaluate(points) - site.energy[:, None, None, None]
    noise = CLEAR * local.noise_at(site.energy)[:, None, None, None]

    # A ray falls if it gets clearly lower before it gets clearly higher.
    unbroken = np.maximum.accumulate(change, axis=-1) <= noise
    depth = np.where(unbroken & (change < -noise), change, np.inf).reshape(len(x), -1)
    falls = np.isfinite(depth).any(axis=1)
    lowest = points.reshape(*depth.shape, -1)[rows, np.argmin(depth, axis=1)]
    lower = np.where(np.reshape(falls, (-1, 1)), lowest, x)
    walled = np.isinf(change[..., 0]).any(axis=(1, 2)) & ~stationary
    sharp = _sharp(change, noise[..., 0])

    shape = np.where(sharp, KINK, np.where(stationary | (dim > DENSE), SOFT, FAILED))
    shape[falls | walled] = FAILED
    # How far the softest axis leads, on each side, before the energy has risen by a window.
    risen = change[:, 0] > local.window_at(site.energy)[:, None, None]
    reach = distances[np.where(risen.any(axis=-1), np.argmax(risen, axis=-1), -1)]
    if len(sent := np.flatnonzero((shape != FAILED) & stationary)):
        stays, sinks, ends = _send_out(local, take(site, sent), reach[sent])
        shape[sent[stays]] = FLAT
        shape[sent[sinks]] = FAILED
        lower[sent] = ends
    radius = np.where(shape == KINK, _KINK_RADIUS * zoom, reach.max(axis=1))
    return Bottoms(shape, np.where(shape == FLAT, _FLAT_RADIUS * zoom, radius), lower)


def against_cliff(local: Local, x: np.ndarray) -> np.ndarray:
    """Whether the energy jumps up right beside each point."""
    rays = generic_directions(local.geometry.dim)
    offsets = np.vstack([rays, -rays])[:, None] * np.array([[1], [_RATIO]])
    u = coordinates(local.program, x)[:, None, None] + _NEAREST * local.rule.zoom * offsets
    energy = local.program.evaluate(x)[:, None]
    near, far = np.moveaxis(local.program.evaluate(place(local.program, u)), -1, 0) - energy
    return np.any((near > CLEAR * local.window_at(energy)) & (far / _RATIO**_SHEER < near), axis=1)


def _grazing(site: Site, directions: np.ndarray) -> np.ndarray:
    """Both senses of some directions, turned to lie just below the level of the gradient.

    Beside a cliff few others lead down. One of these does, unless the gradient meets it squarely.
    """
    up = np.nan_to_num(site.slopes[:, None] @ site.axes)
    up /= np.abs(up).max(axis=-1, keepdims=True) + 1e-300
    up /= np.linalg.norm(up, axis=-1, keepdims=True) + 1e-300
    level = directions - directions @ up.mT * up
    return np.concatenate([level, -level], axis=1) - _GRAZE * up


def _sharp(change: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Whether the energy rises from each point more steeply than any smooth function can."""
    nearest, next_ = np.moveaxis(change[..., :2], -1, 0)
    return np.any((nearest > noise) & (next_ / _RATIO**SHARP < nearest), axis=(1, 2))


def _send_out(
    local: Local, site: Site, reach: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Step out along the softest axis, both ways, and let Newton's method fall from there.

    It comes back to a lone minimum, stays out on a flat bottom however that curves, and sinks on a
    slope. Returns which stay, which sink, and the lower end of each.
    """
    program, rows = local.program, np.arange(len(reach))
    axis = site.axes[:, :1] * np.array([[1.0], [-1.0]])
    out = place(program, site.coords[:, None] + reach[..., None] * axis)
    search = Search(out.reshape(reach.size, -1), axis.reshape(reach.size, -1), reach.ravel())
    x, there, _ = newton_search(local, search, climb=False, exact=True)
    x = x.reshape(out.shape)
    rise = np.where(np.isfinite(there.energy), there.energy, np.inf).reshape(reach.shape)
    rise -= site.energy[:, None]
    home = place(program, site.coords)[:, None]
    away = local.geometry.length(x - home) > _RETURNED * local.geometry.length(out - home)
    window = local.window_at(site.energy)[:, None]
    stays = np.any(away & (rise < window / CLEAR**2), axis=1)
    return stays, np.any(rise < -window, axis=1), x[rows, np.argmin(rise, axis=1)]


def reliable(program: Program, x: np.ndarray) -> np.ndarray:
    """Whether the energy at each point is more than rounding. Far out, a difference of huge terms
    can come out at any depth."""
    jitter = _JITTER * np.random.default_rng(0).normal(size=(_JITTERS, 1, x.shape[1]))
    energy = program.evaluate(x)
    with np.errstate(invalid="ignore"):
        changes = np.abs(program.evaluate(x * (1 + jitter)) - energy)
    changes = np.where(np.isfinite(changes), changes, 0)
    return np.isfinite(energy) & (changes.max(axis=0) <= _STEADY * np.maximum(np.abs(energy), 1))
