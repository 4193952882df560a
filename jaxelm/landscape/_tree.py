"""The barrier tree of a graph, by sorting edges and union-find."""

from typing import NamedTuple

import numpy as np


class Forest:
    """Union-find in which the smallest index of a set is its root."""

    def __init__(self, size: int) -> None:
        self._parent = list(range(size))

    def root(self, node: int) -> int:
        """The smallest index in the node's set."""
        parent = self._parent
        while parent[node] != node:
            parent[node] = node = parent[parent[node]]
        return node

    def join(self, a: int, b: int) -> tuple[int, int]:
        """Unite two sets. Returns their former roots, the smaller first; equal if they were one."""
        a, b = self.root(a), self.root(b)
        elder, younger = min(a, b), max(a, b)
        self._parent[younger] = elder
        return elder, younger


def spanning_edges(size: int, ends: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """Indices of the edges of a minimum spanning forest, lowest first."""
    if not len(ends):
        return np.zeros(0, int)
    from scipy.sparse import csgraph, csr_array  # Slow to import, and reading a map needs none.

    order = np.argsort(heights, kind="stable")
    a, b = ends.take(order, axis=0).astype(np.int32).T
    low = np.minimum(a, b)
    high = np.maximum(a, b)
    ranks = np.unique(low.astype(np.int64) * size + high, return_index=True)[1]
    graph = csr_array((ranks + 1.0, (low[ranks], high[ranks])), shape=(size, size))
    return order[np.sort(csgraph.minimum_spanning_tree(graph).data).astype(int) - 1]


def spills(
    energies: np.ndarray, ends: np.ndarray, heights: np.ndarray, owner: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each node that owns itself, the basin across its lowest pass to a lower one, and that
    climb. Nodes and edges are in ascending order."""
    heir, forest = np.arange(len(owner)), Forest(len(owner))
    listed, depth = owner == heir, np.full(len(owner), np.inf)
    for (a, b), height in zip(ends.tolist(), heights.tolist(), strict=True):
        across = b if forest.root(a) > forest.root(b) else a
        elder, younger = forest.join(a, b)
        if listed[younger]:
            heir[younger] = owner[across] if owner[across] >= 0 else elder
            depth[younger] = height - energies[younger]
    return heir, depth


def owners(
    energies: np.ndarray, ends: np.ndarray, heights: np.ndarray, owner: np.ndarray, min_depth: float
) -> np.ndarray:
    """The owners, once each shallower basin has gone to the one that it spills into."""
    across, depth = spills(energies, ends, heights, owner)
    heir = np.where(depth < min_depth, across, np.arange(len(owner)))
    while (heir[heir] != heir).any():
        heir = heir[heir]
    return np.where(owner >= 0, heir[owner], -1)


class Tree(NamedTuple):
    """A row of leaves in which the barrier between two is the highest gap between them.

    Edges are numbered from the lowest up, and one past the last stands for "no path".
    """

    position: np.ndarray
    """Of each leaf in the row."""
    gaps: np.ndarray
    """The edge that joins each leaf in the row to the next."""
    heights: np.ndarray
    """Of each edge, then infinity."""

    @classmethod
    def build(cls, size: int, ends: np.ndarray, heights: np.ndarray) -> "Tree":
        """From edges in ascending order of height. Each branch begins with its smallest leaf."""
        # A large run builds many trees, so the union-find is written out here.
        parent, following, last = list(range(size)), [-1] * size, list(range(size))
        gap_after = [len(ends)] * size
        for edge, (a, b) in enumerate(zip(*ends.T.tolist(), strict=True)):
            while parent[a] != a:
                parent[a] = a = parent[parent[a]]
            while parent[b] != b:
                parent[b] = b = parent[parent[b]]
            if a > b:
                a, b = b, a
            if a != b:
                parent[b], following[last[a]], gap_after[last[a]] = a, b, edge
                last[a] = last[b]
        row = []
        for node in [node for node in range(size) if parent[node] == node]:
            while node >= 0:
                row.append(node)
                node = following[node]
        gaps = np.array(gap_after, int)[row[:-1]]
        return cls(np.argsort(row), gaps, np.append(heights, np.inf))

    def restrict(self, leaves: np.ndarray) -> "Tree":
        """The tree of some leaves. Paths may still pass through the others."""
        places = np.sort(self.position[leaves])
        gaps = np.maximum.reduceat(np.append(self.gaps, 0), places)[:-1]
        return Tree(np.searchsorted(places, self.position[leaves]), gaps, self.heights)

    def edge(self, i: int, j: int) -> int:
        """The highest edge on the way between two different leaves."""
        start, stop = sorted(self.position[[i, j]])
        return int(self.gaps[start:stop].max())

    def between(self, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        """Barriers for many pairs of different leaves, by doubling."""
        start = np.minimum(self.position[i], self.position[j])
        stop = np.maximum(self.position[i], self.position[j])
        edges, table, span = np.zeros(len(start), int), self.gaps, 1
        while len(table):
            now = (stop - start >= span) & (stop - start < 2 * span)
            edges[now] = np.maximum(table[start[now]], table[stop[now] - span])
            table, span = np.maximum(table[:-span], table[span:]), 2 * span
        return self.heights[edges]

    def matrix(self, energies: np.ndarray) -> np.ndarray:
        """All barriers, with the leaves' own energies on the diagonal."""
        size, gaps = len(energies), self.heights[self.gaps]
        upper = np.full((size, size), -np.inf)
        for place in range(size - 1):
            upper[place, place + 1 :] = np.maximum.accumulate(gaps[place:])
        matrix = np.maximum(upper, upper.T)[np.ix_(self.position, self.position)]
        np.fill_diagonal(matrix, energies)
        return matrix

    def joins(self) -> list[tuple[int, int, int]]:
        """(elder, younger, edge) from the lowest up; a branch is named by its lowest leaf."""
        row, forest = np.argsort(self.position).tolist(), Forest(len(self.position))
        order = np.argsort(self.gaps, kind="stable").tolist()
        return [(*forest.join(row[gap], row[gap + 1]), int(self.gaps[gap])) for gap in order]

    def escapes(self) -> np.ndarray:
        """For each leaf, the edge by which it first reaches a leaf of smaller index."""
        edges = np.full(len(self.position), len(self.heights) - 1)
        for _, younger, edge in self.joins():
            edges[younger] = edge
        return edges
