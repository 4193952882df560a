"""A few cheap steps downhill, for the points of a string. They need not define a basin."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxelm.kernels.descent import HUGE, energy_and_gradient
from jaxelm.kernels.fences import once
from jaxelm.kernels.objective import Objective

EVALUATIONS = 5


class _Slide(NamedTuple):
    at: Array
    energy: Array
    gradient: Array
    trial: Array


def slide(objective: Objective, x: Array, cap: Array) -> Array:
    """A batch of points after steps along the gradient, none longer than the point's `cap`."""
    chart = objective.space._charts().flow

    def step(old: _Slide, cap: Array, energy: Array, raw: Array) -> _Slide:
        good, first = jnp.isfinite(energy) & (energy <= old.energy), jnp.isinf(old.energy)
        move, turn = old.trial - old.at, chart.tangent(old.at, raw) - old.gradient
        at = jnp.where(good, old.trial, old.at)
        gradient = jnp.where(good, chart.tangent(old.trial, raw), old.gradient)
        # Half of the time in which the gradient would change by its own size.
        time = jnp.sqrt(jnp.sum(move**2) / (jnp.sum(turn**2) + 1 / HUGE)) / 2
        longest = jnp.where(good, cap, 0.3 * jnp.max(jnp.abs(move)))
        limit = longest / (jnp.max(jnp.abs(gradient)) + 1 / HUGE)
        time = jnp.where(first, limit, jnp.minimum(time, limit))
        trial = chart.clip(at - time * gradient)
        return _Slide(at, jnp.where(good, energy, old.energy), gradient, trial)

    def tick(count: Array, old: _Slide) -> _Slide:
        evaluate = jax.vmap(lambda u: energy_and_gradient(objective, u))
        return jax.vmap(step)(old, cap, *once(count, lambda: evaluate(old.trial)))

    u = jax.vmap(lambda x: chart.clip(chart.coords(x)))(x)
    start = _Slide(u, jnp.full_like(cap, jnp.inf), jnp.zeros_like(u), u)
    return jax.vmap(chart.point)(jax.lax.fori_loop(0, EVALUATIONS, tick, start).at)
