"""Rounds of the chains: plan one, run it on the device, and take in what it found."""

from typing import Any

import numpy as np

from jaxelm.engine import tables
from jaxelm.engine.budget import Budget
from jaxelm.engine.descents import Ends, begin, descend
from jaxelm.engine.device import take
from jaxelm.engine.hardware import Teams, power_of_two
from jaxelm.engine.leads import Leads
from jaxelm.engine.pilot import Pilot
from jaxelm.engine.registry import Registry
from jaxelm.engine.rounds import Rounds
from jaxelm.engine.scouts import Scouts
from jaxelm.engine.settings import Settings
from jaxelm.engine.tally import GROUPS, Tally
from jaxelm.engine.weights import Learner, make_ladder
from jaxelm.kernels import moves
from jaxelm.kernels.bins import LEVELS, Ladder
from jaxelm.kernels.descent import SKIPPED
from jaxelm.kernels.moves import ANYWHERE, Gait, Proposal
from jaxelm.kernels.wang_landau import Chains, Draws, Plan, Plan32, Steps
from jaxelm.landscape._census import POOL

_WITNESSED = 4


class Sampler:
    """The chains, their shared weights, and the slots that tie both to the registry."""

    saved = (
        *("rng", "listed", "chains", "node", "_tables", "_slot_of", "_anchored", "_turn"),
        *("_descent_length", "_success", "_hop_success"),
    )

    def __init__(self, registry: Registry, pilot: Pilot, settings: Settings, teams: Teams) -> None:
        self.registry, self.device, self.pilot = registry, registry.device, pilot
        self.max_minima = settings.listed(self.device.space)
        self.max_energy, self._float32 = settings.max_energy, settings.precision == "float32"
        self.rng, self.lanes = np.random.default_rng(settings.seed), teams.number * teams.lanes
        # The host's work on a round grows with the minima, so rounds may then be longer.
        longest = power_of_two(self.max_minima / 32, 64, 512)
        self.rows = power_of_two(2**21 / (self.lanes * self.device.space._size), 4, longest)
        self.rounds, self.scouts = Rounds(self.device, teams), Scouts(registry)
        self.listed = np.zeros(0, int)
        """The node in each slot."""
        self.learner = Learner(self._ladder(), self.device.space, min(self.max_minima, 2048))
        self.tally = Tally(self.max_energy, self.device.space._discrete)
        self._tables: Any = ()
        self._slot_of, self._anchored, self._descent_length = self.listed, False, 24.0
        self._success = np.ones(moves.OWN + len(self.device.hooks.proposals))
        self._turn, self._hop_success = np.zeros(teams.number, np.int64), 0.2
        self.chains, self.node = self._first_chains(), np.full(2 * self.lanes, POOL)
        """The chains, and the basin that each is in."""

    def _first_chains(self) -> Chains:
        """Chains spread from the top of the ladder to the bottoms of the pilot's basins.

        Each begins with a proposal that is sure to be accepted, so its descent labels it.
        """
        device, pilot, count = self.device, self.pilot, 2 * self.lanes
        rows = self.rng.integers(len(pilot.starts), size=count)
        high, share = self.rng.random((2, count, 1))
        low, start = pilot.ends.x[rows], pilot.starts[rows]
        inner = low if device.space._discrete else low + 0.02**share * (start - low)
        x = device.space._wrap(np.where(high < 0.25, device.draw(self.rng, count)[0], inner))
        x = np.where(np.isfinite(device.evaluate(x))[:, None], x, start)
        energy, zeros = device.evaluate(x), np.zeros(count, int)
        first = Proposal(x, energy, zeros + np.inf, zeros + ANYWHERE, zeros + 0.0, zeros)
        descents = begin(device, pilot.rule, x)
        return Chains(x, energy, zeros, zeros + moves.START, zeros + POOL, first, descents)

    def rehearse(self) -> None:
        """Begin compiling a round. It leaves this sampler unfit for real ones."""
        self._assign_slots()
        self.rounds.rehearse(*self._plan(0), self.chains)

    def round(self, batches_left: int, budget: Budget) -> Leads:
        """Run one round, which grows with the run, and return its crossings between basins."""
        self._assign_slots()
        served = min(batches_left, self.rows, max(8, self.tally.steps // (8 * self.lanes)))
        plan, draws = self._plan(served)
        self.chains, clock, steps = self.rounds.run(
            plan, draws, self.chains, self._turn, served, budget
        )
        self._turn, ticks = clock.turn, int(clock.ticks.sum()) * self.rounds.teams.lanes
        return self._absorb(steps, ticks, plan.gait.lengths, budget)

    def listable(self) -> np.ndarray:
        """The minima that the map lists, from the lowest up."""
        ranked = self.registry.ranked[: self.max_minima]
        return ranked[self.registry.nodes.energy[ranked] <= self.max_energy]

    def creeping(self) -> bool:
        """Whether the chains change level so slowly that they have not yet crossed the ladder."""
        diffusion, steps = self.learner.diffusion, self.tally.steps / (2 * self.lanes)
        return bool(diffusion < 1 and diffusion * steps < LEVELS**2 / 4)

    def _lowest(self) -> float:
        energies = self.registry.nodes.energy
        return energies.min() if len(energies) else 0.0

    def _ladder(self) -> Ladder:
        base, scale = self._lowest(), self.pilot.scale
        top = max(min(self.pilot.typical, base + 1e4 * scale), base + scale / 4)
        if self.max_energy > base + self.registry.window:
            top = min(top, self.max_energy)
        # In a smooth well, thermal energy grows with the dimension. On a lattice there are gaps.
        smooth = min(scale * self.device.space._dim / 200, (top - base) / LEVELS)
        width = scale / 2 if self.device.space._discrete else smooth
        return make_ladder(base, top, width)

    def _assign_slots(self) -> None:
        """Give the lowest minima the slots, in order, and move the ladder under the best."""
        learner, registry = self.learner, self.registry
        moved = self._lowest() < learner.ladder.base - learner.ladder.width * learner.ladder.growth
        if moved:
            learner.move(self._ladder())
        if not moved and self._tables and len(self._slot_of) == len(registry.nodes.x) + 1:
            return
        former, listed, slots = self.listed, self.listable(), len(learner.table) - 1
        while slots < len(listed):
            slots = min(2 * slots, self.max_minima)
        slot_of = np.full(len(registry.nodes.x) + 1, slots)
        slot_of[listed] = np.arange(len(listed))
        self._slot_of = np.append(slot_of[registry.nodes.root], slots)
        source = np.full(slots + 1, -1)
        source[slot_of[former]] = np.arange(len(former))
        source[-1] = len(learner.table) - 1
        renumber = np.full(len(learner.table) + 1, slots)
        renumber[: len(former)], renumber[ANYWHERE] = self._slot_of[former], ANYWHERE
        learner.reassign(source)
        proposal = self.chains.proposal._replace(
            target=renumber[np.asarray(self.chains.proposal.target)]
        )
        self.listed, self.node = listed, registry.roots(self.node)
        self.chains = self.chains._replace(slot=self._slot_of[self.node], proposal=proposal)
        index = tables.make_index(registry, self._slot_of, slots)
        anchors = tables.make_anchors(registry, listed, slots, learner.ladder)
        self._tables, self._anchored = (index, anchors), anchors.cumulative[-1] > 0

    def _plan(self, served: int) -> tuple[Plan, Draws]:
        # Jumps and the problem's own moves are used as far as they keep being accepted.
        chances = 0.2 * np.clip(self._success / 0.1, 0.5, 1)
        chances[[moves.WALK, moves.JUMP, moves.UNIFORM]] = 0.3, 0.25, 0.15
        discrete, (index, anchors) = self.device.space._discrete, self._tables
        chances[[moves.ORBIT, moves.JUMP]] *= [self._anchored and not discrete, self._anchored]
        chances[moves.START] = 0.15 * (self.device.hooks.starts is not None)
        chances[moves.KICK] = self._need_for_kicks()
        kinds = self.rng.choice(len(chances), self.rows, p=chances / chances.sum())
        walk = np.clip(self._descent_length * (2 if discrete else 0.25), 4, 24)
        hop = 1 if discrete else np.clip(0.5 / self._hop_success, 1, walk)
        gait = Gait(np.array([walk, walk, hop], int), self.learner.log_strides)
        ticks = np.int64(np.clip(self._descent_length / 6, 1, 32))
        seed, rule = self.rng.integers(2**32, size=2, dtype=np.uint32), self.registry.rule
        if self._float32:
            rule, index = tables.loosened(self.registry, index)
        own, kicks = np.maximum(kinds - moves.OWN, -1), kinds == moves.KICK
        own[kicks] = self.scouts.choose_proposals(self.rng, int(kicks.sum()))
        plan = (rule, self.learner.weights, index, anchors, gait, ticks, kinds, own, seed)
        return (Plan32 if self._float32 else Plan)(*plan), self._draws(kinds[:served], own)

    def _need_for_kicks(self) -> float:
        """High while some minima have been met so seldom that others may be missing."""
        if self.device.space._discrete or not len(self.listed):
            return 0.0
        return (
            0.05
            if self._witnesses(self.listed).min() >= _WITNESSED
            else float(np.clip(0.5 * self.scouts.advantage() ** 2, 0.1, 3.0))
        )

    def _witnesses(self, nodes: np.ndarray) -> np.ndarray:
        counts = self.tally.sighted.sum(axis=1)
        return np.append(counts, 0)[np.minimum(nodes, len(counts))]

    def _draws(self, kinds: np.ndarray, own: np.ndarray) -> Draws:
        space, teams = self.device.space, self.rounds.teams
        fresh = np.zeros((self.rows, self.lanes, space._size), space._dtype)
        origins = np.full(fresh.shape[:2], POOL)
        imaged = np.isin(kinds, [moves.ORBIT, moves.JUMP]) & (
            self.device.hooks.symmetry is not None
        )
        rows = np.flatnonzero(imaged | (kinds == moves.UNIFORM) | (kinds == moves.START))
        drawn = self.device.draw(self.rng, len(rows) * self.lanes)
        uniform, starts = (x.reshape(fresh[rows].shape) for x in drawn)
        fresh[rows] = np.where(kinds[rows, None, None] == moves.START, starts, uniform)
        if len(rows := np.flatnonzero(kinds == moves.KICK)):
            x, nodes = self.scouts.draw(
                self.rng, self.listed, self._witnesses(self.listed), own[rows].repeat(self.lanes)
            )
            fresh[rows], origins[rows] = x.reshape(fresh[rows].shape), nodes.reshape(len(rows), -1)
        parts = (
            a.reshape(self.rows, *teams, *a.shape[2:]).swapaxes(0, 1) for a in (fresh, origins)
        )
        return Draws._make(
            [*parts, self.rng.integers(2**32, size=(teams.number, 2), dtype=np.uint32)]
        )

    def _absorb(self, steps: Steps, ticks: int, lengths: np.ndarray, budget: Budget) -> Leads:
        self.registry.steps = self.tally.steps + len(steps.chain)
        left, reached = self._label(steps, budget)
        if len(left):
            self._learn(steps, left, reached)
        useful, descents = int(steps.evaluations.sum()), int(np.sum(steps.status != SKIPPED))
        proposing = int(np.append(lengths, 1)[np.minimum(steps.kind, moves.JUMP + 1)].sum())
        nonfinite = int(steps.proposal.nonfinite.sum())
        self.tally.spend(descents, useful + proposing, ticks + proposing, nonfinite)
        self._descent_length = (useful + self._descent_length) / (descents + 1)

        local = (steps.kind <= moves.ORBIT) | (steps.kind >= moves.OWN)
        rows = np.flatnonzero(local & (np.minimum(left, reached) != POOL) & (left != reached))
        a, b = steps.x[rows], steps.proposal.x[rows]
        segments = np.stack([a, self.device.align(b, a)], axis=1)
        top = np.maximum(steps.energy, steps.proposal.energy)[rows]
        return Leads(
            np.column_stack([left, reached])[rows], segments, top, 1 + steps.chain[rows] % 2
        )

    def _label(self, steps: Steps, budget: Budget) -> tuple[np.ndarray, np.ndarray]:
        """The basin that each step started in, and the one that its proposal lay in."""
        spare = len(self.learner.table) - len(self.listed)
        reached = np.append(self.listed, np.full(spare, POOL))[steps.end_slot]
        reached[steps.status == SKIPPED] = POOL
        unsure = np.flatnonzero((steps.status != SKIPPED) & (reached == POOL))
        ends = Ends(steps.end[unsure], steps.end_energy[unsure], steps.status[unsure])
        if self._float32:
            ends = descend(self.device, self.registry.rule, ends.x, budget)
        reached[unsure] = self.registry.identify(ends, budget)
        left = np.empty_like(reached)
        for batch in np.arange(len(left)).reshape(-1, self.lanes):
            left[batch], taken = self.node[steps.chain[batch]], batch[steps.accepted[batch]]
            self.node[steps.chain[taken]] = reached[taken]
        return self.registry.roots(left), self.registry.roots(reached)

    def _learn(self, steps: Steps, left: np.ndarray, reached: np.ndarray) -> None:
        learner, tally, proposal = self.learner, self.tally, steps.proposal
        group, accepted = steps.chain % GROUPS, steps.accepted
        energy = np.where(accepted, proposal.energy, steps.energy)
        slot = np.where(accepted, steps.end_slot, steps.slot)
        tally.count(learner.weights, group, np.where(accepted, reached, left), slot, energy)
        drawn = (steps.kind == moves.UNIFORM) & (steps.status != SKIPPED)
        tally.count_uniform(reached[drawn], proposal.energy[drawn])
        independent = (steps.kind == moves.UNIFORM) | (steps.kind == moves.START)
        kicked = steps.kind == moves.KICK
        moved = reached != np.where(kicked, self.scouts.origins(steps.origin), left)
        blind = (reached != POOL) & (steps.kind != moves.JUMP) & (independent | moved)
        self._value_finds(steps, np.where(blind, reached, POOL))
        tally.sight(group[blind], reached[blind], len(self.registry.nodes.x))
        before, walked = learner.ladder.level(steps.energy), steps.kind <= moves.ORBIT
        mobility = learner.mobility()
        mobile = (mobility >= min(1, np.median(mobility)))[before]
        tally.keep_points(steps.x[mobile], group[mobile], self.rng)

        learner.learn(before, learner.ladder.level(energy), slot, accepted & ~walked)
        orbited = (steps.kind == moves.ORBIT) & (proposal.target != ANYWHERE)
        rows = orbited | (steps.kind == moves.WALK)
        learner.tune_strides(orbited[rows], before[rows], proposal.success[rows])
        tried, taken = (np.bincount(steps.kind, w, len(self._success)) for w in (None, accepted))
        self._success = (taken + 50 * self._success) / (tried + 50)
        hops = proposal.success[(steps.kind == moves.JUMP) & (proposal.target != ANYWHERE)]
        self._hop_success = (hops.sum() + 50 * self._hop_success + 0.01) / (len(hops) + 50)
        self._respread()

    def _value_finds(self, steps: Steps, found: np.ndarray) -> None:
        """A find is worth more the lower it lies, and nothing once enough groups have met it."""
        listed, worth = self.listable(), np.zeros(len(self.registry.nodes.x) + 1)
        worth[listed] = (self._witnesses(listed) < _WITNESSED) / (
            1 + np.arange(len(listed)) / 10
        ) ** 0.3
        descended = steps.status != SKIPPED
        self.scouts.learn(steps.origin[descended], worth[found[descended]])

    def _respread(self) -> None:
        """If the chains have drained to one part of the ladder, resample them within groups.

        In many dimensions they would take far too long to diffuse back by themselves.
        """
        if not (self.creeping() and self.learner.drained()):
            return
        level = self.learner.ladder.level(np.asarray(self.chains.energy))
        source = np.arange(len(level))
        for group in range(min(GROUPS, len(level))):
            members = source[group::GROUPS][np.argsort(level[group::GROUPS], kind="stable")]
            need = self.learner.need(np.bincount(level[members], minlength=LEVELS))
            edges = np.cumsum(np.sqrt(need[level[members]]))
            marks = (self.rng.random() + np.arange(len(members))) / len(members) * edges[-1]
            source[group::GROUPS] = members[np.searchsorted(edges, marks)]
        self.chains, self.node = take((self.chains, self.node), source)
