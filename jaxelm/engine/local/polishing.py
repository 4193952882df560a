"""Polish the ends of continuous descents into minima, and check that they are what they seem."""

from typing import NamedTuple

import numpy as np

from jaxelm.engine.local.interface import FAILED, Gaussians, Local, Minima
from jaxelm.engine.local.stationary import newton_search, place
from jaxelm.engine.runtime.rows import chunks, put, take
from jaxelm.kernels import batches
from jaxelm.kernels.newton import Search, Site, flat_below
from jaxelm.landscape.internal import FLAT, KINK, STRICT

_RETRIES = 4
"""Further descents from a point that turns out to be only a resting place."""
_FIRST_RADIUS = 0.005
"""Of Newton's method, in the smooth chart."""
_PROBES = np.geomspace(1e-7, 0.03, 12)
"""Distances at which the energy is compared, in the smooth chart."""
_CLEAR = 10
"""A change is clear at so many times the rounding noise."""
_FLAT_REACH = 1e-4
"""A bottom that first rises further out than this is flat, and otherwise sharp."""
_RADII = (1e-6, 0.05)
"""Limits on a minimum's radius, in the space's units. A flat one has the greater."""
_KINK_RADIUS = 1e-3
_GENERIC, _OWN_AXES, _COORDINATE_AXES = 6, 16, 64
"""Directions in which a flat or sharp bottom is probed."""
_PROBED_AT_ONCE = 32
_SECANT_RISE = 5e4
"""In windows, over all axes: about a twentieth of the minima's spread in energy."""
_LONGEST_SECANT = 0.15
_WORST_CONDITION = 1e8
"""Of a Gaussian's factor."""


class _Probed(NamedTuple):
    falls: np.ndarray
    """Whether, along some ray, the first change beyond rounding is downwards."""
    lower: np.ndarray
    walled: np.ndarray
    """Whether non-finite energies begin right beside the point."""
    reach: np.ndarray
    """Where the first ray first changes."""
    rise: np.ndarray


def polish(local: Local, x: np.ndarray) -> tuple[Minima, Site]:
    """Converge on the minimum below each point, and leave any that is only a resting place."""
    minima, site, lower = _polish_once(local, x)
    rows = np.arange(len(x))
    for _ in range(_RETRIES):
        again = minima.shape[rows] == FAILED
        if not again.any():
            break
        rows = rows[again]
        *retried, lower = _polish_once(local, local.descend(lower[again]).x)
        put([minima, site], rows, retried)
    return minima, site


def fit_gaussians(local: Local, minima: Minima, site: Site) -> Gaussians:
    """The Gaussian at each strict minimum.

    Its axes are secants, so that a minimum on a bound gets a width across that bound too.
    """
    program, dim = local.program, local.geometry.dim
    strict = minima.shape == STRICT
    lengths = np.sqrt(2 / np.where(strict[:, None], site.curvatures, 1))
    steps = np.minimum(lengths * np.sqrt(_SECANT_RISE * local.window / dim), _LONGEST_SECANT)
    probes = place(program, site.coords[:, None] + steps[..., None] * site.axes)
    points = np.concatenate([minima.x[:, None], probes], axis=1)
    coords = program.map(batches.coordinates, points.reshape(-1, points.shape[-1]))[1]
    coords = coords.reshape(len(points), dim + 1, dim)
    factors = ((coords[:, 1:] - coords[:, :1]) * (lengths / steps)[..., None]).mT
    usable = strict & np.isfinite(factors).all(axis=(1, 2))
    usable[usable] = np.linalg.cond(factors[usable]) < _WORST_CONDITION
    return Gaussians(minima.x, coords[:, 0], np.where(usable[:, None, None], factors, np.nan))


def _polish_once(local: Local, x: np.ndarray) -> tuple[Minima, Site, np.ndarray]:
    """Also returns, for each failure, a lower point to go on from."""
    dim = local.geometry.dim
    generic = np.random.default_rng(0).normal(size=(_GENERIC, dim))
    generic /= np.linalg.norm(generic, axis=1, keepdims=True)
    search = Search(x, np.tile(generic[0], (len(x), 1)), np.full(len(x), _FIRST_RADIUS))
    x, site, done = newton_search(local, search, climb=False)

    # Derivatives cannot tell a minimum from an inflection point, nor see a kink. Energies can.
    softest = site.curvatures[:, 0]
    along = _probe(local, site, site.axes[:, :2])
    curved = softest > flat_below(site.curvatures, local.rule.tolerance)[:, 0]
    # At a strict minimum the first clear rise is the one that the curvature foretells.
    foretold = softest * along.reach**2 / 2
    strict = done & curved & ~along.falls & (np.abs(along.rise - foretold) < foretold / 2)
    shape = np.where(strict, STRICT, FAILED)
    lower = np.where(along.falls[:, None], along.lower, x)

    rest = np.flatnonzero(~strict & ~along.falls & np.isfinite(site.energy))
    fixed = np.concatenate([generic, np.eye(min(dim, _COORDINATE_AXES), dim)])
    for part in chunks(len(rest), _PROBED_AT_ONCE):
        rows = rest[part]
        directions = [site.axes[rows, :_OWN_AXES], np.tile(fixed, (len(rows), 1, 1))]
        around = _probe(local, take(site, rows), np.concatenate(directions, axis=1))
        kind = np.where(along.reach[rows] > _FLAT_REACH, FLAT, KINK)
        shape[rows] = np.where(around.falls | (around.walled & ~done[rows]), FAILED, kind)
        lower[rows] = np.where(around.falls[:, None], around.lower, x[rows])

    radius = np.clip(3 * np.sqrt(2 * local.window / np.where(strict, softest, 1)), *_RADII)
    radius = np.where(strict, radius, np.where(shape == FLAT, max(_RADII), _KINK_RADIUS))
    return Minima(x, site.energy.copy(), shape, radius), site, lower


def _probe(local: Local, site: Site, directions: np.ndarray) -> _Probed:
    noise = _CLEAR * local.rule.noise
    rays = np.concatenate([directions, -directions], axis=1)
    points = place(local.program, site.coords[:, None, None] + rays[:, :, None] * _PROBES[:, None])
    energy = np.where(np.isfinite(site.energy), site.energy, 0)
    change = local.program.evaluate(points) - energy[:, None, None]
    clear = np.abs(change) > noise
    clear[..., -1] |= ~clear.any(axis=-1)
    first = np.argmax(clear, axis=-1)
    onset = np.take_along_axis(change, first[..., None], axis=-1)[..., 0]
    falling = onset < -noise
    unbroken = np.maximum.accumulate(change, axis=-1) <= noise
    depth = np.where(falling[..., None] & unbroken, change, np.inf).reshape(len(rays), -1)
    lower = points.reshape(*depth.shape, -1)[np.arange(len(rays)), np.argmin(depth, axis=1)]
    walled = np.isinf(change[..., 0]).any(axis=1)
    return _Probed(
        np.asarray(falling.any(axis=1)), lower, walled, _PROBES[first[:, 0]], onset[:, 0]
    )
