"""A discrete state that is moved step by step, with whatever its problem keeps between moves."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxelm.compat.fences import Fence
from jaxelm.kernels.objective import Objective

_ENTRIES = 2**16
"""Numbers about a state's neighbours that are held at once."""
_STIR = np.uint32(0x9E3779B2)
WANDERED = 512
"""The most steps of `wander`."""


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


def steepest(values: Any, tolerance: Any, salt: Any = 0) -> tuple[Any, Any]:
    """The best move, and whether it goes down. Serves NumPy batches too.

    Equal moves are put in an order that the state's `lot` scrambles, so that none is favoured.
    """
    xp, count = values.__array_namespace__(), values.shape[-1]
    best, places = values.min(axis=-1, keepdims=True), np.uint32(2 ** count.bit_length() - 1)
    order = ((lot(values, tolerance) + salt)[..., None] * _STIR | 1) * _odd_words(count) & ~places
    order |= np.arange(count, dtype=np.uint32)
    order = xp.where(values <= best + tolerance, order, ~np.uint32(0))
    move = xp.minimum(order.min(axis=-1) & places, count - 1)
    return move.astype(xp.int32), best[..., 0] < -2 * tolerance


def lot(values: Any, tolerance: Any) -> Any:
    """A hash of which moves go down or lead nowhere. A state shares it with its mirror image."""
    marked = (values < -2 * tolerance) | (values == np.inf)
    return (marked * _odd_words(values.shape[-1])[::-1]).sum(axis=-1, dtype=np.uint32) >> 1


@functools.lru_cache(16)
def _odd_words(count: int) -> np.ndarray:
    return np.random.default_rng(0).integers(2**32, size=count, dtype=np.uint32) | 1


def first(chosen: Any) -> Any:
    """The first place that is chosen along the last axis. On CPU, XLA's `argmax` is much slower."""
    xp, count = chosen.__array_namespace__(), chosen.shape[-1]
    return xp.where(chosen, xp.arange(count, dtype=xp.int32), count - 1).min(axis=-1)


def wander(objective: Objective, tolerance: Array, count: Array, x: Array) -> tuple[Array, Array]:
    """So many steps from each state, by its best move if that does not climb. On level ground that
    is a random walk, which the state alone decides. Returns the ends, and the moves or -1."""
    once = Fence(tolerance)

    def step(k: Array, carry: tuple[Position, Array, Array]) -> tuple[Position, Array, Array]:
        here, salt, moves = carry
        values = once(changes(objective, here, energy(objective, here)))
        move, made = once((steepest(values, tolerance, salt)[0], values.min() <= 2 * tolerance))
        salt = (salt + move.astype(jnp.uint32) + 1) * (_STIR + 1)
        return moved(objective, here, move, made), salt, moves.at[k].set(jnp.where(made, move, -1))

    def follow(x: Array) -> tuple[Array, Array]:
        first = (at(objective, x), jnp.uint32(1), jnp.full(WANDERED, -1, jnp.int32))
        end, _, moves = jax.lax.fori_loop(0, count, step, first)
        return end.x, moves

    return jax.vmap(follow)(x)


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
