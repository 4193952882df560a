"""Minima and saddles that have been found, and not yet verified."""

import dataclasses
from typing import NamedTuple

import numpy as np

from jaxelm.engine.atlas import Atlas
from jaxelm.engine.atlas.leads import pair_keys
from jaxelm.engine.atlas.nodes import kd_tree
from jaxelm.engine.local.descents import Ends
from jaxelm.engine.prospecting.graph import Graph
from jaxelm.engine.runtime.rows import concatenate, take
from jaxelm.kernels.descent import CONVERGED, STALLED
from jaxelm.landscape.internal import POOL

REFUSED = POOL - 1
"""In place of a node: the registry did not take this point for a minimum."""
_SAME = 5e-4
"""Zoomed: ends that lie this close in the registry's shadow are of one minimum."""
_ENTRIES = 2**22
"""The most coordinates of minima, and of saddles. Then the higher half of them is forgotten."""


class Bottoms(NamedTuple):
    """The ends of descents, one for each minimum."""

    x: np.ndarray
    energy: np.ndarray
    cast: np.ndarray
    """Where it lies in the registry's shadow."""
    node: np.ndarray
    """The atlas's; POOL until it has been verified; or REFUSED."""
    ascents: np.ndarray
    """That have been made from it."""


class Tops(NamedTuple):
    """Rough saddles: the lowest between each pair of bottoms."""

    ends: np.ndarray
    heights: np.ndarray
    sides: np.ndarray
    """Two points, with the saddle halfway between them."""


@dataclasses.dataclass
class DraftState:
    """A draft as plain data."""

    bottoms: Bottoms
    tops: Tops
    rows: np.ndarray
    """The bottom of each of the atlas's nodes, as far as they have been copied."""

    @classmethod
    def empty(cls, atlas: Atlas) -> "DraftState":
        """With nothing in it."""
        nodes, none = take(atlas.registry.nodes, slice(0)), np.zeros(0, int)
        cast = atlas.registry.shadow.cast(nodes.features, nodes.energy)
        tops = Tops(np.zeros((0, 2), int), nodes.energy, np.stack([nodes.x] * 2, axis=1))
        return cls(Bottoms(nodes.x, nodes.energy, cast, none, none), tops, none)


class Survey(NamedTuple):
    """All that a draft and its atlas know at one moment."""

    graph: Graph
    """Its rough edges are the draft's tops, and the others the atlas's verified passes."""
    rows: np.ndarray
    """The bottom of each vertex."""
    vertices: np.ndarray
    """The vertex of each of the atlas's nodes."""
    listed: int
    """How many vertices a map would list."""


class Draft:
    """Holds the atlas's minima too, so that one graph has all that is known."""

    def __init__(self, state: DraftState, atlas: Atlas) -> None:
        self.state = state
        self.atlas = atlas
        self.local = atlas.local

    def add_ends(self, ends: Ends) -> np.ndarray:
        """The bottom of each descent, or POOL if it failed."""
        rows = np.full(len(ends.x), POOL)
        good = np.isin(ends.status, (CONVERGED, STALLED)) & np.isfinite(ends.energy)
        x, energy, _ = take(ends, good)
        rows[good] = self._add(x, energy, self.local.program.fingerprint(x))
        return rows

    def add_tops(self, new: Tops) -> None:
        """Keep those that are the lowest between two different bottoms."""
        new = new._replace(ends=np.sort(new.ends, axis=1))
        a, b = new.ends.T
        tops = concatenate([self.state.tops, take(new, (a != b) & (a != POOL))])
        order = np.argsort(tops.heights, kind="stable")
        lowest = np.unique(pair_keys(tops.ends[order]), return_index=True)[1]
        self.state.tops = take(tops, order[np.sort(lowest)])

    def update(self) -> None:
        """Copy the atlas's new minima, and make room. Bottoms may then have other rows."""
        state, nodes = self.state, self.atlas.registry.nodes
        new = np.arange(len(state.rows), len(nodes.x))
        rows = self._add(nodes.x[new], nodes.energy[new], nodes.features[new])
        state.bottoms.node[rows] = new
        state.bottoms.x[rows] = nodes.x[new]
        state.rows = np.append(state.rows, rows)
        room = _ENTRIES // self.local.geometry.size
        if len(state.tops.heights) > room:
            state.tops = take(state.tops, slice(room // 2))
        if len(state.bottoms.x) > room + len(state.rows):
            self._forget_above(np.median(state.bottoms.energy[state.bottoms.node < 0]))

    def survey(self) -> Survey:
        """After an `update`."""
        state, atlas = self.state, self.atlas
        bottoms, table = state.bottoms, atlas.state.passes.transitions
        # Bottoms whose nodes have been united are one vertex.
        own, known = np.arange(len(bottoms.x)), bottoms.node >= 0
        own[known] = state.rows[atlas.registry.roots(bottoms.node[known])]
        rows = np.unique(own[bottoms.node != REFUSED])
        rows = rows[np.argsort(bottoms.energy[rows], kind="stable")]
        number = np.full(len(own), -1)
        number[rows] = np.arange(len(rows))
        vertex, energy = number[own], bottoms.energy[rows]

        ends = np.concatenate([state.tops.ends, state.rows[table.ends[table.verified]]])
        heights = np.append(state.tops.heights, table.heights[table.verified])
        graph = Graph(energy, vertex[ends], heights, len(state.tops.heights))
        listed = int(np.sum(energy[: atlas.max_minima] <= atlas.max_energy))
        return Survey(graph, rows, vertex[state.rows], listed)

    def _add(self, x: np.ndarray, energy: np.ndarray, features: np.ndarray) -> np.ndarray:
        if not len(x):
            return np.zeros(0, int)
        shadow, old = self.atlas.registry.shadow, self.state.bottoms
        cast, same = shadow.cast(features, energy), _SAME * self.local.rule.zoom
        apart, rows = kd_tree(old.cast).query(cast, distance_upper_bound=same)
        new = np.flatnonzero(np.isinf(apart))
        if len(new):
            twins = shadow.twins(features[new], energy[new], np.full(len(new), same))
            first, number = np.unique(twins, return_inverse=True)
            rows[new] = len(old.x) + number
            added = Bottoms(x, energy, cast, np.full(len(x), POOL), np.zeros(len(x), int))
            self.state.bottoms = concatenate([old, take(added, new[first])])
        return rows

    def _forget_above(self, energy: float) -> None:
        state = self.state
        kept = state.bottoms.energy < energy
        kept[state.rows] = True
        number = np.cumsum(kept) - 1
        tops = take(state.tops, kept[state.tops.ends].all(axis=1))
        state.bottoms = take(state.bottoms, kept)
        state.tops = tops._replace(ends=number[tops.ends])
        state.rows = number[state.rows]
