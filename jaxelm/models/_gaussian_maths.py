"""The Gaussian mixture's energy, EM step and Gibbs step, for one point.

Observations enter through fixed quadratic features, so that a batch of points costs one matrix
product. `data` is the dict that `gaussian_mixture` builds.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxelm.models._relabel import best_order
from jaxelm.spaces import linalg

Point = dict[str, Array]
Data = dict[str, Any]

_LONGEST_LEAP = 0.1
"""In a component's own widths. Longer leaps begin to hop ridges."""


def energy(x: Point, data: Data) -> Array:
    """The negative log posterior."""
    return _expect(x, data)[0]


def joint_energy(x: Point, members: Array, data: Data) -> Array:
    """The same, given which component each observation belongs to."""
    coefficients, prior = _terms(x, data)
    return prior - jnp.sum(coefficients * (members @ _features(data).T))


def em_step(x: Point, data: Data) -> Point:
    """One step of EM for the posterior mode. The default prior keeps it inside the space."""
    return m_step(_expect(x, data)[1], data)


def squarem_step(x: Point, data: Data) -> Point:
    """Two steps of EM, a short leap along their curve, and one more: Varadhan and Roland's SQUAREM.

    If the leap goes uphill or out of the space, the result is that of the first two.
    """
    first = em_step(x, data)
    before, responsibilities = _expect(first, data)
    second = m_step(responsibilities, data)
    step = jax.tree.map(jnp.subtract, first, x)
    bend = jax.tree.map(lambda a, b, c: a - 2 * b + c, x, first, second)
    speed, turning = _lengths(step, first), _lengths(bend, first)
    time = jnp.linalg.norm(speed) / (jnp.linalg.norm(turning) + 1e-30)
    time = jnp.maximum(jnp.minimum(time, _LONGEST_LEAP / (2 * speed.max() + 1e-30)), 1)
    leap = jax.tree.map(lambda a, r, v: a + time * (2 * r + time * v), x, step, bend)
    leap["weights"] /= leap["weights"].sum()
    after, responsibilities = _expect(leap, data)
    third = m_step(responsibilities, data)
    return jax.tree.map(lambda a, b: jnp.where(after <= before, a, b), third, second)


def _lengths(change: Point, x: Point) -> Array:
    """Of each component's change in weight, mean and covariance, relative to its own."""
    precisions = linalg.inverse(x["covariances"])[0]
    means = change["means"]
    spread = linalg.matmul(precisions, change["covariances"])
    squares = [
        (change["weights"] / x["weights"]) ** 2,
        jnp.sum(means[:, :, None] * precisions * means[:, None], axis=(1, 2)),
        jnp.sum(spread * spread.mT, axis=(1, 2)) / 2,
    ]
    return jnp.sqrt(jnp.abs(jnp.concatenate(squares)))


def bounded_em_step(x: Point, data: Data) -> Point:
    """EM for a prior too weak to do that: the exact M-step within the covariances' bounds."""
    return bounded(em_step(x, data), data)


def bounded(x: Point, data: Data) -> Point:
    """The mixture with its covariances' eigenvalues clipped to their bounds."""
    units = jnp.outer(data["units"], data["units"])
    clipped = linalg.spectral(lambda v: jnp.clip(v, *data["bounds"]), x["covariances"] / units)
    return x | {"covariances": clipped * units}


