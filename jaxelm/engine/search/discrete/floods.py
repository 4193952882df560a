"""Exact discrete barriers: fill a minimum's basin from the bottom until it spills.

The barrier from each minimum to any lower one fixes the whole tree. It is proven once every state
that the minimum reaches below that barrier has been visited, and none was lower.
"""

from typing import NamedTuple

import numpy as np

from jaxelm.engine.database import Database
from jaxelm.engine.database.paths import Paths
from jaxelm.engine.local import states
from jaxelm.engine.runtime.rows import chunks, concatenate, hashes, padded, take, unseen

_LARGE, _SCOUTS = 4096, 64
"""Beyond so many states, so many of each batch's lowest are descended from. They may reach known
ground long before the flood does."""
_MOVES_AT_ONCE = 2**21
_LEAST_RISE = 8
"""Dry states that each flood takes in a wave, at least."""
_SHORE = 8
"""A flood keeps this many times its limit of moves not yet made."""


class Outcome(NamedTuple):
    """For each minimum, what became of its flood if it did not spill."""

    sealed: np.ndarray
    """Whether there is no way out below its cap."""
    crowded: np.ndarray
    """Whether the flood was given up for its size."""


class _Shore(NamedTuple):
    """Moves not yet made."""

    owner: np.ndarray
    parent: np.ndarray
    move: np.ndarray
    height: np.ndarray


class _Wave(NamedTuple):
    """States just reached. The height is the top of the way to each."""

    owner: np.ndarray
    x: np.ndarray
    parent: np.ndarray
    height: np.ndarray


def flood(database: Database, nodes: np.ndarray, caps: np.ndarray, limit: int) -> Outcome:
    """Flood from each node, all at once, through at most `limit` states below its cap each.

    Spills are added to the database. States are taken in batches, so a spill may not be the lowest;
    flood again below it.
    """
    return _Floods(database, nodes, caps, limit).run()


