"""Linear algebra for stacks of small symmetric matrices.

LAPACK costs microseconds per matrix however small it is, which is as much as a whole mixture
energy. Elimination written out as array operations is several times faster up to `SMALL`.
"""

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import Array

SMALL = 6


def matmul(a: Array, b: Array) -> Array:
    """`a @ b`."""
    if a.shape[-1] > SMALL:
        return a @ b
    return jnp.sum(a[..., :, :, None] * b[..., None, :, :], axis=-2)


def cholesky(matrix: Array) -> Array:
    """The lower factor, which holds NaN unless the matrix is positive definite."""
    n = matrix.shape[-1]
    if n > SMALL:
        return jnp.linalg.cholesky(matrix)
    columns = []
    for k in range(n):
        column = matrix[..., k] * (np.arange(n) >= k) / jnp.sqrt(matrix[..., k, k, None])
        matrix = matrix - column[..., :, None] * column[..., None, :]
        columns.append(column)
    return jnp.stack(columns, axis=-1)


def inverse(matrix: Array) -> tuple[Array, Array]:
    """The inverse and the log determinant of a positive definite matrix."""
    n = matrix.shape[-1]
    if n > SMALL:
        return jnp.linalg.inv(matrix), 2 * jnp.log(diagonal(cholesky(matrix))).sum(axis=-1)
    pivots = []
    for k, unit in enumerate(np.eye(n)):  # Goodnight's sweep operator, one pivot at a time.
        pivot = matrix[..., k, k]
        column = matrix[..., k] * (1 - unit) - unit
        update = column[..., :, None] * (column / pivot[..., None])[..., None, :]
        matrix = matrix * np.outer(1 - unit, 1 - unit) - update
        pivots.append(pivot)
    return -matrix, jnp.log(jnp.stack(pivots)).sum(axis=0)


def diagonal(matrix: Array) -> Array:
    """The diagonal of each matrix."""
    return jnp.sum(matrix * np.eye(matrix.shape[-1]), axis=-1)


def spectral(function: Callable[[Array], Array], matrix: Array) -> Array:
    """Apply a function to the eigenvalues. Not for use under `grad`."""
    values, vectors = jnp.linalg.eigh(matrix)
    result = matmul(vectors * function(values)[..., None, :], vectors.mT)
    return (result + result.mT) / 2
