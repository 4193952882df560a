"""Differentiate a graph, forwards.

JAX's own derivatives would serve badly. They compare floats for equality to pass a maximum, follow
custom rules that need not be true, and hide where a jump is.
"""

import functools
from collections.abc import Callable
from fractions import Fraction

import numpy as np

from jaxelm.proofs.graph import Graph, Node

Derivative = dict[bytes, int]
"""Each key is a constant matrix, with a row for each entry. An entry's gradient is the sum of its
rows, each times its entry of that key's node. So `f(x)` and `f(A @ x)` need only one node."""


def _root(g: Graph, a: int) -> int:
    return g.power(a, -0.5)


def _square_plus(g: Graph, x: int, value: float) -> int:
    return g.add(g.power(x, 2), g.full(x, value))


def _bell(g: Graph, x: int, sign: float) -> int:
    """The root of pi is 4 atan(1) to the half."""
    pi = g.multiply(g.full(x, 4), g.make("atan", g.full(x, 1)))
    height = g.multiply(g.full(x, 2 * sign), _root(g, pi))
    return g.multiply(height, g.make("exp", g.negative(g.power(x, 2))))


_SLOPES: dict[str, Callable[[Graph, int, int], int]] = {
    "shift": lambda g, x, y: g.full(x, 1),
    "negative": lambda g, x, y: g.full(x, -1),
    "reciprocal": lambda g, x, y: g.negative(g.power(y, 2)),
    "absolute": lambda g, x, y: g.sign(x),
    "exp": lambda g, x, y: y,
    "expm1": lambda g, x, y: g.make("exp", x),
    "log": lambda g, x, y: g.reciprocal(x),
    "log1p": lambda g, x, y: g.reciprocal(g.add(x, g.full(x, 1))),
    "sin": lambda g, x, y: g.make("cos", x),
    "cos": lambda g, x, y: g.negative(g.make("sin", x)),
    "tan": lambda g, x, y: _square_plus(g, y, 1),
    "asin": lambda g, x, y: _root(g, g.negative(_square_plus(g, x, -1))),
    "acos": lambda g, x, y: g.negative(_root(g, g.negative(_square_plus(g, x, -1)))),
    "atan": lambda g, x, y: g.reciprocal(_square_plus(g, x, 1)),
    "sinh": lambda g, x, y: g.make("cosh", x),
    "cosh": lambda g, x, y: g.make("sinh", x),
    "tanh": lambda g, x, y: g.make("sech2", x),
    "asinh": lambda g, x, y: _root(g, _square_plus(g, x, 1)),
    "acosh": lambda g, x, y: _root(g, _square_plus(g, x, -1)),
    "atanh": lambda g, x, y: g.negative(g.reciprocal(_square_plus(g, x, -1))),
    "logistic": lambda g, x, y: g.multiply(
        g.full(x, 0.25), g.make("sech2", g.multiply(g.full(x, 0.5), x))
    ),
    "sech2": lambda g, x, y: g.multiply(g.multiply(g.full(x, -2), g.make("tanh", x)), y),
    "erf": lambda g, x, y: _bell(g, x, 1),
    "erfc": lambda g, x, y: _bell(g, x, -1),
    "lgamma": lambda g, x, y: g.make("digamma", x),
    "digamma": lambda g, x, y: g.make("trigamma", x),
    "trigamma": lambda g, x, y: g.make("unknown", x, option="a third derivative of lgamma"),
    "floor": lambda g, x, y: g.make("level", x),
    "level": lambda g, x, y: y,
}
"""From the input and the output."""


