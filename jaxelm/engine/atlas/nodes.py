"""The table of minima, and the search for near ones in it."""

from typing import Any, NamedTuple

import numpy as np

from jaxelm.engine.local import rules
from jaxelm.kernels.descent import Rule
from jaxelm.landscape.internal import POOL

_SKETCH = 6
"""Dimensions of the random projection in which near points are looked for."""
_WINDOW_LENGTH = 1e-3
"""The distance, there, that one window of energy counts as; zoomed."""
_CANDIDATES = 4


class Nodes(NamedTuple):
    """Verified minima, in order of discovery."""

    x: np.ndarray
    energy: np.ndarray
    features: np.ndarray
    shape: np.ndarray
    radius: np.ndarray
    found_at: np.ndarray
    """The chains' steps when it was found."""
    root: np.ndarray
    """The node that stands for this one: itself, unless no barrier parts it from another. This is
    the engine's one union-find, kept flat."""

    def ranked(self) -> np.ndarray:
        """The distinct minima, from the lowest up."""
        distinct = np.flatnonzero(self.root == np.arange(len(self.root)))
        return distinct[np.argsort(self.energy[distinct], kind="stable")]

    def unite(self, a: int, b: int, rule: Rule) -> None:
        """Let the lower of two nodes' roots, or else the older, stand for both."""
        roots = self.root[[a, b]]
        keep, drop = roots[np.lexsort((roots, np.round(in_windows(rule, self.energy[roots]))))]
        self.root[self.root == drop] = keep
        self.found_at[keep] = self.found_at[[keep, drop]].min()


def in_windows(rule: Rule, energy: np.ndarray) -> np.ndarray:
    """Energies on a scale on which those that count as equal differ by less than 1."""
    return rule.compressed(energy) / rules.window(rule)


def kd_tree(points: np.ndarray) -> Any:
    """SciPy's, which is slow to import."""
    from scipy.spatial import cKDTree

    return cKDTree(points, balanced_tree=False)


class Shadow:
    """Features and energy in a few dimensions, where equal minima lie close."""

    def __init__(self, width: int, rule: Rule) -> None:
        self.basis = np.linalg.qr(np.random.default_rng(0).normal(size=(width, _SKETCH)))[0]
        self._rule = rule
        self._window_length = _WINDOW_LENGTH * rule.zoom
        self._tree: tuple[Nodes, Any] | None = None

    def sketch(self, features: np.ndarray) -> np.ndarray:
        """Features in a few dimensions. No distance grows."""
        return features @ self.basis

    def cast(self, features: np.ndarray, energy: np.ndarray) -> np.ndarray:
        """The sketch, with the energy."""
        height = in_windows(self._rule, energy) * self._window_length
        return np.column_stack([self.sketch(features), height])

    def level(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """Whether energies count as equal."""
        return np.abs(in_windows(self._rule, a) - in_windows(self._rule, b)) <= 1

    def match(self, nodes: Nodes, features: np.ndarray, energy: np.ndarray) -> np.ndarray:
        """The node within whose radius and window each point lies, or POOL."""
        labels = np.full(len(energy), POOL)
        if not (len(nodes.x) and len(energy)):
            return labels
        if self._tree is None or self._tree[0] is not nodes:
            self._tree = (nodes, kd_tree(self.cast(nodes.features, nodes.energy)))
        rows, places = np.arange(len(energy)), self.cast(features, energy)
        for rank in range(1, min(_CANDIDATES, len(nodes.x)) + 1):
            near = self._tree[1].query(places[rows], [rank])[1][:, 0]
            gaps = np.linalg.norm(nodes.features[near] - features[rows], axis=1)
            same = self.level(nodes.energy[near], energy[rows]) & (gaps <= nodes.radius[near])
            labels[rows[same]] = near[same]
            rows = rows[~same]
        return labels

    def twins(self, features: np.ndarray, energy: np.ndarray, radius: np.ndarray) -> np.ndarray:
        """For each of some new minima, the first that is the same."""
        tree = kd_tree(self.cast(features, energy))
        reach = radius + self._window_length
        alone = tree.query_ball_point(tree.data, reach, return_length=True) == 1
        twin = np.full(len(energy), -1)
        for row in np.flatnonzero(~alone):
            if twin[row] < 0:
                near = np.array(tree.query_ball_point(tree.data[row], reach[row]))
                near = near[(near >= row) & (twin[near] < 0)]
                close = np.linalg.norm(features[near] - features[row], axis=1) <= radius[row]
                twin[near[close & self.level(energy[near], energy[row])]] = row
        return np.where(twin < 0, np.arange(len(twin)), twin)
