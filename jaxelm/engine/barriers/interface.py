"""What a run needs from whatever lowers its barriers."""

import dataclasses
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from jaxelm.engine.atlas import Atlas
from jaxelm.engine.runtime.compiler import Meter


@dataclasses.dataclass(kw_only=True)
class RefinerState:
    """What every refiner's state has. Each adds its own plain data."""

    allowance: float = 0.0
    """Evaluations for the next step."""
    in_doubt: bool = True
    """Whether that step should go on searching even where nothing is left to do."""


class Coverage(NamedTuple):
    """How far a refiner has got, for the verdict."""

    frontier: float
    """Every lead that is expected to give a pass below this energy has been followed."""
    proves: bool
    """Whether its barriers count only once they are proven."""
    scanning: bool = False
    """Whether a check of every state is under way."""
    exhaustive: bool = False
    """Whether that check has finished."""
    closed: np.ndarray | None = None
    """For each node, whether searches out of it have stopped finding anything; if it makes any."""
    sighted: np.ndarray | None = None
    """For each node and group, whether such a search came upon it."""
    settling: bool = False
    """Whether more searches may yet settle a barrier that cannot be proven."""


State = TypeVar("State", bound=RefinerState)


class Refiner(Protocol[State]):
    """Adds passes to an atlas. When the time runs out in a step, it leaves its state whole."""

    def begin(self, atlas: Atlas, seed: int) -> State:
        """The state before the first step."""

    def prepare(self) -> None:
        """Begin to compile its kernels."""

    def step(self, state: State, atlas: Atlas) -> None:
        """Spend about the state's allowance on the barriers of the listed minima."""

    def close(self, state: State, atlas: Atlas) -> None:
        """After a step that was cut short: join what is still apart, by the cheapest means."""

    def attach(self, state: State, atlas: Atlas, known: int) -> None:
        """Join the nodes from number `known` on to a tree that the earlier ones already form."""

    def look_around(self, state: State, atlas: Atlas) -> None:
        """Seek the neighbours of the lowest minima, out of turn."""

    def coverage(self, state: State, atlas: Atlas) -> Coverage:
        """How far it has got."""


class Allowance:
    """Some evaluations, counted from now."""

    def __init__(self, meter: Meter, work: float) -> None:
        self._meter = meter
        self._began = meter.work
        self._work = work

    @property
    def left(self) -> float:
        """It is negative once they are overspent."""
        return self._work - (self._meter.work - self._began)
