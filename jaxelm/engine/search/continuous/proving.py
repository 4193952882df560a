"""Prove the map by interval arithmetic, and add to it whatever that turns up."""

import functools
from typing import Any

import jax
import numpy as np

from jaxelm import proofs
from jaxelm.engine.database import Database
from jaxelm.engine.database.graph import Graph
from jaxelm.engine.database.guesses import BOTH
from jaxelm.engine.database.paths import Paths
from jaxelm.engine.local import Local
from jaxelm.engine.local.descents import Ends
from jaxelm.engine.local.hooks import shown
from jaxelm.engine.local.interface import Polished
from jaxelm.engine.local.polishing import RADII
from jaxelm.engine.runtime.program import Program
from jaxelm.engine.runtime.rows import padded
from jaxelm.engine.search.continuous import saddles
from jaxelm.engine.search.interface import Coverage, Demand, Goal, Search, Wishes
from jaxelm.kernels.chains import GROUPS
from jaxelm.kernels.descent import CONVERGED
from jaxelm.landscape.internal import FLAT, KINK, POOL, STRICT

MOST_DIMENSIONS, MOST_ASKED = 8, 12
"""For a proof beside the other searches, and for one that is asked for."""
_MOST_COST, _MOST_OPERATIONS = 20_000, 300
"""Array elements and operations in an evaluation. No proof of more would end during a run."""
_HEAD_START, _FEW = 1e7, 3
"""The cost that a proof gets at once, in so few dimensions. It takes about a fifth of a second."""
_ENTRY, _TICK = 10, 500
"""In array elements: an entry of the proof's cost; and a step of a descent, beside its energy."""
_SHORT_OF = 0.01
"""At a flat bottom or a kink a proof would never end, so it keeps lower by this share."""
_BESIDE = 0.05
"""The share of the way to the proof's own points beside a saddle, at which its descents begin."""


def energy_of(program: Program, **limits: int) -> proofs.Energy:
    """The very trace that the kernels hold. Raises `Unsupported`."""
    constants = jax.tree.leaves((program.geometry.unrolled(), program.problem.data))
    return proofs.Energy(program.energy_trace.program, constants, **limits)


