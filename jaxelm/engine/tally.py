"""What the chains have seen, kept by group so that the groups can be compared."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from jaxelm.kernels.bins import LEVELS, Ladder, Weights
from jaxelm.landscape._census import Census

GROUPS = 16
"""Chain `i` is in group `i % GROUPS`. Even groups make one half, odd groups the other."""
_POINTS = 48


@dataclass
class Block:
    """The samples of some consecutive rounds, weighed without the trend."""

    start: int
    parts: list[Census] = field(default_factory=list)
    trend_sum: Any = 0.0


class Tally:
    """Counts and reweighted samples. About the first third of a run is dropped as burn-in."""

    saved = (
        "steps",
        "descents",
        "evaluations",
        "useful",
        "nonfinite",
        "sighted",
        "uniform",
        "_blocks",
        "_points",
        "_ladder",
    )

    def __init__(self, max_energy: float, discrete: bool) -> None:
        self._bands = 64 if discrete else 8
        """Cells of the census per level."""
        self.max_energy = max_energy
        self.steps = self.descents = self.evaluations = self.useful = self.nonfinite = 0
        self.sighted = np.zeros((0, GROUPS), bool)
        """Whether each group has come upon each node from outside, other than by a jump."""
        self.uniform = Census.join([])
        self._ladder = Ladder(0.0, 1.0, 1.0)
        self._blocks: list[Block] = []
        self._points: list[tuple[np.ndarray, np.ndarray]] = []

    def count(
        self,
        weights: Weights,
        group: np.ndarray,
        node: np.ndarray,
        slot: np.ndarray,
        energy: np.ndarray,
    ) -> None:
        """Add a round's samples. A new ladder starts the census afresh."""
        if self._blocks and weights.ladder != self._ladder:
            self._blocks = []
        self._ladder = weights.ladder
        if not self._blocks or self.steps >= 1.3 * self._blocks[-1].start:
            self._blocks.append(Block(self.steps))
        block, own = self._blocks[-1], weights.table[slot, weights.ladder.level(energy)]
        block.trend_sum += len(group) * weights.trend
        block.parts.append(Census(group.astype(np.int32), node.astype(np.int32), energy, own))
        if sum(len(part.node) for part in block.parts[1:]) >= len(block.parts[0].node):
            block.parts = [self._compact(block.parts)]
        self.steps += len(group)
        while len(self._blocks) > 1 and self._blocks[1].start <= self.steps / 3:
            del self._blocks[0]

    def count_uniform(self, node: np.ndarray, energy: np.ndarray) -> None:
        """Add the basins of uniform proposals, accepted or not."""
        zeros = np.zeros(len(node), np.int32)
        cells = Census.join(
            [self.uniform, Census(zeros, node.astype(np.int32), energy, zeros * 0.0)]
        )
        self.uniform = cells.compact((cells.energy > self.max_energy).astype(int))

    def census(self) -> Census:
        """The samples since burn-in.

        All are weighed by the mean trend. In many dimensions chains climb the ladder more slowly
        than the trend wavers, and each round's own trend would let one round outweigh the rest.
        """
        if not self._blocks:
            return Census.join([])
        cells = self._compact([part for block in self._blocks for part in block.parts])
        trend = sum(block.trend_sum for block in self._blocks) / (
            self.steps - self._blocks[0].start
        )
        return cells._replace(
            log_volume=cells.log_volume + self._ladder.interpolate(trend, cells.energy)
        )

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
        band = np.minimum(self._ladder.height(census.energy), 4 * LEVELS) * self._bands
        return census.compact(2 * band.astype(int) + (census.energy > self.max_energy))
