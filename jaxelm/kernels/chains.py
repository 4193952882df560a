"""Generalized Wang-Landau chains: their state, and the Metropolis test of their proposals.

A chain waits on a bench until it has its turn. Then its proposal is queued for a descent (see
`lanes`), and it stays parked beside the lanes for as long as that takes.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxelm.compat.fences import Fence
from jaxelm.kernels import rows
from jaxelm.kernels.bins import POOL, Weights
from jaxelm.kernels.descent import SKIPPED
from jaxelm.kernels.objective import Domain

GROUPS = 16
"""Chains are kept in groups, whose spread gives errors. Even groups make one half of the chains,
and odd groups the other."""

WALK, ORBIT, JUMP, UNIFORM, START, KICK, OWN = range(7)
"""The kinds of move. A problem's own proposals are OWN, OWN + 1 and so on."""

ANYWHERE = -1
FIRST_STRAY = -2
"""An end that the device does not know is labelled this, less its row in the table of strays."""


class Proposal(NamedTuple):
    """A point that a chain may move to."""

    x: Array
    energy: Array
    log_ratio: Array
    """The log Hastings ratio. In a chain, the draw of the Metropolis test is folded in."""
    target: Array
    """The slot of the basin that the point must turn out to lie in, or ANYWHERE."""
    effort: Array
    """Three counts: the points tried, those taken, and those without a finite energy."""


class Place(NamedTuple):
    """Where a chain is."""

    x: Array
    energy: Array
    node: Array
    slot: Array
    group: Array


class Chains(NamedTuple):
    """Where each chain is, and what it has proposed."""

    place: Place
    proposal: Proposal
    kind: Array
    origin: Array
    """For a kick, the node that it came from; otherwise POOL."""
    way: Array
    """For a kick, the number of its length or of its proposal, from 1; otherwise 0."""
    wanted: Array
    """Whether the proposal is worth a descent."""


class Step(NamedTuple):
    """A settled proposal."""

    chains: Chains
    """As they were before it."""
    descended: Array
    reached: Array
    """The label of the proposal's basin."""
    accepted: Array
    height: Array
    """On the ladder, before the step and after it."""
    place: Place
    """After it."""


def settle(
    domain: Domain, weights: Weights, chains: Chains, status: Array, node: Array, slot: Array
) -> Step:
    """Accept or refuse proposals, whose descents ended with this status, node and slot."""
    place, proposal = chains.place, chains.proposal
    here, there = weights.ladder.height(jnp.stack([place.energy, proposal.energy]))
    gain = weights.total(place.slot, here) - weights.total(slot, there)
    descended = status != SKIPPED
    on_target = (proposal.target == ANYWHERE) | (proposal.target == slot)
    accepted = Fence(weights.ladder.width)(descended & on_target & (gain + proposal.log_ratio > 0))
    moved = Place(domain.geometry.wrap(proposal.x), proposal.energy, node, slot, place.group)
    return Step(
        chains=chains,
        descended=descended,
        reached=jnp.where(descended, node, POOL),
        accepted=accepted,
        height=jnp.stack([here, jnp.where(accepted, there, here)]),
        place=rows.choose(accepted, moved, place)._replace(group=place.group),
    )


class Labels(NamedTuple):
    """What the host has learnt about the nodes and slots that chains refer to."""

    nodes: Array
    """For each node, and last for the pool: the node that now stands for it, its slot, and
    whether it had one before."""
    targets: Array
    """For each former slot, and last for ANYWHERE: the slot now."""


def relabel(
    domain: Domain,
    labels: Labels,
    strays: Array,
    node: Array,
    slot: Array,
    origin: Array,
    target: Array,
) -> tuple[Array, Array, Array, Array]:
    """The chains' nodes, slots, origins and targets now. `strays` holds each stray's node.

    A chain whose listed minimum the device failed to recognise keeps the pool's slot. Detailed
    balance needs a point to weigh the same when it is left as when it was entered.
    """
    node = jnp.where(node <= FIRST_STRAY, rows.take(strays, FIRST_STRAY - node), node)
    now = labels.nodes[node]
    slot = jnp.where(now[:, 2], labels.targets[slot], now[:, 1])
    return now[:, 0], slot, labels.nodes[origin, 0], labels.targets[target]


def join(first: Chains, second: Chains) -> Chains:
    """Two batches as one."""
    return jax.tree.map(lambda a, b: jax.lax.concatenate([a, b], 0), first, second)
