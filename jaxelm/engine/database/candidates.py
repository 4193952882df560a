"""Ends of descents, and links between them, that have not been verified.

Verifying a find costs several times what making it does, and most finds do not matter to the map.
"""

from typing import NamedTuple

import numpy as np

from jaxelm.engine.database import identity
from jaxelm.engine.database.edges import Edges
from jaxelm.engine.database.graph import Graph
from jaxelm.engine.database.guesses import pair_keys
from jaxelm.engine.database.identity import Marks
from jaxelm.engine.database.minima import Minima
from jaxelm.engine.database.paths import Paths
from jaxelm.engine.local.descents import Ends
from jaxelm.engine.runtime.rows import concatenate, take
from jaxelm.kernels.descent import CONVERGED
from jaxelm.landscape.internal import POOL

WAITING, REFUSED, SHALLOW = POOL, POOL - 1, POOL - 2
"""In place of a node: the point is yet to be verified, was no minimum, or could be led down."""
_SAME = 5
"""In the finest of `Local.grains`: ends that lie this close are of one minimum."""
_AT_ONCE = 2048
_MOST, _BYTES = 2**17, 2**26
"""Limits on the points, and on the links: in number, and in the size of their coordinates."""
_THINNED, _THINNINGS = 0.75, 8
"""The share of that which thinning aims to leave, and its rounds."""


class Points(NamedTuple):
    """One for each minimum, as far as they can be told apart."""

    x: np.ndarray
    """A discrete state is the image that lies nearest to the reference."""
    energy: np.ndarray
    features: np.ndarray
    """Sketched."""
    node: np.ndarray
    tries: np.ndarray
    """Searches that have begun at it, or aimed for it."""
    sighted: np.ndarray


class Links(NamedTuple):
    """Ways from the basin of one point to that of another."""

    paths: Paths
    """In a continuous space, each route is one point, and a rough saddle lies halfway to it from
    the start. In a discrete one it is a column of moves. `verified` says that it has been tried."""
    starts: np.ndarray
    halves: np.ndarray

    def take(self, rows: np.ndarray) -> "Links":
        """Some rows."""
        return Links(self.paths.take(rows), self.starts[rows], self.halves[rows])


class Survey(NamedTuple):
    """A graph of some links. Its first vertices are the verified minima, from the lowest up."""

    graph: Graph
    vertex: np.ndarray
    """Of each point, or -1."""
    links: np.ndarray
    """The row of each of the graph's first edges. Any others are verified."""

    def sides(self, rank: int) -> tuple[np.ndarray, np.ndarray]:
        """Below a minimum's barrier: the points that it reaches, and those that lower minima do."""
        bottoms = np.append(self.graph.bottoms(rank), rank + 1)[self.vertex]
        return np.flatnonzero(bottoms == rank), np.flatnonzero(bottoms < rank)

    def way_out(self, rank: int, slack: float = 0.0) -> np.ndarray:
        """The links from a minimum, over its barrier, to a lower one."""
        return self.links[self.graph.way_out(rank, slack, len(self.links))]


