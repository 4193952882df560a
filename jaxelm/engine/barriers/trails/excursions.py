"""Legs from a problem's own excursions."""

import numpy as np

from jaxelm.engine.atlas.transitions import Transitions
from jaxelm.engine.barriers.trails.trail_map import Legs, Outlook, TrailMap, canonical
from jaxelm.engine.local import Local, states

_FROM_THE_MINIMUM = 0.5
"""The share of excursions that begin at the minimum itself, and not elsewhere on its side."""


def origins(
    trails: TrailMap, outlook: Outlook, rank: int, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Stops that a listed minimum reaches below its barrier."""
    side = outlook.sides(rank)[0]
    own = side[outlook.leaf[side] == rank]
    at_home = rng.random(count) < _FROM_THE_MINIMUM
    return np.where(at_home, own[np.argmin(trails.stops.energy[own])], rng.choice(side, count))


def legs(
    local: Local, trails: TrailMap, rows: np.ndarray, groups: np.ndarray, rng: np.random.Generator
) -> Legs:
    """One excursion from each of some stops. `groups` has the bit for which each one counts."""
    program, x = local.program, trails.stops.x[rows]
    waypoints = np.concatenate([x[:, None], states.excursions(program, rng, x)], axis=1)
    ends = local.descend(waypoints[:, -1])
    images, keys = canonical(program, ends.x)
    away = np.flatnonzero(np.isfinite(ends.energy) & (keys != trails.stops.key[rows]))
    if not len(away):
        return trails.legs.take(away)
    ways = [np.concatenate(states.lines(program, way[:-1], way[1:])) for way in waypoints[away]]
    tops = np.array([energies.max() for energies in states.profiles(program, x[away], ways)])
    reached = trails.admit(images[away], ends.energy[away], keys[away])
    np.add.at(trails.stops.tries, rows, 1)
    np.bitwise_or.at(trails.stops.sighted, reached, groups[away])
    columns = [way[:, None].astype(np.int32) for way in ways]
    table = Transitions.of(np.column_stack([rows[away], reached]), tops, False, columns)
    return Legs(table, x[away]).take(np.flatnonzero(np.isfinite(tops)))
