"""Turn leads into passes: relax the path, converge on its saddles, and see what they join."""

import dataclasses
from typing import NamedTuple

import numpy as np

from jaxelm.engine.atlas import Atlas
from jaxelm.engine.atlas.leads import BOTH, Leads
from jaxelm.engine.atlas.nodes import in_windows, kd_tree
from jaxelm.engine.atlas.transitions import Transitions
from jaxelm.engine.local import lines
from jaxelm.engine.local.stationary import find_saddles
from jaxelm.engine.runtime.rows import concatenate, hashes, take
from jaxelm.landscape.internal import POOL

CELL = 1e-5
"""Zoomed: saddles whose features round alike at this size are one."""
_BESIDE = 300 * CELL
"""An unfinished search this near to a known saddle is on its way there."""
_PEAKS = 3
"""The highest peaks of a string, from each of which a saddle is sought."""


class Seen(NamedTuple):
    """The saddles that have been descended from."""

    keys: np.ndarray
    features: np.ndarray
    ends: np.ndarray
    heights: np.ndarray
    """Infinite where a descent from the saddle hopped a ridge."""


class Outcome(NamedTuple):
    """Of each of some searches."""

    energy: np.ndarray
    """Of the stationary point that it reached, or inf."""
    ends: np.ndarray
    """The nodes that its saddle joins, or POOL."""


@dataclasses.dataclass
class SearchState:
    """A saddle search as plain data."""

    seen: Seen

    @classmethod
    def empty(cls, atlas: Atlas) -> "SearchState":
        """With no saddle seen."""
        features = atlas.registry.nodes.features[:0]
        return cls(Seen(np.zeros(0, np.uint64), features, np.zeros((0, 2), int), np.zeros(0)))


