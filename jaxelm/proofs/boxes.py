"""Boxes that cover a domain and its faces, and the queue that hands out the lowest."""

import dataclasses
import heapq
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from jaxelm.proofs.enclosure import Bounds

_CUT, _SEAM = 0.4863, 0.0137
"""Where a box is cut, and where a period begins. Stationary points favour rounder numbers."""
_PIECE = 256
"""Boxes that are queued together."""

Table = TypeVar("Table", bound=tuple)


def rows_of(table: Table, rows: Any) -> Table:
    """Some rows of each column."""
    return type(table)(*(column[rows] for column in table))


def joined(tables: Sequence[Table]) -> Table:
    """One after another."""
    return type(tables[0])(*map(np.concatenate, zip(*tables, strict=True)))


class Boxes(NamedTuple):
    """Each may hold a point that is stationary within its face, with the energy rising off that."""

    low: np.ndarray
    high: np.ndarray
    inward: np.ndarray
    """For each coordinate: 1 if it is held at its lower bound, -1 at its upper one, or else 0."""
    floor: np.ndarray
    """The energy is no lower in it."""
    age: np.ndarray
    """How often it and its forebears were examined."""

    @property
    def bounds(self) -> Bounds:
        """Its corners."""
        return Bounds(self.low, self.high)

    def halved(self, axis: np.ndarray) -> "Boxes":
        """All first parts, and then all second ones."""
        cut = self.low + _CUT * (self.high - self.low)
        along = np.arange(cut.shape[1]) == axis[:, None]
        first = self._replace(high=np.where(along, cut, self.high))
        return joined([first, self._replace(low=np.where(along, cut, self.low))])


class Domain(NamedTuple):
    """A box, of which some coordinates wrap around."""

    low: np.ndarray
    high: np.ndarray
    periodic: np.ndarray

    @property
    def width(self) -> np.ndarray:
        """Of each side."""
        return self.high - self.low

    @property
    def searched(self) -> Bounds:
        """The box, with one period of each periodic coordinate."""
        shift = _SEAM * self.width * self.periodic
        return Bounds(self.low - shift, self.high - shift)

    def faces(self) -> Boxes:
        """The inside, and the faces of every dimension."""
        choices = [(0,) if periodic else (0, 1, -1) for periodic in self.periodic]
        inward, (low, high) = np.array(list(itertools.product(*choices)), np.int8), self.searched
        corners = np.where(inward < 0, high, low), np.where(inward > 0, low, high)
        return Boxes(*corners, inward, np.full(len(inward), -np.inf), np.zeros(len(inward), int))

    def clipped(self, x: np.ndarray) -> np.ndarray:
        """Within the bounds. Periodic coordinates have none."""
        return np.where(self.periodic, x, np.clip(x, self.low, self.high))

    def image(self, x: np.ndarray, reference: np.ndarray) -> np.ndarray:
        """Moved by whole periods, to lie nearest to a reference."""
        return x - self.periodic * self.width * np.round((x - reference) / self.width)


@dataclasses.dataclass
class Queue:
    """Of boxes, roughly by their floors."""

    pieces: list[tuple[float, int, Boxes]] = dataclasses.field(default_factory=list)
    count: int = 0
    pushed: int = 0

    @property
    def floor(self) -> float:
        """The least of all."""
        return self.pieces[0][0] if self.pieces else np.inf

    def push(self, boxes: Boxes) -> None:
        """Add some."""
        order = np.argsort(boxes.floor, kind="stable")
        for start in range(0, len(order), _PIECE):
            piece, self.pushed = rows_of(boxes, order[start : start + _PIECE]), self.pushed + 1
            heapq.heappush(self.pieces, (float(piece.floor[0]), self.pushed, piece))
        self.count += len(order)

    def pop(self, count: int) -> Boxes:
        """About so many of the lowest, and at least one."""
        pieces = [heapq.heappop(self.pieces)[2]]
        while self.pieces and sum(len(piece.floor) for piece in pieces) < count:
            pieces.append(heapq.heappop(self.pieces)[2])
        boxes = joined(pieces)
        self.count -= len(boxes.floor)
        return boxes
