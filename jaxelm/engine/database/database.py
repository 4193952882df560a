"""All that a run knows. Its searches meet only here."""

import numpy as np

from jaxelm.engine.database import merging
from jaxelm.engine.database.candidates import Candidates
from jaxelm.engine.database.edges import Edges
from jaxelm.engine.database.guesses import Guesses, lowest_per_pair, no_guesses
from jaxelm.engine.database.minima import Minima
from jaxelm.engine.database.saddles import SaddleTable
from jaxelm.engine.database.samples import Samples
from jaxelm.engine.local import Local
from jaxelm.engine.local.descents import Ends
from jaxelm.engine.local.pilot import Pilot
from jaxelm.engine.local.rules import spread
from jaxelm.engine.runtime.rows import take
from jaxelm.kernels.descent import BLOCKED, RUNNING
from jaxelm.landscape.internal import POOL

_HIGH = 30
"""In spreads of the minima, above the lowest."""
_CROSSINGS_PER_MINIMUM = 20
_CROSSING_ENTRIES = 2**22
"""Coordinates of the crossings that are kept."""


class Database:
    """The lowest `capacity` minima are kept. Those up to `max_minima` and `max_energy` are listed.

    Attributes:
        pilot: a run's first look at its problem.
        crossings: the lowest that searches have made between each pair of basins, until taken.
        frontier: every guess that is expected to give an edge below this energy has been followed.
        surprises: how often other searches have lowered a verified barrier below the frontier.
    """

    def __init__(
        self,
        local: Local,
        capacity: int = 2**62,
        max_minima: int = 2**62,
        max_energy: float = np.inf,
        pilot: Pilot | None = None,
    ) -> None:
        self.pilot = pilot
        self.local = local
        self.max_minima = max_minima
        self.max_energy = max_energy
        self.minima = Minima(local, capacity)
        self.edges = Edges(self.minima)
        self.saddles = SaddleTable.empty(self.minima)
        self.candidates = Candidates(self.minima, self.edges)
        self.samples = Samples.empty(self.minima.nodes.x)
        self.crossings = no_guesses(local.geometry)
        self.frontier = -np.inf
        self.surprises = 0

    def listed(self) -> np.ndarray:
        """The nodes that the map lists, from the lowest up."""
        ranked = self.minima.ranked[: self.max_minima]
        return ranked[self.minima.nodes.energy[ranked] <= self.max_energy]

    def cutoff(self) -> float:
        """The energy above which known minima are not listed."""
        energies = self.minima.nodes.energy[self.minima.ranked]
        full = energies[self.max_minima - 1] if len(energies) > self.max_minima else np.inf
        return float(min(full, self.max_energy))

    def high(self, lowest: float = np.inf) -> float:
        """The energy above which an end is seldom a minimum, and hardly matters if it is."""
        return float(self.minima.nodes.energy.min(initial=lowest) + _HIGH * spread(self.local.rule))

    def identify(self, ends: Ends, counts: np.ndarray | int = 1, hasty: bool = False) -> np.ndarray:
        """The node for each end, or POOL. One that is high, or any if `hasty`, is verified only if
        that is quick. Otherwise it becomes a candidate."""
        minima, counts = self.minima, np.broadcast_to(counts, len(ends.x))
        quick = ((ends.energy > self.high(ends.energy.min(initial=np.inf))) | hasty) & (
            ends.status != BLOCKED
        )
        quick &= not self.local.geometry.discrete
        if not quick.any():
            return minima.identify(ends, counts)
        labels = np.full(len(quick), POOL)
        labels[~quick] = minima.identify(take(ends, ~quick), counts[~quick])
        labels[quick] = minima.identify(take(ends, quick), hasty=True)
        left = quick & (labels == POOL) & (ends.status != RUNNING) & np.isfinite(ends.energy)
        if (left := left & (ends.energy <= self.cutoff())).any():
            self.candidates.add(ends.x[left], ends.energy[left])
        return minima.roots(labels)

    def label(self, x: np.ndarray, hasty: bool = False) -> np.ndarray:
        """`identify` the descents from some points. If `hasty`, the slowest are given up."""
        return self.identify(self.local.descend(x, hasty))

    def unite_unparted(self) -> None:
        """Merge the minima that the edges have shown to be one."""
        nodes, table = self.minima.nodes, self.edges.table
        united = merging.unite_over(self.local, nodes, table.ends, table.heights)
        if united is not nodes:
            self.minima.replace(united)

    def note_crossings(self, guesses: Guesses) -> None:
        """Take in segments that lead from one basin to another."""
        by_minima = _CROSSINGS_PER_MINIMUM * len(self.minima.ranked)
        limit = min(by_minima, _CROSSING_ENTRIES // self.local.geometry.size)
        self.crossings = lowest_per_pair([self.crossings, guesses], limit)
