"""A run's weighing: when it is precise enough, and when a later find outdates it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jaxelm.engine.atlas import Atlas
from jaxelm.engine.run.settings import Budget
from jaxelm.engine.runtime.clock import OutOfTime
from jaxelm.engine.weighing import Weigher, seed_count
from jaxelm.landscape.internal import Thermal

MASS_ERROR = 0.016
"""Sampling goes on until the likely total variation of the masses is below this."""
_LOG_Z_ERROR = 0.012
MEASURED = 100
"""Without a budget, that holds for so many basins, and for all the others as one."""
_CHECKING = 1.15
"""Errors are looked at whenever the work has grown by this factor."""


class Weighing(NamedTuple):
    """What came of one."""

    thermal: Thermal | None
    """By the atlas's nodes."""
    nodes: int
    """That the atlas had at its end."""
    seconds: float

    def outdated(self, atlas: Atlas) -> bool:
        """Whether a minimum has turned up since, that would have had a cell of its own."""
        seeds = atlas.registry.ranked[: seed_count(atlas.local.program)]
        return bool(np.any(seeds >= self.nodes))


def weigh(
    atlas: Atlas,
    budget: Budget,
    work: float,
    rng: np.random.Generator,
    on_round: Callable[[], object],
) -> Weighing:
    """Until the figures are settled and precise, or the time or so many evaluations are spent."""
    program = atlas.local.program
    clock, meter = program.clock, program.meter
    began, first = clock.elapsed, meter.work
    weigher, checked = None, 0.0
    try:
        weigher = Weigher(atlas, budget.temperature, rng)
        while True:
            weigher.step(first + work - meter.work)
            on_round()
            if (spent := meter.work - first) >= work:
                break
            if spent >= _CHECKING * checked:
                checked = spent
                if _precise(weigher, atlas, budget):
                    break
    except OutOfTime:
        pass
    thermal = weigher.result() if weigher else None
    return Weighing(thermal, len(atlas.registry.nodes.x), clock.elapsed - began)


def measured(atlas: Atlas, budget: Budget) -> np.ndarray:
    """For each node, its number among the basins that have to be precise, or -1."""
    listed = atlas.listed()
    listed = listed[:MEASURED] if np.isfinite(budget.patience) else listed
    labels = np.full(len(atlas.registry.nodes.x), -1)
    labels[listed] = np.arange(len(listed))
    return labels[atlas.registry.nodes.root]


def variation(error: np.ndarray) -> float:
    """The total variation that errors of this size stay below, nearly always."""
    return float(0.4 * error.sum() + 1.2 * np.linalg.norm(error))


def _precise(weigher: Weigher, atlas: Atlas, budget: Budget) -> bool:
    thermal, temperature = weigher.result(), budget.temperature
    if thermal is None or not budget.stop_early:
        return False
    thermal = thermal.relabel(atlas.registry.nodes.root)
    mass = thermal.mass(measured(atlas, budget), temperature)
    return (
        variation(mass.error[mass.share > 0]) <= MASS_ERROR
        and thermal.totals(temperature).log_z.error <= _LOG_Z_ERROR
        and thermal.settled(temperature)
    )
