"""Multiplicatively coherent biclusters (thesis section 3.5)."""

from typing import Any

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
    return Problem(_energy, space, {"counts": table, "alpha": float(alpha)}, changes=_changes)


def _xlogx(x: Array) -> Array:
    return x * jnp.log(jnp.where(x > 0, x, 1))


def _energy(x: dict[str, Array], data: dict[str, Any]) -> Array:
    rows, columns, counts = x["rows"], x["columns"], data["counts"]
    by_row, by_column = rows * (counts @ columns), columns * (rows @ counts)
    total = by_row.sum()
    incoherence = _xlogx(total) + rows @ _xlogx(counts) @ columns
    incoherence -= _xlogx(by_row).sum() + _xlogx(by_column).sum()
    return incoherence - data["alpha"] * (2 * total - rows.sum() - columns.sum())


def _changes(x: dict[str, Array], data: dict[str, Any]) -> dict[str, Array]:
    def flip_rows(rows: Array, columns: Array, counts: Array) -> Array:
        sign, by_row, by_column = 1 - 2 * rows, counts @ columns, rows @ counts
        total, moved = rows @ by_row, sign * by_row
        across = (_xlogx(by_column + sign[:, None] * counts) - _xlogx(by_column)) @ columns
        own = sign * (_xlogx(counts) @ columns - _xlogx(by_row))
        return (
            _xlogx(total + moved)
            - _xlogx(total)
            + own
            - across
            - data["alpha"] * (2 * moved - sign)
        )

    return {
        "rows": flip_rows(x["rows"], x["columns"], data["counts"]),
        "columns": flip_rows(x["columns"], x["rows"], data["counts"].T),
    }
