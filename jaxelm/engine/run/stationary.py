"""At the end of a run: check the saddles' ends, and expand the energy at minima and saddles."""

import contextlib

import numpy as np

from jaxelm.engine.atlas import Atlas
from jaxelm.engine.atlas.transitions import Transitions
from jaxelm.engine.barriers import RefinerState, completion
from jaxelm.engine.barriers.continuous import SaddlesState
from jaxelm.engine.local import harmonic, lines
from jaxelm.engine.local.stationary import newton_work
from jaxelm.engine.run.judge import Verdict
from jaxelm.engine.run.settings import Budget
from jaxelm.engine.runtime import processes
from jaxelm.engine.runtime.clock import OutOfTime
from jaxelm.engine.runtime.rows import concatenate
from jaxelm.engine.sampling.interface import Effort
from jaxelm.landscape.internal import STRICT, Extent, Saddles, Stationary, Wells, distinct

_COMPLETING, _COMPLETING_WORK = 0.7, 20.0
"""The search for all transition states gets this share of the time that is left; and under a budget
of steps, so many evaluations for each that the run has made."""
_SHARE, _THOROUGH_SHARE = 0.04, 0.25
"""The most of the time that is kept for the table: the second if all saddles were asked for."""
_FIRST_ROWS, _MOST_ROWS = 32, 512
"""Of a chunk. The work of one is lost if the time runs out in it."""
_RETRACING = 400
"""About the evaluations for retracing both sides of a saddle."""


class Tabulation:
    """A run's table of stationary points: its share of the budget, and how far it was sought."""

    def __init__(self, atlas: Atlas, budget: Budget) -> None:
        self._atlas = atlas
        self._budget = budget
        self._program = atlas.local.program
        self._clock = self._program.clock
        self._completed = np.zeros(0, int)
        """The listed nodes, when their saddles stopped growing."""

    def seconds(self, effort: Effort) -> float:
        """That the rest of the run has to leave for the `table`."""
        atlas, clock = self._atlas, self._clock
        if atlas.local.geometry.discrete:
            return 0.0
        points = len(atlas.listed()) + len(atlas.state.passes.saddles.heights)
        work = points * (newton_work(self._program) + _RETRACING)
        share = _THOROUGH_SHARE if self._budget.transitions else _SHARE
        return min(share * clock.seconds, clock.elapsed * work / max(self._spent(effort), 1))

    def complete(self, refiner: RefinerState, effort: Effort) -> None:
        """Seek all saddles among the listed minima."""
        assert isinstance(refiner, SaddlesState)
        clock = self._clock
        clock.withheld = 0.0
        work = np.inf if self._budget.steps == np.inf else _COMPLETING_WORK * self._spent(effort)
        with contextlib.suppress(OutOfTime), clock.limited(_COMPLETING * clock.left):
            if completion.complete(refiner, self._atlas, work):
                self._completed = self._atlas.listed()

    def table(self, verdict: Verdict | None) -> Stationary | None:
        """By the atlas's nodes. Whoever wants only the tree waits for little of it."""
        budget, clock = self._budget, self._clock
        if self._atlas.local.geometry.discrete:
            return None
        hasty = not (budget.weigh or budget.transitions) and np.isfinite(clock.seconds)
        with clock.limited(_SHARE * clock.elapsed if hasty else np.inf):
            wells, saddles, finished = _tabulate(self._atlas)
        if not budget.transitions:
            return Stationary(wells, saddles, Extent.TREE)
        finished &= verdict is not None and verdict.whole
        finished &= bool(np.isin(self._atlas.listed(), self._completed).all())
        return Stationary(wells, saddles, Extent.COMPLETE if finished else Extent.UNFINISHED)

    def _spent(self, effort: Effort) -> float:
        return effort.evaluations + self._program.meter.work


def _tabulate(atlas: Atlas) -> tuple[Wells, Saddles, bool]:
    """The tree's saddles and then the others, from the lowest up; and whether time sufficed."""
    local, nodes = atlas.local, atlas.registry.nodes
    table, features = _candidates(atlas)
    saddles, wells = [_expanded(atlas, table.take(np.arange(0)), features[:0])], []
    waiting = nodes.shape == STRICT

    def expand(minima: np.ndarray) -> None:
        minima = np.unique(minima[waiting[minima]])
        wells.append(Wells(minima, *harmonic.expand(local, nodes.x[minima], 0)))
        waiting[minima] = False

    expand(np.arange(0))
    finished = False
    with contextlib.suppress(OutOfTime):
        for rows in _growing(len(table.heights)):
            processes.meet((), local.program.clock)
            expand(table.ends[rows].ravel())
            saddles.append(_expanded(atlas, table.take(rows), features[rows]))
        listed = atlas.listed()
        for rows in _growing(len(listed)):
            expand(listed[rows])
        finished = True
    return concatenate(wells), concatenate(saddles), finished


def _candidates(atlas: Atlas) -> tuple[Transitions, np.ndarray]:
    """The distinct saddles that join listed minima or set their barriers, and their features."""
    registry, local, found = atlas.registry, atlas.local, atlas.state.passes.saddles
    tree = atlas.passes.spanning(atlas.listed())
    tree = tree.take(np.flatnonzero(tree.verified & (np.diff(tree.offsets) == 3)))
    table = tree.extended(found.take(np.argsort(found.heights, kind="stable")))
    table = table._replace(ends=registry.roots(table.ends))
    inside = np.isin(table.ends, np.append(atlas.listed(), table.ends[: len(tree.ends)]))
    table = table.take(np.flatnonzero(inside.all(axis=1)))
    with local.program.clock.allowing():
        features = registry.shadow.sketch(local.program.fingerprint(table.waypoints[1::3]))
    rows = distinct(table.ends, table.heights, features, registry.nodes.radius, local.window)
    return table.take(rows), features[rows]


def _expanded(atlas: Atlas, table: Transitions, features: np.ndarray) -> Saddles:
    """Without those from which a descent hopped a ridge, and those that are no smooth saddles of
    the energy, such as the passes along a bound. The tree still has its own of that kind."""
    local = atlas.local
    routes = table.waypoints.reshape(-1, 3, local.geometry.size)
    sound = table.verified.copy()
    if not sound.all():
        sound[~sound] = ~lines.hopped(local, routes[~sound], table.heights[~sound])
    x = local.geometry.wrap(routes[sound, 1])
    expansions = harmonic.expand(local, x, 1)
    saddles = Saddles(table.ends[sound], table.heights[sound], x, features[sound], *expansions)
    return saddles.take(np.isfinite(saddles.log_product) | (saddles.order == 0))


def _growing(count: int) -> list[np.ndarray]:
    """Chunks of the rows below `count`."""
    starts = [0]
    while starts[-1] < count:
        starts.append(starts[-1] + int(np.clip(starts[-1], _FIRST_ROWS, _MOST_ROWS)))
    return np.split(np.arange(count), starts[1:-1]) if count else []
