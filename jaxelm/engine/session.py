"""The one door to the engine for the analyses and the learners: a problem, compiled."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

from jaxelm.engine.database import Database, identity
from jaxelm.engine.local import Local, local_for, rules, stationary
from jaxelm.engine.local.interface import FAILED
from jaxelm.engine.local.pilot import Pilot, beside, survey
from jaxelm.engine.routes import Found, find_route
from jaxelm.engine.run import regions, sequel
from jaxelm.engine.run.mixing import gelman_rubin
from jaxelm.engine.runtime.budget import Allowance, Budget, Spent
from jaxelm.engine.runtime.compiler import Kernel
from jaxelm.engine.runtime.precision import in_64_bits
from jaxelm.engine.runtime.program import Program
from jaxelm.engine.runtime.rows import chunks, concatenate, put, take
from jaxelm.engine.search import Demand, Wishes
from jaxelm.engine.search.continuous import meshes
from jaxelm.engine.search.continuous.pairs import Pairs
from jaxelm.engine.search.discrete.proofs import Proofs
from jaxelm.engine.search.discrete.ridges import Ridges
from jaxelm.engine.weighing import draw_points
from jaxelm.kernels.descent import Rule
from jaxelm.kernels.newton import Search
from jaxelm.landscape import Landscape
from jaxelm.landscape.internal import view
from jaxelm.spaces.geometry import Chart, Geometry

__all__ = [
    "Budget",
    "Database",
    "Found",
    "Kernel",
    "Local",
    "Search",
    "Session",
    "Spent",
    "concatenate",
    "draw_points",
    "find_route",
    "gelman_rubin",
    "identity",
    "in_64_bits",
    "put",
    "take",
]

_POLISHED_AT_ONCE = 256


class Session(Program):
    """A `Program`, with the local operations and the database of any of its maps.

    Create and use it `in_64_bits`.
    """

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        if self.geometry.contained:
            regions.fit(self)

    def pilot(self) -> Pilot:
        """The problem's scales, in the region that a run would search."""
        if self.geometry.unbounded:
            regions.fit(self)
        return survey(self)

    def cover(self, landscape: Landscape) -> None:
        """Move to the region that a map was made in."""
        given, region = Geometry(self.problem.space), view(landscape).record.region
        self.move_to(given if region is None else given.within(region))

    def include(self, x: np.ndarray) -> None:
        """Widen the region, if there is one, so that some points lie well inside."""
        if self.geometry.unbounded and regions.on_edge(self.geometry, x).any():
            self.move_to(regions.around(self.geometry, x))

    def entered(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Some points, with those beyond the region let down; and which of them stay beyond."""
        region = self.geometry
        if not region.unbounded:
            return x, np.zeros(len(x), bool)
        beyond = regions.on_edge(region, x)
        if beyond.any():
            x = x.copy()
            self.include(x)
            x[beyond] = local_for(self, survey(self).rule).descend(x[beyond]).x
            self.move_to(region)
        return x, regions.on_edge(region, x)

    def local(self, landscape: Landscape | None = None) -> Local:
        """With the descent that defined a map's basins, or else the one that a run would use."""
        if landscape is None:
            return local_for(self, self.pilot().rule)
        self.check(landscape)
        self.cover(landscape)
        return local_for(self, rules.rule_from(view(landscape).record.descent))

    def check(self, landscape: Landscape) -> None:
        """Refuse a map of another problem."""
        sequel.check(self, landscape)

    def span(self) -> np.ndarray | None:
        """Orthonormal columns that keep the sums and symmetries of the space, if it has any."""
        if self.geometry.flow_size == self.geometry.size:
            return None
        return _tangents(self.objective.geometry.charts().flow)(self.reference)

    def tangents(self, x: np.ndarray) -> Iterator[np.ndarray]:
        """For each point, orthonormal columns that span the directions along the space."""
        if self.geometry.curved:
            return map(_tangents(self.objective.geometry.charts().sampling), x)
        span = self.span()
        return itertools.repeat(np.eye(self.geometry.size) if span is None else span, len(x))

    def minima_below(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The polished end of the descent from each point, and whether it is a minimum."""
        near = self.budget.metered and not self.geometry.discrete  # No survey of the whole space.
        if near:
            self.include(x)
        local = local_for(self, survey(self, beside(self, x)).rule) if near else self.local()
        x, beyond = self.entered(x)
        if beyond.any():
            self.include(x)
            local = local_for(self, survey(self).rule)
        ends = local.descend(x).x
        minima = concatenate([local.polish(ends[r])[0] for r in chunks(len(x), _POLISHED_AT_ONCE)])
        inside = ~regions.on_edge(self.geometry, minima.x)
        return minima.x, (minima.shape != FAILED) & inside

    def stationary(
        self, rule: Rule, search: Search, climb: bool
    ) -> tuple[Search, np.ndarray, np.ndarray]:
        """Newton's method towards minima or, if `climb`, saddles.

        Returns the points with their softest axes, their energies, and which converged.
        """
        self.include(search.x)
        x, site, done = stationary.newton_search(local_for(self, rule), search, climb)
        return Search(x, site.axes[:, 0], search.radius), site.energy, done

    def restore(
        self, landscapes: list[Landscape], edges: bool = True
    ) -> tuple[Database, list[np.ndarray]]:
        """A database of all that some maps know, and the database's nodes for each map's."""
        for landscape in landscapes:
            sequel.check(self, landscape, whole=edges)
        database = Database(self.local(landscapes[0]))
        networks = [view(landscape).record.network for landscape in landscapes]
        numbers = [sequel.adopt_minima(database, network) for network in networks]
        numbers = list(map(database.minima.roots, numbers))
        database.min_depth = max(landscape.report.min_depth for landscape in landscapes)
        database.tried = len(database.minima.nodes.x)
        for network, number in zip(networks, numbers, strict=True) if edges else ():
            sequel.adopt_edges(database, network, number)
        return database, numbers

    def attach(self, database: Database, known: int, work: float) -> None:
        """Join the nodes from number `known` on to the tree, for about `work` evaluations."""
        arguments = (database, Wishes(), np.random.default_rng(0))
        searches = [
            k(*arguments) for k in (Pairs, Ridges, Proofs) if k.suits(database.local, Wishes())
        ]
        for search in searches:
            if isinstance(search, Pairs):
                search.skip(known)
            allowance = Allowance(self.budget, work)
            while allowance.left > 0 and search.step(Demand(allowance.left)):
                pass
            search.close()

    def descend_ridges(
        self, database: Database, ways: list[np.ndarray], directions: np.ndarray
    ) -> None:
        """Add the edges that some polylines cross; see `search.continuous.meshes`."""
        meshes.descend_ridges(database, ways, directions)


def _tangents(chart: Chart) -> Callable[[np.ndarray], np.ndarray]:
    jacobian = jax.jit(lambda x: jax.jacfwd(chart.point)(chart.coords(x)))
    return lambda x: np.linalg.qr(np.asarray(jacobian(x)))[0]
