"""k-means, EM and two-round EM."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxelm.arguments import whole_number
from jaxelm.engine.session import Kernel, in_64_bits
from jaxelm.kernels.objective import Objective
from jaxelm.kernels.randomness import make_key
from jaxelm.learners._families import Family, family_of, mixture_session
from jaxelm.learners._runs import given, run, seeds_of
from jaxelm.problem import Problem

_SETTLED = 1e-12
"""EM stops once a round lowers the energy by less than this for each observation."""


def k_means(
    problem: Problem, *, runs: int = 200, seed: int = 0, starts: Any = None, steps: int = 300
) -> Any:
    """Lloyd's algorithm on a mixture problem, with Euclidean distance in the data's units.

    A result has the centres as its means, and the weights and covariances of its clusters under
    the problem's prior. A Bernoulli template is its cluster's majority vote.

    Args:
        problem: from `models.gaussian_mixture` or `models.bernoulli_mixture`.
        runs: how many runs, each from different observations drawn at random.
        seed: of those draws.
        starts: a batch of points whose centres to start from instead, one run each.
        steps: the most iterations of a run.
    """
    return _iterate(problem, _lloyd, runs, seed, starts, steps)


def em(
    problem: Problem, *, runs: int = 200, seed: int = 0, starts: Any = None, steps: int = 2000
) -> Any:
    """EM on a mixture problem's own energy, prior included. The arguments are as for `k_means`."""
    return _iterate(problem, _em, runs, seed, starts, steps)


def two_round_em(
    problem: Problem, *, runs: int = 200, seed: int = 0, centers: int | None = None
) -> Any:
    """Dasgupta and Schulman's two rounds of EM, on a mixture problem.

    The first round has more `centers` than the K components, by default 4 K ln K. Those lighter
    than a quarter of the average are dropped, and K are kept by farthest-first for the second.
    """
    with in_64_bits():
        session = mixture_session(problem)
        count, rows = family_of(session.objective).allowed.shape
        usual = max(2 * count, math.ceil(4 * count * math.log(count)))
        surplus = usual if centers is None else whole_number(centers, "centers", count)
        places = np.arange(max(min(surplus, rows), count))
        x = run(session, _two_rounds, seeds_of(runs, seed), shared=(places,))
    return session.geometry.unravel(x)


def _iterate(
    problem: Problem, learner: Kernel, runs: int, seed: int, starts: Any, steps: int
) -> Any:
    limit = np.int64(whole_number(steps, "steps", 0))
    with in_64_bits():
        session = mixture_session(problem)
        x = run(session, _forgy, seeds_of(runs, seed)) if starts is None else given(session, starts)
        return session.geometry.unravel(run(session, learner, x, shared=(limit,)))


def _observations(family: Family, key: Array, places: Any) -> Array:
    """Different observations, as far as there are enough."""
    order = jnp.argsort(jax.random.uniform(key, (len(family.observations),)))
    return family.observations[order[places % len(order)]]


def _forgy(objective: Objective, seeds: Array) -> Array:
    family = family_of(objective)

    def one(key: Array) -> Array:
        centers = _observations(family, key, np.arange(len(family.allowed)))
        return family.around(centers[family.order(centers)])

    return jax.vmap(one)(make_key(seeds))


def _means(family: Family, shares: Array, old: Array) -> Array:
    """The centres of some shares. An empty cluster keeps its old one."""
    sizes = shares.sum(axis=1, keepdims=True)
    return jnp.where(sizes > 0, shares @ family.observations / jnp.maximum(sizes, 1e-300), old)


def _lloyd(objective: Objective, limit: Array, x: Array) -> Array:
    family = family_of(objective)

    def step(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        centers = _means(family, family.nearest(carry[0]), carry[0])
        return centers, jnp.any(centers != carry[0]), carry[2] + 1

    def one(x: Array) -> Array:
        first = (family.centers(x), jnp.array(True), jnp.zeros((), int))
        centers = jax.lax.while_loop(lambda c: c[1] & (c[2] < limit), step, first)[0]
        return family.fit(family.nearest(centers), centers)

    return jax.vmap(one)(x)


def _em(objective: Objective, limit: Array, x: Array) -> Array:
    family = family_of(objective)

    def step(carry: Any) -> Any:
        x, before, _, count = carry
        energy = objective.energy(x)
        going = ~(before - energy <= _SETTLED * len(family.observations))
        return jnp.where(going, family.em_step(x), x), energy, going, count + 1

    def one(x: Array) -> Array:
        first = (x, jnp.array(jnp.inf, float), jnp.array(True), jnp.zeros((), int))
        return jax.lax.while_loop(lambda c: c[2] & (c[3] < limit), step, first)[0]

    return jax.vmap(one)(x)


def _two_rounds(objective: Objective, places: Array, seeds: Array) -> Array:
    family = family_of(objective)
    dim, spread = family.observations.shape[1], family.observations.var(axis=0).sum() + 1e-300

    def gaps(centers: Array) -> Array:
        centers = centers - centers.mean(axis=0)
        norms = jnp.sum(centers**2, axis=1)
        return jnp.maximum(norms[:, None] + norms - 2 * centers @ centers.T, 0)

    def one(key: Array) -> Array:
        centers = _observations(family, key, places)
        apart = gaps(centers)
        variances = jnp.where(apart > 1e-12 * spread, apart, 4 * spread).min(axis=1) / (2 * dim)
        shares = jax.nn.softmax(family.log_fits(centers, variances), axis=0)
        centers, weights = _means(family, shares, centers), shares.mean(axis=1)

        widths = family.widths(variances)
        apart = jnp.sqrt(gaps(centers)) / (widths[:, None] + widths)
        # A starved centre is taken only when no other is left.
        apart *= jnp.where(weights >= 0.25 / len(weights), 1, 1e-9)

        def keep(carry: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], Array]:
            nearest = jnp.minimum(carry[0], apart[carry[1]])
            return (nearest, jnp.argmax(nearest)), carry[1]

        first = (jnp.full(len(weights), jnp.inf), jnp.argmax(weights))
        kept = jax.lax.scan(keep, first, length=len(family.allowed))[1]
        kept = kept[family.order(centers[kept])]
        fits = jnp.where(family.allowed, family.log_fits(centers[kept], variances[kept]), -jnp.inf)
        return family.fit(jax.nn.softmax(fits, axis=0))

    return jax.vmap(one)(make_key(seeds))
