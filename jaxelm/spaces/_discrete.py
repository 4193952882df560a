"""Discrete spaces. Two states are neighbours if one move leads from one to the other."""

import itertools
import math
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxelm.arguments import batch_shape, whole_number
from jaxelm.spaces._base import Layout, PyTree, Space
from jaxelm.spaces._lattice import Lattice

_LARGEST = 2**15 - 1


class Discrete(Space):
    """Points are kept as small integers."""

    _static = (*Space._static, "_levels", "_move_shape")

    def _arrange(self, shape: tuple[int, ...], levels: int, per_site: tuple[int, ...]) -> None:
        if levels > _LARGEST:
            raise ValueError(f"A coordinate may take {_LARGEST:,} values at most, not {levels:,}.")
        self._measure(shape, math.prod(shape) * (levels > 1), 0.0, 1.0)
        self._levels, self._move_shape = levels, shape + per_site
        self._dtype = "int8" if levels < 128 else "int16"

    def _layout(self) -> dict[str, Any]:
        return super()._layout() | {"dtype": "int32"}

    def _unravel(self, x: Any) -> PyTree:
        point = super()._unravel(x)
        return point.astype("int32") if point.dtype.kind == "i" else point

    def _contains(self, x: Array, slack: float) -> Array:
        return jnp.all(jnp.abs(self._project(x) - x) <= max(slack, 1e-9) * self._levels)

    def _flat_changes(self, changes: PyTree) -> Array:
        if jnp.shape(changes) != self._move_shape:
            raise ValueError(
                f"changes must have shape {self._move_shape}, got {jnp.shape(changes)}"
            )
        return jnp.asarray(changes, float).ravel()


