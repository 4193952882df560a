"""For a coarse map: lead minima down to the bottoms of their basins, over climbs of less than a
depth (after Hill, Nijkamp and Zhu, 2019)."""

import numpy as np

from jaxelm.engine.database.edges import Edges
from jaxelm.engine.database.minima import Minima
from jaxelm.engine.database.paths import Paths
from jaxelm.engine.local.descents import Ends
from jaxelm.engine.runtime.rows import hashes, put, take
from jaxelm.kernels.descent import BLOCKED, CONVERGED, RUNNING
from jaxelm.landscape.internal import POOL

_TRIES = 4
"""In a row, before a minimum counts as a bottom."""
_MARGIN = 0.9
"""Of the depth, for ways that are only sampled."""


def sunk(minima: Minima, ends: Ends, depth: float) -> Ends:
    """Each end, led down until it is a known minimum or goes no further. Nothing is kept."""
    local, ends = minima.local, Ends(*map(np.copy, ends))
    rng = np.random.default_rng(hashes(ends.x).sum() if len(ends.x) else 0)
    going = np.isfinite(ends.energy) & ~np.isin(ends.status, (RUNNING, BLOCKED))
    failures = np.where(going & (minima.recognise(ends) == POOL), 0, _TRIES)
    turns = np.zeros(len(failures), int)
    while len(live := np.flatnonzero(failures < _TRIES)):
        turn = np.bincount(turns[live] % 2).argmax()  # A kind of try goes on while it succeeds.
        live = live[turns[live] % 2 == turn]
        found = local.escapes(take(ends, live), _MARGIN * depth, int(turn), rng, False)
        stuck, moved = np.delete(live, found.rows), live[found.rows]
        failures[stuck] += 1
        turns[stuck] += 1
        put(ends, moved, found.ends)
        failures[moved] = _TRIES * (minima.recognise(found.ends) != POOL)
    return ends


def drain(
    minima: Minima, edges: Edges, nodes: np.ndarray, depth: float, rng: np.random.Generator
) -> None:
    """Add an edge from each of some nodes to a lower one, if a few tries find such a way."""
    for turn in range(_TRIES):
        if not len(nodes):
            return
        starts = Ends(minima.nodes.x[nodes], minima.nodes.energy[nodes], 0 * nodes + CONVERGED)
        found = minima.local.escapes(starts, depth, turn, rng, True)
        if len(found.rows):
            pairs = np.column_stack([nodes[found.rows], minima.identify(found.ends)])
            edges.add(Paths.of(pairs, found.tops, False, found.routes))
            led = (found.tops < starts.energy[found.rows] + depth) & (pairs[:, 1] != POOL)
            nodes = np.delete(nodes, found.rows[led])
