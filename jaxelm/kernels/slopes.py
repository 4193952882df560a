"""First and second derivatives of the energy, for methods that the host steers."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxelm.kernels.newton import HELD, zero_basis
from jaxelm.kernels.objective import Objective

_DIFFERENCE = 1e-6
"""The step of a difference of gradients, as a share of a length."""


def slopes(objective: Objective, u: Array) -> tuple[Array, Array]:
    """The energy and its gradient, in the smooth chart."""
    point = objective.geometry.charts().smooth.point
    return jax.vmap(jax.value_and_grad(lambda u: objective.raw_energy(point(u))))(u)


def products(objective: Objective, u: Array, v: Array, length: Array) -> Array:
    """The Hessian times `v`, in the smooth chart, where the energy changes over some `length`.

    Zero modes get no curvature, which they would have away from a stationary point.
    """

    def product(u: Array, v: Array, length: Array) -> Array:
        basis = zero_basis(objective, objective.geometry.charts().smooth.point(u))
        image = objective.linearized(u, _DIFFERENCE * length)[2](v - (basis @ v) @ basis)
        return image - (basis @ image) @ basis

    return jax.vmap(product)(u, v, length)


def hessians(objective: Objective, length: Array, u: Array) -> tuple[Array, Array]:
    """As `products`, the whole Hessian at each point; and its `zero_basis`."""
    eye = jnp.eye(u.shape[1])
    at_once = min(max(HELD // objective.hooks.cost, 1), len(eye))

    def hessian(u: Array) -> tuple[Array, Array]:
        basis = zero_basis(objective, objective.geometry.charts().smooth.point(u))
        across = eye - basis.T @ basis
        product = objective.linearized(u, _DIFFERENCE * length)[2]
        return jax.lax.map(product, across, batch_size=at_once) @ across, basis

    return jax.vmap(hessian)(u)


def plain_products(objective: Objective, x: Array, v: Array) -> Array:
    """The Hessian at one point times each `v`, in the point's own coordinates."""
    slope = jax.grad(objective.raw_energy)

    def product(v: Array) -> Array:
        if objective.hooks.twice_differentiable:
            return jax.jvp(slope, (x,), (v,))[1]
        time = _DIFFERENCE / jnp.maximum(objective.geometry.length(v), 1e-300)
        return (slope(x + time * v) - slope(x - time * v)) / (2 * time)

    return jax.vmap(product)(v)


def smooth_coordinates(objective: Objective, x: Array) -> Array:
    """Of some points."""
    return jax.vmap(objective.geometry.charts().smooth.coords)(x)
