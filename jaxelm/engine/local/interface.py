"""What the engine asks about single points, in any space."""

import abc
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from jaxelm.engine.local import rules
from jaxelm.engine.local.descents import Descender, Ends
from jaxelm.engine.runtime.program import Program
from jaxelm.engine.runtime.rows import take
from jaxelm.kernels.descent import BLOCKED, Rule
from jaxelm.landscape.internal import Network

FAILED = -1
"""In place of a minimum's shape: the point is none."""


Known = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""Whether each of some points, with its energy, is at a minimum that has been verified."""


class Gaussians(NamedTuple):
    """Gaussians at minima, in the sampling chart."""

    points: np.ndarray
    centers: np.ndarray
    factors: np.ndarray
    """Columns are the principal axes, each as long as a rise of one unit of energy. They hold NaN
    where none could be fitted."""


class Polished(NamedTuple):
    """Polished points. `shape` is how a minimum was verified, and otherwise FAILED."""

    x: np.ndarray
    energy: np.ndarray
    shape: np.ndarray
    radius: np.ndarray
    """How far from it a converged descent may stop."""


class Escapes(NamedTuple):
    """Ways to lower minima, from some of the starts."""

    rows: np.ndarray
    ends: Ends
    tops: np.ndarray
    routes: list[np.ndarray]
    """With `tops`, only if they were traced."""

    @classmethod
    def none(cls, starts: Ends) -> "Escapes":
        """From none of them."""
        return cls(np.zeros(0, int), take(starts, slice(0)), np.zeros(0), [])

    @staticmethod
    def best(local: "Local", starts: Ends, owner: np.ndarray, ends: Ends) -> np.ndarray:
        """For each start that owns some ends, the row of the lowest, if that is lower."""
        order, floor = np.argsort(ends.energy, kind="stable"), starts.energy[owner]
        lower = (ends.energy < floor - local.window_at(floor)) & (ends.status != BLOCKED)
        order = order[lower[order]]
        return order[np.unique(owner[order], return_index=True)[1]]


class Local(abc.ABC):
    """A problem's descent, and all that follows from it near a point."""

    grains: tuple[float, ...]
    """Ends whose features agree to the last of these are of one minimum. Those that agree to an
    earlier one most likely are."""
    recurring: bool
    """Whether the very same end is met again and again, and so is worth remembering."""

    def __init__(self, program: Program, rule: Rule) -> None:
        self.program = program
        self.geometry = program.geometry
        self.rule = rule
        self.plain_rule = rules.plain(rule)
        self.window = rules.window(rule)
        """How far above its minimum a converged descent may stop."""

    def window_at(self, energy: np.ndarray) -> np.ndarray:
        """The window, which is relative at energies of great size."""
        return self.window * self.rule.stretch(energy)

    def noise_at(self, energy: np.ndarray) -> np.ndarray:
        """Changes of these energies that are smaller than this are rounding."""
        return self.rule.noise * self.rule.stretch(energy)

    @cached_property
    def descender(self) -> Descender:
        """Makes batches of descents."""
        return Descender(self.program)

    def descend(self, x: np.ndarray, hasty: bool = False) -> Ends:
        """Descend from every point. If `hasty`, the slowest may be left running."""
        return self.descender.descend(self.rule, x, hasty)

    def resumed(self, ends: Ends, rows: np.ndarray) -> Ends:
        """The ends, with another descent from those of some rows that may have stopped short."""
        return ends

    def walled(self, ends: Ends) -> np.ndarray:
        """Whether a wall stopped each descent."""
        return ends.status == BLOCKED

    def with_tops(self, network: Network) -> Network:
        """A network that names the top of each pass, if its routes do not."""
        return network

    @property
    @abc.abstractmethod
    def polish_lanes(self) -> int:
        """Points in one batch of `polish`."""

    @property
    @abc.abstractmethod
    def gaussian_dim(self) -> int:
        """The dimension of the Gaussians at minima, or 0 if there are none."""

    @abc.abstractmethod
    def prepare(self) -> None:
        """Begin to compile the kernels that polishing needs."""

    @abc.abstractmethod
    def polish(
        self, x: np.ndarray, fit: bool = False, known: Known | None = None, hasty: bool = False
    ) -> tuple[Polished, Gaussians | None]:
        """The verified minimum below each end of a descent and, if asked and able, its Gaussian.

        A slow search may stop, and be left unverified, at a point that is `known`. If `hasty`, none
        is begun.
        """

    @abc.abstractmethod
    def finish(self, ends: Ends) -> Ends:
        """Some ends, taken further down by whatever is surer than the descent, but not verified."""

    @abc.abstractmethod
    def escapes(
        self, starts: Ends, climb: float, turn: int, rng: np.random.Generator, traced: bool
    ) -> Escapes:
        """One try from each minimum to reach a lower one with less than such a climb. Odd and even
        turns try in different ways."""

    @abc.abstractmethod
    def no_climb(self, a: np.ndarray, b: np.ndarray, energy: np.ndarray) -> np.ndarray:
        """Whether each `b` is reached from its `a`, whose energy is given, without rising."""

    @abc.abstractmethod
    def way_down(self, x: np.ndarray, steepest: bool = False) -> np.ndarray:
        """The polyline from one point to its minimum: of the descent, or else the `steepest`."""

    @abc.abstractmethod
    def filled(self, line: np.ndarray) -> np.ndarray:
        """A polyline with every point that a path along it must name."""

    @abc.abstractmethod
    def lowered(self, line: np.ndarray, barrier: float) -> tuple[np.ndarray, float]:
        """A path along a polyline that keeps below a barrier if it can, and a bound on its top."""

    @abc.abstractmethod
    def saddle_in(self, route: np.ndarray) -> np.ndarray | None:
        """The saddle of a verified route, if the route names it."""

    @abc.abstractmethod
    def crosses_kink(self, route: np.ndarray) -> bool:
        """Whether the energy has a kink at a route's highest point."""

    @abc.abstractmethod
    def top_of(self, route: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        """A route's highest point; the saddle near that; and the saddle's energy, or inf."""
