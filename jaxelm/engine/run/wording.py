"""A verdict in words."""

import numpy as np

from jaxelm.engine.database import Database
from jaxelm.engine.database.saddles import HOPPED
from jaxelm.engine.run.judge import Verdict
from jaxelm.engine.run.status import Stop
from jaxelm.engine.search import Obstacle
from jaxelm.engine.search.interface import WITNESSES
from jaxelm.kernels.newton import DENSE
from jaxelm.landscape import Landscape
from jaxelm.landscape.internal import (
    FLAT,
    KINK,
    SOFT,
    Extent,
    blind_descents,
    rounded_up,
    unseen_in_words,
    view,
)

_BOUNDS_TRIED = 4
"""Unverified barriers that are looked at for a kink."""
_STUDIED = 50
"""The lowest minima, whose barriers have had enough work to tell their depths."""
_COPIES = 10
"""So many flat minima of one energy suggest a symmetry that was not declared."""
_GO_ON = "Give explore a max_time to go on."
_STOPS: dict[Stop | None, str] = {
    Stop.BUDGET: "The budget ran out.",
    Stop.PATIENCE: f"The default budget ran out. {_GO_ON}",
    Stop.INTERRUPTED: "The run was interrupted.",
    Stop.ASKED: "The callback ended the run.",
    None: "The run goes on.",
}
_WEIGHED = (
    "The run ended once the masses were settled. The minima that hold them were each met many "
    "times, but lighter ones may be missing. With stop_early=False it seeks those too."
)
_TIED = "more minima share the lowest energy than are listed. Raise max_minima."
_THRIFTY = "To spare evaluations, paths were scanned coarsely, and could hide a narrow ridge."
LONGER = "Give explore a larger budget."
NOT_WEIGHED = "Explore with weigh=True to settle the masses."
RECONNECT = (
    "If infinite energies stand for a constraint, use a space whose moves keep it, such as "
    "Spins(total=), Permutation or SimplexGrid, or else a finite penalty."
)
DISCONNECTED = (
    f"Disconnected: the space's moves cannot connect the states of finite energy. {RECONNECT}"
)
_OBSTACLES = {
    Obstacle.SHORT: "too few descents have been made to judge by.",
    Obstacle.UNSCANNED: "the check of every state for a minimum has not finished.",
    Obstacle.NEW: "new minima were still turning up.",
    Obstacle.RARE: "few searches met some minima, so others may be missing.",
    Obstacle.UNVERIFIED: "the ends of some descents are yet to be verified.",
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
    Obstacle.EDGE: "minima or saddles lie at or beyond the edge of the region that was searched.",
    Obstacle.REFUTED: "intervals rule out a minimum or a barrier that the search has found.",
    Obstacle.UNREACHED: "the proof is unfinished.",
}


def describe(
    verdict: Verdict,
    stop: Stop | None,
    landscape: Landscape,
    database: Database,
    creeping: bool,
    kinked: bool,
) -> tuple[str, ...]:
    """The notes of a report. Only a run that was cut short advises a longer one."""
    longer = _longer(verdict, stop)
    obstacle = _OBSTACLES.get(verdict.obstacle, "")
    obstacle = f"{obstacle} {_remedy(verdict.obstacle, database, kinked) or longer}"
    around = view(landscape).record.around
    notes = _around(verdict, database, longer) if around else _verdict(verdict, obstacle, landscape)
    notes += _on_depth(verdict, landscape, database)
    if stop is Stop.WEIGHED and not verdict.vouched:
        notes = [_WEIGHED]
    if not view(landscape).record.barriers:
        notes.append("Barriers were not sought.")
    if _disconnected(database):
        notes.insert(0, DISCONNECTED)
    if stop in _STOPS and not (stop is Stop.BUDGET and verdict.whole):
        notes.append(_STOPS[stop])
    notes += ([] if around else _unseen(verdict, landscape)) + _doubts(landscape, database)
    if database.local.program.thrifty and not database.local.geometry.discrete:
        notes.append(_THRIFTY)
    if creeping:
        notes.append(
            "Chains climb the energy range only slowly, so the density of states is rough at high "
            "energies."
        )
    return tuple(note.strip() for note in notes)


