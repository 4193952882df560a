"""The barrier tree of a draft and its atlas together."""

import heapq
from functools import cached_property

import numpy as np

from jaxelm.engine.prospecting.draft import REFUSED, Draft
from jaxelm.landscape.internal import Tree, spanning_edges


class Graph:
    """At one moment. Its vertices are the distinct minima, numbered from the lowest up.

    Its edges are the draft's tops, in their order, and then the atlas's verified passes.
    """

    def __init__(self, draft: Draft) -> None:
        state, atlas = draft.state, draft.atlas
        bottoms, table = state.bottoms, atlas.state.passes.transitions
        every = np.arange(len(bottoms.x))
        own = np.where(bottoms.node >= 0, state.rows[atlas.registry.roots(bottoms.node)], every)
        rows = np.unique(own[bottoms.node != REFUSED])
        self.rows = rows[np.argsort(bottoms.energy[rows], kind="stable")]
        """The bottom of each vertex."""
        self.energy = bottoms.energy[self.rows]
        vertex = np.full(len(every), -1)
        vertex[self.rows] = np.arange(len(rows))
        vertex = vertex[own]
        self.of_nodes = vertex[state.rows]
        """The vertex of each of the atlas's nodes."""

        ends = vertex[np.concatenate([state.tops.ends, state.rows[table.ends[table.verified]]])]
        heights = np.append(state.tops.heights, table.heights[table.verified])
        self._rough = len(state.tops.heights)
        self._edges = np.flatnonzero(ends.min(axis=1) >= 0)
        self._ends, self._heights = ends[self._edges], heights[self._edges]
        forest = spanning_edges(len(rows), self._ends, self._heights)
        self._tree = Tree.build(len(rows), self._ends[forest], self._heights[forest])
        self._leaves = np.argsort(self._tree.position)
        self._escapes = np.append(len(forest), self._tree.gaps)[self._tree.position]
        self.barriers = self._tree.heights[self._escapes]
        """From each vertex to any lower one."""

    def usual_climb(self) -> float:
        """From a minimum to a saddle; infinite while none is known."""
        climbs = self._heights[:, None] - self.energy[self._ends]
        return float(np.median(climbs)) if climbs.size else np.inf

    def sides(self, vertex: int) -> tuple[np.ndarray, np.ndarray]:
        """The vertices on this and on the other side of a vertex's barrier. If it has none, the
        other side is the lowest vertex's part of the graph."""
        gaps, place, edge = self._tree.gaps, self._tree.position[vertex], self._escapes[vertex]
        cuts = np.concatenate([[0], 1 + np.flatnonzero(gaps >= edge), [len(self.rows)]])
        own = np.searchsorted(cuts, place)
        other = own - 1 if np.isfinite(self.barriers[vertex]) else 0
        return self._leaves[place : cuts[own + 1]], self._leaves[cuts[other] : cuts[other + 1]]

    def way_out(self, vertex: int, slack: float) -> list[int]:
        """The fewest tops that lead from a vertex to a lower one, within `slack` of its barrier."""
        starts, others, edges = self._adjacency
        limit = self.barriers[vertex] + slack
        waiting: list[tuple[int, int, tuple[int, ...]]] = [(0, vertex, ())]
        passed = set()
        while waiting:
            _, here, tops = heapq.heappop(waiting)
            if here < vertex:
                return list(tops)
            if here in passed:
                continue
            passed.add(here)
            near = np.arange(starts[here], starts[here + 1])
            near = near[self._heights[edges[near]] <= limit]
            for other, edge in zip(others[near].tolist(), self._edges[edges[near]], strict=True):
                further = (*tops, int(edge)) if edge < self._rough else tops
                heapq.heappush(waiting, (len(further), other, further))
        return []

    @cached_property
    def _adjacency(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Where each vertex's entries start; and for each entry, the other end and the edge."""
        ends = self._ends.ravel()
        order = np.argsort(ends, kind="stable")
        starts = np.searchsorted(ends[order], np.arange(len(self.rows) + 1))
        return starts, ends[order ^ 1], order // 2
