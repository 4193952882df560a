"""Verify the rough saddles that would lower the tree, from the lowest minima up."""

import numpy as np

from jaxelm.engine.database.guesses import BOTH
from jaxelm.engine.local import Local, single_ended
from jaxelm.engine.search.continuous import saddles
from jaxelm.engine.search.continuous.flooding import Flooding
from jaxelm.engine.search.interface import Demand, Goal, Search, Wishes

_BATCHES = 2
_JOINING = 4
"""A minimum that has no verified barrier is as urgent as one of so many times lower rank."""


class Promotion(Search):
    """Brings into the map what `Flooding` has found."""

    goal = Goal.BARRIERS
    share = 0.4

    @classmethod
    def suits(cls, local: Local, wishes: Wishes) -> bool:
        """See `Search`."""
        return Flooding.suits(local, wishes)

    def step(self, demand: Demand) -> bool:
        """One batch of saddles. The minima on their way are kept, however high they lie."""
        database, program = self.database, self.program
        if not len(rows := self._needed(_BATCHES * program.lanes * program.devices)):
            return False
        paths, ahead, halves = database.candidates.links.take(rows)
        middle = program.confine((ahead + paths.waypoints) / 2)[1]
        with database.minima.without_ceiling():
            saddles.seek(database, np.stack([middle, ahead, paths.waypoints]), halves)
        database.candidates.unlink(rows)  # Whatever was true of them is now among the edges.
        return True

    def _needed(self, count: int) -> np.ndarray:
        """About so many links, on the ways out of the lowest minima that they would lower."""
        edges, listed = self.database.edges, self.database.listed()
        survey = self.database.candidates.survey(BOTH, True)
        ranks = self.database.ranks(listed)
        energy, barriers = survey.graph.energy[ranks], survey.graph.barriers[ranks]
        slack = 2 * single_ended.NEAR * self.local.window_at(energy)
        due = np.flatnonzero(barriers + 2 * slack < edges.escapes()[listed])
        urgency = due / np.where(edges.verified()[listed[due]], 1, _JOINING)
        rows: set[int] = set()
        for rank in due[np.argsort(urgency, kind="stable")].tolist():
            rows.update(survey.way_out(int(ranks[rank]), slack[rank]).tolist())
            if len(rows) >= count:
                break
        return np.array(sorted(rows), int)
