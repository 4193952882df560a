"""The one test of whether two stationary points are the same.

They are if their energies lie within a window, and their features within the known one's radius.
"""

import functools
from typing import Any, NamedTuple

import numpy as np

from jaxelm.engine.local import Local, rules
from jaxelm.engine.runtime.rows import chunks, take
from jaxelm.kernels.descent import Rule
from jaxelm.landscape.internal import POOL
from jaxelm.spaces.geometry import Geometry

_SKETCH = 6
"""Dimensions of the random projection by which maps and rough points are compared."""
_CAST_WINDOW, _KEY_WINDOW = 1e-3, 1e-5
"""Zoomed: the distance that one window of energy counts as, in a cast and in a key."""
_ENTRIES = 2**22
"""Features of the pairs that are compared at once."""


class Marks(NamedTuple):
    """Of some points."""

    features: np.ndarray
    energy: np.ndarray
    radius: Any = 0.0


def in_windows(rule: Rule, energy: np.ndarray) -> np.ndarray:
    """Energies on a scale on which those that count as equal differ by less than 1."""
    return rule.compressed(energy) / rules.window(rule)


@functools.lru_cache(16)
def projection(width: int) -> np.ndarray:
    """A few orthonormal columns, in no particular direction."""
    return np.linalg.qr(np.random.default_rng(0).normal(size=(width, _SKETCH)))[0]


def sketch(features: np.ndarray) -> np.ndarray:
    """Features in a few dimensions. No distance grows."""
    return features @ projection(features.shape[1])


def signature(local: Local) -> dict[str, Any]:
    """What a map keeps of the descent, and numbers that other problems would not share."""
    program = local.program
    marks = [program.reference_energy, *sketch(program.fingerprint(program.reference[None]))[0]]
    kept: dict[str, Any] = {"window": local.window, "marks": [*map(float, marks)]}
    given = Geometry(program.problem.space)
    if given.unbounded or np.any(local.geometry.corners() != given.corners()):
        kept["region"] = local.geometry.corners().tolist()
    return rules.as_stored(local.rule) | kept


def cast(rule: Rule, features: np.ndarray, energy: np.ndarray) -> np.ndarray:
    """The sketch, with the energy."""
    return np.column_stack([sketch(features), in_windows(rule, energy) * _CAST_WINDOW * rule.zoom])


def match(rule: Rule, known: Marks, new: Marks, windows: float = 1) -> np.ndarray:
    """For each new point, the nearest known one that it is the same as, or POOL."""
    own, other, gaps = _same(rule, known, new, windows)
    order = np.lexsort((own, gaps))
    rows, first = np.unique(other[order], return_index=True)
    labels = np.full(len(new.energy), POOL)
    labels[rows] = own[order[first]]
    return labels


def firsts(rule: Rule, marks: Marks, windows: float = 1) -> np.ndarray:
    """For each of some points, the first that it is the same as."""
    own, other, _ = _same(rule, marks, marks, windows)
    rows = np.arange(len(marks.energy))
    first = rows.copy()
    np.minimum.at(first, other, own)
    return np.where(first[first] == first, first, rows)


def _same(rule: Rule, known: Marks, new: Marks, windows: float) -> tuple[np.ndarray, ...]:
    """All pairs, and their distances. Only those whose keys lie near each other are compared."""
    length, axis = _KEY_WINDOW * rule.zoom, projection(new.features.shape[1])[:, 0]
    ours, theirs = in_windows(rule, known.energy), in_windows(rule, new.energy)
    centres, keys = known.features @ axis + length * ours, new.features @ axis + length * theirs
    radius, order = np.broadcast_to(known.radius, len(centres)), np.argsort(keys)
    reach = radius + 2 * windows * length
    start, stop = np.searchsorted(keys[order], [centres - reach, centres + reach])
    own = np.repeat(np.arange(len(centres)), stop - start)
    other = order[np.arange(len(own)) + (stop - np.cumsum(stop - start))[own]]
    own, other = take((own, other), np.abs(ours[own] - theirs[other]) <= windows)
    gaps = np.empty(len(own))
    for rows in chunks(len(own), _ENTRIES // len(axis)):
        gaps[rows] = np.linalg.norm(known.features[own[rows]] - new.features[other[rows]], axis=1)
    return take((own, other, gaps), gaps <= radius[own])
