"""Verify what matters in a draft, from the lowest up, and so bring it into the atlas."""

import numpy as np

from jaxelm.engine.barriers.saddles import SaddleSearch
from jaxelm.engine.local import ascents
from jaxelm.engine.local.descents import Ends
from jaxelm.engine.prospecting.draft import REFUSED, Draft, Survey
from jaxelm.engine.runtime.rows import take
from jaxelm.kernels.descent import CONVERGED
from jaxelm.landscape.internal import POOL

_BATCHES = 2
"""Of minima, and of saddles, that are verified together."""
_JOINING = 4
"""A minimum that has no verified barrier is as urgent as one of so many times lower rank."""


def promote(draft: Draft, search: SaddleSearch) -> bool:
    """One batch of minima that would be listed, and of the ways that would lower the tree.

    Returns whether there were any.
    """
    atlas, state, program = draft.atlas, draft.state, draft.local.program
    count = _BATCHES * program.lanes * program.devices
    survey = draft.survey()
    listed = survey.rows[: survey.listed]
    minima = listed[state.bottoms.node[listed] == POOL][:count]
    tops = _needed(draft, survey, count)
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


def _needed(draft: Draft, survey: Survey, count: int) -> np.ndarray:
    """About so many tops, on the ways out of those of the lowest vertices whose barriers are lower
    in the draft than in the atlas."""
    graph, passes = survey.graph, draft.atlas.passes
    known, verified = np.full(len(survey.rows), np.inf), np.zeros(len(survey.rows), bool)
    known[survey.vertices] = passes.escapes()
    verified[survey.vertices] = passes.verified()
    slack = 2 * ascents.NEAR * draft.local.window_at(graph.energy)
    due = np.flatnonzero((graph.barriers + 2 * slack < known)[: survey.listed])
    urgency = due / np.where(verified[due], 1, _JOINING)
    tops: set[int] = set()
    for vertex in due[np.argsort(urgency, kind="stable")].tolist():
        tops.update(graph.way_out(vertex, slack[vertex]))
        if len(tops) >= count:
            break
    return np.array(sorted(tops), int)