class Proving(Search):
    """Once it has finished, no other search for barriers runs."""

    goal = Goal.MINIMA
    share = 0.1

    def __init__(self, database: Database, wishes: Wishes, rng: np.random.Generator) -> None:
        super().__init__(database, wishes, rng)
        sides = self.local.geometry.sides()
        assert sides is not None
        self.proof = proofs.Proof.begin(proofs.Domain(*sides))
        self._nodes = np.zeros(0, int)
        """For each of the proof's points that has been looked at: its node, if it is a minimum."""
        self._added = np.zeros(0, bool)
        """Likewise, whether it is a saddle that has been added."""
        self._outside = -np.inf
        """A bound on the energy beyond the region."""

    @classmethod
    def suits(cls, local: Local, wishes: Wishes) -> bool:
        """See `Search`."""
        hooks, geometry = local.program.hooks, local.geometry
        small = geometry.dim <= MOST_DIMENSIONS and hooks.cost <= _MOST_COST and not wishes.coarse
        return small and hooks.counted and not hooks.loose and geometry.sides() is not None

    @functools.cached_property
    def energy(self) -> proofs.Energy | None:
        """Unless it has an operation without a rule, or too many."""
        try:
            return energy_of(self.program, most_nodes=_MOST_OPERATIONS)
        except proofs.Unsupported:
            return None

    def step(self, demand: Demand) -> bool:
        """Some of the proof's steps."""
        self._limit()
        proof, budget = self.proof, self.program.budget
        if self._idle() or self.energy is None:
            return False
        rate = _ENTRY / (_TICK + self.program.hooks.cost)
        first = _HEAD_START * (self.energy.dim <= _FEW)
        end = max(proof.cost + min(demand.work / rate, _HEAD_START), first)
        while not proof.finished and proof.cost < end:
            budget.check()
            before = proof.cost
            proof.step(self.energy)
            budget.add(0, (proof.cost - before) * rate)
        self._add_minima()
        self._add_saddles()
        if proof.finished and self.local.geometry.unbounded:
            highest = proof.points.top.max(initial=-np.inf)
            sides = self.local.geometry.open_sides()
            self._outside = proofs.floor_outside(self.energy, proof.domain, sides, highest)
        self.database.solved = self._solved()
        return True

    def cover(self, coverage: Coverage) -> Coverage:
        """See `Search`."""
        level, refuted = self._agreement()
        return coverage._replace(proven_to=level, refuted=refuted, notes=self._notes(level))

    def tuning(self) -> dict[str, Any]:
        """Without the energy."""
        return {name: value for name, value in vars(self).items() if name != "energy"}

    def resume(self, tuning: dict[str, Any]) -> None:
        """See `Search`."""
        super().resume(tuning)
        self.database.solved = self._solved()

    def obstruction(self) -> str:
        """In words, what keeps the proof from going higher; or nothing, if only time does."""
        level, reason, place = self.proof.obstruction
        if np.isinf(level) and not reason:
            return ""
        return reason if place is None else f"{reason} at about {shown(self.local, place)}"

    def _idle(self) -> bool:
        whole = len(self._nodes) == len(self.proof.ends) and not len(self._new_saddles())
        return self.proof.finished and whole

    def _solved(self) -> bool:
        return bool(np.isposinf(self.proof.level) and np.isposinf(self._agreement()[0]))

    def _limit(self) -> None:
        minima = self.database.minima
        nodes, ranked = minima.nodes, minima.ranked
        for node in ranked[np.isin(nodes.shape[ranked], (FLAT, KINK))][:1]:
            height = nodes.energy[node] - nodes.energy[ranked[0]]
            level = nodes.energy[node] - _SHORT_OF * height if node != ranked[0] else -np.inf
            reason = "there is a " + ("flat bottom" if nodes.shape[node] == FLAT else "kink")
            self.proof.limit(proofs.Obstruction(float(level), reason, nodes.x[node]))
        self.proof.limit(proofs.Obstruction(minima.ceiling, "there are too many minima to keep"))

    def _add_minima(self) -> None:
        points, minima, old = self.proof.points, self.database.minima, len(self._nodes)
        rows = old + np.flatnonzero(points.falling[old:] == 0)
        nodes = padded(self._nodes, len(points.x), POOL)
        if len(rows):
            x = self.local.geometry.wrap(points.x[rows])
            energy = self.program.evaluate(x)
            found = minima.identify(Ends(x, energy, np.full(len(x), CONVERGED)), hasty=True)
            # Newton's method may fail on a well that is far narrower than the others.
            left = np.flatnonzero((found == POOL) & np.isfinite(energy))
            if len(left):
                radius = np.full(len(left), min(RADII) * self.local.rule.zoom)
                shape = np.full(len(left), STRICT)
                found[left] = minima.adopt(Polished(x[left], energy[left], shape, radius))
            nodes[rows] = found
        self._nodes, self._added = nodes, padded(self._added, len(nodes), False)
        sure = np.flatnonzero(points.top < self.proof.level)
        minima.sight(nodes[sure], np.full(len(sure), 2**GROUPS - 1))

    def _new_saddles(self) -> np.ndarray:
        traced = self.proof.ends[: len(self._added), 0] >= 0
        return np.flatnonzero(traced & ~self._added & self.wishes.barriers)

    def _add_saddles(self) -> None:
        """Their descents say what they join. Where those fail, the proof's own path is the edge."""
        database, proof, rows = self.database, self.proof, self._new_saddles()
        if not len(rows):
            return
        x = proof.points.x[rows, None]
        sides = x + _BESIDE * (proof.sides[rows] - x)
        heights = self.program.evaluate(x[:, 0])
        routes = np.concatenate([sides[:, :1], x, sides[:, 1:]], axis=1)
        saddles.enter(database, heights, routes, np.full(len(rows), BOTH))
        pairs = database.minima.roots(self._nodes[proof.ends[rows]])
        lower = heights + self.local.window_at(heights) < database.edges.barriers(pairs)
        if len(lower := np.flatnonzero(lower)):
            lines = list(map(proof.line, rows[lower]))
            database.edges.add(Paths.of(pairs[lower], heights[lower], True, lines))
        self._added[rows] = True

    def _agreement(self) -> tuple[float, float]:
        """The energy below which the database is as the proof says. And that at which it holds a
        minimum or a barrier that the proof rules out, if there is one."""
        points, database, level = self.proof.points, self.database, self.proof.level
        if len(self._nodes) < len(points.x) or len(self._new_saddles()) or level == -np.inf:
            return -np.inf, np.inf
        nodes, rows = database.minima.nodes, np.flatnonzero(points.falling == 0)
        own = database.minima.roots(self._nodes)
        rows = rows[np.argsort(points.floor[rows], kind="stable")]
        repeated = np.ones(len(rows), bool)
        repeated[np.unique(own[rows], return_index=True)[1]] = False
        # The map cannot tell apart minima that are within its tolerances of each other.
        blurred = (own[rows] == POOL) | (repeated & (self.program.hooks.symmetry is None))
        level = points.floor[rows[blurred]].min(initial=level)

        faults = nodes.energy[np.setdiff1d(nodes.ranked(), own)]
        if self.wishes.barriers:
            network, number = database.edges.network(), database.edges.numbering()
            traced = np.flatnonzero(self._added)
            ends, tops = number[own[self.proof.ends[traced]]], points.floor[traced]
            true = Graph(network.energies, ends, tops, 0 * tops).tree.between(*network.ends.T)
            slack = 2 * self.local.window_at(network.heights)
            faults = np.append(faults, network.heights[network.heights + slack < true])
        refuted = faults[faults + 2 * self.local.window_at(faults) < level].min(initial=np.inf)
        return float(min(level, refuted)), float(refuted)

    def _notes(self, level: float) -> tuple[str, ...]:
        energies = self.database.minima.nodes.energy
        if not level > energies.min(initial=np.inf):
            return ()
        notes = []
        if np.isfinite(level):
            found = "minimum and barrier" if self.wishes.barriers else "minimum"
            notes.append(
                f"Intervals prove that the map has every {found} below energy {level:.7g}."
            )
        if self.local.geometry.unbounded:
            low, high = (shown(self.local, corner, 3) for corner in self.proof.domain[:2])
            beyond = (
                f"the energy is above {self._outside:.7g}, so up to there it is for the whole space"
                if self._outside > energies.min()
                else "intervals could not show the energy to be higher"
            )
            notes.append(
                f"The proof is for the box from about {low} to {high}. Outside that, {beyond}."
            )
        return tuple(notes)
