"""The form of every algorithm in a continuous space: it asks, and is told. It never sees the
energy, so its code serves every energy on the space."""

import abc
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import jax
from jax import Array

from jaxelm.kernels.objective import Domain
from jaxelm.kernels.queries import Query
from jaxelm.spaces.geometry import Chart


class Question(NamedTuple):
    """Rows for one query. The answers to those that are not wanted are arbitrary."""

    wanted: Array
    columns: tuple[Array, ...]


@dataclass
class Step(abc.ABC):
    """Subclasses add, as fields, the arguments that all their rows share. A state is any pytree.

    While a state is pending, the driver asks, has the evaluator answer, and tells. That is a tick.
    """

    domain: Domain
    queries: ClassVar[tuple[Query, ...]]
    light: ClassVar[bool] = False
    """Whether a run makes so few ticks of it that compiling them takes longer."""
    lengthy: ClassVar[bool] = False
    """Whether weighing makes so many ticks of it that fusing them may pay."""

    @abc.abstractmethod
    def begin(self, *batch: Any, **_: Any) -> Any:
        """The first state."""

    @abc.abstractmethod
    def pending(self, state: Any) -> Array:
        """Whether it needs another tick."""

    @abc.abstractmethod
    def ask(self, state: Any) -> tuple[Question, ...]:
        """One question for each of the `queries`."""

    @abc.abstractmethod
    def tell(self, state: Any, *answers: Any, **_: Any) -> Any:
        """The next state, from the columns of each answer."""

    @abc.abstractmethod
    def end(self, state: Any) -> Any:
        """The result."""


def pulled(chart: Chart, u: Array, gradient: Array) -> Array:
    """A gradient at one point, in the chart's coordinates."""
    return jax.vjp(chart.point, u)[1](gradient)[0]
