"""Try known moves from other minima.

Where an energy has nearly independent parts, a change that leads from one minimum to another does
so elsewhere too, and over a like saddle. That holds however far apart the two lie.
"""

import numpy as np

from jaxelm.engine.database import Database
from jaxelm.engine.search.continuous.neighbours import kd_tree

_MOVES = 64
"""The most that are tried from one minimum."""
_GRAIN = 0.01
"""Zoomed: moves that round alike at this size are one."""


def of_minima(database: Database, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each minimum moved by a difference between known ones: every other away from one."""
    program = database.local.program
    a, b = database.minima.nodes.x[rng.choice(database.listed(), (2, len(x)))]
    a[::2] = x[::2]
    if program.hooks.symmetry is not None:
        a = program.align(a, x)
    return program.confine(x + a - program.align(b, a))[1]


def of_saddles(
    database: Database, nodes: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The rows of the nodes from which some saddle of the tree, moved there, would lower the tree.

    For each, also where to seek the saddle that promises most; see `find_saddles`.
    """
    local, minima, program = database.local, database.minima, database.local.program
    x, moves = minima.nodes.x[nodes], _moves(database, rng)
    if not moves.size:
        return np.zeros(0, int), np.zeros((3, 0, x.shape[1]))
    moved = (x[:, None] + moves[:, None]).reshape(-1, x.shape[1])
    tops, ends = program.confine(moved)[1].reshape(2, len(x), -1, x.shape[1])
    features = program.fingerprint(ends.reshape(-1, x.shape[1]))
    nearest = minima.ranked[kd_tree(minima.nodes.features[minima.ranked]).query(features)[1]]
    pairs = np.column_stack([np.repeat(nodes, moves.shape[1]), nearest])
    energy = program.evaluate(tops)
    limits = energy + 2 * local.window_at(energy)
    barriers = database.edges.barriers(pairs).reshape(energy.shape)
    gains = np.subtract(barriers, limits, out=np.zeros(energy.shape), where=barriers > limits)
    rows = np.flatnonzero(gains.any(axis=1))
    best = np.argmax(gains[rows], axis=1)
    return rows, np.stack([tops[rows, best], ends[rows, best], x[rows]])


def _moves(database: Database, rng: np.random.Generator) -> np.ndarray:
    """For some distinct saddles, in either sense: the steps to their saddles, and to their ends."""
    local, program = database.local, database.local.program
    network = database.edges.network()
    edges = np.flatnonzero(network.verified & (np.diff(network.offsets) == 3))
    if program.hooks.symmetry is not None or not len(edges):  # Images lie in other frames.
        return np.zeros(0)
    saddles = np.tile(network.waypoints[network.offsets[edges] + 1], (2, 1))
    start = program.align(network.points[network.ends[edges].T.ravel()], saddles)
    moves = np.stack([saddles - start, np.roll(start, len(edges), axis=0) - start])
    cells = np.round(moves[0] / (local.geometry.unit * _GRAIN * local.rule.zoom)) + 0.0
    return moves[:, rng.permutation(np.unique(cells, axis=0, return_index=True)[1])[:_MOVES]]
