"""The chains on this process's devices. They stay there from the first round to the last."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxelm.engine.local.descents import Lanes
from jaxelm.engine.runtime import processes
from jaxelm.engine.runtime.budget import Spent
from jaxelm.engine.runtime.compiler import Code, with_rows
from jaxelm.engine.runtime.program import Program
from jaxelm.engine.runtime.rows import concatenate, padded, take
from jaxelm.engine.runtime.sizes import Layout
from jaxelm.kernels import chains, proposals, tallies
from jaxelm.kernels.bins import LEVELS, POOL
from jaxelm.kernels.chains import (
    ANYWHERE,
    JUMP,
    OWN,
    START,
    UNIFORM,
    WALK,
    Chains,
    Labels,
    Place,
    Proposal,
)
from jaxelm.kernels.descent import Descents, Rule
from jaxelm.kernels.lanes import Ends, Pace
from jaxelm.kernels.ledger import Shortlist
from jaxelm.kernels.proposals import Plan
from jaxelm.kernels.tallies import MOVE_COLUMNS, Scheme, Tallies

SAMPLES = 256
"""Visited points that each device keeps from a round."""
_CELLS_PER_SLOT, _CROSSINGS_PER_SLOT, _STRAYS = 64, 4, 4096
"""Room in a round's tables. A round ends early rather than overfill one."""
_POINT_ENTRIES = 2**20
"""Coordinates in a table of points, unless a turn needs more."""
_FULL = 0.75
"""The share of a hash table's rows beyond which it gets slow."""
_CALLS_UNWATCHED = 4
"""A turn that takes no more than so many calls' work is made without waiting for the device."""
_ENDLESS = np.int32(2**30)


@dataclasses.dataclass
class ChainState:
    """All chains. Every array is split among the devices along its first axis."""

    benches: list[Chains]
    """The first has the next turn."""
    parked: Chains
    lanes: Descents


class Capacity(NamedTuple):
    """Rows in each device's tables."""

    cells: int
    strays: int
    crossings: int


