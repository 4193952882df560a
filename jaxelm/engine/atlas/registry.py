"""The minima found so far, and which of them a descent has ended at."""

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np

from jaxelm.engine.atlas import merging
from jaxelm.engine.atlas.nodes import Nodes, Shadow
from jaxelm.engine.local import Local, rules
from jaxelm.engine.local.descents import Ends
from jaxelm.engine.local.interface import FAILED, Gaussians, Minima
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


@dataclasses.dataclass
class RegistryState:
    """A registry as plain data."""

    nodes: Nodes
    fitted: np.ndarray
    """The nodes that have `gaussians`."""
    gaussians: Gaussians
    apart: np.ndarray
    """Keys of the pairs of nodes that have been tried for level ground between them."""
    ceiling: float = np.inf
    """Once the registry is full, minima above this energy are turned away."""
    steps: int = 0
    """The chains' steps so far, by which new minima are dated."""
    lost: int = 0
    """Descents that found no minimum."""
    blocked: int = 0
    """Those of them that met a wall; see `Local.walled`."""
    lowest_lost: float = np.inf

    @classmethod
    def empty(cls, local: Local) -> "RegistryState":
        """With no minima."""
        program, dim = local.program, local.gaussian_dim
        points = program.reference[None][:0]
        features = program.fingerprint(program.reference[None])[:0]
        real, whole = np.zeros(0), np.zeros(0, int)
        nodes = Nodes(points, real, features, whole, real, whole, whole)
        return cls(
            nodes, whole, Gaussians(points, np.zeros((0, dim)), np.zeros((0, dim, dim))), whole
        )


