"""The checked arguments of `explore` that shape the map."""

import dataclasses

from jaxelm.spaces import Space

_MOST_ENTRIES = 2**24
"""Listed minima times coordinates, which keeps the tables of very large points in bounds."""


@dataclasses.dataclass(frozen=True)
class Settings:
    """See `explore`."""

    seed: int
    chains: int | None
    temperature: float
    max_minima: int
    max_energy: float
    precision: str

    def listed(self, space: Space) -> int:
        """The most minima that are listed."""
        return min(self.max_minima, _MOST_ENTRIES // space._size + 1)
