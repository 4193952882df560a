"""The minima found so far, and which of them a descent has ended at."""

import contextlib
from collections.abc import Iterator

import numpy as np

from jaxelm.engine.database import identity, merging
from jaxelm.engine.database.identity import Marks
from jaxelm.engine.database.nodes import Nodes
from jaxelm.engine.local import Local
from jaxelm.engine.local.descents import Ends
from jaxelm.engine.local.interface import FAILED, Gaussians, Polished
from jaxelm.engine.runtime.rows import concatenate, hashes, take
from jaxelm.kernels.descent import BLOCKED, CONVERGED, RUNNING
from jaxelm.landscape.internal import POOL

_LOST = POOL - 1
"""The label of an end that was polished and is no minimum."""
_BATCHES = 4
"""Batches of ends that are polished together."""
_NODES_PER_END = 100
"""Admitting some minima takes work on all nodes, so with more nodes more ends go together."""
_HOPELESS = 2
"""After failures worth so many such chunks, the ground is too rough to polish the rest."""
_AUDITED = 2
"""Half of the first sample of the ends on level ground."""
_ALIAS_ENTRIES, _ALIASES_PER_MINIMUM = 2**26, 10
"""Limits on the nodes that only stand for others: in coordinates, and in number."""
_GAUSSIAN_ENTRIES = 2**19
"""Entries in the factors of the Gaussians that are kept, which are the lowest minima's."""


