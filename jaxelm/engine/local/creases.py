"""Finish descents that have stalled on a kink; see `kernels.creases`."""

from typing import NamedTuple

import numpy as np

from jaxelm.engine.local.interface import Known, Local
from jaxelm.engine.local.stationary import newton_width, place
from jaxelm.engine.runtime.rows import put, take
from jaxelm.kernels import creases

_EVALUATIONS, _PER_DIMENSION = 1500, 250
"""The most for one search."""


class Followed(NamedTuple):
    """The lowest point that each search has reached."""

    x: np.ndarray
    energy: np.ndarray
    settled: np.ndarray
    """Whether further attempts from there found nothing lower."""
    known: np.ndarray


def follow(local: Local, u: np.ndarray, energy: np.ndarray, known: Known | None) -> Followed:
    """Search from some smooth coordinates, whose energies are given."""
    program = local.program
    searches = creases.begin(u, energy)
    found = Followed(place(program, u), energy.copy(), *np.zeros((2, len(u)), bool))
    live = np.arange(len(u))
    lanes = 2 * newton_width(program)
    for _ in range((_EVALUATIONS + _PER_DIMENSION * local.geometry.dim) // creases.STEPS):
        searches = program.run(
            creases.FollowCreases, searches, shared=(local.plain_rule,), lanes=lanes
        )
        under_way = searches.energy < searches.lowest
        x = place(program, np.where(under_way[:, None], searches.u, searches.best))
        lowest = np.minimum(searches.energy, searches.lowest)
        settled = searches.attempts[:, 1] >= creases.FRUITLESS
        arrived = known(x, lowest) if known else np.zeros(len(x), bool)
        put(found, live, Followed(x, lowest, settled, arrived))
        live, searches = take((live, searches), ~settled & ~arrived)
        if not len(live):
            break
    return found
