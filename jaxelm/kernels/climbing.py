"""A cheap approach to a saddle from beside a minimum, which Newton's method then finishes.

Each step turns a direction towards the softest axis, goes uphill along it, and downhill across it
with Barzilai and Borwein's step length. It costs a gradient and two Hessian-vector products.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxelm.kernels.newton import Search, finite, zero_basis
from jaxelm.kernels.objective import Objective

STEPS = 100
_STRETCH = 10
"""Steps between two updates of the zero modes."""
_DIFFERENCE = 1e-4
"""The step of a difference of gradients, as a share of the longest move."""
_TINY = 1e-300


class _Climber(NamedTuple):
    u: Array
    mode: Array
    move: Array
    gradient: Array
    energy: Array
    gap: Array


def approach(objective: Objective, batch: Search) -> tuple[Search, Array, Array]:
    """The searches afterwards, their energies, and roughly how far those are from a saddle's.

    A search's radius is its longest move downhill. Uphill it is a third of that.
    """
    return jax.vmap(partial(_approach, objective))(batch)


def _approach(objective: Objective, search: Search) -> tuple[Search, Array, Array]:
    chart = objective.geometry.charts().smooth

    longest = search.radius

    def unit(v: Array) -> Array:
        return v * jax.lax.rsqrt(v @ v + _TINY)

    def stretch(_: int, old: _Climber) -> _Climber:
        basis = zero_basis(objective, chart.point(old.u))

        def step(_: int, old: _Climber) -> _Climber:
            energy, gradient, linear = objective.linearized(old.u, _DIFFERENCE * longest)
            gradient = finite(gradient)
            mode = unit(old.mode - (basis @ old.mode) @ basis)
            image = finite(linear(mode))
            curvature = mode @ image
            aside = unit(image - curvature * mode - (basis @ image) @ basis)
            stiffness = aside @ finite(linear(aside))
            coupling = aside @ image
            angle = jnp.arctan2(-2 * coupling, stiffness - curvature) / 2
            mode = jnp.cos(angle) * mode + jnp.sin(angle) * aside
            curvature = (curvature + stiffness) / 2 - jnp.hypot(
                (stiffness - curvature) / 2, coupling
            )

            along = gradient @ mode
            across = gradient - along * mode
            change, moved = (v - (v @ mode) * mode for v in (gradient - old.gradient, old.move))
            rate = jnp.abs(moved @ change) / (change @ change + _TINY)
            rate = jnp.where(rate > 0, rate, 1 / (jnp.abs(stiffness) + _TINY))
            rise = jnp.where(curvature < 0, along / (_TINY - curvature), jnp.sign(along))
            down = across * jnp.minimum(rate, longest * jax.lax.rsqrt(across @ across + _TINY))
            move = jnp.clip(rise, -longest / 3, longest / 3) * mode - down
            gap = (gradient @ gradient) / jnp.where(curvature < 0, -curvature, 0)
            return _Climber(old.u + move, mode, move, gradient, energy, gap)

        return jax.lax.fori_loop(0, _STRETCH, step, old)

    u = chart.coords(search.x)
    first = _Climber(u, search.mode, 0 * u, 0 * u, jnp.zeros(()), jnp.zeros(()))
    last = jax.lax.fori_loop(0, STEPS // _STRETCH, stretch, first)
    return Search(chart.point(last.u), last.mode, search.radius), last.energy, last.gap
