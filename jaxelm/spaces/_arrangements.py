"""Spins and orderings. Where the values are fixed as a set, a move swaps two of them."""

import itertools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxelm.arguments import batch_shape, whole_number
from jaxelm.spaces._base import PyTree
from jaxelm.spaces._discrete import Sites
from jaxelm.spaces._lattice import Lattice

_MOST_ENTRIES = 1500
"""Every pair of entries is a move, and a descent looks at them all."""


class _Arrangements(Sites):
    """All orders of some values."""

    _values: Any
    """Ascending."""

    def _hold(self, shape: tuple[int, ...], levels: int) -> None:
        if (size := math.prod(shape)) > _MOST_ENTRIES:
            raise ValueError(
                f"A space of swaps may have {_MOST_ENTRIES:,} entries at most, not {size:,}."
            )
        self._arrange(shape, levels, shape)
        pairs = np.column_stack(np.triu_indices(size, 1))
        self._lattice = Lattice.build(size, pairs, 1, 0, self._first, swaps=1)

    def _project(self, x: Array) -> Array:
        return jnp.asarray(self._values, float)[jnp.argsort(jnp.argsort(x))]

    def _sample(self, key: Array) -> Array:
        return jax.random.permutation(key, jnp.asarray(self._values, self._dtype))

    def _state_count(self) -> int:
        repeats = np.unique(self._values, return_counts=True)[1].tolist()
        return math.factorial(self._size) // math.prod(map(math.factorial, repeats))

    def _line(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        line = [a]
        while len(wrong := np.flatnonzero(line[-1] != b)):
            x = line[-1].copy()
            pair = [wrong[0], wrong[np.argmax(x[wrong] == b[wrong[0]])]]
            x[pair] = x[pair[::-1]]
            line.append(x)
        return np.array(line)

    def _moves(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        line = self._line(a, b)
        low, high = np.nonzero(line[1:] != line[:-1])[1].reshape(-1, 2).T
        return low * (2 * self._size - low - 3) // 2 + high - 1

    @property
    def _flips(self) -> bool:
        return False

    def _flat_changes(self, changes: PyTree) -> Array:
        table = super()._flat_changes(changes).reshape(self._size, self._size)
        return table[np.triu_indices(self._size, 1)]


class Permutation(_Arrangements):
    """Orderings of the integers from 0 to `n - 1`. A move swaps any two entries."""

    def __init__(self, n: int) -> None:
        n = whole_number(n, "n")
        self._hold((n,), n)
        self._values = np.arange(n)

    def __repr__(self) -> str:
        return f"Permutation({self._size})"

    def _states(self) -> np.ndarray:
        return np.array(list(itertools.permutations(range(self._size))), self._dtype)


class Spins(Sites):
    """Integer arrays of -1 and +1, of length or shape `n`. A move flips one spin.

    With a `total`, the spins always sum to it, and a move swaps any two that differ.
    """

    _first, _spacing = -1, 2

    def __new__(cls, n: Any = None, total: int | None = None) -> "Spins":
        """The two kinds have different moves."""
        return super().__new__(cls if total is None else _FixedSpins)

    def __init__(self, n: int | tuple[int, ...], total: int | None = None) -> None:
        self._arrange(batch_shape(n), 2, ())
        self._lattice = Lattice.build(self._size, np.arange(self._size)[:, None], -1, 0, -1)

    def __repr__(self) -> str:
        return f"Spins({self._shape})"


class _FixedSpins(_Arrangements, Spins):
    def __init__(self, n: int | tuple[int, ...], total: int | None = None) -> None:
        self._hold(batch_shape(n), 2)
        size = self._size
        total = whole_number(total, "total", -size)
        if total > size or (size + total) % 2:
            raise ValueError(
                f"{size} spins cannot sum to {total}. The total is the number up less the number "
                f"down: from {-size} to {size}, in steps of 2."
            )
        self._values = np.repeat([-1, 1], [(size - total) // 2, (size + total) // 2])
        self._dim *= abs(total) < size

    def __repr__(self) -> str:
        return f"Spins({self._shape}, total={self._values.sum()})"

    def _states(self) -> np.ndarray:
        ups = np.array(
            list(itertools.combinations(range(self._size), np.sum(self._values > 0))), int
        )
        states = np.full((len(ups), self._size), -1, self._dtype)
        np.put_along_axis(states, ups, 1, axis=1)
        return states
