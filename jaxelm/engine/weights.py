"""Learning the Wang-Landau weights from each round's visits.

Within a round the weights are fixed, so that each sample's weight is known exactly. The gain
that the round's steps have earned is added at its end.
"""

import numpy as np

from jaxelm.kernels.bins import LEVELS, Ladder, Weights

_RANGE = 12.0
"""The most that one basin may be favoured over another in a level, as a log."""
_MEMORY = 3.0
"""The gain is this over the time so far, so that early errors fade as its power."""


def make_ladder(base: float, top: float, scale: float, dim: int) -> Ladder:
    """Levels from the best minimum up to `top`. The lowest is narrow next to `scale`."""
    span = top - base
    width = min(scale * dim / 200, span / LEVELS)
    return Ladder(np.float64(base), np.float64(width), np.log1p(span / width) / (LEVELS - 1))


class Learner:
    """Weights by slot. The last slot is the pool."""

    def __init__(self, ladder: Ladder, dim: int, slots: int) -> None:
        self.ladder = ladder
        rise = ladder.energy(np.arange(LEVELS) + 0.5) - ladder.base
        harmonic = np.log(rise / rise[-1]) / 2
        self.trend = dim * harmonic
        self.log_strides = harmonic + np.log(0.3 / dim**0.5)
        self.table = np.zeros((slots + 1, LEVELS))
        self._due = np.zeros_like(self.table)
        """Visits that each bin should have had since it was first entered."""
        self.visits, self.target = np.zeros_like(self.table), np.zeros_like(self.table)
        """Recent visits to each bin, and what a flat histogram would have given it."""
        self._open = np.zeros(self.table.shape, bool)
        self._walks = np.zeros(LEVELS)
        self._steps = 0

    @property
    def weights(self) -> Weights:
        """The weights for the next round."""
        return Weights(self.ladder, self.trend, self.table)

    def shares(self) -> np.ndarray:
        """The share of visits that each bin should get.

        Low basins get somewhat more, and a level gets more the more basins it crosses, but not
        in proportion: the thin bottom levels carry the mass. The top one carries the volume.
        """
        favour = self._open / np.sqrt(1 + np.arange(len(self.table))[:, None] / 32)
        favour[-1] = self._open[-1] * 0.5
        return favour * (self._level_shares(favour) / np.maximum(favour.sum(axis=0), 1e-300))

    def reassign(self, source: np.ndarray) -> None:
        """Give each slot the state of its basin's former slot, or a fresh one if that is -1."""
        typical = np.sum(self.table * self._open, axis=0) / np.maximum(self._open.sum(axis=0), 1)
        fresh = (source < 0)[:, None]
        self.table = np.where(fresh, typical, self.table[source])
        self._open = self._open[source] & ~fresh
        self._due, self.visits, self.target = (
            array[source] * ~fresh for array in (self._due, self.visits, self.target)
        )

    def move(self, ladder: Ladder) -> None:
        """Carry what has been learnt over to a new ladder."""
        middles = ladder.energy(np.arange(LEVELS) + 0.5)
        source, old = self.ladder.level(middles), self.ladder
        self.trend = old.interpolate(self.trend, middles)
        self.log_strides = old.interpolate(self.log_strides, middles)
        self.table, self.ladder = self.table[:, source], ladder
        self._open, self._steps, self._walks = np.zeros_like(self._open), 0, np.zeros(LEVELS)
        for array in (self._due, self.visits, self.target):
            array[:] = 0

    def learn(self, before: np.ndarray, after: np.ndarray, slot: np.ndarray) -> None:
        """Update from a round's steps: their levels before and after, and their slots after."""
        visits = np.bincount(slot * LEVELS + after, minlength=self.table.size).reshape(-1, LEVELS)
        self._open |= visits > 0
        shares, count = self.shares(), len(slot)
        self._steps += count
        fade = 1 - min(1.0, _MEMORY * count / self._steps)
        self.visits, self.target = fade * self.visits + visits, fade * self.target + count * shares

        # Between basins within a level: Wang-Landau with a 1/t gain of each bin's own.
        per_level = visits.sum(axis=0)
        due = shares * (per_level / np.maximum(shares.sum(axis=0), 1e-300))
        self._due += due
        rate = np.minimum(_MEMORY / (self._due + 4 * _MEMORY), 0.6 / np.maximum(due, 1e-300))
        table = self.table + np.log1p(rate * (visits - due))
        heaviest = np.max(np.where(self._open, table, -np.inf), axis=0, initial=-_RANGE)
        table = np.maximum(table, heaviest - _RANGE)
        # Keep each level's total, which is the trend's business.
        kept = np.sum(visits * np.exp(self.table - table), axis=0)
        self.table = table + np.log((kept + 1) / (per_level + 1))

        # Between levels: from the flux, which tells their ratio long before a chain has climbed
        # the whole ladder.
        wanted = self._level_shares(shares > 0)
        wanted = np.where(shares.sum(axis=0) > 0, shares.sum(axis=0), wanted)
        error = _log_occupancy(before, after) - np.log(wanted)
        self.trend = self.trend + min(0.7, _MEMORY * count / self._steps) * error
        self.trend -= np.logaddexp.reduce(self.trend + np.log(wanted))

    def tune_strides(self, level: np.ndarray, success: np.ndarray) -> None:
        """Steer each level's stride towards the acceptance that suits a random walk."""
        walks = np.bincount(level, minlength=LEVELS)
        self._walks = self._walks + walks
        rate = (np.bincount(level, success, LEVELS) + 0.35) / (walks + 1)
        gain = np.minimum(1, _MEMORY * walks / (self._walks + 8))
        change = gain * np.log((rate + 0.05) / 0.4)
        self.log_strides = np.clip(self.log_strides + change, -20, -1)

    @staticmethod
    def _level_shares(favour: np.ndarray) -> np.ndarray:
        shares = np.sqrt(np.maximum(favour.sum(axis=0), 1))
        shares[-1] *= 4
        return shares / shares.sum()


def _log_occupancy(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """The log share of each level at equilibrium, by least squares on detailed balance."""
    flux = np.bincount(before * LEVELS + after, minlength=LEVELS**2).reshape(LEVELS, LEVELS)
    linked = (flux + flux.T > 0) | (np.abs(np.subtract.outer(*[np.arange(LEVELS)] * 2)) == 1)
    counts = flux + 0.5
    rates = np.log(counts / (flux.sum(axis=1, keepdims=True) + 1))
    weights = linked * (1 - np.eye(LEVELS)) / (1 / counts + 1 / counts.T)
    laplacian = np.diag(weights.sum(axis=1)) - weights
    return np.linalg.solve(laplacian + 1, np.sum(weights * (rates.T - rates), axis=1))
