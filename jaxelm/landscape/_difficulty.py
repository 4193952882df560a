"""How hard a landscape is to optimise."""

import math
from dataclasses import dataclass


@dataclass(frozen=True, repr=False)
class Difficulty:
    """A map in a few numbers. Printing it gives them in words.

    Attributes:
        minima: how many are listed.
        complete: whether the map vouches that there are no others.
        mass: the global basin's, with `mass_error`.
        volume: the global basin's, with `volume_error`: the chance that a descent from a uniform
            point ends there.
        trap: the minimum with the highest climb to a lower one, or None if there is one minimum.
        trap_depth: that climb; `inf` if no way out is known, and 0 if there is no trap.
        trap_verified: whether that climb is to a verified saddle, and not only an upper bound.
    """

    minima: int
    complete: bool
    mass: float
    mass_error: float
    volume: float
    volume_error: float
    trap: int | None
    trap_depth: float
    trap_verified: bool

    def __repr__(self) -> str:
        count = f"{self.minima:,} {'minimum' if self.minima == 1 else 'minima'}"
        lines = [count + ("." if self.complete else " listed; there may be more.")]
        if not math.isnan(self.mass + self.mass_error):
            shares = f"{self.mass:.3f} +- {self.mass_error:.3f} of the mass"
            if not math.isnan(self.volume):
                shares += f" and {self.volume:.3f} +- {self.volume_error:.3f} of the volume"
            lines.append(f"The global basin has {shares}.")
        if self.trap is not None:
            depth = f"{'' if self.trap_verified else 'at most '}{self.trap_depth:.4g} deep"
            depth = "with no known way out" if math.isinf(self.trap_depth) else depth
            lines.append(f"The deepest trap is minimum {self.trap}, {depth}.")
        return "\n".join(lines)
