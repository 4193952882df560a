"""scikit-learn's fits as points. Only their attributes are read, so it is never imported."""

import warnings
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxelm.learners._families import Family, Gaussians, family_of, mixture_session
from jaxelm.problem import Problem


def from_sklearn(problem: Problem, fits: Any) -> Any:
    """A fitted `GaussianMixture` or `KMeans`, or a list of them, as a batch of points.

    A `KMeans` keeps its centres, and takes weights and covariances from its clusters of the
    problem's data. A fit outside the space, such as one with a collapsed component, is moved to
    the nearest point inside, with a warning.
    """
    with jax.enable_x64(True):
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


def _point(family: Family, fit: Any) -> np.ndarray:
    found = getattr(fit, "cluster_centers_", getattr(fit, "means_", None))
    if found is None or not (hasattr(fit, "cluster_centers_") or hasattr(fit, "covariances_")):
        raise TypeError(
            f"Expected a fitted GaussianMixture or KMeans, got {fit!r:.60}. Call its fit first."
        )
    centers, shape = np.array(found, float), (len(family.allowed), family.observations.shape[1])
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
    point = {
        "weights": np.array(fit.weights_, float)[order] / np.sum(fit.weights_, dtype=float),
        "means": centers[order],
        "covariances": np.broadcast_to(covariances, (*shape, shape[1]))[order],
    }
    return family.objective.geometry.ravel(point, xp=np)
