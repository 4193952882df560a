"""The energy as a route's search sees it: a few points at a time, in the smooth chart."""

from typing import Any

import numpy as np

from jaxelm.engine.local import lines
from jaxelm.engine.runtime.program import Kernel, Program
from jaxelm.engine.runtime.rows import chunks
from jaxelm.kernels import batches, slopes

_ROOM = 100.0
"""The region of an unbounded space is so many times as wide as the ends need."""
_WIDEST = 32
"""Lanes for many points."""
_ENTRIES = 2**18
"""Coordinates in the points that are worked on together."""
_ROUNDING, _NOISE, _TOLERANCE = 8, 1e-15, 1e-9
"""The first is in units in an energy's last place, and the others are shares of the relief."""
_SLIGHT = 1e-3
_LINE = 33
"""Points on the straight line, from which the relief is taken."""


class Ground:
    """Moves the program to a region around two ends."""

    def __init__(self, program: Program, a: np.ndarray, b: np.ndarray) -> None:
        self.program = program
        geometry = program.geometry
        if geometry.unbounded:
            widths = np.ptp(geometry.corners(), axis=0)
            floored = ~geometry.open_sides()[0]
            needed = np.where(floored, np.maximum(a, b), np.abs(b - a))[widths > 0]
            reach = _ROOM * max(np.max(needed / widths[widths > 0]), 1 / _ROOM) * widths
            program.move_to(geometry.within((a + b) / 2 + np.array([-reach, reach])))
        self.width = int(np.clip(min(program.lanes, _ENTRIES // geometry.size), 1, _WIDEST))
        """Points that are best worked on together."""
        shares = np.linspace(0, 1, _LINE)[:, None]
        parts = (a + shares[rows] * (b - a) for rows in chunks(_LINE, 8 * self.width))
        energy = np.concatenate(list(map(program.evaluate, parts)))
        rises = energy[np.isfinite(energy)] - energy.min()
        self.relief = float(np.quantile(rises, 0.25) or rises.max() or abs(energy.min()) or 1.0)
        """A difference of energy that matters. It is far below any wall that the line crosses."""
        self.slight = _SLIGHT * self.relief
        """A bulge below this parts no minima."""

    def noise(self, energy: Any) -> Any:
        """Changes of an energy that may be rounding."""
        return _ROUNDING * self.program.epsilon * np.abs(energy) + _NOISE * self.relief

    def tolerance(self, energy: Any) -> Any:
        """Changes of an energy that do not matter."""
        return 100 * self.noise(energy) + _TOLERANCE * self.relief

    def coordinates(self, x: np.ndarray) -> np.ndarray:
        """Of some points."""
        return self._map(slopes.smooth_coordinates, x, lanes=self.width)

    def place(self, u: np.ndarray) -> np.ndarray:
        """The inverse of `coordinates`."""
        return self._map(batches.place, u, lanes=self.width)

    def slopes(self, u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The energy, which is `inf` unless it and its gradient are finite; and that gradient."""
        energy, gradient = self._map(slopes.slopes, u, work=1)
        finite = np.isfinite(energy) & (np.abs(gradient).max(axis=1) < 1e100)
        return np.where(finite, energy, np.inf), np.where(finite[:, None], gradient, 0)

    def products(self, u: np.ndarray, v: np.ndarray, length: np.ndarray) -> np.ndarray:
        """The Hessian's, with a vector for each point."""
        return np.nan_to_num(self._map(slopes.products, u, v, length, work=3), posinf=0, neginf=0)

    def tops(self, a: np.ndarray, b: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The highest energy between pairs of points, and the share of the way to it."""
        return lines.scanned(self.program, a, b, count)

    def _map(self, kernel: Kernel, *batch: np.ndarray, lanes: int = 0, work: float = 0) -> Any:
        """A few points go one by one, or most lanes would idle."""
        lanes = lanes or (self.width if len(batch[0]) > max(self.width // 8, 1) else 1)
        return self.program.map(kernel, *batch, lanes=lanes, work=work)
