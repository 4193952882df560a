"""Low paths between the basins of a coarse map, from dimple to dimple.

Ripples pin a string where it began, and a straight line climbs many at once. So a walker is dragged
towards the other basin instead, over one ripple at a time. Of the steps that the pull pays for it
takes the lowest, and the pull grows only when there is none. It thus keeps to the valley's floor.

A slope that is too steep for dimples stops such a walker. There the top of the straight line is led
down along its ridge, and the ridge is crossed where it ends.
"""

import numpy as np

from jaxelm.engine.database import Database
from jaxelm.engine.database.guesses import BOTH, Guesses, pair_keys
from jaxelm.engine.database.paths import Paths
from jaxelm.engine.local import Local, lines, ripples
from jaxelm.engine.local.descents import Ends
from jaxelm.engine.runtime.rows import put, take
from jaxelm.engine.search.continuous import saddles
from jaxelm.engine.search.continuous.neighbours import kd_tree
from jaxelm.engine.search.interface import Coverage, Demand, Goal, Obstacle, Search, Wishes
from jaxelm.kernels import batches
from jaxelm.kernels.descent import CONVERGED

_PARTNERS = 3
"""The nearest basins, to which each is dragged."""
_STEPS_PER_DIMENSION = 20
_BATCH = 16
_ACROSS = (0.1, 0.25)
"""Of the line between two basins: how far a way over their ridge reaches to either side."""
_SPARE = 0.05
"""As a share of the depth: by how much the pull outweighs the rise that it was set for."""


