"""scikit-learn's fits as points. Only their attributes are read, so it is never imported."""

import warnings
from typing import Any

import jax.numpy as jnp
import numpy as np
from scipy.spatial.distance import cdist

from jaxelm.engine.session import in_64_bits
from jaxelm.learners._families import Family, Gaussians, family_of, mixture_session
from jaxelm.problem import Problem

_AFFINE = 1e-5
"""By this share of a column's range, a map may miss and still count as affine."""


def from_sklearn(problem: Problem, fits: Any) -> Any:
    """A fitted `GaussianMixture` or `KMeans`, or a list of them, as a batch of points.

    Either may be the last step of a `Pipeline`. The problem may then hold the data as that step
    sees it or, if the steps before only rescale or rotate, as the pipeline takes it.

    A `KMeans` keeps its centres, and takes weights and covariances from its clusters of the
    problem's data. A fit outside the space, such as one with a collapsed component, is moved to
    the nearest point inside, with a warning.
    """
    with in_64_bits():
        session = mixture_session(problem)
        family = family_of(session.objective)
        fits = fits if isinstance(fits, list | tuple) else [fits]
        x = np.array([_point(family, fit) for fit in fits]).reshape(-1, session.geometry.size)
        inside, x = session.confine(x)
    if not inside.all():
        warnings.warn(
            f"Fit {np.argmin(inside)} lies outside the problem's space and was moved into it. "
            "It may have a collapsed component, or have been fitted to other or rescaled data.",
            stacklevel=2,
        )
    return session.geometry.unravel(x)


def _point(family: Family, given: Any) -> np.ndarray:
    fit = given
    while hasattr(fit, "steps"):
        fit = fit[-1]
    found = getattr(fit, "cluster_centers_", getattr(fit, "means_", None))
    if found is None or not (hasattr(fit, "cluster_centers_") or hasattr(fit, "covariances_")):
        raise TypeError(
            f"Expected a fitted GaussianMixture or KMeans, got {fit!r:.60}. Call its fit first."
        )
    centers, shape = np.array(found, float), (len(family.allowed), family.observations.shape[1])
    matrix, offset = _to_problem(given, np.asarray(family.observations, float), centers)
    centers = centers @ matrix + offset
    if centers.shape != shape:
        raise ValueError(
            f"The fit has {len(centers)} components in {centers.shape[1]} columns, but the "
            f"problem has {shape[0]} in {shape[1]}. Build both from the same data and number."
        )
    order = np.asarray(family.order(jnp.asarray(centers)))
    if hasattr(fit, "cluster_centers_"):
        ordered = jnp.asarray(centers[order])
        return np.asarray(family.fit(family.nearest(ordered), ordered))
    if not isinstance(family, Gaussians):
        raise ValueError("A GaussianMixture is no point of a Bernoulli mixture. Use KMeans.")
    covariances = np.array(fit.covariances_, float)
    if fit.covariance_type in ("diag", "spherical"):
        covariances = covariances.reshape(len(centers), 1, -1) * np.eye(shape[1])
    covariances = matrix.T @ covariances @ matrix
    point = {
        "weights": np.array(fit.weights_, float)[order] / np.sum(fit.weights_, dtype=float),
        "means": centers[order],
        "covariances": np.broadcast_to(covariances, (*shape, shape[1]))[order],
    }
    return family.objective.geometry.ravel(point, xp=np)


def _to_problem(
    fit: Any, observations: np.ndarray, centers: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The affine map from the coordinates of a pipeline's last step to the problem's."""
    width = centers.shape[1]
    same = np.eye(width), np.zeros(width)
    seen = _transformed(fit, observations)
    if seen is None or _misfit(observations, centers) <= _misfit(seen, centers):
        return same
    design = np.column_stack([seen, np.ones(len(seen))])
    mapping = np.linalg.lstsq(design, observations)[0]
    missed = np.abs(design @ mapping - observations) > _AFFINE * np.ptp(observations, axis=0)
    if seen.shape != observations.shape or missed.any():
        raise ValueError(
            "The pipeline's steps do more than rescale or rotate the data, so its fit is no "
            "mixture of this problem's columns. Build the problem from the result of "
            "pipeline[:-1].transform(data)."
        )
    return mapping[:-1], mapping[-1]


def _transformed(fit: Any, observations: np.ndarray) -> np.ndarray | None:
    """What the last step would see of them, if there are steps before it that take them."""
    seen = None
    while hasattr(fit, "steps"):
        if len(fit) > 1:
            try:
                with warnings.catch_warnings(action="ignore"):  # The columns' names are not known.
                    seen = np.asarray(fit[:-1].transform(observations if seen is None else seen))
            except ValueError:
                return None
        fit = fit[-1]
    return seen


def _misfit(rows: np.ndarray, centers: np.ndarray) -> float:
    """How far rows lie from their nearest centres, and centres from their nearest rows."""
    if rows.shape[1] != centers.shape[1] or not np.isfinite(rows).all():
        return np.inf
    gaps = cdist(rows, centers)
    return float(gaps.min(axis=1).mean() + gaps.min(axis=0).mean())
