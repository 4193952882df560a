"""What the scheduler needs of a search."""

import abc
import enum
import math
from typing import Any, NamedTuple

import numpy as np

from jaxelm.engine.database import Database
from jaxelm.engine.local import Local

WITNESSES = 3
"""Groups that must have come upon a minimum, before the map vouches for it."""


class Goal(enum.Enum):
    """What a search is for."""

    MINIMA = "minima"
    MASSES = "masses"
    BARRIERS = "barriers"


class Obstacle(enum.Enum):
    """The check that keeps the next minimum out of the verdict, or that fails for the whole run."""

    NONE = ""
    NEW = "new"
    RARE = "rare"
    UNVERIFIED = "unverified"
    UNREFINED = "unrefined"
    FALLING = "falling"
    OPEN = "open"
    CROWDED = "crowded"
    LOST = "lost"
    BOUND = "bound"
    UNPROVEN = "unproven"
    SHORT = "short"
    UNSCANNED = "unscanned"
    FLATNESS = "flatness"
    MIXING = "mixing"
    HALVES = "halves"
    EDGE = "edge"
    REFUTED = "refuted"
    UNREACHED = "unreached"


class Wishes(NamedTuple):
    """The arguments of `explore` that say what is wanted, and so when a run may end."""

    temperature: float = 1.0
    steps: float = math.inf
    patience: float = math.inf
    """Seconds after which a converged low part is enough."""
    stop_early: bool = True
    weigh: bool = True
    barriers: bool = True
    transitions: bool = False
    around: bool = False
    coarse: bool = False
    """Whether shallow minima are led down, and not kept."""


class Demand(NamedTuple):
    """For one step of a search."""

    work: float
    """About what it may do. Anything beyond is a debt, which later rounds pay off."""
    obstacle: Obstacle = Obstacle.SHORT
    """At the last verdict."""
    in_doubt: bool = False
    """Whether to go on searching even where nothing is left to do."""
    steps: float = math.inf
    """The most for the chains."""
    blind: bool = False
    """Whether the run waits mostly for descents from uniform points."""
    vast: bool = False
    """Whether most minima are unseen, and the chains cannot jump between those that are known."""


class Coverage(NamedTuple):
    """How far the searches have got, for the verdict."""

    barriers: bool = True
    """Whether they are sought at all."""
    frontier: float = math.inf
    """See `Database`."""
    proves: bool = False
    """Whether barriers count only once they are proven or settled."""
    scanning: bool = False
    """Whether a check of every state is under way."""
    exhaustive: bool = False
    """Whether that check has finished."""
    closed: np.ndarray | None = None
    """For each node, whether searches out of it have stopped finding anything; if there are any."""
    hits: np.ndarray = np.zeros(0)
    """For each node, the descents from uniform points that are known to have ended at it."""
    settling: bool = False
    """Whether more searches may yet settle a barrier that cannot be proven."""
    completing: bool = False
    """Whether all transition states are wanted, and they have not yet stopped growing."""
    weighing: bool = False
    """Whether masses are wanted, and are not yet precise."""
    proven_to: float = -math.inf
    """Below this energy, intervals have proven that the database has every minimum and barrier."""
    refuted: float = math.inf
    """The energy of the lowest of its minima and barriers that they rule out."""
    exits: Obstacle | None = None
    """Around a minimum: NEW until the ways out of it have stopped growing, and then OPEN until
    those of all that it leads to have."""
    notes: tuple[str, ...] = ()
    """For the report."""


class Search(abc.ABC):
    """Adds to a database. When the budget is spent in a step, it leaves its own state whole.

    Its attributes are its tuning, and go into a checkpoint as they are. To add one, subclass this
    and name it in `run/searches.py`.
    """

    goal: Goal
    share: float = 1.0
    """Of its goal's work, beside the other searches for that."""
    mends: Obstacle | None = None
    """While this holds up the verdict, its share is several times as large."""
    thorough: bool = False
    """Whether it needs to get round the whole landscape. In a vast one it has less of its share."""
    leads: bool = False
    """Whether it has the rounds to itself, since the others would work in the wrong place."""
    least: float = 0.0
    """The work that it saves up before a step."""

    def __init__(self, database: Database, wishes: Wishes, rng: np.random.Generator) -> None:
        self.database = database
        self.local = database.local
        self.program = database.local.program
        self.wishes = wishes
        self.rng = rng

    @classmethod
    @abc.abstractmethod
    def suits(cls, local: Local, wishes: Wishes) -> bool:
        """Whether a run should have it."""

    @abc.abstractmethod
    def step(self, demand: Demand) -> bool:
        """One batch or more. Returns False if it had nothing to do."""

    def prepare(self) -> None:  # noqa: B027
        """Begin to compile its kernels."""

    def close(self) -> None:  # noqa: B027
        """After each round, and at the end: make the map whole by the cheapest means."""

    def publish(self) -> None:  # noqa: B027
        """Bring its samples in the database up to date. It may change nothing else."""

    def cover(self, coverage: Coverage) -> Coverage:
        """With how far it has got."""
        return coverage

    def tuning(self) -> dict[str, Any]:
        """What a checkpoint keeps of it."""
        return vars(self)

    def resume(self, tuning: dict[str, Any]) -> None:
        """Go on from that."""
        vars(self).update(tuning)
