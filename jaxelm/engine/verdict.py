"""Decide how much of the map can be vouched for."""

from typing import NamedTuple

import numpy as np

from jaxelm.engine.refinement import Refinement
from jaxelm.engine.sampler import Sampler
from jaxelm.engine.tally import GROUPS
from jaxelm.landscape._compare import map_distance
from jaxelm.landscape._record import Trace

FLAT_ENOUGH, MIXED_ENOUGH, CLOSE_ENOUGH = 0.6, 1.2, 0.01
LEAST_DESCENTS = 5000
LEAST_PART = 10
"""A low part of fewer minima than this is not called converged."""
_WITNESSES = 3
_COMPARED, _DRAWN = 128, 32


class Verdict(NamedTuple):
    """The outcome of one check."""

    vouched: int
    """How many of the lowest minima are converged, with the barriers between them."""
    whole: bool
    obstacle: str
    """The check that keeps the next minimum out, or that fails for the run as a whole."""
    stuck: bool
    """Whether all has long been settled, except what more sampling cannot mend."""
    unseen: float
    flatness: float
    gelman_rubin: float
    distance: float


class Judge:
    """Follows the map from check to check."""

    saved = ("_escape", "_changed_at", "_history", "_halves")

    def __init__(self, sampler: Sampler, refiner: Refinement) -> None:
        self.sampler, self.refiner, self.registry = sampler, refiner, sampler.registry
        self._escape, self._changed_at = np.zeros(0), np.zeros(0)
        self._history: list[tuple[int, list[int], float]] = []
        self._halves = np.zeros((2, 0, 0))

    def judge(self) -> Verdict:
        """Check each listed minimum from the lowest up, then the chains as a whole."""
        registry, tally, listed = self.registry, self.sampler.tally, self.sampler.listable()
        passes = self.refiner.passes
        number, escape = passes.network()[1], passes.escapes(slice(None))
        # The tree of the lowest minima is fixed by the barrier from each to a lower one.
        self._note_changes(escape)
        sighted = np.zeros((len(number), GROUPS), bool)
        np.logical_or.at(sighted, registry.nodes.root[: len(tally.sighted)], tally.sighted)
        sighted, barrier, first = sighted[listed], escape[listed], np.arange(len(listed)) == 0
        unseen, proven = _unseen(sighted), passes.proven(listed)
        if self.refiner.exhaustive:  # No basin is too small to have been met.
            sighted[:], unseen = True, 0.0
        settled = first | proven
        walled_off = (
            np.isinf(barrier) & (tally.nonfinite > 0) & (not registry.device.space._discrete)
        )

        failures = {
            "new": registry.nodes.found_at[listed] > tally.steps / 2,
            "rare": (sighted.sum(axis=1) < _WITNESSES) | ~_by_half(sighted).all(axis=0),
            "unrefined": ~settled & (barrier > self.refiner.frontier),
            "falling": ~settled & (self._changed_at[listed] > tally.steps / 2),
            "crowded": ~settled & (barrier > registry.ceiling),
            "lost": registry.nodes.energy[listed] >= registry.lowest_lost,
            "bound": ~settled & ~passes.verified(listed) & ~walled_off,
        }
        failing = np.array(list(failures.values())).reshape(len(failures), -1)
        vouched = int(np.argmax(np.append(failing.any(axis=0), True)))
        obstacle = list(failures)[np.argmax(failing[:, vouched])] if vouched < len(listed) else ""
        if obstacle:  # Where the checks begin to fail, the next minima down are in doubt too.
            vouched = 2 * vouched // 3
        energies = np.append(registry.nodes.energy[listed], np.inf)
        while vouched and energies[vouched] - energies[vouched - 1] <= registry.window:
            vouched -= 1  # The range is one of energy, so it cannot part equal minima.
        if not obstacle and registry.lowest_lost < self.cutoff():
            obstacle = "lost"
        whole = not obstacle

        scope = vouched if whole or vouched >= LEAST_PART else len(listed)
        flatness, mixing = self._flatness(scope), self._gelman_rubin()
        distance = self._compare_halves(number[listed], sighted, scope)
        general = {
            "short": tally.descents < LEAST_DESCENTS,
            "unscanned": self.refiner.scanning,
            "flatness": not flatness >= FLAT_ENOUGH,
            "mixing": not mixing <= MIXED_ENOUGH,
            "halves": not distance <= CLOSE_ENOUGH,
        }
        failed = [name for name, fails in general.items() if fails]
        if failed and (whole or vouched >= LEAST_PART or general["short"]):
            vouched, whole, obstacle = 0, False, failed[0]
        quiet = self._changed_at[listed].max(initial=0) < tally.steps / 8
        stuck = not whole and not failed and quiet and not failing[:4].any()
        vouched = vouched if whole or vouched >= LEAST_PART else 0
        return Verdict(vouched, whole, obstacle, stuck, unseen, flatness, mixing, distance)

    def cutoff(self) -> float:
        """The energy above which known minima are not listed."""
        ranked, limit = self.registry.ranked, self.sampler.max_minima
        full = self.registry.nodes.energy[ranked[limit - 1]] if len(ranked) > limit else np.inf
        return float(min(full, self.sampler.max_energy))

    def trace(self) -> Trace:
        """The checks so far."""
        steps, minima, distance = (np.array(column) for column in zip(*self._history, strict=True))
        tally, size = self.sampler.tally, self.registry.device.space._size
        x, group = tally.points() if tally.steps else (np.zeros((0, size)), np.zeros(0, int))
        kept = slice(2**16 // size)
        return Trace(steps, minima, distance, self._halves, x[kept], group[kept] % 2)

    def _note_changes(self, escape: np.ndarray) -> None:
        added = (0, len(escape) - len(self._escape))
        same = np.isclose(
            escape, np.pad(self._escape, added, constant_values=np.nan), 0, 2 * self.registry.window
        )
        self._changed_at = np.where(same, np.pad(self._changed_at, added), self.sampler.tally.steps)
        self._escape = escape

    def _flatness(self, scope: int) -> float:
        """The worse overlap of visits with their target: by level, or by basin in scope."""
        learner = self.sampler.learner
        if not learner.visits.any():
            return np.nan

        def overlap(visits: np.ndarray, target: np.ndarray) -> float:
            return float(
                np.minimum(visits / (visits.sum() or 1), target / (target.sum() or 1)).sum()
            )

        by_level = overlap(learner.visits.sum(axis=0), learner.target.sum(axis=0))
        return min(
            by_level,
            overlap(learner.visits[:scope].sum(axis=1), learner.target[:scope].sum(axis=1)),
        )

    def _gelman_rubin(self) -> float:
        if not self.sampler.tally.steps:
            return np.nan
        x, group = self.sampler.tally.points()
        if len(x) < 8:
            return np.nan
        return gelman_rubin(classical_scaling(self.registry.device.fingerprint(x), 3), group % 2)

    def _compare_halves(self, numbers: np.ndarray, sighted: np.ndarray, scope: int) -> float:
        """DE between what the two halves found, among the lowest minima in scope."""
        passes, count = self.refiner.passes, min(len(numbers), _COMPARED)
        network, seen = passes.network()[0], _by_half(sighted)
        energies, x = network.energies[numbers[:count]], network.points[numbers[:count]]
        matrices = np.full((2, count, count), np.nan)
        for half, tree in enumerate(passes.half_trees() if count else []):
            both = np.outer(seen[half][:count], seen[half][:count])
            matrices[half][both] = tree.restrict(numbers[:count]).matrix(energies)[both]
        a, b = (np.flatnonzero(found[: min(count, scope)]) for found in seen)
        features = self.registry.device.fingerprint(x)
        gaps = np.linalg.norm(features[a, None] - features[b], axis=-1)
        distance = map_distance(gaps, matrices[0][np.ix_(a, a)], matrices[1][np.ix_(b, b)])
        self._halves = matrices[:, :_DRAWN, :_DRAWN]
        self._history.append(
            (self.sampler.tally.steps, [int(found.sum()) for found in seen], distance)
        )
        return distance


def classical_scaling(features: np.ndarray, dimensions: int) -> np.ndarray:
    """Torgerson's MDS embedding, which for Euclidean distances is the principal components."""
    vectors, values, _ = np.linalg.svd(features - features.mean(axis=0), full_matrices=False)
    return (vectors * values)[:, values > 1e-8 * values[0]][:, :dimensions]


def gelman_rubin(samples: np.ndarray, group: np.ndarray) -> float:
    """The square root of Brooks and Gelman's multivariate potential scale reduction factor."""
    members = [samples[group == label] for label in np.unique(group)]
    members = [rows for rows in members if len(rows) > 1]
    if len(members) < 2 or not samples.shape[1]:
        return np.nan
    m, n = len(members), np.mean([len(rows) for rows in members])
    within = np.atleast_2d(np.mean([np.cov(rows.T) for rows in members], axis=0))
    between = np.atleast_2d(np.cov(np.array([rows.mean(axis=0) for rows in members]).T))
    largest = np.linalg.eigvals(np.linalg.pinv(within) @ between).real.max()
    return float(np.sqrt((n - 1) / n + (m + 1) / m * largest))


def _by_half(sighted: np.ndarray) -> np.ndarray:
    """For each half of the chains, the minima that it has met."""
    return np.stack([sighted[:, half::2].any(axis=1) for half in (0, 1)])


def _unseen(sighted: np.ndarray) -> float:
    """Chao's estimate of missing species, from those that only one or two groups met."""
    witnesses = sighted.sum(axis=1)
    once, twice = int(np.sum(witnesses <= 1)), int(np.sum(witnesses == 2))
    return (GROUPS - 1) / GROUPS * once * max(once - 1, 1) / (2 * (twice + 1))
