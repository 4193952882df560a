"""A cheap search for a saddle from beside a minimum, which Newton's method then finishes.

While the energy is convex, each cycle pushes on in one fixed direction and relaxes across it, as in
Barkema and Mousseau's activation-relaxation technique. Once the softest curvature is negative, its
axis takes the place of that direction: Munro and Wales's hybrid eigenvector following.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, Generic, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxelm.kernels.newton import Values, finite, zero_basis
from jaxelm.kernels.objective import Objective

_CYCLES = 4
_TURNS, _RELAXATIONS = 4, 8
"""In a cycle: steps of the mode towards the softest axis, and steps of L-BFGS across it."""
WORK = _CYCLES * (2 + _TURNS + _RELAXATIONS)
"""Of one call for one search, in steps of a descent."""
_PAIRS = 4
"""Steps that L-BFGS remembers."""
_ACROSS = 3
"""The longest step of L-BFGS, in strides."""
_DIFFERENCE = 1e-4
"""The step of a difference of gradients, as a share of the stride."""
_RETREAT = 0.25
"""The share of a refused step that is tried next."""
_TINY = 1e-300


class Ascent(NamedTuple, Generic[Values]):
    """One search under way. Directions and lengths are in the smooth chart."""

    x: Values
    push: Values
    """Zero for a search that follows its mode, as all do once the energy has been concave."""
    mode: Values
    stride: Values
    """The longest step uphill."""


class Reached(NamedTuple, Generic[Values]):
    """Where a search stands."""

    energy: Values
    gap: Values
    """Roughly how far the energy is from a saddle's; infinite on convex ground."""


class _Memory(NamedTuple):
    """The pairs of L-BFGS, newest first and scaled to unit curvature."""

    steps: Array
    changes: Array
    scale: Array


def ascend(objective: Objective, batch: Ascent) -> tuple[Ascent, Reached]:
    """Some cycles of each search."""
    return jax.vmap(partial(_ascend, objective))(batch)


def _ascend(objective: Objective, search: Ascent) -> tuple[Ascent, Reached]:
    chart = objective.geometry.charts().smooth
    slope = jax.value_and_grad(lambda u: objective.raw_energy(chart.point(u)))
    stride = search.stride

    def cycle(_: int, carry: Any) -> Any:
        u, push, mode, memory, _reached = carry
        basis = zero_basis(objective, chart.point(u))

        def internal(v: Array) -> Array:
            return v - (basis @ v) @ basis

        _energy, gradient, linear = objective.linearized(u, _DIFFERENCE * stride)
        mode, curvature, stiffness = _softest(
            lambda v: internal(finite(linear(v))), _unit(internal(mode))
        )
        concave = curvature < 0
        push = jnp.where(concave, 0, push)
        way = jnp.where(push.any(), _unit(internal(push)), mode)
        along = finite(gradient) @ way
        onwards = jnp.where(push.any() | (along >= 0), stride, -stride)
        rise = jnp.where(concave, jnp.clip(along / -curvature, -stride, stride), onwards)

        scale = jnp.where(memory.scale > 0, memory.scale, 1 / (jnp.abs(stiffness) + _TINY))
        memory = memory._replace(scale=scale)
        u, energy, gradient, memory = _relax(slope, u + rise * way, way, _ACROSS * stride, memory)
        gap = (gradient @ gradient) / jnp.where(concave, -curvature, 0)
        return u, push, mode, memory, Reached(energy, gap)

    u = chart.coords(search.x)
    none = jnp.zeros((_PAIRS, len(u)))
    zero = jnp.zeros(())
    first = (u, search.push, search.mode, _Memory(none, none, zero), Reached(zero, zero))
    u, push, mode, _, reached = jax.lax.fori_loop(0, _CYCLES, cycle, first)
    return Ascent(chart.point(u), push, mode, stride), reached


def _unit(v: Array) -> Array:
    return v * jax.lax.rsqrt(v @ v + _TINY)


def _softest(product: Callable[[Array], Array], mode: Array) -> tuple[Array, Array, Array]:
    """Turn a mode by conjugate gradients. Returns it, its curvature, and one across it."""

    def turn(_: int, carry: Any) -> Any:
        mode, image, before, way, _stiffness = carry
        curvature = mode @ image
        torque = image - curvature * mode
        way = torque + way * jnp.maximum(torque @ (torque - before), 0) / (before @ before + 1e-100)
        way -= (way @ mode) * mode
        aside = _unit(way)
        beside = product(aside)
        stiffness = aside @ beside
        angle = jnp.arctan2(-2 * aside @ image, stiffness - curvature) / 2
        cos, sin = jnp.cos(angle), jnp.sin(angle)
        way = (aside @ way) * (cos * aside - sin * mode)
        return cos * mode + sin * aside, cos * image + sin * beside, torque, way, stiffness

    first = (mode, product(mode), 0 * mode, 0 * mode, jnp.zeros(()))
    mode, image, _, _, stiffness = jax.lax.fori_loop(0, _TURNS, turn, first)
    return mode, mode @ image, stiffness


def _relax(
    slope: Callable[[Array], Any], u: Array, way: Array, longest: Array, memory: _Memory
) -> tuple[Array, Array, Array, _Memory]:
    """L-BFGS across a direction. Returns the lowest point, its energy and gradient, and memory."""

    def across(v: Array) -> Array:
        return v - (v @ way) * way

    def step(_: int, carry: Any) -> Any:
        u, energy, gradient, move, memory, radius = carry
        new_energy, new_gradient = slope(u + move)
        new_gradient = finite(new_gradient)
        good = new_energy <= energy
        change = across(new_gradient - gradient)
        curvature = move @ change
        learn = (curvature > 0) & good
        weight = jax.lax.rsqrt(jnp.where(learn, curvature, 1))
        learnt = _Memory(
            jnp.vstack([weight * move, memory.steps[:-1]]),
            jnp.vstack([weight * change, memory.changes[:-1]]),
            curvature / (change @ change + _TINY),
        )
        memory = jax.tree.map(partial(jnp.where, learn), learnt, memory)
        radius = jnp.where(good, longest, _RETREAT * jnp.linalg.norm(move))
        u, energy, gradient = jax.tree.map(
            partial(jnp.where, good), (u + move, new_energy, new_gradient), (u, energy, gradient)
        )
        move = -across(_two_loop(memory, across(gradient)))
        move *= jnp.minimum(1, radius * jax.lax.rsqrt(move @ move + _TINY))
        return u, energy, gradient, move, memory, radius

    first = (u, jnp.full((), jnp.inf), 0 * u, 0 * u, memory, longest)
    u, energy, gradient, _, memory, _ = jax.lax.fori_loop(0, _RELAXATIONS, step, first)
    return u, energy, gradient, memory


def _two_loop(memory: _Memory, gradient: Array) -> Array:
    """The product of L-BFGS's inverse Hessian with the gradient."""
    pairs = list(zip(memory.steps, memory.changes, strict=True))
    alphas = []
    for step, change in pairs:
        alphas.append(step @ gradient)
        gradient -= alphas[-1] * change
    gradient *= memory.scale
    for (step, change), alpha in zip(pairs[::-1], alphas[::-1], strict=True):
        gradient += (alpha - change @ gradient) * step
    return gradient
