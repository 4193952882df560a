"""Read a jaxpr into a graph. What does not depend on the point is computed at once."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Literal

from jaxelm.proofs import movements, shifts
from jaxelm.proofs.functions import FUNCTIONS
from jaxelm.proofs.graph import Graph

MOST_NODES, MOST_ENTRIES = 5000, 2**20
"""Of a graph before it is differentiated, and of one of its nodes."""
_CALLS = (
    "jit",
    "pjit",
    "closed_call",
    "custom_jvp_call",
    "custom_vjp_call",
    "checkpoint",
    "remat2",
)


class Unsupported(ValueError):
    """There is no rule for something in the energy."""


class _Array(NamedTuple):
    """One that depends on the point."""

    node: int
    entries: np.ndarray
    """Of the node, in the array's shape."""


def translated(program: Any, constants: Sequence[Any], most_nodes: int) -> tuple[Graph, int]:
    """The graph of a closed jaxpr, and its output. The point is its last argument."""
    reader = _Reader(program, constants, set(), most_nodes)
    graph, live = reader.graph, reader.graph.live([reader.output])
    idle = {k for k, node in enumerate(reader.shifts) if shifts.cancels(graph, node, live)}
    if idle:
        reader = _Reader(program, constants, idle, most_nodes)
    return reader.graph, reader.output


def _minimum(g: Graph, a: int, b: int) -> int:
    return g.negative(g.maximum(g.negative(a), g.negative(b)))


def _rounded(g: Graph, a: int) -> int:
    """A product is never exact, which leaves each tie undecided."""
    return g.make("floor", g.make("multiply", g.add(a, g.full(a, 0.5)), g.full(a, 1)))


def _differs(g: Graph, a: int, b: int) -> int:
    return g.full(a, 0) if a == b else g.make("either", g.above(a, b), g.above(b, a))


def _both(g: Graph, a: int, b: int) -> int:
    return g.make("opposite", g.make("either", g.make("opposite", a), g.make("opposite", b)))


def _raised(g: Graph, a: int, b: int) -> int:
    exponents = g.values(b)
    if exponents is None or not np.isfinite(exponents).all():
        return g.make("exp", g.multiply(b, g.log(a)))
    distinct, which = np.unique(exponents, return_inverse=True)
    parts = [g.power(g.take(a, np.flatnonzero(which == k)), p) for k, p in enumerate(distinct)]
    return g.take(g.join(parts), np.argsort(np.argsort(which, kind="stable")))


def _made(name: str) -> Callable[..., int]:
    return lambda g, *inputs: g.make(name, *inputs)


_BY_ENTRY: dict[str, Callable[..., int]] = {
    **{name: _made(name) for name in (*FUNCTIONS, "floor")},
    **{"add": Graph.add, "add_any": Graph.add, "sub": Graph.subtract, "neg": Graph.negative},
    **{"mul": Graph.multiply, "abs": Graph.absolute, "log": Graph.log, "pow": _raised},
    **{"max": Graph.maximum, "or": _made("either"), "min": _minimum, "and": _both},
    **{"gt": Graph.above, "ge": Graph.above, "ne": _differs, "not": _made("opposite")},
    **dict.fromkeys(("lt", "le"), lambda g, a, b: g.above(b, a)),
    "eq": lambda g, a, b: g.make("opposite", _differs(g, a, b)),
    "is_finite": _made("finite"),
    "div": lambda g, a, b: g.multiply(a, g.reciprocal(b)),
    "square": lambda g, a: g.power(a, 2),
    "sqrt": lambda g, a: g.power(a, 0.5),
    "rsqrt": lambda g, a: g.power(a, -0.5),
    "exp2": lambda g, a: _raised(g, g.full(a, 2), a),
    "ceil": lambda g, a: g.negative(g.make("floor", g.negative(a))),
    "sign": Graph.sign,
    "round": _rounded,
    "clamp": lambda g, low, a, high: _minimum(g, g.maximum(a, low), high),
    "select_n": lambda g, truth, no, yes: g.select(truth, yes, no),
}
_FOLDS = {"reduce_prod": "mul", "reduce_max": "max", "reduce_min": "min"}
_FOLDS |= {"reduce_and": "and", "reduce_or": "or"}


