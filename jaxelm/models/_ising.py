"""Ising models and spin glasses."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from jaxelm.models._checks import numbers, refuse
from jaxelm.problem import Incremental, Problem
from jaxelm.spaces import Spins

Data = dict[str, Any]
Kept = tuple[Array, Array]
"""The field on each spin from all else, and the energy."""

_MANY, _SPARSE = 256, 16
"""Couplings are kept as lists of neighbours from so many spins on, if the spins outnumber the
longest list so many times. With fewer, the whole matrix is as quick."""
_UNEVEN = 1e-9
"""As a share of the largest coupling: how far mirror entries may differ."""


def ising(couplings: ArrayLike, field: ArrayLike | None = None) -> Problem:
    """The energy `-s' J s / 2 - h' s` of spins that are -1 or +1.

    Without a field, `s` and `-s` are two minima with a barrier between them.

    Args:
        couplings: the symmetric matrix `J`, dense or from `scipy.sparse`. Its diagonal only shifts
            the energy. If each of many spins has few neighbours, only those are kept and used.
        field: `h`, one number or one per spin.
    """
    matrix, field = _checked(couplings), numbers(0 if field is None else field, "field")
    count = matrix.shape[0]
    if field.shape not in ((), (count,)):
        raise ValueError(f"field must be one number or {count}, got shape {field.shape}.")
    data = {"field": field + np.zeros(count), **_stored(matrix)}
    incremental = Incremental(_begin, _update, _kept_energy, _kept_changes)
    return Problem(_energy, Spins(count), data, changes=_changes, incremental=incremental)


def _checked(couplings: Any) -> Any:
    """As a symmetric sparse matrix."""
    from scipy import sparse  # Slow to import.

    table = couplings if sparse.issparse(couplings) else numbers(couplings, "couplings")
    if table.ndim != 2 or table.shape[0] != table.shape[1] or not table.shape[0]:
        raise ValueError(f"couplings must be a square matrix, got shape {table.shape}.")
    matrix = sparse.csr_array(table, dtype=float)
    numbers(matrix.data, "couplings.data")
    uneven = abs(matrix - matrix.T) > _UNEVEN * abs(matrix).max()
    remedy = "Its mirror differs: use (J + J.T) / 2."
    refuse(uneven, matrix, "couplings", "must be symmetric", remedy)
    return sparse.csr_array((matrix + matrix.T) / 2)


def _stored(matrix: Any) -> Data:
    """The matrix itself; or for each spin its neighbours and their couplings, padded with zeros."""
    count, degrees = matrix.shape[0], np.diff(matrix.indptr)
    width = max(degrees.max(), 1)
    if count < max(_MANY, _SPARSE * width):
        return {"couplings": matrix.toarray()}
    used = np.arange(width) < degrees[:, None]
    neighbours, strengths = np.zeros(used.shape, np.int32), np.zeros(used.shape)
    neighbours[used] = matrix.indices
    strengths[used] = matrix.data
    return {"neighbours": neighbours, "strengths": strengths, "diagonal": matrix.diagonal()}


def _coupled(spins: Array, data: Data) -> Array:
    """The product `J s`."""
    if "couplings" in data:
        return spins @ data["couplings"]
    return jnp.sum(data["strengths"] * jnp.asarray(spins)[data["neighbours"]], axis=1)


def _diagonal(data: Data) -> Array:
    return data["couplings"].diagonal() if "couplings" in data else data["diagonal"]


def _energy(spins: Array, data: Data) -> Array:
    return _begin(spins, data)[1]


def _changes(spins: Array, data: Data) -> Array:
    return _kept_changes(spins, _begin(spins, data), data)


def _begin(spins: Array, data: Data) -> Kept:
    coupled = _coupled(spins, data)
    energy = -(spins * (coupled / 2 + data["field"])).sum()
    return coupled + data["field"] - spins * _diagonal(data), energy


def _update(kept: Kept, site: Array, old: Array, new: Array, data: Data) -> Kept:
    fields, energy = kept
    step = new - old
    energy -= step * fields[site]
    if "couplings" in data:
        others = jnp.arange(len(fields), dtype=site.dtype) != site
        return fields + jnp.where(others, step * data["couplings"][site], 0), energy
    neighbours = data["neighbours"][site]
    return fields.at[neighbours].add(step * data["strengths"][site] * (neighbours != site)), energy


def _kept_energy(spins: Array, kept: Kept, data: Data) -> Array:
    return kept[1]


def _kept_changes(spins: Array, kept: Kept, data: Data) -> Array:
    return 2 * spins * kept[0]
