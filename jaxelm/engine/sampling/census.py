"""Weigh basins by the chains' own samples, kept by group so that groups can be compared."""

import dataclasses

import numpy as np

from jaxelm.engine.atlas import Atlas
from jaxelm.engine.sampling.interface import EstimatorState, Samples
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
class CensusState(EstimatorState):
    """The samples since burn-in."""

    blocks: list[Block]
    uniform: Census
    ladder: Ladder
    bands: int = 1
    samples: int = 0


class Reweighting:
    """The `Estimator` that divides each sample by the density that it was drawn from."""

    def __init__(self, max_energy: float) -> None:
        self._max_energy = max_energy

    def begin(self) -> CensusState:
        """The state before the first step."""
        return CensusState([], Census.join([]), Ladder(0.0, 1.0, 1.0))

    def step(self, state: CensusState, atlas: Atlas) -> None:
        """Take in the new samples."""
        for samples in state.inbox:
            if samples.steps:
                self._count(state, samples)
        state.inbox = []

    def census(self, state: CensusState) -> tuple[Census, Census]:
        """All samples are weighed by the mean trend.

        In many dimensions chains climb the ladder more slowly than the trend wavers, and each
        round's own trend would let one round outweigh the rest.
        """
        if not state.blocks:
            return Census.join([]), state.uniform
        cells = self._compact(state, Census.join([block.cells for block in state.blocks]))
        trend = np.sum([block.trend_sum for block in state.blocks], axis=0)
        trend = trend / (state.samples - state.blocks[0].start)
        log_volume = cells.log_volume + state.ladder.interpolate(trend, cells.energy)
        return cells._replace(log_volume=log_volume), state.uniform

    def _count(self, state: CensusState, samples: Samples) -> None:
        """A new ladder starts the census afresh."""
        blocks = state.blocks
        if samples.ladder != state.ladder:
            blocks.clear()
        state.ladder = samples.ladder
        state.bands = samples.bands
        if not blocks or state.samples >= _BLOCK_GROWTH * blocks[-1].start:
            blocks.append(Block(state.samples, np.zeros(LEVELS), Census.join([])))
        block = blocks[-1]
        block.trend_sum = block.trend_sum + samples.steps * samples.trend
        block.cells = Census.join([block.cells, samples.cells])
        if len(block.cells.node) > 2 * block.compacted + _LOOSE_CELLS:
            block.cells = self._compact(state, block.cells)
            block.compacted = len(block.cells.node)
        state.samples += samples.steps
        while len(blocks) > 1 and blocks[1].start <= _BURN_IN * state.samples:
            del blocks[0]
        uniform = Census.join([state.uniform, samples.uniform])
        state.uniform = uniform.compact((uniform.energy > self._max_energy).astype(int))

    def _compact(self, state: CensusState, cells: Census) -> Census:
        band = np.minimum(state.ladder.height(cells.energy), _HIGHEST) * state.bands
        return cells.compact(2 * band.astype(int) + (cells.energy > self._max_energy))
