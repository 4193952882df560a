"""The pilot: a first look at a problem, which sets every scale that a user would have to tune.

It does not depend on the seed, so all runs on one problem define their basins alike.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jaxelm.engine.local import Local, conditioning, local_for, ridges, stationary, wells
from jaxelm.engine.local.descents import STRAGGLERS, Descender, Ends
from jaxelm.engine.local.rules import NO_METRIC, limited, make_rule, spread
from jaxelm.engine.runtime.budget import Allowance
from jaxelm.engine.runtime.program import WIDE, Program
from jaxelm.engine.runtime.rows import put, take
from jaxelm.kernels.descent import CAPPED, CONVERGED, RUNNING, STALLED, Rule
from jaxelm.problem import flat_batch
from jaxelm.spaces.geometry import Geometry

_DESCENTS = (4, 128)
"""Limits on the number of descents."""
_DRAWS = 256
"""Batches of points that are tried, at most, for enough of finite energy."""
_GLANCE, _PATIENCE = 300, 1000
"""Evaluations per descent, before and after the scales are known. Newton's method finishes those
that need more."""
_PASSES = 12
"""Of descents to the limit of rounding, each for the size of energy that the last one reached."""
_SETTLED, _STUCK = 100, 1.1
"""That size stands once a pass changes it by less than the first factor; or than the second, if the
lowest end is no minimum yet and there is time."""
_EXACT, _FINEST = 1e-6, 1e-5
"""The share of that size that is given as their scale, and the zoom of the last pass."""
_MEASURED, _LANES_PER_WELL = 8, 16
"""The most wells that are measured. Costly energies, which have few lanes, get fewer."""
_SNUG = 0.02
"""In the smooth chart: wells at least this long need no zoom."""
_LEAST_ZOOM = 1e-9
"""Below it, coordinates could not hold the shortest steps."""
_NEAR = 0.1
"""The quantile of the ridges that limits the wells. Lower ones may be chords of one valley."""
_SPREADS = (1e-3, 300)
"""Limits on the minima's spread, in depths of a well."""
_LONE = 20
"""The spread that is assumed, at most, around a single minimum; in depths of its well."""
_DISTINCT = 1e-6
"""In depths of a well: minima that differ by less are level."""
_CLIFF = 1e4
"""A gap of this factor between sampled energies is a wall. What lies above it is not typical."""
_SHARE, _LEAST_SECONDS, _SPEED = 0.2, 4.0, 7e8
"""A look may take that share of the budget, or so long, at so many array elements a second."""
_BESIDE = (3e-3, 0.1)
"""In the smooth chart: how far from a given point the other starts lie."""
_OFF_CENTRE = 1e-3
"""The share of the way from an unbounded space's centre to a generic point."""


class Pilot(NamedTuple):
    """The scales of a problem."""

    rule: Rule
    scale: float
    """About how far the minima spread in energy."""
    typical: float
    """The median energy of a uniform point, or else the highest below a wall."""
    starts: np.ndarray
    """Points of finite energy."""
    energies: np.ndarray
    """Theirs, by which a checkpoint knows its problem."""
    ends: Ends
    """Where they descend to."""


OnEnds = Callable[[Local, Ends], object]
"""Is told where some descents stand, after each call of their kernel."""


