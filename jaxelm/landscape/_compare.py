"""The distance DE between two maps (thesis section 3.2.2)."""

import numpy as np


def map_distance(
    distances: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    weights: tuple[float, float, float] = (1.0, 1.0, 1.0),
) -> float:
    """DE from the distances between the two sets of minima and the two barrier matrices.

    Minima of the smaller set, lowest first, each take the nearest one still free in the larger.
    Barrier differences count in units of the span of the two trees, and as 1 where only one map
    knows a path. Sets of equal size are matched both ways, and the results averaged.
    """
    if not len(first) or not len(second):
        return float(weights[2] * max(len(first), len(second)))
    known = np.concatenate([matrix[np.isfinite(matrix)] for matrix in (first, second)])
    span = np.ptp(known) or 1.0

    def one_way(gaps: np.ndarray, small: np.ndarray, large: np.ndarray) -> float:
        taken, match = np.zeros(len(large)), []
        for row in gaps:
            match.append(np.argmin(row + taken))
            taken[match[-1]] = np.inf
        other = large[np.ix_(match, match)]
        both = np.isfinite(small) & np.isfinite(other)
        barriers = np.abs(small[both] - other[both]).sum() / span + np.sum(
            small[~both] != other[~both]
        )
        n = len(small)
        terms = gaps[np.arange(n), match].mean(), barriers / n**2, (len(large) - n) / n
        return float(np.dot(weights, terms))

    ways = [(distances, first, second), (distances.T, second, first)]
    return float(np.mean([one_way(*way) for way in ways if len(way[1]) <= len(way[2])]))
