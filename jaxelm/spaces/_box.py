"""Spaces with a range per coordinate."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from jaxelm.spaces._base import REACH, Chart, Charts, PyTree, Space, eased, finite_array, uneased


def _from_pairs(bounds: Any) -> Any:
    """As SciPy takes them."""
    if hasattr(bounds, "lb"):
        return bounds.lb, bounds.ub
    pairs = finite_array(bounds, "Each bound")
    if pairs.ndim != 2 or pairs.shape[1] != 2:
        raise ValueError(
            "Give low and high, or a list with a pair (low, high) for each coordinate; got one "
            f"array of shape {pairs.shape}."
        )
    return pairs.T


class _Ranges(Space):
    _high: Any

    def __init__(self, low: Any, high: ArrayLike | None = None) -> None:
        low, high = _from_pairs(low) if high is None else (low, high)
        low, high = finite_array(low, "low"), finite_array(high, "high")
        try:
            low, high = np.broadcast_arrays(low, high)
        except ValueError:
            raise ValueError(
                f"low has shape {low.shape} and high has shape {high.shape}; give one shape."
            ) from None
        width = high - low
        if (width <= 0).any():
            at = int(np.argmax(width <= 0))
            raise ValueError(
                f"low must be below high, but coordinate {at} has low={low.flat[at]} and "
                f"high={high.flat[at]}. Swap reversed bounds; leave a fixed coordinate out."
            )
        # Sides of like length are taken to share a unit, so that basins are those of plain
        # gradient flow. Sides that differ by powers of ten are rescaled by those powers.
        unit = width.max() * 10 ** np.round(np.log10(width / width.max()))
        self._measure(low.shape, low.size, low, unit, width * isinstance(self, Torus))
        self._high = high.flatten()

    def __repr__(self) -> str:
        low, high = (self._unravel(bound).tolist() for bound in (self._origin, self._high))
        return f"{type(self).__name__}({low}, {high})"

    def _bounds(self) -> tuple[PyTree, PyTree]:
        return self._unravel(self._origin.copy()), self._unravel(self._high.copy())

    def _sample(self, key: Array) -> Array:
        return jax.random.uniform(key, (self._size,), minval=self._origin, maxval=self._high)

    def _log_size(self) -> float:
        return float(np.log(self._high - self._origin).sum())

    def _affine(self) -> Chart:
        return Chart(
            lambda u: self._origin + self._unit * u, lambda x: (x - self._origin) / self._unit
        )


class Box(_Ranges):
    """Arrays with `low <= x <= high`. The two bounds broadcast to the shape of a point.

    Or give SciPy's bounds alone, as in `Box([(-3, 3), (0, 1)])`.
    """

    def _project(self, x: Array) -> Array:
        return jnp.clip(x, self._origin, self._high)

    def _walls(self) -> np.ndarray:
        return np.where(self._open_sides(), super()._walls(), [self._origin, self._high])

    def _contains(self, x: Array, slack: float) -> Array:
        margin = slack * self._unit
        return jnp.all((x >= self._origin - margin) & (x <= self._high + margin))

    def _charts(self) -> Charts:
        affine, width = self._affine(), self._high - self._origin
        top = width / self._unit

        def inside(x: Array) -> Array:
            return x + jax.lax.stop_gradient(Box._project(self, x) - x)

        def tangent(u: Array, gradient: Array) -> Array:
            return jnp.where(jnp.where(gradient > 0, u <= 0, u >= top), 0.0, gradient)

        flow = Chart(
            lambda u: inside(affine.point(u)), affine.coords, lambda u: jnp.clip(u, 0, top), tangent
        )
        smooth = Chart(
            lambda u: inside(self._origin + width * jnp.sin(u) ** 2),
            lambda x: jnp.arcsin(jnp.sqrt(jnp.clip((x - self._origin) / width, 0, 1))),
        )
        middle, step = self._origin + width / 2, width / (2 * REACH)
        free = Chart(
            lambda u: inside(middle + step * eased(u)[0]),
            lambda x: uneased((x - middle) / step),
            log_volume=lambda u: jnp.sum(eased(u)[1] + jnp.log(step)),
        )
        return Charts(affine, flow, smooth, free)


class Torus(_Ranges):
    """Arrays whose coordinates wrap around: `high` is the same place as `low`.

    Two angles are `Torus([0, 0], [2 * np.pi, 2 * np.pi])`. The energy must be periodic.
    """

    def _project(self, x: Array) -> Array:
        return self._wrap(x)

    def _contains(self, x: Array, slack: float) -> Array:
        return jnp.all(jnp.isfinite(x))

    def _charts(self) -> Charts:
        affine = self._affine()
        radius = self._period / (2 * np.pi)
        free = Chart(
            lambda u: self._origin + radius * u,
            lambda x: (x - self._origin) / radius,
            log_volume=lambda u: jnp.log(radius).sum(),
        )
        return Charts(affine, affine, affine, free)
