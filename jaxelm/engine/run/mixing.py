"""Statistics of how well groups of chains agree."""

import numpy as np


def classical_scaling(features: np.ndarray, dimensions: int) -> np.ndarray:
    """Torgerson's MDS embedding, which for Euclidean distances is the principal components."""
    vectors, values, _ = np.linalg.svd(features - features.mean(axis=0), full_matrices=False)
    return (vectors * values)[:, values > 1e-8 * values[0]][:, :dimensions]


def gelman_rubin(samples: np.ndarray, group: np.ndarray) -> float:
    """The square root of Brooks and Gelman's multivariate potential scale reduction factor."""
    members = [samples[group == label] for label in np.unique(group)]
    members = [rows for rows in members if len(rows) > 1]
    if len(members) < 2 or not samples.shape[1]:
        return np.nan
    m = len(members)
    n = np.mean([len(rows) for rows in members])
    within = np.atleast_2d(np.mean([np.cov(rows.T) for rows in members], axis=0))
    between = np.atleast_2d(np.cov(np.array([rows.mean(axis=0) for rows in members]).T))
    largest = np.linalg.eigvals(np.linalg.pinv(within) @ between).real.max()
    return float(np.sqrt((n - 1) / n + (m + 1) / m * largest))


def flatness(visits: np.ndarray, target: np.ndarray, basins: int) -> float:
    """The worse overlap of visits with their target: by level, or by the lowest `basins`."""
    if not visits.any():
        return np.nan

    def overlap(a: np.ndarray, b: np.ndarray) -> float:
        return float(np.minimum(a / (a.sum() or 1), b / (b.sum() or 1)).sum())

    by_level = overlap(visits.sum(axis=0), target.sum(axis=0))
    return min(by_level, overlap(visits[:basins].sum(axis=1), target[:basins].sum(axis=1)))


def unseen_species(sighted: np.ndarray) -> float:
    """Chao's estimate of the missing rows, from those that only one or two groups met."""
    groups = sighted.shape[1]
    witnesses = sighted.sum(axis=1)
    once = int(np.sum(witnesses <= 1))
    twice = int(np.sum(witnesses == 2))
    return (groups - 1) / groups * once * max(once - 1, 1) / (2 * (twice + 1))
