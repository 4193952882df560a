"""Moves at fixed temperatures. A batch has a row for each rung of a ladder, with a few chains each.

The host draws the momenta and makes the Metropolis tests, since those need the ladder's cells.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxelm.compat.fences import Fence
from jaxelm.kernels import positions
from jaxelm.kernels.objective import Objective
from jaxelm.kernels.positions import Position
from jaxelm.kernels.randomness import make_key

OWN_STEPS = 24
"""In one move by a problem's own proposal. A change of phase may take many, and the ladder's swaps
would carry off a state that has only begun one."""


class Potential(NamedTuple):
    """For each rung: `pull |z|^2 / 2 + beta E - (1 - pull) log J`.

    `z` is the position along the axes, and `J` the Jacobian of the free chart.
    """

    axes: Any
    """One a row, in the free chart; or only their lengths, if they are the coordinates' own."""
    pull: Any
    beta: Any


class Leaps(NamedTuple):
    """For each rung: its density, as a `Potential` gives it, and its chains' dice."""

    centre: Any
    inverse: Any
    """Of the axes."""
    pull: Any
    beta: Any
    choices: Any
    """By chain and leap, the stride to try."""
    margins: Any
    """Likewise, the most by which the potential may rise."""


class Phase(NamedTuple):
    """Chains in motion, by rung and chain."""

    u: Any
    z: Any
    momentum: Any
    """Along the axes."""


class Reading(NamedTuple):
    """What holds at some free coordinates."""

    x: Array
    energy: Array
    log_jacobian: Array
    force: Array
    """Along the axes, and without the pull."""


def leapfrog(
    objective: Objective, count: Array, potential: Potential, start: Phase, step: Array
) -> tuple[Phase, Reading]:
    """Hamiltonian dynamics for `count` steps, of each chain's own length. With none, a reading."""
    chart = objective.geometry.charts().free
    axes, pull = potential.axes, potential.pull[:, None, None]
    chains = step.shape
    step = step[..., None]

    def along(vectors: Array, subscripts: str) -> Array:
        return vectors * axes[:, None] if axes.ndim == 2 else jnp.einsum(subscripts, vectors, axes)

    def height(u: Array, pull: Array, beta: Array) -> tuple[Array, tuple[Array, Array, Array]]:
        x = chart.point(u)
        energy, log_jacobian = objective.raw_energy(x), chart.log_volume(u)
        return beta * energy - (1 - pull) * log_jacobian, (x, energy, log_jacobian)

    def read(u: Array) -> Reading:
        each = (jnp.repeat(column, chains[1]) for column in (potential.pull, potential.beta))
        flat = jax.vmap(jax.grad(height, has_aux=True))(u.reshape(-1, u.shape[-1]), *each)
        gradient, values = jax.tree.map(lambda a: a.reshape(*chains, *a.shape[1:]), flat)
        x, energy, log_jacobian = values
        return Reading(x, energy, log_jacobian, -along(gradient, "rcu,rzu->rcz"))

    # The first turn only reads, so that the energy is compiled once.
    def turn(k: Array, carry: tuple[Phase, Reading]) -> tuple[Phase, Reading]:
        phase = carry[0]
        drift = (k > 0) * step * phase.momentum
        u = phase.u + along(drift, "rcz,rzu->rcu")
        z = phase.z + drift
        reading = read(u)
        share = 1 - ((k == 0) + 0.0 + (k == count)) / 2
        return Phase(u, z, phase.momentum + share * step * (reading.force - pull * z)), reading

    points = jnp.zeros((*chains, objective.geometry.size))
    blank = Reading(points, jnp.zeros(chains), jnp.zeros(chains), jnp.zeros_like(start.u))
    return jax.lax.fori_loop(0, count + 1, turn, (start, blank))


def leap(objective: Objective, strides: Array, angles: Array, leaps: Leaps, u: Array) -> Array:
    """Metropolis steps by fixed strides in the free chart, among which each has its opposite."""
    chart = objective.geometry.charts().free
    pull, beta = leaps.pull[:, None], leaps.beta[:, None]

    def height(u: Array) -> Array:
        offset = u - leaps.centre[:, None]
        offset -= 2 * jnp.pi * angles * jnp.round(offset / (2 * jnp.pi))
        z = offset * leaps.inverse[:, None] if leaps.inverse.ndim == 2 else offset @ leaps.inverse
        energy, log_jacobian = (
            jax.vmap(part)(u.reshape(-1, u.shape[-1])).reshape(u.shape[:2])
            for part in (lambda u: objective.energy(chart.point(u)), chart.log_volume)
        )
        return pull * jnp.sum(z**2, axis=-1) / 2 + beta * energy - (1 - pull) * log_jacobian

    # The first turn stays where it is, so that the energy is compiled once.
    def turn(k: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        u, before = carry
        trial = u + (k > 0) * strides[leaps.choices[..., k]]
        after = height(trial)
        taken = after - before < leaps.margins[..., k]
        return jnp.where(taken[..., None], trial, u), jnp.where(taken, after, before)

    start = (u, jnp.full(u.shape[:2], jnp.inf))
    return jax.lax.fori_loop(0, leaps.choices.shape[-1], turn, start)[0]


def own_steps(
    objective: Objective, which: Array, seeds: Array, beta: Array, x: Array, energy: Array
) -> tuple[Array, Array]:
    """Metropolis steps by one of the problem's proposals. Returns the points and their energies."""
    count = len(objective.hooks.proposals)
    moves = [jax.vmap(partial(objective.propose, k)) for k in range(count)]
    keys = make_key(seeds)

    def step(k: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        x, energy = carry
        own, dice = jax.vmap(lambda key: jax.random.split(jax.random.fold_in(key, k)), 0, 1)(keys)
        y, log_ratio = jax.lax.switch(which, moves, own, x)
        after = jax.vmap(objective.energy)(y)
        taken = jnp.log(jax.vmap(jax.random.uniform)(dice)) < beta * (energy - after) + log_ratio
        taken &= jax.vmap(objective.geometry.contains)(y) & jnp.isfinite(after)
        return jnp.where(taken[:, None], y, x), jnp.where(taken, after, energy)

    return jax.lax.fori_loop(0, OWN_STEPS, step, (x, energy))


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
