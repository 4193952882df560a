"""A problem as the kernels see it: a pytree, acting on flat points."""

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxelm.problem import Incremental
from jaxelm.spaces.geometry import Geometry

FLOAT32 = " in float32"
"""Ends the name of a trace that computes in float32."""
SYMMETRY = ("symmetry", "invariants", "zero_modes")
"""The hooks that say which points are one, and so belong to the domain."""

Traces = Mapping[str, Callable[..., Any]]
"""By name. Each takes the geometry, the data, and then flat points."""


@dataclass(frozen=True, eq=False)
class Hooks:
    """The user's functions, and the traces of them that kernels call.

    A function may read a global that changes later. Kernels that are compiled at different times
    would then disagree, so they call the traces and never the functions.
    """

    energy: Callable[..., Any]
    symmetry: Callable[..., Any] | None
    invariants: Callable[..., Any] | None
    zero_modes: Callable[..., Any] | None
    descent: Callable[..., Any] | None
    changes: Callable[..., Any] | None
    incremental: Incremental | None
    excursion: Callable[..., Any] | None
    proposals: tuple[Callable[..., Any], ...]
    starts: Callable[..., Any] | None
    traces: Traces
    cost: int = 0
    """Array elements computed per evaluation: a measure of work that no clock disturbs."""
    move_share: float = 1.0
    """In a discrete space, the share of that which the energy after one move takes."""
    counted: bool = True
    """Whether that is all. A callback or an open loop may take any time."""
    twice_differentiable: bool = True
    """Whether JAX gives the energy a second derivative."""

    @property
    def loose(self) -> bool:
        """Whether the symmetry is continuous, or its nearest image only a guess."""
        return self.invariants is not None or self.zero_modes is not None


@dataclass(frozen=True, eq=False)
class Domain:
    """A space with its symmetry, and no energy. A kernel that asks for no more than this is
    compiled once for all energies on the space."""

    geometry: Geometry
    data: Any
    """Only if the symmetry reads it."""
    reference: Array
    """A generic point. The image nearest to it stands for a set of equivalent points."""
    traces: Traces = field(repr=False)

    @property
    def symmetric(self) -> bool:
        """Whether the problem has a symmetry."""
        return "symmetry" in self.traces

    @property
    def loose(self) -> bool:
        """See `Hooks.loose`."""
        return "invariants" in self.traces or "zero_modes" in self.traces

    def align(self, x: Array, reference: Array) -> Array:
        """The image of `x` nearest to `reference`, under the symmetry and any periods."""
        if self.symmetric:
            x = self._call("symmetry", x, reference)
        return self.geometry.shift(x, reference)

    def fingerprint(self, x: Array) -> Array:
        """Features that equivalent points share."""
        if "invariants" not in self.traces:
            return self.geometry.embed(self.align(x, self.reference))
        return self._call("invariants", x) / self.geometry.unit.mean()

    def zero_modes(self, x: Array) -> Array | None:
        """Directions in which the energy cannot change, one a row; if the problem names any."""
        return self._call("zero_modes", x) if "zero_modes" in self.traces else None

    def _call(self, name: str, *args: Any) -> Any:
        return self.traces[name](self.geometry, self.data, *args)


@dataclass(frozen=True, eq=False)
class Objective(Domain):
    """The whole problem. A kernel that takes this is compiled for each energy."""

    hooks: Hooks

    def point(self, x: Array) -> Any:
        """A flat point as the user's functions take it."""
        return self.geometry.unravel(self.geometry.wrap(x))

    def flat(self, point: Any) -> Array:
        """The inverse of `point`."""
        return self.geometry.stored(self.geometry.ravel(point))

    def given(self, function: Callable[..., Any], *args: Any) -> Any:
        """Call one of the user's functions itself, with the data if there is any."""
        return function(*args) if self.data is None else function(*args, self.data)

    def raw_energy(self, x: Array) -> Array:
        """The energy as the user's function returns it."""
        return jnp.asarray(self._call("energy", x), float)

    def slopes(self, x: Array) -> tuple[Array, Array]:
        """That at rows of points, and its gradients."""
        return self._call("slopes", x)

    def energy(self, x: Array) -> Array:
        """The energy, and +inf wherever it is not finite."""
        return walled(self.raw_energy(x))

    def energy_on(self, data: Any, x: Array) -> Array:
        """The user's function on other data, which may have other shapes."""
        return jnp.asarray(self.hooks.energy(self.point(x), data), float)

    def improve(self, x: Array) -> Array:
        """One step of the problem's own descent."""
        return self.geometry.shift(self._call("descent", x), x)

    def own_changes(self, x: Array) -> Array:
        """The problem's own account of what each move does to the energy."""
        return self._call("changes", x)

    def begin(self, x: Array) -> Any:
        """What an incremental problem keeps about a state."""
        return self._call("incremental begin", x)

    def update(self, kept: Any, site: Array, old: Array, new: Array) -> Any:
        """The same, after one coordinate has changed."""
        return self._call("incremental update", kept, site.astype(jnp.int32), old, new)

    def kept_energy(self, x: Array, kept: Any) -> Array:
        """As `energy`, from what is kept."""
        return walled(self._call("incremental energy", x, kept))

    def kept_changes(self, x: Array, kept: Any) -> Array:
        """As `own_changes`, from what is kept."""
        return self._call("incremental changes", x, kept)

    def excursion(self, key: Array, x: Array) -> Array:
        """The waypoints of one of the problem's excursions, one a row."""
        return self._call("excursion", key, x)

    def propose(self, index: int, key: Array, x: Array) -> tuple[Array, Array]:
        """A draw from one of the problem's own proposals, and its log Hastings ratio."""
        return self._call(f"proposal {index}", key, x)

    def start(self, key: Array) -> Array:
        """A draw from the problem's own starting points."""
        return self._call("starts", key)

    def in_float32(self) -> "Objective":
        """The same, but descending in float32. Points stay float64 between calls."""
        narrow = {name: self.traces.get(name + FLOAT32, f) for name, f in self.traces.items()}
        return dataclasses.replace(self, traces=narrow)


def walled(energy: Array) -> Array:
    """With +inf for whatever is not finite."""
    return jnp.where(jnp.isfinite(energy), energy, jnp.inf)


def finite(x: Array) -> Array:
    """With zeros for whatever is not finite."""
    return jnp.where(jnp.isfinite(x), x, 0)
