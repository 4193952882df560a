"""How an energy behaves far from its minima, as seen along rays."""

import numpy as np

from jaxelm.engine.local.descents import Ends
from jaxelm.engine.local.probing import reliable
from jaxelm.engine.runtime.program import Program
from jaxelm.landscape.internal import layout_size
from jaxelm.spaces.geometry import Geometry

_AXES, _RANDOM_RAYS = 128, 16
"""Rays run both ways along the axes, or along so many of them, and in some random directions."""
_NEAREST, _HALVINGS = 1e-6, 12
"""The search for a rim begins at this share of the region's width."""
_HORIZON = 1e6
"""In widths of the region. What reaches so far is taken to go on for ever."""
_FAR = 1e3
"""From there to the horizon, the energy's growth is measured."""
_VALLEY = 30.0
"""A descent that ends so many widths out lies in a valley that leads to infinity."""
_WALKERS, _WALKS = 128, 12
"""For tracing a sublevel set."""
_DECADES, _AT_ONCE = np.arange(0, 150, 0.5), 20
"""How far a falling ray is followed, in widths of the region; and its points in one batch."""


def falling(program: Program, x: np.ndarray, energy: float) -> ValueError:
    """The error for an energy that has fallen so low at a far point."""
    return ValueError(
        f"The energy falls without limit, or has no lowest point: it is {energy:.7g} at "
        f"{_where(program.geometry, x)}, and goes on falling beyond. Add a prior or a penalty that "
        "grows with the parameters, or map a spaces.Box."
    )


def further_down(
    program: Program, region: Geometry, x: np.ndarray, way: np.ndarray, slack: float
) -> np.ndarray:
    """The bottom of the lowest ray that leads from a point out of the region without a climb, and
    then rises again; as a batch of one, or of none.

    Rays run along the axes, and one more `way`. Energies within the `slack` count as equal.
    """
    ways = np.vstack([_axes(region, program.lanes), way / (region.length(way) + 1e-300)])
    best, bottom = program.evaluate(x[None])[0], x[None][:0]
    points, lowest = np.tile(x, (len(ways), 1)), np.full(len(ways), best)
    for decades in np.split(_DECADES, np.arange(1, len(_DECADES), _AT_ONCE)):
        with np.errstate(all="ignore"):
            line = _floored(region, x + 10.0 ** decades[:, None, None] * ways)
        going = np.ones(len(ways), bool)
        for here, energy in zip(line, program.evaluate(line), strict=True):
            risen = going & (energy > lowest + slack)
            for ray in np.flatnonzero(risen & np.isfinite(energy) & (lowest < best - slack)):
                if lowest[ray] < best and reliable(program, points[ray, None])[0]:
                    best, bottom = lowest[ray], points[ray, None].copy()
            going &= ~risen
            lower = going & (energy < lowest)
            points[lower], lowest[lower] = here[lower], energy[lower]
        ways, points, lowest = ways[going], points[going], lowest[going]
        if not len(ways):
            break
    return bottom


