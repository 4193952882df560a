"""Tell discrete minima from shelves, by searching the level ground around a state.

A connected flat bottom is one minimum, and the state with the least hash stands for it. A shelf
belongs to the basin below its lowest exit.
"""

from typing import NamedTuple

import numpy as np

from jaxelm.engine import states
from jaxelm.engine.budget import Budget
from jaxelm.engine.descents import descend, trajectories
from jaxelm.engine.device import Device, concatenate, take
from jaxelm.engine.stationary import FAILED, Minima
from jaxelm.kernels.descent import Rule
from jaxelm.kernels.neighbours import steepest
from jaxelm.landscape._network import FLAT, STRICT

SAME = 1e-9
"""Fingerprints this close are of one state."""
_SHELVES = 200


class _Ground(NamedTuple):
    """The states met so far."""

    owner: np.ndarray
    x: np.ndarray
    parent: np.ndarray
    key: np.ndarray


def polish(device: Device, rule: Rule, x: np.ndarray, budget: Budget) -> Minima:
    """The minimum below each state. One on ground too wide to search is FLAT."""
    x, shape, live = x.copy(), np.full(len(x), FAILED), np.arange(len(x))
    for _ in range(_SHELVES):
        x[live], shape[live] = _search(device, rule, x[live])[2:]
        live = live[shape[live] == FAILED]
        if not len(live) or budget.spent:
            break
        x[live] = descend(device, rule, x[live]).x
    energy = device.evaluate(x)
    return Minima(
        x, np.where(np.isfinite(energy), shape, FAILED), np.full(len(x), SAME), energy, None
    )


def way_down(device: Device, rule: Rule, x: np.ndarray) -> np.ndarray:
    """The states that lead from one state to its minimum."""
    way = trajectories(device, rule, x[None])[0]
    for _ in range(_SHELVES):
        ground, (row,), beyond, (shape,) = _search(device, rule, way[-1:])
        trail: list[int] = []
        while row >= 0:
            trail, row = [row, *trail], ground.parent[row]
        way = np.concatenate([way, ground.x[trail]])
        if shape != FAILED:
            break
        way = np.concatenate([way, trajectories(device, rule, beyond)[0]])
    return way


def _search(
    device: Device, rule: Rule, x: np.ndarray
) -> tuple[_Ground, np.ndarray, np.ndarray, np.ndarray]:
    """Search outwards from each state, all at once.

    Returns what was met, the row to go to, the state to go on from, and the shape of the
    minimum, which is FAILED for a shelf.
    """
    count, widest = len(x), int(np.clip(2**24 // device.cost, 8, 4096))
    layer = ground = _Ground(np.arange(count), x, np.full(count, -1), states.hashes(x))
    too_wide, exits, drops = np.zeros(count, bool), [], []
    while len(layer.x):
        values = states.changes(device, layer.x)[1]
        move, lower = steepest(values, rule.tolerance)
        exits.append(move)
        drops.append(
            np.where(lower, np.round(values.min(axis=1) / (1000 * rule.tolerance)), np.inf)
        )
        level = np.abs(values) <= 2 * rule.tolerance
        crowd = np.bincount(ground.owner, minlength=count)
        too_wide |= (crowd > widest) | (
            np.bincount(layer.owner, level.sum(axis=1), count) > 16 * widest
        )
        rows, move = np.nonzero(level & ~too_wide[layer.owner, None])
        reached = states.moved(device, layer.x[rows], move)
        first = len(ground.x) - len(layer.x)
        layer = _Ground(layer.owner[rows], reached, first + rows, states.hashes(reached))
        tags = [part.key + part.owner.astype(np.uint64) for part in (layer, ground)]
        distinct, rows = np.unique(tags[0], return_index=True)
        layer = take(layer, rows[~np.isin(distinct, tags[1])])
        ground = concatenate([ground, layer])

    drop = np.concatenate(drops)
    order = np.lexsort((ground.key, drop, ground.owner))
    goal = order[np.searchsorted(ground.owner[order], np.arange(count))]
    shelf = np.isfinite(drop[goal])
    beyond = states.moved(device, ground.x[goal], np.concatenate(exits)[goal])
    shape = np.where(shelf, FAILED, np.where(too_wide, FLAT, STRICT))
    return ground, goal, np.where(shelf[:, None], beyond, ground.x[goal]), shape
