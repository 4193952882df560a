"""Rounds of the chains: plan one, run it on the devices, and take in what it found."""

import dataclasses
from typing import Any

import numpy as np

from jaxelm.engine.database import Database
from jaxelm.engine.database.nodes import Nodes
from jaxelm.engine.local import Local
from jaxelm.engine.local.descents import COMPILATION
from jaxelm.engine.runtime.rows import concatenate, take
from jaxelm.engine.runtime.sizes import power_of_two
from jaxelm.engine.sampling import harvest, intake, planning
from jaxelm.engine.sampling.benches import Benches, make_labels
from jaxelm.engine.sampling.census import Reweighting
from jaxelm.engine.sampling.habits import habits_for
from jaxelm.engine.sampling.planning import WangLandauState
from jaxelm.engine.sampling.scouts import Scouts
from jaxelm.engine.sampling.tables import Inverter, Tables, make_tables
from jaxelm.engine.sampling.tuning import Tuning
from jaxelm.engine.sampling.weights import Learner, make_ladder, middles
from jaxelm.engine.search import Coverage, Demand, Goal, Search, Wishes
from jaxelm.engine.search.continuous.multistart import Multistart, spares_chains
from jaxelm.kernels.bins import LEVELS, POOL, Ladder
from jaxelm.kernels.chains import GROUPS, JUMP, OWN, START, Place
from jaxelm.landscape.internal import Census

_SHORTEST_ROUND = 8
"""In sweeps. A round is also an eighth of the run so far."""
_LONGEST_ROUND, _MINIMA_PER_SWEEP = (64, 512), 32
"""Reach, in sweeps. The host's work on a round grows with the minima, so rounds may too."""
_FIRST_WORK = 300
"""Of one chain, in one dimension."""
_UNIFORM_STARTS = 0.25
"""The share of the chains that begin at a uniform point."""
_DRAINED = 2
"""A stretch of the ladder is drained when it lacks chains by this factor."""


