"""Lower the barriers of the listed minima, by searching for saddles on either side of each.

A lower way has to leave the set of minima on one side of the barrier, so searches begin there:
mostly on the side that has fewer, and most often from its lowest minima. What they find joins that
side, which thus floods until it spills over. No line between two minima is needed, so ways of many
steps are found, as between the funnels of a cluster. All finds are candidates; see `promotion`.
"""

import functools

import numpy as np

from jaxelm.engine.database.candidates import Links, Survey
from jaxelm.engine.database.guesses import BOTH
from jaxelm.engine.database.paths import Paths
from jaxelm.engine.local import Local, single_ended
from jaxelm.engine.search.interface import Demand, Goal, Search, Wishes
from jaxelm.kernels.chains import GROUPS
from jaxelm.kernels.descent import CONVERGED, STALLED

_BATCHES, _MOST = 16, 2**14
"""Of searches that are made together, in batches and in number. Fewer would mostly wait for the
slowest, and more would not learn from each other."""
_VISIT, _VISITS = 4, 4
"""Searches in one visit to a minimum, and visits to one side of a barrier at a time."""
_SEARCHES_PER_DIMENSION = 2
"""A minimum gets no more than this."""
_FAVOUR, _DEEPEST = 1.2, 4
"""A barrier's share of the searches falls with this power of its minimum's rank. It grows with its
height above that minimum, up to so many usual climbs."""
_JOINING = 0.1
"""A minimum with no way out gets about this much more, where the first barrier has 1 or more. All
such get at most half of the searches."""
_WEARINESS = 2.0
"""For each factor of e in its visits, a minimum counts as higher by so many usual climbs."""
_UNJOINED = 3
"""In usual climbs: the ceiling of a search, where no barrier sets one."""


class Flooding(Search):
    """For spaces in which straight lines are poor guides."""

    goal = Goal.BARRIERS

    @classmethod
    def suits(cls, local: Local, wishes: Wishes) -> bool:
        """See `Search`."""
        return wishes.barriers and local.program.hooks.loose and not local.geometry.discrete

    def prepare(self) -> None:
        """See `Search`."""
        single_ended.prepare(self.local)

    def step(self, demand: Demand) -> bool:
        """One batch of single-ended searches."""
        program, candidates = self.program, self.database.candidates
        lanes = program.lanes * program.devices
        count = np.clip(demand.work / single_ended.USUAL_WORK, lanes, min(_BATCHES * lanes, _MOST))
        origins, ceilings = self._origins(candidates.survey(BOTH, True), -(-int(count) // _VISIT))
        if not len(origins):
            return False
        x = candidates.points.x[origins]
        if program.hooks.zero_modes is not None:  # It may have drifted towards a bound.
            x = program.align(x, program.reference)
        origins, x, ceilings = (np.repeat(a, _VISIT, axis=0) for a in (origins, x, ceilings))
        floors = candidates.points.energy[origins]
        near = single_ended.from_minima(self.local, x, floors, ceilings, self.rng)
        sides = near.around[1:].swapaxes(0, 1)
        ends = self.local.descend(sides.reshape(-1, x.shape[1]), hasty=True)

        groups = self.rng.integers(GROUPS, size=len(sides))
        moved = np.abs(ends.energy - floors[near.rows].repeat(2)) > self.local.window
        good = np.isin(ends.status, (CONVERGED, STALLED)) & np.isfinite(ends.energy)
        rows, sighted = np.full(len(good), -1), (1 << groups).repeat(2) * moved
        rows[good] = candidates.add(ends.x[good], ends.energy[good], sighted[good])
        pairs, halves = rows.reshape(-1, 2), 1 + groups % 2
        paths = Paths.of(pairs, near.energy, False, sides[:, 1:])
        candidates.link(Links(paths, sides[:, 0], halves))
        nodes = np.append(candidates.points.node, -1)[pairs]
        self.database.edges.credit(nodes, near.energy, halves)
        np.add.at(candidates.points.tries, origins, 1)
        return True

    def _origins(self, survey: Survey, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The points to visit, and for each the height below which a saddle would be of use."""
        graph, points, rng = survey.graph, self.database.candidates.points, self.rng
        climbs = graph.heights[:, None] - graph.energy[graph.ends]
        climb = float(np.median(climbs[climbs > 0])) if np.any(climbs > 0) else np.inf
        weariness = _WEARINESS * climb if np.isfinite(climb) else 0.0
        visits, sides_of = points.tries // _VISIT, functools.cache(survey.sides)
        most = _SEARCHES_PER_DIMENSION * self.local.geometry.dim / _VISIT
        ranks = self.database.ranks(self.database.listed()[1:])
        chances = _chances((graph.barriers - graph.energy)[ranks], climb)
        rows: list[int] = []
        ceilings: list[float] = []
        while len(rows) < count and chances.any():
            drawn = rng.choice(len(chances), p=chances / chances.sum())
            sides = sides_of(rank := int(ranks[drawn]))
            open_ = [side[visits[side] < most] for side in sides]
            if not (len(open_[0]) and len(open_[1])):  # Any lower way would have to leave both.
                chances[drawn] = 0
                continue
            side = open_[int(rng.random() * sum(map(len, sides)) < len(sides[0]))]
            heights = points.energy[side] + weariness * np.log1p(visits[side])
            chosen = side[np.argsort(heights, kind="stable")[:_VISITS]]
            visits[chosen] += 1
            barrier = graph.barriers[rank]
            highest = points.energy[chosen] + _UNJOINED * climb
            rows += chosen.tolist()
            ceilings += np.where(np.isfinite(barrier), barrier, highest).tolist()
        return np.array(rows[:count], int), np.array(ceilings[:count])


def _chances(depths: np.ndarray, climb: float) -> np.ndarray:
    """For each minimum but the lowest, how much of the searches its barrier gets."""
    ranks, apart = 1.0 + np.arange(len(depths)), np.isinf(depths)
    chances = ranks**-_FAVOUR
    chances[~apart] *= np.clip(depths[~apart] / climb, 1, _DEEPEST)
    chances[apart] *= _DEEPEST
    joining = min(apart.sum() * _JOINING, chances.sum())
    chances[apart] += joining / np.sqrt(ranks[apart]) / np.sum(ranks[apart] ** -0.5)
    return chances
