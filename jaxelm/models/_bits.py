"""Rows of bits packed into words, so that a Hamming distance is a count of set bits."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

_WORD = 32
_WORDS_AT_ONCE, _SAMPLES_AT_ONCE = 4, 32
_ROUNDING = 1e-14
"""A share this near to 0 or 1 counts as that."""


def packed(bits: Any, xp: Any = jnp) -> Any:
    """A matrix of 0 and 1, with a row of words for each row. Serves NumPy too."""
    whole = xp.pad(bits != 0, ((0, 0), (0, -bits.shape[1] % _WORD))).astype(np.uint32)
    shifted = whole.reshape(len(bits), -1, _WORD) << np.arange(_WORD, dtype=np.uint32)
    return shifted.sum(axis=-1, dtype=np.uint32)


def unpacked(words: Array, count: int) -> Array:
    """The first so many bits of the words along the last axis."""
    bits = words[..., None] >> np.arange(_WORD, dtype=np.uint32) & 1
    return bits.reshape(*words.shape[:-1], -1)[..., :count].astype(jnp.int32)


def column(table: Array, bit: Array) -> Array:
    """One bit of every sample. A table has a column of words for each sample."""
    return (table[bit // _WORD] >> (bit % _WORD).astype(jnp.uint32) & 1).astype(jnp.int32)


def distances(rows: Array, table: Array) -> Array:
    """From each row of words to each of a table's samples."""
    return _counts(jnp.bitwise_xor, rows, table)


def weighed_sums(shares: Array, table: Array, by_bit: Array) -> Array:
    """The product of some shares with the samples' bits. `by_bit` is the table of the transpose.

    Most shares are 0 or 1 but for rounding, and those are counted. Only the samples with other
    shares take a matrix product, a block at a time.
    """
    whole = shares > 0.5
    rest = shares - whole
    soft = jnp.abs(rest).max(axis=0) > _ROUNDING
    spare = -len(soft) % _SAMPLES_AT_ONCE
    order = jnp.pad(jnp.argsort(~soft), (0, spare))
    rest = jnp.pad(rest[:, order[: len(soft)]], ((0, 0), (0, spare)))

    def add(block: Array, total: Array) -> Array:
        first = block * _SAMPLES_AT_ONCE
        samples = jax.lax.dynamic_slice_in_dim(order, first, _SAMPLES_AT_ONCE)
        part = jax.lax.dynamic_slice_in_dim(rest, first, _SAMPLES_AT_ONCE, axis=1)
        return total + part @ unpacked(table.T[samples], by_bit.shape[1]).astype(rest.dtype)

    counted = _counts(jnp.bitwise_and, packed(whole), by_bit).astype(rest.dtype)
    return jax.lax.fori_loop(0, -(-soft.sum() // _SAMPLES_AT_ONCE), add, counted)


def _counts(combine: Callable[[Array, Array], Array], rows: Array, table: Array) -> Array:
    """The set bits when each row of words is combined with each column of a table."""

    def add(total: Array, words: tuple[Array, Array]) -> tuple[Array, None]:
        return total + jax.lax.population_count(combine(words[0][:, None], words[1])), None

    nothing = jnp.zeros((len(rows), table.shape[1]), jnp.uint32)
    return jax.lax.scan(add, nothing, (rows.T, table), unroll=_WORDS_AT_ONCE)[0].astype(jnp.int32)
