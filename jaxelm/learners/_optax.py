"""Any optax optimiser on any continuous problem."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxelm.arguments import whole_number
from jaxelm.engine.session import Session
from jaxelm.kernels.objective import Objective
from jaxelm.kernels.randomness import make_key
from jaxelm.learners._runs import given, run, seeds_of
from jaxelm.problem import Problem

_DRAWS = 256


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
    taken, and the next is halved.

    Args:
        problem: on a continuous space.
        optimizer: such as `optax.adam(0.01)` or `optax.lbfgs()`.
        runs: how many runs, from the problem's `starts` function or else from uniform points.
        seed: of the starts and the minibatches.
        starts: a batch of points to start from instead, one run each.
        steps: updates per run.
        minibatch: `minibatch(key, data)` returns the data for one step's gradient.
    """
    import optax  # Slow to import.

    if not isinstance(optimizer, optax.GradientTransformation):
        raise TypeError(f"optimizer must be like optax.adam(0.01), got {optimizer!r:.60}.")
    optimizer, limit = optax.with_extra_args_support(optimizer), whole_number(steps, "steps", 0)
    with jax.enable_x64(True):
        session = Session(problem)
        if session.geometry.discrete:
            raise ValueError("optimize needs gradients, so a continuous space. Use jaxelm.descend.")
        x = _draw(session, seeds_of(runs, seed)) if starts is None else given(session, starts)

        def train(objective: Objective, free: Array | None, x: Array, seeds: Array) -> Array:
            def one(x: Array, key: Array) -> Array:
                return _train(objective, optimizer, minibatch, free, limit, x, key)

            return jax.vmap(one)(x, make_key(seeds))

        seeds = seeds_of(len(x) + 1, seed + 1)[: len(x)]
        return session.geometry.unravel(run(session, train, x, seeds, shared=(_free(session),)))


def _draw(session: Session, seeds: np.ndarray) -> np.ndarray:
    """Starts of finite energy."""
    rng, x = np.random.default_rng(seeds[0]), session.reference[None][:0]
    for _ in range(_DRAWS):
        new = session.draw(rng, len(seeds))[1]
        x = np.concatenate([x, new[np.isfinite(session.evaluate(new))]])
        if len(x) >= len(seeds):
            return x[: len(seeds)]
    raise ValueError("The energy is finite at too few random points. Give starts.")


def _free(session: Session) -> np.ndarray | None:
    """A basis of the directions that keep sums and symmetries, where the space has any.

    An optimiser that rescales each coordinate would be swamped by the rest of the gradient.
    """
    if session.geometry.dim == session.geometry.size:
        return None
    chart = session.objective.geometry.charts().sampling
    jacobian = jax.jit(lambda x: jax.jacfwd(chart.point)(chart.coords(x)))(session.reference)
    return np.linalg.qr(np.asarray(jacobian))[0]


def _train(
    objective: Objective,
    optimizer: Any,
    minibatch: Callable[[Array, Any], Any] | None,
    free: Array | None,
    steps: int,
    x: Array,
    key: Array,
) -> Array:
    geometry = objective.geometry

    def step(i: Array, carry: tuple[Array, Any, Array]) -> tuple[Array, Any, Array]:
        x, state, stride = carry
        energy: Callable[[Array], Array] = objective.raw_energy
        if minibatch is not None:
            part = minibatch(jax.random.fold_in(key, i), objective.data)
            energy = partial(objective.energy_on, part)
        value, gradient = jax.value_and_grad(energy)(x)
        gradient = jnp.where(jnp.isfinite(gradient), gradient, 0)
        gradient = geometry.unravel(gradient if free is None else free @ (gradient @ free))
        update, state = optimizer.update(
            gradient,
            state,
            geometry.unravel(x),
            value=value,
            grad=gradient,
            value_fn=lambda point: energy(geometry.ravel(point)),
        )
        y = geometry.project(x + stride * geometry.ravel(update))
        fine = jnp.isfinite(energy(y))
        return jnp.where(fine, y, x), state, jnp.where(fine, 1.0, stride / 2)

    return jax.lax.fori_loop(0, steps, step, (x, optimizer.init(geometry.unravel(x)), 1.0))[0]