class _Reader:
    def __init__(
        self, program: Any, constants: Sequence[Any], idle: set[int], most_nodes: int
    ) -> None:
        """The `idle` shifts, by the order in which they are met, are left out."""
        (dim,) = program.in_avals[-1].shape
        self.graph, self._idle, self._most_nodes = Graph(dim), idle, most_nodes
        self.shifts: list[int] = []
        (output,) = self._call(program, [*constants, _Array(0, np.arange(dim))])
        self.output = self._node(output, ())

    def _call(self, program: Any, arguments: Sequence[Any]) -> list[Any]:
        jaxpr, constants = getattr(program, "jaxpr", program), getattr(program, "consts", ())
        names = (*jaxpr.constvars, *jaxpr.invars)
        values = dict(zip(names, (*constants, *arguments), strict=True))

        def read(atom: Any) -> Any:
            value = atom.val if isinstance(atom, Literal) else values[atom]
            plain = not (
                isinstance(value, _Array)
                or jax.dtypes.issubdtype(atom.aval.dtype, jax.dtypes.extended)
            )
            return np.asarray(value, atom.aval.dtype) if plain else value

        for equation in jaxpr.eqns:
            results = self._applied(equation, list(map(read, equation.invars)))
            values.update(zip(equation.outvars, results, strict=True))
            if len(self.graph.nodes) > self._most_nodes:
                raise Unsupported(f"over {self._most_nodes:,} operations")
        return list(map(read, jaxpr.outvars))

    def _applied(self, equation: Any, inputs: list[Any]) -> list[Any]:
        name, options = equation.primitive.name, equation.params
        varying = [isinstance(value, _Array) for value in inputs]
        if name in _CALLS:
            program = options.get("jaxpr") or options["call_jaxpr"]
            if any(varying) and _is_log_add_exp(options, program):
                return [self._by_entry(_made("log_add_exp"), inputs, equation)]
            return self._call(program, inputs)
        if not any(varying) and not equation.effects:
            return movements.computed(equation, inputs)
        sizes = [math.prod(var.aval.shape) for var in equation.outvars]
        if not any(sizes):
            return [np.zeros(var.aval.shape) for var in equation.outvars]
        if max(sizes) > MOST_ENTRIES:
            raise Unsupported(f"an array of over {MOST_ENTRIES:,} entries")
        if name == "scan":
            return self._scanned(equation, inputs)
        if name == "cond" and not varying[0]:
            return self._call(options["branches"][int(inputs[0])], inputs[1:])
        plain = all(isinstance(a, _Array) or movements.is_plain(a) for a in inputs)
        if plain and movements.only_moves(equation, varying):
            return self._moved(equation, inputs)
        if (result := self._computed(equation, inputs)) is not None:
            return result
        # It does no harm unless the output depends on it.
        node = self.graph.make("unknown", 0, option=f"the operation {name!r}")
        return [_Array(node, np.zeros(var.aval.shape, int)) for var in equation.outvars]

    def _computed(self, equation: Any, inputs: list[Any]) -> list[Any] | None:
        g, name, options = self.graph, equation.primitive.name, equation.params
        types = (var.aval.dtype for var in (*equation.invars, *equation.outvars))
        kinds = [getattr(dtype, "kind", "key") for dtype in types]
        if set(kinds) - set("fiub") or (name in ("div", "pow") and kinds[-1] != "f"):
            return None
        if name in ("and", "or", "not") and kinds[-1] != "b":
            return None
        if name == "convert_element_type":
            return inputs if kinds[1] in ("f", kinds[0]) or kinds[0] == "b" else None
        if name == "cond" and len(options["branches"]) == 2:
            results = (self._call(branch, inputs[1:]) for branch in options["branches"])
            return [
                self._result(_BY_ENTRY["select_n"], [inputs[0], no, yes], var.aval.shape)
                for var, no, yes in zip(equation.outvars, *results, strict=True)
            ]
        if name == "integer_pow":
            return [self._by_entry(lambda g, a: g.power(a, options["y"]), inputs, equation)]
        if name in _BY_ENTRY and (name != "select_n" or len(inputs) == 3):
            return [self._by_entry(_BY_ENTRY[name], inputs, equation)]
        shape = equation.outvars[0].aval.shape if equation.outvars else ()
        if name == "stop_gradient":
            node = self._shift(self._node(inputs[0], shape))
        elif name == "reduce_sum" or name in _FOLDS:
            node = self._reduced(name, inputs[0], options["axes"], shape)
        elif name == "cumsum":
            node = self._accumulated(inputs[0], options["axis"], options["reverse"])
        elif name == "dot_general":
            node = self._contracted(inputs, options["dimension_numbers"])
        else:
            return None
        return [_Array(node, np.arange(g.size(node)).reshape(shape))]

    def _array(self, value: Any) -> _Array:
        if isinstance(value, _Array):
            return value
        return _Array(
            self.graph.constant(value), np.arange(np.size(value)).reshape(np.shape(value))
        )

    def _node(self, value: Any, shape: tuple[int, ...]) -> int:
        node, entries = self._array(value)
        return self.graph.take(node, np.broadcast_to(entries, shape))

    def _by_entry(self, rule: Callable[..., int], inputs: list[Any], equation: Any) -> _Array:
        return self._result(rule, inputs, equation.outvars[0].aval.shape)

    def _result(self, rule: Callable[..., int], inputs: list[Any], shape: Any) -> _Array:
        node = rule(self.graph, *(self._node(value, shape) for value in inputs))
        return _Array(node, np.arange(math.prod(shape)).reshape(shape))

    def _shift(self, node: int) -> int:
        """Mark a node that may be one."""
        idle = len(self.shifts) in self._idle
        self.shifts.append(self.graph.make("shift", node))
        return self.graph.full(node, 0) if idle else self.shifts[-1]

    def _moved(self, equation: Any, inputs: list[Any]) -> list[_Array]:
        """The operation is applied to the numbers of the entries."""
        arrays = {k: self._array(inputs[k]) for k in movements.operands(equation)}
        nodes = list(dict.fromkeys(array.node for array in arrays.values()))
        starts = dict(zip(nodes, np.cumsum([0, *map(self.graph.size, nodes)]), strict=False))
        numbers = {k: array.entries + starts[array.node] for k, array in arrays.items()}
        results = movements.numbered(equation, [numbers.get(k, a) for k, a in enumerate(inputs)])
        if results is None:
            raise Unsupported("an index beyond its array")
        return [_Array(self.graph.join(nodes), entries) for entries in results]

    def _reduced(self, name: str, array: _Array, axes: tuple[int, ...], shape: Any) -> int:
        g, terms = self.graph, math.prod(array.entries.shape[axis] for axis in axes)
        node = g.take(array.node, np.moveaxis(array.entries, axes, range(-len(axes), 0)))
        if not terms:
            empty = {"reduce_sum": 0, "reduce_or": 0, "reduce_max": -np.inf, "reduce_min": np.inf}
            return g.constant(np.full(shape, empty.get(name, 1)))
        if name == "reduce_sum":
            return g.total(node, terms)
        node = g.fold(functools.partial(_BY_ENTRY[_FOLDS[name]], g), node, terms)
        return self._shift(node) if name in ("reduce_max", "reduce_min") else node

    def _accumulated(self, array: _Array, axis: int, reverse: bool) -> int:
        count = array.entries.shape[axis]
        steps = np.triu(np.ones((count, count)))
        dimensions = (((axis,), (0,)), ((), ()))
        node = self._contracted([array, steps.T if reverse else steps], dimensions)
        order = np.arange(array.entries.size).reshape(np.moveaxis(array.entries, axis, -1).shape)
        return self.graph.take(node, np.moveaxis(order, -1, axis))

    def _contracted(self, inputs: list[Any], dimensions: Any) -> int:
        g, arrays, tables = self.graph, list(map(self._array, inputs)), []
        for (_, entries), summed, batch in zip(arrays, *dimensions, strict=True):
            free = [axis for axis in range(entries.ndim) if axis not in (*summed, *batch)]
            groups = (batch, free, summed)
            sizes = [math.prod(entries.shape[axis] for axis in group) for group in groups]
            tables.append(entries.transpose(*batch, *free, *summed).reshape(sizes))
        for fixed, vector in ((0, 1), (1, 0)):
            values = g.values(arrays[fixed].node)
            if (
                values is not None
                and np.isfinite(values).all()
                and tables[vector].shape[:2] == (1, 1)
            ):
                return g.linear(
                    g.take(arrays[vector].node, tables[vector]), values[tables[fixed][0]]
                )
        left, right = np.broadcast_arrays(tables[0][:, :, None], tables[1][:, None])
        if not 0 < left.size <= MOST_ENTRIES:
            raise Unsupported(f"a matrix product of {left.size:,} terms")
        products = g.multiply(g.take(arrays[0].node, left), g.take(arrays[1].node, right))
        return g.total(products, left.shape[-1])

    def _scanned(self, equation: Any, inputs: list[Any]) -> list[Any]:
        options, (fixed, carried) = equation.params, movements.scan_layout(equation)
        constants, carry, rows = (
            inputs[:fixed],
            inputs[fixed : fixed + carried],
            inputs[fixed + carried :],
        )
        order, outputs = range(options["length"])[:: -1 if options["reverse"] else 1], {}
        for k in order:
            own = [
                _Array(a.node, a.entries[k, ...]) if isinstance(a, _Array) else a[k] for a in rows
            ]
            results = self._call(options["jaxpr"], [*constants, *carry, *own])
            carry, outputs[k] = results[:carried], results[carried:]
        return [*carry, *map(self._stacked, zip(*map(outputs.get, sorted(order)), strict=True))]

    def _stacked(self, rows: Sequence[Any]) -> Any:
        if not any(isinstance(row, _Array) for row in rows):
            return np.stack(rows)
        shape = self._array(rows[0]).entries.shape
        node = self.graph.join([self._node(row, shape) for row in rows])
        return _Array(node, np.arange(self.graph.size(node)).reshape(len(rows), *shape))


def _is_log_add_exp(options: dict[str, Any], program: Any) -> bool:
    """JAX writes it with a maximum and an absolute value, whose kinks cancel."""
    if "call_jaxpr" not in options or len(program.in_avals) != 2:
        return False
    return str(program) == _log_add_exp(
        *((a.shape, a.dtype, a.weak_type) for a in program.in_avals)
    )


@functools.lru_cache(64)
def _log_add_exp(*kinds: Any) -> str:
    """The text of JAX's own, for arguments of some shapes and types."""
    arguments = (jax.ShapeDtypeStruct(s, dtype, weak_type=weak) for s, dtype, weak in kinds)
    try:
        program = jax.make_jaxpr(jnp.logaddexp)(*arguments)
    except (TypeError, ValueError):
        return ""
    while "jaxpr" in (options := program.eqns[-1].params):
        program = options["jaxpr"]
    return str(options.get("call_jaxpr"))
