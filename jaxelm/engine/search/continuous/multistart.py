"""Descents from random points, until the minima that hold the mass have each been met often."""

import math

import numpy as np

from jaxelm.engine.database import Database
from jaxelm.engine.local import Local, screening
from jaxelm.engine.search.interface import WITNESSES, Demand, Goal, Search, Wishes
from jaxelm.kernels.chains import GROUPS
from jaxelm.kernels.descent import RUNNING
from jaxelm.landscape.internal import POOL, Census

_BLIND, _HEAVY = 300, 0.02
"""Masses are not settled before so many descents from uniform points, nor while a basin with this
share is new or seldom met."""
_FEWEST = 16
_COSTLY = 1000
"""Array elements in an evaluation. A verdict on the minima then takes longer than weighing does."""


class Multistart(Search):
    """Takes the place of the chains where only masses are wanted. It needs no code of its own."""

    goal = Goal.MASSES

    @classmethod
    def suits(cls, local: Local, wishes: Wishes) -> bool:
        """See `Search`."""
        hooks = local.program.hooks
        alone = wishes.weigh and wishes.stop_early and not wishes.barriers
        plain = not (local.geometry.discrete or hooks.loose)
        return alone and plain and math.isinf(wishes.steps) and hooks.cost > _COSTLY

    def step(self, demand: Demand) -> bool:
        """One batch of uniform points, and a third as many of the problem's own starts."""
        if supports_masses(self.database, self.wishes.temperature):
            return False
        return self._descend(min(_BLIND, 8 * self.program.lanes))

    def _descend(self, count: int) -> bool:
        database, program, samples = self.database, self.program, self.database.samples
        uniform, own = program.draw(self.rng, count)
        x = np.concatenate([uniform, own[: count // 3 * (program.hooks.starts is not None)]])
        energy, before = program.evaluate(x), program.budget.work
        rows = np.flatnonzero(np.isfinite(energy))
        volumes = not program.geometry.unbounded or database.max_energy < np.inf
        ends = self.local.descend(x[rows], hasty=not volumes)  # Those count the slowest too.
        work, database.minima.steps = program.budget.work - before, samples.effort.steps + len(x)
        nodes = database.basins(ends).astype(np.int32)

        database.minima.sight(nodes, 1 << self.rng.integers(GROUPS, size=len(nodes)))
        blind = rows < count
        cells = Census(0 * nodes[blind], nodes[blind], energy[rows[blind]], np.zeros(blind.sum()))
        samples.note_uniform(cells, database.max_energy)
        effort = samples.effort
        effort.steps += len(x)
        effort.descents += int(np.sum(ends.status != RUNNING))
        effort.evaluations += int(work)
        effort.capacity += int(work)
        effort.nonfinite += len(x) - len(rows)
        return True


class FewStarts(Multistart):
    """The search for minima where evaluations are dear. The chains would spend them all on their
    first sweep."""

    goal = Goal.MINIMA

    @classmethod
    def suits(cls, local: Local, wishes: Wishes) -> bool:
        """A cluster has its hopping."""
        return spares_chains(local, wishes) and not (local.program.hooks.loose or wishes.coarse)

    def step(self, demand: Demand) -> bool:
        """One batch. Its share falls once the later half of them has found nothing."""
        minima = self.database.minima
        fruitful = 2 * minima.nodes.found_at[minima.ranked].max() >= minima.steps
        self.share = 1.0 if fruitful else 0.25
        return self._descend(max(self.program.lanes, 3))


class CoarseStarts(Multistart):
    """The search for the basins of a coarse map. Each step of a chain would have to be led down."""

    goal = Goal.MINIMA
    share = 3.0
    _cost = np.inf
    """The work for one start, in the last batch."""

    @classmethod
    def suits(cls, local: Local, wishes: Wishes) -> bool:
        """See `Search`."""
        return wishes.coarse

    def step(self, demand: Demand) -> bool:
        """One batch; and further tries to lead down the basins that have seldom been met."""
        database, program, minima = self.database, self.program, self.database.minima
        count = np.clip(demand.work / self._cost, min(program.lanes, _FEWEST), 8 * program.lanes)
        left, before = self.wishes.steps - database.samples.effort.steps, program.budget.work
        if (count := int(min(count, left))) < 1:
            return False
        self._descend(count)
        listed = database.listed()
        rare = listed[minima.witnesses(listed) < WITNESSES][: 2 * count]
        database.drain(self.rng.permutation(rare)[: count // 4 + 1], self.rng)
        if program.hooks.proposals and len(listed := database.listed()):
            origins = self.rng.choice(listed, count // 4 + 1)
            reached = database.label(screening.proposed(program, minima.nodes.x[origins], self.rng))
            away = reached[np.append(database.owners(), POOL)[reached] != origins]
            minima.sight(away, 1 << self.rng.integers(GROUPS, size=len(away)))
        self._cost = max(program.budget.work - before, 1) / count
        return True


def spares_chains(local: Local, wishes: Wishes) -> bool:
    """Whether they wait until the other searches have done what a few evaluations can."""
    return local.program.thrifty and math.isinf(wishes.steps) and not local.geometry.discrete


def supports_masses(database: Database, temperature: float) -> bool:
    """Whether the search has gone far enough for a weighing that begins from its minima."""
    samples, minima, local = database.samples, database.minima, database.local
    if local.geometry.discrete or local.program.hooks.loose:  # Those ladders begin anywhere.
        return True
    if samples.supported or database.solved:
        return True
    enough = samples.blind >= _BLIND or samples.effort.enough
    if samples.thermal is None or not (enough and samples.thermal.covers(temperature)):
        return enough
    cells = samples.thermal.cells.relabel(minima.nodes.root)
    share = cells.mass(len(minima.nodes.x), temperature).share[:-1]
    heavy = np.intersect1d(np.flatnonzero(share >= _HEAVY), database.listed())
    old = minima.nodes.found_at[heavy] <= samples.effort.steps / 2
    return bool(np.all(old & (minima.witnesses(heavy) >= WITNESSES)))
