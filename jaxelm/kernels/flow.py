"""Descent along the gradient flow, in the space's own metric.

Projected Armijo steps are capped, and sized by the change of the gradient so that they track the
flow and do not hop ridges. Once steps are short, or many, L-BFGS takes over under the same cap.

Nothing but the cap limits a step from above, and a step may double the last, so a descent crosses
any number of decades. What counts as short is set by the wells, through the rule's zoom.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxelm.compat.fences import Fence
from jaxelm.kernels import lbfgs, queries
from jaxelm.kernels.descent import BLOCKED, CONVERGED, RUNNING, SKIPPED, STALLED, Descents, Rule
from jaxelm.kernels.lbfgs import ARMIJO, LEAST_COSINE, PAIRS, RETREAT, dot
from jaxelm.kernels.objective import Domain
from jaxelm.kernels.steps import pulled

HUGE = 1e100
"""Gradients are clipped to this, so that their products stay finite."""
TINY = 1 / HUGE

_FIRST_STEP = 0.125
"""The first step, as a share of the zoomed cap."""
_FLOW_STEPS, _STEPS_PER_FOLD = 60, 8
"""Steps that follow the flow at most, and more for each factor of e in the zoom. By then the basin
is seldom in doubt."""
_SHORT_STEP = 1e-3
"""Zoomed. No ridge is expected to hide in a shorter step."""
_GRADIENT_CHANGE = 0.5
"""The share by which a step along the flow may change the gradient."""
_SURPRISE = 0.1
"""The share of the promised fall by which the trapezoid rule may miss."""
_STALLED_STEP, _BLOCKED_STEP = 1e-11, 1e-9
"""Zoomed: steps so short that no other will help."""
RESOLUTION = 2e-16
"""In the space's units: the shortest step that coordinates can hold."""


class Memory(NamedTuple):
    """What a descent by gradients carries from step to step."""

    gradient: Array
    radius: Array
    following: Array
    """Whether it still follows the flow."""
    steps: Array
    changes: Array
    """With `steps`, the pairs of L-BFGS: newest first, and scaled to unit curvature."""
    scale: Array


