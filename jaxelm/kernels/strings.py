"""The string method: evenly spaced points slide downhill, and are spaced evenly again."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxelm.compat.fences import Fence
from jaxelm.compat.sharing import sharing_work
from jaxelm.kernels.descent import Rule
from jaxelm.kernels.flow import TINY, Flow, dot, longest
from jaxelm.kernels.objective import Objective

GRADIENT_STEPS, OWN_STEPS = 5, 3
"""Evaluations for each point in one sweep: by gradients, and by the problem's own descent."""
_RETREAT = 0.3
"""The share of a refused step that is tried next."""


class _Slide(NamedTuple):
    at: Array
    energy: Array
    gradient: Array
    trial: Array


def sweep(objective: Objective, rule: Rule, strings: Array) -> tuple[Array, Array]:
    """The strings after one sweep, and how far each moved at most, as a share of its spacing."""
    geometry = objective.geometry
    once = Fence(rule.cap)
    _, images, size = strings.shape
    spacing = geometry.length(strings[:, 1:] - strings[:, :-1]).mean(axis=1)
    x = strings.reshape(-1, size)
    reach = jnp.repeat(spacing / 2, images)
    if objective.hooks.descent is None:
        lower = _slide(Flow(objective), rule, x, jnp.minimum(reach / 2, rule.cap))
    else:
        lower = jax.vmap(partial(_improve, objective, rule))(x)
    move = jnp.where(jnp.isfinite(lower), lower - x, 0)
    move *= jnp.minimum(1, reach / (geometry.length(move) + TINY))[:, None]
    moved = once((x + move).reshape(strings.shape))
    moved = _respace(geometry.length(moved[:, 1:] - moved[:, :-1]) + TINY, moved)
    return moved, geometry.length(moved - strings).max(axis=1) / (spacing + TINY)


def _slide(flow: Flow, rule: Rule, x: Array, cap: Array) -> Array:
    """Cheap steps along the gradient, none longer than `cap`. They need not define a basin."""
    once = Fence(rule.cap)
    evaluate = jax.vmap(partial(flow.evaluate, rule))

    def step(count: Array, old: _Slide) -> _Slide:
        energy, raw = once(evaluate(old.trial.T))
        good = jnp.isfinite(energy) & (energy <= old.energy)
        move = old.trial - old.at
        turn = flow.tangent(old.at, raw.T) - old.gradient
        at = jnp.where(good, old.trial, old.at)
        gradient = jnp.where(good, flow.tangent(old.trial, raw.T), old.gradient)
        # Half of the time in which the gradient would change by its own size.
        time = jnp.sqrt(dot(move, move) / (dot(turn, turn) + TINY)) / 2
        limit = jnp.where(good, cap, _RETREAT * longest(move)) / (longest(gradient) + TINY)
        time = jnp.where(jnp.isinf(old.energy), limit, jnp.minimum(time, limit))
        trial = flow.clip(at - time * gradient)
        return _Slide(at, jnp.where(good, energy, old.energy), gradient, trial)

    coords = jax.vmap(flow.enter)(x).T
    start = _Slide(coords, jnp.full_like(cap, jnp.inf), jnp.zeros_like(coords), coords)
    return jax.vmap(flow.leave)(jax.lax.fori_loop(0, GRADIENT_STEPS, step, start).at.T)


def _improve(objective: Objective, rule: Rule, x: Array) -> Array:
    """The lowest of the first few points of the problem's own descent."""

    def judged(at: Array, lowest: Array, trial: Array, energy: Array) -> tuple[Array, Array]:
        good = jnp.isfinite(energy) & (energy <= lowest + rule.noise)
        return jnp.where(good, trial, at), jnp.where(good, energy, lowest)

    def step(_: Array, carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        at, lowest, trial = carry
        energy, after = sharing_work(lambda x: (objective.energy(x), objective.improve(x)), trial)
        return *judged(at, lowest, trial, energy), after

    start = (x, jnp.array(jnp.inf, float), x)
    at, lowest, trial = jax.lax.fori_loop(0, OWN_STEPS - 1, step, start)
    return judged(at, lowest, trial, objective.energy(trial))[0]


def _respace(lengths: Array, strings: Array) -> Array:
    """Evenly spaced points on polylines whose segments have these lengths."""
    images = strings.shape[1]
    begins = lengths @ np.tri(images, images - 1, k=-1).T
    wanted = begins[:, -1:] * np.linspace(0, 1, images)
    covered = jnp.clip((wanted[:, :, None] - begins[:, None, :-1]) / lengths[:, None], 0, 1)
    return strings[:, :1] + covered @ (strings[:, 1:] - strings[:, :-1])
