"""Learning the Wang-Landau weights from each round's visits.

Within a round the weights are fixed, so that each sample's weight is known exactly. The gain that
the round's steps have earned is added at its end.
"""

import dataclasses

import numpy as np

from jaxelm.kernels.bins import LEVELS, STRAIGHT, Ladder

MEMORY = 3.0
"""The gain is this over the time so far, so that early errors fade as its power."""
_MOST_GAIN, _MOST_TREND_GAIN = 0.6, 0.7
"""The share of an error that one round may correct, in the table and in the trend."""
_FAVOUR_POWER = 1.5
"""No bin is favoured by more than this power of the visits per bin."""
_FAVOURED = 32
"""Within a level, about so many of the lowest basins get somewhat more visits."""
_POOL_FAVOUR = 0.5
_FREE_LEAPS = 0.02
"""Leaps per step at which chains count as moving freely."""
_LEAST_MOBILITY = 0.15
_TOP_SHARE = 3
"""How many times more visits the top level gets, since it carries the volume."""
_STRETCH = 7
"""Levels in a stretch of the ladder."""
_MOST_GROWTH = 0.5
"""The log of the factor by which the lowest levels may widen."""
_LONGEST = 1e100
"""The most that a ladder spans, in its first widths."""
_BENDS = np.geomspace(1e-3, 1, 200)
_TINY = 1e-300


def make_ladder(base: float, top: float, width: float) -> Ladder:
    """Levels from the best minimum up to `top`, which grow geometrically beyond `width`."""
    folds = np.log1p(min(top - base, _LONGEST * width) / width)
    growth = folds / (LEVELS - 1)
    bend = STRAIGHT
    if growth > _MOST_GROWTH:
        growths = np.log1p(_BENDS * folds) / _BENDS / (LEVELS - 1)
        least = np.argmax(growths <= _MOST_GROWTH)
        growth = growths[least]
        bend = _BENDS[least]
    return Ladder._make(map(np.float64, (base, width, growth, bend)))


def middles(ladder: Ladder) -> np.ndarray:
    """The energy in the middle of each level."""
    return ladder.energy(np.arange(LEVELS) + 0.5)


