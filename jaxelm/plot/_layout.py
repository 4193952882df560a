"""Where a tree's leaves and branches go. No recursion, so depth is no limit."""

from collections import deque

import numpy as np

from jaxelm.landscape.internal import Tree


def leaf_places(tree: Tree) -> np.ndarray:
    """Each leaf's place from left to right. A branch joins on its elder's lighter side.

    That keeps every funnel's lowest minimum near its middle, and the global one near the centre.
    """
    count = len(tree.position)
    rows = [deque([leaf]) for leaf in range(count)]
    lean = [0] * count
    for elder, younger, _ in tree.joins():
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
    tree: Tree, places: np.ndarray, energies: np.ndarray, top: float
) -> tuple[np.ndarray, np.ndarray]:
    """For each leaf a line up to where it joins a lower one and across, and the edge it joins by.

    A leaf that joins none rises to `top`.
    """
    elders, edges = np.arange(len(places)), np.full(len(places), len(tree.heights) - 1)
    for elder, younger, edge in tree.joins():
        if np.isfinite(tree.heights[edge]):
            elders[younger], edges[younger] = elder, edge
    heights = np.minimum(tree.heights[edges], top)
    corners = [(places, energies), (places, heights), (places[elders], heights)]
    return np.array(corners, float).transpose(2, 0, 1), edges
