"""Follow a valley whose floor falls too gently for a descent, or for energies to show it.

A slope is known far more finely than a difference of energies. So each step goes along the slope on
the soft axes, and Newton's method on the stiff ones brings it back to the floor.
"""

import numpy as np

from jaxelm.engine.local.interface import Local
from jaxelm.engine.local.rules import CAP, spread
from jaxelm.engine.local.stationary import coordinates, fall, place
from jaxelm.engine.runtime.rows import put, take
from jaxelm.kernels.newton import Site

_JITTER, _FIRST, _SHORTEST = 1e-9, 1e-2, 1e-4
"""Zoomed, in the smooth chart: the move that tells a slope from rounding; and steps."""
_GENTLE = 0.01
"""In spreads: what such a slope loses across the whole space, at most."""
_ROUNDING = 1e-14
"""Of a curvature, as a share of the greatest."""
_SLACK = 1e-3
"""In windows."""
_STEPS, _CORRECTIONS = 80, 4
_RETREAT = 0.3
"""The share of a step that the next has, after a miss or a turn. So much of it may be corrected."""


def followed(local: Local, site: Site) -> tuple[np.ndarray, np.ndarray]:
    """The rows that lie on such a slope, and not at its foot; and the points that it leads to."""
    starts = site.coords
    zoom, rows = local.rule.zoom, np.flatnonzero(_gentle(local, site))
    if len(rows):
        real, site = _beside(local, take(site, rows))
        rows, site = rows[real], take(site, real)
    step = np.full(len(rows), _FIRST * zoom)
    for _ in range(_STEPS):
        if not len(live := np.flatnonzero(step > _SHORTEST * zoom)):
            break
        old = take(site, live)
        new, good, onward = _step(local, old, step[live])
        put(site, live[good], take(new, good))
        step[live] = np.where(onward, np.minimum(2 * step[live], CAP), _RETREAT * step[live])
        step[live] *= _gentle(local, take(site, live))
    ends = site.coords[: len(rows)]
    moved = np.linalg.norm(ends - starts[rows], axis=1) > 2 * _FIRST * zoom
    return rows[moved], place(local.program, ends[moved]) if moved.any() else ends[:0, :1]


def _beside(local: Local, site: Site) -> tuple[np.ndarray, Site]:
    """Whether the slope is more than rounding a little way along the floor, and the sites there.

    At the very top of a floor there is none. In the smooth chart, a bound may be such a top.
    """
    rng, zoom = np.random.default_rng(0), local.rule.zoom
    shares = rng.normal(size=local.geometry.dim) * _soft(local, site)
    u = site.coords + _FIRST * zoom * _unit(np.einsum("nk,nkd->nd", shares, site.axes))
    u = coordinates(local.program, place(local.program, u))
    jitter = _JITTER * zoom * rng.normal(size=(2, 1, local.geometry.dim))
    both = _floor(local, np.concatenate(u + jitter))
    (here, there), new = np.split(_slope(local, both), 2), take(both, slice(len(u)))
    real = np.abs(here - there).max(axis=1) < _RETREAT * np.abs(here).max(axis=1)
    return real & _joined(local, site, new, u - site.coords), new


def _joined(local: Local, old: Site, new: Site, move: np.ndarray) -> np.ndarray:
    """A ridge inside a move would spoil the trapezoid rule, or throw the correction far off."""
    made = new.coords - old.coords
    foretold = np.sum((_slope(local, old) + _slope(local, new)) * made, axis=1) / 2
    miss, slack = np.abs(new.energy - old.energy - foretold), local.window_at(old.energy) * _SLACK
    near = np.linalg.norm(made - move, axis=1) <= _RETREAT * np.linalg.norm(move, axis=1)
    return near & (miss <= slack + np.abs(foretold) / 2)


def _step(local: Local, old: Site, step: np.ndarray) -> tuple[Site, np.ndarray, np.ndarray]:
    """Where it leads; whether that is on the same floor; and whether that falls on."""
    slope = _slope(local, old)
    move = -step[:, None] * _unit(slope)
    new = _floor(local, old.coords + move)
    ahead = _slope(local, new)
    good = _joined(local, old, new, move) & (np.sum((slope + ahead) * move, axis=1) <= 0)
    return new, good, good & (np.sum(_unit(ahead) * _unit(slope), axis=1) > 0)


def _floor(local: Local, u: np.ndarray) -> Site:
    """Some of Newton's steps along the stiff axes."""
    for _ in range(_CORRECTIONS):
        site = fall(local, place(local.program, u), 1, exact=True)[1]
        stiff = ~_soft(local, site)
        moves = np.nan_to_num(site.slopes * stiff / np.where(stiff, site.curvatures, 1))
        u = site.coords - np.einsum("nk,nkd->nd", moves, np.nan_to_num(site.axes))
        if np.abs(moves).max() < _JITTER**1.5 * local.rule.zoom:
            break
    return site


def _soft(local: Local, site: Site) -> np.ndarray:
    """The softest axis, and any along which Newton's step would be long or mere rounding."""
    least = np.maximum(_ROUNDING * site.curvatures[:, -1:], site.curvatures[:, :1])
    least = np.maximum(least, local.window_at(site.energy)[:, None])
    return ~((site.curvatures > least) & (CAP * site.curvatures > np.abs(site.slopes)))


def _slope(local: Local, site: Site) -> np.ndarray:
    """The gradient's part along the soft axes."""
    return np.nan_to_num(np.einsum("nk,nkd->nd", site.slopes * _soft(local, site), site.axes))


def _gentle(local: Local, site: Site) -> np.ndarray:
    return np.abs(_slope(local, site)).max(axis=1) < _GENTLE * spread(local.rule)


def _unit(v: np.ndarray) -> np.ndarray:
    v = v / (np.abs(v).max(axis=1, keepdims=True) + np.finfo(float).tiny)
    return v / np.maximum(np.linalg.norm(v, axis=1, keepdims=True), 1)
