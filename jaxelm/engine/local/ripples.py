"""Ways from a continuous minimum to a lower one, over ripples.

In many dimensions a random direction crosses many ripples at once, and so climbs them all. These
ways cross one at a time, along the coordinates or along the axes of the Hessian.
"""

import numpy as np

from jaxelm.engine.local import lines
from jaxelm.engine.local.descents import Ends
from jaxelm.engine.local.interface import Escapes, Local
from jaxelm.engine.runtime.program import Program
from jaxelm.engine.runtime.rows import chunks, concatenate, take
from jaxelm.kernels import batches, queries, rays

_POINTS = 32
"""On a ray, and on a segment."""
_SHORTEST = 0.005
"""Of a ray's length, which is the zoom."""
_AXES, _DENSE = 128, 512
"""The most axes of one try, and the most coordinates of a Hessian."""
_SHAKE, _STEP = 0.01, 1e-6
"""Zoomed. The Hessian is taken so far from the minimum, where equal curvatures would mix their
axes; and by differences over such steps."""
_DIPS = 4
"""Where no ray leads lower, descents begin at so many of the lowest dips."""
_SWEEPS = 12
_ENTRIES = 2**21


def escapes(
    local: Local, starts: Ends, climb: float, turn: int, rng: np.random.Generator, traced: bool
) -> Escapes:
    """See `Local.escapes`."""
    parts = []
    for part in chunks(len(starts.x), batch_size(local)):
        owner, ways = _ways(local, starts.x[part], starts.energy[part], climb, turn, rng)
        parts.append((part.start + owner, ways))
    owner, ways = np.concatenate([p[0] for p in parts]), [way for p in parts for way in p[1]]
    if not ways:
        return Escapes.none(starts)
    program = local.program
    ends = local.descend(program.map(batches.flow_points, np.array([w[-1] for w in ways]))[1])
    rows = Escapes.best(local, starts, owner, ends)
    found = Escapes(owner[rows], take(ends, rows), np.zeros(0), [])
    if not (traced and len(rows)):
        return found
    lengths = np.array([len(ways[k]) for k in rows])
    x = program.map(batches.flow_points, np.concatenate([ways[k] for k in rows]))[1]
    routes = np.split(x, np.cumsum(lengths)[:-1])
    tops = tops_of(local, routes)
    hopped = lines.retraced(local, np.array([way[[0, -1]] for way in routes]), tops)[0]
    return found._replace(tops=np.where(hopped, np.inf, tops), routes=routes)


