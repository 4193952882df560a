"""Local operations in a discrete space."""

import numpy as np

from jaxelm.engine.local import outlets, plateaus, states
from jaxelm.engine.local.descents import Ends
from jaxelm.engine.local.interface import Escapes, Known, Local, Polished
from jaxelm.kernels import batches
from jaxelm.landscape.internal import Network

_MOST_POLISHED = 128
"""Each may search thousands of level states, and the clock is read only between their layers."""


class Discrete(Local):
    """By single moves."""

    grains = (plateaus.SAME,)
    recurring = True

    @property
    def polish_lanes(self) -> int:
        """States in one batch of `polish`."""
        return min(self.program.lanes, _MOST_POLISHED)

    @property
    def gaussian_dim(self) -> int:
        """There are no Gaussians."""
        return 0

    def prepare(self) -> None:
        """Begin to compile the kernel that polishing needs."""
        self.program.prepare(batches.changes, self.program.reference[None])

    def polish(
        self, x: np.ndarray, fit: bool = False, known: Known | None = None, hasty: bool = False
    ) -> tuple[Polished, None]:
        """The minimum below each end of a descent."""
        return plateaus.polish(self, x, known, hasty), None

    def finish(self, ends: Ends) -> Ends:
        """A descent here is exact."""
        return ends

    def escapes(
        self, starts: Ends, climb: float, turn: int, rng: np.random.Generator, traced: bool
    ) -> Escapes:
        """See `outlets`."""
        return outlets.escapes(self, starts, climb, turn, rng, traced)

    def no_climb(self, a: np.ndarray, b: np.ndarray, energy: np.ndarray) -> np.ndarray:
        """The way changes the coordinates in their order."""
        limit = energy + self.window
        found = states.profiles(self.program, a, states.lines(self.program, a, b), limit)
        return np.array([energies.max() for energies in found]) <= limit

    def way_down(self, x: np.ndarray, steepest: bool = False) -> np.ndarray:
        """The states that lead from one state to its minimum."""
        return self.filled(plateaus.way_down(self, x))

    def filled(self, line: np.ndarray) -> np.ndarray:
        """A path of single moves through some states."""
        return states.filled(self.geometry, line)

    def lowered(self, line: np.ndarray, barrier: float) -> tuple[np.ndarray, float]:
        """A barrier here is the top of just such a path."""
        return self.filled(line), barrier

    def with_tops(self, network: Network) -> Network:
        """Most tops are waypoints. The others lie on the way between two."""
        if not len(network.ends):
            return network
        energy = self.program.evaluate(network.waypoints)
        edge = np.repeat(np.arange(len(network.ends)), np.diff(network.offsets))
        highest = np.lexsort((energy, edge))[network.offsets[1:] - 1]
        tops = network.waypoints[highest]
        for k in np.flatnonzero(energy[highest] < network.heights - self.window).tolist():
            tops[k] = self.top_of(network.route(k))[0]
        return network._replace(tops=tops)

    def saddle_in(self, route: np.ndarray) -> None:
        """There are no saddles."""

    def crosses_kink(self, route: np.ndarray) -> bool:
        """There are no kinks."""
        return False

    def top_of(self, route: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        """A route's highest state. There are no saddles."""
        way = self.filled(route)
        top = way[np.argmax(self.program.evaluate(way))]
        return top, top, np.inf
