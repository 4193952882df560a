"""The states that one half has stopped at, and the lowest legs that it has made between them."""

import dataclasses
from functools import cached_property
from typing import NamedTuple

import numpy as np

from jaxelm.engine.atlas import Atlas
from jaxelm.engine.atlas.transitions import Transitions
from jaxelm.engine.runtime.program import Program
from jaxelm.engine.runtime.rows import concatenate, hashes, take
from jaxelm.landscape.internal import POOL, Tree, spanning_edges

UNLABELLED = POOL - 1
_MOST_STOPS, _STOP_ENTRIES = 2**16, 2**26
"""Limits on the stops that are kept: in number, and in coordinates."""
_THINNED = 0.75
"""The share of those that thinning aims to leave."""
_THINNINGS = 8


class Stops(NamedTuple):
    """States at the bottom of a descent, none of them verified."""

    x: np.ndarray
    energy: np.ndarray
    key: np.ndarray
    node: np.ndarray
    """In the atlas; POOL if it has none there, and UNLABELLED until that has been asked."""
    tries: np.ndarray
    """Searches that have begun at it, or aimed for it."""
    sighted: np.ndarray
    """As bits, the groups that came upon it blindly."""


class Legs(NamedTuple):
    """Ways from a state in the basin of one stop to a state in the basin of another."""

    table: Transitions
    """Its routes are columns of moves. Here `verified` says that the atlas has been offered one."""
    starts: np.ndarray

    def take(self, rows: np.ndarray) -> "Legs":
        """Some rows."""
        return Legs(self.table.take(rows), self.starts[rows])


