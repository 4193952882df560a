"""A run as plain data."""

import dataclasses
import enum
from typing import NamedTuple

import numpy as np

from jaxelm.engine.atlas import AtlasState
from jaxelm.engine.barriers import RefinerState
from jaxelm.engine.local.pilot import Pilot
from jaxelm.engine.prospecting import ProspectorState
from jaxelm.engine.run.evidence import History
from jaxelm.engine.run.judge import Verdict
from jaxelm.engine.run.regions import Region
from jaxelm.engine.run.settings import Settings
from jaxelm.engine.sampling.census import CensusState
from jaxelm.engine.sampling.planning import WangLandauState


class Identity(NamedTuple):
    """What tells problems apart, beyond their energies at the pilot's points."""

    described: str
    bounds: np.ndarray


class Stop(enum.Enum):
    """Why a run ended."""

    FINISHED = enum.auto()
    """More time would have changed nothing."""
    PATIENCE = enum.auto()
    """It had no budget, and what it had by then was good enough."""
    SPENT = enum.auto()
    """The budget ran out on a converged map."""
    BUDGET = enum.auto()
    INTERRUPTED = enum.auto()
    OUTGROWN = enum.auto()
    """The map has met the edge of its region, and another run is to go on in a wider one."""


@dataclasses.dataclass
class Schedule:
    """Where a run stands among its epochs."""

    goal: float | None = None
    """The step at which this epoch ends, or None between epochs."""
    verdict: Verdict | None = None
    finished: bool = False
    refined_at: int = 0
    """The chains' evaluations at the last refinement."""
    mass_was_precise: bool = False
    seconds: float = 0.0
    """Over all calls."""
    wasted: float = 0.0
    """See `Meter`."""


@dataclasses.dataclass
class RunState:
    """All that a run needs to go on."""

    identity: Identity
    settings: Settings
    pilot: Pilot
    atlas: AtlasState
    explorer: WangLandauState
    estimator: CensusState
    refiner: RefinerState
    history: History
    schedule: Schedule
    region: Region | None = None
    """Of an unbounded space."""
    prospector: ProspectorState | None = None
    """Once there has been a need for one."""
