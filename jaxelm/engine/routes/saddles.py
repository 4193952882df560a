"""The saddles near the peaks of a path."""

from typing import NamedTuple

import jax
import numpy as np

from jaxelm.engine.routes.ground import Ground
from jaxelm.engine.routes.valleys import lowered
from jaxelm.kernels.saddles import Climb, FollowEigenvector, Limits, Turn

_TURNS, _CHECKING_TURNS = 30, 200
"""The most steps in the search for an axis: on the way, and for a second one at the end."""
_SPARE = 0.5
"""Where evaluations are dear, the latter are made only if one for each dimension is within this
share of those that the route took."""
_CLIMBS = 40
_LONGEST_CLIMB = 0.1
"""As a share of a problem's length. The axis is found anew after as long a way across it."""
_ACROSS = 1.5
"""The longest step across, in those lengths."""
_FLAT = 1e-4
"""A second curvature counts as zero down to this share of the first."""


class Summits(NamedTuple):
    """Where each search ended."""

    u: np.ndarray
    energy: np.ndarray
    axis: np.ndarray
    curvature: np.ndarray
    found: np.ndarray


def climbed(
    ground: Ground,
    u: np.ndarray,
    energy: np.ndarray,
    guess: np.ndarray,
    length: np.ndarray,
    patience: int,
) -> Summits:
    """The saddle near each point. A search ends where no curvature is negative."""
    flat = ground.tolerance(energy) / length**2
    goal = ground.thrifty * ground.tolerance(energy) / 2
    search = Climb(u, 0 * u, guess, _LONGEST_CLIMB * length, flat, goal)
    limits = Limits(_CLIMBS, _TURNS, patience, _ACROSS, 1.0, False, ground.sizes.care)
    limits = jax.tree.map(np.asarray, limits)
    end, reached = ground.run(FollowEigenvector, search, shared=(ground.rounding, limits))
    return Summits(end.u, reached.energy, end.mode, reached.curvature, reached.found)


def falls_one_way(ground: Ground, u: np.ndarray, axis: np.ndarray, length: float) -> bool | None:
    """Whether a stationary point, given as a batch of one, has no second way down. It is None if
    that would take more evaluations to tell than can be spared."""
    if u.shape[1] == 1:
        return True
    spare = int(_SPARE * ground.program.budget.evaluations)
    if ground.thrifty and u.shape[1] > spare:
        return None
    lengths = np.full(1, length)
    at = (u, lowered(ground, u, None, lengths, 0).gradient, _LONGEST_CLIMB * lengths)

    def softest(guess: np.ndarray, other: np.ndarray, turns: int, enough: float) -> np.ndarray:
        shared = (np.int32(turns), np.float64(enough), jax.tree.map(np.asarray, ground.sizes.care))
        return ground.run(Turn, *at, guess, other, shared=shared)

    guess = np.random.default_rng(0).normal(size=u.shape)
    if ground.thrifty:  # The climb has shown the first.
        _, second, stands = softest(guess, axis, spare, 0)
        return bool(second[0] > 0) if stands[0] or second[0] < 0 else None
    axis, first, _ = softest(axis, 0 * axis, _TURNS, 0)
    flat = _FLAT * abs(first[0])
    axis, first, _ = softest(axis, 0 * axis, _CHECKING_TURNS, flat)
    second = softest(guess, axis, _CHECKING_TURNS, flat)[1]
    return bool(first[0] < 0 and second[0] > -flat)