def augment(key: Array, x: Point, data: Data) -> tuple[Point, Array]:
    """Data augmentation: draw each observation's component, then the parameters given those.

    With the labels as auxiliary variables, the Hastings ratio is the energy's change, corrected
    where a nearly empty component has to be drawn with more degrees of freedom than it has.
    """
    before, responsibilities = _expect(x, data)
    (count, dim), keys = x["means"].shape, jax.random.split(key, 3)
    above = jax.random.uniform(keys[0], responsibilities.shape[1:]) > jnp.cumsum(
        responsibilities, axis=0
    )
    members = jnp.sum(above[:-1], axis=0) == np.arange(count)[:, None]
    sizes, means, scatter = _posterior(members.astype(float), data)
    exact = sizes + data["strength"] - dim - 2
    freedom = jnp.maximum(exact, dim + 1)

    shapes = jnp.column_stack([sizes + data["alpha"], (freedom[:, None] - np.arange(dim)) / 2])
    gammas, normals = _gamma(keys[1], shapes), _normal(keys[2], (count, dim + 1, dim))
    bartlett = normals[:, 1:] * np.tri(dim, k=-1) + jnp.sqrt(2 * gammas[:, 1:, None]) * np.eye(dim)
    root = linalg.cholesky(scatter)
    middle = linalg.inverse(linalg.matmul(bartlett, bartlett.mT))[0]
    covariances = linalg.matmul(linalg.matmul(root, middle), root.mT)
    covariances = (covariances + covariances.mT) / 2
    shift = jnp.sum(linalg.cholesky(covariances) * normals[:, :1], axis=-1)
    y = {
        "weights": gammas[:, 0] / gammas[:, 0].sum(),
        "means": _mean(data) + means + shift / jnp.sqrt(sizes + data["kappa"])[:, None],
        "covariances": covariances,
    }
    growth = linalg.inverse(covariances)[1] - linalg.inverse(x["covariances"])[1]
    return y, energy(y, data) - before + jnp.sum((freedom - exact) * growth) / 2


def start(key: Array, data: Data) -> Point:
    """A mixture centred on random observations, with widths from narrow to the data's own."""
    count, keys = data["allowed"].shape[0], jax.random.split(key)
    observations = data["observations"]
    centred = observations - _mean(data)
    share = 0.03 ** jax.random.uniform(keys[1], (count, 1, 1))
    floor = 2 * data["bounds"][0] * jnp.diag(data["units"] ** 2)
    return {
        "weights": jnp.full(count, 1 / count),
        "means": observations[jax.random.randint(keys[0], (count,), 0, len(observations))],
        "covariances": share * (centred.T @ centred) / len(observations) + floor,
    }


def relabel(x: Point, reference: Point, data: Data) -> Point:
    """Renumber the components to lie nearest to the reference. Labelled ones keep their place."""

    def features(point: Point) -> Array:
        spreads = point["covariances"] / jnp.outer(data["units"], data["units"])
        parts = [
            point["weights"],
            point["means"] / data["units"],
            spreads.reshape(len(spreads), -1) / 4,
        ]
        return jnp.column_stack(parts)

    cost = jnp.sum((features(reference)[:, None] - features(x)) ** 2, axis=-1)
    barred = (data["labelled"][:, None] | data["labelled"]) & ~np.eye(len(cost), dtype=bool)
    order = best_order(jnp.where(barred, cost.sum() + 1, cost))
    return {name: part[order] for name, part in x.items()}


def prior_scale(data: Data) -> Array:
    """The mode of the prior on covariances: a given matrix, or a share of the data's covariance.

    Like the mean it is derived here, so that derivatives by an observation take it in.
    """
    centred = data["observations"] - _mean(data)
    return data["scale"] + data["scale_share"] * (centred.T @ centred) / len(centred)


def _mean(data: Data) -> Array:
    return data["observations"].mean(axis=0)


def _features(data: Data) -> Array:
    """1, z and the upper triangle of z z' for each centred observation z, as columns."""
    z = (data["observations"] - _mean(data)).T
    rows, columns = np.triu_indices(len(z))
    return jnp.concatenate([jnp.ones_like(z[:1]), z, z[rows] * z[columns]])


