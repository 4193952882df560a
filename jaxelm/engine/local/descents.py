"""Descents outside the chains. They go through the same lanes, and share their code."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxelm.engine.runtime import sizes
from jaxelm.engine.runtime.program import Program
from jaxelm.engine.runtime.rows import chunks, padded, put
from jaxelm.kernels import lanes as kernel
from jaxelm.kernels import slides
from jaxelm.kernels.descent import RUNNING, SKIPPED, Descents, Rule
from jaxelm.kernels.lbfgs import PAIRS
from jaxelm.kernels.newton import DENSE

_CALL = 2e7
"""Array elements that one call computes on a core, about. The clock is read between calls."""
_ACCELERATOR_CALL = 1e10
_KEEPING = 8
"""Calls are so many times longer if each must begin anew what an incremental problem keeps."""
COMPILATION = 1e9
"""Array elements that can be computed in the time that a kernel takes to compile."""
_NARROW = 6
"""How many times fewer lanes finish the last few descents."""
_LOOK, _LOOK_ELEMENTS = 0.5, 1e5
"""What a look at the queue costs: in ticks at most, and otherwise in array elements."""
_USUAL_LENGTH = 24
"""Of a descent, in evaluations."""
_TINY = 2e-3
"""Zoomed. Along a trajectory, steps are run together up to this length."""
_METRIC_COST, _METRIC_ENTRIES = 16, 2**17
"""A large metric has at most so many entries for each element that the energy computes, and in all.
A product takes them far faster."""
_MOST_TICKS = 32
_LEAST_CALLS = 50
STRAGGLERS = 1 / 8
"""Once only this share of some hasty descents go on, they get as long again as they have had."""
_STEPS = ((kernel.Descend, kernel.DescendInFloat32), (kernel.Iterate, kernel.IterateInFloat32))
"""By whether the problem has a descent of its own, and by whether it is in float32."""

Advance = Callable[..., tuple[Descents, kernel.Progress, kernel.Ends]]
"""Of the pace, and of what `kernels.lanes.Descend` begins from; and perhaps of the `ticks` that
it is known to need at most."""


class Ends(NamedTuple):
    """Where descents stopped, and why."""

    x: np.ndarray
    energy: np.ndarray
    status: np.ndarray


def _unbegun(x: np.ndarray) -> Ends:
    return Ends(x.copy(), np.full(len(x), np.inf), np.full(len(x), RUNNING))


def takes_metric(program: Program) -> bool:
    """Whether this problem's descent can. In a curved space no one metric serves every well."""
    geometry = program.geometry
    by_gradient = program.hooks.descent is None and not (geometry.discrete or geometry.curved)
    slight = geometry.dim**2 <= min(_METRIC_COST * program.hooks.cost, _METRIC_ENTRIES)
    return by_gradient and (geometry.dim <= DENSE or (slight and geometry.sides() is not None))


