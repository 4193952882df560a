"""The one door to the engine for the analyses and the learners: a problem, compiled."""

import numpy as np

from jaxelm.engine.atlas import Atlas
from jaxelm.engine.atlas.transitions import Transitions
from jaxelm.engine.barriers import meshes, refiner_for
from jaxelm.engine.local import Local, local_for, rules, stationary
from jaxelm.engine.local.interface import FAILED, Minima
from jaxelm.engine.local.pilot import Pilot, survey
from jaxelm.engine.run.mixing import gelman_rubin
from jaxelm.engine.runtime.program import Kernel, Program
from jaxelm.engine.runtime.rows import chunks, concatenate, put, take
from jaxelm.kernels.descent import Rule
from jaxelm.kernels.newton import Search
from jaxelm.landscape import Landscape
from jaxelm.landscape.internal import view

__all__ = [
    "Atlas",
    "Kernel",
    "Local",
    "Search",
    "Session",
    "concatenate",
    "gelman_rubin",
    "put",
    "take",
]

_COMPARED = 64
"""Stored minima whose energies are computed again, to see that a map is of this problem."""
_POLISHED_AT_ONCE = 256
_WINDOWS_PER_SCALE = 1e6
"""A map stores only its window, from which the minima's spread follows."""


class Session(Program):
    """A `Program`, with the local operations and the atlas of any of its maps.

    Create and use it in 64-bit mode.
    """

    def pilot(self) -> Pilot:
        """The problem's scales."""
        return survey(self)

    def local(self, landscape: Landscape | None = None) -> Local:
        """With the descent that defined a map's basins, or else the one that a run would use."""
        if landscape is None:
            return local_for(self, self.pilot().rule)
        self.check(landscape)
        return local_for(self, rules.rule_from(view(landscape).record.descent))

    def check(self, landscape: Landscape) -> None:
        """Refuse a map of another problem."""
        if not isinstance(landscape, Landscape):
            raise TypeError(f"Expected a Landscape from explore or load, got {landscape!r:.80}.")
        record = view(landscape).record
        remedy = "Pass the problem that it was explored with."
        if record.layout != self.geometry.layout() or not record.descent:
            raise ValueError(f"The landscape's points do not fit {self.problem.space!r}. {remedy}")
        found = self.evaluate(record.network.points[:_COMPARED])
        stored = record.network.energies[:_COMPARED]
        if (wrong := np.flatnonzero(~(np.abs(found - stored) <= record.descent["window"]))).size:
            raise ValueError(
                f"The landscape is of another problem: a minimum stored with energy "
                f"{stored[wrong[0]]:.9g} has energy {found[wrong[0]]:.9g} here. {remedy}"
            )

    def minima_below(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The polished end of the descent from each point, and whether it is a minimum."""
        local = self.local()
        ends = local.descend(x).x
        minima = concatenate([local.polish(ends[r])[0] for r in chunks(len(x), _POLISHED_AT_ONCE)])
        return minima.x, minima.shape != FAILED

    def stationary(
        self, rule: Rule, search: Search, climb: bool
    ) -> tuple[Search, np.ndarray, np.ndarray]:
        """Newton's method towards minima or, if `climb`, saddles.

        Returns the points with their softest axes, their energies, and which converged.
        """
        x, site, done = stationary.newton_search(local_for(self, rule), search, climb)
        return Search(x, site.axes[:, 0], search.radius), site.energy, done

    def restore(
        self, landscapes: list[Landscape], passes: bool = True
    ) -> tuple[Atlas, list[np.ndarray]]:
        """An atlas of all that some maps know, and the atlas's nodes for each map's."""
        for landscape in landscapes[1:]:
            self.check(landscape)
        atlas = Atlas(self.local(landscapes[0]))
        networks = [view(landscape).record.network for landscape in landscapes]
        minima = [Minima(old.points, old.energies, old.shapes, old.radii) for old in networks]
        numbers = list(map(atlas.registry.roots, list(map(atlas.registry.adopt, minima))))
        for old, number in zip(networks, numbers, strict=True) if passes else ():
            columns = (old.heights, old.verified, old.offsets, old.waypoints)
            atlas.passes.add(Transitions(number[old.ends], *columns))
        return atlas, numbers

    def attach(self, atlas: Atlas, known: int, work: float) -> None:
        """Join the nodes from number `known` on to the tree, for about `work` evaluations."""
        refiner = refiner_for(atlas.local, _WINDOWS_PER_SCALE * atlas.local.window)
        state = refiner.begin(atlas, 0)
        state.allowance = work
        refiner.attach(state, atlas, known)

    def descend_ridges(self, atlas: Atlas, ways: list[np.ndarray], directions: np.ndarray) -> None:
        """Add the passes that some polylines cross; see `barriers.meshes`."""
        meshes.descend_ridges(atlas, ways, directions)
