"""Links from tabu searches: where they begin, where they aim, and what is kept of their steps."""

from typing import Any

import numpy as np

from jaxelm.engine.database import Database
from jaxelm.engine.database.candidates import Links, Survey
from jaxelm.engine.database.paths import Paths
from jaxelm.engine.local import rules
from jaxelm.engine.local.outlets import tabu_lanes, tabu_plans, tabu_steps
from jaxelm.engine.runtime.rows import concatenate
from jaxelm.engine.search.discrete.sides import near_pairs
from jaxelm.kernels import tabu
from jaxelm.kernels.chains import GROUPS
from jaxelm.kernels.tabu import Plans

_FREE, _RESTARTING = 0.2, 1 / 8
"""The share of the searches that go where they like; and of those, that begin afresh each time."""
_STEERED = 0.7
"""The share of the searches for a barrier that aim at its other side."""
_UNJOINED = 10
"""In place of an unknown depth, so many times the spread of the minima."""
_SEARCHES_PER_PAIR = 4
_WINDOW = 16
"""Of the new minima in so many steps, only the lowest is kept."""
_POINTS_PER_SEARCH = 100
"""A batch grows with the candidates, since the host goes through them all."""


class Tabu:
    """Plans searches on a survey, and adds the minima that they meet to the candidates."""

    def __init__(self, database: Database, rng: np.random.Generator) -> None:
        self._database, self._local, self._rng = database, database.local, rng
        self._steps, self._lanes = tabu.length(self._local.geometry), tabu_lanes(self._local)
        self._walkers = [database.candidates.points.x[:0]] * 2
        """For each half, where its free searches have got to."""

    def count(self, work: float) -> int:
        """The searches in a batch of about so much work at most."""
        wanted = min(
            work / self._steps, len(self._database.candidates.points.x) / _POINTS_PER_SEARCH
        )
        return self._lanes * (1 + int(wanted / self._lanes))

    def aimed(self, count: int) -> int:
        """Those of them that are for a barrier."""
        return int((1 - _FREE) * count)

    def links(
        self, survey: Survey, ranks: np.ndarray, counts: np.ndarray, count: int, half: int
    ) -> Links:
        """From `count` searches: so many for the barriers of some minima, and the others free."""
        program, rule, walkers = self._local.program, self._local.rule, self._walkers[half]
        free = count - counts.sum()
        x = program.draw(self._rng, free)[1]
        going = np.flatnonzero(self._rng.random(min(len(walkers), free)) > _RESTARTING)
        x[going] = walkers[going]
        plans = [tabu_plans(self._local, self._rng, x, x, False, rules.spread(rule), np.inf)]
        plans += [self._across(survey, *job) for job in zip(ranks, counts, strict=True)]
        steps = tabu_steps(self._local, concatenate(plans), self._lanes)
        self._walkers[half] = np.array(steps.x[:free, -1])
        numbers = np.arange(count)
        return self._between_minima(steps, (numbers < free) << (2 * numbers + half) % GROUPS)

    def _across(self, survey: Survey, rank: int, count: int) -> Plans:
        """Searches for a lower way out of a listed minimum.

        Some leave the side of its barrier that has fewer points. The others go between near points
        on the two sides.
        """
        points, rng = self._database.candidates.points, self._rng
        sides = sorted(survey.sides(rank), key=len)
        steered = rng.random(count) < _STEERED
        pairs = near_pairs(points, sides, -(-count // _SEARCHES_PER_PAIR), rng)
        pairs = rng.permuted(pairs[rng.integers(len(pairs), size=count)], axis=1)
        rivals = rng.choice(sides[0], (int(np.sum(~steered)), 2))
        pairs[~steered] = rivals[np.arange(len(rivals)), points.tries[rivals].argmin(axis=1), None]
        np.add.at(points.tries, pairs, 1)
        x, goal = points.x[pairs.T]
        barrier, unknown = survey.graph.barriers[rank], _UNJOINED * rules.spread(self._local.rule)
        depth = barrier - survey.graph.energy[rank] if np.isfinite(barrier) else unknown
        goal = self._local.program.align(goal, x)
        return tabu_plans(self._local, rng, x, goal, steered, depth, barrier - self._local.window)

    def _between_minima(self, steps: Any, groups: np.ndarray) -> Links:
        """Between the minima that each search met in turn: the known ones, those that would be
        listed, and the lowest of the rest. `groups` has the bit for each one's finds."""
        database, candidates, count = self._database, self._database.candidates, self._steps
        x, energy, moves = steps.x.reshape(-1, steps.x.shape[-1]), steps.energy.ravel(), steps.move
        visits = np.flatnonzero(steps.resting & np.isfinite(steps.energy))
        windows = visits // count * count + visits % count // _WINDOW
        order = np.lexsort((energy[visits], windows))
        low = database.minima.nodes.energy[database.minima.ranked[: len(database.listed())][-1]]
        kept = (energy[visits] < low) | (visits % count == 0)
        kept[~kept] = candidates.find(x[visits[~kept]], energy[visits[~kept]]) >= 0
        order = order[~kept[order]]
        kept[order[np.unique(windows[order], return_index=True)[1]]] = True
        visits = visits[kept]
        away = np.any(x[visits] != x[visits // count * count], axis=1)
        rows = candidates.add(x[visits], energy[visits], groups[visits // count] * away)

        offsets = np.append(visits, len(energy))
        tops = np.maximum.reduceat(energy, visits) if len(visits) else np.zeros(0)
        ends = np.column_stack([rows, np.roll(rows, -1)])
        tops = np.maximum(tops, candidates.points.energy[ends].max(axis=1))
        paths = Paths(ends, tops, np.zeros(len(rows), bool), offsets, moves.reshape(-1, 1))
        sound = (offsets[1:] // count == visits // count) & (ends[:, 0] != ends[:, 1])
        return Links(paths, x[visits], 0 * rows).take(np.flatnonzero(sound))
