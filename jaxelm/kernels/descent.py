"""The descent that defines basins: its rule, its state, and what every method has to supply.

A batch of descents is a row of lanes. Lanes are the last axis of every array, so that the
arithmetic of a step runs over many lanes at once however few coordinates there are.
"""

from typing import Any, NamedTuple, Protocol

from jax import Array

from jaxelm.kernels.queries import Query

RUNNING, CONVERGED, STALLED, CAPPED, BLOCKED, SKIPPED = range(6)
"""STALLED: no step helps, as at a kink. CAPPED: out of evaluations. BLOCKED: the way down leads
into non-finite energies. SKIPPED: no descent was asked for."""
_MOST_STRETCH = 1e200


class Rule(NamedTuple):
    """The numbers that make the descent one definite map from points to minima.

    They are NumPy values on the host, and traced in a kernel.
    """

    tolerance: float
    """Stop when less than this much energy is left to lose."""
    noise: float
    """Energy differences below this are rounding."""
    cap: float
    """The longest step along any coordinate, in the space's units."""
    limit: int
    """The most evaluations."""
    zoom: float
    """How much narrower the wells are than in a snug space. Every short length is scaled by it."""
    roof: float
    """Energies of a greater size count by their logarithm, so tolerances are relative there."""
    metric: Any
    """The shape of the inverse Hessian that L-BFGS begins with; empty or zero for a sphere's."""

    def stretch(self, energy: Any) -> Any:
        """By what factor tolerances grow at an energy. Serves NumPy and JAX arrays, as do the
        next two."""
        xp = energy.__array_namespace__()
        size = xp.where(xp.isfinite(energy), abs(energy), 0)
        return xp.maximum(xp.minimum(size, _MOST_STRETCH * self.roof) / self.roof, 1)

    def compressed(self, energy: Any) -> Any:
        """The energy on a scale that is logarithmic beyond the roof. It has the same flow lines."""
        xp = energy.__array_namespace__()
        beyond = abs(energy) > self.roof
        roof = xp.where(beyond, self.roof, 1)
        size = roof * (1 + xp.log(xp.where(beyond, abs(energy), 1)) - xp.log(roof))
        return xp.where(beyond, xp.copysign(size, energy), energy)

    def expanded(self, value: Any) -> Any:
        """The inverse of `compressed`."""
        xp = value.__array_namespace__()
        beyond = abs(value) > self.roof
        roof = xp.where(beyond, self.roof, 1)
        size = xp.exp(xp.where(beyond, abs(value), 1) / roof - 1 + xp.log(roof))
        return xp.where(beyond, xp.copysign(size, value), value)


class Descents(NamedTuple):
    """Descents under way. `trial` is evaluated next; `at` is the lowest point so far."""

    at: Array
    energy: Array
    trial: Array
    status: Array
    evaluations: Array
    """At 0 the memory is left over from another descent."""
    memory: tuple[Array, ...]


class Method(Protocol):
    """A way down that costs one evaluation a step."""

    query: Query

    def blank(self, lanes: int) -> Descents:
        """Lanes with nothing to do, as NumPy arrays."""

    def enter(self, x: Array) -> Array:
        """The coordinates in which one point descends."""

    def leave(self, coords: Array) -> Array:
        """The inverse of `enter`."""

    def read(self, rule: Rule, coords: Array, energy: Array, info: Array) -> tuple[Array, Array]:
        """From the answer at one trial: the value that is lowered, and what else a step needs."""

    def energy(self, rule: Rule, value: Array) -> Array:
        """The energy that such a value stands for."""

    def step(self, rule: Rule, state: Descents, energy: Array, info: Array) -> Descents:
        """Judge each lane's trial and choose its next."""
