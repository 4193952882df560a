"""Energies along polylines, and their relaxation towards minimum-energy paths."""

from typing import Any

import numpy as np

from jaxelm.engine.local.descents import Ends
from jaxelm.engine.local.interface import Local
from jaxelm.engine.local.rules import spread
from jaxelm.engine.runtime.program import Program
from jaxelm.engine.runtime.rows import chunks, take
from jaxelm.kernels.steps import Step
from jaxelm.kernels.strings import ImproveStrings, SlideStrings

IMAGES = 14
"""Points on a string."""
_SPACING = 1e-3
"""Of the points of a scan, zoomed."""
_SCAN = (4, 256)
"""Limits on the intervals in the scan of one segment."""
_HIDDEN_SCAN = 64
"""The most points between two of a descent's own."""
_STRIDE = 4
"""Steps of a descent that one chord spans."""
_ZOOMS = 10
"""Each narrows a peak's place threefold."""
_INSIDE = 1e-3
"""As a share of the spacing."""
_THRIFT = 30
"""So many times fewer points are scanned where evaluations are dear, and strings have half."""
_PARABOLAS, _SETTLED = 3, 1e-3
"""They then find a peak: until one promises less than this share of what the scan rose by."""
_SKEW = 0.05
"""A peak that is no parabola may be higher by this share of the drop to its nearer sample."""
_SWEEPS = (6, 2)
"""Of a string; the second where evaluations are dear."""
_ENTRIES = 2**19
"""Coordinates that are held at once."""
_BATCHES = 16
"""Of a scan's points, for each device, that are held at once."""


def straight(a: np.ndarray, b: np.ndarray, count: int) -> np.ndarray:
    """`count` evenly spaced points from each point of `a` to its point in `b`."""
    shares = np.linspace(0, 1, count)
    return np.stack([np.ones(count), shares], axis=1) @ np.stack([a, b - a], axis=1)


