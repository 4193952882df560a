"""Rounds of the chains: plan one, run it on the devices, and take in what it found."""

from typing import Any

import numpy as np

from jaxelm.engine.atlas import Atlas
from jaxelm.engine.atlas.nodes import Nodes
from jaxelm.engine.local import Local
from jaxelm.engine.local.descents import Ends
from jaxelm.engine.local.pilot import Pilot
from jaxelm.engine.runtime.clock import OutOfTime
from jaxelm.engine.runtime.rows import concatenate, padded, take
from jaxelm.engine.runtime.sizes import Layout, power_of_two
from jaxelm.engine.sampling import harvest, planning, scouts
from jaxelm.engine.sampling.benches import Benches, ChainState, make_labels
from jaxelm.engine.sampling.habits import habits_for
from jaxelm.engine.sampling.harvest import Harvest
from jaxelm.engine.sampling.interface import Mixing, Samples, Visited
from jaxelm.engine.sampling.planning import WangLandauState
from jaxelm.engine.sampling.scouts import Scouts
from jaxelm.engine.sampling.tables import Inverter, Tables, make_tables
from jaxelm.engine.sampling.tuning import Tuning
from jaxelm.engine.sampling.weights import Learner, make_ladder, middles
from jaxelm.kernels.bins import LEVELS, POOL, Ladder
from jaxelm.kernels.chains import FIRST_STRAY, GROUPS, JUMP, OWN, START, Place
from jaxelm.kernels.tallies import floor_of, tag_of
from jaxelm.landscape.internal import Census

_SHORTEST_ROUND = 8
"""In sweeps. A round is also an eighth of the run so far."""
_LONGEST_ROUND, _MINIMA_PER_SWEEP = (64, 512), 32
"""Reach, in sweeps. The host's work on a round grows with the minima, so rounds may too."""
_UNIFORM_STARTS = 0.25
"""The share of the chains that begin at a uniform point."""
_VISITED, _VISITED_ROUNDS = 192, 4
"""Points that are kept from each of the last few rounds."""
_DRAINED = 2
"""A stretch of the ladder is drained when it lacks chains by this factor."""