class Benches:
    """Runs the kernels of the chains."""

    def __init__(self, program: Program, layout: Layout, most_turns: int, float32: bool) -> None:
        self._program = program
        self._layout = layout
        self._most_turns = most_turns
        self._devices = layout.devices // jax.process_count()
        self._lanes = Lanes(program, self._devices, layout.rows, layout.lanes, float32)
        numbers = self._devices * jax.process_index() + np.arange(self._devices, dtype=np.uint32)
        self._streams = self._split(np.column_stack([numbers, 0 * numbers]).ravel())

    def seat(self, rule: Rule, place: Place, kind: int) -> ChainState:
        """Chains at some places, in order of device. Each begins by proposing its own place, which
        is sure to be accepted, so that the descent labels it."""
        layout, lanes = self._layout, self._lanes
        every = _unlabelled(place, kind)
        each = layout.chains // layout.devices
        own = (self._devices * jax.process_index() + np.arange(self._devices))[:, None] * each
        seats = own + np.arange(each)
        benches = np.split(seats[:, layout.lanes :], layout.benches, axis=1)
        parked = take(every, seats[:, : layout.lanes].ravel())
        # The parked chains' descents are queued, and fill the idle lanes in order.
        queue = place.x[seats[:, : layout.rows].ravel()]
        wanted = np.tile(np.arange(layout.rows) < layout.lanes, self._devices)
        pace = lanes.pace(rule, 1)._replace(ticks=np.int32(0))
        begun = lanes.prepare(rule)()(pace, queue, wanted, lanes.idle, lanes.begun)[0]
        benched = [take(every, rows.ravel()) for rows in benches]
        return ChainState(self._split(benched), self._split(parked), begun)

    def prepare(self, rule: Rule, plan: Plan, scheme: Scheme, labels: Labels) -> None:
        """Begin to compile for arguments of these shapes."""
        self._lanes.prepare(rule)
        self._compile_conclude(scheme)
        hooks = self._program.hooks
        for kind, own in [(JUMP, -1), (UNIFORM, -1), (START, -1), (OWN, 0)]:
            if {START: hooks.starts, OWN: hooks.proposals}.get(kind, True):
                self._proposer(plan, kind, own)
        for size in {self._layout.rows, self._layout.lanes}:
            self._compile_relabel(labels, self.capacity(len(scheme.weights.table) - 1), size)

    def capacity(self, slots: int) -> Capacity:
        """A table must hold what two turns can add, since its count is read one turn late."""
        rows, size = self._layout.rows, self._program.geometry.size
        steps = self._most_turns * rows
        points = _POINT_ENTRIES // size + 1
        return Capacity(
            cells=_power_above(max(16 * rows, min(4 * steps, _CELLS_PER_SLOT * slots))),
            strays=_power_above(max(4 * rows, min(2 * steps, _STRAYS, points))),
            crossings=_power_above(min(steps / 2, _CROSSINGS_PER_SLOT * slots, points)),
        )

    def run(
        self,
        state: ChainState,
        rule: Rule,
        plan: Plan,
        scheme: Scheme,
        turns: int,
        descent_length: float,
    ) -> Tallies:
        """Make some turns, or fewer if a table fills or the budget is spent.

        Returns the tallies of all devices of all processes, on the host.
        """
        arguments = (state, rule, plan, scheme, turns, descent_length)
        checksum = len(state.benches) + int(np.asarray(plan.seed)[0])
        with self._program.on_device():
            versions = processes.apart(
                lambda: self._run(*arguments), self._program.budget, checksum
            )
        return versions[0] if len(versions) == 1 else concatenate(versions)

    def _run(
        self,
        state: ChainState,
        rule: Rule,
        plan: Plan,
        scheme: Scheme,
        turns: int,
        descent_length: float,
    ) -> Tallies:
        budget, layout, lanes = self._program.budget, self._layout, self._lanes
        advance, conclude = lanes.prepare(rule)(), self._compile_conclude(scheme).ready()
        proposing = functools.cache(functools.partial(self._proposer, plan))
        moves = np.asarray(plan.turns)[1:, :2].tolist()
        capacity = self.capacity(len(scheme.weights.table) - 1)
        room = (
            _FULL * np.array([capacity.cells, capacity.strays]) - 2 * np.array([2, 1]) * layout.rows
        )
        pace = lanes.pace(rule, lanes.best_ticks(descent_length))
        watched = descent_length * layout.rows / layout.lanes > _CALLS_UNWATCHED * lanes.affordable
        if not (watched := watched or budget.counted):
            pace = pace._replace(looks=_ENDLESS)
        proposals = 2 * (1 + int(np.max(plan.gait.lengths))) * self._devices * layout.rows

        pace, plan, scheme = self.share((pace, plan, scheme))
        tallied = self._blank_tallies(capacity)
        earlier = None
        for move in moves[:turns]:
            bench = state.benches[0]
            try:
                descents, ends = self._work_off(advance, pace, bench, state.lanes, watched)
                budget.require(proposals)
            except Spent:  # It is as if these descents had never begun.
                break
            state.lanes = descents
            place, state.parked, tallied, counts = conclude(
                scheme, bench, state.parked, ends, tallied
            )
            with budget.overtime():
                proposed = proposing(*move)(plan, self._streams, counts, place)
            state.benches = [*state.benches[1:], proposed]
            # The host waits for the turn before, so that the devices never wait.
            if earlier is not None and np.any(np.asarray(earlier).reshape(-1, 4)[:, 2:] > room):
                break
            earlier = counts
        return self._fetch_tallies(tallied)

    def relabel(self, state: ChainState, labels: Labels, strays: np.ndarray) -> None:
        """Tell the chains their nodes and slots. `strays` has a node for each device's rows."""
        capacity = Capacity(0, len(strays) // self._layout.devices, 0)
        own = np.split(strays.astype(np.int32), jax.process_count())[jax.process_index()]
        sizes = (self._layout.rows, self._layout.lanes)
        codes = [self._compile_relabel(labels, capacity, size) for size in sizes]
        on_bench, on_parked = (code.ready() for code in codes)

        def relabelled(call: Callable[..., Any], old: Chains) -> Chains:
            node, slot, origin, target = call(
                labels, own, old.place.node, old.place.slot, old.origin, old.proposal.target
            )
            place = old.place._replace(node=node, slot=slot)
            return old._replace(
                place=place, proposal=old.proposal._replace(target=target), origin=origin
            )

        with self._program.on_device():
            labels, own = self.share(labels), self._split(own)
            state.benches = [relabelled(on_bench, bench) for bench in state.benches]
            state.parked = relabelled(on_parked, state.parked)

    def share(self, tree: Any) -> Any:
        """A copy on each device."""
        return self._program.place(tree, self._devices)

    def fetch(self, state: ChainState) -> ChainState:
        """The chains of all processes, on the host."""
        program = self._program
        with program.on_device():
            own = program.fetch((state.benches, state.parked, state.lanes))
        return ChainState(*concatenate(processes.meet(own, program.budget)))

    def restore(self, state: ChainState) -> ChainState:
        """The inverse of `fetch`."""

        def own(leaf: np.ndarray) -> np.ndarray:
            return np.split(leaf, jax.process_count())[jax.process_index()]

        return ChainState(
            *self._split(jax.tree.map(own, (state.benches, state.parked, state.lanes)))
        )

    def _split(self, tree: Any) -> Any:
        return self._program.place(tree, self._devices, split=True)

    def _work_off(
        self, advance: Callable[..., Any], pace: Pace, bench: Chains, lanes: Descents, watched: bool
    ) -> tuple[Descents, Ends]:
        """Queue a bench's descents."""
        progress = self._lanes.begun
        while True:
            lanes, progress, ends = advance(pace, bench.proposal.x, bench.wanted, lanes, progress)
            if not (watched and np.any(ends.pending)):
                return lanes, ends

    def _fetch_tallies(self, tallied: Tallies) -> Tallies:
        """The table of strays stays behind if it is empty."""
        strays = (tallied.stray_keys, tallied.strays)
        if jax.process_count() == 1 and not np.asarray(tallied.counts)[3::4].any():
            strays = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), strays)
        else:
            strays = self._program.fetch(strays)
        rest: Any = self._program.fetch(tallied._replace(stray_keys=None, strays=None))  # type: ignore[arg-type]
        return rest._replace(stray_keys=strays[0], strays=strays[1])

    def _blank_tallies(self, capacity: Capacity) -> Tallies:
        geometry = self._program.geometry
        kinds = OWN + len(self._program.hooks.proposals)

        def zeros(rows: int, *shape: int, dtype: Any = float) -> Any:
            return np.zeros((self._devices * rows, *shape), dtype)

        def shortlist(rows: int, points: tuple[int, ...], facts: int) -> Shortlist:
            table = zeros(rows, *points, geometry.size, dtype=geometry.dtype)
            return Shortlist(zeros(rows, dtype=np.uint64), table, zeros(rows, facts))

        return Tallies(
            keys=zeros(capacity.cells, dtype=np.uint64),
            sums=zeros(capacity.cells, 2),
            stray_keys=zeros(capacity.strays, dtype=np.uint64),
            strays=shortlist(capacity.strays, (), 2),
            crossings=shortlist(capacity.crossings, (2,), 4),
            moves=zeros(kinds * 2 * LEVELS, len(MOVE_COLUMNS), dtype=np.int64),
            flux=zeros(LEVELS**2, dtype=np.int32),
            samples=zeros(SAMPLES, geometry.size, dtype=geometry.dtype),
            sample_facts=zeros(SAMPLES, 2),
            counts=zeros(4, dtype=np.int32),
        )

    def _proposer(self, plan: Plan, kind: int, own: int) -> Callable[..., Chains]:
        counts = self._like(np.zeros(1, np.int32), 4)
        batch = (self._streams, counts, self._like(self._one().place, self._layout.rows))
        return proposer(self._program, plan, batch, self._devices, kind, own)

    def _compile_conclude(self, scheme: Scheme) -> Code:
        layout, one = self._layout, self._one()
        bench, parked = (self._like(one, size) for size in (layout.rows, layout.lanes))
        columns = self._like(one.place, layout.rows + layout.lanes)
        ends = Ends._make([*columns, *self._like([one.wanted, one.kind], 1)])
        blank = self._blank_tallies(self.capacity(len(scheme.weights.table) - 1))
        batch = (bench, parked, ends, blank)
        return self._program.compile(tallies.conclude, (scheme,), batch, self._devices, donate=True)

    def _one(self) -> Chains:
        whole = np.zeros(1, np.int32)
        point = self._program.reference[None]
        return _unlabelled(Place._make([point, np.zeros(1), whole, whole, whole]), 0)

    def _compile_relabel(self, labels: Labels, capacity: Capacity, size: int) -> Code:
        whole = np.zeros(1, np.int32)
        batch = (self._like(whole, capacity.strays), *self._like([whole] * 4, size))
        return self._program.compile(chains.relabel, (labels,), batch, self._devices)

    def _like(self, row: Any, size: int) -> Any:
        """The shapes of so many rows on each device."""
        return with_rows(row, self._devices * size)


