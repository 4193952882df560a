"""Fit the region of an unbounded space to the energy, and see whether a map has outgrown it.

Like the pilot, the fit depends on neither the seed nor the temperature.
"""

from typing import NamedTuple

import numpy as np

from jaxelm.engine.database import Database
from jaxelm.engine.local import local_for, pilot
from jaxelm.engine.local.descents import Ends
from jaxelm.engine.local.probing import reliable
from jaxelm.engine.run import far_field
from jaxelm.engine.runtime.program import Program
from jaxelm.engine.runtime.rows import concatenate, take
from jaxelm.kernels.descent import CONVERGED
from jaxelm.landscape.internal import FLAT, POOL, Network
from jaxelm.spaces.geometry import Geometry

_PROBES: tuple[float, ...] = (1e3, 30.0, 3.0, 1.5)
"""Descents start up to so many times further out than the region reaches, and as far in. The later
factors are for an energy that rounding spoils far out."""
_ROUNDS = 4
_STARTS = (16, 256)
_DRAWS = 16
"""Points that are tried for each start, since few may have a finite energy."""
_HELD = 64
"""The region holds so many of the lowest minima that were met. Others may go on for ever."""
_POLISHING = 1e8
"""Array elements for the ends that are slow to verify, beside half the work of their descents. If
the lowest is one of them, there is more."""
_MARGIN = 0.5
"""On each side of those minima, as a share of their extent."""
_RISE = 8.0
"""The region also reaches to where the energy has risen by this, four deviations of a posterior."""
_MEASURED, _FARTHEST = 4, 100.0
"""That is around so many minima, and out to so many of the region's widths."""
_EDGE = 1e-7
"""As a share of the region's width."""
_PLUNGE = -1e100
"""Energies below this are on their way to overflow."""
_PARTED = np.array([1, 1e2, 1e4])
"""In widths of a container. An energy that goes on rising so far out binds its atoms for good."""
_CHAIN = 0.6
"""A chain of n atoms fits well into a ball that is this times n^(2/3) wider than their lump's."""


class Region(NamedTuple):
    """Where an unbounded space is searched, and what is known of the rest."""

    corners: np.ndarray
    beyond: float
    """The energy of the lowest minimum that was met outside."""
    critical: float
    """The temperature from which the mass seems to be infinite."""
    encloses: bool
    """Whether it holds all that lies below `max_energy`."""


def fit(
    program: Program, max_energy: float = np.inf, on_ends: pilot.OnEnds = lambda *_: None
) -> Region:
    """Find a region and move the program there."""
    given = region = program.geometry
    if given.contained:
        return _fit_container(program)
    rng = np.random.default_rng(0)
    kept = program.reference[None][:0]
    factors = _PROBES
    for _ in range(_ROUNDS):
        for factor in factors:
            probe = scaled(region, factor)
            starts = np.concatenate([kept, _starts(program, region, probe, factor, rng)])
            probe = holding(probe, starts)
            program.move_to(probe)
            ends, minima, window = _descents(program, starts, on_ends)
            lowest = take(ends, np.argsort(ends.energy)[:1])
            if reliable(program, lowest.x)[0]:
                break
        factors = factors[factors.index(factor) :]
        if lowest.energy[0] < _PLUNGE:
            raise far_field.falling(program, lowest.x[0], lowest.energy[0])
        far = far_field.further_down(
            program, probe, lowest.x[0], lowest.x[0] - _anchor(probe), window
        )
        if escaped := len(far) or on_edge(probe, lowest.x).any():
            region, kept = (around(given, far), far) if len(far) else (probe, lowest.x)
            continue
        kept = np.concatenate([lowest.x, minima.x[:_HELD]])
        former, region = region, around(given, kept)
        if not len(minima.x) or not on_edge(former, kept).any():
            break
    if escaped:
        raise far_field.falling(program, lowest.x[0], lowest.energy[0])

    critical = far_field.critical_temperature(program, region, lowest.x[0], ends)
    if len(low := minima.x[:_MEASURED]):
        region = holding(region, far_field.rims(program, region, low, _RISE, _FARTHEST))
    encloses = False
    if lowest.energy[0] < max_energy < np.inf:
        below = kept[program.evaluate(kept) < max_energy]
        points, encloses = far_field.sublevel_set(program, region, below, max_energy)
        region = around(region, points) if encloses else region
    outside = on_edge(region, minima.x)
    program.move_to(region)
    return Region(region.corners(), minima.energy[outside].min(initial=np.inf), critical, encloses)


def _fit_container(program: Program) -> Region:
    """Atoms that cannot part need no wall, so theirs leaves room for a straight chain."""
    given = Geometry(program.problem.space)
    if bound := given.home is None:  # One that was made around some atoms has room for them.
        x = np.random.default_rng(0).normal(size=given.size) * given.unit
        near, far, farther = program.evaluate(_PARTED[:, None] * x)
        bound = np.isinf(farther) or farther - far > abs(far - near)
    factor = max(_CHAIN * len(given.masses) ** (2 / 3), 1) if bound else 1
    program.move_to(given.within(factor * given.corners()))
    return Region(program.geometry.corners(), np.inf, np.inf, True)


def holding(region: Geometry, x: np.ndarray) -> Geometry:
    """The least region that holds another and some points."""
    every = np.concatenate([region.corners(), x])
    return region.within(np.array([every.min(axis=0), every.max(axis=0)]))


def on_edge(region: Geometry, x: np.ndarray) -> np.ndarray:
    """Whether each point lies on or beyond an open side."""
    return np.any(_sides_met(region, x), axis=(1, 2))


