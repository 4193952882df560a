"""Make a web's best path into a result."""

import contextlib
from typing import NamedTuple

import numpy as np

from jaxelm.engine.routes import saddles
from jaxelm.engine.routes.ground import Ground
from jaxelm.engine.routes.peaks import Lowering
from jaxelm.engine.routes.valleys import lowered, unit
from jaxelm.engine.routes.web import Kind, Node, Segment, Web
from jaxelm.engine.runtime.budget import Spent
from jaxelm.engine.runtime.rows import chunks

_HALVINGS, _MOST_ENTRIES, _MOST_POINTS = 3, 2**22, 600
"""A path's segments are halved so often, while its coordinates and points stay below the limits."""
_REACH = 0.5
"""How far a segment's middle may move, as a share of its length."""


class Found(NamedTuple):
    """A path of flat points."""

    x: np.ndarray
    energy: np.ndarray
    minima: np.ndarray
    saddles: np.ndarray
    barrier: float
    verified: bool | None
    """None if its top is a saddle whose other curvatures were not looked at."""
    at_an_end: bool
    finished: bool


def relaxed(ground: Ground, web: Web, path: list[int], patience: int) -> list[int]:
    """With more points, which lie on the valley's floor."""
    for _ in range(_HALVINGS):
        if 2 * len(path) > min(_MOST_ENTRIES / ground.program.geometry.size, _MOST_POINTS):
            break
        segments = web.along(path)
        parts = (segments[rows] for rows in chunks(len(segments), ground.width))
        middles = [middle for part in parts for middle in _middles(ground, web, part, patience)]
        pairs = zip(middles, path[1:], strict=True)
        path = [0, *(number for pair in pairs for number in pair if number is not None)]
    return path


def found(ground: Ground, web: Web, lowering: Lowering, path: list[int], finished: bool) -> Found:
    """A path, with the top of each bulge as one of its points."""
    barrier, nodes = web.barrier(path), [web.nodes[0]]
    for segment, after in zip(web.along(path), path[1:], strict=True):
        if segment.bulges:
            nodes.append(Node(web.top_point(segment), segment.top))
        nodes.append(web.nodes[after])
    x = np.array([node.x for node in nodes])
    energy, top = np.array([node.energy for node in nodes]), web.top_saddle(path)
    verified = False if top is None else None
    with contextlib.suppress(Spent):
        if not ground.thrifty or len(nodes) > len(path):
            energy = ground.program.evaluate(x)
        if top is not None:
            axis, length = lowering.axes[top]
            u = ground.coordinates(web.points([top]))
            verified = saddles.falls_one_way(ground, u, axis[None], length)
    return Found(
        x=x,
        energy=energy,
        minima=_distinct_minima(ground, nodes),
        saddles=np.array([node.kind is Kind.SADDLE for node in nodes]),
        barrier=max(barrier, float(energy.max())),
        verified=verified,
        at_an_end=web.tops_at_an_end(path),
        finished=finished,
    )


def _distinct_minima(ground: Ground, nodes: list[Node]) -> np.ndarray:
    """Which nodes are minima, and not on the level floor of the one before."""
    distinct, floor = np.zeros(len(nodes), bool), np.inf
    for k, node in enumerate(nodes):
        if node.kind is Kind.MINIMUM:
            distinct[k] = abs(node.energy - floor) > ground.tolerance(node.energy)
            floor = node.energy
        elif node.kind is Kind.SADDLE or node.energy > floor + ground.slight:
            floor = np.inf
    return distinct


def _middles(ground: Ground, web: Web, segments: list[Segment], patience: int) -> list[int | None]:
    """For each, a new node across its middle, unless that would make it bulge."""
    a, b = (ground.coordinates(web.points(s.ends[side] for s in segments)) for side in (0, 1))
    length = np.linalg.norm(b - a, axis=1)
    ends = lowered(ground, (a + b) / 2, unit(b - a), length, patience, _REACH)
    numbers = list(map(web.add, map(Node, ground.place(ends.u), ends.energy)))
    pairs = [(end, k) for s, k in zip(segments, numbers, strict=True) for end in s.ends]
    halves = web.densely(pairs, _MOST_POINTS)
    web.segments.update({frozenset(half.ends): half for half in halves})
    middles: list[int | None] = []
    for k, segment in enumerate(segments):
        low, high = sorted(web.nodes[end].energy for end in segment.ends)
        between = low + ground.tolerance(high) < ends.energy[k] < high - ground.tolerance(high)
        level = all(
            half.top <= high + ground.noise(high) and not half.bulges
            for half in halves[2 * k : 2 * k + 2]
        )
        middles.append(numbers[k] if between and level else None)
    return middles
