"""Steps from one basin into another, and their lowering by ridge descent (thesis section 4.2)."""

from collections.abc import Callable
from functools import partial

import numpy as np

from jaxelm.engine.database import Database
from jaxelm.engine.database.candidates import Links, Survey
from jaxelm.engine.database.paths import Paths
from jaxelm.engine.local import Local, states
from jaxelm.engine.runtime.program import Program
from jaxelm.engine.runtime.rows import take
from jaxelm.engine.search.discrete.sides import near_pairs

_CANDIDATES, _ROUNDS = 8, 24
"""Of ridge descent: the lower steps that are tried in each round, and the rounds."""
_SOURCES = np.array([[0, 0], [1, 1], [0, 1]])
_MOVING = np.array([[False, True], [True, False], [True, True]])
"""For each way to make a new step from an old one: where its two states come from, and which of
them then make a move. In the thesis's two ways one state stays. The third slides the whole step,
which goes on falling where every path has to begin with the same costly move."""

Belongs = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
"""Whether each of some states may stand in a step's row, at its first or second place."""


def lowered(
    local: Local, steps: np.ndarray, belongs: Belongs, rng: np.random.Generator
) -> np.ndarray:
    """Replace each pair of neighbours by lower pairs that still lie astride its ridge."""
    geometry, steps, live = local.geometry, steps.copy(), np.arange(len(steps))
    for _ in range(_ROUNDS):
        if not len(live):
            break
        base, values = states.changes(local.program, steps[live].reshape(-1, geometry.size))
        base = base.reshape(-1, 2, 1)
        reached = base + values.reshape(len(live), 2, -1)
        clashes = (steps[live, 0] != steps[live, 1])[:, geometry.lattice.sites].any(axis=-1)
        slid = np.where(clashes, np.inf, reached.max(axis=1))
        tops = np.concatenate([np.maximum(base, reached), slid[:, None]], axis=1)
        lower = (tops < base.max(axis=1, keepdims=True) - local.window).reshape(len(live), -1)
        drawn = np.argsort(-rng.random(lower.shape) * lower, axis=1)[:, :_CANDIDATES]
        row, column = np.nonzero(np.take_along_axis(lower, drawn, axis=1))
        if not len(row):
            break
        way, move = np.divmod(drawn[row, column], values.shape[1])
        row, way, move = take((row, way, move), np.argsort(tops[row, way, move], kind="stable"))
        x = steps[live[row, None], _SOURCES[way]]
        which, place = np.nonzero(_MOVING[way])
        x[which, place] = states.moved(geometry, x[which, place], move[which])
        astray = which[~belongs(x[which, place], live[row[which]], place)]
        sound = np.delete(np.arange(len(x)), astray)
        best = sound[np.unique(row[sound], return_index=True)[1]]
        live = live[row[best]]
        steps[live] = x[best]
    return steps


def links(
    database: Database,
    survey: Survey,
    ranks: np.ndarray,
    counts: np.ndarray,
    rng: np.random.Generator,
) -> Links:
    """So many for the barriers of some minima. Each is where a random line leaves the smaller side
    of its barrier for the other, lowered."""
    local, candidates = database.local, database.candidates
    points, program = candidates.points, local.program
    if not len(ranks):
        return candidates.links.take(ranks)
    sides = [sorted(survey.sides(rank), key=len) for rank in ranks]
    pairs = [near_pairs(points, both, n, rng) for both, n in zip(sides, counts, strict=True)]
    inside = np.zeros((len(ranks), len(points.x) + 1), bool)
    for row, (smaller, _) in zip(inside, sides, strict=True):
        row[smaller] = True
    barrier = np.repeat(np.arange(len(ranks)), counts)

    def belongs(
        barrier: np.ndarray, x: np.ndarray, rows: np.ndarray, place: np.ndarray
    ) -> np.ndarray:
        ends = local.descend(x)
        return inside[barrier[rows], candidates.find(ends.x, ends.energy)] == (place == 0)

    a, b = points.x[np.concatenate(pairs).T]
    ways = list(map(rng.permutation, states.lines(program, a, program.align(b, a))))
    steps = _leaving(program, a, ways, partial(belongs, barrier))
    if not len(finite := np.flatnonzero(np.isfinite(program.evaluate(steps)).all(axis=1))):
        return candidates.links.take(finite)
    steps = lowered(local, steps[finite], partial(belongs, barrier[finite]), rng)
    ways = states.lines(program, steps[:, 0], steps[:, 1])
    tops = np.array([energies.max() for energies in states.profiles(program, steps[:, 0], ways)])
    ends = local.descend(steps.reshape(-1, local.geometry.size))
    joined = candidates.add(ends.x, ends.energy).reshape(-1, 2)
    paths = Paths.of(joined, tops, False, [way[:, None].astype(np.int32) for way in ways])
    return Links(paths, steps[:, 0], 0 * finite)


def _leaving(
    program: Program, x: np.ndarray, ways: list[np.ndarray], belongs: Belongs
) -> np.ndarray:
    """By bisection, a step of each way from a state that belongs first to one that does not."""
    x, ways = x.copy(), list(ways)
    while len(rows := np.flatnonzero([len(way) > 1 for way in ways])):
        halves = [np.array_split(ways[row], 2) for row in rows]
        middle = states.followed(program, x[rows], [first for first, _ in halves])[0]
        inside = belongs(middle, rows, 0 * rows)
        x[rows[inside]] = middle[inside]
        for row, both, passed in zip(rows, halves, inside, strict=True):
            ways[row] = both[int(passed)]
    return np.stack([x, states.followed(program, x, ways)[0]], axis=1)
