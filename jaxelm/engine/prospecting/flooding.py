"""Lower the barriers of the listed minima, by searching for saddles on either side of each.

A lower way has to leave the set of minima on one side of the barrier, so searches begin there:
mostly on the side that has fewer, and most often from its lowest minima. What they find joins that
side, which thus floods until it spills over. No line between two minima is needed, so ways of many
steps are found, as between the funnels of a cluster.
"""

import numpy as np

from jaxelm.engine.local import ascents
from jaxelm.engine.prospecting.draft import Draft, Survey, Tops

_BATCHES, _MOST = 16, 2**14
"""Of ascents that are made together, in batches and in number. Fewer would mostly wait for the
slowest, and more would not learn from each other."""
_VISIT, _VISITS = 4, 4
"""Ascents in one visit to a minimum, and visits to one side of a barrier at a time."""
_ASCENTS_PER_DIMENSION = 2
"""A minimum gets no more than this."""
_FAVOUR, _DEEPEST = 1.2, 4
"""A barrier's share of the searches falls with this power of its minimum's rank. It grows with its
height above that minimum, up to so many usual climbs."""
_JOINING = 0.1
"""A minimum with no way out gets about this much more, where the first barrier has 1 or more. All
such get at most half of the searches."""
_WEARINESS = 2.0
"""For each factor of e in its visits, a minimum counts as higher by so many usual climbs."""
_UNJOINED = 3
"""In usual climbs: the ceiling of an ascent, where no barrier sets one."""


def flood(draft: Draft, rng: np.random.Generator) -> bool:
    """One batch of ascents. Returns whether any was left to make."""
    local, bottoms, survey = draft.local, draft.state.bottoms, draft.survey()
    vertices, ceilings = _sources(draft, survey, rng)
    if not len(vertices):
        return False
    rows = np.repeat(survey.rows[vertices], _VISIT)
    x = bottoms.x[survey.rows[vertices]]
    if local.program.hooks.zero_modes is not None:  # It may have drifted towards a bound.
        x = local.program.align(x, local.program.reference)
    x, ceilings = np.repeat(x, _VISIT, axis=0), np.repeat(ceilings, _VISIT)
    near = ascents.from_minima(local, x, bottoms.energy[rows], ceilings, rng)
    sides = near.around[1:].swapaxes(0, 1)
    ends = draft.add_ends(local.descend(sides.reshape(-1, sides.shape[-1])))
    draft.add_tops(Tops(ends.reshape(-1, 2), near.energy, sides))
    np.add.at(draft.state.bottoms.ascents, rows, 1)
    return True


def _sources(
    draft: Draft, survey: Survey, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The vertices to visit, and for each the height below which a saddle would be of use."""
    local, graph = draft.local, survey.graph
    wanted = min(_BATCHES * local.program.lanes * local.program.devices, _MOST) // _VISIT
    climb = graph.usual_climb()
    weariness = _WEARINESS * climb if np.isfinite(climb) else 0.0
    visits = draft.state.bottoms.ascents[survey.rows] // _VISIT
    most = _ASCENTS_PER_DIMENSION * local.geometry.dim / _VISIT
    chances = _chances((graph.barriers - graph.energy)[1 : survey.listed], climb)
    vertices: list[int] = []
    ceilings: list[float] = []
    while len(vertices) < wanted and chances.any():
        target = 1 + rng.choice(len(chances), p=chances / chances.sum())
        sides = graph.sides(target)
        open_ = [side[visits[side] < most] for side in sides]
        if not (len(open_[0]) and len(open_[1])):  # Any lower way would have to leave both.
            chances[target - 1] = 0
            continue
        side = open_[int(rng.random() * sum(map(len, sides)) < len(sides[0]))]
        heights = graph.energy[side] + weariness * np.log1p(visits[side])
        chosen = side[np.argsort(heights, kind="stable")[:_VISITS]]
        visits[chosen] += 1
        barrier = graph.barriers[target]
        highest = graph.energy[chosen] + _UNJOINED * climb
        vertices += chosen.tolist()
        ceilings += (np.full(len(chosen), barrier) if np.isfinite(barrier) else highest).tolist()
    return np.array(vertices[:wanted], int), np.array(ceilings[:wanted])


def _chances(depths: np.ndarray, climb: float) -> np.ndarray:
    """For each minimum but the lowest, how much of the searches its barrier gets."""
    ranks, apart = 1.0 + np.arange(len(depths)), np.isinf(depths)
    chances = ranks**-_FAVOUR
    chances[~apart] *= np.clip(depths[~apart] / climb, 1, _DEEPEST)
    joining = min(apart.sum() * _JOINING, chances.sum())
    chances[apart] += joining / np.sqrt(ranks[apart]) / np.sum(ranks[apart] ** -0.5)
    return chances
