"""A problem on the devices: NumPy batches of any length in, NumPy out."""

import collections
import dataclasses
import functools
import time
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import jax
import numpy as np

from jaxelm.engine.runtime import agreement, processes, sizes
from jaxelm.engine.runtime.budget import Budget
from jaxelm.engine.runtime.compiler import Code, Compiler, Kernel, with_rows
from jaxelm.engine.runtime.driver import Drive, Driver
from jaxelm.engine.runtime.evaluator import Evaluator
from jaxelm.engine.runtime.foreign import ForeignEvaluator, PaidCalls
from jaxelm.engine.runtime.inspection import Inspection, inspect
from jaxelm.engine.runtime.rows import take
from jaxelm.engine.runtime.threads import side_by_side
from jaxelm.foreign import Foreign
from jaxelm.kernels import batches, queries
from jaxelm.kernels.queries import Query
from jaxelm.kernels.steps import Step
from jaxelm.problem import Problem
from jaxelm.spaces.geometry import Geometry

WIDE = 4
"""How many times larger the batches of the cheapest kernels are."""
_BRIEF = 0.02
"""Seconds. One more call of this length cannot matter to a budget."""
_WORTH_DIVIDING = 1e5
"""Array elements in a tick. A search of many such takes longer than processes do to meet."""
_MEAN_OF = 64
"""Points whose mean is the reference, under a continuous symmetry."""
_BESIDE = 0.003
"""The share of the way from a given structure to a uniform point, at which one is generic."""
_FOREIGN_COST = 2000
"""Array elements that take as long as the quickest call of Python."""
_THRIFT = (5e3, 1e5)
"""Gradients. Fewer do not allow a thorough search for a route, and for a map."""