def _sides_met(region: Geometry, x: np.ndarray) -> np.ndarray:
    """By point, side and coordinate."""
    if region.contained:
        return np.tile(region.cramps(x)[:, None, None], (1, 2, region.size))
    low, high = region.corners()
    slack = _EDGE * (high - low)
    return np.stack([x <= low + slack, x >= high - slack], axis=1) & region.open_sides()


def doubted(region: Geometry, network: Network) -> np.ndarray:
    """By node, side and coordinate: where a minimum or its way to a lower one meets the edge."""
    sides = _sides_met(region, network.points)
    waypoints = _sides_met(region, network.waypoints)
    for node, edge in enumerate(network.tree().escapes()):
        if 0 <= edge < len(network.ends):
            sides[node] |= waypoints[network.offsets[edge] : network.offsets[edge + 1]].any(axis=0)
    return sides


def widened(region: Geometry, sides: np.ndarray) -> Geometry:
    """Moved out by twice its width on some sides. A container doubles."""
    corners, widths = region.corners(), 0.5 if region.contained else 2
    return region.within(
        corners + sides * np.array([[-widths], [widths]]) * np.ptp(corners, axis=0)
    )


def around(region: Geometry, x: np.ndarray) -> Geometry:
    """With room beyond some points. Even a lone one gets some."""
    low, high = x.min(axis=0), x.max(axis=0)
    margin = _MARGIN * np.maximum(
        high - low, _MARGIN * np.ptp(holding(region, x).corners(), axis=0)
    )
    return holding(region, np.array([low - margin, high + margin]))


def _anchor(region: Geometry) -> np.ndarray:
    """The middle, or the bound where there is one."""
    corners = region.corners()
    return np.where(region.open_sides()[0], corners.mean(axis=0), corners[0])


def scaled(region: Geometry, factor: float) -> Geometry:
    """So many times as wide."""
    anchor = _anchor(region)
    return region.within(anchor + factor * (region.corners() - anchor))


def _starts(
    program: Program, region: Geometry, probe: Geometry, factor: float, rng: np.random.Generator
) -> np.ndarray:
    """Points of finite energy: half from the region, and the others at every scale around it."""
    program.move_to(region)
    count = int(np.clip(program.lanes, *_STARTS)) // (
        4 if program.lanes < 8 and program.thrifty else 1
    )
    free, anchor = region.open_sides().any(axis=0), _anchor(region)
    found = [pilot.given_starts(program)]
    for _ in range(_DRAWS):
        uniform, own = program.draw(rng, count)
        factors = factor ** (np.where(np.arange(count) % 8 == 7, -1, 1) * rng.random(count))
        factors[::2] = 1
        x = np.where(free, anchor + factors[:, None] * (uniform - anchor), uniform)
        x = np.where(free, np.clip(x, *probe.corners()), x)
        x[::4] = own[::4]
        found.append(x[np.isfinite(program.evaluate(x))])
        if sum(map(len, found[1:])) >= count:
            break
    starts = np.concatenate(found)[: len(found[0]) + count]
    if not len(starts):
        raise ValueError(
            f"The energy is NaN or infinite at all {_DRAWS * count:,} points tried. Check it with "
            "jaxelm.evaluate, move the space's center and scale, or give Problem(starts=...) a "
            "finite point."
        )
    return starts


def _descents(
    program: Program, starts: np.ndarray, on_ends: pilot.OnEnds
) -> tuple[Ends, Ends, float]:
    """Where they end; their verified minima, lowest first and among equals the nearest; and the
    window."""
    before = program.budget.work
    found = pilot.survey(program, starts, on_ends)
    work = (program.budget.work - before) / 2 + _POLISHING / program.hooks.cost
    ends, database = found.ends, Database(local_for(program, found.rule))
    # Far out, descents stall on rounding or overflow. Showing that those are no minima is slow.
    hopeful = (ends.status == CONVERGED) & ~program.nan_gradient(ends.x)
    hopeful |= ends.energy <= found.rule.roof
    hopeful &= (real := reliable(program, ends.x))
    labels = np.full(len(starts), POOL)
    labels[hopeful] = database.minima.identify(take(ends, hopeful), hasty=True)
    lowest = ends.energy[real].min(initial=np.inf) + database.local.window
    smooth = database.minima.nodes.energy.min(initial=np.inf) <= lowest
    with program.budget.at_most(work if smooth else pilot.affordable(program)):
        labels[hopeful] = database.minima.identify(take(ends, hopeful))
    nodes = take(database.minima.nodes, database.minima.ranked)
    # A flat bottom may reach to infinity, so its nearest known point stands for it.
    away = program.geometry.length(ends.x - _anchor(program.geometry))
    for row in np.flatnonzero(nodes.shape == FLAT):
        if (own := labels == database.minima.ranked[row]).any():
            nodes.x[row] = ends.x[own][np.argmin(away[own])]
    nodes = take(nodes, ~on_edge(program.geometry, nodes.x))
    level = np.round((nodes.energy - nodes.energy.min(initial=np.inf)) / database.local.window)
    order = np.lexsort([program.geometry.length(nodes.x - _anchor(program.geometry)), level])
    minima = Ends(nodes.x[order], nodes.energy[order], np.zeros(len(order), int))
    # On level ground, an end at the edge is no lower than the minimum that stands for it.
    near = ends.energy + database.local.window_at(ends.energy) >= minima.energy.min(initial=np.inf)
    raised = ends._replace(energy=np.where(near, ends.energy + database.local.window, ends.energy))
    return concatenate([minima, raised]), minima, database.local.window
