"""Declare the translations of particles in a periodic box, if the problem has not.

Otherwise each minimum would be a flat bottom, and a search for a saddle would follow that.
"""

import dataclasses
from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxelm.engine.runtime.budget import Budget
from jaxelm.engine.runtime.program import Program
from jaxelm.problem import Problem
from jaxelm.spaces import Torus

_SHAKE, _TRIES = 0.01, 3
"""As a share of the periods; and the translations of the shaken point that are tried."""
_LEVEL = 1e-6
"""What those may change the energy by, as a share of what shaking does."""


def declared(problem: Problem, x: np.ndarray, budget: Budget) -> Problem:
    """With them as its symmetry, if the energy near a point is blind to them."""
    space = problem.space
    if not isinstance(space, Torus) or problem.symmetry or len(space.shape) > 2:
        return problem
    periods, rng = space.high - space.low, np.random.default_rng(0)
    if len(space.shape) == 0 or len(periods) < 2 or np.ptp(periods, axis=0).any():
        return problem
    shaken = x.reshape(space.shape) + _SHAKE * periods * rng.normal(size=space.shape)
    moved = shaken + periods * rng.random((_TRIES, 1, *space.shape[1:]))
    points = np.vstack([x, shaken.ravel(), moved.reshape(_TRIES, -1)])
    first, level, *others = Program(problem, budget).evaluate(points)
    if not (
        np.isfinite(level)
        and np.abs(np.subtract(others, level)).max() < _LEVEL * abs(level - first)
    ):
        return problem
    radii = periods[0] / (2 * np.pi)
    return dataclasses.replace(
        problem,
        symmetry=partial(_nearest, radii),
        invariants=partial(_relative, radii),
        zero_modes=_zero_modes,
    )


def _nearest(radii: np.ndarray, x: Array, reference: Array, *_: Any) -> Array:
    offsets = x - reference
    offsets -= radii * jnp.angle(jnp.exp(1j * offsets / radii).sum(axis=0))
    offsets -= 2 * np.pi * radii * jnp.round(offsets / (2 * np.pi * radii))
    return reference + offsets - offsets.mean(axis=0)


def _relative(radii: np.ndarray, x: Array, *_: Any) -> Array:
    angles = (x - jnp.roll(x, 1, axis=0)) / radii
    return jnp.stack([jnp.sin(angles), jnp.cos(angles)]) * radii


def _zero_modes(x: Array, *_: Any) -> Array:
    return jnp.eye(x[0].size).reshape(-1, 1, *x.shape[1:]) + 0 * x
