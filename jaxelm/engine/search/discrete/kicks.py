"""Descents from near the listed minima, which find the neighbours that chains seldom meet."""

import numpy as np

from jaxelm.engine.database import Database
from jaxelm.engine.local import Local, states
from jaxelm.engine.search.discrete.scan import Scan
from jaxelm.engine.search.interface import WITNESSES, Demand, Goal, Search, Wishes
from jaxelm.kernels.chains import GROUPS
from jaxelm.landscape.internal import POOL

_LONGEST, _MOST_MOVES = 0.2, 128
"""Of a random kick: its moves as a share of the coordinates, and in number."""
_WORK = 12
"""About that of a kick and its descent."""
_FEW = 32
"""The fewest in a batch, where each end has to be led down."""
_ENTRIES = 2**22
_LOW_RANKS = 20
"""A minimum's chance falls with the square of its rank plus this."""


class Kicks(Search):
    """A kick is one of the problem's excursions, or else a few random moves."""

    goal = Goal.MINIMA
    share = 3.0

    def __init__(self, database: Database, wishes: Wishes, rng: np.random.Generator) -> None:
        super().__init__(database, wishes, rng)
        self._pace = np.inf
        """In a coarse map, the work of a kick in the last batch."""

    @classmethod
    def suits(cls, local: Local, wishes: Wishes) -> bool:
        """See `Search`."""
        return local.geometry.discrete and not Scan.suits(local, wishes)

    def step(self, demand: Demand) -> bool:
        """One batch, while some minima have been met so seldom that others may be missing.
        In a coarse map there are no chains, so they never stop."""
        database, local, rng = self.database, self.local, self.rng
        nodes, listed = database.minima.nodes, database.listed()
        met = np.all(database.minima.witnesses(listed) >= WITNESSES)
        if not len(listed) or (met and not database.min_depth):
            return False
        lanes, budget = self.program.lanes, self.program.budget
        count, before = lanes + int(demand.work / _WORK), budget.work
        if database.min_depth:
            count = min(lanes, max(int(demand.work / self._pace), _FEW))
        count = min(count, _ENTRIES // local.geometry.size + 1)
        chances = 1 / (np.arange(len(listed)) + _LOW_RANKS) ** 2
        origins = rng.choice(listed, count, p=chances / chances.sum())
        x, energy, _ = ends = local.descend(self._kicked(nodes.x[origins]))
        if database.min_depth:
            reached = database.basins(ends)
            rows = np.flatnonzero(np.append(database.owners(), POOL)[reached] != origins)
            database.minima.sight(reached[rows], 1 << rows % GROUPS)
            self._pace = max((budget.work - before) / count, _WORK)
            return True
        away = np.abs(energy - nodes.energy[origins]) > local.window
        rows = np.flatnonzero(away & np.isfinite(energy) & (energy <= database.cutoff()))
        database.candidates.add(x[rows], energy[rows], 1 << rows % GROUPS)
        return True

    def _kicked(self, x: np.ndarray) -> np.ndarray:
        geometry, rng = self.local.geometry, self.rng
        if self.program.hooks.excursion is not None:
            return states.excursions(self.program, rng, x)[:, -1]
        lengths = 1 + (1 + min(_LONGEST * geometry.size, _MOST_MOVES)) ** rng.random(len(x))
        for made in range(int(lengths.max())):
            rows = np.flatnonzero(lengths >= made + 1)
            moves = rng.integers(len(geometry.lattice.sites), size=len(rows))
            x[rows] = states.tried(geometry, x[rows], moves)
        return x
