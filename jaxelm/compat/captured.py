"""JAX remembers its copy of each NumPy array that a live trace has captured, whatever the mode was.

After a user's own `jit`, a trace in 64-bit mode so gets the array in float32. After ours, the
user's call gets it in float64, and fails. JAX has no way to forget only those copies.
"""

import gc
from collections.abc import Callable, Iterable
from typing import Any

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, jaxpr_as_fun

_SEEN: set[str] = set()
"""Checksums of the arrays that are float32 in the user's own hands."""


def may_be_rounded(constants: Iterable[Any], checksum: Callable[[Any], str]) -> bool:
    """Whether a 64-bit trace has a NumPy array in float32 that is not known to be so by nature."""
    return any(checksum(array) not in _SEEN for array in _narrow(constants))


def note_unrounded(constants: Iterable[Any], checksum: Callable[[Any], str]) -> None:
    """For the constants of a trace that was made right after `release`."""
    _SEEN.update(map(checksum, _narrow(constants)))


def release() -> None:
    """Make JAX forget. The user's own jitted functions are compiled again on their next call."""
    jax.clear_caches()
    gc.collect()


def copied(constants: Iterable[Any]) -> list[Any]:
    """For a trace that lives on, so that it holds none of the user's arrays."""
    return [a if isinstance(a, jax.Array) else np.array(a) for a in constants]


def jitted(function: Callable[..., Any], options: dict[str, Any]) -> Callable[..., Any]:
    """Like `jax.jit` with compiler options, for arguments of one shape; but on such copies."""
    made: list[Any] = []

    def call(*arguments: Any) -> Any:
        if not made:
            program, shapes = jax.make_jaxpr(lambda *a: function(*a), return_shape=True)(*arguments)
            run = jaxpr_as_fun(ClosedJaxpr(program.jaxpr, copied(program.consts)))
            made.extend([jax.tree.structure(shapes), jax.jit(run, compiler_options=options)])
        return jax.tree.unflatten(made[0], made[1](*jax.tree.leaves(arguments)))

    return call


def _narrow(constants: Iterable[Any]) -> Iterable[np.ndarray]:
    return (a for a in constants if isinstance(a, np.ndarray) and a.ndim and a.dtype == np.float32)
