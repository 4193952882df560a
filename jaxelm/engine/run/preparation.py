"""Before the rounds: see that the run fits, find its region and scales, and a first minimum."""

import time

import numpy as np

from jaxelm.engine.database import Database
from jaxelm.engine.database.database import UNLISTED
from jaxelm.engine.local import Local, hooks, local_for, rules, screening
from jaxelm.engine.local.gradients import nan_gradient
from jaxelm.engine.local.pilot import OnEnds, Pilot, affordable, beside, survey
from jaxelm.engine.run import regions
from jaxelm.engine.run.regions import Region
from jaxelm.engine.run.settings import Settings
from jaxelm.engine.runtime import limits
from jaxelm.engine.runtime.program import Program
from jaxelm.engine.runtime.rows import chunks, concatenate, take
from jaxelm.engine.sampling import WangLandau
from jaxelm.engine.sampling.tables import most_listed
from jaxelm.engine.search import Wishes
from jaxelm.engine.search.discrete.scan import Scan
from jaxelm.landscape import Landscape
from jaxelm.landscape.internal import POOL, view

_CHAIN_POINTS, _CHAIN_BYTES = 12, 600
"""What a chain takes, with the copies of it that a checkpoint makes."""
_LANE_POINTS = 80
_MINIMUM_POINTS, _MINIMUM_BYTES = 20, 4000
_ONE_DESCENT = 50
"""It takes at least as long as so many calls of the energy alone."""
_LOOKS = 3
"""Verifying a first minimum may take so many times the work of the pilot's descents."""
_SCREENING = 2
"""And racing a cluster's starts so many."""
_DISCRETE_ENDS = 4
_EARLY = 1 / 2
"""Once this share of the budget is spent, no code is compiled before it is needed."""


def require_memory(program: Program, settings: Settings) -> None:
    """Refuse at once what cannot fit."""
    layout, point = program.layout, program.reference.nbytes
    size = layout.chains * (_CHAIN_POINTS * point + _CHAIN_BYTES)
    size += layout.devices * layout.lanes * _LANE_POINTS * point
    limits.require(size, f"{settings.chains or layout.chains:,} chains", "Lower chains.")
    minima = most_listed(settings.max_minima, program.geometry.size)
    size = minima * (_MINIMUM_POINTS * point + _MINIMUM_BYTES)
    limits.require(size, f"{minima:,} minima", "Lower max_minima.")


def require_time(program: Program) -> None:
    """Refuse early an energy so slow that no descent could end."""
    budget, seconds = program.budget, [program.seconds_each or np.inf]
    program.reference_energy  # noqa: B018
    for _ in range(0 if program.seconds_each else 2):
        began = time.perf_counter()
        program.evaluate(program.reference[None])
        seconds.append(time.perf_counter() - began)
    if _ONE_DESCENT * min(seconds) > max(budget.seconds, budget.grace):
        raise ValueError(
            f"One evaluation of the energy takes {min(seconds):.2g} s, so no minimum can be found "
            f"in {budget.seconds:g} s. Give max_time at least {_ONE_DESCENT * min(seconds):.0f}, "
            "and better a hundred times that; or use less data."
        )


def open_database(program: Program, settings: Settings, pilot: Pilot) -> Database:
    """A run's database."""
    return _database(local_for(program, pilot.rule), settings, pilot)


def _database(local: Local, settings: Settings, pilot: Pilot | None = None) -> Database:
    """A space whose states are all checked is mapped in full, and made coarse only at the end."""
    listed = most_listed(settings.max_minima, local.geometry.size)
    coarse = settings.min_depth > 0 and not Scan.suits(local, Wishes())
    capacity = 2**40 if coarse else 2 * listed + UNLISTED
    database = Database(local, capacity, listed, settings.max_energy, pilot)
    database.min_depth = settings.min_depth * coarse
    return database


