"""Swendsen-Wang cuts over the labellings of a mixture's observations (thesis section 3.3.4.2)."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.spatial import cKDTree

from jaxelm.arguments import whole_number
from jaxelm.engine.session import in_64_bits
from jaxelm.kernels.objective import Objective
from jaxelm.kernels.randomness import make_key
from jaxelm.learners._families import family_of, mixture_session
from jaxelm.learners._runs import run, seeds_of
from jaxelm.problem import Problem

_DEGREE = 6


class _Graph(NamedTuple):
    """Each observation's edges. An unused place leads to the observation itself."""

    neighbours: Any
    edges: Any
    """A number that both ends of an edge share."""
    strain: Any
    """The length to the power 1.5."""
    log_scales: Any
    """The range of the strain at which an edge is sure to be cut."""


def swendsen_wang(
    problem: Problem,
    *,
    runs: int = 200,
    seed: int = 0,
    betas: Sequence[float] = (0.5, 0.8, 1.3, 2.5, 5.0, 9.0),
    steps: int | None = None,
    joint: bool = True,
) -> Any:
    """Anneal the labels of a mixture's observations by relabelling whole clusters at once.

    A labelling stands for the mixture that one M-step fits to it, and has probability in
    proportion to `exp(-beta E)` of that mixture. The result is the last labelling's mixture.

    Near observations are joined by edges. A step cuts each edge with chance `(length / M)^1.5`
    and relabels one of the clusters that are left. `M` is drawn anew for each step, from a short
    edge up to the data's width, so that clusters range from one observation to a whole component.

    Args:
        problem: from `models.gaussian_mixture` or `models.bernoulli_mixture`.
        runs: how many runs, each from a random labelling.
        seed: of the runs.
        betas: the inverse temperatures, in turn.
        steps: relabellings at each; by default four times the number of observations.
        joint: whether `E` is the energy with every observation labelled so. If not, it is the
            problem's own, as in the thesis. That favours random labellings, which are many and
            all fit about as well as a single component, so it needs several times the steps.
    """
    schedule = np.array(betas, float).ravel()
    if not len(schedule) or not np.all((schedule >= 0) & (schedule < np.inf)):
        raise ValueError(f"betas must be one or more finite numbers, none negative; got {betas}.")
    with in_64_bits():
        session = mixture_session(problem)
        observations = problem.data["observations"]
        steps = 4 * len(observations) if steps is None else whole_number(steps, "steps")
        shared = (_graph(observations), schedule, np.int64(steps))
        return session.geometry.unravel(
            run(
                session,
                _anneal_jointly if joint else _anneal_marginally,
                seeds_of(runs, seed),
                shared=shared,
            )
        )


def _graph(observations: np.ndarray) -> _Graph:
    """The shortest edges that leave no observation with more than `_DEGREE`."""
    count = len(observations)
    ranks = list(range(1, min(4 * _DEGREE, count) + 1))
    lengths, others = cKDTree(observations).query(observations, ranks)
    neighbours, used = np.tile(np.arange(count)[:, None], _DEGREE), np.zeros(count, int)
    edges, strain = np.zeros((count, _DEGREE), int), np.full((count, _DEGREE), np.inf)
    for place in np.argsort(lengths, axis=None, kind="stable"):
        a, b = place // len(ranks), others.flat[place]
        if a != b and max(used[a], used[b]) < _DEGREE and b not in neighbours[a]:
            ends = ([a, b], used[[a, b]])
            neighbours[ends], edges[ends] = [b, a], a * _DEGREE + used[a]
            strain[ends] = lengths.flat[place] ** 1.5
            used[[a, b]] += 1
    width = 2 * np.linalg.norm(observations - observations.mean(axis=0), axis=1).max() or 1.0
    real = strain[(strain > 0) & (strain < np.inf)]
    short = np.quantile(real, 0.25) if len(real) else width**1.5
    # An edge between equal observations must be possible to cut too.
    return _Graph(neighbours, edges, np.maximum(strain, short / 4), np.log([short, width**1.5]))


def _anneal(
    joint: bool, objective: Objective, graph: _Graph, betas: Array, steps: Array, seeds: Array
) -> Array:
    family = family_of(objective)
    count, rows = family.allowed.shape

    def relabel(key: Array, beta: Array, labels: Array) -> Array:
        keys = jax.random.split(key, 3)
        dice = jax.random.uniform(keys[0], (2,))
        low, high = graph.log_scales
        log_scale = low + dice[0] ** 2 * (high - low)
        cut = graph.strain * jnp.exp(-log_scale)
        beside = labels[graph.neighbours]
        draws = jax.random.uniform(keys[1], (rows * _DEGREE,), jnp.float32)[graph.edges]
        on = (beside == labels[:, None]) & (draws >= cut)

        def grow(carry: tuple[Array, Array]) -> tuple[Array, Array]:
            inside = carry[0] | jnp.any(on & carry[0][graph.neighbours], axis=1)
            return inside, jnp.any(inside != carry[0])

        origin = np.arange(rows) == (dice[1] * rows).astype(int)
        inside = jax.lax.while_loop(lambda c: c[1], grow, (origin, jnp.array(True)))[0]
        border = inside[:, None] & ~inside[graph.neighbours]
        log_cut = jnp.minimum(jnp.log(graph.strain) - log_scale, 0)

        def log_chance(label: Array) -> Array:
            members = family.members(jnp.where(inside, label, labels))
            energy = (
                family.joint_energy(members) if joint else objective.energy(family.fit(members))
            )
            cuts = jnp.sum(jnp.where(border & (beside == label), log_cut, 0))
            possible = jnp.all(family.allowed[label] | ~inside) & jnp.isfinite(energy)
            return jnp.where(possible, cuts - beta * energy, -jnp.inf)

        label = jax.random.categorical(keys[2], jax.vmap(log_chance)(jnp.arange(count)))
        return jnp.where(inside, label, labels)

    def one(key: Array) -> Array:
        first, key = jax.random.split(key)
        labels = jax.lax.fori_loop(
            0,
            len(betas) * steps,
            lambda i, labels: relabel(jax.random.fold_in(key, i), betas[i // steps], labels),
            jax.random.categorical(first, jnp.where(family.allowed, 0, -jnp.inf), axis=0),
        )
        return family.fit(family.members(labels))

    return jax.vmap(one)(make_key(seeds))


def _anneal_jointly(objective: Objective, *args: Any) -> Array:
    return _anneal(True, objective, *args)


def _anneal_marginally(objective: Objective, *args: Any) -> Array:
    return _anneal(False, objective, *args)
