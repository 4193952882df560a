"""The descent that defines basins, as a step that costs one evaluation.

By default it is projected Armijo descent in the space's own metric. Steps are capped, and sized
by the change of the gradient so that they track the gradient flow and do not hop ridges. Once
steps are short, or many, L-BFGS takes over under the same cap. A problem's own descent replaces
both. In a discrete space the default is to take the best neighbour until none is lower.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxelm.kernels.fences import once
from jaxelm.kernels.neighbours import best_neighbour
from jaxelm.kernels.objective import Objective
from jaxelm.spaces._base import Chart

RUNNING, CONVERGED, STALLED, CAPPED, BLOCKED, SKIPPED = range(6)
"""STALLED: no step helps, as at a kink. BLOCKED: the way down leads into non-finite energies."""

HUGE = 1e100

_FIRST_STEP = 0.125
"""The first step of a descent, as a share of the cap."""
_FLOW_STEPS = 60
_SHORT_STEP = 1e-3
_GRADIENT_CHANGE = 0.5


class Rule(NamedTuple):
    """The numbers that make the descent one definite map from points to minima."""

    tolerance: Any
    """Stop when less than this much energy is left to lose."""
    noise: Any
    """Energy differences below this are rounding."""
    cap: Any
    """The longest step along any coordinate, in the space's units."""
    limit: Any
    """The most evaluations."""

    def stored(self) -> dict[str, Any]:
        """As a map keeps it."""
        return {name: value.item() for name, value in self._asdict().items()}


class Descent(NamedTuple):
    """One descent under way. `trial` is evaluated next; `at` is the lowest point so far."""

    at: Any
    energy: Any
    trial: Any
    status: Any
    count: Any
    memory: Any


class Memory(NamedTuple):
    """What a descent by gradients carries from step to step."""

    gradient: Array
    radius: Array
    following: Array
    steps: Array
    changes: Array
    scale: Array


def begin(objective: Objective, rule: Rule, x: Array) -> Descent:
    """A descent from `x`."""
    memory: Any = jnp.zeros(())
    if _by_gradient(objective):
        chart = objective.space._charts().flow
        x = chart.clip(chart.coords(x))
        history, radius = jnp.zeros((min(x.size + 1, 8), x.size)), rule.cap * _FIRST_STEP
        memory = Memory(jnp.zeros_like(x), radius, jnp.array(True), history, history, memory)
    return Descent(x, jnp.array(jnp.inf, float), x, jnp.int32(RUNNING), jnp.int32(0), memory)


def position(objective: Objective, state: Descent) -> Array:
    """The lowest point so far."""
    if not _by_gradient(objective):
        return state.at
    return objective.space._charts().flow.point(state.at)


def advance(
    objective: Objective, rule: Rule, batch: Descent, ticks: Array
) -> tuple[Descent, Array]:
    """Step a batch `ticks` times, or until all of it has finished. Returns the ticks taken."""
    evaluate = jax.vmap(partial(_evaluate, objective, rule))

    def tick(carry: tuple[Descent, Array]) -> tuple[Descent, Array]:
        batch, taken = carry
        values = once(taken, lambda: evaluate(batch.trial))
        return jax.vmap(partial(_step, objective, rule))(batch, *values), taken + 1

    def unfinished(carry: tuple[Descent, Array]) -> Array:
        return (carry[1] < ticks) & jnp.any(carry[0].status == RUNNING)

    return jax.lax.while_loop(unfinished, tick, (batch, jnp.zeros((), int)))


def _by_gradient(objective: Objective) -> bool:
    return objective.hooks.descent is None and not objective.space._discrete


@jax.jit
def _evaluate(objective: Objective, rule: Rule, trial: Array) -> tuple[Array, Array]:
    """The energy, and either its gradient or the next point of the descent."""
    if objective.hooks.descent is not None:
        return objective.energy(trial), objective.improve(trial)
    if objective.space._discrete:
        energy = objective.energy(trial)
        return energy, best_neighbour(objective, trial, energy, rule.tolerance)
    return energy_and_gradient(objective, trial)


@jax.jit
def energy_and_gradient(objective: Objective, u: Array) -> tuple[Array, Array]:
    """In the chart of the flow. The gradient is always finite."""
    chart = objective.space._charts().flow
    energy, gradient = jax.value_and_grad(lambda u: objective.raw_energy(chart.point(u)))(u)
    return energy, jnp.clip(jnp.where(jnp.isnan(gradient), 0, gradient), -HUGE, HUGE)


@jax.jit
def _step(
    objective: Objective, rule: Rule, state: Descent, energy: Array, result: Array
) -> Descent:
    """Judge the trial point and choose the next. A finished descent stays as it is."""
    if _by_gradient(objective):
        new = _gradient_step(objective.space._charts().flow, rule, state, energy, result)
    else:
        new = _own_step(rule, state, energy, result)
    status = jnp.where((new.status == RUNNING) & (new.count >= rule.limit), CAPPED, new.status)
    running = state.status == RUNNING
    return new._replace(
        at=jnp.where(running, new.at, state.at),
        energy=jnp.where(running, new.energy, state.energy),
        status=jnp.where(running, status, state.status).astype(jnp.int32),
        count=state.count + running,
    )


