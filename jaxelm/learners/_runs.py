"""What all learners share: their seeds, their starts, and running a kernel over them."""

from typing import Any

import numpy as np

from jaxelm.engine.device import Device
from jaxelm.engine.pilot import confined
from jaxelm.kernels.compiling import Kernel
from jaxelm.problem import flat_batch
from jaxelm.spaces._base import whole_number

_LANES = 32
"""Few, since a batch lasts as long as its slowest run."""


def seeds_of(runs: int, seed: int) -> np.ndarray:
    """A seed for each run. The first runs are the same however many there are."""
    rng = np.random.default_rng(whole_number(seed, "seed", 0))
    return rng.integers(2**32, size=(whole_number(runs, "runs"), 2), dtype=np.uint32)


def given(device: Device, starts: Any) -> np.ndarray:
    """A user's starts as flat points of the space."""
    return confined(device, flat_batch(device.space, starts, "starts"), "starts")


def run(device: Device, kernel: Kernel, *batch: Any, shared: Any = ()) -> Any:
    """A kernel's result for every run."""
    return device.map(kernel, *batch, shared=shared, lanes=min(device.lanes, _LANES))
