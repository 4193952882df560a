"""Follow a valley with a kink along its floor, where gradient and Newton steps both stall.

BFGS with a weak Wolfe line search does that: steps that cross the kink teach it an unbounded
curvature there (Lewis and Overton, "Nonsmooth optimization via quasi-Newton methods", 2013). It
breaks down when rounding puts it exactly on the kink, and is then begun again a little way off.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxelm.kernels import curvature, rows
from jaxelm.kernels.descent import Rule
from jaxelm.kernels.flow import RESOLUTION, TINY
from jaxelm.kernels.newton import Values
from jaxelm.kernels.objective import finite, walled
from jaxelm.kernels.queries import SLOPES
from jaxelm.kernels.steps import Question, Step

STEPS = 64
"""Evaluations in one call."""
FRUITLESS = 3
"""A search has ended once so many attempts in a row have found nothing lower."""
_NUDGES = np.array([1e-5, 1e-3, 1e-4])
"""Zoomed: how far from the best point those attempts begin."""
_ARMIJO, _WOLFE = 1e-4, 0.5
"""The share of the promised fall that a step must deliver, and of the slope that it may keep."""
_PATIENCE, _PATIENCE_PER_DIMENSION = 30, 6
"""Evaluations without a clear fall, after which an attempt has ended."""


class Follower(NamedTuple, Generic[Values]):
    """One search, in the smooth chart."""

    best: Values
    lowest: Values
    """With `best`, the outcome of the attempts that have ended."""
    attempts: Values
    """How many there were, and how many of the last were fruitless."""
    u: Values
    energy: Values
    """Infinite before an attempt's first evaluation."""
    gradient: Values
    inverse: Values
    """Of the Hessian, as BFGS has learnt it."""
    bracket: Values
    """Shares of the step: one that is too short, the next to try, and one that is too long."""
    idle: Values


def begin(u: np.ndarray, energy: np.ndarray) -> Follower:
    """Searches from a batch of points."""
    count, dim = u.shape
    zeros = (np.zeros((count, *shape)) for shape in ((dim,), (dim, dim), (3,), ()))
    return Follower(u, energy, np.zeros((count, 2), int), u.copy(), np.full(count, np.inf), *zeros)


@dataclass
class FollowCreases(Step):
    """`STEPS` more for each search."""

    rule: Rule
    queries = (SLOPES,)

    def begin(self, real: Array, batch: Follower) -> Any:
        """See `Step`."""
        return real, batch, jnp.int32(0)

    def pending(self, state: Any) -> Array:
        """See `Step`."""
        return state[2] < STEPS

    def ask(self, state: Any) -> tuple[Question]:
        """See `Step`."""
        trials = jax.vmap(partial(_trial, self.rule))(state[1])
        return (curvature.ask_slopes(self.domain, state[0], trials.u),)

    def tell(self, state: Any, answer: Any) -> Any:
        """See `Step`."""
        real, batch, ticks = state
        trials = jax.vmap(partial(_trial, self.rule))(batch)
        energy, gradient = curvature.told_slopes(self.domain, trials.u, answer)
        new = jax.vmap(partial(_step, self.rule))(batch, trials, walled(energy), finite(gradient))
        return real, new, ticks + 1

    def end(self, state: Any) -> Follower:
        """See `Step`."""
        return state[1]


class _Trial(NamedTuple):
    u: Array
    move: Array
    share: Array
    most: Array
    """With `share`, of the whole step, which has this `length`."""
    length: Array
    nudge: Array


def _trial(rule: Rule, old: Follower) -> _Trial:
    made, fruitless = old.attempts
    nudge = rule.zoom * jnp.asarray(_NUDGES)[fruitless % FRUITLESS]
    aside = old.best + nudge * jnp.sin((made + 1) * np.arange(1, len(old.u) + 1) ** 1.5)
    direction = -old.inverse @ old.gradient
    length = jnp.linalg.norm(direction) + TINY
    most = rule.cap * rule.zoom / length  # So that no step hops a ridge.
    share = jnp.minimum(old.bracket[1], most)
    move = finite(share * direction)
    u = jnp.where(jnp.isinf(old.energy), aside, old.u + move)
    return _Trial(u, move, share, most, length, nudge)


def _step(rule: Rule, old: Follower, tried: _Trial, energy: Array, gradient: Array) -> Follower:
    trial, move, share, most, length, nudge = tried
    first, dim = jnp.isinf(old.energy), len(old.u)
    (made, fruitless), (short, _, long) = old.attempts, old.bracket
    slope, new_slope = old.gradient @ move, gradient @ move
    lower = energy < old.energy + _ARMIJO * slope
    taken = first | (lower & ((new_slope > _WOLFE * slope) | (share >= most)))
    short = jnp.where(lower, share, short)
    long = jnp.where(lower, long, share)
    bracket = jnp.stack([short, jnp.where(jnp.isinf(long), 2 * share, (short + long) / 2), long])
    learnt = _updated(old.inverse, move, gradient - old.gradient)
    inverse = jnp.where(taken & (new_slope > slope), learnt, old.inverse)
    noise = rule.noise * rule.stretch(old.lowest)
    new = old._replace(
        u=jnp.where(taken, trial, old.u),
        energy=jnp.where(taken, energy, old.energy),
        gradient=jnp.where(taken, gradient, old.gradient),
        inverse=jnp.where(
            first, jnp.eye(dim) * nudge / (jnp.linalg.norm(gradient) + TINY), inverse
        ),
        bracket=jnp.where(taken, jnp.array([0, 1, jnp.inf]), bracket),
        idle=jnp.where(taken & (energy < old.energy - noise), 0, old.idle + 1),
    )

    narrow = ~taken & ((long - short) * length < RESOLUTION)
    broken = ~first & (~(slope < 0) | narrow)
    ended = broken | jnp.isinf(new.energy) | (new.idle > _PATIENCE + _PATIENCE_PER_DIMENSION * dim)
    gained = new.energy < old.lowest - rule.tolerance * rule.stretch(old.lowest)
    afresh = new._replace(
        best=jnp.where(new.energy < old.lowest, new.u, old.best),
        lowest=jnp.minimum(new.energy, old.lowest),
        attempts=jnp.stack([made + 1, jnp.where(gained, 0, fruitless + 1)]),
        energy=jnp.full_like(energy, jnp.inf),
        idle=jnp.zeros_like(new.idle),
    )
    return rows.choose(ended, afresh, new)


def _updated(inverse: Array, move: Array, change: Array) -> Array:
    """The BFGS update."""
    scaled = move / (move @ change)
    image = inverse @ change
    cross = jnp.outer(scaled, (move + (change @ image) * scaled) / 2 - image)
    return inverse + cross + cross.T
