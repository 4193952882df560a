"""Descent by iterating a problem's own step."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxelm.kernels import queries
from jaxelm.kernels.descent import BLOCKED, CONVERGED, RUNNING, SKIPPED, STALLED, Descents, Rule
from jaxelm.kernels.objective import Domain


class Iteration:
    """The `Method` for a problem with a descent of its own.

    Its memory is the last fall of the energy.
    """

    query = queries.IMPROVEMENTS

    def __init__(self, domain: Domain) -> None:
        self._geometry = domain.geometry

    def blank(self, lanes: int) -> Descents:
        """Lanes with nothing to do."""
        geometry = self._geometry
        point: Any = np.zeros((geometry.size, lanes), geometry.dtype)
        number: Any = np.zeros(lanes)
        count = number.astype(np.int32)
        return Descents(point, number, point, count + SKIPPED, count, (number,))

    def enter(self, x: Array) -> Array:
        """The point itself."""
        return x

    def leave(self, coords: Array) -> Array:
        """The point itself."""
        return coords

    def read(self, rule: Rule, coords: Array, energy: Array, info: Array) -> tuple[Array, Array]:
        """The energy, and the next point."""
        return energy, info

    def energy(self, rule: Rule, value: Array) -> Array:
        """The value itself."""
        return value

    def step(self, rule: Rule, state: Descents, energy: Array, info: Array) -> Descents:
        """Judge each lane's trial, and go on to the point `info`."""
        (last,) = state.memory
        drop = (state.energy - energy) / rule.stretch(energy)
        good = jnp.isfinite(energy) & (drop >= -rule.noise)
        # Drops that shrink by a ratio r leave drop * r / (1 - r) still to come.
        little_left = (state.evaluations > 1) & (drop**2 <= rule.tolerance * (last - drop))
        done = (little_left & (drop <= 10 * rule.tolerance)) | (drop <= rule.noise)
        done |= jnp.all(info == state.trial, axis=0)
        failure = jnp.where(jnp.isfinite(energy), STALLED, BLOCKED)
        return Descents(
            at=jnp.where(good, state.trial, state.at),
            energy=jnp.where(good, energy, state.energy),
            trial=info,
            status=jnp.where(good, jnp.where(done, CONVERGED, RUNNING), failure),
            evaluations=state.evaluations + 1,
            memory=(drop,),
        )
