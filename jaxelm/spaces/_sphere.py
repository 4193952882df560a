"""Unit vectors.

The engine joins points by straight chords, which leave the sphere. Each point of a chord stands
for the unit vector in its direction, so a chord is a great arc; see `Sphere._onto`.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxelm.arguments import batch_shape, whole_number
from jaxelm.spaces._base import REACH, Chart, Charts, Space, eased, uneased

_DIAMETER = 2.0
_BENT = 0.7
"""Chords are bent within this distance of the centre, which those of a right angle never reach."""
_CORE = 0.1
"""A bent chord that still comes so near the centre turns too fast to be scanned, and is no path."""
_SERIES = 1e-3
"""Squared angles below this go through Taylor series, whose derivatives are finite at zero."""


class Sphere(Space):
    """Vectors of `n` entries and length 1. Volume is area on the sphere.

    `shape` adds leading axes: `Sphere(3, shape=16)` holds 16 directions in space, one a row.
    """

    def __init__(self, n: int, shape: int | tuple[int, ...] = ()) -> None:
        if n == 1:
            raise ValueError("A unit vector of one entry is -1 or 1. Use spaces.Spins for those.")
        n = whole_number(n, "n", 2)
        self._shape = (*batch_shape(shape), n)
        self._measure(self._shape, self._size // n * (n - 1), 0.0, _DIAMETER)

    def __repr__(self) -> str:
        return f"Sphere({self._shape[-1]}, shape={self._shape[:-1]})"

    def _bounds(self) -> tuple[np.ndarray, np.ndarray]:
        return -np.ones(self._shape), np.ones(self._shape)

    def _rows(self, x: Any) -> Any:
        """With a last axis for one vector's entries or coordinates."""
        count = self._size // self._shape[-1]
        return x.reshape(*x.shape[:-1], count, x.shape[-1] // count)

    @property
    def _pole(self) -> np.ndarray:
        """The centre of the charts. It is generic, so that no minimum lies on the point opposite,
        where they are singular."""
        pole = np.random.default_rng(0).normal(size=self._shape[-1])
        return pole / np.linalg.norm(pole)

    def _project(self, x: Array) -> Array:
        rows = self._rows(x)
        largest = jnp.abs(rows).max(axis=-1, keepdims=True)
        rows = jnp.where(largest == 0, self._pole, rows / jnp.where(largest == 0, 1, largest))
        return (rows / _norm(rows)).ravel()

    def _onto(self, x: Any) -> Any:
        """A straight chord between opposite points would jump from one to the other, past any
        barrier. Bent towards the pole, it goes round."""
        rows, xp = self._rows(x), x.__array_namespace__()
        rows = rows + xp.maximum(_BENT - _norm(rows), 0) * self._pole
        length = _norm(rows)
        return (rows * xp.where(length < _CORE, xp.nan, 1 / length)).reshape(x.shape)

    def _contains(self, x: Array, slack: float) -> Array:
        return jnp.all(jnp.abs(_norm(self._rows(x)) - 1) <= max(slack, 1e-12))

    def _sample(self, key: Array) -> Array:
        return self._project(jax.random.normal(key, (self._size,)))

    def _log_size(self) -> float:
        n = self._shape[-1]
        return self._size // n * (math.log(2) + n / 2 * math.log(math.pi) - math.lgamma(n / 2))

    def _angles(self) -> np.ndarray:
        return np.full(self._dim, self._shape[-1] == 2)

    @property
    def _curved(self) -> bool:
        return True

    @property
    def _flow_size(self) -> int:
        return self._size

    def _reflected(self, rows: Array) -> Array:
        """In the mirror that swaps the pole with the last axis."""
        normal = self._pole.copy()
        normal[-1] -= 1
        return rows - 2 * jnp.sum(rows * normal, axis=-1, keepdims=True) * normal / (
            normal @ normal
        )

    def _exp(self, v: Array) -> Array:
        """The point at the angle `|v|` from the pole, in the direction of `v`."""
        sinc, cos = _sinc_and_cos(jnp.sum(v * v, axis=-1, keepdims=True))
        return self._reflected(jnp.concatenate([sinc * v, cos], axis=-1)).ravel()

    def _log(self, x: Array) -> Array:
        """The inverse of `_exp`, with angles up to pi."""
        rows = self._reflected(self._rows(self._onto(x)))
        sine = _norm(rows[:, :-1])
        return rows[:, :-1] * jnp.arctan2(sine, rows[:, -1:]) / sine

    def _log_area(self, v: Array) -> Array:
        """The log Jacobian of `_exp`, and -inf where it would cover the sphere again."""
        square = jnp.sum(v * v, axis=-1)
        logs = (self._shape[-1] - 2) * jnp.log(jnp.abs(_sinc_and_cos(square)[0]))
        return jnp.where(square < np.pi**2, logs, -jnp.inf).sum()

    def _free(self) -> Chart:
        """On a circle, the angle. Otherwise it eases the angle from the pole."""
        n, step = self._shape[-1], np.pi / REACH
        if n == 2:
            return Chart(lambda u: self._exp(self._rows(u)), lambda x: self._log(x).ravel())

        def distance(rows: Array) -> Array:
            return jnp.maximum(_norm(rows), 1)  # Nothing is eased so far in.

        def tangent(u: Array) -> Array:
            rows = self._rows(u)
            return step * rows * eased(distance(rows))[0] / distance(rows)

        def coords(x: Array) -> Array:
            rows = self._log(x) / step
            return (rows * uneased(distance(rows)) / distance(rows)).ravel()

        def log_volume(u: Array) -> Array:
            far = distance(self._rows(u))
            radius, log_slope = eased(far)
            each = log_slope + (n - 2) * jnp.log(radius / far) + (n - 1) * np.log(step)
            return each.sum() + self._log_area(tangent(u))

        return Chart(lambda u: self._exp(tangent(u)), coords, log_volume=log_volume)

    def _charts(self) -> Charts:
        def tangent(u: Array, gradient: Array) -> Array:
            x, gradient = self._rows(_DIAMETER * u), self._rows(gradient)
            return (gradient - x * jnp.sum(x * gradient, axis=-1, keepdims=True)).ravel()

        def clip(u: Array) -> Array:
            return (self._rows(u) / (_DIAMETER * _norm(self._rows(u)))).ravel()

        # No chart of the sphere's own dimension keeps its metric, which the basins depend on.
        flow = Chart(lambda u: _DIAMETER * u, lambda x: self._onto(x) / _DIAMETER, clip, tangent)
        polar = Chart(
            lambda u: self._exp(_DIAMETER * self._rows(u)),
            lambda x: self._log(x).ravel() / _DIAMETER,
            log_volume=lambda u: self._log_area(_DIAMETER * self._rows(u)),
        )
        return Charts(polar, flow, polar, self._free())


def _norm(rows: Any) -> Any:
    """Never quite zero, so that it can divide and has a derivative."""
    xp = rows.__array_namespace__()
    return xp.sqrt(xp.sum(rows * rows, axis=-1, keepdims=True) + 1e-30)


def _sinc_and_cos(square: Array) -> tuple[Array, Array]:
    """`sin(a) / a` and `cos(a)`, from the square of the angle."""
    small = square < _SERIES
    angle = jnp.sqrt(jnp.where(small, 1, square))
    sinc = 1 - square / 6 * (1 - square / 20 * (1 - square / 42))
    cos = 1 - square / 2 * (1 - square / 12 * (1 - square / 30))
    return jnp.where(small, sinc, jnp.sin(angle) / angle), jnp.where(small, cos, jnp.cos(angle))
