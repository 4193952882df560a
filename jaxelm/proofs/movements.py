"""Apply a jaxpr's equation to plain arrays. NumPy does the common ones, since JAX would compile."""

from collections.abc import Callable
from typing import Any

import numpy as np

_MOVES: dict[str, Callable[..., Any]] = {
    "reshape": lambda o, a: a.transpose(o["dimensions"] or range(a.ndim)).reshape(o["new_sizes"]),
    "squeeze": lambda o, a: a.squeeze(tuple(o["dimensions"])),
    "transpose": lambda o, a: a.transpose(o["permutation"]),
    "rev": lambda o, a: np.flip(a, tuple(o["dimensions"])),
    "copy": lambda o, a: a,
    "concatenate": lambda o, *parts: np.concatenate(parts, o["dimension"]),
    "split": lambda o, a: np.split(a, np.cumsum(o["sizes"])[:-1], o["axis"]),
    "slice": lambda o, a: a[
        tuple(map(slice, o["start_indices"], o["limit_indices"], o["strides"] or [1] * a.ndim))
    ],
    "broadcast_in_dim": lambda o, a: np.broadcast_to(
        np.expand_dims(
            a, [k for k in range(len(o["shape"])) if k not in o["broadcast_dimensions"]]
        ),
        o["shape"],
    ),
    "select_n": lambda o, which, *cases: np.choose(which.astype(int), cases),
}
_PLAIN: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in ("abs", "exp", "log", "log1p", "sqrt", "square")},
    **{"add": np.add, "sub": np.subtract, "mul": np.multiply, "neg": np.negative},
    **{"lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal},
    **{"eq": np.equal, "ne": np.not_equal, "max": np.maximum, "min": np.minimum},
    **{"and": np.bitwise_and, "or": np.bitwise_or, "not": np.invert, "is_finite": np.isfinite},
}
_ON_FLOATS: dict[str, Callable[..., Any]] = {
    "convert_element_type": lambda o, a: a.astype(o["new_dtype"]),
    "div": lambda o, a, b: a / b,
    "pow": lambda o, a, b: a**b,
    "integer_pow": lambda o, a: a ** o["y"],
    "reduce_sum": lambda o, a: a.sum(tuple(o["axes"])),
}
"""For results that are floats."""
_OPERANDS: dict[str, Any] = dict.fromkeys((*_MOVES, "pad", "stack", "unstack", "tile"), slice(None))
_OPERANDS |= {"select_n": slice(1, None), "gather": slice(1), "dynamic_slice": slice(1)}
_OPERANDS |= {"dynamic_update_slice": slice(2), "scatter": slice(0, 3, 2)}
"""For each operation that only moves entries, the inputs whose entries those are."""


def is_plain(value: Any) -> bool:
    """Whether it is an array of real numbers or truths."""
    return isinstance(value, np.ndarray) and value.dtype.kind in "fiub"


def operands(equation: Any) -> range:
    """Of an operation that only moves entries."""
    return range(len(equation.invars))[_OPERANDS[equation.primitive.name]]


def only_moves(equation: Any, varying: list[bool]) -> bool:
    """Whether it does, to places that do not depend on the point."""
    if equation.primitive.name not in _OPERANDS:
        return False
    return set(np.flatnonzero(varying)) <= set(operands(equation))


def computed(equation: Any, inputs: list[Any]) -> list[Any]:
    """Its results."""
    name, plain = equation.primitive.name, all(map(is_plain, inputs))
    with np.errstate(all="ignore"):
        if plain and name in _MOVES:
            result = _MOVES[name](equation.params, *inputs)
        elif plain and name in _PLAIN:
            result = _PLAIN[name](*inputs)
        elif plain and name in _ON_FLOATS and equation.outvars[0].aval.dtype.kind == "f":
            result = _ON_FLOATS[name](equation.params, *inputs)
        else:
            result = equation.primitive.bind(*inputs, **equation.params)
    return list(result) if equation.primitive.multiple_results else [result]


def numbered(equation: Any, inputs: list[Any]) -> list[np.ndarray] | None:
    """Where the entries of its results come from, given their numbers in place of its operands; or
    None if some are only filled in."""
    moved = operands(equation)
    inputs = [np.asarray(a, float) if k in moved else a for k, a in enumerate(inputs)]
    if equation.params.get("fill_value") is not None:
        equation = equation.replace(params=equation.params | {"fill_value": np.nan})
    results = list(map(np.asarray, computed(equation, inputs)))
    return None if any(np.isnan(a).any() for a in results) else [a.astype(int) for a in results]


def scan_layout(equation: Any) -> tuple[int, int]:
    """How many of a scan's inputs are constant, and how many are carried. The others have one more
    axis than its body sees."""
    body = equation.params["jaxpr"]
    whole, carried = (
        sum(var.aval.ndim == aval.ndim for var, aval in zip(*pair, strict=True))
        for pair in ((equation.invars, body.in_avals), (equation.outvars, body.out_avals))
    )
    return whole - carried, carried
