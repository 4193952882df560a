"""Points that show mass which a proposal misses: known minima, and those that chains have visited.

Each should weigh no more than the draws do. But one may be heavy only because it lies far out on a
slope, so it counts where a chain from it comes to rest. Or it may lie in a well that is too light
to have been given a law, and then it counts against that well's own.
"""

import numpy as np

from jaxelm.engine.database import Database
from jaxelm.engine.weighing import partition
from jaxelm.engine.weighing.mixture import Mixture
from jaxelm.engine.weighing.proposal import Proposal
from jaxelm.kernels.cells import Frame
from jaxelm.landscape.internal import POOL

CHAINS, _FALLS = 64, 5
_HEAVY = np.log(150)
"""A weight, beside the mean."""
_LIGHT, _MOST_WELLS = 1e-3, 256
"""The share of the mass that wells without a law may hold in all, if all are known; and how many
are weighed."""


class Witnesses:
    """Of one attempt at importance sampling."""

    def __init__(self, database: Database, beta: float, rng: np.random.Generator) -> None:
        self._database, self._beta, self._rng = database, beta, rng
        self._light: dict[int, float] = {}
        """By node, the shares of the mass that have been let pass."""

    def heaviest(
        self, proposal: Proposal, log_z: float, minima: np.ndarray, visited: np.ndarray
    ) -> float:
        """The greatest log weight that counts."""
        mover, x = proposal.mover, np.concatenate([minima, visited])
        logs, moving = self._weights(proposal, x), np.arange(len(x)) >= len(minima)
        for _ in range(_FALLS):
            heavy = logs > log_z + _HEAVY
            heavy[heavy] = ~self._in_light_wells(proposal, log_z, x[heavy])
            x, logs, moving = x[heavy], logs[heavy], moving[heavy]
            if not (len(x) and moving.all()):
                break
            mover.use(self._frames(proposal, x[[np.argmax(logs)]]))
            rows = np.resize(self._rng.permutation(len(x)), (CHAINS // mover.width, mover.width))
            x = partition.quenched(mover, x[rows], self._beta, self._rng).reshape(CHAINS, -1)
            logs, moving = self._weights(proposal, x), np.ones(CHAINS, bool)
        return float(logs.max(initial=-np.inf))

    def _weights(self, proposal: Proposal, x: np.ndarray) -> np.ndarray:
        drawn = proposal.weighed(proposal.mover.coordinates(x, proposal.home), False)
        return np.nan_to_num(drawn.log_volume - self._beta * drawn.energy, nan=-np.inf)

    def _frames(self, proposal: Proposal, x: np.ndarray) -> list[Frame]:
        zoom = float(self._database.local.rule.zoom)
        return partition.frames_at(proposal.mover, x, zoom, self._beta)

    def _in_light_wells(self, proposal: Proposal, log_z: float, x: np.ndarray) -> np.ndarray:
        """A point's weight under its own well's law is an estimate of that well's mass."""
        database, mover, light = self._database, proposal.mover, np.zeros(len(x), bool)
        if not len(x) or len(database.minima.ranked) < 2:
            return light
        nodes = database.label(database.local.geometry.wrap(x))
        wells = np.unique(nodes[nodes != POOL])
        if not 0 < len(wells) <= _MOST_WELLS:
            return light
        allowed = _LIGHT * self._met() ** 3
        bottoms = mover.inside(database.minima.nodes.x[wells], self._beta)
        for node, bottom, frame in zip(
            wells.tolist(), bottoms, self._frames(proposal, bottoms), strict=True
        ):
            rows = np.flatnonzero(nodes == node)
            own = Mixture([frame], np.zeros(0, int), np.zeros(0))
            u = mover.coordinates(x[rows], bottom)
            logs = mover.points(u)[1] - own.log_densities(u)[0]
            shares = np.exp(logs - self._beta * mover.program.evaluate(x[rows]) - log_z)
            others = sum(self._light.values()) - self._light.get(node, 0)
            light[rows] = passed = shares + others < allowed
            self._light[node] = shares[passed].max(initial=self._light.get(node, 0))
        return light

    def _met(self) -> float:
        """About what share of the seldom met wells are known (Chao, 1984). Countless unknown ones
        could outweigh the rest, however light each is."""
        database = self._database
        uniform = database.samples.uniform.relabel(database.minima.nodes.root)
        hits = np.rint(np.bincount(uniform.node - POOL, np.exp(uniform.log_volume), 1))
        once, twice = hits[0] + np.sum(hits[1:] == 1), 2 * np.sum(hits[1:] == 2) + 1
        return float(twice / (once + twice) * hits.sum() / (hits.sum() + CHAINS))
