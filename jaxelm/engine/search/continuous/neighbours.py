"""Pairs of minima that are worth trying for a saddle, whether or not a chain crossed."""

from typing import Any

import numpy as np

from jaxelm.engine.database.guesses import pair_keys
from jaxelm.engine.database.minima import Minima
from jaxelm.engine.local.lines import rough_tops
from jaxelm.engine.runtime.rows import chunks, take

_NEAR = 48
"""The nearest minima, among which each looks for its neighbours."""
_LOW = 16
"""The lowest minima. Each minimum considers them too, and they are all paired with each other."""
_FEW = 4
_GLANCE = 5
"""Points on the straight line to each candidate."""
_TIE = 1e-6
"""Squared distances that differ by less than this share count as equal."""
_ENTRIES = 2**14
"""Minima times coordinates, counted as at least 64, whose neighbours are sought at once."""


def neighbours(minima: Minima, ranked: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Pairs of nodes, each in order of discovery, for some of the `ranked` minima.

    A minimum is paired with its nearest few, its nearest lower one, its relative neighbours
    (those to which no third minimum is nearer from both sides), and the few to which the straight
    line is lowest. Where evaluations are dear, those are fewer.
    """
    program = minima.local.program
    x, features = take((minima.nodes.x, minima.nodes.features), ranked)
    tree = kd_tree(features)
    ranks = list(range(1, min(_NEAR, len(x)) + 1))
    lowest = np.arange(min(_LOW, len(x)))
    pairs = [np.zeros((0, 2), int)]
    for part in chunks(len(wanted), _ENTRIES // max(x.shape[1], 64)):
        rows = wanted[part]
        near = tree.query(features[rows], ranks)[1]
        near = np.sort(np.column_stack([near, np.tile(lowest, (len(rows), 1))]))
        other = (np.diff(near, axis=1, prepend=-1) != 0) & (near != rows[:, None])
        offsets = program.align(take(x, near), x[rows, None]) - x[rows, None]
        squares, chosen = _relative_neighbours(offsets / program.geometry.unit)

        tops = np.full(near.shape, np.inf)
        starts = take(x, rows[np.nonzero(other)[0]])
        tops[other] = rough_tops(program, starts, starts + offsets[other], _GLANCE)
        squares = np.where(other, squares, np.inf)
        few = _FEW // (1 + program.thrifty)
        chosen |= _least(squares, few) | _least(tops, few // (1 + program.thrifty))
        chosen |= _least(np.where(near < rows[:, None], squares, np.inf), 1)
        chosen |= (np.maximum(near, rows[:, None]) < _LOW) & (not program.thrifty)
        row, column = np.nonzero(chosen & other)
        pairs.append(np.column_stack([rows[row], near[row, column]]))
    nodes = np.sort(ranked[np.concatenate(pairs)], axis=1)
    return nodes[np.unique(pair_keys(nodes), return_index=True)[1]]


def kd_tree(points: np.ndarray) -> Any:
    """SciPy's, which is slow to import."""
    from scipy.spatial import cKDTree

    return cKDTree(points, balanced_tree=False)


def _relative_neighbours(offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each candidate's squared distance, and whether no other lies between."""
    squares = np.einsum("nij,nij->ni", offsets, offsets)
    # A third minimum is nearer from both sides if it is nearer, and lies well along the way.
    along = 2 * offsets @ np.ascontiguousarray(offsets.mT)
    along -= squares[:, None, :]
    between = along > _TIE * squares[:, :, None]
    between &= squares[:, None, :] < (1 - _TIE) * squares[:, :, None]
    return squares, ~between.any(axis=2)


def _least(values: np.ndarray, count: int) -> np.ndarray:
    """A mask of the `count` least finite values in each row."""
    mask = np.zeros(values.shape, bool)
    np.put_along_axis(mask, np.argsort(values, axis=1)[:, :count], True, axis=1)
    return mask & np.isfinite(values)
