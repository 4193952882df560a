"""Many generalized Wang-Landau chains that never wait for one another.

A chain is either descending from its proposal or idle. One of the two queues always holds at
least half of the chains, so there is always a full batch to work on: descending chains take a
few more steps, and idle ones settle their last proposal and make the next.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxelm.kernels import descent, moves
from jaxelm.kernels.bins import Index, Weights, look_up
from jaxelm.kernels.descent import RUNNING, SKIPPED, Descent, Rule
from jaxelm.kernels.moves import ANYWHERE, Anchors, Proposal
from jaxelm.kernels.objective import Objective


class Chains(NamedTuple):
    """Where each chain is, what it has proposed, and the descent from that proposal."""

    x: Any
    energy: Any
    slot: Any
    kind: Any
    proposal: Proposal
    descent: Descent


class Plan(NamedTuple):
    """What stays fixed during a round."""

    rule: Rule
    weights: Weights
    index: Index
    anchors: Anchors
    log_strides: Any
    walk_length: Any
    ticks: Any
    """Descent steps between two looks at the queues."""
    kinds: Any
    """The kind of move for each batch of proposals. One kind a batch wastes no branch."""
    seed: Any


class Steps(NamedTuple):
    """Settled proposals, one row a batch."""

    chain: Any
    x: Any
    energy: Any
    slot: Any
    kind: Any
    proposal: Proposal
    accepted: Any
    end: Any
    end_energy: Any
    end_slot: Any
    status: Any
    evaluations: Any


class Clock(NamedTuple):
    """Progress through a round, which the host may run in several slices."""

    served: Any
    ticks: Any
    turn: Any


def start(objective: Objective, rule: Rule, x: Array, energy: Array) -> Chains:
    """One idle chain at `x`, in the pool until the host says otherwise."""
    zero = jnp.zeros((), int)
    proposal = Proposal(x, energy, jnp.array(-jnp.inf, float), zero + ANYWHERE, jnp.zeros(()), zero)
    idle = _begin(objective, rule, x)._replace(status=jnp.int32(SKIPPED))
    return Chains(x, energy, zero, zero + moves.START, proposal, idle)


def run(
    objective: Objective, plan: Plan, chains: Chains, clock: Clock, until: Clock
) -> tuple[Chains, Clock, Steps]:
    """Work until `until.served` batches are settled or `until.ticks` descent steps are spent."""
    lanes, rows = len(chains.energy) // 2, len(plan.kinds)

    def choose(wanted: Array, turn: Array) -> Array:
        """Take turns, so that no chain starves."""
        first = jnp.nonzero(jnp.roll(wanted, -turn), size=lanes)[0]
        return (first + turn) % len(wanted)

    def crowded(carry: Any) -> Array:
        return jnp.sum(carry[0].descent.status == RUNNING) >= lanes

    def unfinished(carry: Any) -> Array:
        return (carry[1].served < until.served) & (carry[1].ticks < until.ticks)

    def descend(carry: tuple[Chains, Clock]) -> tuple[Chains, Clock]:
        chains, clock = carry
        chosen = choose(chains.descent.status == RUNNING, clock.turn)
        batch, ticks = descent.advance(objective, plan.rule, _take(chains.descent, chosen), plan.ticks)
        chains = chains._replace(descent=_put(chains.descent, chosen, batch))
        return chains, Clock(clock.served, clock.ticks + ticks, chosen[-1] + 1)

    def serve(carry: tuple[Chains, Clock, Steps]) -> tuple[Chains, Clock, Steps]:
        chains, clock, steps = carry
        chosen = choose(chains.descent.status != RUNNING, clock.turn)
        key = jax.random.fold_in(jax.random.wrap_key_data(plan.seed, impl="threefry2x32"), clock.served)
        batch, settled = jax.vmap(partial(_settle, objective, plan))(_take(chains, chosen), chosen)
        batch = _propose(objective, plan, plan.kinds[clock.served], key, batch)
        steps = jax.tree.map(lambda all_, new: all_.at[clock.served].set(new), steps, settled)
        return _put(chains, chosen, batch), Clock(clock.served + 1, clock.ticks, chosen[-1] + 1), steps

    def cycle(carry: tuple[Chains, Clock, Steps]) -> tuple[Chains, Clock, Steps]:
        head = jax.lax.while_loop(lambda c: crowded(c) & unfinished(c), descend, carry[:2])
        return jax.lax.while_loop(lambda c: ~crowded(c) & unfinished(c), serve, (*head, carry[2]))

    one = jax.tree.map(lambda leaf: leaf[0], chains)
    number, flag = jnp.zeros((), int), jnp.array(False)
    sample = Steps(
        number, *one[:5], flag, one.x, one.energy, number, one.descent.status, one.descent.count
    )
    steps = jax.tree.map(lambda leaf: jnp.zeros((rows, lanes, *leaf.shape), leaf.dtype), sample)
    return jax.lax.while_loop(unfinished, cycle, (chains, clock, steps))


def _take(tree: Any, rows: Array) -> Any:
    return jax.tree.map(lambda leaf: leaf.at[rows].get(mode="promise_in_bounds"), tree)


def _put(tree: Any, rows: Array, new: Any) -> Any:
    options: Any = {"mode": "promise_in_bounds", "unique_indices": True}
    return jax.tree.map(lambda leaf, part: leaf.at[rows].set(part, **options), tree, new)


def _begin(objective: Objective, rule: Rule, x: Array) -> Descent:
    return descent.begin(objective, x, rule.cap * descent.FIRST_STEP, rule.cap)


def _settle(objective: Objective, plan: Plan, chain: Chains, number: Array) -> tuple[Chains, Steps]:
    """Accept or reject the proposal, now that its basin is known."""
    proposal, ended, weights = chain.proposal, chain.descent, plan.weights
    end = descent.position(objective, ended)
    slot = look_up(plan.index, objective.fingerprint(end), ended.energy, len(weights.table) - 1)
    gain = weights.total(chain.slot, chain.energy) - weights.total(slot, proposal.energy)
    on_target = (proposal.target == ANYWHERE) | (proposal.target == slot)
    accepted = (ended.status != SKIPPED) & on_target & (gain + proposal.log_ratio > 0)
    steps = Steps(number, *chain[:5], accepted, end, ended.energy, slot, ended.status, ended.count)
    return chain._replace(
        x=jnp.where(accepted, objective.space._wrap(proposal.x), chain.x),
        energy=jnp.where(accepted, proposal.energy, chain.energy),
        slot=jnp.where(accepted, slot, chain.slot),
    ), steps


def _propose(objective: Objective, plan: Plan, kind: Array, key: Array, batch: Chains) -> Chains:
    """Make a batch of proposals, and begin the descents that could lead to an acceptance."""
    weights, lanes = plan.weights, len(batch.energy)
    keys = jax.random.split(key, lanes + 1)
    anywhere = jnp.array(ANYWHERE, int)

    def free(y: Array, log_ratio: Any) -> tuple[Array, Array, Array]:
        return y, jnp.asarray(log_ratio, float), anywhere

    def own(number: int, key: Array, x: Array, slot: Array) -> tuple[Array, Array, Array]:
        return free(*objective.propose(number, key, x))

    draws = [
        partial(moves.jump, objective, plan.anchors),
        lambda key, x, slot: free(objective.space._sample(key), 0.0),
        lambda key, x, slot: free(x if objective.hooks.starts is None else objective.start(key), -jnp.inf),
        *(partial(own, number) for number in range(len(objective.hooks.proposals))),
    ]

    def single() -> Proposal:
        branches = [jax.vmap(draw) for draw in draws]
        drawn = jax.lax.switch(kind - moves.JUMP, branches, keys[1:], batch.x, batch.slot)
        return jax.vmap(partial(moves.assess, objective))(*drawn)

    def walk() -> Proposal:
        move = partial(moves.walk, objective, weights, plan.log_strides, plan.walk_length)
        return jax.vmap(move)(keys[1:], batch.x, batch.energy)

    proposal = jax.lax.cond(kind == moves.WALK, walk, single)
    # The uniform is drawn now and folded into the ratio, so hopeless proposals need no descent.
    log_ratio = proposal.log_ratio + jax.random.exponential(keys[0], (lanes,))
    level = weights.ladder.level(proposal.energy)
    lightest = jnp.where(
        proposal.target == ANYWHERE, weights.table.min(axis=0)[level], weights.table[proposal.target, level]
    )
    best = weights.ladder.interpolate(weights.trend, proposal.energy) + lightest
    hopeful = weights.total(batch.slot, batch.energy) - best + log_ratio > 0
    scouting = (kind == moves.UNIFORM) | (kind == moves.START)
    wanted = (hopeful | scouting) & jnp.isfinite(proposal.energy)
    begun = jax.vmap(partial(_begin, objective, plan.rule))(jnp.where(wanted[:, None], proposal.x, batch.x))
    return batch._replace(
        kind=jnp.full(lanes, kind),
        proposal=proposal._replace(log_ratio=log_ratio),
        descent=begun._replace(status=jnp.where(wanted, RUNNING, SKIPPED).astype(jnp.int32)),
    )
