"""Calls of compiled code side by side. JAX runs those from different threads at once, even on one
device."""

import contextlib
import functools
import importlib
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import threadpoolctl

from jaxelm.engine.runtime import limits

_LIMITS: list[Any] = []
_LOCK = threading.Lock()


@functools.cache
def cores_per_device() -> int:
    """JAX makes one CPU device by default, which would leave the other cores idle."""
    alone = jax.default_backend() == "cpu" and jax.device_count() == 1
    return limits.usable_cores() if alone else 1


@contextlib.contextmanager
def serial_blas() -> Iterator[None]:
    """A block in which BLAS starts no threads. Those wait by spinning, which holds up the kernels,
    and on a busy machine makes small products many times slower.

    The setting is the whole process's, so whoever leaves last restores the first that was found.
    """
    with _LOCK:
        _LIMITS.append(_blas().limit(limits=1))
    try:
        yield
    finally:
        with _LOCK:
            _LIMITS.pop().restore_original_limits()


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
