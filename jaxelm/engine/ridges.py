"""Barriers in a discrete space: exact below the flood's level, by ridge descent above it."""

import numpy as np

from jaxelm.engine import flood, states
from jaxelm.engine.budget import Budget
from jaxelm.engine.descents import descend
from jaxelm.engine.device import take
from jaxelm.engine.leads import Crossings, Leads
from jaxelm.engine.passes import BOTH, Pass, Passes
from jaxelm.landscape._census import POOL

_FLOOD_BYTES = 4e8
_CANDIDATES, _ROUNDS = 6, 12


class Ridges:
    """The discrete counterpart of `Refiner`."""

    frontier = np.inf

    def __init__(self, passes: Passes, scale: float) -> None:
        self.passes, self.registry, self.device = passes, passes.registry, passes.registry.device
        self.crossings = Crossings(self.registry)
        self.proven = -np.inf
        """Barriers between known minima are exact up to this energy."""
        self._scale, self._rise, self._wet, self._failures = scale, scale / 4, 0, 0
        self._seeded = 0
        self._tried: set[tuple[int, int]] = set()

    def refine(self, work: float, listed: np.ndarray, budget: Budget) -> None:
        """Flood, descend ridges and join what is still apart, for about `work` evaluations."""
        if self.device.hooks.descent is None:
            self._flood(work, listed, budget)
            self._follow(self.crossings.take(), self.device.work + work / 4, budget)
        self._join(listed, self.device.work + work / 2, budget)

    def _flood(self, work: float, listed: np.ndarray, budget: Budget) -> None:
        """Raise the water to a little above the highest barrier, as far as the work allows."""
        registry, device = self.registry, self.device
        most = int(_FLOOD_BYTES // (device.space._size + 100))
        limit, base = (
            int(min(most, work / 2 + 2**32 / device.cost**1.5)),
            registry.nodes.energy.min(),
        )
        for _ in range(40):
            number = self.passes.network()[1]
            tree = self.passes.tree().restrict(number[listed])
            highest = tree.heights[tree.gaps].max(initial=base)
            goal = highest + 0.1 * max(highest - base, self._scale)
            energies = registry.nodes.energy[registry.ranked]
            late = (energies[registry.ranked >= self._seeded] <= self.proven).any()
            room = self.proven < goal and 3 * self._wet <= limit and self._failures < 3
            if not (late or room) or budget.spent:
                return
            level = min(max(self.proven, base) + self._rise, goal) if room else self.proven
            seeds = registry.nodes.x[registry.ranked[energies <= level]]
            lake = flood.flood(
                device, registry.rule, seeds, level, limit if room else 2 * most, budget
            )
            if lake is None:
                self._rise, self._failures = self._rise / 2, self._failures + (limit == most)
                self.proven = self.proven if room else -np.inf
                return
            flood.drain(lake, self.passes)
            self.proven, self._wet, self._seeded = level, len(lake.x), len(registry.nodes.x)
            # Aim for three times as many states next, going by how their number has been growing.
            step = 0.8 * (level - np.quantile(lake.energy, 1 / 4))
            self._rise = max(step, self._rise / 2) if self._wet > 1000 else 1.5 * self._rise

    def _follow(self, leads: Leads, goal: float, budget: Budget) -> None:
        """Find the steps at which crossings change basin, and lower each along its ridge."""
        leads = leads._replace(nodes=self.registry.roots(leads.nodes))
        leads = take(
            leads,
            self.passes.barriers(leads.nodes)
            > np.maximum(self.proven, leads.top - self._scale / 4),
        )
        for at in range(0, len(leads.top), 512):
            if self.device.work >= goal or budget.spent:
                return
            part = take(leads, slice(at, at + 512))
            lines = [states.filled(self.device, ends) for ends in part.ends]
            lead, x = (
                np.repeat(np.arange(len(lines)), [len(line) for line in lines]),
                np.concatenate(lines),
            )
            nodes = self._label(x, budget)
            rows = np.flatnonzero((lead[1:] == lead[:-1]) & (nodes[1:] != nodes[:-1]))[:, None] + [
                0,
                1,
            ]
            rows = rows[nodes[rows].min(axis=1) != POOL]
            routes, pairs, heights = self._descend_ridges(x[rows], nodes[rows], budget)
            for route, pair, height, half in zip(
                routes, pairs, heights, part.halves[lead[rows[:, 0]]], strict=True
            ):
                self.passes.add(pair, Pass(height, False, route), half)

    def _descend_ridges(
        self, routes: np.ndarray, pairs: np.ndarray, budget: Budget
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Replace the higher state of each pair by the other's lowest neighbour in its basin."""
        energy, live = self.device.evaluate(routes), np.arange(len(routes))
        for _ in range(_ROUNDS):
            if not len(live) or budget.spent:
                break
            high = np.argmax(energy[live], axis=1)
            low = routes[live, 1 - high]
            base, values = states.changes(self.device, low)
            moves = np.argsort(values, axis=1)[:, :_CANDIDATES]
            reached = base[:, None] + np.take_along_axis(values, moves, axis=1)
            row, column = np.nonzero(reached < energy[live, high, None] - self.registry.window)
            x = states.moved(self.device, low[row], moves[row, column])
            same = np.flatnonzero(self._label(x, budget) == pairs[live, high][row])
            best = same[np.unique(row[same], return_index=True)[1]]
            live, high = live[row[best]], high[row[best]]
            routes[live, high], energy[live, high] = x[best], reached[row[best], column[best]]
        return routes, pairs, energy.max(axis=1)

    def _label(self, x: np.ndarray, budget: Budget) -> np.ndarray:
        return self.registry.identify(descend(self.device, self.registry.rule, x, budget), budget)

    def _join(self, listed: np.ndarray, goal: float, budget: Budget) -> None:
        """Bound each open barrier by a direct line to a near lower minimum, lowest first."""
        nodes, device, pairs = self.registry.nodes, self.device, []
        escapes = self.passes.tree().heights[self.passes.tree().escapes()][self.passes.network()[1]]
        for rank in np.flatnonzero(escapes[listed] > self.proven)[1:] if len(listed) else []:
            gaps = np.linalg.norm(
                nodes.features[listed[:rank]] - nodes.features[listed[rank]], axis=1
            )
            pairs += [
                (int(listed[rank]), int(other)) for other in {listed[0], listed[np.argmin(gaps)]}
            ]
        pairs = [pair for pair in pairs if pair not in self._tried]
        chunk = max(1, device.lanes // 8)
        for at in range(0, len(pairs), chunk):
            if (at and device.work >= goal) or budget.spent:
                return
            self._tried.update(pairs[at : at + chunk])
            ends = np.array(pairs[at : at + chunk])
            a = nodes.x[ends[:, 0]]
            b = device.align(nodes.x[ends[:, 1]], a)
            for pair, top, route in zip(
                ends, states.line_tops(device, a, b), np.stack([a, b], axis=1), strict=True
            ):
                self.passes.add(pair, Pass(top, False, route), BOTH)