class Candidates:
    """The verified minima are among the points too, so that one graph has all that is known."""

    def __init__(self, minima: Minima, edges: Edges) -> None:
        self._minima, self._edges, self._local = minima, edges, minima.local
        x, real, whole = minima.nodes.x[:0], np.zeros(0), np.zeros(0, int)
        features = identity.sketch(minima.nodes.features[:0])
        self.points = Points(x, real, features, whole, whole, whole)
        routes = np.zeros((0, 1, 1), np.int32) if self._local.geometry.discrete else x[:, None]
        self.links = Links(Paths.of(np.zeros((0, 2), int), real, False, routes), x, whole)
        self.copied = 0
        """How many nodes have a point."""

    def add(self, x: np.ndarray, energy: np.ndarray, sighted: np.ndarray | int = 0) -> np.ndarray:
        """The point for each end, which is made if there is none. Some groups have met each."""
        self._copy_nodes()
        rows = self._rows(x, energy, self._local.program.fingerprint(x))
        np.bitwise_or.at(self.points.sighted, rows, sighted)
        self._minima.sight(self.points.node[rows], self.points.sighted[rows])
        return rows

    def find(self, x: np.ndarray, energy: np.ndarray) -> np.ndarray:
        """The point for each end, or -1."""
        features = identity.sketch(self._local.program.fingerprint(x))
        return self._match(Marks(features, energy))

    def link(self, new: Links) -> None:
        """Keep the lowest that each half has found between two points."""
        (a, b), old = new.paths.ends.T, self.links
        new = new.take(np.flatnonzero((a != b) & (np.minimum(a, b) >= 0)))
        links = Links(old.paths.extended(new.paths), *concatenate([old[1:], new[1:]]))
        order = np.argsort(links.paths.heights, kind="stable")
        keys = pair_keys(np.sort(links.paths.ends, axis=1), links.halves)
        self.links = links.take(np.sort(order[np.unique(keys[order], return_index=True)[1]]))

    def unlink(self, rows: np.ndarray) -> None:
        """Drop some links."""
        self.links = self.links.take(np.delete(np.arange(len(self.links.halves)), rows))

    def waiting(self, cutoff: float, min_depth: float = 0.0) -> np.ndarray:
        """The points up to an energy that are yet to be verified, from the lowest up; but not those
        from which links lead down with less than some climb."""
        points, paths = self.points, self.links.paths
        wanted = (points.node == WAITING) & (points.energy <= cutoff)
        if min_depth and wanted.any():
            order = np.argsort(points.energy, kind="stable")
            rank = np.argsort(order)
            graph = Graph(points.energy[order], rank[paths.ends], paths.heights, 0 * paths.heights)
            wanted &= graph.barriers[rank] - points.energy >= min_depth
        rows = np.flatnonzero(wanted)
        return rows[np.argsort(self.points.energy[rows], kind="stable")]

    def verify(self, rows: np.ndarray) -> None:
        """Make minima of some points, or refuse them."""
        points = self.points
        ends = Ends(points.x[rows], points.energy[rows], np.full(len(rows), CONVERGED))
        nodes = self._minima.identify(ends)
        points.node[rows] = np.where(nodes == POOL, REFUSED, nodes)
        self._minima.sight(nodes, points.sighted[rows])

    def survey(self, halves: int, with_edges: bool) -> Survey:
        """Of the links that some halves have found, and perhaps of the verified saddles too."""
        self._copy_nodes()
        points, paths, numbers = self.points, self.links.paths, self._edges.numbering()
        energy = self._minima.nodes.energy[self._minima.nodes.ranked()]
        waiting = np.isin(points.node, (WAITING, SHALLOW))
        vertex = np.where(points.node >= 0, numbers[points.node.clip(0)], -1)
        vertex[waiting] = len(energy) + np.arange(waiting.sum())
        ends = vertex[paths.ends]
        rows = np.flatnonzero((self.links.halves & halves > 0) & (ends.min(axis=1) >= 0))
        table = self._edges.table
        saddles = table.verified & with_edges
        ends = np.concatenate([ends[rows], numbers[table.ends[saddles]]])
        heights = np.append(paths.heights[rows], table.heights[saddles])
        graph = Graph(np.append(energy, points.energy[waiting]), ends, heights, 0 * heights)
        return Survey(graph, vertex, rows)

    def thin(self) -> None:
        """If there are too many, drop the highest links, and the highest dead ends that no search
        has used. Points may then have other rows."""
        points = self.points
        most = min(_MOST, _BYTES // max(points.x[:1].nbytes, 1))
        if len(self.links.halves) > most + 2 * len(points.x):
            self.unlink(np.argsort(self.links.paths.heights, kind="stable")[2 * len(points.x) :])
        if len(points.x) <= most + self.copied:
            return
        ends, kept = self.links.paths.ends, np.ones(len(points.x), bool)
        order = np.lexsort((-points.energy, points.tries > 0))
        order = order[points.node[order] < 0]
        for _ in range(_THINNINGS):
            degrees = np.bincount(ends[kept[ends].all(axis=1)].ravel(), minlength=len(kept))
            loose = order[kept[order] & (degrees[order] <= max(np.median(degrees[kept]), 1))]
            excess = max(kept.sum() - int(_THINNED * most) - self.copied, 0)
            kept[loose[: min(excess, len(loose) // 2)]] = False
        links = self.links.take(np.flatnonzero(kept[ends].all(axis=1)))
        paths = links.paths._replace(ends=(np.cumsum(kept) - 1)[links.paths.ends])
        self.points, self.links = take(points, np.flatnonzero(kept)), links._replace(paths=paths)

    def _copy_nodes(self) -> None:
        nodes = self._minima.nodes
        if len(new := np.arange(self.copied, len(nodes.x))):
            new = new[nodes.root[new] == new]
            rows = self._rows(nodes.x[new], nodes.energy[new], nodes.features[new])
            taken = self.points.node[rows] >= 0
            taken |= ~np.isin(np.arange(len(rows)), np.unique(rows, return_index=True)[1])
            # Minima may lie closer than ends can be told apart.
            extra = new[taken & (self.points.node[rows] != new)]
            self.points.node[rows[~taken]] = new[~taken]
            self._minima.sight(new, self.points.sighted[rows] * ~taken)
            marks = Marks(identity.sketch(nodes.features[extra]), nodes.energy[extra])
            self._append(nodes.x[extra], marks, extra)
            self.copied = len(nodes.x)

    def _match(self, marks: Marks) -> np.ndarray:
        known = Marks(self.points.features, self.points.energy, _SAME * self._local.grains[-1])
        return identity.match(self._local.rule, known, marks)

    def _rows(self, x: np.ndarray, energy: np.ndarray, features: np.ndarray) -> np.ndarray:
        marks = Marks(identity.sketch(features), energy, np.full(len(x), self._local.grains[-1]))
        rows = self._match(marks)
        while len(new := np.flatnonzero(rows < 0)):
            part = new[:_AT_ONCE]
            own = Marks(marks.features[part], energy[part], _SAME * marks.radius[part])
            first, number = np.unique(identity.firsts(self._local.rule, own), return_inverse=True)
            rows[part] = len(self.points.x) + number
            self._append(x[part[first]], take(own, first), np.full(len(first), WAITING))
            if len(rest := new[_AT_ONCE:]):
                rows[rest] = self._match(take(marks, rest))
        return rows

    def _append(self, x: np.ndarray, marks: Marks, node: np.ndarray) -> None:
        if len(x):
            program = self._local.program
            x = program.align(x, program.reference) if program.geometry.discrete else x
            new = Points(x, marks.energy, marks.features, node, 0 * node, 0 * node)
            self.points = concatenate([self.points, new])
