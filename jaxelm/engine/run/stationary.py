"""At the end of a run: check the saddles' ends, and expand the energy at minima and saddles."""

import contextlib

import numpy as np

from jaxelm.engine.database import Database, identity
from jaxelm.engine.database.paths import Paths
from jaxelm.engine.database.saddles import HOPPED, TRACED
from jaxelm.engine.local import harmonic, lines
from jaxelm.engine.runtime import processes
from jaxelm.engine.runtime.budget import Spent
from jaxelm.engine.runtime.rows import concatenate, take
from jaxelm.engine.search import Wishes
from jaxelm.landscape.internal import STRICT, Extent, Saddles, Stationary, Wells, distinct

_FIRST_ROWS, _MOST_ROWS = 32, 512
"""Of a chunk. The work of one is lost if the budget runs out in it."""


def table(database: Database, wishes: Wishes, complete: bool) -> Stationary | None:
    """By the database's nodes, as far as the budget allows. `complete` says that a search for all
    saddles has finished."""
    if database.local.geometry.discrete:
        return None
    wells, saddles, finished = _tabulate(database)
    extent = Extent.COMPLETE if finished and complete else Extent.UNFINISHED
    sought = wishes.transitions or (database.solved and wishes.barriers and finished)
    return Stationary(wells, saddles, extent if sought else Extent.TREE)


def _tabulate(database: Database) -> tuple[Wells, Saddles, bool]:
    """The tree's saddles and then the others, from the lowest up; and whether time sufficed."""
    local, nodes = database.local, database.minima.nodes
    table, features = _candidates(database)
    real, whole = np.zeros(0), np.zeros(0, int)
    saddles = [Saddles(table.ends[:0], real, nodes.x[:0], features[:0], real, whole)]
    wells = [Wells(whole, real, whole)]
    waiting = nodes.shape == STRICT

    def expand(minima: np.ndarray) -> None:
        minima = np.unique(minima[waiting[minima]])
        wells.append(Wells(minima, *harmonic.expand(local, nodes.x[minima], 0)))
        waiting[minima] = False

    finished = False
    with contextlib.suppress(Spent):
        for rows in _growing(len(table.heights)):
            processes.meet((), local.program.budget)
            expand(table.ends[rows].ravel())
            saddles.append(_expanded(database, table.take(rows), features[rows]))
        listed = database.listed()
        for rows in _growing(len(listed)):
            expand(listed[rows])
        finished = True
    return concatenate(wells), concatenate(saddles), finished


def _candidates(database: Database) -> tuple[Paths, np.ndarray]:
    """The distinct saddles that join listed minima or set their barriers, and their features."""
    minima, local = database.minima, database.local
    tree = database.edges.spanning(database.listed())
    tree = tree.take(np.flatnonzero(tree.verified & (np.diff(tree.offsets) == 3)))
    found = take(database.saddles, np.argsort(database.saddles.energy, kind="stable"))
    found = take(found, found.status != HOPPED)
    table = tree.extended(Paths.of(found.ends, found.energy, found.status == TRACED, found.routes))
    table = table._replace(ends=minima.roots(table.ends))
    inside = np.isin(table.ends, np.append(database.listed(), table.ends[: len(tree.ends)]))
    table = table.take(np.flatnonzero(inside.all(axis=1)))
    with local.program.budget.overtime():
        features = identity.sketch(local.program.fingerprint(table.waypoints[1::3]))
    rows = distinct(table.ends, table.heights, features, minima.nodes.radius, local.window)
    return table.take(rows), features[rows]


def _expanded(database: Database, table: Paths, features: np.ndarray) -> Saddles:
    """Without those from which a descent hopped a ridge, and those that are no smooth saddles of
    the energy, such as those along a bound. The tree still has its own of that kind, and a proven
    map has all."""
    local = database.local
    routes = table.waypoints.reshape(-1, 3, local.geometry.size)
    x = local.geometry.wrap(routes[:, 1])
    saddles = Saddles(table.ends, table.heights, x, features, *harmonic.expand(local, x, 1))
    sound = np.isfinite(saddles.log_product) | (saddles.order == 0) | database.solved
    if len(rows := np.flatnonzero(sound & ~table.verified)):
        sound[rows] = ~lines.retraced(local, routes[rows], table.heights[rows])[0]
    return saddles.take(sound)


def _growing(count: int) -> list[np.ndarray]:
    """Chunks of the rows below `count`."""
    starts = [0]
    while starts[-1] < count:
        starts.append(starts[-1] + int(np.clip(starts[-1], _FIRST_ROWS, _MOST_ROWS)))
    return np.split(np.arange(count), starts[1:-1]) if count else []
