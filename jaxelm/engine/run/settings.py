"""The checked arguments of `explore` that shape the map."""

import dataclasses


@dataclasses.dataclass(frozen=True)
class Settings:
    """A checkpoint goes on only with the same."""

    seed: int
    chains: int | None
    max_minima: int
    max_energy: float
    precision: str
    around: str = "None"
    """A name for the point."""
    min_depth: float = 0.0

    @property
    def float32(self) -> bool:
        """Whether the chains descend in float32."""
        return self.precision == "float32"
