"""Checks of the arguments that many functions share."""

import operator
from typing import Any

import numpy as np


def whole_number(value: Any, name: str, least: int = 1) -> int:
    """An argument that counts something."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be a whole number, got {value!r}.") from None
    if number < least:
        raise ValueError(f"{name} must be at least {least}, got {number}.")
    return number


def batch_shape(shape: int | tuple[int, ...]) -> tuple[int, ...]:
    """The `shape` argument of a space, as a tuple."""
    sizes = shape if isinstance(shape, tuple | list) else (shape,)
    return tuple(whole_number(size, "each entry of shape") for size in sizes)


def check_plain_numbers(values: Any, name: str) -> None:
    """Refuse dates and durations, which NumPy would turn into counts of nanoseconds; and masked
    entries, whose mask it would drop."""
    if np.ma.isMaskedArray(values) and np.ma.is_masked(values):
        raise ValueError(
            f"{name} has masked entries, and JAX knows no masks. Leave them out, as with "
            "`compressed()`, or give `filled(0)` and the mask as two arrays."
        )
    frame = hasattr(values, "isna") and values.ndim == 2
    types = values.dtypes.items() if frame else [(None, values)]
    for column, dtype in types:
        if getattr(getattr(dtype, "dtype", dtype), "kind", "") in ("m", "M"):
            where = "" if column is None else f" in its column {column!r}"
            raise ValueError(
                f"{name} holds dates or durations{where}. Drop them, or turn them into numbers in "
                "a unit of your choice, such as days."
            )


def check_max_time(max_time: float | None) -> None:
    """Refuse a budget of time that is none."""
    if max_time is not None and not max_time > 0:
        raise ValueError(f"max_time must be a positive number of seconds, got {max_time}.")


def checked_temperature(temperature: float) -> float:
    """A temperature from the user."""
    if not temperature > 0:
        raise ValueError(f"temperature must be positive, got {temperature}.")
    return float(temperature)
