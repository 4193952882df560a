"""A bench of chains makes its next proposals. All make one kind, so that no branch is wasted."""

from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxelm.compat.fences import Fence
from jaxelm.kernels import lattice_walks, rows
from jaxelm.kernels.bins import POOL, Weights, curve_at, level_at
from jaxelm.kernels.chains import (
    ANYWHERE,
    KICK,
    ORBIT,
    START,
    UNIFORM,
    WALK,
    Chains,
    Place,
    Proposal,
)
from jaxelm.kernels.objective import Domain, Objective, walled
from jaxelm.kernels.queries import PROPOSALS, STARTS, VALUES, Query
from jaxelm.kernels.randomness import make_key, normal
from jaxelm.kernels.steps import Question, Step
from jaxelm.kernels.walks import Anchors, Gait, Walking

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
    home: Array
    """An offset and a factor, which take the region of an unbounded space onto the one that its
    user gave. Unless the problem has starts of its own, they are drawn there."""
    turns: Array
    """For each turn: the kind of move, the number of the problem's proposal that makes it or -1,
    and the way of a kick by that proposal."""
    seed: Array


class _Turn(NamedTuple):
    """What a bench draws for one turn."""

    kind: Array
    own: Array
    """The number of the problem's proposal that makes the move, or -1."""
    seeds: Array
    point_seeds: Array
    kicks: Kicks
    log_dice: Array
    way: Array

    @classmethod
    def of(cls, plan: Plan, stream: Array, counts: Array, size: int) -> "_Turn":
        """Each device has a `stream` of its own, and `counts[0]` is the number of the turn."""
        kind, own, own_way = plan.turns[counts[0]]
        key = jax.random.fold_in(make_key(plan.seed ^ stream), counts[0])
        once = Fence(counts[0])
        seeds, point_seeds, dice = once(jax.random.key_data(jax.random.split(key, (3, size))))
        dice = once(jax.vmap(lambda key: jax.random.uniform(key, (2,)))(make_key(dice)))
        kicks = rows.take(plan.kicks, (dice[:, 0] * len(plan.kicks.lengths)).astype(jnp.int32))
        way = jnp.where(kind == KICK, jnp.where(own < 0, kicks.labels[:, 1], own_way), 0)
        return cls(kind, own, seeds, point_seeds, kicks, jnp.log(dice[:, 1]), way)

    def uniform(self, domain: Domain) -> Array:
        """A point for each chain."""
        return jax.vmap(domain.geometry.sample)(make_key(self.point_seeds))

    def chains(self, plan: Plan, place: Place, proposal: Proposal) -> Chains:
        """With their proposals."""
        proposal = proposal._replace(log_ratio=proposal.log_ratio - self.log_dice)
        scouting = (self.kind >= UNIFORM) & (self.kind <= KICK)
        return Chains(
            place=place,
            proposal=proposal,
            kind=jnp.full(len(place.energy), self.kind),
            origin=jnp.where(self.kind == KICK, self.kicks.labels[:, 0], POOL),
            way=self.way,
            wanted=(_hopeful(plan, place, proposal) | scouting) & jnp.isfinite(proposal.energy),
        )


class _Bench(NamedTuple):
    stream: Array
    counts: Array
    place: Place
    moving: Any
    ticks: Array


@dataclass
class _Propose(Step):
    """Gives the `Chains`. A state's `moving` is the kind's own."""

    plan: Plan

    def _turn(self, bench: _Bench) -> _Turn:
        return _Turn.of(self.plan, bench.stream, bench.counts, len(bench.place.energy))


class Walk(_Propose):
    """A WALK, an ORBIT or a JUMP in a continuous space. It takes a tick for each of its steps."""

    queries = (VALUES,)

    def begin(self, stream: Array, counts: Array, place: Place) -> _Bench:
        """See `Step`."""
        bench = _Bench(stream, counts, place, None, jnp.int32(0))
        walks = jax.vmap(self._walking(bench).begin)(self._turn(bench).seeds, place)
        return bench._replace(moving=walks)

    def pending(self, state: _Bench) -> Array:
        """See `Step`."""
        return state.ticks < self.plan.gait.lengths[self._turn(state).kind]

    def ask(self, state: _Bench) -> tuple[Question]:
        """See `Step`."""
        return (Question(state.moving.trial.inside, (state.moving.trial.x,)),)

    def tell(self, state: _Bench, answer: Any) -> _Bench:
        """See `Step`."""
        walks = jax.vmap(partial(self._walking(state).told, state.ticks + 1))(state.moving, *answer)
        return state._replace(
            moving=walks._replace(setting=state.moving.setting), ticks=state.ticks + 1
        )

    def end(self, state: _Bench) -> Chains:
        """See `Step`."""
        turn = self._turn(state)
        proposal = jax.vmap(self._walking(state).end)(state.moving, turn.uniform(self.domain))
        return turn.chains(self.plan, state.place, proposal)

    def _walking(self, bench: _Bench) -> Walking:
        plan = self.plan
        return Walking(self.domain, plan.weights, plan.anchors, plan.gait, self._turn(bench).kind)


