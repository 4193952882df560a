"""Turn leads into passes: relax the path, converge on its saddles, and see what they join."""

from collections import Counter

import numpy as np

from jaxelm.engine import lines
from jaxelm.engine.budget import Budget
from jaxelm.engine.descents import descend, trajectories
from jaxelm.engine.device import concatenate, take
from jaxelm.engine.leads import Leads, lowest_per_pair, neighbours, no_leads
from jaxelm.engine.passes import BOTH, Pass, Passes
from jaxelm.engine.stationary import find_saddles, newton_lanes

_OPTIMISM = 0.15
"""The share of a straight segment's rise that its relaxed pass is expected to keep."""
_TRIES, _PEAKS = 4, 3


class Refiner:
    """Keeps the queue of leads, and works through it from the lowest up."""

    def __init__(self, passes: Passes) -> None:
        self.passes, self.registry, self.device = passes, passes.registry, passes.registry.device
        self.frontier = -np.inf
        """Every lead that is expected to give a pass below this energy has been followed."""
        self._crossings = no_leads(self.device)
        self._queue = no_leads(self.device)
        self._queued: set[tuple[int, int]] = set()
        self._tries: Counter[tuple[int, ...]] = Counter()
        self._crossed: set[tuple[int, int]] = set()
        self._nodes_seen = self._nodes_paired = 0
        self._saddles: dict[bytes, tuple[int, int, float]] = {}

    def note(self, crossings: Leads) -> None:
        """Remember the lowest crossing between each pair of basins."""
        limit = min(20 * len(self.registry.ranked), 2**22 // self.device.space._size)
        self._crossings = lowest_per_pair([self._crossings, crossings], limit)

    def refine(self, work: float, budget: Budget) -> None:
        """Follow leads for about `work` evaluations, and bound the rest by straight lines."""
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

    def _work_through(self, leads: Leads, goal: float, budget: Budget) -> Leads:
        """Follow the most promising leads until the device has done so much work."""
        leads = take(leads, np.argsort(self._expected(leads), kind="stable"))
        chunk = 4 * newton_lanes(self.device)
        while len(leads.top) and self.device.work < goal and not budget.spent:
            self._follow(take(leads, slice(chunk)), budget)
            leads = leads if budget.spent else take(leads, slice(chunk, None))
        return leads

    def _expected(self, leads: Leads) -> np.ndarray:
        floor = self.registry.nodes.energy[leads.nodes].max(axis=1)
        return floor + _OPTIMISM * (leads.top - floor)

    def _barriers(self, pairs: np.ndarray) -> np.ndarray:
        a, b = self.passes.network()[1][pairs].T
        return np.where(a == b, -np.inf, self.passes.tree().between(a, b))

    def _queue_neighbours(self) -> None:
        nodes = self.registry.nodes
        if self._nodes_seen == len(nodes.x):
            return
        # New minima look for their neighbours at once; all look again when there are many more.
        everyone = len(nodes.x) >= 1.5 * self._nodes_paired
        wanted = np.flatnonzero(everyone | (self.registry.ranked >= self._nodes_seen))
        self._nodes_seen = len(nodes.x)
        self._nodes_paired = len(nodes.x) if everyone else self._nodes_paired
        fresh = [
            pair
            for pair in map(tuple, neighbours(self.registry, wanted).tolist())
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
        leads, self._crossings = self._crossings, no_leads(self.device)
        tops = lines.rough_tops(self.device, *leads.ends.swapaxes(0, 1))
        leads = leads._replace(nodes=self.registry.roots(leads.nodes), top=tops)
        usable = np.isfinite(leads.top) & (leads.nodes[:, 0] != leads.nodes[:, 1])
        leads = lowest_per_pair([take(leads, usable)], len(leads.top))
        proof = np.zeros(len(leads.top), bool)
        proof[self._lowering(leads.nodes, leads.ends, leads.top)[0]] = True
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

    def _follow(self, leads: Leads, budget: Budget) -> None:
        device, rule = self.device, self.registry.rule
        self._tries.update(_keys(leads))
        strings = lines.relaxed(device, rule, leads.ends[:, 0], leads.ends[:, 1], budget)
        energy = device.evaluate(strings)
        padded = np.pad(energy, ((0, 0), (1, 1)), constant_values=-np.inf)
        peak = (energy > padded[:, :-2]) & (energy >= padded[:, 2:]) & np.isfinite(energy)
        peak[:, [0, -1]] &= ~peak[:, 1:-1].any(axis=1, keepdims=True)
        peak &= np.argsort(np.argsort(np.where(peak, -energy, np.inf), axis=1), axis=1) < _PEAKS
        lead, image = np.nonzero(peak)
        image = np.clip(image, 1, lines.IMAGES - 2)
        around = np.stack([strings[lead, image + shift] for shift in (0, 1, -1)])
        self._seek_saddles(around, leads.halves[lead], budget)

        # A string that still lies below the tree is a bound, and its exact top one more lead.
        rows, tops, around = self._lowering(leads.nodes, strings, energy.max(axis=1))
        level = self._seek_saddles(around, leads.halves[rows], budget)
        lower = tops < self._barriers(leads.nodes[rows]) - self.registry.window
        verified, rows = np.abs(level - tops) <= self.registry.window, rows[lower]
        self._add(tops[lower], strings[rows], verified[lower], leads.halves[rows], budget)
        reached = np.maximum(energy.max(axis=1), self._barriers(leads.nodes))
        for (a, b), height, half in zip(leads.nodes.tolist(), reached, leads.halves, strict=True):
            self.passes.credit(a, b, height, half)

    def _seek_saddles(self, around: np.ndarray, halves: np.ndarray, budget: Budget) -> np.ndarray:
        """Add the saddles near some tops as passes. Returns the stationary points' energies."""
        if not len(halves) or budget.spent:
            return np.full(len(halves), np.inf)
        found = find_saddles(self.device, self.registry.rule, around, budget)
        heights, routes, halves = take((found.energy, found.routes, halves), found.sided)
        cells = np.column_stack(
            [self.device.fingerprint(routes[:, 1]) / 1e-5, heights / self.registry.window]
        )
        keys = [row.tobytes() for row in np.round(cells).astype(np.int64)]
        fresh = list(
            {key: row for row, key in enumerate(keys) if key not in self._saddles}.values()
        )
        added = self._add(
            heights[fresh], routes[fresh], np.ones(len(fresh), bool), halves[fresh], budget
        )
        self._saddles |= {
            keys[row]: entry for row, entry in zip(fresh, added, strict=True) if entry
        }
        for key, half in zip(keys, halves, strict=True):
            if key in self._saddles:
                self.passes.credit(*self._saddles[key], half)
        return found.energy

    def _add(
        self,
        heights: np.ndarray,
        routes: np.ndarray,
        verified: np.ndarray,
        halves: np.ndarray,
        budget: Budget,
    ) -> list[tuple[int, int, float] | None]:
        """Learn which minima some routes join, and add them. Returns the ends and the heights."""
        device, rule, sides = self.device, self.registry.rule, routes[:, [0, -1]]
        ends = descend(device, rule, sides.reshape(-1, routes.shape[-1]), budget)
        pairs = self.registry.identify(ends, budget).reshape(-1, 2)
        known = np.flatnonzero(pairs.min(axis=1) >= 0)
        # A descent that hopped a ridge would make a barrier too low, so retrace those that count.
        rows, tops = known[heights[known] < self._barriers(pairs[known])], heights.copy()
        if len(rows) and not budget.spent:
            paths = trajectories(device, rule, sides[rows].reshape(-1, routes.shape[-1]), budget)
            hidden = lines.hidden_tops(device, paths).reshape(-1, 2).max(axis=1)
            tops[rows[hidden > heights[rows] + self.registry.window]] = np.inf
        added: list[tuple[int, int, float] | None] = [None] * len(heights)
        for row in [] if budget.spent else known.tolist():
            self.passes.add(pairs[row], Pass(tops[row], verified[row], routes[row]), halves[row])
            added[row] = (*pairs[row].tolist(), tops[row])
        return added

    def _lowering(
        self, pairs: np.ndarray, routes: np.ndarray, rough: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The polylines that lie below the tree, with their `polyline_tops`.

        Scanning is dear, so only those that a spanning forest would use are scanned.
        """
        rows = self.passes.improving(pairs, rough)
        tops, around = lines.polyline_tops(self.device, routes[rows])
        lower = tops < self._barriers(pairs[rows]) - self.registry.window
        return rows[lower], tops[lower], around[:, lower]

    def _bound_by_lines(self) -> None:
        """Join minima whose leads are still queued, by the straight lines between them."""
        leads = take(self._queue, (self._queue.halves == BOTH))
        rows, tops, _ = self._lowering(leads.nodes, leads.ends, leads.top)
        for row, top in zip(rows, tops, strict=True):
            self.passes.add(leads.nodes[row], Pass(top, False, leads.ends[row]))


def _keys(leads: Leads) -> list[tuple[int, ...]]:
    return list(map(tuple, np.column_stack([np.sort(leads.nodes, axis=1), leads.halves]).tolist()))
