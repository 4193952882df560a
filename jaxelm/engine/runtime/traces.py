"""The traces of a problem's functions, and the text that tells them from all others."""

import hashlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array
from jax.extend.core import ClosedJaxpr, Jaxpr, Literal

from jaxelm.kernels.objective import Hooks
from jaxelm.problem import Problem
from jaxelm.spaces.geometry import Geometry


class Trace(NamedTuple):
    """One function, as JAX has read it."""

    program: ClosedJaxpr
    result: Any
    """The shapes of what it returns."""
    arguments: tuple[Any, ...]


def program_text(problem: Problem, hooks: Hooks, traces: dict[str, Trace]) -> str:
    """All that compiled code depends on: the traces, their constants, and their custom rules.

    A custom rule shows only once it has been applied.
    """
    geometry = Geometry(problem.space)
    text = "\n".join(f"{name} {trace.program}" for name, trace in traces.items())

    def lowered(functions: dict[str, Callable[..., Any]]) -> str:
        def calls(geometry: Geometry, data: Any, arguments: Any) -> Any:
            return [call(geometry, data, *arguments[name]) for name, call in functions.items()]

        arguments = {name: traces[name].arguments for name in functions}
        traced = jax.jit(calls).trace(geometry, problem.data, arguments)
        # From jax 0.12 on, lowering turns large constants into arguments, and leaves them out.
        return traced.lower().as_text() + repr([*map(_checksum, _constants(traced.jaxpr))])

    def batched(function: Callable[..., Any]) -> Callable[..., Any]:
        def call(geometry: Geometry, data: Any, *args: Array) -> Any:
            return jax.vmap(partial(function, geometry, data))(
                *jax.tree.map(lambda a: a[None], args)
            )

        return call

    def differentiated(function: Callable[..., Any], order: int) -> Callable[..., Any]:
        def call(geometry: Geometry, data: Any, x: Array) -> Any:
            slope = jax.grad(partial(function, geometry, data))
            return slope(x) if order == 1 else jax.jvp(slope, (x,), (x,))

        return call

    def has_rule(name: str, *kinds: str) -> bool:
        return any(kind in str(traces[name].program) for kind in kinds)

    calls = {n: batched(f) if has_rule(n, "custom_vmap") else f for n, f in hooks.traces.items()}
    text += lowered(calls)
    energies = [name for name in traces if name.startswith("energy") and not geometry.discrete]
    if ruled := [name for name in energies if has_rule(name, "custom_jvp", "custom_vjp")]:
        for order in (2, 1):
            try:
                return text + lowered({name: differentiated(calls[name], order) for name in ruled})
            except (TypeError, ValueError, NotImplementedError):
                continue  # No kernel can have used a derivative that JAX does not give.
    return text


def _constants(program: Any) -> Iterator[Any]:
    """The values that a jaxpr holds, and those of all the jaxprs inside it."""
    if isinstance(program, ClosedJaxpr):
        yield from program.consts
        program = program.jaxpr
    for equation in program.eqns:
        yield from (atom.val for atom in equation.invars if isinstance(atom, Literal))
        for option in equation.params.values():
            for inner in option if isinstance(option, tuple) else [option]:
                if isinstance(inner, ClosedJaxpr | Jaxpr):
                    yield from _constants(inner)
    yield from (atom.val for atom in program.outvars if isinstance(atom, Literal))


def _checksum(value: Any) -> str:
    if isinstance(value, jax.Ref):
        value = value[...]
    if isinstance(value, Array) and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key):
        value = jax.random.key_data(value)
    return hashlib.sha256(np.asarray(value).tobytes()).hexdigest()
