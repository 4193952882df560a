"""Search out of each minimum until that finds nothing new.

Chains meet a basin about as often as it is large. These searches meet it as often as it borders on
a known one, and so find small basins behind high passes, and passes far from any straight line.

One visit to a minimum scans rays from it at every length, descends from each dip on them and from
some points at random lengths, and starts two saddle searches. It also tries the `echoes` of
known moves. The `chords` are checked at first, and again after each visit that bore fruit.
"""

import dataclasses

import numpy as np

from jaxelm.engine.atlas import Atlas
from jaxelm.engine.atlas.leads import Leads, lowest_per_pair
from jaxelm.engine.barriers import chords, climbs, echoes
from jaxelm.engine.barriers.interface import Allowance
from jaxelm.engine.barriers.saddles import SaddleSearch
from jaxelm.engine.local import Local, rules
from jaxelm.engine.local.stationary import expansion, place
from jaxelm.engine.runtime.rows import padded, take
from jaxelm.kernels.chains import GROUPS
from jaxelm.kernels.newton import Site
from jaxelm.landscape.internal import POOL

_VISITS, _VISITS_PER_DIMENSION = 256, 6
"""Fruitless visits that close a map: in all, shared among its minima; and at most, for one."""
_WARY = 0.5
"""Each surprise doubles the least visits to a minimum, up to so many for each dimension."""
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
_ECHOES = 2
_DIPS = 24
"""The most that begin at dips."""
_SHARING = 8
"""Lanes for each visit of a batch. Smaller batches mostly wait for their slowest searches."""
_ENTRIES = 2**22
"""Coordinates of the points on rays that are held at once."""


@dataclasses.dataclass
class ClosureState:
    """As plain data."""

    quiet: np.ndarray
    """For each node, the visits since one last led to a new minimum, or lowered its barrier."""
    sighted: np.ndarray
    """Visits are dealt out to the chains' groups at random. This says which came upon it."""
    surprises: int = 0
    """How often searches have lowered verified barriers whose leads had all been followed."""

    @classmethod
    def empty(cls) -> "ClosureState":
        """With no visit made."""
        return cls(np.zeros(0, int), np.zeros((0, GROUPS), bool))

    def grow(self, atlas: Atlas) -> None:
        """Make room for new nodes."""
        self.quiet = padded(self.quiet, len(atlas.registry.nodes.x))
        self.sighted = padded(self.sighted, len(atlas.registry.nodes.x))


def closed(state: ClosureState, atlas: Atlas) -> np.ndarray:
    """For each node, whether enough visits in a row have found nothing."""
    state.grow(atlas)
    return state.quiet >= _needed(state, atlas)


def thorough(state: ClosureState, atlas: Atlas) -> bool:
    """Whether each minimum gets as many visits as surprises could ask for."""
    return _needed(state, atlas) >= int(_WARY * atlas.local.geometry.dim)


def search(
    state: ClosureState,
    atlas: Atlas,
    saddles: SaddleSearch,
    nodes: np.ndarray,
    rng: np.random.Generator,
    allowance: Allowance,
) -> None:
    """Visit the open ones among some minima, the first of them first, until they are closed or the
    allowance is spent. If none is open, spend it on the least visited."""
    local = atlas.local
    most = _most_visits(local)
    count = fewest = batch_size(local)
    spare = closed(state, atlas)[nodes].all()
    while (before := allowance.left) > 0:
        if spare:
            chosen = np.resize(nodes[np.argsort(state.quiet[nodes], kind="stable")], count)
        else:
            due = np.maximum(_needed(state, atlas) - state.quiet[nodes], 0)
            chosen = np.repeat(nodes, due)[:count]
        if not len(chosen):
            return
        visit(state, atlas, saddles, chosen, rng)
        affordable = len(chosen) * allowance.left / max(before - allowance.left, 1)
        count = int(np.clip(affordable, fewest, most))


