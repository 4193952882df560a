"""Keep jaxlib's linear algebra from deadlocking, and from crashing stored code.

A few of its routines share a batch among its threads, and block until those finish. If every
thread runs such a call, as can happen with one device per core, they all wait for ever. Spare
threads would cure it too, but slow every round by a third.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.custom_batching
import jax.numpy as jnp
import jaxlib.version
import numpy as np
from jax import Array
from jax.extend.core import Primitive, jaxprs_in_params

FIXED_IN = (0, 12, 2)
"""The version of jaxlib from which only the FFT blocks."""
_WORKERS = 4
"""The most threads on which XLA runs the operations of one call."""

_BLOCKING = {jax.lax.fft_p}
if jaxlib.version.__version_info__ < FIXED_IN:
    _BLOCKING |= {item for item in vars(jax.lax.linalg).values() if isinstance(item, Primitive)}


def singly(routine: Callable[[Array], Any]) -> Callable[[Array], Any]:
    """A LAPACK routine that takes a batch one matrix at a time on a CPU. It has no gradient."""
    looped = jax.custom_batching.sequential_vmap(lambda matrix: tuple(routine(matrix)))

    def call(matrices: Array) -> Any:
        function: Any = looped if jax.default_backend() == "cpu" else routine
        for _ in matrices.shape[:-2]:
            function = jax.vmap(function)
        return function(matrices)

    return call


@functools.cache
def load_routines() -> None:
    """jaxlib finds LAPACK only when it first lowers a call of it. Stored code needs no lowering,
    and would call a null pointer."""
    jax.jit(jnp.linalg.cholesky).lower(np.eye(2, dtype=np.float32))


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
