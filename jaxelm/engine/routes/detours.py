"""Other ways to try, once a path runs over saddles and cannot be lowered where it is."""

import itertools

import numpy as np

from jaxelm.engine.routes.ground import Ground
from jaxelm.engine.routes.peaks import Lowering, Peak
from jaxelm.engine.routes.valleys import across, unit
from jaxelm.engine.routes.web import Kind, Web
from jaxelm.engine.runtime.rows import chunks

_ASIDE = (0.25, 0.5, 1.0)
"""How far to the side of a chord a detour begins, as shares of its length."""
_HOPS = np.repeat([1.5, 3.0], 6)
"""Lengths of hops out of a minimum, in distances to the saddle by which the path leaves it."""


def beside(ground: Ground, web: Web, path: list[int], rng: np.random.Generator) -> list[Peak]:
    """Points beside the chords that span the path's top, and most of all on their far sides."""
    before, top, after = _around_top(web, path)
    peaks = []
    for first, last in {(before[-1], after[0]), (before[0], after[-1])} if before and after else ():
        a, summit, b = ground.coordinates(web.points([first, top, last]))[:, None]
        for way in (a - summit, rng.normal(size=a.shape)):
            reach = np.linalg.norm(b - a) * np.array(_ASIDE)[:, None]
            x = ground.place((a + b) / 2 + reach * unit(across(way, unit(b - a))))
            peaks += [Peak(point, web.nodes[top].energy, first, last) for point in x]
    return peaks


def hop(
    ground: Ground, web: Web, lowering: Lowering, path: list[int], rng: np.random.Generator
) -> None:
    """Look for other neighbours of the two minima beside the path's top, and join them to both."""
    before, top, after = _around_top(web, path)
    pair = before[-1:] + after[:1]
    for minimum in pair if len(pair) == 2 else ():
        x = web.points([minimum, top])
        u, summit = ground.coordinates(x)
        length, span = np.linalg.norm(summit - u), ground.program.geometry.length(x[1] - x[0])
        for rows in chunks(len(_HOPS), ground.width):
            hops = _HOPS[rows]
            starts = u + length * hops[:, None] * unit(rng.normal(size=(len(hops), len(u))))
            found = set(lowering.minima_below(starts, length * hops, span * hops))
            low = [k for k in found if web.nodes[k].energy < web.nodes[top].energy]
            web.join((k, end) for k in low if web.nodes[k].kind is Kind.MINIMUM for end in pair)


def reorder(ground: Ground, web: Web, lowering: Lowering, path: list[int]) -> None:
    """Take the path's steps from minimum to minimum in the order that would be lowest if they were
    independent, as those of far parts of a large system are. That is Johnson's rule (1954)."""
    places = [k for k, number in enumerate(path) if web.nodes[number].kind is Kind.MINIMUM]
    if len(places) < 3:
        return
    minima = [path[k] for k in places]
    energy = np.array([web.nodes[number].energy for number in minima])
    tops = [web.barrier(path[j : k + 1]) for j, k in itertools.pairwise(places)]
    rise, gain = tops - energy[:-1], np.diff(energy)
    order = np.lexsort([np.where(gain < 0, rise, gain - rise), gain >= 0])
    foretold = energy[0] + np.max(np.cumsum(gain[order]) - gain[order] + rise[order])
    if foretold >= max(tops) - ground.tolerance(foretold):
        return
    points = web.points(minima)
    steps = np.diff(points, axis=0)[order[:-1]]
    x = ground.program.confine(points[0] + np.cumsum(steps, axis=0))[1]
    if ground.program.evaluate(x).max() >= max(tops):
        return
    stride = np.median(np.linalg.norm(np.diff(ground.coordinates(points), axis=0), axis=1))
    span = np.median(ground.program.geometry.length(np.diff(points, axis=0)))
    chain = minima[:1]
    for rows in chunks(len(x), ground.width):
        ones = np.ones(len(x[rows]))
        chain += lowering.minima_below(ground.coordinates(x[rows]), stride * ones, span * ones)
    web.join(zip(chain, [*chain[1:], minima[-1]], strict=True))


def _around_top(web: Web, path: list[int]) -> tuple[list[int], int, list[int]]:
    """The minima before a path's highest node, that node, and the minima after it."""
    top = int(np.argmax([web.nodes[number].energy for number in path]))
    before, after = (
        [number for number in part if web.nodes[number].kind is Kind.MINIMUM]
        for part in (path[:top], path[top + 1 :])
    )
    return before, path[top], after
