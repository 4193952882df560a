"""An energy that JAX cannot trace: any Python function, with or without its gradient."""

import contextlib
import functools
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxelm.spaces import Space
from jaxelm.spaces.geometry import Geometry

EPSILON = float(np.finfo(float).eps)
_MEMO_ROWS, _MEMO_ENTRIES = 2**14, 2**22
_LEAST_SIZE = 0.01
"""In the space's units. The step of a difference follows a coordinate's size, down to this."""

Guard = Callable[[int], AbstractContextManager[Any]]
"""Is entered for each call of the user's code, with its number of points."""


@dataclass(frozen=True, eq=False)
class Foreign:
    """The `energy` of such a problem. It can be called like any other, also under `jit`."""

    fun: Callable[..., Any]
    space: Space
    jac: Callable[..., Any] | bool
    vectorized: bool

    @property
    def __name__(self) -> str:
        return getattr(self.fun, "__name__", type(self.fun).__name__)

    def __call__(self, point: Any) -> Any:
        """The energy of one point."""
        calls = Calls(self)
        if any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(point)):
            return calls.traced(point)
        return calls.values(Geometry(self.space).ravel(point, (), np)[None])[0]


class Calls:
    """Of one energy, at rows of flat points. No recent point is paid for twice.

    Attributes:
        seconds: of the quickest call so far, for each of its points.
        epsilon: the precision of what it has returned.
    """

    def __init__(self, energy: Foreign, guard: Guard = lambda _: contextlib.nullcontext()) -> None:
        self._energy, self._guard = energy, guard
        self._geometry = geometry = Geometry(energy.space)
        self._memo: dict[bytes, tuple[float, np.ndarray | None]] = {}
        self._room = min(_MEMO_ROWS, _MEMO_ENTRIES // geometry.size + 1)
        self._doubles = self._singles = False
        self.seconds = np.inf

    @property
    def epsilon(self) -> float:
        """It is float32's if no number that came back needed more, and some needed that."""
        return float(np.finfo("f4").eps) if self._singles and not self._doubles else EPSILON

    @property
    def slope_epsilon(self) -> float:
        """That of the gradients."""
        return self.epsilon if self._energy.jac else self.epsilon ** (2 / 3)

    @property
    def per_gradient(self) -> int:
        """The calls for one."""
        geometry = self._geometry
        return 1 if self._energy.jac or geometry.discrete else 1 + 2 * geometry.size

    def values(self, x: np.ndarray) -> np.ndarray:
        """Energies."""
        return np.array([energy for energy, _ in self._known(x, False)], float)

    def slopes(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """With their gradients."""
        known = self._known(x, True)
        gradients = np.reshape([gradient for _, gradient in known], x.shape)
        return np.array([energy for energy, _ in known], float), gradients

    def traced(self, point: Any) -> Array:
        """The energy of one point, inside a function that JAX compiles or differentiates."""
        x = self._geometry.ravel(point)
        value = functools.partial(self._called_back, lambda x: self.values(x)[:, None], 1)
        if self._geometry.discrete:
            return value(x)[0]

        def rule(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
            both = self._called_back(
                lambda x: np.column_stack(self.slopes(x)), 1 + x.size, *primals
            )
            return both[0], both[1:] @ tangents[0]

        energy = jax.custom_jvp(lambda x: value(x)[0])
        energy.defjvp(rule)
        return energy(x)

    def in_callback(self, function: Callable[[], np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
        """Where a subclass can keep exceptions from JAX, which would wrap them."""
        return function()

    def _called_back(
        self, table: Callable[[np.ndarray], np.ndarray], width: int, x: Array
    ) -> Array:
        """One row of a table. JAX's own threads would round doubles, so those go as their bits."""
        wide = x.dtype == jnp.float64

        def host(given: Any) -> np.ndarray:
            given = np.ascontiguousarray(given)
            points = given.view(float)[..., 0] if wide else given.astype(float)
            rows, shape = points.reshape(-1, x.size), (*points.shape[:-1], width)
            result = self.in_callback(lambda: table(rows), shape).reshape(shape)
            return result[..., None].view(np.uint32) if wide else result.astype(given.dtype)

        like = jax.ShapeDtypeStruct(*(((width, 2), jnp.uint32) if wide else ((width,), x.dtype)))
        sent = jax.lax.bitcast_convert_type(x, jnp.uint32) if wide else x
        result = jax.pure_callback(host, like, sent, vmap_method="expand_dims")
        return jax.lax.bitcast_convert_type(result, jnp.float64) if wide else result

    def _known(self, x: np.ndarray, slopes: bool) -> list[tuple[float, Any]]:
        memo, geometry = self._memo, self._geometry
        if len(memo) > self._room:
            self._memo = memo = dict(list(memo.items())[-self._room // 2 :])
        x = geometry.wrap(np.asarray(x, float))
        keys = [row.tobytes() for row in x]
        for row in np.flatnonzero(~np.isfinite(x).all(axis=1)):
            memo[keys[row]] = (np.nan, x[row] * np.nan)
        new = {k: row for row, k in enumerate(keys) if k not in memo}
        for rows in self._batches(list(new.values())):
            energies, gradients = self._fun(x[rows])
            memo.update(
                zip((keys[k] for k in rows), zip(energies, gradients, strict=True), strict=True)
            )
        lacking = {k: row for row, k in enumerate(keys) if slopes and memo[k][1] is None}
        for rows in self._batches(list(lacking.values())):
            energies = np.array([memo[keys[k]][0] for k in rows])
            paid = all(keys[k] in new for k in rows)
            gradients = self._jac(x[rows], energies, paid)
            memo.update(
                zip((keys[k] for k in rows), zip(energies, gradients, strict=True), strict=True)
            )
        return [memo[k] for k in keys]

    def _batches(self, rows: list[int]) -> list[list[int]]:
        return [rows] if self._energy.vectorized and rows else [[row] for row in rows]

    def _fun(self, x: np.ndarray) -> tuple[np.ndarray, Any]:
        """One call. Gradients are None unless it gives them too."""
        with self._guard(len(x)):
            began = time.perf_counter()
            result = self._energy.fun(self._points(x))
            self.seconds = min(self.seconds, (time.perf_counter() - began) / len(x))
            if self._energy.jac is not True:
                return self._energies(result, len(x)), [None] * len(x)
            if not (isinstance(result, tuple | list) and len(result) == 2):
                raise TypeError(
                    f"With jac=True, fun must return energy and gradient; got {result!r:.60}."
                )
            return self._energies(result[0], len(x)), self._gradients(result[1], len(x))

    def _jac(self, x: np.ndarray, energies: np.ndarray, paid: bool) -> np.ndarray:
        """A gradient goes with its energy as one evaluation, if that was `paid` just now."""
        gradients, finite = np.full(x.shape, np.nan), np.isfinite(energies)
        if not finite.any():
            return gradients
        if callable(self._energy.jac):
            with self._guard(0 if paid else int(finite.sum())):
                result = self._energy.jac(self._points(x[finite]))
                gradients[finite] = self._gradients(result, int(finite.sum()))
        else:
            gradients[finite] = self._differences(x[finite], energies[finite])
        return gradients

    def _differences(self, x: np.ndarray, energies: np.ndarray) -> np.ndarray:
        """Central, and one-sided at a bound or where the energy is not finite."""
        geometry = self._geometry
        step = self.epsilon ** (1 / 3) * np.clip(
            np.abs(x), _LEAST_SIZE * geometry.unit, geometry.unit
        )
        low, high = geometry.bounds()
        moved = np.clip(x + np.multiply.outer([1, -1], step), low, high)
        sides = np.empty(moved.shape)
        for axis in range(geometry.size):
            points = np.concatenate([x, x])
            points[:, axis] = moved[..., axis].ravel()
            points = geometry.wrap(points)
            found = [self._fun(points[rows])[0] for rows in self._batches(list(range(len(points))))]
            sides[..., axis] = np.concatenate(found).reshape(2, -1)
        finite = np.isfinite(sides)
        sides, moved = np.where(finite, sides, energies[:, None]), np.where(finite, moved, x)
        with np.errstate(invalid="ignore"):
            return (sides[0] - sides[1]) / (moved[0] - moved[1])

    def _points(self, x: np.ndarray) -> Any:
        """As the user's code takes them. It may write to them."""
        x = self._geometry.stored(np.array(x if self._energy.vectorized else x[0]))
        return self._geometry.unravel(x)

    def _energies(self, result: Any, count: int) -> np.ndarray:
        energies = np.asarray(None if isinstance(result, tuple) else result)
        if energies.size != count or energies.dtype.kind not in "biuf":
            wanted = "a real number" + f" for each of the {count} points" * self._energy.vectorized
            raise TypeError(
                f"fun must return {wanted}, got {result!r:.60}. If it returns the gradient too, "
                "give jac=True."
            )
        energies = energies.astype(float).ravel()
        if not self._doubles:
            digits = np.frexp(energies[np.isfinite(energies)])[0]
            self._doubles = bool(np.any(digits * 2**24 % 1))
            self._singles |= bool(np.any(digits * 2**18 % 1))
        return energies

    def _gradients(self, result: Any, count: int) -> np.ndarray:
        try:
            flat = self._geometry.ravel(result, (count,) * self._energy.vectorized, np)
        except (TypeError, ValueError) as error:
            raise TypeError(f"The gradient must be shaped like its point: {error}.") from None
        return np.array(flat, float).reshape(count, -1)