class Program(Compiler):
    """Calls kernels, steps and the evaluator. Create and use it `in_64_bits`."""

    def __init__(
        self,
        problem: Problem,
        budget: Budget | None = None,
        float32: bool = False,
        descending: bool = False,
    ) -> None:
        """If it is for `descending`, what that needs begins to compile at once."""
        budget = budget or Budget()
        energy, self._calls = getattr(problem, "energy", None), None
        if isinstance(energy, Foreign):
            self._calls, float32 = PaidCalls(energy, budget), False
            problem = self._calls.bound(problem)
        with budget.waiting_for_code():
            inspection = inspect(problem, float32)
        self._descending = descending
        self.seconds_each = 0.0
        """Of a foreign energy's gradient, once that has been timed."""
        super().__init__(problem, inspection, budget)
        self.float32 = float32
        """Whether the chains descend in it."""
        self._durations: dict[Hashable, float] = {}
        """Of each kernel's last call. None begins that would end too late."""
        self._prepare_queries(descending)
        count = _MEAN_OF if self.hooks.zero_modes else agreement.POINTS
        drawn = self.uniform(np.random.default_rng(0), count)
        # Images that lie near a mean of many points keep clear of the bounds.
        self.refer_to(drawn.mean(axis=0) if self.hooks.zero_modes else drawn[0])
        if (home := self.geometry.home) is not None:  # Random atoms could upset a calculator.
            self.refer_to(home + _BESIDE * self.geometry.shift(drawn[0], home) - _BESIDE * home)
        if self._calls is not None and descending:
            near = self.reference + _BESIDE * (drawn[1] - self.reference)
            self.evaluate(np.stack([self.reference, drawn[1] if home is None else near]))
            self.seconds_each = self._calls.seconds * self._calls.per_gradient
            self.adopt(inspection._replace(epsilon=self._calls.epsilon))
        if agreement.applies(problem, inspection):
            budget.spend(agreement.MOST_CALLS, 0)  # Alike whether or not it is remembered.
        if agreement.in_doubt(problem, inspection):
            as_written = functools.partial(inspect, problem, float32, as_written=True)
            evaluate = functools.partial(self._energies, paid=True)
            x = drawn[: agreement.POINTS]
            faithful = agreement.faithful(problem, inspection, x, evaluate, as_written)
            if faithful is not inspection:
                self.adopt(faithful)

    def adopt(self, inspection: Inspection) -> None:
        """Compile these traces from now on, in batches that suit them."""
        calls, budget, hooks = self._calls, self.budget, inspection.hooks
        if calls is not None:
            hooks = dataclasses.replace(hooks, cost=hooks.cost + _FOREIGN_COST)
        super().adopt(inspection._replace(hooks=hooks))
        self.gradients = min(
            budget.most_evaluations / (calls.per_gradient if calls else 1),
            budget.seconds / self.seconds_each if self.seconds_each else np.inf,
        )
        """The most that the budget allows, as far as that is known."""
        self.thrifty = self.gradients < _THRIFT[self._descending] or bool(
            calls and not self._descending
        )
        """Whether searches are sized to spare evaluations, and dear checks are left out."""
        geometry = self.geometry
        self.batches = sizes.batches_for(
            hooks.cost, geometry.size, geometry.discrete, self.gradients
        )
        self.lanes, self.width = self.batches.lanes, self.batches.width
        self.layout = self.lay_out(None)
        """Of the chains. Other descents use it too where they can, to share their code."""
        # With no cycle the traces go at once, and so does JAX's hold on the user's arrays.
        self.evaluator = (
            ForeignEvaluator(weakref.proxy(self), self.batches, calls, self.thrifty)
            if calls
            else Evaluator(weakref.proxy(self), self.batches, self._descending)
        )
        self.driver = Driver(weakref.proxy(self), self.evaluator)

    def move_to(self, geometry: Geometry) -> None:
        """See `Compiler.move_to`."""
        super().move_to(geometry)
        self.driver.forget()

    def lay_out(self, chains: int | None, steps: float = np.inf) -> sizes.Layout:
        """A layout for about so many chains, or for as many as suit so many steps."""
        return sizes.lay_out(chains, self.batches, self.hooks.cost, self.devices, steps)

    def prepare(self, kernel: Kernel, *batch: Any, shared: Any = (), lanes: int = 0) -> Code:
        """Begin to compile what `map` would need. Only the shapes of the batch's rows count."""
        rows = (lanes or self.width) * self._shards
        return self.compile(kernel, shared, with_rows(batch, rows), self._shards)

    def map(
        self,
        kernel: Kernel,
        *batch: Any,
        shared: Any = (),
        lanes: int = 0,
        cost: tuple[float, float] = (0, 0),
    ) -> Any:
        """Apply a kernel to every row, in batches of `lanes` so that it compiles once.

        `cost` is each row's evaluations and work. Those that pad a batch count too.
        """
        lanes, count = lanes or self.width, len(jax.tree.leaves(batch)[0])
        size = self.batches.suiting(lanes, count)
        call = self.prepare(kernel, *batch, shared=shared, lanes=size).ready()
        if any(cost):
            evaluated, charged = (n * max(-(-count // n), 1) for n in (size * self._shards, lanes))
            self.budget.spend(cost[0] * evaluated, cost[1] * charged)
        return self._batched(kernel, lambda _, part: call(*shared, *part), batch, size)

    def prepare_query(self, query: Query, columns: int = 1) -> None:
        """Begin to compile the evaluator's answer to so many columns of points."""
        self.evaluator.compile(query, (self.reference[None],) * columns, self._shards)

    def prepare_step(self, step: type[Step], *batch: Any, shared: Any = (), lanes: int) -> Drive:
        """Begin to compile what `run` would need."""
        like = with_rows((np.empty(1, bool), *batch), lanes * self._shards)
        fused = step.lengthy and self.driver.repays_fusing(0, self.width)
        return self.driver.prepare(step, shared, like, self._shards, fused)

    def run(self, step: type[Step], *batch: Any, shared: Any = (), lanes: int) -> Any:
        """A step's result for every row. It begins from which rows are real, and from the batch."""
        size = self.batches.suiting(lanes, len(jax.tree.leaves(batch)[0]))
        drive = self.prepare_step(step, *batch, shared=shared, lanes=size)
        placed = self.share(shared)

        def begin(count: int, part: Any) -> Any:
            return drive(placed, (np.arange(size * self._shards) < count, *part))

        return self._batched(None, begin, batch, size)

    def search(self, step: type[Step], batch: Any, *, shared: Any, lanes: int) -> Any:
        """As `run`, for a step that takes many ticks, so that processes may share the rows."""
        return self.divided(
            lambda own: self.run(step, own, shared=shared, lanes=lanes), batch, lanes
        )

    def divided(self, work: Callable[[Any], Any], batch: Any, lanes: int) -> Any:
        """Some work on a batch, which processes share unless meeting would take longer."""
        rows = len(jax.tree.leaves(batch)[0])
        if rows < 2 or rows * self.width * self.hooks.cost < _WORTH_DIVIDING * lanes:
            return work(batch)
        wasted = self.meter.wasted
        result = processes.divided(work, batch, self.budget)
        if jax.process_count() > 1:  # Each process has wasted another amount.
            self.meter.wasted = wasted
        return result

    def share(self, tree: Any) -> Any:
        """Arrays on the devices, as `map` and `run` need their shared ones."""
        return self.place(tree, self._shards)

    def answer(self, query: Query, *columns: np.ndarray, paid: bool = False) -> Any:
        """The evaluator's answer for every row. The budget is charged, unless it was `paid`."""
        size = self.batches.suiting(self.evaluator.capacity(query), len(columns[0]))
        code = self.evaluator.compile(query, columns, self._shards, size)
        call, (every_block,) = code.ready(), self.evaluator.shares(1, self._shards)
        starts = size * np.arange(self._shards, dtype=np.int32)

        def begin(count: int, part: Any) -> Any:
            return call(every_block, np.minimum(np.maximum(count - starts, 0), size), *part)

        if not paid:
            self.budget.spend(query.evaluations * len(columns[0]), query.work * len(columns[0]))
        return self._batched(query, begin, columns, size, self.evaluator.threads(code, size))

    def raw_energies(self, x: np.ndarray) -> np.ndarray:
        """Energies as the user's function returns them."""
        return self._energies(x, paid=False)

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        """Energies of points with any leading axes, and +inf where they are not finite."""
        energies = self.raw_energies(x.reshape(-1, x.shape[-1]))
        return np.where(np.isfinite(energies), energies, np.inf).reshape(x.shape[:-1])

    @functools.cached_property
    def reference_energy(self) -> float:
        """That of the reference."""
        return float(self.evaluate(self.reference[None])[0])

    @property
    def look(self) -> tuple[int, float]:
        """The evaluations and the work for all moves out of a discrete state."""
        known = self.hooks.changes or self.hooks.incremental
        return 1 if known else 1 + len(self.geometry.lattice.sites), 1.0

    def nan_gradient(self, x: np.ndarray) -> np.ndarray:
        """Whether that holds up a descent at each point."""
        if self.geometry.discrete or self.hooks.descent:
            return np.zeros(len(x), bool)
        return np.isnan(self.answer(queries.SLOPES, x)[1]).any(axis=1)

    @property
    def wide(self) -> int:
        """Points in a batch of the cheapest kernels."""
        return WIDE * self.width

    def uniform(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Uniform points."""
        return self.map(batches.uniform, seeds(rng, count))

    def draw(self, rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Uniform points, and as many of the problem's starting points, or else the same again."""
        keys = seeds(rng, count)
        uniform = self.map(batches.uniform, keys)
        own = self.answer(queries.STARTS, keys)[0] if self.hooks.starts else uniform.copy()
        return uniform, own

    def confine(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Whether each point lies in the space, and the nearest point that does."""
        return self.map(batches.confine, x)

    def confined(self, x: np.ndarray, name: str) -> np.ndarray:
        """A user's points, which may miss the space by rounding only."""
        inside, projected = self.confine(x)
        if not inside.all():
            raise ValueError(
                f"{name}[{np.argmin(inside)}] lies outside {self.problem.space!r}. "
                "Widen the space, or move the point into it with space.project."
            )
        return projected

    def placed(self, x: np.ndarray, name: str) -> np.ndarray:
        """A user's single point, which must have a finite energy. A cluster that lies outside its
        container is moved into it."""
        if self.geometry.contained and not self.confine(x[None])[0][0]:
            atoms, middle = x.reshape(-1, 3), self.reference.reshape(-1, 3).mean(axis=0)
            x = np.ravel(atoms - atoms.mean(axis=0) + middle)
        inside, projected = self.confine(x[None])
        if not inside[0]:
            raise ValueError(
                f"{name} lies outside {self.problem.space!r}. Widen the space, or move it in with "
                "space.project."
            )
        x = self.geometry.shift(projected[0], x)
        if not np.isfinite(self.evaluate(x)):
            raise ValueError(
                f"The energy is NaN or infinite at {name}. Give a point where it is not."
            )
        return x

    def align(self, x: np.ndarray, reference: np.ndarray) -> np.ndarray:
        """The image of each point that is nearest to its reference."""
        x, reference = np.broadcast_arrays(x, reference)
        if self.hooks.symmetry is None:
            return self.geometry.shift(x, reference)
        flat = (points.reshape(-1, x.shape[-1]) for points in (x, reference))
        lanes = self.width // WIDE + 1 if self.hooks.loose else self.wide
        return self.map(batches.align, *flat, lanes=lanes).reshape(x.shape)

    @property
    def known_copies(self) -> int | None:
        """Of a generic point, unless they have to be counted."""
        if (symmetry := self.problem.symmetry) is None:
            return 1
        model = self.geometry.model
        return model.copies if model and symmetry is model.symmetry else None

    def fingerprint(self, x: np.ndarray) -> np.ndarray:
        """Features that equivalent points share."""
        if self.hooks.invariants is not None:
            return self.map(batches.fingerprint, x, lanes=self.wide)
        return self.geometry.embed(self.align(x, self.reference))

    def distance(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """The distance from each point of `a` to the nearest image of its point in `b`."""
        return self.geometry.length(self.align(b, a) - a)

    @property
    def _shards(self) -> int:
        """The devices that share a batch of `map`. On a CPU threads do, at less cost a call."""
        return 1 if sizes.on_cpu() else self.devices

    def _energies(self, x: np.ndarray, paid: bool) -> np.ndarray:
        return self.answer(queries.VALUES, x, paid=paid)[0]

    def _prepare_queries(self, descending: bool) -> None:
        """The slower to compile comes first."""
        if descending and sizes.on_cpu() and (self.hooks.descent or not self.geometry.discrete):
            self.prepare_query(queries.IMPROVEMENTS if self.hooks.descent else queries.SLOPES)
        self.prepare_query(queries.VALUES)

    def _batched(
        self,
        name: Hashable,
        begin: Callable[[int, Any], Any],
        batch: Any,
        lanes: int,
        threads: int = 1,
    ) -> Any:
        """What `begin` makes of each part of a batch, given how many of its rows are real."""
        size, count = lanes * self._shards, len(jax.tree.leaves(batch)[0])
        if count == 0:
            batch = jax.tree.map(lambda a: np.zeros((1, *a.shape[1:]), a.dtype), batch)

        def begin_at(start: int) -> Any:
            rows: Any = slice(start, start + size)
            if start + size > count:
                rows = np.minimum(np.arange(start, start + size), max(count - 1, 0))
            return begin(count - start, take(batch, rows))

        with self.on_device():
            in_turn = functools.partial(self._in_turn, name, begin_at)
            starts = range(0, max(count, 1), size)
            threads = 1 if self._calls else max(threads, self.devices // self._shards)
            results = side_by_side(in_turn, starts, threads)
            results[-1] = take(results[-1], slice(count - starts[-1]))
            return jax.tree.map(lambda *parts: np.concatenate(parts), *results)

    def _in_turn(
        self, name: Hashable, begin: Callable[[int], Any], jobs: Sequence[int]
    ) -> list[Any]:
        """Each job's result. A brief call is begun before the last one's result is fetched, so
        that the device does not wait for the host in between."""
        results: list[Any] = []
        begun: collections.deque[Any] = collections.deque()
        since = time.perf_counter()
        while len(results) < len(jobs):
            duration = self._durations.get(name) if name else None
            ahead = 2 if duration is not None and duration < _BRIEF else 1
            for job in jobs[len(results) + len(begun) : len(results) + ahead]:
                self.budget.check(duration or 0.0)
                begun.append(begin(job))
            results.append(self.fetch(begun.popleft()))
            now = time.perf_counter()
            self._durations[name] = now - since
            since = now
        return results


def seeds(rng: np.random.Generator, count: int) -> np.ndarray:
    """For so many keys; see `kernels.randomness`."""
    return rng.integers(2**32, size=(count, 2), dtype=np.uint32)
