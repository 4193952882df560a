"""Samples with absolute weights: masses, log Z and its derivatives, over a range of temperature."""

from typing import NamedTuple

import numpy as np

from jaxelm.landscape._census import WORST_ERROR, Census, Estimate
from jaxelm.landscape._kept import Laws, Points

_RESOLVED = 30
"""A basin with fewer samples, in effect, may have far more mass than they show."""
_FEW = 100
"""Basins with fewer samples than this show how much those of a rare basin repeat each other."""
_UNMET = 2.0
"""The least error of an unresolved mass, in the weight of one independent sample."""
_LEAST_SAMPLES = 300
_ROUGH_MASS, _ROUGH_LOG_Z = 0.03, 0.1
"""Standard errors above these are themselves unreliable."""
_AGREEMENT = 3.5
"""Two estimates may differ by so many of their errors."""
_SLIGHT = 0.002
"""Or by this much, in a mass or in log Z."""


class Figure(NamedTuple):
    """A number with its standard error."""

    value: float
    error: float


class Totals(NamedTuple):
    """Of the whole space at one temperature."""

    log_z: Figure
    mean_energy: Figure
    heat_capacity: Figure


UNKNOWN = Totals(*[Figure(np.nan, np.nan)] * 3)


class Thermal(NamedTuple):
    """Independent groups of samples. Even groups started from above, and odd ones from below."""

    cells: Census
    """Each `log_volume` is absolute, and all groups together make one estimate of the space."""
    groups: np.ndarray
    """The share of that estimate that each group supplies."""
    coldest: float
    hottest: float
    log_size: float
    """Of the whole space."""
    mixed: bool
    """Whether the chains were seen to forget their starts."""
    exact: bool = False
    points: Points | None = None
    laws: Laws | None = None
    undecided: float = 0.0
    """The share of the mass that is pooled, but may belong to any basin."""

    @classmethod
    def enumerated(cls, census: Census, log_size: float) -> "Thermal":
        """From a census in which each of two groups counts every state."""
        cells = census._replace(log_volume=census.log_volume - np.log(2))
        return cls(cells, np.full(2, 0.5), 0.0, np.inf, log_size, mixed=True, exact=True)

    @classmethod
    def pooled(cls, runs: "list[Thermal]", temperature: float) -> "Thermal | None":
        """The runs that cover a temperature, as one. The settled ones, if there are any."""
        runs = [run for run in runs if run.covers(temperature)]
        runs = [run for run in runs if run.settled(temperature)] or runs
        if len(runs) <= 1 or any(run.exact for run in runs):
            return max(runs, key=lambda run: run.exact, default=None)
        sizes = np.array([len(run.cells.node) for run in runs])
        parts, groups, start = [], [], 0
        for run, share in zip(runs, sizes / sizes.sum(), strict=True):
            group, _, _, logs = run.cells
            parts.append(run.cells._replace(group=group + start, log_volume=logs + np.log(share)))
            groups.append(np.append(share * run.groups, [0] * (len(run.groups) % 2)))
            start += len(groups[-1])
        agreed = all(_agree(run, runs[0], temperature) for run in runs[1:])
        return runs[0]._replace(
            cells=Census.join(parts),
            groups=np.concatenate(groups),
            coldest=max(run.coldest for run in runs),
            hottest=min(run.hottest for run in runs),
            mixed=agreed and all(run.mixed for run in runs),
        )

    def relabel(self, labels: np.ndarray) -> "Thermal":
        """With node `i` renamed `labels[i]`."""
        points = self.points and self.points.relabel(labels)
        return self._replace(cells=self.cells.relabel(labels), points=points)

    def holding(self, nodes: np.ndarray, energies: np.ndarray, temperature: float) -> "Thermal":
        """With a Z no less than the sum over some states, one in the basin of each node.

        If it falls short by more than its errors, the samples have missed those states. Each is
        then counted for what its basin lacks, and nothing is settled.
        """
        log_z, logs = self.totals(temperature).log_z, -energies / temperature
        if (lack := np.logaddexp.reduce(logs) - log_z.value) <= 0:
            return self
        if self.mixed and lack <= _AGREEMENT * log_z.error + _SLIGHT:
            return self._replace(cells=self.cells._replace(log_volume=self.cells.log_volume + lack))
        shares = np.bincount(self.cells.node + 1, self._weights(temperature)[0], nodes.max() + 2)
        with np.errstate(divide="ignore", over="ignore"):
            missing = -np.expm1(np.log(shares[nodes + 1]) + log_z.value - logs)
        row, group = np.nonzero(np.outer(missing > 0, self.groups > 0))
        labels = (group.astype(np.int32), nodes[row].astype(np.int32))
        counted = Census(*labels, energies[row], np.log(missing[row] * self.groups[group]))
        return self._replace(cells=Census.join([self.cells, counted]), mixed=False)

    def covers(self, temperature: float) -> bool:
        """Whether the samples reach it."""
        return self.coldest <= temperature <= self.hottest

    def totals(self, temperature: float) -> Totals:
        """With errors from the jackknife over groups."""
        weights, log_z = self._weights(temperature)
        mean = weights @ self.cells.energy
        rise = np.where(weights > 0, self.cells.energy - mean, 0) / temperature
        count = len(self.groups)
        sums = np.array([np.bincount(self.cells.group, weights * rise**k, count) for k in range(3)])
        total, first, second = self._without_each(sums.T).T
        total = np.maximum(total, np.finfo(float).eps)
        rest = 1 - self.groups[self.groups > 0]
        return Totals(
            Figure(log_z, float(self._spread(np.log(total / rest)))),
            Figure(float(mean), temperature * float(self._spread(first / total))),
            Figure(
                float(sums[2].sum()), float(self._spread(second / total - (first / total) ** 2))
            ),
        )

    def mass(self, labels: np.ndarray, temperature: float) -> Estimate:
        """The share of the nodes with each label, and of the pool. No other label affects it.

        A basin that few samples met gets the error of a few, which bounds what it may hold.
        """
        weights = self._weights(temperature)[0]
        grain = float(weights @ weights)
        share, error, squares = self._shares(self.cells, weights, len(labels))
        few = share**2 < _FEW * squares
        repeats = max(1.0, np.sum(error[few] ** 2) / max(squares[few].sum(), 1e-300))
        share, error, squares = self._shares(self.cells.relabel(labels), weights, labels.max() + 1)
        unresolved = (share**2 <= _RESOLVED * squares) | (error**2 * _RESOLVED > share**2)
        unresolved |= squares == 0
        unresolved |= (1 - share < _RESOLVED * repeats * grain) & (len(labels) > 1)
        bound = _UNMET * repeats * grain * unresolved * (not self.exact)
        return Estimate(share, np.minimum(np.hypot(error, bound), WORST_ERROR), 1 / grain)

    def settled(self, temperature: float) -> bool:
        """Whether the errors are small, and the estimates from above and from below agree."""
        if self.exact or not (self.mixed and self.covers(temperature)):
            return self.exact
        mass = self.mass(np.arange(max(self.cells.node.max(), 0) + 1), temperature)
        return bool(
            mass.cells >= _LEAST_SAMPLES
            and mass.error.max() <= _ROUGH_MASS
            and self.totals(temperature).log_z.error <= _ROUGH_LOG_Z
            and _agree(self._half(0), self._half(1), temperature)
        )

    def _half(self, parity: int) -> "Thermal":
        groups = self.groups * (np.arange(len(self.groups)) % 2 == parity)
        cells = Census(*(column[self.cells.group % 2 == parity] for column in self.cells))
        cells = cells._replace(log_volume=cells.log_volume - np.log(groups.sum()))
        return self._replace(cells=cells, groups=groups / groups.sum())

    def _weights(self, temperature: float) -> tuple[np.ndarray, float]:
        """Each cell's share of Z, and log Z."""
        lowest = self.cells.energy.min()
        logs = self.cells.log_volume - (self.cells.energy - lowest) / temperature
        weights = np.exp(logs - logs.max())
        log_z = np.log(weights.sum()) + logs.max() - lowest / temperature
        return weights / weights.sum(), float(log_z)

    def _shares(
        self, cells: Census, weights: np.ndarray, size: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """By node: its share, the error of that, and the sum of its squared weights."""
        node = cells.node % (size + 1)
        place = cells.group.astype(int) * (size + 1) + node
        table = np.bincount(place, weights, len(self.groups) * (size + 1)).reshape(-1, size + 1)
        others = self._without_each(table)
        error = self._spread(others / np.maximum(others.sum(axis=1, keepdims=True), 1e-300))
        return table.sum(axis=0), error, np.bincount(node, weights**2, size + 1)

    def _without_each(self, table: np.ndarray) -> np.ndarray:
        """Sums of a table by group, with each group left out in turn."""
        table = table[self.groups > 0]
        return (1 - np.eye(len(table))) @ table

    def _spread(self, values: np.ndarray) -> np.ndarray:
        """The jackknife's error, from values with each group left out."""
        return np.sqrt((len(values) - 1) * np.var(values, axis=0)) * (not self.exact)


def _agree(a: Thermal, b: Thermal, temperature: float) -> bool:
    """In log Z, in the mean energy and in every mass."""
    labels = np.arange(max(a.cells.node.max(), b.cells.node.max(), 0) + 1)

    def figures(run: Thermal) -> np.ndarray:
        totals, mass = run.totals(temperature), run.mass(labels, temperature)
        energy = np.divide(totals.mean_energy, temperature)
        return np.vstack([totals.log_z, energy, np.column_stack(mass[:2])]).T

    (ours, our_error), (theirs, their_error) = figures(a), figures(b)
    allowed = _AGREEMENT * np.hypot(our_error, their_error) + _SLIGHT
    return bool(np.all(np.abs(ours - theirs) <= allowed))
