"""Weigh basins by the chains' own samples, kept by group so that groups can be compared."""

import dataclasses

import numpy as np

from jaxelm.kernels.bins import LEVELS, Ladder
from jaxelm.landscape.internal import Census

_BURN_IN = 1 / 3
"""About this share of a run is dropped."""
_BLOCK_GROWTH = 1.3
"""A block ends once the run is this many times as long as at its start."""
_HIGHEST = 4 * LEVELS
"""Above this height on the ladder, one band holds all."""
_LOOSE_CELLS = 2**20
"""A block's cells are left as they came until there are this many."""


@dataclasses.dataclass
class Block:
    """The samples of some consecutive rounds, weighed without the trend."""

    start: int
    trend_sum: np.ndarray
    cells: Census
    compacted: int = 0
    """How many cells there were when they were last united."""


@dataclasses.dataclass
class Reweighting:
    """Divides each sample since burn-in by the density that it was drawn from."""

    max_energy: float
    bands: int
    """Cells in each level."""
    ladder: Ladder
    blocks: list[Block] = dataclasses.field(default_factory=list)
    samples: int = 0

    def add(self, steps: int, cells: Census, ladder: Ladder, trend: np.ndarray) -> None:
        """Take in a round's cells, weighed without its trend. A new ladder starts afresh."""
        blocks = self.blocks
        if ladder != self.ladder:
            blocks.clear()
        self.ladder = ladder
        if not blocks or self.samples >= _BLOCK_GROWTH * blocks[-1].start:
            blocks.append(Block(self.samples, np.zeros(LEVELS), Census.join([])))
        block = blocks[-1]
        block.trend_sum = block.trend_sum + steps * trend
        block.cells = Census.join([block.cells, cells])
        if len(block.cells.node) > 2 * block.compacted + _LOOSE_CELLS:
            block.cells = self._compact(block.cells)
            block.compacted = len(block.cells.node)
        self.samples += steps
        while len(blocks) > 1 and blocks[1].start <= _BURN_IN * self.samples:
            del blocks[0]

    def census(self) -> Census:
        """All samples are weighed by the mean trend.

        In many dimensions chains climb the ladder more slowly than the trend wavers, and each
        round's own trend would let one round outweigh the rest.
        """
        if not self.blocks:
            return Census.join([])
        cells = self._compact(Census.join([block.cells for block in self.blocks]))
        trend = np.sum([block.trend_sum for block in self.blocks], axis=0)
        trend = trend / (self.samples - self.blocks[0].start)
        log_volume = cells.log_volume + self.ladder.interpolate(trend, cells.energy)
        return cells._replace(log_volume=log_volume)

    def _compact(self, cells: Census) -> Census:
        band = np.minimum(self.ladder.height(cells.energy), _HIGHEST) * self.bands
        return cells.compact(2 * band.astype(int) + (cells.energy > self.max_energy))
