"""Ising models and spin glasses, on spins or on bits."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from jaxelm.models._checks import numbers, refuse
from jaxelm.problem import Incremental, Problem
from jaxelm.spaces import Bits, Spins
from jaxelm.spaces.geometry import Geometry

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


def on_bits(space: Bits, matrix: Any, offset: float) -> Problem:
    """The energy `x' Q x + offset`, for any sparse `Q`."""
    pairs = (matrix + matrix.T).tocsr()
    pairs.setdiag(0)
    pairs.eliminate_zeros()
    data = {"field": -matrix.diagonal(), "offset": offset, **_stored(-pairs)}
    incremental = Incremental(_begin, _update, _kept_energy, _kept_bit_changes)

    def energy(bits: Any, data: Data) -> Array:
        return _energy(Geometry(space).ravel(bits) if isinstance(bits, dict) else bits, data)

    return Problem(energy, space, data, incremental=incremental)


def square(values: Any, name: str) -> Any:
    """A user's dense or sparse matrix, as a sparse one."""
    from scipy import sparse  # Slow to import.

    table = values if sparse.issparse(values) else numbers(values, name)
    if table.ndim != 2 or table.shape[0] != table.shape[1] or not table.shape[0]:
        raise ValueError(f"{name} must be a square matrix, got shape {table.shape}.")
    matrix = sparse.csr_array(table, dtype=float)
    numbers(matrix.data, f"{name}.data")
    return matrix


def _checked(couplings: Any) -> Any:
    """As a symmetric sparse matrix."""
    matrix = square(couplings, "couplings")
    uneven = abs(matrix - matrix.T) > _UNEVEN * abs(matrix).max()
    remedy = "Its mirror differs: use (J + J.T) / 2."
    refuse(uneven, matrix, "couplings", "must be symmetric", remedy)
    return ((matrix + matrix.T) / 2).tocsr()


def _stored(matrix: Any) -> Data:
    """The matrix itself; or for each spin its neighbours and their couplings, padded with zeros.

    A few hubs would make every list long, so they keep their rows whole.
    """
    count, degrees = matrix.shape[0], np.diff(matrix.indptr)
    falling = np.sort(degrees)[::-1]
    width = max(falling[np.argmin(falling + np.arange(count))], 1)
    hubs = np.flatnonzero(degrees > width)
    if count < max(_MANY, _SPARSE * (width + len(hubs))):
        return {"couplings": matrix.toarray()}
    used = np.arange(width) < (degrees * (degrees <= width))[:, None]
    listed = np.repeat(degrees <= width, degrees)
    neighbours, strengths = np.zeros(used.shape, np.int32), np.zeros(used.shape)
    neighbours[used], strengths[used] = matrix.indices[listed], matrix.data[listed]
    data = {"neighbours": neighbours, "strengths": strengths, "diagonal": matrix.diagonal()}
    if len(hubs):
        data["hub"] = np.where(degrees > width, np.cumsum(degrees > width), 0).astype(np.int32)
        data["rows"] = np.vstack([np.zeros(count), matrix[hubs].toarray()])
    return data


def _coupled(spins: Array, data: Data) -> Array:
    """The product `J s`."""
    if "couplings" in data:
        return spins @ data["couplings"]
    listed = jnp.sum(data["strengths"] * jnp.asarray(spins)[data["neighbours"]], axis=1)
    return listed + (data["rows"] @ spins)[data["hub"]] if "hub" in data else listed


def _diagonal(data: Data) -> Array:
    return data["couplings"].diagonal() if "couplings" in data else data["diagonal"]


def _energy(spins: Array, data: Data) -> Array:
    return _begin(spins, data)[1]


def _changes(spins: Array, data: Data) -> Array:
    return _kept_changes(spins, _begin(spins, data), data)


def _begin(spins: Array, data: Data) -> Kept:
    coupled = _coupled(spins, data)
    energy = data.get("offset", 0) - (spins * (coupled / 2 + data["field"])).sum()
    return coupled + data["field"] - spins * _diagonal(data), energy


def _update(kept: Kept, site: Array, old: Array, new: Array, data: Data) -> Kept:
    fields, energy = kept
    step = new - old
    energy -= step * fields[site]
    others = jnp.arange(len(fields), dtype=site.dtype) != site
    if "couplings" in data:
        return fields + jnp.where(others, step * data["couplings"][site], 0), energy
    if "hub" in data:
        fields += jnp.where(others, step * data["rows"][data["hub"][site]], 0)
    neighbours = data["neighbours"][site]
    return fields.at[neighbours].add(step * data["strengths"][site] * (neighbours != site)), energy


def _kept_energy(spins: Array, kept: Kept, data: Data) -> Array:
    return kept[1]


def _kept_changes(spins: Array, kept: Kept, data: Data) -> Array:
    return 2 * spins * kept[0]


def _kept_bit_changes(bits: Array, kept: Kept, data: Data) -> Array:
    return (2 * bits - 1) * kept[0]