class Registry:
    """Identifies the ends of descents, and admits new minima once they are verified."""

    def __init__(self, local: Local, state: RegistryState, capacity: int) -> None:
        self.local = local
        self.state = state
        self.capacity = capacity
        self.most_gaussians = _GAUSSIAN_ENTRIES // max(local.gaussian_dim, 1) ** 2
        self.shadow = Shadow(state.nodes.features.shape[1], local.rule)
        self.ranked = state.nodes.ranked()[:capacity]
        """The distinct minima from the lowest up, `capacity` at most."""
        self._lifted = False

    @property
    def nodes(self) -> Nodes:
        """All minima, in order of discovery."""
        return self.state.nodes

    def roots(self, labels: np.ndarray) -> np.ndarray:
        """The nodes that now stand for these."""
        return np.append(self.nodes.root, POOL)[labels]

    def label(self, x: np.ndarray) -> np.ndarray:
        """The node that each point descends to, or POOL."""
        return self.identify(self.local.descend(x))

    def recognise(self, ends: Ends) -> np.ndarray:
        """The known node for each end, or POOL."""
        labels = np.full(len(ends.x), POOL)
        rows = self._eligible(ends)
        features = self.local.program.fingerprint(ends.x[rows])
        labels[rows] = self.shadow.match(self.nodes, features, ends.energy[rows])
        return self.roots(labels)

    def identify(self, ends: Ends, counts: np.ndarray | int = 1) -> np.ndarray:
        """The node for each end, or POOL. New minima are polished, verified and admitted.

        Each end stands for `counts` descents.
        """
        labels = self.recognise(ends)
        rows = self._eligible(ends)
        rows = rows[labels[rows] == POOL]
        ends = self.local.resumed(ends, rows)
        features = self.local.program.fingerprint(ends.x[rows])
        labels[rows] = self.shadow.match(self.nodes, features, ends.energy[rows])
        rows, features = take((rows, features), labels[rows] == POOL)

        # One end per small cell is polished; the others then match it, or get their own turn.
        for grain in self.local.grains:
            if not len(rows):
                break
            cell = np.round(self.shadow.cast(features, ends.energy[rows]) / grain) + 0.0
            cell = hashes(np.column_stack([cell, ends.status[rows] == BLOCKED]))
            _, first, member = np.unique(cell, return_index=True, return_inverse=True)
            found = self._admit(take(ends, rows[first]), features[first])[member]
            matched = self.shadow.match(self.nodes, features, ends.energy[rows])
            labels[rows] = np.where(matched == POOL, found, matched)
            unsure = (matched == POOL) & (found >= 0)
            unsure[first] = False
            rows, features = take((rows, features), unsure)

        state, lost = self.state, labels == _LOST
        if lost.any():
            counts = (counts * lost)[lost]
            state.blocked += int(counts @ self.local.walled(take(ends, lost)))
            state.lost += int(counts.sum())
            state.lowest_lost = float(ends.energy[lost].min(initial=state.lowest_lost))
        return self.roots(np.maximum(labels, POOL))

    def adopt(self, minima: Minima) -> np.ndarray:
        """Admit verified minima, unless they are known already. Returns their nodes."""
        local, state = self.local, self.state
        x = local.geometry.wrap(minima.x)
        features = local.program.fingerprint(x)
        labels = self.shadow.match(self.nodes, features, minima.energy)
        new = np.flatnonzero(labels == POOL)
        if not len(new):
            return labels
        new = new[np.argsort(minima.energy[new], kind="stable")]
        twin = self.shadow.twins(features[new], minima.energy[new], minima.radius[new])
        kept = new[twin == np.arange(len(new))]
        start = len(self.nodes.x)
        labels[kept] = start + np.arange(len(kept))
        labels[new] = labels[new[twin]]
        found_at = np.full(len(x), state.steps)
        added = Nodes(x, minima.energy, features, minima.shape, minima.radius, found_at, labels)
        nodes = concatenate([self.nodes, take(added, kept)])
        merging.unite_images(local, nodes, start)
        merging.unite_twins(local, nodes, start)
        state.apart = merging.unite_level_ground(local, nodes, state.apart, self.capacity)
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
        self.state.nodes = nodes
        ranked = nodes.ranked()
        self.ranked = ranked[: self.capacity]
        if len(ranked) >= self.capacity:
            self.state.ceiling = float(nodes.energy[self.ranked[-1]] - 2 * self.local.window)

    def signature(self) -> dict[str, Any]:
        """What a map keeps of the descent, and numbers that other problems would not share."""
        local, program = self.local, self.local.program
        x = program.reference[None]
        marks = [*program.evaluate(x, work=0), *self.shadow.sketch(program.fingerprint(x))[0]]
        kept: dict[str, Any] = {"window": local.window, "marks": [*map(float, marks)]}
        if local.geometry.unbounded:
            kept["region"] = local.geometry.corners().tolist()
        return rules.as_stored(local.rule) | kept

    def _eligible(self, ends: Ends) -> np.ndarray:
        finished = np.isfinite(ends.energy) & (ends.status != RUNNING)
        return np.flatnonzero(finished & self._admissible(ends.energy))

    def _admissible(self, energy: np.ndarray) -> np.ndarray:
        return (energy <= self.state.ceiling + self.local.window) | self._lifted

    def _admit(self, ends: Ends, features: np.ndarray) -> np.ndarray:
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
            if not self.local.recurring:
                labels[waiting] = self._on_level_ground(*take((ends, features), waiting))
                waiting = waiting[labels[waiting] == POOL]
            rows, waiting = np.split(waiting, [chunk])
            labels[rows] = self._verify(take(ends, rows))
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

    def _verify(self, ends: Ends) -> np.ndarray:
        """Polish some ends and admit their minima. Returns the nodes, or _LOST."""
        labels = np.full(len(ends.x), _LOST)
        if not len(labels):
            return labels
        fit = ends.energy.min() <= self._highest_with_gaussian()
        minima, gaussians = self.local.polish(ends.x, fit, self._known)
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
        rows = np.flatnonzero(self.shadow.match(nodes, features, ends.energy) == POOL)[:room]
        if len(rows) and len(nodes.x) < _ALIASES_PER_MINIMUM * self.capacity:
            like = take(nodes, self.roots(labels[rows]))
            aliases = like._replace(
                x=ends.x[rows], energy=ends.energy[rows], features=features[rows]
            )
            self.state.nodes = concatenate([nodes, aliases])

    def _highest_with_gaussian(self) -> float:
        full = len(self.state.fitted) >= self.most_gaussians
        return self.nodes.energy[self.state.fitted].max() if full else np.inf

    def _keep_gaussians(self, gaussians: Gaussians, labels: np.ndarray, start: int) -> None:
        state = self.state
        rows = np.unique(labels, return_index=True)[1]
        rows = rows[(labels[rows] >= start) & np.isfinite(gaussians.factors[rows, 0, 0])]
        every = concatenate([(state.fitted, state.gaussians), take((labels, gaussians), rows)])
        lowest = np.argsort(self.nodes.energy[every[0]], kind="stable")[: self.most_gaussians]
        state.fitted, state.gaussians = take(every, lowest)
