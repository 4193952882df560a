"""Decide how much of a map can be vouched for. The verdict is a pure function of the evidence."""

from typing import NamedTuple

import numpy as np

from jaxelm.engine.run import mixing
from jaxelm.engine.search.interface import WITNESSES, Coverage, Obstacle
from jaxelm.landscape.internal import map_distance

FLAT_ENOUGH = 0.6
"""The least overlap of the visits with their target."""
MIXED_ENOUGH = 1.2
"""The greatest Gelman-Rubin statistic."""
CLOSE_ENOUGH = 0.01
"""The greatest distance DE between the halves' maps."""
LEAST_PART = 10
"""A low part of fewer minima than this is not called converged, unless it stands out."""
_OFTEN, _DOUBTFUL = 16, 5
"""Its minima must then have so many hits, and lie further below the lowest so many doubtful ones
than those lie apart."""
_QUIET = 1 / 8
"""A run is stuck if no barrier has changed since this share of it."""


_MENDABLE = (
    *(Obstacle.NEW, Obstacle.RARE, Obstacle.UNVERIFIED),
    *(Obstacle.UNREFINED, Obstacle.FALLING, Obstacle.OPEN, Obstacle.UNPROVEN),
)
"""By more work."""


class Listed(NamedTuple):
    """The listed minima, lowest first. The barrier from each to a lower one fixes the tree."""

    energy: np.ndarray
    found_at: np.ndarray
    sighted: np.ndarray
    """Whether each group has come upon it."""
    barrier: np.ndarray
    changed_at: np.ndarray
    """The step at which that barrier last changed."""
    verified: np.ndarray
    """Whether it is a saddle, or a bound that is settled."""
    proven: np.ndarray
    closed: np.ndarray
    """Whether searches out of it have stopped finding new minima and lower saddles."""
    hits: np.ndarray
    """Descents from uniform points that ended at it."""


class Halves(NamedTuple):
    """The lowest minima, as each half of the chains knows them."""

    gaps: np.ndarray
    """The distances between them."""
    barriers: np.ndarray
    """Each half's matrix."""


class Evidence(NamedTuple):
    """All that a verdict rests on."""

    listed: Listed
    halves: Halves
    coverage: Coverage
    steps: int
    enough: bool
    """Whether there are descents enough to judge by."""
    visits: np.ndarray
    target: np.ndarray
    gelman_rubin: float
    window: float
    """Energies this close count as equal."""
    cutoff: float = np.inf
    """Above it minima are not listed."""
    ceiling: float = np.inf
    """Above it minima were turned away."""
    lowest_lost: float = np.inf
    """The lowest end of a descent that reached no minimum."""
    lowest_waiting: float = np.inf
    """The lowest candidate that is yet to be verified."""
    walls: bool = False
    """Whether non-finite energies were met."""
    blocked: int = 0
    """The descents that they, or a jump, stopped."""
    coarse: bool = False
    """Whether the minima are basins of some depth, which no chains have sampled."""


class Verdict(NamedTuple):
    """The outcome of one check."""

    vouched: int
    """How many of the lowest minima are converged, with the barriers between them."""
    whole: bool
    """Whether that is all the listed ones, and no descent was lost among them."""
    obstacle: Obstacle
    stuck: bool
    """Whether all has long been settled, except what more sampling cannot mend."""
    unseen: float
    flatness: float
    gelman_rubin: float
    distance: float
    proof: bool
    """Whether all that it vouches for is proven."""


def judge(evidence: Evidence) -> Verdict:
    """Check each listed minimum from the lowest up, then the chains as a whole."""
    listed = evidence.listed
    count = len(listed.energy)
    if (exits := evidence.coverage.exits) is not None:
        whole = exits is Obstacle.NONE
        return Verdict(count * whole, whole, exits, False, 0, np.nan, np.nan, np.nan, False)
    limits = (evidence.coverage, evidence.cutoff, evidence.window)
    if count and proven_part(listed.energy, listed.barrier, *limits)[1]:
        flatness = mixing.flatness(evidence.visits, evidence.target, count)
        return Verdict(
            count, True, Obstacle.NONE, False, 0, flatness, evidence.gelman_rubin, 0, True
        )
    failures = _failures(evidence)
    failing = np.array(list(failures.values()))
    vouched = int(np.argmax(np.append(failing.any(axis=0), True)))
    clear = min(vouched, _standing_out(evidence, failures))
    obstacle = Obstacle.NONE
    if vouched < count:
        obstacle = list(failures)[np.argmax(failing[:, vouched])]
        vouched = 2 * vouched // 3  # Where the checks begin to fail, the next down are in doubt.
    vouched = _untied(listed.energy, evidence.window, vouched)
    waiting = evidence.lowest_waiting < evidence.cutoff
    if obstacle is Obstacle.NONE and waiting:
        obstacle = Obstacle.UNVERIFIED
    if obstacle is Obstacle.NONE and evidence.lowest_lost < evidence.cutoff:
        obstacle = Obstacle.LOST
    whole = obstacle is Obstacle.NONE
    # A descent that a wall stopped may mark a bottom, so the listed minima are then not all.
    if not whole and vouched < LEAST_PART and (vouched < count or evidence.blocked):
        vouched = _untied(listed.energy, evidence.window, clear)

    scope = vouched if whole or vouched else count
    flatness = mixing.flatness(evidence.visits, evidence.target, scope)
    distance = _distance(evidence.halves, met_by_half(listed.sighted), scope)
    # Where the minima are searched out of or all states checked, the map does not rest on the
    # chains' weights.
    sampled = not (evidence.coverage.exhaustive or evidence.coarse)
    general = {
        Obstacle.SHORT: not evidence.enough,
        Obstacle.UNSCANNED: evidence.coverage.scanning,
        Obstacle.FLATNESS: sampled
        and evidence.coverage.closed is None
        and not flatness >= FLAT_ENOUGH,
        Obstacle.MIXING: sampled and not evidence.gelman_rubin <= MIXED_ENOUGH,
        Obstacle.HALVES: evidence.coverage.barriers and not distance <= CLOSE_ENOUGH,
    }
    failed = [check for check, fails in general.items() if fails]
    if failed and (whole or vouched or general[Obstacle.SHORT]):
        vouched = 0
        whole = False
        obstacle = failed[0]
    quiet = listed.changed_at.max(initial=0) < _QUIET * evidence.steps
    mendable = obstacle is Obstacle.UNVERIFIED
    mendable |= any(fails.any() for check, fails in failures.items() if check in _MENDABLE)
    stuck = bool(not whole and not failed and quiet and not mendable)
    unseen = mixing.unseen_species(listed.sighted)
    proven = listed.proven[1:].all() or not evidence.coverage.barriers
    proof = bool(whole and evidence.coverage.exhaustive and proven)
    return Verdict(
        vouched, whole, obstacle, stuck, unseen, flatness, evidence.gelman_rubin, distance, proof
    )


