"""What the chains have seen, kept by group so that the groups can be compared."""

import numpy as np

from jaxelm.kernels.bins import LEVELS, Ladder
from jaxelm.landscape._census import Census

GROUPS = 16
"""Chain `i` is in group `i % GROUPS`. Even groups make one half, odd groups the other."""
_BANDS = 8
"""Cells of the census per level."""
_POINTS = 48


class Tally:
    """Counts and reweighted samples. The first quarter of a run is dropped as burn-in."""

    def __init__(self, max_energy: float) -> None:
        self.max_energy = max_energy
        self.steps = self.descents = self.evaluations = self.useful = self.nonfinite = 0
        self.sighted = np.zeros((0, GROUPS), bool)
        """Whether each group has come upon each node from outside, other than by a jump."""
        self._blocks: list[tuple[int, list[Census]]] = []
        self._points: list[tuple[np.ndarray, np.ndarray]] = []

    def count(
        self, group: np.ndarray, node: np.ndarray, energy: np.ndarray, log_weight: np.ndarray, ladder: Ladder
    ) -> None:
        """Add a round's samples."""
        self._ladder = ladder
        if not self._blocks or self.steps >= 1.3 * self._blocks[-1][0]:
            self._blocks.append((self.steps, []))
        parts = self._blocks[-1][1]
        parts.append(Census(group.astype(np.int32), node.astype(np.int32), energy, log_weight))
        if sum(len(part.node) for part in parts[1:]) >= len(parts[0].node):
            parts[:] = [self._compact(parts)]
        self.steps += len(group)
        while len(self._blocks) > 1 and self._blocks[1][0] <= self.steps / 3:
            del self._blocks[0]

    def census(self) -> Census:
        """The samples since burn-in."""
        return self._compact([part for _, parts in self._blocks for part in parts])

    def sight(self, group: np.ndarray, node: np.ndarray, nodes: int) -> None:
        """Note which groups came upon which minima."""
        self.sighted = np.pad(self.sighted, ((0, nodes - len(self.sighted)), (0, 0)))
        self.sighted[node, group] = True

    def spend(self, descents: int, useful: int, evaluations: int, nonfinite: int) -> None:
        """Add a round's work."""
        self.descents += descents
        self.useful += useful
        self.evaluations += evaluations
        self.nonfinite += nonfinite

    def keep_points(self, x: np.ndarray, group: np.ndarray, rng: np.random.Generator) -> None:
        """Keep a few visited points from each of the last rounds."""
        rows = rng.permutation(len(x))[: GROUPS * _POINTS // 4]
        self._points = [*self._points[-3:], (x[rows], group[rows])]

    def points(self) -> tuple[np.ndarray, np.ndarray]:
        """Those points, and their groups."""
        x, group = zip(*self._points, strict=True)
        return np.concatenate(x), np.concatenate(group)

    def _compact(self, parts: list[Census]) -> Census:
        census = Census.join(parts)
        if not parts:
            return census
        band = np.minimum(self._ladder.height(census.energy), 4 * LEVELS) * _BANDS
        return census.compact(2 * band.astype(int) + (census.energy > self.max_energy))
