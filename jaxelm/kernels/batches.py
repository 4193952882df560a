"""The compiled entry points. Each maps one function over a batch of fixed size."""

from functools import partial

import jax
from jax import Array

from jaxelm.kernels import climbing, descent, neighbours, newton, sliding, wang_landau
from jaxelm.kernels.compiling import kernel
from jaxelm.kernels.descent import Descent, Rule
from jaxelm.kernels.newton import Search, Site
from jaxelm.kernels.objective import Objective
from jaxelm.kernels.randomness import make_key


@kernel
def evaluate(objective: Objective, x: Array) -> Array:
    """Energies, as the user's function returns them."""
    return jax.vmap(objective.raw_energy)(x)


@kernel
def confine(objective: Objective, x: Array) -> tuple[Array, Array]:
    """Whether each point lies in the space, and the nearest point that does."""
    space = objective.space
    return jax.vmap(lambda x: (space._contains(x, 1e-7), space._stored(space._project(x))))(x)


@kernel
def align(objective: Objective, x: Array, reference: Array) -> Array:
    """The image of each point nearest to its reference."""
    return jax.vmap(objective.align)(x, reference)


@kernel
def fingerprint(objective: Objective, x: Array) -> Array:
    """Features that equivalent points share."""
    return jax.vmap(objective.fingerprint)(x)


@kernel
def draw(objective: Objective, seeds: Array) -> tuple[Array, Array]:
    """For each seed, a uniform point and one of the problem's starting points."""
    keys = make_key(seeds)
    return jax.vmap(objective.space._sample)(keys), jax.vmap(objective.start)(keys)


@kernel
def begin(objective: Objective, rule: Rule, x: Array) -> Descent:
    """New descents."""
    return jax.vmap(partial(descent.begin, objective, rule))(x)


@kernel
def advance(
    objective: Objective, rule: Rule, ticks: Array, batch: Descent
) -> tuple[Descent, Array]:
    """Descents after some more steps, and where they stand."""
    batch = descent.advance(objective, rule, batch, ticks)[0]
    return batch, jax.vmap(partial(descent.position, objective))(batch)


@kernel
def newton_step(
    objective: Objective, rule: Rule, climb: Array, batch: Search
) -> tuple[Search, Site]:
    """Searches after one more step."""
    return jax.vmap(partial(newton.step, objective, rule.tolerance, rule.noise, climb))(batch)


@kernel
def approach(objective: Objective, batch: Search) -> tuple[Search, Array, Array]:
    """Searches brought near a saddle."""
    return jax.vmap(partial(climbing.approach, objective))(batch)


@kernel
def place(objective: Objective, u: Array) -> Array:
    """Points from their coordinates in the smooth chart."""
    return jax.vmap(objective.space._charts().smooth.point)(u)


@kernel
def coordinates(objective: Objective, x: Array) -> tuple[Array, Array]:
    """Coordinates in the smooth chart and in the sampling chart."""
    charts = objective.space._charts()
    return jax.vmap(charts.smooth.coords)(x), jax.vmap(charts.sampling.coords)(x)


@kernel
def changes(objective: Objective, x: Array) -> tuple[Array, Array]:
    """Discrete states' energies, and what each move does to them."""
    energy = jax.vmap(objective.energy)(x)
    return energy, jax.vmap(partial(neighbours.changes, objective))(x, energy)


slide = kernel(sliding.slide)
run_chains = kernel(wang_landau.run)
