"""The cells of a continuous space, and what holds at a point in one.

Cells are soft: each frame owns the share of a point that it claims. Under a symmetry, a cell holds
only the images that are nearest to its centre.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxelm.kernels import rows
from jaxelm.kernels.objective import Domain
from jaxelm.kernels.steps import pulled
from jaxelm.kernels.tempering import Chains

_SAME_IMAGE = 1e-6
"""In the free chart."""
_LEAST_FREEDOM = 4


class Frame(NamedTuple):
    """A Gaussian in the free chart: `u = centre + z @ axes`, for standard normal `z`.

    Its methods serve NumPy and JAX arrays. Several frames have a leading axis in every field.
    """

    centre: Any
    axes: Any
    """A matrix, or its diagonal."""
    inverse: Any
    log_volume: Any
    angles: Any
    """The coordinates that are periodic."""

    def offset(self, u: Any) -> Any:
        """From the centre, the short way round."""
        return wrapped(u - self.centre, self.angles)

    def standardised(self, u: Any) -> Any:
        """The `z` of each point."""
        return times(self.offset(u), self.inverse)

    def placed(self, z: Any) -> Any:
        """The `u` of each `z`."""
        return self.centre + times(z, self.axes)

    def behind(self, u: Any) -> Any:
        """Whether an angle is more than half a turn from the centre."""
        return ((abs(u - self.centre) > np.pi) & self.angles).any(axis=-1)

    @property
    def freedom(self) -> int:
        """Of its `claim`."""
        return max(len(self.centre), _LEAST_FREEDOM)

    def claim(self, u: Any) -> Any:
        """The log density of Student's law with this shape, up to a constant.

        With Gaussian tails, the widest frame would claim the outskirts of every narrow mode.
        """
        distance = squares(self.standardised(u))
        tail = distance.__array_namespace__().log1p(distance / self.freedom)
        return -self.log_volume - (len(self.centre) + self.freedom) / 2 * tail


class Cells(NamedTuple):
    """Tables of fixed size, whose first `count` rows are in use."""

    frames: Frame
    claimants: Frame
    """They define the cells, and stay as they are when a frame is fitted again."""
    centres: Any
    """As points."""
    count: Any
    confined: Any
    """Whether chains keep to their cells. Otherwise a frame is only their metric."""
    mirrored: Any
    """Whether a cell holds only one image."""
    uniform: Any
    """Whether the reference is the uniform law, on a space of this `log_size`."""
    log_size: Any


def wrapped(offset: Any, angles: Any) -> Any:
    """With angles between -pi and pi."""
    if isinstance(angles, np.ndarray) and not angles.any():
        return offset
    return offset - 2 * np.pi * angles * (offset / (2 * np.pi)).round()


def squares(vectors: Any) -> Any:
    """Squared lengths along the last axis."""
    if isinstance(vectors, np.ndarray):  # Several times faster.
        return np.einsum("...i,...i", vectors, vectors)
    return jnp.sum(vectors**2, axis=-1)


def times(vectors: Any, matrix: Any) -> Any:
    """The product with a matrix, or with its diagonal."""
    if matrix.ndim == 1:
        return vectors * matrix
    return (vectors.reshape(-1, len(matrix)) @ matrix).reshape(vectors.shape)


def frames_of(domain: Domain, frames: Frame, cell: Array) -> Frame:
    """One for each row."""
    return rows.take(frames._replace(angles=None), cell)._replace(angles=domain.geometry.angles())


def by_row(method: Any, frames: Frame, *arguments: Array) -> Any:
    """A method of each row's frame."""
    return jax.vmap(lambda frame, *a: method(frame._replace(angles=frames.angles), *a))(
        frames._replace(angles=None), *arguments
    )


def free_points(domain: Domain, u: Array) -> tuple[Array, Array]:
    """The points at some free coordinates with any leading axes, and the log Jacobians there."""
    chart, flat = domain.geometry.charts().free, u.reshape(-1, u.shape[-1])
    x, log_jacobian = jax.vmap(chart.point)(flat), jax.vmap(chart.log_volume)(flat)
    return x.reshape(*u.shape[:-1], -1), log_jacobian.reshape(u.shape[:-1])


def free_gradients(domain: Domain, u: Array, gradient: Array) -> Array:
    """Gradients at some points, in the free chart."""
    return jax.vmap(partial(pulled, domain.geometry.charts().free))(u, gradient)


def chains_at(domain: Domain, cells: Cells, cell: Array, u: Array, energy: Array) -> Chains:
    """Rows of chains, each row in its cell."""
    x, log_jacobian = free_points(domain, u)
    frames = frames_of(domain, cells.frames, cell)
    distance = squares(by_row(Frame.standardised, frames, u))
    gaussian = -(distance + u.shape[-1] * np.log(2 * np.pi)) / 2 - frames.log_volume[:, None]
    log_reference = jnp.where(cells.uniform, log_jacobian - cells.log_size, gaussian)

    def claim(k: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        claimant = jax.tree.map(lambda column: column[k], cells.claimants._replace(angles=None))
        image = _images(domain, cells, x, u, cells.centres[k])
        claimed = claimant._replace(angles=frames.angles).claim(image)
        same = jnp.abs(wrapped(image - u, frames.angles)).max(axis=-1) < _SAME_IMAGE
        own = jnp.where(cell[:, None] == k, jnp.where(same, claimed, jnp.nan), carry[0])
        return own, jnp.logaddexp(carry[1], claimed)

    nothing = jnp.full_like(energy, -jnp.inf)
    own, total = jax.lax.fori_loop(0, cells.count * cells.confined, claim, (nothing, nothing))
    log_measure = log_jacobian + jnp.where(cells.confined, own - total, 0)
    energy = jnp.where(jnp.isfinite(energy) & jnp.isfinite(log_measure), energy, jnp.inf)
    return Chains(x, u, energy, log_jacobian, log_reference, log_measure)


def _images(domain: Domain, cells: Cells, x: Array, u: Array, centre: Array) -> Array:
    if not domain.symmetric or domain.loose:
        return u

    def image(x: Array) -> Array:
        return domain.geometry.charts().free.coords(domain.align(x, centre))

    return jax.lax.cond(cells.mirrored, jax.vmap(jax.vmap(image)), lambda _: u, x)
