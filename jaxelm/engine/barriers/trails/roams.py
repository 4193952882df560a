"""Legs from tabu searches: where they begin, where they aim, and what is kept of their steps."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxelm.engine.atlas.transitions import Transitions
from jaxelm.engine.barriers.trails.trail_map import Legs, Outlook, TrailMap, canonical
from jaxelm.engine.local import Local, states
from jaxelm.engine.runtime.rows import concatenate
from jaxelm.kernels import roaming
from jaxelm.kernels.roaming import Roams, Steps

_STEERED = 0.7
"""The share of the roams for a barrier that aim at its other side."""
_PULL, _WHIM = (0.01, 1.0), (0.003, 0.3)
"""Ranges, as shares of the barrier's depth. Each roam draws its own, so that none need be tuned."""
_UNJOINED = 10
"""In place of an unknown depth, so many times the spread of the minima."""
_LONGEST_TENURE = 0.5
"""As a share of the coordinates, or of the steps if those are fewer."""
_ROAMS_PER_PAIR, _COMPARED_PER_ROAM = 4, 128
"""Near pairs are sought among so many of each side's stops."""
_APPROACHES = 3
_FROM_THE_BEST = 0.4
"""The share of the ways to relax that are made from the best leg."""
_WINDING = 2
"""If that has so many times the moves of the line between its ends, the line is taken."""
_FILLED = 0.8
"""The share of a roam's steps that such a way may have, which leaves room for detours."""
_WINDOW = 16
"""Of the new minima in so many steps, only the lowest is kept."""
_STEP_ENTRIES = 2**23
"""Coordinates that one call returns."""