class Minima:
    """Identifies the ends of descents, and admits new minima once they are verified.

    Attributes:
        nodes: all minima, in order of discovery.
        ranked: the distinct ones from the lowest up, `capacity` at most.
        fitted: the nodes that have `gaussians`.
        ceiling: once there are so many, minima above this energy are turned away.
        steps: the chains' steps so far, by which new minima are dated.
        lost: descents that found no minimum. The `blocked` ones met a wall; see `Local.walled`.
        scanned: the states of a small discrete space that have been checked for a minimum.
    """

    def __init__(self, local: Local, capacity: int) -> None:
        program, dim = local.program, local.gaussian_dim
        self.local = local
        self.capacity = capacity
        self.most_gaussians = _GAUSSIAN_ENTRIES // max(dim, 1) ** 2
        points, real, whole = program.reference[None][:0], np.zeros(0), np.zeros(0, int)
        features = program.fingerprint(program.reference[None])[:0]
        self.nodes = Nodes(points, real, features, whole, real, whole, whole, whole, whole)
        self.ranked = self.fitted = whole
        self.gaussians = Gaussians(points, np.zeros((0, dim)), np.zeros((0, dim, dim)))
        self.ceiling = self.lowest_lost = np.inf
        self.steps = self.lost = self.blocked = self.scanned = 0
        self.apart = whole
        """Keys of the pairs of nodes that have been tried for level ground between them."""
        self._lifted = False

    def roots(self, labels: np.ndarray) -> np.ndarray:
        """The nodes that now stand for these."""
        return np.append(self.nodes.root, POOL)[labels]

    def sight(self, labels: np.ndarray, groups: np.ndarray) -> None:
        """Record that some groups, given as bits, have come upon these nodes."""
        known = labels >= 0
        np.bitwise_or.at(self.nodes.sighted, self.nodes.root[labels[known]], groups[known])

    def witnesses(self, nodes: np.ndarray) -> np.ndarray:
        """How many groups have come upon each of some nodes."""
        return np.bitwise_count(self.nodes.sighted[nodes]).astype(int)

    def eligible(self, ends: Ends) -> np.ndarray:
        """Whether each has stopped, and is low enough to be kept."""
        return np.isfinite(ends.energy) & (ends.status != RUNNING) & self._admissible(ends.energy)

    def label(self, x: np.ndarray) -> np.ndarray:
        """The node that each point descends to, or POOL."""
        return self.identify(self.local.descend(x))

    def recognise(self, ends: Ends) -> np.ndarray:
        """The known node for each end, or POOL."""
        labels = np.full(len(ends.x), POOL)
        rows = np.flatnonzero(self.eligible(ends))
        features = self.local.program.fingerprint(ends.x[rows])
        labels[rows] = self._match(features, ends.energy[rows])
        return self.roots(labels)

    def identify(self, ends: Ends, counts: np.ndarray | int = 1, hasty: bool = False) -> np.ndarray:
        """The node for each end, or POOL. New minima are polished, verified and admitted.

        Each end stands for `counts` descents. If `hasty`, those that are not plainly at a strict
        minimum are left in the pool, and do not count as lost.
        """
        labels = self.recognise(ends)
        rows = np.flatnonzero(self.eligible(ends))
        rows = rows[labels[rows] == POOL]
        if not len(rows):
            return labels
        ends = ends if hasty else self.local.resumed(ends, rows)
        features = self.local.program.fingerprint(ends.x[rows])
        labels[rows] = self._match(features, ends.energy[rows])
        rows, features = take((rows, features), labels[rows] == POOL)

        # One end per small cell is polished; the others then match it, or get their own turn.
        for grain in self.local.grains:
            if not len(rows):
                break
            cell = (
                np.round(identity.cast(self.local.rule, features, ends.energy[rows]) / grain) + 0.0
            )
            cell = hashes(np.column_stack([cell, ends.status[rows] == BLOCKED]))
            _, first, member = np.unique(cell, return_index=True, return_inverse=True)
            found = self._admit(take(ends, rows[first]), features[first], hasty)[member]
            matched = self._match(features, ends.energy[rows])
            labels[rows] = np.where(matched == POOL, found, matched)
            unsure = (matched == POOL) & (found >= 0)
            unsure[first] = False
            rows, features = take((rows, features), unsure)

        if (lost := labels == _LOST).any() and not hasty:
            walled = self.local.walled(take(ends, lost))
            self.note_lost(ends.energy[lost], (counts * lost)[lost], walled)
        return self.roots(np.maximum(labels, POOL))

    def note_lost(self, energies: np.ndarray, counts: np.ndarray, walled: np.ndarray) -> None:
        """Count some ends that are no minima."""
        self.blocked += int(counts @ walled)
        self.lost += int(counts.sum())
        self.lowest_lost = float(energies.min(initial=self.lowest_lost))

    def adopt(self, minima: Polished) -> np.ndarray:
        """Admit verified minima, unless they are known already. Returns their nodes."""
        local = self.local
        x = local.geometry.wrap(minima.x)
        features = local.program.fingerprint(x)
        labels = self._match(features, minima.energy)
        new = np.flatnonzero(labels == POOL)
        if not len(new):
            return labels
        new = new[np.argsort(minima.energy[new], kind="stable")]
        twin = identity.firsts(local.rule, take(Marks(features, minima.energy, minima.radius), new))
        kept = new[twin == np.arange(len(new))]
        start = len(self.nodes.x)
        labels[kept] = start + np.arange(len(kept))
        labels[new] = labels[new[twin]]
        facts = (np.full(len(x), self.steps), labels, 0 * labels, 0 * labels)
        added = Nodes(x, minima.energy, features, minima.shape, minima.radius, *facts)
        nodes = concatenate([self.nodes, take(added, kept)])
        merging.unite_images(local, nodes, start)
        merging.unite_twins(local, nodes, start)
        self.apart = merging.unite_level_ground(local, nodes, self.apart, self.capacity)
        self.replace(nodes)
        return labels

    @contextlib.contextmanager
    def without_ceiling(self) -> Iterator[None]:
        """Admit minima however high they lie, because a low path leads through them."""
        self._lifted = True
        try:
            yield
        finally:
            self._lifted = False

    def replace(self, nodes: Nodes) -> None:
        """Take a table that has more nodes, or has united some."""
        self.nodes = nodes
        ranked = nodes.ranked()
        self.ranked = ranked[: self.capacity]
        if len(ranked) >= self.capacity:
            self.ceiling = float(nodes.energy[self.ranked[-1]] - 2 * self.local.window)

    def _match(self, features: np.ndarray, energy: np.ndarray) -> np.ndarray:
        return identity.match(self.local.rule, self.nodes.marks, Marks(features, energy))

    def _admissible(self, energy: np.ndarray) -> np.ndarray:
        return (energy <= self.ceiling + self.local.window) | self._lifted

    def _admit(self, ends: Ends, features: np.ndarray, hasty: bool) -> np.ndarray:
        """Nodes for new ends, lowest first; POOL for those that lie too high, or else _LOST."""
        labels = np.where(ends.status == BLOCKED, _LOST, POOL)
        waiting = np.argsort(ends.energy, kind="stable")
        waiting = waiting[labels[waiting] == POOL]
        chunk = max(_BATCHES * self.local.polish_lanes, len(self.nodes.x) // _NODES_PER_END)
        failures = 0
        while len(waiting := waiting[self._admissible(ends.energy[waiting])]):
            if failures > _HOPELESS * chunk:
                labels[waiting] = _LOST
                break
            if not (self.local.recurring or hasty):
                labels[waiting] = self._on_level_ground(*take((ends, features), waiting))
                waiting = waiting[labels[waiting] == POOL]
            rows, waiting = np.split(waiting, [chunk])
            labels[rows] = self._verify(take(ends, rows), hasty)
            failures += np.sum(labels[rows] == _LOST)
        return labels

    def _on_level_ground(self, ends: Ends, features: np.ndarray) -> np.ndarray:
        """Nodes for the ends at the energy of a known flat place, and POOL for the others.

        No two such ends are alike, and verifying one is dear. So each goes to the nearest known
        point, once that rule has held for a sample: the most remote, and as many others.
        """
        labels = np.full(len(ends.x), POOL)
        rows = np.arange(len(ends.x))
        count = _AUDITED
        while True:
            near = take((features, ends.energy), rows)
            guess, gap = merging.nearest_on_level_ground(self.local, self.nodes, *near)
            rows, guess, gap = take((rows, guess, gap), guess != POOL)
            if not len(rows):
                return labels
            even = np.linspace(0, len(rows) - 1, count).astype(int)
            sample = np.union1d(np.argsort(-gap)[:count], even)
            found = self._verify(take(ends, rows[sample]))
            held = np.array_equal(self.roots(np.maximum(found, POOL)), self.roots(guess[sample]))
            labels[rows] = guess if held else POOL
            labels[rows[sample]] = found
            rows = rows[labels[rows] == POOL]
            count *= 2

    def _verify(self, ends: Ends, hasty: bool = False) -> np.ndarray:
        """Polish some ends and admit their minima. Returns the nodes, or _LOST."""
        labels = np.full(len(ends.x), _LOST)
        if not len(labels):
            return labels
        fit = ends.energy.min() <= self._highest_with_gaussian()
        minima, gaussians = self.local.polish(ends.x, fit, self._known, hasty)
        good = minima.shape != FAILED
        start = len(self.nodes.x)
        found = labels[good] = self.adopt(take(minima, good))
        if gaussians is not None:
            self._keep_gaussians(take(gaussians, good), found, start)
        if self.local.recurring:
            self._add_aliases(take(ends, good), found)
        return labels

    def _known(self, x: np.ndarray, energy: np.ndarray) -> np.ndarray:
        return self.recognise(Ends(x, energy, np.full(len(x), CONVERGED))) != POOL

    def _add_aliases(self, ends: Ends, labels: np.ndarray) -> None:
        """Remember where level states belong, within reason, to spare another search."""
        nodes = self.nodes
        features = self.local.program.fingerprint(ends.x)
        room = max(0, _ALIAS_ENTRIES // ends.x.shape[1] - len(nodes.x))
        rows = np.flatnonzero(self._match(features, ends.energy) == POOL)[:room]
        if len(rows) and len(nodes.x) < _ALIASES_PER_MINIMUM * self.capacity:
            like = take(nodes, self.roots(labels[rows]))
            aliases = like._replace(
                x=ends.x[rows], energy=ends.energy[rows], features=features[rows]
            )
            self.nodes = concatenate([nodes, aliases])

    def _highest_with_gaussian(self) -> float:
        full = len(self.fitted) >= self.most_gaussians
        return self.nodes.energy[self.fitted].max() if full else np.inf

    def _keep_gaussians(self, gaussians: Gaussians, labels: np.ndarray, start: int) -> None:
        rows = np.unique(labels, return_index=True)[1]
        rows = rows[(labels[rows] >= start) & np.isfinite(gaussians.factors[rows, 0, 0])]
        every = concatenate([(self.fitted, self.gaussians), take((labels, gaussians), rows)])
        lowest = np.argsort(self.nodes.energy[every[0]], kind="stable")[: self.most_gaussians]
        self.fitted, self.gaussians = take(every, lowest)
