"""The harmonic approximation: the weight of each well, and the flow over each saddle."""

import numpy as np

from jaxelm.landscape._census import Estimate
from jaxelm.landscape._record import Record
from jaxelm.landscape._stationary import Extent, by_node
from jaxelm.landscape._thermal import UNKNOWN, Figure, Totals
from jaxelm.landscape._transitions import Passes

_STRAIGHT = 1e-10
"""A moment of inertia below this share of the greatest is rounding."""


def is_harmonic(record: Record) -> bool:
    """Whether a map's masses are, as those of a database that gives curvatures."""
    stationary = record.stationary
    return (
        stationary is not None
        and stationary.extent is Extent.READ
        and bool(stationary.wells.node.size)
    )


def log_weights(record: Record, temperature: float) -> np.ndarray:
    """Of each node's occupation, up to a constant; NaN where its curvatures are not known."""
    energies = record.network.energies
    wells = by_node(record.stationary, len(energies))
    turning = _log_turning(record, record.network.points, temperature)
    return (
        _log_weight(energies - energies[0], wells.log_product, wells.order, temperature) + turning
    )


def log_flows(record: Record, passes: Passes, temperature: float) -> np.ndarray:
    """Over each pass at equilibrium, with the same constant. It is the same both ways."""
    rise = passes.energies - record.network.energies[0]
    turning = _log_turning(record, passes.points, temperature) - np.log(2 * np.pi)
    return _log_weight(rise, passes.log_product, passes.order, temperature) + turning


def shares(logs: np.ndarray) -> np.ndarray:
    """Weights that sum to 1, apart from any that are NaN."""
    weights = np.exp(logs - np.nanmax(logs))
    return weights / np.nansum(weights)


def harmonic_mass(record: Record, labels: np.ndarray) -> Estimate:
    """Of the nodes with each label, and of the pool. How far off it is, nobody knows."""
    size = labels.max() + 2
    mass = np.bincount(labels % size, shares(log_weights(record, record.temperature)), size)
    return Estimate(mass, np.full(size, np.nan), np.inf)


def harmonic_totals(record: Record) -> Totals:
    """Without the vibrations, since a database does not say how many there are."""
    energies = record.network.energies
    weights = shares(log_weights(record, record.temperature))
    mean = float(weights @ energies)
    capacity = float(weights @ (energies - mean) ** 2) / record.temperature**2
    return Totals(UNKNOWN.log_z, Figure(mean, np.nan), Figure(capacity, np.nan))


def moments_of_inertia(masses: np.ndarray, points: np.ndarray, pinned: bool) -> np.ndarray:
    """The three of each flat point, ascending; or NaN where the point is."""
    moments, known = np.full((len(points), 3), np.nan), np.isfinite(points).all(axis=1)
    x = points[known].reshape(-1, len(masses), 3)
    x = x if pinned else x - np.average(x, axis=1, weights=masses, keepdims=True)
    squares = np.linalg.eigvalsh(x.mT * masses @ x)
    moments[known] = squares.sum(axis=1, keepdims=True) - squares[:, ::-1]
    return moments


def _log_turning(record: Record, points: np.ndarray, temperature: float) -> np.ndarray:
    """The weight of a cluster's free rotation. A straight one vibrates in place of one turn."""
    if not record.masses:
        return np.zeros(len(points))
    moments = moments_of_inertia(np.array(record.masses), points, record.pinned)
    straight = moments < _STRAIGHT * moments[:, -1:]
    return np.log(np.where(straight, temperature / (2 * np.pi), moments)).sum(axis=1) / 2


def _log_weight(
    rise: np.ndarray, log_product: np.ndarray, order: np.ndarray, temperature: float
) -> np.ndarray:
    return -rise / temperature - log_product / 2 - np.log(np.maximum(order, 1))
