"""What the ladders of one cell have measured, round by round."""

from typing import NamedTuple

import numpy as np

from jaxelm.engine.runtime.rows import concatenate
from jaxelm.engine.weighing.ladders import Edges, Ladders
from jaxelm.landscape.internal import Census, Points

_BURN_IN = 0.3
"""Rounds that end within this share of a cell's sweeps are dropped."""
_LEAST_SWAPS = 0.02
"""Where fewer of the swaps succeed, an edge says nothing."""
_TRIPS = 3
"""New states that reach the target, for each ladder on average, before a cell counts as mixed."""
_TINY = 1e-300


class Labelled(NamedTuple):
    """Samples of Boltzmann densities, by sample and ladder."""

    rung: np.ndarray
    energy: np.ndarray
    node: np.ndarray
    log_play: np.ndarray
    """A cluster is met in proportion to this, and so counts the less; see `Geometry.log_play`."""


class Round(NamedTuple):
    """Some sweeps of one cell."""

    sweeps: int
    end: int
    """The cell's sweeps so far."""
    edges: Edges
    trips: np.ndarray
    """New states that reached the target, by ladder."""
    samples: Labelled


class Ledger:
    """The rounds since burn-in."""

    def __init__(self, ladders: Ladders, uniform: bool, log_size: float) -> None:
        self.ladders = ladders
        self.rounds: list[Round] = []
        rungs = ladders.rungs
        self.thermal = np.flatnonzero(uniform | (rungs.pull == 0))
        """The rungs that are Boltzmann densities."""
        self.joined = np.zeros(len(ladders.parent), bool)
        """Whether swaps succeed on every edge between each rung and the reference."""
        self.log_integrals = np.full(ladders.renewed.shape, np.nan)
        """Of each rung's density, by rung and ladder. The ladders' mean is the estimate."""
        self._offset = uniform * rungs.pull * log_size
        self._log_size = log_size
        self._lowest = np.inf
        self._kept: Points | None = None

    def add(self, latest: Round) -> None:
        """Take in a round."""
        self._lowest = min(self._lowest, self.ladders.chains.energy.min())
        self.rounds = [r for r in (*self.rounds, latest) if r.end > _BURN_IN * latest.end]
        edges = Edges(*np.sum([r.edges for r in self.rounds], axis=0))
        self.joined = self._joined(edges)
        self.log_integrals = self._log_integrals(edges)

    def keep(self, x: np.ndarray, samples: Labelled, temperature: float) -> None:
        """The latest round's points at the target. Later ones count more, so the starts fade."""
        logs = np.log(self.ladders.sweeps) + samples.energy / temperature - samples.log_play
        columns = (samples.node.astype(np.int32), samples.energy, logs)
        new = Points(x.reshape(-1, x.shape[-1]), *map(np.ravel, columns))
        self._kept = Points.thinned([self._kept, new], temperature)

    def points(self, census: Census) -> Points:
        """Those that are kept, scaled to the mass of the cell's census."""
        kept, beta = self._kept, self.ladders.rungs.beta[self.ladders.target]
        assert kept is not None
        total, own = (np.logaddexp.reduce(a.log_volume - beta * a.energy) for a in (census, kept))
        return kept._replace(log_volume=kept.log_volume + total - own)

    @property
    def sweeps(self) -> int:
        """In the rounds that are kept."""
        return sum(r.sweeps for r in self.rounds)

    @property
    def trips(self) -> np.ndarray:
        """New states that reached the target in them, by ladder."""
        return np.sum([r.trips for r in self.rounds], axis=0)

    @property
    def mixed(self) -> bool:
        """Whether states travel along the bridge. One that is stuck at the target blocks it."""
        travel = self.trips.min() >= 1 and self.trips.mean() >= _TRIPS
        return bool(travel and self.joined[self.ladders.target])

    def nodes_at_target(self) -> np.ndarray:
        """Of the samples there."""
        samples = concatenate([r.samples for r in self.rounds])
        return samples.node[samples.rung == self.ladders.target].ravel()

    def log_ceilings(self) -> np.ndarray:
        """For each rung, the most that its integral may be: by the estimate if swaps join it to
        the reference, and otherwise by the size of the space."""
        return np.where(self.joined, self.log_integrals.max(axis=1), self._bounds())

    def census(self) -> Census:
        """The samples, each with the volume that it stands for; a group for each ladder.

        They are weighed as draws from the mixture of all rungs, and then scaled to the bridge's
        integral at the target, which rests on far more states than were labelled.
        """
        samples = concatenate([r.samples for r in self.rounds])
        beta, target = self.ladders.rungs.beta, self.ladders.target
        integrals = self.log_integrals + self._offset[:, None]
        density = np.full(samples.energy.shape, -np.inf)
        for rung, count in zip(*np.unique(samples.rung, return_counts=True), strict=True):
            own = np.log(count) - beta[rung] * samples.energy - integrals[rung]
            density = np.logaddexp(density, own)
        valid = np.isfinite(samples.energy)
        weights = np.where(valid, -density - beta[target] * samples.energy, -np.inf)
        scale = integrals[target] - np.logaddexp.reduce(weights) - np.log(len(density[0]))
        group = np.nonzero(valid)[1].astype(np.int32)
        node = samples.node[valid].astype(np.int32)
        return Census(
            group, node, samples.energy[valid], (scale - density - samples.log_play)[valid]
        )

    def _bounds(self) -> np.ndarray:
        """Each thermal rung's log integral, if all the space were at the lowest energy seen."""
        rungs = self.ladders.rungs
        bounds = self._log_size - rungs.beta * self._lowest - self._offset
        return np.where(np.isin(np.arange(len(bounds)), self.thermal), bounds, np.inf)

    def _joined(self, edges: Edges) -> np.ndarray:
        joined = edges.swaps.mean(axis=1) >= _LEAST_SWAPS * self.sweeps
        joined[0] = True
        for rung, parent in enumerate(self.ladders.parent):
            joined[rung] &= joined[parent]
        return joined

    def _log_integrals(self, edges: Edges) -> np.ndarray:
        """Deviations are those of a linear fit to the pooled sums, unbiased in short runs too."""
        up, down, _ = edges
        mean_up, mean_down = (sums.mean(axis=1, keepdims=True) + _TINY for sums in (up, down))
        pooled = self.ladders.guess[:, None] + np.log(mean_up) - np.log(mean_down)
        deviation = up / mean_up - down / mean_down
        pooled[0] = deviation[0] = 0
        for rung, parent in enumerate(self.ladders.parent):
            pooled[rung] += pooled[parent]
            deviation[rung] += deviation[parent]
        # Where neighbours do not overlap, the estimate is arbitrary.
        pooled = np.where(self.joined[:, None], pooled, np.minimum(pooled, self._bounds()[:, None]))
        return pooled + deviation - np.log(np.exp(deviation).mean(axis=1, keepdims=True))
