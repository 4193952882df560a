"""Ising models and spin glasses."""

from typing import Any

import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from jaxelm.models._checks import numbers, refuse
from jaxelm.problem import Problem
from jaxelm.spaces import Spins


def ising(couplings: ArrayLike, field: ArrayLike | None = None) -> Problem:
    """The energy `-s' J s / 2 - h' s` of spins that are -1 or +1.

    Without a field, `s` and `-s` are two minima with a barrier between them.

    Args:
        couplings: the symmetric matrix `J`. Its diagonal only shifts the energy.
        field: `h`, one number or one per spin.
    """
    matrix, field = numbers(couplings, "couplings"), numbers(0 if field is None else field, "field")
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or not matrix.size:
        raise ValueError(f"couplings must be a square matrix, got shape {matrix.shape}.")
    uneven = np.abs(matrix - matrix.T) > 1e-9 * np.abs(matrix).max()
    refuse(
        uneven, matrix, "couplings", "must be symmetric", "Its mirror differs: use (J + J.T) / 2."
    )
    if field.shape not in ((), matrix.shape[:1]):
        raise ValueError(f"field must be one number or {len(matrix)}, got shape {field.shape}.")
    data = {"couplings": (matrix + matrix.T) / 2, "field": field + np.zeros(len(matrix))}
    return Problem(_energy, Spins(len(matrix)), data, changes=_changes)


def _energy(spins: Array, data: dict[str, Any]) -> Array:
    return -(spins * (spins @ data["couplings"] / 2 + data["field"])).sum()


def _changes(spins: Array, data: dict[str, Any]) -> Array:
    return 2 * (spins * (spins @ data["couplings"] + data["field"]) - data["couplings"].diagonal())
