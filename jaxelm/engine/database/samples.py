"""What has been counted and sampled."""

import dataclasses
from typing import NamedTuple

import numpy as np

from jaxelm.landscape.internal import Census, Thermal, blind_descents

LEAST_DESCENTS = 5000
"""Before any verdict."""
_USUAL_LENGTH, _MOST_WORTH = 100, 5
"""A descent of more evaluations counts for more in proportion, up to so many."""


@dataclasses.dataclass
class Effort:
    """What the chains have done; see `Report`."""

    steps: int = 0
    descents: int = 0
    evaluations: int = 0
    capacity: int = 0
    """The evaluations that there would have been, had no lane ever been idle."""
    nonfinite: int = 0

    @property
    def enough(self) -> bool:
        """Whether there are descents enough to judge by. Long ones may be fewer."""
        worth = np.clip(
            self.evaluations / _USUAL_LENGTH, self.descents, _MOST_WORTH * self.descents
        )
        return bool(worth >= LEAST_DESCENTS)


class Visited(NamedTuple):
    """Some points that the chains were at lately."""

    x: np.ndarray
    group: np.ndarray
    age: np.ndarray
    """It grows with each later round's share of the run."""


@dataclasses.dataclass
class Samples:
    """By node. `census` and `thermal` are as their searches last published them."""

    effort: Effort
    visited: Visited
    uniform: Census
    """The basins of uniform points."""
    census: Census
    """Weighted cells of the whole space, from the chains."""
    thermal: Thermal | None = None
    """From weighing."""
    pooled: int = 0
    undecided: int = 0
    """With `pooled`: the present weighing's samples that have no basin, and those of them that may
    yet belong to a listed one."""
    supported: bool = False
    """Whether that was settled in a narrower region, and nothing has upset it since."""

    @classmethod
    def empty(cls, like: np.ndarray) -> "Samples":
        """With no points like these."""
        none = np.zeros(0, int)
        return cls(Effort(), Visited(like[:0], none, none), Census.join([]), Census.join([]))

    def note_uniform(self, cells: Census, max_energy: float) -> None:
        """Count more uniform points. Of their energies, only the side of `max_energy` matters."""
        uniform = Census.join([self.uniform, cells])
        self.uniform = uniform.compact((uniform.energy > max_energy).astype(int))

    @property
    def blind(self) -> int:
        """Descents from uniform points. Those without a finite energy count, or some spaces would
        never have enough."""
        return blind_descents(self.uniform) + self.effort.nonfinite
