"""Lead each side of a saddle to a minimum, by a polyline that provably stays below the saddle.

Sets of low energy can join only at such saddles, so these paths fix the whole tree.
"""

from typing import NamedTuple

import numpy as np

from jaxelm.proofs.boxes import Domain
from jaxelm.proofs.enclosure import Bounds, Energy
from jaxelm.proofs.newton import Ball, applied, axes_of, quadratic, within_face
from jaxelm.proofs.pruning import Points

_PUSHES = 0.03 * 0.25 ** np.arange(16)
"""As shares of the domain: the steps off a saddle that are tried."""
_STEPS, _LONGEST = 2000, 0.25
_PAIRS = 2**22
"""Of points and minima, whose distances are held at once."""


class Passes(NamedTuple):
    """For each saddle."""

    ends: np.ndarray
    """The minima on its two sides, or -1 where no path was found."""
    lines: list[np.ndarray]
    """From one over the saddle to the other. Periodic coordinates are not wrapped."""
    sides: np.ndarray
    """The points before and after the saddle."""
    boxes: int
    calls: int


def trace(energy: Energy, domain: Domain, saddles: Points, minima: Points) -> Passes:
    """All minima below the saddles must be given."""
    sides, lengths, calls = _sides(energy, domain, saddles)
    x, level = sides.reshape(-1, energy.dim).copy(), saddles.floor.repeat(2)
    radius, ends = 2 * lengths.repeat(2), np.full(len(x), -1)
    live, trail = np.flatnonzero(radius > 0), [(np.arange(len(x)), x.copy())]
    here, boxes = energy.over(Bounds(x, x), 2), len(x) * (calls + 1)
    for _ in range(_STEPS):
        if not len(live):
            break
        start, (value, gradient, hessian) = x[live], (part.rows(live) for part in here)
        trial = _trial(domain, start, gradient.middle, hessian.middle, radius[live])
        nearest = _nearest(domain, minima.x, start)
        goal = domain.image(minima.x[nearest], start)
        pairs = np.array(
            [np.concatenate([start, start, trial]), np.concatenate([goal, trial, trial])]
        )
        bounds = energy.over(Bounds(pairs.min(axis=0), pairs.max(axis=0)), 2)
        home, step, there = (
            [part.rows(k) for part in bounds] for k in np.split(np.arange(3 * len(live)), 3)
        )
        arrived = _top(value, gradient, home, goal - start) < level[live]
        arrived &= minima.top[nearest] < level[live]
        moved = _top(value, gradient, step, trial - start) < level[live]
        moved &= ~arrived & (there[0].middle < value.middle)

        ends[live[arrived]], x[live[moved]] = nearest[arrived], trial[moved]
        for old, new in zip(here, there, strict=True):
            old.low[live[moved]], old.high[live[moved]] = new.rows(moved)
        trail += [(live[moved], trial[moved]), (live[arrived], goal[arrived])]
        radius[live] = np.minimum(radius[live] * np.where(moved, 2, 0.3), _LONGEST)
        boxes, calls = boxes + 3 * len(live), calls + 1
        live = live[~arrived & (radius[live] > _PUSHES[-1] / 100)]

    owners, points = map(np.concatenate, zip(*trail, strict=True))
    halves = np.split(
        points[np.argsort(owners, kind="stable")], np.cumsum(np.bincount(owners))[:-1]
    )
    lines = [
        np.vstack([a[::-1], s, b])
        for a, s, b in zip(halves[::2], saddles.x, halves[1::2], strict=True)
    ]
    return Passes(ends.reshape(-1, 2), lines, sides, boxes, calls)


def _sides(energy: Energy, domain: Domain, saddles: Points) -> tuple[np.ndarray, np.ndarray, int]:
    """Points to which the energy curves down all the way from the saddle, wherever exactly that is;
    how far out they lie, or 0 if there are none; and the calls that it took."""
    way = saddles.axis / np.abs(saddles.axis / domain.width).max(axis=1, keepdims=True)
    lengths, rows, calls = np.zeros(len(way)), np.arange(len(way)), 0
    for push in _PUSHES:
        x, radius, offset = saddles.x[rows], saddles.radius[rows], push * way[rows]
        blur = radius + 1e-15 * np.abs(offset)
        around = Ball(x, blur + np.abs(offset)).bounds
        beside = Ball(np.concatenate([x - offset, x + offset]), np.concatenate([blur, blur])).bounds
        tops = energy.over(beside, 0)[0].high.reshape(2, -1).max(axis=0)
        good = (quadratic(energy.over(around, 2)[2], way[rows]) < 0) & (tops < saddles.floor[rows])
        room = np.minimum(around.low - domain.low, domain.high - around.high)
        good &= np.all((room > 0) | domain.periodic | (offset == 0), axis=1)
        lengths[rows[good]], rows, calls = push, rows[~good], calls + 1
        if not len(rows):
            break
    return saddles.x[:, None] + (lengths[:, None] * way)[:, None] * [[-1], [1]], lengths, calls


def _trial(
    domain: Domain, x: np.ndarray, gradient: np.ndarray, hessian: np.ndarray, radius: np.ndarray
) -> np.ndarray:
    """A damped step of Newton's, which goes down along every axis."""
    free = domain.periodic | np.where(gradient > 0, x > domain.low, x < domain.high)
    scaled = np.nan_to_num(hessian * domain.width * domain.width[:, None], posinf=0, neginf=0)
    curvatures, axes = axes_of(within_face(free, scaled, 1), np.ones(x.shape))
    slopes = applied(axes, np.nan_to_num(gradient * domain.width * free))
    steepness = np.linalg.norm(slopes, axis=1, keepdims=True)
    sizes = np.abs(slopes) / (np.abs(curvatures) + steepness / radius[:, None] + 1e-300)
    off_a_saddle = (curvatures < 0) * radius[:, None] / 10
    sizes = np.maximum(sizes, off_a_saddle)
    return domain.clipped(x - applied(axes.mT, np.copysign(sizes, slopes)) * free * domain.width)


def _top(value: Bounds, gradient: Bounds, over: list[Bounds], move: np.ndarray) -> np.ndarray:
    """A bound on the energy along a move, from that at its start and from those over its box."""
    terms = move * np.where(move > 0, gradient.high, gradient.low)
    rise = terms.sum(axis=1) + np.maximum(quadratic(over[2], move), 0) * (0.5 + 1e-13)
    rise += 1e-13 * np.abs(terms).sum(axis=1)
    smooth = np.isfinite([*over[2]]).all(axis=(0, 2, 3)) & ~np.isnan(over[0].high)
    by_taylor = np.nextafter(value.high + np.maximum(rise, 0), np.inf)
    return np.fmin(np.where(smooth, by_taylor, np.inf), over[0].high)


def _nearest(domain: Domain, minima: np.ndarray, x: np.ndarray) -> np.ndarray:
    def features(points: np.ndarray) -> np.ndarray:
        shares = (points - domain.low) / domain.width
        turns = 2 * np.pi * shares[:, domain.periodic]
        return np.hstack([shares[:, ~domain.periodic], np.cos(turns) / 6, np.sin(turns) / 6])

    known = features(minima)
    parts = np.array_split(features(x), len(x) * len(known) // _PAIRS + 1)
    return np.concatenate(
        [np.argmin(np.sum(known**2, axis=1) / 2 - p @ known.T, axis=1) for p in parts]
    )
