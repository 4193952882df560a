"""An energy as a graph of operations on flat vectors. Equal operations are one node.

Every rewriting here is an identity of real numbers, and none rounds a constant.
"""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

_DEEPEST = 12


class Node(NamedTuple):
    """Its inputs have smaller numbers than it has."""

    name: str
    inputs: tuple[int, ...]
    option: Any
    size: int


class Graph:
    """Nodes go by their numbers. Node 0 is the point."""

    def __init__(self, dim: int) -> None:
        self.dim = dim
        self.nodes = [Node("point", (), None, dim)]
        self._numbers: dict[Any, int] = {}
        self._depths: dict[int, int] = {}
        """Of the nodes that are made of exponentials: the operations since the furthest."""

    def make(self, name: str, *inputs: int, option: Any = None, size: int | None = None) -> int:
        """A node as it stands, by default of the size of its first input."""
        key = (option.shape, option.tobytes()) if isinstance(option, np.ndarray) else option
        number = self._numbers.setdefault((name, inputs, key), len(self.nodes))
        if number == len(self.nodes):
            self.nodes.append(
                Node(name, inputs, option, self.size(inputs[0]) if size is None else size)
            )
            self._note_depth(number, self.nodes[number])
        return number

    def size(self, a: int) -> int:
        """Its entries."""
        return self.nodes[a].size

    def live(self, outputs: Iterable[int]) -> list[int]:
        """The nodes that some depend on, in order."""
        met, waiting = set(outputs), list(outputs)
        while waiting:
            new = set(self.nodes[waiting.pop()].inputs) - met
            met |= new
            waiting += new
        return sorted(met)

    # Constants, and the moving of entries.

    def constant(self, values: Any) -> int:
        """Of some floats."""
        flat = np.array(values, float).ravel()
        return self.make("constant", option=flat, size=len(flat))

    def full(self, like: int, value: float) -> int:
        """A constant of the size of some node."""
        return self.constant(np.full(self.size(like), value))

    def values(self, a: int) -> np.ndarray | None:
        """Those of a constant."""
        return self.nodes[a].option if self.nodes[a].name == "constant" else None

    def holds(self, a: int, value: float) -> bool:
        """Whether it is that constant throughout."""
        return (values := self.values(a)) is not None and bool(np.all(values == value))

    def take(self, a: int, entries: np.ndarray) -> int:
        """Some of its entries."""
        node, entries = self.nodes[a], np.ravel(entries).astype(int)
        if node.name == "constant":
            return self.constant(node.option[entries])
        if node.name == "take":
            return self.take(node.inputs[0], node.option[entries])
        if node.name == "join" and len(entries):
            starts = np.cumsum([0, *map(self.size, node.inputs)])
            parts = np.searchsorted(starts, entries, "right") - 1
            used = np.unique(parts)
            if len(used) < len(node.inputs):
                kept = [node.inputs[part] for part in used]
                moved = np.cumsum([0, *map(self.size, kept)])[np.searchsorted(used, parts)]
                return self.take(self.join(kept), entries - starts[parts] + moved)
        if np.array_equal(entries, np.arange(node.size)):
            return a
        return self.make("take", a, option=entries, size=len(entries))

    def join(self, parts: list[int]) -> int:
        """One after another."""
        if len(parts) == 1:
            return parts[0]
        return self.make("join", *parts, size=sum(map(self.size, parts)))

    # Arithmetic.

    def add(self, a: int, b: int) -> int:
        """The sum."""
        if self.holds(a, 0) or self.holds(b, 0):
            return b if self.holds(a, 0) else a
        return self.make("add", *sorted((a, b)))

    def negative(self, a: int) -> int:
        """Minus it."""
        if (values := self.values(a)) is not None:
            return self.constant(0.0 - values)
        return (
            self.nodes[a].inputs[0]
            if self.nodes[a].name == "negative"
            else self.make("negative", a)
        )

    def subtract(self, a: int, b: int) -> int:
        """The difference."""
        return self.add(a, self.negative(b))

    def multiply(self, a: int, b: int) -> int:
        """The product."""
        for first, second in ((a, b), (b, a)):
            if self.holds(first, 0):
                return first
            if self.holds(first, 1) or self.holds(first, -1):
                return second if self.holds(first, 1) else self.negative(second)
        if self.nodes[a].name == self.nodes[b].name == "exp":
            return self.make("exp", self.add(*self.nodes[a].inputs, *self.nodes[b].inputs))
        if a == b:
            return self.power(a, 2)
        for first, second in ((a, b), (b, a)):
            values = self.values(first)
            if values is not None and np.all(np.isfinite(values) & (values != 0)):
                return self.make("scale", second, option=values[:, None])
        return self.make("multiply", *sorted((a, b)))

    def reciprocal(self, a: int) -> int:
        """One over it."""
        if self._exponential(a):
            return self.make("exp", self.negative(self.log(a)))
        return self.make("reciprocal", a)

    def power(self, a: int, exponent: float) -> int:
        """To a constant exponent."""
        if exponent != round(exponent):
            return self.make("real_power", a, option=float(exponent))
        if exponent < 0:
            return self.reciprocal(self.power(a, -exponent))
        if exponent < 2:
            return a if exponent else self.full(a, 1)
        return self.make("power", a, option=int(exponent))

    def absolute(self, a: int) -> int:
        """Its size."""
        return a if self._exponential(a) else self.make("absolute", a)

    def log(self, a: int) -> int:
        """That of a sum of exponentials is taken term by term, where intervals stay narrow."""
        node = self.nodes[a]
        if node.name == "constant" or not self._exponential(a):
            return self.make("log", a)
        if node.name == "exp":
            return node.inputs[0]
        logs = [self.log(inner) for inner in node.inputs]
        if node.name == "take":
            return self.take(logs[0], node.option)
        if node.name == "join":
            return self.join(logs)
        if node.name == "total":
            return self.fold(lambda *pair: self.make("log_add_exp", *pair), logs[0], node.option)
        if node.name == "scale":
            logs.append(self.make("log", self.constant(node.option)))
        return self.make("log_add_exp", *logs) if node.name == "add" else self.add(*logs)

    def total(self, a: int, terms: int) -> int:
        """The sums of consecutive runs of so many entries."""
        if terms == 1 or self.holds(a, 0):
            return self.take(a, np.arange(0, self.size(a), terms))
        return self.make("total", a, option=terms, size=self.size(a) // terms)

    def linear(self, a: int, matrix: np.ndarray) -> int:
        """The product of a finite matrix with its entries."""
        used = np.flatnonzero(matrix.any(axis=0))
        if not len(used) or self.holds(a, 0):
            return self.constant(np.zeros(len(matrix)))
        a, matrix = self.take(a, used), matrix[:, used]
        if np.all(np.count_nonzero(matrix, axis=1) == 1):
            rows, columns = np.nonzero(matrix)
            return self.multiply(self.constant(matrix[rows, columns]), self.take(a, columns))
        if len(matrix) == 1 and np.all(matrix == 1):
            return self.total(a, len(used))
        return self.make("linear", a, option=matrix, size=len(matrix))

    def fold(self, pair: Callable[[int, int], int], a: int, terms: int) -> int:
        """Reduce consecutive runs of so many entries, by halves."""
        while terms > 1:
            entries, half = np.arange(self.size(a)).reshape(-1, terms), terms // 2
            paired = pair(
                self.take(a, entries[:, :half]), self.take(a, entries[:, half : 2 * half])
            )
            order = np.arange(self.size(paired)).reshape(-1, half)
            odd = self.size(paired) + entries[:, 2 * half :]
            a, terms = self.take(self.join([paired, a]), np.hstack([order, odd])), terms - half
        return a

    # Switches.

    def maximum(self, a: int, b: int) -> int:
        """The greater."""
        if self.holds(a, -np.inf) or self.holds(b, -np.inf):
            return b if self.holds(a, -np.inf) else a
        return self.make("maximum", a, b)

    def above(self, a: int, b: int) -> int:
        """Whether the first is the greater."""
        first, second = self.values(a), self.values(b)
        if first is None or second is None or not np.all((first < second) | (first > second)):
            return self.make("above", a, b)
        return self.constant(first > second)

    def select(self, truth: int, a: int, b: int) -> int:
        """The first where true, and else the second."""
        if self.holds(truth, 0) or self.holds(truth, 1):
            return a if self.holds(truth, 1) else b
        return self.make("select", truth, a, b)

    def sign(self, a: int) -> int:
        """1 or -1. At 0 it is undecided."""
        one, zero = self.full(a, 1), self.full(a, 0)
        return (
            one
            if self._exponential(a)
            else self.select(self.above(a, zero), one, self.negative(one))
        )

    def _exponential(self, a: int) -> bool:
        """Whether it is made of exponentials and positive constants, by a few sums and products."""
        return self._depths.get(a, _DEEPEST) < _DEEPEST

    def _note_depth(self, number: int, node: Node) -> None:
        positive = node.name != "scale" or node.option.min() > 0
        if node.name == "exp":
            self._depths[number] = 0
        elif node.name in ("add", "multiply", "scale", "total", "take", "join") and positive:
            parts = [k for k in node.inputs if (v := self.values(k)) is None or not np.all(v > 0)]
            if parts and all(map(self._exponential, parts)):
                self._depths[number] = 1 + max(self._depths[k] for k in parts)
