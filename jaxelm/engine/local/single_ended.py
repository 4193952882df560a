"""Approach saddles from minima, in random directions, by gradients alone."""

from typing import Any, NamedTuple

import jax
import numpy as np

from jaxelm.engine.local.interface import Local
from jaxelm.engine.local.stationary import coordinates, place
from jaxelm.engine.runtime.rows import put, take
from jaxelm.kernels.lbfgs import Noise
from jaxelm.kernels.proposals import SPARSEST
from jaxelm.kernels.saddles import Ascend, Care, Climb, Limits, Reached

FIRST_KICK = (0.003, 0.045)
"""The range of the length of a kick out of a minimum, in the smooth chart, zoomed."""
NEAR = 100
"""In windows: a search ends when it is this close in energy to its saddle."""
USUAL_WORK = 220
"""Of one search, in steps of a descent."""
_STRIDES = (0.004, 0.012)
"""Likewise zoomed. Short strides lead to the lowest saddles, and long ones to more varied ones."""
_SOFT = 0.5
"""The share of the searches that follow a soft axis from the start. Those find collective moves."""
_LIMITS = Limits(cycles=4, turns=5, relaxations=8, cap=3.0, reach=np.inf, convex=True)
_THRIFTY = _LIMITS._replace(turns=3, relaxations=4, care=Care(difference=0.01, aligned=0.2))
_HASTE = 2.5
"""Where evaluations are dear, strides are so many times as long."""
_CALLS = 11
"""Searches that have ended leave the batch between them."""
_WIDEST = 128
"""Searches in a batch, which lasts as long as its slowest."""
_OVERSHOOT = 1.1
"""A search is given up at this many times the climb to its ceiling."""
_NUDGE = 1e-3
"""In the smooth chart, zoomed: from a rough saddle to the points on either side of it."""


class Approached(NamedTuple):
    """The searches that came near a saddle."""

    rows: np.ndarray
    around: np.ndarray
    """Three tables of points: where each stands, a little way down one side, and down the other."""
    energy: np.ndarray
    ended: int
    """How many of all did so or passed their ceiling. The others show nothing."""


def prepare(local: Local) -> None:
    """Begin to compile."""
    u, number = np.empty((1, local.geometry.dim)), np.empty(1)
    climb = Climb(u, u, u, number, number, number)
    local.program.prepare_step(Ascend, climb, **_options(local))


def from_minima(
    local: Local,
    x: np.ndarray,
    floor: np.ndarray,
    ceiling: np.ndarray,
    rng: np.random.Generator,
    starts: np.ndarray | None = None,
) -> Approached:
    """One search from each of some minima, whose energies are `floor`, to a saddle below its
    `ceiling`. It fails where curvatures differ by much more than a cluster's do.

    It sets out for its point in `starts`, or else in a random direction.
    """
    program, zoom = local.program, local.rule.zoom
    u = coordinates(program, kicked(local, x, FIRST_KICK, rng) if starts is None else starts)
    mode = u - coordinates(program, x)
    push = mode * (rng.random((len(x), 1)) >= _SOFT)
    stride = zoom * _HASTE**program.thrifty * log_uniform(_STRIDES, len(x), rng)
    searches = Climb(u, push, mode, stride, np.zeros(len(x)), NEAR * local.window_at(floor))
    energy, _, gap, found = reached = Reached._make(
        [*np.zeros((3, len(x))), np.zeros(len(x), bool)]
    )
    live = np.arange(len(x))
    for _ in range(_CALLS):
        further = program.search(Ascend, take(searches, live), **_options(local))
        put((searches, reached), live, further)
        live = np.flatnonzero((energy - floor < _OVERSHOOT * (ceiling - floor)) & ~found)
        if not len(live):
            break
    rows = np.flatnonzero(found & (energy < ceiling + gap))
    ended = len(x) - len(live)
    nudges = _NUDGE * zoom * searches.mode[rows] * np.array([0, 1, -1])[:, None, None]
    return Approached(rows, place(program, searches.u[rows] + nudges), energy[rows], ended)


def _options(local: Local) -> dict[str, Any]:
    shared = (
        Noise(np.float64(0), local.rule.noise),
        jax.tree.map(np.asarray, _THRIFTY if local.program.thrifty else _LIMITS),
    )
    return {"shared": shared, "lanes": min(local.program.width, _WIDEST)}


def kicked(
    local: Local, x: np.ndarray, lengths: tuple[float, float], rng: np.random.Generator
) -> np.ndarray:
    """Each point moved by a log-uniform length, along one coordinate or up to all."""
    program = local.program
    u = coordinates(program, x)
    length = local.rule.zoom * log_uniform(lengths, len(u), rng)
    order = rng.random(u.shape)
    share = u.shape[1] ** -rng.uniform(0, SPARSEST, len(u))
    kick = rng.normal(size=u.shape) * (order <= np.maximum(order.min(axis=1), share)[:, None])
    return place(program, u + kick * (length / np.linalg.norm(kick, axis=1))[:, None])


def log_uniform(limits: tuple[float, float], count: int, rng: np.random.Generator) -> np.ndarray:
    """Lengths between two limits."""
    return np.exp(rng.uniform(np.log(min(limits)), np.log(max(limits)), count))
