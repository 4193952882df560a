"""A verdict in words."""

import numpy as np

from jaxelm.engine.atlas import Atlas
from jaxelm.engine.run.judge import Obstacle, Verdict
from jaxelm.engine.run.state import Stop
from jaxelm.kernels.newton import DENSE
from jaxelm.landscape import Landscape
from jaxelm.landscape.internal import FLAT, KINK, RESOLVED_CELLS, view

_ROUGH_MASS = 0.03
"""A standard error above this is itself unreliable."""
_STOPS = {Stop.BUDGET: "The budget ran out.", Stop.INTERRUPTED: "The run was interrupted."}
_LONGER = "Give explore a larger max_time or max_steps."
_OBSTACLES = {
    Obstacle.SHORT: f"too few descents have been made to judge by. {_LONGER}",
    Obstacle.UNSCANNED: f"the check of every state for a minimum has not finished. {_LONGER}",
    Obstacle.NEW: f"new minima were still turning up. {_LONGER}",
    Obstacle.RARE: f"few groups of chains met some minima, so others may be missing. {_LONGER}",
    Obstacle.UNREFINED: f"paths that could lower a barrier are yet to be refined. {_LONGER}",
    Obstacle.FALLING: f"barriers were still falling. {_LONGER}",
    Obstacle.CROWDED: "the lowest paths may lead through minima that were not kept. Raise "
    "max_minima.",
    Obstacle.LOST: "some descents ended low without reaching a verified minimum. If they met "
    "non-finite energies, make that edge a bound of the space; otherwise smooth or rescale the "
    "energy.",
    Obstacle.BOUND: "some barriers are only upper bounds, since no saddle was found on them. A "
    "pass on a kink has none: smooth the energy if it has kinks, and otherwise run for longer.",
    Obstacle.UNPROVEN: "some barriers are only upper bounds, since there are too many states below "
    "them to visit. A longer run may lower them, or prove more of them.",
    Obstacle.FLATNESS: f"the chains do not yet visit the basins and levels evenly. {_LONGER}",
    Obstacle.MIXING: f"the groups of chains still differ in where they go. {_LONGER}",
    Obstacle.HALVES: f"the two halves of the chains found different maps. {_LONGER}",
}


def interrupted(landscape: Landscape) -> bool:
    """Whether Ctrl-C ended the run that made a map."""
    return _STOPS[Stop.INTERRUPTED] in landscape.report.notes


def describe(
    verdict: Verdict, stop: Stop, landscape: Landscape, atlas: Atlas, creeping: bool
) -> tuple[str, ...]:
    """The notes of a report."""
    notes = _verdict(verdict, stop, landscape) + _doubts(landscape, atlas)
    return (*notes, *_masses(landscape, creeping))


def _verdict(verdict: Verdict, stop: Stop, landscape: Landscape) -> list[str]:
    count, up_to = len(landscape), landscape.report.up_to
    obstacle = _OBSTACLES.get(verdict.obstacle)
    if verdict.whole and np.isinf(up_to):
        notes = [f"Converged: the whole landscape, with {_minima(count)} and every barrier."]
    elif verdict.vouched:
        notes = [
            f"Converged up to energy {up_to:.7g}: the lowest {_minima(verdict.vouched)} and the "
            "barriers between them."
        ]
        beyond = "Higher minima are pooled; raise max_minima or max_energy to list them."
        notes.append(beyond if verdict.whole else f"Above that, {obstacle}")
    else:
        notes = [f"Not converged: {obstacle}"]
    if stop in _STOPS:
        notes.append(_STOPS[stop])
    if verdict.unseen >= 0.5:
        notes.append(f"An estimated {verdict.unseen:,.0f} or more minima are still unseen.")
    return notes


def _doubts(landscape: Landscape, atlas: Atlas) -> list[str]:
    """About the minima and the barriers."""
    inside, registry, count = view(landscape), atlas.registry.state, len(landscape)
    notes = []
    edges = inside.tree.gaps
    apart = int(np.sum(np.isinf(inside.tree.heights[edges])))
    if bounds := int(np.sum(~inside.verified[edges])) - apart:
        notes.append(
            f"{bounds:,} of the {count - 1:,} joins are upper bounds, not verified saddles."
        )
    if apart:
        notes.append(f"The tree is in {apart + 1:,} parts, with no known path between them.")
    shapes = inside.record.network.shapes[inside.nodes]
    kink = "a kink at the bottom"
    if atlas.local.geometry.dim > DENSE:  # Only part of the Hessian is seen.
        kink += ", or curvatures too uneven for Newton's method to finish"
    for shape, text in ((FLAT, "a flat bottom, shown as one point"), (KINK, kink)):
        if number := int(np.sum(shapes == shape)):
            notes.append(f"Verified only by probing nearby: {_minima(number)} with {text}.")
    if landscape.report.nonfinite:
        notes.append(
            f"The energy was NaN or infinite at {landscape.report.nonfinite:,} sampled points, "
            "which count as outside the space."
        )
    if registry.lost:
        notes.append(
            f"{registry.lost:,} descents reached no minimum and count towards the pool "
            f"({registry.blocked:,} were stopped by non-finite energies); the lowest ended at "
            f"{registry.lowest_lost:.7g}."
        )
    return notes


def _masses(landscape: Landscape, creeping: bool) -> list[str]:
    inside, count = view(landscape), len(landscape)
    notes = []
    if len(inside.record.census.node) and inside.mass.cells < RESOLVED_CELLS:
        notes.append(
            f"Few samples carry the mass at temperature {landscape.temperature:g}, so it and its "
            "error are rough. Run for longer, or use a temperature nearer to the barriers' size."
        )
    elif landscape.mass_error.max() > _ROUGH_MASS:
        notes.append("Masses are rough, and errors this large may be understated. Run for longer.")
    if creeping:
        notes.append(
            "Chains climb the energy range only slowly, so the density of states is rough"
            + (", and masses may be further off than their errors say." if count > 1 else ".")
        )
    return notes


def _minima(count: int) -> str:
    return "1 minimum" if count == 1 else f"{count:,} minima"
