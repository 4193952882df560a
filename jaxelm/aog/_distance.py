"""How far apart two And-Or graphs are (thesis section 2.3)."""

import math
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxelm.aog._nodes import Node, Or, Terminal


def distance(a: Node, b: Node, *, epsilon: float = 0.01) -> float:
    """The recursive distance, from 0 to 1. It is symmetric, but no metric.

    Children are matched greedily, the closest pair first. Two Or nodes are as alike as the weight
    that their matched children share, each scaled by the pair's likeness. Two And nodes multiply
    their pairs' likenesses, none less than `epsilon`, and `epsilon` for each unmatched child.
    Terminals in space are `2 / pi * atan` of their Euclidean distance apart. Other terminals, and
    nodes of different kinds, are 1 apart.
    """
    if not 0 < epsilon < 1:
        raise ValueError(f"epsilon must lie strictly between 0 and 1, got {epsilon}.")
    if not isinstance(a, Node) or not isinstance(b, Node):
        raise TypeError("distance takes two nodes. from_mixture and its kin make them of points.")
    known: dict[tuple[bytes, bytes], float] = {}

    def between(a: Any, b: Any) -> float:
        if a._key == b._key or type(a) is not type(b):
            return float(a._key != b._key)
        a, b = (a, b) if a._key < b._key else (b, a)  # So that ties fall alike both ways round.
        if (a._key, b._key) not in known:
            known[a._key, b._key] = _leaves(a, b) if isinstance(a, Terminal) else inner(a, b)
        return known[a._key, b._key]

    def inner(a: Node, b: Node) -> float:
        ours, theirs = _weighed(a), _weighed(b)
        pairs = sorted(
            (between(x, y), -min(p, q), i, j)
            for i, (x, p) in enumerate(ours)
            for j, (y, q) in enumerate(theirs)
        )
        rows, columns, matched = set(), set(), []
        for gap, shared, i, j in pairs:
            if i not in rows and j not in columns:
                rows.add(i)
                columns.add(j)
                matched.append((1 - gap, -shared))
        if isinstance(a, Or):
            return max(0.0, 1 - sum(likeness * shared for likeness, shared in matched))
        product = math.prod(max(epsilon, likeness) for likeness, _ in matched)
        return 1 - product * epsilon ** abs(len(ours) - len(theirs))

    return between(a, b)


def _weighed(node: Node) -> list[tuple[Node, float]]:
    weights = node.weights if isinstance(node, Or) else [1.0] * len(node.children)
    return sorted(zip(node.children, weights, strict=True), key=lambda c: (c[0]._key, c[1]))


def _leaves(a: Terminal, b: Terminal) -> float:
    if a._place is None or b._place is None or a._place.shape != b._place.shape:
        return 1.0
    return 2 / math.pi * math.atan(np.linalg.norm(a._place - b._place))


def symmetric_kl(a: Node, b: Node, *, epsilon: float = 1e-10, ordered: bool = False) -> float:
    """The mean of the two Kullback-Leibler divergences between the graphs' outcomes.

    Probabilities are raised to `epsilon` at least, without renormalising. Unless `ordered`,
    outcomes with the same terminals in another order are one.
    """
    if not 0 < epsilon < 1:
        raise ValueError(f"epsilon must lie strictly between 0 and 1, got {epsilon}.")
    table: dict[Any, list[float]] = defaultdict(lambda: [0.0, 0.0])
    for side, node in enumerate((a, b)):
        for outcome, chance in node.probabilities().items():
            table[outcome if ordered else tuple(sorted(outcome, key=repr))][side] += chance
    p, q = np.maximum(list(table.values()), epsilon).T
    return float(np.sum((p - q) * np.log(p / q)) / 2)


def metric(graph: Callable[[Any], Node], *, epsilon: float = 0.01) -> Callable[[Any, Any], float]:
    """`distance` between the graphs of two points, for `jaxelm.distance` and `jaxelm.embed`.

    `graph` makes a point's graph, as `from_mixture` does.
    """
    graphs: dict[bytes, Node] = {}

    def of(point: Any) -> Node:
        key = b"".join(np.asarray(leaf).tobytes() for leaf in jax.tree.leaves(point))
        if key not in graphs:
            graphs[key] = graph(point)
        return graphs[key]

    return lambda a, b: distance(of(a), of(b), epsilon=epsilon)
