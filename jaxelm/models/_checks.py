"""Checks that the models make on their input."""

from typing import Any

import numpy as np

from jaxelm.arguments import check_plain_numbers


def numbers(values: Any, name: str) -> np.ndarray:
    """A float64 copy of an array that must be finite."""
    check_plain_numbers(values, name)
    try:
        frame = hasattr(values, "isna")  # pandas has a missing value of its own.
        array = np.array(values.to_numpy(float, na_value=np.nan) if frame else values, dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"{name} must be an array of numbers ({error}). Drop text columns."
        ) from None
    refuse(~np.isfinite(array), array, name, "must be finite", "Drop or fill NaN and infinities.")
    return array


def refuse(wrong: np.ndarray, array: np.ndarray, name: str, rule: str, remedy: str) -> None:
    """Raise an error that names the first wrong entry, if there is one."""
    if wrong.sum():
        place = np.unravel_index(wrong.argmax(), wrong.shape)
        raise ValueError(
            f"{name} {rule}, but {name}{list(map(int, place))} is {array[place]:g}. {remedy}"
        )
