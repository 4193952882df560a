"""Tables of fixed capacity in which the device keeps one row for each distinct thing.

Their contents do not depend on the order in which a device makes its writes, so a run repeats
bit for bit on an accelerator too. An array of zeros is an empty table, and a capacity is a power
of two.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxelm.kernels import rows
from jaxelm.kernels.randomness import mix

_SERIAL_BITS = 32


def claim(keys: Array, key: Array, wanted: Array) -> tuple[Array, Array, Array]:
    """Find or make a row for each wanted key, by double hashing. Keys are not zero.

    Returns the table's keys, each key's row, and at most how many rows were made. A key that is
    not wanted has a row beyond the last. The caller sees to it that the table has room.
    """
    size = len(keys)
    scrambled = mix(key)
    stride = (scrambled >> 32).astype(jnp.uint32) | 1

    def probe(carry: tuple[Array, Array, Array, Array]) -> tuple[Array, Array, Array, Array]:
        keys, row, seeking, made = carry
        row = jnp.where(seeking, (row + stride) & (size - 1), row)
        empty = seeking & (rows.take(keys, row) == 0)
        keys = rows.keep_greatest(keys, jnp.where(empty, row, size), key)
        seeking &= rows.take(keys, row) != key
        return keys, row, seeking, made | (empty & ~seeking)

    first = jnp.where(wanted, scrambled.astype(jnp.uint32) & (size - 1), size)
    start = (keys, first, wanted, jnp.zeros_like(wanted))
    keys, row, _, made = jax.lax.while_loop(lambda carry: carry[2].any(), probe, start)
    return keys, row, jnp.sum(made, dtype=jnp.int32)


class Shortlist(NamedTuple):
    """For each row, the entry of lowest energy that was offered for it."""

    merit: Array
    """Greater for a lower energy, and zero in an empty row."""
    points: Array
    facts: Array


def offer(
    shortlist: Shortlist, row: Array, energy: Array, serial: Array, points: Array, facts: Array
) -> Shortlist:
    """Offer entries for their rows. Each has a `serial` number of its own, which breaks ties.

    Energies are compared in float32, and none may be negative.
    """
    size = len(shortlist.merit)
    # Floats that are not negative have the order of their bits.
    bits = jax.lax.bitcast_convert_type(energy.astype(jnp.float32), jnp.uint32)
    merit = ~(bits.astype(jnp.uint64) << _SERIAL_BITS | serial.astype(jnp.uint64))
    best = rows.keep_greatest(shortlist.merit, row, merit)
    row = jnp.where(rows.take(best, row) == merit, row, size)
    return Shortlist(
        best, rows.put(shortlist.points, row, points), rows.put(shortlist.facts, row, facts)
    )