def advice(
    verdict: Verdict, stop: Stop | None, landscape: Landscape, database: Database, kinked: bool
) -> str:
    """The one thing that would do most for the minima and the barriers."""
    if _disconnected(database):
        return RECONNECT
    if stop is Stop.WEIGHED and not verdict.vouched:
        return "For the lighter minima too, give stop_early=False."
    if verdict.whole or stop is None:
        return "Raise max_minima." if verdict.whole and not verdict.vouched else ""
    if not verdict.vouched and (depth := _depth_to_try(verdict, landscape, database)):
        return f"Minima keep coming, so try min_depth={depth}."
    return _remedy(verdict.obstacle, database, kinked) or (
        _GO_ON if stop is Stop.PATIENCE else _longer(verdict, stop)
    )


def on_stop(stop: Stop) -> str:
    """Why a run ended before it had verified a minimum."""
    return f"{_STOPS[stop]} {LONGER}" if stop is Stop.BUDGET else _STOPS[stop]


def on_transitions(extent: Extent) -> tuple[str, ...]:
    """A note, if more transition states were sought than the tree needed."""
    notes = {
        Extent.COMPLETE: ("The transition states among the listed minima have stopped growing.",),
        Extent.UNFINISHED: (f"The search for transition states had not finished. {LONGER}",),
    }
    return notes.get(extent, ())


def _longer(verdict: Verdict, stop: Stop | None) -> str:
    longer = "Raise max_time." if verdict.obstacle is Obstacle.UNREACHED else LONGER
    return longer if stop in (Stop.BUDGET, Stop.INTERRUPTED) else ""


def _disconnected(database: Database) -> bool:
    others = database.listed()[1:]
    return any(database.edges.proven()[others] & np.isinf(database.edges.escapes()[others]))


def _remedy(obstacle: Obstacle, database: Database, kinked: bool) -> str:
    """For an obstacle that more time would not remove."""
    if obstacle is Obstacle.EDGE:
        return "The energy may level off towards infinity. If not, give the space a larger scale."
    if obstacle is Obstacle.CROWDED:
        return "Raise max_minima."
    if obstacle is Obstacle.LOST and database.minima.blocked:
        return (
            "Descents met non-finite energies or a jump. Make that edge a bound of the space, or "
            "a penalty that grows smoothly."
        )
    if obstacle is Obstacle.LOST:
        return (
            "Narrow the bounds to leave out where descents were lost, or rescale the coordinates."
        )
    if obstacle is Obstacle.BOUND and kinked:
        return "A barrier lies on a kink, where there is none. Smooth the energy to verify it."
    return ""


def on_a_kink(database: Database) -> bool:
    """Whether one of the lowest unverified barriers lies there."""
    listed = database.listed()[1:]
    routes = map(database.edges.route, listed[~database.edges.verified()[listed]][:_BOUNDS_TRIED])
    return any(database.local.crosses_kink(route) for route in routes if len(route) > 1)


def _verdict(verdict: Verdict, obstacle: str, landscape: Landscape) -> list[str]:
    count, up_to = len(landscape), landscape.report.up_to
    vouched = min(verdict.vouched, int(np.sum(landscape.energies <= up_to)))
    tree = " and the barriers between them" * view(landscape).record.barriers
    if verdict.proof and np.isinf(up_to):
        whole = "the whole landscape" if tree else "no other minimum exists"
        if view(landscape).record.descent.get("region") is not None:
            whole = "all of the region that was searched"
        return [f"Converged, and proven: {whole}, with {_minima(count)}."]
    if verdict.whole and np.isinf(up_to):
        return [f"Converged: {_minima(count)}{tree * (count > 1)}."]
    beyond = "Higher minima are pooled; raise max_minima or max_energy to list them."
    if not vouched:
        return [f"Not converged: {_TIED if verdict.whole else obstacle}"]
    return [
        f"Converged{', and proven,' * verdict.proof} up to energy {up_to:.7g}: the lowest "
        + (f"{vouched:,} minima{tree}." if vouched > 1 else "minimum."),
        beyond if verdict.whole else f"Above that, {obstacle}",
    ]


