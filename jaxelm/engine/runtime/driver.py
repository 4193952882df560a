"""Runs every step: it alternates the step's code with the evaluator's, and asks the budget.

A tick is then two calls. Where that would waste more than compiling costs, and on an accelerator,
the two are fused into one loop. That changes the rounding, so the clock never decides it.
"""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxelm.compat.fences import Fence
from jaxelm.engine.runtime import sizes
from jaxelm.engine.runtime.compiler import Call, Code, Compiler, abstract, with_rows
from jaxelm.engine.runtime.evaluator import Evaluator, Parcel, blank, parcels
from jaxelm.engine.runtime.library import shapes_of
from jaxelm.kernels.objective import Domain, Objective
from jaxelm.kernels.queries import SLOPES
from jaxelm.kernels.steps import Question, Step

_CALL = 2e7
"""Array elements that one call computes on a core, about. The clock is read between calls."""
_LONG_RUN = 5000
"""Ticks whose two calls waste about as much as compiling them into one loop takes."""
_SMALL_TICK = 1e6
"""Array elements. Beside more, the cost of those calls does not show."""
_ACCELERATOR_TICKS = 8
"""In one call. A loop of any other than a fixed length would wait for the host at each turn."""
_LEAST_TICK = 1 / 4
"""The work of a tick that wants few rows, as a share of a full one's."""
_UNREAD = itertools.repeat(1.0)
"""In place of the counts of wanted rows. Each parcel is then evaluated as it stands."""


class Turn(NamedTuple):
    """What a step's code returns. Every array has a leading axis for the devices."""

    state: list[Any]
    """Its leaves, and None for each that is as it was."""
    flags: Any
    """Whether it is pending; the evaluations and the work that it has asked for so far; and for
    each parcel, how many rows it wants, and its extent."""
    parcels: Any = ()
    """For each question, its rows in the sizes that the evaluator takes."""


class Driver:
    """For the steps of one problem."""

    def __init__(self, compiler: Compiler, evaluator: Evaluator) -> None:
        self.compiler = compiler
        self.evaluator = evaluator
        self.fusing = self.repays_fusing(0, evaluator.capacity(SLOPES))
        """Whether the chains' steps, and so all descents, are fused by now."""
        self._drives: dict[Any, Drive] = {}

    def prepare(
        self, step: type[Step], shared: Any, batch: Any, devices: int = 1, fused: bool = False
    ) -> "Drive":
        """Begin to compile for arguments like these."""
        budget = self.compiler.budget  # A loop cannot stop at a limit on the evaluations.
        fused = (fused or not sizes.on_cpu()) and not (budget.counted or budget.metered)
        key = (step, shapes_of((shared, batch)), devices, fused, self.evaluator.block)
        if key not in self._drives:
            self._drives[key] = Drive(self, step, abstract((shared, batch)), devices, fused)
        return self._drives[key]

    def repays_fusing(self, ticks: float, lanes: int) -> bool:
        """For a step that has made so many ticks so far, in so many lanes."""
        # Python makes one call at a time, so on several devices those would hold up every core.
        crowded = self.compiler.devices > 1 and not self.evaluator.slight
        return (crowded or ticks >= _LONG_RUN) and lanes * self.compiler.hooks.cost < _SMALL_TICK

    def forget(self) -> None:
        """After the compiler's operands or traces have changed."""
        self._drives = {}


