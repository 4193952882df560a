"""Links from a problem's own excursions."""

import numpy as np

from jaxelm.engine.database import Database
from jaxelm.engine.database.candidates import Links, Points, Survey
from jaxelm.engine.database.paths import Paths
from jaxelm.engine.local import states
from jaxelm.engine.runtime.rows import hashes, take

_FROM_THE_MINIMUM = 0.3
"""The share of excursions that begin at the minimum itself, and not elsewhere on its side."""
_RIVALS = 3
"""Elsewhere is the least tried of so many random points."""


def links(
    database: Database,
    survey: Survey,
    ranks: np.ndarray,
    counts: np.ndarray,
    made: np.ndarray,
    rng: np.random.Generator,
) -> tuple[Links, np.ndarray]:
    """Of so many excursions for the barriers of some minima, those that keep below the barrier and
    were not `made` before. Also returns the keys of all that have been."""
    local, program, candidates = database.local, database.local.program, database.candidates
    none = candidates.links.take(ranks[:0])
    if not len(ranks):
        return none, made
    jobs = zip(ranks, counts, strict=True)
    rows = np.concatenate([_origins(candidates.points, survey, *job, rng) for job in jobs])
    ceilings = np.repeat(survey.graph.barriers[ranks] - local.window, counts)
    x = candidates.points.x[rows]
    waypoints = np.concatenate([x[:, None], states.excursions(program, rng, x)], axis=1)
    keys, first = np.unique(hashes(waypoints.reshape(len(x), -1)), return_index=True)
    rows, ceilings, waypoints = take((rows, ceilings, waypoints), first[~np.isin(keys, made)])
    ways = [np.concatenate(states.lines(program, way[:-1], way[1:])) for way in waypoints]
    profiles = states.profiles(program, waypoints[:, 0], ways, ceilings)
    tops = np.array([energies.max() for energies in profiles])
    if not len(low := np.flatnonzero(tops < ceilings)):
        return none, np.union1d(made, keys)
    ends = local.descend(waypoints[low, -1])
    pairs = np.column_stack([rows[low], candidates.add(ends.x, ends.energy)])
    paths = Paths.of(pairs, tops[low], False, [ways[k][:, None].astype(np.int32) for k in low])
    return Links(paths, waypoints[low, 0], 0 * low), np.union1d(made, keys)


def _origins(
    points: Points, survey: Survey, rank: int, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Points that a listed minimum reaches below its barrier."""
    side = survey.sides(rank)[0]
    own = side[survey.vertex[side] == rank]
    at_home = rng.random(count) < _FROM_THE_MINIMUM
    rivals = rng.choice(side, (count, _RIVALS))
    least_tried = rivals[np.arange(count), points.tries[rivals].argmin(axis=1)]
    rows = np.where(at_home, own[np.argmin(points.energy[own])], least_tried)
    np.add.at(points.tries, rows, 1)
    return rows
