"""All the ways out of one minimum up to an energy, and then out of each that they lead to."""

import numpy as np

from jaxelm.engine.database import Database
from jaxelm.engine.database.guesses import BOTH
from jaxelm.engine.database.saddles import HOPPED
from jaxelm.engine.local import Local, single_ended
from jaxelm.engine.local.stationary import coordinates, place
from jaxelm.engine.runtime.rows import padded
from jaxelm.engine.search.continuous import saddles, visits
from jaxelm.engine.search.interface import Coverage, Demand, Goal, Obstacle, Search, Wishes

_BATCH = (4, 32)
"""Limits on the searches of one step."""
_LEAST, _LEAST_PER_DIMENSION = 24, 0.25
"""A minimum is closed after so many fruitless searches more than it took to find the last exit."""
_AIM = (0.02, 0.12)
"""Zoomed, in the smooth chart: the lengths at which directions are compared."""
_FEW = 12
"""Up to so many dimensions, rays and strings search too."""


class Exits(Search):
    """Single-ended searches from the minimum that is easiest to reach, of those not yet closed."""

    goal = Goal.BARRIERS

    def __init__(self, database: Database, wishes: Wishes, rng: np.random.Generator) -> None:
        super().__init__(database, wishes, rng)
        self._tries = self._fruitful = self._known = np.zeros(0, int)
        """By node: its searches that ended; those until its exits last grew; and its exits then."""

    @classmethod
    def suits(cls, local: Local, wishes: Wishes) -> bool:
        """See `Search`."""
        return wishes.around

    def prepare(self) -> None:
        """See `Search`."""
        single_ended.prepare(self.local)

    def step(self, demand: Demand) -> bool:
        """One batch. Each search counts as a step."""
        database, local, count = (
            self.database,
            self.local,
            int(np.clip(self.program.lanes, *_BATCH)),
        )
        if database.samples.effort.steps >= self.wishes.steps:
            return False
        if not len(waiting := self._open()):
            if not demand.in_doubt:
                return False
            waiting = database.listed()[np.argsort(self._tries[database.listed()])]
        node, nodes = waiting[0], database.minima.nodes
        x, floor = np.tile(nodes.x[node], (count, 1)), np.full(count, nodes.energy[node])
        ceiling, starts = np.full(count, database.max_energy), self._aimed(x)
        near = single_ended.from_minima(local, x, floor, ceiling, self.rng, starts)
        halves = np.full(len(near.rows), BOTH)
        new = saddles.unseen(database, near.around[0], near.energy, halves)
        new &= saddles.distinct(database, near.around[0], near.energy)
        saddles.seek(database, near.around[:, new], halves[new])
        more = count // 4 * (local.geometry.dim <= _FEW and not self.program.thrifty)
        if more:
            visits.visit(database, np.full(more, node), self.rng, self.wishes, True)
        database.samples.effort.steps += count
        self._tries[node] += near.ended + more
        return True

    def cover(self, coverage: Coverage) -> Coverage:
        """See `Search`."""
        waiting, origin = self._open(), self.database.minima.roots(np.array(self.database.origin))
        exits = (
            Obstacle.NEW if origin in waiting else Obstacle.OPEN if len(waiting) else Obstacle.NONE
        )
        return coverage._replace(exits=exits, completing=len(waiting) > 0)

    def _open(self) -> np.ndarray:
        """The listed nodes that are not closed, the easiest to reach first."""
        database, table = self.database, self.database.saddles
        low = (table.energy <= database.max_energy) & (table.status != HOPPED)
        size, listed = len(database.minima.nodes.x), database.listed()
        exits = np.bincount(database.minima.roots(table.ends[low]).ravel(), minlength=size)
        self._tries = padded(self._tries, size)
        self._fruitful = np.where(
            exits > padded(self._known, size), self._tries, padded(self._fruitful, size)
        )
        self._known = exits
        least = _LEAST + _LEAST_PER_DIMENSION * self.local.geometry.dim
        waiting = listed[(self._tries < 2 * self._fruitful + least)[listed]]
        return waiting[np.argsort(database.climbs(waiting), kind="stable")]

    def _aimed(self, x: np.ndarray) -> np.ndarray:
        """For each search, the lowest of some points at one distance from its minimum.

        In a large system few directions lead anywhere low. The numbers compared range from one,
        which favours none, to a few for each dimension.
        """
        local, rng, dim = self.local, self.rng, self.local.geometry.dim
        counts = np.ceil(dim ** rng.random(len(x))).astype(int)
        owner = np.repeat(np.arange(len(x)), counts)
        lengths = local.rule.zoom * single_ended.log_uniform(_AIM, len(x), rng)
        shape = local.geometry.layout().get("shape", [])
        group = shape[-1] if len(shape) == 2 and dim % shape[-1] == 0 else 1
        order = rng.random((len(owner), dim // group))
        share = (dim // group) ** -rng.uniform(0, 2, len(x))[owner]
        moved = order <= np.maximum(order.min(axis=1), share)[:, None]
        ways = rng.normal(size=(len(owner), dim)) * moved.repeat(group, axis=1)
        ways *= (lengths[owner] / np.linalg.norm(ways, axis=1))[:, None]
        points = place(self.program, coordinates(self.program, x[:1]) + ways)
        ranked = np.lexsort((self.program.evaluate(points), owner))
        return points[ranked[np.cumsum(counts) - counts]]
