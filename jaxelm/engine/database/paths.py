"""A table of paths between minima."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Paths(NamedTuple):
    """Each row is a way between two nodes, over a route whose two ends descend to them."""

    ends: np.ndarray
    heights: np.ndarray
    verified: np.ndarray
    """Whether the height is a saddle's, and not only an upper bound."""
    offsets: np.ndarray
    waypoints: np.ndarray

    @classmethod
    def of(
        cls,
        ends: np.ndarray,
        heights: np.ndarray,
        verified: np.ndarray | bool,
        routes: np.ndarray | Sequence[np.ndarray],
    ) -> "Paths":
        """From an array of routes of one length, or from a list of one or more routes."""
        if isinstance(routes, np.ndarray):
            offsets = routes.shape[1] * np.arange(len(routes) + 1)
            waypoints = routes.reshape(-1, routes.shape[-1])
        else:
            offsets = np.cumsum([0, *map(len, routes)])
            waypoints = np.concatenate(routes)
        return cls(ends, heights, np.zeros(len(heights), bool) | verified, offsets, waypoints)

    def route(self, row: int) -> np.ndarray:
        """The polyline of one row."""
        return self.waypoints[self.offsets[row] : self.offsets[row + 1]]

    def take(self, rows: np.ndarray) -> "Paths":
        """Some rows."""
        lengths = np.diff(self.offsets)[rows]
        offsets = np.append(0, np.cumsum(lengths))
        points = np.arange(offsets[-1]) + np.repeat(self.offsets[rows] - offsets[:-1], lengths)
        columns = (self.ends[rows], self.heights[rows], self.verified[rows])
        return Paths(*columns, offsets, self.waypoints[points])

    def extended(self, new: "Paths") -> "Paths":
        """With more rows at the end."""
        new = new._replace(offsets=self.offsets[-1] + new.offsets[1:])
        return Paths(*(np.concatenate(pair) for pair in zip(self, new, strict=True)))
