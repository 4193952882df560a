"""Points of the built-in models as And-Or graphs (thesis section 2.2.1)."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jaxelm.aog._nodes import And, Node, Or, Terminal
from jaxelm.arguments import whole_number
from jaxelm.models import Grammar


def from_mixture(point: Mapping[str, Any]) -> Node:
    """An Or over the components of one Gaussian or Bernoulli mixture, each an And of its parts."""
    parts = [np.asarray(point[name], float) for name in sorted(point) if name != "weights"]
    if "weights" not in point or np.ndim(point["weights"]) != 1:
        raise ValueError("from_mixture takes one point with weights, not a batch of them.")
    return Or([And(map(Terminal, own)) for own in zip(*parts, strict=True)], point["weights"])


def from_bicluster(point: Mapping[str, Any], counts: ArrayLike | None = None) -> Node:
    """An And of a choice of `("row", i)` and a choice of `("column", j)`.

    Given the matrix of `counts`, choices follow the block's sums; otherwise they are even.
    """
    rows, columns = (np.asarray(point[name], float) for name in ("rows", "columns"))
    if rows.ndim != 1:
        raise ValueError("from_bicluster takes one point, not a batch of them.")
    block = np.outer(rows, columns) * (1 if counts is None else np.asarray(counts, float))
    if not block.any():
        return And([])
    sums = {"row": block.sum(axis=1) / block.sum(), "column": block.sum(axis=0) / block.sum()}
    return And(
        Or({(name, int(k)): shares[k] for k in np.flatnonzero(shares)})
        for name, shares in sums.items()
    )


def from_grammar(
    grammar: Grammar | Mapping[str, Any], *, depth: int = 2, dependents: int = 2
) -> Node:
    """A `models.Grammar`, or one point of `dependency_grammar`, unrolled.

    Words lie at most `depth` arcs below the root and have at most `dependents` on each side. At
    those limits they are sure to stop. Outcomes are sentences.
    """
    known = grammar if isinstance(grammar, Grammar) else Grammar(**grammar)
    dependents, nothing = whole_number(dependents, "dependents"), And([])
    attach = np.broadcast_to(
        known.attach.reshape(len(known.root), -1, len(known.root)),
        (*known.stop.shape, len(known.root)),
    )
    leaves = [Terminal(tag) for tag in known.tags]
    words: list[Node] = list(leaves)

    def side(tag: int, right: int, below: list[Node]) -> Node:
        one, stop = Or(below, attach[tag, right]), known.stop[tag, right]
        more: Node = nothing
        for _ in range(dependents):
            more = Or([nothing, And([one, more] if right else [more, one])], [stop, 1 - stop])
        # An empty child marks the right side, or the distance would match it with a left one.
        return And([more, *[nothing] * right])

    for _ in range(whole_number(depth, "depth", 0)):
        words = [And([side(t, 0, words), leaf, side(t, 1, words)]) for t, leaf in enumerate(leaves)]
    return Or(words, known.root)
