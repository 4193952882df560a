"""All that a run knows. Its searches meet only here."""

import numpy as np

from jaxelm.engine.database import merging, sinking
from jaxelm.engine.database.candidates import SHALLOW, Candidates
from jaxelm.engine.database.edges import Edges
from jaxelm.engine.database.guesses import Guesses, lowest_per_pair, no_guesses
from jaxelm.engine.database.minima import Minima
from jaxelm.engine.database.saddles import SaddleTable
from jaxelm.engine.database.samples import Samples
from jaxelm.engine.local import Local
from jaxelm.engine.local.descents import Ends
from jaxelm.engine.local.pilot import Pilot
from jaxelm.engine.runtime.rows import take
from jaxelm.kernels.descent import CONVERGED
from jaxelm.landscape.internal import POOL, STRICT

_SLOW_ELEMENTS, _SLOW_SHARES = 1e8, (0.1, 0.9)
"""For the ends that are slow to verify: array elements at first, and then a share of all work;
the second share if the lowest minimum is no strict one."""
UNLISTED = 1000
"""Beyond twice the listed minima, so many more are kept, since low paths may lead through them."""
_LED_DOWN = 300
_SLACK = 0.01
"""Of a basin's depth, in a coarse map."""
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
        slow_work: what `identify` has spent on the ends that are slow to verify.
        origin: if it is not POOL, only what this node reaches up to `max_energy` is listed.
        min_depth: a minimum is not listed if a lesser climb is known to lead down from it.
        drained: the nodes that were led down when they were new. So many have been `tried`.
        solved: whether intervals have proven that it holds every minimum and barrier.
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
        self.slow_work = 0.0
        self.origin = POOL
        self.solved = False
        self.min_depth = 0.0
        self.drained, self.tried = np.zeros(0, int), 0

    def listed(self) -> np.ndarray:
        """The nodes that the map lists, from the lowest up."""
        ranked = self.deep()
        if self.origin != POOL:
            climbs = self.climbs(ranked)
            ranked = ranked[(climbs <= self.max_energy) & (climbs < np.inf)]
        ranked = ranked[: self.max_minima]
        return ranked[self.minima.nodes.energy[ranked] <= self.max_energy]

    def deep(self) -> np.ndarray:
        """The minima of at least `min_depth`, from the lowest up."""
        ranked = self.minima.ranked
        if not self.min_depth:
            return ranked
        return ranked[(self.edges.escapes() - self.minima.nodes.energy)[ranked] >= self.min_depth]

    @property
    def enough(self) -> bool:
        """Whether there are descents enough to judge by. One that is led down counts as many."""
        effort = self.samples.effort
        return effort.descents >= _LED_DOWN if self.min_depth else effort.enough

    def ranks(self, nodes: np.ndarray) -> np.ndarray:
        """Among all distinct minima."""
        return self.edges.numbering()[nodes]

    def owners(self) -> np.ndarray:
        """For each node, the bottom of its basin."""
        return self.edges.owners(self.min_depth) if self.min_depth else self.minima.nodes.root

    def slack(self, barriers: np.ndarray) -> np.ndarray:
        """For the first so many nodes: the changes in these barriers that do not count."""
        depths = np.nan_to_num(barriers - self.minima.nodes.energy[: len(barriers)], posinf=0)
        return 2 * self.local.window_at(barriers) + _SLACK * depths * (self.min_depth > 0)

    def climbs(self, nodes: np.ndarray) -> np.ndarray:
        """The barriers from the origin."""
        return self.edges.barriers(np.column_stack([nodes, 0 * nodes + self.origin]))

    def cutoff(self) -> float:
        """The energy above which known minima are not listed."""
        energies = self.minima.nodes.energy[self.deep()]
        full = len(energies) > min(self.max_minima, self.minima.capacity - 1)
        return float(min(energies[: self.max_minima][-1] if full else np.inf, self.max_energy))

    def identify(self, ends: Ends, counts: np.ndarray | int = 1) -> np.ndarray:
        """The node for each end, or POOL.

        A strict minimum is soon verified. Any other end may take a thousand times as long, so those
        get only a share of a run's work. The rest become candidates, unless a wall stopped them.
        """
        minima, program = self.minima, self.local.program
        if self.pilot is None:
            return minima.identify(ends, counts)
        strict, budget = minima.nodes.shape == STRICT, program.budget
        usual = 2 * strict.sum() >= len(strict) or program.geometry.discrete
        labels = minima.identify(ends, hasty=True) if usual else minima.recognise(ends)
        if not len(rows := np.flatnonzero((labels == POOL) & minima.eligible(ends))):
            return labels
        least, before = _SLOW_ELEMENTS / program.hooks.cost, budget.work
        rough = np.any(minima.nodes.shape[minima.ranked[:1]] != STRICT)
        allowed = least + _SLOW_SHARES[int(rough)] * before - self.slow_work
        if allowed >= least / 2:
            with budget.at_most(allowed):
                labels[rows] = minima.identify(take(ends, rows), (counts + 0 * labels)[rows])
                rows = rows[:0]
            self.slow_work += budget.work - before
        if len(rows):
            labels[rows] = minima.recognise(take(ends, rows))
            rows = rows[(labels[rows] == POOL) & (ends.energy[rows] <= self.cutoff())]
            walled = self.local.walled(take(ends, rows)) if len(rows) else np.zeros(0, bool)
            lost, rows = rows[walled], rows[~walled]
            minima.note_lost(ends.energy[lost], (counts + 0 * labels)[lost], walled[walled])
            self.candidates.add(ends.x[rows], ends.energy[rows])
        return minima.roots(labels)

    def basins(self, ends: Ends) -> np.ndarray:
        """As `identify`, but a new minimum is first led down as far as `min_depth` allows. So no
        edge may rest on these labels."""
        if not self.min_depth:
            return self.identify(ends)
        nodes = self.identify(sinking.sunk(self.minima, ends, self.min_depth))
        self.drain_new()
        return nodes

    def drain(self, nodes: np.ndarray, rng: np.random.Generator) -> None:
        """Try to lead some nodes down."""
        sinking.drain(self.minima, self.edges, nodes, self.min_depth, rng)
        self.drain_new()

    def drain_new(self) -> None:
        """Try that with each new node. The basins then pass for their minima's sightings."""
        minima = self.minima
        while self.min_depth and self.tried < (count := len(minima.nodes.x)):
            new, rng = minima.ranked[minima.ranked >= self.tried], np.random.default_rng(count)
            # A saddle's end must go down its own side, though it can get down over the saddle.
            wanted = np.isin(new, self.deep()) | (not self.local.geometry.discrete)
            sinking.drain(minima, self.edges, new[wanted], self.min_depth, rng)
            shallow = ~np.isin(new, self.deep())
            rough = self.local.program.hooks.descent is None
            self.drained, self.tried = np.append(self.drained, new[shallow & rough]), count
        if self.min_depth:
            minima.sight(self.owners(), minima.nodes.sighted.copy())
            kept = self.deep()[2 * self.max_minima + UNLISTED :]
            minima.ceiling = float(minima.nodes.energy[kept].min(initial=np.inf))

    def waiting(self, cutoff: float) -> np.ndarray:
        """The candidates up to an energy that may yet be listed, from the lowest up."""
        return self.candidates.waiting(cutoff, self.min_depth)

    def verify(self, rows: np.ndarray) -> None:
        """Make minima of some candidates, unless they can be led down."""
        points = self.candidates.points
        if self.min_depth:
            ends = Ends(points.x[rows], points.energy[rows], np.full(len(rows), CONVERGED))
            nodes = self.basins(ends)
            reached = np.append(self.minima.nodes.energy, -np.inf)[nodes]
            moved = reached < ends.energy - self.local.window_at(ends.energy)
            self.candidates.points.node[rows[moved]], rows = SHALLOW, rows[~moved]
        self.candidates.verify(rows)

    def label(self, x: np.ndarray, hasty: bool = False) -> np.ndarray:
        """The `basins` of the descents from some points. If `hasty`, the slowest are given up."""
        return self.basins(self.local.descend(x, hasty))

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
