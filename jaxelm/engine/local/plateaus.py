"""Tell discrete minima from shelves, by searching the level ground around a state.

A connected flat bottom is one minimum, and the state with the least hash stands for it. Under a
symmetry the hash is that of a state's reference image, so that all images of the bottom agree. A
shelf belongs to the basin below the lowest of its nearest exits, so that few states need be seen.
Of equal exits, the one that the earliest moves reach counts, which treats a state and its mirror
image alike.
"""

from typing import NamedTuple

import numpy as np

from jaxelm.engine.local import states
from jaxelm.engine.local.interface import FAILED, Local, Polished
from jaxelm.engine.runtime.rows import concatenate, hashes, take, unseen
from jaxelm.kernels.positions import steepest
from jaxelm.landscape.internal import FLAT, STRICT

SAME = 1e-9
"""Fingerprints this close are of one state."""
_SHELVES = 200
"""The most shelves on the way to a minimum."""
_SEARCH_COST = 2**24
"""Array elements that the search around one state may compute."""
_WIDEST = (8, 4096)
"""Limits on the states in that search."""
_MOVES_PER_STATE = 16
"""A layer with more level moves than this for each of those states is not followed."""
_BEAM = 8
"""On ground that is too wide, so many states of each layer go on, through as many states again."""


class _Ground(NamedTuple):
    """The states met so far."""

    owner: np.ndarray
    x: np.ndarray
    parent: np.ndarray
    key: np.ndarray


class _Found(NamedTuple):
    ground: _Ground
    goal: np.ndarray
    """The row of the ground to go to."""
    beyond: np.ndarray
    """The state to go on from."""
    shape: np.ndarray
    """Of the minimum, and FAILED for a shelf."""


def polish(local: Local, x: np.ndarray) -> Polished:
    """The minimum below each state. One on ground too wide to search is FLAT."""
    x = x.copy()
    shape = np.full(len(x), FAILED)
    live = np.arange(len(x))
    for _ in range(_SHELVES):
        found = _search(local, x[live])
        x[live] = found.beyond
        shape[live] = found.shape
        live = live[found.shape == FAILED]
        if not len(live):
            break
        x[live] = local.descend(x[live]).x
    energy = local.program.evaluate(x)
    return Polished(x, energy, np.where(np.isfinite(energy), shape, FAILED), np.full(len(x), SAME))


def way_down(local: Local, x: np.ndarray) -> np.ndarray:
    """The states that lead from one state to its minimum."""
    way = local.descender.trajectories(local.rule, x[None])[0]
    for _ in range(_SHELVES):
        found = _search(local, way[-1:])
        trail = [found.goal[0]]
        while (parent := found.ground.parent[trail[-1]]) >= 0:
            trail.append(parent)
        way = np.concatenate([way, found.ground.x[trail[::-1]]])
        if found.shape[0] != FAILED:
            break
        way = np.concatenate([way, local.descender.trajectories(local.rule, found.beyond)[0]])
    return way


def _thinned(
    layer: _Ground, rows: np.ndarray, move: np.ndarray, too_wide: np.ndarray
) -> np.ndarray:
    """Which of some moves to make: all or, on ground that is too wide, a few by their hashes."""
    owner = layer.owner[rows]
    if not too_wide[owner].any():
        return np.arange(len(rows))
    order = np.lexsort((hashes(np.column_stack([layer.key[rows], move.astype(np.uint64)])), owner))
    rank = np.arange(len(order)) - np.searchsorted(owner[order], owner[order])
    return order[~too_wide[owner[order]] | (rank < _BEAM)]


def _tags(layer: _Ground) -> np.ndarray:
    """They tell apart the states of one search, and one state in different searches."""
    return layer.key + layer.owner.astype(np.uint64)


def _search(local: Local, x: np.ndarray) -> _Found:
    """Search outwards from each state, all at once."""
    count = len(x)
    tolerance = local.rule.tolerance
    widest = int(np.clip(_SEARCH_COST // local.program.hooks.cost, *_WIDEST))
    layer = _Ground(np.arange(count), x, np.full(count, -1), hashes(x))
    layers, sizes, seen = [layer], np.ones(count, int), np.sort(_tags(layer))
    too_wide = np.zeros(count, bool)
    searching = np.ones(count, bool)
    exits, drops = [], []
    while len(layer.x):
        values = states.changes(local.program, layer.x)[1]
        move, lower = steepest(values, tolerance)
        exits.append(move)
        drops.append(np.where(lower, np.round(values.min(axis=1) / (1000 * tolerance)), np.inf))
        level = np.abs(values) <= 2 * tolerance
        too_wide |= sizes > widest
        too_wide |= np.bincount(layer.owner, level.sum(axis=1), count) > _MOVES_PER_STATE * widest
        searching[layer.owner[lower]] = False
        searching &= ~too_wide | (sizes < 2 * widest)
        rows, move = np.nonzero(level & searching[layer.owner, None])
        rows, move = take((rows, move), _thinned(layer, rows, move, too_wide))
        reached = states.moved(local.geometry, layer.x[rows], move)
        first = len(seen) - len(layer.x)
        layer = _Ground(layer.owner[rows], reached, first + rows, hashes(reached))
        new, seen = unseen(seen, _tags(layer))
        layer = take(layer, new)
        layers.append(layer)
        sizes += np.bincount(layer.owner, minlength=count)

    ground = concatenate(layers)
    drop = np.concatenate(drops)
    keys = ground.key.copy()
    if local.program.hooks.symmetry is not None:
        shared = np.flatnonzero(sizes[ground.owner] > 1)
        if len(shared):
            keys[shared] = hashes(local.program.align(ground.x[shared], local.program.reference))
    # The sort is stable, and the ground is in the order of the moves that reach it.
    order = np.lexsort((keys * np.isinf(drop), drop, ground.owner))
    goal = order[np.searchsorted(ground.owner[order], np.arange(count))]
    shelf = np.isfinite(drop[goal])
    beyond = states.moved(local.geometry, ground.x[goal], np.concatenate(exits)[goal])
    shape = np.where(shelf, FAILED, np.where(too_wide, FLAT, STRICT))
    return _Found(ground, goal, np.where(shelf[:, None], beyond, ground.x[goal]), shape)
