"""Turn guesses into edges: converge on the saddles near them, and see what those join."""

from typing import NamedTuple

import numpy as np

from jaxelm.engine.database import Database, identity
from jaxelm.engine.database.guesses import BOTH, Guesses
from jaxelm.engine.database.identity import Marks
from jaxelm.engine.database.paths import Paths
from jaxelm.engine.database.saddles import HOPPED, TRACED, UNTRACED, SaddleTable
from jaxelm.engine.local import lines, single_ended
from jaxelm.engine.local.stationary import find_saddles
from jaxelm.engine.runtime.rows import concatenate, take
from jaxelm.landscape.internal import POOL

_SAME, _BESIDE = 1e-5, 3e-3
"""Zoomed: the radius of a saddle, and that within which a rough one is on its way there."""
_FEW = 32
_PEAKS = 3
"""The highest peaks of a string, from each of which a saddle is sought."""


class Outcome(NamedTuple):
    """Of each of some searches."""

    energy: np.ndarray
    """Of the stationary point that it reached, or inf."""
    ends: np.ndarray
    """The nodes that its saddle joins, or POOL."""


def follow(database: Database, guesses: Guesses) -> None:
    """Relax a string along each guess, and add whatever saddles lie on it."""
    local, edges = database.local, database.edges
    strings = lines.relaxed(local, guesses.ends[:, 0], guesses.ends[:, 1])
    energy = local.program.evaluate(strings)
    guess, image = _peaks(energy)
    around = np.stack([strings[guess, image + shift] for shift in (0, 1, -1)])
    seek(database, around, guesses.halves[guess])

    # A string that still lies below the tree is a bound, and its exact top one more start.
    rows, tops, around = lowering(database, guesses.nodes, strings, energy.max(axis=1))
    _bound(database, guesses.nodes[rows], strings[rows], tops, around, guesses.halves[rows])
    reached = np.maximum(energy.max(axis=1), edges.barriers(guesses.nodes))
    edges.credit(guesses.nodes, reached, guesses.halves)


def undercut(database: Database, pairs: np.ndarray, segments: np.ndarray) -> None:
    """Lower the tree by those of some segments that lie below it."""
    tops, around = lines.bounds(database.local, segments)
    rows = database.edges.improving(pairs, tops + database.local.window)
    halves = np.full(len(rows), BOTH)
    _bound(database, pairs[rows], segments[rows], tops[rows], around[:, rows], halves)


def seek(database: Database, around: np.ndarray, halves: np.ndarray) -> Outcome:
    """Add the saddles near some tops; see `find_saddles`."""
    local, joined = database.local, np.full((len(halves), 2), POOL)
    if not len(halves):
        return Outcome(np.zeros(0), joined)
    found = find_saddles(local, around)
    rows = enter(database, *take((found.energy, found.routes, halves), found.sided))
    joined[np.flatnonzero(found.sided)[rows >= 0]] = database.saddles.ends[rows[rows >= 0]]
    return Outcome(found.energy, joined)


def enter(
    database: Database, heights: np.ndarray, routes: np.ndarray, halves: np.ndarray
) -> np.ndarray:
    """Add some saddles, unless they are known. Returns their rows in its table, or POOL."""
    local = database.local
    features = identity.sketch(local.program.fingerprint(routes[:, 1]))
    marks = Marks(features, heights, np.full(len(heights), _SAME * local.rule.zoom))
    fresh = np.flatnonzero(_known(database, marks, _SAME) == POOL)
    fresh = fresh[np.unique(identity.firsts(local.rule, take(marks, fresh)))]
    ends, status = _add(database, heights[fresh], routes[fresh], True, halves[fresh])
    new = SaddleTable(ends, heights[fresh], features[fresh], routes[fresh], status)
    if len(fresh):
        database.saddles = concatenate([database.saddles, take(new, ends.min(axis=1) >= 0)])
    rows = _known(database, marks, _SAME)
    _credit(database, rows, halves)
    return rows


def unseen(database: Database, x: np.ndarray, energy: np.ndarray, halves: np.ndarray) -> np.ndarray:
    """Which rough saddles are not beside a known one. The others credit that to their half."""
    marks = Marks(identity.sketch(database.local.program.fingerprint(x)), energy)
    rows = _known(database, marks, _BESIDE, single_ended.NEAR)
    _credit(database, rows, halves)
    return rows == POOL


