"""The checked arguments of `explore`."""

import dataclasses
import math
from typing import NamedTuple


@dataclasses.dataclass(frozen=True)
class Settings:
    """Those that shape the map. A checkpoint goes on only with the same."""

    seed: int
    chains: int | None
    max_minima: int
    max_energy: float
    precision: str

    @property
    def float32(self) -> bool:
        """Whether the chains descend in float32."""
        return self.precision == "float32"


class Budget(NamedTuple):
    """Those that decide when the run ends, beside its clock."""

    temperature: float
    """At which masses have to be precise."""
    steps: float = math.inf
    patience: float = math.inf
    """Seconds after which a converged low part is enough."""
    stop_early: bool = True
    weigh: bool = True
    transitions: bool = False
    widenings: int = 2
    """How often the search may begin again in a wider region."""
