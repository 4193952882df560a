"""Where the two sides of a barrier lie near each other."""

from collections.abc import Sequence

import numpy as np

from jaxelm.engine.database.candidates import Points

_COMPARED_PER_PAIR = 512
"""Near pairs are sought among so many of each side's points."""
_APPROACHES = 3


def near_pairs(
    points: Points, sides: Sequence[np.ndarray], count: int, rng: np.random.Generator
) -> np.ndarray:
    """Pairs of points, one from each side, found by going from nearest to nearest.

    A point counts as further the more it has been tried.
    """
    most = _COMPARED_PER_PAIR * count
    sides = [rng.choice(s, most, replace=False) if len(s) > most else s for s in sides]
    places = [points.x[side].astype(np.float32) for side in sides]
    unit = max(np.ptp(points.x[sides[0][0]]), 1) ** 2
    own = [
        np.einsum("ij,ij->i", x, x) + unit * np.sqrt(points.tries[side], dtype=np.float32)
        for x, side in zip(places, sides, strict=True)
    ]
    chosen = [rng.integers(len(side), size=count) for side in sides]
    for turn in range(1, 1 + rng.integers(1, _APPROACHES + 1)):
        here, there = turn % 2, 1 - turn % 2
        gaps = own[here] - 2 * places[there][chosen[there]] @ places[here].T
        chosen[here] = gaps.argmin(axis=1)
    # The nearest need not be the easiest to reach, so some pairs take a later one.
    ranks = ((gaps.shape[1] + 1) ** rng.random(len(gaps)) ** 2 - 1).astype(int)
    chosen[here] = np.array(
        [np.argpartition(row, k)[k] for row, k in zip(gaps, ranks, strict=True)]
    )
    return np.column_stack([side[rows] for side, rows in zip(sides, chosen, strict=True)])
