"""The points that a search has met, and the straight segments between them."""

import dataclasses
import enum
import itertools
from collections.abc import Iterable

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import breadth_first_order

from jaxelm.engine.routes.ground import Ground
from jaxelm.engine.runtime.rows import chunks
from jaxelm.landscape.internal import spanning_edges

_FEW_SAMPLES = 12
"""Where evaluations are dear, a last scan has so many samples, or more if passes are short. The
ways down from saddles get none."""
_DENSE_SAMPLES, _DENSE_ELEMENTS = (48, 1024), 3e8
"""Limits on the samples of a segment's last scan, and the array elements for a path's."""


class Kind(enum.Enum):
    """What a point is known to be."""

    WAYPOINT = enum.auto()
    MINIMUM = enum.auto()
    SADDLE = enum.auto()


@dataclasses.dataclass
class Node:
    """A point."""

    x: np.ndarray
    energy: float
    kind: Kind = Kind.WAYPOINT
    effort: int = 1
    """By this factor, a search from it gets more than the usual patience."""
    tries: int = 0
    """Searches that have begun from it, as a peak."""


@dataclasses.dataclass
class Segment:
    """Between two nodes."""

    ends: tuple[int, int]
    top: float
    share: float
    """Of the way from the first end to the top."""
    bulges: bool
    """Whether the top lies above both ends."""
    tries: int = 0
    audited: bool = False
    """Whether it has been scanned densely."""


class Web:
    """It only grows, so the best path never gets worse. That runs from node 0 to node 1."""

    def __init__(self, ground: Ground, a: np.ndarray, b: np.ndarray) -> None:
        self._ground = ground
        self.nodes = list(map(Node, (a, b), ground.program.evaluate(np.array([a, b]))))
        self.segments: dict[frozenset[int], Segment] = {}
        self.join([(0, 1)])

    def add(self, node: Node) -> int:
        """Returns its number."""
        self.nodes.append(node)
        return len(self.nodes) - 1

    def twin(self, node: Node, length: float) -> int | None:
        """The known stationary point that a new one is. `length` is in the space's units."""
        geometry, tolerance = self._ground.program.geometry, self._ground.tolerance(node.energy)
        sample = slice(None, None, 1 + len(node.x) // 16)  # Most pairs differ there already.
        unit, near = geometry.unit[sample], self._ground.sizes.same * length
        for number, known in enumerate(self.nodes):
            if (
                known.kind is node.kind
                and abs(known.energy - node.energy) <= tolerance
                and np.abs((known.x[sample] - node.x[sample]) / unit).max() <= near
                and geometry.length(known.x - node.x) <= near
            ):
                return number
        return None

    def lacks(self, a: int, b: int) -> bool:
        """Whether a segment between two nodes would be new."""
        return a != b and frozenset((a, b)) not in self.segments

    def join(self, pairs: Iterable[tuple[int, int]]) -> None:
        """Scan and add the segments that are new."""
        new = {frozenset(pair): pair for pair in pairs if self.lacks(*pair)}
        for segment in self.scanned(list(new.values())):
            self.segments[frozenset(segment.ends)] = segment

    def scanned(self, pairs: list[tuple[int, int]], samples: int = 0) -> list[Segment]:
        """Segments, which are not added."""
        segments = []
        for rows in chunks(len(pairs), self._ground.width):
            a, b = (self.points(ends) for ends in zip(*pairs[rows], strict=True))
            energies = np.array([[self.nodes[end].energy for end in pair] for pair in pairs[rows]])
            tops = self._ground.tops(a, b, energies, samples or self._ground.sizes.samples)
            for pair, top, share in zip(pairs[rows], *tops, strict=True):
                floor = self.floor(pair)
                bulges = bool(top > floor + self._ground.tolerance(floor))
                segments.append(Segment(pair, max(float(top), floor), float(share), bulges))
        return segments

    def densely(self, pairs: list[tuple[int, int]], count: int) -> list[Segment]:
        """As `scanned`, with the samples that a path of so many points affords."""
        if self._ground.thrifty:
            return self.scanned(pairs, _FEW_SAMPLES)
        samples = _DENSE_ELEMENTS / (self._ground.program.hooks.cost * count)
        budget = self._ground.program.budget
        samples = min(samples, (budget.most_evaluations - budget.evaluations) / (2 * count))
        return self.scanned(pairs, int(np.clip(samples, *_DENSE_SAMPLES)))

    def audit(self, path: list[int]) -> bool:
        """Scan a path's segments densely. Returns whether that showed nothing new."""
        segments = [segment for segment in self.along(path) if not segment.audited]
        scans = self.densely([segment.ends for segment in segments], len(path))
        stands = True
        for old, new in zip(segments, scans, strict=True):
            if new.top > old.top + self._ground.tolerance(old.top):
                stands = False
                old.tries = 0
            if new.top > old.top:
                old.top, old.share, old.bulges = new.top, new.share, new.bulges
            old.audited = True
        return stands

    def points(self, numbers: Iterable[int]) -> np.ndarray:
        """Of some nodes."""
        return np.array([self.nodes[number].x for number in numbers])

    def floor(self, pair: tuple[int, int]) -> float:
        """The energy of the higher of two nodes."""
        return max(self.nodes[pair[0]].energy, self.nodes[pair[1]].energy)

    def top_point(self, segment: Segment) -> np.ndarray:
        """Where a segment is highest."""
        a, b = self.points(segment.ends)
        return a + segment.share * (b - a)

    def along(self, path: list[int]) -> list[Segment]:
        """The segments of a path."""
        return [self.segments[frozenset(pair)] for pair in itertools.pairwise(path)]

    def best(self, hopeful: bool = False) -> list[int]:
        """The nodes of the path whose tops are lowest. If `hopeful`, the bulges that are yet to be
        tried count for nothing."""
        segments = list(self.segments.values())

        def height(segment: Segment) -> float:
            if not segment.bulges or (hopeful and not segment.tries):
                return self.floor(segment.ends)
            # So a saddle is preferred to a segment that runs right through it.
            return segment.top + 2 * self._ground.tolerance(segment.top)

        ends, count = np.array([segment.ends for segment in segments]), len(self.nodes)
        heights = np.nan_to_num(list(map(height, segments)))
        tree = ends[spanning_edges(count, ends, heights)]
        graph = coo_array((np.ones(len(tree)), tree.T), shape=(count, count)).tocsr()
        toward = breadth_first_order(graph, 1, directed=False)[1]
        path = [0]
        while path[-1] != 1:
            path.append(int(toward[path[-1]]))
        return path

    def barrier(self, path: list[int]) -> float:
        """The top of a path."""
        return max(segment.top for segment in self.along(path))

    def tops_at_an_end(self, path: list[int]) -> bool:
        """Whether a path is nowhere above its higher end."""
        floor = self.floor((0, 1))
        return bool(self.barrier(path) <= floor + self._ground.tolerance(floor))

    def top_saddle(self, path: list[int]) -> int | None:
        """A saddle on a path that is as high as its top."""
        top = self.barrier(path)
        for number in path:
            node = self.nodes[number]
            slack = 3 * self._ground.tolerance(node.energy)
            if node.kind is Kind.SADDLE and node.energy + slack >= top:
                return number
        return None
