"""Spaces without bounds. Each holds a box, its region, to which the search for minima keeps."""

import copy
import json
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from jaxelm import links
from jaxelm.arguments import batch_shape
from jaxelm.spaces._base import REACH, Chart, Charts, PyTree, eased, finite_array, uneased
from jaxelm.spaces._box import Box

_SCALES = 3.0
"""The first region reaches so many scales from the centre."""
_SATURATED, _LOG_RANGE = 16.0, 200.0
"""Limits on the region in a link's coordinates: where rounding next to a bound spoils the values,
and well short of overflow."""


class _Unbounded(Box):
    """Every chart but the free one is that of the region."""

    _floor = -np.inf

    def _start(self, shape: tuple[int, ...], center: ArrayLike, scale: ArrayLike) -> None:
        center, scale = _filled(center, shape, "center"), _filled(scale, shape, "scale")
        if (scale <= 0).any():
            raise ValueError(f"scale must be positive, got {scale.min()}.")
        # Rounding must leave a region, however small the scale is beside the centre.
        reach = np.maximum(_SCALES * scale, 1e-6 * np.abs(center))
        lowest, highest = (np.reshape(limit, shape) for limit in self._limits_for(center.size))
        center = np.clip(center, lowest, highest)
        low, high = np.maximum(center - reach, lowest), np.minimum(center + reach, highest)
        Box.__init__(self, low, high)

    def _limits_for(self, size: int) -> np.ndarray:
        return np.repeat([[self._floor], [np.inf]], size, axis=1)

    def _limits(self) -> np.ndarray:
        return self._limits_for(self._size)

    def _open_sides(self) -> np.ndarray:
        return np.isinf(_Unbounded._limits_for(self, self._size))

    def _corners(self) -> np.ndarray:
        return np.array([self._origin, self._high])

    def _within(self, corners: np.ndarray) -> "_Unbounded":
        moved = copy.copy(self)
        Box.__init__(moved, *corners.reshape(2, *self._shape))
        return moved

    def _bounds(self) -> tuple[PyTree, PyTree]:
        return np.full(self.shape, self._floor), np.full(self.shape, np.inf)

    def _project(self, x: Array) -> Array:
        return jnp.maximum(x, self._floor)

    def _admits(self, x: Array, slack: float) -> Array:
        return jnp.all(jnp.isfinite(x) & (x >= self._floor - slack * self._unit))

    def _charts(self) -> Charts:
        """The free chart is linear in the region and logarithmic beyond, which tames long tails."""
        middle, step = (self._origin + self._high) / 2, (self._high - self._origin) / (2 * REACH)
        floored = np.isfinite(self._floor)

        def stretched(u: Array) -> tuple[Array, Array]:
            inner = jnp.clip(u, -REACH, REACH)
            log_slope = jnp.abs(u - inner)
            v = inner + jnp.sign(u) * jnp.expm1(log_slope)
            if not floored:
                return v, log_slope
            return jnp.where(u < 0, eased(u)[0], v), jnp.where(u < 0, eased(u)[1], log_slope)

        def coords(x: Array) -> Array:
            v = (x - middle) / step
            inner = jnp.clip(v, -REACH, REACH)
            u = inner + jnp.sign(v) * jnp.log1p(jnp.abs(v - inner))
            return jnp.where(v < 0, uneased(v), u) if floored else u

        free = Chart(
            lambda u: jnp.maximum(middle + step * stretched(u)[0], self._floor),
            coords,
            log_volume=lambda u: jnp.sum(stretched(u)[1] + jnp.log(step)),
        )
        return super()._charts()._replace(free=free)


class Real(_Unbounded):
    """Arrays of any real numbers.

    `center` and `scale` broadcast to the shape, and say where to start looking. They are no
    bounds: the search covers three scales each way, and widens until the minima lie well inside.
    """

    def __init__(
        self, shape: int | tuple[int, ...], center: ArrayLike = 0, scale: ArrayLike = 1
    ) -> None:
        self._start(batch_shape(shape), center, scale)

    def __repr__(self) -> str:
        return f"Real({self._shape})"


class Positive(_Unbounded):
    """Arrays of numbers from 0 up. `scale` says where to start looking, as for `Real`."""

    _floor = 0.0

    def __init__(self, shape: int | tuple[int, ...], scale: ArrayLike = 1) -> None:
        self._start(batch_shape(shape), 0, scale)

    def __repr__(self) -> str:
        return f"Positive({self._shape})"


class Linked(_Unbounded):
    """Values in the range of a link. Flat points, and so measure, are in the link's coordinates.

    `center` and `scale` are in those too.
    """

    _static = (*_Unbounded._static, "_link_text", "_value_shape")

    def __init__(
        self, link: links.Link, shape: tuple[int, ...], center: ArrayLike, scale: ArrayLike
    ) -> None:
        self._link_text = json.dumps(links.as_stored(link))
        self._value_shape = shape
        self._start(link.free_shape(shape), center, scale)

    def __repr__(self) -> str:
        return f"<{type(self._link).__name__} of shape {self._value_shape}>"

    @property
    def shape(self) -> tuple[int, ...]:
        """Of a point."""
        return self._value_shape

    @property
    def _link(self) -> links.Link:
        return links.link_from(json.loads(self._link_text))

    def _limits_for(self, size: int) -> np.ndarray:
        link = self._link
        limit = np.full(size, _SATURATED)
        if isinstance(link, links.Interval) and link.high is None and not np.any(link.low):
            limit[:] = _LOG_RANGE
        elif isinstance(link, links.Ordered) and not link.positive:
            limit.reshape(link.free_shape(self._value_shape))[..., 0] = np.inf
        elif isinstance(link, links.Cholesky) and not link.correlation:
            rows, columns = np.tril_indices(link.n)
            limit.reshape(-1, len(rows))[:, rows != columns] = np.inf
        return np.array([-limit, limit])

    def _bounds(self) -> tuple[PyTree, PyTree]:
        match self._link:
            case links.Interval(low, high):
                bounds = (low, np.inf if high is None else high)
            case links.Below(high):
                bounds = (-np.inf, high)
            case links.Shares():
                bounds = (0.0, 1.0)
            case _:
                bounds = (-np.inf, np.inf)
        return np.full(self.shape, bounds[0]), np.full(self.shape, bounds[1])

    def _layout(self) -> dict[str, Any]:
        return super()._layout() | {"link": json.loads(self._link_text)}

    def _ravel(self, point: PyTree, batch: tuple[int, ...] = (), xp: Any = jnp) -> Any:
        if np.shape(point) != batch + self.shape:
            wanted = batch + self.shape
            raise ValueError(f"expected an array of shape {wanted}, got {np.shape(point)}")
        with np.errstate(all="ignore"):  # Values outside the range become NaN.
            return super()._ravel(self._link.coords(xp.asarray(point, dtype=float)), batch, xp)

    def _unravel(self, x: Any) -> PyTree:
        return self._link.value(self._directions(x))

    def _directions(self, v: Any) -> PyTree:
        return super()._unravel(v)


def _filled(value: ArrayLike, shape: tuple[int, ...], name: str) -> np.ndarray:
    array = finite_array(value, name)
    try:
        return np.broadcast_to(array, shape)
    except ValueError:
        raise ValueError(
            f"{name} has shape {array.shape}, which does not fit points of shape {shape}."
        ) from None
