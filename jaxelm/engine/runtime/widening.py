"""Run a trace with all its floats in 64 bits, and with copies of its constants.

Integers keep their widths and random draws their bits, so it stays the function that was traced.
"""

import dataclasses
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, Literal

from jaxelm.engine.runtime.traces import constants, equations, programs_in

_FOREIGN = ("callback", "ffi_call", "custom_vmap")
"""Parts of the names of primitives that compute in code that cannot be widened."""
_BITWISE = ("random_", "bitcast", "nextafter")
"""And of those whose result depends on the width."""


def wide_type(dtype: Any) -> Any:
    """Of 64 bits for a real number or each part of a complex one. Other types stay."""
    if jnp.issubdtype(dtype, jnp.floating):
        return np.dtype(np.float64)
    return np.dtype(np.complex128) if jnp.issubdtype(dtype, jnp.complexfloating) else dtype


def precision(jaxpr: Jaxpr) -> float:
    """The relative rounding that is left in a widened trace."""
    foreign = (e for e in equations(jaxpr) if any(word in e.primitive.name for word in _FOREIGN))
    narrow = [dtype for equation in foreign for dtype in _narrow_types(equation.outvars)]
    return max(float(jnp.finfo(dtype).eps) for dtype in [np.float64, *narrow])


@dataclasses.dataclass(frozen=True)
class Widening:
    """Call its methods in 64-bit mode."""

    traced_in_64_bits: bool
    """JAX's mode for the trace, and so for the custom derivatives that it has yet to read."""
    rounding: bool = False
    """Whether constants are first rounded as 32-bit mode would."""

    def run(self, program: ClosedJaxpr | Jaxpr, *arguments: Any) -> list[Any]:
        """The results, for arguments whose floats are wide."""
        jaxpr = getattr(program, "jaxpr", program)
        copies = map(self._copied, getattr(program, "consts", ()), jaxpr.constvars)
        values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*copies, *arguments], strict=True))

        def read(atoms: Sequence[Any]) -> list[Any]:
            return [self._copied(a.val, a) if isinstance(a, Literal) else values[a] for a in atoms]

        for equation in jaxpr.eqns:
            results = self._apply(equation, read(equation.invars))
            values.update(zip(equation.outvars, results, strict=True))
        return read(jaxpr.outvars)

    def _copied(self, value: Any, atom: Any) -> Any:
        if isinstance(value, jax.Ref | jax.core.Tracer):
            return value
        dtype = wide_type(atom.aval.dtype)
        if self.rounding and dtype == np.float64:
            return np.asarray(value, np.float32).astype(dtype)
        unchanged = isinstance(value, jax.Array) and value.dtype == dtype
        return value if unchanged else np.array(value, dtype)[()]

    def _apply(self, equation: Any, inputs: list[Any]) -> list[Any]:
        name, options = equation.primitive.name, equation.params
        inner = list(programs_in(options.values()))
        within = (e for program in inner for e in equations(program))
        narrow = any(_narrow_types([*e.invars, *e.outvars]) for e in (equation, *within))
        if any(word in name for word in _FOREIGN + _BITWISE):
            return [_cast(out, wide_type(out.dtype)) for out in _as_traced(equation, *inputs)]
        if name.startswith(("custom_jvp", "custom_vjp")):
            return self._with_rule(equation, inputs) if narrow else _bind(equation, options, inputs)
        if narrow or any(np.ndim(value) for program in inner for value in constants(program)):
            if name in ("checkpoint", "remat2", "closed_call"):  # They can hold no constants.
                return self.run(inner[0], *inputs)
            options = {key: self._option(value) for key, value in options.items()}
        return _bind(equation, options, inputs)

    def _option(self, value: Any) -> Any:
        if isinstance(value, np.dtype):
            return wide_type(value)
        if isinstance(value, ClosedJaxpr | Jaxpr):
            avals: Any = (variable.aval for variable in getattr(value, "jaxpr", value).invars)
            wide = [aval.update(dtype=wide_type(aval.dtype)) for aval in avals]
            program = jax.make_jaxpr(partial(self.run, value))(*wide)
            return program if isinstance(value, ClosedJaxpr) else program.jaxpr
        if isinstance(value, tuple) and list(programs_in([value])):
            return getattr(value, "_make", tuple)(map(self._option, value))
        return value

    def _with_rule(self, equation: Any, inputs: list[Any]) -> list[Any]:
        """A function with a custom derivative. JAX derives that as traced, and it is widened."""
        types = [atom.aval.dtype for atom in equation.invars]
        real = [k for k, dtype in enumerate(types) if jnp.issubdtype(dtype, jnp.inexact)]
        closed_over = [k for k in real if k < equation.params["num_consts"]]
        real = real[len(closed_over) :]
        results = [atom.aval.dtype for atom in equation.outvars]
        plain = partial(self.run, equation.params["call_jaxpr"])

        def of_reals(arguments: Sequence[Any], *reals: Any) -> list[Any]:
            changed = dict(zip(real, reals, strict=True))
            return _as_traced(equation, *(changed.get(k, a) for k, a in enumerate(arguments)))

        def forwards(arguments: Sequence[Any], tangents: Sequence[Any]) -> Any:
            return jax.jvp(partial(of_reals, arguments), [arguments[k] for k in real], tangents)

        def backwards(arguments: Sequence[Any], cotangents: list[Any]) -> Any:
            pull = jax.vjp(partial(of_reals, arguments), *(arguments[k] for k in real))[1]
            pulled = dict(zip(real, pull(cotangents), strict=True))
            pulled |= {k: jnp.nan * arguments[k] for k in closed_over}  # The rule gives them none.
            return tuple(map(pulled.get, range(len(arguments))))

        def jvp(arguments: Sequence[Any], tangents: Sequence[Any]) -> Any:
            kinds = (types, [types[k] for k in real])
            return self.call(forwards, kinds, list(arguments), [tangents[k] for k in real])

        def vjp(arguments: Sequence[Any], cotangents: list[Any]) -> Any:
            return self.call(backwards, (types, results), list(arguments), cotangents)

        function: Any
        if equation.primitive.name.startswith("custom_jvp"):
            function = jax.custom_jvp(lambda *arguments: plain(*arguments))
            function.defjvp(jvp)
        else:
            function = jax.custom_vjp(lambda *arguments: plain(*arguments))
            function.defvjp(lambda *arguments: (plain(*arguments), arguments), vjp)
        return function(*inputs)

    def call(self, function: Callable[..., Any], types: Any, *arguments: Any) -> Any:
        """Trace a function for arguments of some types, and run it on these wide ones."""
        leaves, structure = jax.tree.flatten(arguments)
        shapes = [
            jax.ShapeDtypeStruct(np.shape(leaf), dtype)
            for leaf, dtype in zip(leaves, jax.tree.leaves(types), strict=True)
        ]
        with jax.enable_x64(self.traced_in_64_bits):
            tracer = jax.make_jaxpr(
                lambda *a: function(*jax.tree.unflatten(structure, a)), return_shape=True
            )
            program, result = tracer(*shapes)
        given = map(_cast, leaves, (wide_type(shape.dtype) for shape in shapes))
        return jax.tree.unflatten(jax.tree.structure(result), self.run(program, *given))


def _narrow_types(atoms: Sequence[Any]) -> list[Any]:
    types = (getattr(atom.aval, "dtype", None) for atom in atoms)
    return [dtype for dtype in types if dtype is not None and dtype != wide_type(dtype)]


def _cast(value: Any, dtype: Any) -> Any:
    same = dtype == jax.dtypes.float0 or getattr(value, "dtype", None) == dtype
    return value if same else jax.lax.convert_element_type(value, dtype)


def _bind(equation: Any, options: dict[str, Any], inputs: Sequence[Any]) -> list[Any]:
    primitive = equation.primitive
    with equation.ctx.manager:
        result = primitive.bind(*inputs, **primitive.get_bind_params(options))
    return result if primitive.multiple_results else [result]


def _as_traced(equation: Any, *inputs: Any) -> list[Any]:
    types = (atom.aval.dtype for atom in equation.invars)
    return _bind(equation, equation.params, list(map(_cast, inputs, types)))
