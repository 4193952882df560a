"""In a small space every state is checked for a minimum, since a basin may be a single one."""

import numpy as np

from jaxelm.engine.local import Local, states
from jaxelm.engine.runtime.budget import Allowance
from jaxelm.engine.search.interface import Coverage, Demand, Goal, Search, Wishes
from jaxelm.kernels.positions import steepest

MOST_STATES = 2**21
"""A space of up to this many states can be gone through."""
_AT_ONCE = 32
"""Batches of states."""


class Scan(Search):
    """Goes through the states in their order."""

    goal = Goal.MINIMA
    share = 3.0

    @classmethod
    def suits(cls, local: Local, wishes: Wishes) -> bool:
        """See `Search`."""
        return local.geometry.discrete and local.geometry.state_count() <= MOST_STATES

    def step(self, demand: Demand) -> bool:
        """See `Search`."""
        minima, geometry = self.database.minima, self.local.geometry
        if minima.scanned >= geometry.state_count():
            return False
        every, allowance = geometry.states(), Allowance(self.program.budget, demand.work)
        while minima.scanned < len(every) and allowance.left > 0:
            x = every[minima.scanned :][: _AT_ONCE * self.program.lanes].astype(geometry.dtype)
            energy, values = states.changes(self.program, x)
            minima.label(x[np.isfinite(energy) & ~steepest(values, self.local.rule.tolerance)[1]])
            minima.scanned += len(x)
        return True

    def cover(self, coverage: Coverage) -> Coverage:
        """See `Search`."""
        done = self.database.minima.scanned >= self.local.geometry.state_count()
        return coverage._replace(scanning=not done, exhaustive=done)
