"""Turn leads into passes: relax the path, converge on its saddles, and see what they join."""

import numpy as np

from jaxelm.engine import lines
from jaxelm.engine.budget import Budget
from jaxelm.engine.descents import descend, trajectories
from jaxelm.engine.device import take
from jaxelm.engine.leads import Leads
from jaxelm.engine.passes import Pass, Passes
from jaxelm.engine.scouts import kicked
from jaxelm.engine.stationary import find_saddles, place
from jaxelm.kernels import batches
from jaxelm.kernels.climbing import STEPS
from jaxelm.kernels.newton import Search

_PEAKS = 3


class SaddleSearch:
    """Follows leads, and remembers the saddles that it has already descended from."""

    saved = ("_saddles",)

    def __init__(self, passes: Passes) -> None:
        self.passes, self.registry, self.device = passes, passes.registry, passes.registry.device
        self._saddles: dict[bytes, tuple[int, int, float]] = {}

    def follow(self, leads: Leads, budget: Budget) -> None:
        """Add whatever passes lie along these leads."""
        device, rule = self.device, self.registry.rule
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
        rows, tops, around = self.lowering(leads.nodes, strings, energy.max(axis=1))
        level = self._seek_saddles(around, leads.halves[rows], budget)
        lower = tops < self.passes.barriers(leads.nodes[rows]) - self.registry.window
        verified, rows = np.abs(level - tops) <= self.registry.window, rows[lower]
        self._add(tops[lower], strings[rows], verified[lower], leads.halves[rows], budget)
        reached = np.maximum(energy.max(axis=1), self.passes.barriers(leads.nodes))
        for (a, b), height, half in zip(leads.nodes.tolist(), reached, leads.halves, strict=True):
            self.passes.credit(a, b, height, half)

    def climb(self, nodes: np.ndarray, rng: np.random.Generator, budget: Budget) -> None:
        """Search for a saddle from beside each of some minima, in a random direction.

        Only those that are new, and not far above the minimum's known way out, are finished.
        """
        device, x, count = self.device, self.registry.nodes.x[nodes], len(nodes)
        start = kicked(device, x, 0.003 * 15 ** rng.random(count), rng)
        here, there = (device.map(batches.coordinates, points)[0] for points in (x, start))
        search = Search(start, there - here, np.zeros(count))
        near, energy, gap = device.map(batches.approach, search, work=3 * STEPS, spread=True)

        floor, halves = self.registry.nodes.energy[nodes], 1 + np.arange(count) % 2
        depth = self.passes.escapes(nodes) - floor
        # The way out of a higher minimum may be a step on the way out of a lower one.
        depth = np.maximum(depth, np.median(depth))
        wanted = (gap < 0.05 * (energy - floor)) & (energy - gap < floor + 1.2 * depth)
        known = list(self._saddles.values())
        heights = np.array([entry[2] for entry in known] + [np.inf])
        for row in np.flatnonzero(wanted & (gap < 10 * self.registry.window)):
            same = np.argmin(np.abs(heights - energy[row]))
            if abs(heights[same] - energy[row]) < self.registry.window + gap[row]:
                self.passes.credit(*known[same], halves[row])
                wanted[row] = False
        x, mode = near.x[wanted], 1e-3 * near.mode[wanted]
        u = device.map(batches.coordinates, x)[0]
        around = np.stack([x, place(device, u + mode), place(device, u - mode)])
        self._seek_saddles(around, halves[wanted], budget)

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
        rows, tops = known[heights[known] < self.passes.barriers(pairs[known])], heights.copy()
        if len(rows) and not budget.spent:
            paths = trajectories(device, rule, sides[rows].reshape(-1, routes.shape[-1]), budget)
            hidden = lines.hidden_tops(device, paths).reshape(-1, 2).max(axis=1)
            tops[rows[hidden > heights[rows] + self.registry.window]] = np.inf
        added: list[tuple[int, int, float] | None] = [None] * len(heights)
        for row in [] if budget.spent else known.tolist():
            self.passes.add(pairs[row], Pass(tops[row], verified[row], routes[row]), halves[row])
            added[row] = (*pairs[row].tolist(), tops[row])
        return added

    def lowering(
        self, pairs: np.ndarray, routes: np.ndarray, rough: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The polylines that lie below the tree, with their `polyline_tops`.

        Scanning is dear, so only those that a spanning forest would use are scanned.
        """
        rows = self.passes.improving(pairs, rough)
        tops, around = lines.polyline_tops(self.device, routes[rows])
        lower = tops < self.passes.barriers(pairs[rows]) - self.registry.window
        return rows[lower], tops[lower], around[:, lower]