class Drive:
    """One step's code for one shape of arguments."""

    def __init__(
        self, driver: Driver, step: type[Step], arguments: Any, devices: int, fused: bool
    ) -> None:
        self._compiler, self._evaluator = compiler, evaluator = driver.compiler, driver.evaluator
        self._step, self._devices, self._fused = step, devices, fused
        self._shared, self._batch = arguments
        self._capacities = tuple(map(evaluator.capacity, step.queries))
        self._dear = max(self._capacities) * compiler.hooks.cost > _CALL and not fused
        eager = not sizes.on_cpu() if fused else evaluator.slight
        self._eager = eager and not compiler.budget.counted
        """Whether the next tick is on its way while this one's flags are read."""
        name = (f"{step.__module__}.{step.__qualname__}", shapes_of(arguments), fused)

        def obtain(call: Callable[[], Call], blind: bool, *more: Any) -> Code:
            return compiler.obtain((*name, call.__name__, *more), call, devices, blind)

        self._codes = (
            obtain(self._start, True, self._capacities),
            obtain(self._loop, False) if fused else obtain(self._tick, True, self._capacities),
            obtain(self._end, True),
        )
        self._answering: list[Any] = [None] * len(step.queries)

    def wait(self) -> None:
        """Until the step's own code is there."""
        for code in self._codes:
            code.ready()

    def __call__(self, shared: Any, batch: Any, ticks: int | None = None) -> Any:
        """The step's result, on the devices. `shared` should be there already.

        If it is known to need just so many `ticks`, the host may wait for none but the last.
        """
        start, advance, end = (code.ready() for code in self._codes)
        budget, paid = self._compiler.budget, (0.0, 0.0)
        budget.check()
        turn = start(shared, batch)
        if ticks is not None and self._eager and not self._fused:
            for _ in range(ticks):
                turn = self._advanced(advance, shared, turn, _UNREAD)
            result = end(shared, turn.state)
            budget.add(*np.asarray(turn.flags)[:, 1:3].sum(axis=0).tolist())
            return result
        while True:
            ahead = self._advanced(advance, shared, turn, _UNREAD) if self._eager else None
            flags = list(zip(*np.asarray(turn.flags).tolist(), strict=True))
            (pending, _, _, *counts), asked = map(max, flags), (sum(flags[1]), sum(flags[2]))
            due, paid = (asked[0] - paid[0], asked[1] - paid[1]), asked
            if not pending:
                budget.add(*due)
                return end(shared, turn.state)
            budget.spend(*due)
            turn = ahead or self._advanced(advance, shared, turn, iter(counts))

    def _advanced(
        self, advance: Callable[..., Turn], shared: Any, turn: Turn, counts: Iterator[float]
    ) -> Turn:
        answers = [
            [self._answer(k, parcel, next(counts), next(counts)) for parcel in part]
            for k, part in enumerate(turn.parcels)
        ]
        new = advance(shared, turn.state, turn.flags, answers)
        state = [a if b is None else b for a, b in zip(turn.state, new.state, strict=True)]
        return Turn(state, *new[1:])

    def _answer(self, number: int, parcel: Parcel, count: float, extent: float) -> Any:
        if self._answering[number] is None:
            query = self._step.queries[number]
            self._answering[number] = self._evaluator.answering(query, parcel, self._devices)
        answer = self._answering[number](parcel, count, extent)
        if self._dear:
            jax.block_until_ready(answer)
            self._compiler.budget.check()
        return answer

    # The rest is traced.

    @functools.cached_property
    def _shapes(self) -> tuple[Any, list[int]]:
        """Of one device's state; and the rows of each question. Tracing `start` sets it too."""

        def begun(domain: Domain, shared: Any, batch: Any) -> None:
            step = self._step(domain, *shared)
            state = step.begin(*batch)
            self._note_shapes(state, step.ask(state))

        own = jax.tree.map(lambda a: with_rows(a, a.shape[0] // self._devices), self._batch)
        self._compiler.shapes(begun, self._shared, own)
        return self._shapes

    def _note_shapes(self, state: Any, questions: tuple[Question, ...]) -> None:
        self._shapes = abstract(state), [len(question.wanted) for question in questions]

    def _stacked(self, tree: Any) -> Any:
        return jax.tree.map(
            lambda a: jax.ShapeDtypeStruct((self._devices, *a.shape), a.dtype), tree
        )

    def _state(self, leaves: list[Array]) -> Any:
        return jax.tree.unflatten(jax.tree.structure(self._shapes[0]), [leaf[0] for leaf in leaves])

    def _cost(self, questions: tuple[Question, ...]) -> Array:
        """The evaluations and the work of one tick."""
        pairs = zip(self._step.queries, questions, strict=True)
        cost = sum(np.array([q.evaluations, q.work]) * jnp.sum(a.wanted) for q, a in pairs)
        return jnp.maximum(cost, np.array([0, _LEAST_TICK * min(self._capacities)]))

    def _turn(self, step: Step, state: Any, cost: Array, before: Any = None) -> Turn:
        leaves, pending = jax.tree.leaves(state), step.pending(state)
        questions = () if self._fused and before is not None else step.ask(state)
        if before is None:
            self._note_shapes(state, questions)
        else:
            pairs = zip(leaves, jax.tree.leaves(before), strict=True)
            leaves = [None if new is old else jnp.asarray(new, old.dtype) for new, old in pairs]
        asked = []
        if not self._fused:
            cost += pending * self._cost(questions)
            for query, (wanted, columns) in zip(step.queries, questions, strict=True):
                asked.append(parcels(wanted & pending, columns, self._evaluator.capacity(query)))
        state = jax.tree.map(lambda leaf: leaf[None], leaves)
        counts = (n for part in asked for p in part for n in (p.wanted.sum(), p.extent[0]))
        return Turn(state, jnp.stack([pending, *cost, *counts]).astype(float)[None], asked)

    def _named(self, function: Callable[..., Any]) -> Callable[..., Any]:
        function.__name__ = f"{self._step.__name__}_{function.__name__}"
        return function

    def _start(self) -> Call:
        def start(domain: Domain, shared: Any, batch: Any) -> Turn:
            step = self._step(domain, *shared)
            return self._turn(step, step.begin(*batch), jnp.zeros(2))

        return Call(self._named(start), (self._shared,), (self._batch,), light=True)

    def _carried(self) -> tuple[Any, Any]:
        pairs = zip(self._shapes[1], self._capacities, strict=True)
        count = 0 if self._fused else sum(-(-rows // size) for rows, size in pairs)
        flags = jax.ShapeDtypeStruct((3 + 2 * count,), float)
        return self._stacked((jax.tree.leaves(self._shapes[0]), flags))

    def _tick(self) -> Call:
        def tick(domain: Domain, shared: Any, leaves: Any, flags: Any, parts: Any) -> Turn:
            step, old = self._step(domain, *shared), self._state(leaves)
            answers = [
                tuple(jnp.concatenate(column)[:count] for column in zip(*part, strict=True))
                for part, count in zip(parts, self._shapes[1], strict=True)
            ]
            state = step.tell(old, *answers)
            if self._devices > 1:  # Those that have finished wait for the others.
                state = _unless_finished(flags[0, 0] > 0, state, old)
            return self._turn(step, state, flags[0, 1:3], old)

        geometry, parts = self._compiler.geometry, []
        for query, count in zip(self._step.queries, self._shapes[1], strict=True):
            size = self._evaluator.capacity(query)
            answer = blank(query, geometry, self._devices * size, jax.ShapeDtypeStruct)
            parts.append([answer] * -(-count // size))
        return Call(
            self._named(tick), (self._shared,), (*self._carried(), parts), light=self._step.light
        )

    def _loop(self) -> Call:
        def loop(objective: Objective, shared: Any, leaves: Any, flags: Any, *_: Any) -> Turn:
            step, first = self._step(objective, *shared), self._state(leaves)

            def tick(state: Any, cost: Array) -> tuple[Any, Array]:
                questions = step.ask(state)
                asked = zip(step.queries, questions, strict=True)
                answers = [self._evaluator.inlined(q, objective, a.columns) for q, a in asked]
                new = step.tell(state, *fence(answers))
                new = jax.tree.map(
                    lambda a, b: a if a is b else jnp.asarray(a, b.dtype), new, state
                )
                return new, cost + self._cost(questions)

            fence, carry = Fence(flags[0, 1]), (first, flags[0, 1:3])
            if sizes.on_cpu():
                most = max(1, _CALL // (sum(self._shapes[1]) * objective.hooks.cost))
                carry = jax.lax.while_loop(
                    lambda now: (now[0] < most) & step.pending(now[1][0]),
                    lambda now: (now[0] + 1, tick(*now[1])),
                    (0, carry),
                )[1]
            else:
                carry = jax.lax.fori_loop(
                    0,
                    _ACCELERATOR_TICKS,
                    lambda _, now: _unless_finished(step.pending(now[0]), tick(*now), now),
                    carry,
                )
            return self._turn(step, *carry, first)

        return Call(self._named(loop), (self._shared,), (*self._carried(), []))

    def _end(self) -> Call:
        def end(domain: Domain, shared: Any, leaves: Any) -> Any:
            return self._step(domain, *shared).end(self._state(leaves))

        return Call(self._named(end), (self._shared,), self._carried()[:1], light=True)


def _unless_finished(pending: Array, new: Any, old: Any) -> Any:
    return jax.tree.map(lambda a, b: b if a is b else jnp.where(pending, a, b), new, old)
