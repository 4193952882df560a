"""What a run shows to whoever watches it."""

import enum
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jaxelm.engine.database.samples import Effort
from jaxelm.engine.search import Goal
from jaxelm.landscape import Landscape


class Stop(enum.Enum):
    """Why a run ended."""

    FINISHED = enum.auto()
    """More time would have changed nothing."""
    PATIENCE = enum.auto()
    """It had no budget, and what it had by then was good enough."""
    WEIGHED = enum.auto()
    """No barriers were wanted, and the masses are settled."""
    BUDGET = enum.auto()
    INTERRUPTED = enum.auto()
    ASKED = enum.auto()
    """By its watcher."""
    OUTGROWN = enum.auto()
    """The map has met the edge of its region, and another run is to go on in a wider one."""


class Status(NamedTuple):
    """A run, after a step of a search or at the end of a round. Times and bytes are this call's."""

    ended: bool
    """Whether a round has just ended, and been judged."""
    goal: Goal
    """That of the last step."""
    effort: Effort
    """The chains'."""
    work: float
    """Of all searches, in gradients."""
    energies: np.ndarray
    """Of the known minima, ascending."""
    spent: float
    """The share of the budget."""
    seconds: float
    chain_seconds: float
    """In the chains' steps, with the host's work on them."""
    device_seconds: float
    """In kernels, and in moving their arguments and results."""
    fetched: int
    """Bytes that came to the host."""
    landscape: Callable[[], Landscape]
    """Makes the map so far."""


Watcher = Callable[[Status], bool | None]
"""It ends the run by returning True."""
