"""At the end of a run: check the saddles' ends, and expand the energy at minima and saddles."""

import contextlib

import numpy as np

from jaxelm.engine.atlas import Atlas
from jaxelm.engine.atlas.transitions import Transitions
from jaxelm.engine.local import harmonic, lines
from jaxelm.engine.local.stationary import newton_work
from jaxelm.engine.runtime import processes
from jaxelm.engine.runtime.clock import OutOfTime
from jaxelm.engine.runtime.rows import concatenate
from jaxelm.landscape.internal import STRICT, Extent, Saddles, Stationary, Wells, distinct

_FIRST_ROWS, _MOST_ROWS = 32, 512
"""Of a chunk. The work of one is lost if the time runs out in it."""
_RETRACING = 400
"""About the evaluations for retracing both sides of a saddle."""


def work(atlas: Atlas) -> float:
    """About the evaluations that `tabulate` would take now."""
    if atlas.local.geometry.discrete:
        return 0.0
    points = len(atlas.listed()) + len(atlas.state.passes.saddles.heights)
    return points * (newton_work(atlas.local.program) + _RETRACING)


def tabulate(atlas: Atlas, extent: Extent) -> Stationary | None:
    """By the atlas's nodes: the tree's saddles and then the others, from the lowest up, for as
    long as there is time."""
    local, nodes = atlas.local, atlas.registry.nodes
    if local.geometry.discrete:
        return None
    table, features = _candidates(atlas)
    saddles, wells = [_expanded(atlas, table.take(np.arange(0)), features[:0])], []
    waiting = nodes.shape == STRICT

    def expand(minima: np.ndarray) -> None:
        minima = np.unique(minima[waiting[minima]])
        wells.append(Wells(minima, *harmonic.expand(local, nodes.x[minima], 0)))
        waiting[minima] = False

    expand(np.arange(0))
    finished = False
    with contextlib.suppress(OutOfTime):
        for rows in _growing(len(table.heights)):
            processes.meet((), local.program.clock)
            expand(table.ends[rows].ravel())
            saddles.append(_expanded(atlas, table.take(rows), features[rows]))
        listed = atlas.listed()
        for rows in _growing(len(listed)):
            expand(listed[rows])
        finished = True
    if extent is Extent.COMPLETE and not finished:
        extent = Extent.UNFINISHED
    return Stationary(concatenate(wells), concatenate(saddles), extent)


def _candidates(atlas: Atlas) -> tuple[Transitions, np.ndarray]:
    """The distinct saddles that join listed minima or set their barriers, and their features."""
    registry, local, found = atlas.registry, atlas.local, atlas.state.passes.saddles
    tree = atlas.passes.spanning(atlas.listed())
    tree = tree.take(np.flatnonzero(tree.verified & (np.diff(tree.offsets) == 3)))
    table = tree.extended(found.take(np.argsort(found.heights, kind="stable")))
    table = table._replace(ends=registry.roots(table.ends))
    inside = np.isin(table.ends, np.append(atlas.listed(), table.ends[: len(tree.ends)]))
    table = table.take(np.flatnonzero(inside.all(axis=1)))
    with local.program.clock.allowing():
        features = registry.shadow.sketch(local.program.fingerprint(table.waypoints[1::3]))
    rows = distinct(table.ends, table.heights, features, registry.nodes.radius, local.window)
    return table.take(rows), features[rows]


def _expanded(atlas: Atlas, table: Transitions, features: np.ndarray) -> Saddles:
    """Without those from which a descent hopped a ridge, and those that are no smooth saddles of
    the energy, such as the passes along a bound. The tree still has its own of that kind."""
    local = atlas.local
    routes = table.waypoints.reshape(-1, 3, local.geometry.size)
    sound = table.verified.copy()
    if not sound.all():
        sound[~sound] = ~lines.hopped(local, routes[~sound], table.heights[~sound])
    x = local.geometry.wrap(routes[sound, 1])
    expansions = harmonic.expand(local, x, 1)
    saddles = Saddles(table.ends[sound], table.heights[sound], x, features[sound], *expansions)
    return saddles.take(
        np.isfinite(saddles.log_product) | (local.geometry.dim > harmonic.MOST_DIMENSIONS)
    )


def _growing(count: int) -> list[np.ndarray]:
    """Chunks of the rows below `count`."""
    starts = [0]
    while starts[-1] < count:
        starts.append(starts[-1] + int(np.clip(starts[-1], _FIRST_ROWS, _MOST_ROWS)))
    return np.split(np.arange(count), starts[1:-1]) if count else []
