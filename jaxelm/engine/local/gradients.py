"""Name what is wrong with a gradient: NaN where the energy is finite, or jumps."""

from typing import NamedTuple

import numpy as np

from jaxelm.engine.local.hooks import shown
from jaxelm.engine.local.interface import Local
from jaxelm.engine.local.pilot import Pilot, given_starts
from jaxelm.engine.local.probing import generic_directions
from jaxelm.kernels.queries import SLOPES

_REACH, _HALVINGS = 1e-3, 20
"""In the space's units, zoomed: half of a line on which a jump is sought. It is then halved."""
_PERSISTS, _ROUNDING = 1e-3, 1e-9
"""What is left at a jump, at least: of the slope's change along that line, and of the slope."""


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


def beside_kinks(local: Local, x: np.ndarray) -> np.ndarray:
    """Whether the gradient jumps near each point. A smooth one's change halves with the line."""
    program, geometry = local.program, local.geometry
    way = _REACH * local.rule.zoom * geometry.unit * generic_directions(geometry.size)[0]

    def slopes(places: np.ndarray) -> np.ndarray:
        return program.answer(SLOPES, program.confine(x + places[:, None] * way)[1])[1] @ way

    low, width = np.full(len(x), -1.0), 2.0
    with np.errstate(all="ignore"):  # What is not finite shows no jump.
        left, right = slopes(low), slopes(low + width)
        whole = np.abs(right - left)
        for _ in range(_HALVINGS):
            width /= 2
            middle = slopes(low + width)
            later = np.abs(right - middle) > np.abs(middle - left)
            low, left, right = np.where(later, [low + width, middle, right], [low, left, middle])
        return np.abs(right - left) > _PERSISTS * whole + _ROUNDING * np.abs(left)
