"""Parallel tempering. A batch has a row for each rung of a ladder, with a few chains each."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxelm.compat.fences import Fence
from jaxelm.kernels import positions, rows
from jaxelm.kernels.objective import Domain, Objective
from jaxelm.kernels.positions import Position
from jaxelm.kernels.queries import PROPOSALS
from jaxelm.kernels.randomness import make_key
from jaxelm.kernels.steps import Question, Step

OWN_STEPS = 24
"""In one move by a problem's own proposal. A change of phase may take many, and the ladder's swaps
would carry off a state that has only begun one."""


class Rungs(NamedTuple):
    """Densities `reference^pull * measure^(1 - pull) * exp(-beta E)`, each in one cell."""

    cell: Any
    pull: Any
    beta: Any
    step: Any
    """Of the leapfrog, in the cell's frame."""


class Chains(NamedTuple):
    """By rung, and then by ladder."""

    x: Any
    u: Any
    """In the free chart, if there is one."""
    energy: Any
    """It is infinite wherever the point lies outside the space or the cell."""
    log_jacobian: Any
    log_reference: Any
    log_measure: Any
    """The Jacobian, times the cell's share of the point."""


class Tree(NamedTuple):
    """How the rungs of one cell are joined."""

    parent: Any
    partners: Any
    """For each of a few turns, the rung that each swaps with; or itself."""
    target: Any


class Swaps(NamedTuple):
    """By rung and ladder."""

    source: Any
    """The rung whose state is now here."""
    renewed: Any
    """Whether that has been at the reference since it was last at the target."""
    ratios: Any
    """Before the swaps, the log ratio of each rung's density to its parent's: at the parent's
    states, and at its own."""
    made: Any
    """Whether the swap with the parent was."""
    arrived: Any
    """By ladder only: whether a new state came to the target."""


def log_density(rungs: Rungs, chains: Chains) -> Array:
    """Of each row of chains on its rung, and not normalised."""
    pull, beta = rungs.pull[:, None], rungs.beta[:, None]
    logs = pull * chains.log_reference + (1 - pull) * chains.log_measure - beta * chains.energy
    return jnp.where(pull == 1, chains.log_reference, jnp.where(jnp.isfinite(logs), logs, -jnp.inf))


def accepted(key: Array, log_ratio: Array) -> Array:
    """The Metropolis test. NaN fails it."""
    return log_ratio > jnp.log(jax.random.uniform(key, log_ratio.shape))


def exchange(
    domain: Domain, seed: Array, tree: Tree, rungs: Rungs, chains: Chains, renewed: Array
) -> Swaps:
    """Try every swap, in a fixed order, which carries states along the tree (Syed and others,
    2022). The chains need no points."""
    parents, above = rows.take((rungs, chains), tree.parent)
    up = log_density(rungs, above) - log_density(parents, above)
    down = log_density(rungs, chains) - log_density(parents, chains)
    numbers = np.arange(len(renewed))

    def turn(carry: Any, given: Any) -> tuple[Any, Any]:
        (partner, key), other = given, rows.take(carry, given[0])
        gain = log_density(rungs, other[0]) - log_density(rungs, carry[0])
        made = accepted(key, gain + gain[partner]) & (partner < numbers)[:, None]
        chains, source, renewed = rows.choose(made | made[partner], other, carry)
        return (chains, source, renewed.at[tree.target].set(False)), (made, renewed[tree.target])

    source = jnp.broadcast_to(numbers[:, None], renewed.shape)
    keys = jax.random.split(make_key(seed), len(tree.partners))
    (_, source, renewed), (made, arrived) = jax.lax.scan(
        turn, (chains, source, renewed.at[0].set(True)), (tree.partners, keys)
    )
    return Swaps(source, renewed, jnp.stack([up, down]), made.any(axis=0), arrived.any(axis=0))


class _Hopping(NamedTuple):
    real: Array
    seeds: Array
    beta: Array
    x: Array
    energy: Array
    ticks: Array


@dataclass
class Hop(Step):
    """Metropolis steps by one of the problem's proposals, with a row for each chain."""

    which: Array
    queries = (PROPOSALS,)
    lengthy = True

    def begin(self, real: Array, seeds: Array, beta: Array, x: Array, energy: Array) -> _Hopping:
        """See `Step`."""
        return _Hopping(real, seeds, beta, x, energy, jnp.int32(0))

    def pending(self, state: _Hopping) -> Array:
        """See `Step`."""
        return state.ticks < OWN_STEPS

    def ask(self, state: _Hopping) -> tuple[Question]:
        """See `Step`."""
        which, seeds = jnp.full(len(state.x), self.which), jax.random.key_data(self._keys(state, 0))
        return (Question(state.real, (which, seeds, state.x)),)

    def tell(self, state: _Hopping, offer: Any) -> _Hopping:
        """See `Step`."""
        y, log_ratio, after = offer
        log_ratio += state.beta * (state.energy - after)
        taken = jax.vmap(accepted)(self._keys(state, 1), log_ratio)
        taken &= jax.vmap(self.domain.geometry.contains)(y) & jnp.isfinite(after)
        x, energy = rows.choose(taken, (y, after), (state.x, state.energy))
        return state._replace(x=x, energy=energy, ticks=state.ticks + 1)

    def end(self, state: _Hopping) -> Array:
        """The points."""
        return state.x

    def _keys(self, state: _Hopping, use: int) -> Array:
        return jax.vmap(jax.random.fold_in, (0, None))(make_key(state.seeds), 2 * state.ticks + use)


def metropolis(
    objective: Objective, count: Array, seeds: Array, beta: Array, x: Array, energy: Array
) -> tuple[Array, Array]:
    """So many steps from each discrete state, by moves drawn evenly. Returns the energies too."""
    moves, once = len(objective.geometry.lattice.sites), Fence(count)

    def chain(key: Array, beta: Array, x: Array, energy: Array) -> tuple[Array, Array]:
        def step(k: Array, carry: tuple[Position, Array]) -> tuple[Position, Array]:
            here, energy = carry
            dice = jax.random.uniform(jax.random.fold_in(key, k), (2,))
            # One draw in so many stays put, or hot chains would change parity at every step.
            drawn = once((dice[0] * (moves + 1)).astype(jnp.int32))
            move = jnp.minimum(drawn, moves - 1)
            after = once(positions.energy(objective, positions.moved(objective, here, move)))
            taken = once((drawn < moves) & (jnp.log(dice[1]) < beta * (energy - after)))
            return positions.moved(objective, here, move, taken), jnp.where(taken, after, energy)

        end = jax.lax.fori_loop(0, count, step, (positions.at(objective, x), energy))[0]
        return end.x, objective.energy(end.x)

    return jax.vmap(chain)(make_key(seeds), beta, x, energy)
