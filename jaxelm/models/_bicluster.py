"""Multiplicatively coherent biclusters (thesis section 3.5)."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from jaxelm.models._checks import numbers, refuse
from jaxelm.problem import Problem
from jaxelm.spaces import Bits, Product


def bicluster(counts: ArrayLike, *, alpha: float) -> Problem:
    """Tu and Honavar's energy for a block of a matrix of counts.

    Points are `{"rows", "columns"}`, whose bits choose the block. With cells `a`, row sums `r`,
    column sums `c` and total `s`, the energy is

        s log s + sum a log a - sum r log r - sum c log c - alpha (2 s - rows - columns).

    The first four terms vanish for a block of rank one; `alpha` rewards large blocks.
    """
    table = numbers(counts, "counts")
    if table.ndim != 2 or not table.size:
        raise ValueError(f"counts must be a matrix, got shape {table.shape}.")
    refuse(
        table < 0, table, "counts", "cannot be negative", "Give raw counts, not centred or logged."
    )
    if not 0 <= alpha < np.inf:
        raise ValueError(f"alpha must be finite and at least 0, got {alpha}.")
    space = Product({"rows": Bits(table.shape[0]), "columns": Bits(table.shape[1])})
    return Problem(
        _energy, space, {"counts": table, "alpha": float(alpha)}, changes=_changes, starts=_start
    )


def _xlogx(x: Array) -> Array:
    return x * jnp.log(jnp.where(x > 0, x, 1))


def _fast_xlogx(x: Array) -> Array:
    """The same to rounding, but vectorised on CPU as XLA's logarithm is not. It has no gradient."""
    bits = jax.lax.bitcast_convert_type(jnp.where(x > 1e-300, x, 1.0), jnp.int64)
    exponent = (bits - np.float64(0.5**0.5).view(np.int64)) >> 52
    mantissa = jax.lax.bitcast_convert_type(bits - (exponent << 52), jnp.float64)
    ratio, series = (mantissa - 1) / (mantissa + 1), jnp.zeros_like(x)
    for power in range(21, 0, -2):
        series = series * ratio**2 + 2 / power
    return x * (exponent.astype(jnp.int32) * np.log(2) + ratio * series)


def _start(key: Array, data: dict[str, Any]) -> dict[str, Array]:
    """Blocks of all sizes, the empty one included; uniform bits would always choose about half."""
    keys, (rows, columns) = jax.random.split(key), data["counts"].shape
    bits = jax.random.uniform(keys[0], (rows + columns,)) < jax.random.uniform(keys[1]) ** 2
    return {"rows": bits[:rows], "columns": bits[rows:]}


def _energy(x: dict[str, Array], data: dict[str, Any]) -> Array:
    rows, columns, counts = x["rows"], x["columns"], data["counts"]
    by_row, by_column = rows * (counts @ columns), columns * (rows @ counts)
    total = by_row.sum()
    incoherence = _xlogx(total) + rows @ _xlogx(counts) @ columns
    incoherence -= _xlogx(by_row).sum() + _xlogx(by_column).sum()
    return incoherence - data["alpha"] * (2 * total - rows.sum() - columns.sum())


def _changes(x: dict[str, Array], data: dict[str, Any]) -> dict[str, Array]:
    rows, columns, counts = x["rows"], x["columns"], data["counts"]
    by_row, by_column, cells = counts @ columns, rows @ counts, _xlogx(counts)
    total = rows @ by_row

    def flip(bits: Array, sums: Array, own: Array, across: Array) -> Array:
        """From each line's sum, its cells' terms, and the change in the crossing lines' terms."""
        sign = 1 - 2 * bits
        incoherence = _fast_xlogx(total + sign * sums) - _xlogx(total) - across
        incoherence += sign * (own - _fast_xlogx(sums))
        return incoherence - data["alpha"] * sign * (2 * sums - 1)

    down = _fast_xlogx(by_column + (1 - 2 * rows)[:, None] * counts) @ columns
    along = jnp.sum(
        _fast_xlogx(by_row[:, None] + (1 - 2 * columns) * counts) * rows[:, None], axis=0
    )
    return {
        "rows": flip(rows, by_row, cells @ columns, down - _fast_xlogx(by_column) @ columns),
        "columns": flip(columns, by_column, rows @ cells, along - rows @ _fast_xlogx(by_row)),
    }
