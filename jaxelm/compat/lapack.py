"""Keep jaxlib's linear algebra from deadlocking, and from crashing stored code.

A few of its routines share a batch among its threads, and block until those finish. If every
thread runs such a call, as can happen with one device per core, they all wait for ever. Spare
threads would cure it too, but slow every round by a third.
"""

import json
import math
import re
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
_SHARED_FROM = 200_000
"""Operations from which it shares out a batch. It counts at most n³ for a matrix in these:"""
_CUBIC = re.compile(r"lapack_.(potrf|trsm|getrf)_ffi")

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


def load_routines(binary: bytes) -> None:
    """jaxlib finds LAPACK only when it first lowers a call of it. Stored code needs no lowering,
    and would call a null pointer."""
    if b"lapack_" in binary:
        jax.jit(jnp.linalg.cholesky).lower(np.eye(2, dtype=np.float32))


def blocks(jaxpr: Any) -> bool:
    """Whether a program calls such a routine, other than one matrix at a time."""
    return any(
        equation.primitive in _BLOCKING or any(map(blocks, jaxprs_in_params(equation.params)))
        for equation in jaxpr.eqns
        if equation.primitive.name != "custom_vmap_call"
    )


def runs_side_by_side(code: jax.stages.Compiled) -> bool:
    """Whether several threads may run some code at once. It must call nothing that blocks, and
    nothing of the user's own, such as a callback."""

    def harmless(line: str) -> bool:
        if jaxlib.version.__version_info__ >= FIXED_IN:
            return 'custom_call_target="lapack_' in line
        shapes = (json.loads(shape) for shape in re.findall(r"\[[\d,]+\](?=\{)", line))
        work = (math.prod(shape[:-2]) * max(shape[-2:]) ** 3 for shape in shapes)
        return bool(_CUBIC.search(line)) and max(work) < _SHARED_FROM

    return all(map(harmless, re.findall(r".* (?:custom-call|fft)\(.*", code.as_text() or " fft(")))


def usable_devices(blocking: bool) -> int:
    """How many of this process's devices may be busy at once."""
    crowded = blocking and jax.default_backend() == "cpu"
    return max(1, jax.local_device_count() // (_WORKERS if crowded else 1))