def _own_step(rule: Rule, state: Descent, energy: Array, improved: Array) -> Descent:
    drop, last = state.energy - energy, state.memory
    good = jnp.isfinite(energy) & (drop >= -rule.noise)
    # Drops that shrink by a ratio r leave drop * r / (1 - r) still to come.
    left_is_small = (state.count > 1) & (drop**2 <= rule.tolerance * (last - drop))
    done = (left_is_small & (drop <= 10 * rule.tolerance)) | (drop <= rule.noise)
    done |= jnp.all(improved == state.trial)
    failure = jnp.where(jnp.isfinite(energy), STALLED, BLOCKED)
    return Descent(
        jnp.where(good, state.trial, state.at),
        jnp.where(good, energy, state.energy),
        improved,
        jnp.where(good, jnp.where(done, CONVERGED, RUNNING), failure),
        state.count + 1,
        drop,
    )


def _gradient_step(chart: Chart, rule: Rule, state: Descent, energy: Array, raw: Array) -> Descent:
    old, first = state.memory, state.count == 0
    before, after = chart.tangent(state.at, old.gradient), chart.tangent(state.trial, raw)
    move, change = state.trial - state.at, after - before
    length, slope = jnp.max(jnp.abs(move)), _dot(old.gradient, move)
    turn = chart.tangent(state.at, raw) - before

    finite = jnp.isfinite(energy)
    armijo = energy <= state.energy + 1e-4 * jnp.minimum(slope, 0) + rule.noise
    # A ridge inside the step would spoil the trapezoid rule for the change of energy.
    surprise = jnp.abs(energy - state.energy - (slope + _dot(raw, move)) / 2)
    smooth = (surprise <= 0.1 * jnp.abs(slope) + rule.noise) | (length < _SHORT_STEP)
    on_course = ~old.following | (_dot(turn, turn) <= _dot(before, before))
    good = finite & (first | (armijo & smooth & on_course))

    curvature, change_size = _dot(move, change), _dot(change, change)
    convex = curvature > 1e-10 * jnp.sqrt(_dot(move, move) * change_size)
    learn = good & ~first & convex
    following = old.following & (state.count < _FLOW_STEPS) & ~(convex & (length < _SHORT_STEP))
    grown = jnp.where(following, 2 * length, jnp.maximum(old.radius, 2 * length))
    radius = jnp.where(first, old.radius, jnp.where(good, grown, 0.3 * length))
    weight = jax.lax.rsqrt(jnp.where(learn, curvature, 1))
    memory = Memory(
        jnp.where(good, raw, old.gradient),
        jnp.minimum(radius, rule.cap),
        following,
        jnp.where(learn, jnp.vstack([move * weight, old.steps[:-1]]), old.steps),
        jnp.where(learn, jnp.vstack([change * weight, old.changes[:-1]]), old.changes),
        jnp.where(learn, curvature / change_size, old.scale),
    )
    at, gradient = jnp.where(good, state.trial, state.at), jnp.where(good, after, before)

    # Following the flow: a second-order step that lets the gradient change by a set fraction.
    steepness = jnp.max(jnp.abs(gradient)) + 1 / HUGE
    time = _GRADIENT_CHANGE * jnp.sqrt(_dot(move, move) / (_dot(turn, turn) + 1 / HUGE))
    time = jnp.minimum(jnp.where(first, jnp.inf, time), memory.radius / steepness)
    bend = 0.5 * time * jnp.max(jnp.abs(before)) / (length + 1 / HUGE)
    bend = jnp.where(good & ~first, jnp.minimum(bend, 1), 0)
    flow = time * (gradient + bend * jnp.where(gradient == 0, 0, turn))

    newton = chart.tangent(at, jnp.where(gradient == 0, 0, _two_loop(memory, gradient)))
    promise = _dot(newton, gradient)
    direction = jnp.where(following | ~(promise > 0), flow, newton)
    reach = jnp.max(jnp.abs(direction)) + 1 / HUGE
    stretch = memory.radius / reach
    # On concave ground the remembered curvature says nothing of how far to go.
    concave = good & ~convex & ~following
    stretch = jnp.minimum(stretch, jnp.where(concave, jnp.maximum(2 * length / reach, 1), 1))

    tiny = (promise < rule.tolerance) & (state.energy - energy < 100 * rule.tolerance)
    done = (learn & ~following & tiny) | (good & (steepness <= 1 / HUGE))
    stuck = ~first & (length < 1e-11)
    status = jnp.where(done, CONVERGED, jnp.where(stuck, STALLED, RUNNING))
    return Descent(
        at,
        jnp.where(good, energy, state.energy),
        chart.clip(at - stretch * direction),
        jnp.where(~finite & (length < 1e-9), BLOCKED, status),
        state.count + 1,
        memory,
    )


def _dot(a: Array, b: Array) -> Array:
    return jnp.sum(a * b)


def _two_loop(memory: Memory, gradient: Array) -> Array:
    """The L-BFGS product. Pairs are stored newest first, scaled to unit curvature."""

    def back(q: Array, pair: tuple[Array, Array]) -> tuple[Array, Array]:
        alpha = _dot(pair[0], q)
        return q - alpha * pair[1], alpha

    def forth(r: Array, triple: tuple[Array, Array, Array]) -> tuple[Array, None]:
        return r + (triple[2] - _dot(triple[1], r)) * triple[0], None

    q, alphas = jax.lax.scan(back, gradient, (memory.steps, memory.changes))
    triples = (memory.steps, memory.changes, alphas)
    return jax.lax.scan(forth, memory.scale * q, triples, reverse=True)[0]
