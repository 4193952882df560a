"""Calls of compiled code side by side. JAX runs those from different threads at once, even on one
device."""

import contextlib
import functools
import importlib
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import threadpoolctl

from jaxelm.engine.runtime import limits


@functools.cache
def cores_per_device() -> int:
    """JAX makes one CPU device by default, which would leave the other cores idle."""
    alone = jax.default_backend() == "cpu" and jax.device_count() == 1
    return limits.usable_cores() if alone else 1


def serial_blas() -> contextlib.AbstractContextManager[Any]:
    """A block in which BLAS starts no threads. Those wait by spinning, which holds up the kernels,
    and on a busy machine makes small products many times slower."""
    return _blas().limit(limits=1)


@functools.cache
def _blas() -> threadpoolctl.ThreadpoolController:
    importlib.import_module("scipy.linalg")  # It has a BLAS of its own, which jaxlib calls too.
    return threadpoolctl.ThreadpoolController().select(user_api="blas")


def side_by_side(
    work: Callable[[Sequence[Any]], list[Any]], jobs: Sequence[Any], threads: int
) -> list[Any]:
    """Each job's result. Every thread does the `work` for its own share of the jobs."""
    threads = min(len(jobs), threads)
    if threads <= 1:
        return work(jobs)

    def share(first: int) -> list[Any]:
        with jax.enable_x64(True):
            return work(jobs[first::threads])

    others = _callers().map(share, range(1, threads))
    shares = [work(jobs[::threads]), *others]
    return [shares[k % threads][k // threads] for k in range(len(jobs))]


@functools.cache
def _callers() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(jax.local_device_count() * cores_per_device(), "jaxelm")