@dataclasses.dataclass
class TrailMap:
    """Stops, and a spanning forest of legs in ascending order of height."""

    stops: Stops
    legs: Legs
    made: np.ndarray
    """Keys of the excursions that have been made, which need not be made again."""

    @classmethod
    def empty(cls, program: Program) -> "TrailMap":
        """With no stops."""
        x, real, whole = program.reference[None][:0], np.zeros(0), np.zeros(0, int)
        table = Transitions.of(np.zeros((0, 2), int), real, False, np.zeros((0, 1, 1), np.int32))
        keys = whole.astype(np.uint64)
        return cls(Stops(x, real, keys, whole, whole, whole), Legs(table, x), keys)

    def find(self, keys: np.ndarray) -> np.ndarray:
        """The stop with each key, or -1."""
        order = np.argsort(self.stops.key)
        known = self.stops.key[order]
        places = np.minimum(np.searchsorted(known, keys), len(known) - 1)
        return np.where(known[places] == keys, order[places], -1) if len(known) else places

    def admit(self, x: np.ndarray, energy: np.ndarray, keys: np.ndarray) -> np.ndarray:
        """The stop for each `canonical` state, which is made if there is none."""
        rows = self.find(keys)
        new = np.flatnonzero(rows < 0)
        _, first, which = np.unique(keys[new], return_index=True, return_inverse=True)
        rows[new] = len(self.stops.x) + which
        zeros = np.zeros(len(first), int)
        added = Stops(*take((x, energy, keys), new[first]), zeros + UNLABELLED, zeros, zeros)
        self.stops = concatenate([self.stops, added])
        return rows

    def thin(self, spared: np.ndarray) -> None:
        """If there are too many stops, drop the highest dead ends that no search has used."""
        most = min(_MOST_STOPS, _STOP_ENTRIES // self.stops.x.shape[1]) + len(spared)
        if len(self.stops.x) <= most:
            return
        ends, kept = self.legs.table.ends, np.ones(len(self.stops.x), bool)
        order = np.lexsort((-self.stops.energy, self.stops.tries > 0))
        order = order[~np.isin(order, spared)]
        for _ in range(_THINNINGS):
            degrees = np.bincount(ends[kept[ends].all(axis=1)].ravel(), minlength=len(kept))
            loose = order[kept[order] & (degrees[order] <= 1)]
            excess = max(kept.sum() - int(_THINNED * most), 0)
            kept[loose[: min(excess, len(loose) // 2)]] = False
        legs = self.legs.take(np.flatnonzero(kept[ends].all(axis=1)))
        table = legs.table._replace(ends=(np.cumsum(kept) - 1)[legs.table.ends])
        self.stops = take(self.stops, np.flatnonzero(kept))
        self.legs = legs._replace(table=table)


def canonical(program: Program, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The image that stands for each state, and its key."""
    images = program.align(x, program.reference)
    return images, hashes(images)


class Outlook:
    """A trail map's tree. Its first leaves are the atlas's minima, from the lowest up.

    Making it takes any `new` legs into the map, and drops the legs that the tree does not use.
    """

    def __init__(self, trails: TrailMap, atlas: Atlas, new: Legs | None = None) -> None:
        numbering, node = atlas.passes.numbering(), trails.stops.node
        self.listed = atlas.listed()
        minima = int(numbering.max()) + 1
        self.size = minima + len(node)
        self.leaf = np.where(node >= 0, numbering[node.clip(0)], minima + np.arange(len(node)))
        """Of each stop. Those in one minimum's basin share its leaf."""
        legs = trails.legs
        if new is not None:
            legs = Legs(legs.table.extended(new.table), np.concatenate([legs.starts, new.starts]))
        table = legs.table
        trails.legs = legs.take(spanning_edges(self.size, self.leaf[table.ends], table.heights))
        self.ends = self.leaf[trails.legs.table.ends]
        self.tree = Tree.build(self.size, self.ends, trails.legs.table.heights)
        self._before = np.append(len(self.ends), self.tree.gaps)
        """For each place in the tree's row, the edge that parts it from the place before."""
        self.exits = self._before[self.tree.position[: len(self.listed)]]
        """The leg that sets each listed minimum's barrier, or else the number of legs."""
        self.barriers = self.tree.heights[self.exits]
        """From each listed minimum to any lower one."""

    def sides(self, rank: int) -> tuple[np.ndarray, np.ndarray]:
        """Below a minimum's barrier: the stops that it reaches, and those that lower minima do."""
        begins = self._before >= self.exits[rank]
        lowest = self._row[begins][np.cumsum(begins) - 1][self._places]
        return np.flatnonzero(lowest == rank), np.flatnonzero(lowest < rank)

    def way_out(self, rank: int) -> list[int]:
        """The legs from a listed minimum, over its barrier, to a lower one."""
        place = self.tree.position[rank]
        elder = self._row[np.flatnonzero(self._before[:place] > self.exits[rank])[-1]]
        parent, leg, depth = self._rooted
        a, b, way = rank, int(elder), []
        while a != b:
            a, b = (a, b) if depth[a] >= depth[b] else (b, a)
            way.append(leg[a])
            a = parent[a]
        return way

    @cached_property
    def _row(self) -> np.ndarray:
        return np.argsort(self.tree.position)

    @cached_property
    def _places(self) -> np.ndarray:
        return self.tree.position[self.leaf]

    @cached_property
    def _rooted(self) -> tuple[list[int], list[int], list[int]]:
        """For each leaf: the next towards a root, the leg to that, and a number above its own."""
        from scipy.sparse import csgraph, csr_array  # Slow to import.

        roots = self._row[self._before == len(self.ends)]
        links = np.vstack([self.ends, np.column_stack([roots, np.full_like(roots, self.size)])])
        graph = csr_array((np.ones(len(links)), tuple(links.T)), shape=(self.size + 1,) * 2)
        order, parent = csgraph.breadth_first_order(graph, self.size, directed=False)
        a, b = self.ends.T
        leg = np.zeros(self.size, int)
        leg[np.where(parent[a] == b, a, b)] = np.arange(len(a))
        return parent.tolist(), leg.tolist(), np.argsort(order).tolist()