class WangLandau:
    """The `Explorer` whose chains visit every (basin, level) bin about evenly."""

    def __init__(self, local: Local, layout: Layout, max_minima: int, float32: bool) -> None:
        self._local = local
        self._program = local.program
        self._layout = layout
        self._float32 = float32
        self._habits = habits_for(local)
        self._inverter = Inverter(local.gaussian_dim)
        sweeps = power_of_two(max_minima / _MINIMA_PER_SWEEP, *_LONGEST_ROUND)
        self._most_turns = layout.sweep * sweeps
        self._benches = Benches(local.program, layout, self._most_turns, float32)
        self._tables: tuple[Nodes, Tables] | None = None

    def prepare(self, atlas: Atlas) -> None:
        """Begin to compile. Only the shapes of the atlas and of the descent's rule count."""
        state = self._blank(atlas, 0, make_ladder(0, 1, 1))
        tables = make_tables(
            atlas, self._habits, self._inverter, state.learner.ladder, self._float32
        )
        labels = make_labels(np.zeros(0, int), tables.slot_of, np.zeros(0, int), tables.slots)
        self._benches.prepare(tables.rule, *self._plan(state, atlas, tables, 1), labels)

    def begin(self, atlas: Atlas, seed: int, pilot: Pilot) -> WangLandauState:
        """Chains spread from the top of the ladder to the bottoms of the pilot's basins."""
        state = self._blank(atlas, seed, self._ladder(atlas, pilot.scale, pilot.typical))
        state.scale = pilot.scale
        state.typical = pilot.typical
        program, rng, count = self._program, state.rng, self._layout.chains
        rows = rng.integers(len(pilot.starts), size=count)
        x = self._habits.first_points(pilot.ends.x[rows], pilot.starts[rows], rng.random(count))
        uniform = np.flatnonzero(rng.random(count) < _UNIFORM_STARTS)
        x[uniform] = program.uniform(rng, len(uniform))
        x = program.geometry.wrap(x)
        energy = program.evaluate(x)
        walled = np.flatnonzero(np.isinf(energy))
        x[walled], energy[walled] = take((pilot.starts, pilot.energies), rows[walled])
        self._seat(state, x, energy, np.arange(count) % GROUPS, START)
        return state

    def stored(self, state: WangLandauState) -> ChainState:
        """The chains on the host."""
        return self._benches.fetch(state.chains)

    def resume(self, state: WangLandauState) -> None:
        """Put stored chains back on the devices.

        For another layout they are dealt out anew, without their proposals.
        """
        self._choose_fusing(state)
        if state.layout == self._layout and len(state.chains.benches):
            state.chains = self._benches.restore(state.chains)
            return
        places: Any = concatenate([c.place for c in (*state.chains.benches, state.chains.parked)])
        places = take(places, np.resize(state.rng.permutation(len(places.x)), self._layout.chains))
        state.layout = self._layout
        self._seat(state, places.x, places.energy, places.group, JUMP)  # So as to sight nothing.

    def step(self, state: WangLandauState, atlas: Atlas) -> Samples:
        """Run one round, which grows with the run."""
        layout = self._layout
        tables = self._assign_slots(state, atlas)
        turns = max(_SHORTEST_ROUND * layout.sweep, state.effort.steps // (8 * layout.turn))
        turns = int(min(turns, self._most_turns, state.reach.steps / layout.turn))
        plan, scheme = self._plan(state, atlas, tables, turns)
        pacing = (turns, state.tuning.descent_length, state.reach.closing)
        tallies = self._benches.run(state.chains, tables.rule, plan, scheme, *pacing)
        found = harvest.read(tallies, layout.devices)

        known = len(atlas.registry.nodes.x)
        atlas.registry.state.steps = state.effort.steps + int(found.flux.sum())
        strays = self._identify(atlas, found)
        samples = self._take_in(state, atlas, found, strays, known, tables)
        if len(strays):
            self._assign_slots(state, atlas, np.append(strays, POOL)[found.stray_numbers])
        if samples.steps:
            self._respread(state, found.flux.sum(axis=0))
        self._choose_fusing(state)
        return samples

    def mixing(self, state: WangLandauState) -> Mixing:
        """How well the chains get about."""
        learner = state.learner
        steps = state.effort.steps / self._layout.chains
        creeping = bool(learner.diffusion < 1 and learner.diffusion * steps < LEVELS**2 / 4)
        burnt_in = steps >= self._habits.burn_in
        return Mixing(learner.visits, learner.target, creeping, burnt_in, learner.ladder.width)

    def _choose_fusing(self, state: WangLandauState) -> None:
        layout, driver = self._layout, self._program.driver
        ticks = state.effort.capacity / (layout.lanes * layout.devices)
        driver.fusing = driver.repays_fusing(ticks, layout.lanes)

    def _blank(self, atlas: Atlas, seed: int, ladder: Ladder) -> WangLandauState:
        program, none = self._program, np.zeros(0, int)
        rise = middles(ladder) - ladder.base
        proposals = len(program.hooks.proposals)
        nobody: Any = None
        return WangLandauState(
            visited=Visited(program.reference[None][:0], none, none),
            rng=np.random.default_rng(seed),
            layout=self._layout,
            chains=nobody,
            listed=none,
            learner=Learner.begin(ladder, self._habits.first_trend(rise / rise[-1])),
            tuning=Tuning.begin(ladder, self._local.rule, program.geometry.dim, OWN + proposals),
            scouts=Scouts.begin(proposals),
        )

    def _seat(
        self,
        state: WangLandauState,
        x: np.ndarray,
        energy: np.ndarray,
        group: np.ndarray,
        kind: int,
    ) -> None:
        pool = np.full(len(x), POOL, np.int32)
        place = Place._make([x, energy, pool, 0 * pool, group.astype(np.int32)])
        state.chains = self._benches.seat(self._local.rule, place, kind)

    def _ladder(self, atlas: Atlas, scale: float, typical: float) -> Ladder:
        base = atlas.registry.nodes.energy.min()
        top = max(typical, base + scale / 4, base + 100 * self._local.window_at(base))
        if atlas.max_energy > base + self._local.window:
            top = min(top, atlas.max_energy)
        rounding = float(self._local.noise_at(base))
        width = max(self._habits.first_width(scale, top - base), rounding)
        return make_ladder(base, top, float(width))

    def _plan(
        self, state: WangLandauState, atlas: Atlas, tables: Tables, turns: int
    ) -> tuple[Any, Any]:
        arguments = (
            state,
            atlas,
            self._habits,
            tables,
            planning.weights_of(state.learner, tables.slots),
        )
        with self._program.clock.allowing():
            return planning.make_plan(*arguments, self._most_turns), planning.make_scheme(
                *arguments, turns
            )

    def _assign_slots(
        self, state: WangLandauState, atlas: Atlas, strays: np.ndarray | None = None
    ) -> Tables:
        """Give the lowest minima the slots, move the ladder under the best, and tell the chains.

        `strays` has the node for each row of the last round's tables of strays.
        """
        nodes, learner = atlas.registry.nodes, state.learner
        if self._tables is None or self._tables[0] is not nodes:
            old = learner.ladder
            if nodes.energy.min() < old.base - old.width * old.growth:
                learner.move(self._ladder(atlas, state.scale, state.typical))
                state.tuning.move(old, learner.ladder)
            tables = make_tables(atlas, self._habits, self._inverter, learner.ladder, self._float32)
            index, anchors = self._benches.share((tables.known, tables.anchors))
            self._tables = (nodes, tables._replace(known=index, anchors=anchors))
        elif strays is None:
            return self._tables[1]
        tables = self._tables[1]
        former, state.listed = state.listed, atlas.listed()
        source = np.full(len(state.listed) + 1, -1)
        source[np.minimum(tables.slot_of[former], len(state.listed))] = np.arange(len(former))
        source[-1] = len(former)
        learner.reassign(source)
        labels = make_labels(nodes.root, tables.slot_of, former, tables.slots)
        if strays is None:
            strays = np.full(
                self._layout.devices * self._benches.capacity(tables.slots).strays, POOL
            )
        self._benches.relabel(state.chains, labels, strays)
        return tables

    def _identify(self, atlas: Atlas, found: Harvest) -> np.ndarray:
        """The node of each stray. Those that there is no time to polish stay in the pool."""
        ends: Ends = found.strays
        if not len(ends.x):
            return np.zeros(0, int)
        stray = found.finds.label <= FIRST_STRAY
        counts = np.bincount(FIRST_STRAY - found.finds.label[stray], found.finds.number[stray])
        try:
            ends = self._local.descend(ends.x) if self._float32 else ends
            return atlas.registry.identify(ends, counts)
        except OutOfTime:
            with self._program.clock.allowing():
                return atlas.registry.recognise(ends)

    def _take_in(
        self,
        state: WangLandauState,
        atlas: Atlas,
        found: Harvest,
        strays: np.ndarray,
        known: int,
        tables: Tables,
    ) -> Samples:
        """Learn from a round. `known` nodes and the `tables` are as they were before it."""
        learner, registry, moves = state.learner, atlas.registry, found.moves
        # Negative labels count from the end: the pool's, and before it the strays'.
        node_of = registry.roots(np.concatenate([np.arange(known), strays[::-1], [POOL]]))
        row_of = padded(
            np.minimum(tables.slot_of, len(state.listed)), len(node_of), len(state.listed)
        )

        places = found.places
        node = node_of[places.label]
        row = np.where(places.pooled, len(state.listed), row_of[places.label])
        bins = row * LEVELS + np.minimum(places.band // self._habits.bands, LEVELS - 1)
        # Rounding must leave no cell below its minimum.
        bottom = np.append(registry.nodes.energy, -np.inf)[node]
        energy = np.maximum(floor_of(learner.ladder) + places.rise, bottom)
        weight = learner.table.ravel()[bins] + np.log(places.number)
        cells = Census(places.group.astype(np.int32), node.astype(np.int32), energy, weight)
        uniform = self._uniform(atlas, learner.ladder, found.finds, node_of)
        count = int(found.flux.sum())
        samples = Samples(count, cells, learner.ladder, learner.trend, self._habits.bands, uniform)

        effort = state.effort
        effort.steps += count
        effort.descents += int(moves.descents.sum())
        effort.evaluations += int(moves.evaluations.sum() + moves.tried.sum())
        effort.capacity += found.ticks * self._layout.lanes + int(moves.tried.sum())
        effort.nonfinite += int(moves.nonfinite.sum())
        if count:
            self._note_finds(state, atlas, found.finds, node_of)
            self._note_visited(state, found)
            visits = np.bincount(bins, places.number, learner.table.size).reshape(-1, LEVELS)
            learner.learn(visits, found.flux, moves.accepted[JUMP:].sum(axis=(0, 1)))
            state.tuning.learn(moves)
        crossings = found.crossings._replace(nodes=node_of[found.crossings.nodes])
        a, b = crossings.nodes.T
        atlas.note_crossings(take(crossings, np.flatnonzero((a != b) & (np.minimum(a, b) != POOL))))
        return samples

    def _uniform(
        self, atlas: Atlas, ladder: Ladder, finds: harvest.Finds, node_of: np.ndarray
    ) -> Census:
        """Of a uniform point's energy, it only matters on which side of `max_energy` it lies."""
        drawn = take(finds, np.flatnonzero(finds.drawn))
        below = min(ladder.base, atlas.max_energy - ladder.width)
        energy = np.where(drawn.above, atlas.max_energy + ladder.width, below)
        node = node_of[drawn.label].astype(np.int32)
        return Census(np.zeros_like(node), node, energy, np.log(drawn.number))

    def _note_finds(
        self, state: WangLandauState, atlas: Atlas, finds: harvest.Finds, node_of: np.ndarray
    ) -> None:
        node, listed = node_of[finds.label], atlas.listed()
        blind = finds.blind & (finds.tag != tag_of(node)) & (node != POOL)
        worth = np.zeros(len(atlas.registry.nodes.x) + 1)
        worth[listed] = scouts.worth(state.witnesses(listed))
        state.scouts.learn(finds.way, finds.number, blind * worth[node])
        state.sighted = padded(state.sighted, len(atlas.registry.nodes.x))
        state.sighted[node[blind], finds.group[blind]] = True

    def _note_visited(self, state: WangLandauState, found: Harvest) -> None:
        """Keep a few points from the levels where chains move most freely."""
        mobility = state.learner.mobility()
        mobile = mobility >= min(1, np.median(mobility))
        rows = np.flatnonzero(mobile[state.learner.ladder.level(found.sample_energies)])
        rows = state.rng.permutation(rows)[:_VISITED]
        old = state.visited._replace(age=state.visited.age + 1)
        new = Visited(found.samples[rows], found.sample_groups[rows], 0 * rows)
        state.visited = concatenate([take(old, old.age < _VISITED_ROUNDS), new])

    def _respread(self, state: WangLandauState, occupancy: np.ndarray) -> None:
        """If the chains have drained to one part of the ladder, resample them within groups.

        In many dimensions they would take far too long to diffuse back by themselves. Parked
        chains are left alone, so that no slow descent is dropped.
        """
        learner = state.learner
        if not (self.mixing(state).creeping and learner.need(occupancy).max() > _DRAINED):
            return
        stored = self._benches.fetch(state.chains)
        benched: Any = concatenate(stored.benches)
        level = learner.ladder.level(benched.place.energy)
        source = np.arange(len(level))
        for group in np.unique(benched.place.group):
            seats = np.flatnonzero(benched.place.group == group)
            members = seats[np.argsort(level[seats], kind="stable")]
            need = learner.need(np.bincount(level[members], minlength=LEVELS))
            edges = np.cumsum(np.sqrt(need[level[members]]))
            marks = (state.rng.random() + np.arange(len(members))) / len(members) * edges[-1]
            source[seats] = members[np.searchsorted(edges, marks)]
        stored.benches = [take(benched, rows) for rows in np.split(source, len(stored.benches))]
        state.chains = self._benches.restore(stored)
