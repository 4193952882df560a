"""Learning the Wang-Landau weights from each round's visits.

Within a round the weights are fixed, so that each sample's weight is known exactly. The gain
that the round's steps have earned is added at its end.
"""

import math

import numpy as np

from jaxelm.kernels.bins import LEVELS, Ladder, Weights
from jaxelm.spaces import Space

_MEMORY = 3.0
"""The gain is this over the time so far, so that early errors fade as its power."""


def make_ladder(base: float, top: float, width: float) -> Ladder:
    """Levels from the best minimum up to `top`, which grow geometrically beyond `width`."""
    span = top - base
    return Ladder(np.float64(base), np.float64(width), np.log1p(span / width) / (LEVELS - 1))


class Learner:
    """Weights by slot. The last slot is the pool."""

    saved = (
        "ladder",
        "trend",
        "log_strides",
        "table",
        "visits",
        "target",
        "diffusion",
        "_due",
        "_open",
        "_walks",
        "_leaps",
        "_steps",
    )

    def __init__(self, ladder: Ladder, space: Space, slots: int) -> None:
        self.ladder = ladder
        rise = ladder.energy(np.arange(LEVELS) + 0.5) - ladder.base
        harmonic = np.log(rise / rise[-1]) / 2
        self.trend, dim = space._dim * harmonic, space._dim
        if space._discrete:  # A first guess: a bell curve of states, in place of a harmonic well.
            self.trend = -math.log(space._state_count()) * (1 - rise / rise[-1]) ** 2
        self.log_strides = np.stack([harmonic + np.log(0.3 / dim), np.full(LEVELS, -1.0)])
        self.table = np.zeros((slots + 1, LEVELS))
        self._due = np.zeros_like(self.table)
        """Visits that each bin should have had since it was first entered."""
        self.visits, self.target = np.zeros_like(self.table), np.zeros_like(self.table)
        """Recent visits to each bin, and what a flat histogram would have given it."""
        self._open = np.zeros(self.table.shape, bool)
        self._walks = np.zeros((2, LEVELS))
        self._leaps = np.zeros((2, LEVELS))
        """By level: accepted moves other than walks and orbits, and all steps."""
        self.diffusion = np.inf
        """The mean squared change of level in a step of the last round."""
        self._steps = 0

    @property
    def weights(self) -> Weights:
        """The weights for the next round."""
        return Weights(self.ladder, self.trend, self.table)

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
        self.log_strides = np.stack([old.interpolate(row, middles) for row in self.log_strides])
        self.table, self.ladder = self.table[:, source], ladder
        self._open, self._steps, self._walks = np.zeros_like(self._open), 0, 0 * self._walks
        for array in (self._due, self.visits, self.target):
            array[:] = 0

    def learn(
        self, before: np.ndarray, after: np.ndarray, slot: np.ndarray, leapt: np.ndarray
    ) -> None:
        """Update from a round's steps: their levels before and after, their slots after, and
        whether they moved other than by walking."""
        visits = np.bincount(slot * LEVELS + after, minlength=self.table.size).reshape(-1, LEVELS)
        self._open |= visits > 0
        self.diffusion = np.mean((after - before) ** 2) if np.ptp(after) else np.inf
        self._leaps += [np.bincount(before, weights, LEVELS) for weights in (leapt, None)]
        wanted, gaps, count = self._level_shares(), self._gaps(), len(slot)
        shares = self._open * self._favour()[:, None] * (wanted / (self._crowding() + 1e-300))
        self._steps += count
        fade = 1 - min(1.0, _MEMORY * count / self._steps)
        self.visits, self.target = fade * self.visits + visits, fade * self.target + count * shares

        # Between basins within a level: Wang-Landau with a 1/t gain of each bin's own.
        per_level = self._occupancy = visits.sum(axis=0)
        share = wanted * self._open.any(axis=0)
        due = shares * (per_level / np.maximum(share, 1e-300))
        self._due += due
        rate = np.minimum(_MEMORY / (self._due + 4 * _MEMORY), 0.6 / np.maximum(due, 1e-300))
        table = self.table + np.log1p(rate * (visits - due))
        # Favouring a basin by more than the samples can justify only traps chains in it.
        heaviest = np.max(np.where(self._open, table, table.min()), axis=0)
        table = np.maximum(table, heaviest - 1.5 * np.log1p(self._steps / self._open.sum()))
        # The trend alone should weigh a whole level, since walks go by it.
        total = np.einsum("sl,sl->l", shares, np.exp(table))
        self.table = table - np.log((total + 1e-300) / (share + 1e-300))

        # Between levels: from the flux, which tells their ratio long before a chain has climbed
        # the whole ladder.
        error = _log_occupancy(before, after, ~gaps) - np.log(wanted)
        self.trend = self.trend + min(0.7, _MEMORY * count / self._steps) * error
        levels = np.arange(LEVELS)
        self.trend = np.interp(levels, levels[~gaps], self.trend[~gaps])
        self.trend -= np.logaddexp.reduce(self.trend + np.log(wanted))

    def mobility(self) -> np.ndarray:
        """How freely chains leap about in each level; below 1, they mostly creep."""
        leaps, steps = (np.convolve(counts, [1, 2, 1], "same") for counts in self._leaps)
        return (leaps + 1) / (steps + 10) / 0.02

    def need(self, occupancy: np.ndarray) -> np.ndarray:
        """By what factor each stretch of the ladder lacks chains, given a count per level."""
        wanted = self._level_shares()
        have, want = (np.convolve(x / x.sum(), np.ones(7), "same") for x in (occupancy, wanted))
        return (want + 0.02) / (have + 0.02)

    def drained(self) -> bool:
        """Whether some stretch had less than half of its share of the last round."""
        return bool(self.need(self._occupancy).max() > 2)

    def tune_strides(self, orbited: np.ndarray, level: np.ndarray, success: np.ndarray) -> None:
        """Steer each level's strides towards the acceptance that suits a random walk."""
        walks, taken = (
            np.bincount(orbited * LEVELS + level, weights, 2 * LEVELS).reshape(2, LEVELS)
            for weights in (None, success)
        )
        self._walks = self._walks + walks
        gain = np.minimum(1, 2 * _MEMORY * walks / (self._walks + 8))
        change = gain * np.log(((taken + 0.35) / (walks + 1) + 0.05) / 0.4)
        self.log_strides = np.clip(self.log_strides + change, -20, [[-1.5], [0.0]])

    def _gaps(self) -> np.ndarray:
        """Empty levels between visited ones. Chasing those would only distort their neighbours."""
        seen = self._open.any(axis=0)
        return ~seen & (np.cumsum(seen) > 0) & (np.cumsum(seen) < seen.sum())

    def _favour(self) -> np.ndarray:
        """Within a level, low basins get somewhat more visits."""
        return np.append((1 + np.arange(len(self.table) - 1) / 32) ** -0.5, 0.5)

    def _crowding(self) -> np.ndarray:
        return np.einsum("s,sl->l", self._favour(), self._open)

    def _level_shares(self) -> np.ndarray:
        """A level gets more visits the more basins it crosses, but not in proportion: the thin
        bottom levels carry the mass. The top one carries the volume."""
        # Samples are worth little in a level where chains can only creep.
        shares = np.clip(self.mobility(), 0.15, 1) * np.maximum(self._crowding(), 1) ** 0.25
        shares[-1] *= 3
        shares[self._gaps()] *= 1e-9
        return shares / shares.sum()


def _log_occupancy(before: np.ndarray, after: np.ndarray, used: np.ndarray) -> np.ndarray:
    """The log share of each level at equilibrium, by least squares on detailed balance."""
    flux = np.bincount(before * LEVELS + after, minlength=LEVELS**2).reshape(LEVELS, LEVELS)
    rung = np.cumsum(used)
    linked = (flux + flux.T > 0) | (np.abs(rung[:, None] - rung) == 1) & np.outer(used, used)
    counts = flux + 0.5
    rates = np.log(counts / (flux.sum(axis=1, keepdims=True) + 1))
    weights = linked * (1 - np.eye(LEVELS)) / (1 / counts + 1 / counts.T)
    laplacian = np.diag(weights.sum(axis=1) + ~used) - weights
    return np.linalg.solve(
        laplacian + np.outer(used, used), np.sum(weights * (rates.T - rates), axis=1)
    )
