"""The package computes in 64 bits, while its user's own calls of JAX mostly have 32."""

import contextlib
import contextvars
from collections.abc import Iterator

import jax

from jaxelm.engine.runtime.threads import serial_blas

_OUTSIDE: contextvars.ContextVar[bool] = contextvars.ContextVar("jax_enable_x64 outside")


@contextlib.contextmanager
def in_64_bits() -> Iterator[None]:
    """Turn on JAX's 64-bit mode in this thread, and remember the caller's own.

    All the engine's work is in such a block, so it also keeps BLAS serial.
    """
    token = _OUTSIDE.set(user_has_64_bits())
    try:
        with jax.enable_x64(True), serial_blas():
            yield
    finally:
        _OUTSIDE.reset(token)


def user_has_64_bits() -> bool:
    """Whether that mode is on in the user's own code."""
    return _OUTSIDE.get(bool(jax.enable_x64.value))
