"""Low paths through a space that is too large to flood.

Two halves search in turn. They share their minima, but never their links, so where both end at the
same barrier, it is settled.
"""

import numpy as np

from jaxelm.engine.database import Database
from jaxelm.engine.database.candidates import Links, Survey
from jaxelm.engine.database.paths import Paths
from jaxelm.engine.local import Local, outlets, states
from jaxelm.engine.runtime.rows import padded
from jaxelm.engine.search.discrete import crossings, excursions, proofs
from jaxelm.engine.search.discrete.scan import Scan
from jaxelm.engine.search.discrete.tabu import Tabu
from jaxelm.engine.search.interface import Coverage, Demand, Goal, Search, Wishes

_EXCURSIONS, _CROSSINGS = 128, 32
"""In a batch."""
_BARRIERS_AT_ONCE = 32
_LOW_RANKS = 20
"""Effort on a barrier falls with the cube of its minimum's rank plus this."""
_BEHIND = 2
"""A barrier that is known to be too high, or is hardly tried, gets so many times the effort."""
_DEPTHS = (1, 8)
"""Effort grows with the depth, between these multiples of the usual depth."""
_LEAST_TRIES, _PATIENCE = 16, 32
"""Tries that a barrier must have stood since it last fell, to count as a half's answer; and after
which it gets half the effort."""
_SMALL_TRY = 1 / 8
"""What a tabu search or a ridge descent counts as, where an excursion is one try."""


