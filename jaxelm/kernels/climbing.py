"""A cheap approach to a saddle from beside a minimum, which Newton's method then finishes.

Each step turns a direction towards the softest axis, goes uphill along it, and downhill across it
with Barzilai and Borwein's step length. It costs a gradient and two Hessian-vector products.
"""

import jax
import jax.numpy as jnp
from jax import Array

from jaxelm.kernels.newton import Search, finite, zero_basis
from jaxelm.kernels.objective import Objective

STEPS = 100
_LONGEST = 0.02


def approach(objective: Objective, search: Search) -> tuple[Search, Array, Array]:
    """The search afterwards, its energy, and roughly how far that still is from the saddle's."""
    chart = objective.space._charts().smooth
    slope = jax.value_and_grad(lambda u: objective.raw_energy(chart.point(u)))

    def unit(v: Array) -> Array:
        return v * jax.lax.rsqrt(v @ v + 1e-300)

    def stretch(_: int, carry: tuple[Array, ...]) -> tuple[Array, ...]:
        basis = zero_basis(objective, chart.point(carry[0]))

        def step(_: int, carry: tuple[Array, ...]) -> tuple[Array, ...]:
            u, mode, last_move, last_gradient, _energy, _gap = carry
            (energy, gradient), linear = jax.linearize(slope, u)
            gradient, mode = finite(gradient), unit(mode - (basis @ mode) @ basis)
            image = finite(linear(mode)[1])
            curvature = mode @ image
            aside = unit(image - curvature * mode - (basis @ image) @ basis)
            stiffness, coupling = aside @ finite(linear(aside)[1]), aside @ image
            angle = jnp.arctan2(-2 * coupling, stiffness - curvature) / 2
            mode = jnp.cos(angle) * mode + jnp.sin(angle) * aside
            curvature = (curvature + stiffness) / 2 - jnp.hypot(
                (stiffness - curvature) / 2, coupling
            )

            along = gradient @ mode
            across, change = gradient - along * mode, gradient - last_gradient
            change, moved = (v - (v @ mode) * mode for v in (change, last_move))
            rate = jnp.abs(moved @ change) / (change @ change + 1e-300)
            rate = jnp.where(rate > 0, rate, 1 / (jnp.abs(stiffness) + 1e-300))
            rise = jnp.where(curvature < 0, along / (1e-300 - curvature), jnp.sign(along))
            down = across * jnp.minimum(rate, _LONGEST * jax.lax.rsqrt(across @ across + 1e-300))
            move = jnp.clip(rise, -_LONGEST / 3, _LONGEST / 3) * mode - down
            gap = (gradient @ gradient) / jnp.where(curvature < 0, -curvature, 0)
            return u + move, mode, move, gradient, energy, gap

        return jax.lax.fori_loop(0, 10, step, carry)

    u, zero = chart.coords(search.x), jnp.zeros(())
    first = (u, search.mode, 0 * u, 0 * u, zero, zero)
    u, mode, _, _, energy, gap = jax.lax.fori_loop(0, STEPS // 10, stretch, first)
    return Search(chart.point(u), mode, search.radius), energy, gap
