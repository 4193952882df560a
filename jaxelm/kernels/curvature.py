"""Gradients and products with the Hessian in the smooth chart, as questions and their answers."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxelm.kernels.objective import Domain, finite
from jaxelm.kernels.queries import PRODUCTS
from jaxelm.kernels.steps import Question, Step, pulled
from jaxelm.spaces.linalg import eigh

_DIFFERENCE = 3e-7
"""The step of a difference of gradients in a snug space. It balances the rounding of coordinates
against the change of curvature, and so goes with the power 2/3 of the zoom."""


def difference(zoom: Any) -> Any:
    """How short the vectors of a product are made; see `queries.products`."""
    return _DIFFERENCE * zoom ** (2 / 3)


def ask_slopes(domain: Domain, wanted: Array, u: Array) -> Question:
    """At each lane's coordinates."""
    return Question(wanted, (jax.vmap(domain.geometry.charts().smooth.point)(u),))


def told_slopes(domain: Domain, u: Array, answer: Any) -> tuple[Array, Array]:
    """Each lane's energy and gradient."""
    return answer[0], jax.vmap(partial(pulled, domain.geometry.charts().smooth))(u, answer[1])


def ask_products(domain: Domain, wanted: Array, u: Array, vectors: Array, short: Any) -> Question:
    """With each lane's few vectors, of length 1 or so."""

    def pushed(u: Array, vectors: Array) -> tuple[Array, Array]:
        x, push = jax.linearize(domain.geometry.charts().smooth.point, u)
        return jnp.broadcast_to(x, (len(vectors), len(x))), jax.vmap(push)(vectors)

    x, v = jax.vmap(pushed)(u, vectors * jnp.reshape(short, (-1, 1, 1)))
    columns = tuple(column.reshape(-1, x.shape[-1]) for column in (x, v))
    return Question(jnp.repeat(wanted, vectors.shape[1]), columns)


def told_products(
    domain: Domain, u: Array, vectors: Array, short: Any, answer: Any
) -> tuple[Array, Array, Array]:
    """Each lane's energy; and its gradient and its vectors' images, made finite."""
    energy, gradient, images = (a.reshape(*vectors.shape[:2], *a.shape[1:]) for a in answer)

    def pull(u: Array, gradient: Array, vectors: Array, images: Array) -> tuple[Array, Array]:
        chart = domain.geometry.charts().smooth
        slope, linear = jax.linearize(partial(pulled, chart), u, gradient)
        return finite(slope), finite(jax.vmap(linear)(vectors, images))

    images /= jnp.reshape(short, (-1, 1, 1))
    return energy[:, 0], *jax.vmap(pull)(u, gradient[:, 0], vectors, images)


def zero_basis(domain: Domain, u: Array) -> Array:
    """Orthonormal rows, or rows of zeros, that span the zero modes at some coordinates."""
    chart = domain.geometry.charts().smooth
    x = chart.point(u)
    if (modes := domain.zero_modes(x)) is None:
        return jnp.zeros((0, len(u)))
    modes = finite(jax.vmap(lambda mode: jax.jvp(chart.coords, (x,), (mode,))[1])(modes))
    sizes, mixes = eigh(modes @ modes.T)
    scales = jnp.where(sizes > 1e-12 * sizes[-1], jax.lax.rsqrt(jnp.abs(sizes) + 1e-300), 0)
    return scales[:, None] * (mixes.T @ modes)


def without(basis: Array, v: Array) -> Array:
    """Vectors along the last axis, without their parts along some orthonormal rows."""
    return v - (v @ basis.mT) @ basis if basis.size else v


@dataclass
class Hessians(Step):
    """The whole Hessian at some coordinates, and the `zero_basis`.

    Zero modes get no curvature, which they would have away from a stationary point.
    """

    zoom: Array
    queries = (PRODUCTS,)

    def begin(self, real: Array, u: Array) -> Any:
        """Whether each is still wanted, its coordinates, and its Hessian."""
        return real, u, jnp.zeros((*u.shape, u.shape[1]))

    def pending(self, state: Any) -> Array:
        """One tick does it."""
        return state[0].any()

    def ask(self, state: Any) -> tuple[Question]:
        """Along every coordinate."""
        wanted, u, like = state
        return (ask_products(self.domain, wanted, u, _eye(like), difference(self.zoom)),)

    def tell(self, state: Any, answer: Any) -> Any:
        """See `Step`."""
        wanted, u, like = state
        images = told_products(self.domain, u, _eye(like), difference(self.zoom), answer)[2]
        return jnp.zeros_like(wanted), u, images

    def end(self, state: Any) -> tuple[Array, Array]:
        """See `Step`."""
        basis = jax.vmap(partial(zero_basis, self.domain))(state[1])
        return without(basis, without(basis, state[2]).mT), basis


def _eye(like: Array) -> Array:
    return jnp.broadcast_to(jnp.eye(like.shape[-1]), like.shape)
