"""Conjugate gradients for a reversible chain that is too densely linked to eliminate.

The unknowns belong to nested groups of strongly linked nodes, and a node's value is the sum over
its groups. What a whole group shares then never enters a difference across a link inside it. That
is where plain iterations lose all their digits on a stiff network.
"""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph, linalg

_SETTLED = 1e-12
"""The imbalance of a group, as a share of its own terms, that is accepted."""
_SHIFT = 1e-12
"""Of the scaled diagonal. Nested groups are redundant, so the matrix itself is singular."""
_GAIN, _STEPS = 1e-9, 2000
"""By which one pass shrinks the residual, and its most steps."""
_PASSES = 40


def solve(links: Any, exits: np.ndarray, loads: np.ndarray, size: float) -> np.ndarray:
    """As `_elimination.solve`. Passes go on until the weakest groups are balanced too."""
    pairs, leaving = sparse.triu(links, format="coo"), np.flatnonzero(exits)
    outside = len(exits)
    a = np.append(pairs.row, leaving)
    b = np.append(pairs.col, np.full(len(leaving), outside))
    strength = np.append(pairs.data, exits[leaving])
    levels = _groups(a, b, strength, outside)
    members = sparse.hstack(levels, format="csr")
    crossing = members[a] - members[b]
    scale = (abs(crossing).T @ strength) ** -0.5
    crossing = sparse.diags_array(np.sqrt(strength)) @ crossing @ sparse.diags_array(scale)
    back, sizes = crossing.T.tocsr(), abs(crossing)
    wanted = scale * (members.T @ np.append(loads, 0))
    matrix = linalg.LinearOperator(
        (len(scale),) * 2, lambda v: back @ (crossing @ v) + _SHIFT * v, dtype=float
    )
    heirs, inheritance = _heirs(levels, scale)
    z = np.zeros(len(scale))
    for _ in range(_PASSES):
        residual = wanted - back @ (crossing @ z)
        terms = wanted + sizes.T @ (sizes @ np.abs(z)) + size / scale
        residual[heirs] = 0
        unit = np.abs(residual[np.abs(residual) > _SETTLED * terms]).max(initial=0)
        if not unit:
            return (members @ (scale * z))[:outside]
        # The rounding of the largest terms would hide what is left among the small ones.
        residual = np.where(np.abs(residual) > unit, 0, residual / unit) / scale
        for _ in levels:
            residual[heirs] = inheritance @ residual
        z += unit * linalg.cg(matrix, scale * residual, rtol=_GAIN, maxiter=_STEPS)[0]
    raise ValueError(
        "This network is too large, too densely linked and too stiff to be solved accurately. "
        "Raise the temperature, or use a part of the database."
    )


def _groups(a: np.ndarray, b: np.ndarray, strength: np.ndarray, outside: int) -> list[Any]:
    """For each level: by node and group, whether it is a member. Every group joins the one across
    its strongest link, as in Boruvka's algorithm. A group that holds the outside is left out."""
    strongest_first = np.argsort(-strength, kind="stable")
    ends = np.column_stack([a, b])[strongest_first]
    group, count, levels = np.arange(outside + 1), outside + 1, []
    while len(ends):
        level = sparse.csr_array((np.ones(len(group)), (np.arange(len(group)), group)))
        levels.append(level[:, np.arange(count) != group[outside]])
        choosers, first = np.unique(ends, return_index=True)
        chosen = ends[first[choosers != group[outside]] // 2]
        graph = sparse.coo_array((np.ones(len(chosen)), chosen.T), shape=(count, count))
        count, joined = csgraph.connected_components(graph, directed=False)
        group, ends = joined[group], joined[ends]
        ends = ends[ends[:, 0] != ends[:, 1]]
    return levels


def _heirs(levels: list[Any], scale: np.ndarray) -> tuple[np.ndarray, Any]:
    """Each group's most strongly linked part; and the rows that give that part's imbalance as the
    group's, less that of the other parts. Taken so, imbalances never contradict each other."""
    starts = np.cumsum([0] + [level.shape[1] for level in levels])
    parent = np.full(len(scale), -1)
    for k in range(1, len(levels)):
        above, below = (levels[k].T @ levels[k - 1]).nonzero()
        parent[starts[k - 1] + below] = starts[k] + above
    parts = np.flatnonzero(parent >= 0)
    parts = parts[np.argsort(scale[parts], kind="stable")]
    heirs = parts[np.unique(parent[parts], return_index=True)[1]]
    others = np.setdiff1d(parts, heirs)
    within = sparse.csr_array((np.ones(len(others)), (parent[others], others)), (len(scale),) * 2)
    return heirs, (sparse.eye_array(len(scale), format="csr") - within)[parent[heirs]]
