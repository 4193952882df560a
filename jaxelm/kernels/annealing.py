"""Many flips at once, each by its own change of energy.

One pass over a state gives every change, for less than it takes to make a few flips in turn. Flips
that interact then miss the change that they were taken for. So this is no exact sampler, and serves
only to find low states.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxelm.compat.fences import Fence
from jaxelm.kernels import positions
from jaxelm.kernels.objective import Objective
from jaxelm.kernels.randomness import make_key


class Heat(NamedTuple):
    """For a whole batch."""

    ticks: Any
    beta: Any
    boldness: Any
    """The chance that a flip is tried in a tick."""
    seed: Any


class Flipped(NamedTuple):
    """By state."""

    x: Array
    energy: Array
    foreseen: Array
    """The sum of the changes that its flips were taken for."""
    flips: Array


def flip(objective: Objective, heat: Heat, x: Array) -> Flipped:
    """Some ticks. Lanes are the last axis within, so that neighbours are gathered by rows."""
    once, sums = Fence(heat.ticks), objective.geometry.lattice.offsets[:, :1].astype(x.dtype)

    def changes(x: Array) -> Array:
        here = positions.at(objective, x)
        return positions.changes(objective, here, positions.energy(objective, here))

    def tick(k: Array, carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        x, foreseen, flips = carry
        values = once(jax.vmap(changes, -1, -1)(x)).astype(jnp.float32)
        dice = jax.random.uniform(jax.random.fold_in(make_key(heat.seed), k), x.shape, jnp.float32)
        chances = heat.boldness * jnp.exp(-heat.beta * jnp.maximum(values, 0))
        after = jnp.where(dice < chances, sums - x, x)
        taken, ones = after != x, jnp.ones(len(x), jnp.float32)
        return after, foreseen + ones @ jnp.where(taken, values, 0), flips + ones @ taken

    zeros = jnp.zeros(len(x), jnp.float32)
    end, foreseen, flips = jax.lax.fori_loop(0, heat.ticks, tick, (x.T, zeros, zeros))
    return Flipped(end.T, jax.vmap(objective.energy)(end.T), foreseen, flips)
