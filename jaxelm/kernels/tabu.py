"""Tabu search (Glover, 1989) below a ceiling, which may be drawn towards a goal.

Each step makes the best move that does not touch a recently changed coordinate. So a search climbs
out of every minimum by a low way, and its steps make a path between the minima it meets. A move
to below all of the search's earlier states is never tabu, since a descent may have to change one
coordinate again and again.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxelm.compat.fences import Fence
from jaxelm.kernels import positions
from jaxelm.kernels.objective import Objective
from jaxelm.kernels.positions import Position
from jaxelm.kernels.randomness import make_key
from jaxelm.spaces.geometry import Geometry

_STEPS = (32, 128)
"""Limits on the steps of a search. Between them, there is one for each coordinate."""
_LAST_RESORT = 1e100
"""The score of a tabu move, for each step that it has yet to wait."""


class Plans(NamedTuple):
    """What each search is to do."""

    x: Array
    goal: Array
    pull: Array
    """The energy that agreeing with the goal at one site is worth. At the goal it turns back."""
    noise: Array
    """Each move has a random bias of up to this energy, for the whole search."""
    tenure: Array
    """About how many steps a changed coordinate stays tabu."""
    ceiling: Array
    seed: Array


class Steps(NamedTuple):
    """For each search and step: the state, and the move out of it or else -1."""

    x: Array
    energy: Array
    resting: Array
    """Whether no neighbour is lower."""
    move: Array


def length(geometry: Geometry) -> int:
    """The steps of a search."""
    return min(max(geometry.size, _STEPS[0]), _STEPS[1])


def search(objective: Objective, tolerance: Array, plans: Plans) -> Steps:
    """Make a batch of searches."""
    return jax.vmap(partial(_search, objective, tolerance))(plans)


def _search(objective: Objective, tolerance: Array, plan: Plans) -> Steps:
    geometry, once = objective.geometry, Fence(tolerance)
    count = length(geometry)
    keys = jax.random.split(make_key(plan.seed))
    bias = once(plan.noise * jax.random.uniform(keys[0], (len(geometry.lattice.sites),)))
    tenures = 2 + (plan.tenure * (0.5 + jax.random.uniform(keys[1], (count,)))).astype(jnp.int32)

    def step(
        carry: tuple[Position, Array, Array, Array], tenure: Array
    ) -> tuple[tuple[Position, Array, Array, Array], Steps]:
        here, waits, goal, lowest = carry
        energy = once(positions.energy(objective, here))
        values = once(positions.changes(objective, here, energy))

        wait, progress = _by_move(geometry, here.x, waits, goal)
        lowest = jnp.minimum(lowest, energy)
        tabu = (wait > 0) & (energy + values >= lowest - 2 * tolerance)
        scores = jnp.where(tabu, _LAST_RESORT * wait, values + bias - plan.pull * progress)
        scores = jnp.where(energy + values < plan.ceiling, scores, jnp.inf)
        best = scores.min()
        move = positions.first(scores <= best)
        there = positions.moved(objective, here, move, best < jnp.inf)
        waits = jnp.where(there.x != here.x, tenure, waits) - 1
        arrived = jnp.all(there.x == goal)
        goal = jnp.where(arrived, plan.x + plan.goal - goal, goal)
        resting = values.min() >= -2 * tolerance
        made = jnp.where(best < jnp.inf, move, -1)
        return (there, waits, goal, lowest), Steps(here.x, energy, resting, made)

    waits = jnp.zeros(geometry.size, jnp.int32)
    first = (positions.at(objective, plan.x), waits, plan.goal, jnp.full_like(tolerance, jnp.inf))
    return jax.lax.scan(step, first, tenures)[1]


def _by_move(geometry: Geometry, x: Array, waits: Array, goal: Array) -> tuple[Array, Array]:
    """For each move: how long it stays tabu, and whether it leads to the goal (1) or away (-1)."""
    if geometry.flips:
        return waits, jnp.where(x == goal, -1.0, 1.0)
    sites = geometry.lattice.sites
    old, wanted = x[sites], goal[sites]
    new = geometry.lattice.written(old)
    return waits[sites].max(axis=1), jnp.mean(1.0 * (new == wanted) - (old == wanted), axis=1)