def _ways(
    local: Local,
    x: np.ndarray,
    energy: np.ndarray,
    climb: float,
    turn: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Polylines in the chart of the flow, and the start of each."""
    program = local.program
    u = program.map(batches.coordinates, x)[2]
    steps, dip, top = dips(local, u, energy, climb, turn, rng)
    lower = dip < (energy - local.window)[:, None, None]

    # Of an axis's two directions, the lower pass is taken; and the axes go in the order of those.
    top = np.where(lower, top, np.inf)
    chosen = np.take_along_axis(steps, top.argmin(axis=2)[..., None, None], axis=2)[:, :, 0]
    order = np.argsort(top.min(axis=2), axis=1)
    used = np.take_along_axis(lower.any(axis=2), order, axis=1)
    chosen = np.take_along_axis(chosen, order[..., None], axis=1) * used[..., None]
    corners = u[:, None] + np.cumsum(chosen, axis=1)
    along = np.full((*used.shape, _POINTS), np.inf)
    even = np.arange(1, _POINTS + 1) / _POINTS
    along[used] = _scanned(program, even, (corners - chosen)[used], chosen[used])
    reached = _within(along.reshape(len(x), -1), energy, climb).reshape(along.shape)[..., -1]
    heights = np.where(reached, along[..., -1], np.inf)

    owner, ways = [], []
    for row, last in enumerate(heights.argmin(axis=1)):
        if reached[row, 0]:
            own = [np.vstack([u[row], corners[row, : last + 1]])]
        else:
            best = np.argsort(dip[row].ravel())[:_DIPS]
            tried = steps[row].reshape(-1, u.shape[1])[best[np.isfinite(dip[row].ravel()[best])]]
            own = [np.stack([u[row], u[row] + step]) for step in tried]
        owner += [row] * len(own)
        ways += own
    return np.array(owner, int), ways


def dips(
    local: Local,
    u: np.ndarray,
    energy: np.ndarray,
    climb: float,
    turn: int,
    rng: np.random.Generator,
    nearest: bool = False,
    normal: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """By start, axis and direction: the step to the lowest dip within a climb, or else to the
    `nearest`; its energy or inf; and the top before it.

    Steps keep to the plane of a unit `normal`. The first dip is placed by a parabola. Further ones
    are sampled too thinly for that.
    """
    axes = _axes(local, u, turn, rng) * local.rule.zoom
    if normal is not None:
        axes = axes - axes @ normal[..., None] * normal[:, None]
    spans = np.stack([axes, -axes], axis=2)
    shares = _SHORTEST ** (1 - (np.arange(_POINTS) + rng.random()) / _POINTS)
    along = _scanned(local.program, shares, np.broadcast_to(u[:, None, None], spans.shape), spans)
    before, here, after = along[..., :-2], along[..., 1:-1], along[..., 2:]
    found = (
        (here < before) & (here <= after) & _within(along, energy[:, None, None], climb)[..., 1:-1]
    )
    first = found & (np.cumsum(found, axis=-1) == 1) & np.isfinite(after)
    gaps = np.diff(shares)
    with np.errstate(all="ignore"):
        left, right = (here - before) / gaps[:-1], (after - here) / gaps[1:]
        bend = np.where(first, (right - left) / (gaps[:-1] + gaps[1:]), 0)
        move = np.where(first, -(gaps[:-1] + left / bend) / 2, 0)
    heights = np.where(first if nearest else found, here - bend * move**2, np.inf)
    columns = (shares[1:-1] + move, heights, np.maximum.accumulate(here, axis=-1))
    best = heights.argmin(axis=-1)[..., None]
    share, dip, top = (np.take_along_axis(column, best, axis=-1)[..., 0] for column in columns)
    return spans * share[..., None], dip, top


def lowered_across(
    local: Local, x: np.ndarray, ahead: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Points on ridges, led down over the ripples that lie across their ways `ahead`."""
    program = local.program
    u, normal = (program.map(batches.coordinates, points)[2] for points in (x, ahead))
    normal = (normal - u) / (np.linalg.norm(normal - u, axis=1, keepdims=True) + 1e-300)
    energy, failures, turn = program.evaluate(x), np.zeros(len(x), int), 0
    while len(live := np.flatnonzero(failures < 2)) and turn < _SWEEPS:
        steps, dip, _ = dips(local, u[live], energy[live], np.inf, turn, rng, normal=normal[live])
        steps = np.take_along_axis(steps, dip.argmin(axis=2)[..., None, None], axis=2)[:, :, 0]
        order = np.argsort(dip := dip.min(axis=2), axis=1)
        steps = np.take_along_axis(
            steps * (dip < energy[live, None])[..., None], order[..., None], axis=1
        )
        corners = u[live, None] + np.cumsum(steps, axis=1)
        heights = program.evaluate(program.map(batches.flow_points, np.vstack(corners))[1])
        heights = heights.reshape(len(live), -1)
        lower = heights.min(axis=1) < energy[live] - local.window
        u[live[lower]] = corners[lower, heights.argmin(axis=1)[lower]]
        energy[live[lower]] = heights.min(axis=1)[lower]
        failures[live], turn = np.where(lower, 0, failures[live] + 1), turn + 1
    return program.map(batches.flow_points, u)[1]


def tops_of(local: Local, routes: list[np.ndarray]) -> np.ndarray:
    """The highest energy on each of some polylines, of any lengths."""
    tops = lines.segment_tops(local, *concatenate([(way[:-1], way[1:]) for way in routes]))[0]
    lengths = np.array([len(way) - 1 for way in routes])
    return np.maximum.reduceat(tops, np.cumsum(lengths) - lengths)


def batch_size(local: Local) -> int:
    """Starts whose rays are held at once."""
    return max(_ENTRIES // (_AXES * local.geometry.size), 1)


def _axes(local: Local, u: np.ndarray, turn: int, rng: np.random.Generator) -> np.ndarray:
    """By start: some coordinate axes, or on every other turn some of the Hessian's."""
    program, (count, size), zoom = local.program, u.shape, local.rule.zoom
    picked = rng.permutation(size)[:_AXES]
    if turn % 2 == 0 or size > _DENSE:
        return np.broadcast_to(
            1.0 * (picked[:, None] == np.arange(size)), (count, len(picked), size)
        )
    centres = u + _SHAKE * zoom * rng.normal(size=u.shape)
    around = centres[:, None] + _STEP * zoom * np.eye(size + 1, size)
    around, x = program.map(batches.flow_points, around.reshape(-1, size))
    slopes = -program.map(batches.downhill, around, program.answer(queries.SLOPES, x)[1])
    slopes = np.nan_to_num(slopes, posinf=0, neginf=0).reshape(count, size + 1, size)
    hessians = slopes[:, :-1] - slopes[:, -1:]
    return np.linalg.eigh(hessians + hessians.mT)[1].mT[:, picked]


def _scanned(program: Program, shares: np.ndarray, u: np.ndarray, spans: np.ndarray) -> np.ndarray:
    """Energies along lines with any leading axes."""
    batch = (part.reshape(-1, u.shape[-1]) for part in (u, spans))
    lanes, cost = max(program.wide // _POINTS, 1), (_POINTS, _POINTS * queries.VALUES.work)
    found = program.map(rays.energies, *batch, shared=(shares,), lanes=lanes, cost=cost)
    return found.reshape(*u.shape[:-1], _POINTS)


def _within(along: np.ndarray, energy: np.ndarray, climb: float) -> np.ndarray:
    """Whether each point is reached with no such climb from the lowest point before it."""
    floor = np.minimum(np.minimum.accumulate(along, axis=-1), energy[..., None])
    return np.logical_and.accumulate(along < floor + climb, axis=-1)
