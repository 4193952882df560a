"""What a run shows to whoever watches it."""

import enum
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jaxelm.landscape import Landscape


class Epoch(NamedTuple):
    """A run, after a round or at the end of an epoch. Times and bytes count from this call."""

    ended: bool
    """Whether the barriers have just been refined and judged."""
    steps: int
    descents: int
    evaluations: int
    work: float
    """Evaluations outside the chains, in this call."""
    energies: np.ndarray
    """Of the known minima, ascending."""
    spent: float
    """The share of the budget."""
    seconds: float
    round_seconds: float
    """In the chains' rounds, with the host's work on them."""
    device_seconds: float
    """In kernels, and in moving their arguments and results."""
    fetched: int
    """Bytes that came to the host."""
    landscape: Callable[[], Landscape]
    """Makes the map so far, without notes, once an epoch has ended."""
    weighing: bool = False
    """Whether the round was one of weighing, and not of the search."""


class Decision(enum.Enum):
    """A watcher's answer at the end of an epoch, in place of the run's own."""

    STOP = enum.auto()
    GO_ON = enum.auto()
    """Until the budget is spent."""


OnEpoch = Callable[[Epoch], Decision | None]
