"""Choose which leads to follow in a continuous space, and when."""

from collections import Counter

import numpy as np

from jaxelm.engine import lines
from jaxelm.engine.budget import Budget
from jaxelm.engine.device import concatenate, take
from jaxelm.engine.leads import Crossings, Leads, lowest_per_pair, neighbours, no_leads
from jaxelm.engine.passes import BOTH, Pass, Passes
from jaxelm.engine.saddles import SaddleSearch
from jaxelm.engine.stationary import newton_lanes

_OPTIMISM = 0.15
"""The share of a straight segment's rise that its relaxed pass is expected to keep."""
_TRIES = 4
_ROOMY = 20
"""From this many dimensions on, the lowest pass often lies far from the line between two minima."""
_ALIGNED = 100
"""Under a loose symmetry, images are dear: only so many minima are paired with their neighbours."""


class Refiner:
    """Keeps the queue of leads, and works through it from the lowest up."""

    saved = (
        "_credit",
        "_rng",
        "frontier",
        "_queue",
        "_queued",
        "_tries",
        "_crossed",
        "_nodes_seen",
        "_nodes_paired",
    )
    scanning = exhaustive = False
    """A continuous space cannot be gone through point by point."""

    def __init__(self, passes: Passes, seed: int = 0) -> None:
        self.passes, self.registry, self.device = passes, passes.registry, passes.registry.device
        self.frontier = -np.inf
        self.crossings = Crossings(self.registry)
        self._queue = no_leads(self.device)
        self._queued: set[tuple[int, int]] = set()
        self._tries: Counter[tuple[int, ...]] = Counter()
        self._crossed: set[tuple[int, int]] = set()
        self._nodes_seen = self._nodes_paired = 0
        self._credit = 0.0
        self._rng = np.random.default_rng([seed, 1])
        self.search = SaddleSearch(passes)

    def refine(self, work: float, listed: np.ndarray, budget: Budget) -> None:
        """Follow leads for about `work` evaluations, and bound the rest by straight lines."""
        hooks = self.device.hooks
        if hooks.loose:
            self._climb(listed, 0.7 * work, budget)
            work *= 0.15
        else:
            # No lead is left that could turn these bounds into saddles.
            bounded = ~self.passes.verified(listed)
            stranded = listed[1:][(bounded & (self.passes.escapes(listed) <= self.frontier))[1:]]
            roomy = hooks.descent is None and self.device.space._dim >= _ROOMY
            self._climb(stranded, 0.3 * work / (1 + roomy), budget)
            self._climb(listed, 0.3 * work * roomy, budget)
        goal = self.device.work + work
        due, optional = self._pick_crossings()
        self._queue = concatenate([self._queue, due])
        self._queue_neighbours()
        self._queue = self._work_through(self._queue, goal - work / 5, budget)
        self._work_through(optional, min(goal, self.device.work + work / 5), budget)
        self._queue_neighbours()
        self._queue = self._work_through(self._queue, goal, budget)
        self._queue_neighbours()
        self.frontier = self._expected(self._queue).min(initial=np.inf)
        self._bound_by_lines()

    def _climb(self, nodes: np.ndarray, work: float, budget: Budget) -> None:
        """Search outwards from some minima, the first of them most. Work is saved up for it."""
        if not (len(nodes) and work):
            return
        device, chances = self.device, (10 + len(nodes) / 25 + np.arange(len(nodes))) ** -2.5
        self._credit += work
        lanes, cost = self.search.climb_batch()
        while self._credit >= cost and not budget.spent:
            count, before = lanes * int(min(8, self._credit / cost)), device.work
            self.search.climb(
                self._rng.choice(nodes, count, p=chances / chances.sum()), self._rng, budget
            )
            self._credit -= device.work - before

    def attach(self, known: int, work: float) -> None:
        """Join the nodes from number `known` on to a tree that the earlier ones already form."""
        self._nodes_seen, self._nodes_paired = known, 2**62
        self._queue_neighbours()
        self._queue = self._work_through(self._queue, self.device.work + work, Budget())
        self._bound_by_lines()

    def _work_through(self, leads: Leads, goal: float, budget: Budget) -> Leads:
        """Follow the most promising leads until the device has done so much work."""
        leads = take(leads, np.argsort(self._expected(leads), kind="stable"))
        # Each chunk may rebuild the tree, so chunks grow with it.
        chunk = max(
            4 * newton_lanes(self.device),
            min(len(self.registry.ranked) // 4, 8 * self.device.lanes),
        )
        while len(leads.top) and self.device.work < goal and not budget.spent:
            self._tries.update(_keys(take(leads, slice(chunk))))
            self.search.follow(take(leads, slice(chunk)), budget)
            leads = leads if budget.spent else take(leads, slice(chunk, None))
        return leads

    def _expected(self, leads: Leads) -> np.ndarray:
        floor = self.registry.nodes.energy[leads.nodes].max(axis=1)
        return floor + _OPTIMISM * (leads.top - floor)

    def _queue_neighbours(self) -> None:
        nodes = self.registry.nodes
        if self._nodes_seen == len(nodes.x):
            return
        # New minima look for their neighbours at once; all look again when there are many more.
        everyone = len(nodes.x) >= 1.5 * self._nodes_paired
        wanted = np.flatnonzero(everyone | (self.registry.ranked >= self._nodes_seen))
        wanted = wanted[wanted < _ALIGNED] if self.device.hooks.loose else wanted
        self._nodes_seen = len(nodes.x)
        self._nodes_paired = len(nodes.x) if everyone else self._nodes_paired
        fresh = [
            pair
            for pair in zip(*neighbours(self.registry, wanted).T.tolist(), strict=True)
            if pair not in self._queued
        ]
        self._queued.update(fresh)
        pairs = np.array(fresh, int).reshape(-1, 2)
        a = nodes.x[pairs[:, 0]]
        b = self.device.align(nodes.x[pairs[:, 1]], a)
        new = Leads(
            pairs,
            np.stack([a, b], axis=1),
            lines.rough_tops(self.device, a, b),
            np.full(len(a), BOTH),
        )
        self._queue = concatenate([self._queue, take(new, np.isfinite(new.top))])

    def _pick_crossings(self) -> tuple[Leads, Leads]:
        """The lowest untried crossings, one per basin and half: those due, and those optional.

        A crossing is due if it is a basin's first, or lies below the tree and so proves it wrong.
        """
        leads = self.crossings.take()
        tops = lines.rough_tops(self.device, *leads.ends.swapaxes(0, 1))
        leads = leads._replace(nodes=self.registry.roots(leads.nodes), top=tops)
        usable = np.isfinite(leads.top) & (leads.nodes[:, 0] != leads.nodes[:, 1])
        leads = lowest_per_pair([take(leads, usable)], len(leads.top))
        proof = np.zeros(len(leads.top), bool)
        proof[self.search.lowering(leads.nodes, leads.ends, leads.top)[0]] = True
        served: set[tuple[int, int]] = set()
        due: list[int] = []
        optional: list[int] = []
        for row, (a, b, half) in enumerate(_keys(leads)):
            basins = {(a, half), (b, half)}
            if self._tries[a, b, half] < (_TRIES if proof[row] else 1) and not basins <= served:
                first = not basins <= self._crossed
                (due if first or proof[row] else optional).append(row)
                served |= basins
        self._crossed |= served
        return take(leads, np.array(due, int)), take(leads, np.array(optional, int))

    def _bound_by_lines(self) -> None:
        """Join minima whose leads are still queued, by the straight lines between them."""
        leads = take(self._queue, (self._queue.halves == BOTH))
        rows, tops, _ = self.search.lowering(leads.nodes, leads.ends, leads.top)
        for row, top in zip(rows, tops, strict=True):
            self.passes.add(leads.nodes[row], Pass(top, False, leads.ends[row]))


def _keys(leads: Leads) -> list[tuple[int, ...]]:
    return list(zip(*np.sort(leads.nodes, axis=1).T.tolist(), leads.halves.tolist(), strict=True))
