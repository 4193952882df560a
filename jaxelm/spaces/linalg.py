"""Linear algebra for stacks of small symmetric matrices.

LAPACK costs microseconds per matrix however small it is, which is as much as a whole mixture
energy. Products and elimination written out as array operations are several times faster.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxelm.compat.lapack import singly

_MULTIPLIED, _ELIMINATED = 6, 32
"""The largest matrices for which those are written out."""

eigh, qr, svd = singly(jnp.linalg.eigh), singly(jnp.linalg.qr), singly(jnp.linalg.svd)


def matmul(a: Array, b: Array) -> Array:
    """`a @ b`."""
    if a.shape[-1] > _MULTIPLIED:
        return a @ b
    return jnp.sum(a[..., :, :, None] * b[..., None, :, :], axis=-2)


def cholesky(matrix: Array) -> Array:
    """The lower factor, which holds NaN unless the matrix is positive definite."""
    n = matrix.shape[-1]
    if n > _ELIMINATED:
        return jnp.linalg.cholesky(matrix)

    def eliminate(k: Array, work: Array) -> Array:
        index, column = jnp.arange(n), work[..., k, :]
        column = jnp.where(index >= k, column / jnp.sqrt(work[..., k, k, None]), 0)
        rest = work - column[..., :, None] * jnp.where(index > k, column, 0)[..., None, :]
        return jnp.where(index == k, column[..., :, None], rest)

    return jax.lax.fori_loop(0, n, eliminate, matrix)


@jax.custom_jvp
def inverse(matrix: Array) -> tuple[Array, Array]:
    """The inverse and the log determinant of a positive definite matrix."""
    n = matrix.shape[-1]
    if n > _ELIMINATED:
        return jnp.linalg.inv(matrix), 2 * jnp.log(diagonal(cholesky(matrix))).sum(axis=-1)

    def sweep(k: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        """Goodnight's sweep operator."""
        work, log_det = carry
        here, pivot = jnp.arange(n) == k, work[..., k, k]
        column = jnp.where(here, -1, work[..., k, :])
        update = column[..., :, None] * (column / pivot[..., None])[..., None, :]
        swept = jnp.where(here | here[:, None], 0, work) - update
        return swept, log_det + jnp.log(pivot)

    work, log_det = jax.lax.fori_loop(0, n, sweep, (matrix, jnp.zeros_like(matrix[..., 0, 0])))
    return -work, log_det


@inverse.defjvp
def _inverse_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Any, Any]:
    result, change = inverse(*primals), tangents[0]
    trace = jnp.sum(result[0] * change, axis=(-2, -1))
    return result, (-matmul(matmul(result[0], change), result[0]), trace)


def diagonal(matrix: Array) -> Array:
    """The diagonal of each matrix."""
    return jnp.sum(matrix * np.eye(matrix.shape[-1]), axis=-1)


def spectral(function: Callable[[Array], Array], matrix: Array) -> Array:
    """Apply a function to the eigenvalues. Not for use under `grad`."""
    values, vectors = eigh(matrix)
    result = matmul(vectors * function(values)[..., None, :], vectors.mT)
    return (result + result.mT) / 2
