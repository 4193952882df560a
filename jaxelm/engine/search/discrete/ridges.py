"""First bounds on the barriers: direct lines, and ridge descent (thesis section 4.2)."""

import numpy as np

from jaxelm.engine.database import Database
from jaxelm.engine.database.guesses import no_guesses, pair_keys
from jaxelm.engine.database.paths import Paths
from jaxelm.engine.local import Local, rules, states
from jaxelm.engine.runtime.budget import Allowance
from jaxelm.engine.runtime.rows import chunks, take
from jaxelm.engine.search.discrete.crossings import lowered
from jaxelm.engine.search.interface import Coverage, Demand, Goal, Search, Wishes
from jaxelm.landscape.internal import POOL

_WORTH_FOLLOWING = 1 / 8
"""As a share of the minima's spread: how far above the barrier a crossing may lie."""
_CROSSINGS_AT_ONCE, _FEWEST_LINES = 512, 4


class Ridges(Search):
    """Lowers the chains' crossings, and joins each minimum to the nearest lower one."""

    goal = Goal.BARRIERS
    share = 0.25

    def __init__(self, database: Database, wishes: Wishes, rng: np.random.Generator) -> None:
        super().__init__(database, wishes, rng)
        self._joined = np.zeros(0, np.int64)
        """Keys of the pairs of nodes that a line has joined."""

    @classmethod
    def suits(cls, local: Local, wishes: Wishes) -> bool:
        """See `Search`."""
        return wishes.barriers and local.geometry.discrete

    def step(self, demand: Demand) -> bool:
        """See `Search`."""
        database, allowance = self.database, Allowance(self.program.budget, demand.work)
        self.close()
        if self.program.hooks.descent is None:
            self._follow_crossings(allowance)
        listed = database.listed()
        pairs = self._nearest_lower(listed, ~database.edges.proven()[listed])
        self._add_lines(listed[np.unique(np.vstack([pairs, pairs * [1, 0]]), axis=0)], allowance)
        return allowance.left < demand.work

    def close(self) -> None:
        """Give each listed minimum a way out, if it has none."""
        edges, listed = self.database.edges, self.database.listed()
        pairs = self._nearest_lower(listed, (np.isinf(edges.escapes()) & ~edges.proven())[listed])
        self._add_lines(listed[pairs], Allowance(self.program.budget, np.inf))

    def cover(self, coverage: Coverage) -> Coverage:
        """See `Search`."""
        return coverage._replace(proves=True)

    def _nearest_lower(self, listed: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """Pairs of ranks."""
        from scipy.spatial.distance import cdist  # Slow to import.

        features, ranks = (
            self.database.minima.nodes.features[listed],
            1 + np.flatnonzero(wanted[1:]),
        )
        found = [(k, np.argmin(cdist(features[k, None], features[:k]))) for k in ranks]
        return np.array(found, int).reshape(-1, 2)

    def _add_lines(self, pairs: np.ndarray, allowance: Allowance) -> None:
        program, pairs = self.program, pairs[~np.isin(pair_keys(pairs), self._joined)]
        for rows in chunks(len(pairs), max(program.lanes // 2, _FEWEST_LINES)):
            if allowance.left <= 0:
                return
            a, b = self.database.minima.nodes.x[pairs[rows].T]
            tops, routes = states.routes(program, a, states.lines(program, a, program.align(b, a)))
            self.database.edges.add(Paths.of(pairs[rows], tops, False, routes))
            self._joined = np.append(self._joined, pair_keys(pairs[rows]))

    def _follow_crossings(self, allowance: Allowance) -> None:
        """Find the steps at which crossings change basin, and lower each along its ridge."""
        database, geometry = self.database, self.local.geometry
        crossings, database.crossings = database.crossings, no_guesses(geometry)
        slack = _WORTH_FOLLOWING * rules.spread(self.local.rule)
        crossings = take(
            crossings, database.edges.barriers(crossings.nodes) > crossings.top - slack
        )
        for rows in chunks(len(crossings.top), _CROSSINGS_AT_ONCE):
            if allowance.left <= 0:
                return
            a, b = crossings.ends[rows].swapaxes(0, 1)
            lines = list(map(geometry.line, a, self.program.align(b, a)))
            crossing = np.repeat(np.arange(len(lines)), [len(line) for line in lines])
            x = np.concatenate(lines)
            nodes = database.minima.label(x)
            changed = np.flatnonzero((crossing[1:] == crossing[:-1]) & (nodes[1:] != nodes[:-1]))
            steps = np.column_stack([changed, changed + 1])
            steps = steps[nodes[steps].min(axis=1) != POOL]
            found = self._descend_ridges(x[steps], nodes[steps])
            database.edges.add(found, crossings.halves[rows][crossing[steps[:, 0]]])

    def _descend_ridges(self, steps: np.ndarray, pairs: np.ndarray) -> Paths:
        def belongs(x: np.ndarray, rows: np.ndarray, place: np.ndarray) -> np.ndarray:
            return self.database.minima.label(x) == pairs[rows, place]

        steps = lowered(self.local, steps, belongs, self.rng)
        return Paths.of(pairs, self.program.evaluate(steps).max(axis=1), False, steps)
