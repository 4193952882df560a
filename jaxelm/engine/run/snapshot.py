"""The searches' tuning as JSON and arrays. Only the code that wrote it reads it back.

Reading calls nothing: an object is one of the package's own classes, with its attributes put in.
"""

import enum
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np


def encode(state: Any, live: dict[str, Any]) -> tuple[Any, list[np.ndarray]]:
    """Each of the `live` objects is stored by its name."""
    arrays: list[np.ndarray] = []
    names = {id(value): name for name, value in live.items()}
    seen: dict[int, tuple[int, Any]] = {}

    def code(value: Any) -> Any:
        if isinstance(value, np.generic):
            arrays.append(np.asarray(value))
            return ["scalar", len(arrays) - 1]
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if id(value) in names:
            return ["live", names[id(value)]]
        if id(value) in seen:
            return ["again", seen[id(value)][0]]
        coded = contents(value)
        seen[id(value)] = (len(seen), value)
        return coded

    def contents(value: Any) -> list[Any]:
        kind = type(value)
        if kind is np.ndarray:
            arrays.append(value)
            return ["array", len(arrays) - 1]
        if kind is np.random.Generator:
            return ["generator", value.bit_generator.state]
        if kind in (list, tuple):
            return [kind.__name__, [*map(code, value)]]
        if kind is dict:
            return ["dict", {name: code(part) for name, part in value.items()}]
        if isinstance(value, enum.Enum):
            parts: Any = value.name
        else:
            parts = tuple(value) if isinstance(value, tuple) else value.__getstate__()
        return [f"{kind.__module__}:{kind.__name__}", code(parts)]

    return code(state), arrays


def decode(coded: Any, arrays: Mapping[int, np.ndarray], live: dict[str, Any]) -> Any:
    """The inverse of `encode`."""
    seen: list[Any] = []

    def value(coded: Any) -> Any:
        if not isinstance(coded, list):
            return coded
        kind, body = coded
        if kind in ("scalar", "live", "again"):
            return (
                arrays[body][()] if kind == "scalar" else (live if kind == "live" else seen)[body]
            )
        seen.append(built(kind, body))
        return seen[-1]

    def built(kind: str, body: Any) -> Any:
        if kind == "array":
            return arrays[body]
        if kind == "generator":
            rng = np.random.default_rng(0)
            rng.bit_generator.state = body
            return rng
        if kind in ("list", "tuple"):
            return (list if kind == "list" else tuple)(map(value, body))
        if kind == "dict":
            return {name: value(part) for name, part in body.items()}
        module, name = kind.split(":")
        own, parts = vars(sys.modules[module])[name], value(body)
        if not (isinstance(own, type) and own.__module__.startswith("jaxelm.")):
            raise ValueError(f"it names {kind}")
        if issubclass(own, enum.Enum):
            return own[parts]
        if issubclass(own, tuple):
            return tuple.__new__(own, parts)
        made: Any = object.__new__(own)
        vars(made).update(parts or {})
        return made

    return value(coded)