class Leap(_Propose):
    """To a uniform point, to one of the plan's `home`, or by a random kick. It takes one tick."""

    queries: ClassVar[tuple[Query, ...]] = (VALUES,)
    length = 1
    light = True

    def begin(self, stream: Array, counts: Array, place: Place) -> _Bench:
        """It moves a point, its log ratio and its energy."""
        bench = _Bench(stream, counts, place, None, jnp.int32(0))
        zeros = jnp.zeros_like(place.energy)
        return bench._replace(moving=(self._first(self._turn(bench), place), zeros, zeros))

    def pending(self, state: _Bench) -> Array:
        """See `Step`."""
        return state.ticks < self.length

    def ask(self, state: _Bench) -> tuple[Question, ...]:
        """The energy comes last."""
        y = state.moving[0]
        inside = jax.vmap(self.domain.geometry.contains)(y)
        return (Question(inside & (state.ticks == self.length - 1), (y,)),)

    def tell(self, state: _Bench, values: Any, *offers: Any) -> _Bench:
        """See `Step`."""
        moving = (*state.moving[:2], walled(values[0]))
        for offer in offers:
            offered = rows.choose(state.ticks == 0, offer, moving[: len(offer)])
            moving = (*offered, *moving[len(offer) :])
        return state._replace(moving=moving, ticks=state.ticks + 1)

    def end(self, state: _Bench) -> Chains:
        """See `Step`."""
        turn, (y, log_ratio, energy) = self._turn(state), state.moving
        inside = jax.vmap(self.domain.geometry.contains)(y)
        effort = jnp.stack([jnp.ones_like(inside), inside & False, inside & jnp.isinf(energy)], 1)
        proposal = Proposal(
            x=y,
            energy=jnp.where(inside, energy, jnp.inf),
            # The density of starts and kicks is unknown, so they are descended but never taken.
            log_ratio=jnp.where((turn.kind == START) | (turn.kind == KICK), -jnp.inf, log_ratio),
            target=jnp.full(len(y), ANYWHERE, jnp.int32),
            effort=effort.astype(jnp.int32),
        )
        return turn.chains(self.plan, state.place, proposal)

    def _first(self, turn: _Turn, place: Place) -> Array:
        kick = jax.vmap(partial(_kicked, self.domain, Fence(turn.kind)))
        offset, factor = jnp.where(turn.kind == START, self.plan.home, jnp.array([[0.0], [1.0]]))
        return jax.lax.cond(
            turn.kind == KICK,
            lambda: kick(make_key(turn.point_seeds), turn.kicks.coords, turn.kicks.lengths),
            lambda: offset + factor * turn.uniform(self.domain),
        )


class Start(Leap):
    """To one of the problem's own starting points."""

    queries = (VALUES, STARTS)
    length = 2

    def ask(self, state: _Bench) -> tuple[Question, ...]:
        """See `Step`."""
        first = jnp.full(len(state.place.x), state.ticks == 0)
        return (*super().ask(state), Question(first, self._columns(self._turn(state), state)))

    def _columns(self, turn: _Turn, state: _Bench) -> tuple[Array, ...]:
        return (turn.point_seeds,)

    def _first(self, turn: _Turn, place: Place) -> Array:
        return jnp.where(turn.kind == KICK, turn.kicks.points, place.x)


class Own(Start):
    """By one of the problem's proposals: from the chain's place or, as a kick, from a minimum."""

    queries = (VALUES, PROPOSALS)

    def _columns(self, turn: _Turn, state: _Bench) -> tuple[Array, ...]:
        return jnp.full(len(turn.seeds), turn.own), turn.seeds, state.moving[0]


def on_lattice(
    objective: Objective, plan: Plan, stream: Array, counts: Array, place: Place
) -> Chains:
    """A WALK, a JUMP or a UNIFORM move in a discrete space."""
    turn = _Turn.of(plan, stream, counts, len(place.energy))
    keys, jump = make_key(turn.seeds), jax.vmap(partial(lattice_walks.jump, plan.anchors))
    # The whole bench shares a random length, so that no chain waits for another.
    dice = jax.random.uniform(jax.random.fold_in(keys[0], plan.gait.lengths[WALK]))
    length = (1 + dice * plan.gait.lengths[WALK]).astype(jnp.int32)
    walk = jax.vmap(partial(lattice_walks.walk, objective, plan.weights, length))
    draw = jax.vmap(partial(lattice_walks.draw, objective))
    # No orbit is made here. The switch clamps its index, so WALK takes that branch.
    proposal = jax.lax.switch(turn.kind - ORBIT, [walk, jump, draw], keys, place)
    return turn.chains(plan, place, proposal)


def _kicked(domain: Domain, once: Fence, key: Array, coords: Array, length: Array) -> Array:
    """The point at a distance from some smooth coordinates, along one coordinate or up to all."""
    keys = jax.random.split(key)
    dice = once(jax.random.uniform(keys[0], (coords.size + 1,)))
    order = dice[1:]
    share = jnp.exp(-SPARSEST * jnp.log(coords.size) * dice[0])
    kick = once(normal(keys[1], coords.shape) * (order <= jnp.maximum(order.min(), share)))
    kick *= length * jax.lax.rsqrt(jnp.sum(kick**2))
    return domain.geometry.charts().smooth.point(coords + kick)


def _hopeful(plan: Plan, place: Place, proposal: Proposal) -> Array:
    """Whether some basin would let each proposal be accepted. The others need no descent."""
    weights = plan.weights
    here, there = weights.ladder.height(jnp.stack([place.energy, proposal.energy]))
    aimed = weights.own(jnp.maximum(proposal.target, 0), there)
    own = jnp.where(proposal.target == ANYWHERE, rows.take(plan.lightest, level_at(there)), aimed)
    best = curve_at(weights.trend, there) + own
    return weights.total(place.slot, here) - best + proposal.log_ratio > 0
