"""A verdict in words."""

import numpy as np

from jaxelm.engine.atlas import Atlas
from jaxelm.engine.run.judge import Obstacle, Verdict
from jaxelm.engine.run.state import Stop
from jaxelm.kernels.newton import DENSE
from jaxelm.landscape import Landscape
from jaxelm.landscape.internal import (
    FLAT,
    KINK,
    SOFT,
    Extent,
    blind_descents,
    unseen_in_words,
    view,
)

_PASSES_TRIED = 4
"""Unverified passes that are looked at for a kink."""
_COPIES = 10
"""So many flat minima of one energy suggest a symmetry that was not declared."""
_STOPS = {
    Stop.BUDGET: "The budget ran out.",
    Stop.PATIENCE: "The default budget ran out. Give explore a max_time to go on.",
    Stop.INTERRUPTED: "The run was interrupted.",
}
LONGER = "Give explore a larger max_time or max_steps."
NOT_WEIGHED = "Explore with weigh=True to settle them."
DISCONNECTED = (
    "Disconnected: the space's moves cannot connect the states of finite energy. If infinite "
    "energies stand for a constraint, use a space whose moves keep it, such as Spins(total=), "
    "Permutation or SimplexGrid, or else a finite penalty."
)
_OBSTACLES = {
    Obstacle.SHORT: "too few descents have been made to judge by.",
    Obstacle.UNSCANNED: "the check of every state for a minimum has not finished.",
    Obstacle.NEW: "new minima were still turning up.",
    Obstacle.RARE: "few searches met some minima, so others may be missing.",
    Obstacle.UNREFINED: "paths that could lower a barrier are yet to be refined.",
    Obstacle.FALLING: "barriers were still falling.",
    Obstacle.OPEN: "the searches out of some minima have not yet run dry.",
    Obstacle.CROWDED: "the lowest paths may lead through minima that were not kept.",
    Obstacle.LOST: "some descents ended without reaching a verified minimum.",
    Obstacle.BOUND: "some barriers are only upper bounds, since no saddle was found on them.",
    Obstacle.UNPROVEN: "some barriers are only upper bounds, since there are too many states below "
    "them to visit, and two searches have not yet ended at the same height.",
    Obstacle.FLATNESS: "the chains do not yet visit the basins and levels evenly.",
    Obstacle.MIXING: "the groups of chains still differ in where they go.",
    Obstacle.HALVES: "the two halves of the chains found different maps.",
    Obstacle.EDGE: "minima or passes lie at or beyond the edge of the region that was searched.",
}


def interrupted(landscape: Landscape) -> bool:
    """Whether Ctrl-C ended the run that made a map."""
    return _STOPS[Stop.INTERRUPTED] in landscape.report.notes


def describe(
    verdict: Verdict, stop: Stop, landscape: Landscape, atlas: Atlas, creeping: bool
) -> tuple[str, ...]:
    """The notes of a report. Only a run that was cut short advises a longer one."""
    longer = LONGER if stop in (Stop.BUDGET, Stop.SPENT, Stop.INTERRUPTED) else ""
    obstacle = _OBSTACLES.get(verdict.obstacle, "")
    obstacle = f"{obstacle} {_remedy(verdict.obstacle, atlas) or longer}"
    notes = _verdict(verdict, obstacle, landscape)
    others = atlas.listed()[1:]
    if np.any(atlas.passes.proven()[others] & np.isinf(atlas.passes.escapes()[others])):
        notes.insert(0, DISCONNECTED)
    if stop in _STOPS:
        notes.append(_STOPS[stop])
    notes += _unseen(verdict, landscape) + _doubts(landscape, atlas)
    if creeping:
        notes.append(
            "Chains climb the energy range only slowly, so the density of states is rough at high "
            "energies."
        )
    return tuple(note.strip() for note in notes)


def on_transitions(extent: Extent) -> tuple[str, ...]:
    """A note, if more transition states were sought than the tree needed."""
    notes = {
        Extent.COMPLETE: ("The transition states among the listed minima have stopped growing.",),
        Extent.UNFINISHED: (f"The search for transition states had not finished. {LONGER}",),
    }
    return notes.get(extent, ())