def distinct(database: Database, x: np.ndarray, energy: np.ndarray) -> np.ndarray:
    """Which rough saddles are not beside an earlier one of them."""
    rule, features = database.local.rule, identity.sketch(database.local.program.fingerprint(x))
    marks = Marks(features, energy, np.full(len(x), _BESIDE * rule.zoom))
    return identity.firsts(rule, marks, single_ended.NEAR) == np.arange(len(x))


def lowering(
    database: Database, pairs: np.ndarray, routes: np.ndarray, rough: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The polylines that lie below the tree, with their `polyline_tops`.

    Scanning is dear, so only those that a spanning forest would use are scanned.
    """
    rows = database.edges.improving(pairs, rough)
    tops, around = lines.bounds(database.local, routes[rows])
    lower = tops < database.edges.barriers(pairs[rows]) - database.local.window
    return rows[lower], tops[lower], around[:, lower]


def _known(database: Database, marks: Marks, radius: float, windows: float = 1) -> np.ndarray:
    table, rule = database.saddles, database.local.rule
    known = Marks(table.features, table.energy, radius * rule.zoom)
    return identity.match(rule, known, marks, windows)


def _credit(database: Database, rows: np.ndarray, halves: np.ndarray) -> None:
    table = database.saddles
    rows, halves = take((rows, halves), np.append(table.status, HOPPED)[rows] != HOPPED)
    database.edges.credit(table.ends[rows], table.energy[rows], halves)


def _bound(
    database: Database,
    pairs: np.ndarray,
    routes: np.ndarray,
    tops: np.ndarray,
    around: np.ndarray,
    halves: np.ndarray,
) -> None:
    """Add the saddles near the tops of some routes, and then each route that is still lower."""
    local = database.local
    verified = np.abs(seek(database, around, halves).energy - tops) <= local.window_at(tops)
    lower = tops < database.edges.barriers(pairs) - local.window
    _add(database, tops[lower], routes[lower], verified[lower], halves[lower])


def _add(
    database: Database,
    heights: np.ndarray,
    routes: np.ndarray,
    verified: np.ndarray | bool,
    halves: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Learn which minima some routes join, and add them. Returns their ends and their status."""
    status, sides = np.full(len(heights), UNTRACED), routes[:, [0, -1]]
    if not len(heights):
        return np.zeros((0, 2), int), status
    # A descent that hopped a ridge would make a barrier too low, so those that count are retraced.
    local, edges = database.local, database.edges
    if len(heights) <= _FEW and np.isinf(edges.escapes()[database.listed()[1:]]).any():
        hopped, ends = lines.retraced(local, sides, heights)  # Some are sure to count.
        status = np.where(hopped, HOPPED, TRACED)
    else:
        ends = local.descend(sides.reshape(-1, routes.shape[-1]))
    pairs = database.identify(ends).reshape(-1, 2)
    sound = (pairs.min(axis=1) >= 0) & (status != HOPPED)
    new = Paths.of(pairs, np.where(sound, heights, np.inf), verified, routes)
    while True:
        rows = np.flatnonzero(np.isfinite(new.heights))
        rows = rows[edges.improving(pairs[rows], new.heights[rows], new.verified[rows])]
        if not len(rows := rows[status[rows] == UNTRACED]):
            break
        if len(heights) <= _FEW:  # They take no longer together, and the table needs them all.
            rows = np.flatnonzero(np.isfinite(new.heights))
        hopped = lines.retraced(local, sides[rows], heights[rows])[0]
        status[rows] = np.where(hopped, HOPPED, TRACED)
        if not hopped.any():
            break
        new.heights[rows[hopped]] = np.inf
    database.edges.add(new, halves)
    return pairs, status


def _peaks(energy: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The string and the inner image of each of the highest few peaks of each string."""
    padded = np.pad(energy, ((0, 0), (1, 1)), constant_values=-np.inf)
    peak = (energy > padded[:, :-2]) & (energy >= padded[:, 2:]) & np.isfinite(energy)
    peak[:, [0, -1]] &= ~peak[:, 1:-1].any(axis=1, keepdims=True)
    many = np.flatnonzero(peak.sum(axis=1) > _PEAKS)
    falling = np.argsort(np.where(peak[many], -energy[many], np.inf), axis=1)
    peak[many[:, None], falling[:, _PEAKS:]] = False
    string, image = np.nonzero(peak)
    return string, np.clip(image, 1, energy.shape[1] - 2)
