"""Spaces made of other spaces."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxelm.spaces._base import Chart, Charts, PyTree, Space
from jaxelm.spaces._discrete import all_combinations
from jaxelm.spaces._lattice import Lattice


class Product(Space):
    """Points with several parts: `Product({"weights": Simplex(3), "means": Box(low, high)})`.

    `parts` is a dict with string keys, a list or a tuple, and may be nested. A point has the
    same structure, with an array in place of each space. The parts are all continuous or all
    discrete.
    """

    _static = (*Space._static, "_container", "_names")

    def __init__(self, parts: Mapping[str, Any] | Sequence[Any]) -> None:
        if not isinstance(parts, Mapping | list | tuple) or not parts:
            raise TypeError(f"Product needs a non-empty dict, list or tuple of spaces: {parts!r}.")
        self._names: tuple[Any, ...]
        if isinstance(parts, Mapping):
            if not all(isinstance(name, str) for name in parts):
                raise TypeError(f"The keys of a Product must be strings, got {list(parts)}.")
            self._container, self._names = "dict", tuple(sorted(parts))
        else:
            self._container = "list" if isinstance(parts, list) else "tuple"
            self._names = tuple(range(len(parts)))
        members = [parts[name] for name in self._names]
        self._parts = [part if isinstance(part, Space) else Product(part) for part in members]
        origin, unit, period = (
            np.concatenate([getattr(part, name) for part in self._parts])
            for name in ("_origin", "_unit", "_period")
        )
        self._measure(origin.shape, sum(part._dim for part in self._parts), origin, unit, period)
        if len({part._discrete for part in self._parts}) > 1:
            raise ValueError(
                "A Product's parts must be all continuous or all discrete. Put the continuous "
                "parts on a grid with Categorical or SimplexGrid, or sum the discrete ones out."
            )
        self._dtype = np.result_type(*(part._dtype for part in self._parts)).name
        if self._discrete:
            starts = np.cumsum([0] + [part._size for part in self._parts])
            tables = [p._lattice.columns(at) for p, at in zip(self._parts, starts, strict=False)]
            self._lattice = Lattice.build(
                self._size, *map(np.concatenate, zip(*tables, strict=True))
            )

    def __repr__(self) -> str:
        return f"Product({self._assemble(self._parts)})"

    @property
    def parts(self) -> Any:
        """The spaces, in the dict, list or tuple that they came in."""
        return self._assemble(list(self._parts))

    @property
    def shape(self) -> Any:
        """Of each part."""
        return self._assemble([part.shape for part in self._parts])

    def _bounds(self) -> tuple[PyTree, PyTree]:
        low, high = zip(*(part._bounds() for part in self._parts), strict=True)
        return self._assemble(list(low)), self._assemble(list(high))

    def _walls(self) -> np.ndarray:
        return np.hstack([part._walls() for part in self._parts])

    def _assemble(self, members: list[Any]) -> PyTree:
        if self._container == "dict":
            return dict(zip(self._names, members, strict=True))
        return members if self._container == "list" else tuple(members)

    def _members(self, point: PyTree) -> list[Any]:
        if self._container == "dict":
            if not isinstance(point, Mapping) or set(point) != set(self._names):
                raise ValueError(f"expected a dict with the keys {list(self._names)}")
        elif not isinstance(point, list | tuple) or len(point) != len(self._names):
            raise ValueError(f"expected a {self._container} of {len(self._names)} parts")
        return [point[name] for name in self._names]

    def _pieces(self, x: Any) -> list[tuple[Space, Any]]:
        pieces = _split(x, [part._size for part in self._parts])
        return list(zip(self._parts, pieces, strict=True))

    def _layout(self) -> dict[str, Any]:
        parts = [part._layout() for part in self._parts]
        return {"container": self._container, "names": list(self._names), "parts": parts}

    def _ravel(self, point: PyTree, batch: tuple[int, ...] = (), xp: Any = jnp) -> Any:
        pieces = []
        for name, part, member in zip(self._names, self._parts, self._members(point), strict=True):
            try:
                pieces.append(part._ravel(member, batch, xp))
            except ValueError as error:
                raise ValueError(f"in part {name!r}, {error}") from None
        return xp.concatenate(pieces, axis=-1)

    def _unravel(self, x: Any) -> PyTree:
        return self._assemble([part._unravel(piece) for part, piece in self._pieces(x)])

    def _directions(self, v: Any) -> PyTree:
        return self._assemble([part._directions(piece) for part, piece in self._pieces(v)])

    def _count(self, points: PyTree) -> int:
        return self._parts[0]._count(self._members(points)[0])

    def _project(self, x: Array) -> Array:
        return jnp.concatenate([part._project(piece) for part, piece in self._pieces(x)])

    def _contains(self, x: Array, slack: float) -> Array:
        return jnp.stack([part._contains(piece, slack) for part, piece in self._pieces(x)]).all()

    def _admits(self, x: Array, slack: float) -> Array:
        return jnp.stack([part._admits(piece, slack) for part, piece in self._pieces(x)]).all()

    @property
    def _curved(self) -> bool:
        return any(part._curved for part in self._parts)

    @property
    def _flow_size(self) -> int:
        return sum(part._flow_size for part in self._parts)

    def _onto(self, x: Any) -> Any:
        if not self._curved:
            return x
        pieces = [part._onto(piece) for part, piece in self._pieces(x)]
        return x.__array_namespace__().concatenate(pieces, axis=-1)

    def _open_sides(self) -> np.ndarray:
        return np.hstack([part._open_sides() for part in self._parts])

    def _corners(self) -> np.ndarray:
        return np.hstack([part._corners() for part in self._parts])

    def _limits(self) -> np.ndarray:
        return np.hstack([part._limits() for part in self._parts])

    def _within(self, corners: np.ndarray) -> Space:
        pieces = self._pieces(corners)
        return Product(self._assemble([part._within(piece) for part, piece in pieces]))

    def _sample(self, key: Array) -> Array:
        keys = jax.random.split(key, len(self._parts))
        return jnp.concatenate([part._sample(keys[i]) for i, part in enumerate(self._parts)])

    def _log_size(self) -> float:
        return sum(part._log_size() for part in self._parts)

    def _angles(self) -> np.ndarray:
        return np.concatenate([part._angles() for part in self._parts])

    def _state_count(self) -> int:
        return math.prod(part._state_count() for part in self._parts)

    def _states(self) -> np.ndarray:
        return all_combinations([part._states() for part in self._parts])

    def _line(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        legs, start = [a[None]], 0
        for part in self._parts:
            place, start = slice(start, start + part._size), start + part._size
            steps = part._line(a[place], b[place])[1:]
            if len(steps):
                legs.append(np.tile(legs[-1][-1], (len(steps), 1)))
                legs[-1][:, place] = steps
        return np.concatenate(legs)

    def _moves(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        legs, start, first_move = [], 0, 0
        for part in self._parts:
            place = slice(start, start + part._size)
            legs.append(first_move + part._moves(a[place], b[place]))
            start += part._size
            first_move += len(part._lattice.sites)
        return np.concatenate(legs)

    @property
    def _flips(self) -> bool:
        return all(part._flips for part in self._parts)

    def _flat_changes(self, changes: PyTree) -> Array:
        members = zip(self._parts, self._members(changes), strict=True)
        return jnp.concatenate([part._flat_changes(member) for part, member in members])

    def _charts(self) -> Charts:
        sampling, flow, smooth, free = zip(*(part._charts() for part in self._parts), strict=True)
        dims = [part._dim for part in self._parts]
        return Charts(
            self._join(sampling, dims),
            self._join(flow, [part._flow_size for part in self._parts]),
            self._join(smooth, dims),
            self._join(free, dims),
        )

    def _join(self, charts: Sequence[Chart], dims: list[int]) -> Chart:
        sizes = [part._size for part in self._parts]

        def piecewise(name: str, lengths: list[int]) -> Callable[..., Array]:
            def apply(*arrays: Array) -> Array:
                pieces = zip(charts, *(_split(array, lengths) for array in arrays), strict=True)
                return jnp.hstack([getattr(chart, name)(*args) for chart, *args in pieces])

            return apply

        return Chart(
            piecewise("point", dims),
            piecewise("coords", sizes),
            piecewise("clip", dims),
            piecewise("tangent", dims),
            lambda u: piecewise("log_volume", dims)(u).sum(),
        )


def _split(x: Any, lengths: list[int]) -> list[Any]:
    ends = np.cumsum(lengths).tolist()
    return [x[..., end - length : end] for end, length in zip(ends, lengths, strict=True)]
