"""Name a gradient that is NaN where the energy is finite. No descent can leave such a point."""

from typing import NamedTuple

import numpy as np

from jaxelm.engine.local.hooks import shown
from jaxelm.engine.local.interface import Local
from jaxelm.engine.local.pilot import Pilot, given_starts


class Fault(NamedTuple):
    """The lowest such point that was drawn."""

    text: str
    lowest: bool
    """Whether no descent got lower, so that the bottom of the map would be missing."""


def nan_gradient(local: Local, pilot: Pilot) -> Fault | None:
    """Among the pilot's drawn starts. An isolated point, such as a cone's tip, is never drawn."""
    program = local.program
    drawn = np.flatnonzero(np.arange(len(pilot.starts)) >= len(given_starts(program)))
    if not len(rows := drawn[program.nan_gradient(pilot.starts[drawn])]):
        return None
    row = rows[np.argmin(pilot.energies[rows])]
    text = (
        f"The gradient is NaN at the point {shown(local, pilot.starts[row])}, where the energy is "
        f"{pilot.energies[row]:.7g}, and at {len(rows)} of {len(drawn)} sampled points in all. "
        "Usually a branch of jnp.where that is not taken holds a square root, a logarithm or a "
        "quotient out of its range, or an exponential that overflows. Give that branch a safe "
        "argument by a second jnp.where."
    )
    return Fault(text, bool(np.isin(np.argmin(pilot.ends.energy), rows)))
