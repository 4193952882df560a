"""The evaluator of an energy that JAX cannot trace. It calls the user's code from the host."""

import contextlib
import dataclasses
import functools
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxelm.engine.runtime import sizes
from jaxelm.engine.runtime.budget import Budget
from jaxelm.engine.runtime.compiler import Code, Compiler
from jaxelm.engine.runtime.evaluator import Answering, Evaluator, Parcel, blank
from jaxelm.engine.runtime.precision import user_has_64_bits
from jaxelm.foreign import EPSILON, Calls, Foreign
from jaxelm.kernels.objective import Domain
from jaxelm.kernels.queries import MOVES, PRODUCTS, PROPOSALS, SLOPES, VALUES, Query
from jaxelm.problem import Problem
from jaxelm.spaces.geometry import Geometry


class PaidCalls(Calls):
    """Each is charged to a budget as it is made, and runs in the user's own mode of JAX."""

    def __init__(self, energy: Foreign, budget: Budget) -> None:
        super().__init__(energy)
        self._budget, self._wide, self._lock = budget, user_has_64_bits(), threading.Lock()
        geometry, budget.metered = Geometry(energy.space), True
        self._blank = not geometry.discrete or bool(geometry.admits(jnp.zeros(geometry.size)))

    def meaningful(self, x: np.ndarray) -> np.ndarray:
        """A discrete kernel's idle lanes hold zeros, which may be no state."""
        return super().meaningful(x) & (self._blank | x.any(axis=1))

    def bound(self, problem: Problem) -> Problem:
        """With an energy that comes here, for the kernels that hold one."""
        return dataclasses.replace(problem, energy=self.traced)

    def in_callback(self, function: Callable[[], np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
        """The kernel ends on walls, and the exception is raised in place of its result."""
        with self._lock:
            try:
                if self._budget.deferred is None:
                    return function()
            except Exception as error:
                self._budget.deferred = error
            return np.full(shape, np.inf)

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """See `Calls`."""
        with self._budget.noting_failure(), jax.enable_x64(self._wide):
            yield

    def pay(self, count: int) -> None:
        """See `Calls`."""
        self._budget.pay(count)


class ForeignEvaluator(Evaluator):
    """Only wanted rows are evaluated. A product with the Hessian is a difference of gradients."""

    def __init__(
        self, compiler: Compiler, batches: sizes.Batches, calls: Calls, thrifty: bool
    ) -> None:
        super().__init__(compiler, batches, False)
        self._calls, self._thrifty = calls, thrifty
        self._answers: dict[Query, Callable[..., tuple[np.ndarray, ...]]] = {
            VALUES: lambda x: (calls.values(x),),
            SLOPES: self._slopes,
            PRODUCTS: self._products,
            PROPOSALS: self._proposals,
        }

    def compile(self, query: Query, columns: Any, devices: int = 1, rows: int = 0) -> Code:
        """See `Evaluator`."""
        if query not in self._answers:
            return super().compile(query, columns, devices, rows)

        def answer(_: Any, share: Any, counts: Any, *columns: Any) -> Any:
            wanted = np.arange(len(columns[0]) // devices) < np.asarray(counts)[:, None]
            return self._answered(query, wanted.ravel(), columns)

        code: Future[Any] = Future()
        code.set_result(answer)
        return Code(code, None, self._compiler.budget)

    def threads(self, code: Code, rows: int) -> int:
        """The user's code is never run twice at once."""
        return 1

    def answering(self, query: Query, like: Parcel, devices: int) -> Answering:
        """See `Evaluator`."""
        if query not in self._answers:
            return super().answering(query, like, devices)
        return lambda parcel, *_: self._answered(query, np.asarray(parcel.wanted), parcel.columns)

    def _answered(self, query: Query, wanted: np.ndarray, columns: Any) -> tuple[np.ndarray, ...]:
        answers = blank(query, self._compiler.geometry, len(wanted), np.zeros)
        if wanted.any():
            found = self._answers[query](*(np.asarray(column)[wanted] for column in columns))
            for answer, column in zip(answers, found, strict=True):
                answer[wanted] = column
        return answers

    def _slopes(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        energy, gradient = self._calls.slopes(x)
        if self._compiler.geometry.curved:
            gradient = self._padded(functools.partial(self._kernel, _along_the_space), x, gradient)[
                0
            ]
        return energy, gradient

    def _products(self, x: np.ndarray, v: np.ndarray) -> tuple[np.ndarray, ...]:
        """Rough gradients need longer steps. One that would cross a bound is taken backwards."""
        low, high = self._compiler.geometry.bounds()
        longer = (self._calls.slope_epsilon / EPSILON) ** 0.4
        steps = np.array([[longer], [-longer]])
        steps = steps * np.all(
            np.clip(ends := x + steps[..., None] * v, low, high) == ends, axis=-1
        )
        steps[1] *= ~(self._thrifty & (steps[0] > 0))
        energy, gradient = self._slopes(x)
        ahead, behind = (self._slopes(x + step[:, None] * v)[1] for step in steps)
        with np.errstate(invalid="ignore"):
            return energy, gradient, (ahead - behind) / (steps[0] - steps[1] + 1e-300)[:, None]

    def _proposals(self, *columns: np.ndarray) -> tuple[np.ndarray, ...]:
        def moved(*columns: np.ndarray) -> Any:
            count = np.full(1, len(columns[0]), np.int32)
            code = Evaluator.compile(self, MOVES, columns, 1, len(columns[0]))
            return code.ready()(*self.shares(1, 1), count, *columns)

        y, log_ratio = self._padded(moved, *columns)
        return y, log_ratio, self._calls.values(y)

    def _kernel(self, kernel: Any, *columns: np.ndarray) -> Any:
        return self._compiler.compile(kernel, (), columns).ready()(*columns)

    def _padded(self, call: Callable[..., Any], *columns: np.ndarray) -> list[np.ndarray]:
        """Through compiled code, for few numbers of rows."""
        count = len(columns[0])
        rows = np.arange(max(self._width, 1 << (count - 1).bit_length())) % count
        return [np.asarray(part)[:count] for part in call(*(column[rows] for column in columns))]


def _along_the_space(domain: Domain, x: Array, gradient: Array) -> tuple[Array]:
    """The energy is taken at the point that a flat one stands for, and so must its gradient be."""
    return jax.vjp(domain.geometry.onto, x)[1](gradient)
