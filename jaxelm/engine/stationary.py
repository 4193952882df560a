"""Polish points into minima and saddles, and check that they are what they seem."""

from typing import Any, NamedTuple

import numpy as np

from jaxelm.engine.budget import Budget
from jaxelm.engine.descents import descend, window
from jaxelm.engine.device import Device, put, take
from jaxelm.engine.hardware import power_of_two
from jaxelm.kernels import batches
from jaxelm.kernels.descent import Rule
from jaxelm.kernels.newton import Search, Site, flat_below
from jaxelm.landscape._network import FLAT, KINK, STRICT

FAILED = -1
WIDEST_RADIUS = 0.05
_PROBES = np.geomspace(1e-7, 0.03, 12)


class Minima(NamedTuple):
    """Polished points. `shape` is STRICT, FLAT or KINK for a minimum, and otherwise FAILED."""

    x: np.ndarray
    shape: np.ndarray
    radius: np.ndarray
    """How far from it a converged descent may stop."""
    energy: np.ndarray
    site: Any
    """The expansion there, if the space is continuous."""


def newton_lanes(device: Device) -> int:
    """Searches per batch; each multiplies the Hessian by as many vectors as it has axes."""
    return power_of_two(2 * device.lanes / min(device.space._dim, 64), 2, 128)


def newton_work(device: Device) -> int:
    """What one step of one search costs, in steps of a descent."""
    return 4 + 3 * min(device.space._dim, 64)


def rehearse(device: Device, rule: Rule) -> None:
    """Begin compiling Newton's step."""
    lanes, x = newton_lanes(device), device.reference
    search = Search(np.tile(x, (lanes, 1)), np.ones((lanes, device.space._dim)), np.ones(lanes))
    batches.newton_step.rehearse(device.objective, rule, np.bool_(False), search)


def polish(device: Device, rule: Rule, x: np.ndarray, budget: Budget) -> Minima:
    """Converge on the minimum below each point, and leave any that is only a resting place."""
    minima, lower = _polish_once(device, rule, x, budget)
    rows = np.arange(len(x))
    for _ in range(4):
        again = minima.shape[rows] == FAILED
        if not again.any() or budget.spent:
            break
        rows = rows[again]
        retried, lower = _polish_once(
            device, rule, descend(device, rule, lower[again], budget).x, budget
        )
        put(minima, rows, retried)
    return minima


class Saddles(NamedTuple):
    """The outcome of saddle searches."""

    energy: np.ndarray
    """Of the stationary point that was reached, which falls away along one axis at most; or inf."""
    sided: np.ndarray
    """Whether it does fall away on both sides. A pass across a plateau does not."""
    routes: np.ndarray
    """Three points: a little way down one side, the saddle, a little way down the other."""


def find_saddles(device: Device, rule: Rule, around: np.ndarray, budget: Budget) -> Saddles:
    """Converge on a first-order saddle from each top of a path; see `lines.polyline_tops`."""
    x, sides = around[0], device.map(batches.coordinates, np.concatenate(around[1:]))[0]
    mode = sides[: len(x)] - sides[len(x) :]
    mode /= np.linalg.norm(mode, axis=1, keepdims=True) + 1e-300
    x, site, done = newton_search(
        device, rule, Search(x, mode, np.full(len(x), 0.02)), True, budget
    )
    reach = np.sqrt(2 * window(rule) / np.maximum(-site.curvatures[:, 0], rule.noise)).clip(
        1e-7, 2e-3
    )
    offsets = (reach[:, None] * site.axes[:, 0])[:, None] * np.array([[-1.0], [0.0], [1.0]])
    routes = place(device, site.coords[:, None] + offsets)
    falls = device.evaluate(routes[:, ::2]) < site.energy[:, None] - rule.noise
    return Saddles(np.where(done, site.energy, np.inf), done & falls.all(axis=1), routes)


def fit_gaussians(device: Device, minima: Minima, rise: float) -> tuple[np.ndarray, np.ndarray]:
    """Centres and principal axes, in the sampling chart, for a rise of one unit of energy.

    The axes are secants to where the energy has risen by about `rise`, so that a minimum on a
    bound gets a width across that bound too.
    """
    site = minima.site
    lengths = np.sqrt(2 / site.curvatures)
    steps = np.minimum(lengths * np.sqrt(rise), 0.15)
    probes = place(device, site.coords[:, None] + steps[..., None] * site.axes)
    points = np.concatenate([minima.x[:, None], probes], axis=1)
    coords = device.map(batches.coordinates, points.reshape(-1, points.shape[-1]))[1]
    coords = coords.reshape(*points.shape[:2], -1)
    return coords[:, 0], ((coords[:, 1:] - coords[:, :1]) * (lengths / steps)[..., None]).mT


def place(device: Device, u: np.ndarray) -> np.ndarray:
    """Points from their coordinates in the smooth chart, with any leading axes."""
    points = device.map(batches.place, u.reshape(-1, u.shape[-1]), lanes=4 * device.lanes)
    return points.reshape(*u.shape[:-1], points.shape[-1])