class Flow:
    """The `Method` for a continuous problem that has no descent of its own."""

    query = queries.SLOPES

    def __init__(self, domain: Domain) -> None:
        self._geometry = domain.geometry

    def blank(self, lanes: int) -> Descents:
        """Lanes with nothing to do."""
        dim = self._geometry.flow_size
        point: Any = np.zeros((dim, lanes))
        number: Any = np.zeros(lanes)
        pairs: Any = np.zeros((min(dim + 1, PAIRS), dim, lanes))
        count = number.astype(np.int32)
        memory = Memory(point, number, number > 0, pairs, pairs, number)
        return Descents(point, number, point, count + SKIPPED, count, tuple(memory))

    def enter(self, x: Array) -> Array:
        """Coordinates in the chart of the flow."""
        chart = self._geometry.charts().flow
        return chart.clip(chart.coords(x))

    def leave(self, coords: Array) -> Array:
        """The inverse of `enter`."""
        return self._geometry.charts().flow.point(coords)

    def read(self, rule: Rule, coords: Array, energy: Array, info: Array) -> tuple[Array, Array]:
        """The compressed energy, and a gradient of it that is always finite."""
        gradient = pulled(self._geometry.charts().flow, coords, info)
        gradient *= jnp.where(jnp.abs(energy) > rule.roof, rule.roof / jnp.abs(energy), 1)
        gradient = jnp.clip(jnp.where(jnp.isnan(gradient), 0, gradient), -HUGE, HUGE)
        return rule.compressed(energy), gradient

    def energy(self, rule: Rule, value: Array) -> Array:
        """The energy that a compressed one stands for."""
        return rule.expanded(value)

    def tangent(self, coords: Array, gradient: Array) -> Array:
        """Each lane's gradient without the part that would push it through a bound."""
        return jax.vmap(self._geometry.charts().flow.tangent, -1, -1)(coords, gradient)

    def clip(self, coords: Array) -> Array:
        """Each lane's nearest coordinates in the space."""
        return jax.vmap(self._geometry.charts().flow.clip, -1, -1)(coords)

    def _free(self, rule: Rule, state: Descents, info: Array) -> Array:
        """The lanes of L-BFGS whose way down in the metric leads off any bound that they are on.

        They heed no bound, since a gradient with entries left out points across a narrow valley.
        """
        memory = Memory(*state.memory)
        way = rule.metric @ memory.gradient
        inward = jnp.all(self.tangent(state.at, way) == way, axis=0)
        return inward & ~memory.following & (state.evaluations > 0)

    def step(self, rule: Rule, state: Descents, energy: Array, info: Array) -> Descents:
        """Judge each lane's trial, whose gradient is `info`, and choose its next."""
        once = Fence(rule.cap)
        old = Memory(*state.memory)
        first = state.evaluations == 0
        before = self.tangent(state.at, old.gradient)
        after = self.tangent(state.trial, info)
        turn = self.tangent(state.at, info) - before
        if rule.metric.size:
            free = jax.lax.cond(rule.metric[0, 0] > 0, self._free, _nowhere, rule, state, info)
            before = jnp.where(free, old.gradient, before)
            after = jnp.where(free, info, after)
        move = state.trial - state.at
        change = after - before
        pairs = [(old.gradient, move), (info, move), (move, change), (move, move)]
        pairs += [(turn, turn), (before, before), (change, change)]
        dots, (length, old_steepness) = measure(pairs, [move, before])
        slope, new_slope, curvature, move_size, turn_size, before_size, change_size = dots

        finite = jnp.isfinite(energy)
        short = length < _SHORT_STEP * rule.zoom
        armijo = energy <= state.energy + ARMIJO * jnp.minimum(slope, 0) + rule.noise
        # A ridge inside the step would spoil the trapezoid rule for the change of energy.
        surprise = jnp.abs(energy - state.energy - (slope + new_slope) / 2)
        smooth = (surprise <= _SURPRISE * jnp.abs(slope) + rule.noise) | short
        on_course = ~old.following | (turn_size <= before_size)
        good = once(finite & (first | (armijo & smooth & on_course)))

        convex = once(curvature > LEAST_COSINE * jnp.sqrt(move_size * change_size))
        learn = good & ~first & convex
        flow_steps = _FLOW_STEPS - _STEPS_PER_FOLD * jnp.log(rule.zoom)
        settling = (state.evaluations >= flow_steps) | (convex & short)
        following = once(first | (old.following & ~settling))
        grown = jnp.where(following, 2 * length, jnp.maximum(old.radius, 2 * length))
        radius = jnp.where(good, grown, RETREAT * length)
        radius = jnp.where(first, _FIRST_STEP * rule.cap * rule.zoom, radius)
        radius = once(jnp.minimum(radius, rule.cap))
        shaped = _preconditioner(rule)
        if rule.metric.size:
            change_size = dot(change, shaped(change))
        weight = once(jax.lax.rsqrt(jnp.where(learn, curvature, 1)))

        def remembered(pairs: Array, newest: Array) -> Array:
            pushed = lbfgs.remembered(pairs, newest * weight)
            return jnp.where(learn, pushed, jnp.where(first, 0, pairs))

        memory = Memory(
            gradient=jnp.where(good, info, old.gradient),
            radius=radius,
            following=following,
            steps=remembered(old.steps, move),
            changes=remembered(old.changes, change),
            scale=jnp.where(learn, curvature / change_size, jnp.where(first, 0, old.scale)),
        )
        at = once(jnp.where(good, state.trial, state.at))
        gradient = once(jnp.where(good, after, before))
        newton = lbfgs.two_loop(
            memory.steps, memory.changes, lambda q: memory.scale * shaped(q), gradient
        )
        newton = self.tangent(at, jnp.where(gradient == 0, 0, newton))
        (promise,), (steepness,) = measure([(newton, gradient)], [gradient])

        # Following the flow: a second-order step that lets the gradient change by a set share.
        steepness += TINY
        time = _GRADIENT_CHANGE * jnp.sqrt(move_size / (turn_size + TINY))
        # An infinite gradient, as of a square root on its bound, says nothing of the way there.
        time = jnp.where(first | (turn_size > HUGE), jnp.inf, time)
        time = once(jnp.minimum(time, radius / steepness))
        bend = 0.5 * time * old_steepness / (length + TINY)
        bend = once(jnp.where(good & ~first, jnp.minimum(bend, 1), 0))
        flow = time * (gradient + bend * jnp.where(gradient == 0, 0, turn))

        direction = jnp.where(following | ~(promise > 0), flow, newton)
        reach = longest(direction) + TINY
        # On concave ground the remembered curvature says nothing of how far to go.
        concave = good & ~convex & ~following
        stretch = jnp.where(concave, jnp.maximum(2 * length / reach, 1), 1)
        stretch = once(jnp.minimum(radius / reach, stretch))

        spent = (promise < rule.tolerance) & (state.energy - energy < 100 * rule.tolerance)
        done = (learn & ~following & spent) | (good & (steepness <= TINY))
        stalled = ~first & (length < jnp.maximum(_STALLED_STEP * rule.zoom, RESOLUTION))
        blocked = ~finite & (length < jnp.maximum(_BLOCKED_STEP * rule.zoom, 10 * RESOLUTION))
        status = jnp.where(done, CONVERGED, jnp.where(stalled, STALLED, RUNNING))
        return Descents(
            at=at,
            energy=jnp.where(good, energy, state.energy),
            trial=self.clip(at - stretch * direction),
            status=jnp.where(blocked, BLOCKED, status),
            evaluations=state.evaluations + 1,
            memory=tuple(memory),
        )


def measure(
    pairs: list[tuple[Array, Array]], vectors: list[Array]
) -> tuple[tuple[Array, ...], tuple[Array, ...]]:
    """`dot` of some pairs and `longest` of some vectors, in a single pass."""
    terms = (*(a * b for a, b in pairs), *map(jnp.abs, vectors))
    folds = [jax.lax.add] * len(pairs) + [jax.lax.max] * len(vectors)

    def fold(totals: tuple[Array, ...], new: tuple[Array, ...]) -> tuple[Array, ...]:
        return tuple(f(a, b) for f, a, b in zip(folds, totals, new, strict=True))

    results = jax.lax.reduce(terms, (np.float64(0),) * len(terms), fold, (0,))
    return results[: len(pairs)], results[len(pairs) :]


def longest(vector: Array) -> Array:
    """Each lane's largest coordinate, in size."""
    return jnp.max(jnp.abs(vector), axis=0)


def _nowhere(rule: Rule, state: Descents, info: Array) -> Array:
    return jnp.zeros(state.energy.shape, bool)


def _preconditioner(rule: Rule) -> Callable[[Array], Array]:
    """The product with the rule's metric. One kernel serves rules with and without."""
    if not rule.metric.size:
        return lambda vector: vector
    return partial(jax.lax.cond, rule.metric[0, 0] > 0, lambda v: rule.metric @ v, lambda v: v)
