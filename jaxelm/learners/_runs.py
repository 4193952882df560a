"""What all learners share: their seeds, their starts, and running a kernel over them."""

from typing import Any

import numpy as np

from jaxelm.arguments import whole_number
from jaxelm.engine.session import Kernel, Session
from jaxelm.problem import flat_batch

_LANES = 32
"""Few, since a batch lasts as long as its slowest run."""


def seeds_of(runs: int, seed: int) -> np.ndarray:
    """A seed for each run. The first runs are the same however many there are."""
    rng = np.random.default_rng(whole_number(seed, "seed", 0))
    return rng.integers(2**32, size=(whole_number(runs, "runs"), 2), dtype=np.uint32)


def given(session: Session, starts: Any) -> np.ndarray:
    """A user's starts as flat points of the space."""
    return session.confined(flat_batch(session.problem.space, starts, "starts"), "starts")


def run(session: Session, kernel: Kernel, *batch: Any, shared: Any = ()) -> Any:
    """A kernel's result for every run."""
    return session.map(kernel, *batch, shared=shared, lanes=min(session.lanes, _LANES))
