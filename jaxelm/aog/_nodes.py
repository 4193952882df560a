"""The nodes of an And-Or graph (thesis section 2.2). A node is never changed once it is made."""

import graphlib
import hashlib
from collections import defaultdict
from collections.abc import Callable, Container, Hashable, Iterable, Mapping
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from jaxelm.arguments import whole_number

Outcome = tuple[Any, ...]
_Result = TypeVar("_Result")

MOST_OUTCOMES, DEEPEST = 10**6, 200


class Node:
    """Base class of the nodes. An outcome is the tuple of the terminals' values, in order."""

    children: tuple["Node", ...] = ()
    _key: bytes
    """Shared by graphs that differ only in the order of children."""
    _height = 0

    def sample(self, count: int, *, seed: int = 0) -> list[Outcome]:
        """Draw outcomes."""
        rng, outcomes = np.random.default_rng(seed), []
        for _ in range(whole_number(count, "count", 0)):
            values, waiting = [], [self]
            while waiting:
                node = waiting.pop()
                if isinstance(node, Terminal):
                    values.append(node.value)
                elif isinstance(node, Or):
                    waiting.append(node.children[rng.choice(len(node.children), p=node.weights)])
                else:
                    waiting.extend(reversed(node.children))
            outcomes.append(tuple(values))
        return outcomes

    def probabilities(self) -> dict[Outcome, float]:
        """Every outcome with its probability, if there are a million at most."""
        return fold(self, lambda node, parts: _outcomes(node, parts, lambda _: True))

    def probability(self, outcome: Iterable[Any]) -> float:
        """The probability of one outcome, however many others there are."""
        whole = tuple(map(_hashable, outcome))
        runs = {whole[i:j] for j in range(len(whole) + 1) for i in range(j + 1)}
        found: Any = fold(self, lambda node, parts: _outcomes(node, parts, runs.__contains__))
        return found.get(whole, 0.0)

    def evaluate(self, present: Container[Any]) -> bool:
        """The graph as a boolean function of which terminals' values are present, or true.

        `present` is a set or list of values, or a dict from values to booleans.
        """

        def holds(node: Node, parts: list[bool]) -> bool:
            if isinstance(node, Terminal):
                there = node.value in present
                return bool(there and (not isinstance(present, Mapping) or present[node.value]))
            return any(parts) if isinstance(node, Or) else all(parts)

        return fold(self, holds)

    def _adopt(self, children: Iterable[Any]) -> None:
        if not isinstance(children, Iterable):
            raise TypeError(f"children must be a list of nodes or values, got {children!r}.")
        self.children = tuple(c if isinstance(c, Node) else Terminal(c) for c in children)
        self._height = 1 + max((child._height for child in self.children), default=0)
        if self._height > DEEPEST:
            raise ValueError(f"The graph is more than {DEEPEST} nodes deep. Make it shallower.")


class Terminal(Node):
    """A leaf. Floats and arrays are points in space; any other value is a mere name."""

    def __init__(self, value: Any) -> None:
        spatial = isinstance(value, float | np.floating | list) or np.ndim(value) > isinstance(
            value, tuple
        )
        self._place = np.array(value, float) + 0.0 if spatial else None
        if self._place is not None and not np.isfinite(self._place).all():
            raise ValueError(f"A terminal's value must be finite, got {value}.")
        self.value = _hashable(value)
        self._key = _digest("terminal", self.value if self._place is None else self._place.tolist())

    def __repr__(self) -> str:
        return f"Terminal({self.value!r})"


class And(Node):
    """All of its children, in order. A child that is no node becomes a `Terminal`."""

    def __init__(self, children: Iterable[Any]) -> None:
        self._adopt(children)
        self._key = _digest("and", sorted(child._key for child in self.children))

    def __repr__(self) -> str:
        return f"And({list(self.children)})" if self._height < 4 else "And(...)"


class Or(Node):
    """One of its children, drawn with these `weights`, which sum to 1 and are equal by default.

    A dict from children to their weights may stand for both arguments.
    """

    def __init__(self, children: Iterable[Any], weights: ArrayLike | None = None) -> None:
        self._adopt(children)
        count = len(self.children)
        if weights is None:
            weights = list(children.values()) if isinstance(children, Mapping) else None
        shares = np.ones(count) / max(count, 1) if weights is None else np.array(weights, float)
        if shares.shape != (count,) or not (np.all(shares >= 0) and abs(shares.sum() - 1) < 1e-6):
            raise ValueError(
                f"An Or node needs children, and for each a weight of at least 0, summing to 1; "
                f"got {count} children and the weights {shares.tolist()}."
            )
        self.weights = tuple((shares / shares.sum()).tolist())
        keys = (child._key for child in self.children)
        self._key = _digest("or", sorted(zip(keys, shares.tolist(), strict=True)))

    def __repr__(self) -> str:
        return f"Or({list(self.children)}, {list(self.weights)})" if self._height < 4 else "Or(...)"


def from_rules(rules: Mapping[Hashable, Any], start: Hashable) -> Node:
    """A graph from named rules: a list of names is an And, and a dict of their weights an Or.

    A name without a rule is a terminal. Nodes that are named twice are shared.
    """
    if start not in rules:
        raise ValueError(f"There is no rule for {start!r}; the rules are for {list(rules)}.")
    try:
        order = list(graphlib.TopologicalSorter(rules).static_order())
    except graphlib.CycleError as error:
        cycle = " -> ".join(map(repr, reversed(error.args[1])))
        raise ValueError(
            f"The rules form a cycle, {cycle}, so the graph is endless. Unroll it to some depth."
        ) from None
    nodes: dict[Hashable, Node] = {}
    for name in order:
        if name not in rules:
            nodes[name] = Terminal(name)
        elif isinstance(rule := rules[name], Mapping):
            nodes[name] = Or([nodes[child] for child in rule], list(rule.values()))
        else:
            nodes[name] = And([nodes[child] for child in rule])
    return nodes[start]


def fold(root: Node, combine: Callable[[Any, list[_Result]], _Result]) -> _Result:
    """`combine(node, results of its children)` from the leaves up, once for each shared node."""
    done: dict[int, _Result] = {}

    def visit(node: Node) -> _Result:
        if id(node) not in done:
            done[id(node)] = combine(node, [visit(child) for child in node.children])
        return done[id(node)]

    return visit(root)


def _outcomes(
    node: Node, parts: list[dict[Outcome, float]], wanted: Callable[[Outcome], bool]
) -> dict[Outcome, float]:
    if isinstance(node, Terminal):
        return {(node.value,): 1.0}
    total: dict[Outcome, float] = defaultdict(float)
    if isinstance(node, Or):
        for weight, part in zip(node.weights, parts, strict=True):
            for outcome, chance in part.items() if weight else ():
                total[outcome] += weight * chance
        return dict(total)
    total[()] = 1.0
    for part in parts:
        if len(total) * len(part) > MOST_OUTCOMES:
            raise ValueError(
                f"The graph may have over {MOST_OUTCOMES:,} outcomes. Use probability or sample."
            )
        before, total = total, defaultdict(float)
        for head, first in before.items():
            for tail, second in part.items():
                if wanted(head + tail):
                    total[head + tail] += first * second
    return dict(total)


def _hashable(value: Any) -> Any:
    value = value.tolist() if hasattr(value, "tolist") else value
    return tuple(map(_hashable, value)) if isinstance(value, list | tuple) else value


def _digest(*parts: Any) -> bytes:
    return hashlib.blake2b(repr(parts).encode(), digest_size=16).digest()
