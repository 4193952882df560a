"""Barriers in a discrete space: bounded by low paths, and proven by flooding."""

import dataclasses
from functools import cached_property

import numpy as np

from jaxelm.engine.atlas import Atlas
from jaxelm.engine.atlas.leads import Leads, pair_keys
from jaxelm.engine.atlas.transitions import Transitions
from jaxelm.engine.barriers.flood import flood
from jaxelm.engine.barriers.interface import Allowance, Coverage, RefinerState
from jaxelm.engine.barriers.trails import Half, HalfState
from jaxelm.engine.local import Local, states
from jaxelm.engine.runtime.rows import chunks, padded, take
from jaxelm.kernels.positions import steepest
from jaxelm.landscape.internal import POOL, STRICT

MOST_STATES = 2**21
"""A space of up to this many states can be gone through."""
_SCANNED_AT_ONCE = 2**14
_SCANNING, _FOLLOWING, _FLOODING, _JOINING = 4, 0.25, 0.25, 0.5
"""What each job gets, in allowances."""
_TRAILING, _TRAILING_WITHOUT_FLOODS = 4.0, 24.0
"""The same for the trails. Where there are no floods, the chains' steps are dear."""
_ROAMING, _KICKING, _KICKING_BESIDE_ROAMS = 0.5, 1.0, 2.0
"""Evaluations for roams and for kicks, per evaluation for ridge descents and excursions. Kicks get
more beside roams, where they are random and so find less each."""
_EASY, _HARD = 2**9, 2**11
"""Once a flood of so many states has failed: the trails begin, and they may settle its barrier."""
_FLOOD_BYTES, _STATE_BYTES = 8e8, 200
"""Memory for one flood, and what a state takes there beside its coordinates."""
FIRST_LIMIT = 128
"""States in a minimum's first flood."""
_GROWTH = 4
"""How many times larger each further flood is."""
_OVERDRAFT, _OVERDRAFT_BESIDE_TRAILS = 16, 1
"""A flood may be this many times larger than the allowance that is left."""
_FLOOD_BATCHES = 256
"""Small floods are made together, up to so many batches of states."""
_MOST_FLOODED = 256
"""Coordinates, in a problem that needs a descent of its own to get anywhere."""
_WORTH_RETRYING, _WORTH_FOLLOWING = 1 / 20, 1 / 8
"""As shares of the minima's spread: how far a barrier must fall for another try at a flood that
was given up, and how far above the barrier a crossing may lie."""
_CROSSINGS_AT_ONCE, _FEWEST_LINES = 512, 4
_CANDIDATES, _ROUNDS = 6, 12
"""Of ridge descent: the lowest neighbours that are tried in each round, and the rounds."""


@dataclasses.dataclass
class TrailsState:
    """The search for low paths."""

    halves: list[HalfState]
    turn: int = 0
    overspent: float = 0.0


@dataclasses.dataclass
class RidgesState(RefinerState):
    """What has been tried."""

    limits: np.ndarray
    """For each node, the states that its next flood may visit."""
    given_up: np.ndarray
    """For each node, the barrier below which its largest flood was too small; or -inf."""
    joined: np.ndarray
    """Keys of the pairs of nodes that a direct line has joined."""
    scanned: int = 0
    """In a small space every state is checked, since a basin may be a single one."""
    trails: TrailsState | None = None


