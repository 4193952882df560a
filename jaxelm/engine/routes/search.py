"""Lower a path until nothing is left to try, and hand it over."""

import contextlib
from typing import NamedTuple

import numpy as np

from jaxelm.engine.routes import detours, saddles
from jaxelm.engine.routes.ground import Ground
from jaxelm.engine.routes.peaks import Lowering, Peak
from jaxelm.engine.routes.valleys import lowered, unit
from jaxelm.engine.routes.web import Kind, Node, Segment, Web
from jaxelm.engine.runtime.clock import OutOfTime
from jaxelm.engine.runtime.program import Program
from jaxelm.engine.runtime.rows import chunks

_RESERVE = 0.1
"""The share of the time that is kept for the last scans and checks."""
_ENTRIES = 2**26
"""Coordinates in all the nodes."""
_AUDIT, _AUDIT_ELEMENTS = (48, 1024), 3e8
"""Limits on the samples of a segment's last scan, and the array elements for a path's."""
_PERSISTENCE = 2.0
"""Once a path is settled, other ways get so many times the rounds so far."""
_LEAST_ROUNDS = {True: 20, False: 60}
"""They get at least so many, by whether its top is a saddle."""
_HALVINGS, _DRAWN_ENTRIES, _DRAWN_POINTS = 3, 2**22, 600
"""A finished path's segments are halved so often, while its size stays below the limits."""
_EQUAL_TOPS = 3
"""Detours are sought around so many tops of one height."""
_SLIGHT = 1e-3
"""As a share of the relief."""
_BAND = 0.5
"""Peaks are lowered together if they rise this share of the highest one's way above the ends."""


class Found(NamedTuple):
    """A path of flat points."""

    x: np.ndarray
    energy: np.ndarray
    minima: np.ndarray
    saddles: np.ndarray
    barrier: float
    verified: bool
    at_an_end: bool
    finished: bool


def find_route(program: Program, a: np.ndarray, b: np.ndarray) -> Found:
    """Between two points of finite energy, in the time of the program's clock."""
    clock = program.clock
    with clock.allowing():
        search = _Search(Ground(program, a, b), a, b)
    clock.reserve = _RESERVE * clock.seconds if np.isfinite(clock.seconds) else 0.0
    finished = False
    with contextlib.suppress(OutOfTime):
        finished = search.go()
    with clock.allowing():
        path = search.audited()
    with contextlib.suppress(OutOfTime):
        path = search.relaxed(path) if finished else path
    with clock.allowing():
        return search.found(path, finished)