class Sites(Discrete):
    """Each coordinate takes one of `_levels` evenly spaced values, whatever the others are."""

    _first, _spacing = 0, 1

    def _bounds(self) -> tuple[np.ndarray, np.ndarray]:
        last = self._first + self._spacing * (self._levels - 1)
        return np.full(self._shape, self._first), np.full(self._shape, last)

    def _project(self, x: Array) -> Array:
        steps = jnp.floor((x - self._first) / self._spacing + 0.5).clip(0, self._levels - 1)
        return self._first + self._spacing * steps

    def _sample(self, key: Array) -> Array:
        steps = jax.random.randint(key, (self._size,), 0, self._levels)
        return (self._first + self._spacing * steps).astype(self._dtype)

    def _state_count(self) -> int:
        return self._levels**self._size

    def _states(self) -> np.ndarray:
        steps = np.indices([self._levels] * self._size, self._dtype).reshape(self._size, -1).T
        return self._first + self._spacing * steps

    def _line(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        rank = np.cumsum(a != b)
        return np.where(rank <= np.arange(rank[-1] + 1)[:, None], b, a)

    def _moves(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        sites = np.flatnonzero(a != b)
        return sites if self._flips else sites * self._levels + b[sites]

    @property
    def _flips(self) -> bool:
        return self._move_shape == self._shape


class Bits(Sites):
    """Integer arrays of 0 and 1. A move flips one bit."""

    def __init__(self, shape: int | tuple[int, ...]) -> None:
        self._arrange(batch_shape(shape), 2, ())
        self._lattice = Lattice.build(self._size, np.arange(self._size)[:, None], -1, 1, 0)

    def __repr__(self) -> str:
        return f"Bits({self._shape})"


class NamedBits(Bits):
    """Users give and get a dict by name. Traced functions get one array, in the names' order."""

    _static = (*Bits._static, "_names")

    def __init__(self, names: tuple[Any, ...]) -> None:
        super().__init__(len(names))
        self._names = names

    def __repr__(self) -> str:
        return f"<{len(self._names):,} bits by name>"

    def _layout(self) -> dict[str, Any]:
        parts = [{"shape": [], "dtype": "int32"}] * len(self._names)
        layout = Layout(container="dict", names=[*map(str, self._names)], parts=parts)
        layout.rebuild = self._unravel
        return layout

    def _unravel(self, x: Any) -> PyTree:
        point = super()._unravel(x)
        if not isinstance(point, np.ndarray):
            return point
        return dict(zip(self._names, np.moveaxis(point, -1, 0), strict=True))

    def _ravel(self, point: PyTree, batch: tuple[int, ...] = (), xp: Any = jnp) -> Any:
        if isinstance(point, Mapping):
            given = {str(name): bits for name, bits in point.items()}  # As a stored map has them.
            if missing := [name for name in self._names if str(name) not in given]:
                raise ValueError(f"expected a bit for {missing[0]!r}")
            point = xp.stack([xp.asarray(given[str(name)]) for name in self._names], axis=-1)
        return super()._ravel(point, batch, xp)

    def _count(self, points: PyTree) -> int:
        return len(next(iter(points.values())) if isinstance(points, Mapping) else points)


class Categorical(Sites):
    """Arrays of integers from 0 to `n - 1`. A move sets one entry to any other value."""

    def __init__(self, n: int, *, shape: int | tuple[int, ...] = ()) -> None:
        n = whole_number(n, "n")
        self._arrange(batch_shape(shape), n, (n,))
        site, value = np.indices((self._size, n)).reshape(2, -1, 1)
        self._lattice = Lattice.build(self._size, site, 0, value, 0)

    def __repr__(self) -> str:
        return f"Categorical({self._levels}, shape={self._shape})"


class SimplexGrid(Discrete):
    """Vectors of `n` multiples of `1 / resolution` that sum to 1; `shape` adds leading axes.

    A move passes one such step from one entry to another.
    """

    def __init__(self, n: int, resolution: int = 10, *, shape: int | tuple[int, ...] = ()) -> None:
        n, resolution = whole_number(n, "n"), whole_number(resolution, "resolution")
        self._arrange((*batch_shape(shape), n), resolution + 1, (n,))
        self._dim = self._size // n * (n - 1)
        row, giver, taker = np.indices((self._size // n, n, n)).reshape(3, -1, 1)
        sites, offsets = n * row + np.hstack([giver, taker]), (giver != taker) * np.array([-1, 1])
        self._lattice = Lattice.build(self._size, sites, 1, offsets, 0)

    def __repr__(self) -> str:
        return f"SimplexGrid({self._shape[-1]}, {self._levels - 1}, shape={self._shape[:-1]})"

    def _bounds(self) -> tuple[np.ndarray, np.ndarray]:
        return np.zeros(self.shape), np.ones(self.shape)

    def _layout(self) -> dict[str, Any]:
        return Space._layout(self) | {"divisor": self._levels - 1}

    def _ravel(self, point: PyTree, batch: tuple[int, ...] = (), xp: Any = jnp) -> Any:
        return super()._ravel(point, batch, xp) * (self._levels - 1)

    def _unravel(self, x: Any) -> PyTree:
        return Space._unravel(self, x).astype(float) / (self._levels - 1)

    def _project(self, x: Array) -> Array:
        from optax.projections import projection_simplex  # Slow to import, and rarely needed.

        total, rows = self._levels - 1, x.reshape(-1, self._shape[-1]).astype(float)
        rows = jax.vmap(lambda row: projection_simplex(row, total))(rows)
        whole = jnp.floor(rows)  # The steps left over go to the largest remainders.
        rank = jnp.argsort(jnp.argsort(whole - rows, axis=1), axis=1)
        return (whole + (rank < total - whole.sum(axis=1, keepdims=True))).ravel()

    def _contains(self, x: Array, slack: float) -> Array:
        rows = jnp.round(x).reshape(-1, self._shape[-1])
        on_grid = jnp.all(jnp.abs(rows.ravel() - x) <= max(slack, 1e-9) * self._levels)
        return on_grid & jnp.all(rows >= 0) & jnp.all(rows.sum(axis=1) == self._levels - 1)

    def _sample(self, key: Array) -> Array:
        # Stars and bars: the bars take a random n - 1 of the places.
        n, places = self._shape[-1], self._shape[-1] + self._levels - 2
        order = jnp.argsort(jax.random.uniform(key, (self._size // n, places)), axis=1)
        gaps = jnp.diff(jnp.sort(order[:, : n - 1], axis=1), axis=1, prepend=-1, append=places)
        return (gaps - 1).ravel().astype(self._dtype)

    def _state_count(self) -> int:
        n = self._shape[-1]
        return math.comb(n + self._levels - 2, n - 1) ** (self._size // n)

    def _states(self) -> np.ndarray:
        n, places = self._shape[-1], self._shape[-1] + self._levels - 2
        bars = np.array(list(itertools.combinations(range(places), n - 1)), int)
        rows = (np.diff(bars, axis=1, prepend=-1, append=places) - 1).astype(self._dtype)
        return all_combinations([rows] * (self._size // n))

    def _moves(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        givers, takers = _transfers(a, b)
        return givers * self._shape[-1] + takers % self._shape[-1]

    def _line(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        givers, takers = _transfers(a, b)
        steps, order = np.zeros((len(givers) + 1, len(a)), a.dtype), 1 + np.arange(len(givers))
        steps[order, givers], steps[order, takers] = -1, 1
        return a + np.cumsum(steps, axis=0, dtype=a.dtype)


class Grid(SimplexGrid):
    """Arrays of multiples of `1 / resolution`, from 0 to 1. A move takes one entry one step."""

    # Inside, each entry is kept beside its complement.

    def __init__(self, resolution: int = 10, *, shape: int | tuple[int, ...] = ()) -> None:
        super().__init__(2, resolution, shape=shape)

    def __repr__(self) -> str:
        return f"Grid({self._levels - 1}, shape={self._shape[:-1]})"

    @property
    def shape(self) -> tuple[int, ...]:
        """Of a point."""
        return self._shape[:-1]

    def _layout(self) -> dict[str, Any]:
        return super()._layout() | {"paired": True}

    def _ravel(self, point: PyTree, batch: tuple[int, ...] = (), xp: Any = jnp) -> Any:
        array = xp.asarray(point, dtype=float)
        if array.shape != batch + self._shape[:-1]:
            raise ValueError(f"expected the shape {batch + self._shape[:-1]}, got {array.shape}")
        return super()._ravel(xp.stack([array, 1 - array], axis=-1), batch, xp)

    def _unravel(self, x: Any) -> PyTree:
        return super()._unravel(x)[..., 0]

    def _flat_changes(self, changes: PyTree) -> Array:
        if jnp.shape(changes) != self._shape:
            raise ValueError(f"changes must have shape {self._shape}, got {jnp.shape(changes)}")
        return jnp.repeat(jnp.asarray(changes, float).ravel(), 2)


def _transfers(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The entry that gives and the entry that takes each step, on the way from `a` to `b`."""
    givers, takers = (np.repeat(np.arange(len(a)), np.maximum(d, 0)) for d in (a - b, b - a))
    return givers, takers


def all_combinations(tables: list[np.ndarray]) -> np.ndarray:
    """Every way to put one row of each table side by side."""
    choices = np.indices([len(table) for table in tables], np.int32).reshape(len(tables), -1)
    return np.hstack([table[choice] for table, choice in zip(tables, choices, strict=True)])
