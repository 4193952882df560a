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
from jaxelm.kernels.fences import once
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
    own: Any
    """For each batch, the number of the problem's proposal that moves or kicks it, or -1."""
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
    judge = jax.jit(jax.vmap(partial(_judge, objective, plan)))

    def crowded(carry: Any) -> Array:
        return jnp.sum(carry[0].descent.status == RUNNING) >= lanes

    def unfinished(carry: Any) -> Array:
        return (carry[1].served < until.served) & (carry[1].ticks < until.ticks)

    def descend(carry: tuple[Chains, Clock]) -> tuple[Chains, Clock]:
        chains, clock = carry
        chosen, places = _choose(chains.descent.status == RUNNING, clock.turn)
        batch, ticks = descent.advance(fast, plan.rule, _take(chains.descent, chosen), plan.ticks)
        chains = chains._replace(descent=_put(chains.descent, places, batch))
        return chains, Clock(clock.served, clock.ticks + ticks, chosen[-1].astype(int) + 1)

    def serve(carry: tuple[Chains, Clock, Steps]) -> tuple[Chains, Clock, Steps]:
        chains, clock, steps = carry
        chosen, places = _choose(chains.descent.status != RUNNING, clock.turn)
        key = jax.random.fold_in(make_key(plan.seed ^ draws.seed), clock.served)
        batch = _take(chains, chosen)
        settled = _record(batch, chosen, *once(clock.served, lambda: judge(batch)))
        batch = _propose(
            objective, plan, draws, clock.served, key, _moved(objective, batch, settled)
        )
        write = partial(
            jax.lax.dynamic_update_index_in_dim, index=clock.served.astype("u4"), axis=0
        )
        steps = jax.tree.map(write, steps, settled)
        return (
            _put(chains, places, batch),
            Clock(clock.served + 1, clock.ticks, chosen[-1].astype(int) + 1),
            steps,
        )

    def cycle(carry: tuple[Chains, Clock, Steps]) -> tuple[Chains, Clock, Steps]:
        head = jax.lax.while_loop(lambda c: crowded(c) & unfinished(c), descend, carry[:2])
        return jax.lax.while_loop(lambda c: ~crowded(c) & unfinished(c), serve, (*head, carry[2]))

    some = jax.tree.map(lambda a: jax.ShapeDtypeStruct((lanes, *a.shape[1:]), a.dtype), chains)
    batch = jax.eval_shape(lambda some: _record(some, some.slot, *judge(some)), some)
    steps = jax.tree.map(lambda leaf: jnp.zeros((rows, *leaf.shape), leaf.dtype), batch)
    return jax.lax.while_loop(unfinished, cycle, (chains, clock, steps))


