"""Gaussians in the free chart: the metric of the dynamics, and the start of a bridge."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

MOST_DENSE = 200
"""In more dimensions a frame keeps to the coordinates' own axes."""
_WIDEST = 3.0
"""No axis from curvature is longer, in the free chart. That is about a uniform law's deviation."""
_SECANTS, _MOST_CHANGE = 9, 10.0
"""How often curvature is measured, and the factor by which an axis may change each time."""
_PRIOR_SAMPLES = 10
"""What the frame so far is worth beside new samples."""
_LEAST_VARIANCE = 1e-6
"""As a share of that of the frame so far."""
_LEAST_FREEDOM = 4


class Frame(NamedTuple):
    """`u = centre + z @ axes`, for standard normal `z`."""

    centre: np.ndarray
    axes: np.ndarray
    """A matrix, or its diagonal."""
    inverse: np.ndarray
    log_volume: float
    angles: np.ndarray
    """The coordinates that are periodic."""

    @classmethod
    def of(cls, centre: np.ndarray, axes: np.ndarray, angles: np.ndarray) -> "Frame":
        """The frame with these axes."""
        if axes.ndim == 1:
            return cls(centre, axes, 1 / axes, float(np.log(axes).sum()), angles)
        return cls(centre, axes, np.linalg.inv(axes), np.linalg.slogdet(axes)[1], angles)

    def offset(self, u: np.ndarray) -> np.ndarray:
        """From the centre, the short way round."""
        return wrapped(u - self.centre, self.angles)

    def standardised(self, u: np.ndarray) -> np.ndarray:
        """The `z` of each point."""
        return _times(self.offset(u), self.inverse)

    def placed(self, z: np.ndarray) -> np.ndarray:
        """The `u` of each `z`."""
        return self.centre + _times(z, self.axes)

    def claim(self, u: np.ndarray) -> np.ndarray:
        """The log density of Student's law with this shape, up to a constant.

        With Gaussian tails, the widest frame would claim the outskirts of every narrow mode.
        """
        dim = len(self.centre)
        freedom = max(dim, _LEAST_FREEDOM)
        distance = squares(self.standardised(u))
        return -self.log_volume - (dim + freedom) / 2 * np.log1p(distance / freedom)

    def fitted(self, u: np.ndarray, half: np.ndarray) -> "Frame":
        """The frame of some samples, which come in two independent halves.

        Each half gives the directions in which the other's variance is taken (Lam, 2016). That
        keeps true correlations, and averages away those that noise makes in many dimensions.
        """
        finite = np.isfinite(u).all(axis=1)
        if not finite.any():
            return self
        u, half = u[finite], half[finite]
        moved = self._replace(centre=self.centre + self.offset(u).mean(axis=0))
        z = moved.standardised(u)
        if half.all() or not half.any():
            return moved

        def variance(part: np.ndarray) -> np.ndarray:
            prior = _PRIOR_SAMPLES * max(np.mean(z**2), _LEAST_VARIANCE)
            return (np.sum(part**2, axis=0) + prior) / (len(part) + _PRIOR_SAMPLES)

        if self.axes.ndim == 1:
            return Frame.of(moved.centre, np.sqrt(variance(z)) * self.axes, self.angles)
        covariance = np.zeros_like(self.axes)
        for one, other in ((z[half], z[~half]), (z[~half], z[half])):
            directions = np.linalg.eigh(one.T @ one)[1]
            covariance += directions * variance(other @ directions) @ directions.T / 2
        return Frame.of(moved.centre, np.linalg.cholesky(covariance).T @ self.axes, self.angles)


def by_curvature(
    forces: Callable[[np.ndarray], np.ndarray], centres: np.ndarray, length: float
) -> np.ndarray:
    """Axes at each centre, from axes of a first `length`. `forces` takes points by centre.

    The curvature is that of secants as long as the axes, so kinks and flat bottoms have one too.
    """
    count, dim = centres.shape
    if dim > MOST_DENSE:
        return np.full((count, dim), length)
    axes = np.tile(length * np.eye(dim), (count, 1, 1))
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
    return axes


def wrapped(offset: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """With angles between -pi and pi."""
    if not angles.any():
        return offset
    return offset - 2 * np.pi * angles * np.round(offset / (2 * np.pi))


def squares(vectors: np.ndarray) -> np.ndarray:
    """Squared lengths along the last axis."""
    return np.einsum("...i,...i", vectors, vectors)


def _times(vectors: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    if matrix.ndim == 1:
        return vectors * matrix
    return (vectors.reshape(-1, len(matrix)) @ matrix).reshape(vectors.shape)
