"""Annealing, which finds the lowest region of a glass. Descents from the chains stay far above it.

A population is cooled in steps, and after each the lower states take the places of some higher ones
(Hukushima and Iba, 2003). The steps follow from the spread of its energies, so no temperature is
given. Runs grow longer for as long as they miss the lowest energy that is known.
"""

import numpy as np

from jaxelm.engine.database import Database
from jaxelm.engine.local import Local
from jaxelm.engine.local.outlets import floodable
from jaxelm.engine.local.pilot import affordable
from jaxelm.engine.runtime.program import seeds
from jaxelm.engine.runtime.rows import take
from jaxelm.engine.search.discrete.scan import Scan
from jaxelm.engine.search.interface import WITNESSES, Demand, Goal, Search, Wishes
from jaxelm.kernels import annealing, tempering
from jaxelm.kernels.chains import GROUPS

_POPULATION, _KEPT = 32, 8
_SELECTION = 0.3
"""Of the exact reweighting. All of it would soon leave so small a population with one ancestor."""
_GROWTH = 1.2
"""Of the sweeps, after a run that has missed."""
_FROZEN = 0.03
"""A run ends once so few of the flips are taken."""
_MOST_STEPS = 500
_BOLDEST, _HEATING, _GAIN = 0.7, 1.2, 1.25
"""The chance that a flip is tried falls by the gain, while flips miss the changes that they were
taken for by more than so many temperatures each."""
_SWEEPS_IN_TURN = 2
"""In a step, where moves are made one by one."""
_PATIENCE, _LEAD = 8, 1e10
"""It leads while one of the last so many runs has gone lower than those before, for up to so many
array elements."""


class Annealing(Search):
    """Each run counts as one group's search."""

    goal = Goal.MINIMA
    leads = True

    def __init__(self, database: Database, wishes: Wishes, rng: np.random.Generator) -> None:
        super().__init__(database, wishes, rng)
        self._length = 1.0
        self._lowest = np.zeros(0)
        """Where each run ended."""

    @classmethod
    def suits(cls, local: Local, wishes: Wishes) -> bool:
        """See `Search`."""
        return local.geometry.discrete and floodable(local) and not Scan.suits(local, wishes)

    def step(self, demand: Demand) -> bool:
        """One run."""
        minima, group = self.database.minima, len(self._lowest) % GROUPS
        ends = self.local.descend(self._cooled())
        ends = take(ends, np.argsort(ends.energy, kind="stable")[:_KEPT])
        minima.identify(take(ends, slice(1)))  # However slow that is.
        nodes = self.database.basins(ends)
        minima.sight(nodes, np.full(len(nodes), 1 << group))
        self._lowest = np.append(
            self._lowest, minima.nodes.energy[nodes[nodes >= 0]].min(initial=np.inf)
        )
        met = self._lowest <= minima.nodes.energy.min() + self.local.window
        fruitful = len(met) - np.argmin(self._lowest) <= _PATIENCE
        self.share = 0.25 if met.sum() >= WITNESSES else 4.0
        early = self.program.budget.work < min(
            affordable(self.program), _LEAD / self.program.hooks.cost
        )
        self.leads = bool(fruitful and early and met.sum() < WITNESSES)
        self._length *= 1 if met[-1] else _GROWTH
        return True

    def _cooled(self) -> np.ndarray:
        """A frozen population."""
        program, hooks = self.program, self.program.hooks
        known = hooks.changes or (hooks.incremental and hooks.incremental.changes)
        x = program.uniform(self.rng, min(_POPULATION, program.lanes))
        energy, count = program.evaluate(x), len(x)
        beta, activity, boldness = 0.0, 1.0, _BOLDEST
        for _ in range(_MOST_STEPS):
            finite = np.flatnonzero(np.isfinite(energy))
            spread = np.std(energy[finite]) if len(finite) else 0.0
            if spread <= self.local.window or activity < _FROZEN:
                break
            beta += 1 / spread
            edges = np.cumsum(np.exp(_SELECTION * (energy.min() - energy[finite]) / spread))
            marks = (self.rng.random() + np.arange(count)) / count * edges[-1]
            rows = finite[np.searchsorted(edges, marks)]
            if not (known and self.local.geometry.flips):
                x, energy = self._in_turn(x[rows], energy[rows], beta)
                continue
            ticks = int(np.ceil(self._length / activity))
            heat = annealing.Heat(
                np.int32(ticks), np.float32(beta), np.float32(boldness), seeds(self.rng, 1)[0]
            )
            made = program.map(
                annealing.flip, x[rows], shared=(heat,), lanes=count, cost=(ticks, ticks)
            )
            missed, flips = np.sum(made.energy - energy[rows] - made.foreseen), made.flips.sum()
            x, energy, activity = made.x, made.energy, flips / (ticks * boldness * x.size)
            gentle = beta * abs(missed) <= _HEATING * flips
            boldness = min(boldness * (_GAIN if gentle else 1 / _GAIN), _BOLDEST)
        return np.unique(x, axis=0)

    def _in_turn(
        self, x: np.ndarray, energy: np.ndarray, beta: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Metropolis steps, at the cost of the problem's update."""
        moves = int(_SWEEPS_IN_TURN * self._length * len(self.local.geometry.lattice.sites))
        batch = (seeds(self.rng, len(x)), np.full(len(x), beta), x, energy)
        shared, cost = (np.int32(moves),), (moves, moves / 2)
        return self.program.map(
            tempering.metropolis, *batch, shared=shared, lanes=len(x), cost=cost
        )
