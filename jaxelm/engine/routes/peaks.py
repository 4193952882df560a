"""Lower the peaks of a path, as conjugate peak refinement does (Fischer and Karplus, 1992).

From a peak, go down in the plane across the path. What is reached leads to a saddle and its two
minima, or to a minimum. Failing both it is a waypoint, which bends the path.
"""

import functools
from typing import Any, NamedTuple

import numpy as np

from jaxelm.engine.routes import saddles
from jaxelm.engine.routes.ground import Ground
from jaxelm.engine.routes.valleys import across, lowered, trail, unit
from jaxelm.engine.routes.web import Kind, Node, Segment, Web
from jaxelm.engine.runtime.rows import take

_PATIENCE, _PATIENCE_ELEMENTS = (100, 1000), 5e7
"""Limits on the evaluations of one search, and the array elements that they may compute."""
_MOST_EFFORT = 64
_KICKS = (0.03, 0.1, 0.3, 1.0)
"""Shares of a peak's length, by which a search leaves a forbidden place."""
_REACH, _DIRECT_REACH = 0.75, 0.05
"""How far across a search may go, as such a share. Segments then get shorter as they are split."""
_THIRDS, _OFF_WAVE, _LONGER = np.array([1, 2]) / 3, 0.24, 2.0
"""Where a slope is sampled; the share of its drop by which it may miss a cosine there, so that it
still falls; and how many times as long as that cosine it may be."""
_NEAR = 0.05
"""So near to a saddle, a waypoint adds nothing."""


class Peak(NamedTuple):
    """A point to go down from, on the way between two nodes."""

    x: np.ndarray
    energy: float
    before: int
    after: int
    effort: int = 1
    direct: bool = False
    """Whether to keep near it, since a longer way across has slipped off its ridge."""


