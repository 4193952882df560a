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
from jaxelm.kernels.moves import ANYWHERE, Anchors, Gait, Proposal
from jaxelm.kernels.objective import Objective
from jaxelm.kernels.precision import in_float32
from jaxelm.kernels.randomness import make_key


class Chains(NamedTuple):
    """Where each chain is, what it has proposed, and the descent from that proposal."""

    x: Any
    energy: Any
    slot: Any
    kind: Any
    origin: Any
    """For a kick, the host's code for where it came from."""
    proposal: Proposal
    descent: Descent


class Plan(NamedTuple):
    """What stays fixed during a round."""

    rule: Rule
    weights: Weights
    known: Index
    anchors: Anchors
    gait: Gait
    ticks: Any
    """Descent steps between two looks at the queues."""
    kinds: Any
    """The kind of move for each batch of proposals. One kind a batch wastes no branch."""
    seed: Any


class Plan32(Plan):
    """A plan whose descents are in float32."""


class Draws(NamedTuple):
    """One team's share of a round's chance."""

    fresh: Any
    """For each batch that needs them, points drawn without regard to the chains."""
    origins: Any
    seed: Any


class Steps(NamedTuple):
    """Settled proposals, one row a batch."""

    chain: Any
    x: Any
    energy: Any
    slot: Any
    kind: Any
    origin: Any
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


def run(objective: Objective, plan: Plan, *teams: Any) -> tuple[Chains, Clock, Steps]:
    """`_run_team` for each of some teams in turn, which keeps memory and the cache in bounds."""
    if len(teams[0].seed) == 1:
        result = _run_team(objective, plan, *jax.tree.map(lambda leaf: leaf[0], teams))
        return jax.tree.map(lambda leaf: leaf[None], result)
    return jax.lax.map(lambda team: _run_team(objective, plan, *team), teams)


def _run_team(
    objective: Objective, plan: Plan, draws: Draws, chains: Chains, clock: Clock, until: Clock
) -> tuple[Chains, Clock, Steps]:
    """Work until `until.served` batches are settled or `until.ticks` descent steps are spent."""
    lanes, rows = len(chains.energy) // 2, len(plan.kinds)
    fast = in_float32(objective) if isinstance(plan, Plan32) else objective
    settle = jax.jit(jax.vmap(partial(_settle, objective, plan)))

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
        batch, ticks = descent.advance(fast, plan.rule, _take(chains.descent, chosen), plan.ticks)
        chains = chains._replace(descent=_put(chains.descent, chosen, batch))
        return chains, Clock(clock.served, clock.ticks + ticks, chosen[-1] + 1)

    def serve(carry: tuple[Chains, Clock, Steps]) -> tuple[Chains, Clock, Steps]:
        chains, clock, steps = carry
        chosen = choose(chains.descent.status != RUNNING, clock.turn)
        key = jax.random.fold_in(make_key(plan.seed ^ draws.seed), clock.served)
        batch, settled = settle(_take(chains, chosen), chosen)
        batch = _propose(objective, plan, draws, clock.served, key, batch)
        steps = jax.tree.map(lambda all_, new: all_.at[clock.served].set(new), steps, settled)
        return (
            _put(chains, chosen, batch),
            Clock(clock.served + 1, clock.ticks, chosen[-1] + 1),
            steps,
        )

    def cycle(carry: tuple[Chains, Clock, Steps]) -> tuple[Chains, Clock, Steps]:
        head = jax.lax.while_loop(lambda c: crowded(c) & unfinished(c), descend, carry[:2])
        return jax.lax.while_loop(lambda c: ~crowded(c) & unfinished(c), serve, (*head, carry[2]))

    batch = jax.eval_shape(settle, _take(chains, jnp.arange(lanes)), jnp.arange(lanes))[1]
    steps = jax.tree.map(lambda leaf: jnp.zeros((rows, *leaf.shape), leaf.dtype), batch)
    return jax.lax.while_loop(unfinished, cycle, (chains, clock, steps))


def _take(tree: Any, rows: Array) -> Any:
    return jax.tree.map(lambda leaf: leaf.at[rows].get(mode="promise_in_bounds"), tree)


