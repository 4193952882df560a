"""Saddle searches that start beside a minimum, in a random direction."""

import numpy as np

from jaxelm.engine.atlas import Atlas
from jaxelm.engine.barriers.saddles import SaddleSearch
from jaxelm.engine.local import Local
from jaxelm.engine.local.stationary import coordinates, newton_lanes, newton_work, place
from jaxelm.engine.runtime.program import Program
from jaxelm.engine.runtime.rows import put, take
from jaxelm.kernels import climbing
from jaxelm.kernels.newton import Search
from jaxelm.kernels.proposals import SPARSEST
from jaxelm.landscape.internal import POOL

_APPROACH = 1.5 * climbing.STEPS
"""What one approach to a saddle costs, in steps of a descent."""
_APPROACHES = 3
_NEWTON_STEPS = 20
"""About how many a climb by Newton's method takes."""
_FROM_MINIMUM, _FROM_SADDLE = (0.003, 0.045), (0.005, 0.03)
"""Ranges of the first kick's length, in the smooth chart, zoomed."""
_LONGEST_MOVE = 0.02
"""Of an approach, likewise."""
_OVERSHOOT = 1.1
"""An approach is given up at this many times the climb to the known barrier."""
_NEAR = 100
"""In windows: an approach this close in energy to its saddle is finished by Newton's method."""
_NUDGE = 1e-3
"""In the smooth chart, zoomed: how far along its mode a search is pointed."""


def batch(program: Program) -> tuple[int, float]:
    """How many climbs make a full batch, and about what that costs."""
    if program.hooks.loose:
        return program.lanes, program.lanes * _APPROACH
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
    x = atlas.registry.nodes.x[nodes]
    start = _kicked(local, x, _FROM_MINIMUM, rng)
    if local.program.hooks.loose:
        return _sift(search, atlas, nodes, start, halves, every_saddle)
    around = np.stack([start, start, x])
    routes = [atlas.passes.route(node) for node in nodes]
    rows = np.flatnonzero([len(route) == 3 and rng.random() < 0.5 for route in routes])
    if len(rows):
        behind, saddle, ahead = np.stack([routes[row] for row in rows], axis=1)
        around[:, rows] = _kicked(local, saddle, _FROM_SADDLE, rng), ahead, behind
    if slopes is not None:
        around, halves = np.concatenate([around, slopes], axis=1), np.tile(halves, 2)
    ends = search.seek(around, halves).ends
    ends[rows] = POOL
    return ends


def _kicked(
    local: Local, x: np.ndarray, lengths: tuple[float, float], rng: np.random.Generator
) -> np.ndarray:
    """Each point moved by a log-uniform length, along one coordinate or up to all."""
    program = local.program
    u = coordinates(program, x)
    length = local.rule.zoom * np.exp(
        rng.uniform(np.log(min(lengths)), np.log(max(lengths)), len(u))
    )
    order = rng.random(u.shape)
    share = u.shape[1] ** -rng.uniform(0, SPARSEST, len(u))
    kick = rng.normal(size=u.shape) * (order <= np.maximum(order.min(axis=1), share)[:, None])
    return place(program, u + kick * (length / np.linalg.norm(kick, axis=1))[:, None])


def _sift(
    search: SaddleSearch,
    atlas: Atlas,
    nodes: np.ndarray,
    start: np.ndarray,
    halves: np.ndarray,
    every_saddle: bool,
) -> np.ndarray:
    """Approach saddles cheaply, and finish those that are new and, unless `every_saddle` is wanted,
    low enough to matter to the tree.

    That suits the many exits of a cluster. It fails where curvatures differ by much more.
    """
    program, registry, window = atlas.local.program, atlas.registry, atlas.local.window
    floor = registry.nodes.energy[nodes]
    ceiling = atlas.passes.barriers(
        np.column_stack([nodes, np.full_like(nodes, registry.ranked[0])])
    )
    ceiling = np.where(ceiling > -np.inf, ceiling, np.median(ceiling)) + window
    if every_saddle:
        ceiling[:] = np.inf

    mode = coordinates(program, start) - coordinates(program, registry.nodes.x[nodes])
    zoom = atlas.local.rule.zoom
    near = Search(start, mode, np.full(len(nodes), _LONGEST_MOVE * zoom))
    energy, gap = np.zeros((2, len(nodes)))
    live = np.arange(len(nodes))
    for _ in range(_APPROACHES):
        put(
            (near, energy, gap),
            live,
            program.map(climbing.approach, take(near, live), work=_APPROACH),
        )
        live = np.flatnonzero((energy - floor < _OVERSHOOT * (ceiling - floor)) & (gap > window))
        if not len(live):
            break
    rows = np.flatnonzero((gap < _NEAR * window) & (energy - gap < ceiling))
    rows = rows[search.unseen(near.x[rows], energy[rows], gap[rows], halves[rows])]
    u, nudge = coordinates(program, near.x[rows]), _NUDGE * zoom * near.mode[rows]
    around = np.stack([near.x[rows], place(program, u + nudge), place(program, u - nudge)])
    ends = np.full((len(nodes), 2), POOL)
    ends[rows] = search.seek(around, halves[rows]).ends
    return ends
