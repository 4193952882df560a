"""Energies along polylines, and their relaxation towards minimum-energy paths."""

import numpy as np

from jaxelm.engine.budget import Budget
from jaxelm.engine.descents import descend, relax, window
from jaxelm.engine.device import Device, take
from jaxelm.engine.states import line_tops
from jaxelm.kernels.descent import Rule

IMAGES = 14
_SWEEPS = 6
_SETTLED = 0.02
"""A string is at rest once a sweep moves no point by this share of their spacing."""
_SPACING = 1e-3


def straight(a: np.ndarray, b: np.ndarray, count: int) -> np.ndarray:
    """`count` evenly spaced points from each point of `a` to its point in `b`."""
    return a[:, None] + np.linspace(0, 1, count)[:, None] * (b - a)[:, None]


def rough_tops(device: Device, a: np.ndarray, b: np.ndarray, count: int = 9) -> np.ndarray:
    """The highest of a few energies on each segment. Good for ranking, but not a bound."""
    chunk = max(1, 2**19 // a.shape[1])
    tops = [
        device.evaluate(straight(a[at : at + chunk], b[at : at + chunk], count)).max(axis=1)
        for at in range(0, len(a), chunk)
    ]
    return np.concatenate([np.zeros(0), *tops])


def segment_tops(device: Device, a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The highest energy on each segment, and the share of the way at which it lies.

    Found by a dense scan and then a zoom on every peak in it.
    """
    counts = np.clip(np.ceil(device.length(b - a) / _SPACING), 4, 256).astype(int) + 1
    tops, chunk = np.empty((2, len(a))), max(1, 2**22 // (a.shape[1] * int(counts.max(initial=1))))
    for at in range(0, len(a), chunk):
        rows = slice(at, at + chunk)
        tops[:, rows] = _scan(device, a[rows], b[rows] - a[rows], counts[rows])
    return tops[0], tops[1]


def polyline_tops(device: Device, lines: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The highest energy on each polyline, and three points: its top, one ahead, one behind."""
    a, b = (part.reshape(-1, lines.shape[-1]) for part in (lines[:, :-1], lines[:, 1:]))
    tops, shares = segment_tops(device, a, b)
    count = lines.shape[1] - 1
    best = np.arange(len(lines)) * count + np.argmax(tops.reshape(-1, count), axis=1)
    return tops[best], np.stack([a[best] + shares[best, None] * (b - a)[best], b[best], a[best]])


def hidden_tops(device: Device, paths: list[np.ndarray]) -> np.ndarray:
    """The highest energy that a scan meets between the points of each descent's path."""
    a, b = (np.concatenate([path[part] for path in paths]) for part in (slice(-1), slice(1, None)))
    owner = np.repeat(np.arange(len(paths)), [len(path) - 1 for path in paths])
    counts = np.minimum(device.length(b - a) / (2 * _SPACING), 64).astype(int)
    segment = np.repeat(np.arange(len(a)), counts)
    share = (np.arange(len(segment)) - (np.cumsum(counts) - counts)[segment] + 1) / (
        counts[segment] + 1
    )
    tops, chunk = np.full(len(paths), -np.inf), max(1, 2**22 // a.shape[1])
    for at in range(0, len(segment), chunk):
        rows, part = segment[at : at + chunk], share[at : at + chunk, None]
        np.maximum.at(tops, owner[rows], device.evaluate(a[rows] + part * (b[rows] - a[rows])))
    return tops


def relaxed(device: Device, rule: Rule, a: np.ndarray, b: np.ndarray, budget: Budget) -> np.ndarray:
    """The string method: let evenly spaced points slide downhill, respace them, and repeat."""
    lines, live = straight(a, b, IMAGES), np.arange(len(a))
    for _ in range(_SWEEPS):
        old = lines[live]
        spacing = device.length(np.diff(old, axis=1)).mean(axis=1)
        moved = relax(device, rule, old.reshape(-1, a.shape[1]), np.repeat(spacing / 2, IMAGES))
        lines[live] = _respace(device, moved.reshape(old.shape))
        live = live[device.length(lines[live] - old).max(axis=1) > _SETTLED * spacing]
        if budget.spent or not len(live):
            break
    return lines


def no_climb(
    device: Device, rule: Rule, a: np.ndarray, b: np.ndarray, energy: np.ndarray
) -> np.ndarray:
    """Whether `b` is reached from `a`, whose energy is given, without rising.

    The way is the straight line or, along a curved valley, that line let down to the floor.
    """
    if device.space._discrete:
        level = line_tops(device, a, b, 8) <= energy + window(rule)
        level[level] = line_tops(device, a[level], b[level]) <= energy[level] + window(rule)
        return level
    bulge = segment_tops(device, a, b)[0] - energy
    level = bulge <= window(rule)
    rows = np.flatnonzero(
        ~level & np.isfinite(bulge) & (device.evaluate(b) >= energy - window(rule))
    )
    if len(rows):
        inner = straight(a[rows], b[rows], 2 * IMAGES)
        floor = descend(device, rule, inner.reshape(-1, a.shape[1])).x.reshape(inner.shape)
        # Chords of a valley bulge less and less as they shorten. A ridge does not.
        level[rows] = polyline_tops(device, floor)[0] - energy[rows] <= 0.01 * bulge[rows]
    return level


def _respace(device: Device, lines: np.ndarray) -> np.ndarray:
    lengths = device.length(np.diff(lines, axis=1)) + 1e-300
    ends = np.cumsum(lengths, axis=1)
    wanted = ends[:, -1:] * np.linspace(0, 1, IMAGES)
    segment = np.zeros(wanted.shape, int)
    for end in ends.T[:-1]:
        segment += wanted > end[:, None]
    rows = np.arange(len(lines))[:, None]
    back = np.clip((ends[rows, segment] - wanted) / lengths[rows, segment], 0, 1)[..., None]
    points, first = lines.reshape(-1, lines.shape[-1]), rows * IMAGES + segment
    return take(points, first + 1) * (1 - back) + take(points, first) * back


def _scan(device: Device, start: np.ndarray, span: np.ndarray, counts: np.ndarray) -> np.ndarray:
    line, first = np.repeat(np.arange(len(counts)), counts), np.cumsum(counts) - counts
    step = np.repeat(1 / (counts - 1), counts)
    share = (np.arange(len(line)) - first.repeat(counts)) * step
    points = span.repeat(counts, axis=0)
    points *= share[:, None]
    points += start.repeat(counts, axis=0)
    energy = device.evaluate(points)

    before, after = np.roll(energy, 1), np.roll(energy, -1)
    before[first] = after[first - 1] = -np.inf
    peaks = np.flatnonzero((energy > before) & (energy >= after))
    line, share, step, energy = line[peaks], share[peaks], step[peaks], energy[peaks]
    live = np.flatnonzero(np.isfinite(energy))
    for zoom in range(10):
        step = step / 3
        shares = np.clip(share[live, None] + step[live, None] * np.array([-2, -1, 1, 2]), 0, 1)
        here, way = take((start, span), line[live])
        around = device.evaluate(here[:, None] + shares[..., None] * way[:, None])
        best = (np.arange(len(live)), np.argmax(around, axis=1))
        share[live] = np.where(around[best] > energy[live], shares[best], share[live])
        energy[live] = np.maximum(energy[live], around[best])
        at_an_end = (share[live] % 1 == 0) & (zoom >= 1)
        live = live[~at_an_end & np.isfinite(energy[live])]
        if not len(live):
            break
    order = np.lexsort((energy, line))
    top = order[np.searchsorted(line[order], np.arange(len(counts)), side="right") - 1]
    return np.stack([energy[top], share[top]])
