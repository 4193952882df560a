"""Turn leads into passes: relax the path, converge on its saddles, and see what they join."""

import numpy as np
from scipy.spatial import cKDTree

from jaxelm.engine import lines
from jaxelm.engine.budget import Budget
from jaxelm.engine.descents import descend, trajectories
from jaxelm.engine.device import put, take
from jaxelm.engine.leads import Leads
from jaxelm.engine.passes import Pass, Passes
from jaxelm.engine.scouts import kicked
from jaxelm.engine.stationary import find_saddles, newton_lanes, newton_work, place
from jaxelm.kernels import batches
from jaxelm.kernels.climbing import STEPS
from jaxelm.kernels.newton import Search

_APPROACH = 1.5 * STEPS
"""What one approach to a saddle costs, in steps of a descent."""
_PEAKS = 3
_CELL = 1e-5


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
        self.passes.credit(np.column_stack([leads.nodes, reached]), leads.halves)

    def climb_batch(self) -> tuple[int, float]:
        """How many climbs make a full batch, and about what that costs."""
        if self.device.hooks.loose:
            return self.device.lanes, self.device.lanes * _APPROACH
        lanes = 2 * newton_lanes(self.device)
        return lanes, lanes * 20 * newton_work(self.device)

    def climb(self, nodes: np.ndarray, rng: np.random.Generator, budget: Budget) -> None:
        """Search for a saddle from beside each of some minima, in a random direction.

        Half of the searches begin beside the minimum's best saddle instead, since passes often
        come in close groups, of which a line leads to only one.
        """
        x, halves = self.registry.nodes.x[nodes], 1 + np.arange(len(nodes)) % 2
        start = kicked(self.device, x, 0.003 * 15 ** rng.random(len(x)), rng)
        if self.device.hooks.loose:
            return self._sift(nodes, start, halves, budget)
        around, routes = np.stack([start, start, x]), self.passes.routes(nodes)
        rows = np.flatnonzero([len(route) == 3 and rng.random() < 0.5 for route in routes])
        if len(rows):
            behind, saddle, ahead = np.stack([routes[row] for row in rows], axis=1)
            beside = kicked(self.device, saddle, 0.005 * 6 ** rng.random(len(rows)), rng)
            around[:, rows] = beside, ahead, behind
        self._seek_saddles(around, halves, budget)

    def _sift(
        self, nodes: np.ndarray, start: np.ndarray, halves: np.ndarray, budget: Budget
    ) -> None:
        """Approach saddles cheaply, and finish those that are new and low enough to matter.

        That suits the many exits of a cluster. It fails where curvatures differ by much more.
        """
        device, registry, count = self.device, self.registry, len(nodes)
        x = registry.nodes.x[nodes]
        here, there = (device.map(batches.coordinates, points)[0] for points in (x, start))
        ceiling = self.passes.barriers(np.column_stack([nodes, 0 * nodes + registry.ranked[0]]))
        ceiling = np.where(ceiling > -np.inf, ceiling, np.median(ceiling)) + registry.window

        near, energy, gap = Search(start, there - here, 0.0 * halves), *np.zeros((2, count))
        live, floor = np.arange(count), registry.nodes.energy[nodes]
        for _ in range(3):
            new = device.map(batches.approach, take(near, live), work=_APPROACH)
            put((near, energy, gap), live, new)
            hopeful = energy - floor < 1.1 * (ceiling - floor)
            live = np.flatnonzero(hopeful & (gap > registry.window))
            if not len(live):
                break
        rows = np.flatnonzero((gap < 100 * registry.window) & (energy - gap < ceiling))
        rows = rows[self._unseen(near.x[rows], energy[rows], gap[rows], halves[rows])]
        u, mode = device.map(batches.coordinates, near.x[rows])[0], 1e-3 * near.mode[rows]
        around = np.stack([near.x[rows], place(device, u + mode), place(device, u - mode)])
        self._seek_saddles(around, halves[rows], budget)

    def _unseen(
        self, x: np.ndarray, energy: np.ndarray, gap: np.ndarray, halves: np.ndarray
    ) -> np.ndarray:
        """Which points are not beside a known saddle. The others credit it to their half."""
        if not self._saddles:
            return np.ones(len(x), bool)
        known = np.array(list(self._saddles.values()))
        cells = np.frombuffer(b"".join(self._saddles), np.int64).reshape(len(known), -1)
        apart, nearest = cKDTree(cells[:, :-1] * _CELL).query(
            self.device.fingerprint(x), distance_upper_bound=300 * _CELL
        )
        known = known[nearest % len(known)]
        seen = np.isfinite(apart) & (np.abs(known[:, 2] - energy) < self.registry.window + gap)
        self.passes.credit(known[seen], halves[seen])
        return ~seen

    def _seek_saddles(self, around: np.ndarray, halves: np.ndarray, budget: Budget) -> np.ndarray:
        """Add the saddles near some tops as passes. Returns the stationary points' energies."""
        if not len(halves) or budget.spent:
            return np.full(len(halves), np.inf)
        found = find_saddles(self.device, self.registry.rule, around, budget)
        heights, routes, halves = take((found.energy, found.routes, halves), found.sided)
        cells = np.column_stack(
            [self.device.fingerprint(routes[:, 1]) / _CELL, heights / self.registry.window]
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
        rows = [row for row, key in enumerate(keys) if key in self._saddles]
        self.passes.credit([self._saddles[keys[row]] for row in rows], halves[rows])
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
