"""Turn leads into passes: relax the path, converge on its saddles, and see what they join."""

from collections import Counter

import numpy as np

from jaxelm.engine import lines
from jaxelm.engine.budget import Budget
from jaxelm.engine.descents import descend
from jaxelm.engine.device import concatenate, take
from jaxelm.engine.leads import Leads, lowest_per_pair, neighbours, no_leads
from jaxelm.engine.passes import BOTH, Pass, Passes
from jaxelm.engine.stationary import find_saddles, newton_lanes

_OPTIMISM = 0.25
"""The share of a straight segment's rise that its relaxed pass is expected to keep."""
_TRIES, _PER_BASIN, _PEAKS = 2, 2, 3


class Refiner:
    """Keeps the queue of leads, and works through it from the lowest up."""

    def __init__(self, passes: Passes) -> None:
        self.passes, self.registry, self.device = passes, passes.registry, passes.registry.device
        self.frontier = -np.inf
        """Every lead that is expected to give a pass below this energy has been followed."""
        self._crossings = no_leads(self.device)
        self._between = no_leads(self.device)
        self._queued: set[tuple[int, int]] = set()
        self._tries: Counter[tuple[int, ...]] = Counter()
        self._nodes_seen = 0
        self._saddles: dict[bytes, tuple[int, int]] = {}

    def note(self, crossings: Leads) -> None:
        """Remember the lowest crossing between each pair of basins."""
        limit = min(20 * len(self.registry.ranked), 2**22 // self.device.space._size)
        self._crossings = lowest_per_pair([self._crossings, crossings], limit)

    def refine(self, quota: int, budget: Budget) -> None:
        """Follow up to `quota` leads, and bound the barriers of the rest by straight lines."""
        crossings = self._pick_crossings()
        while True:
            self._queue_neighbours()
            queue = concatenate([self._between, crossings])
            queue = take(queue, np.argsort(self._expected(queue), kind="stable"))
            done, chunk = 0, 4 * newton_lanes(self.device)
            while done < min(quota, len(queue.top)) and not budget.spent:
                self._follow(take(queue, slice(done, done + chunk)), budget)
                done += 0 if budget.spent else chunk
            queue, quota = take(queue, slice(done, None)), quota - done
            self._between, crossings = take(queue, queue.halves == BOTH), take(queue, queue.halves != BOTH)
            if self._nodes_seen == len(self.registry.nodes.x):
                break
        self.frontier = self._expected(queue).min(initial=np.inf)
        self._bound(self._between.nodes, self._between.ends, self._between.top, self._between.halves)

    def _expected(self, leads: Leads) -> np.ndarray:
        floor = self.registry.nodes.energy[leads.nodes].max(axis=1)
        return floor + _OPTIMISM * (leads.top - floor)

    def _barriers(self, pairs: np.ndarray) -> np.ndarray:
        network, number = self.passes.network()
        a, b = number[pairs].T
        return np.where(a == b, -np.inf, network.tree().between(a, b) if len(network.energies) > 1 else 0)

    def _queue_neighbours(self) -> None:
        nodes = self.registry.nodes
        if self._nodes_seen == len(nodes.x):
            return
        self._nodes_seen = len(nodes.x)
        fresh = [pair for pair in map(tuple, neighbours(self.registry).tolist()) if pair not in self._queued]
        self._queued.update(fresh)
        pairs = np.array(fresh, int).reshape(-1, 2)
        a = nodes.x[pairs[:, 0]]
        b = self.device.align(nodes.x[pairs[:, 1]], a)
        new = Leads(pairs, np.stack([a, b], axis=1), lines.rough_tops(self.device, a, b), np.full(len(a), BOTH))
        self._between = concatenate([self._between, take(new, np.isfinite(new.top))])

    def _pick_crossings(self) -> Leads:
        """Crossings below the tree, which prove it wrong, and each basin's lowest untried ones."""
        leads, self._crossings = self._crossings, no_leads(self.device)
        leads = leads._replace(
            nodes=self.registry.roots(leads.nodes), top=lines.rough_tops(self.device, *leads.ends.swapaxes(0, 1))
        )
        usable = np.isfinite(leads.top) & (leads.nodes[:, 0] != leads.nodes[:, 1])
        leads = lowest_per_pair([take(leads, usable)], len(leads.top))
        proof = leads.top < self._barriers(leads.nodes) - self.registry.window
        taken: Counter[tuple[int, int]] = Counter()
        chosen = []
        for row, (a, b, half) in enumerate(_keys(leads)):
            tries = self._tries[a, b, half]
            allowance = _PER_BASIN * (2 if proof[row] else 1) // 2
            if tries < _TRIES * (1 + 3 * proof[row]) and min(taken[a, half], taken[b, half]) < allowance:
                chosen.append(row)
                taken.update([(a, half), (b, half)])
        return take(leads, np.array(chosen, int))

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
        around = (strings[lead, image + shift] for shift in (0, 1, -1))
        heights, routes = find_saddles(device, rule, *around, budget)  # type: ignore[call-arg]
        found = np.isfinite(heights)
        self._connect(heights[found], routes[found], leads.halves[lead[found]], budget)
        if not budget.spent:
            self._bound(leads.nodes, strings, energy.max(axis=1), leads.halves, budget)

    def _connect(self, heights: np.ndarray, routes: np.ndarray, halves: np.ndarray, budget: Budget) -> None:
        """Add saddles as passes between the minima that their two sides descend to."""
        cells = np.column_stack([self.device.fingerprint(routes[:, 1]) / 1e-5, heights / self.registry.window])
        keys = [row.tobytes() for row in np.round(cells).astype(np.int64)]
        fresh = list({key: row for row, key in enumerate(keys) if key not in self._saddles}.values())
        for row, (a, b) in zip(fresh, self._label_ends(routes[fresh], budget).tolist(), strict=True):
            if min(a, b) >= 0:
                self._saddles[keys[row]] = a, b
                self.passes.add(a, b, Pass(heights[row], True, routes[row]), halves[row])
        for key, height, half in zip(keys, heights, halves, strict=True):
            if key in self._saddles:
                self.passes.credit(*self._saddles[key], height, half)

    def _label_ends(self, routes: np.ndarray, budget: Budget) -> np.ndarray:
        sides = routes[:, [0, -1]].reshape(-1, routes.shape[-1])
        ends = descend(self.device, self.registry.rule, sides, budget)
        return self.registry.identify(ends, budget).reshape(-1, 2)

    def _bound(
        self, pairs: np.ndarray, routes: np.ndarray, rough: np.ndarray, halves: np.ndarray, budget: Budget | None = None
    ) -> None:
        """Add the polylines that would lower the tree, as bounds.

        With a budget, their ends have moved and must be labelled anew.
        """
        rows = np.flatnonzero(rough < self._barriers(pairs) - self.registry.window)
        tops = np.full(len(rough), np.inf)
        for _ in range(3):  # Scanning is dear, so scan only what a spanning forest would use.
            rows = rows[self.passes.improving(pairs[rows], rough[rows])]
            if not len(rows):
                return
            tops[rows] = lines.polyline_tops(self.device, routes[rows])
            lower = rows[tops[rows] < self._barriers(pairs[rows]) - self.registry.window]
            labels = pairs[lower] if budget is None else self._label_ends(routes[lower], budget)
            for row, (a, b) in zip(lower, labels.tolist(), strict=True):
                self.passes.add(a, b, Pass(tops[row], False, routes[row]), halves[row])
            rough = rough.copy()
            rough[rows] = np.inf
            rows = np.flatnonzero(rough < self._barriers(pairs) - self.registry.window)


def _keys(leads: Leads) -> list[tuple[int, ...]]:
    return list(map(tuple, np.column_stack([np.sort(leads.nodes, axis=1), leads.halves]).tolist()))
