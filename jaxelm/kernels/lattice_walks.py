"""Walks, jumps and uniform draws in a discrete space."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxelm.compat.fences import Fence
from jaxelm.kernels import positions, rows
from jaxelm.kernels.bins import Weights
from jaxelm.kernels.chains import ANYWHERE, Place, Proposal
from jaxelm.kernels.objective import Objective
from jaxelm.kernels.positions import Position
from jaxelm.kernels.walks import Anchors

_Carry = tuple[Position, tuple[Array, Array], Array]


def walk(
    objective: Objective, weights: Weights, length: Array, key: Array, place: Place
) -> Proposal:
    """One chain's WALK: so many single moves are tried, and weighed by level alone."""
    moves = len(objective.geometry.lattice.sites)
    once = Fence(length)

    def attempt(count: Array, carry: _Carry) -> _Carry:
        here, (energy, trend), effort = carry
        dice = jax.random.uniform(jax.random.fold_in(key, count), (2,))
        move = once((dice[0] * moves).astype(jnp.int32))
        reached = once(positions.energy(objective, positions.moved(objective, here, move)))
        new_trend = once(weights.ladder.interpolate(weights.trend, reached))
        take = once(jnp.isfinite(reached) & (dice[1] < jnp.exp(trend - new_trend)))
        effort += jnp.stack([True, take, jnp.isinf(reached)])
        levels = rows.choose(take, (reached, new_trend), (energy, trend))
        return positions.moved(objective, here, move, take), levels, effort

    first_trend = weights.ladder.interpolate(weights.trend, place.energy)
    start = (positions.at(objective, place.x), (place.energy, first_trend), jnp.zeros(3, jnp.int32))
    end, (energy, trend), effort = jax.lax.fori_loop(0, length, attempt, start)
    log_ratio = jnp.where(jnp.any(end.x != place.x), trend - first_trend, -jnp.inf)
    return Proposal(end.x, energy, log_ratio, jnp.int32(ANYWHERE), effort)


def draw(objective: Objective, key: Array, place: Place) -> Proposal:
    """One chain's UNIFORM move."""
    x = objective.geometry.sample(key)
    energy = objective.energy(x)
    effort = jnp.array([1, 0, jnp.isinf(energy)], jnp.int32)
    return Proposal(x, energy, jnp.zeros_like(place.energy), jnp.int32(ANYWHERE), effort)


def jump(anchors: Anchors, key: Array, place: Place) -> Proposal:
    """One chain's JUMP: from the very state of one known minimum to another's."""
    last = len(anchors.cumulative) - 1
    home = jnp.minimum(place.slot, last)
    target = jnp.minimum(jnp.searchsorted(anchors.cumulative, jax.random.uniform(key)), last)
    valid = (place.slot == home) & (target != home) & jnp.all(place.x == anchors.points[home])
    log_ratio = anchors.log_density[home] - anchors.log_density[target]
    return Proposal(
        x=anchors.points[target],
        energy=anchors.energies[target],
        log_ratio=jnp.where(valid, log_ratio, -jnp.inf),
        target=target.astype(jnp.int32),
        effort=jnp.array([1, 0, 0], jnp.int32),
    )
