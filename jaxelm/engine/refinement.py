"""What a run needs from whatever lowers its barriers."""

from typing import Protocol

import numpy as np

from jaxelm.engine.budget import Budget
from jaxelm.engine.leads import Crossings
from jaxelm.engine.passes import Passes
from jaxelm.engine.refine import Refiner
from jaxelm.engine.ridges import Ridges


class Refinement(Protocol):
    """`Refiner` in a continuous space, and `Ridges` in a discrete one."""

    passes: Passes
    crossings: Crossings
    frontier: float
    """Every lead that is expected to give a pass below this energy has been followed."""

    @property
    def scanning(self) -> bool:
        """Whether a check of every state is under way."""

    @property
    def exhaustive(self) -> bool:
        """Whether that check has finished."""

    def refine(self, work: float, listed: np.ndarray, budget: Budget) -> None:
        """Spend about `work` evaluations on the barriers of the listed nodes."""

    def attach(self, known: int, work: float) -> None:
        """Join the nodes from number `known` on to a tree that the earlier ones already form."""


def refinement_for(passes: Passes, scale: float, seed: int = 0) -> Refinement:
    """The kind that suits the space, for minima that spread about `scale` in energy."""
    discrete = passes.registry.device.space._discrete
    return Ridges(passes, scale) if discrete else Refiner(passes, seed)