class _Search:
    def __init__(self, ground: Ground, a: np.ndarray, b: np.ndarray) -> None:
        self._ground = ground
        self._web = web = Web(ground)
        self._lowering = Lowering(ground, web)
        for x in (a, b):
            web.add(Node(x, float(ground.program.evaluate(x[None])[0])))
        web.join([(0, 1)])
        self._floor = web.floor((0, 1))
        self._smooth = True
        """Whether descents from the ends converge."""
        self._rng = np.random.default_rng(1)
        self._settled = np.inf
        """The barrier of the last path that had no peak left to try."""
        self._circled: set[int] = set()
        """The tops of that height around which detours have been planned."""
        self._waiting: list[Peak] = []

    def go(self) -> bool:
        """Returns whether it ran out of things to try, and not out of room."""
        web, ground = self._web, self._ground
        if np.array_equal(*web.points([0, 1])):
            return True
        self._descend_from_ends()
        rounds, improved_at = 0, 0
        while len(web.nodes) * ground.program.geometry.size < _ENTRIES:
            rounds += 1
            path = web.best()
            top = web.barrier(path)
            own = self._peaks(path, 1 + self._smooth)
            hopeful = self._peaks(web.best(hopeful=True), 1)
            if not self._smooth and self._at_an_end(top):
                own = hopeful = []
            if not own and np.isfinite(top):
                if not self._audit(path):
                    continue
                if top < self._settled - ground.tolerance(top):
                    improved_at, self._settled, self._circled = rounds, top, set()
                if self._smooth and not self._at_an_end(top) and self._plan_detours(path):
                    continue
                least = _LEAST_ROUNDS[bool(self._saddles_at(path, top))]
                if rounds - improved_at > max(_PERSISTENCE * improved_at, least):
                    return True
            # The best path is mended in turn with the one that promises most.
            if chosen := (own if rounds % 2 else hopeful) or own or hopeful:
                self._lowering.lower(list(map(self._begun, chosen)))
            elif self._waiting:
                self._lowering.lower(self._waiting[: ground.width])
                del self._waiting[: ground.width]
            else:
                return True
        return False

    def audited(self) -> list[int]:
        """The best path, once dense scans have confirmed it."""
        while not self._audit(path := self._web.best()):
            pass
        return path

    def relaxed(self, path: list[int]) -> list[int]:
        """With points on the valley's floor, between those that it has."""
        ground, web = self._ground, self._web
        for _ in range(_HALVINGS * self._smooth):
            if 2 * len(path) > min(_DRAWN_ENTRIES / ground.program.geometry.size, _DRAWN_POINTS):
                break
            segments, longer = web.along(path), path[:1]
            for rows in chunks(len(segments), ground.width):
                for middle, after in zip(
                    self._middles(segments[rows]), path[1:][rows], strict=True
                ):
                    longer += [after] if middle is None else [middle, after]
            path = longer
        return path

    def found(self, path: list[int], finished: bool) -> Found:
        """A path, with the top of each bulge as one of its points."""
        web = self._web
        barrier, nodes = web.barrier(path), [web.nodes[0]]
        for segment, after in zip(web.along(path), path[1:], strict=True):
            if segment.bulges:
                nodes.append(Node(web.top_point(segment), segment.top))
            nodes.append(web.nodes[after])
        x = np.array([node.x for node in nodes])
        energy = self._ground.program.evaluate(x)
        kinds = np.array([node.kind for node in nodes])
        tops = self._saddles_at(path, barrier)
        return Found(
            x=x,
            energy=energy,
            minima=(kinds == Kind.MINIMUM) & ~self._repeated(energy, kinds),
            saddles=kinds == Kind.SADDLE,
            barrier=max(barrier, float(energy.max())),
            verified=bool(tops) and self._falls_one_way(tops[0]),
            at_an_end=self._at_an_end(barrier),
            finished=finished,
        )

    def _saddles_at(self, path: list[int], top: float) -> list[int]:
        """Those on a path that are as high as its top."""
        nodes, tolerance = self._web.nodes, self._ground.tolerance
        found = (number for number in path if nodes[number].kind is Kind.SADDLE)
        return [k for k in found if nodes[k].energy + 3 * tolerance(nodes[k].energy) >= top]

    def _repeated(self, energy: np.ndarray, kinds: np.ndarray) -> np.ndarray:
        """Which points are further minima on the level floor of the one before."""
        repeated, floor = np.zeros(len(energy), bool), np.nan
        for k, (own, kind) in enumerate(zip(energy, kinds, strict=True)):
            if kind is Kind.MINIMUM:
                repeated[k], floor = abs(own - floor) <= self._ground.tolerance(own), own
            elif kind is Kind.SADDLE or own > floor + _SLIGHT * self._ground.relief:
                floor = np.nan
        return repeated

    def _at_an_end(self, top: float) -> bool:
        return bool(top <= self._floor + self._ground.tolerance(self._floor))

    def _plan_detours(self, path: list[int]) -> bool:
        """Returns whether there were any to plan."""
        ground, web = self._ground, self._web
        top = max(path, key=lambda number: web.nodes[number].energy)
        if top in self._circled or len(self._circled) >= _EQUAL_TOPS:
            return False
        self._circled.add(top)
        detours.reorder(ground, web, self._lowering, path)
        detours.hop(ground, web, self._lowering, path, self._rng)
        self._waiting = detours.beside(ground, web, path, self._rng)
        return True

    def _descend_from_ends(self) -> None:
        ground, web = self._ground, self._web
        x = web.points([0, 1])
        u = ground.coordinates(x)
        length = np.full(2, np.linalg.norm(u[1] - u[0]))
        spans = np.full(2, ground.program.geometry.length(x[1] - x[0]))
        # Towards each other, since an end may be a saddle or lie on a fold of the chart.
        first, second = self._lowering.descend([0, 1], u + 1e-6 * (u[::-1] - u), length, spans)
        self._smooth = all(web.nodes[number].kind is Kind.MINIMUM for number in (first, second))
        web.join([(first, second)])
        if {first, second} != {0, 1} and self._smooth:
            web.segments[frozenset((0, 1))].tries = 2

    def _peaks(self, path: list[int], tries: int) -> list[Segment | tuple[int, int, int]]:
        """The highest that have had fewer `tries`: bulges, and waypoints with their neighbours."""
        web = self._web
        top = web.barrier(path)
        peaks: list[tuple[float, Segment | tuple[int, int, int]]] = [
            (segment.top, segment)
            for segment in web.along(path)
            if segment.tries < tries and self._matters(segment, top)
        ]
        for before, number, after in zip(path, path[1:], path[2:], strict=False):
            node, sides = web.nodes[number], web.floor((before, after))
            if node.kind is Kind.WAYPOINT and node.tries < tries:
                level = not any(side.bulges for side in web.along([before, number, after]))
                if level and node.energy > sides + self._ground.tolerance(sides):
                    peaks.append((node.energy, (before, number, after)))
        peaks.sort(key=lambda peak: -peak[0])
        if peaks and not self._smooth:
            least = self._floor + _BAND * (min(peaks[0][0], np.finfo(float).max) - self._floor)
            peaks = peaks[:1] + [peak for peak in peaks[1:] if peak[0] >= least]
        return [peak for _, peak in peaks[: self._ground.width]]

    def _matters(self, segment: Segment, top: float) -> bool:
        """Slight bulges count only at the top. Along a curved flat valley they never end."""
        rise = segment.top - self._web.floor(segment.ends)
        high = segment.top >= top or rise > _SLIGHT * self._ground.relief
        return segment.bulges and high

    def _begun(self, peak: Segment | tuple[int, int, int]) -> Peak:
        """Counts a try. The second is a direct one."""
        if isinstance(peak, Segment):
            peak.tries += 1
            return Peak(self._web.top_point(peak), peak.top, *peak.ends, direct=peak.tries > 1)
        node = self._web.nodes[peak[1]]
        node.tries += 1
        return Peak(node.x, node.energy, peak[0], peak[2], node.effort, node.tries > 1)

    def _audit(self, path: list[int]) -> bool:
        """Scan a path's segments densely. Returns whether that showed nothing new."""
        segments = [segment for segment in self._web.along(path) if not segment.audited]
        stands = True
        for old, new in zip(
            segments, self._dense([s.ends for s in segments], len(path)), strict=True
        ):
            if new.top > old.top + self._ground.tolerance(old.top):
                stands = False
                old.tries = 0
            if new.top > old.top:
                old.top, old.share, old.bulges = new.top, new.share, new.bulges
            old.audited = True
        return stands

    def _dense(self, pairs: list[tuple[int, int]], count: int) -> list[Segment]:
        """Scans for a path of so many points."""
        samples = np.clip(_AUDIT_ELEMENTS / (self._ground.program.hooks.cost * count), *_AUDIT)
        return self._web.scanned(pairs, int(samples))

    def _middles(self, segments: list[Segment]) -> list[int | None]:
        """For each, a new node across its middle, unless that would make it bulge."""
        ground, web = self._ground, self._web
        a, b = (ground.coordinates(web.points(s.ends[side] for s in segments)) for side in (0, 1))
        length = np.linalg.norm(b - a, axis=1)
        ends = lowered(ground, (a + b) / 2, unit(b - a), length, self._lowering.patience, 0.5)
        numbers = [
            web.add(Node(x, float(e)))
            for x, e in zip(ground.place(ends.u), ends.energy, strict=True)
        ]
        pairs = [(end, k) for s, k in zip(segments, numbers, strict=True) for end in s.ends]
        halves = self._dense(pairs, _DRAWN_POINTS)
        web.segments.update({frozenset(half.ends): half for half in halves})
        middles: list[int | None] = []
        for k, segment in enumerate(segments):
            low, high = sorted(web.nodes[end].energy for end in segment.ends)
            slack = ground.tolerance(high)
            between = low + slack < ends.energy[k] < high - slack
            level = all(
                half.top <= high + ground.noise(high) and not half.bulges
                for half in halves[2 * k : 2 * k + 2]
            )
            middles.append(numbers[k] if between and level else None)
        return middles

    def _falls_one_way(self, number: int) -> bool:
        axis, length = self._lowering.axes[number]
        u = self._ground.coordinates(self._web.points([number]))
        return saddles.falls_one_way(self._ground, u, axis[None], length)
