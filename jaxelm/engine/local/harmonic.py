"""At stationary points: the product of the curvatures, and the symmetry order."""

from typing import NamedTuple

import numpy as np

from jaxelm.engine.local.interface import Local
from jaxelm.engine.local.stationary import coordinates, expansion, newton_width, place
from jaxelm.engine.runtime.rows import chunks
from jaxelm.kernels.curvature import Hessians
from jaxelm.kernels.newton import DENSE

_MOST_DIMENSIONS, _MOST_ELEMENTS = 600, 5e8
"""Of a whole Hessian that Newton's method does not form, and of the arrays that go into it."""
_ENTRIES = 2**21
"""Of the Hessians that are held at once."""
_STEP = 1e-5
"""Of the differences that give the smooth chart's Jacobian."""
_FOLDED = 1e-6
"""Where the chart shrinks a step to this share, it is folded at a bound."""
_FLAT = 1e-10
"""As a share of the greatest curvature."""
_NUDGE = 1e-3
"""In the smooth chart, zoomed. A point that is asymmetric by less counts as symmetric."""
_SAME, _NEAR = 0.02, 5.0
"""In nudges: images that are one, and those that lie beside the point at all."""
_MEETINGS, _MOST_TRIALS = 10, 8192
"""Images count as all found when they have been met so often on average, and none only once."""
_MOST_IMAGES = 800
"""More could not be met so often in those trials."""


class Expansions(NamedTuple):
    """Of some points."""

    log_product: np.ndarray
    """Of the positive curvatures in the point's own units; NaN unless the point is harmonic."""
    order: np.ndarray
    """0 if it is not known. The log product is then NaN, so that no rate is built on the point."""


def affordable(local: Local) -> bool:
    """Whether there are expansions at all."""
    dim, cost = local.geometry.dim, local.program.hooks.cost
    if dim > DENSE and local.program.thrifty:
        return False
    return dim <= DENSE or (dim <= _MOST_DIMENSIONS and dim * cost <= _MOST_ELEMENTS)


def prepare(local: Local) -> None:
    """Begin to compile the Hessian, unless Newton's step has all of it."""
    if _needs_kernel(local):
        like = np.empty((1, local.geometry.dim))
        lanes = newton_width(local.program)
        local.program.prepare_step(Hessians, like, shared=(np.float64(0),), lanes=lanes)


