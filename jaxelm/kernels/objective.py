"""A problem as the kernels see it: a pytree, acting on flat points."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxelm.spaces import Space


@dataclass(frozen=True, eq=False)
class Hooks:
    """The user's functions. Compiled code is shared between hooks of equal `identity`."""

    energy: Callable[..., Any]
    symmetry: Callable[..., Any] | None
    invariants: Callable[..., Any] | None
    zero_modes: Callable[..., Any] | None
    descent: Callable[..., Any] | None
    changes: Callable[..., Any] | None
    proposals: tuple[Callable[..., Any], ...]
    starts: Callable[..., Any] | None
    identity: tuple[Any, ...]
    """Empty until the functions have been inspected."""

    @property
    def loose(self) -> bool:
        """Whether the symmetry is continuous, or its nearest image only a guess."""
        return self.invariants is not None or self.zero_modes is not None

    def __hash__(self) -> int:
        return hash(self.identity)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Hooks) and self.identity == other.identity


def _traced_once(method: Callable[..., Array]) -> Callable[..., Array]:
    """All uses in all kernels share one trace, as soon as the hooks can be told from others."""
    shared = jax.jit(method)
    return functools.wraps(method)(
        lambda objective, *args: (shared if objective.hooks.identity else method)(objective, *args)
    )


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Objective:
    """Hooks, with the space and the data that they are called with."""

    space: Space
    data: Any
    reference: Any
    """A generic point. The image nearest to it stands for a set of equivalent points."""
    hooks: Hooks = field(metadata={"static": True})

    def _call(self, function: Callable[..., Any], *args: Any) -> Any:
        return function(*args) if self.data is None else function(*args, self.data)

    def _point(self, x: Array) -> Any:
        return self.space._unravel(self.space._wrap(x))

    def _flat(self, point: Any) -> Array:
        return self.space._stored(self.space._ravel(point))

    @_traced_once
    def raw_energy(self, x: Array) -> Array:
        """The energy as the user's function returns it."""
        return jnp.asarray(self._call(self.hooks.energy, self._point(x)), dtype=float)

    def energy(self, x: Array) -> Array:
        """The energy, and +inf wherever it is not finite."""
        energy = self.raw_energy(x)
        return jnp.where(jnp.isfinite(energy), energy, jnp.inf)

    @_traced_once
    def align(self, x: Array, reference: Array) -> Array:
        """The image of `x` nearest to `reference`, under the symmetry and any periods."""
        if self.hooks.symmetry is not None:
            image = self._call(self.hooks.symmetry, self._point(x), self._point(reference))
            x = self._flat(image)
        return self.space._shift(x, reference)

    @_traced_once
    def fingerprint(self, x: Array) -> Array:
        """Features that equivalent points share."""
        if self.hooks.invariants is None:
            return self.space._embed(self.align(x, self.reference))
        values = self._call(self.hooks.invariants, self._point(x))
        return jnp.asarray(values, float).ravel() / self.space._unit.mean()

    def zero_modes(self, x: Array) -> Array:
        """Directions in which the energy cannot change, one a row."""
        assert self.hooks.zero_modes is not None
        modes = self._call(self.hooks.zero_modes, self._point(x))
        return self.space._ravel(modes, (self.space._count(modes),))

    @_traced_once
    def improve(self, x: Array) -> Array:
        """One step of the problem's own descent."""
        assert self.hooks.descent is not None
        return self.space._shift(self._flat(self._call(self.hooks.descent, self._point(x))), x)

    def own_changes(self, x: Array) -> Array:
        """The problem's own account of what each move does to the energy."""
        assert self.hooks.changes is not None
        return self.space._flat_changes(self._call(self.hooks.changes, self._point(x)))

    def propose(self, index: int, key: Array, x: Array) -> tuple[Array, Array]:
        """A draw from one of the problem's own proposals, and its log Hastings ratio."""
        y, log_ratio = self._call(self.hooks.proposals[index], key, self._point(x))
        return self._flat(y), jnp.asarray(log_ratio, dtype=float).reshape(())

    def start(self, key: Array) -> Array:
        """A draw from the problem's own starting points, or else a uniform one."""
        if self.hooks.starts is None:
            return self.space._sample(key)
        return self._flat(self._call(self.hooks.starts, key))