class Lowering:
    """Adds to a web what some peaks lead to."""

    def __init__(self, ground: Ground, web: Web) -> None:
        self._ground = ground
        self._web = web
        self._rng = np.random.default_rng(0)
        self.patience = int(np.clip(_PATIENCE_ELEMENTS / ground.program.hooks.cost, *_PATIENCE))
        self.axes: dict[int, tuple[np.ndarray, float]] = {}
        """For each saddle: the way down, and the length at which it was sought."""

    def lower(self, peaks: list[Peak]) -> None:
        """Up to `ground.width` of them."""
        for direct in (False, True):
            if alike := [peak for peak in peaks if peak.direct == direct]:
                self._lower(alike, direct)

    def _lower(self, peaks: list[Peak], direct: bool) -> None:
        ground, web = self._ground, self._web
        before = web.points(peak.before for peak in peaks)
        after = web.points(peak.after for peak in peaks)
        chord = ground.coordinates(after) - ground.coordinates(before)
        length, normal = np.linalg.norm(chord, axis=1), unit(chord)
        spans = ground.program.geometry.length(after - before)
        patience = self.patience * max(peak.effort for peak in peaks)
        start = self._kicked(ground.coordinates(np.array([p.x for p in peaks])), normal, length)
        ends = lowered(ground, start, normal, length, patience, _DIRECT_REACH if direct else _REACH)

        ground.note_pass(ends.energy.max() - min(node.energy for node in web.nodes))

        settled = np.zeros(len(peaks), bool)
        if len(smooth := np.flatnonzero(ends.converged | direct)):
            top = saddles.climbed(ground, *take((*ends[:2], normal, length), smooth), patience)
            if len(rows := smooth[top.found]):
                own, sizes = [peaks[k] for k in rows], take((length, spans, ends.u), rows)
                settled[rows] = self._over_saddles(own, take(top, top.found), *sizes)
            if len(rows := smooth[~top.found]) and not direct:
                own = [peaks[k] for k in rows]
                settled[rows] = self._into_minima(own, *take((ends.u, length, spans), rows))
        links, points = [], ground.place(ends.u)
        for k in np.flatnonzero(~settled & np.isfinite(ends.energy)):
            peak = peaks[k]
            if ends.energy[k] < peak.energy - ground.tolerance(ends.energy[k]):
                more = min(2 * peak.effort, _MOST_EFFORT)
                node = web.add(Node(points[k], float(ends.energy[k]), effort=more))
                links += [(peak.before, node), (node, peak.after)]
        web.join(links)

    def descend(
        self, tops: list[int], start: np.ndarray, length: np.ndarray, spans: np.ndarray
    ) -> list[int]:
        """Join some nodes to the bottoms below starts beside them. Returns the bottoms."""
        ground, web = self._ground, self._web
        ends = lowered(ground, start, None, length, self.patience)
        way = functools.cache(lambda k: trail(ground, start[k], length[k], self.patience))
        bottoms = self._bottoms(ends.u, ends.energy, ends.converged, spans)
        # A leg is split at a point of its trail until no part of it bulges.
        legs: list[Any] = [(k, tops[k], -1, bottoms[k], None) for k in range(len(tops))]
        while legs := [leg for leg in legs if web.lacks(leg[1], leg[3])]:
            segments, halves = web.scanned([(leg[1], leg[3]) for leg in legs]), []
            for (k, upper, first, lower, last), segment in zip(legs, segments, strict=True):
                if segment.bulges and last is None:
                    last = len(way(k))
                if not segment.bulges or last - first < 2:
                    segment.audited = ground.thrifty and not segment.bulges
                    web.segments[frozenset(segment.ends)] = segment
                    continue
                middle = (first + last) // 2
                x = ground.place(way(k)[middle][None])
                node = web.add(Node(x[0], float(ground.program.evaluate(x)[0])))
                halves += [(k, upper, first, node, middle), (k, node, middle, lower, last)]
            legs = halves
        return bottoms

    def minima_below(self, u: np.ndarray, length: np.ndarray, spans: np.ndarray) -> list[int]:
        """The nodes of the bottoms below some points."""
        ends = lowered(self._ground, u, None, length, self.patience)
        return self._bottoms(ends.u, ends.energy, ends.converged, spans)

    def _bottoms(
        self, u: np.ndarray, energy: np.ndarray, converged: np.ndarray, spans: np.ndarray
    ) -> list[int]:
        numbers = []
        for x, own, done, span in zip(self._ground.place(u), energy, converged, spans, strict=True):
            node = Node(x, float(own), Kind.MINIMUM if done else Kind.WAYPOINT)
            known = self._web.twin(node, span) if done else None
            numbers.append(self._web.add(node) if known is None else known)
        return numbers

    def _kicked(self, u: np.ndarray, normal: np.ndarray, length: np.ndarray) -> np.ndarray:
        start, rows = u.copy(), np.arange(len(u))
        for size in np.repeat([self._ground.sizes.kick, *_KICKS], 2):
            kick = unit(across(self._rng.normal(size=u[rows].shape), normal[rows]))
            start[rows] = u[rows] + size * length[rows, None] * kick * (u.shape[1] > 1)
            rows = rows[self._ground.forbidden(start[rows])]
            if not len(rows):
                break
        return start

    def _into_minima(
        self, peaks: list[Peak], u: np.ndarray, length: np.ndarray, spans: np.ndarray
    ) -> list[bool]:
        """Returns whether each gives a new way."""
        web = self._web
        bottoms = self.minima_below(u, length, spans)
        links = [[(p.before, m), (m, p.after)] for p, m in zip(peaks, bottoms, strict=True)]
        new = [
            web.nodes[bottom].kind is Kind.MINIMUM and all(web.lacks(*link) for link in pair)
            for bottom, pair in zip(bottoms, links, strict=True)
        ]
        web.join(link for pair, wanted in zip(links, new, strict=True) if wanted for link in pair)
        return new

    def _side(
        self,
        peaks: list[Peak],
        numbers: list[int],
        top: saddles.Summits,
        push: np.ndarray,
        length: np.ndarray,
        spans: np.ndarray,
    ) -> np.ndarray:
        """The bottoms on one side of some saddles. Where evaluations are dear, no descent is made
        to an end of the peak that plainly lies one slope away."""
        web, bottoms = self._web, np.full(len(peaks), -1)
        for k, peak in enumerate(peaks if self._ground.thrifty else ()):
            ends = [peak.before, peak.after]
            ways = self._ground.coordinates(web.points(ends)) - top.u[k]
            side = int(np.argmax(ways @ push[k]))
            reach = ways[side] @ unit(push)[k]
            if self._slopes_down(numbers[k], ends[side], reach, top.curvature[k]):
                bottoms[k], pair = ends[side], (numbers[k], ends[side])
                web.segments[frozenset(pair)] = Segment(
                    pair, web.floor(pair), 0.0, False, audited=True
                )
        if len(rest := np.flatnonzero(bottoms < 0)):
            starts = take((top.u + push, length, spans), rest)
            bottoms[rest] = self.descend([numbers[k] for k in rest], *starts)
        return bottoms

    def _slopes_down(self, saddle: int, end: int, reach: float, curvature: float) -> bool:
        """Whether the straight line to a minimum falls as half of one wave does: it is about as
        long as the saddle's curvature foretells, and has the right heights on the way."""
        high, low = self._web.nodes[saddle], self._web.nodes[end]
        drop = high.energy - low.energy
        if low.kind is not Kind.MINIMUM or drop <= 0 or reach <= 0:
            return False
        if -curvature * (reach / np.pi) ** 2 > _LONGER**2 * drop / 2:
            return False
        energy = self._ground.program.evaluate(high.x + _THIRDS[:, None] * (low.x - high.x))
        wave = (1 + np.cos(np.pi * _THIRDS)) / 2
        return bool(np.all(np.abs((energy - low.energy) / drop - wave) < _OFF_WAVE))

    def _over_saddles(
        self,
        peaks: list[Peak],
        top: saddles.Summits,
        length: np.ndarray,
        spans: np.ndarray,
        waypoints: np.ndarray,
    ) -> list[bool]:
        """Returns whether each makes its waypoint needless."""
        ground, web = self._ground, self._web
        points, known, numbers = ground.place(top.u), len(web.nodes), []
        for k, x in enumerate(points):
            node = Node(x, float(top.energy[k]), Kind.SADDLE)
            twin = web.twin(node, spans[k])
            numbers.append(web.add(node) if twin is None else twin)
            self.axes.setdefault(numbers[k], (top.axis[k], length[k]))
        push = ground.sizes.push_off * length[:, None] * top.axis
        sides = [self._side(peaks, numbers, top, sign * push, length, spans) for sign in (-1, 1)]
        apart = ground.program.geometry.length(
            web.points(np.ravel(sides)) - np.tile(points, (2, 1))
        )
        ground.grain = np.min(apart, initial=ground.grain, where=apart > 0)
        needless, links = [], []
        for k, peak in enumerate(peaks):
            ends = (peak.before, peak.after)
            first, second = int(sides[0][k]), int(sides[1][k])
            chord, crossing = np.diff(web.points([*ends, first, second]), axis=0)[::2]
            if (chord / ground.program.geometry.unit**2) @ crossing < 0:
                first, second = second, first
            own = [(peak.before, first), (second, peak.after)]
            new = numbers[k] >= known or any(web.lacks(*link) for link in own)
            lower = top.energy[k] <= peak.energy + ground.tolerance(top.energy[k])
            near = np.linalg.norm(top.u[k] - waypoints[k]) < _NEAR * length[k]
            needless.append(bool((new and lower and first != second) or near))
            links += own
        web.join(links)
        return needless
