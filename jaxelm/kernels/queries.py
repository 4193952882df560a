"""All that a step may ask of the user's functions. A query is answered for rows of flat points."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxelm.compat.sharing import sharing_work
from jaxelm.kernels.objective import Objective
from jaxelm.kernels.randomness import make_key

NUMBER, POINT = "number", "point"


class Query(NamedTuple):
    """A function of the objective and of some columns."""

    answer: Callable[..., tuple[Array, ...]]
    columns: tuple[str, ...]
    """What it returns for each row."""
    work: float
    """For each row, in gradients."""

    @property
    def evaluations(self) -> int:
        """The most calls of the energy for each row. A product may take differences."""
        return math.ceil(self.work)


def values(objective: Objective, x: Array) -> tuple[Array]:
    """Energies, as the user's function returns them."""
    return (jax.vmap(objective.raw_energy)(x),)


def slopes(objective: Objective, x: Array) -> tuple[Array, Array]:
    """With their gradients."""
    return objective.slopes(x)


def products(objective: Objective, x: Array, v: Array) -> tuple[Array, Array, Array]:
    """And with the Hessian times `v`, which must be short: where JAX gives no second derivative,
    it is the step of a difference of gradients."""
    if objective.hooks.twice_differentiable:
        (energy, gradient), (_, image) = jax.jvp(objective.slopes, (x,), (v,))
        return energy, gradient, image
    energies, gradients = objective.slopes(jnp.concatenate([x, x + v, x - v]))
    gradient, ahead, behind = jnp.split(gradients, 3)
    return energies[: len(x)], gradient, (ahead - behind) / 2


def improvements(objective: Objective, x: Array) -> tuple[Array, Array]:
    """Energies, and where one step of the problem's own descent leads."""
    return jax.vmap(partial(sharing_work, lambda x: (objective.energy(x), objective.improve(x))))(x)


def slopes_in_float32(objective: Objective, x: Array) -> tuple[Array, Array]:
    """As `slopes`."""
    return slopes(objective.in_float32(), x)


def improvements_in_float32(objective: Objective, x: Array) -> tuple[Array, Array]:
    """As `improvements`."""
    return improvements(objective.in_float32(), x)


def moves(objective: Objective, which: Array, seeds: Array, x: Array) -> tuple[Array, Array]:
    """Draws from one of the problem's proposals, the same in all rows; and their log ratios."""
    count = len(objective.hooks.proposals)
    each: list[Any] = [jax.vmap(partial(objective.propose, k)) for k in range(count)]
    return jax.lax.switch(which[0], each, make_key(seeds), x)


def proposals(objective: Objective, which: Array, seeds: Array, x: Array) -> tuple[Array, ...]:
    """With their energies."""
    y, log_ratio = moves(objective, which, seeds, x)
    return y, log_ratio, *values(objective, y)


def starts(objective: Objective, seeds: Array) -> tuple[Array]:
    """Draws from the problem's own starting points."""
    return (jax.vmap(objective.start)(make_key(seeds)),)


VALUES = Query(values, (NUMBER,), 0.5)
SLOPES = Query(slopes, (NUMBER, POINT), 1)
PRODUCTS = Query(products, (NUMBER, POINT, POINT), 3)
IMPROVEMENTS = Query(improvements, (NUMBER, POINT), 1)
MOVES = Query(moves, (POINT, NUMBER), 0)
PROPOSALS = Query(proposals, (POINT, NUMBER, NUMBER), 1.5)
STARTS = Query(starts, (POINT,), 0)
IN_FLOAT32 = {
    SLOPES: SLOPES._replace(answer=slopes_in_float32),
    IMPROVEMENTS: IMPROVEMENTS._replace(answer=improvements_in_float32),
}
