"""Find the shifts that only keep exponentials in range, as the maximum in `logsumexp` does.

A shift cancels, but intervals cannot see that, and its switches would pass for kinks.
"""

from typing import NamedTuple

import numpy as np

from jaxelm.proofs.graph import Graph, Node


class _Share(NamedTuple):
    """How a node depends on a shift `s`: by a term `times * s[entry]`, or by its exponential as a
    factor."""

    factor: bool
    times: np.ndarray
    entry: np.ndarray


def cancels(graph: Graph, shift: int, live: list[int]) -> bool:
    """Whether the last of some nodes has the same value, whatever the shift's is."""
    size = graph.size(shift)
    shares = {shift: _Share(False, np.ones(size), np.arange(size))}
    for number in live:
        node = graph.nodes[number]
        inner = [shares.get(k) for k in node.inputs]
        if number != shift and any(inner):
            if (share := _passed(node, inner)) is None:
                return False
            if share.times.any():
                shares[number] = share
    return live[-1] not in shares


def _passed(node: Node, inner: list[_Share | None]) -> _Share | None:
    """None if the node depends on it in any other way."""
    first, *others = (share for share in inner if share)
    if any(other.factor != first.factor for other in others):
        return None
    if node.name == "join":
        joined = np.hstack([share[1:] for share in (first, *others)])
        return _Share(first.factor, *joined) if all(inner) else None
    if any(np.any(other.entry != first.entry) for other in others):
        return None
    match node.name, first.factor:
        case "take", _:
            return _Share(first.factor, first.times[node.option], first.entry[node.option])
        case ("add", False) | ("multiply", True):
            return first._replace(times=sum((other.times for other in others), first.times))
        case ("add", True) | ("log_add_exp", False):
            return first if others and np.all(others[0].times == first.times) else None
        case ("negative", False) | ("reciprocal", True):
            return first._replace(times=-first.times)
        case ("exp", False) | ("log", True):
            return first._replace(factor=not first.factor)
        case ("negative" | "absolute" | "scale", True) | ("shift", _):
            return first
        case "total", True:
            runs = np.reshape(first[1:], (2, -1, node.option))
            alike = np.all(runs == runs[..., :1])
            return _Share(True, runs[0, :, 0], runs[1, :, 0]) if alike else None
    return None
