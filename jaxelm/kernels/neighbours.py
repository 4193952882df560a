"""The neighbours of a discrete state."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxelm.kernels.objective import Objective


def changes(objective: Objective, x: Array, energy: Array) -> Array:
    """The change of energy that each move makes, and +inf for moves that lead nowhere."""
    lattice = objective.space._lattice
    if objective.hooks.changes is not None:
        values = objective.own_changes(x)
    else:
        moves, at_once = jnp.arange(len(lattice.sites)), max(1, 2**16 // x.size)
        reached = jax.lax.map(
            lambda m: objective.energy(lattice.apply(x, m)), moves, batch_size=at_once
        )
        values = reached - energy
    return jnp.where(lattice.allowed(x) & jnp.isfinite(values), values, jnp.inf)


def steepest(values: Any, tolerance: Any) -> tuple[Any, Any]:
    """The first of the best moves, and whether it goes down. Serves NumPy batches too."""
    best = values.min(axis=-1, keepdims=True)
    return (values <= best + tolerance).argmax(axis=-1), best[..., 0] < -2 * tolerance


def best_neighbour(objective: Objective, x: Array, energy: Array, tolerance: Array) -> Array:
    """The lowest neighbour, or `x` itself if none is lower."""
    move, lower = steepest(changes(objective, x, energy), tolerance)
    return jnp.where(lower, objective.space._lattice.apply(x, move), x)
