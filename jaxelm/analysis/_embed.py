"""The MDS diagnostic of thesis section 3.2, with any distance between points."""

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.distance import squareform

from jaxelm.arguments import whole_number
from jaxelm.engine.session import Session, gelman_rubin, in_64_bits
from jaxelm.landscape import Landscape
from jaxelm.landscape.internal import view
from jaxelm.problem import Problem

Metric = Callable[[Any, Any], float]


class Embedding(NamedTuple):
    """Samples laid out in three dimensions at most.

    Attributes:
        coordinates: a row for each of the first of `landscape.samples`.
        halves: which half of the chains, 0 or 1, each came from.
        gelman_rubin: how far the halves differ there; 1 is ideal, and above 1.2 is poor.
    """

    coordinates: np.ndarray
    halves: np.ndarray
    gelman_rubin: float


def embed(
    problem: Problem, landscape: Landscape, *, metric: Metric | None = None, samples: int = 100
) -> Embedding:
    """Lay out some of the chains' samples by classical MDS, to see whether their halves mix.

    `metric(a, b)` is the distance between two points, such as `aog.metric(aog.from_mixture)`. By
    default it is the space's own, to the nearest equivalent point.
    """
    with in_64_bits():
        session, count = Session(problem), whole_number(samples, "samples", 8)
        session.check(landscape)
        x, halves = (
            view(landscape).record.trace.samples[:count],
            view(landscape).record.trace.halves[:count],
        )
        if len(x) < 8:
            raise ValueError("This map has too few samples. Run explore with a larger budget.")
        if metric is None:
            gaps = session.distance(*(x[rows] for rows in np.triu_indices(len(x), 1)))
        else:
            pairs = itertools.combinations(map(session.geometry.unravel, x), 2)
            gaps = np.array([metric(a, b) for a, b in pairs], float)
    squares = squareform(gaps**2)
    squares -= squares.mean(axis=0)
    values, vectors = np.linalg.eigh((squares.mean(axis=1, keepdims=True) - squares) / 2)
    kept = np.flatnonzero(values > 1e-12 * values[-1])[::-1][:3]
    coordinates = vectors[:, kept] * np.sqrt(values[kept])
    return Embedding(coordinates, halves, gelman_rubin(coordinates, halves))
