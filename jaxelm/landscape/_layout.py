"""Where a tree's leaves and branches go. No recursion, so depth is no limit."""

import itertools
from collections import deque
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxelm.landscape._tree import Tree

BOUND, SETTLED, VERIFIED = range(3)
"""How well a barrier is known."""
INK, MASS, VOUCHED = "#222222", "#1f77b4", "#e9f4e7"
COLORS = {BOUND: "#c2570c", SETTLED: "#7b3fa0", VERIFIED: INK}


class Join(NamedTuple):
    """Of two branches, each named by its lowest leaf."""

    elder: int
    younger: int
    height: float
    """Infinite if no path is known."""
    standing: int


def joins_of(tree: Tree, standing: np.ndarray) -> list[Join]:
    """From the lowest up."""
    return [Join(a, b, float(tree.heights[k]), int(standing[k])) for a, b, k in tree.joins()]


def at_levels(joins: list[Join], energies: np.ndarray, levels: np.ndarray) -> list[Join]:
    """Each raised to the next of some ascending levels, if there is one.

    All branches that meet at a level join the lowest of them, the deepest first.
    """
    heights = np.array([join.height for join in joins])
    raised = np.append(levels, -np.inf)[np.searchsorted(levels, heights)].clip(heights)
    tops, result = energies.copy(), []
    for level, group in itertools.groupby(zip(raised.tolist(), joins, strict=True), lambda g: g[0]):
        met: dict[int, Join] = {}
        for _, (elder, younger, _, standing) in reversed(list(group)):
            further = met.get(elder, Join(elder, elder, level, VERIFIED))
            met[younger] = Join(further.elder, younger, level, min(standing, further.standing))
        result += sorted(met.values(), key=lambda join: tops[join.younger])
        tops[[join.elder for join in met.values()]] = level
    return result


def ceiling(joins: list[Join], energies: np.ndarray) -> float:
    """The highest energy that is worth showing. It leaves out those upper bounds that would more
    than double the height of the minima, the saddles and the lower half of the joins."""
    heights = np.array([join.height for join in joins if np.isfinite(join.height)])
    saddles = [join.height for join in joins if join.standing == VERIFIED]
    sure = np.max([energies.max(), *saddles, *heights[: (len(heights) + 1) // 2]])
    return float(heights[heights <= 2 * sure - energies[0]].max(initial=sure))


def leaf_places(joins: Sequence[tuple[Any, ...]]) -> np.ndarray:
    """Each leaf's place from left to right. A branch joins on its elder's lighter side.

    That keeps every funnel's lowest minimum near its middle, and the global one near the centre.
    """
    count = len(joins) + 1
    rows = [deque([leaf]) for leaf in range(count)]
    lean = [0] * count
    for elder, younger, *_ in joins:
        row, other, on_left = rows[elder], rows[younger], lean[elder] > 0
        lean[elder] += -len(other) if on_left else len(other)
        left, right = (other, row) if on_left else (row, other)
        if len(left) >= len(right):
            left.extend(right)
            rows[elder] = left
        else:
            right.extendleft(reversed(left))
            rows[elder] = right
    return np.argsort(rows[0])


def branches(
    joins: list[Join], places: np.ndarray, energies: np.ndarray, top: float, slant: float
) -> np.ndarray:
    """For each leaf three points: itself, a knee above it, and where it joins a lower one.

    A knee lies up to `slant` below its join, but no lower than any nearer to the elder, so that no
    lines cross. A leaf that joins none below `top` rises to that.
    """
    lines = np.empty((len(places), 3, 2))
    lines[:, :, 0], lines[:, :, 1] = places[:, None], top
    lines[:, 0, 1] = energies
    highest, knees = energies.copy(), np.full((len(places), 2), -np.inf)
    for elder, younger, height, _ in joins:
        if height <= top:
            side = int(places[younger] > places[elder])
            knees[elder, side] = max(height - slant, highest[younger], knees[elder, side])
            lines[younger, 1, 1], lines[younger, 2] = knees[elder, side], (places[elder], height)
            highest[elder] = height
    return lines
