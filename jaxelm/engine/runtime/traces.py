"""The traces of a problem's functions, and the digest that tells them from all others."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Literal, jaxpr_as_fun

from jaxelm.spaces.geometry import Geometry


class Trace(NamedTuple):
    """One function of the geometry, the data and some arguments, as JAX has read it."""

    program: ClosedJaxpr
    result: Any
    """The shapes of what it returns."""
    arguments: tuple[Any, ...]

    def evaluate(self, *args: Any) -> Any:
        """As a function."""
        results = jaxpr_as_fun(self.program)(*jax.tree.leaves(args))
        return jax.tree.unflatten(jax.tree.structure(self.result), results)

    def frozen(self) -> Callable[..., Any]:
        """The same, for kernels that share its batched forms."""

        @partial(jax.jit, inline=True)
        def hook(*args: Any) -> Any:
            return self.evaluate(*args)

        return hook

    def calls(self, *words: str) -> bool:
        """Whether the name of a primitive in it holds one of some words."""
        return any(word in e.primitive.name for e in equations(self.program) for word in words)


def digest(
    traces: Mapping[str, Trace],
    functions: Mapping[str, Callable[..., Any]],
    geometry: Geometry,
    data: Any,
) -> str:
    """Of all that compiled code depends on: some traces, their constants and their custom rules.

    A custom rule shows only once it has been applied.
    """

    def lowered(chosen: Mapping[str, Callable[..., Any]]) -> str:
        def calls(geometry: Geometry, data: Any, arguments: Any) -> Any:
            return [call(geometry, data, *arguments[name]) for name, call in chosen.items()]

        arguments = {name: traces[name].arguments for name in chosen}
        traced = jax.jit(calls).trace(geometry, data, arguments)
        # From jax 0.12 on, lowering turns large constants into arguments, and leaves them out.
        return traced.lower().as_text() + repr([*map(checksum, constants(traced.jaxpr))])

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

    ours = {
        name: batched(functions[name]) if trace.calls("custom_vmap") else functions[name]
        for name, trace in traces.items()
    }
    # Lowering drops unused arguments and stops of the gradient, so the traces' own text counts too.
    text = repr([(name, _outline(trace.program)) for name, trace in traces.items()])
    text += lowered(ours) if ours else ""
    energies = [name for name in traces if name.startswith("energy") and not geometry.discrete]
    if ruled := [name for name in energies if traces[name].calls("custom_jvp", "custom_vjp")]:
        for order in (2, 1):
            try:
                text += lowered({name: differentiated(ours[name], order) for name in ruled})
                break
            except (TypeError, ValueError, NotImplementedError):
                continue  # No kernel can have used a derivative that JAX does not give.
    return hashlib.sha256(text.encode()).hexdigest()


def programs_in(options: Iterable[Any]) -> Iterator[Any]:
    """The jaxprs among the options of an equation."""
    for option in options:
        for part in option if isinstance(option, tuple) else [option]:
            if isinstance(part, ClosedJaxpr | Jaxpr):
                yield part


def equations(program: Any) -> Iterator[JaxprEqn]:
    """Those of a jaxpr, and of all the jaxprs inside it."""
    for equation in program.eqns:
        yield equation
        for inner in programs_in(equation.params.values()):
            yield from equations(inner)


def constants(program: Any) -> Iterator[Any]:
    """The values that a jaxpr holds, and those of all the jaxprs inside it."""
    yield from getattr(program, "consts", ())
    jaxpr = getattr(program, "jaxpr", program)
    for equation in jaxpr.eqns:
        yield from (atom.val for atom in equation.invars if isinstance(atom, Literal))
        for inner in programs_in(equation.params.values()):
            yield from constants(inner)
    yield from (atom.val for atom in jaxpr.outvars if isinstance(atom, Literal))


def checksum(value: Any) -> str:
    """Of a constant."""
    if isinstance(value, jax.Ref):
        value = value[...]
    if isinstance(value, Array) and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key):
        value = jax.random.key_data(value)
    return hashlib.sha256(np.asarray(value).tobytes()).hexdigest()


def _outline(program: ClosedJaxpr) -> list[Any]:
    """Each equation's primitive and where its inputs come from. Printing a jaxpr is slow."""
    numbers = {variable: k for k, variable in enumerate(program.jaxpr.invars)}
    outline = []
    for equation in equations(program):
        inputs = (atom for atom in equation.invars if not isinstance(atom, Literal))
        sources = [numbers.setdefault(atom, len(numbers)) for atom in inputs]
        numbers.update({atom: len(numbers) + k for k, atom in enumerate(equation.outvars)})
        outline.append((equation.primitive.name, sources))
    return outline