def rims(
    program: Program, region: Geometry, x: np.ndarray, rise: float, farthest: float
) -> np.ndarray:
    """Where rays from some points have risen by so much, within so many widths of the region."""
    ways = np.concatenate([_axes(region, program.lanes), _random_ways(region, _RANDOM_RAYS)])
    origins, ways = np.repeat(x, len(ways), axis=0), np.tile(ways, (len(x), 1))
    levels = np.repeat(program.evaluate(x) + rise, len(ways) // len(x))
    return _rims(program, region, origins, ways, levels, farthest)[0]


def sublevel_set(
    program: Program, region: Geometry, x: np.ndarray, level: float
) -> tuple[np.ndarray, bool]:
    """Points that span what lies below a level, given some; and whether that is bounded.

    Walkers move along the differences between points met before, and so learn long valleys.
    """
    rng, free = np.random.default_rng(0), region.open_sides().any(axis=0)
    ways = np.concatenate([_axes(region, program.lanes), _random_ways(region, _WALKERS)])
    walkers, met = np.resize(x, ways.shape), [x]
    for _ in range(_WALKS):
        ends, bounded = _rims(program, region, walkers, ways, np.full(len(ways), level), _HORIZON)
        if not bounded:
            return x, False
        met.append(ends)
        inner = walkers + rng.random((len(ways), 1)) * (ends - walkers)
        walkers = np.where(program.evaluate(inner)[:, None] <= level, inner, walkers)
        ways = (ends[rng.permutation(len(ends))] - ends[rng.permutation(len(ends))]) * free
        ways /= region.length(ways)[:, None] + 1e-300
        ways[~ways.any(axis=1)] = _random_ways(region, 1)
    return np.concatenate(met), True


def critical_temperature(program: Program, region: Geometry, x: np.ndarray, ends: Ends) -> float:
    """From which the integral of `exp(-E / T)` seems infinite. `x` is the lowest point.

    It is if the energy grows by less than `T log r` along an axis or a valley, or by less than `d`
    times that in all directions.
    """
    base = program.evaluate(x[None])[0]
    axes, others = _axes(region, program.lanes), _random_ways(region, _RANDOM_RAYS)
    ways = np.concatenate([axes, others])
    points = _floored(region, x + np.array([_FAR, _HORIZON])[:, None, None] * ways)
    far, farther = program.evaluate(points)
    away = region.length(points[1] - points[0]) > _FAR
    seen = reliable(program, points[0]) & reliable(program, points[1]) & away
    if (plunging := seen & (farther < np.minimum(far, base - abs(base)) - 1)).any():
        ray = np.argmax(plunging)
        raise falling(program, points[1, ray], farther[ray])
    dims = np.append(np.ones(len(axes)), np.full(len(others), region.open_sides()[1].sum()))
    by_rays = (farther[seen] - far[seen]) / np.log(_HORIZON / _FAR) / dims[seen]
    widths = np.abs((ends.x - x) / region.unit * region.open_sides()[1]).max(axis=1)
    out = (widths > _VALLEY) & reliable(program, ends.x)
    by_valleys = (ends.energy[out] - base) / np.log(widths[out])
    return max(float(np.append(by_rays, by_valleys).min(initial=np.inf)), 0.0)


def _rims(
    program: Program,
    region: Geometry,
    origins: np.ndarray,
    ways: np.ndarray,
    levels: np.ndarray,
    farthest: float,
) -> tuple[np.ndarray, bool]:
    """By bisection on a log scale. A ray that runs into a bound ends there.

    Returns the rims of the rays that have one, and whether all do.
    """

    def at(logs: np.ndarray) -> np.ndarray:
        return _floored(region, origins + np.exp(logs)[:, None] * ways)

    near, far = (np.full(len(ways), np.log(limit)) for limit in (_NEAREST, farthest))
    endless = program.evaluate(at(far)) <= levels
    endless &= region.length(at(far) - at(far - 1)) > 0
    for _ in range(_HALVINGS):
        middle = (near + far) / 2
        below = program.evaluate(at(middle)) <= levels
        near, far = np.where(below, middle, near), np.where(below, far, middle)
    return at(near)[~endless], not endless.any()


def _floored(region: Geometry, x: np.ndarray) -> np.ndarray:
    low, high = region.open_sides()
    return np.where(high & ~low, np.maximum(x, region.corners()[0]), x)


def _axes(region: Geometry, lanes: int) -> np.ndarray:
    """A costly energy, which has few lanes, gets few."""
    free = np.flatnonzero(region.open_sides()[1])
    chosen = np.random.default_rng(0).permutation(free)[: min(_AXES, 2 * lanes)]
    ways = (np.arange(region.size) == chosen[:, None]) * region.unit
    return np.concatenate([ways, -ways])


def _random_ways(region: Geometry, count: int) -> np.ndarray:
    ways = np.random.default_rng(0).normal(size=(count, region.size)) * region.open_sides()[1]
    return ways / np.linalg.norm(ways, axis=1, keepdims=True) * region.unit


def _where(geometry: Geometry, x: np.ndarray) -> str:
    """The coordinate that is furthest out."""
    furthest = int(np.argmax(np.abs(x) * geometry.open_sides()[1]))
    layout, name, offset = geometry.layout(), "x", furthest
    while "parts" in layout:
        sizes = np.cumsum([0, *map(layout_size, layout["parts"])])
        part = int(np.searchsorted(sizes, offset, side="right")) - 1
        name = f"{name}[{layout['names'][part]!r}]"
        layout, offset = layout["parts"][part], offset - sizes[part]
    if "link" in layout:
        return f"an extreme value of {name}"
    place = ", ".join(map(str, np.unravel_index(offset, layout["shape"])))
    return f"{name}{f'[{place}]' if place else ''} = {x[furthest]:.3g}"