class Roamer:
    """Plans roams on a trail map, and adds the stops that they meet to it."""

    def __init__(
        self, local: Local, scale: float, trails: TrailMap, rng: np.random.Generator
    ) -> None:
        self._local = local
        self._scale = scale
        self._trails = trails
        self._rng = rng
        self.steps = roaming.length(local.geometry)
        fitting = _STEP_ENTRIES // (self.steps * local.geometry.size)
        self.lanes = max(min(local.program.lanes // 4, fitting), min(local.program.lanes, 8), 1)

    def free(self, x: np.ndarray) -> Roams:
        """Roams with no goal and no ceiling."""
        return self._plan(x, x, False, self._scale, np.inf)

    def across(self, outlook: Outlook, rank: int, count: int, bottom: float) -> Roams:
        """Roams for a lower way out of a listed minimum, whose energy is `bottom`.

        Some leave the side of its barrier that has fewer stops. The others go between near stops
        on the two sides.
        """
        stops, rng = self._trails.stops, self._rng
        sides = sorted(outlook.sides(rank), key=len)
        steered = rng.random(count) < _STEERED
        pairs = self._near(sides, count)[rng.integers(-(-count // _ROAMS_PER_PAIR), size=count)]
        pairs = rng.permuted(pairs, axis=1)
        rivals = rng.choice(sides[0], (int(np.sum(~steered)), 2))
        pairs[~steered] = rivals[np.arange(len(rivals)), stops.tries[rivals].argmin(axis=1), None]
        np.add.at(stops.tries, pairs, 1)
        x, goal = stops.x[pairs.T]
        barrier = outlook.barriers[rank]
        depth = barrier - bottom if np.isfinite(barrier) else _UNJOINED * self._scale
        goal = self._local.program.align(goal, x)
        return self._plan(x, goal, steered, depth, barrier - self._local.window)

    def ways(self, outlook: Outlook, rank: int, count: int) -> list[tuple[np.ndarray, np.ndarray]]:
        """States, each with moves that lead across a listed minimum's barrier, to be relaxed.

        They are the best leg so far, and lines between near stops, with their moves shuffled.
        """
        program, trails, rng = self._local.program, self._trails, self._rng
        pairs = self._near(outlook.sides(rank), _ROAMS_PER_PAIR * count)
        np.add.at(trails.stops.tries, pairs, 1)
        x, goal = trails.stops.x[pairs.T]
        ways = list(zip(x, states.lines(program, x, program.align(goal, x)), strict=True))
        commuting = program.geometry.lattice.swaps is None
        ways = [(x, rng.permutation(way) if commuting else way) for x, way in ways]
        if (leg := outlook.exits[rank]) < len(trails.legs.starts):
            best = trails.legs.table.route(leg)[:, 0]
            ends = trails.stops.x[trails.legs.table.ends[leg]]
            if len(best) > _WINDING * len(program.geometry.moves(*ends)):
                best = program.geometry.moves(*program.align(ends, trails.legs.starts[leg]))
            for k in np.flatnonzero(rng.random(count) < _FROM_THE_BEST):
                way = best[best >= 0]
                if commuting:
                    rng.shuffle(way[slice(*np.sort(rng.integers(len(way) + 1, size=2)))])
                ways[k] = (trails.legs.starts[leg], way)
        return [(x, way) for x, way in ways if len(way) < _FILLED * self.steps]

    def run(self, plans: list[Roams]) -> Steps:
        """Make the roams."""
        shared = (np.float64(self._local.rule.tolerance),)
        return self._local.program.map(
            roaming.roam, concatenate(plans), shared=shared, lanes=self.lanes, work=self.steps
        )

    def legs(self, steps: Any, groups: np.ndarray, low: float) -> Legs:
        """Between the minima that each roam met in turn: the known ones, those below `low`, and
        the lowest of the rest. `groups` has the bit for which each roam's finds count."""
        trails, count = self._trails, self.steps
        x, energy, moves = steps.x.reshape(-1, steps.x.shape[-1]), steps.energy.ravel(), steps.move
        visits = np.flatnonzero(steps.resting & np.isfinite(steps.energy))
        images, keys = canonical(self._local.program, x[visits])
        windows = visits // count * count + visits % count // _WINDOW
        order = np.lexsort((energy[visits], windows))
        kept = (trails.find(keys) >= 0) | (energy[visits] < low) | (visits % count == 0)
        order = order[~kept[order]]
        kept[order[np.unique(windows[order], return_index=True)[1]]] = True
        visits = visits[kept]
        rows = trails.admit(images[kept], energy[visits], keys[kept])
        away = np.any(x[visits] != x[visits // count * count], axis=1)
        np.bitwise_or.at(trails.stops.sighted, rows, groups[visits // count] * away)

        offsets = np.append(visits, len(energy))
        tops = np.maximum.reduceat(energy, visits) if len(visits) else np.zeros(0)
        ends = np.column_stack([rows, np.roll(rows, -1)])
        tops = np.maximum(tops, trails.stops.energy[ends].max(axis=1))
        table = Transitions(ends, tops, np.zeros(len(rows), bool), offsets, moves.reshape(-1, 1))
        sound = (offsets[1:] // count == visits // count) & (ends[:, 0] != ends[:, 1])
        return Legs(table, x[visits]).take(np.flatnonzero(sound))

    def _plan(
        self, x: np.ndarray, goal: np.ndarray, steered: Any, depth: float, ceiling: float
    ) -> Roams:
        def between(low: float, high: float) -> np.ndarray:
            return low * (high / low) ** self._rng.random(len(x))

        tenure = between(1, max(_LONGEST_TENURE * min(x.shape[1], self.steps), 1))
        seeds = self._rng.integers(2**32, size=(len(x), 2), dtype=np.uint32)
        biases = (steered * depth * between(*_PULL), depth * between(*_WHIM))
        return Roams._make([x, goal, *biases, tenure, np.full(len(x), ceiling), seeds])

    def _near(self, sides: Sequence[np.ndarray], count: int) -> np.ndarray:
        """Pairs of stops, one from each side, found by going from nearest to nearest.

        A stop counts as further the more it has been tried.
        """
        stops, rng, most = self._trails.stops, self._rng, _COMPARED_PER_ROAM * count
        sides = [rng.choice(s, most, replace=False) if len(s) > most else s for s in sides]
        points = [stops.x[side].astype(np.float32) for side in sides]
        unit = max(np.ptp(stops.x[sides[0][0]]), 1) ** 2
        own = [
            np.einsum("ij,ij->i", x, x) + unit * np.sqrt(stops.tries[side], dtype=np.float32)
            for x, side in zip(points, sides, strict=True)
        ]
        chosen = [rng.integers(len(side), size=-(-count // _ROAMS_PER_PAIR)) for side in sides]
        for turn in range(1, 1 + rng.integers(1, _APPROACHES + 1)):
            here, there = turn % 2, 1 - turn % 2
            gaps = own[here] - 2 * points[there][chosen[there]] @ points[here].T
            chosen[here] = gaps.argmin(axis=1)
        # The nearest need not be the easiest to reach, so some pairs take a later one.
        ranks = ((gaps.shape[1] + 1) ** rng.random(len(gaps)) ** 2 - 1).astype(int)
        chosen[here] = np.array(
            [np.argpartition(row, k)[k] for row, k in zip(gaps, ranks, strict=True)]
        )
        return np.column_stack([side[rows] for side, rows in zip(sides, chosen, strict=True)])