def proposer(
    program: Program, plan: Plan, batch: Any, devices: int, kind: int, own: int
) -> Callable[..., Chains]:
    """Begin to compile a kind of move, which a proposal of the problem's `own` may make. It takes
    the plan and then a batch like this one: the streams, the tallies' counts, and the places."""
    if kind <= UNIFORM and program.geometry.discrete:
        code = program.compile(proposals.on_lattice, (plan,), batch, devices)
        rows = len(batch[-1].energy)
        steps = int(plan.gait.lengths[WALK] if kind == WALK else 1) * rows
        moved = (steps + rows, steps * program.hooks.move_share / 2)
        cost = (rows, rows / 2) if kind == UNIFORM else moved

        def propose(*arguments: Any) -> Chains:
            program.budget.add(*cost)
            return code.ready()(*arguments)

        return propose
    given = kind == START and program.hooks.starts
    leap = proposals.Own if own >= 0 else proposals.Start if given else proposals.Leap
    step = proposals.Walk if kind <= JUMP else leap
    ticks = int(plan.gait.lengths[kind]) if kind <= JUMP else leap.length
    fused = program.driver.fusing and kind <= JUMP
    drive = program.driver.prepare(step, (plan,), batch, devices, fused)
    return lambda plan, *batch: drive((plan,), batch, ticks)


def make_labels(roots: np.ndarray, slot_of: np.ndarray, former: np.ndarray, slots: int) -> Labels:
    """From each node's root and slot, and the node in each former slot."""
    size = _power_above(max(len(roots) + 1, 8 * slots))
    had_slot = padded(np.isin(roots, roots[former]), size)
    nodes = np.column_stack([padded(roots, size, POOL), padded(slot_of, size, slots), had_slot])
    targets = np.append(padded(slot_of[former], slots + 1, slots), ANYWHERE)
    return Labels._make([nodes.astype(np.int32), targets.astype(np.int32)])


def _unlabelled(place: Place, kind: int) -> Chains:
    zeros: Any = np.zeros(len(place.energy), np.int32)
    effort: Any = np.zeros((len(zeros), 3), np.int32)
    proposal = Proposal(place.x, place.energy, zeros + np.inf, zeros + ANYWHERE, effort)
    return Chains(place, proposal, zeros + kind, zeros + POOL, zeros, zeros == 0)


def _power_above(value: float) -> int:
    return 2 ** int(np.ceil(np.log2(max(value, 1))))
