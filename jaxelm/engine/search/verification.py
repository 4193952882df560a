"""Verify the candidates that would be listed, from the lowest up."""

from jaxelm.engine.local import Local
from jaxelm.engine.search.interface import Demand, Goal, Obstacle, Search, Wishes

_BATCHES = 2


class Verification(Search):
    """High candidates wait until the verdict does, since showing that one is no minimum is slow."""

    goal = Goal.MINIMA

    @classmethod
    def suits(cls, local: Local, wishes: Wishes) -> bool:
        """Any search may leave candidates."""
        return True

    def step(self, demand: Demand) -> bool:
        """One batch."""
        database, program = self.database, self.program
        cutoff = database.cutoff()
        if demand.obstacle is not Obstacle.UNVERIFIED:
            cutoff = min(cutoff, database.high())
        rows = database.candidates.waiting(cutoff)[: _BATCHES * program.lanes * program.devices]
        if len(rows):
            database.candidates.verify(rows)
        return len(rows) > 0
