"""Rows of bits packed into words, so that a Hamming distance is a count of set bits."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

_WORD = 32
_WORDS_AT_ONCE = 4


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

    def add(total: Array, words: tuple[Array, Array]) -> tuple[Array, None]:
        return total + jax.lax.population_count(words[0][:, None] ^ words[1]), None

    nothing = jnp.zeros((len(rows), table.shape[1]), jnp.uint32)
    return jax.lax.scan(add, nothing, (rows.T, table), unroll=_WORDS_AT_ONCE)[0].astype(jnp.int32)
