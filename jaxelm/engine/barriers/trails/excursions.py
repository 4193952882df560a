"""Kicks off known minima, and legs from a problem's own excursions."""

import numpy as np

from jaxelm.engine.atlas.transitions import Transitions
from jaxelm.engine.barriers.trails.trail_map import Legs, Outlook, TrailMap, canonical
from jaxelm.engine.local import Local, states
from jaxelm.engine.runtime.program import Program
from jaxelm.engine.runtime.rows import hashes, take

_LONGEST_KICK, _MOST_MOVES = 0.2, 128
"""Of a random kick: its moves as a share of the coordinates, and in number."""
_FROM_THE_MINIMUM = 0.3
"""The share of excursions that begin at the minimum itself, and not elsewhere on its side."""
_RIVALS = 3
"""Elsewhere is the least tried of so many random stops."""


def kicked(program: Program, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Where an excursion from each state ends, or else where a few random moves do."""
    if program.hooks.excursion is not None:
        return states.excursions(program, rng, x)[:, -1]
    geometry, x = program.geometry, x.copy()
    longest = min(_LONGEST_KICK * geometry.size, _MOST_MOVES)
    lengths = 1 + (1 + longest) ** rng.random(len(x))
    for made in range(int(lengths.max())):
        rows = np.flatnonzero(lengths >= made + 1)
        moves = rng.integers(len(geometry.lattice.sites), size=len(rows))
        x[rows] = states.tried(geometry, x[rows], moves)
    return x


def origins(
    trails: TrailMap, outlook: Outlook, rank: int, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Stops that a listed minimum reaches below its barrier."""
    side = outlook.sides(rank)[0]
    own = side[outlook.leaf[side] == rank]
    at_home = rng.random(count) < _FROM_THE_MINIMUM
    rivals = rng.choice(side, (count, _RIVALS))
    least_tried = rivals[np.arange(count), trails.stops.tries[rivals].argmin(axis=1)]
    rows = np.where(at_home, own[np.argmin(trails.stops.energy[own])], least_tried)
    np.add.at(trails.stops.tries, rows, 1)
    return rows


def legs(
    local: Local, trails: TrailMap, rows: np.ndarray, ceilings: np.ndarray, rng: np.random.Generator
) -> Legs:
    """One excursion from each of some stops, as far as it is new and keeps below its ceiling."""
    program, x = local.program, trails.stops.x[rows]
    waypoints = np.concatenate([x[:, None], states.excursions(program, rng, x)], axis=1)
    keys, first = np.unique(hashes(waypoints.reshape(len(x), -1)), return_index=True)
    new = first[~np.isin(keys, trails.made)]
    rows, ceilings, waypoints = take((rows, ceilings, waypoints), new)
    ways = [np.concatenate(states.lines(program, way[:-1], way[1:])) for way in waypoints]
    profiles = states.profiles(program, waypoints[:, 0], ways, ceilings)
    tops = np.array([energies.max() for energies in profiles])
    low = np.flatnonzero(tops < ceilings)
    ends = local.descend(waypoints[low, -1])
    images, found = canonical(program, ends.x)
    trails.made = np.union1d(trails.made, keys)
    if not len(low):
        return trails.legs.take(low)
    pairs = np.column_stack([rows[low], trails.admit(images, ends.energy, found)])
    columns = [ways[k][:, None].astype(np.int32) for k in low]
    return Legs(Transitions.of(pairs, tops[low], False, columns), waypoints[low, 0])
