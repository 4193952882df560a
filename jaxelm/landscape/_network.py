"""Minima and the passes between them."""

from typing import NamedTuple

import numpy as np

from jaxelm.landscape._tree import Tree, owners, spanning_edges

STRICT, FLAT, KINK, SOFT, UNVERIFIED = range(5)
"""How a minimum was verified: by positive curvature, or else by probing. A SOFT bottom is smooth
and a single point, like that of x**4, but has no curvature to show it. An UNVERIFIED point is
only the end of a descent."""


class Network(NamedTuple):
    """Nodes in ascending order of energy, and a spanning forest in ascending order of height.

    It includes minima that a landscape does not list, since low paths may lead through them.
    """

    energies: np.ndarray
    points: np.ndarray
    features: np.ndarray
    """A few numbers that equivalent points share, by which maps merge without their problem."""
    shapes: np.ndarray
    radii: np.ndarray
    """How far from each minimum, in the space's units, a converged descent may stop."""
    ends: np.ndarray
    heights: np.ndarray
    verified: np.ndarray
    offsets: np.ndarray
    waypoints: np.ndarray
    tops: np.ndarray = np.zeros((0, 0))
    """In a discrete space, the highest state of each pass. It may be empty."""
    settled: np.ndarray = np.zeros(0, bool)
    """Whether each pass is a bound that independent searches agree on. It may be empty."""

    def route(self, edge: int) -> np.ndarray:
        """A polyline over the pass, whose two ends descend to the edge's two nodes.

        Over a saddle it has three points, and the middle one is the saddle.
        """
        return self.waypoints[self.offsets[edge] : self.offsets[edge + 1]]

    def all_settled(self) -> np.ndarray:
        """`settled`, with an entry for every pass."""
        return self.settled if len(self.settled) else np.zeros(len(self.heights), bool)

    def owners(self, owner: np.ndarray, min_depth: float) -> np.ndarray:
        """With each basin of less than that depth gone to the one that it spills into."""
        return (
            owners(self.energies, self.ends, self.heights, owner, min_depth) if min_depth else owner
        )

    def tree(self) -> Tree:
        """The barrier tree of all nodes."""
        return Tree.build(len(self.energies), self.ends, self.heights)


def lowest_forest(
    energies: np.ndarray, ends: np.ndarray, heights: np.ndarray, penalties: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The edges that a network keeps, in its order, and their heights, which no end exceeds.

    An edge is passed over for any other that is less than its penalty higher.
    """
    edges = spanning_edges(len(energies), ends, heights + penalties)
    heights = np.maximum(heights[edges], energies[ends[edges]].max(axis=1))
    order = np.argsort(heights, kind="stable")
    return edges[order], heights[order]
