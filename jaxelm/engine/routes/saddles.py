"""Saddles by hybrid eigenvector following: up along the softest axis, and down across it."""

from typing import NamedTuple

import numpy as np

from jaxelm.engine.routes.ground import Ground
from jaxelm.engine.routes.valleys import Lowered, across, dot, lowered, unit
from jaxelm.engine.runtime.rows import put, take

_TURNS, _CHECKING_TURNS = 30, 200
"""The most steps in the search for an axis: on the way, and for a second one at the end."""
_ALIGNED = 0.05
_CLIMBS = 40
_LONGEST_CLIMB = 0.1
"""As a share of a problem's length. The axis is found anew after as long a way across it."""
_FLAT = 1e-4
"""A second curvature counts as zero down to this share of the first."""


class Saddles(NamedTuple):
    """Where each search ended."""

    u: np.ndarray
    energy: np.ndarray
    axis: np.ndarray
    curvature: np.ndarray
    found: np.ndarray


def softest(
    ground: Ground,
    u: np.ndarray,
    axis: np.ndarray,
    length: np.ndarray,
    other: np.ndarray | None = None,
    turns: int = _TURNS,
    enough: float | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """The axis of least curvature at each point, by LOBPCG from a guess; and that curvature.

    It keeps at right angles to any `other` axis. It stands once the Hessian turns aside less than
    `enough`, or by default a small share of the curvature.
    """
    other = np.zeros_like(u) if other is None else other
    axis, last = unit(across(axis, other)), np.zeros_like(u)
    image = across(ground.products(u, axis, length), other)
    last_image = last.copy()
    for _ in range(turns):
        curvature = dot(axis, image)
        aside = image - curvature[:, None] * axis
        least = _ALIGNED * np.abs(curvature) if enough is None else enough
        rows = np.flatnonzero(np.linalg.norm(aside, axis=1) > least)
        if not len(rows):
            break
        way = unit(aside[rows])
        turned = across(ground.products(u[rows], way, length[rows]), other[rows])
        basis = np.stack([axis[rows], way, last[rows]], axis=1)
        images = np.stack([image[rows], turned, last_image[rows]], axis=1)
        mix = _lowest_mix(basis, images)[:, None]
        axis[rows], image[rows] = (mix @ basis)[:, 0], (mix @ images)[:, 0]
        mix[..., 0] = 0
        size = np.linalg.norm(mix @ basis, axis=2) + 1e-300
        last[rows], last_image[rows] = (mix @ basis)[:, 0] / size, (mix @ images)[:, 0] / size
    return axis, dot(axis, image)


def climbed(
    ground: Ground, start: Lowered, guess: np.ndarray, length: np.ndarray, patience: int
) -> Saddles:
    """The saddle near each point. A search ends where no curvature is negative."""
    count = len(length)
    ends = Saddles(start.u.copy(), start.energy.copy(), guess.copy(), *np.zeros((2, count)))
    ends = ends._replace(found=np.zeros(count, bool))
    rows, here, reach, before = np.arange(count), start, _LONGEST_CLIMB * length, np.zeros(count)
    for climb in range(_CLIMBS):
        axis, curvature = softest(ground, here.u, ends.axis[rows], length[rows])
        axis *= np.where(dot(axis, ends.axis[rows]) < 0, -1, 1)[:, None]
        concave = -curvature * length[rows] ** 2 > ground.tolerance(here.energy)
        slope = dot(here.gradient, axis)
        step = slope / np.where(concave, -curvature, 1)
        found = concave & here.converged & (slope * step <= ground.noise(here.energy)) & (climb > 0)
        put(ends, rows, Saddles(here.u, here.energy, axis, curvature, found))
        # A step back means that the last one overshot.
        reach = np.where(step * before < 0, np.abs(before) / 2, np.maximum(reach, np.abs(before)))
        reach = np.where(step * before > 0, 2 * reach, reach).clip(0, _LONGEST_CLIMB * length[rows])
        going = np.flatnonzero(concave & ~found & np.isfinite(here.energy))
        if not len(going):
            break
        step = step.clip(-reach, reach)
        rows, u, axis, before, reach = take((rows, here.u, axis, step, reach), going)
        here = lowered(
            ground, u + before[:, None] * axis, axis, length[rows], patience, _LONGEST_CLIMB
        )
    return ends


def falls_one_way(ground: Ground, u: np.ndarray, axis: np.ndarray, length: float) -> bool:
    """Whether a stationary point, given as a batch of one, has no second way down."""
    if u.shape[1] == 1:
        return True
    lengths, guess = np.full(1, length), np.random.default_rng(0).normal(size=u.shape)
    axis, first = softest(ground, u, axis, lengths)
    flat = _FLAT * abs(first[0])
    axis, first = softest(ground, u, axis, lengths, None, _CHECKING_TURNS, flat)
    second = softest(ground, u, guess, lengths, axis, _CHECKING_TURNS, flat)[1]
    return bool(first[0] < 0 and second[0] > -flat)


def _lowest_mix(basis: np.ndarray, images: np.ndarray) -> np.ndarray:
    """For each row's few vectors: the mix of length 1 that has the least curvature."""
    sizes, mixes = np.linalg.eigh(basis @ basis.mT)
    spanned = sizes > 1e-10
    mixes = mixes * np.where(spanned, 1 / np.sqrt(np.where(spanned, sizes, 1)), 0)[:, None]
    curvatures = mixes.mT @ (basis @ images.mT) @ mixes
    stiff = 2 * np.abs(curvatures).sum(axis=(1, 2))[:, None] * ~spanned
    curvatures = (curvatures + curvatures.mT) / 2 + stiff[..., None] * np.eye(3)
    return (mixes @ np.linalg.eigh(curvatures)[1][..., :1])[..., 0]
