"""Saddle searches that start beside a minimum, in a random direction."""

import numpy as np

from jaxelm.engine.atlas import Atlas
from jaxelm.engine.barriers.saddles import SaddleSearch
from jaxelm.engine.local import ascents
from jaxelm.engine.local.stationary import newton_lanes, newton_work
from jaxelm.engine.runtime.program import Program
from jaxelm.landscape.internal import POOL

_NEWTON_STEPS = 20
"""About how many a climb by Newton's method takes."""
_FROM_SADDLE = (0.005, 0.03)
"""The range of a kick's length, in the smooth chart, zoomed."""


def batch(program: Program) -> tuple[int, float]:
    """How many climbs make a full batch, and about what that costs."""
    if program.hooks.loose:
        return program.lanes, program.lanes * ascents.USUAL_WORK
    lanes = 2 * newton_lanes(program)
    return lanes, lanes * _NEWTON_STEPS * newton_work(program)


def climb(
    search: SaddleSearch,
    atlas: Atlas,
    nodes: np.ndarray,
    halves: np.ndarray,
    rng: np.random.Generator,
    slopes: np.ndarray | None = None,
    every_saddle: bool = False,
) -> np.ndarray:
    """Search for a saddle from beside each of some minima and then, unless the symmetry is loose,
    from each one's place in `slopes`. Returns the two nodes that each search came upon unprompted,
    or POOL.

    Half of the searches begin beside the minimum's best saddle instead, since passes often come
    in close groups, of which a line leads to only one.
    """
    local = atlas.local
    if local.program.hooks.loose:
        return _sift(search, atlas, nodes, halves, rng, every_saddle)
    x = atlas.registry.nodes.x[nodes]
    start = ascents.kicked(local, x, ascents.FIRST_KICK, rng)
    around = np.stack([start, start, x])
    routes = [atlas.passes.route(node) for node in nodes]
    rows = np.flatnonzero([len(route) == 3 and rng.random() < 0.5 for route in routes])
    if len(rows):
        behind, saddle, ahead = np.stack([routes[row] for row in rows], axis=1)
        around[:, rows] = ascents.kicked(local, saddle, _FROM_SADDLE, rng), ahead, behind
    if slopes is not None:
        around, halves = np.concatenate([around, slopes], axis=1), np.tile(halves, 2)
    ends = search.seek(around, halves).ends
    ends[rows] = POOL
    return ends


def _sift(
    search: SaddleSearch,
    atlas: Atlas,
    nodes: np.ndarray,
    halves: np.ndarray,
    rng: np.random.Generator,
    every_saddle: bool,
) -> np.ndarray:
    """Approach saddles cheaply, and finish those that are new and, unless `every_saddle` is wanted,
    low enough to matter to the tree.

    That suits the many exits of a cluster. It fails where curvatures differ by much more.
    """
    registry, window = atlas.registry, atlas.local.window
    floor = registry.nodes.energy[nodes]
    ceiling = atlas.passes.barriers(
        np.column_stack([nodes, np.full_like(nodes, registry.ranked[0])])
    )
    others = ceiling[ceiling > -np.inf]  # The lowest minimum has no barrier, and borrows theirs.
    ceiling[ceiling == -np.inf] = np.median(others) if len(others) else np.inf
    ceiling += window
    if every_saddle:
        ceiling[:] = np.inf

    near = ascents.from_minima(atlas.local, registry.nodes.x[nodes], floor, ceiling, rng)
    rows = near.rows
    new = search.unseen(near.around[0], near.energy, near.gap, halves[rows])
    ends = np.full((len(nodes), 2), POOL)
    ends[rows[new]] = search.seek(near.around[:, new], halves[rows[new]]).ends
    return ends