def met_by_half(sighted: np.ndarray) -> np.ndarray:
    """For each half of the chains, the minima that it has met."""
    return np.stack([sighted[:, half::2].any(axis=1) for half in (0, 1)])


def proven_part(
    energies: np.ndarray, barriers: np.ndarray, coverage: Coverage, cutoff: float, window: float
) -> tuple[int, bool]:
    """How many of the listed minima intervals have proven, with their barriers to lower ones; and
    whether that is all that would be listed."""
    level = coverage.proven_to
    if np.isposinf(level):
        return len(energies), True
    joined = (barriers < level) | (np.arange(len(energies)) == 0) | (not coverage.barriers)
    count = int(np.argmin(np.append(joined & (energies + window < level), False)))
    return _untied(energies, window, count), count == len(energies) and cutoff < level


def _untied(energies: np.ndarray, window: float, count: int) -> int:
    """A verdict's range is one of energy, so it cannot part equal minima."""
    energies = np.append(energies, np.inf)
    while count and energies[count] - energies[count - 1] <= window:
        count -= 1
    return count


def _standing_out(evidence: Evidence, failures: dict[Obstacle, np.ndarray]) -> int:
    """Where not all minima are sure: how many are met often, and lie well below those in doubt.

    Unseen minima are like the doubtful ones, and so are not expected much lower than those.
    """
    listed, ends = evidence.listed, min(evidence.lowest_lost, evidence.lowest_waiting)
    doubtful = np.append(listed.energy[failures[Obstacle.NEW] | failures[Obstacle.RARE]], ends)
    if not len(lowest := np.sort(doubtful[doubtful < evidence.cutoff])[:_DOUBTFUL]):
        return 0
    often = listed.hits >= max(_OFTEN, evidence.blocked)
    clear = often & (listed.energy < 2 * lowest[0] - lowest[-1])
    return int(np.argmin(np.append(clear, False)))


def _failures(evidence: Evidence) -> dict[Obstacle, np.ndarray]:
    """For each check, the listed minima that fail it."""
    listed, coverage = evidence.listed, evidence.coverage
    open_ = ~listed.proven & (np.arange(len(listed.energy)) > 0) & coverage.barriers
    walled_off = np.isinf(listed.barrier) & evidence.walls & (not coverage.proves)
    tops = np.where(open_, listed.barrier, listed.energy)
    few = listed.sighted.sum(axis=1) < WITNESSES
    bound = Obstacle.UNPROVEN if coverage.proves else Obstacle.BOUND
    return {
        Obstacle.REFUTED: (tops >= coverage.refuted) & np.isfinite(coverage.refuted),
        Obstacle.NEW: listed.found_at > evidence.steps / 2,
        Obstacle.RARE: few | ~met_by_half(listed.sighted).all(axis=0),
        Obstacle.UNVERIFIED: listed.energy > evidence.lowest_waiting,
        Obstacle.UNREFINED: open_ & (listed.barrier > coverage.frontier),
        Obstacle.FALLING: open_ & (listed.changed_at > evidence.steps / 2),
        Obstacle.OPEN: ~listed.closed,
        # Low paths keep the minima along them, whether or not the list has room for those.
        Obstacle.CROWDED: open_ & (listed.barrier > evidence.ceiling) & (not coverage.settling),
        Obstacle.LOST: listed.energy >= evidence.lowest_lost,
        bound: open_ & ~listed.verified & ~walled_off,
    }


def _distance(halves: Halves, met: np.ndarray, scope: int) -> float:
    """DE between what the two halves found, among the lowest minima in scope."""
    a, b = (np.flatnonzero(found[: min(len(halves.gaps), scope)]) for found in met)
    first, second = halves.barriers
    return map_distance(halves.gaps[np.ix_(a, b)], first[np.ix_(a, a)], second[np.ix_(b, b)])
