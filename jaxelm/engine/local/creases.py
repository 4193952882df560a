"""Follow a valley with a kink along its floor, where gradient and Newton steps both stall.

BFGS with a weak Wolfe line search does that: steps that cross the kink teach it an unbounded
curvature there (Lewis and Overton, "Nonsmooth optimization via quasi-Newton methods", 2013).
"""

from typing import NamedTuple

import numpy as np

from jaxelm.engine.local.interface import Local
from jaxelm.engine.local.stationary import coordinates, place
from jaxelm.engine.runtime.rows import put, take
from jaxelm.kernels import batches
from jaxelm.kernels.flow import RESOLUTION

_NUDGE = 1e-5
"""Zoomed. The method breaks down exactly on a kink, so it begins this far beside the point."""
_ARMIJO, _WOLFE = 1e-4, 0.5
"""The share of the promised fall that a step must deliver, and of the slope that it may keep."""
_EVALUATIONS, _PER_DIMENSION = 400, 60
_PATIENCE, _PATIENCE_PER_DIMENSION = 40, 8
"""Evaluations without a clear fall, after which a search has ended."""


class _Search(NamedTuple):
    u: np.ndarray
    energy: np.ndarray
    gradient: np.ndarray
    inverse: np.ndarray
    """Of the Hessian, as BFGS has learnt it."""
    bracket: np.ndarray
    """Shares of the step: one that is too short, the next to try, and one that is too long."""
    mark: np.ndarray
    idle: np.ndarray
    """With `mark`: the energy after the last clear fall, and the evaluations since."""


def follow(local: Local, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where a search from beside each point ends, and the energy there."""
    program, dim, count = local.program, local.geometry.dim, len(x)
    nudge = _NUDGE * local.rule.zoom
    u = coordinates(program, x) + nudge * np.random.default_rng(0).normal(size=dim)
    energy, gradient = _slope(local, u)
    live = np.flatnonzero(np.isfinite(energy) & gradient.any(axis=1))
    with np.errstate(all="ignore"):  # A search that overflows fails its tests, and ends.
        inverse = np.eye(dim) * (nudge / np.linalg.norm(gradient, axis=1))[:, None, None]
        bracket = np.tile([0, 1, np.inf], (count, 1))
        search = _Search(u, energy, gradient, inverse, bracket, energy.copy(), np.zeros(count))
        for _ in range(_EVALUATIONS + _PER_DIMENSION * dim):
            if not len(live):
                break
            stepped, going = _step(local, take(search, live))
            put(search, live, stepped)
            live = live[going]
    return place(program, search.u), search.energy


def _slope(local: Local, u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    energy, gradient = local.program.map(batches.slope, u, work=1)
    return np.where(np.isfinite(energy), energy, np.inf), np.nan_to_num(
        gradient, posinf=0, neginf=0
    )


def _step(local: Local, old: _Search) -> tuple[_Search, np.ndarray]:
    """One evaluation for each search. Also returns which go on."""
    short, share, long = old.bracket.T
    direction = -np.einsum("nij,nj->ni", old.inverse, old.gradient)
    length = np.linalg.norm(direction, axis=1)
    most = local.rule.cap * local.rule.zoom / length  # So that no step hops a ridge.
    share = np.minimum(share, most)
    move = np.nan_to_num(share[:, None] * direction, posinf=0, neginf=0)
    energy, gradient = _slope(local, old.u + move)

    slope, new_slope = np.sum(old.gradient * move, axis=1), np.sum(gradient * move, axis=1)
    lower = energy < old.energy + _ARMIJO * slope
    taken = lower & ((new_slope > _WOLFE * slope) | (share >= most))
    short = np.where(lower, share, short)
    long = np.where(lower, long, share)
    bracket = np.column_stack(
        [short, np.where(np.isinf(long), 2 * share, (short + long) / 2), long]
    )
    bracket[taken] = 0, 1, np.inf

    inverse = old.inverse.copy()
    rows = np.flatnonzero(taken & (new_slope > slope))
    inverse[rows] = _updated(inverse[rows], move[rows], (gradient - old.gradient)[rows])
    fell = taken & (energy < old.mark - local.noise_at(energy))
    new = _Search(
        u=old.u + taken[:, None] * move,
        energy=np.where(taken, energy, old.energy),
        gradient=np.where(taken[:, None], gradient, old.gradient),
        inverse=inverse,
        bracket=bracket,
        mark=np.where(fell, energy, old.mark),
        idle=np.where(fell, 0, old.idle + 1),
    )
    patient = new.idle < _PATIENCE + _PATIENCE_PER_DIMENSION * move.shape[1]
    return new, patient & (slope < 0) & (taken | ((long - short) * length > RESOLUTION))


def _updated(inverse: np.ndarray, move: np.ndarray, change: np.ndarray) -> np.ndarray:
    """The BFGS update."""
    scaled = move / np.sum(move * change, axis=1, keepdims=True)
    image = np.einsum("nij,nj->ni", inverse, change)
    half = (move + np.sum(change * image, axis=1, keepdims=True) * scaled) / 2 - image
    cross = scaled[:, :, None] * half[:, None]
    return inverse + cross + cross.mT