class _Floods:
    def __init__(self, database: Database, nodes: np.ndarray, caps: np.ndarray, limit: int) -> None:
        minima = database.minima
        self._database = database
        self._nodes = nodes
        self._limit = limit
        self._caps = caps - database.local.window
        self._bottoms = minima.nodes.energy[nodes]
        self._levels = self._bottoms.copy()
        self._sizes = np.zeros(len(nodes), int)
        self._cut = np.zeros(len(nodes), bool)
        """Whether some of the shore was dropped."""
        self._spills: dict[int, tuple[int, int, float]] = {}
        """By flood: the row of a state, the node that it leads to, and the top of the way."""
        self._tags = np.zeros(0, np.uint64)
        self._store = _Store(minima.nodes.x)
        everyone = np.arange(len(minima.nodes.x))
        best = np.full_like(everyone, minima.ranked[0])
        self._to_best = database.edges.barriers(np.column_stack([everyone, best]))

    def run(self) -> Outcome:
        count, geometry = len(self._nodes), self._database.local.geometry
        x = self._database.minima.nodes.x[self._nodes]
        wave = _Wave(np.arange(count), x, np.full(count, -1), self._bottoms)
        none = np.zeros(0, np.int32)
        shore = _Shore(none, none, none, np.zeros(0))
        spilt = np.zeros(count, bool)
        while len(wave.owner):
            wave = self._unvisited(wave)
            rows = self._store.add(wave.x, wave.parent)
            self._sizes += np.bincount(wave.owner, minlength=count)
            parts = chunks(len(rows), _MOVES_AT_ONCE // len(geometry.lattice.sites))
            shore = concatenate([shore, *(self._survey(take(wave, p), rows[p]) for p in parts)])
            spilt[list(self._spills)] = True
            going = ~spilt & (self._sizes <= self._limit)
            wet, shore = self._rise(take(shore, np.flatnonzero(going[shore.owner])))
            x = states.moved(geometry, self._store.x[wet.parent], wet.move)
            wave = _Wave(wet.owner, x, wet.parent, wet.height)

        if self._spills:
            last, lower, tops = map(np.array, zip(*self._spills.values(), strict=True))
            ends = np.column_stack([self._nodes[list(self._spills)], lower])
            routes = [self._store.trail(row) for row in last]
            self._database.edges.add(Paths.of(ends, tops, False, routes))
        crowded = ((self._sizes > self._limit) | self._cut) & ~spilt
        return Outcome(~(spilt | crowded), crowded)

    def _unvisited(self, wave: _Wave) -> _Wave:
        """The states that are new to their flood, each by its lowest way."""
        order = np.argsort(wave.height, kind="stable")
        tags = hashes(wave.x) + wave.owner.astype(np.uint64)
        new, self._tags = unseen(self._tags, tags[order])
        return take(wave, order[new])

    def _survey(self, wave: _Wave, rows: np.ndarray) -> _Shore:
        """Note any state that leads lower, and return the moves onwards that stay below the cap."""
        local = self._database.local
        energy, values = states.changes(local.program, wave.x)
        rise = energy - self._bottoms[wave.owner]
        low = np.flatnonzero((rise <= local.window) & (wave.parent >= 0))
        # Level states must each be looked into, but one that is lower settles the matter.
        below = low[rise[low] < -local.window]
        settled, earliest = np.unique(wave.owner[below], return_index=True)
        low = np.concatenate([below[earliest], low[~np.isin(wave.owner[low], settled)]])
        if self._sizes.max() > _LARGE:
            low = np.concatenate([low, np.argsort(rise)[:_SCOUTS]])
        others = self._database.minima.label(wave.x[low]) if len(low) else low
        for one, other in zip(low.tolist(), others.tolist(), strict=True):
            owner = int(wave.owner[one])
            if owner not in self._spills and self._leads_lower(owner, other):
                self._spills[owner] = (rows[one], other, wave.height[one])

        onwards = np.flatnonzero(values < (self._caps[wave.owner] - energy)[:, None])
        row, move = np.divmod(onwards, values.shape[1])
        heights = np.maximum(wave.height[row], energy[row] + values.take(onwards))
        columns = (wave.owner[row], rows[row], move)
        return _Shore._make([*(column.astype(np.int32) for column in columns), heights])

    def _leads_lower(self, owner: int, other: int) -> bool:
        energy, node = self._database.minima.nodes.energy, self._nodes[owner]
        lower = (energy[other], other) < (energy[node], node)
        joined = other < len(self._to_best) and self._to_best[other] < self._caps[owner]
        return other >= 0 and (lower or joined)

    def _rise(self, shore: _Shore) -> tuple[_Shore, _Shore]:
        """Take what is under water already, and raise each level by a batch of the rest."""
        wet = shore.height <= self._levels[shore.owner]
        dry = np.flatnonzero(~wet)
        dry = dry[np.argsort(shore.height[dry])]
        owner = shore.owner[dry].astype(np.min_scalar_type(len(self._nodes)))  # For a radix sort.
        dry = dry[np.argsort(owner, kind="stable")]
        counts = np.bincount(owner, minlength=len(self._nodes))
        owner = np.repeat(np.arange(len(counts)), counts)
        rank = np.arange(len(dry)) - np.repeat(np.cumsum(counts) - counts, counts)
        backlog = np.bincount(shore.owner[wet], minlength=len(self._nodes))
        batch = np.minimum(self._sizes // 2, max(self._limit // 8, _LARGE))
        wet[dry[rank < (_LEAST_RISE + batch - backlog // 2)[owner]]] = True
        kept = rank < _SHORE * self._limit
        self._cut[owner[~kept]] = True
        taken = take(shore, np.flatnonzero(wet))
        np.maximum.at(self._levels, taken.owner, taken.height)
        return taken, take(shore, dry[~wet[dry] & kept])


class _Store:
    """The states visited, each with the one that it was reached from."""

    def __init__(self, like: np.ndarray) -> None:
        self.x = like[:0]
        self._parent = np.zeros(0, int)
        self._count = 0

    def add(self, x: np.ndarray, parent: np.ndarray) -> np.ndarray:
        """Keep some states, and return their rows."""
        rows = self._count + np.arange(len(x))
        self._count += len(x)
        if self._count > len(self.x):
            self.x = padded(self.x, 3 * self._count // 2)
            self._parent = padded(self._parent, len(self.x))
        self.x[rows] = x
        self._parent[rows] = parent
        return rows

    def trail(self, row: int) -> np.ndarray:
        """The states from the start of a flood to one of its rows."""
        rows = [row]
        while self._parent[rows[-1]] >= 0:
            rows.append(self._parent[rows[-1]])
        return self.x[rows[::-1]]