@jax.jit
def _choose(wanted: Array, turn: Array) -> tuple[Array, Array]:
    """Half of the chains, taken in turn so that none starves; and each chain's place among them.

    A chain that is not chosen has a place beyond the last.
    """
    count, numbers = len(wanted), jnp.arange(len(wanted), dtype="u4")

    def choose() -> tuple[Array, Array]:
        before = jax.lax.cumsum(wanted.astype("i4")) - wanted
        ahead, total = jnp.sum(wanted & (numbers < turn), dtype="i4"), jnp.sum(wanted, dtype="i4")
        places = jnp.where(wanted, before - ahead + total * (numbers < turn), count).astype("u4")
        return jnp.zeros(count // 2, "u4").at[places].set(numbers, mode="drop"), places

    return once(turn, choose)


def _take(tree: Any, rows: Array) -> Any:
    return jax.tree.map(lambda leaf: _rows(leaf, rows), tree)


def _put(tree: Any, places: Array, new: Any) -> Any:
    """Overwrite rows by gathering, which is several times faster on CPU than scattering."""

    def put(old: Array, part: Array) -> Array:
        chosen = jax.lax.broadcast_in_dim(places < len(part), old.shape, (0,))
        return jax.lax.select(chosen, _rows(part, places).astype(old.dtype), old)

    return jax.tree.map(put, tree, new)


def _rows(array: Array, rows: Array) -> Array:
    """`array[rows]`, clipped. Plain indexing is slow to trace."""
    axes = jax.lax.GatherDimensionNumbers(tuple(range(1, array.ndim)), (0,), (0,))
    return jax.lax.gather(array, rows[:, None], axes, (1, *array.shape[1:]), mode="clip")


def _judge(objective: Objective, plan: Plan, chain: Chains) -> tuple[Array, Array, Array]:
    """Whether to accept the proposal, where its descent ended, and that basin's slot."""
    proposal, ended, weights = chain.proposal, chain.descent, plan.weights
    end = descent.position(objective, ended)
    slot = look_up(plan.known, objective.fingerprint(end), ended.energy, len(weights.table) - 1)
    gain = weights.total(chain.slot, chain.energy) - weights.total(slot, proposal.energy)
    on_target = (proposal.target == ANYWHERE) | (proposal.target == slot)
    return (ended.status != SKIPPED) & on_target & (gain + proposal.log_ratio > 0), end, slot


def _record(batch: Chains, numbers: Array, accepted: Array, end: Array, slot: Array) -> Steps:
    ended, before = batch.descent, (numbers.astype(int), *batch[:6])
    return Steps._make([*before, accepted, end, ended.energy, slot, ended.status, ended.count])


def _moved(objective: Objective, batch: Chains, steps: Steps) -> Chains:
    accepted, proposal = steps.accepted, batch.proposal
    return batch._replace(
        x=jnp.where(accepted[:, None], objective.space._wrap(proposal.x), batch.x),
        energy=jnp.where(accepted, proposal.energy, batch.energy),
        slot=jnp.where(accepted, steps.end_slot, batch.slot),
    )


def _propose(
    objective: Objective, plan: Plan, draws: Draws, row: Array, key: Array, batch: Chains
) -> Chains:
    """Make a batch of proposals, and begin the descents that could lead to an acceptance."""
    weights, lanes, kind = plan.weights, len(batch.energy), plan.kinds[row]
    keys = jax.random.split(key, lanes + 1)

    def single() -> Proposal:
        own = [partial(objective.propose, i) for i in range(len(objective.hooks.proposals))]
        branches: list[Any] = [lambda keys, x: (x, jnp.zeros(lanes)), *map(jax.vmap, own)]
        x = jnp.where(kind >= moves.OWN, batch.x, draws.fresh[row])
        y, log_ratio = jax.lax.switch(plan.own[row] + 1, branches, keys[1:], x)
        # The density of starts and kicks is unknown, so they are descended but never taken.
        log_ratio = jnp.where((kind == moves.START) | (kind == moves.KICK), -jnp.inf, log_ratio)
        return jax.vmap(partial(moves.assess, objective))(y, log_ratio)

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
    log_ratio, wanted = once(row, lambda: _screen(weights, keys[0], kind, batch, proposal))
    begun = jax.vmap(partial(descent.begin, objective, plan.rule))(
        jnp.where(wanted[:, None], proposal.x, batch.x)
    )
    return batch._replace(
        kind=jnp.full(lanes, kind),
        origin=draws.origins[row],
        proposal=proposal._replace(log_ratio=log_ratio),
        descent=begun._replace(status=jnp.where(wanted, RUNNING, SKIPPED).astype(jnp.int32)),
    )


def _screen(
    weights: Weights, key: Array, kind: Array, batch: Chains, proposal: Proposal
) -> tuple[Array, Array]:
    """Log ratios with the uniform draw folded in, and which proposals are worth a descent."""
    log_ratio = proposal.log_ratio + jax.random.exponential(key, batch.energy.shape)
    level = weights.ladder.level(proposal.energy)
    lightest = jnp.where(
        proposal.target == ANYWHERE,
        weights.table.min(axis=0)[level],
        weights.table[proposal.target, level],
    )
    best = weights.ladder.interpolate(weights.trend, proposal.energy) + lightest
    hopeful = weights.total(batch.slot, batch.energy) - best + log_ratio > 0
    scouting = (kind >= moves.UNIFORM) & (kind <= moves.KICK)
    return log_ratio, (hopeful | scouting) & jnp.isfinite(proposal.energy)
