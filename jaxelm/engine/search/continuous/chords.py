"""No straight line between two minima may run below the tree.

Minima that share a saddle need not be near each other, as where the axes are sheared. Nearly every
line is ruled out by its first point or two, so all can be tried.
"""

import numpy as np

from jaxelm.engine.database import Database
from jaxelm.engine.runtime.rows import chunks, take
from jaxelm.engine.search.continuous import saddles

_PARTNERS = 512
"""The lowest minima, to which each higher one is joined."""
_PLACES = (np.arange(12) * (np.sqrt(5) - 1) / 2 + 0.4) % 1
"""Along a line, in the order in which they are tried. Each lies in the widest gap so far."""
_ENTRIES = 2**20
"""Coordinates of the lines that are held at once."""


def check(database: Database, nodes: np.ndarray) -> None:
    """Lower the tree by the lines from some minima to those listed before them."""
    program, listed = database.local.program, database.listed()
    if program.hooks.loose:  # Images are dear, and lines are poor guides.
        return
    ranks = np.flatnonzero(np.isin(listed, nodes))
    row, partner = np.nonzero(np.arange(_PARTNERS) < ranks[:, None])
    every = np.column_stack([listed[ranks[row]], listed[partner]])
    for rows in chunks(len(every), _ENTRIES // program.geometry.size):
        pairs = every[rows]
        a, b = take(database.minima.nodes.x, pairs.T)
        b = program.align(b, a)
        limit = database.edges.barriers(pairs) - database.local.window
        for place in _PLACES:
            below = np.flatnonzero(program.evaluate(a + place * (b - a)) < limit)
            pairs, a, b, limit = take((pairs, a, b, limit), below)
        if len(pairs):
            saddles.undercut(database, pairs, np.stack([a, b], axis=1))