class SaddleSearch:
    """Adds the passes near some places to an atlas."""

    def __init__(self, state: SearchState, atlas: Atlas) -> None:
        self._state = state
        self._atlas = atlas
        self._local = atlas.local
        self._program = atlas.local.program

    def follow(self, leads: Leads) -> None:
        """Add whatever passes lie along these leads."""
        passes = self._atlas.passes
        strings = lines.relaxed(self._local, leads.ends[:, 0], leads.ends[:, 1])
        energy = self._program.evaluate(strings)
        lead, image = _peaks(energy)
        around = np.stack([strings[lead, image + shift] for shift in (0, 1, -1)])
        self.seek(around, leads.halves[lead])

        # A string that still lies below the tree is a bound, and its exact top one more lead.
        rows, tops, around = self.lowering(leads.nodes, strings, energy.max(axis=1))
        self._bound(leads.nodes[rows], strings[rows], tops, around, leads.halves[rows])
        reached = np.maximum(energy.max(axis=1), passes.barriers(leads.nodes))
        passes.credit(leads.nodes, reached, leads.halves)

    def undercut(self, pairs: np.ndarray, segments: np.ndarray) -> None:
        """Lower the tree by those of some segments that lie below it."""
        tops, around = lines.polyline_tops(self._local, segments)
        rows = self._atlas.passes.improving(pairs, tops + self._local.window)
        halves = np.full(len(rows), BOTH)
        self._bound(pairs[rows], segments[rows], tops[rows], around[:, rows], halves)

    def seek(self, around: np.ndarray, halves: np.ndarray) -> Outcome:
        """Add the saddles near some tops as passes."""
        joined = np.full((len(halves), 2), POOL)
        if not len(halves):
            return Outcome(np.zeros(0), joined)
        state, rule = self._state, self._local.rule
        found = find_saddles(self._local, around)
        heights, routes, halves = take((found.energy, found.routes, halves), found.sided)
        features = self._program.fingerprint(routes[:, 1])
        cells = np.column_stack([features / (CELL * rule.zoom), in_windows(rule, heights)])
        keys = hashes(np.round(cells).astype(np.int64))
        fresh = np.unique(keys, return_index=True)[1]
        fresh = np.sort(fresh[_places(state.seen.keys, keys[fresh]) < 0])
        ends, tops = self._add(heights[fresh], routes[fresh], True, halves[fresh])
        self._atlas.note_saddles(Transitions.of(ends, tops, False, routes[fresh]))
        new = take(Seen(keys[fresh], features[fresh], ends, tops), ends.min(axis=1) >= 0)
        seen = concatenate([state.seen, new])
        state.seen = take(seen, np.argsort(seen.keys, kind="stable"))
        places = _places(state.seen.keys, keys)
        self._credit(places[places >= 0], halves[places >= 0])
        joined[np.flatnonzero(found.sided)[places >= 0]] = state.seen.ends[places[places >= 0]]
        return Outcome(found.energy, joined)

    def unseen(
        self, x: np.ndarray, energy: np.ndarray, gap: np.ndarray, halves: np.ndarray
    ) -> np.ndarray:
        """Which points are not beside a known saddle, whose energy is within `gap` of theirs.

        The others credit that saddle to their half.
        """
        seen = self._state.seen
        if not (len(seen.keys) and len(x)):
            return np.ones(len(x), bool)
        features = self._program.fingerprint(x)
        beside = _BESIDE * self._local.rule.zoom
        apart, nearest = kd_tree(seen.features).query(features, distance_upper_bound=beside)
        nearest %= len(seen.keys)
        level = np.abs(seen.heights[nearest] - energy) < self._local.window + gap
        known = np.isfinite(apart) & level
        self._credit(nearest[known], halves[known])
        return ~known

    def lowering(
        self, pairs: np.ndarray, routes: np.ndarray, rough: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The polylines that lie below the tree, with their `polyline_tops`.

        Scanning is dear, so only those that a spanning forest would use are scanned.
        """
        passes = self._atlas.passes
        rows = passes.improving(pairs, rough)
        tops, around = lines.polyline_tops(self._local, routes[rows])
        lower = tops < passes.barriers(pairs[rows]) - self._local.window
        return rows[lower], tops[lower], around[:, lower]

    def _bound(
        self,
        pairs: np.ndarray,
        routes: np.ndarray,
        tops: np.ndarray,
        around: np.ndarray,
        halves: np.ndarray,
    ) -> None:
        """Add the saddles near the tops of some routes, and then each route that is still lower."""
        level = self.seek(around, halves).energy
        verified = np.abs(level - tops) <= self._local.window_at(tops)
        lower = tops < self._atlas.passes.barriers(pairs) - self._local.window
        self._add(tops[lower], routes[lower], verified[lower], halves[lower])

    def _credit(self, rows: np.ndarray, halves: np.ndarray) -> None:
        seen = self._state.seen
        self._atlas.passes.credit(seen.ends[rows], seen.heights[rows], halves)

    def _add(
        self,
        heights: np.ndarray,
        routes: np.ndarray,
        verified: np.ndarray | bool,
        halves: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Learn which minima some routes join, and add them. Returns their ends and heights."""
        if not len(heights):
            return np.zeros((0, 2), int), heights
        passes, size = self._atlas.passes, routes.shape[-1]
        sides = routes[:, [0, -1]]
        pairs = self._atlas.registry.label(sides.reshape(-1, size)).reshape(-1, 2)
        new = Transitions.of(
            pairs, np.where(pairs.min(axis=1) >= 0, heights, np.inf), verified, routes
        )
        # A descent that hopped a ridge would make a barrier too low, so retrace those that count.
        retraced = np.zeros(len(heights), bool)
        while True:
            rows = np.flatnonzero(np.isfinite(new.heights))
            rows = rows[passes.improving(pairs[rows], new.heights[rows], new.verified[rows])]
            rows = rows[~retraced[rows]]
            retraced[rows] = True
            hopped = lines.hopped(self._local, sides[rows], heights[rows])
            if not hopped.any():
                break
            new.heights[rows[hopped]] = np.inf
        passes.add(new, halves)
        return pairs, new.heights


def _peaks(energy: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The string and the inner image of each of the highest few peaks of each string."""
    padded = np.pad(energy, ((0, 0), (1, 1)), constant_values=-np.inf)
    peak = (energy > padded[:, :-2]) & (energy >= padded[:, 2:]) & np.isfinite(energy)
    peak[:, [0, -1]] &= ~peak[:, 1:-1].any(axis=1, keepdims=True)
    many = np.flatnonzero(peak.sum(axis=1) > _PEAKS)
    falling = np.argsort(np.where(peak[many], -energy[many], np.inf), axis=1)
    peak[many[:, None], falling[:, _PEAKS:]] = False
    string, image = np.nonzero(peak)
    return string, np.clip(image, 1, lines.IMAGES - 2)


def _places(ascending: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Where each key stands among some, or -1."""
    if not len(ascending):
        return np.full(len(keys), -1)
    places = np.searchsorted(ascending, keys) % len(ascending)
    return np.where(ascending[places] == keys, places, -1)
