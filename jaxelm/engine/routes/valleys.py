"""L-BFGS for a batch of points, each free or held in a plane of its own."""

from typing import NamedTuple

import numpy as np

from jaxelm.engine.routes.ground import Ground
from jaxelm.engine.runtime.rows import put, take

_PAIRS = 10
_FIRST_STEP, _LONGEST_STEP, _SHORTEST_STEP = 0.01, 0.15, 1e-12
"""As shares of a problem's length."""
_ARMIJO, _RETREAT = 1e-4, 0.3
_LEAST_COSINE = 1e-10
"""Between a step and its change of gradient, for the pair to count as convex."""
_TRAIL_GROWTH = 1.3
"""A trail keeps a point whenever the steps have grown by this factor."""


class Lowered(NamedTuple):
    """Where each search ended."""

    u: np.ndarray
    energy: np.ndarray
    gradient: np.ndarray
    """The whole of it, also across the plane."""
    converged: np.ndarray


class _State(NamedTuple):
    row: np.ndarray
    u: np.ndarray
    energy: np.ndarray
    gradient: np.ndarray
    normal: np.ndarray
    radius: np.ndarray
    scale: np.ndarray
    """Of the inverse Hessian that L-BFGS begins with; 0 where the ground was last concave."""
    rested: np.ndarray
    """Steps in a row that promised nothing."""


def lowered(
    ground: Ground,
    start: np.ndarray,
    normal: np.ndarray | None,
    length: np.ndarray,
    patience: int,
    reach: float = np.inf,
    trail: list[np.ndarray] | None = None,
) -> Lowered:
    """Go down from each start, at right angles to its unit `normal` if there is one.

    Steps are short beside each one's `length`, and it stops at `reach` times that from its start,
    or after `patience` evaluations. `trail` gets some of the batches on the way.
    """
    count = len(start)
    normal = np.zeros_like(start) if normal is None else normal
    ends = Lowered(start.copy(), *ground.slopes(start), np.zeros(count, bool))
    zeros = np.zeros(count)
    state = _State(np.arange(count), *ends[:3], normal, _FIRST_STEP * length, zeros, zeros)
    state = take(state, np.flatnonzero(np.isfinite(state.energy)))
    pairs: list[tuple[np.ndarray, np.ndarray]] = []
    kept_at = 0.0
    for taken in range(1, patience + 1):
        if not len(state.row):
            break
        state, pair, moved = _step(ground, state, pairs, _LONGEST_STEP * length[state.row])
        pairs = [*pairs[1 - _PAIRS :], pair]
        converged = state.rested >= 2
        put(ends, state.row, Lowered(state.u, state.energy, state.gradient, converged))
        if trail is not None and taken >= _TRAIL_GROWTH * kept_at:
            trail.append(ends.u.copy())
            kept_at = taken
        own = length[state.row]
        going = ~converged & (moved > _SHORTEST_STEP * own)
        going &= np.linalg.norm(state.u - start[state.row], axis=1) < reach * own
        if not going.all():
            state, pairs = take((state, pairs), np.flatnonzero(going))
    return ends


def dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Each row's inner product."""
    return np.einsum("ij,ij->i", a, b)


def across(vectors: np.ndarray, normal: np.ndarray) -> np.ndarray:
    """Each row without its part along a unit vector."""
    return vectors - dot(vectors, normal)[:, None] * normal


def unit(vectors: np.ndarray) -> np.ndarray:
    """Each row with length 1, unless it is zero."""
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-300)


def _step(
    ground: Ground, state: _State, pairs: list[tuple[np.ndarray, np.ndarray]], longest: np.ndarray
) -> tuple[_State, tuple[np.ndarray, np.ndarray], np.ndarray]:
    """The next state; the step and its change of gradient, scaled to unit curvature or zero; and
    the length of the step that was tried."""
    gradient = across(state.gradient, state.normal)
    newton = _two_loop(pairs, state.scale, gradient)
    informed = (state.scale > 0) & (dot(newton, gradient) > 0)
    promise = np.where(informed, dot(newton, gradient) / 2, np.inf)
    way = np.where(informed[:, None], newton, gradient)
    length = np.where(informed, np.minimum(np.linalg.norm(way, axis=1), state.radius), state.radius)
    step = -length[:, None] * unit(way)
    energy, slope = ground.slopes(state.u + step)

    noise = ground.noise(state.energy)
    good = energy <= state.energy + _ARMIJO * dot(gradient, step) + noise
    change = across(slope - state.gradient, state.normal)
    curvature, size = dot(step, change), dot(change, change)
    convex = np.isfinite(energy) & (curvature > _LEAST_COSINE * length * np.sqrt(size))
    learn = convex & (good | (state.scale == 0))
    weight = np.where(learn, 1 / np.sqrt(np.where(learn, curvature, 1)), 0)[:, None]
    scale = np.where(learn, curvature / (size + 1e-300), np.where(good, 0, state.scale))
    grown = np.minimum(np.maximum(state.radius, 2 * length), longest)
    level = np.linalg.norm(gradient, axis=1) * longest <= noise
    new = state._replace(
        u=state.u + good[:, None] * step,
        energy=np.where(good, energy, state.energy),
        gradient=np.where(good[:, None], slope, state.gradient),
        radius=np.where(good, grown, _RETREAT * length),
        scale=scale,
        rested=np.where((promise <= noise) | level, state.rested + 1, 0),
    )
    return new, (weight * step, weight * change), np.where(new.rested > 0, np.inf, length)


def _two_loop(
    pairs: list[tuple[np.ndarray, np.ndarray]], scale: np.ndarray, gradient: np.ndarray
) -> np.ndarray:
    """The product of L-BFGS's inverse Hessian with the gradient."""
    way, shares = gradient.copy(), []
    for step, change in reversed(pairs):
        shares.append(dot(step, way))
        way -= shares[-1][:, None] * change
    way *= scale[:, None]
    for (step, change), share in zip(pairs, reversed(shares), strict=True):
        way += (share - dot(change, way))[:, None] * step
    return way
