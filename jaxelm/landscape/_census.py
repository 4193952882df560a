"""Reweighted samples, from which mass, volume and the density of states all follow."""

from typing import NamedTuple

import numpy as np

POOL = -1
RESOLVED_CELLS = 10
"""A mass that fewer cells carry is unreliable."""
WORST_ERROR = 0.5
"""Of a share about which nothing is known."""
_CONTRADICTION = 4
"""In standard errors."""
_UNRESOLVED = 0.3
"""A volume with this relative error is known only to be too small for a count to have shown it."""


class Estimate(NamedTuple):
    """Shares of a total, with one more entry at the end for the pool."""

    share: np.ndarray
    error: np.ndarray
    cells: float
    """How many cells carry the estimate, in effect."""

    def bounded(self) -> "Estimate":
        """Where no sample fell, the error is the share of one that carries the estimate."""
        bound = min(1 / max(self.cells, 1), WORST_ERROR)
        unmet = (self.error == 0) & ((self.share == 0) | (len(self.share) > 2))
        return self._replace(error=np.where(unmet, bound, self.error))

    def united(self, labels: np.ndarray) -> "Estimate":
        """With entry `i` added to entry `labels[i]`, or for -1 to the pool."""
        size = labels.max() + 2
        place = np.append(labels, POOL) % size
        inside = np.bincount(place, self.error**2, size)
        # Shares sum to 1, so a sum of many is as well known as all the others are.
        outside = np.maximum(inside.sum() - inside, 0)
        several = np.bincount(place, minlength=size) > 1
        error = np.sqrt(np.where(several, np.minimum(inside, outside), inside))
        return Estimate(np.bincount(place, self.share, size), error, self.cells)


class Census(NamedTuple):
    """Cells of samples that share a group of chains, a basin and a narrow range of energy."""

    group: np.ndarray
    node: np.ndarray
    energy: np.ndarray
    log_volume: np.ndarray
    """The cell's weight: an estimate of its volume, up to one constant."""

    @classmethod
    def join(cls, parts: "list[Census]") -> "Census":
        """All the cells of several censuses."""
        empty = cls(np.zeros(0, np.int32), np.zeros(0, np.int32), np.zeros(0), np.zeros(0))
        return cls(*(np.concatenate(column) for column in zip(empty, *parts, strict=True)))

    @classmethod
    def of_runs(cls, runs: "list[tuple[Census, int]]") -> "Census":
        """Of several runs of chains, by their steps. Those that have burnt in replace the rest."""
        runs = [run for run in runs if len(run[0].node)]
        parts, groups = [], 0
        for cells, steps in [run for run in runs if run[0].burnt_in] or runs:
            parts.append(cells._replace(group=cells.group + groups).scaled(steps))
            groups += (cells.group.max() + 1) * cells.burnt_in
        return cls.join(parts)

    @property
    def burnt_in(self) -> bool:
        """Until they have, all chains drift alike from their starts, and so are one group."""
        return bool(self.group.any())

    def relabel(self, labels: np.ndarray) -> "Census":
        """With node `i` renamed `labels[i]`. The pool stays the pool."""
        return self._replace(node=np.append(labels, POOL)[self.node].astype(np.int32))

    def scaled(self, total: float) -> "Census":
        """With weights that sum to a total."""
        shift = np.log(total) - np.logaddexp.reduce(self.log_volume)
        return self._replace(log_volume=self.log_volume + shift)

    def compact(self, band: np.ndarray) -> "Census":
        """Unite the cells that agree in group, node and `band`, a small whole number."""
        if not len(band):
            return self
        key = ((self.node + 1).astype(np.int64) * (self.group.max() + 1) + self.group) * (
            band.max() + 1
        ) + band
        order = np.argsort(key, kind="stable")
        first = np.flatnonzero(np.diff(key[order], prepend=-1))
        logs, sizes = self.log_volume[order], np.diff(first, append=len(order))
        top = np.maximum.reduceat(logs, first)
        weights = np.exp(logs - np.repeat(top, sizes))
        total = np.add.reduceat(weights, first)
        energy = np.add.reduceat(weights * self.energy[order], first) / total
        return Census(
            self.group[order[first]], self.node[order[first]], energy, top + np.log(total)
        )

    def mass(self, size: int, temperature: float) -> Estimate:
        """Each node's share of the integral of `exp(-E / temperature)`."""
        rise = self.energy - self.energy.min(initial=np.inf)
        return self._estimate(size, self.log_volume - rise / temperature)

    def volume(self, size: int, ceiling: float, uniform: "Census") -> Estimate:
        """Each node's share of the space below an energy.

        A plain count of uniform points measures large basins best, and the chains small ones.
        """
        chains = self._estimate(size, np.where(self.energy <= ceiling, self.log_volume, -np.inf))
        hits = np.exp(uniform.log_volume) * (uniform.energy <= ceiling)
        hits = np.bincount(uniform.node % (size + 1), hits, size + 1)
        if not (draws := hits.sum()):
            return chains
        if np.isnan(chains.error).any():
            # Where the count has none, the chains still give the order of magnitude.
            guess = np.nan_to_num(draws * chains.share)
            counts = np.where(hits > 0, hits, guess / (1 + guess))
            variance = np.maximum(hits * (1 - hits / draws), counts < draws)
            return Estimate(counts / counts.sum(), np.sqrt(variance) / draws, draws)
        expected = (hits + draws * chains.share) / 2
        trust = expected / (expected + 10) * draws / (draws + 300)
        # In many dimensions the chains can be far off. A count cannot.
        doubt = np.hypot(draws * chains.error, np.sqrt(np.maximum(hits, 1)))
        trust[np.abs(hits - draws * chains.share) > _CONTRADICTION * doubt] = 1
        share = trust * hits / draws + (1 - trust) * chains.share
        share /= share.sum()
        counted, weighed = trust * np.sqrt(share * (1 - share) / draws), (1 - trust) * chains.error
        unresolved = (chains.error >= _UNRESOLVED * chains.share) | (hits == 0) & (trust == 1)
        counted = np.maximum(counted, unresolved / draws)
        # The two share the uniform points that chains accepted; allow for a correlation of 1/2.
        return Estimate(share, np.sqrt(counted**2 + counted * weighed + weighed**2), chains.cells)

    def _estimate(self, size: int, logs: np.ndarray) -> Estimate:
        """A ratio estimate, with errors from the jackknife over groups."""
        if not np.isfinite(logs).any():
            return Estimate(np.full(size + 1, np.nan), np.full(size + 1, np.nan), 0.0)
        weights = np.exp(logs - logs.max())
        groups = self.group.max() + 1
        cell = self.group.astype(int) * (size + 1) + self.node % (size + 1)
        table = np.bincount(cell, weights, groups * (size + 1)).reshape(groups, -1)
        table = table[np.bincount(self.group) > 0]
        groups, share = len(table), table.sum(axis=0) / table.sum()
        others = (1 - np.eye(groups)) @ table
        totals = others.sum(axis=1, keepdims=True)
        cells = float(weights.sum() ** 2 / np.sum(weights**2))
        if (totals == 0).any():
            return Estimate(share, np.full(size + 1, WORST_ERROR if groups > 1 else np.nan), cells)
        return Estimate(share, np.sqrt((groups - 1) * np.var(others / totals, axis=0)), cells)