def _remedy(obstacle: Obstacle, atlas: Atlas) -> str:
    """For an obstacle that more time would not remove."""
    if obstacle is Obstacle.EDGE:
        return "The energy may level off towards infinity. If not, give the space a larger scale."
    if obstacle is Obstacle.CROWDED:
        return "Raise max_minima."
    if obstacle is Obstacle.LOST and atlas.registry.state.blocked:
        return (
            "They met non-finite energies or a jump. Make that edge a bound of the space, or a "
            "penalty that grows smoothly."
        )
    if obstacle is Obstacle.LOST:
        return "Narrow the bounds to leave those places out, or rescale the coordinates."
    if obstacle is Obstacle.BOUND and _kinked(atlas):
        return "A pass lies on a kink, where there is none. Smooth the energy to verify it."
    return ""


def _kinked(atlas: Atlas) -> bool:
    listed = atlas.listed()[1:]
    routes = map(atlas.passes.route, listed[~atlas.passes.verified()[listed]][:_PASSES_TRIED])
    with atlas.local.program.clock.allowing():
        return any(atlas.local.crosses_kink(route) for route in routes if len(route) > 1)


def _verdict(verdict: Verdict, obstacle: str, landscape: Landscape) -> list[str]:
    count, vouched, up_to = len(landscape), verdict.vouched, landscape.report.up_to
    if verdict.proof and np.isinf(up_to):
        return [f"Converged, and proven: the whole landscape, with {_minima(count)}."]
    if verdict.whole and np.isinf(up_to):
        return [
            f"Converged: {_minima(count)}"
            + (" and the barriers between them." if count > 1 else ".")
        ]
    if not vouched:
        return [f"Not converged: {obstacle}"]
    beyond = "Higher minima are pooled; raise max_minima or max_energy to list them."
    return [
        f"Converged up to energy {up_to:.7g}: the lowest "
        + (f"{vouched:,} minima and the barriers between them." if vouched > 1 else "minimum."),
        beyond if verdict.whole else f"Above that, {obstacle}",
    ]


def _unseen(verdict: Verdict, landscape: Landscape) -> list[str]:
    notes = []
    if verdict.unseen >= 0.5:
        notes.append(f"An estimated {verdict.unseen:,.0f} or more minima are still unseen.")
    if share := landscape.report.unseen_share:
        notes.append(unseen_in_words(share, blind_descents(view(landscape).record.uniform)))
    return notes


def _doubts(landscape: Landscape, atlas: Atlas) -> list[str]:
    """About the minima and the barriers."""
    inside, registry, count = view(landscape), atlas.registry.state, len(landscape)
    notes = []
    edges = inside.tree.gaps
    apart = int(np.sum(np.isinf(inside.tree.heights[edges])))
    if settled := int(np.sum(inside.settled[edges])):
        notes.append(
            f"{settled:,} of the {count - 1:,} joins are settled (~), but not proven: two "
            "independent searches ended at the same upper bound."
        )
    if bounds := int(np.sum(~inside.verified[edges])) - apart - settled:
        notes.append(
            f"{bounds:,} of the {count - 1:,} joins are {'only ' * bool(settled)}upper bounds, not "
            "verified saddles."
        )
    if apart:
        notes.append(f"The tree is in {apart + 1:,} parts, with no known path between them.")
    shapes = inside.record.network.shapes[inside.nodes]
    probed = {FLAT: "a flat bottom, shown as one point", KINK: "a kink at the bottom"}
    if atlas.local.geometry.dim > DENSE:  # Only part of the Hessian is seen.
        probed[SOFT] = "curvatures too uneven for Newton's method to finish"
    for shape, text in probed.items():
        if number := int(np.sum(shapes == shape)):
            notes.append(f"Verified only by probing nearby: {_minima(number)} with {text}.")
    level = landscape.energies - landscape.energies[0] < atlas.local.window
    if (copies := int(np.sum(level & (shapes == FLAT)))) >= _COPIES:
        notes.append(
            f"The lowest {copies:,} minima are flat and equally low. If a continuous symmetry, "
            "such as rotation, relates them, give the Problem its symmetry and zero_modes, or use "
            "models.cluster."
        )
    if landscape.report.nonfinite:
        notes.append(
            f"The energy was NaN or infinite at {landscape.report.nonfinite:,} sampled points, "
            "which count as outside the space."
        )
    if registry.lost:
        notes.append(
            f"{registry.lost:,} descents reached no minimum and count towards the pool "
            f"({registry.blocked:,} were stopped by non-finite energies or a jump); the lowest "
            f"ended at {registry.lowest_lost:.7g}."
        )
    return notes


def _minima(count: int) -> str:
    return "1 minimum" if count == 1 else f"{count:,} minima"
