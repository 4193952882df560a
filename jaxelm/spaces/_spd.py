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

    def _bounds(self) -> tuple[np.ndarray, np.ndarray]:
        diagonal, unit = np.eye(self._shape[-1], dtype=bool), self._unravel(self._unit)
        beside = (1 - self._low) / 2
        return unit * np.where(diagonal, self._low, -beside), unit * np.where(diagonal, 1, beside)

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

    def _log_unit(self) -> Array:
        """The log volume of a unit cube of fractions. Only the lower triangles count."""
        n = self._shape[-1]
        return jnp.sum(jnp.log(self._unravel(self._unit) * (1 - self._low)) * np.tri(n))

    def _log_size(self) -> float:
        from scipy.special import multigammaln  # Slow to import.

        n = self._shape[-1]
        beta = 2 * multigammaln((n + 1) / 2, n) - multigammaln(n + 1, n)
        return float(self._size // n**2 * beta + self._log_unit())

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

        def from_logs(u: Array) -> Array:
            """Matrices from their log-Cholesky coordinates."""
            packed = unpack(u)
            factor = (packed * np.tri(n, k=-1) + eye) * jnp.exp(linalg.diagonal(packed))[
                ..., None, :
            ]
            return linalg.matmul(factor, factor.mT)

        def to_logs(matrices: Array) -> Array:
            factor = linalg.cholesky(matrices)
            pivots = linalg.diagonal(factor)[..., None, :]
            return pack(jnp.where(eye, jnp.log(pivots), factor / pivots))

        def log_volume(u: Array) -> Array:
            return jnp.sum(2 * linalg.diagonal(unpack(u)) * np.arange(n, 0, -1) + np.log(2))

        sampling = Chart(
            lambda u: from_logs(_LOG_EXTENT * u).ravel() * self._unit,
            lambda x: to_logs(self._matrices(x)) / _LOG_EXTENT,
            log_volume=lambda u: log_volume(_LOG_EXTENT * u),
        )

        # The free chart holds the odds F (I - F)^-1 of the fraction F, which have no upper bound.
        def from_odds(u: Array) -> Array:
            odds = from_logs(u)
            return self._point(linalg.matmul(odds, linalg.inverse(eye + odds)[0]))

        def to_odds(x: Array) -> Array:
            fraction = (self._matrices(x) - self._low * eye) / (1 - self._low)
            return to_logs(linalg.matmul(fraction, linalg.inverse(eye - fraction)[0]))

        def odds_volume(u: Array) -> Array:
            log_det = linalg.inverse(eye + from_logs(u))[1].sum()
            return log_volume(u) - (n + 1) * log_det + self._log_unit()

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
            sampling,
            Chart(fold, lambda x: unfold(x, 1e-8)),  # No gradient leads off a fold itself.
            Chart(fold, unfold),
            Chart(from_odds, to_odds, log_volume=odds_volume),
        )
