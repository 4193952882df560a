"""Search out of the listed minima for all their saddles, whether or not those lower the tree."""

import numpy as np

from jaxelm.engine.atlas import Atlas
from jaxelm.engine.barriers import closure
from jaxelm.engine.barriers.continuous import SaddlesState
from jaxelm.engine.barriers.interface import Allowance
from jaxelm.engine.barriers.saddles import SaddleSearch
from jaxelm.engine.runtime import processes

_LEAST_VISITS, _LEAST_PER_DIMENSION = 256, 4
"""Fruitless visits that end the search: in all, and to each minimum."""


def complete(state: SaddlesState, atlas: Atlas, work: float) -> bool:
    """Visit the listed minima in turn, until the later half of the visits has found nothing.

    Returns whether that was so before about `work` evaluations were spent.
    """
    local = atlas.local
    allowance, search = Allowance(local.program.meter, work), SaddleSearch(state.search, atlas)
    visits = fruitful = known = 0
    while allowance.left > 0 and len(listed := atlas.listed()):
        least = max(_LEAST_VISITS, _LEAST_PER_DIMENSION * local.geometry.dim * len(listed))
        if visits - fruitful >= max(fruitful, least):
            return True
        count = closure.batch_size(local)
        nodes = listed[(visits + np.arange(count)) % len(listed)]
        closure.visit(state.closure, atlas, search, nodes, state.rng, every_saddle=True)
        processes.meet((), local.program.clock, len(atlas.registry.nodes.x))
        visits += count
        found = len(atlas.state.passes.saddles.heights) + len(atlas.listed())
        if found > known:
            fruitful, known = visits, found
    return False
