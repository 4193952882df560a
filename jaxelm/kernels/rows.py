"""Rows of a batch, on the device."""

from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import Array

Batch = TypeVar("Batch")


def take(batch: Batch, rows: Array) -> Batch:
    """Some rows of every array in a pytree. A row beyond either end gives that end."""

    def gather(array: Array) -> Array:  # Plain indexing is slow to trace.
        axes = jax.lax.GatherDimensionNumbers(tuple(range(1, array.ndim)), (0,), (0,))
        return jax.lax.gather(array, rows[:, None], axes, (1, *array.shape[1:]), mode="clip")

    return jax.tree.map(gather, batch)


def put(array: Array, rows: Array, new: Array) -> Array:
    """The array with some rows overwritten. Rows beyond its end are dropped."""
    return jax.lax.scatter(array, rows[:, None], new, _axes(array), mode="drop")


def add(array: Array, rows: Array, new: Array) -> Array:
    """As `put`, but adding."""
    return jax.lax.scatter_add(array, rows[:, None], new, _axes(array), mode="drop")


def keep_greatest(array: Array, rows: Array, new: Array) -> Array:
    """As `put`, but keeping the greatest value."""
    return jax.lax.scatter_max(array, rows[:, None], new, _axes(array), mode="drop")


def gathered(wanted: Array, size: int) -> tuple[Array, Array, Array]:
    """For each row, how many before it are wanted; the wanted rows in order, and then the first of
    them again, up to `size` entries; and their number."""
    totals = jax.lax.cumsum(wanted.astype(jnp.int32))
    places, numbers = totals - wanted, jnp.arange(len(wanted), dtype=jnp.int32)
    first = jnp.full(size, jnp.min(jnp.where(wanted, numbers, len(wanted) - 1)))
    return places, put(first, jnp.where(wanted, places, size), numbers), totals[-1]


def choose(condition: Array, yes: Batch, no: Batch) -> Batch:
    """Each row from one of two pytrees."""

    def select(a: Array, b: Array) -> Array:
        axes = tuple(range(condition.ndim))
        return jax.lax.select(jax.lax.broadcast_in_dim(condition, a.shape, axes), a, b)

    return jax.tree.map(select, yes, no)


def _axes(array: Array) -> jax.lax.ScatterDimensionNumbers:
    return jax.lax.ScatterDimensionNumbers(tuple(range(1, array.ndim)), (0,), (0,))
