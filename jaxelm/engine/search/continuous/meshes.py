"""Ridge descent in a continuous space, on ever finer meshes (thesis section 4.2.4)."""

import numpy as np

from jaxelm.engine.database import Database
from jaxelm.engine.database.guesses import BOTH, Guesses
from jaxelm.engine.database.paths import Paths
from jaxelm.engine.local import lines
from jaxelm.engine.runtime.rows import take
from jaxelm.engine.search.continuous import saddles
from jaxelm.landscape.internal import POOL

_HALVINGS = 4
_CANDIDATES, _ROUNDS = 3, 6
"""On each mesh: the lowest neighbours that are tried in a round, and the rounds."""
_ONE_STEP = 1.01
"""Points this many steps of the mesh apart, at most, are neighbours."""
_LEAST_FALL = 1e-9


def descend_ridges(database: Database, ways: list[np.ndarray], directions: np.ndarray) -> None:
    """Add the edges that some polylines cross. `directions` are the steps of the first mesh.

    A pair of points is kept on the two sides of each ridge, and slid down as it narrows.
    """
    points = np.concatenate(ways)
    way = np.repeat(np.arange(len(ways)), [len(line) for line in ways])
    labels = database.minima.label(points)
    first = np.flatnonzero((way[1:] == way[:-1]) & (labels[1:] != labels[:-1]))
    rows = np.column_stack([first, first + 1])
    rows = rows[labels[rows].min(axis=1) != POOL]
    if not len(rows):
        return
    ends, pairs = take((points, labels), rows)
    for halving in range(_HALVINGS + 1):
        mesh = directions / 2**halving
        _narrow(database, ends, pairs, _ONE_STEP * np.abs(mesh).max())
        _slide(database, ends, pairs, mesh)
    tops = lines.segment_tops(database.local, ends[:, 0], ends[:, 1])[0]
    guesses = take(Guesses(pairs, ends, tops, np.full(len(tops), BOTH)), pairs.min(axis=1) != POOL)
    if len(guesses.top):
        database.edges.add(Paths.of(guesses.nodes, guesses.top, False, guesses.ends))
        saddles.follow(database, guesses)


def _narrow(database: Database, ends: np.ndarray, pairs: np.ndarray, width: float) -> None:
    """Bisect each pair of points until they lie within `width` in every coordinate."""
    while len(wide := np.flatnonzero(np.ptp(ends, axis=1).max(axis=1) > width)):
        middle = ends[wide].mean(axis=1)
        label = database.minima.label(middle)
        side = (label != pairs[wide, 0]).astype(int)
        ends[wide, side] = middle
        pairs[wide, side] = label


def _slide(database: Database, ends: np.ndarray, pairs: np.ndarray, mesh: np.ndarray) -> None:
    """Replace the higher point of each pair by the other's lowest neighbour in its basin."""
    program = database.local.program
    energy = program.evaluate(ends)
    live = np.arange(len(ends))
    for _ in range(_ROUNDS):
        high = np.argmax(energy[live], axis=1)
        upper, lower = ends[live, high, None], ends[live, 1 - high, None]
        near = lower + mesh
        inside = program.confine(near.reshape(-1, mesh.shape[1]))[0].reshape(near.shape[:2])
        # Only neighbours that lie beside the higher point too are likely to share its basin.
        beside = np.abs(near - upper).max(axis=2) < _ONE_STEP * np.abs(mesh).max()
        across = np.sum(mesh * (upper - lower), axis=2) > 0
        values = np.where(inside & beside & across, program.evaluate(near), np.inf)
        moves = np.argsort(values, axis=1)[:, :_CANDIDATES]
        falls = np.take_along_axis(values, moves, axis=1) < energy[live, high, None] - _LEAST_FALL
        row, move = np.nonzero(falls)[0], moves[falls]
        same = np.flatnonzero(database.minima.label(near[row, move]) == pairs[live, high][row])
        row, move = take((row, move), same[np.unique(row[same], return_index=True)[1]])
        live, high = take((live, high), row)
        ends[live, high] = near[row, move]
        energy[live, high] = values[row, move]
        if not len(live):
            break
