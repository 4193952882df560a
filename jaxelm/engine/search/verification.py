"""Verify the candidates that would be listed, from the lowest up."""

import numpy as np

from jaxelm.engine.local import Local
from jaxelm.engine.search.interface import Demand, Goal, Obstacle, Search, Wishes

_BATCHES, _FEWEST = 2, 8
_LOW = 20
"""An end counts as low below the median of so many lowest minima."""


class Verification(Search):
    """Where candidates are the exception, they are the ends that are slow to verify. All but the
    lowest of those are left until the verdict waits for them."""

    goal = Goal.MINIMA
    thorough = True
    _cost = np.inf
    """The work for one candidate, in the last batch."""

    @classmethod
    def suits(cls, local: Local, wishes: Wishes) -> bool:
        """Any search may leave candidates."""
        return True

    def step(self, demand: Demand) -> bool:
        """One batch."""
        database, program = self.database, self.program
        cutoff = database.cutoff()
        usual = program.geometry.discrete or program.hooks.loose
        if not usual and demand.obstacle is not Obstacle.UNVERIFIED:
            cutoff = min(
                cutoff,
                np.quantile(database.minima.nodes.energy[database.minima.ranked[:_LOW]], 0.5),
            )
        count, before = _BATCHES * program.lanes * program.devices, program.budget.work
        if program.geometry.discrete or database.min_depth:  # One may cost a thousand others.
            count = min(count, _FEWEST + int(demand.work / self._cost))
        if len(rows := database.waiting(cutoff)[:count]):
            database.verify(rows)
            self._cost = max((program.budget.work - before) / len(rows), 1)
        return len(rows) > 0
