"""Kernels on several CPU cores at once, and the programs for which that is unsafe.

A few of jaxlib's routines share a batch among its threads, and block until those finish. If every
thread runs such a call, as can happen with one device per core, they all wait for ever.
"""

import functools
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jaxlib.version
import numpy as np
from jax.extend.core import Primitive, jaxprs_in_params

_WORKERS = 4
"""The most threads on which XLA runs the operations of one call."""
_BLOCKING = {jax.lax.fft_p}
if jaxlib.version.__version_info__ < (0, 12, 2):
    _BLOCKING |= {item for item in vars(jax.lax.linalg).values() if isinstance(item, Primitive)}


def blocks(jaxpr: Any) -> bool:
    """Whether a program calls such a routine, other than one matrix at a time."""
    return any(
        equation.primitive in _BLOCKING or any(map(blocks, jaxprs_in_params(equation.params)))
        for equation in jaxpr.eqns
        if equation.primitive.name != "custom_vmap_call"
    )


def usable_devices(blocking: bool) -> int:
    """How many of this process's devices may be busy at once."""
    crowded = blocking and jax.default_backend() == "cpu"
    return max(1, jax.local_device_count() // (_WORKERS if crowded else 1))


def side_by_side(call: Callable[[Any], Any], jobs: Sequence[Any], devices: int) -> list[Any]:
    """Each job's result from a kernel, on as many cores as there are usable CPU devices.

    They share one device and so one compilation. JAX runs calls from different threads at once.
    """
    cores = min(len(jobs), devices if jax.default_backend() == "cpu" else 1)
    if cores <= 1:
        return [call(job) for job in jobs]

    def share(first: int) -> list[Any]:
        with jax.enable_x64(True):
            return jax.tree.map(np.asarray, [call(job) for job in jobs[first::cores]])

    others = _pool().map(share, range(1, cores))
    shares = [share(0), *others]
    return [shares[k % cores][k // cores] for k in range(len(jobs))]


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(jax.local_device_count(), "jaxelm")