class Ridges:
    """The `Refiner` of a discrete space, for minima that spread about `scale` in energy."""

    def __init__(self, local: Local, scale: float) -> None:
        self._local = local
        self._program = local.program
        self._scale = scale
        count = local.geometry.state_count()
        self._to_scan = count if count <= MOST_STATES else 0
        self._floodable = local.program.hooks.descent is None or local.geometry.dim <= _MOST_FLOODED

    def begin(self, atlas: Atlas, seed: int) -> RidgesState:
        """The state before the first step."""
        state = RidgesState(np.zeros(0, int), np.zeros(0), np.zeros(0, np.int64))
        state.trails = self._no_trails(seed)
        return state

    def prepare(self) -> None:
        """It has no kernels of its own."""

    def look_around(self, state: RidgesState, atlas: Atlas) -> None:
        """Floods begin at the lowest minima anyway."""

    def coverage(self, state: RidgesState, atlas: Atlas) -> Coverage:
        """How far it has got."""
        scanning = state.scanned < self._to_scan
        count, halves = len(atlas.registry.nodes.x), state.trails.halves if state.trails else []
        sighted = np.any([half.sighted(count) for half in halves], axis=0) if halves else None
        exhaustive = self._to_scan > 0 and not scanning
        return Coverage(np.inf, True, scanning, exhaustive, None, sighted, self._trailing(state))

    def step(self, state: RidgesState, atlas: Atlas) -> None:
        """Scan, descend ridges, flood, join what is apart, and follow trails."""
        work, listed = state.allowance, atlas.listed()
        self._scan(state, atlas, _SCANNING * work)
        crossings = atlas.take_crossings()
        if self._program.hooks.descent is None:
            self._follow(atlas, crossings, _FOLLOWING * work)
        if self._floodable:
            self._flood(state, atlas, listed, _FLOODING * work)
        self._join(state, atlas, listed, _JOINING * work)
        crowded = len(listed) == atlas.max_minima
        if not self._to_scan and (crowded or self._beyond(state, atlas, _EASY)[listed[1:]].any()):
            share = _TRAILING if self._floodable else _TRAILING_WITHOUT_FLOODS
            self._trail(state, atlas, share * work)

    def close(self, state: RidgesState, atlas: Atlas) -> None:
        """Bound barriers by direct lines, from the lowest minima up."""
        self._join(state, atlas, atlas.listed(), np.inf)

    def attach(self, state: RidgesState, atlas: Atlas, known: int) -> None:
        """Join the nodes from number `known` on to a tree that the earlier ones already form."""
        ranked = atlas.registry.ranked
        listed = ranked[(ranked >= known) | (ranked == ranked[ranked < known][0])]
        self._join(state, atlas, listed, np.inf)
        if self._floodable:
            self._flood(state, atlas, listed, state.allowance)

    @cached_property
    def _states(self) -> np.ndarray:
        return self._local.geometry.states()

    def _no_trails(self, seed: int) -> TrailsState:
        streams = np.random.default_rng(seed).spawn(2)
        return TrailsState([HalfState.begin(self._program, rng) for rng in streams])

    def _trailing(self, state: RidgesState) -> bool:
        return state.trails is not None and state.trails.turn > 0

    def _beyond(self, state: RidgesState, atlas: Atlas, size: int) -> np.ndarray:
        """For each node, whether its barrier is unproven, and no flood of this size can help."""
        nodes = atlas.registry.nodes
        crowded = padded(state.limits, len(nodes.x), FIRST_LIMIT) > size
        return (crowded | (nodes.shape != STRICT) | (not self._floodable)) & ~atlas.passes.proven()

    def _trail(self, state: RidgesState, atlas: Atlas, work: float) -> None:
        """Let the halves search in turn, and settle the barriers at which both end."""
        trails = state.trails = state.trails or self._no_trails(0)
        allowance = Allowance(self._program.meter, work - trails.overspent)
        halves = [Half(half, atlas, k, self._scale) for k, half in enumerate(trails.halves)]
        guided = self._program.hooks.excursion is not None
        roaming = self._floodable or not guided
        try:
            while allowance.left > 0:
                half = halves[trails.turn % 2]
                began = allowance.left
                if guided:
                    half.make_excursions()
                if roaming:
                    half.relax()
                spent = began - allowance.left
                if roaming:
                    half.roam(_ROAMING * spent)
                half.kick((_KICKING_BESIDE_ROAMS if roaming else _KICKING) * spent)
                trails.turn += 1
                self._join(state, atlas, atlas.listed(), 0)
                atlas.unite_unparted()
        finally:
            trails.overspent = max(-allowance.left, 0.0)
            count = len(atlas.registry.nodes.x)
            higher = np.max([half.answers(count) for half in trails.halves], axis=0)
            atlas.passes.agree(np.where(self._beyond(state, atlas, _HARD), higher, np.inf))

    def _scan(self, state: RidgesState, atlas: Atlas, work: float) -> None:
        allowance = Allowance(self._program.meter, work)
        while state.scanned < self._to_scan and allowance.left > 0:
            x = self._states[state.scanned :][:_SCANNED_AT_ONCE].astype(self._local.geometry.dtype)
            energy, values = states.changes(self._program, x)
            resting = np.isfinite(energy) & ~steepest(values, self._local.rule.tolerance)[1]
            atlas.registry.label(x[resting])
            state.scanned += len(x)

    def _flood(self, state: RidgesState, atlas: Atlas, listed: np.ndarray, work: float) -> None:
        """Prove barriers: all that take few states, then the lowest minima's that take more."""
        passes, nodes = atlas.passes, atlas.registry.nodes
        allowance = Allowance(self._program.meter, work)
        most = int(_FLOOD_BYTES // (self._local.geometry.size + _STATE_BYTES))
        overdraft = _OVERDRAFT_BESIDE_TRAILS if self._trailing(state) else _OVERDRAFT
        state.limits = padded(state.limits, len(nodes.x), FIRST_LIMIT)
        state.given_up = padded(state.given_up, len(nodes.x), -np.inf)
        while allowance.left > 0:
            caps = passes.escapes()[listed]
            # A lower cap holds fewer states, so the largest flood is worth another try.
            fallen = listed[caps < state.given_up[listed] - _WORTH_RETRYING * self._scale]
            state.given_up[fallen] = -np.inf
            state.limits[fallen] //= _GROWTH
            limits = state.limits[listed]
            within = limits <= min(most, max(overdraft * allowance.left, FIRST_LIMIT))
            if self._trailing(state):  # A large flood is wasted below a cap that is yet to fall.
                within &= (limits <= _HARD) | passes.settled()[listed]
            # Ground that was too wide to search for an exit is too wide to flood.
            ranks = np.flatnonzero(
                within & ~passes.proven()[listed] & (nodes.shape[listed] == STRICT)
            )
            ranks = ranks[ranks > 0]
            if not len(ranks):
                return
            limit = limits[ranks[np.argmin(limits[ranks] * (ranks + 10) ** 2)]]
            together = max(1, self._program.lanes * _FLOOD_BATCHES // limit)
            flooded, caps = take((listed, caps), ranks[limits[ranks] == limit][:together])
            outcome = flood(atlas, flooded, caps, limit)
            passes.seal(flooded[outcome.sealed], caps[outcome.sealed])
            state.limits[flooded[outcome.crowded]] = _GROWTH * limit
            if _GROWTH * limit > most:
                state.given_up[flooded[outcome.crowded]] = caps[outcome.crowded]

    def _follow(self, atlas: Atlas, leads: Leads, work: float) -> None:
        """Find the steps at which crossings change basin, and lower each along its ridge."""
        allowance = Allowance(self._program.meter, work)
        low = atlas.passes.barriers(leads.nodes) > leads.top - _WORTH_FOLLOWING * self._scale
        leads = take(leads, low)
        for rows in chunks(len(leads.top), _CROSSINGS_AT_ONCE):
            if allowance.left <= 0:
                return
            a, b = leads.ends[rows].swapaxes(0, 1)
            lines = list(map(self._local.geometry.line, a, self._program.align(b, a)))
            lead = np.repeat(np.arange(len(lines)), [len(line) for line in lines])
            x = np.concatenate(lines)
            nodes = atlas.registry.label(x)
            changed = np.flatnonzero((lead[1:] == lead[:-1]) & (nodes[1:] != nodes[:-1]))
            steps = np.column_stack([changed, changed + 1])
            steps = steps[nodes[steps].min(axis=1) != POOL]
            found = self._descend_ridges(atlas, x[steps], nodes[steps])
            atlas.passes.add(found, leads.halves[rows][lead[steps[:, 0]]])

    def _descend_ridges(self, atlas: Atlas, routes: np.ndarray, pairs: np.ndarray) -> Transitions:
        """Replace the higher state of each pair by the other's lowest neighbour in its basin."""
        energy = self._program.evaluate(routes)
        live = np.arange(len(routes))
        for _ in range(_ROUNDS):
            if not len(live):
                break
            high = np.argmax(energy[live], axis=1)
            low = routes[live, 1 - high]
            base, values = states.changes(self._program, low)
            moves = np.argsort(values, axis=1)[:, :_CANDIDATES]
            reached = base[:, None] + np.take_along_axis(values, moves, axis=1)
            row, column = np.nonzero(reached < energy[live, high, None] - self._local.window)
            x = states.moved(self._local.geometry, low[row], moves[row, column])
            same = np.flatnonzero(atlas.registry.label(x) == pairs[live, high][row])
            best = same[np.unique(row[same], return_index=True)[1]]
            live, high = take((live, high), row[best])
            routes[live, high] = x[best]
            energy[live, high] = reached[row[best], column[best]]
        return Transitions.of(pairs, energy.max(axis=1), False, routes)

    def _join(self, state: RidgesState, atlas: Atlas, listed: np.ndarray, work: float) -> None:
        """Bound open barriers by lines to the nearest lower minimum, and to the lowest.

        A minimum that has no way out yet gets the first, whatever the allowance is.
        """
        from scipy.spatial.distance import cdist  # Slow to import.

        allowance = Allowance(self._program.meter, work)
        features = atlas.registry.nodes.features[listed]

        def nearest(ranks: np.ndarray) -> np.ndarray:
            found = [(k, np.argmin(cdist(features[k, None], features[:k]))) for k in ranks]
            return np.array(found, int).reshape(-1, 2)

        unproven = 1 + np.flatnonzero(~atlas.passes.proven()[listed[1:]])
        apart = unproven[np.isinf(atlas.passes.escapes()[listed[unproven]])]
        self._add_lines(state, atlas, listed[nearest(apart)], np.inf)
        if allowance.left > 0:
            pairs = nearest(unproven)
            pairs = np.unique(np.concatenate([pairs, pairs * [1, 0]]), axis=0)
            self._add_lines(state, atlas, listed[pairs], allowance.left)

    def _add_lines(self, state: RidgesState, atlas: Atlas, pairs: np.ndarray, work: float) -> None:
        program, allowance = self._program, Allowance(self._program.meter, work)
        pairs = pairs[~np.isin(pair_keys(pairs), state.joined)]
        for rows in chunks(len(pairs), max(program.lanes // 2, _FEWEST_LINES)):
            if allowance.left <= 0:
                return
            a, b = atlas.registry.nodes.x[pairs[rows].T]
            tops, routes = states.routes(program, a, states.lines(program, a, program.align(b, a)))
            atlas.passes.add(Transitions.of(pairs[rows], tops, False, routes))
            state.joined = np.append(state.joined, pair_keys(pairs[rows]))