def _terms(x: Point, data: Data) -> tuple[Array, Array]:
    """Each component's log density as coefficients of the features, and the prior's energy."""
    means, dim = x["means"] - _mean(data), x["means"].shape[1]
    precisions, log_dets = linalg.inverse(x["covariances"])
    linear = jnp.sum(precisions * means[:, None, :], axis=-1)
    squares, log_weights = jnp.sum(linear * means, axis=-1), jnp.log(x["weights"])
    rows, columns = np.triu_indices(dim)
    quadratic = precisions[:, rows, columns] * np.where(rows == columns, -0.5, -1)
    constant = log_weights - (log_dets + squares + dim * np.log(2 * np.pi)) / 2
    prior = data["strength"] / 2 * (log_dets + jnp.sum(prior_scale(data) * precisions, axis=(1, 2)))
    prior += data["kappa"] / 2 * squares - (data["alpha"] - 1) * log_weights
    return jnp.column_stack([constant, linear, quadratic]), prior.sum()


def _expect(x: Point, data: Data) -> tuple[Array, Array]:
    """The energy, and each component's responsibility for each observation."""
    coefficients, prior = _terms(x, data)
    logs = jnp.where(data["allowed"], coefficients @ _features(data), -jnp.inf)
    top = jax.lax.stop_gradient(logs.max(axis=0))
    odds = jnp.exp(logs - top)
    total = odds.sum(axis=0)
    return prior - top.sum() - _sum_of_logs(total), odds / total


@jax.custom_jvp
def _sum_of_logs(values: Array) -> Array:
    """For values near 1. Logarithms are not vectorised on CPU, so take one per 8 values."""
    size = len(values) // 8
    products = math.prod(values[k * size : (k + 1) * size] for k in range(8))
    return jnp.log(products).sum() + jnp.log(values[8 * size :].prod())


_sum_of_logs.defjvps(lambda change, _, values: jnp.sum(change / values))


def _posterior(responsibilities: Array, data: Data) -> tuple[Array, Array, Array]:
    """Each component's size, and its normal-inverse-Wishart centre and scatter."""
    dim = data["observations"].shape[1]
    moments = responsibilities @ _features(data).T
    sizes, sums = moments[:, 0], moments[:, 1 : dim + 1]
    place = np.zeros((dim, dim), int)
    place[np.triu_indices(dim)] = np.arange(dim * (dim + 1) // 2)
    squares = moments[:, dim + 1 + np.maximum(place, place.T)]
    shrunk = jnp.maximum(sizes + data["kappa"], 1e-300)
    outer = sums[:, :, None] * sums[:, None, :] / shrunk[:, None, None]
    return sizes, sums / shrunk[:, None], data["strength"] * prior_scale(data) + squares - outer


def m_step(responsibilities: Array, data: Data) -> Point:
    """The posterior mode, given each component's part in each observation."""
    sizes, means, scatter = _posterior(responsibilities, data)
    weights = jnp.maximum(sizes + data["alpha"] - 1, 1e-300)
    return {
        "weights": weights / weights.sum(),
        "means": means + _mean(data),
        "covariances": scatter / jnp.maximum(sizes + data["strength"], 1e-300)[:, None, None],
    }


def _gamma(key: Array, shapes: Array) -> Array:
    """Gamma draws for shapes of at least 1, by Marsaglia and Tsang's method without its loop.

    Each of the six tries succeeds 95 times in 100 or more. If all fail, the result is NaN.
    """
    d = shapes - 1 / 3
    keys, size = jax.random.split(key), (6, *shapes.shape)
    normal, exponential = _normal(keys[0], size), jax.random.exponential(keys[1], size)
    v = (1 + normal / jnp.sqrt(9 * d)) ** 3
    good = (v > 0) & (-exponential < normal**2 / 2 + d * (1 - v + jnp.log(jnp.abs(v))))
    first = jnp.take_along_axis(v, jnp.argmax(good, axis=0)[None], axis=0)[0]
    return jnp.where(good.any(axis=0), d * first, jnp.nan)


def _normal(key: Array, shape: tuple[int, ...]) -> Array:
    """Box and Muller's normal draws. JAX's own are long, and XLA compiles them for each use."""
    dice = jax.random.uniform(key, (2, *shape))
    return jnp.sqrt(-2 * jnp.log1p(-dice[0])) * jnp.cos(2 * np.pi * dice[1])
