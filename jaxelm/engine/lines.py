"""Energies along polylines, and their relaxation towards minimum-energy paths."""

import numpy as np

from jaxelm.engine.budget import Budget
from jaxelm.engine.descents import descend, relax, window
from jaxelm.engine.device import Device
from jaxelm.kernels.descent import Rule

IMAGES = 14
_SWEEPS = 8
_SPACING = 1e-3


def straight(a: np.ndarray, b: np.ndarray, count: int) -> np.ndarray:
    """`count` evenly spaced points from each point of `a` to its point in `b`."""
    return a[:, None] + np.linspace(0, 1, count)[:, None] * (b - a)[:, None]


def rough_tops(device: Device, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The highest of a few energies on each segment. Good for ranking, but not a bound."""
    chunk = max(1, 2**19 // a.shape[1])
    tops = [
        device.evaluate(straight(a[at : at + chunk], b[at : at + chunk], 9)).max(axis=1)
        for at in range(0, len(a), chunk)
    ]
    return np.concatenate([np.zeros(0), *tops])


def segment_tops(device: Device, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The highest energy on each segment: a dense scan, then a zoom on every peak in it."""
    counts = np.clip(np.ceil(device.length(b - a) / _SPACING), 8, 256).astype(int) + 1
    tops, chunk = np.empty(len(a)), max(1, 2**22 // (a.shape[1] * int(counts.max(initial=1))))
    for at in range(0, len(a), chunk):
        rows = slice(at, at + chunk)
        tops[rows] = _scan(device, a[rows], b[rows] - a[rows], counts[rows])
    return tops


def polyline_tops(device: Device, lines: np.ndarray) -> np.ndarray:
    """The highest energy on each polyline."""
    a, b = (part.reshape(-1, lines.shape[-1]) for part in (lines[:, :-1], lines[:, 1:]))
    return segment_tops(device, a, b).reshape(len(lines), lines.shape[1] - 1).max(axis=1)


def relaxed(device: Device, rule: Rule, a: np.ndarray, b: np.ndarray, budget: Budget) -> np.ndarray:
    """The string method: let evenly spaced points slide downhill, respace them, and repeat."""
    lines = straight(a, b, IMAGES)
    for _ in range(_SWEEPS):
        spacing = device.length(np.diff(lines, axis=1)).mean(axis=1)
        moved = relax(device, rule, lines.reshape(-1, a.shape[1]), np.repeat(spacing / 2, IMAGES))
        lines = _respace(device, moved.reshape(lines.shape))
        if budget.spent:
            break
    return lines


def no_climb(device: Device, rule: Rule, a: np.ndarray, b: np.ndarray, energy: np.ndarray) -> np.ndarray:
    """Whether `b` is reached from `a`, whose energy is given, without rising.

    The way is the straight line or, along a curved valley, that line let down to the floor.
    """
    bulge = segment_tops(device, a, b) - energy
    level = bulge <= window(rule)
    rows = np.flatnonzero(~level & np.isfinite(bulge) & (device.evaluate(b) >= energy - window(rule)))
    if len(rows):
        inner = straight(a[rows], b[rows], 2 * IMAGES)
        floor = descend(device, rule, inner.reshape(-1, a.shape[1])).x.reshape(inner.shape)
        # Chords of a valley bulge less and less as they shorten. A ridge does not.
        level[rows] = polyline_tops(device, floor) - energy[rows] <= 0.01 * bulge[rows]
    return level


def _respace(device: Device, lines: np.ndarray) -> np.ndarray:
    lengths = device.length(np.diff(lines, axis=1)) + 1e-300
    ends = np.cumsum(lengths, axis=1)
    wanted = ends[:, -1:] * np.linspace(0, 1, IMAGES)
    segment = np.minimum(np.sum(wanted[:, :, None] > ends[:, None, :], axis=2), IMAGES - 2)
    rows = np.arange(len(lines))[:, None]
    back = np.clip((ends[rows, segment] - wanted) / lengths[rows, segment], 0, 1)[..., None]
    return lines[rows, segment + 1] * (1 - back) + lines[rows, segment] * back


def _scan(device: Device, start: np.ndarray, span: np.ndarray, counts: np.ndarray) -> np.ndarray:
    line, first = np.repeat(np.arange(len(counts)), counts), np.cumsum(counts) - counts
    step = 1 / (counts[line] - 1)
    share = (np.arange(len(line)) - first[line]) * step
    energy = device.evaluate(start[line] + share[:, None] * span[line])
    tops = np.maximum.reduceat(energy, first)

    before, after = np.roll(energy, 1), np.roll(energy, -1)
    before[first] = after[first - 1] = -np.inf
    peaks = np.flatnonzero((energy > before) & (energy >= after) & np.isfinite(tops[line]))
    line, share, step = line[peaks], share[peaks], step[peaks]
    for _ in range(9):
        step = step / 3
        shares = np.clip(share[:, None] + step[:, None] * np.arange(-2, 3), 0, 1)
        energy = device.evaluate(start[line, None] + shares[..., None] * span[line, None])
        share = shares[np.arange(len(shares)), np.argmax(energy, axis=1)]
        np.maximum.at(tops, line, energy.max(axis=1))
    return tops
