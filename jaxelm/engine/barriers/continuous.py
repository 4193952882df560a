"""Barriers in a continuous space: choose which leads to follow, and when."""

import contextlib
import dataclasses
from collections.abc import Iterator

import numpy as np

from jaxelm.engine.atlas import Atlas
from jaxelm.engine.atlas.leads import BOTH, Leads, lead_keys, lowest_per_pair, no_leads, pair_keys
from jaxelm.engine.atlas.transitions import Transitions
from jaxelm.engine.barriers import climbs, closure
from jaxelm.engine.barriers.closure import ClosureState
from jaxelm.engine.barriers.interface import Allowance, Coverage, RefinerState
from jaxelm.engine.barriers.neighbours import neighbours
from jaxelm.engine.barriers.saddles import SaddleSearch, SearchState
from jaxelm.engine.local import Local, ascents, lines
from jaxelm.engine.local.stationary import newton_lanes
from jaxelm.engine.runtime.rows import concatenate, padded, take

_OPTIMISM = 0.15
"""The share of a straight segment's rise that its relaxed pass is expected to keep."""
_TRIES = 4
"""How often crossings between two basins are followed, while they prove the tree wrong."""
_ROOMY = 20
"""From this many dimensions on, the lowest pass often lies far from the line between two minima."""
_ALIGNED, _SMALL = 100, 40
"""Under a loose symmetry, images are dear, so only so many minima look for neighbours. Beyond so
many coordinates fewer do, since images get dearer and lines less useful."""
_CLIMBING, _LOOSE_CLIMBING, _LOOSE_CLOSING, _LOOSE_LEADS = 0.3, 0.65, 0.2, 0.15
"""Shares of the allowance. Under a loose symmetry lines are poor guides, so climbs get most."""
_CLOSING, _SPARE_CLOSING = 0.4, 0.15
"""The least share for searches out of the minima while some are open, and their share later."""
_OPTIONAL = 0.2
"""The share for crossings that are not due."""
_REPAIRING = 1.5
"""All minima look for neighbours again once there are this many times as many."""
_LOWEST = 4
"""Minima that are looked around out of turn."""
_MOST_BATCHES = 8
"""Of climbs or of leads, between two updates of the tree."""


@dataclasses.dataclass
class SaddlesState(RefinerState):
    """The leads that are still to be followed, and what has been tried."""

    rng: np.random.Generator
    search: SearchState
    closure: ClosureState
    queue: Leads
    queued: np.ndarray
    """Keys of the pairs of neighbours that have been queued."""
    tried: np.ndarray
    """The key of every lead that has been followed, ascending."""
    crossed: np.ndarray
    """For each node, as bits: the halves whose crossing out of it has been picked."""
    frontier: float = -np.inf
    savings: float = 0.0
    """Evaluations saved up for a full batch of climbs."""
    overspent: float = 0.0
    """Evaluations that the searches out of the minima have had in advance."""
    nodes_seen: int = 0
    """How many nodes there were when neighbours were last sought."""
    nodes_paired: int = 0
    """And when they were last sought for all."""


