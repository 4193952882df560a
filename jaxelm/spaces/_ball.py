"""Balls and axis-aligned ellipsoids."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from jaxelm.spaces._base import REACH, Chart, Charts, Space, eased, finite_array, uneased


class Ball(Space):
    """Vectors with `|(x - center) / radius| <= 1`.

    `radius` is a number, or one number per coordinate for an ellipsoid, in which case `project`
    measures distance in radii. Leading axes of `center` stand for separate balls.
    """

    def __init__(self, center: ArrayLike, radius: ArrayLike) -> None:
        center, radius = finite_array(center, "center"), finite_array(radius, "radius")
        if center.ndim == 0:
            raise ValueError("center must be a vector, such as [0, 0]; it sets the dimension.")
        if (radius <= 0).any():
            raise ValueError(f"radius must be positive, got {radius}.")
        if radius.shape not in ((), center.shape[-1:], center.shape):
            raise ValueError(
                f"radius has shape {radius.shape} and center has shape {center.shape}; "
                "give one radius, or one per coordinate."
            )
        self._measure(center.shape, center.size, center, 2 * radius)

    def __repr__(self) -> str:
        radius = self.radius
        shown = radius.flat[0] if np.ptp(radius) == 0 else radius.tolist()
        return f"Ball({self.center.tolist()}, {shown})"

    @property
    def center(self) -> np.ndarray:
        """Shaped like a point."""
        return self._unravel(self._origin.copy())

    @property
    def radius(self) -> np.ndarray:
        """Along each coordinate, shaped like a point."""
        return self._unravel(self._unit / 2)

    def _bounds(self) -> tuple[np.ndarray, np.ndarray]:
        return self.center - self.radius, self.center + self.radius

    def _dot(self, a: Array, b: Array) -> Array:
        """Each ball's inner product, repeated for each of its coordinates."""
        total = jnp.sum(self._unravel(a * b), axis=-1, keepdims=True)
        return jnp.broadcast_to(total, self._shape).ravel()

    def _point(self, u: Array) -> Array:
        return self._origin + self._unit * u

    def _clip(self, u: Array) -> Array:
        return u / jnp.sqrt(jnp.maximum(4 * self._dot(u, u), 1))

    def _project(self, x: Array) -> Array:
        u = self._embed(x)
        return jnp.where(4 * self._dot(u, u) <= 1, x, self._point(self._clip(u)))

    def _contains(self, x: Array, slack: float) -> Array:
        u = self._embed(x)
        return jnp.all(self._dot(u, u) <= 0.25 + slack)

    def _sample(self, key: Array) -> Array:
        # A sphere in two more dimensions casts a uniform shadow on the ball.
        normal = jax.random.normal(key, (*self._shape[:-1], self._shape[-1] + 2))
        sphere = normal / jnp.linalg.norm(normal, axis=-1, keepdims=True)
        return self._point(sphere[..., 2:].ravel() / 2)

    def _log_size(self) -> float:
        n = self._shape[-1]
        unit_ball = n / 2 * math.log(math.pi) - math.lgamma(n / 2 + 1)
        return self._size // n * unit_ball + float(np.log(self._unit / 2).sum())

    def _free(self) -> Chart:
        """It eases the distance from the centre."""
        n, step = self._shape[-1], self._unit / (2 * REACH)

        def distance(u: Array) -> Array:
            return jnp.sqrt(jnp.maximum(self._dot(u, u), 1))  # Nothing is eased so far in.

        def coords(x: Array) -> Array:
            v = (x - self._origin) / step
            return v * uneased(distance(v)) / distance(v)

        def log_volume(u: Array) -> Array:
            radius, log_slope = eased(distance(u))
            each = log_slope + (n - 1) * jnp.log(radius / distance(u))
            return jnp.sum(each / n + jnp.log(step))

        return Chart(
            lambda u: self._origin + step * u * eased(distance(u))[0] / distance(u),
            coords,
            log_volume=log_volume,
        )

    def _charts(self) -> Charts:
        def tangent(u: Array, gradient: Array) -> Array:
            radial = self._dot(u, gradient)
            blocked = (self._dot(u, u) >= 0.25 - 1e-12) & (radial < 0)
            return gradient - jnp.where(blocked, 4 * radial, 0) * u

        def unfold(x: Array) -> Array:
            u = self._clip(self._embed(x))
            return 2 * u / (1 + jnp.sqrt(jnp.maximum(1 - 4 * self._dot(u, u), 0)))

        affine = Chart(self._point, self._embed, self._clip, tangent)
        smooth = Chart(lambda v: self._point(v / (1 + self._dot(v, v))), unfold)
        return Charts(affine, affine, smooth, self._free())
