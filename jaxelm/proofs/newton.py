"""What bounds on the Hessian over a box say of the stationary points in it.

Intervals are held as a middle and a radius here. Each radius includes the rounding of its middle.
"""

from typing import NamedTuple

import numpy as np

from jaxelm.proofs.enclosure import Bounds
from jaxelm.proofs.intervals import EPSILON, TINY


class Ball(NamedTuple):
    """An interval."""

    middle: np.ndarray
    radius: np.ndarray

    @classmethod
    def of(cls, bounds: Bounds) -> "Ball":
        """One that holds them."""
        return cls(bounds.middle, bounds.radius)

    @property
    def size(self) -> np.ndarray:
        """About the greatest absolute value; see `raised`."""
        return np.abs(self.middle) + self.radius

    @property
    def bounds(self) -> Bounds:
        """That hold it."""
        radius = raised(self.radius) + 2 * EPSILON * np.abs(self.middle)
        return Bounds(self.middle - radius, self.middle + radius)


def raised(value: np.ndarray) -> np.ndarray:
    """Beyond the rounding of a few short sums and products of numbers that are not negative."""
    return value * (1 + 1e-12) + TINY


def applied(matrix: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """For each box."""
    return np.einsum("nij,nj->ni", matrix, vector)


def product(matrix: np.ndarray, ball: Ball) -> Ball:
    """Of plain matrices with matrices of intervals."""
    rounding = (matrix.shape[-1] + 1) * EPSILON * np.abs(ball.middle)
    return Ball(matrix @ ball.middle, raised(np.abs(matrix) @ (ball.radius + rounding)))


def quadratic(hessian: Bounds, way: np.ndarray) -> np.ndarray:
    """An upper bound on the curvature along each way, which may itself have been rounded."""
    terms = way[:, :, None] * way[:, None]
    terms *= np.where(terms > 0, hessian.high, np.where(terms < 0, hessian.low, 0))
    return terms.sum(axis=(1, 2)) + 1e-13 * np.abs(terms).sum(axis=(1, 2)) + TINY


def axes_of(hessian: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rough curvatures, ascending, and rows of axes; after scaling by the sizes of the diagonal."""
    scales = np.clip(sizes, 1e-200, 1e200) ** -0.5
    curvatures, vectors = np.linalg.eigh(hessian * scales[:, None] * scales[:, :, None])
    return curvatures, vectors.mT * scales[:, None]


def within_face(free: np.ndarray, hessian: np.ndarray, diagonal: float) -> np.ndarray:
    """With another diagonal, and nothing else, for the coordinates that are held."""
    both = free[:, :, None] & free[:, None]
    return np.where(both, hessian, diagonal * np.eye(free.shape[1]))


class Findings(NamedTuple):
    """For each box."""

    barren: np.ndarray
    """Whether it has no stationary point, or only some that fall away along two axes."""
    falling: np.ndarray
    """Along how many axes the energy curves down throughout it; or -1 if it may be flat along one.
    Otherwise it has at most one stationary point."""
    axis: np.ndarray
    """The lowest of them."""
    gap: np.ndarray
    """By how much the energy of that one point may differ from that at the box's middle."""
    krawczyk: Ball
    """It holds all the box's stationary points. If it lies inside the box, there is just one."""
    rounding: np.ndarray
    """The part of that radius that no smaller box would shed."""
    shrinking: np.ndarray
    """Whether a box of that shape would be mapped into less than half of itself."""
    narrowed: Bounds
    """The part of the box that may hold stationary points."""


def examine(box: Bounds, free: np.ndarray, gradient: Bounds, hessian: Bounds) -> Findings:
    """From finite bounds on the gradient at the middle, and on the Hessian over the box."""
    centre, reach = box.middle, box.radius * free
    g = Ball(*(np.where(free, part, 0)[..., None] for part in Ball.of(gradient)))
    h = Ball(within_face(free, hessian.middle, 1), within_face(free, hessian.radius, 0))
    curvatures, axes = axes_of(h.middle, np.einsum("nii->ni", h.size))

    # Along each axis, the slope must vanish somewhere.
    turned, slopes = product(axes, h), product(axes, g)
    most = raised(slopes.radius[..., 0] + applied(turned.size, reach))
    barren = np.any(np.abs(slopes.middle[..., 0]) > most, axis=1)
    bent = product(axes, Ball(turned.middle.mT, turned.radius.mT))
    index, falls_twice, gap = _inertia(bent, slopes.size[..., 0])

    # Krawczyk's operator, with the inverse of the middle.
    inverse = axes.mT @ (axes / np.where(np.abs(curvatures) > 1e-18, curvatures, 1)[..., None])
    near, step = product(inverse, h), product(inverse, g)
    excess = np.abs(np.eye(len(reach.T)) - near.middle) + near.radius
    point = centre - step.middle[..., 0] * free
    rounding = (step.radius[..., 0] + EPSILON * np.abs(point)) * free
    krawczyk = Ball(point, raised(applied(excess, reach) + rounding) * free)
    shrinking = np.all(applied(excess, krawczyk.radius) * free <= krawczyk.radius / 2, axis=1)

    low, high = box
    for other in (krawczyk.bounds, _by_diagonal(centre, reach, g, h)):
        low, high = np.fmax(low, other.low), np.fmin(high, other.high)
    barren |= falls_twice | np.any(low > high, axis=1)
    return Findings(
        barren, index, axes[:, 0] * free, gap, krawczyk, rounding, shrinking, Bounds(low, high)
    )


def _inertia(matrix: Ball, slopes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Of a nearly diagonal Hessian, by Gershgorin's circles; whether its first two axes span a
    plane on which it is negative; and the `gap`, given the sizes of the slopes along its axes."""
    diagonal = np.einsum("nii->ni", matrix.middle)
    doubt = raised(np.abs(matrix.middle) * (1 - np.eye(diagonal.shape[1])) + matrix.radius)
    scales = np.abs(diagonal) ** -0.5
    spill = np.max(applied(doubt, scales) * scales, axis=1)
    index = np.where(spill < 0.99, np.sum(diagonal < 0, axis=1), -1)
    gap = raised(diagonal.shape[1] * (np.max(slopes * scales, axis=1) / (0.995 - spill)) ** 2)
    if diagonal.shape[1] < 2:
        return index, index > 1, gap
    first, second = (-diagonal - np.einsum("nii->ni", doubt)).T[:2]
    falling = (first > 0) & (second > 0) & (first * second > 1.01 * doubt[:, 0, 1] ** 2 + TINY)
    return index, falling | (index > 1), gap


def _by_diagonal(centre: np.ndarray, reach: np.ndarray, g: Ball, h: Ball) -> Bounds:
    """Each coordinate from its own slope, with no inverse; or NaN where that says nothing."""
    others = applied(h.size * (1 - np.eye(reach.shape[1])), reach)
    slope = Ball(g.middle[..., 0], g.radius[..., 0] + others).bounds
    own = Ball(*(np.einsum("nii->ni", part) for part in h)).bounds
    steps = np.array([top / bottom for top in slope for bottom in own])
    steps[:, (own.low <= 0) & (own.high >= 0)] = np.nan
    margin = 4 * EPSILON * (np.abs(steps).max(axis=0) + np.abs(centre)) + TINY
    return Bounds(centre - steps.max(axis=0) - margin, centre - steps.min(axis=0) + margin)