def rough_tops(program: Program, a: np.ndarray, b: np.ndarray, count: int = 9) -> np.ndarray:
    """The highest of a few energies on each segment. Good for ranking, but not a bound."""
    tops = np.empty(len(a))
    for rows in chunks(len(a), _held(program) // count):
        tops[rows] = program.evaluate(straight(a[rows], b[rows], count)).max(axis=1)
    return tops


def segment_tops(local: Local, a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The highest energy on each segment, and the share of the way at which it lies.

    Found by a dense scan and then a closer look at every peak in it. A segment that is too long for
    that is scanned most densely at its ends, where the wells are.
    """
    needed = np.ceil(local.geometry.length(b - a) / (_SPACING * local.rule.zoom * _sparing(local)))
    least, most = _SCAN
    counts = (
        np.clip(needed, least // (1 + local.program.thrifty), most / _sparing(local)).astype(int)
        + 1
    )
    crowding = np.log(np.maximum(needed / counts, 1 + 1e-6)) / 2
    tops, shares = np.empty((2, len(a)))
    for rows in chunks(len(a), 8 * _ENTRIES // (a.shape[1] * int(counts.max(initial=1)))):
        segments = take((a, b - a, counts, crowding), rows)
        tops[rows], shares[rows] = _scan(local.program, *segments)
    return tops, shares


def scanned(
    program: Program,
    a: np.ndarray,
    b: np.ndarray,
    count: int | np.ndarray,
    known: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """As `segment_tops`, from so many evenly spaced points on each segment. The energies at its
    two ends may be `known`."""
    return _scan(program, a, b - a, np.full(len(a), count), np.full(len(a), 1e-6), known)


def polyline_tops(local: Local, lines: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The highest energy on each polyline, and three points: its top, one ahead, one behind."""
    a, b = (part.reshape(-1, lines.shape[-1]) for part in (lines[:, :-1], lines[:, 1:]))
    tops, shares = segment_tops(local, a, b)
    count = lines.shape[1] - 1
    best = np.arange(len(lines)) * count + np.argmax(tops.reshape(-1, count), axis=1)
    a, b = a[best], b[best]
    return tops[best], np.stack([a + shares[best, None] * (b - a), b, a])


def bounds(local: Local, lines: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`polyline_tops` for the tree. A coarse scan may miss a little, and must not undercut the
    saddle that it passes."""
    tops, around = polyline_tops(local, lines)
    return tops + local.program.thrifty * _SETTLED * spread(local.rule), around


def retraced(
    local: Local, routes: np.ndarray, heights: np.ndarray, stride: int = _STRIDE
) -> tuple[np.ndarray, Ends]:
    """Whether the descent from either end of each route steps over something higher than it; and
    where those descents end. Any way below that height will do, so chords are tried first."""
    x = routes[:, [0, -1]].reshape(-1, routes.shape[-1])
    points, owner, ends = local.descender.trajectories(local.rule, x, stride)
    span = np.diff(points, axis=0)
    needed = local.geometry.length(span) / (2 * _SPACING * local.rule.zoom)
    counts = (np.minimum(needed, stride * _HIDDEN_SCAN) / _sparing(local)).astype(int)
    counts *= owner[1:] == owner[:-1]
    segment = np.repeat(np.arange(len(span)), counts)
    rank = np.arange(len(segment)) - (np.cumsum(counts) - counts)[segment]
    share = (rank + 1) / (counts[segment] + 1)
    tops = np.full(len(x), -np.inf)
    np.maximum.at(tops, owner[segment], _along(local.program, points, span, segment, share))
    hopped = tops.reshape(-1, 2).max(axis=1) > heights + local.window_at(heights)
    if stride > 1 and hopped.any():
        hopped[hopped] = retraced(local, routes[hopped], heights[hopped], 1)[0]
    return hopped, ends


def prepare(local: Local) -> None:
    """Begin to compile the string method."""
    step, options = _strings(local)
    local.program.prepare_step(step, np.empty((1, _images(local), local.geometry.size)), **options)


def relaxed(local: Local, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The string from each point of `a` to its point in `b`, after a few sweeps."""
    step, options = _strings(local)
    return local.program.search(step, straight(a, b, _images(local)), **options)


def _strings(local: Local) -> tuple[type[Step], dict[str, Any]]:
    step = ImproveStrings if local.program.hooks.descent else SlideStrings
    shared = (local.plain_rule, np.int32(_SWEEPS[local.program.thrifty]))
    return step, {"shared": shared, "lanes": max(1, local.program.width // 16)}


def _images(local: Local) -> int:
    return IMAGES // (1 + local.program.thrifty)


def _sparing(local: Local) -> int:
    return _THRIFT if local.program.thrifty else 1


def _held(program: Program) -> int:
    """Points are made a few batches at a time, so that they stay in the cache."""
    return _BATCHES * program.devices * program.wide


def _along(
    program: Program, start: np.ndarray, span: np.ndarray, line: np.ndarray, share: np.ndarray
) -> np.ndarray:
    """Energies at some shares of the way along some lines."""
    energy = np.empty(len(line))
    for rows in chunks(len(line), _held(program)):
        points = take(span, line[rows])
        points *= share[rows, None]
        points += take(start, line[rows])
        energy[rows] = program.evaluate(points)
    return energy


def _crowded(share: np.ndarray, crowding: np.ndarray) -> np.ndarray:
    """Even shares of the way, drawn towards both ends by a factor of about exp(2 crowding)."""
    return (1 + np.tanh(crowding * (2 * share - 1)) / np.tanh(crowding)) / 2


def _scan(
    program: Program,
    start: np.ndarray,
    span: np.ndarray,
    counts: np.ndarray,
    crowding: np.ndarray,
    known: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    line = np.repeat(np.arange(len(counts)), counts)
    first = np.cumsum(counts) - counts
    step = np.repeat(1 / (counts - 1), counts)
    share = (np.arange(len(line)) - first.repeat(counts)) * step
    energy = np.empty(len(line))
    unknown = np.full(len(line), known is None) | ((share > 0) & (share < 1 - step / 2))
    energy[~unknown] = np.ravel(known) if known is not None else 0
    energy[unknown] = _along(
        program, start, span, line[unknown], _crowded(share, crowding[line])[unknown]
    )

    before, after = np.roll(energy, 1), np.roll(energy, -1)
    before[first] = after[first - 1] = -np.inf
    peaks = np.flatnonzero((energy > before) & (energy >= after))
    line, share, step, energy = take((line, share, step, energy), peaks)
    # A peak at an end is that end itself, unless the energy rises just inside it.
    ends = np.flatnonzero(np.isin(peaks, [first, first + counts - 1]))
    inward = np.sign(0.5 - share[ends]) * step[ends]
    inside = share[ends] + _INSIDE * _THRIFT**program.thrifty * inward
    falls = _along(program, start, span, line[ends], _crowded(inside, crowding[line[ends]]))
    live = np.setdiff1d(np.flatnonzero(np.isfinite(energy)), ends[falls <= energy[ends]])
    if program.thrifty:
        places = share + np.outer([-1, 0, 1], step)
        heights = np.stack([before[peaks], energy, after[peaks]])
        places[:, ends] = share[ends], inside, share[ends] + inward
        heights[:, ends] = energy[ends], falls, np.maximum(before, after)[peaks[ends]]
        segments = take((start, span, crowding), line[live])
        share[live], energy[live] = _by_parabolas(
            program, *segments, places[:, live], heights[:, live]
        )
    for _ in range(0 if program.thrifty else _ZOOMS):
        if not len(live):
            break
        step = step / 3
        shares = np.clip(share[live, None] + step[live, None] * np.array([-2, -1, 1, 2]), 0, 1)
        here, way = take((start, span), line[live])
        along = _crowded(shares, crowding[line[live], None])
        around = program.evaluate(here[:, None] + along[..., None] * way[:, None])
        best = (np.arange(len(live)), np.argmax(around, axis=1))
        share[live] = np.where(around[best] > energy[live], shares[best], share[live])
        energy[live] = np.maximum(energy[live], around[best])
        live = live[np.isfinite(energy[live])]
    order = np.lexsort((energy, line))
    top = order[np.searchsorted(line[order], np.arange(len(counts)), side="right") - 1]
    return energy[top], _crowded(share[top], crowding)


def _by_parabolas(
    program: Program,
    start: np.ndarray,
    span: np.ndarray,
    crowding: np.ndarray,
    places: np.ndarray,
    heights: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """From three shares of each line, of which the middle one is highest: the place of the peak,
    and a bound on its height."""
    places, heights = places.copy(), heights.copy()
    enough = _SETTLED * np.ptp(heights, axis=0)
    for number in range(_PARABOLAS + 1):
        with np.errstate(all="ignore"):
            slopes = np.diff(heights, axis=0) / np.diff(places, axis=0)
            bend = (slopes[1] - slopes[0]) / (places[2] - places[0])
            move = np.nan_to_num((places[0] - places[1] - slopes[0] / bend) / 2, False, 0, 0, 0)
            gain = np.nan_to_num(-bend * move**2)
        if number == _PARABOLAS or not len(rows := np.flatnonzero(gain > enough)):
            break
        new = places[1, rows] + move[rows]
        there = _along(program, start, span, rows, _crowded(new, crowding[rows]))
        side = np.where(move[rows] * (places[2, rows] - places[1, rows]) > 0, 2, 0)
        higher = there > heights[1, rows]
        for table, value in ((places, new), (heights, there)):
            table[np.where(higher, 2 - side, side), rows] = np.where(higher, table[1, rows], value)
            table[1, rows] = np.where(higher, value, table[1, rows])
    return places[1], heights[1] + 2 * gain + _SKEW * (heights[1] - heights[::2].max(axis=0))