def _on_depth(verdict: Verdict, landscape: Landscape, database: Database) -> list[str]:
    """What a coarse map lists; or, while minima keep coming, the depth that would hide those."""
    if depth := landscape.report.min_depth:
        return [
            f"Only basins at least {depth:g} deep are listed; shallower minima count with them."
        ]
    if not (text := _depth_to_try(verdict, landscape, database)):
        return []
    return [
        f"Minima keep coming, but the low ones that were seldom met are less deep than {text}. "
        f"Try min_depth={text} for a map that converges."
    ]


def _depth_to_try(verdict: Verdict, landscape: Landscape, database: Database) -> str:
    coming = verdict.obstacle in (Obstacle.NEW, Obstacle.RARE, Obstacle.SHORT)
    if landscape.report.min_depth or view(landscape).record.around:
        return ""
    if not coming or verdict.unseen < 1:
        return ""
    nodes, listed = database.minima.nodes, database.listed()[1:]
    depths = (database.edges.escapes() - nodes.energy)[listed]
    rare = np.isfinite(depths) & (database.minima.witnesses(listed) < WITNESSES)
    if rare.sum() < _COPIES or not (deepest := depths[rare][:_STUDIED].max()) > 0:
        return ""
    return rounded_up(1.01 * deepest)


def _around(verdict: Verdict, database: Database, longer: str) -> list[str]:
    listed, origin = database.listed(), database.minima.roots(np.array(database.origin))
    saddles = database.saddles
    own = np.any(database.minima.roots(saddles.ends) == origin, axis=1)
    count = np.sum(own & (saddles.energy <= database.max_energy) & (saddles.status != HOPPED))
    below = f" up to energy {database.max_energy:.7g}" * bool(np.isfinite(database.max_energy))
    start = f"minimum {np.argmax(listed == origin)}" if origin in listed else "the given minimum"
    ways = f"{count:,} way{'s' * int(count != 1)} out of {start}{below}"
    if verdict.whole:
        return [
            f"Converged around the given point: {ways}, and {_minima(len(listed))} within reach. "
            "Searches out of each have stopped finding more. Nothing is known of the rest."
        ]
    if verdict.obstacle is Obstacle.NEW:
        return [f"Not converged: {ways}, and more may turn up. {longer}"]
    return [
        f"Not converged: {ways}, and searches have stopped finding more. Those out of the other "
        f"minima within reach have not. {longer}"
    ]


def _unseen(verdict: Verdict, landscape: Landscape) -> list[str]:
    notes = []
    if verdict.unseen >= 0.5:
        notes.append(f"An estimated {verdict.unseen:,.0f} or more minima are still unseen.")
    if (share := landscape.report.unseen_share) and not verdict.proof:
        notes.append(unseen_in_words(share, blind_descents(view(landscape).record.uniform)))
    return notes


def _doubts(landscape: Landscape, database: Database) -> list[str]:
    """About the minima and the barriers."""
    inside, minima, count = view(landscape), database.minima, len(landscape)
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
    if apart and inside.record.barriers:
        notes.append(f"The tree is in {apart + 1:,} parts, with no known path between them.")
    shapes = inside.record.network.shapes[inside.nodes]
    probed = {FLAT: "a flat bottom, shown as one point", KINK: "a kink at the bottom"}
    if database.local.geometry.dim > DENSE:  # Only part of the Hessian is seen.
        probed[SOFT] = "curvatures too uneven for Newton's method to finish"
    for shape, text in probed.items():
        if number := int(np.sum(shapes == shape)):
            notes.append(f"Verified only by probing nearby: {_minima(number)} with {text}.")
    level = landscape.energies - landscape.energies[0] < database.local.window
    copies = int(np.sum(level & (shapes == FLAT)))
    if copies >= _COPIES and not database.local.geometry.discrete:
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
    if minima.lost:
        notes.append(
            f"{minima.lost:,} descents reached no minimum and count towards the pool "
            f"({minima.blocked:,} were stopped by non-finite energies or a jump); the lowest "
            f"ended at {minima.lowest_lost:.7g}."
        )
    return notes


def _minima(count: int) -> str:
    return "1 minimum" if count == 1 else f"{count:,} minima"
