"""The barrier tree of a graph: the two sides of each barrier, and the way over it."""

import heapq
from functools import cached_property

import numpy as np

from jaxelm.landscape.internal import Tree, lowest_forest


class Graph:
    """Of two vertices, the one with the smaller number counts as the lower.

    An edge is passed over for any other that is less than its penalty higher.
    """

    def __init__(
        self, energy: np.ndarray, ends: np.ndarray, heights: np.ndarray, penalties: np.ndarray
    ) -> None:
        self.energy, self.ends, self.heights = energy, ends, heights
        self.forest, self.tops = lowest_forest(energy, ends, heights, penalties)
        """The edges of the minimum spanning forest, from the lowest up; and their heights."""

    @cached_property
    def tree(self) -> Tree:
        """Its edges are numbered by their place in the `forest`."""
        return Tree.build(len(self.energy), self.ends[self.forest], self.tops)

    @cached_property
    def exits(self) -> np.ndarray:
        """For each vertex, the tree's edge by which it first reaches a lower one."""
        return self._gaps_before[self.tree.position]

    @cached_property
    def barriers(self) -> np.ndarray:
        """From each vertex to any lower one."""
        return self.tree.heights[self.exits]

    def bottoms(self, vertex: int) -> np.ndarray:
        """For each vertex, the lowest that it reaches below this one's barrier."""
        begins = self._gaps_before >= self.exits[vertex]
        return self._row[begins][np.cumsum(begins) - 1][self.tree.position]

    def way_out(self, vertex: int, slack: float, dear: int) -> list[int]:
        """On a way to a lower vertex within `slack` of the barrier, the edges that are numbered
        below `dear`. It has as few of those as can be."""
        starts, others, edges, heights = self._adjacency
        limit = self.barriers[vertex] + slack
        waiting: list[tuple[int, int, tuple[int, ...]]] = [(0, vertex, ())]
        passed = set()
        while waiting:
            _, here, taken = heapq.heappop(waiting)
            if here < vertex:
                return list(taken)
            if here in passed:
                continue
            passed.add(here)
            for k in range(starts[here], starts[here + 1]):
                if heights[k] <= limit and others[k] not in passed:
                    further = (*taken, edges[k]) if edges[k] < dear else taken
                    heapq.heappush(waiting, (len(further), others[k], further))
        return []

    @cached_property
    def _gaps_before(self) -> np.ndarray:
        return np.append(len(self.forest), self.tree.gaps)

    @cached_property
    def _row(self) -> np.ndarray:
        return np.argsort(self.tree.position)

    @cached_property
    def _adjacency(self) -> list[list[int]]:
        """Where each vertex's entries start; and each entry's other end, edge and height."""
        ends = self.ends.ravel()
        order = np.argsort(ends, kind="stable")
        starts = np.searchsorted(ends[order], np.arange(len(self.energy) + 1))
        columns = (starts, ends[order ^ 1], order // 2, self.heights[order // 2])
        return [column.tolist() for column in columns]