def batch_size(local: Local) -> int:
    """The fewest visits that fill the lanes."""
    lanes = max(climbs.batch(local.program)[0], local.program.lanes // _SHARING)
    return min(lanes, _most_visits(local))


def _most_visits(local: Local) -> int:
    return max(1, _ENTRIES // (_ray_count(local) * _point_count(local) * local.geometry.size))


def _needed(state: ClosureState, atlas: Atlas) -> int:
    """Where the leads have missed passes, a few fruitless visits say little."""
    dim = atlas.local.geometry.dim
    share = _VISITS * min(1, _ROOMY / dim) / max(len(atlas.listed()), 1)
    share = max(share, min(2.0**state.surprises, _WARY * dim))
    return int(np.clip(share, 1, _VISITS_PER_DIMENSION * dim))


def _ray_count(local: Local) -> int:
    return 2 * (2 * min(local.geometry.dim, _AXES) + _MIXED)


def _point_count(local: Local) -> int:
    return _POINTS - int(_POINTS_PER_FOLD * np.log(local.rule.zoom))


def visit(
    state: ClosureState,
    atlas: Atlas,
    saddles: SaddleSearch,
    nodes: np.ndarray,
    rng: np.random.Generator,
    every_saddle: bool = False,
) -> None:
    """Search once out of each of some minima; with `every_saddle`, also far above the tree."""
    local, registry = atlas.local, atlas.registry
    known, barriers = len(registry.nodes.x), atlas.passes.escapes()
    state.grow(atlas)
    chords.check(atlas, saddles, nodes[state.quiet[nodes] == 0])
    groups = rng.integers(GROUPS, size=len(nodes))
    halves = 1 + groups % 2
    x = registry.nodes.x[nodes]
    site = expansion(local, x)
    points = _rays(local, site, rng)
    energy = local.program.evaluate(points)

    origin, ray, step = _starts(local, site.energy, energy, rng)
    top = np.maximum.accumulate(energy, axis=-1)[origin, ray, step]
    moved = echoes.of_minima(atlas, np.repeat(x, _ECHOES, axis=0), rng)
    starts = np.concatenate([points[origin, ray, step], moved])
    origin = np.append(origin, np.repeat(np.arange(len(x)), _ECHOES))
    top = np.append(top, local.program.evaluate(moved))
    reached = registry.label(starts)
    segments = np.stack([x[origin], starts], axis=1)
    leads = Leads(np.column_stack([nodes[origin], reached]), segments, top, halves[origin])
    leads = take(leads, (reached != POOL) & (reached != nodes[origin]) & np.isfinite(top))
    if every_saddle:  # A random ray to each neighbour, since several passes may lead there.
        saddles.follow(lowest_per_pair([leads._replace(top=rng.random(len(leads.top)))], len(top)))
    if not state.surprises:  # Until then, only a ray that runs below the tree is worth following.
        leads = take(leads, leads.top < atlas.passes.barriers(leads.nodes))
    atlas.note_crossings(leads)

    slopes = _slopes(x, points, energy, rng)
    rows, promising = echoes.of_passes(atlas, registry.roots(nodes), rng)
    own = np.unique(nodes[rows], return_index=True)[1]  # Further visits keep their random slopes.
    slopes[:, rows[own]] = promising[:, own]
    climbed = climbs.climb(saddles, atlas, nodes, halves, rng, slopes, every_saddle)
    origin = np.append(origin, np.repeat(np.arange(len(climbed)) % len(nodes), 2))
    reached = registry.roots(np.append(reached, climbed))

    state.grow(atlas)
    met = (reached != POOL) & (reached != nodes[origin])
    state.sighted[reached[met], groups[origin[met]]] = True
    np.add.at(state.quiet, nodes, 1)
    rank = np.full(len(registry.nodes.x) + 1, np.inf)
    rank[atlas.listed()] = np.arange(len(atlas.listed()))
    low = rank[reached] < np.maximum(_AHEAD * rank[nodes[origin]], _LOW)
    state.quiet[nodes[origin[(reached >= known) & low]]] = 0
    lowered = atlas.passes.escapes()[:known] < barriers - 2 * local.window_at(barriers)
    state.quiet[np.flatnonzero(lowered)] = 0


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
