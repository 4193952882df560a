"""Local operations in a continuous space."""

import numpy as np

from jaxelm.engine.local import (
    creases,
    lines,
    polishing,
    probing,
    ripples,
    rules,
    stationary,
    streamlines,
)
from jaxelm.engine.local.descents import Ends
from jaxelm.engine.local.interface import Escapes, Gaussians, Known, Local, Polished
from jaxelm.engine.runtime.program import Program
from jaxelm.engine.runtime.rows import put, take
from jaxelm.kernels.descent import CAPPED, CONVERGED, RUNNING, STALLED, Rule
from jaxelm.kernels.newton import DENSE

_CHORD = 0.01
"""A floor counts as level if its chords bulge by this share of what the straight line does."""
_GRAINS = (1e-2, 1e-4)
"""Zoomed."""
_KINK_STEPS = np.array([1e-5, 1e-4])
"""Zoomed."""
_RESTARTS = 3
_BENDS = 12
"""How often a segment of a path may be halved and let down."""


class Continuous(Local):
    """By gradients, Newton's method and scans along lines."""

    recurring = False

    def __init__(self, program: Program, rule: Rule) -> None:
        super().__init__(program, rule)
        self.grains = tuple(float(grain * rule.zoom) for grain in _GRAINS)

    @property
    def polish_lanes(self) -> int:
        """Points in one batch of `polish`."""
        return stationary.newton_lanes(self.program)

    @property
    def gaussian_dim(self) -> int:
        """There are Gaussians where the whole Hessian is known, and images are exact."""
        dim = self.geometry.dim
        return dim if dim <= DENSE and not self.program.hooks.loose else 0

    def prepare(self) -> None:
        """Begin to compile the kernels that polishing needs."""
        stationary.prepare(self)

    def polish(
        self, x: np.ndarray, fit: bool = False, known: Known | None = None, hasty: bool = False
    ) -> tuple[Polished, Gaussians | None]:
        """The verified minimum below each end of a descent and, if asked and able, its Gaussian."""
        program = self.program
        if program.hooks.zero_modes is not None:  # A descent may have drifted against a bound.
            x = program.align(x, program.reference)
        minima, site = (
            polishing.polish_hastily(self, x) if hasty else polishing.polish(self, x, known)
        )
        fit = fit and self.gaussian_dim > 0
        return minima, polishing.fit_gaussians(self, minima, site) if fit else None

    def resumed(self, ends: Ends, rows: np.ndarray) -> Ends:
        """A cliff or a bound can spoil the curvature that L-BFGS remembers, so that it stops on a
        slope. Beginning afresh is far cheaper there than Newton's method."""
        ends = Ends(*map(np.copy, ends))
        for _ in range(_RESTARTS):
            status, high = ends.status[rows], ends.energy[rows] > self.rule.roof
            rows = rows[(status == STALLED) | ((status == CONVERGED) & high)]
            if not len(rows):
                break
            before = ends.energy[rows]
            put(ends, rows, self.descend(ends.x[rows], hasty=True))
            ends.status[rows] = np.where(ends.status[rows] == RUNNING, CAPPED, ends.status[rows])
            rows = rows[ends.energy[rows] < before - rules.spread(self.rule)]
        return ends

    def walled(self, ends: Ends) -> np.ndarray:
        """A wall is a region of non-finite energies, or a jump such as that of a penalty."""
        return super().walled(ends) | probing.against_cliff(self, ends.x)

    def finish(self, ends: Ends) -> Ends:
        """By Newton's method, after BFGS where the descent ran out. Conditioning slows neither."""
        x = ends.x.copy()
        short = np.flatnonzero(np.isin(ends.status, (CAPPED, RUNNING)))
        if len(short) and self.geometry.dim <= DENSE:
            u = stationary.coordinates(self.program, x[short])
            x[short] = creases.follow(self, u, ends.energy[short], None).x
        x, site, done = stationary.fall(self, x)
        finished = Ends(x, site.energy, np.where(done, CONVERGED, STALLED))
        failed = np.flatnonzero(~np.isfinite(site.energy))
        put(finished, failed, take(ends, failed))
        return finished

    def escapes(
        self, starts: Ends, climb: float, turn: int, rng: np.random.Generator, traced: bool
    ) -> Escapes:
        """See `ripples`. A problem's own descent is left to the searches for saddles."""
        if self.program.hooks.descent is not None:
            return Escapes.none(starts)
        return ripples.escapes(self, starts, climb, turn, rng, traced)

    def no_climb(self, a: np.ndarray, b: np.ndarray, energy: np.ndarray) -> np.ndarray:
        """The way is the straight line or, along a curved valley, that line let down."""
        window = self.window_at(energy)
        bulge = lines.segment_tops(self, a, b)[0] - energy
        level = bulge <= window
        curved = ~level & np.isfinite(bulge) & (self.program.evaluate(b) >= energy - window)
        if curved.any():
            inner = lines.straight(a[curved], b[curved], 2 * lines.IMAGES)
            floor = self.descend(inner.reshape(-1, a.shape[1])).x.reshape(inner.shape)
            # Chords of a valley bulge less and less as they shorten. A ridge does not.
            rise = lines.polyline_tops(self, floor)[0] - energy[curved]
            level[curved] = rise <= _CHORD * bulge[curved]
        return level

    def way_down(self, x: np.ndarray, steepest: bool = False) -> np.ndarray:
        """The descent finishes the steepest way, which itself never arrives."""
        line = streamlines.followed(self, x) if steepest else x[None]
        return np.concatenate([line[:-1], self.descender.trajectories(self.rule, line[-1:])[0]])

    def filled(self, line: np.ndarray) -> np.ndarray:
        """The polyline itself."""
        return line

    def lowered(self, line: np.ndarray, barrier: float) -> tuple[np.ndarray, float]:
        """Bend any segment that is too high, such as a chord of a curved flat valley."""
        for _ in range(_BENDS):
            tops = lines.segment_tops(self, line[:-1], line[1:])[0]
            high = np.flatnonzero(tops > barrier + self.window)
            if not len(high):
                break
            middles = self.descend((line[high] + line[high + 1]) / 2).x
            line = np.insert(line, high + 1, middles, axis=0)
        return line, float(tops.max(initial=-np.inf))

    def saddle_in(self, route: np.ndarray) -> np.ndarray | None:
        """The middle one of three points."""
        return route[1] if len(route) == 3 else None

    def crosses_kink(self, route: np.ndarray) -> bool:
        """Over a smooth top the second difference goes with the square of the step."""
        top, ahead, behind = lines.polyline_tops(self, route[None])[1][:, 0]
        way = (ahead - behind) / (self.geometry.length(ahead - behind) + 1e-300)
        steps = self.rule.zoom * _KINK_STEPS[:, None] * np.array([-1, 0, 1])
        energy = self.program.evaluate(top + steps[..., None] * way)
        if not np.isfinite(energy).all():
            return False
        near, far = np.abs(np.diff(energy, 2)[:, 0])
        clear = near > self.window_at(energy[0, 1]) / 100
        return bool(clear and far < near * (_KINK_STEPS[1] / _KINK_STEPS[0]) ** 1.5)

    def top_of(self, route: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        """A route's highest point; the saddle near that; and the saddle's energy, or inf."""
        around = lines.polyline_tops(self, route[None])[1]
        found = stationary.find_saddles(self, around)
        return around[0, 0], found.routes[0, 1], float(found.energy[0])