class LowPaths(Search):
    """By tabu search, by ridge descent, and along the problem's own excursions."""

    goal = Goal.BARRIERS

    def __init__(self, database: Database, wishes: Wishes, rng: np.random.Generator) -> None:
        super().__init__(database, wishes, rng)
        self._tabu = Tabu(database, rng)
        self._made = [np.zeros(0, np.uint64)] * 2
        """For each half, the keys of its excursions, which it need not make again."""
        self._barriers, self._stood = [np.zeros(0)] * 2, [np.zeros(0)] * 2
        """For each half and node: the barrier by its own links, and the tries since it fell."""
        self._work, self._falls = np.zeros((2, 2, 2))
        """For each half, of tabu search and of ridge descent."""
        self._half = 0

    @classmethod
    def suits(cls, local: Local, wishes: Wishes) -> bool:
        """See `Search`."""
        return wishes.barriers and local.geometry.discrete and not Scan.suits(local, wishes)

    def step(self, demand: Demand) -> bool:
        """One half's batch, once floods have proved too small or the list of minima is full."""
        database, listed = self.database, self.database.listed()
        crowded = len(listed) == database.max_minima
        if not (crowded or proofs.beyond(database, proofs.EASY)[listed[1:]].any()):
            return False
        guided, half = self.program.hooks.excursion is not None, self._half
        survey = database.candidates.survey(1 + half, False)
        if guided:
            nodes, counts = self._shares(survey, max(_EXCURSIONS, self.program.lanes))
            arguments = (survey, database.ranks(nodes), counts, self._made[half], self.rng)
            links, self._made[half] = excursions.links(database, *arguments)
            survey = self._take_in(links, nodes, counts)
        if outlets.floodable(self.local) or not guided:
            self._by_single_moves(survey, demand.work / 2)
        self._half = 1 - half
        database.unite_unparted()
        self._agree()
        return True

    def cover(self, coverage: Coverage) -> Coverage:
        """See `Search`."""
        return coverage._replace(settling=len(self.database.edges.agreed) > 0)

    def _by_single_moves(self, survey: Survey, work: float) -> None:
        """Tabu search suits rugged ground, and ridge descent smooth. Each gets work by the square
        root of how often it has lowered a barrier."""
        database, budget, half = self.database, self.program.budget, self._half
        on_ridges = int(np.argmin(self._work[half] / np.sqrt(1 + self._falls[half])))
        before, barriers = budget.work, self._barriers[half].copy()
        if on_ridges:
            nodes, counts = self._shares(survey, _CROSSINGS)
            links = crossings.links(database, survey, database.ranks(nodes), counts, self.rng)
        else:
            count = self._tabu.count(work)
            nodes, counts = self._shares(survey, self._tabu.aimed(count))
            links = self._tabu.links(survey, database.ranks(nodes), counts, count, half)
        self._take_in(links, nodes, _SMALL_TRY * counts)
        fallen = self._barriers[half][: len(barriers)] < barriers - self.local.window
        self._falls[half, on_ridges] += fallen.sum()
        self._work[half, on_ridges] += max(budget.work - before, self.program.lanes)

    def _shares(self, survey: Survey, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Some listed minima whose barriers may yet fall, and their parts of a count."""
        edges, nodes, listed = (
            self.database.edges,
            self.database.minima.nodes,
            self.database.listed(),
        )
        own, window = survey.graph.barriers[self.database.ranks(listed)], self.local.window
        best = np.minimum(edges.escapes()[listed], own)
        depths = best - nodes.energy[listed]
        behind = own > best + window
        wanted = behind | (~edges.proven()[listed] & (depths > window))
        if not len(ranks := 1 + np.flatnonzero(wanted[1:])):
            return ranks, ranks
        known = depths[ranks][np.isfinite(depths[ranks])]
        usual = max(np.median(known[:_LOW_RANKS]), window) if len(known) else 1.0
        stood = padded(self._stood[self._half], len(nodes.x))[listed[ranks]]
        weights = np.clip(depths[ranks] / usual, *_DEPTHS) / (ranks + _LOW_RANKS) ** 3
        untried = behind[ranks] | (stood < _LEAST_TRIES)
        weights *= np.where(untried, _BEHIND, 1 / (1 + stood / _PATIENCE))
        drawn = self.rng.choice(ranks, _BARRIERS_AT_ONCE, p=weights / weights.sum())
        ranks, counts = np.unique(np.resize(drawn, count), return_counts=True)
        return listed[ranks], counts

    def _take_in(self, links: Links, aimed: np.ndarray, tries: np.ndarray) -> Survey:
        """Learn from a batch, which made so many tries at the barriers of some nodes."""
        candidates, half = self.database.candidates, self._half
        candidates.link(links._replace(halves=np.full(len(links.starts), 1 + half)))
        survey, listed = candidates.survey(1 + half, False), self.database.listed()
        ranks = self.database.ranks(listed)
        count, own = len(self.database.minima.nodes.x), survey.graph.barriers[ranks]
        barriers, stood = (
            padded(self._barriers[half], count, np.inf),
            padded(self._stood[half], count),
        )
        stood[aimed] += tries
        stood[listed[own < barriers[listed] - self.local.window]] = 0
        barriers[listed] = own
        self._barriers[half], self._stood[half] = barriers, stood
        self._offer(survey, ranks[own < self.database.edges.escapes()[listed] - self.local.window])
        candidates.unlink(np.delete(survey.links, survey.graph.forest))  # Their heights are exact.
        changed = count < len(self.database.minima.nodes.x)
        return candidates.survey(1 + half, False) if changed else survey

    def _offer(self, survey: Survey, ranks: np.ndarray) -> None:
        """Make edges of the ways out of some minima, with the minima along them."""
        database, candidates = self.database, self.database.candidates
        rows = np.unique(np.concatenate([ranks[:0], *map(survey.way_out, ranks.tolist())]))
        if not len(rows := rows[~candidates.links.paths.verified[rows]]):
            return
        paths, starts, halves = candidates.links.take(rows)
        with database.minima.without_ceiling():
            candidates.verify(np.unique(paths.ends[candidates.points.node[paths.ends] < 0]))
        moves = [paths.route(k)[:, 0] for k in range(len(rows))]
        heights, routes = states.routes(self.program, starts, [way[way >= 0] for way in moves])
        ends = database.minima.roots(candidates.points.node[paths.ends].clip(-1))
        database.edges.add(Paths.of(ends, heights, False, routes), halves)
        candidates.links.paths.verified[rows] = True

    def _agree(self) -> None:
        """A barrier that small floods may yet prove is left to them."""
        count = len(self.database.minima.nodes.x)
        answers = [
            padded(np.where(stood >= _LEAST_TRIES, barriers, np.inf), count, np.inf)
            for barriers, stood in zip(self._barriers, self._stood, strict=True)
        ]
        hard = proofs.beyond(self.database, proofs.HARD)
        self.database.edges.agreed = np.where(hard, np.max(answers, axis=0), np.inf)
