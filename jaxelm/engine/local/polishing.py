"""Polish the ends of continuous descents into minima, and check that they are what they seem."""

import numpy as np

from jaxelm.engine.local import creases, probing, valleys
from jaxelm.engine.local.interface import FAILED, Gaussians, Known, Local, Polished
from jaxelm.engine.local.stationary import fall, flat_curvature, place
from jaxelm.engine.runtime.rows import chunks, put, take
from jaxelm.kernels import batches
from jaxelm.kernels.newton import DENSE, Site, noise_near
from jaxelm.landscape.internal import KINK, STRICT

_HASTY_STEPS = 8
_VALLEYS = 3
"""That are followed from one point, with Newton's method in between."""
_RETRIES = 4
"""Further descents from a point that turns out to be only a resting place."""
_RISES = np.array([1e2, 1e4, 1e6])
"""At which a curvature is put to the test, in units of the noise. An energy that cancels large
terms is noisier than its size suggests, and passes only at the greater."""
_LOOSE, _APART = 3, 50
"""A radius in the lengths over which the energy rises by a window: along the softest axis, and at
most along the stiffest, where the next minimum may be as near."""
RADII = (1e-6, 0.05)
"""Limits on a strict minimum's radius, zoomed."""
_HEADWAY = 0.1
"""Newton's method is not held up by a kink if it gains this share of what it still promises."""
_PROBED_AT_ONCE = 32
_SECANT_RISE = 5e4
"""In windows, over all axes: about a twentieth of the minima's spread in energy."""
_LONGEST_SECANT = 0.15
_WORST_CONDITION = 1e8
"""Of a Gaussian's factor."""


def polish(local: Local, x: np.ndarray, known: Known | None) -> tuple[Polished, Site]:
    """Converge on the minimum below each point, and leave any that is only a resting place."""
    minima, site, lower = _polish_once(local, x, known, first=True)
    rows = np.arange(len(x))
    for attempt in range(_RETRIES):
        # Without a lower point, more of the same is worth one try.
        promising = np.any(lower != minima.x[rows], axis=1) | (attempt == 0)
        again = (minima.shape[rows] == FAILED) & promising
        if not again.any():
            break
        rows = rows[again]
        *retried, lower = _polish_once(local, local.descend(lower[again]).x, known)
        put([minima, site], rows, retried)
    return minima, site


def polish_hastily(local: Local, x: np.ndarray) -> tuple[Polished, Site]:
    """A few of Newton's steps. Whatever is no strict minimum by then has FAILED."""
    doublings = int(-np.log2(local.rule.zoom))  # Of the first step, which is zoomed.
    x, site, done = fall(local, x, _HASTY_STEPS + doublings)
    strict, radius = _strict(local, site, done)
    return Polished(x, site.energy.copy(), np.where(strict, STRICT, FAILED), radius), site


def fit_gaussians(local: Local, minima: Polished, site: Site) -> Gaussians:
    """The Gaussian at each strict minimum.

    Its axes are secants, so that a minimum on a bound gets a width across that bound too.
    """
    program, dim = local.program, local.geometry.dim
    strict = minima.shape == STRICT
    lengths = np.sqrt(2 / np.where(strict[:, None], site.curvatures, 1))
    rise = _SECANT_RISE * local.window_at(minima.energy)[:, None]
    steps = np.minimum(lengths * np.sqrt(rise / dim), _LONGEST_SECANT)
    probes = place(program, site.coords[:, None] + steps[..., None] * site.axes)
    points = np.concatenate([minima.x[:, None], probes], axis=1)
    coords = program.map(batches.coordinates, points.reshape(-1, points.shape[-1]))[1]
    coords = coords.reshape(len(points), dim + 1, dim)
    factors = ((coords[:, 1:] - coords[:, :1]) * (lengths / steps)[..., None]).mT
    usable = strict & np.isfinite(factors).all(axis=(1, 2))
    usable[usable] = np.linalg.cond(factors[usable]) < _WORST_CONDITION
    return Gaussians(minima.x, coords[:, 0], np.where(usable[:, None, None], factors, np.nan))


