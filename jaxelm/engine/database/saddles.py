"""The table of saddles."""

from typing import NamedTuple

import numpy as np

from jaxelm.engine.database import identity
from jaxelm.engine.database.minima import Minima

UNTRACED, TRACED, HOPPED = range(3)
"""Whether the descents from a saddle have been retraced, and whether one then hopped a ridge."""


class SaddleTable(NamedTuple):
    """Every saddle that has been descended from, whether or not it lowers the tree."""

    ends: np.ndarray
    energy: np.ndarray
    features: np.ndarray
    """Sketched."""
    routes: np.ndarray
    """Three points: a little way down one side, the saddle, a little way down the other."""
    status: np.ndarray

    @classmethod
    def empty(cls, minima: Minima) -> "SaddleTable":
        """With none."""
        nodes = minima.nodes
        routes, whole = np.zeros((0, 3, nodes.x.shape[1])), np.zeros(0, int)
        features = identity.sketch(nodes.features[:0])
        return cls(np.zeros((0, 2), int), np.zeros(0), features, routes, whole)
