"""The posterior of a Gaussian mixture as a problem (thesis section 3.3)."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jaxelm.arguments import whole_number
from jaxelm.models import _gaussian_maths as maths
from jaxelm.models._checks import numbers
from jaxelm.problem import Problem
from jaxelm.spaces import SPD, Ball, Product, Simplex

_SMALLEST_VARIANCE = 1e-6
_MANY_ROWS = 2000
"""From here on, plain EM crawls for thousands of steps wherever two components overlap."""


def gaussian_mixture(
    data: ArrayLike,
    components: int,
    *,
    labels: ArrayLike | None = None,
    alpha: float = 2.0,
    kappa: float = 0.01,
    strength: float = 0.5,
    scale: ArrayLike | None = None,
    margin: float = 1.1,
) -> Problem:
    """The negative log posterior of a mixture with full covariances.

    Points are `{"weights", "means", "covariances"}` in the data's units. With `m` the data's
    mean, the energy is

        - sum_i log sum_k w_k N(z_i | mu_k, C_k) - (alpha - 1) sum_k log w_k
        + sum_k strength / 2 * (log det C_k + tr(scale C_k^-1))
        + sum_k kappa / 2 * (mu_k - m)' C_k^-1 (mu_k - m).

    Basins are those of EM, which from 2,000 rows on is sped up by short extrapolations along its
    path. Renumbering components gives the same minimum, unless labels tell them apart. The space
    is bounded so widely that it excludes no minimum, except that with `strength=0` variances stop
    at a millionth of the data's.

    Args:
        data: one row per observation; a vector is one column.
        components: how many Gaussians.
        labels: per row, its component from 0, or -1 if unknown. A labelled row contributes only
            its own component's term.
        alpha: the Dirichlet prior's concentration, at least 1.
        kappa: how many observations the prior on each mean is worth.
        strength: how many observations the prior on each covariance is worth.
        scale: that prior's mode; by default the data's covariance times `components^(-2/d)`.
        margin: how many times wider the space is than any minimum needs. It changes volumes and
            the ease of the search, but no minimum.
    """
    components = whole_number(components, "components")
    observations = _checked_data(data, components)
    rows, dim = observations.shape
    limits = {"alpha": (alpha, 1), "kappa": (kappa, 0), "strength": (strength, 0)}
    for name, (value, least) in (limits | {"margin": (margin, 1)}).items():
        if not least <= value < np.inf:
            raise ValueError(f"{name} must be finite and at least {least}, got {value}.")
    mean, units = observations.mean(axis=0), observations.std(axis=0)
    covariance = np.atleast_2d(np.cov(observations.T, bias=True))
    prior = covariance * components ** (-2 / dim) if scale is None else _checked_scale(scale, dim)
    spectrum = np.linalg.eigvalsh(prior / np.outer(units, units))
    if spectrum[0] <= 1e-10 * spectrum[-1]:
        raise ValueError(
            "The data's covariance is singular: a column is a combination of others, or there are "
            "no more rows than columns. Drop a column, or pass a positive definite `scale`."
        )

    # An M-step mixes the prior's mode with the spread of some observations, which bounds it.
    reach = np.linalg.norm((observations - mean) / units, axis=1).max()
    least_variance = strength * spectrum[0] / (rows + strength) / 1.1
    weak_prior = least_variance < 1e-12
    bounds = (
        _SMALLEST_VARIANCE if weak_prior else least_variance,
        margin * max(reach**2, spectrum[-1]),
    )
    space = Product(
        {
            "weights": Simplex(components),
            "means": Ball(np.tile(mean, (components, 1)), margin * reach * units),
            "covariances": SPD(dim, *bounds, shape=components, scale=units),
        }
    )
    known = _checked_labels(labels, rows, components)
    own = known == np.arange(components)[:, None]
    contents = {
        "observations": observations,
        "alpha": float(alpha),
        "kappa": float(kappa),
        "strength": float(strength),
        "scale": prior * (scale is not None),
        "scale_share": components ** (-2 / dim) * (scale is None),
        "allowed": own | (known < 0),
        "labelled": own.any(axis=1),
        "units": units,
        "bounds": np.array(bounds),
    }
    step = maths.squarem_step if rows >= _MANY_ROWS else maths.em_step
    return Problem(
        maths.energy,
        space,
        contents,
        symmetry=maths.relabel,
        descent=maths.bounded_em_step if weak_prior else step,
        proposals=[maths.augment],
        starts=maths.start,
    )


def _checked_data(data: Any, components: int) -> np.ndarray:
    table = numbers(data, "data")
    table = table[:, None] if table.ndim == 1 else table
    if table.ndim != 2 or table.shape[1] == 0:
        raise ValueError(f"data must have one row per observation, got shape {table.shape}.")
    if len(table) < max(components, 2):
        raise ValueError(
            f"data has fewer rows ({len(table)}) than the {max(components, 2)} needed for "
            f"{components} components. Use fewer components, or transpose the data if need be."
        )
    if (constant := np.flatnonzero(np.ptp(table, axis=0) == 0)).size:
        raise ValueError(f"Column {constant[0]} of data is constant, so has no variance. Drop it.")
    return table


def _checked_scale(scale: ArrayLike, dim: int) -> np.ndarray:
    matrix = np.array(scale, dtype=float)
    matrix = matrix * np.eye(dim) if matrix.shape in ((), (dim,)) else matrix
    square = (
        matrix.shape == (dim, dim) and np.isfinite(matrix).all() and np.allclose(matrix, matrix.T)
    )
    if not square or np.linalg.eigvalsh(matrix)[0] <= 0:
        raise ValueError(
            f"scale must be a variance, {dim} variances or a positive definite matrix."
        )
    return (matrix + matrix.T) / 2


def _checked_labels(labels: ArrayLike | None, rows: int, components: int) -> np.ndarray:
    known = np.full(rows, -1) if labels is None else np.asarray(labels)
    if known.shape != (rows,):
        raise ValueError(f"labels must have one entry per row ({rows}), got shape {known.shape}.")
    if known.dtype.kind not in "biuf" or not np.isin(known, np.arange(-1, components)).all():
        raise ValueError(
            f"labels must be whole numbers from 0 to {components - 1}, or -1 where unknown. "
            "np.unique(names, return_inverse=True)[1] numbers a column of names."
        )
    return known.astype(int)
