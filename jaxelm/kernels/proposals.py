"""A bench of chains makes its next proposals. All make one kind, so that no branch is wasted."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxelm.compat.fences import Fence
from jaxelm.kernels import lattice_walks, rows, walks
from jaxelm.kernels.bins import POOL, Weights, curve_at, level_at
from jaxelm.kernels.chains import (
    ANYWHERE,
    JUMP,
    KICK,
    OWN,
    START,
    UNIFORM,
    WALK,
    Chains,
    Place,
    Proposal,
)
from jaxelm.kernels.objective import Objective
from jaxelm.kernels.randomness import make_key, normal
from jaxelm.kernels.walks import Anchors, Gait

SPARSEST = 1.5
"""A kick moves a share of the coordinates, from all of them down to dimension ** -SPARSEST."""


class Kicks(NamedTuple):
    """Minima to kick from, each as often as it deserves, with a length for a random step."""

    points: Array
    coords: Array
    """In the smooth chart."""
    lengths: Array
    labels: Array
    """The node, and the way that the length stands for."""


class Plan(NamedTuple):
    """The moves of a round."""

    weights: Weights
    lightest: Array
    """For each level, the least entry of the weights' table."""
    anchors: Anchors
    gait: Gait
    kicks: Kicks
    turns: Array
    """For each turn: the kind of move, the number of the problem's proposal that makes it or -1,
    and the way of a kick by that proposal."""
    seed: Array


def propose(objective: Objective, plan: Plan, stream: Array, counts: Array, place: Place) -> Chains:
    """Chains with new proposals. Each device has a `stream` of its own; `counts[0]` is the turn."""
    size = len(place.energy)
    turn = counts[0]
    kind, own, own_way = plan.turns[turn]
    key = jax.random.fold_in(make_key(plan.seed ^ stream), turn)
    once = Fence(turn)
    keys = once(jax.random.key_data(jax.random.split(key, (3, size))))
    keys, point_keys, dice_keys = make_key(keys)
    dice = once(jax.vmap(lambda key: jax.random.uniform(key, (2,)))(dice_keys))
    kicks = rows.take(plan.kicks, (dice[:, 0] * len(plan.kicks.lengths)).astype(jnp.int32))

    def uniform() -> Array:
        return jax.vmap(objective.geometry.sample)(point_keys)

    def kick() -> Array:
        if objective.geometry.discrete:
            return place.x
        moved = jax.vmap(partial(_kicked, objective, once))(point_keys, kicks.coords, kicks.lengths)
        return jnp.where(own < 0, moved, kicks.points)

    def start() -> Array:
        return jax.vmap(objective.start)(point_keys) if objective.hooks.starts else place.x

    # Walks under a symmetry need uniform points too.
    idle = 0 if objective.hooks.symmetry else OWN - UNIFORM
    source = jnp.where(kind < UNIFORM, idle, kind - UNIFORM)
    fresh = jax.lax.switch(source, [uniform, start, kick, lambda: place.x])
    proposal = jax.lax.cond(
        kind <= JUMP,
        lambda: _walk(objective, plan, kind, keys, place, fresh),
        lambda: _leap(objective, kind, own, keys, fresh),
    )
    log_ratio = proposal.log_ratio - jnp.log(dice[:, 1])
    proposal = proposal._replace(log_ratio=log_ratio)
    scouting = (kind >= UNIFORM) & (kind <= KICK)
    return Chains(
        place=place,
        proposal=proposal,
        kind=jnp.full(size, kind),
        origin=jnp.where(kind == KICK, kicks.labels[:, 0], POOL),
        way=jnp.where(kind == KICK, jnp.where(own < 0, kicks.labels[:, 1], own_way), 0),
        wanted=(_hopeful(plan, place, proposal) | scouting) & jnp.isfinite(proposal.energy),
    )


def _kicked(objective: Objective, once: Fence, key: Array, coords: Array, length: Array) -> Array:
    """The point at a distance from some smooth coordinates, along one coordinate or up to all."""
    keys = jax.random.split(key)
    dice = once(jax.random.uniform(keys[0], (coords.size + 1,)))
    order = dice[1:]
    share = jnp.exp(-SPARSEST * jnp.log(coords.size) * dice[0])
    kick = once(normal(keys[1], coords.shape) * (order <= jnp.maximum(order.min(), share)))
    kick *= length * jax.lax.rsqrt(jnp.sum(kick**2))
    return objective.geometry.charts().smooth.point(coords + kick)


def _walk(
    objective: Objective, plan: Plan, kind: Array, keys: Array, place: Place, uniform: Array
) -> Proposal:
    if objective.geometry.discrete:
        jump = jax.vmap(partial(lattice_walks.jump, plan.anchors))
        # The whole bench shares a random length, so that no chain waits for another.
        dice = jax.random.uniform(jax.random.fold_in(keys[0], plan.gait.lengths[WALK]))
        length = (1 + dice * plan.gait.lengths[WALK]).astype(jnp.int32)
        walk = jax.vmap(partial(lattice_walks.walk, objective, plan.weights, length))
        return jax.lax.cond(kind == JUMP, jump, walk, keys, place)
    move = partial(walks.walk, objective, plan.weights, plan.anchors, plan.gait, kind)
    return jax.vmap(move)(keys, place, uniform)


def _leap(objective: Objective, kind: Array, own: Array, keys: Array, x: Array) -> Proposal:
    """Proposals of one step: `x` itself, or what one of the problem's proposals makes of it."""
    moves: list[Callable[..., tuple[Array, Array]]] = [lambda _, x: (x, jnp.zeros(len(x)))]
    moves += [
        jax.vmap(partial(objective.propose, k)) for k in range(len(objective.hooks.proposals))
    ]
    y, log_ratio = jax.lax.switch(own + 1, moves, keys, x)
    inside = jax.vmap(objective.geometry.contains)(y)
    energy = jax.vmap(objective.energy)(y)
    walled = inside & jnp.isinf(energy)
    return Proposal(
        x=y,
        energy=jnp.where(inside, energy, jnp.inf),
        # The density of starts and kicks is unknown, so they are descended but never taken.
        log_ratio=jnp.where((kind == START) | (kind == KICK), -jnp.inf, log_ratio),
        target=jnp.full(len(y), ANYWHERE, jnp.int32),
        effort=jnp.array([1, 0, 0], jnp.int32) + walled[:, None] * jnp.array([0, 0, 1], jnp.int32),
    )


def _hopeful(plan: Plan, place: Place, proposal: Proposal) -> Array:
    """Whether some basin would let each proposal be accepted. The others need no descent."""
    weights = plan.weights
    here, there = weights.ladder.height(jnp.stack([place.energy, proposal.energy]))
    aimed = weights.own(jnp.maximum(proposal.target, 0), there)
    own = jnp.where(proposal.target == ANYWHERE, rows.take(plan.lightest, level_at(there)), aimed)
    best = curve_at(weights.trend, there) + own
    return weights.total(place.slot, here) - best + proposal.log_ratio > 0
