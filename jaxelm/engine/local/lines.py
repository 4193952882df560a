"""Energies along polylines, and their relaxation towards minimum-energy paths."""

from typing import Any

import numpy as np

from jaxelm.engine.local.descents import Ends
from jaxelm.engine.local.interface import Local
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
    needed = np.ceil(local.geometry.length(b - a) / (_SPACING * local.rule.zoom))
    counts = np.clip(needed, *_SCAN).astype(int) + 1
    crowding = np.log(np.maximum(needed / counts, 1 + 1e-6)) / 2
    tops, shares = np.empty((2, len(a)))
    for rows in chunks(len(a), 8 * _ENTRIES // (a.shape[1] * int(counts.max(initial=1)))):
        segments = take((a, b - a, counts, crowding), rows)
        tops[rows], shares[rows] = _scan(local.program, *segments)
    return tops, shares


def scanned(
    program: Program, a: np.ndarray, b: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """As `segment_tops`, from so many evenly spaced points on each segment."""
    return _scan(program, a, b - a, np.full(len(a), count), np.full(len(a), 1e-6))


def polyline_tops(local: Local, lines: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The highest energy on each polyline, and three points: its top, one ahead, one behind."""
    a, b = (part.reshape(-1, lines.shape[-1]) for part in (lines[:, :-1], lines[:, 1:]))
    tops, shares = segment_tops(local, a, b)
    count = lines.shape[1] - 1
    best = np.arange(len(lines)) * count + np.argmax(tops.reshape(-1, count), axis=1)
    a, b = a[best], b[best]
    return tops[best], np.stack([a + shares[best, None] * (b - a), b, a])


def retraced(
    local: Local, routes: np.ndarray, heights: np.ndarray, stride: int = _STRIDE
) -> tuple[np.ndarray, Ends]:
    """Whether the descent from either end of each route steps over something higher than it; and
    where those descents end. Any way below that height will do, so chords are tried first."""
    x = routes[:, [0, -1]].reshape(-1, routes.shape[-1])
    points, owner, ends = local.descender.trajectories(local.rule, x, stride)
    span = np.diff(points, axis=0)
    needed = local.geometry.length(span) / (2 * _SPACING * local.rule.zoom)
    counts = np.minimum(needed, stride * _HIDDEN_SCAN).astype(int)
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
    local.program.prepare_step(step, np.empty((1, IMAGES, local.geometry.size)), **options)


def relaxed(local: Local, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The string from each point of `a` to its point in `b`, after a few sweeps."""
    step, options = _strings(local)
    return local.program.search(step, straight(a, b, IMAGES), **options)


def _strings(local: Local) -> tuple[type[Step], dict[str, Any]]:
    step = ImproveStrings if local.program.hooks.descent else SlideStrings
    return step, {"shared": (local.plain_rule,), "lanes": max(1, local.program.width // 16)}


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
    program: Program, start: np.ndarray, span: np.ndarray, counts: np.ndarray, crowding: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    line = np.repeat(np.arange(len(counts)), counts)
    first = np.cumsum(counts) - counts
    step = np.repeat(1 / (counts - 1), counts)
    share = (np.arange(len(line)) - first.repeat(counts)) * step
    energy = _along(program, start, span, line, _crowded(share, crowding[line]))

    before, after = np.roll(energy, 1), np.roll(energy, -1)
    before[first] = after[first - 1] = -np.inf
    peaks = np.flatnonzero((energy > before) & (energy >= after))
    line, share, step, energy = take((line, share, step, energy), peaks)
    # A peak at an end is that end itself, unless the energy rises just inside it.
    ends = np.flatnonzero(np.isin(peaks, [first, first + counts - 1]))
    inside = share[ends] + np.sign(0.5 - share[ends]) * _INSIDE * step[ends]
    falls = _along(program, start, span, line[ends], _crowded(inside, crowding[line[ends]]))
    live = np.setdiff1d(np.flatnonzero(np.isfinite(energy)), ends[falls <= energy[ends]])
    for _ in range(_ZOOMS):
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
