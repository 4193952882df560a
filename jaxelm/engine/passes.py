"""The lowest known pass between each pair of minima."""

import itertools
from collections.abc import Iterable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from jaxelm.engine.registry import Nodes, Registry
from jaxelm.landscape._network import Network, lowest_forest
from jaxelm.landscape._tree import Tree, spanning_edges

BOTH = 3
"""Which halves of the chains led to a pass, as bits. Geometry alone counts for both."""


class Pass(NamedTuple):
    """A way between two minima; see `Network.route`."""

    height: float
    verified: bool
    route: np.ndarray


class _Forest:
    """The spanning forest at one moment. Its dearer views are made only when they are asked for."""

    def __init__(
        self, registry: Registry, best: dict[tuple[int, int], Pass], sealed: dict[int, float]
    ) -> None:
        self._registry, self._sealed, self.nodes = registry, dict(sealed), registry.nodes
        self.order, self.number = _numbering(registry.nodes)
        pairs, passes = list(best), list(best.values())
        ends = self.number[_pairs(best)]
        heights = np.fromiter((one.height for one in passes), float, len(passes))
        verified = np.fromiter((one.verified for one in passes), bool, len(passes))
        chosen, self.heights = lowest_forest(
            self.nodes.energy[self.order], ends, heights, registry.window * ~verified
        )
        self.kept = {pairs[edge]: passes[edge] for edge in np.sort(chosen).tolist()}
        self.ends, self._saddle = ends[chosen], verified[chosen]
        self._passes, self._chosen = passes, chosen

    @cached_property
    def tree(self) -> Tree:
        return Tree.build(len(self.order), self.ends, self.heights)

    @cached_property
    def escapes(self) -> np.ndarray:
        """As `Tree.escapes`. In a tree that is not restricted, that is the gap before a leaf."""
        return np.append(len(self.ends), self.tree.gaps)[self.tree.position]

    @cached_property
    def verified(self) -> np.ndarray:
        """Whether each edge is a saddle or is proven, and then False for "no path"."""
        verified = self._saddle.copy()
        if self._sealed:
            edges = self.escapes[self.number[list(self._sealed)]]
            levels = np.array(list(self._sealed.values())) + self._registry.window
            verified[edges[(self.tree.heights[edges] <= levels) & (edges < len(verified))]] = True
        return np.append(verified, False)

    @cached_property
    def routes(self) -> list[np.ndarray]:
        return [self._passes[edge].route for edge in self._chosen.tolist()]

    @cached_property
    def network(self) -> Network:
        nodes, order = self.nodes, self.order
        routes = self.routes
        return Network(
            nodes.energy[order],
            nodes.x[order],
            self._registry.sketch(nodes.features[order]),
            nodes.shape[order],
            nodes.radius[order],
            self.ends,
            self.heights,
            self.verified[:-1],
            np.cumsum([0, *map(len, routes)]),
            np.concatenate([nodes.x[:0], *routes]),
        )


