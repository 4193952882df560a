"""Search out of the listed minima for all their saddles, whether or not those lower the tree."""

import numpy as np

from jaxelm.engine.database import Database
from jaxelm.engine.local import Local
from jaxelm.engine.search.continuous import visits
from jaxelm.engine.search.interface import Coverage, Demand, Goal, Search, Wishes

_LEAST_VISITS, _LEAST_PER_DIMENSION = 256, 4
"""Fruitless visits that end the search: in all, and to each minimum."""


class Completion(Search):
    """Visits the listed minima in turn, until the later half of the visits has found nothing."""

    goal = Goal.BARRIERS

    def __init__(self, database: Database, wishes: Wishes, rng: np.random.Generator) -> None:
        super().__init__(database, wishes, rng)
        self._visits = self._fruitful = self._known = 0

    @classmethod
    def suits(cls, local: Local, wishes: Wishes) -> bool:
        """See `Search`."""
        return wishes.transitions

    def step(self, demand: Demand) -> bool:
        """One batch of visits."""
        if self._complete() or not len(listed := self.database.listed()):
            return False
        count = visits.batch_size(self.local)
        nodes = listed[(self._visits + np.arange(count)) % len(listed)]
        visits.visit(self.database, nodes, self.rng, self.wishes, every_saddle=True)
        self._visits += count
        if (found := self._found()) > self._known:
            self._fruitful, self._known = self._visits, found
        return True

    def cover(self, coverage: Coverage) -> Coverage:
        """See `Search`."""
        return coverage._replace(completing=not self._complete())

    def _found(self) -> int:
        database, listed = self.database, self.database.listed()
        among = np.isin(database.minima.roots(database.saddles.ends), listed).all(axis=1)
        return len(listed) + int(among.sum())

    def _complete(self) -> bool:
        if self.database.solved:
            return True
        least = _LEAST_PER_DIMENSION * self.local.geometry.dim * len(self.database.listed())
        enough = self._visits - self._fruitful >= max(self._fruitful, _LEAST_VISITS, least)
        return enough and self._found() <= self._known
