"""Tell discrete minima from shelves, by searching the level ground around a state.

A connected flat bottom is one minimum, and the state with the least hash stands for it. Under a
symmetry the hash is that of a state's reference image, so that all images of the bottom agree. A
shelf belongs to the basin below the lowest of its nearest exits, so that few states need be seen.
Equal exits go by their `lot`, which treats a state and its mirror image alike.
Wide ground is first crossed by a walk, since it may hold dozens of shelves in a row.
"""

from typing import NamedTuple

import numpy as np

from jaxelm.engine.local import states
from jaxelm.engine.local.interface import FAILED, Known, Local, Polished
from jaxelm.engine.runtime.rows import concatenate, hashes, take, unseen
from jaxelm.kernels import positions
from jaxelm.landscape.internal import FLAT, STRICT

SAME = 1e-9
"""Fingerprints this close are of one state."""
_SHELVES = 200
"""The most shelves on the way to a minimum."""
_SEARCH_COST = 2**24
"""Array elements that the search around one state may compute."""
_WIDEST = (8, 4096)
"""Limits on the states in that search."""
_NARROW = 64
"""The states of a first search, beyond which ground is wide."""
_WALKS, _STRETCHES = 8, 2
"""Walks in a batch; and the stretches without a drop that end one."""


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


def polish(local: Local, x: np.ndarray, known: Known | None, hasty: bool) -> Polished:
    """The minimum below each state. One on ground too wide to search is FLAT. If `hasty`, wide
    ground is not entered."""
    x, shape, live = x.copy(), np.full(len(x), FAILED), np.arange(len(x))
    for _ in range(_SHELVES):
        found = _search(local, x[live], _NARROW)
        x[live], shape[live] = found.beyond, found.shape
        if len(wide := live[found.shape == FLAT]) and hasty:
            shape[wide], live = FAILED, np.setdiff1d(live, wide)
        elif len(wide):
            x[wide] = _settling(local, _wandered(local, x[wide])[0])[-1]
            new = wide[~known(x[wide], local.program.evaluate(x[wide]))] if known else wide
            if len(new):
                x[new], shape[new] = _search(local, x[new], _widest(local))[2:]
        if not len(live := live[shape[live] == FAILED]):
            break
        x[live] = local.descend(x[live]).x
    energy = local.program.evaluate(x)
    return Polished(x, energy, np.where(np.isfinite(energy), shape, FAILED), np.full(len(x), SAME))


def way_down(local: Local, x: np.ndarray) -> np.ndarray:
    """The states that lead from one state to its minimum."""
    way = local.descender.trajectories(local.rule, x[None])[0]
    for _ in range(_SHELVES):
        found = _search(local, way[-1:], _NARROW)
        if found.shape[0] == FLAT:
            moves = _wandered(local, way[-1:])[1][0]
            walk = states.waypoints(local.geometry, way[-1], moves[moves >= 0], 0)
            way = np.concatenate([way, walk])
            way = np.concatenate([way, *_settling(local, way[-1:])])
            found = _search(local, way[-1:], _widest(local))
        trail = [found.goal[0]]
        while (parent := found.ground.parent[trail[-1]]) >= 0:
            trail.append(parent)
        way = np.concatenate([way, found.ground.x[trail[::-1]]])
        if found.shape[0] != FAILED:
            break
        way = np.concatenate([way, local.descender.trajectories(local.rule, found.beyond)[0]])
    return way


