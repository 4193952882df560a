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

_SHORTEST_TABLE, _TABULATED = 2**12, 2**18
"""If the counts are whole and no line's sum reaches the second, `a log a` is looked up."""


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
    data: Data = {"counts": table, "alpha": float(alpha)}
    largest = max(table.sum(axis=0).max(), table.sum(axis=1).max())
    if largest < _TABULATED and np.all(table == np.round(table)):
        sums = np.arange(max(2 ** int(largest).bit_length(), _SHORTEST_TABLE))
        data["terms"] = sums * np.log(np.maximum(sums, 1))
    space = Product({"rows": Bits(table.shape[0]), "columns": Bits(table.shape[1])})
    return Problem(
        _energy,
        space,
        data,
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


def _line_terms(sums: Array, data: Data) -> Array:
    """`a log a` for sums within one row or column."""
    if "terms" not in data:
        return _fast_xlogx(sums) if sums.dtype == jnp.float64 else _xlogx(sums)
    terms = jnp.asarray(data["terms"]).at[sums.astype(jnp.int32)]
    return terms.get(mode="promise_in_bounds", wrap_negative_indices=False)


def _start(key: Array, data: Data) -> Point:
    """Blocks of all sizes, the empty one included; uniform bits would always choose about half."""
    keys, (rows, columns) = jax.random.split(key), data["counts"].shape
    bits = jax.random.uniform(keys[0], (rows + columns,)) < jax.random.uniform(keys[1]) ** 2
    return {"rows": bits[:rows], "columns": bits[rows:]}


def _energy(x: Point, data: Data) -> Array:
    return _kept_energy(x, _begin(x, data), data)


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
    lines = (down, along, _line_terms(down, data), _line_terms(along, data))
    return _Sums(*(kept + (new - old) * line for kept, line in zip(sums, lines, strict=True)))


def _kept_energy(x: Point, sums: _Sums, data: Data) -> Array:
    rows, columns = x["rows"], x["columns"]
    total = jnp.sum(rows * sums.by_row)
    incoherence = _xlogx(total) + jnp.sum(
        rows * (sums.terms_by_row - _line_terms(sums.by_row, data))
    )
    incoherence -= jnp.sum(columns * _line_terms(sums.by_column, data))
    return incoherence - data["alpha"] * (2 * total - rows.sum() - columns.sum())


def _kept_changes(x: Point, sums: _Sums, data: Data) -> Point:
    rows, columns, counts = x["rows"], x["columns"], data["counts"]
    total = jnp.sum(rows * sums.by_row)

    def flip(bits: Array, own: Array, terms: Array, across: Array) -> Array:
        """From each line's sum, its cells' terms, and the change in the crossing lines' terms."""
        sign = 1 - 2 * bits
        incoherence = _fast_xlogx(total + sign * own) - _xlogx(total) - across
        incoherence += sign * (terms - _line_terms(own, data))
        return incoherence - data["alpha"] * sign * (2 * own - 1)

    def crossing(bits: Array, table: Array, others: Array, chosen: Array) -> Array:
        """The table has a row for each crossing line."""
        if "terms" in data:
            table, others = table.astype(jnp.int32), others.astype(jnp.int32)
        after = _line_terms(others[:, None] + (1 - 2 * bits) * table, data)
        return chosen @ after - jnp.sum(chosen * _line_terms(others, data))

    down = crossing(rows, counts.T, sums.by_column, columns)
    along = crossing(columns, counts, sums.by_row, rows)
    return {
        "rows": flip(rows, sums.by_row, sums.terms_by_row, down),
        "columns": flip(columns, sums.by_column, sums.terms_by_column, along),
    }
