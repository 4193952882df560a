"""A graph of minima: the two sides of each barrier, and the way over it."""

import heapq
from functools import cached_property

import numpy as np

from jaxelm.landscape.internal import Tree, spanning_edges


class Graph:
    """Minima, numbered from the lowest up, and edges. The first `rough` edges are not verified."""

    def __init__(
        self, energy: np.ndarray, ends: np.ndarray, heights: np.ndarray, rough: int
    ) -> None:
        """An edge with a negative end is left out."""
        self.energy = energy
        self._rough = rough
        self._edges = np.flatnonzero(ends.min(axis=1) >= 0)
        self._ends, self._heights = ends[self._edges], heights[self._edges]
        forest = spanning_edges(len(energy), self._ends, self._heights)
        self._tree = Tree.build(len(energy), self._ends[forest], self._heights[forest])
        self._leaves = np.argsort(self._tree.position)
        self._escapes = np.append(len(forest), self._tree.gaps)[self._tree.position]
        self.barriers = self._tree.heights[self._escapes]
        """From each vertex to any lower one."""

    def usual_climb(self) -> float:
        """From a minimum to a saddle; infinite while none is known."""
        climbs = self._heights[:, None] - self.energy[self._ends]
        climbs = climbs[climbs > 0]
        return float(np.median(climbs)) if len(climbs) else np.inf

    def sides(self, vertex: int) -> tuple[np.ndarray, np.ndarray]:
        """The vertices on this and on the other side of a vertex's barrier. If it has none, the
        other side is the lowest vertex's part of the graph."""
        gaps, place, edge = self._tree.gaps, self._tree.position[vertex], self._escapes[vertex]
        cuts = np.concatenate([[0], 1 + np.flatnonzero(gaps >= edge), [len(self.energy)]])
        own = np.searchsorted(cuts, place)
        other = own - 1 if np.isfinite(self.barriers[vertex]) else 0
        return self._leaves[place : cuts[own + 1]], self._leaves[cuts[other] : cuts[other + 1]]

    def way_out(self, vertex: int, slack: float) -> list[int]:
        """The fewest rough edges on a way to a lower vertex, within `slack` of the barrier."""
        starts, others, edges = self._adjacency
        limit = self.barriers[vertex] + slack
        waiting: list[tuple[int, int, tuple[int, ...]]] = [(0, vertex, ())]
        passed = set()
        while waiting:
            _, here, rough = heapq.heappop(waiting)
            if here < vertex:
                return list(rough)
            if here in passed:
                continue
            passed.add(here)
            near = np.arange(starts[here], starts[here + 1])
            near = near[self._heights[edges[near]] <= limit]
            for other, edge in zip(others[near].tolist(), self._edges[edges[near]], strict=True):
                further = (*rough, int(edge)) if edge < self._rough else rough
                heapq.heappush(waiting, (len(further), other, further))
        return []

    @cached_property
    def _adjacency(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Where each vertex's entries start; and for each entry, the other end and the edge."""
        ends = self._ends.ravel()
        order = np.argsort(ends, kind="stable")
        starts = np.searchsorted(ends[order], np.arange(len(self.energy) + 1))
        return starts, ends[order ^ 1], order // 2
