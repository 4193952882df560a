"""What a run needs from whatever finds its minima and weighs its basins."""

import dataclasses
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from jaxelm.engine.atlas import Atlas
from jaxelm.engine.local.pilot import Pilot
from jaxelm.kernels.bins import Ladder
from jaxelm.kernels.chains import GROUPS
from jaxelm.landscape.internal import Census


@dataclasses.dataclass
class Effort:
    """What the chains have done; see `Report`."""

    steps: int = 0
    descents: int = 0
    evaluations: int = 0
    capacity: int = 0
    """The evaluations that there would have been, had no lane ever been idle."""
    nonfinite: int = 0


class Samples(NamedTuple):
    """One step of an explorer, as an estimator needs it."""

    steps: int
    cells: Census
    """Weighed without the trend."""
    ladder: Ladder
    trend: np.ndarray
    bands: int
    """Cells in each level."""
    uniform: Census
    """The basins of uniform proposals, accepted or not."""


class Visited(NamedTuple):
    """Some points that the chains were at lately."""

    x: np.ndarray
    group: np.ndarray
    age: np.ndarray
    """In rounds."""


class Reach(NamedTuple):
    """How far an explorer's next step may go."""

    steps: float = np.inf
    closing: float = 0.0
    """It ends when only so many seconds are left."""
    blind: bool = False
    """Whether the run waits mostly for descents from uniform points."""


class Mixing(NamedTuple):
    """How well the chains get about, for the verdict."""

    visits: np.ndarray
    target: np.ndarray
    """With `visits`: by listed basin, and then the pool; and by level."""
    creeping: bool
    """Whether they change level so slowly that they have not yet crossed the ladder."""
    burnt_in: bool
    """Whether errors of mass can be trusted to show what is left of their starts."""
    resolution: float
    """The least rise in energy that they tell apart."""


Own = TypeVar("Own")


@dataclasses.dataclass(kw_only=True)
class ExplorerState:
    """What every explorer's state has. Each adds its own plain data."""

    effort: Effort = dataclasses.field(default_factory=Effort)
    sighted: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros((0, GROUPS), bool))
    """Whether each group has come upon each node from outside, other than by a jump."""
    visited: Visited
    reach: Reach = dataclasses.field(default_factory=Reach)


class Explorer(Protocol[Own]):
    """Adds minima and crossings to an atlas. When the time runs out, it leaves its state whole."""

    def begin(self, atlas: Atlas, seed: int, pilot: Pilot) -> Own:
        """The state before the first step."""

    def step(self, state: Own, atlas: Atlas) -> Samples:
        """Explore for one round."""

    def mixing(self, state: Own) -> Mixing:
        """How well it has got about."""


@dataclasses.dataclass(kw_only=True)
class EstimatorState:
    """What every estimator's state has."""

    inbox: list[Samples] = dataclasses.field(default_factory=list)
    """What the explorer has drawn since the last step."""


class Estimator(Protocol[Own]):
    """Weighs the basins of an atlas."""

    def begin(self) -> Own:
        """The state before the first step."""

    def step(self, state: Own, atlas: Atlas) -> None:
        """Improve the estimate."""

    def census(self, state: Own) -> tuple[Census, Census]:
        """Weighted cells of the whole space, and counts of uniform points; both by node."""
