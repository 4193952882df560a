"""Multiplicatively coherent biclusters (thesis section 3.5)."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from jaxelm.models._checks import numbers, refuse
from jaxelm.problem import Incremental, Problem
from jaxelm.spaces import Bits, Product

Point = dict[str, Array]
Data = dict[str, Any]


class _Sums(NamedTuple):
    """For every row and every column, sums over the chosen lines that cross it."""

    by_row: Array
    by_column: Array
    terms_by_row: Array
    """With `terms_by_column`, of `a log a`."""
    terms_by_column: Array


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
        _energy,
        space,
        {"counts": table, "alpha": float(alpha)},
        changes=_changes,
        starts=_start,
        incremental=Incremental(_begin, _update, _kept_energy, _kept_changes),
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


def _start(key: Array, data: Data) -> Point:
    """Blocks of all sizes, the empty one included; uniform bits would always choose about half."""
    keys, (rows, columns) = jax.random.split(key), data["counts"].shape
    bits = jax.random.uniform(keys[0], (rows + columns,)) < jax.random.uniform(keys[1]) ** 2
    return {"rows": bits[:rows], "columns": bits[rows:]}


def _energy(x: Point, data: Data) -> Array:
    return _kept_energy(x, _begin(x, data), data, _xlogx)


def _changes(x: Point, data: Data) -> Point:
    return _kept_changes(x, _begin(x, data), data)


def _begin(x: Point, data: Data) -> _Sums:
    rows, columns, counts = x["rows"], x["columns"], data["counts"]
    terms = _xlogx(counts)
    return _Sums(counts @ columns, rows @ counts, terms @ columns, rows @ terms)


def _update(sums: _Sums, site: Array, old: Array, new: Array, data: Data) -> _Sums:
    """The columns' bits come first."""
    counts = data["counts"]
    row = site - counts.shape[1]
    down = jnp.where(row < 0, counts[:, site], 0)
    along = jnp.where(row < 0, 0, counts[row])
    lines = (down, along, _fast_xlogx(down), _fast_xlogx(along))
    return _Sums(*(kept + (new - old) * line for kept, line in zip(sums, lines, strict=True)))


def _kept_energy(x: Point, sums: _Sums, data: Data, xlogx: Any = _fast_xlogx) -> Array:
    rows, columns = x["rows"], x["columns"]
    total = jnp.sum(rows * sums.by_row)
    incoherence = xlogx(total) + jnp.sum(rows * (sums.terms_by_row - xlogx(sums.by_row)))
    incoherence -= jnp.sum(columns * xlogx(sums.by_column))
    return incoherence - data["alpha"] * (2 * total - rows.sum() - columns.sum())


def _kept_changes(x: Point, sums: _Sums, data: Data) -> Point:
    rows, columns, counts = x["rows"], x["columns"], data["counts"]
    total = jnp.sum(rows * sums.by_row)

    def flip(bits: Array, own: Array, terms: Array, across: Array) -> Array:
        """From each line's sum, its cells' terms, and the change in the crossing lines' terms."""
        sign = 1 - 2 * bits
        incoherence = _fast_xlogx(total + sign * own) - _xlogx(total) - across
        incoherence += sign * (terms - _fast_xlogx(own))
        return incoherence - data["alpha"] * sign * (2 * own - 1)

    def crossing(bits: Array, table: Array, others: Array, chosen: Array) -> Array:
        """The table has a row for each crossing line."""
        after = _fast_xlogx(others[:, None] + (1 - 2 * bits) * table)
        return jnp.sum(after * chosen[:, None], axis=0) - jnp.sum(chosen * _fast_xlogx(others))

    down = crossing(rows, counts.T, sums.by_column, columns)
    along = crossing(columns, counts, sums.by_row, rows)
    return {
        "rows": flip(rows, sums.by_row, sums.terms_by_row, down),
        "columns": flip(columns, sums.by_column, sums.terms_by_column, along),
    }
