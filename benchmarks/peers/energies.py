"""Energies with hand-written gradients in NumPy, for the peers and the single chain."""

import math
from pathlib import Path

import numpy as np

IRIS = np.loadtxt(Path(__file__).parents[2] / "jaxelm/models/data/iris.csv", delimiter=",")[:, :4]
_Z, _LOWER = IRIS - IRIS.mean(axis=0), np.tril_indices(4)
_COVARIANCE = _Z.T @ _Z / len(_Z)


def schwefel(x):
    """In plain floats, which for a few coordinates are several times faster than NumPy."""
    energy, gradient = 0.0, []
    for value in x.tolist():
        root = math.sqrt(abs(value))
        sine = math.sin(root)
        energy += 418.9829 - value * sine
        gradient.append(-sine - root * math.cos(root) / 2)
    return energy, np.array(gradient)


def muller_brown(p):
    x, y = p[0] - np.array([1, 0, -0.5, -1]), p[1] - np.array([0, 0.5, 1.5, 1])
    a, b, c = np.array([[-1, -1, -6.5, 0.7], [0, 0, 11, 0.6], [-10, -10, -6.5, 0.7]])
    terms = np.array([-200, -100, -170, 15]) * np.exp(a * x * x + b * x * y + c * y * y)
    return terms.sum(), np.array([terms @ (2 * a * x + b * y), terms @ (b * x + 2 * c * y)])


SURFACES = {
    "muller_brown": (muller_brown, np.array([-1.5, -0.5]), np.array([1.2, 2.0])),
    "schwefel_2": (schwefel, np.full(2, -500.0), np.full(2, 500.0)),
    "schwefel_3": (schwefel, np.full(3, -500.0), np.full(3, 500.0)),
}


def iris(vector):
    """The default mixture energy. A row holds a logit, a mean, and the Cholesky factor of a
    precision with the logarithms of its diagonal."""
    rows, factors, diagonal = vector.reshape(3, 15), np.zeros((3, 4, 4)), np.arange(4)
    logits, means, factors[:, *_LOWER] = rows[:, 0], rows[:, 1:5], rows[:, 5:]
    logs = factors[:, diagonal, diagonal].clip(-30, 30)
    factors[:, diagonal, diagonal] = np.exp(logs)
    log_weights, offsets = logits - np.logaddexp.reduce(logits), _Z - means[:, None]
    joint = -np.sum((offsets @ factors) ** 2, axis=2) / 2
    joint += (log_weights + logs.sum(axis=1) - 2 * np.log(2 * np.pi))[:, None]
    totals = np.logaddexp.reduce(joint)
    shares = np.exp(joint - totals)
    prior = 0.5 * _COVARIANCE / 3**0.5 + 0.01 * means[:, :, None] * means[:, None]
    energy = (
        np.sum(prior @ factors * factors) / 2 - logs.sum() / 2 - log_weights.sum() - totals.sum()
    )

    sizes, weighed = shares.sum(axis=1), offsets * shares[..., None]
    by_factor = (weighed.transpose(0, 2, 1) @ offsets + prior) @ factors
    by_factor[:, diagonal, diagonal] *= np.exp(logs)
    by_factor[:, diagonal, diagonal] -= (sizes + 0.5)[:, None]
    pull = 0.01 * means - weighed.sum(axis=1)
    by_mean = (factors @ (factors.transpose(0, 2, 1) @ pull[..., None]))[..., 0]
    by_logit = (len(_Z) + 3) * np.exp(log_weights) - sizes - 1
    return energy, np.column_stack([by_logit, by_mean, by_factor[:, *_LOWER]]).ravel()


def iris_start(rng):
    """Drawn as jaxelm's own starts are."""
    factor = np.linalg.cholesky(np.linalg.inv(_COVARIANCE)) / 0.03 ** (rng.random((3, 1, 1)) / 2)
    factor[:, range(4), range(4)] = np.log(factor[:, range(4), range(4)])
    return np.column_stack([np.zeros(3), rng.choice(_Z, 3), factor[:, *_LOWER]]).ravel()