class WangLandau(Search):
    """Chains that visit every (basin, level) bin about evenly."""

    goal = Goal.MINIMA
    thorough = True

    def __init__(self, database: Database, wishes: Wishes, rng: np.random.Generator) -> None:
        super().__init__(database, wishes, rng)
        self._layout = layout = self.program.layout
        self._float32 = self.program.float32
        self._habits = habits_for(self.local)
        self._inverter = Inverter(self.local.gaussian_dim)
        sweeps = power_of_two(database.max_minima / _MINIMA_PER_SWEEP, *_LONGEST_ROUND)
        self._most_turns = layout.sweep * sweeps
        self._benches = Benches(self.program, layout, self._most_turns, self._float32)
        self._tables: tuple[Nodes, Tables] | None = None
        self._state: WangLandauState | None = None
        self._earlier = (database.samples.census, database.samples.effort.steps)
        """The census from before these chains began, and its steps."""

    @classmethod
    def suits(cls, local: Local, wishes: Wishes) -> bool:
        """Every run has them."""
        return True

    @property
    def least(self) -> float:  # type: ignore[override]
        """Where `Multistart` stands in for them, they save up for their compiling; and where
        evaluations are dear, for their first sweeps."""
        if self._state is None and spares_chains(self.local, self.wishes):
            return _FIRST_WORK * self._layout.chains * self.local.geometry.dim**0.5
        waiting = self._state is None and Multistart.suits(self.local, self.wishes)
        return waiting * COMPILATION / self.program.hooks.cost

    @property
    def burnt_in(self) -> bool:
        """Whether errors of mass can be trusted to show what is left of their starts."""
        return self._earlier[0].burnt_in or self._has_forgotten_starts()

    @property
    def creeping(self) -> bool:
        """Whether they change level so slowly that they have not yet crossed the ladder."""
        if (state := self._state) is None:
            return False
        diffusion, steps = state.learner.diffusion, state.steps / self._layout.chains
        return bool(diffusion < 1 and diffusion * steps < LEVELS**2 / 4)

    def visits(self) -> tuple[np.ndarray, np.ndarray]:
        """The recent ones, and their target: by listed basin and then the pool, and by level."""
        if self._state is None:
            return np.zeros((1, LEVELS)), np.zeros((1, LEVELS))
        return self._state.learner.visits, self._state.learner.target

    def compile(self) -> None:
        """Begin to. That takes longest of all, and so can be done before any minimum is known."""
        state = self._blank(np.random.default_rng(0), make_ladder(0, 1, 1))
        ladder = state.learner.ladder
        tables = make_tables(self.database, self._habits, self._inverter, ladder, self._float32)
        labels = make_labels(np.zeros(0, int), tables.slot_of, np.zeros(0, int), tables.slots)
        self._benches.prepare(tables.rule, *self._plan(state, tables, 1, False), labels)

    def step(self, demand: Demand) -> bool:
        """Run one round, which grows with the run."""
        layout, budget, minima = self._layout, self.program.budget, self.database.minima
        if demand.steps < layout.turn:
            return False
        state = self._state = self._state or self._begin()
        tables = self._assign_slots(state)
        pace = state.pace or state.tuning.descent_length
        turns = max(_SHORTEST_ROUND * layout.sweep, state.steps // (8 * layout.turn))
        turns = min(turns, max(int(demand.work / (pace * layout.turn)), layout.sweep))
        turns = int(min(turns, self._most_turns, demand.steps / layout.turn))
        plan, scheme = self._plan(state, tables, turns, demand.blind)
        before, length = budget.work, state.tuning.descent_length
        tallies = self._benches.run(state.chains, tables.rule, plan, scheme, turns, length)
        found = harvest.read(tallies, layout.devices)

        known, steps = len(minima.nodes.x), int(found.flux.sum())
        minima.steps = self.database.samples.effort.steps + steps
        strays, sound = intake.identify(self.database, found)
        state.turns += turns
        state.pace = (budget.work - before) / max(steps, 1)
        intake.take_in(self.database, state, found, strays, known, tables, sound)
        if len(strays):
            self._assign_slots(state, np.append(strays, POOL)[found.stray_numbers])
        if steps:
            self._respread(state, found.flux.sum(axis=0))
        self._choose_fusing(state)
        return True

    def cover(self, coverage: Coverage) -> Coverage:
        """See `Search`."""
        return coverage._replace(hits=self._state.hits) if self._state else coverage

    def publish(self) -> None:
        """Chains that began afresh count beside the earlier ones, by their steps."""
        if (state := self._state) is None:
            return
        cells = state.census.census()
        cells = cells._replace(group=cells.group * self._has_forgotten_starts())
        self.database.samples.census = Census.of_runs([self._earlier, (cells, state.steps)])

    def tuning(self) -> dict[str, Any]:
        """With the chains on the host."""
        state = self._state
        state = state and dataclasses.replace(state, chains=self._benches.fetch(state.chains))
        return {"rng": self.rng, "_state": state, "_earlier": self._earlier}

    def resume(self, tuning: dict[str, Any]) -> None:
        """For another layout, the chains are dealt out anew, without their proposals."""
        super().resume(tuning)
        if (state := self._state) is None:
            return
        self._choose_fusing(state)
        if state.layout == self._layout:
            state.chains = self._benches.restore(state.chains)
            return
        places: Any = concatenate([c.place for c in (*state.chains.benches, state.chains.parked)])
        places = take(places, np.resize(state.rng.permutation(len(places.x)), self._layout.chains))
        state.layout = self._layout
        self._seat(state, places.x, places.energy, places.group, JUMP)  # So as to sight nothing.

    def _has_forgotten_starts(self) -> bool:
        steps = self._state.steps if self._state else 0
        return steps >= self._habits.burn_in * self._layout.chains

    def _begin(self) -> WangLandauState:
        """Chains spread from the top of the ladder to the bottoms of the pilot's basins."""
        program, rng, count, pilot = (
            self.program,
            self.rng,
            self._layout.chains,
            self.database.pilot,
        )
        assert pilot is not None
        state = self._blank(rng, self._ladder())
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

    def _choose_fusing(self, state: WangLandauState) -> None:
        layout, driver = self._layout, self.program.driver
        driver.fusing = driver.repays_fusing(state.ticks / layout.devices, layout.lanes)

    def _blank(self, rng: np.random.Generator, ladder: Ladder) -> WangLandauState:
        rise, proposals = middles(ladder) - ladder.base, len(self.program.hooks.proposals)
        nobody: Any = None
        return WangLandauState(
            rng=rng,
            layout=self._layout,
            chains=nobody,
            listed=np.zeros(0, int),
            learner=Learner.begin(ladder, self._habits.first_trend(rise / rise[-1])),
            tuning=Tuning.begin(ladder, self.local.rule, self.local.geometry.dim, OWN + proposals),
            scouts=Scouts.begin(proposals),
            census=Reweighting(self.database.max_energy, self._habits.bands, ladder),
            hits=np.zeros(0),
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
        state.chains = self._benches.seat(self.local.rule, place, kind)

    def _ladder(self) -> Ladder:
        database, pilot = self.database, self.database.pilot
        assert pilot is not None
        base, scale = database.minima.nodes.energy.min(), pilot.scale
        top = max(pilot.typical, base + scale / 4, base + 100 * self.local.window_at(base))
        if database.max_energy > base + self.local.window:
            top = min(top, database.max_energy)
        rounding = float(self.local.noise_at(base))
        width = max(self._habits.first_width(scale, top - base), rounding)
        return make_ladder(base, top, float(width))

    def _plan(
        self, state: WangLandauState, tables: Tables, turns: int, blind: bool
    ) -> tuple[Any, Any]:
        weights = planning.weights_of(state.learner, tables.slots)
        arguments = (state, self.database, self._habits, tables, weights)
        plan = planning.make_plan(*arguments, turns, self._most_turns, blind)
        return plan, planning.make_scheme(*arguments, turns)

    def _assign_slots(self, state: WangLandauState, strays: np.ndarray | None = None) -> Tables:
        """Give the lowest minima the slots, move the ladder under the best, and tell the chains.

        `strays` has the node for each row of the last round's tables of strays.
        """
        database, learner = self.database, state.learner
        nodes = database.minima.nodes
        if self._tables is None or self._tables[0] is not nodes:
            old = learner.ladder
            if nodes.energy.min() < old.base - old.width * old.growth:
                learner.move(self._ladder())
                state.tuning.move(old, learner.ladder)
            tables = make_tables(
                database, self._habits, self._inverter, learner.ladder, self._float32
            )
            index, anchors = self._benches.share((tables.known, tables.anchors))
            self._tables = (nodes, tables._replace(known=index, anchors=anchors))
        elif strays is None:
            return self._tables[1]
        tables = self._tables[1]
        former, state.listed = state.listed, database.listed()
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

    def _respread(self, state: WangLandauState, occupancy: np.ndarray) -> None:
        """If the chains have drained to one part of the ladder, resample them within groups.

        In many dimensions they would take far too long to diffuse back by themselves. Parked
        chains are left alone, so that no slow descent is dropped.
        """
        learner = state.learner
        if not (self.creeping and learner.need(occupancy).max() > _DRAINED):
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