class Lanes:
    """The descent's kernel at one size, on some of this process's devices."""

    def __init__(
        self, program: Program, devices: int, rows: int, lanes: int, float32: bool = False
    ) -> None:
        self.program = program
        self.devices = devices
        self.rows = rows
        self.lanes = lanes
        by_moves = program.geometry.discrete and program.hooks.descent is None
        self._by_moves = by_moves
        self._kernel = slides.advance_in_float32 if float32 else slides.advance
        own = program.hooks.descent is not None or by_moves
        self._step = _STEPS[own][float32]
        idle = self._step.method(program.objective).blank(lanes)
        self._blanks = jax.tree.map(
            lambda leaf: np.concatenate([leaf] * devices), (idle, kernel.no_progress(rows, idle))
        )
        often = takes_metric(program) and program.geometry.dim >= PAIRS
        self._no_metric = np.zeros((often * program.geometry.dim,) * 2)
        """Where rules often have one, the same code serves those without."""
        elements = _CALL if sizes.on_cpu() else _ACCELERATOR_CALL
        self._look = min(_LOOK, _LOOK_ELEMENTS / (lanes * program.hooks.cost))
        if by_moves and program.hooks.incremental:  # A look copies all that is kept.
            elements *= _KEEPING
            self._look = _LOOK
        # Under a limit on the evaluations, little is lost with a call that is refused or cut short.
        tick = devices * lanes * (program.look[0] if by_moves else 1)
        ticks = min(
            elements / (lanes * program.hooks.cost), program.gradients / (_LEAST_CALLS * tick)
        )
        self.affordable = max(1, int(ticks))
        """The ticks that make one call."""

    @functools.cached_property
    def idle(self) -> Descents:
        """Lanes with nothing to do."""
        return self.program.place(self._blanks[0], self.devices, split=True)

    @functools.cached_property
    def begun(self) -> kernel.Progress:
        """The progress through a new queue."""
        return self.program.place(self._blanks[1], self.devices, split=True)

    def best_ticks(self, length: float) -> float:
        """Between looks, for descents of this many evaluations. It balances the cost of looking
        against that of the lanes that wait for a look."""
        return round(np.sqrt(2 * length * self._look))

    def pace(self, rule: Rule, ticks: float, drain: bool = False) -> kernel.Pace:
        """With about so many ticks between looks, and as many looks as one call affords."""
        ticks = int(min(max(ticks, 1), self.affordable))
        looks = min(self.affordable // ticks, 2**30)
        if not rule.metric.size:
            rule = rule._replace(metric=self._no_metric)
        return kernel.Pace(rule, np.int32(ticks), np.int32(looks), np.bool_(drain))

    def prepare(self, rule: Rule) -> Callable[[], Advance]:
        """Begin to compile. Returns what waits for that."""
        program, geometry = self.program, self.program.geometry
        size = self.devices * self.rows
        queue = (np.empty((size, geometry.size), geometry.dtype), np.empty(size, bool))
        arguments = ((self.pace(rule, 1),), (*queue, *self._blanks), self.devices)
        if self._by_moves:
            code = program.compile(self._kernel, *arguments)
            return lambda: functools.partial(self._slide, code.ready())
        drive = program.driver.prepare(self._step, *arguments, fused=program.driver.fusing)

        def ready() -> Advance:
            drive.wait()
            return lambda pace, *batch, ticks=None: drive((pace,), batch, ticks)

        return ready

    def dealt(self, array: np.ndarray, fill: Any) -> np.ndarray:
        """Up to a queue's rows, dealt out to the devices in turn."""
        full = padded(array, self.devices * self.rows, fill)
        return full.reshape(self.rows, self.devices, -1).swapaxes(0, 1).reshape(full.shape)

    def _slide(
        self, call: Advance, pace: kernel.Pace, *batch: Any, ticks: int | None = None
    ) -> Any:
        """Every lane is evaluated in each tick of a discrete descent."""
        budget, (evaluations, work) = self.program.budget, self.program.look
        budget.require(self.affordable * self.devices * self.lanes * evaluations)
        before, result = np.asarray(batch[-1].ticks), call(pace, *batch)
        rows = self.lanes * int(np.sum(np.asarray(result[1].ticks) - before))
        budget.add(rows * evaluations, rows * work)
        return result


class Descender:
    """Batches of descents, of any length."""

    def __init__(self, program: Program) -> None:
        self._program = program
        layout, usual = program.layout, program.lay_out(None, 0)
        most = max(2 * usual.lanes, program.batches.chains // 2)
        if not (usual.lanes / 2 <= layout.lanes <= most):
            layout = usual
        self._usual = Lanes(
            program, layout.devices // jax.process_count(), layout.rows, layout.lanes
        )
        self._others: dict[int, Lanes] = {}

    def prepare(self, rule: Rule, count: int) -> None:
        """Begin to compile, for so many descents."""
        self._lanes_for(count).prepare(rule)

    def descend(self, rule: Rule, x: np.ndarray, hasty: bool = False) -> Ends:
        """Descend from every point. If `hasty`, the slowest may be left running."""

        def descended(x: np.ndarray) -> Ends:
            ends = _unbegun(x)
            for _ in self.working(rule, ends, hasty):
                pass
            return ends

        return self._program.divided(descended, x, self._usual.lanes)

    def working(self, rule: Rule, ends: Ends, hasty: bool = False) -> Iterator[None]:
        """Descend from `ends.x`, and write into `ends` where each stands after every call."""
        queue = _Queue(self._lanes_for(len(ends.x)), rule)
        starts, numbers = ends.x.copy(), np.arange(len(ends.x))

        @functools.cache
        def pace(lanes: Lanes, drain: bool) -> kernel.Pace:
            ticks = lanes.best_ticks(_USUAL_LENGTH)
            return self._program.place(lanes.pace(rule, ticks, drain), lanes.devices)

        for rows in chunks(len(starts), queue.capacity):
            queue.feed(starts[rows], numbers[rows])
            last = rows.stop >= len(starts)
            patience = 1
            while queue.pending and patience:
                owners, reached = queue.call(pace(queue.lanes, last))
                put(ends, owners, reached)
                yield
                running, draining = reached.status == RUNNING, last and queue.emptied
                few = draining and running.sum() <= STRAGGLERS * len(starts)
                leading = reached.energy[running].min(initial=np.inf) <= ends.energy.min()
                patience += -1 if hasty and few and not leading else 1
                if draining and queue.pending:
                    queue = queue.moved_to(self._lanes_for(int(running.sum())))

    def trajectories(
        self, rule: Rule, x: np.ndarray, stride: int = 1
    ) -> tuple[np.ndarray, np.ndarray, Ends]:
        """The points of each descent from its start, so many steps apart; whose each point is; and
        the ends."""
        geometry = self._program.geometry
        owners, points, ends = [np.arange(len(x))], [x], _unbegun(x)
        lanes = self._lanes_for(len(x))

        @functools.cache
        def one_look(ticks: int) -> kernel.Pace:
            pace = lanes.pace(rule, ticks, drain=True)._replace(looks=np.int32(1))
            return self._program.place(pace, lanes.devices)

        for rows in chunks(len(x), lanes.devices * lanes.lanes):
            queue = _Queue(lanes, rule)
            queue.feed(x[rows], owners[0][rows])
            ticks = stride
            while queue.pending:
                numbers, reached = queue.call(one_look(ticks), min(ticks, lanes.affordable))
                strides = geometry.length(reached.x - ends.x[numbers])
                put(ends, numbers, reached)
                owners.append(numbers[strides > 0])
                points.append(reached.x[strides > 0])
                if not geometry.discrete:
                    wanted = _TINY * rule.zoom * ticks / (strides.max() + 1e-300)
                    ticks = int(min(max(wanted, stride), 2 * ticks, _MOST_TICKS))
        owner = np.concatenate(owners)
        order = np.argsort(owner, kind="stable")
        return np.concatenate(points)[order], owner[order], ends

    def _lanes_for(self, count: int) -> Lanes:
        """Few lanes for few descents, once idle lanes have wasted what compiling them costs; and on
        an accelerator, many for many."""
        program, usual = self._program, self._usual
        few = usual.lanes // _NARROW
        repaid = program.meter.wasted >= COMPILATION or (
            usual.lanes > program.width and program.evaluator.slight
        )
        narrow = 0 < count <= 2 * few and repaid and sizes.on_cpu()
        size = few if narrow else program.batches.suiting(usual.lanes, count // usual.devices)
        if size != usual.lanes and size not in self._others:
            self._others[size] = Lanes(program, 1 if narrow else usual.devices, size, size)
        return self._others.get(size, usual)


class _Queue:
    """Numbered descents on their way through some lanes."""

    def __init__(self, lanes: Lanes, rule: Rule) -> None:
        self.lanes = lanes
        self.capacity = lanes.devices * lanes.rows
        self.pending = False
        self.emptied = False
        """Whether every row has been taken."""
        self._rule = rule
        self._advance = lanes.prepare(rule)()
        self._state = lanes.idle
        self._in_lanes = np.full((lanes.devices, lanes.lanes), -1)

    def feed(self, x: np.ndarray, numbers: np.ndarray) -> None:
        """Begin a new queue. The lanes go on with what they have."""
        lanes = self.lanes
        numbers = lanes.dealt(numbers, -1)
        self._queue = lanes.program.place((lanes.dealt(x, x[0]), numbers >= 0), lanes.devices, True)
        self._filler = x[:1]
        self._numbers = np.hstack([numbers.reshape(lanes.devices, -1), self._in_lanes])
        self._progress = lanes.begun
        self._ticks = 0
        self.pending = True

    def call(self, pace: kernel.Pace, ticks: int | None = None) -> tuple[np.ndarray, Ends]:
        """Work on. Returns the numbers of the descents that have begun, and where they stand."""
        lanes, program = self.lanes, self.lanes.program
        program.budget.check()
        with program.on_device():
            result = self._advance(pace, *self._queue, self._state, self._progress, ticks=ticks)
            self._state, self._progress, on_device = result
            ends = program.fetch(on_device)
        numbers = np.take_along_axis(self._numbers, ends.source.reshape(lanes.devices, -1), axis=1)
        self._in_lanes = numbers[:, lanes.rows :]
        numbers = numbers.ravel()
        begun = np.flatnonzero((numbers >= 0) & (ends.status != SKIPPED))
        self.pending = bool(ends.pending.any())
        self.emptied = len(begun) == np.sum(numbers >= 0)

        spent = (int(ends.ticks.sum()) - self._ticks) * lanes.lanes
        self._ticks = int(ends.ticks.sum())
        if np.sum(ends.status == RUNNING) <= lanes.lanes // 4:
            program.meter.wasted += spent * program.hooks.cost
        return numbers[begun], Ends(ends.x[begun], ends.energy[begun], ends.status[begun])

    def moved_to(self, lanes: Lanes) -> "_Queue":
        """The descents that still run, in fewer lanes if they fit."""
        old = self.lanes
        if lanes.lanes >= old.lanes:
            return self
        state = jax.tree.map(
            lambda leaf: np.concatenate(np.split(leaf, old.devices), axis=-1),
            old.program.fetch(self._state),
        )
        if np.sum(state.status == RUNNING) > lanes.lanes:
            return self
        kept = np.argsort(state.status != RUNNING, kind="stable")[: lanes.lanes]
        queue = _Queue(lanes, self._rule)
        queue._state = jax.tree.map(lambda leaf: leaf[..., kept], state)
        queue._in_lanes = self._in_lanes.ravel()[None, kept]
        queue.feed(self._filler, np.array([-1]))
        return queue