def newton_search(
    device: Device, rule: Rule, search: Search, climb: bool, budget: Budget
) -> tuple[np.ndarray, Site, np.ndarray]:
    """Step until the expansion promises nothing more. Returns points, sites and success."""
    count, shared = len(search.x), (rule, np.bool_(climb))
    search, x = take(search, np.arange(count)), search.x.copy()
    done, live, site = np.zeros(count, bool), np.arange(count), None
    for _ in range(40 if climb else 100):
        x[live] = search.x[live]
        new, here = device.map(
            batches.newton_step,
            take(search, live),
            shared=shared,
            lanes=newton_lanes(device),
            work=newton_work(device),
        )
        if site is None:
            site = here
        put(site, live, here)
        put(search, live, new)
        flat = flat_below(here.curvatures, rule.tolerance)
        negative, rising = (
            np.sum(here.curvatures < -flat, axis=1),
            np.all(here.curvatures > flat, axis=1),
        )
        # A minimum gets one step beyond the energy's resolution, which pins its position.
        resting = (
            (here.promise <= rule.noise)
            & (negative <= climb)
            & ~(rising & climb)
            & np.isfinite(here.energy)
        )
        finished = resting & (done[live] | climb | (here.promise <= 1e-6 * rule.noise))
        done[live] = resting
        live = live[~finished & (new.radius > 1e-11) & np.isfinite(here.energy)]
        if not len(live) or budget.spent:
            break
    assert site is not None
    return x, site, done


def _polish_once(
    device: Device, rule: Rule, x: np.ndarray, budget: Budget
) -> tuple[Minima, np.ndarray]:
    """Also returns, for each failure, a lower point to go on from."""
    generic = np.random.default_rng(0).normal(size=(6, device.space._dim))
    generic /= np.linalg.norm(generic, axis=1, keepdims=True)
    search = Search(x, np.tile(generic[0], (len(x), 1)), np.full(len(x), 0.005))
    x, site, done = newton_search(device, rule, search, False, budget)

    # Derivatives cannot tell a minimum from an inflection point, nor see a kink. Energies can.
    softest = site.curvatures[:, 0]
    along = _probe(device, rule, site, site.axes[:, :2])
    curved = softest > flat_below(site.curvatures, rule.tolerance)[:, 0]
    # At a strict minimum the first clear rise is the one that the curvature foretells.
    foretold = softest * along.reach**2 / 2
    strict = done & curved & ~along.falls & (np.abs(along.rise - foretold) < 0.5 * foretold)
    shape = np.where(strict, STRICT, FAILED)
    lower = np.where(along.falls[:, None], along.lower, x)

    rest = np.flatnonzero(~strict & ~along.falls & np.isfinite(site.energy))
    fixed = np.concatenate([generic, np.eye(device.space._dim)[:64]])
    for rows in np.array_split(rest, len(rest) // 32 + 1) if len(rest) else []:
        directions = np.concatenate(
            [site.axes[rows, :16], np.tile(fixed, (len(rows), 1, 1))], axis=1
        )
        around = _probe(device, rule, take(site, rows), directions)
        kind = np.where(along.reach[rows] > 1e-4, FLAT, KINK)
        shape[rows] = np.where(around.falls | (around.walled & ~done[rows]), FAILED, kind)
        lower[rows] = np.where(around.falls[:, None], around.lower, x[rows])

    radius = np.clip(
        3 * np.sqrt(2 * window(rule) / np.where(strict, softest, 1)), 1e-6, WIDEST_RADIUS
    )
    radius = np.where(strict, radius, np.where(shape == FLAT, WIDEST_RADIUS, 1e-3))
    return Minima(x, shape, radius, site.energy, site), lower


class _Probed(NamedTuple):
    falls: np.ndarray
    """Whether, along some ray, the first change beyond rounding is downwards."""
    lower: np.ndarray
    walled: np.ndarray
    """Whether non-finite energies begin right beside the point."""
    reach: np.ndarray
    """Where the first ray first changes."""
    rise: np.ndarray


def _probe(device: Device, rule: Rule, site: Site, directions: np.ndarray) -> _Probed:
    rays = np.concatenate([directions, -directions], axis=1)
    points = place(device, site.coords[:, None, None] + rays[:, :, None] * _PROBES[:, None])
    energy = np.where(np.isfinite(site.energy), site.energy, 0)
    change = device.evaluate(points) - energy[:, None, None]
    clear = np.abs(change) > 10 * rule.noise
    clear[..., -1] |= ~clear.any(axis=-1)
    first = np.argmax(clear, axis=-1)
    onset = np.take_along_axis(change, first[..., None], axis=-1)[..., 0]
    falling = onset < -10 * rule.noise
    unbroken = np.maximum.accumulate(change, axis=-1) <= 10 * rule.noise
    depth = np.where(falling[..., None] & unbroken, change, np.inf).reshape(len(rays), -1)
    lower = points.reshape(*depth.shape, -1)[np.arange(len(rays)), np.argmin(depth, axis=1)]
    walled = np.isinf(change[..., 0]).any(axis=1)
    return _Probed(falling.any(axis=1), lower, walled, _PROBES[first[:, 0]], onset[:, 0])
