"""The minima found so far, and which of them a descent has ended at."""

from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist

from jaxelm.engine import descents, lines, plateaus, stationary
from jaxelm.engine.budget import Budget
from jaxelm.engine.descents import Ends
from jaxelm.engine.device import Device, concatenate, take
from jaxelm.engine.stationary import FAILED, Minima
from jaxelm.kernels.descent import BLOCKED, RUNNING, Rule
from jaxelm.kernels.newton import DENSE
from jaxelm.landscape._census import POOL
from jaxelm.landscape._network import STRICT

_SHADOW = 6
"""Dimensions of the random projection in which near points are looked for."""


class Nodes(NamedTuple):
    """Verified minima, in order of discovery."""

    x: np.ndarray
    energy: np.ndarray
    features: np.ndarray
    shape: np.ndarray
    radius: np.ndarray
    found_at: np.ndarray
    root: np.ndarray
    """The node that stands for this one: itself, unless no barrier parts it from another."""


def polish(device: Device, rule: Rule, x: np.ndarray, budget: Budget) -> Minima:
    """The verified minimum below each end of a descent, in any space."""
    if device.hooks.zero_modes is not None:  # A descent may have drifted against a bound.
        x = device.align(x, device.reference)
    return (plateaus if device.space._discrete else stationary).polish(device, rule, x, budget)


