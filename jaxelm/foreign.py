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

    def __init__(self, energy: Foreign) -> None:
        self._energy = energy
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

    def meaningful(self, x: np.ndarray) -> np.ndarray:
        """Which points the user's code may be asked about."""
        return np.all(np.isfinite(x), axis=1)

    def running(self) -> AbstractContextManager[Any]:
        """In which the user's code runs."""
        return contextlib.nullcontext()

    def pay(self, count: int) -> None:
        """Before each call of it, with so many points."""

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
        for row in np.flatnonzero(~self.meaningful(x)):
            memo[keys[row]] = (np.nan, x[row] * np.nan)
        given = slopes and bool(self._energy.jac)
        new = {k: r for r, k in enumerate(keys) if k not in memo or (given and memo[k][1] is None)}
        if new:
            found = self._called(x[list(new.values())], given)
            memo.update(zip(new, zip(*found, strict=True), strict=True))
        if lacking := {k: row for row, k in enumerate(keys) if slopes and memo[k][1] is None}:
            energies = np.array([memo[k][0] for k in lacking])
            gradients = self._differences(x[list(lacking.values())], energies)
            memo.update(zip(lacking, zip(energies, gradients, strict=True), strict=True))
        return [memo[k] for k in keys]

    def _called(self, x: np.ndarray, slopes: bool) -> tuple[np.ndarray, Any]:
        """Energies, and gradients or else Nones. `jac` directly follows `fun` at each point."""
        fun, jac, vectorized = self._energy.fun, self._energy.jac, self._energy.vectorized
        each, energies, gradients = len(x) if vectorized else 1, [], []
        with self.running():
            began = time.perf_counter()
            for rows in [x] if vectorized else x:
                self.pay(each)
                energy = fun(self._points(rows))
                if jac is True:
                    energy, gradient = _pair(energy)
                    gradients.append(self._gradients(gradient, each))
                elif slopes and callable(jac):
                    gradients.append(self._gradients(jac(self._points(rows)), each))
                energies.append(
                    energy if isinstance(energy, float) else self._energies(energy, each)
                )
            self.seconds = min(self.seconds, (time.perf_counter() - began) / len(x))
            values = self._energies(np.array(energies), len(x)).ravel()
        if not self._doubles:
            digits = np.frexp(values[np.isfinite(values)])[0]
            self._doubles = bool(np.any(digits * 2**24 % 1))
            self._singles |= bool(np.any(digits * 2**18 % 1))
        return values, np.concatenate(gradients) if gradients else [None] * len(x)

    def _differences(self, x: np.ndarray, energies: np.ndarray) -> np.ndarray:
        """Central, and one-sided at a bound or where the energy is not finite."""
        geometry, size = self._geometry, self._geometry.size
        scale = np.clip(np.abs(x), _LEAST_SIZE * geometry.unit, geometry.unit)
        steps = np.multiply.outer([1, -1], self.epsilon ** (1 / 3) * scale)
        moved, sides = np.clip(x + steps, *geometry.bounds()), np.full(steps.shape, np.nan)
        wanted = np.argwhere(np.broadcast_to(np.isfinite(energies)[:, None], steps.shape))
        for start in range(0, len(wanted), step := _MEMO_ENTRIES // size + 1):
            side, row, axis = wanted[start : start + step].T
            points = x[row]
            points[np.arange(len(row)), axis] = moved[side, row, axis]
            sides[side, row, axis] = self._called(geometry.wrap(points), False)[0]
        finite = np.isfinite(sides)
        sides, moved = np.where(finite, sides, energies[:, None]), np.where(finite, moved, x)
        with np.errstate(invalid="ignore"):
            return (sides[0] - sides[1]) / (moved[0] - moved[1])

    def _points(self, x: np.ndarray) -> Any:
        """As the user's code takes them. It may write to them."""
        return self._geometry.unravel(self._geometry.stored(x.copy()))

    def _energies(self, result: Any, count: int) -> np.ndarray:
        energies = np.asarray(None if isinstance(result, tuple) else result)
        if energies.size != count or energies.dtype.kind not in "biuf":
            wanted = "a real number" + f" for each of the {count} points" * self._energy.vectorized
            raise TypeError(
                f"fun must return {wanted}, got {result!r:.60}. If it returns the gradient too, "
                "give jac=True."
            )
        return energies.astype(float).reshape((count,) * (count > 1 or self._energy.vectorized))

    def _gradients(self, result: Any, count: int) -> np.ndarray:
        try:
            flat = self._geometry.ravel(result, (count,) * self._energy.vectorized, np)
        except (TypeError, ValueError) as error:
            raise TypeError(f"The gradient must be shaped like its point: {error}.") from None
        return np.array(flat, float).reshape(count, -1)


def _pair(result: Any) -> Any:
    if not (isinstance(result, tuple | list) and len(result) == 2):
        raise TypeError(f"With jac=True, fun must return energy and gradient; got {result!r:.60}.")
    return result
