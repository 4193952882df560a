"""Curvatures at some points, and their axes."""

from typing import Any, NamedTuple

import numpy as np

from jaxelm.engine.session import Session, in_64_bits
from jaxelm.kernels.queries import PRODUCTS
from jaxelm.problem import Problem, flat_batch

_MOST_ENTRIES = 2**26
"""In all the axes of one call."""
_DIFFERENCE = 1e-6
"""The length of a vector in a product, in the space's units."""


class NormalModes(NamedTuple):
    """Eigenvalues and eigenvectors of the energy's Hessian.

    Attributes:
        curvatures: [point, mode], ascending. A minimum has none below zero, and a saddle has one.
        axes: directions of length 1, as the point pytree with those two leading axes.
    """

    curvatures: np.ndarray
    axes: Any


def normal_modes(problem: Problem, points: Any) -> NormalModes:
    """The curvatures of the energy at each point of a batch, and their axes.

    They are in the point's own units, and for `from_numpyro` in unconstrained coordinates. Axes
    keep the sum of a simplex, the symmetry of a matrix and the length of a unit vector, and take no
    account of bounds.
    """
    with in_64_bits():
        session = Session(problem)
        geometry = session.geometry
        if geometry.discrete:
            raise ValueError(
                "normal_modes needs a continuous space. A discrete one has no Hessian."
            )
        x = session.confined(flat_batch(problem.space, points), "points")
        if len(x) * geometry.dim * geometry.size > _MOST_ENTRIES:
            raise ValueError(
                f"The axes of {len(x):,} points in {geometry.dim:,} dimensions are more than one "
                f"call returns, which is {_MOST_ENTRIES:,} numbers. Give fewer points, or use an "
                "iterative solver such as scipy.sparse.linalg.eigsh."
            )
        bases = np.array(list(session.tangents(x))).reshape(len(x), geometry.size, geometry.dim)
        ways = bases.swapaxes(1, 2).reshape(-1, geometry.size)
        short = _DIFFERENCE / geometry.length(ways)[:, None]
        images = session.answer(PRODUCTS, np.repeat(x, geometry.dim, axis=0), short * ways)[2]
        hessians = (images / short).reshape(len(x), geometry.dim, geometry.size) @ bases
        if len(wrong := np.flatnonzero(~np.isfinite(hessians).all(axis=(1, 2)))):
            raise ValueError(
                f"The energy has no finite curvature at points[{wrong[0]}]. It may lie on a kink, "
                "or where the energy is not finite."
            )
        curvatures, vectors = np.linalg.eigh((hessians + hessians.swapaxes(1, 2)) / 2)
        return NormalModes(curvatures, geometry.directions((bases @ vectors).swapaxes(1, 2)))
