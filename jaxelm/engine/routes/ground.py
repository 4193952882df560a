"""The energy as a route's search sees it: a few points at a time, in the smooth chart."""

from typing import Any, NamedTuple

import numpy as np

from jaxelm.engine.local import lines
from jaxelm.engine.runtime.program import Program
from jaxelm.engine.runtime.rows import chunks
from jaxelm.kernels import batches
from jaxelm.kernels.lbfgs import Noise
from jaxelm.kernels.queries import SLOPES
from jaxelm.kernels.saddles import Care
from jaxelm.kernels.steps import Step

_ROOM = 100.0
"""The region of an unbounded space is so many times as wide as the ends need."""
_WIDEST = 32
"""Lanes for many points."""
_NARROW = 16
"""How many times fewer points than a map's are evaluated together, since few are under way."""
_ENTRIES = 2**18
"""Coordinates in the points that are worked on together."""
_ROUNDING, _NOISE, _TOLERANCE = 8, 1e-15, 1e-9
"""The first is in units in an energy's last place, and the others are shares of the relief."""
_SLIGHT = 1e-3
_LINE = 33
"""Points on the straight line, from which the relief is taken."""
_PER_GRAIN, _MOST_SAMPLES = 2.7, 200
"""Of a last scan, where evaluations are dear."""
_PER_SPAN = 2
"""Where evaluations are dear, a segment has all its samples if so many of it would reach from end
to end."""
_MISJUDGED = 5
"""The relief may be so many times the height of a pass."""
_ROUGH = 1e-4
"""Where evaluations are dear, searches stop with this share of the relief left to lose."""


class Sizes(NamedTuple):
    """Of the steps of a search. Lengths are shares of that of the problem at hand."""

    samples: int
    """On a segment, at first."""
    first_step: float
    kick: float
    """It breaks the symmetry of a peak."""
    push_off: float
    """From a saddle."""
    same: float
    """Stationary points of one energy are one within this."""
    care: Care


_SIZES = (
    Sizes(17, 0.01, 1e-3, 0.01, 1e-3, Care()),
    Sizes(3, 0.04, 0.02, 0.1, 0.1, Care(0.02, 0.3)),
)
"""The second are thrifty."""


class Misjudged(Exception):
    """The straight line made too much of the relief, so the search begins again with this one."""


class Ground:
    """Moves the program to a region around two ends."""

    def __init__(self, program: Program, a: np.ndarray, b: np.ndarray, relief: float = 0.0) -> None:
        self.program, self.thrifty, self.sizes = program, program.thrifty, _SIZES[program.thrifty]
        self._passed = False
        self.grain = np.inf
        """The least distance so far from a saddle to one of its minima."""
        self.span = float(program.geometry.length(b - a))
        geometry = program.geometry
        if geometry.unbounded:
            widths = np.ptp(geometry.corners(), axis=0)
            floored = ~geometry.open_sides()[0]
            needed = np.where(floored, np.maximum(a, b), np.abs(b - a))[widths > 0]
            reach = _ROOM * max(np.max(needed / widths[widths > 0]), 1 / _ROOM) * widths
            program.move_to(geometry.within((a + b) / 2 + np.array([-reach, reach])))
        program.evaluator.block = max(program.lanes // _NARROW, 1)
        self._lanes = int(np.clip(_ENTRIES // geometry.size, 1, _WIDEST))
        self.width = min(program.lanes, self._lanes)
        """Points that are best worked on together."""
        self.relief = relief or self._relief(a, b)
        """A difference of energy that matters. It is far below any wall that the line crosses."""
        self.slight = _SLIGHT * self.relief
        """A bulge below this parts no minima."""
        least = (_ROUGH if self.thrifty else _NOISE) * self.relief
        self.rounding = Noise(*np.array([_ROUNDING * program.epsilon, least]))

    def _relief(self, a: np.ndarray, b: np.ndarray) -> float:
        shares = np.linspace(0, 1, 3 if self.thrifty else _LINE)[:-1, None]
        parts = (a + shares[rows] * (b - a) for rows in chunks(len(shares), 8 * self.width))
        energy = np.concatenate(list(map(self.program.evaluate, (*parts, b[None]))))
        rises = energy[np.isfinite(energy)] - energy.min()
        usual = not self.thrifty and np.quantile(rises, 0.25)
        return float(usual or rises.max() or abs(energy.min()) or 1.0)

    def note_pass(self, height: float) -> None:
        """Thrifty tolerances follow the relief, which the first pass may show to be far less."""
        budget = self.program.budget
        first, self._passed = not self._passed, True
        if (
            self.thrifty
            and first
            and budget.spent < 1 / 2
            and 0 < _MISJUDGED * height < self.relief
        ):
            raise Misjudged(height)

    def noise(self, energy: Any) -> Any:
        """Changes of an energy that may be rounding."""
        return self.rounding.at(energy)

    def tolerance(self, energy: Any) -> Any:
        """Changes of an energy that do not matter."""
        return (10 if self.thrifty else 100) * self.noise(energy) + _TOLERANCE * self.relief

    def coordinates(self, x: np.ndarray) -> np.ndarray:
        """Of some points."""
        return self.program.map(batches.smooth_coordinates, x, lanes=self._lanes)

    def place(self, u: np.ndarray) -> np.ndarray:
        """The inverse of `coordinates`."""
        return self.program.map(batches.place, u, lanes=self._lanes)

    def forbidden(self, u: np.ndarray) -> np.ndarray:
        """Whether the energy or its gradient is not finite."""
        if self.thrifty:
            return np.isinf(self.program.evaluate(self.place(u)))
        energy, gradient = self.program.answer(SLOPES, self.place(u))
        return ~(np.isfinite(energy) & np.isfinite(gradient).all(axis=1))

    def tops(
        self, a: np.ndarray, b: np.ndarray, ends: np.ndarray, count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The highest energy between pairs of points, and the share of the way to it. `ends` are
        their own energies."""
        counts = np.full(len(a), count)
        if self.thrifty:  # Short segments need few.
            shares = self.program.geometry.length(b - a) / (self.span + 1e-300)
            counts = np.clip(np.ceil(_PER_SPAN * count * shares), 2, count)
            needed = np.minimum(_PER_GRAIN * shares * self.span / self.grain, _MOST_SAMPLES)
            counts = np.maximum(counts, np.ceil(needed) * (count > self.sizes.samples)).astype(int)
        return lines.scanned(self.program, a, b, counts, ends if self.thrifty else None)

    def run(self, step: type[Step], *batch: Any, shared: Any) -> Any:
        """A step's result for some points. Long ones go one by one, or most lanes would idle."""
        lanes = max(self._lanes // _NARROW, 1) if self._lanes < _WIDEST else _WIDEST // 4
        return self.program.run(step, *batch, shared=shared, lanes=lanes)