class Passes:
    """Edges between the registry's nodes. Heights only fall, so the forest is all that is kept."""

    saved = ("best", "_sealed", "_credits")

    def __init__(self, registry: Registry) -> None:
        self.registry = registry
        self.best: dict[tuple[int, int], Pass] = {}
        self._forest: _Forest | None = None
        self._sealed: dict[int, float] = {}
        self._credits = [np.zeros((0, 4))]
        """Rows of two nodes, a height, and the halves that led to that pass."""

    def add(self, ends: Iterable[int], new: Pass, halves: int = BOTH) -> None:
        """Record a pass whose route leads from the first of two nodes to the second."""
        a, b = map(int, ends)
        if a == b or min(a, b) < 0 or not np.isfinite(new.height):
            return
        pair = (min(a, b), max(a, b))
        old = self.best.get(pair)
        if old is None or self._rank(new) < self._rank(old):
            self.best[pair] = new._replace(route=np.array(new.route if a < b else new.route[::-1]))
            self._forest = None
        self._credits.append(np.array([[a, b, new.height, halves]]))

    def credit(self, known: Any, halves: np.ndarray) -> None:
        """Record which halves of the chains led to known passes: rows of two nodes and a height."""
        self._credits.append(np.column_stack([np.reshape(known, (-1, 3)), halves]))

    def barriers(self, pairs: np.ndarray) -> np.ndarray:
        """The barrier between each pair of nodes, and -inf for a node and itself."""
        if not len(pairs):
            return np.zeros(0)
        a, b = self._current().number[pairs].T
        return np.where(a == b, -np.inf, self.tree().between(a, b))

    def escapes(self, nodes: Any) -> np.ndarray:
        """The barrier from each node to any lower one."""
        forest = self._current()
        return forest.tree.heights[forest.escapes[forest.number[nodes]]]

    def verified(self, nodes: np.ndarray) -> np.ndarray:
        """Whether each of those barriers is more than an upper bound."""
        forest = self._current()
        return forest.verified[forest.escapes[forest.number[nodes]]]

    def routes(self, nodes: np.ndarray) -> list[np.ndarray]:
        """The route over each of those barriers, which is empty where none is known."""
        forest = self._current()
        routes = [*forest.routes, forest.nodes.x[:0]]
        return [routes[edge] for edge in forest.escapes[forest.number[nodes]]]

    def seal(self, nodes: np.ndarray, levels: np.ndarray) -> None:
        """Record that these nodes reach no lower state below these levels."""
        self._sealed.update(zip(nodes.tolist(), levels.tolist(), strict=True))
        self._forest = None if len(nodes) else self._forest

    def proven(self, nodes: np.ndarray) -> np.ndarray:
        """Whether the barrier from each node to any lower one is known to be exact."""
        levels = np.array([self._sealed.get(node, -np.inf) for node in nodes.tolist()])
        return levels >= self.escapes(nodes) - self.registry.window

    def improving(self, pairs: np.ndarray, heights: np.ndarray) -> np.ndarray:
        """Which of these bounds would enter the spanning forest, were they all added."""
        forest = self._current()
        ends = np.concatenate([forest.ends, forest.number[pairs]])
        ranks = np.concatenate([forest.heights, heights + self.registry.window])
        chosen = spanning_edges(len(forest.order), ends, ranks) - len(forest.ends)
        return chosen[chosen >= 0]

    def network(self) -> tuple[Network, np.ndarray]:
        """The spanning forest, and each registry node's number in it."""
        return self._current().network, self._current().number

    def tree(self) -> Tree:
        """The barrier tree of that forest."""
        return self._current().tree

    def _current(self) -> _Forest:
        if self._forest is None or len(self._forest.number) != len(self.registry.nodes.x):
            self._forest = _Forest(self.registry, self.best, self._sealed)
            self.best = self._forest.kept
        return self._forest

    def half_trees(self) -> list[Tree]:
        """The trees, numbered as in `network`, of the passes that each half of the chains found."""
        forest, credits, trees = self._current(), np.concatenate(self._credits), []
        self._credits = []
        for half in (1, 2):
            rows = credits[(credits[:, 3].astype(int) & half > 0) & np.isfinite(credits[:, 2])]
            ends = forest.number[rows[:, :2].astype(int)]
            chosen = spanning_edges(len(forest.order), ends, rows[:, 2])
            self._credits.append(np.column_stack([rows[chosen, :3], np.full(len(chosen), half)]))
            trees.append(Tree.build(len(forest.order), ends[chosen], rows[chosen, 2]))
        # Proofs belong to neither half, and unproven barriers are not vouched for.
        return [forest.tree] * 2 if self._sealed else trees

    def _rank(self, one: Pass) -> float:
        """A bound has to be clearly lower than a saddle to displace it."""
        return one.height + (0.0 if one.verified else self.registry.window)


def _numbering(nodes: Nodes) -> tuple[np.ndarray, np.ndarray]:
    """The distinct nodes from the lowest up, and every node's place among them."""
    distinct = np.flatnonzero(nodes.root == np.arange(len(nodes.root)))
    order = distinct[np.argsort(nodes.energy[distinct], kind="stable")]
    number = np.zeros(len(nodes.root), int)
    number[order] = np.arange(len(order))
    return order, number[nodes.root]


def _pairs(table: dict[tuple[int, int], Any]) -> np.ndarray:
    return np.fromiter(itertools.chain.from_iterable(table), int, 2 * len(table)).reshape(-1, 2)
