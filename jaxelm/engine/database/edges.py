"""The edges between the minima, and the barrier tree that they make."""

from typing import NamedTuple

import numpy as np

from jaxelm.engine.database import identity
from jaxelm.engine.database.graph import Graph
from jaxelm.engine.database.guesses import BOTH
from jaxelm.engine.database.minima import Minima
from jaxelm.engine.database.nodes import Nodes
from jaxelm.engine.database.paths import Paths
from jaxelm.engine.runtime.rows import concatenate, padded, take
from jaxelm.landscape.internal import Network, Tree, owners, spanning_edges


class Credits(NamedTuple):
    """Which halves of the searches led to which edges."""

    ends: np.ndarray
    heights: np.ndarray
    halves: np.ndarray


class _Forest(NamedTuple):
    """The minimum spanning forest at one moment."""

    nodes: Nodes
    table: Paths
    order: np.ndarray
    """The distinct minima, from the lowest up."""
    number: np.ndarray
    """Every node's place among them."""
    graph: Graph
    rows: np.ndarray
    """Of the table, for each edge of the tree."""

    @property
    def ends(self) -> np.ndarray:
        return self.graph.ends[self.graph.forest]

    @property
    def exits(self) -> np.ndarray:
        return self.graph.exits[self.number]


class Edges:
    """Saddles, and the paths whose tops are upper bounds.

    Attributes:
        table: an edge enters, with its ends checked, when it lowers the tree. None ever leaves.
        sealed: for each node, the level below which it is proven to reach no lower state.
        agreed: for each node, a way out that independent searches both found, and none lower.
        flood_sizes: for each node, the states that its next flood may visit. Fewer did not do.
    """

    def __init__(self, minima: Minima) -> None:
        self._minima = minima
        self._window = minima.local.window
        ends, heights = np.zeros((0, 2), int), np.zeros(0)
        self.table = Paths.of(ends, heights, False, minima.nodes.x[:0, None])
        self.credits = Credits(ends, heights, np.zeros(0, int))
        self.sealed = self.agreed = heights
        self.flood_sizes = np.zeros(0, int)
        self._forest = self._spanning(np.zeros(0, int))
        self._owners = (self._forest, np.zeros(0, int))

    def add(self, new: Paths, halves: np.ndarray | int = BOTH) -> None:
        """Record edges, if they lower the tree, and credit them all to their halves."""
        sound = (new.ends.min(axis=1) >= 0) & np.isfinite(new.heights)
        new, halves = new.take(np.flatnonzero(sound)), (halves * np.ones(len(sound), int))[sound]
        self.credit(new.ends, new.heights, halves)
        if len(entering := np.sort(self.improving(new.ends, new.heights, new.verified))):
            self.table = self.table.extended(new.take(entering))

    def credit(self, ends: np.ndarray, heights: np.ndarray, halves: np.ndarray) -> None:
        """Record which halves led to edges of these heights."""
        new = take(Credits(ends, heights, halves), np.isfinite(heights) & (ends.min(axis=1) >= 0))
        self.credits = concatenate([self.credits, new])

    def improving(
        self, pairs: np.ndarray, heights: np.ndarray, verified: np.ndarray | bool = False
    ) -> np.ndarray:
        """Which of these edges would enter the spanning forest, were they all added."""
        if not len(pairs):
            return np.zeros(0, int)
        forest, table = self._current(), self.table
        ends = np.concatenate([forest.ends, forest.number[pairs]])
        known = table.heights[forest.rows] + self._penalties(table.verified[forest.rows])
        ranks = np.append(known, heights + self._penalties(verified))
        chosen = spanning_edges(len(forest.order), ends, ranks) - len(forest.rows)
        return chosen[chosen >= 0]

    def barriers(self, pairs: np.ndarray) -> np.ndarray:
        """The barrier between each pair of nodes, and -inf for a node and itself."""
        if not len(pairs):
            return np.zeros(0)
        forest = self._current()
        a, b = forest.number[pairs].T
        return np.where(a == b, -np.inf, forest.graph.tree.between(a, b))

    def escapes(self) -> np.ndarray:
        """For each node, the barrier to any lower one."""
        forest = self._current()
        return forest.graph.barriers[forest.number]

    def verified(self) -> np.ndarray:
        """For each node, whether that barrier is more than an upper bound."""
        return np.append(self._verified_edges(), False)[self._current().exits]

    def proven(self) -> np.ndarray:
        """For each node, whether that barrier is known to be exact."""
        return self._by_node(self.sealed, -np.inf) >= self.escapes() - self._window

    def settled(self) -> np.ndarray:
        """For each node, whether that barrier is unproven, but independent searches found it."""
        levels = self._by_node(self.agreed, np.inf)
        met = np.isfinite(levels) & np.isclose(levels, self.escapes(), 0, self._window)
        return met & ~self.proven()

    def route(self, node: int) -> np.ndarray:
        """The route over a node's barrier, which is empty if none is known."""
        forest, table = self._current(), self.table
        edge = forest.graph.exits[forest.number[node]]
        return table.route(forest.rows[edge]) if edge < len(forest.rows) else table.waypoints[:0]

    def spanning(self, nodes: np.ndarray) -> Paths:
        """The edges on the tree's paths between some nodes, from the lowest up."""
        forest = self._current()
        ends, kept = forest.ends, np.arange(len(forest.rows))
        spare = np.ones(len(forest.order), bool)
        spare[forest.number[nodes]] = False
        while True:
            leaves = spare & (np.bincount(ends[kept].ravel(), minlength=len(spare)) == 1)
            if not leaves.any():
                return self.table.take(forest.rows[kept])
            kept = kept[~leaves[ends[kept]].any(axis=1)]

    def seal(self, nodes: np.ndarray, levels: np.ndarray) -> None:
        """Record that these nodes reach no lower state below these levels."""
        self.sealed = self._by_node(self.sealed, -np.inf)
        self.sealed[nodes] = levels

    def numbering(self) -> np.ndarray:
        """Each node's number in the `network`."""
        return self._current().number

    def owners(self, min_depth: float) -> np.ndarray:
        """For each node, the one whose basin of that depth it lies in."""
        forest = self._current()
        if self._owners[0] is not forest:
            graph = (forest.graph.energy, forest.ends, forest.graph.tops)
            own = owners(*graph, np.arange(len(forest.order)), min_depth)
            self._owners = (forest, forest.order[own][forest.number])
        return self._owners[1]

    def network(self) -> Network:
        """The distinct minima from the lowest up, and their spanning forest."""
        forest = self._current()
        nodes, paths = take(forest.nodes, forest.order), self.table.take(forest.rows)
        return Network(
            energies=nodes.energy,
            points=nodes.x,
            features=identity.sketch(nodes.features),
            shapes=nodes.shape,
            radii=nodes.radius,
            ends=forest.ends,
            heights=forest.graph.tops,
            verified=self._verified_edges(),
            offsets=paths.offsets,
            waypoints=paths.waypoints,
            settled=np.isin(np.arange(len(forest.rows)), forest.exits[self.settled()]),
        )

    def half_trees(self) -> list[Tree]:
        """The trees, numbered as in `network`, of the edges that each half found."""
        forest = self._current()
        if np.any(self.sealed > -np.inf) or len(self.agreed):
            # Only proven barriers are vouched for then, and those that other halves have settled.
            return [forest.graph.tree] * 2
        size, halves = len(forest.order), self._by_half()
        return [Tree.build(size, forest.number[own.ends], own.heights) for own in halves]

    def compact(self) -> None:
        """Forget the credits that neither half's tree uses."""
        self.credits = concatenate(self._by_half())

    def _by_half(self) -> list[Credits]:
        forest, kept = self._current(), []
        for half in (1, 2):
            own = take(self.credits, self.credits.halves & half > 0)
            own = take(own, spanning_edges(len(forest.order), forest.number[own.ends], own.heights))
            kept.append(own._replace(halves=np.full(len(own.heights), half)))
        return kept

    def _current(self) -> _Forest:
        """Heights only fall, so an edge that has left the forest never comes back."""
        old = self._forest
        if old.nodes is not self._minima.nodes or old.table is not self.table:
            new = np.arange(len(old.table.heights), len(self.table.heights))
            self._forest = self._spanning(np.append(np.sort(old.rows), new))
        return self._forest

    def _spanning(self, rows: np.ndarray) -> _Forest:
        nodes, table = self._minima.nodes, self.table
        order, number = nodes.ranked(), np.zeros(len(nodes.root), int)
        number[order] = np.arange(len(order))
        number, penalties = number[nodes.root], self._penalties(table.verified[rows])
        graph = Graph(nodes.energy[order], number[table.ends[rows]], table.heights[rows], penalties)
        return _Forest(nodes, table, order, number, graph, rows[graph.forest])

    def _penalties(self, verified: np.ndarray | bool) -> np.ndarray:
        """A bound has to be clearly lower than a saddle to displace it."""
        return np.where(verified, 0, self._window)

    def _by_node(self, column: np.ndarray, fill: float) -> np.ndarray:
        return padded(column, len(self._minima.nodes.x), fill)

    def _verified_edges(self) -> np.ndarray:
        """Whether each edge of the forest is a saddle, or is proven."""
        forest = self._current()
        verified, edges = self.table.verified[forest.rows], forest.exits[self.proven()]
        verified[edges[edges < len(verified)]] = True
        return verified
