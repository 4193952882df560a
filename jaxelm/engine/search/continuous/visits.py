"""Search out of each minimum until that finds nothing new.

Chains meet a basin about as often as it is large. These searches meet it as often as it borders on
a known one, and so find small basins behind high saddles, and saddles far from any straight line.

One visit to a minimum scans rays from it at every length, descends from each dip on them and from
some points at random lengths, and starts two saddle searches. It also tries the `repeats` of
known moves. The `chords` are checked at first, and again after each visit that bore fruit.
"""

import numpy as np

from jaxelm.engine.database import Database
from jaxelm.engine.database.guesses import Guesses, lowest_per_pair
from jaxelm.engine.local import Local, rules
from jaxelm.engine.local.stationary import expansion, place
from jaxelm.engine.runtime.rows import take
from jaxelm.engine.search.continuous import chords, climbs, repeats, saddles
from jaxelm.engine.search.interface import Coverage, Demand, Goal, Obstacle, Search, Wishes
from jaxelm.kernels.chains import GROUPS
from jaxelm.kernels.newton import Site
from jaxelm.landscape.internal import POOL

_VISITS, _VISITS_PER_DIMENSION = 256, 6
"""Fruitless visits that close a map: in all, shared among its minima; and at most, for one."""
_COARSE = 4
"""A coarse map has so many times fewer, since each leads dozens of minima down."""
_AHEAD, _LOW = 2, 32
"""A new minimum is a visit's fruit up to so many times the visited one's rank, or among so many of
the lowest. Higher ones may never run out, and do not bear on the low part of the map."""
_ROOMY = 10
"""Beyond so many dimensions there are fewer visits in all, since each has more rays."""
_AXES = 64
"""The most axes of the Hessian, and the most coordinate axes, that one visit scans."""
_MIXED = 2
"""Directions of a visit that are random sums of the Hessian's axes."""
_POINTS, _POINTS_PER_FOLD = 14, 2
"""On a ray, and more for each factor of e in the zoom."""
_SHORTEST, _LONGEST = 0.01, 1.6
"""Of a ray, in the smooth chart. The shortest is zoomed."""
_KICKS = 4
"""Descents of a visit that begin at a random length, whatever the energy does there."""
_REPEATS = 2
_DIPS = 24
"""The most that begin at dips."""
_WORK = 1000
"""About that of a batch, for each dimension, where evaluations are dear."""
_SHARING = 8
"""Lanes for each visit of a batch. Smaller batches mostly wait for their slowest searches."""
_ENTRIES = 2**22
"""Coordinates of the points on rays that are held at once."""


class Visits(Search):
    """To the listed minima whose guesses have been followed, the lowest first, until each is
    closed. While the map is in doubt they go on, to the least visited."""

    mends = Obstacle.OPEN
    thorough = True

    def __init__(self, database: Database, wishes: Wishes, rng: np.random.Generator) -> None:
        super().__init__(database, wishes, rng)
        self.goal = Goal.BARRIERS if wishes.barriers else Goal.MINIMA
        self.share = 0.25 if self.program.hooks.loose else 0.5
        self.least = self.program.thrifty * _WORK * self.local.geometry.dim
        self._cost = 0.0
        """The work of one visit, in the last batch."""

    @classmethod
    def suits(cls, local: Local, wishes: Wishes) -> bool:
        """See `Search`."""
        return not local.geometry.discrete

    def step(self, demand: Demand) -> bool:
        """One batch."""
        database, budget = self.database, self.program.budget
        nodes, count = self._ready(demand), batch_size(self.local)
        if self._cost:
            count = int(np.clip(demand.work / self._cost, count, _most_visits(self.local)))
        quiet = database.minima.nodes.quiet[nodes]
        chosen = np.repeat(nodes, np.maximum(_needed(database) - quiet, 0))[:count]
        if not len(chosen) and len(nodes) and demand.in_doubt:
            chosen = np.resize(nodes[np.argsort(quiet, kind="stable")], count)
        if not len(chosen):
            return False
        before = budget.work
        with climbs.watching(database):
            visit(database, chosen, self.rng, self.wishes)
        self._cost = (budget.work - before) / len(chosen)
        return True

    def cover(self, coverage: Coverage) -> Coverage:
        """A minimum is closed once enough visits in a row have found nothing."""
        return coverage._replace(closed=self.database.minima.nodes.quiet >= _needed(self.database))

    def _ready(self, demand: Demand) -> np.ndarray:
        edges, listed = self.database.edges, self.database.listed()
        loose = self.program.hooks.loose
        if (loose or not self.wishes.barriers) and demand.obstacle is Obstacle.SHORT:
            return listed[:0]  # They then serve only the verdict, which is yet far off.
        if not self.wishes.barriers:
            return listed
        ready = edges.verified() if loose else edges.escapes() <= self.database.frontier
        # The lowest has no barrier of its own. It goes with the next, or when a verdict is due.
        lowest = ready[listed[1:2]].all() or demand.obstacle is not Obstacle.SHORT
        return listed[np.append(lowest, ready[listed[1:]])[: len(listed)]]


