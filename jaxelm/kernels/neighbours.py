"""The neighbours of a discrete state."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxelm.kernels.objective import Objective

_ENTRIES = 2**16
"""Coordinates of neighbours that are held at once, for each state."""


def changes(objective: Objective, x: Array, energy: Array) -> Array:
    """The change of energy that each move makes, and +inf for moves that lead nowhere."""
    lattice = objective.geometry.lattice
    if objective.hooks.changes is not None:
        values = objective.own_changes(x)
    else:
        moves = jnp.arange(len(lattice.sites))
        at_once = max(1, _ENTRIES // x.size)
        reached = jax.lax.map(
            lambda m: objective.energy(lattice.apply(x, m)), moves, batch_size=at_once
        )
        values = reached - energy
    return jnp.where(lattice.allowed(x) & jnp.isfinite(values), values, jnp.inf)


def steepest(values: Any, tolerance: Any) -> tuple[Any, Any]:
    """The first of the best moves, and whether it goes down. Serves NumPy batches too."""
    best = values.min(axis=-1, keepdims=True)
    return (values <= best + tolerance).argmax(axis=-1), best[..., 0] < -2 * tolerance


def best_neighbour(objective: Objective, x: Array, energy: Array, tolerance: Any) -> Array:
    """The lowest neighbour, or `x` itself if none is lower."""
    move, lower = steepest(changes(objective, x, energy), tolerance)
    return jnp.where(lower, objective.geometry.lattice.apply(x, move), x)
