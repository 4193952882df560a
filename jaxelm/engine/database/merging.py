"""Unite minima that are one, though their features differ."""

import numpy as np

from jaxelm.engine.database.guesses import pair_keys
from jaxelm.engine.database.identity import in_windows
from jaxelm.engine.database.nodes import Nodes
from jaxelm.engine.local import Local
from jaxelm.engine.local.lines import segment_tops
from jaxelm.engine.local.polishing import RADII
from jaxelm.engine.runtime.rows import chunks
from jaxelm.landscape.internal import FLAT, POOL, STRICT

_NEXT_IN_ENERGY = 8
"""Minima that each is compared with, for being its image or its twin."""
_ROUNDS = 8
_DISTANCES = 2**20
"""That are held at once."""
_MEMBERS, _NEAREST = 256, 3
"""Of a set of united nodes: the members that look for others, and how many of those are tried."""


def unite_images(local: Local, nodes: Nodes, start: int) -> None:
    """Equivalent minima can differ in fingerprint when two images tie, so compare directly.

    Nodes from `start` on are new.
    """
    if local.program.hooks.symmetry is None:
        return
    pairs = _level_pairs(local, nodes, start)
    if len(pairs):
        a, b = pairs.T
        for first, second in pairs[
            local.program.distance(nodes.x[a], nodes.x[b]) <= nodes.radius[a]
        ]:
            nodes.unite(first, second, local.rule)


def unite_twins(local: Local, nodes: Nodes, start: int) -> None:
    """Merge strict minima of one energy that lie close, with no climb between them.

    In a long narrow well, rounding leaves polished points further apart along it than its radius,
    which the narrow direction limits. Nodes from `start` on are new.
    """
    if local.geometry.discrete:
        return
    pairs = _level_pairs(local, nodes, start)
    apart = np.linalg.norm(np.subtract(*nodes.features[pairs.T]), axis=1)
    close = apart < max(RADII) * local.rule.zoom
    pairs = pairs[close & (nodes.shape[pairs] == STRICT).all(axis=1)]
    if len(pairs):
        a, b = nodes.x[pairs.T]
        tops = segment_tops(local, a, local.program.align(b, a))[0]
        floor = nodes.energy[pairs].min(axis=1)
        for first, second in pairs[tops <= floor + local.window_at(floor)]:
            nodes.unite(first, second, local.rule)


def unite_level_ground(local: Local, nodes: Nodes, tried: np.ndarray, limit: int) -> np.ndarray:
    """Merge each flat or sharp minimum into any neighbour that it reaches without climbing.

    Only the lowest `limit` look. Returns the keys of all the pairs that have been tried.
    """
    heights = in_windows(local.rule, nodes.energy)
    for _ in range(_ROUNDS):
        # A shelf that drains into a flat bottom must not lead that bottom on to another.
        at_bottom = heights <= heights[nodes.root] + 1
        loose = np.flatnonzero((nodes.shape[nodes.root] != STRICT) & at_bottom)
        if not len(loose):
            break
        pairs = _neighbours_below(local, nodes, loose[np.argsort(nodes.energy[loose])[:limit]])
        pairs = pairs[~np.isin(pair_keys(pairs), tried)]
        if not len(pairs):
            break
        tried = np.union1d(tried, pair_keys(pairs))
        a, b = pairs.T
        others = local.program.align(nodes.x[b], nodes.x[a])
        level = local.no_climb(nodes.x[a], others, nodes.energy[a])
        for first, second in pairs[level]:
            root = nodes.root[first]
            if nodes.shape[root] != STRICT and heights[first] <= heights[root] + 1:
                nodes.unite(first, second, local.rule)
        if not level.any():
            break
    return tried


def unite_over(local: Local, nodes: Nodes, pairs: np.ndarray, heights: np.ndarray) -> Nodes:
    """Merge each flat or sharp minimum into any other to which an edge leads without climbing."""
    united = nodes._replace(
        root=nodes.root.copy(), found_at=nodes.found_at.copy(), sighted=nodes.sighted.copy()
    )
    loose = nodes.shape != STRICT
    tops = np.where(loose, nodes.energy + local.window_at(nodes.energy), -np.inf)
    for row in np.flatnonzero(heights <= tops[nodes.root[pairs]].max(axis=1)):
        a, b = united.root[pairs[row]]
        if heights[row] <= max(tops[a], tops[b]):
            united.unite(a, b, local.rule)
    return nodes if np.array_equal(united.root, nodes.root) else united


def nearest_on_level_ground(
    local: Local, nodes: Nodes, features: np.ndarray, energy: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each end, the nearest FLAT node at its energy, or POOL; and the distance to it."""
    nearest = np.full(len(energy), POOL)
    gaps = np.full(len(energy), np.inf)
    flat = np.flatnonzero(nodes.shape == FLAT)
    if not len(flat):
        return nearest, gaps
    from scipy.spatial.distance import cdist  # Slow to import.

    known, heights = (in_windows(local.rule, values) for values in (nodes.energy[flat], energy))
    for rows in chunks(len(energy), _DISTANCES // len(flat) + 1):
        apart = cdist(features[rows], nodes.features[flat])
        apart[np.abs(heights[rows, None] - known) > 1] = np.inf
        gaps[rows] = apart.min(axis=1)
        nearest[rows] = np.where(np.isfinite(gaps[rows]), flat[apart.argmin(axis=1)], POOL)
    return nearest, gaps


def _level_pairs(local: Local, nodes: Nodes, start: int) -> np.ndarray:
    """Nodes that are next in energy and count as equal in it, of which one at least is new."""
    order = np.argsort(nodes.energy, kind="stable")
    gaps = range(1, _NEXT_IN_ENERGY + 1)
    pairs = np.concatenate([np.column_stack([order[:-gap], order[gap:]]) for gap in gaps])
    level = np.ptp(in_windows(local.rule, nodes.energy)[pairs], axis=1) <= 1
    return pairs[level & (pairs.max(axis=1) >= start)]


def _neighbours_below(local: Local, nodes: Nodes, loose: np.ndarray) -> np.ndarray:
    """For each set of united nodes, its closest approaches to other sets that are no higher."""
    from scipy.spatial.distance import cdist  # Slow to import.

    pairs = [np.zeros((0, 2), int)]
    for root in np.unique(nodes.root[loose]):
        local.program.budget.check()
        members = loose[nodes.root[loose] == root][-_MEMBERS:]
        rise = (nodes.energy - nodes.energy[root]) / local.window_at(nodes.energy[root])
        others = np.flatnonzero((nodes.root != root) & (rise <= 1))
        if len(others):
            gaps = cdist(nodes.features[members], nodes.features[others])
            # A long valley may run beside a lower one, whose points are all nearer than its own.
            order = np.argsort(gaps.min(axis=0))
            nearest = np.union1d(order[:_NEAREST], order[rise[others[order]] >= -1][:_NEAREST])
            pairs.append(np.column_stack([members[gaps.argmin(axis=0)[nearest]], others[nearest]]))
    return np.concatenate(pairs)
