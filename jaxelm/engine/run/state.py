"""What a run knows. Its searches' tuning is not part of this."""

import dataclasses

import numpy as np

from jaxelm.engine.database import Database
from jaxelm.engine.run.evidence import History
from jaxelm.engine.run.judge import Verdict
from jaxelm.engine.run.regions import Region
from jaxelm.engine.run.settings import Settings


@dataclasses.dataclass
class Knowledge:
    """A checkpoint holds all of it by name."""

    settings: Settings
    database: Database
    region: Region | None
    """Of an unbounded space."""
    history: History = dataclasses.field(default_factory=History.empty)
    verdict: Verdict | None = None
    """None if the database has changed since the last."""
    barriers: bool = True
    """Whether they were sought."""
    evaluations: int = 0
    seconds: float = 0.0
    """With `evaluations`, over all calls."""
    earlier_runs: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0, str))
    """Those of the map that it went on from; see `Record.runs`."""