def expand(local: Local, x: np.ndarray, falling: int) -> Expansions:
    """At points that fall away along so many axes: 0 for minima, and 1 for saddles."""
    dim = local.geometry.dim
    found = Expansions(np.full(len(x), np.nan), np.zeros(len(x), int))
    for rows in chunks(len(x) * affordable(local), _ENTRIES // (dim * x.shape[1])):
        u = coordinates(local.program, x[rows])
        hessians, zero_modes = _hessians(local, x[rows], u)
        found.log_product[rows] = _log_products(local, u, hessians, zero_modes, falling)
        found.order[rows] = _orders(local, u, zero_modes)
    found.log_product[found.order == 0] = np.nan
    return found


def _needs_kernel(local: Local) -> bool:
    partial = local.geometry.dim > DENSE or local.program.hooks.zero_modes is not None
    return partial and affordable(local)


def _hessians(local: Local, x: np.ndarray, u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """In the smooth chart; and the zero modes there, as orthonormal rows or rows of zeros."""
    program = local.program
    if _needs_kernel(local):
        shared, lanes = (np.float64(local.rule.zoom),), newton_width(program)
        return program.run(Hessians, u, shared=shared, lanes=lanes)
    site = expansion(local, x)
    return site.axes.mT @ (site.curvatures[..., None] * site.axes), np.zeros_like(u[:, None])


def _log_products(
    local: Local, u: np.ndarray, hessians: np.ndarray, zero_modes: np.ndarray, falling: int
) -> np.ndarray:
    """At a stationary point, a Hessian changes its coordinates as a metric does."""
    steps = _STEP * np.eye(u.shape[1])
    ahead, behind = place(local.program, u[:, None] + np.stack([steps, -steps])[:, None])
    jacobian = (ahead - behind).mT / (2 * _STEP)
    shrinking = np.linalg.qr(jacobian / local.geometry.unit[:, None], mode="r")
    sound = np.abs(np.diagonal(shrinking, axis1=1, axis2=2)).min(axis=1) > _FOLDED
    sound &= np.isfinite(hessians).all(axis=(1, 2))
    if masses := local.geometry.masses:
        jacobian *= np.sqrt(np.repeat(masses, 3))[:, None]
    inverse = np.linalg.inv(np.linalg.qr(jacobian[sound], mode="r"))
    curvatures = np.linalg.eigvalsh(inverse.mT @ hessians[sound] @ inverse)

    # After the falling axis come the zero modes, and then the axes that count.
    first = falling + np.round(np.sum(zero_modes[sound] ** 2, axis=(1, 2)))[:, None]
    axis = np.arange(u.shape[1])
    sign = np.select([axis < falling, axis >= first], [-1, 1], 0)
    own = np.linalg.eigvalsh(hessians[sound])
    flat = _FLAT * np.abs(own).max(axis=1, keepdims=True)
    right = np.all((sign == 0) | ((sign * own > flat) & (sign * curvatures > 0)), axis=1)
    logs = np.log(np.where((sign > 0) & right[:, None], curvatures, 1)).sum(axis=1)
    log_products = np.full(len(u), np.nan)
    log_products[sound] = np.where(right, logs, np.nan)
    return log_products


def _orders(local: Local, u: np.ndarray, zero_modes: np.ndarray) -> np.ndarray:
    """Nudged off its place, a point has an image nearby for each operation that had left it there.

    The image nearest to the opposite nudge is the point itself only if there is no other. The
    order is 0 where the images are too many to find them all, as with a network's unused units.
    """
    orders = np.ones(len(u), int)
    if local.program.hooks.symmetry is None:
        return orders
    rng = np.random.default_rng(0)
    nudge = _directions(1, u.shape[1], rng)

    def images(rows: np.ndarray, towards: np.ndarray) -> np.ndarray:
        """By row and direction, in nudges from the point and without zero modes."""
        program, length, home = local.program, _NUDGE * local.rule.zoom, u[rows, None]
        x = program.align(*(place(program, home + length * way) for way in (nudge, towards)))
        away = coordinates(program, x.reshape(-1, x.shape[-1])).reshape(len(rows), -1, u.shape[1])
        away = (away - home) / length
        return away - away @ zero_modes[rows].mT @ zero_modes[rows]

    rows = np.arange(len(u))
    met = images(rows, np.vstack([nudge, -nudge]))
    counts = list(map(_meetings, met))
    going = np.array([len(count) > 1 for count in counts])
    while going.any() and met.shape[1] < _MOST_TRIALS:
        rows, met = rows[going], met[going]
        trials = max(met.shape[1], 2 * _MEETINGS)
        met = np.hstack([met, images(rows, _directions(trials, u.shape[1], rng))])
        counts = list(map(_meetings, met))
        distinct = np.array(list(map(len, counts)))
        unsure = np.array([min(count) < 2 or np.mean(count) < _MEETINGS for count in counts])
        orders[rows] = np.where(unsure, 0, distinct)
        going = unsure & (distinct <= _MOST_IMAGES)
    return orders


def _directions(count: int, dim: int, rng: np.random.Generator) -> np.ndarray:
    vectors = rng.normal(size=(count, dim))
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def _meetings(images: np.ndarray) -> list[int]:
    """How often each distinct image beside the point occurs."""
    images, counts = images[np.linalg.norm(images, axis=1) < _NEAR], []
    while len(images):
        same = np.linalg.norm(images - images[0], axis=1) < _SAME
        counts.append(int(same.sum()))
        images = images[~same]
    return counts or [1]
