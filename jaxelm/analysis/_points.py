"""Energies, descents and basins of a batch of points."""

import warnings
from typing import Any

import numpy as np

from jaxelm.engine.session import Database, Session, in_64_bits
from jaxelm.landscape import Landscape
from jaxelm.landscape.internal import POOL, view
from jaxelm.problem import Problem, flat_batch


def evaluate(problem: Problem, points: Any) -> np.ndarray:
    """The energy of each point in a batch, in float64."""
    with in_64_bits():
        session = Session(problem)
        x = flat_batch(problem.space, points)
        x = session.confined(x, "points") if session.geometry.discrete else x
        return session.raw_energies(x)


def descend(problem: Problem, points: Any) -> Any:
    """The minimum that each point in a batch descends to, polished, as a batch of points.

    This is the descent that defines basins. A point from which no minimum is reached gives the
    lowest point that was, and a warning.
    """
    with in_64_bits():
        session = Session(problem)
        x = session.confined(flat_batch(problem.space, points), "points")
        if len(x):
            x, reached = session.minima_below(x)
            if (failed := np.flatnonzero(~reached)).size:
                warnings.warn(
                    f"{len(failed)} of {len(x)} descents reached no minimum, the first from "
                    f"points[{failed[0]}]. The energy may be non-finite or not smooth there.",
                    stacklevel=2,
                )
        return session.geometry.unravel(session.geometry.wrap(x))


def locate(problem: Problem, landscape: Landscape, points: Any) -> np.ndarray:
    """The number of the basin that each point in a batch lies in, or -1 if the map lacks it."""
    with in_64_bits():
        session = Session(problem)
        database, (number,) = session.restore([landscape], edges=False)
        found = basins(session, database, points)
    labels = np.full(len(database.minima.nodes.x) + 1, -1)
    labels[database.minima.roots(number)] = view(landscape).labels
    return labels[found]


def basins(session: Session, database: Database, points: Any) -> np.ndarray:
    """The database's node below each of a user's points. New minima in the region are admitted."""
    x = flat_batch(session.problem.space, points)
    if session.hooks.zero_modes is not None:  # An image of a point outside may lie inside.
        images = session.align(x, session.reference)
        x = np.where(session.confine(images)[0][:, None], images, x)
    x = session.confined(x, "points")
    if not session.hooks.loose:
        # Ties and rounding could send two images of a point different ways, so use one for all.
        x = session.geometry.wrap(session.align(x, session.reference))
    x, beyond = session.entered(x)
    nodes = np.full(len(x), POOL)
    nodes[~beyond] = database.label(x[~beyond])
    return nodes
