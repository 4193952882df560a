"""Ways from a discrete minimum to a lower one: by tabu search, or by the problem's excursions."""

from typing import Any

import numpy as np

from jaxelm.engine.local import states
from jaxelm.engine.local.descents import Ends
from jaxelm.engine.local.interface import Escapes, Local
from jaxelm.engine.runtime.program import seeds
from jaxelm.engine.runtime.rows import chunks, concatenate, take
from jaxelm.kernels import tabu

_PULL, _NOISE = (0.01, 1.0), (0.003, 0.3)
"""Ranges, as shares of a barrier's depth. Each search draws its own, so none need be tuned."""
_LONGEST_TENURE = 0.5
"""As a share of the coordinates, or of the steps if those are fewer."""
_STEP_ENTRIES = 2**23
"""Coordinates that one call returns."""
_MOST_FLOODED = 256
"""Coordinates, in a problem that needs a descent of its own to get anywhere."""
_EXCURSIONS = 4
"""In one try."""


def floodable(local: Local) -> bool:
    """Whether single moves get anywhere."""
    return local.program.hooks.descent is None or local.geometry.dim <= _MOST_FLOODED


def tabu_lanes(local: Local) -> int:
    """Searches in a batch."""
    lanes, size = local.program.lanes, tabu.length(local.geometry) * local.geometry.size
    return max(min(lanes // 4, _STEP_ENTRIES // size), min(lanes, 8), 1)


def tabu_plans(
    local: Local,
    rng: np.random.Generator,
    x: np.ndarray,
    goal: np.ndarray,
    steered: Any,
    depth: float,
    ceiling: Any,
) -> tabu.Plans:
    """For searches below a ceiling, of which the `steered` ones are drawn to their goals."""

    def between(low: float, high: float) -> np.ndarray:
        return low * (high / low) ** rng.random(len(x))

    tenure = between(1, max(_LONGEST_TENURE * min(x.shape[1], tabu.length(local.geometry)), 1))
    keys = seeds(rng, len(x))
    biases = (steered * depth * between(*_PULL), depth * between(*_NOISE))
    return tabu.Plans._make([x, goal, *biases, tenure, np.zeros(len(x)) + ceiling, keys])


def tabu_steps(local: Local, plans: tabu.Plans, lanes: int) -> Any:
    """Make the searches."""
    program, count = local.program, tabu.length(local.geometry)
    shared, cost = (np.float64(local.rule.tolerance),), (count * program.look[0], count)
    return program.map(tabu.search, plans, shared=shared, lanes=lanes, cost=cost)


def escapes(
    local: Local, starts: Ends, climb: float, turn: int, rng: np.random.Generator, traced: bool
) -> Escapes:
    """See `Local.escapes`."""
    guided = local.program.hooks.excursion is not None and not (turn % 2 and floodable(local))
    owner, x, ways = (_by_excursions if guided else _by_tabu)(local, starts, climb, rng)
    if not len(owner):
        return Escapes.none(starts)
    ends = local.descend(x)
    rows = Escapes.best(local, starts, owner, ends)
    found = Escapes(owner[rows], take(ends, rows), np.zeros(0), [])
    if not (traced and len(rows)):
        return found
    tops, routes = states.routes(local.program, starts.x[found.rows], [ways[k] for k in rows])
    return found._replace(tops=tops, routes=routes)


def _by_tabu(
    local: Local, starts: Ends, climb: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
    """To the lowest state that each search meets before it has climbed too far from an earlier."""
    lanes, parts = max(tabu_lanes(local) // 4, 1), []
    for rows in chunks(len(starts.x), 4 * lanes):
        x, energy = starts.x[rows], starts.energy[rows]
        steps = tabu_steps(local, tabu_plans(local, rng, x, x, False, climb, energy + climb), lanes)
        floor = np.minimum.accumulate(steps.energy, axis=1)
        within = np.logical_and.accumulate(steps.energy < floor + climb, axis=1)
        last = np.where(within, steps.energy, np.inf).argmin(axis=1)
        parts.append((last, steps.x[np.arange(len(x)), last], steps.move))
    last, x, moves = concatenate(parts)
    ways = [moves[k, : last[k]] for k in np.flatnonzero(last)]
    return np.flatnonzero(last), x[last > 0], [way[way >= 0] for way in ways]


def _by_excursions(
    local: Local, starts: Ends, climb: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
    program, owner = local.program, np.repeat(np.arange(len(starts.x)), _EXCURSIONS)
    x, ceilings = starts.x[owner], starts.energy[owner] + climb
    waypoints = np.concatenate([x[:, None], states.excursions(program, rng, x)], axis=1)
    ways = [np.concatenate(states.lines(program, way[:-1], way[1:])) for way in waypoints]
    tops = np.array([energies.max() for energies in states.profiles(program, x, ways, ceilings)])
    low = np.flatnonzero(tops < ceilings)
    return owner[low], waypoints[low, -1], [ways[k] for k in low]
