"""The passes that are known, and the barrier tree that they make."""

import dataclasses
from functools import cached_property
from typing import NamedTuple

import numpy as np

from jaxelm.engine.atlas.leads import BOTH
from jaxelm.engine.atlas.nodes import Nodes
from jaxelm.engine.atlas.registry import Registry
from jaxelm.engine.atlas.transitions import Transitions
from jaxelm.engine.runtime.rows import concatenate, padded, take
from jaxelm.landscape.internal import Network, Tree, spanning_edges
from jaxelm.spaces.geometry import Geometry


class Credits(NamedTuple):
    """Which halves of the chains led to which passes."""

    ends: np.ndarray
    heights: np.ndarray
    halves: np.ndarray


@dataclasses.dataclass
class PassesState:
    """The passes as plain data."""

    transitions: Transitions
    """Only ever appended to. A pass enters, with its ends checked, when it lowers the tree."""
    saddles: Transitions
    """All that were found between listed minima, each on a route of three points. Here `verified`
    says whether the descents to its ends have been retraced."""
    credits: Credits
    sealed: np.ndarray
    """For each node: below this level it is proven to reach no lower state."""
    agreed: np.ndarray | None = None
    """For each node: independent searches both found a way out as low as this, and none lower."""

    @classmethod
    def empty(cls, geometry: Geometry) -> "PassesState":
        """With no passes."""
        ends, heights = np.zeros((0, 2), int), np.zeros(0)
        routes = np.zeros((0, 1, geometry.size), geometry.dtype)
        none = Transitions.of(ends, heights, False, routes)
        return cls(none, none, Credits(ends, heights, np.zeros(0, int)), heights)


class _Forest:
    """The minimum spanning forest at one moment. Its tree is made only when it is asked for."""

    def __init__(self, nodes: Nodes, table: Transitions, rows: np.ndarray, window: float) -> None:
        self.nodes = nodes
        self.order = nodes.ranked()
        number = np.zeros(len(nodes.root), int)
        number[self.order] = np.arange(len(self.order))
        self.number = number[nodes.root]
        """Every node's place among the distinct minima."""
        ends = self.number[table.ends[rows]]
        ranks = _ranks(table.heights[rows], table.verified[rows], window)
        chosen = spanning_edges(len(self.order), ends, ranks)
        floors = nodes.energy[self.order[ends[chosen]]].max(axis=1)
        heights = np.maximum(table.heights[rows[chosen]], floors)
        ascending = np.argsort(heights, kind="stable")
        self.heights = heights[ascending]
        self.rows, self.ends, self.ranks = take((rows, ends, ranks), chosen[ascending])

    @cached_property
    def tree(self) -> Tree:
        return Tree.build(len(self.order), self.ends, self.heights)

    @cached_property
    def escapes(self) -> np.ndarray:
        """For each node, the edge by which it first reaches a lower one: the gap before it."""
        return np.append(len(self.ends), self.tree.gaps)[self.tree.position][self.number]


