"""Probability vectors."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxelm.arguments import batch_shape, whole_number
from jaxelm.spaces._base import Chart, Charts, Space, finite_array


class Simplex(Space):
    """Vectors of `n` entries, each at least `floor`, that sum to 1.

    `shape` adds leading axes: `Simplex(4, shape=3)` holds 3 by 4 matrices whose rows sum to 1.
    """

    def __init__(self, n: int, *, floor: float = 0.0, shape: int | tuple[int, ...] = ()) -> None:
        n, floor = whole_number(n, "n"), float(finite_array(floor, "floor"))
        if not 0 <= floor * n < 1:
            raise ValueError(f"floor must be at least 0 and below 1/n = {1 / n:.6g}, got {floor}.")
        self._shape = (*batch_shape(shape), n)
        self._measure(self._shape, self._size // n * (n - 1), floor, 1 - n * floor)

    def __repr__(self) -> str:
        return f"Simplex({self._shape[-1]}, floor={self._origin[0]}, shape={self._shape[:-1]})"

    def _bounds(self) -> tuple[np.ndarray, np.ndarray]:
        return self._unravel(self._origin.copy()), self._unravel(self._origin + self._unit)

    def _shares(self, x: Array) -> Array:
        """Rows on the standard simplex, which has no floor."""
        return self._embed(x).reshape(-1, self._shape[-1])

    def _point(self, shares: Array) -> Array:
        return self._origin + self._unit * shares.ravel()

    def _walls(self) -> np.ndarray:
        return np.maximum(super()._walls(), 0)

    def _project(self, x: Array) -> Array:
        from optax.projections import projection_simplex  # Slow to import, and rarely needed.

        return self._point(jax.vmap(projection_simplex)(self._shares(x)))

    def _contains(self, x: Array, slack: float) -> Array:
        shares = self._shares(x)
        total = jnp.abs(shares.sum(axis=1) - 1) <= max(slack, 1e-12)
        return jnp.all(shares >= -slack) & jnp.all(total)

    def _sample(self, key: Array) -> Array:
        gaps = jax.random.exponential(key, self._shape)
        return self._point(gaps / gaps.sum(axis=-1, keepdims=True))

    def _log_size(self) -> float:
        n = self._shape[-1]
        return self._dim * math.log(self._unit[0]) - self._size // n * math.lgamma(n)

    def _charts(self) -> Charts:
        import scipy.linalg  # Slow to import.

        n = self._shape[-1]
        rows, basis = (self._size // n, n - 1), scipy.linalg.helmert(n)

        # The square roots of the shares lie on a sphere, which is mapped stereographically.
        # Descent there follows the Fisher metric, and the faces are folds.
        def fold(u: Array) -> Array:
            u = u.reshape(rows)
            norm = jnp.sum(u * u, axis=1, keepdims=True)
            return self._point((jnp.concatenate([2 * u, 1 - norm], axis=1) / (1 + norm)) ** 2)

        def unfold(x: Array, least: float = 0.0) -> Array:
            roots = jnp.sqrt(jnp.maximum(self._shares(x), least))
            return (roots[:, :-1] / (1 + roots[:, -1:])).ravel()

        linear = Chart(
            lambda u: self._point(1 / n + u.reshape(rows) @ basis),
            lambda x: (self._shares(x) @ basis.T).ravel(),
        )

        # Isometric log ratios. Volume is that of all entries of a row but one.
        def log_shares(u: Array) -> Array:
            return jax.nn.log_softmax(u.reshape(rows) @ basis)

        constant = rows[0] * math.log(n) / 2 + self._dim * jnp.log(self._unit[0])
        free = Chart(
            lambda u: self._point(jnp.exp(log_shares(u))),
            lambda x: (jnp.log(self._shares(x)) @ basis.T).ravel(),
            log_volume=lambda u: log_shares(u).sum() + constant,
        )
        # No gradient leads off a fold, so a descent starts just beside it.
        return Charts(linear, Chart(fold, lambda x: unfold(x, 1e-10)), Chart(fold, unfold), free)
