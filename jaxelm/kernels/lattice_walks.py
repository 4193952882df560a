"""Walks and jumps in a discrete space."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxelm.kernels import rows
from jaxelm.kernels.bins import Weights
from jaxelm.kernels.chains import ANYWHERE, WALK, Place, Proposal
from jaxelm.kernels.objective import Objective
from jaxelm.kernels.walks import Anchors, Gait

_Carry = tuple[tuple[Array, Array, Array], Array]


def walk(objective: Objective, weights: Weights, gait: Gait, key: Array, place: Place) -> Proposal:
    """One chain's WALK: a random number of single moves, weighed by level alone."""
    lattice = objective.geometry.lattice
    longest = gait.lengths[WALK]
    length = 1 + jax.random.uniform(key) * longest

    def attempt(count: Array, carry: _Carry) -> _Carry:
        old, effort = carry
        x, _, trend = old
        dice = jax.random.uniform(jax.random.fold_in(key, count), (2,))
        y = lattice.apply(x, (dice[0] * len(lattice.sites)).astype(jnp.uint32))
        energy = objective.energy(y)
        new_trend = weights.ladder.interpolate(weights.trend, energy)
        take = (count + 1 <= length) & jnp.isfinite(energy) & (dice[1] < jnp.exp(trend - new_trend))
        effort += jnp.stack([True, take, jnp.isinf(energy)])
        return rows.choose(take, (y, energy, new_trend), old), effort

    first_trend = weights.ladder.interpolate(weights.trend, place.energy)
    start = ((place.x, place.energy, first_trend), jnp.zeros(3, jnp.int32))
    (y, energy, trend), effort = jax.lax.fori_loop(0, longest, attempt, start)
    log_ratio = jnp.where(jnp.any(y != place.x), trend - first_trend, -jnp.inf)
    return Proposal(y, energy, log_ratio, jnp.int32(ANYWHERE), effort)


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
