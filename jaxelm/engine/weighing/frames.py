"""Fit Gaussians in the free chart: the metrics of the dynamics, and the starts of bridges."""

from collections.abc import Callable
from typing import Any

import numpy as np

from jaxelm.kernels.cells import Frame

MOST_DENSE = 300
"""In more dimensions a frame keeps to the coordinates' own axes."""
_WIDEST = 3.0
"""No axis from curvature is longer, in the free chart. That is about a uniform law's deviation."""
_SECANTS, _MOST_CHANGE = 12, 10.0
"""How often curvature is measured, and the factor by which an axis may change each time."""
_STEADY = 0.1
"""In the logarithm: a change so small that the axes stand."""
_MIRRORED, _RECENTRINGS = 256, 4
_PRIOR_SAMPLES = 10
"""What the frame so far is worth beside new samples."""
_LEAST_VARIANCE = 1e-6
"""As a share of that of the frame so far."""


def frame_of(centre: np.ndarray, axes: np.ndarray, angles: np.ndarray) -> Frame:
    """The frame with these axes."""
    if axes.ndim == 1:
        return Frame(centre, axes, 1 / axes, np.log(axes).sum(), angles)
    return Frame(centre, axes, np.linalg.inv(axes), np.linalg.slogdet(axes)[1], angles)


def fitted(frame: Frame, u: np.ndarray, half: np.ndarray) -> Frame:
    """The frame of some samples, which come in two independent halves.

    Each half gives the directions in which the other's variance is taken (Lam, 2016). That
    keeps true correlations, and averages away those that noise makes in many dimensions.
    """
    finite = np.isfinite(u).all(axis=1)
    if not finite.any():
        return frame
    u, half = u[finite], half[finite]
    moved = frame._replace(centre=frame.centre + frame.offset(u).mean(axis=0))
    z = moved.standardised(u)
    if half.all() or not half.any():
        return moved

    def variance(part: np.ndarray) -> np.ndarray:
        prior = _PRIOR_SAMPLES * max(np.mean(z**2), _LEAST_VARIANCE)
        return (np.sum(part**2, axis=0) + prior) / (len(part) + _PRIOR_SAMPLES)

    if frame.axes.ndim == 1:
        return frame_of(moved.centre, np.sqrt(variance(z)) * frame.axes, frame.angles)
    covariance = np.zeros_like(frame.axes)
    for one, other in ((z[half], z[~half]), (z[~half], z[half])):
        directions = np.linalg.eigh(one.T @ one)[1]
        covariance += directions * variance(other @ directions) @ directions.T / 2
    return frame_of(moved.centre, np.linalg.cholesky(covariance).T @ frame.axes, frame.angles)


def recentred(
    frame: Frame,
    energies: Callable[[np.ndarray], np.ndarray],
    forces: Callable[[np.ndarray], np.ndarray],
    rng: np.random.Generator,
) -> Frame:
    """Moved to where the mean force on its Gaussian vanishes, while that lowers the mean energy.

    In many dimensions the mass lies well away from a minimum, and weighted draws are too few to
    show where. Mirrored draws leave the mean force almost free of noise.
    """
    z = rng.standard_normal((_MIRRORED, len(frame.centre)))
    z = np.concatenate([z, -z])
    mean = energies(frame.placed(z)).mean()
    for _ in range(_RECENTRINGS):
        step = frame.axes @ forces(frame.placed(z)).mean(axis=0)
        moved = frame._replace(centre=frame.placed(step))
        if not (lower := energies(moved.placed(z)).mean()) < mean:
            break
        frame, mean = moved, lower
    return frame


def by_curvature(
    forces: Callable[[np.ndarray], np.ndarray], centres: np.ndarray, length: Any
) -> np.ndarray:
    """Axes at each centre, from axes of its first `length`. `forces` takes points by centre.

    The curvature is that of secants as long as the axes, so kinks and flat bottoms have one too.
    """
    count, dim = centres.shape
    sides = np.reshape(length, (-1, 1)) * np.ones((count, dim))
    if dim > MOST_DENSE:
        return sides
    axes = sides[..., None] * np.eye(dim)
    for _ in range(_SECANTS):
        ahead, behind = np.split(forces(centres[:, None] + np.hstack([axes, -axes])), 2, axis=1)
        curvature = (behind - ahead) @ axes.mT / 2
        walled = ~np.isfinite(curvature).all(axis=2)
        curvature[walled] = 0
        curvature += _MOST_CHANGE * walled[..., None] * np.eye(dim)
        values, vectors = np.linalg.eigh((curvature + curvature.mT) / 2)
        change = np.clip(np.abs(values), _MOST_CHANGE**-2, _MOST_CHANGE**2) ** -0.5
        _, lengths, directions = np.linalg.svd(change[..., None] * vectors.mT @ axes)
        axes = np.minimum(lengths, _WIDEST)[..., None] * directions
        if np.abs(np.log(change)).max() < _STEADY:
            break
    return axes
