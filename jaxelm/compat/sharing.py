"""Let two functions in one loop share their work.

XLA merges equal operations, but only after it has moved those that depend on the data alone out of
the loop, each copy by itself. Whatever uses the copies then no longer looks equal. So an energy and
a step of EM would each make the E-step.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, Literal
from jax.extend.core.primitives import jit_p

_COMPARED = 4096
"""Constants with up to so many entries are told apart by value, and others by identity."""


def sharing_work(function: Callable[..., Any], *arguments: Any) -> Any:
    """The function's result, with operations that it repeats traced only once."""
    program, shapes = jax.make_jaxpr(function, return_shape=True)(*arguments)
    results = _evaluate(program, jax.tree.leaves(arguments), {})
    return jax.tree.unflatten(jax.tree.structure(shapes), results)


def _evaluate(program: ClosedJaxpr, arguments: Sequence[Any], done: dict[Hashable, Any]) -> Any:
    """`done` holds each operation's results, and its inputs so that their identities stay taken."""
    jaxpr = program.jaxpr
    given = zip([*jaxpr.constvars, *jaxpr.invars], [*program.consts, *arguments], strict=True)
    values = dict(given)

    def read(atoms: Sequence[Any]) -> list[Any]:
        return [atom.val if isinstance(atom, Literal) else values[atom] for atom in atoms]

    for equation in jaxpr.eqns:
        primitive, options, inputs = equation.primitive, equation.params, read(equation.invars)
        if primitive is jit_p:
            results = _evaluate(options["jaxpr"], inputs, done)
        else:
            types = tuple(atom.aval for atom in equation.invars)
            key = (primitive, types, tuple(map(_identity, inputs)), tuple(options.items()))
            if equation.effects or key not in done:
                with equation.ctx.manager:
                    result = primitive.bind(*inputs, **primitive.get_bind_params(options))
                done[key] = (result if primitive.multiple_results else [result], inputs)
            results = done[key][0]
        values.update(zip(equation.outvars, results, strict=True))
    return read(jaxpr.outvars)


def _identity(value: Any) -> Hashable:
    if isinstance(value, jax.Array) or np.size(value) > _COMPARED:
        return id(value)
    return np.asarray(value).tobytes()
