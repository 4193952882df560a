"""PAC bounds for And-Or graphs (thesis chapter 5)."""

import functools
import math
from collections.abc import Callable

from jaxelm.aog._nodes import Node, Or
from jaxelm.arguments import whole_number


def capacity(
    *, depth: int, and_branches: int, or_branches: int, terminals: int, locality: int | None = None
) -> float:
    """A bound on the log of the number of boolean graphs with `depth` pairs of Or and And layers.

    With `locality`, each terminal of a part has only that many choices given the part's first.
    """
    depth, terminals = whole_number(depth, "depth"), whole_number(terminals, "terminals")
    ands, ors = whole_number(and_branches, "and_branches"), whole_number(or_branches, "or_branches")
    others = terminals if locality is None else whole_number(locality, "locality")
    return ands ** (depth - 1) * ors**depth * (math.log(terminals) + (ands - 1) * math.log(others))


def log10_dnf_capacity(*, literals: int, terminals: int) -> float:
    """The decimal logarithm of the capacity of DNF formulas with this many literals a term at most.

    A formula is any set of terms, so the capacity is ln 2 times the number of terms.
    """
    literals, terminals = whole_number(literals, "literals"), whole_number(terminals, "terminals")
    terms = sum(math.comb(terminals, size) << size for size in range(1, literals + 1))
    return math.log10(terms) + math.log10(math.log(2))


def sample_bound(capacity: float, *, epsilon: float, delta: float) -> int:
    """Samples after which any consistent hypothesis errs by `epsilon` at most, but for chance
    `delta` (Blumer and others, 1987)."""
    _check(epsilon, delta)
    if not 0 <= capacity < math.inf:
        raise ValueError(f"capacity must be finite and at least 0, got {capacity}.")
    return math.ceil((capacity - math.log(delta)) / epsilon)


def supervised_bound(
    graph: Node, leaf_bound: Callable[[float, float], float], *, epsilon: float, delta: float
) -> float:
    """Samples that suffice when every node is annotated, given `leaf_bound(epsilon, delta)`.

    A node with b children gives each `epsilon / b` and `delta / b`. An And needs the most that a
    child does, and an Or their sum.
    """
    _check(epsilon, delta)

    @functools.cache
    def bound(node: Node, parts: int) -> float:
        if not node._height:
            return leaf_bound(epsilon / parts, delta / parts)
        needs = [bound(child, parts * len(node.children)) for child in node.children]
        return sum(needs) if isinstance(node, Or) else max(needs, default=0)

    return bound(graph, 1)


def _check(epsilon: float, delta: float) -> None:
    if not (0 < epsilon < 1 and 0 < delta < 1):
        raise ValueError(f"epsilon and delta must lie between 0 and 1, got {epsilon} and {delta}.")