@dataclasses.dataclass
class Learner:
    """The weights, as plain data. Tables have a row for each listed basin, then the pool's."""

    ladder: Ladder
    trend: np.ndarray
    table: np.ndarray
    entered: np.ndarray
    due: np.ndarray
    """Visits that each bin should have had since it was first entered."""
    visits: np.ndarray
    target: np.ndarray
    """With `visits`: recent visits to each bin, and what a flat histogram would have given it."""
    leaps: np.ndarray
    """By level: accepted moves other than walks and orbits, and all steps."""
    diffusion: float = np.inf
    """The mean squared change of level in a step of the last round."""
    steps: int = 0
    """On this ladder."""

    @classmethod
    def begin(cls, ladder: Ladder, trend: np.ndarray) -> "Learner":
        """With a first guess at the trend, and only the pool."""
        table, due, visits, target = np.zeros((4, 1, LEVELS))
        return cls(ladder, trend, table, table > 0, due, visits, target, np.zeros((2, LEVELS)))

    def reassign(self, source: np.ndarray) -> None:
        """Give each row the state of its basin's former row, or a fresh one if that is -1."""
        crowd = np.maximum(self.entered.sum(axis=0), 1)
        typical = np.sum(self.table * self.entered, axis=0) / crowd
        known = (source >= 0)[:, None]
        self.table = np.where(known, self.table[source], typical)
        self.entered = self.entered[source] & known
        self.due = self.due[source] * known
        self.visits = self.visits[source] * known
        self.target = self.target[source] * known

    def move(self, ladder: Ladder) -> None:
        """Carry what has been learnt over to a new ladder."""
        self.trend = self.ladder.interpolate(self.trend, middles(ladder))
        self.table = self.table[:, self.ladder.level(middles(ladder))]
        self.ladder = ladder
        self.entered = np.zeros_like(self.entered)
        self.due, self.visits, self.target = np.zeros((3, *self.table.shape))
        self.steps = 0

    def learn(self, visits: np.ndarray, flux: np.ndarray, leaps: np.ndarray) -> None:
        """Update from a round's visits by bin, its steps from each level to each, and its
        accepted moves other than walks by level."""
        count = int(flux.sum())
        occupancy = visits.sum(axis=0)
        levels = np.arange(LEVELS)
        self.entered = self.entered | (visits > 0)
        squares = np.sum(flux * (levels[:, None] - levels) ** 2)
        self.diffusion = squares / count if np.count_nonzero(occupancy) > 1 else np.inf
        self.leaps = self.leaps + np.stack([leaps, flux.sum(axis=1)])
        self.steps += count
        wanted = self._level_shares()
        shares = self.entered * self._favour()[:, None] * (wanted / (self._crowding() + _TINY))
        gain = MEMORY * count / self.steps
        self.visits = (1 - min(1.0, gain)) * self.visits + visits
        self.target = (1 - min(1.0, gain)) * self.target + count * shares

        # Between basins within a level: Wang-Landau with a 1/t gain of each bin's own.
        share = wanted * self.entered.any(axis=0)
        due = shares * (occupancy / np.maximum(share, _TINY))
        self.due = self.due + due
        rate = np.minimum(MEMORY / (self.due + 4 * MEMORY), _MOST_GAIN / np.maximum(due, _TINY))
        table = self.table + np.log1p(rate * (visits - due))
        # Favouring a basin by more than the samples can justify only traps chains in it.
        heaviest = np.max(np.where(self.entered, table, table.min()), axis=0)
        spread = _FAVOUR_POWER * np.log1p(self.steps / self.entered.sum())
        table = np.maximum(table, heaviest - spread)
        # The trend alone should weigh a whole level, since walks go by it.
        total = np.einsum("sl,sl->l", shares, np.exp(table))
        self.table = table - np.log((total + _TINY) / (share + _TINY))

        # Between levels: from the flux, which tells their ratio long before a chain has climbed
        # the whole ladder.
        used = ~self._gaps()
        error = _log_occupancy(flux, used) - np.log(wanted)
        trend = self.trend + min(_MOST_TREND_GAIN, gain) * error
        trend = np.interp(levels, levels[used], trend[used])
        self.trend = trend - np.logaddexp.reduce(trend + np.log(wanted))

    def mobility(self) -> np.ndarray:
        """How freely chains leap about in each level; below 1, they mostly creep."""
        leaps, steps = (np.convolve(counts, [1, 2, 1], "same") for counts in self.leaps)
        return (leaps + 1) / (steps + 10) / _FREE_LEAPS

    def need(self, occupancy: np.ndarray) -> np.ndarray:
        """By what factor each stretch of the ladder lacks chains, given a count per level."""
        stretch = np.ones(_STRETCH)
        have, want = (
            np.convolve(x / x.sum(), stretch, "same") for x in (occupancy, self._level_shares())
        )
        return (want + 0.02) / (have + 0.02)

    def _gaps(self) -> np.ndarray:
        """Empty levels between visited ones. Chasing those would only distort their neighbours."""
        seen = self.entered.any(axis=0)
        return ~seen & (np.cumsum(seen) > 0) & (np.cumsum(seen) < seen.sum())

    def _favour(self) -> np.ndarray:
        return np.append((1 + np.arange(len(self.table) - 1) / _FAVOURED) ** -0.5, _POOL_FAVOUR)

    def _crowding(self) -> np.ndarray:
        return np.einsum("s,sl->l", self._favour(), self.entered)

    def _level_shares(self) -> np.ndarray:
        """A level gets more visits the more basins it crosses, but not in proportion: the thin
        bottom levels carry the mass."""
        # Samples are worth little in a level where chains can only creep.
        shares = np.clip(self.mobility(), _LEAST_MOBILITY, 1)
        shares *= np.maximum(self._crowding(), 1) ** 0.25
        shares[-1] *= _TOP_SHARE
        shares[self._gaps()] *= 1e-9
        return shares / shares.sum()


def _log_occupancy(flux: np.ndarray, used: np.ndarray) -> np.ndarray:
    """The log share of each level at equilibrium, by least squares on detailed balance."""
    rung = np.cumsum(used)
    linked = (flux + flux.T > 0) | (np.abs(rung[:, None] - rung) == 1) & np.outer(used, used)
    counts = flux + 0.5
    rates = np.log(counts / (flux.sum(axis=1, keepdims=True) + 1))
    weights = linked * (1 - np.eye(LEVELS)) / (1 / counts + 1 / counts.T)
    laplacian = np.diag(weights.sum(axis=1) + ~used) - weights
    imbalance = np.sum(weights * (rates.T - rates), axis=1)
    return np.linalg.solve(laplacian + np.outer(used, used), imbalance)
