"""A run's prospecting, and its share of the work."""

import contextlib
from collections.abc import Callable

import numpy as np

from jaxelm.engine.atlas import Atlas
from jaxelm.engine.barriers.continuous import SaddlesState
from jaxelm.engine.barriers.saddles import SaddleSearch
from jaxelm.engine.prospecting import Prospector
from jaxelm.engine.run.judge import LEAST_DESCENTS
from jaxelm.engine.run.state import RunState
from jaxelm.engine.runtime.clock import OutOfTime

_MOST, _JOINING = 12.0, 1.0
"""Evaluations per evaluation of the chains: at most, and at least while the tree is in parts."""
_EARLY, _HOPELESS = 3 * LEAST_DESCENTS, 4
"""For so many descents the chains are left to reach a first verdict, unless the odds are these."""
_OF_TIME_LEFT = 0.7
"""The most for one step, so that refinement has some too."""


def prospect(state: RunState, atlas: Atlas, on_batch: Callable[[], object]) -> None:
    """In proportion to the sampling since the last refinement."""
    if not (Prospector.suits(atlas.local) and (share := _share(state, atlas))):
        return
    assert isinstance(state.refiner, SaddlesState)
    prospector = Prospector(atlas, SaddleSearch(state.refiner.search, atlas))
    if state.prospector is None:
        state.prospector = prospector.begin(
            np.random.default_rng(state.refiner.rng.integers(2**63))
        )
    work = share * (state.explorer.effort.evaluations - state.schedule.refined_at)
    clock = atlas.local.program.clock
    with contextlib.suppress(OutOfTime), clock.limited(_OF_TIME_LEFT * clock.left):
        prospector.step(state.prospector, work, on_batch)


def _share(state: RunState, atlas: Atlas) -> float:
    """The odds that a listed minimum has been met by one group of chains at most. They are low
    where the chains are getting round the landscape."""
    listed = atlas.listed()
    rare = np.sum(state.explorer.witnesses(listed) <= 1)
    odds = rare // (len(listed) - rare + 1)
    if state.explorer.effort.descents < _EARLY and odds < _HOPELESS:
        return 0.0
    apart = not atlas.passes.verified()[listed[1:]].all()
    return float(np.clip(odds, _JOINING * apart, _MOST))
