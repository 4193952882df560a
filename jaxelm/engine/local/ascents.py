"""Approach saddles from minima, in random directions, by gradients and few Hessian products."""

from typing import NamedTuple

import numpy as np

from jaxelm.engine.local.interface import Local
from jaxelm.engine.local.stationary import coordinates, place
from jaxelm.engine.runtime.rows import put, take
from jaxelm.kernels import ascent
from jaxelm.kernels.ascent import Ascent, Reached
from jaxelm.kernels.proposals import SPARSEST

FIRST_KICK = (0.003, 0.045)
"""The range of the length of a kick out of a minimum, in the smooth chart, zoomed."""
NEAR = 100
"""In windows: an ascent ends when it is this close in energy to its saddle."""
USUAL_WORK = 4 * ascent.WORK
"""Of one ascent, in steps of a descent."""
_STRIDES = (0.004, 0.012)
"""Likewise zoomed. Short strides lead to the lowest saddles, and long ones to more varied ones."""
_SOFT = 0.5
"""The share of the ascents that follow a soft axis from the start. Those find collective moves."""
_CALLS = 10
_OVERSHOOT = 1.1
"""An ascent is given up at this many times the climb to its ceiling."""
_NUDGE = 1e-3
"""In the smooth chart, zoomed: from a rough saddle to the points on either side of it."""


class Approached(NamedTuple):
    """The ascents that came near a saddle."""

    rows: np.ndarray
    around: np.ndarray
    """Three tables of points: where each stands, a little way down one side, and down the other."""
    energy: np.ndarray
    gap: np.ndarray
    """Roughly how far that is from the saddle's."""


def prepare(local: Local) -> None:
    """Begin to compile."""
    u = np.empty((1, local.geometry.dim))
    local.program.prepare(ascent.ascend, Ascent(local.program.reference[None], u, u, np.empty(1)))


def from_minima(
    local: Local, x: np.ndarray, floor: np.ndarray, ceiling: np.ndarray, rng: np.random.Generator
) -> Approached:
    """One ascent from each of some minima, whose energies are `floor`, to a saddle below its
    `ceiling`. It fails where curvatures differ by much more than a cluster's do."""
    program, zoom = local.program, local.rule.zoom
    start = kicked(local, x, FIRST_KICK, rng)
    mode = coordinates(program, start) - coordinates(program, x)
    push = mode * (rng.random((len(x), 1)) >= _SOFT)
    searches = Ascent(start, push, mode, zoom * _log_uniform(_STRIDES, len(x), rng))
    energy, gap = reached = Reached(*np.zeros((2, len(x))))
    near = NEAR * local.window_at(floor)
    live = np.arange(len(x))
    for _ in range(_CALLS):
        further = program.map(ascent.ascend, take(searches, live), work=ascent.WORK)
        put((searches, reached), live, further)
        live = np.flatnonzero((energy - floor < _OVERSHOOT * (ceiling - floor)) & (gap > near))
        if not len(live):
            break
    rows = np.flatnonzero((gap <= near) & (energy < ceiling + gap))
    u, nudge = coordinates(program, searches.x[rows]), _NUDGE * zoom * searches.mode[rows]
    around = np.stack([searches.x[rows], place(program, u + nudge), place(program, u - nudge)])
    return Approached(rows, around, energy[rows], gap[rows])


def kicked(
    local: Local, x: np.ndarray, lengths: tuple[float, float], rng: np.random.Generator
) -> np.ndarray:
    """Each point moved by a log-uniform length, along one coordinate or up to all."""
    program = local.program
    u = coordinates(program, x)
    length = local.rule.zoom * _log_uniform(lengths, len(u), rng)
    order = rng.random(u.shape)
    share = u.shape[1] ** -rng.uniform(0, SPARSEST, len(u))
    kick = rng.normal(size=u.shape) * (order <= np.maximum(order.min(axis=1), share)[:, None])
    return place(program, u + kick * (length / np.linalg.norm(kick, axis=1))[:, None])


def _log_uniform(limits: tuple[float, float], count: int, rng: np.random.Generator) -> np.ndarray:
    return np.exp(rng.uniform(np.log(min(limits)), np.log(max(limits)), count))
