"""Exact samples and integrals of sums of functions of one variable each, by quadrature."""

from typing import NamedTuple

import numpy as np
from scipy import optimize, special

_GRID = 40_000


class Drawn(NamedTuple):
    """Z is the mean of the weights, and a region's mass is its share of them."""

    x: np.ndarray
    log_weights: np.ndarray


def axis(function, low, high, beta=1.0):
    """The middles of a fine grid, the log probability of each, and the log integral."""
    width = (high - low) / _GRID
    grid = low + width * (np.arange(_GRID) + 0.5)
    logs = -beta * function(grid, np)
    total = special.logsumexp(logs)
    return grid, logs - total, total + np.log(width)


def sample(functions, low, high, count, rng, beta=1.0):
    """Points from exp(-beta E), their energies, and the log of its integral."""
    columns, energy, log_z = [], 0.0, 0.0
    for function in functions:
        _, logs, integral = axis(function, low, high, beta)
        y = np.interp(rng.random(count), np.append(0, np.exp(logs).cumsum()), _edges(low, high))
        columns.append(y)
        energy = energy + function(y, np)
        log_z += integral
    return np.column_stack(columns), energy, log_z


def beta_below(functions, low, high, roof):
    """The least beta from 1 up at which the mean energy is at most a roof."""

    def excess(beta):
        axes = (axis(function, low, high, beta)[:2] for function in functions)
        return sum(np.exp(p) @ f(y, np) for f, (y, p) in zip(functions, axes, strict=True)) - roof

    return 1.0 if excess(1.0) <= 0 else optimize.brentq(excess, 1, 100, xtol=1e-2)


def _edges(low, high):
    return np.linspace(low, high, _GRID + 1)
