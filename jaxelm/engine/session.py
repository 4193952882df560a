"""The one door to the engine for the analyses and the learners: a problem, compiled."""

import numpy as np

from jaxelm.engine.atlas import Atlas
from jaxelm.engine.barriers import meshes, refiner_for
from jaxelm.engine.local import Local, local_for, rules, stationary
from jaxelm.engine.local.interface import FAILED
from jaxelm.engine.local.pilot import Pilot, survey
from jaxelm.engine.run import sequel
from jaxelm.engine.run.mixing import gelman_rubin
from jaxelm.engine.runtime.program import Kernel, Program
from jaxelm.engine.runtime.rows import chunks, concatenate, put, take
from jaxelm.engine.weighing import draw_points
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
    "draw_points",
    "gelman_rubin",
    "put",
    "take",
]

_POLISHED_AT_ONCE = 256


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
        sequel.check(self, landscape)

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
        numbers = [sequel.adopt_minima(atlas, network) for network in networks]
        numbers = list(map(atlas.registry.roots, numbers))
        for network, number in zip(networks, numbers, strict=True) if passes else ():
            sequel.adopt_passes(atlas, network, number)
        return atlas, numbers

    def attach(self, atlas: Atlas, known: int, work: float) -> None:
        """Join the nodes from number `known` on to the tree, for about `work` evaluations."""
        refiner = refiner_for(atlas.local, rules.spread(atlas.local.rule))
        state = refiner.begin(atlas, 0)
        state.allowance = work
        refiner.attach(state, atlas, known)

    def descend_ridges(self, atlas: Atlas, ways: list[np.ndarray], directions: np.ndarray) -> None:
        """Add the passes that some polylines cross; see `barriers.meshes`."""
        meshes.descend_ridges(atlas, ways, directions)