def _widest(local: Local) -> int:
    return int(np.clip(_SEARCH_COST // local.program.hooks.cost, *_WIDEST))


def _wandered(local: Local, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where walks end that never climb, once they have stopped going down; and their moves."""
    program, x, live = local.program, x.copy(), np.arange(len(x))
    count = min(_widest(local), positions.WANDERED)
    shared, cost = (local.rule.tolerance, np.int32(count)), (count * program.look[0], count)
    energy, idle, stretches = program.evaluate(x), np.zeros(len(x), int), []
    while len(live):
        stretches.append(np.full((len(x), positions.WANDERED), -1))
        x[live], stretches[-1][live] = program.map(
            positions.wander, x[live], shared=shared, lanes=min(program.lanes, _WALKS), cost=cost
        )
        before, energy[live] = energy[live], program.evaluate(x[live])
        idle[live] = np.where(energy[live] < before - local.window, 0, idle[live] + 1)
        live = np.flatnonzero(idle < _STRETCHES)
    return x, np.hstack(stretches)


def _settling(local: Local, x: np.ndarray) -> list[np.ndarray]:
    """The states after each of the level moves that lower a fixed linear key, up to an exit.

    From all over a wide bottom these lead to a few states, by which it is then recognised.
    """
    lattice, tolerance = local.geometry.lattice, local.rule.tolerance
    weights, steps, live = lattice.sketch[lattice.sites, 0], [x], np.arange(len(x))
    while len(live):
        x, values = x.copy(), states.changes(local.program, x[live])[1]
        level = (np.abs(values) <= 2 * tolerance) & (values.min(axis=1) >= -2 * tolerance)[:, None]
        row, move = np.nonzero(level)
        old, keys = x[live[row, None], lattice.sites[move]], np.zeros(values.shape)
        keys[row, move] = np.sum(weights[move] * (lattice.written(old, move) - old), axis=1)
        live, move = take((live, keys.argmin(axis=1)), keys.min(axis=1) < 0)
        x[live] = states.moved(local.geometry, x[live], move)
        steps.append(x)
    return steps


def _tags(layer: _Ground) -> np.ndarray:
    """They tell apart the states of one search, and one state in different searches."""
    return layer.key + layer.owner.astype(np.uint64)


def _search(local: Local, x: np.ndarray, widest: int) -> _Found:
    """Search outwards from each state, all at once, through about so many states. On ground that is
    wider and shows no exit, a state stays put."""
    count = len(x)
    tolerance = local.rule.tolerance
    layer = _Ground(np.arange(count), x, np.full(count, -1), hashes(x))
    layers, sizes, seen = [layer], np.ones(count, int), np.sort(_tags(layer))
    too_wide = np.zeros(count, bool)
    searching = np.ones(count, bool)
    exits, drops, lots = [], [], []
    while len(layer.x):
        values = states.changes(local.program, layer.x)[1]
        best, level = values.min(axis=1), values <= 2 * tolerance
        lower = best < -2 * tolerance
        exits.append(np.zeros(len(best), int))
        lots.append(np.zeros(len(best), np.uint64))
        exits[-1][lower] = positions.steepest(values[lower], tolerance)[0]
        lots[-1][lower] = positions.lot(values[lower], tolerance)
        drops.append(np.where(lower, np.round(best / (1000 * tolerance)), np.inf))
        # Where moves commute, a state of the next layer is reached by one move for each layer, and
        # about as many lead back.
        ahead = np.bincount(layer.owner, level.sum(axis=1), count) / (2 * len(layers))
        growth = ahead / np.bincount(layer.owner, minlength=count).clip(1)
        too_wide |= sizes + ahead * growth.clip(1) > widest
        searching[layer.owner[lower]] = False
        searching &= ~too_wide
        rows, move = np.nonzero(level & searching[layer.owner, None])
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
    keys = np.where(np.isfinite(drop), np.concatenate(lots), keys * ~too_wide[ground.owner])
    order = np.lexsort((keys, drop, ground.owner))  # It is stable, and each start comes first.
    goal = order[np.searchsorted(ground.owner[order], np.arange(count))]
    shelf = np.isfinite(drop[goal])
    beyond = states.moved(local.geometry, ground.x[goal], np.concatenate(exits)[goal])
    shape = np.where(shelf, FAILED, np.where(too_wide, FLAT, STRICT))
    return _Found(ground, goal, np.where(shelf[:, None], beyond, ground.x[goal]), shape)
