"""A discrete state that is moved step by step, with whatever its problem keeps between moves."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxelm.kernels.objective import Objective

_ENTRIES = 2**16
"""Numbers about a state's neighbours that are held at once."""


class Position(NamedTuple):
    """One state."""

    x: Array
    kept: Any
    """What the problem's `incremental` functions keep about it, or else nothing."""


def at(objective: Objective, x: Array) -> Position:
    """Begin at a state."""
    return Position(x, objective.begin(x) if objective.hooks.incremental else ())


def moved(objective: Objective, here: Position, move: Array, made: Any = True) -> Position:
    """After a move. One that is not `made`, or is not allowed, changes nothing."""
    geometry = objective.geometry
    sites, old, new = geometry.writes(here.x, move)
    new = jnp.where(made, new, old)
    x, kept = here
    for k in range(len(sites)):
        if objective.hooks.incremental:
            # A move of one site names it twice.
            before = jnp.where((k > 0) & (sites[k] == sites[0]), new[k], old[k])
            kept = objective.update(kept, sites[k], before, new[k])
        x = x.at[sites[k]].set(new[k], mode="promise_in_bounds", wrap_negative_indices=False)
    return Position(x, kept)


def energy(objective: Objective, here: Position) -> Array:
    """Its energy, and +inf wherever that is not finite."""
    if objective.hooks.incremental:
        return objective.kept_energy(*here)
    return objective.energy(here.x)


def changes(objective: Objective, here: Position, now: Array) -> Array:
    """What each move does to the energy, which is `now`; and +inf if it leads nowhere."""
    hooks = objective.hooks
    if hooks.incremental and hooks.incremental.changes:
        values = objective.kept_changes(*here)
    elif hooks.changes:
        values = objective.own_changes(here.x)
    else:
        moves = jnp.arange(len(objective.geometry.lattice.sites), dtype=jnp.int32)
        reached = jax.lax.map(
            lambda move: energy(objective, moved(objective, here, move)),
            moves,
            batch_size=max(1, _ENTRIES // sum(leaf.size for leaf in jax.tree.leaves(here))),
        )
        values = reached - now
    return jnp.where(objective.geometry.allowed(here.x) & jnp.isfinite(values), values, jnp.inf)


def steepest(values: Any, tolerance: Any) -> tuple[Any, Any]:
    """The first of the best moves, and whether it goes down. Serves NumPy batches too."""
    best = values.min(axis=-1, keepdims=True)
    return first(values <= best + tolerance), best[..., 0] < -2 * tolerance


def first(chosen: Any) -> Any:
    """The first place that is chosen along the last axis. On CPU, XLA's `argmax` is much slower."""
    xp, count = chosen.__array_namespace__(), chosen.shape[-1]
    return xp.where(chosen, xp.arange(count, dtype=xp.int32), count - 1).min(axis=-1)


def profile(objective: Objective, x: Array, moves: Array) -> tuple[Array, Array]:
    """Where a batch of states end after a row of moves each, and the energy before every move.

    A negative number stands for no move.
    """

    def step(here: Position, move: Array) -> tuple[Position, Array]:
        return moved(objective, here, jnp.maximum(move, 0), move >= 0), energy(objective, here)

    def follow(x: Array, moves: Array) -> tuple[Array, Array]:
        end, energies = jax.lax.scan(step, at(objective, x), moves)
        return end.x, energies

    return jax.vmap(follow)(x, moves)
