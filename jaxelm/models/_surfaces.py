"""Classic test surfaces, whose maps are known."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxelm.arguments import whole_number
from jaxelm.problem import Problem
from jaxelm.spaces import Box


def muller_brown() -> Problem:
    """Müller and Brown's potential on [-1.5, 1.2] x [-0.5, 2]: three minima in a curved valley."""
    return Problem(_muller_brown, Box([-1.5, -0.5], [1.2, 2.0]))


def camel() -> Problem:
    """The six-hump camel on [-3, 3] x [-2, 2]: three pairs of minima."""
    return Problem(_camel, Box([-3, -2], [3, 2]))


def rastrigin(dim: int = 2) -> Problem:
    """The sum of `x^2 + 2 (1 - cos(pi x))` on [-3, 3]^dim: 3^dim minima."""
    return Problem(_rastrigin, _cube(dim, 3))


def schwefel(dim: int = 2) -> Problem:
    """The sum of `418.9829 - x sin(sqrt|x|)` on [-500, 500]^dim: 8^dim minima, some on a bound."""
    return Problem(_schwefel, _cube(dim, 500))


def two_means(*, seed: int = 0) -> Problem:
    """The example of thesis section 3.3.3: a mixture in which only two means are free.

    70 points are drawn from four Gaussians on a line, at separability 2.4. The energy is their
    negative log-likelihood as the first two means range over [0, 5]. The thesis does not give
    its mixture; this one has means 0.7, 4.3, 2.1 and 2.9, and weights 0.35, 0.2, 0.25 and 0.2.
    """
    rng = np.random.default_rng(seed)
    weights, means, sigma = np.array([0.35, 0.2, 0.25, 0.2]), np.array([0.7, 4.3, 2.1, 2.9]), 1 / 3
    points = rng.normal(rng.choice(means, 70, p=weights), sigma)
    data = {"observations": points, "weights": weights, "fixed_means": means[2:], "sigma": sigma}
    return Problem(_two_means, Box([0, 0], [5, 5]), data)


def _cube(dim: int, half_side: float) -> Box:
    return Box(np.full(whole_number(dim, "dim"), -half_side), half_side)


def _muller_brown(point: Array) -> Array:
    x, y = point[0] - np.array([1, 0, -0.5, -1]), point[1] - np.array([0, 0.5, 1.5, 1])
    xx, xy, yy = np.array([[-1, -1, -6.5, 0.7], [0, 0, 11, 0.6], [-10, -10, -6.5, 0.7]])
    return jnp.sum(np.array([-200, -100, -170, 15]) * jnp.exp(xx * x**2 + xy * x * y + yy * y**2))


def _camel(point: Array) -> Array:
    x, y = point
    return (4 - 2.1 * x**2 + x**4 / 3) * x**2 + x * y + (4 * y**2 - 4) * y**2


def _rastrigin(x: Array) -> Array:
    return jnp.sum(x**2 + 2 * (1 - jnp.cos(jnp.pi * x)))


def _schwefel(x: Array) -> Array:
    return jnp.sum(418.9829 - x * jnp.sin(jnp.sqrt(jnp.abs(x))))


def _two_means(x: Array, data: dict[str, Any]) -> Array:
    means = jnp.concatenate([x, data["fixed_means"]])[:, None]
    logs = jax.scipy.stats.norm.logpdf(data["observations"], means, data["sigma"])
    return -jnp.sum(jax.nn.logsumexp(logs + jnp.log(data["weights"])[:, None], axis=0))