def enter_region(
    program: Program,
    settings: Settings,
    region: Region | None,
    earlier: Landscape | None,
    on_ends: OnEnds,
    start: np.ndarray | None = None,
) -> Region | None:
    """Move the program to the region of an unbounded space: a known one, or else one that is fitted
    and holds an earlier map's. Around a `start`, it only has to hold that."""
    if not (program.geometry.unbounded or program.geometry.contained):
        return None
    if region is None and start is not None and program.geometry.unbounded:
        region = Region(
            regions.around(program.geometry, start[None]).corners(), np.inf, np.inf, False
        )
    if region is None:
        region = regions.fit(program, settings.max_energy, on_ends)
        if earlier is not None and (corners := view(earlier).record.region) is not None:
            both = regions.holding(program.geometry, corners)
            region = region._replace(corners=both.corners())
    program.move_to(program.geometry.within(region.corners))
    return region


def _screened(program: Program, seed: int, on_ends: OnEnds) -> list[np.ndarray]:
    """For a cluster, one batch of the lowest ends of its own starts."""
    found, rng = [], np.random.default_rng(seed)
    with program.budget.at_most(_SCREENING * affordable(program)):
        for ends in screening.lowest_ends(program, rng, screening.races(program)):
            if len(ends.x):
                found, size = [ends.x[: program.lanes]], abs(ends.energy[0])
                on_ends(local_for(program, rules.make_rule(size, size, program.epsilon)), ends)
    return found


def centre_on(program: Program, start: np.ndarray) -> np.ndarray:
    """The checked point for a map around it. Minima are then shown in its own frame."""
    if program.geometry.contained:
        regions.fit(program)
    start = program.placed(start, "around")
    if program.hooks.zero_modes is not None and not program.geometry.contained:
        program.refer_to(beside(program, start[None])[1])
    return start


def first_look(
    program: Program,
    settings: Settings,
    wishes: Wishes,
    on_ends: OnEnds,
    start: np.ndarray | None = None,
) -> Database:
    """A database with the pilot, in which the lowest of its minima are verified if any can be; or
    else that below a `start`."""

    def compile_chains(local: Local) -> None:
        if (
            wishes.steps
            and start is None
            and not settings.min_depth
            and not program.familiar
            and program.budget.spent < _EARLY
        ):
            chains = WangLandau(_database(local, settings), wishes, np.random.default_rng(0))
            if not chains.least:
                chains.compile()

    cluster = start is None and screening.suits(program)
    winners = _screened(program, settings.seed, on_ends) if cluster else []
    starts = None if start is None else beside(program, start[None])
    pilot = survey(program, starts, on_ends, compile_chains)
    database = open_database(program, settings, pilot)
    hooks.check(database.local, pilot)
    if (fault := nan_gradient(database.local, pilot)) and fault.lowest:
        raise ValueError(fault.text)
    if start is not None:
        database.origin = _origin(database, start)
        return database
    ends = concatenate([pilot.ends, *(database.local.descend(x) for x in winners)])
    ends = take(ends, np.argsort(ends.energy, kind="stable"))
    if database.min_depth:  # Each of the others would have to be led down.
        ends = take(ends, slice(_DISCRETE_ENDS))
    count, discrete = len(ends.x), program.geometry.discrete
    database.minima.identify(ends, hasty=True)
    # A discrete end may lie on a plateau whose search takes seconds. Small batches lose little.
    with program.budget.at_most(_LOOKS * affordable(program)):
        for rows in chunks(count, _DISCRETE_ENDS if discrete else database.local.polish_lanes):
            lowest = database.minima.nodes.energy.min(initial=np.inf)
            part = take(ends, rows)
            wanted = part.energy < lowest - database.local.window_at(part.energy)
            database.minima.identify(take(part, wanted))
    return database


def _origin(database: Database, start: np.ndarray) -> int:
    (origin,) = database.minima.label(start[None])
    if origin == POOL:
        raise ValueError(
            "The descent from around reached no minimum that could be verified. The energy may "
            "fall without limit there, or be too rough. Give a point nearer to a minimum."
        )
    if (energy := database.minima.nodes.energy[origin]) > database.max_energy:
        raise ValueError(
            f"The minimum below around has energy {energy:.7g}, above max_energy="
            f"{database.max_energy:g}. That is an energy, and not a height above the minimum."
        )
    return int(origin)
