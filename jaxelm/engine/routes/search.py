"""Lower a path until nothing is left to try."""

import contextlib

import numpy as np

from jaxelm.engine.routes import detours, finishing
from jaxelm.engine.routes.ground import Ground, Misjudged
from jaxelm.engine.routes.peaks import Lowering, Peak
from jaxelm.engine.routes.web import Kind, Segment, Web
from jaxelm.engine.runtime.budget import Spent
from jaxelm.engine.runtime.program import Program

_RESERVE = 0.1
"""The share of the budget that is kept for the last scans and checks."""
_ENTRIES = 2**26
"""Coordinates in all the nodes."""
_PERSISTENCE = 2.0
"""Once a path is settled, other ways get so many times the rounds so far."""
_LEAST_ROUNDS = {True: 20, False: 60}
"""They get at least so many, by whether its top is a saddle."""
_TRIES = 2
"""At a peak of the best path in a smooth energy: far across it, and then near."""
_EQUAL_TOPS = 3
"""Detours are sought around so many tops of one height."""
_BAND = 0.5
"""Peaks are lowered together if they rise this share of the highest one's way above the ends."""


def find_route(program: Program, a: np.ndarray, b: np.ndarray) -> finishing.Found:
    """Between two points of finite energy, within the program's budget."""
    relief = 0.0
    while True:
        try:
            return _attempt(program, a, b, relief)
        except Misjudged as error:
            (relief,) = error.args


def _attempt(program: Program, a: np.ndarray, b: np.ndarray, relief: float) -> finishing.Found:
    budget = program.budget
    with budget.overtime():
        ground = Ground(program, a, b, relief)
        web = Web(ground, a, b)
    lowering = Lowering(ground, web)
    search = _Search(ground, web, lowering)
    budget.reserve, finished, audited = _RESERVE * (not ground.thrifty), False, False
    with contextlib.suppress(Spent):
        finished = search.go()
    budget.reserve, path = 0.0, web.best()
    with budget.overtime(), contextlib.suppress(Spent):
        while not (audited := web.audit(path)):
            path = web.best()
    if finished and search.smooth and not ground.thrifty:
        with contextlib.suppress(Spent):
            path = finishing.relaxed(ground, web, path, lowering.patience)
    with budget.overtime():
        return finishing.found(ground, web, lowering, path, finished and audited)


class _Search:
    def __init__(self, ground: Ground, web: Web, lowering: Lowering) -> None:
        self._ground = ground
        self._web = web
        self._lowering = lowering
        self.smooth = True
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
            own = self._peaks(path, _TRIES if self.smooth else 1)
            hopeful = self._peaks(web.best(hopeful=True), 1)
            if not self.smooth and web.tops_at_an_end(path):
                own = hopeful = []
            waiting = ground.thrifty and hopeful and web.top_saddle(path) is None
            if not (own or waiting) and np.isfinite(top):
                if not web.audit(path):
                    continue
                if ground.thrifty:
                    return True
                if top < self._settled - ground.tolerance(top):
                    improved_at, self._settled, self._circled = rounds, top, set()
                curious = self.smooth and not (ground.thrifty or web.tops_at_an_end(path))
                if curious and self._plan_detours(path):
                    continue
                least = _LEAST_ROUNDS[web.top_saddle(path) is not None]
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
        self.smooth = all(web.nodes[number].kind is Kind.MINIMUM for number in (first, second))
        web.join([(first, second)])
        if {first, second} != {0, 1} and self.smooth:
            web.segments[frozenset((0, 1))].tries = _TRIES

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
        if peaks and not self.smooth:
            floor = web.floor((0, 1))
            least = floor + _BAND * (peaks[0][0] - floor)
            peaks = peaks[:1] + [peak for peak in peaks[1:] if peak[0] >= least]
        return [peak for _, peak in peaks[: self._ground.width]]

    def _matters(self, segment: Segment, top: float) -> bool:
        """Slight bulges count only at the top. Along a curved flat valley they never end."""
        rise = segment.top - self._web.floor(segment.ends)
        high = segment.top >= top or rise > self._ground.slight
        return segment.bulges and high

    def _begun(self, peak: Segment | tuple[int, int, int]) -> Peak:
        """Counts a try. The second is a direct one."""
        if isinstance(peak, Segment):
            peak.tries += 1
            return Peak(self._web.top_point(peak), peak.top, *peak.ends, direct=peak.tries > 1)
        node = self._web.nodes[peak[1]]
        node.tries += 1
        return Peak(node.x, node.energy, peak[0], peak[2], node.effort, node.tries > 1)
