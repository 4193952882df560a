"""Symmetric positive definite matrices."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from jaxelm.arguments import batch_shape, whole_number
from jaxelm.spaces import linalg
from jaxelm.spaces._base import Chart, Charts, Space, finite_array

_LOG_EXTENT = 8.0
"""The span of log-Cholesky coordinates that counts as one unit of length."""


class SPD(Space):
    """Symmetric `n` by `n` matrices with eigenvalues from `low` to `high`.

    `shape` adds leading axes: `SPD(4, 0.01, 10, shape=3)` holds three matrices. `scale` gives
    each variable a unit; the bounds and `project` then apply to `x / outer(scale, scale)`.
    """

    _low: Any

    def __init__(
        self,
        n: int,
        low: float,
        high: float,
        *,
        shape: int | tuple[int, ...] = (),
        scale: ArrayLike = 1.0,
    ) -> None:
        n, scale = whole_number(n, "n"), finite_array(scale, "scale")
        low, high = float(finite_array(low, "low")), float(finite_array(high, "high"))
        if not 0 < low < high:
            raise ValueError(f"Eigenvalue bounds need 0 < low < high, got {low} and {high}.")
        if scale.shape not in ((), (n,)) or (scale <= 0).any():
            raise ValueError(f"scale must be one positive number or {n} of them, got {scale}.")
        self._shape, scale = (*batch_shape(shape), n, n), scale * np.ones(n)
        dim = self._size // n * (n + 1) // 2
        self._measure(self._shape, dim, 0.0, high * np.outer(scale, scale))
        self._low = np.asarray(low / high)

    def __repr__(self) -> str:
        return f"<SPD of shape {self._shape}, condition number up to {1 / self._low:.3g}>"

    def _matrices(self, x: Array) -> Array:
        """Unitless matrices, with eigenvalues from `_low` to 1."""
        return self._unravel(x / self._unit)

    def _point(self, fraction: Array) -> Array:
        """The point for matrices with eigenvalues from 0 to 1."""
        matrices = self._low * np.eye(self._shape[-1]) + (1 - self._low) * fraction
        return (matrices + matrices.mT).ravel() / 2 * self._unit

    def _project(self, x: Array) -> Array:
        clipped = linalg.spectral(lambda v: jnp.clip(v, self._low, 1), self._matrices(x))
        return clipped.ravel() * self._unit

    def _contains(self, x: Array, slack: float) -> Array:
        matrices, eye = self._matrices(x), np.eye(self._shape[-1])
        margins = jnp.stack([matrices - (self._low - slack) * eye, (1 + slack) * eye - matrices])
        symmetric = jnp.all(jnp.abs(matrices - matrices.mT) <= max(slack, 1e-12))
        return symmetric & jnp.all(jnp.isfinite(linalg.cholesky(margins)))

    def _sample(self, key: Array) -> Array:
        # The matrix beta law with both parameters (n + 1) / 2 is uniform between 0 and I.
        n = self._shape[-1]
        normal = jax.random.normal(key, (*self._shape[:-2], 2 * n + 2, n))
        half = linalg.qr(normal)[0][..., : n + 1, :]
        return self._point(half.mT @ half)

    def _charts(self) -> Charts:
        n = self._shape[-1]
        eye, (rows, columns) = np.eye(n), np.tril_indices(n)
        place = np.zeros((n, n), int)
        place[rows, columns] = place[columns, rows] = np.arange(len(rows))
        isometry = np.where(eye, 1, np.sqrt(0.5))

        def unpack(u: Array) -> Array:
            return u.reshape(*self._shape[:-2], -1)[..., place]

        def pack(matrices: Array) -> Array:
            return matrices[..., rows, columns].ravel()

        def from_cholesky(u: Array) -> Array:
            packed = _LOG_EXTENT * unpack(u)
            factor = (packed * np.tri(n, k=-1) + eye) * jnp.exp(linalg.diagonal(packed))[
                ..., None, :
            ]
            return linalg.matmul(factor, factor.mT).ravel() * self._unit

        def to_cholesky(x: Array) -> Array:
            factor = linalg.cholesky(self._matrices(x))
            pivots = linalg.diagonal(factor)[..., None, :]
            return pack(jnp.where(eye, jnp.log(pivots), factor / pivots)) / _LOG_EXTENT

        def log_volume(u: Array) -> Array:
            return 2 * _LOG_EXTENT * jnp.sum(linalg.diagonal(unpack(u)) * np.arange(n, 0, -1))

        # An eigenvalue a of the coordinates becomes (2a / (1 + a^2))^2, which folds at 0 and 1.
        def fold(u: Array) -> Array:
            root = unpack(u) * isometry
            sine = 2 * linalg.matmul(root, linalg.inverse(eye + linalg.matmul(root, root))[0])
            return self._point(linalg.matmul(sine, sine))

        def unfold(x: Array, margin: float = 0.0) -> Array:
            def root(values: Array) -> Array:
                fraction = (values - self._low) / (1 - self._low)
                fraction = jnp.clip(fraction, margin * self._low, 1 - margin)
                return jnp.sqrt(fraction) / (1 + jnp.sqrt(1 - fraction))

            return pack(linalg.spectral(root, self._matrices(x)) / isometry)

        return Charts(
            Chart(from_cholesky, to_cholesky, log_volume=log_volume),
            Chart(fold, lambda x: unfold(x, 1e-8)),  # No gradient leads off a fold itself.
            Chart(fold, unfold),
        )
