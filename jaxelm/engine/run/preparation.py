"""Before a run: see that it fits, begin to compile, and find a first minimum."""

import numpy as np

from jaxelm.engine.atlas import Atlas, AtlasState
from jaxelm.engine.barriers import refiner_for
from jaxelm.engine.local import harmonic, hooks, local_for
from jaxelm.engine.local.gradients import nan_gradient
from jaxelm.engine.local.pilot import Pilot, polishing_time, survey
from jaxelm.engine.local.rules import make_rule
from jaxelm.engine.run import regions
from jaxelm.engine.run.regions import Region
from jaxelm.engine.run.settings import Settings
from jaxelm.engine.runtime import limits
from jaxelm.engine.runtime.program import Program
from jaxelm.engine.runtime.rows import chunks, take
from jaxelm.engine.sampling import WangLandau
from jaxelm.engine.sampling.tables import most_listed
from jaxelm.kernels.descent import CAPPED, RUNNING, Rule
from jaxelm.landscape import Landscape
from jaxelm.landscape.internal import view

_CHAIN_POINTS, _CHAIN_BYTES = 12, 600
"""What a chain takes, with the copies of it that a checkpoint makes."""
_LANE_POINTS = 80
_MINIMUM_POINTS, _MINIMUM_BYTES = 20, 4000
_UNLISTED = 1000
"""Beyond twice the listed minima, so many more are kept, since low paths may lead through them."""
_PILOT_SHARE, _PILOT_SECONDS = 0.25, 2.0
"""The pilot's descents get this share of the time that is left, and at least so long."""
_HOPELESS_SECONDS = 20.0
"""Once the time is up and so many have passed, ends are no longer tried for a first minimum."""
_DISCRETE_ENDS = 16
_REGION_SHARE = 0.04
"""Of the time, for each step of fitting a region."""


def require_memory(program: Program, settings: Settings) -> None:
    """Refuse at once what cannot fit."""
    layout, point = program.layout, program.reference.nbytes
    size = layout.chains * (_CHAIN_POINTS * point + _CHAIN_BYTES)
    size += layout.devices * layout.lanes * _LANE_POINTS * point
    limits.require(size, f"{settings.chains or layout.chains:,} chains", "Lower chains.")
    minima = most_listed(settings.max_minima, program.geometry.size)
    size = minima * (_MINIMUM_POINTS * point + _MINIMUM_BYTES)
    limits.require(size, f"{minima:,} minima", "Lower max_minima.")


def open_atlas(
    program: Program, settings: Settings, rule: Rule, state: AtlasState | None = None
) -> Atlas:
    """A run's atlas."""
    listed = most_listed(settings.max_minima, program.geometry.size)
    return Atlas(
        local_for(program, rule), state, 2 * listed + _UNLISTED, listed, settings.max_energy
    )


def explorer_for(atlas: Atlas, settings: Settings) -> WangLandau:
    """A run's explorer."""
    return WangLandau(atlas.local, atlas.local.program.layout, atlas.max_minima, settings.float32)


def compile_ahead(program: Program, settings: Settings, rounds: bool) -> None:
    """Trace the kernels now, with stand-ins for what is not known, while other threads compile."""
    atlas = open_atlas(program, settings, make_rule(1.0, 1.0, program.epsilon))
    local = atlas.local
    local.descender.prepare(local.rule)
    if rounds:
        explorer_for(atlas, settings).prepare(atlas)
    local.prepare()
    if rounds:
        refiner_for(local, 1.0).prepare()
    if not program.geometry.discrete:
        harmonic.prepare(local)


def enter_region(
    program: Program, settings: Settings, known: Region | None, earlier: Landscape | None
) -> Region | None:
    """Move the program to the region of an unbounded space: a known one, or else one that is fitted
    and holds an earlier map's."""
    if not program.geometry.unbounded:
        return None
    region = known
    if region is None:
        seconds = max(_REGION_SHARE * program.clock.seconds, _PILOT_SECONDS)
        region = regions.fit(program, settings.max_energy, seconds)
        if earlier is not None and (corners := view(earlier).record.region) is not None:
            both = regions.holding(program.geometry, corners)
            region = region._replace(corners=both.corners())
    program.move_to(program.geometry.within(region.corners))
    return region


def first_look(program: Program, settings: Settings) -> tuple[Pilot, Atlas]:
    """The pilot, and an atlas of its minima. It tries for one however short the time is."""
    clock = program.clock
    seconds = max(_PILOT_SHARE * clock.left, _PILOT_SECONDS)
    with clock.allowing():
        pilot = survey(program, seconds)
        atlas = open_atlas(program, settings, pilot.rule)
        hooks.check(atlas.local, pilot)
        if (fault := nan_gradient(atlas.local, pilot)) and fault.lowest:
            raise ValueError(fault.text)
    registry, giving_up = atlas.registry, clock.elapsed + polishing_time(program, seconds)
    ends = take(pilot.ends, np.argsort(pilot.ends.energy, kind="stable"))
    # Newton's method finishes the descents that there was no time for.
    ends = ends._replace(status=np.where(ends.status == RUNNING, CAPPED, ends.status))
    count, discrete = len(ends.x), program.geometry.discrete
    # A discrete end may lie on a plateau whose search takes seconds. Small batches lose little.
    for rows in chunks(count, 1 if discrete else atlas.local.polish_lanes):
        if len(registry.ranked):
            with clock.overtime():
                for rest in chunks(count - rows.start, _DISCRETE_ENDS if discrete else count):
                    registry.identify(take(take(ends, slice(rows.start, None)), rest))
            break
        if rows.start and clock.elapsed > max(clock.seconds, _HOPELESS_SECONDS):
            break
        with clock.at_most(giving_up - clock.elapsed):
            registry.identify(take(ends, rows))
    return pilot, atlas