def survey(
    program: Program,
    starts: np.ndarray | None = None,
    on_ends: OnEnds = lambda *_: None,
    meanwhile: Callable[[Local], object] = lambda _: None,
) -> Pilot:
    """Sample the space, descend from a few points, and derive the descent's tolerances.

    `starts` of finite energy take the place of the sample. `meanwhile` is called after the first
    descents, while Newton's method compiles.
    """
    starts, sampled = _starts(program) if starts is None else (starts, np.zeros(0))
    energies = program.evaluate(starts)
    finishing = affordable(program)
    descender, allowance = Descender(program), Allowance(program.budget, finishing)

    def descend(rule: Rule, old: Ends, patience: int) -> Ends:
        ends, local = Ends(*map(np.copy, old)), local_for(program, rule)
        for _ in descender.working(limited(rule, patience), ends, hasty=True):
            on_ends(local, ends)
            if allowance.left <= 0:
                break
        return ends

    def finish(local: Local, ends: Ends, rows: np.ndarray) -> None:
        nonlocal finishing
        allowed, finishing = finishing, 0.0
        with program.budget.at_most(allowed):
            put(ends, rows, local.finish(take(ends, rows)))
            finishing = allowed

    # Bounds and walls can dwarf the landscape, so every scale is taken from the wells themselves.
    ends = Ends(starts.copy(), energies.copy(), np.full(len(starts), RUNNING))
    size = abs(energies.min()) or _spread(energies)
    count = int(np.clip(program.lanes // _LANES_PER_WELL, 1, _MEASURED))
    metric = NO_METRIC
    for number in range(_PASSES):
        rule = make_rule(_EXACT * size, size, program.epsilon)._replace(metric=metric)
        local = local_for(program, rule)
        descender.prepare(rule, len(starts))
        local.prepare()
        ends = descend(rule, ends, _GLANCE)
        if number == 0:
            meanwhile(local)
        low = lowest_distinct(ends.energy, count)
        unfinished = np.isin(ends.status[low], (RUNNING, CAPPED))
        low = low[unfinished[0] | ~unfinished]
        low = np.append(low[0], low[1:][~program.nan_gradient(ends.x[low[1:]])])
        finish(local, ends, low)
        former, size = size, abs(ends.energy.min()) or size
        arrived = ends.status[np.argmin(ends.energy)] == CONVERGED
        factor = _SETTLED if arrived or allowance.left <= 0 else _STUCK
        if former / factor < size and size / factor < former:
            break
        if not arrived:
            metric = conditioning.on_slopes(local, ends.x[low])
    finest = local_for(program, make_rule(_EXACT * size, size, program.epsilon, _FINEST))
    finish(finest, ends, low)
    on_ends(finest, ends)
    found = wells.measure(finest, ends.x[low[lowest_distinct(ends.energy[low], count)]])
    # Ends on a slope show no ridges between the minima below them.
    if np.isin(ends.status, (RUNNING, CAPPED)).mean() > STRAGGLERS:
        ends = descend(rule._replace(metric=found.metric), ends, _PATIENCE)
    near = _ridges(finest, ends, found.rounding)

    base = ends.energy.min()
    sampled = sampled if len(sampled) else energies
    zoom = float(np.clip(_length(found, near) / _SNUG, _LEAST_ZOOM, 1))

    def fitted(ends: Ends) -> Rule:
        scale = _scale(ends, energies, found.depths, near.heights, _typical(sampled, base))
        rule = make_rule(scale, abs(base) + scale, program.epsilon, zoom)
        return rule._replace(metric=found.metric)

    # Where descents are long, only the lowest few have ended so far, and they spread too little.
    ends = descend(fitted(ends), ends, _PATIENCE)
    running = ends.status == RUNNING
    if running.mean() > STRAGGLERS:  # Newton's method finishes what there was no time for.
        ends.status[running] = CAPPED
    rule = fitted(ends)
    typical = _typical(sampled, base - spread(rule))
    return Pilot(rule, spread(rule), typical, starts, energies, ends)


def beside(program: Program, x: np.ndarray) -> np.ndarray:
    """Starts for a look at the ground around some points: the first few, and others near them."""
    rng, count = np.random.default_rng(1), min(_DESCENTS)
    u = stationary.coordinates(program, x[np.arange(count) % len(x)])
    ways = rng.normal(size=u.shape) / np.sqrt(u.shape[1])
    starts = stationary.place(program, u + np.geomspace(*_BESIDE, count)[:, None] * ways)
    starts = np.concatenate([x[:count], starts])[: count + 1]
    return starts[np.isfinite(program.evaluate(starts))]


def affordable(program: Program) -> float:
    """The work for one look. It is reckoned from the budget, and no clock is read."""
    budget = program.budget
    elements = _SPEED * max(_SHARE * budget.seconds, _LEAST_SECONDS)
    return min(elements / program.hooks.cost, _SHARE * program.gradients)


def lowest_distinct(energies: np.ndarray, count: int) -> np.ndarray:
    """The rows of the lowest few energies that differ in single precision."""
    mantissas, exponents = np.frexp(energies)
    distinct = np.unique(np.ldexp(mantissas.round(7), exponents), return_index=True)[1]
    return distinct[:count]


def _ridges(local: Local, ends: Ends, rounding: float) -> ridges.Ridges:
    if local.geometry.discrete or np.isinf(rounding):
        return ridges.Ridges()
    rows = np.append(np.argmin(ends.energy), np.flatnonzero(np.isfinite(ends.energy)))
    with np.errstate(invalid="ignore"):  # An infinite top is no ridge.
        return ridges.among(local, take(ends, rows), rounding)


def _quantile(values: np.ndarray, share: float) -> float:
    return float(np.quantile(values, share, method="lower")) if len(values) else np.inf


def _length(found: wells.Wells, near: ridges.Ridges) -> float:
    """A well ends at a ridge, or where it has risen as high as one."""
    shares = np.minimum(_quantile(near.heights, 0.5), found.depths) / found.depths
    lengths = found.lengths * shares ** (1 / found.exponents)
    return min(_quantile(lengths, 0.25), _quantile(near.lengths, _NEAR))


def _scale(
    ends: Ends, energies: np.ndarray, depths: np.ndarray, heights: np.ndarray, typical: float
) -> float:
    """The spread of the minima, leaving out those that lie many wells' depths higher."""
    base = ends.energy.min()
    relief = _spread(np.append(energies, base))
    low = np.quantile(energies, 0.1, method="lower") - base or relief
    low = min(low, typical - base) if typical > base else low
    depth = _quantile(depths, 0.5) if len(depths) else low / _LONE
    depth, deepest = (min(depth, _quantile(heights, share)) for share in (_NEAR, 0.5))
    least, most = np.multiply(_SPREADS, [depth, deepest])
    rises = ends.energy[np.isin(ends.status, (CONVERGED, STALLED))] - base
    grain = _DISTINCT * depth + 1e4 * np.spacing(abs(base))
    rises = np.unique(np.round(rises[rises < most] / grain))
    apart = np.quantile(rises[rises > 1], 0.75) * grain if (rises > 1).any() else 0
    return float(min(max(apart or min(low, _LONE * depth), least), relief))


def _typical(energies: np.ndarray, floor: float) -> float:
    lower = np.sort(energies)[: (len(energies) + 1) // 2]
    rises = np.maximum(lower - floor, 0)
    return float(lower[np.argmax(np.append(rises[1:] / _CLIFF > rises[:-1], True))])


def given_starts(program: Program) -> np.ndarray:
    """The problem's batch of starts, and an unbounded space's centre; if finite in energy."""
    problem, starts = program.problem, program.reference[None][:0]
    if problem.starts is not None and not callable(problem.starts):
        starts = program.confined(flat_batch(problem.space, problem.starts), "starts")
    if (given := Geometry(problem.space)).unbounded:
        centre = np.where(given.open_sides()[1], given.corners().mean(axis=0), program.reference)
        starts = np.vstack([starts, centre + _OFF_CENTRE * (program.reference - centre)])
    return starts[np.isfinite(program.evaluate(starts))] if len(starts) else starts


def _starts(program: Program) -> tuple[np.ndarray, np.ndarray]:
    """The problem's given starts and some drawn ones; and the finite energies of uniform points."""
    rng = np.random.default_rng(1)
    starts = given_starts(program)
    wanted = len(starts) + int(np.clip(program.lanes, *_DESCENTS))
    tried = 0
    sampled = []
    while len(starts) < wanted and tried < _DRAWS * program.lanes:
        uniform, own = program.draw(rng, WIDE * program.lanes)
        if program.thrifty and program.hooks.loose:  # Random atoms are far from any minimum.
            uniform = program.confine(own)[1]
        sampled.append(energies := program.evaluate(uniform))
        if program.hooks.starts is not None:
            walled = program.geometry.contained  # By a wall of the package's own.
            own = program.confine(own)[1] if walled else program.confined(own, "starts")
            own[1::2] = uniform[1::2]
            energies = program.evaluate(own)
        starts = np.concatenate([starts, own[np.isfinite(energies)]])
        tried += len(own)
    if not len(starts):
        raise ValueError(
            f"The energy is NaN or infinite at all {tried:,} points tried. Check it with "
            "jaxelm.evaluate, narrow the space, or give Problem(starts=...) a finite point."
        )
    energies = np.concatenate(sampled)
    return starts[:wanted], energies[np.isfinite(energies)]


def _spread(energies: np.ndarray) -> float:
    return float(
        np.quantile(energies, 0.5, method="lower") - energies.min() or np.ptp(energies) or 1.0
    )
