"""The small kernels. Each maps one function over a batch."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array

from jaxelm.kernels import positions
from jaxelm.kernels.objective import Objective
from jaxelm.kernels.randomness import make_key

_SLACK = 1e-7
"""How far outside its space, in the space's units, a user's point may lie."""


def evaluate(objective: Objective, x: Array) -> Array:
    """Energies, as the user's function returns them."""
    return jax.vmap(objective.raw_energy)(x)


def slopes_along_modes(objective: Objective, x: Array) -> tuple[Array, Array]:
    """The energy's slope along each zero mode, and its steepest slope; in the space's units."""
    unit = objective.geometry.unit
    gradient = jax.vmap(jax.grad(objective.raw_energy))(x) * unit
    modes = jax.vmap(objective.zero_modes)(x) / unit
    slopes = jnp.sum(modes * gradient[:, None], axis=-1) / (
        jnp.linalg.norm(modes, axis=-1) + 1e-300
    )
    return slopes, jnp.linalg.norm(gradient, axis=-1)


def improve(objective: Objective, x: Array) -> Array:
    """One step of the problem's own descent."""
    return jax.vmap(objective.improve)(x)


def confine(objective: Objective, x: Array) -> tuple[Array, Array]:
    """Whether each point lies in the space, and the nearest point that does."""
    geometry = objective.geometry
    inside = jax.vmap(lambda x: geometry.admits(x, _SLACK))(x)
    return inside, geometry.stored(jax.vmap(geometry.project)(x))


def align(objective: Objective, x: Array, reference: Array) -> Array:
    """The image of each point nearest to its reference."""
    return jax.vmap(objective.align)(x, reference)


def fingerprint(objective: Objective, x: Array) -> Array:
    """Features that equivalent points share."""
    return jax.vmap(objective.fingerprint)(x)


def draw(objective: Objective, seeds: Array) -> tuple[Array, Array]:
    """For each seed, a uniform point and one of the problem's starting points."""
    keys = make_key(seeds)
    return jax.vmap(objective.geometry.sample)(keys), jax.vmap(objective.start)(keys)


def propose(objective: Objective, seeds: Array, x: Array) -> Array:
    """For each point, a draw from each of the problem's own proposals."""
    moves = (partial(objective.propose, index) for index in range(len(objective.hooks.proposals)))
    return jnp.stack([jax.vmap(move)(make_key(seeds), x)[0] for move in moves], axis=1)


def place(objective: Objective, u: Array) -> Array:
    """Points from their coordinates in the smooth chart."""
    return jax.vmap(objective.geometry.charts().smooth.point)(u)


def coordinates(objective: Objective, x: Array) -> tuple[Array, ...]:
    """Coordinates in the smooth chart, the sampling chart and the chart of the flow."""
    charts = objective.geometry.charts()
    return tuple(jax.vmap(c.coords)(x) for c in (charts.smooth, charts.sampling, charts.flow))


def free_coordinates(objective: Objective, x: Array, reference: Array) -> Array:
    """Coordinates in the free chart, of the image of each point nearest to its reference."""
    return jax.vmap(objective.geometry.charts().free.coords)(align(objective, x, reference))


def changes(objective: Objective, x: Array) -> tuple[Array, Array]:
    """Discrete states' energies, and what each move does to them."""

    def around(x: Array) -> tuple[Array, Array]:
        here = positions.at(objective, x)
        energy = positions.energy(objective, here)
        return energy, positions.changes(objective, here, energy)

    return jax.vmap(around)(x)


def excursions(objective: Objective, seeds: Array, x: Array) -> Array:
    """For each state, the waypoints of one of the problem's excursions."""
    return jax.vmap(objective.excursion)(make_key(seeds), x)