class Saddles:
    """The `Refiner` that works through a queue of leads, from the lowest up."""

    def __init__(self, local: Local) -> None:
        self._local = local
        self._program = local.program

    def begin(self, atlas: Atlas, seed: int) -> SaddlesState:
        """The state before the first step."""
        rng = np.random.default_rng([seed, 1])
        none = np.zeros(0, np.int64)
        queue = no_leads(self._local.geometry)
        return SaddlesState(
            rng, SearchState.empty(atlas), ClosureState.empty(), queue, none, none, none
        )

    def prepare(self) -> None:
        """Begin to compile its kernels."""
        lines.prepare(self._local)
        if self._program.hooks.loose:
            ascents.prepare(self._local)

    def coverage(self, state: SaddlesState, atlas: Atlas) -> Coverage:
        """How far it has got."""
        closed = closure.closed(state.closure, atlas)
        return Coverage(state.frontier, proves=False, closed=closed, sighted=state.closure.sighted)

    def step(self, state: SaddlesState, atlas: Atlas) -> None:
        """Climb, follow leads and search out of the minima. Bound the rest by straight lines."""
        try:
            if self._program.hooks.loose:
                self._by_climbs(state, atlas)
            else:
                self._by_leads(state, atlas)
        finally:
            state.frontier = self._frontier(state, atlas)
        self._bound_by_lines(state, atlas)
        atlas.unite_unparted()

    def close(self, state: SaddlesState, atlas: Atlas) -> None:
        """Bound barriers by the straight lines between neighbours."""
        self._queue_neighbours(state, atlas)
        self._bound_by_lines(state, atlas)

    def attach(self, state: SaddlesState, atlas: Atlas, known: int) -> None:
        """Join the nodes from number `known` on to a tree that the earlier ones already form."""
        state.nodes_seen = known
        state.nodes_paired = len(atlas.registry.nodes.x)
        self._queue_neighbours(state, atlas)
        self._work_off_queue(state, atlas, state.allowance)
        self._bound_by_lines(state, atlas)

    def look_around(self, state: SaddlesState, atlas: Atlas) -> None:
        """One batch of visits to the lowest minima."""
        if len(lowest := atlas.listed()[:_LOWEST]):
            nodes = np.resize(lowest, closure.batch_size(self._local))
            closure.visit(state.closure, atlas, SaddleSearch(state.search, atlas), nodes, state.rng)

    def _by_climbs(self, state: SaddlesState, atlas: Atlas) -> None:
        work = state.allowance
        self._climb(state, atlas, atlas.listed(), _LOOSE_CLIMBING * work)
        self._visit(state, atlas, atlas.passes.verified(), _LOOSE_CLOSING * work)
        self._follow_leads(state, atlas, _LOOSE_LEADS * work)

    def _by_leads(self, state: SaddlesState, atlas: Atlas) -> None:
        work, listed, passes = state.allowance, atlas.listed(), atlas.passes
        whole = Allowance(self._program.meter, work)
        # No lead is left that could turn these bounds into saddles.
        stranded = ~passes.verified() & (passes.escapes() <= state.frontier)
        roomy = self._program.hooks.descent is None and self._local.geometry.dim >= _ROOMY
        roomy = roomy and not closure.thorough(state.closure, atlas)
        self._climb(state, atlas, listed[1:][stranded[listed[1:]]], _CLIMBING * work / (1 + roomy))
        with self._watching(state, atlas):
            self._climb(state, atlas, listed, _CLIMBING * work * roomy)
        self._follow_leads(state, atlas, work)
        followed = passes.escapes() <= self._frontier(state, atlas)
        if self._visit(state, atlas, followed, max(whole.left, _CLOSING * work)):
            self._pick_crossings(state, atlas, only_proofs=True)
            self._queue_neighbours(state, atlas)
            self._work_off_queue(state, atlas, max(whole.left, _OPTIONAL * work))
            self._queue_neighbours(state, atlas)

    def _follow_leads(self, state: SaddlesState, atlas: Atlas, work: float) -> None:
        allowance = Allowance(self._program.meter, work)
        optional = self._pick_crossings(state, atlas)
        self._queue_neighbours(state, atlas)
        self._work_off_queue(state, atlas, allowance.left - _OPTIONAL * work)
        spare = Allowance(
            self._program.meter, min(allowance.left, _OPTIONAL * work * state.in_doubt)
        )
        optional = self._by_promise(atlas, optional)
        while len(optional.top) and spare.left > 0:
            optional = self._follow_first(state, atlas, optional)
        self._queue_neighbours(state, atlas)
        self._work_off_queue(state, atlas, allowance.left)
        self._queue_neighbours(state, atlas)

    def _visit(self, state: SaddlesState, atlas: Atlas, ready: np.ndarray, work: float) -> bool:
        """Search out of the listed nodes that are `ready`. Returns whether that could be afforded.

        A batch of visits may cost more than is allowed, and is then paid off in later steps.
        """
        if not len(listed := atlas.listed()):
            return False
        # The lowest has no barrier of its own, and goes with the next.
        nodes = listed[np.append(ready[listed[1:2]].all(), ready[listed[1:]])]
        if closure.closed(state.closure, atlas)[nodes].all():
            work = _SPARE_CLOSING * state.allowance * state.in_doubt
        allowance = Allowance(self._program.meter, work - state.overspent)
        if affordable := allowance.left > 0 and len(nodes) > 0:
            search = SaddleSearch(state.search, atlas)
            with self._watching(state, atlas):
                closure.search(state.closure, atlas, search, nodes, state.rng, allowance)
        state.overspent = max(0, -allowance.left)
        return affordable

    @contextlib.contextmanager
    def _watching(self, state: SaddlesState, atlas: Atlas) -> Iterator[None]:
        """Count it as a surprise if some searches lower a barrier that had seemed settled."""
        before = atlas.passes.escapes()
        settled = np.flatnonzero(atlas.passes.verified() & (before <= self._frontier(state, atlas)))
        yield
        limit = before[settled] - 2 * self._local.window_at(before[settled])
        state.closure.surprises += bool(np.any(atlas.passes.escapes()[settled] < limit))

    def _work_off_queue(self, state: SaddlesState, atlas: Atlas, work: float) -> None:
        allowance = Allowance(self._program.meter, work)
        state.queue = self._by_promise(atlas, state.queue)
        while len(state.queue.top) and allowance.left > 0:
            state.queue = self._follow_first(state, atlas, state.queue)

    def _follow_first(self, state: SaddlesState, atlas: Atlas, leads: Leads) -> Leads:
        """Follow a chunk of leads, and return the rest."""
        program = self._program
        # Each chunk may rebuild the tree, so chunks grow with it.
        chunk = min(len(atlas.registry.ranked) // 4, _MOST_BATCHES * program.lanes)
        chunk = max(chunk, 4 * newton_lanes(program))
        first = take(leads, slice(chunk))
        SaddleSearch(state.search, atlas).follow(first)
        state.tried = np.sort(np.append(state.tried, lead_keys(first)), kind="stable")
        return take(leads, slice(chunk, None))

    def _climb(self, state: SaddlesState, atlas: Atlas, nodes: np.ndarray, work: float) -> None:
        """Search outwards from some minima, the first of them most. Work is saved up for it."""
        if not (len(nodes) and work):
            return
        chances = (10 + len(nodes) / 25 + np.arange(len(nodes))) ** -2.5
        lanes, cost = climbs.batch(self._program)
        state.savings += work
        while state.savings >= cost:
            savings = Allowance(self._program.meter, state.savings)
            count = lanes * int(min(_MOST_BATCHES, state.savings / cost))
            chosen = state.rng.choice(nodes, count, p=chances / chances.sum())
            halves = 1 + np.arange(count) % 2
            climbs.climb(SaddleSearch(state.search, atlas), atlas, chosen, halves, state.rng)
            state.savings = savings.left

    def _frontier(self, state: SaddlesState, atlas: Atlas) -> float:
        """Minima that have not yet looked for their neighbours count as leads too."""
        unpaired = atlas.registry.nodes.energy[state.nodes_seen :]
        return float(np.append(_expected(atlas, state.queue), unpaired).min(initial=np.inf))

    def _by_promise(self, atlas: Atlas, leads: Leads) -> Leads:
        return take(leads, np.argsort(_expected(atlas, leads), kind="stable"))

    def _queue_neighbours(self, state: SaddlesState, atlas: Atlas) -> None:
        program, registry = self._program, atlas.registry
        count = len(registry.nodes.x)
        if state.nodes_seen == count:
            return
        everyone = count >= _REPAIRING * state.nodes_paired
        wanted = np.flatnonzero(everyone | (registry.ranked >= state.nodes_seen))
        if program.hooks.loose:
            wanted = wanted[wanted < _ALIGNED * min(1, _SMALL / program.geometry.size) ** 2]
        pairs = neighbours(registry, wanted)
        pairs = pairs[~np.isin(pair_keys(pairs), state.queued, assume_unique=True)]
        a, b = registry.nodes.x[pairs.T]
        b = program.align(b, a)
        tops = lines.rough_tops(program, a, b)
        new = Leads(pairs, np.stack([a, b], axis=1), tops, np.full(len(a), BOTH))
        state.queue = concatenate([state.queue, take(new, np.isfinite(tops))])
        state.queued = np.append(state.queued, pair_keys(pairs))
        state.nodes_seen = count
        if everyone:
            state.nodes_paired = count

    def _pick_crossings(
        self, state: SaddlesState, atlas: Atlas, only_proofs: bool = False
    ) -> Leads:
        """Of the lowest untried crossings, one per basin and half: queue those that are due, and
        return the others.

        A crossing is due if it is a basin's first, or lies below the tree and so proves it wrong.
        """
        leads = atlas.take_crossings()
        a, b = leads.ends.swapaxes(0, 1)
        b[:] = self._program.align(b, a)
        leads = leads._replace(top=lines.rough_tops(self._program, a, b))
        usable = np.isfinite(leads.top) & (leads.nodes[:, 0] != leads.nodes[:, 1])
        leads = lowest_per_pair([take(leads, usable)], len(leads.top))
        search = SaddleSearch(state.search, atlas)
        proof = np.zeros(len(leads.top), bool)
        proof[search.lowering(leads.nodes, leads.ends, leads.top)[0]] = True

        keys = lead_keys(leads)
        tries = np.searchsorted(state.tried, keys, "right") - np.searchsorted(state.tried, keys)
        rows = np.flatnonzero(tries < np.where(proof, _TRIES, not only_proofs))
        basins = leads.nodes[rows] * (BOTH + 1) + leads.halves[rows, None]
        rows = rows[np.unique(np.unique(basins, return_index=True)[1] // 2)]
        leads, proof = take((leads, proof), rows)
        crossed = padded(state.crossed, len(atlas.registry.nodes.x))
        due = proof | np.any(crossed[leads.nodes] & leads.halves[:, None] == 0, axis=1)
        np.bitwise_or.at(crossed, leads.nodes, leads.halves[:, None])
        state.crossed = crossed
        state.queue = concatenate([state.queue, take(leads, due)])
        return take(leads, ~due)

    def _bound_by_lines(self, state: SaddlesState, atlas: Atlas) -> None:
        """Join minima whose leads are still queued, by the straight lines between them."""
        leads = take(state.queue, state.queue.halves == BOTH)
        search = SaddleSearch(state.search, atlas)
        rows, tops, _ = search.lowering(leads.nodes, leads.ends, leads.top)
        atlas.passes.add(Transitions.of(leads.nodes[rows], tops, False, leads.ends[rows]))


def _expected(atlas: Atlas, leads: Leads) -> np.ndarray:
    """The height of the pass that each lead is hoped to give."""
    floor = np.maximum(*atlas.registry.nodes.energy[leads.nodes.T])
    return floor + _OPTIMISM * (leads.top - floor)