class Registry:
    """Identifies the ends of descents, and admits new minima once they are verified."""

    saved = (
        "nodes",
        "ranked",
        "ceiling",
        "gaussians",
        "steps",
        "lost",
        "blocked",
        "lowest_lost",
        "_apart",
    )

    def __init__(self, device: Device, rule: Rule, capacity: int) -> None:
        self.device, self.rule, self.capacity = device, rule, capacity
        self.window = descents.window(rule)
        width = device.fingerprint(device.reference[None]).shape[1]
        points, real, whole = device.reference[None][:0], np.zeros(0), np.zeros(0, int)
        self.nodes = Nodes(points, real, np.zeros((0, width)), whole, real, whole, whole)
        self.ranked = whole
        """The distinct minima from the lowest up, `capacity` at most."""
        self.ceiling = np.inf
        """Once the registry is full, minima above this energy are turned away."""
        self.gaussians: dict[int, tuple[np.ndarray, np.ndarray, np.ndarray, float]] = {}
        self.steps = 0
        self.lost, self.blocked, self.lowest_lost = 0, 0, np.inf
        """Descents that found no minimum, those of them that met a wall, and their best energy."""
        self._basis = np.linalg.qr(np.random.default_rng(0).normal(size=(width, _SHADOW)))[0]
        self._tree: Any = None
        self._apart: set[tuple[int, int]] = set()

    def identify(self, ends: Ends, budget: Budget) -> np.ndarray:
        """The node for each end, or POOL. New minima are polished, verified and admitted."""
        labels = np.full(len(ends.x), POOL)
        finite = np.isfinite(ends.energy) & (ends.status != RUNNING)
        rows = np.flatnonzero(finite & self._admissible(ends.energy))
        features = self.device.fingerprint(ends.x[rows])
        labels[rows] = self._match(features, ends.energy[rows])
        unknown = labels[rows] == POOL
        rows, features = rows[unknown], features[unknown]

        # One end per small cell is polished; the others then match it, or get their own turn.
        failed = np.zeros(len(labels), bool)
        for cell in (plateaus.SAME,) if self.device.space._discrete else (1e-2, 1e-4):
            if not len(rows):
                break
            place = self._shadow(features, ends.energy[rows]) / cell
            place = np.column_stack([np.round(place), ends.status[rows] == BLOCKED])
            _, first, member = np.unique(place, axis=0, return_index=True, return_inverse=True)
            found = self._polish(take(ends, rows[first]), budget)
            labels[rows], failed[rows] = np.maximum(found, POOL)[member], (found < POOL)[member]
            matched = self._match(features, ends.energy[rows])
            labels[rows] = np.where(matched == POOL, labels[rows], matched)
            unsure = (matched == POOL) & (labels[rows] != POOL)
            unsure[first] = False
            rows, features = rows[unsure], features[unsure]

        failed &= labels == POOL
        self.lost += int(failed.sum())
        self.blocked += int(np.sum(failed & (ends.status == BLOCKED)))
        self.lowest_lost = min(self.lowest_lost, ends.energy[failed].min(initial=np.inf))
        return self.roots(labels)

    def roots(self, labels: np.ndarray) -> np.ndarray:
        """The nodes that now stand for these."""
        return np.append(self.nodes.root, POOL)[labels]

    def adopt(
        self, x: np.ndarray, energy: np.ndarray, shape: np.ndarray, radius: np.ndarray
    ) -> np.ndarray:
        """Admit verified minima, unless they are known already. Returns their nodes."""
        x, start = self.device.space._wrap(x), len(self.nodes.x)
        features = self.device.fingerprint(x)
        labels = self._match(features, energy)
        new = np.flatnonzero(labels == POOL)
        if len(new):
            new = new[np.argsort(energy[new], kind="stable")]
            twin = self._twins(features[new], energy[new], radius[new])
            kept = new[twin == np.arange(len(new))]
            labels[kept] = start + np.arange(len(kept))
            labels[new] = labels[new[twin]]
            found_at = np.full(len(kept), self.steps)
            added = [column[kept] for column in (x, energy, features, shape, radius)]
            self._append(Nodes._make([*added, found_at, labels[kept]]))
            self._unite_images(start)
            self._unite_level_ground()
            self._rank()
        return labels

    def _polish(self, ends: Ends, budget: Budget) -> np.ndarray:
        """Nodes for new ends, lowest first; POOL for those not reached, and less for failures."""
        labels = np.where(ends.status == BLOCKED, POOL - 1, POOL)
        order = np.argsort(ends.energy, kind="stable")
        order = order[labels[order] == POOL]
        discrete, failures = self.device.space._discrete, 0
        chunk = 4 * (self.device.lanes if discrete else stationary.newton_lanes(self.device))
        for at in range(0, len(order), chunk):
            rows = order[at : at + chunk]
            rows = rows[self._admissible(ends.energy[rows])]
            if not len(rows) or (budget.spent and len(self.ranked)):
                break
            if failures > 2 * chunk:  # Rough ground, where polishing the rest would only burn time.
                labels[rows] = POOL - 1
                continue
            patience = budget if len(self.ranked) else Budget()
            minima = polish(self.device, self.rule, ends.x[rows], patience)
            if patience.spent:
                minima.shape[minima.shape != STRICT] = FAILED
            good = minima.shape != FAILED
            labels[rows], failures = POOL - (not patience.spent), failures + np.sum(~good)
            minima, start = take(minima, good), len(self.nodes.x)
            found = self.adopt(minima.x, minima.energy, minima.shape, minima.radius)
            labels[rows[good]] = found
            if discrete:
                self._add_aliases(take(ends, rows[good]), found)
            else:
                self._fit(minima, found, start)
        return labels

    def _admissible(self, energy: np.ndarray) -> np.ndarray:
        return energy <= self.ceiling + self.window

    def _add_aliases(self, ends: Ends, labels: np.ndarray) -> None:
        """Remember where level states belong, within reason, to spare another search."""
        features, room = (
            self.device.fingerprint(ends.x),
            2**26 // ends.x.shape[1] - len(self.nodes.x),
        )
        rows = np.flatnonzero(self._match(features, ends.energy) == POOL)[: np.clip(room, 0, None)]
        if len(rows) and len(self.nodes.x) < 10 * self.capacity:
            like = take(self.nodes, self.roots(labels[rows]))
            self._append(
                like._replace(x=ends.x[rows], energy=ends.energy[rows], features=features[rows])
            )

    def _append(self, new: Nodes) -> None:
        self.nodes = concatenate([self.nodes, new])
        self._tree = None

    def _fit(self, minima: Minima, labels: np.ndarray, start: int) -> None:
        """Fit the Gaussians that jumps are drawn from, at the new strict minima."""
        rows = np.unique(labels, return_index=True)[1]
        rows = rows[(labels[rows] >= start) & (minima.shape[rows] == STRICT)]
        if not len(rows) or self.device.space._dim > DENSE or self.device.hooks.loose:
            return
        minima = take(minima, rows)
        rise = 0.05e6 * self.window / self.device.space._dim
        centers, factors = stationary.fit_gaussians(self.device, minima, rise)
        usable = np.isfinite(factors).all(axis=(1, 2))
        usable[usable] = np.linalg.cond(factors[usable]) < 1e8
        for row in np.flatnonzero(usable):
            fit = (minima.x[row], centers[row], factors[row], np.linalg.slogdet(factors[row])[1])
            self.gaussians[int(labels[rows[row]])] = fit

    def sketch(self, features: np.ndarray) -> np.ndarray:
        """Features in a few dimensions. No distance grows."""
        return features @ self._basis

    def signature(self) -> dict[str, Any]:
        """What a map keeps of the descent, and numbers that other problems would not share."""
        device, x = self.device, self.device.reference[None]
        marks = [*device.evaluate(x, work=0), *self.sketch(device.fingerprint(x))[0]]
        return self.rule.stored() | {"window": self.window, "marks": [*map(float, marks)]}

    def _shadow(self, features: np.ndarray, energy: np.ndarray) -> np.ndarray:
        return np.column_stack([self.sketch(features), energy * (1e-3 / self.window)])

    def _match(self, features: np.ndarray, energy: np.ndarray) -> np.ndarray:
        nodes, labels = self.nodes, np.full(len(energy), POOL)
        if len(nodes.x):
            if self._tree is None:
                self._tree = cKDTree(self._shadow(nodes.features, nodes.energy))
            ranks = list(range(1, min(4, len(nodes.x)) + 1))
            for near in self._tree.query(self._shadow(features, energy), ranks)[1].T[::-1]:
                close = (
                    np.linalg.norm(nodes.features[near] - features, axis=1) <= nodes.radius[near]
                )
                labels = np.where(
                    close & (np.abs(nodes.energy[near] - energy) <= self.window), near, labels
                )
        return labels

    def _twins(self, features: np.ndarray, energy: np.ndarray, radius: np.ndarray) -> np.ndarray:
        """For each of some new minima, the first that is the same."""
        tree, twin = cKDTree(self._shadow(features, energy)), np.full(len(energy), -1)
        slack = 1e-6 if self.device.space._discrete else 1e-3  # For the difference in energy.
        for row in range(len(twin)):
            if twin[row] < 0:
                near = np.array(tree.query_ball_point(tree.data[row], radius[row] + slack))
                close = np.linalg.norm(features[near] - features[row], axis=1) <= radius[row]
                same = close & (np.abs(energy[near] - energy[row]) <= self.window)
                twin[near[same & (twin[near] < 0)]] = row
        return twin

    def _unite(self, a: int, b: int) -> None:
        nodes = self.nodes
        keep, drop = sorted(
            nodes.root[[a, b]], key=lambda n: (round(nodes.energy[n] / self.window), n)
        )
        nodes.root[nodes.root == drop] = keep
        nodes.found_at[keep] = min(nodes.found_at[[keep, drop]])

    def _unite_images(self, start: int) -> None:
        """Equivalent minima can differ in fingerprint when two images tie; compare directly."""
        if self.device.hooks.symmetry is None:
            return
        nodes, order = self.nodes, np.argsort(self.nodes.energy, kind="stable")
        pairs = np.concatenate([np.column_stack([order[:-k], order[k:]]) for k in range(1, 9)])
        level = np.abs(np.diff(nodes.energy[pairs], axis=1))[:, 0] <= self.window
        a, b = pairs[level & (pairs.max(axis=1) >= start)].T
        same = self.device.distance(nodes.x[a], nodes.x[b]) <= nodes.radius[a]
        for first, second in zip(a[same], b[same], strict=True):
            self._unite(first, second)

    def _unite_level_ground(self) -> None:
        """Merge each flat or sharp minimum into any neighbour that it reaches without climbing."""
        nodes = self.nodes
        for _ in range(8):
            loose = np.flatnonzero(nodes.shape[nodes.root] != STRICT)
            pairs = self._neighbours_below(loose[np.argsort(nodes.energy[loose])[: self.capacity]])
            if not pairs:
                return
            self._apart.update(pairs)
            a, b = np.array(pairs).T
            level = lines.no_climb(
                self.device,
                self.rule,
                nodes.x[a],
                self.device.align(nodes.x[b], nodes.x[a]),
                nodes.energy[a],
            )
            for first, second in zip(a[level], b[level], strict=True):
                if nodes.shape[nodes.root[first]] != STRICT:
                    self._unite(first, second)
            if not level.any():
                return

    def _neighbours_below(self, loose: np.ndarray) -> list[tuple[int, int]]:
        """For each set of united nodes, its closest approaches to other sets that are no higher."""
        nodes = self.nodes
        pairs: list[tuple[int, int]] = []
        for root in np.unique(nodes.root[loose]):
            members = loose[nodes.root[loose] == root][-256:]
            others = np.flatnonzero(
                (nodes.root != root) & (nodes.energy <= nodes.energy[root] + self.window)
            )
            if len(others):
                gaps = cdist(nodes.features[members], nodes.features[others])
                nearest = np.argsort(gaps.min(axis=0))[:3]
                pairs += zip(
                    members[gaps.argmin(axis=0)[nearest]].tolist(),
                    others[nearest].tolist(),
                    strict=True,
                )
        return [pair for pair in pairs if pair not in self._apart]

    def _rank(self) -> None:
        distinct = np.flatnonzero(self.nodes.root == np.arange(len(self.nodes.root)))
        ranked = distinct[np.argsort(self.nodes.energy[distinct], kind="stable")]
        self.ranked = ranked[: self.capacity]
        if len(ranked) >= self.capacity:
            self.ceiling = self.nodes.energy[self.ranked[-1]] - 2 * self.window