class Passes:
    """Edges between the registry's nodes."""

    def __init__(self, registry: Registry, state: PassesState) -> None:
        self._registry = registry
        self._state = state
        self._window = registry.local.window
        self._forest = self._spanning(np.arange(len(state.transitions.heights)))

    def add(self, new: Transitions, halves: np.ndarray | int = BOTH) -> None:
        """Record passes, if they lower the tree, and credit them all to their halves."""
        sound = (new.ends.min(axis=1) >= 0) & np.isfinite(new.heights)
        new, halves = new.take(np.flatnonzero(sound)), (halves * np.ones(len(sound), int))[sound]
        self.credit(new.ends, new.heights, halves)
        entering = np.sort(self.improving(new.ends, new.heights, new.verified))
        if len(entering):
            state = self._state
            rows = len(state.transitions.heights) + np.arange(len(entering))
            state.transitions = state.transitions.extended(new.take(entering))
            self._forest = self._spanning(np.append(np.sort(self._forest.rows), rows))

    def credit(self, ends: np.ndarray, heights: np.ndarray, halves: np.ndarray) -> None:
        """Record which halves of the chains led to passes of these heights."""
        new = take(Credits(ends, heights, halves), np.isfinite(heights))
        self._state.credits = concatenate([self._state.credits, new])

    def improving(
        self, pairs: np.ndarray, heights: np.ndarray, verified: np.ndarray | bool = False
    ) -> np.ndarray:
        """Which of these passes would enter the spanning forest, were they all added."""
        if not len(pairs):
            return np.zeros(0, int)
        forest = self._current()
        ends = np.concatenate([forest.ends, forest.number[pairs]])
        ranks = np.concatenate([forest.ranks, _ranks(heights, verified, self._window)])
        chosen = spanning_edges(len(forest.order), ends, ranks) - len(forest.ends)
        return chosen[chosen >= 0]

    def barriers(self, pairs: np.ndarray) -> np.ndarray:
        """The barrier between each pair of nodes, and -inf for a node and itself."""
        if not len(pairs):
            return np.zeros(0)
        forest = self._current()
        a, b = forest.number[pairs].T
        return np.where(a == b, -np.inf, forest.tree.between(a, b))

    def escapes(self) -> np.ndarray:
        """For each node, the barrier to any lower one."""
        forest = self._current()
        return forest.tree.heights[forest.escapes]

    def verified(self) -> np.ndarray:
        """For each node, whether that barrier is more than an upper bound."""
        return np.append(self._verified_edges(), False)[self._current().escapes]

    def proven(self) -> np.ndarray:
        """For each node, whether that barrier is known to be exact."""
        return self._sealed() >= self.escapes() - self._window

    def settled(self) -> np.ndarray:
        """For each node, whether that barrier is unproven, but independent searches found it."""
        escapes, agreed = self.escapes(), self._state.agreed
        levels = padded(np.zeros(0) if agreed is None else agreed, len(escapes), np.inf)
        return np.isfinite(levels) & np.isclose(levels, escapes, 0, self._window) & ~self.proven()

    def route(self, node: int) -> np.ndarray:
        """The route over a node's barrier, which is empty if none is known."""
        forest, table = self._current(), self._state.transitions
        edge = forest.escapes[node]
        return table.route(forest.rows[edge]) if edge < len(forest.rows) else table.waypoints[:0]

    def spanning(self, nodes: np.ndarray) -> Transitions:
        """The passes on the tree's paths between some nodes, from the lowest up."""
        forest = self._current()
        ends, kept = forest.ends, np.arange(len(forest.ends))
        spare = np.ones(len(forest.order), bool)
        spare[forest.number[nodes]] = False
        while True:
            leaves = spare & (np.bincount(ends[kept].ravel(), minlength=len(spare)) == 1)
            if not leaves.any():
                return self._state.transitions.take(forest.rows[kept])
            kept = kept[~leaves[ends[kept]].any(axis=1)]

    def seal(self, nodes: np.ndarray, levels: np.ndarray) -> None:
        """Record that these nodes reach no lower state below these levels."""
        self._state.sealed = self._sealed()
        self._state.sealed[nodes] = levels

    def agree(self, levels: np.ndarray) -> None:
        """Record for each node the higher of two independent searches' barriers, or infinity."""
        self._state.agreed = levels

    def numbering(self) -> np.ndarray:
        """Each node's number in the `network`."""
        return self._current().number

    def network(self) -> Network:
        """The distinct minima from the lowest up, and their spanning forest."""
        forest = self._current()
        nodes = take(forest.nodes, forest.order)
        passes = self._state.transitions.take(forest.rows)
        return Network(
            energies=nodes.energy,
            points=nodes.x,
            features=self._registry.shadow.sketch(nodes.features),
            shapes=nodes.shape,
            radii=nodes.radius,
            ends=forest.ends,
            heights=forest.heights,
            verified=self._verified_edges(),
            offsets=passes.offsets,
            waypoints=passes.waypoints,
            settled=np.isin(np.arange(len(forest.rows)), forest.escapes[self.settled()]),
        )

    def half_trees(self) -> list[Tree]:
        """The trees, numbered as in `network`, of the passes that each half of the chains found."""
        forest, state = self._current(), self._state
        size = len(forest.order)
        kept = []
        for half in (1, 2):
            own = take(state.credits, state.credits.halves & half > 0)
            own = take(own, spanning_edges(size, forest.number[own.ends], own.heights))
            kept.append(own._replace(halves=np.full(len(own.heights), half)))
        state.credits = concatenate(kept)
        if np.any(state.sealed > -np.inf) or state.agreed is not None:
            # Only proven barriers are vouched for then, and those that other halves have settled.
            return [forest.tree] * 2
        return [Tree.build(size, forest.number[own.ends], own.heights) for own in kept]

    def _current(self) -> _Forest:
        if self._forest.nodes is not self._registry.nodes:
            self._forest = self._spanning(np.sort(self._forest.rows))
        return self._forest

    def _spanning(self, rows: np.ndarray) -> _Forest:
        """Heights only fall, so a pass that has left the forest never comes back."""
        return _Forest(self._registry.nodes, self._state.transitions, rows, self._window)

    def _sealed(self) -> np.ndarray:
        return padded(self._state.sealed, len(self._registry.nodes.x), -np.inf)

    def _verified_edges(self) -> np.ndarray:
        """Whether each edge of the forest is a saddle, or is proven."""
        forest = self._current()
        verified = self._state.transitions.verified[forest.rows]
        edges = forest.escapes[self.proven()]
        verified[edges[edges < len(verified)]] = True
        return verified


def _ranks(heights: np.ndarray, verified: np.ndarray | bool, window: float) -> np.ndarray:
    """A bound has to be clearly lower than a saddle to displace it."""
    return heights + np.where(verified, 0, window)
