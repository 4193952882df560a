"""Account for every point of a domain, from the lowest energy up."""

import dataclasses
from typing import NamedTuple

import numpy as np

from jaxelm.proofs import paths, pruning
from jaxelm.proofs.boxes import Domain, Queue, joined, rows_of
from jaxelm.proofs.enclosure import Energy
from jaxelm.proofs.pruning import Points

_BOXES, _ENTRIES = (256, 4096), 2**21
"""Limits on the boxes of one step, and on the entries that it computes."""
_SADDLES, _TRACING_PERIOD = 2048, 16
"""Saddles are traced when so many wait, or after so many steps."""
_MOST_ENTRIES = 2**25
"""Coordinates of the boxes in the queue."""
_CALL, _OPERATION, _BOX = 40_000, 500, 40
"""In entries: the cost of a step, of each of its operations, and of a box for each dimension."""
_REASONS = {
    pruning.UNDEFINED: "the energy is not a number",
    pruning.ROUGH: "the energy has a kink, a jump or a pole",
    pruning.DEGENERATE: "the energy is flat, or has a degenerate stationary point",
}


class Obstruction(NamedTuple):
    """What keeps a proof below some energy."""

    level: float
    reason: str = ""
    place: np.ndarray | None = None


@dataclasses.dataclass
class Proof:
    """Below its `level`, the minima are all that there are, and the saddles all that join them."""

    domain: Domain
    queue: Queue
    points: Points
    """In order of discovery. They may include some above the level."""
    ends: np.ndarray
    """For each point that is a saddle and has been traced, the two that it joins; or else -1."""
    sides: np.ndarray
    """For each such point, one on either side of it."""
    waypoints: np.ndarray
    owners: np.ndarray
    """With `waypoints`: their polylines from end to end, and whose each row is."""
    obstruction: Obstruction
    boxes: int = 0
    steps: int = 0
    cost: float = 0.0
    """In entries of intervals that were computed. No clock disturbs it."""

    @classmethod
    def begin(cls, domain: Domain) -> "Proof":
        """With nothing known."""
        queue, rows, real = Queue(), np.zeros((0, len(domain.low))), np.zeros(0)
        queue.push(domain.faces())
        points = Points(rows, rows, rows, rows, real, real, np.zeros(0, int), rows)
        traced = (np.zeros((0, 2), int), np.stack([rows, rows], axis=1), rows, np.zeros(0, int))
        return cls(domain, queue, points, *traced, Obstruction(np.inf))

    @property
    def level(self) -> float:
        """It is infinite once the proof is whole."""
        waiting = self.points.floor[self._untraced()].min(initial=np.inf)
        return float(min(self._searched(), waiting))

    @property
    def finished(self) -> bool:
        """Whether more steps would be of no use."""
        return self.queue.floor >= self.obstruction.level and not len(self._due())

    def line(self, saddle: int) -> np.ndarray:
        """From the minimum on one side to that on the other, and nowhere higher than the saddle."""
        return self.waypoints[self.owners == saddle]

    def limit(self, obstruction: Obstruction) -> None:
        """Seek nothing above some energy."""
        self.obstruction = min(self.obstruction, obstruction, key=lambda one: one.level)

    def step(self, energy: Energy) -> None:
        """Examine some boxes, or trace some saddles."""
        due, self.steps = self._due(), self.steps + 1
        searching = self.queue.floor < self.obstruction.level
        with np.errstate(all="ignore"):  # What is not finite fails every test.
            if len(due) and not (
                searching and len(due) < _SADDLES and self.steps % _TRACING_PERIOD
            ):
                self._trace(energy, due[:_SADDLES])
            elif searching:
                self._prune(energy)

    def _searched(self) -> float:
        return min(self.queue.floor, self.obstruction.level)

    def _untraced(self) -> np.ndarray:
        return np.flatnonzero((self.points.falling == 1) & (self.ends[:, 0] < 0))

    def _due(self) -> np.ndarray:
        rows = self._untraced()
        rows = rows[self.points.top[rows] < self._searched()]
        return rows[np.argsort(self.points.floor[rows], kind="stable")]

    def _charge(self, energy: Energy, boxes: int, calls: int) -> None:
        self.cost += calls * (_CALL + _OPERATION * energy.operations)
        self.cost += boxes * (energy.entries + _BOX * energy.dim)

    def _prune(self, energy: Energy) -> None:
        boxes = self.queue.pop(int(np.clip(_ENTRIES // max(energy.entries, 1), *_BOXES)))
        pruned = pruning.prune(energy, self.domain, boxes, self.obstruction.level)
        self.boxes += len(boxes.floor)
        self._charge(energy, len(boxes.floor), 1)
        self.queue.push(pruned.boxes)
        if len(pruned.reasons):
            k = np.argmin(pruned.stuck.floor)
            place = pruned.stuck.bounds.middle[k]
            self.limit(Obstruction(pruned.stuck.floor[k], _REASONS[pruned.reasons[k]], place))
        if self.queue.count * energy.dim > _MOST_ENTRIES:
            self.limit(Obstruction(self.queue.floor, "too many boxes remain"))
        if len(pruned.points.x):
            self._admit(pruned.points)

    def _admit(self, new: Points) -> None:
        """Neighbouring boxes may close in on one point. Either's own box then holds the other."""
        known, every = len(self.points.x), joined([self.points, new])
        way = np.cos(np.arange(1.0, 1 + len(self.domain.low))) ** 2 / self.domain.width
        keys = (every.x - self.domain.low) @ way
        order, reach = np.argsort(keys), 2 * (every.radius @ way).max() + 1e-12
        starts, stops = np.searchsorted(keys[order], [keys[known:] - reach, keys[known:] + reach])
        kept = np.ones(len(keys), bool)
        for k in np.flatnonzero(stops - starts > 1):
            own, others = known + k, order[starts[k] : stops[k]]
            others = others[(others < own) & kept[others]]
            x, radius = every.x[own], every.radius[own]
            near = np.all(np.abs(every.x[others] - x) <= every.radius[others] + radius, axis=1)
            within = np.all(
                (every.low[others] <= x - radius) & (x + radius <= every.high[others]), axis=1
            )
            kept[own] = not near.any()
            if near.any() and not within.any():
                self.limit(Obstruction(every.floor[own], _REASONS[pruning.DEGENERATE], x))
        self.points = rows_of(every, kept)
        count = kept[known:].sum()
        self.ends = np.vstack([self.ends, np.full((count, 2), -1)])
        self.sides = np.vstack([self.sides, np.zeros((count, *self.sides.shape[1:]))])

    def _trace(self, energy: Energy, rows: np.ndarray) -> None:
        minima = np.flatnonzero(self.points.falling == 0)
        saddles = rows_of(self.points, rows)
        found = paths.trace(energy, self.domain, saddles, rows_of(self.points, minima))
        self._charge(energy, found.boxes, found.calls)
        good = found.ends.min(axis=1) >= 0
        for k in np.flatnonzero(~good):
            reason = "no way down could be shown from the saddle"
            self.limit(Obstruction(saddles.floor[k], reason, saddles.x[k]))
        self.ends[rows[good]], self.sides[rows] = minima[found.ends[good]], found.sides
        self.waypoints = np.vstack([self.waypoints, *found.lines])
        self.owners = np.append(self.owners, np.repeat(rows, list(map(len, found.lines))))
