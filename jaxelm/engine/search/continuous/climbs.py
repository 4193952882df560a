"""Single-ended searches for a saddle, which start beside a minimum in a random direction."""

import contextlib
from collections.abc import Iterator

import numpy as np

from jaxelm.engine.database import Database
from jaxelm.engine.local import Local, single_ended
from jaxelm.engine.local.stationary import newton_lanes, newton_work
from jaxelm.engine.runtime.program import Program
from jaxelm.engine.search.continuous import saddles
from jaxelm.engine.search.interface import Demand, Goal, Search, Wishes
from jaxelm.landscape.internal import POOL

WARY = 0.5
"""Each surprise doubles the least visits to a minimum, up to so many for each dimension."""
_ROOMY = 20
"""From this many dimensions on, the lowest saddle often lies far from the line between minima."""
_NEWTON_STEPS = 20
"""About how many a climb by Newton's method takes."""
_MOST_BATCHES = 8
_FROM_SADDLE = (0.005, 0.03)
"""The range of a kick's length, in the smooth chart, zoomed."""


class Climbs(Search):
    """From the minima whose barrier is a bound with no guess left; in many dimensions, from all."""

    goal = Goal.BARRIERS
    share = 0.25

    def __init__(self, database: Database, wishes: Wishes, rng: np.random.Generator) -> None:
        super().__init__(database, wishes, rng)
        self.least = batch_size(self.program) * _NEWTON_STEPS * newton_work(self.program)

    @classmethod
    def suits(cls, local: Local, wishes: Wishes) -> bool:
        """Under a loose symmetry, `flooding` takes its place."""
        return wishes.barriers and not (local.geometry.discrete or local.program.hooks.loose)

    def step(self, demand: Demand) -> bool:
        """Some batches, with most from the lowest minima."""
        database, edges, dim = self.database, self.database.edges, self.local.geometry.dim
        nodes = database.listed()
        stranded = nodes[1:][
            (~edges.verified() & (edges.escapes() <= database.frontier))[nodes[1:]]
        ]
        roomy = self.program.hooks.descent is None and dim >= _ROOMY
        roomy = roomy and 2**database.surprises < WARY * dim  # Or else visits do as much.
        if not roomy or (len(stranded) and self.rng.random() < 0.5):
            nodes = stranded
        if not len(nodes):
            return False
        chances = (10 + len(nodes) / 25 + np.arange(len(nodes))) ** -2.5
        count = batch_size(self.program) * int(np.clip(demand.work / self.least, 1, _MOST_BATCHES))
        chosen = self.rng.choice(nodes, count, p=chances / chances.sum())
        with watching(database):
            climb(database, chosen, 1 + np.arange(count) % 2, self.rng)
        return True


@contextlib.contextmanager
def watching(database: Database) -> Iterator[None]:
    """Count it as a surprise if some searches lower a barrier that had seemed settled."""
    before = database.edges.escapes()
    settled = np.flatnonzero(database.edges.verified() & (before <= database.frontier))
    yield
    limit = before[settled] - 2 * database.local.window_at(before[settled])
    database.surprises += bool(np.any(database.edges.escapes()[settled] < limit))


def batch_size(program: Program) -> int:
    """How many climbs fill the lanes."""
    return program.lanes if program.hooks.loose else 2 * newton_lanes(program)


def climb(
    database: Database,
    nodes: np.ndarray,
    halves: np.ndarray,
    rng: np.random.Generator,
    slopes: np.ndarray | None = None,
    every_saddle: bool = False,
) -> np.ndarray:
    """Search for a saddle from beside each of some minima and then, unless the symmetry is loose,
    from each one's place in `slopes`. Returns the two nodes that each search came upon unprompted,
    or POOL.

    Half of the searches begin beside the minimum's best saddle instead, since saddles often come
    in close groups, of which a line leads to only one.
    """
    local = database.local
    if local.program.hooks.loose:
        return _sift(database, nodes, halves, rng, every_saddle)
    x = database.minima.nodes.x[nodes]
    start = single_ended.kicked(local, x, single_ended.FIRST_KICK, rng)
    around = np.stack([start, start, x])
    routes = [database.edges.route(node) for node in nodes]
    rows = np.flatnonzero([len(route) == 3 and rng.random() < 0.5 for route in routes])
    if len(rows):
        behind, saddle, ahead = np.stack([routes[row] for row in rows], axis=1)
        around[:, rows] = single_ended.kicked(local, saddle, _FROM_SADDLE, rng), ahead, behind
    if slopes is not None:
        around, halves = np.concatenate([around, slopes], axis=1), np.tile(halves, 2)
    ends = saddles.seek(database, around, halves).ends
    ends[rows] = POOL
    return ends


def _sift(
    database: Database,
    nodes: np.ndarray,
    halves: np.ndarray,
    rng: np.random.Generator,
    every_saddle: bool,
) -> np.ndarray:
    """Approach saddles by gradients, and finish those that are new and, unless `every_saddle` is
    wanted, low enough to matter to the tree."""
    minima = database.minima
    lowest = np.full_like(nodes, minima.ranked[0])
    ceiling = database.edges.barriers(np.column_stack([nodes, lowest]))
    others = ceiling[ceiling > -np.inf]  # The lowest minimum has no barrier, and borrows theirs.
    ceiling[ceiling == -np.inf] = np.median(others) if len(others) else np.inf
    ceiling += np.inf if every_saddle else database.local.window

    x, floor = minima.nodes.x[nodes], minima.nodes.energy[nodes]
    near = single_ended.from_minima(database.local, x, floor, ceiling, rng)
    new = saddles.unseen(database, near.around[0], near.energy, halves[near.rows])
    rows, ends = near.rows[new], np.full((len(nodes), 2), POOL)
    ends[rows] = saddles.seek(database, near.around[:, new], halves[rows]).ends
    return ends
