"""Basin hopping (Wales and Doye, 1997): walks from minimum to minimum, which run down funnels.

The length of a kick and the temperature follow from the hops themselves. A walker that has stopped
getting lower begins afresh, so narrow funnels get many tries.
"""

import numpy as np

from jaxelm.engine.database import Database
from jaxelm.engine.local import Local, screening
from jaxelm.engine.local.descents import Ends
from jaxelm.engine.local.stationary import coordinates, place
from jaxelm.engine.runtime.rows import concatenate
from jaxelm.engine.search.interface import WITNESSES, Demand, Goal, Search, Wishes
from jaxelm.kernels.chains import GROUPS
from jaxelm.kernels.descent import CONVERGED, STALLED

_WALKERS = 64
"""At least. Fewer would mostly wait for the slowest of their descents."""
_PATIENCE = 40
"""Hops without a new low, after which a walker begins afresh."""
_OWN = 0.3
"""The share of the hops that the problem's own proposals make."""
_FIRST_KICK, _LONGEST_KICK = 0.02, 0.3
"""Of each coordinate in the smooth chart. The first is zoomed."""
_RETURNING, _GAIN = 0.3, 0.3
"""The share of kicks that should lead back to their minimum, and how fast their length adapts."""
_WARMTH = 0.25
"""The temperature, as a share of the usual change of energy in a hop."""
_ROUGH_HOPS, _ROUGH, _BLUR = 8, 1e-7, 2e-5
"""In one step of a cluster's walkers; and as shares of an energy, what each leaves to lose, and
within what two of them count as equal."""
_ANEW, _MENDED = 0.25, 8
"""Such a step ends with a race: with this chance of new starts, or else from one of so many lowest
minima."""
_LOW = 4
"""Hopping is fruitful while the later half of it has found one of so many lowest minima."""


class BasinHopping(Search):
    """For landscapes with far more minima than chains can meet, such as a large cluster's."""

    goal = Goal.MINIMA
    share = 4.0

    def __init__(self, database: Database, wishes: Wishes, rng: np.random.Generator) -> None:
        super().__init__(database, wishes, rng)
        self._deep = screening.suits(self.program) and not self.program.thrifty
        """Whether few walkers make many rough hops, which takes them down a funnel soonest."""
        count = max(_WALKERS * (not self.program.thrifty), self.program.lanes)
        count = screening.LANES if self._deep else count
        self._x = np.tile(self.program.reference, (count, 1))
        self._energy = self._lowest = np.full(count, np.inf)
        """Each walker's now, and since it began. Its first hop takes it to a starting point."""
        self._idle = np.zeros(count, int)
        self._kick = _FIRST_KICK * self.local.rule.zoom
        self._hops = self._fruitful = 0

    @classmethod
    def suits(cls, local: Local, wishes: Wishes) -> bool:
        """See `Search`."""
        hooks = local.program.hooks
        return hooks.loose and hooks.descent is None and not local.geometry.discrete

    def step(self, demand: Demand) -> bool:
        """One hop of each walker, while some minima have been met so seldom that others may be
        missing. Only ends that would be listed are kept."""
        database, candidates = self.database, self.database.candidates
        if np.all(database.minima.witnesses(database.listed()) >= WITNESSES):
            return False
        if self._deep:
            ends, moved = concatenate([self._hop() for _ in range(_ROUGH_HOPS)])
            x = np.concatenate([ends.x[moved], self._raced()])
            ends, moved = self.local.descend(x, hasty=True), np.ones(len(x), bool)
        else:
            ends, moved = self._hop()
        good = np.isin(ends.status, (CONVERGED, STALLED)) & np.isfinite(ends.energy)
        rows = np.flatnonzero(good & (ends.energy <= database.cutoff()))
        low = np.sort(np.append(database.minima.nodes.energy[:1], candidates.points.energy))[:_LOW]
        candidates.add(ends.x[rows], ends.energy[rows], moved[rows] << rows % GROUPS)
        energy = ends.energy[rows, None]
        new = np.all(np.abs(energy - low) > self.local.window_at(energy), axis=1)
        if np.any(new & (ends.energy[rows] < low[-1])):
            self._fruitful = self._hops
        self.share = 4.0 if 2 * self._fruitful >= self._hops else 0.25
        return True

    def _raced(self) -> np.ndarray:
        """The winners among new starts, or more often among the moves from one low minimum."""
        program, points = self.program, self.database.candidates.points
        if self.rng.random() < _ANEW or not (program.hooks.proposals and len(points.x)):
            return next(screening.lowest_ends(program, self.rng, 1)).x
        low = self.rng.choice(np.argsort(points.energy, kind="stable")[:_MENDED])
        return screening.mended(program, points.x[low, None], self.rng).x

    def _hop(self) -> tuple[Ends, np.ndarray]:
        """Where the descents ended, and whether that is another minimum."""
        local, program, rng, count = self.local, self.program, self.rng, len(self._x)
        fresh = (self._idle >= _PATIENCE + self._deep * local.geometry.dim) | np.isinf(self._energy)
        own = ~fresh & (rng.random(count) < _OWN * bool(program.hooks.proposals))
        u = coordinates(program, self._x)
        starts = place(program, u + self._kick * rng.normal(size=u.shape))
        if own.any():
            starts[own] = screening.proposed(program, self._x[own], rng)
        if fresh.any():
            starts[fresh] = program.draw(rng, int(fresh.sum()))[1]
        if not self._hops and screening.suits(program):
            known = self.database.listed()[: count // 4]
            starts[: len(known)] = self.database.minima.nodes.x[known]
        if self._deep:
            ends = screening.quenched(program, starts, _PATIENCE + local.geometry.dim, _ROUGH)
        else:
            ends = local.descend(starts, hasty=True)

        energy = np.where(np.isfinite(ends.energy), ends.energy, np.inf)
        window = local.window_at(energy) + self._deep * _BLUR * np.abs(np.nan_to_num(energy))
        change = np.subtract(energy, self._energy, out=np.zeros(count), where=~fresh)
        moved, kicked = np.abs(change) > window, ~(fresh | own)
        surplus = np.sum(~moved[kicked] - _RETURNING) / count
        sizes = np.abs(change[moved & np.isfinite(change)])
        temperature = _WARMTH * np.median(sizes) if len(sizes) else 0.0
        accepted = change <= temperature * rng.exponential(size=count)
        lower = fresh | (energy < self._lowest - window)
        self._x = np.where(accepted[:, None], ends.x, self._x)
        self._energy = np.where(accepted, energy, self._energy)
        self._lowest = np.where(lower, energy, self._lowest)
        self._idle = np.where(lower, 0, self._idle + 1)
        self._hops += 1
        self._kick = min(self._kick * np.exp(_GAIN * surplus), _LONGEST_KICK)
        return ends, moved | fresh
