"""Curvatures at some points, and their axes."""

from typing import Any, NamedTuple

import jax
import numpy as np

from jaxelm.engine.session import Session
from jaxelm.kernels.slopes import plain_products
from jaxelm.problem import Problem, flat_batch

_MOST_ENTRIES = 2**26
"""In all the axes of one call."""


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
    with jax.enable_x64(True):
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
        curvatures = np.empty((len(x), geometry.dim))
        axes = np.empty((len(x), geometry.dim, geometry.size))
        lanes = min(session.lanes, geometry.dim)
        for k, (point, basis) in enumerate(zip(x, session.tangents(x), strict=True)):
            hessian = session.map(plain_products, basis.T, shared=(point,), lanes=lanes) @ basis
            if not np.isfinite(hessian).all():
                raise ValueError(
                    f"The energy has no finite curvature at points[{k}]. It may lie on a kink, or "
                    "where the energy is not finite."
                )
            curvatures[k], vectors = np.linalg.eigh((hessian + hessian.T) / 2)
            axes[k] = (basis @ vectors).T
        return NormalModes(curvatures, geometry.directions(axes))