def batch_size(local: Local) -> int:
    """The fewest visits that fill the lanes."""
    lanes = max(climbs.batch_size(local.program), local.program.lanes // _SHARING)
    return min(lanes, _most_visits(local))


def _most_visits(local: Local) -> int:
    return max(1, _ENTRIES // (_ray_count(local) * _point_count(local) * local.geometry.size))


def _needed(database: Database) -> int:
    """Where the guesses have missed saddles, a few fruitless visits say little."""
    dim = database.local.geometry.dim
    share = _VISITS * min(1, _ROOMY / dim) / max(len(database.listed()), 1)
    share /= _COARSE if database.min_depth else 1
    share = max(share, min(2**database.surprises, climbs.WARY * dim))
    return int(np.clip(share, 1, _VISITS_PER_DIMENSION * dim))


def _ray_count(local: Local) -> int:
    return 2 * (2 * min(local.geometry.dim, _AXES) + _MIXED)


def _point_count(local: Local) -> int:
    return _POINTS - int(_POINTS_PER_FOLD * np.log(local.rule.zoom))


def visit(
    database: Database,
    nodes: np.ndarray,
    rng: np.random.Generator,
    wishes: Wishes,
    every_saddle: bool = False,
) -> None:
    """Search once out of each of some minima; with `every_saddle`, also far above the tree."""
    local, minima, edges = database.local, database.minima, database.edges
    known, barriers = len(minima.nodes.x), edges.escapes()
    if wishes.barriers:
        chords.check(database, nodes[minima.nodes.quiet[nodes] == 0])
    groups = rng.integers(GROUPS, size=len(nodes))
    halves = 1 + groups % 2
    x = minima.nodes.x[nodes]
    site = expansion(local, x)
    points = _rays(local, site, rng)
    energy = local.program.evaluate(points)

    origin, ray, step = _starts(local, site.energy, energy, rng)
    top = np.maximum.accumulate(energy, axis=-1)[origin, ray, step]
    moved = repeats.of_minima(database, np.repeat(x, _REPEATS, axis=0), rng)
    starts = np.concatenate([points[origin, ray, step], moved])
    origin = np.append(origin, np.repeat(np.arange(len(x)), _REPEATS))
    top = np.append(top, local.program.evaluate(moved))
    reached = database.label(starts, hasty=True)
    if wishes.barriers:
        segments = np.stack([x[origin], starts], axis=1)
        found = Guesses(np.column_stack([nodes[origin], reached]), segments, top, halves[origin])
        left = (reached != POOL) & (reached != nodes[origin]) & np.isfinite(top)
        _pass_on(database, take(found, left), rng, every_saddle)
        slopes = _slopes(x, points, energy, rng)
        rows, promising = repeats.of_saddles(database, minima.roots(nodes), rng)
        own = np.unique(nodes[rows], return_index=True)[1]  # Further visits keep their slopes.
        slopes[:, rows[own]] = promising[:, own]
        climbed = climbs.climb(database, nodes, halves, rng, slopes, every_saddle)
        origin = np.append(origin, np.repeat(np.arange(len(climbed)) % len(nodes), 2))
        reached = minima.roots(np.append(reached, climbed))

    database.drain_new()
    owners = np.append(database.owners(), POOL)
    reached, met = owners[reached], owners[reached] != owners[nodes[origin]]
    minima.sight(reached[met], 1 << groups[origin[met]])
    quiet, rank = minima.nodes.quiet, np.full(len(minima.nodes.x) + 1, np.inf)
    np.add.at(quiet, nodes, 1)
    rank[database.listed()] = np.arange(len(database.listed()))
    low = rank[reached] < np.maximum(_AHEAD * rank[nodes[origin]], _LOW)
    quiet[nodes[origin[(reached >= known) & low]]] = 0
    lowered = edges.escapes()[:known] < barriers - database.slack(barriers)
    quiet[np.flatnonzero(lowered)] = 0


def _pass_on(
    database: Database, found: Guesses, rng: np.random.Generator, every_saddle: bool
) -> None:
    """The rays that have left their basin."""
    if every_saddle and len(
        found.top
    ):  # A random one to each neighbour, as several may lead there.
        shuffled = found._replace(top=rng.random(len(found.top)))
        saddles.follow(database, lowest_per_pair([shuffled], len(found.top)))
    if (
        not database.surprises
    ):  # Until then, only a ray that runs below the tree is worth following.
        found = take(found, found.top < database.edges.barriers(found.nodes))
    database.note_crossings(found)


def _rays(local: Local, site: Site, rng: np.random.Generator) -> np.ndarray:
    """Points by visit, ray and distance. Rays come in opposite pairs, and mixed ones come first."""
    count, known, dim = site.axes.shape
    # A soft axis counts for more, so that all raise the energy alike.
    least = rules.spread(local.rule)
    softness = np.maximum(np.nan_to_num(site.curvatures), least)[:, None] ** -0.5
    shares = rng.normal(size=(count, _MIXED, known)) * softness
    mixed = np.einsum("nmk,nkd->nmd", shares, np.nan_to_num(site.axes))
    mixed /= np.linalg.norm(mixed, axis=-1, keepdims=True) + 1e-300
    own = np.nan_to_num(site.axes[:, rng.permutation(known)[:_AXES]])
    plain = np.arange(dim) == rng.permutation(dim)[:_AXES, None]
    rays = np.concatenate([mixed, own, np.broadcast_to(plain, (count, *plain.shape))], axis=1)
    rays = np.stack([rays, -rays], axis=2).reshape(count, -1, dim)

    steps = _point_count(local)
    share = (np.arange(steps) + rng.random((*rays.shape[:2], 1))) / steps
    distances = (_SHORTEST * local.rule.zoom) ** (1 - share) * _LONGEST**share
    u = site.coords[:, None, None] + rays[:, :, None] * distances[..., None]
    return place(local.program, u)


def _starts(
    local: Local, bottom: np.ndarray, energy: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, ...]:
    """The indices of the points to descend from. A ray's first dip comes before its others."""
    count = len(energy)
    before = np.concatenate(
        [np.broadcast_to(bottom[:, None, None], energy[..., :1].shape), energy], -1
    )
    falling = energy + local.window_at(energy) < before[..., :-1]
    dip = falling & ~np.concatenate([falling[..., 1:], falling[..., :1] & False], axis=-1)
    rank = np.where(dip, np.cumsum(dip, axis=-1) + rng.random(dip.shape), np.inf).reshape(count, -1)
    dips = np.argsort(rank, axis=1)[:, : min(_DIPS, energy.shape[1] // 2)]
    chosen = np.zeros(rank.shape, bool)
    np.put_along_axis(chosen, dips, np.isfinite(np.take_along_axis(rank, dips, axis=1)), axis=1)
    np.put_along_axis(chosen, rng.integers(rank.shape[1], size=(count, _KICKS)), True, axis=1)
    return np.nonzero(chosen.reshape(dip.shape) & np.isfinite(energy))


def _slopes(
    x: np.ndarray, points: np.ndarray, energy: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """For each visit, a place on one ray from which to climb outwards; see `find_saddles`.

    It is the ray's first peak, or lies at a random length before that.
    """
    visit = np.arange(len(x))
    mixed = rng.random(len(x)) < 0.5
    ray = rng.integers(np.where(mixed, 2 * _MIXED, points.shape[1]))
    along = energy[visit, ray]
    rising = (along[:, 1:] > along[:, :-1]) & np.isfinite(along[:, 1:])
    peak = np.argmin(np.column_stack([rising, np.zeros(len(x), bool)]), axis=1)
    start = points[visit, ray, np.minimum(peak, rng.integers(1 + 2 * peak))]
    return np.stack([start, start, x])