class Dragging(Search):
    """Once along the coordinates, and once along the Hessian's axes."""

    goal = Goal.BARRIERS
    mends = Obstacle.UNREFINED

    def __init__(self, database: Database, wishes: Wishes, rng: np.random.Generator) -> None:
        super().__init__(database, wishes, rng)
        self._made = np.zeros(0, np.int64)
        """Keys of the pairs that have been tried."""

    @classmethod
    def suits(cls, local: Local, wishes: Wishes) -> bool:
        """See `Search`."""
        hooks = local.program.hooks
        return wishes.coarse and not (local.geometry.discrete or hooks.descent or hooks.loose)

    def step(self, demand: Demand) -> bool:
        """One batch, for the lowest basins that wait."""
        pairs = self._waiting()[: min(_BATCH, ripples.batch_size(self.local))]
        if not len(pairs):
            return False
        self._descend_ridges(pairs)
        for turn in (0, 1):
            self._drag(pairs, turn)
        self._made = np.append(self._made, pair_keys(pairs))
        return True

    def cover(self, coverage: Coverage) -> Coverage:
        """See `Search`."""
        waiting = self.database.minima.nodes.energy[self._waiting()[:, 0]]
        return coverage._replace(frontier=float(waiting.min(initial=coverage.frontier)))

    def _waiting(self) -> np.ndarray:
        """Pairs of nodes, the higher first. Each basin also has the nearest lower one."""
        listed = self.database.listed()
        if len(listed) < 2:
            return np.zeros((0, 2), int)
        features = self.database.minima.nodes.features[listed]
        near = kd_tree(features).query(features, min(_PARTNERS + 1, len(listed)))[1]
        pairs = [np.column_stack([np.arange(len(listed)), column]) for column in near.T]
        for rank in np.flatnonzero(near.min(axis=1) == np.arange(len(listed)))[1:]:
            gaps = np.linalg.norm(features[:rank] - features[rank], axis=1)
            pairs.append(np.array([[rank, np.argmin(gaps)]]))
        ranks = np.unique(np.sort(np.concatenate(pairs), axis=1)[:, ::-1], axis=0)
        nodes = listed[ranks[ranks[:, 0] > ranks[:, 1]]]
        return nodes[~np.isin(pair_keys(nodes), self._made)]

    def _descend_ridges(self, pairs: np.ndarray) -> None:
        """Cross the ridges where the tops of the straight lines are led down to."""
        a, b = self.database.minima.nodes.x[pairs.T]
        b = self.program.align(b, a)
        tops, shares = lines.segment_tops(self.local, a, b)
        a, b, shares = take((a, b, shares[:, None]), np.isfinite(tops))
        if not len(a):
            return
        x = ripples.lowered_across(self.local, a + shares * (b - a), b, self.rng)
        beside = [x + sign * share * (b - a) for sign in (-1, 1) for share in _ACROSS]
        sides = self.program.confine(np.vstack(beside))[1]
        nodes = self.database.identify(self.local.descend(sides)).reshape(2, -1).T
        segments = np.stack(np.split(sides, 2), axis=1)
        guesses = Guesses(nodes, segments, np.zeros(len(nodes)), np.full(len(nodes), BOTH))
        if len(rows := np.flatnonzero(nodes.min(axis=1) >= 0)):
            saddles.follow(self.database, take(guesses, rows))

    def _drag(self, pairs: np.ndarray, turn: int) -> None:
        """Add the ways that keep below the barriers, and have come down again."""
        database, local, program = self.database, self.local, self.program
        nodes, depth = database.minima.nodes, database.min_depth
        here = Ends(nodes.x[pairs[:, 0]], nodes.energy[pairs[:, 0]], 0 * pairs[:, 0] + CONVERGED)
        goals = program.align(nodes.x[pairs[:, 1]], here.x)
        way = np.subtract(*(program.map(batches.coordinates, x)[2] for x in (goals, here.x)))
        ceiling, top = database.edges.barriers(pairs) - local.window, here.energy.copy()
        routes, pull = [[x.copy()] for x in here.x], np.zeros(len(pairs))
        live = np.arange(len(pairs))
        for _ in range(_STEPS_PER_DIMENSION * local.geometry.dim):
            u, energy = program.map(batches.coordinates, here.x[live])[2], here.energy[live]
            steps, *heights = ripples.dips(local, u, energy, np.inf, turn, self.rng, nearest=True)
            steps = steps.reshape(len(live), -1, u.shape[1])
            dip, peak = (column.reshape(len(live), -1) for column in heights)
            rise = np.where(peak < ceiling[live, None], dip - energy[:, None], np.inf)
            gain = np.einsum("nkd,nd->nk", steps, way[live])
            pull[live], choice = _chosen(rise, gain, pull[live], _SPARE * depth)
            rows = np.flatnonzero(choice >= 0)
            if not len(live := live[rows]):
                break
            x = program.map(batches.flow_points, u[rows] + steps[rows, choice[rows]])[1]
            top[live] = np.maximum(top[live], peak[rows, choice[rows]])
            put(here, live, ends := local.descend(x))
            for row, *points in zip(live, x, ends.x, strict=True):
                routes[row] += points
            if not len(
                live := live[np.isfinite(ends.energy) & (ends.energy > top[live] - 2 * depth)]
            ):
                break
        if len(over := np.flatnonzero(here.energy < top - depth / 2)):
            ways = [np.array(routes[row]) for row in over]
            joined = np.column_stack([pairs[over, 0], database.identify(take(here, over))])
            database.edges.add(Paths.of(joined, ripples.tops_of(local, ways), False, ways))


def _chosen(
    rise: np.ndarray, gain: np.ndarray, pull: np.ndarray, spare: float
) -> tuple[np.ndarray, np.ndarray]:
    """Each walker's pull, and its step or -1. A step must gain a little, so none is undone."""
    with np.errstate(all="ignore"):
        needed = np.where(gain > 0, (rise + spare) / gain, np.inf).min(axis=1)
    paid = rise + spare / 2 < pull[:, None] * gain
    pull = np.where(paid.any(axis=1) | np.isinf(needed), pull, needed)
    paid = rise + spare / 2 < pull[:, None] * gain
    return pull, np.where(paid.any(axis=1), np.where(paid, rise, np.inf).argmin(axis=1), -1)
