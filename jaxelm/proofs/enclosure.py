"""Bounds on an energy, its gradient and its Hessian over boxes."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxelm.proofs import functions, intervals
from jaxelm.proofs.derivatives import Derivatives
from jaxelm.proofs.graph import Node
from jaxelm.proofs.intervals import EPSILON, TINY
from jaxelm.proofs.translation import MOST_NODES, Unsupported, translated

_ENTRIES, _BOXES = 2**15, (16, 4096)
"""Of the largest node in one pass, so that it stays in the cache; and limits on its boxes."""
_PLAIN = "add negative multiply scale absolute power reciprocal total linear maximum above finite"
_PLAIN += " opposite select branch blend floor level"
_RULES: dict[str, Callable[..., np.ndarray]] = {
    **{name: getattr(intervals, name) for name in _PLAIN.split()},
    **functions.FUNCTIONS,
    "either": intervals.maximum,
    "real_power": functions.real_power,
    "log_add_exp": functions.log_add_exp,
    "constant": lambda values: intervals.between(values, values)[..., None],
    "take": lambda a, entries: a.take(entries, axis=1),
    "join": lambda *parts: _joined(parts, max(part.shape[-1] for part in parts)),
    "shift": lambda a: a,
}


class Bounds(NamedTuple):
    """Of some arrays, with boxes as the first axis. They are NaN where nothing is known."""

    low: np.ndarray
    high: np.ndarray

    @property
    def middle(self) -> np.ndarray:
        """About halfway."""
        return self.low / 2 + self.high / 2

    @property
    def radius(self) -> np.ndarray:
        """At least the distance from the `middle` to either bound."""
        middle = self.middle
        return np.maximum(self.high - middle, middle - self.low) * (1 + 2 * EPSILON) + TINY

    def rows(self, rows: Any) -> "Bounds":
        """Some of the boxes."""
        return Bounds(self.low[rows], self.high[rows])


class Energy:
    """A jaxpr whose last argument is the point, read as a function of real numbers.

    Raises `Unsupported` if it holds an operation without a rule.
    """

    def __init__(
        self, program: Any, constants: Sequence[Any] = (), most_nodes: int = MOST_NODES
    ) -> None:
        graph, value = translated(program, constants, most_nodes)
        self._graph = graph
        self.dim = dim = graph.dim
        self._require_rules([value])
        derivatives = Derivatives(graph)
        gradient = derivatives.gradient(value)
        hessian = [v for k, a in enumerate(gradient) for v in derivatives.gradient(a)[k:]]
        self._require_rules(hessian + gradient)
        self._outputs = [[value], [value, *gradient], [value, *gradient, *hessian]]
        self._entry = np.zeros((dim, dim), int)
        self._entry[np.triu_indices(dim)] = 1 + dim + np.arange(len(hessian))
        self._entry = np.maximum(self._entry, self._entry.T)
        self._fixed: dict[int, np.ndarray] = {}
        self._plans = list(map(self._plan, self._outputs))
        sizes = [graph.size(number) for number, _ in self._plans[-1]]
        self._at_once = int(np.clip(_ENTRIES // max(sizes, default=1), *_BOXES))
        self.operations, self.entries = len(sizes), sum(sizes)
        """For the Hessian of one box: a measure of its cost."""

    def over(self, boxes: Bounds, order: int) -> list[Bounds]:
        """The energy, and its derivatives up to the first or second order."""
        points = intervals.between(boxes.low.T, boxes.high.T)
        starts = range(0, max(len(boxes.low), 1), self._at_once)
        with np.errstate(all="ignore"):
            parts = [self._run(points[..., k : k + self._at_once], order) for k in starts]
        lows, highs = np.concatenate(parts, axis=-1).mT
        columns = (0, slice(1, 1 + self.dim), self._entry)[: order + 1]
        return [Bounds(-lows[:, column], highs[:, column]) for column in columns]

    def _require_rules(self, outputs: list[int]) -> None:
        for number in self._graph.live(outputs):
            if (node := self._graph.nodes[number]).name == "unknown":
                raise Unsupported(node.option)

    def _plan(self, outputs: list[int]) -> list[tuple[int, list[int]]]:
        """The nodes that vary, each with those whose last use it is. The rest are computed now."""
        nodes, varying = self._graph.nodes, []
        last: dict[int, int] = {}
        for number in self._graph.live(outputs):
            if number and all(k in self._fixed for k in nodes[number].inputs):
                with np.errstate(all="ignore"):
                    self._fixed[number] = _applied(nodes[number], self._fixed)
            elif number:
                varying.append(number)
                last |= dict.fromkeys(nodes[number].inputs, number)
        return [(n, [k for k in {*nodes[n].inputs} - {*outputs} if last[k] == n]) for n in varying]

    def _run(self, points: np.ndarray, order: int) -> np.ndarray:
        values = self._fixed | {0: np.ascontiguousarray(points)}
        for number, spent in self._plans[order]:
            values[number] = _applied(self._graph.nodes[number], values)
            for k in spent:
                del values[k]
        return _joined([values[k] for k in self._outputs[order]], points.shape[-1])


def _applied(node: Node, values: dict[int, np.ndarray]) -> np.ndarray:
    options = () if node.option is None else (node.option,)
    return _RULES[node.name](*(values[k] for k in node.inputs), *options)


def _joined(parts: Sequence[np.ndarray], boxes: int) -> np.ndarray:
    joined, start = np.empty((2, sum(part.shape[1] for part in parts), boxes)), 0
    for part in parts:
        joined[:, start : start + part.shape[1]] = part
        start += part.shape[1]
    return joined