class Derivatives:
    """Adds them to a graph."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._known: dict[int, Derivative] = {0: {np.eye(graph.dim).tobytes(): graph.full(0, 1)}}

    def gradient(self, a: int) -> list[int]:
        """A node for each coordinate."""
        for number in self._graph.live([a]):
            if number not in self._known:
                own = self._of(number, self._graph.nodes[number])
                self._known[number] = {k: v for k, v in own.items() if not self._graph.holds(v, 0)}
        return self._by_coordinate(self._known[a], self._graph.size(a))

    def _of(self, number: int, node: Node) -> Derivative:
        g, inner = self._graph, [self._known[k] for k in node.inputs]
        if not any(inner):
            return {}
        match node.name:
            case "take":
                parts = inner[0].items()
                return self._sum(
                    *(
                        {self._form(k)[node.option].tobytes(): g.take(v, node.option)}
                        for k, v in parts
                    )
                )
            case "join":
                return self._joined(inner, list(map(g.size, node.inputs)))
            case "total" | "linear":
                return self._mixed(node, inner[0])
            case "add" | "either":
                return self._sum(*inner)
            case "multiply":
                return self._sum(*map(self._times, inner, node.inputs[::-1]))
            case "above" | "finite":
                zero = g.full(number, 0)
                jump = g.make("branch", number, zero, zero)
                return {key: jump for derivative in inner for key in derivative}
            case "opposite":
                return inner[0]
            case "select" | "branch":
                return self._sum(inner[0], self._either("branch", node.inputs[0], *inner[1:]))
            case "maximum":
                return self._either("select", g.make("above", *node.inputs), *inner)
            case "log_add_exp":
                return self._either("blend", g.make("logistic", g.subtract(*node.inputs)), *inner)
            case "blend":
                moved = self._times(inner[0], g.subtract(*node.inputs[1:]))
                return self._sum(moved, self._either("blend", node.inputs[0], *inner[1:]))
        return self._times(inner[0], self._slope(number, node))

    def _slope(self, y: int, node: Node) -> int:
        g, x = self._graph, node.inputs[0]
        if node.name == "scale":
            return g.constant(node.option)
        if node.name not in ("power", "real_power"):
            return _SLOPES[node.name](g, x, y)
        exact = Fraction(node.option - 1) == Fraction(node.option) - 1
        lesser = g.power(x, node.option - 1) if exact else g.multiply(y, g.reciprocal(x))
        return g.multiply(g.full(x, node.option), lesser)

    def _form(self, key: bytes) -> np.ndarray:
        return np.frombuffer(key).reshape(-1, self._graph.dim)

    def _times(self, derivative: Derivative, factor: int) -> Derivative:
        return {key: self._graph.multiply(v, factor) for key, v in derivative.items()}

    def _sum(self, *terms: Derivative) -> Derivative:
        g, summed = self._graph, Derivative()
        for key, v in (item for term in terms for item in term.items()):
            summed[key] = g.add(summed[key], v) if key in summed else v
        if len(summed) <= g.dim:
            return summed
        return self._keyed(self._by_coordinate(summed, g.size(v)))

    def _either(self, name: str, choice: int, a: Derivative, b: Derivative) -> Derivative:
        g, zero = self._graph, self._graph.full(choice, 0)
        if a.keys() != b.keys() and a and b:
            a, b = (self._keyed(self._by_coordinate(one, g.size(choice))) for one in (a, b))
        pairs = {key: (a.get(key, zero), b.get(key, zero)) for key in a | b}
        return {
            key: g.make(name, choice, *pair) for key, pair in pairs.items() if pair != (zero, zero)
        }

    def _by_coordinate(self, derivative: Derivative, size: int) -> list[int]:
        g = self._graph
        return [
            functools.reduce(
                g.add,
                (g.multiply(g.constant(self._form(k)[:, j]), v) for k, v in derivative.items()),
                g.constant(np.zeros(size)),
            )
            for j in range(g.dim)
        ]

    def _keyed(self, parts: list[int]) -> Derivative:
        """The inverse of `_by_coordinate`."""
        axes, size = np.eye(self._graph.dim), self._graph.size(parts[0])
        return {np.tile(axis, (size, 1)).tobytes(): v for axis, v in zip(axes, parts, strict=True)}

    def _joined(self, inner: list[Derivative], sizes: list[int]) -> Derivative:
        g = self._graph
        if all(len(derivative) == 1 for derivative in inner):
            keys, parts = zip(*(item for one in inner for item in one.items()), strict=True)
            return {b"".join(keys): g.join(list(parts))}
        columns = zip(*map(self._by_coordinate, inner, sizes), strict=True)
        return self._keyed([g.join(list(column)) for column in columns])

    def _mixed(self, node: Node, derivative: Derivative) -> Derivative:
        """Of sums of entries."""
        g, size = self._graph, self._graph.size(node.inputs[0])
        if node.name == "total" and node.size > 1:
            return self._keyed(
                [g.total(v, node.option) for v in self._by_coordinate(derivative, size)]
            )
        matrix = node.option if node.name == "linear" else np.ones((1, size))

        def term(key: bytes, v: int) -> Derivative:
            form = self._form(key)
            plain = np.isin(form, (0, 1)).all()
            if plain and g.holds(v, 1) and form.sum(axis=0).max() <= 1:
                return {(matrix @ form).tobytes(): g.constant(np.ones(node.size))}
            if plain or node.name == "total":  # No product of constants then rounds.
                return self._keyed([g.linear(v, matrix * column) for column in form.T])
            return self._keyed(
                [g.linear(part, matrix) for part in self._by_coordinate({key: v}, size)]
            )

        return self._sum(*(term(key, v) for key, v in derivative.items()))
