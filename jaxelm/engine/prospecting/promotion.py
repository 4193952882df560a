"""Verify what matters in a draft, from the lowest up, and so bring it into the atlas."""

import numpy as np

from jaxelm.engine.barriers.saddles import SaddleSearch
from jaxelm.engine.local import ascents
from jaxelm.engine.local.descents import Ends
from jaxelm.engine.prospecting.draft import REFUSED, Draft
from jaxelm.engine.prospecting.graph import Graph
from jaxelm.engine.runtime.rows import take
from jaxelm.kernels.descent import CONVERGED
from jaxelm.landscape.internal import POOL

_BATCHES = 2
"""Of minima, and of saddles, that are verified together."""
_JOINING = 4
"""A minimum that has no verified barrier is as urgent as one of so many times lower rank."""


def promote(draft: Draft, graph: Graph, search: SaddleSearch) -> bool:
    """One batch of minima that would be listed, and of the ways that would lower the tree.

    Returns whether there were any.
    """
    atlas, state, program = draft.atlas, draft.state, draft.local.program
    count = _BATCHES * program.lanes * program.devices
    listed = graph.rows[: atlas.max_minima][graph.energy[: atlas.max_minima] <= atlas.max_energy]
    minima = listed[state.bottoms.node[listed] == POOL][:count]
    tops = _needed(draft, graph, len(listed), count)
    if len(minima):
        x, energy = take((state.bottoms.x, state.bottoms.energy), minima)
        nodes = atlas.registry.identify(Ends(x, energy, np.full(len(x), CONVERGED)))
        state.bottoms.node[minima] = np.where(nodes == POOL, REFUSED, nodes)
    if len(tops):
        ahead, behind = state.tops.sides[tops].swapaxes(0, 1)
        middle = program.confine((ahead + behind) / 2)[1]
        with atlas.registry.without_ceiling():
            search.seek(np.stack([middle, ahead, behind]), 1 + tops % 2)
        # Whatever was true of them is now in the atlas.
        state.tops = take(state.tops, np.setdiff1d(np.arange(len(state.tops.heights)), tops))
    return bool(len(minima) or len(tops))


def _needed(draft: Draft, graph: Graph, listed: int, count: int) -> np.ndarray:
    """About so many tops, on the ways out of those of the lowest vertices whose barriers are lower
    in the draft than in the atlas."""
    passes, local = draft.atlas.passes, draft.local
    known = np.full(len(graph.rows), np.inf)
    verified = np.flatnonzero(passes.verified() & (graph.of_nodes >= 0))
    known[graph.of_nodes[verified]] = passes.escapes()[verified]
    bounds = np.full(len(graph.rows), np.inf)
    bounds[graph.of_nodes] = passes.escapes()
    slack = 2 * ascents.NEAR * local.window_at(graph.energy)
    due = np.flatnonzero((graph.barriers + 2 * slack < bounds)[:listed])
    urgency = due / np.where(np.isinf(known[due]), _JOINING, 1)
    tops: set[int] = set()
    for vertex in due[np.argsort(urgency, kind="stable")].tolist():
        tops.update(graph.way_out(vertex, slack[vertex]))
        if len(tops) >= count:
            break
    return np.array(sorted(tops), int)