def _put(tree: Any, rows: Array, new: Any) -> Any:
    """Overwrite rows by gathering, which is several times faster on CPU than scattering."""
    count = len(jax.tree.leaves(tree)[0])
    source = jnp.arange(count).at[rows].set(count + jnp.arange(len(rows)), unique_indices=True)
    return _take(jax.tree.map(lambda *parts: jnp.concatenate(parts), tree, new), source)


def _begin(objective: Objective, rule: Rule, x: Array) -> Descent:
    return descent.begin(objective, x, rule.cap * descent.FIRST_STEP, rule.cap)


def _settle(objective: Objective, plan: Plan, chain: Chains, number: Array) -> tuple[Chains, Steps]:
    """Accept or reject the proposal, now that its basin is known."""
    proposal, ended, weights = chain.proposal, chain.descent, plan.weights
    end = descent.position(objective, ended)
    slot = look_up(plan.known, objective.fingerprint(end), ended.energy, len(weights.table) - 1)
    gain = weights.total(chain.slot, chain.energy) - weights.total(slot, proposal.energy)
    on_target = (proposal.target == ANYWHERE) | (proposal.target == slot)
    accepted = (ended.status != SKIPPED) & on_target & (gain + proposal.log_ratio > 0)
    steps = Steps(number, *chain[:6], accepted, end, ended.energy, slot, ended.status, ended.count)
    return chain._replace(
        x=jnp.where(accepted, objective.space._wrap(proposal.x), chain.x),
        energy=jnp.where(accepted, proposal.energy, chain.energy),
        slot=jnp.where(accepted, slot, chain.slot),
    ), steps


def _propose(
    objective: Objective, plan: Plan, draws: Draws, row: Array, key: Array, batch: Chains
) -> Chains:
    """Make a batch of proposals, and begin the descents that could lead to an acceptance."""
    weights, lanes, kind = plan.weights, len(batch.energy), plan.kinds[row]
    keys = jax.random.split(key, lanes + 1)

    def independent(keys: Array, x: Array) -> tuple[Array, Array]:
        # The density of starts and kicks is unknown, so they are descended but never taken.
        return draws.fresh[row], jnp.full(
            lanes, jnp.where(kind == moves.UNIFORM, 0, -jnp.inf), float
        )

    def single() -> Proposal:
        own = [
            jax.vmap(partial(objective.propose, i)) for i in range(len(objective.hooks.proposals))
        ]
        drawn = jax.lax.switch(kind - moves.KICK, [independent, *own], keys[1:], batch.x)
        return jax.vmap(partial(moves.assess, objective))(*drawn)

    def walk() -> Proposal:
        if objective.space._discrete:
            move = partial(moves.lattice_walk, objective, weights, plan.gait)
            return jax.lax.cond(
                kind == moves.JUMP,
                lambda: jax.vmap(partial(moves.lattice_jump, plan.anchors))(
                    keys[1:], batch.x, batch.slot
                ),
                lambda: jax.vmap(move)(keys[1:], batch.x, batch.energy),
            )
        move = partial(moves.walk, objective, weights, plan.anchors, plan.gait, kind)
        return jax.vmap(move)(keys[1:], batch.x, batch.energy, batch.slot, draws.fresh[row])

    proposal = jax.lax.cond(kind <= moves.JUMP, walk, single)
    # The uniform is drawn now and folded into the ratio, so hopeless proposals need no descent.
    log_ratio = proposal.log_ratio + jax.random.exponential(keys[0], (lanes,))
    level = weights.ladder.level(proposal.energy)
    lightest = jnp.where(
        proposal.target == ANYWHERE,
        weights.table.min(axis=0)[level],
        weights.table[proposal.target, level],
    )
    best = weights.ladder.interpolate(weights.trend, proposal.energy) + lightest
    hopeful = weights.total(batch.slot, batch.energy) - best + log_ratio > 0
    scouting = (kind >= moves.UNIFORM) & (kind <= moves.KICK)
    wanted = (hopeful | scouting) & jnp.isfinite(proposal.energy)
    begun = jax.vmap(partial(_begin, objective, plan.rule))(
        jnp.where(wanted[:, None], proposal.x, batch.x)
    )
    return batch._replace(
        kind=jnp.full(lanes, kind),
        origin=draws.origins[row],
        proposal=proposal._replace(log_ratio=log_ratio),
        descent=begun._replace(status=jnp.where(wanted, RUNNING, SKIPPED).astype(jnp.int32)),
    )
