"""Any optax optimiser on any continuous problem."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxelm.arguments import whole_number
from jaxelm.engine.session import Session, in_64_bits
from jaxelm.kernels.objective import Objective
from jaxelm.kernels.randomness import make_key
from jaxelm.learners._optimizer import Optimizer, Params
from jaxelm.learners._runs import given, run, seeds_of
from jaxelm.problem import Problem
from jaxelm.spaces.geometry import Geometry

_DRAWS = 256
_TRIAL, _ROUNDING = 1e-7, 1e-14
"""In the space's units: a step that tests for bounds, and what projection does to inner points."""


def optimize(
    problem: Problem,
    optimizer: Any,
    *,
    runs: int = 200,
    seed: int = 0,
    starts: Any = None,
    steps: int = 1000,
    minibatch: Callable[[Array, Any], Any] | None = None,
) -> Any:
    """Run an optax optimiser on the point's own pytree, and return where each run ends.

    Every step is projected onto the space. One that would reach a non-finite energy is not
    taken, and the next is halved. A line search follows the bounds that it meets. The result is
    what optax says to use: the slow parameters of `lookahead`, the evaluation parameters of a
    schedule-free optimiser, and for `sam` those of its last whole update.

    Args:
        problem: on a continuous space.
        optimizer: such as `optax.adam(0.01)` or `optax.lbfgs()`.
        runs: how many runs, from the problem's `starts` function or else from uniform points.
        seed: of the starts, the minibatches and an optimiser's own noise, which differs by run.
        starts: a batch of points to start from instead, one run each.
        steps: updates per run.
        minibatch: `minibatch(key, data)` returns the data for one step's gradient.
    """
    limit = whole_number(steps, "steps", 0)
    with in_64_bits():
        session = Session(problem)
        if session.geometry.discrete:
            raise ValueError("optimize needs gradients, so a continuous space. Use jaxelm.descend.")
        optimizer = Optimizer(optimizer, session.geometry.directions(session.reference))
        x = _draw(session, seeds_of(runs, seed)) if starts is None else given(session, starts)

        def train(objective: Objective, free: Array | None, x: Array, seeds: Array) -> Array:
            def one(x: Array, key: Array) -> Array:
                return _train(objective, optimizer, minibatch, free, limit, x, key)

            return jax.vmap(one)(x, make_key(seeds))

        seeds = seeds_of(len(x) + 1, seed + 1)[: len(x)]
        # An optimiser that rescales each coordinate would be swamped by the rest of the gradient.
        free = session.span()
        return session.geometry.unravel(run(session, train, x, seeds, shared=(free,)))


def _draw(session: Session, seeds: np.ndarray) -> np.ndarray:
    """Starts of finite energy."""
    rng, x = np.random.default_rng(seeds[0]), session.reference[None][:0]
    for _ in range(_DRAWS):
        new = session.draw(rng, len(seeds))[1]
        x = np.concatenate([x, new[np.isfinite(session.evaluate(new))]])
        if len(x) >= len(seeds):
            return x[: len(seeds)]
    raise ValueError("The energy is finite at too few random points. Give starts.")


class _Run(NamedTuple):
    params: Params
    state: Any
    stride: Array
    """The share of the next update that is taken."""
    blocked: Array
    """The coordinates in which a bound held the last step back."""


def _train(
    objective: Objective,
    optimizer: Optimizer,
    minibatch: Callable[[Array, Any], Any] | None,
    free: Array | None,
    steps: int,
    x: Array,
    key: Array,
) -> Array:
    geometry = objective.geometry
    number = jax.random.bits(key, dtype=jnp.uint32)

    def projected(point: Params) -> Params:
        return geometry.directions(geometry.project(_flat(point)))

    def step(i: Array, run: _Run) -> _Run:
        energy: Callable[[Array], Array] = objective.raw_energy
        if minibatch is not None:
            part = minibatch(jax.random.fold_in(key, i), objective.data)
            energy = partial(objective.energy_on, part)

        def loss(point: Params) -> Array:
            return energy(_flat(point))

        x, state, blocked = _flat(optimizer.moving(run.params)), run.state, run.blocked
        value, gradient = jax.value_and_grad(energy)(x)
        gradient = jnp.where(jnp.isfinite(gradient), gradient, 0)
        gradient = gradient if free is None else free @ (gradient @ free)
        if optimizer.searches:
            # What it has learnt of the curvature holds only while the same bounds are met.
            gradient, blocked = _along_bounds(geometry, x, gradient)
            fresh = _like(optimizer.init(run.params, number), state)
            state = _chosen(jnp.any(blocked != run.blocked), fresh, state)
        update, state = optimizer.update(
            geometry.directions(gradient),
            state,
            run.params,
            value,
            loss,
            lambda p: loss(projected(p)),
        )
        moved = jax.tree.map(lambda a, change: a + run.stride * change, run.params, update)
        moved = optimizer.each(projected, moved)
        fine = jnp.isfinite(loss(optimizer.moving(moved)))
        return _Run(
            _chosen(fine, moved, run.params), state, jnp.where(fine, 1.0, run.stride / 2), blocked
        )

    params = optimizer.begin(geometry.directions(x))
    run = _Run(params, optimizer.init(params, number), jnp.ones(()), jnp.zeros(x.shape, bool))
    # Some first states are in float32, and widen in their first update.
    run = _like(run, jax.eval_shape(step, 0, run))
    run = jax.lax.fori_loop(0, steps, step, run)
    return geometry.project(_flat(optimizer.result(run.params, run.state)))


def _along_bounds(geometry: Geometry, x: Array, gradient: Array) -> tuple[Array, Array]:
    """The gradient without what pushes through a bound, and the coordinates that this changes."""
    time = _TRIAL / (geometry.length(gradient) + 1e-100)
    trial = x - time * gradient
    held = geometry.project(trial) - trial
    blocked = jnp.abs(held) > _ROUNDING * geometry.unit
    return gradient - jnp.where(blocked, held / time, 0), blocked


def _flat(point: Params) -> Array:
    return jnp.concatenate([leaf.ravel() for leaf in jax.tree.leaves(point)])


def _chosen(first: Array, a: Any, b: Any) -> Any:
    return jax.tree.map(lambda a, b: jax.lax.select(first, a, b), a, b)


def _like(tree: Any, other: Any) -> Any:
    """With the types of another's leaves."""
    return jax.tree.map(lambda leaf, like: jnp.asarray(leaf).astype(like.dtype), tree, other)