def _polish_once(
    local: Local, x: np.ndarray, known: Known | None, first: bool = False
) -> tuple[Polished, Site, np.ndarray]:
    """Also returns, for each failure, a lower point to go on from."""
    starts = x
    x, site, done, falling = _settled(local, x)
    stuck = np.flatnonzero(~done & ~falling & _resolved(local, site))
    if first and len(stuck):  # On an ordinary slope another descent is far cheaper than BFGS.
        gained = local.program.evaluate(starts[stuck]) - site.energy[stuck]
        stuck = stuck[gained < _HEADWAY * site.promise[stuck]]
    settled = np.full(len(x), local.geometry.dim > DENSE)
    familiar = np.zeros(len(x), bool)
    if len(stuck) and local.geometry.dim <= DENSE:
        ends = creases.follow(local, site.coords[stuck], site.energy[stuck], known)
        put([x, site.energy, settled, familiar], stuck, list(ends))
        if len(rows := stuck[~ends.known]):
            put([x, site, done], rows, list(fall(local, x[rows], exact=True)))

    strict, radius = _strict(local, site, done)
    found = probing.Bottoms(np.select([strict, familiar], [STRICT, KINK], FAILED), radius, x.copy())
    rest = np.flatnonzero(_resolved(local, site) & ~strict & ~familiar & (done | settled))
    for part in chunks(len(rest), _PROBED_AT_ONCE):
        put(found, rest[part], probing.classify(local, *take((x, site, done), rest[part])))
    return Polished(x, site.energy.copy(), found.shape, found.radius), site, found.lower


def _settled(local: Local, x: np.ndarray) -> tuple[np.ndarray, Site, np.ndarray, np.ndarray]:
    """As `fall`, by way of any gentle valleys; and whether those went on falling."""
    dense = local.geometry.dim <= DENSE
    x, site, done = fall(local, x, _HASTY_STEPS * dense, exact=True)
    rows = np.arange(len(x) * dense)
    for attempt in range(_VALLEYS):
        if attempt and len(rows):
            put([x, site, done], rows, list(fall(local, x[rows], exact=True)))
        own = take(site, rows)
        rows = rows[~_strict(local, own, done[rows])[0] & _resolved(local, own)]
        moved, ends = valleys.followed(local, take(site, rows))
        x[rows[moved]] = ends
        rows = np.union1d(rows[moved], np.flatnonzero(~done & dense & (attempt == 0)))
        if not len(rows):
            break
    falling = np.isin(np.arange(len(x)), rows)
    return x, site, done & ~falling, falling


def _strict(local: Local, site: Site, done: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Whether each is a strict minimum, and its radius if so."""
    convex = site.curvatures[:, 0] > flat_curvature(local, site)[:, 0]
    strict = _resolved(local, site) & done & convex
    strict[strict] = _as_foretold(local, take(site, np.flatnonzero(strict)))
    softest = np.where(strict, site.curvatures[:, 0], 1)
    stiffest = np.where(strict, site.curvatures[:, -1], 1)
    radius = np.minimum(_LOOSE / np.sqrt(softest), _APART / np.sqrt(stiffest))
    radius *= np.sqrt(2 * local.window_at(site.energy))
    return strict, np.clip(radius, *np.multiply(RADII, local.rule.zoom))


def _resolved(local: Local, site: Site) -> np.ndarray:
    """Whether coordinates are fine enough. In a valley that is only a few of their last digits
    wide, any point passes for a minimum."""
    noise = noise_near(local.rule, site.energy, np.maximum(site.curvatures, 0))
    return np.isfinite(site.energy) & (noise < local.window_at(site.energy))


def _as_foretold(local: Local, site: Site) -> np.ndarray:
    """Whether the energy rises as the two softest curvatures say, on both sides.

    Derivatives cannot tell a minimum from an inflection point, nor see a kink. Energies can.
    """
    rises = noise_near(local.rule, site.energy, site.curvatures)[:, None, None] * _RISES
    curvatures = site.curvatures[:, :2, None]
    distances = np.minimum(np.sqrt(2 * rises / curvatures), probing.FARTHEST)
    offsets = distances[..., None] * site.axes[:, :2, None]
    points = place(local.program, site.coords[:, None, None] + np.stack([offsets, -offsets]))
    change = local.program.evaluate(points) - site.energy[:, None, None]
    foretold = curvatures * distances**2 / 2
    return (np.abs(change - foretold) < foretold / 2).all(axis=0).any(axis=-1).all(axis=-1)
