"""Trace a problem once, to reject bad functions early and to learn what an evaluation costs."""

import dataclasses
import hashlib
import math
import warnings
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend.core import jaxprs_in_params

from jaxelm.engine.threads import blocks
from jaxelm.kernels.objective import Hooks, Objective
from jaxelm.kernels.randomness import make_key
from jaxelm.problem import HOOKS, Problem


class Inspection(NamedTuple):
    """A problem made ready for the kernels."""

    hooks: Hooks
    cost: int
    """Array elements computed per evaluation: a measure of work that no clock disturbs."""
    epsilon: float
    """The relative precision of the energy."""
    blocking: bool
    """Whether it is unsafe to run on every CPU core at once; see `threads`."""


_DONE: "weakref.WeakKeyDictionary[Problem, Inspection]" = weakref.WeakKeyDictionary()


def inspect(problem: Problem) -> Inspection:
    """Check every function of the problem, on first use. Needs 64-bit mode."""
    if problem not in _DONE:
        _DONE[problem] = _inspect(problem)
    return _DONE[problem]


def _inspect(problem: Problem) -> Inspection:
    space, key = problem.space, make_key(np.zeros(2, np.uint32))
    x, starts = (
        np.zeros(space._size, space._dtype),
        problem.starts if callable(problem.starts) else None,
    )
    functions = {name: getattr(problem, name) for name in ("energy", *HOOKS)}
    hooks = Hooks(**functions, proposals=tuple(problem.proposals), starts=starts, identity=())

    def trace(name: str, function: Callable[[Objective, Any], Any]) -> Any:
        objective = Objective(problem.space, problem.data, x, hooks)
        try:
            return jax.make_jaxpr(lambda o, x: function(o, x), return_shape=True)(objective, x)
        except (jax.errors.JAXTypeError, jax.errors.JAXIndexError) as error:
            raise TypeError(
                f"JAX cannot trace {name}: {str(error).splitlines()[0]}\nUse jax.numpy in place of "
                "NumPy and math, and jnp.where in place of `if` and boolean indexing."
            ) from error
        except (TypeError, ValueError, KeyError, IndexError) as error:
            data = "and then the data" if problem.data is not None else "and no data"
            error.add_note(f"Raised by {name}, called with one point of {problem.space!r} {data}.")
            raise

    energy, value = trace("the energy", lambda o, x: o._call(problem.energy, o._point(x)))
    if not hasattr(value, "shape") or value.shape != ():
        got = f"shape {value.shape}" if hasattr(value, "shape") else type(value).__name__
        raise TypeError(f"The energy must return a scalar, got {got}. Sum it, or select an entry.")
    real = jax.numpy.issubdtype(value.dtype, np.floating)
    if not (real or (space._discrete and value.dtype.kind in "biu")):
        raise TypeError(f"The energy must return a real floating-point number, got {value.dtype}.")
    precision = value.dtype if real else np.float64
    if precision != np.float64 or any(
        getattr(c, "dtype", None) == np.float32 for c in energy.consts
    ):
        warnings.warn(
            "The energy uses float32 values, which hold about 7 digits. If it closes over an array "
            "made with jax.numpy, make that array with NumPy or pass it as `data`.",
            stacklevel=5,
        )

    traces, cost = [energy], _cost(energy.jaxpr, energy.jaxpr.invars[-1:])
    if problem.changes is not None:
        traces.append(trace("changes", lambda o, x: o.own_changes(x))[0])
        cost += _cost(traces[-1].jaxpr, traces[-1].jaxpr.invars[-1:])
    elif space._discrete:
        cost = (cost + x.size) * len(space._lattice.sites)
    if problem.symmetry is not None:
        traces.append(trace("symmetry", lambda o, x: o.align(x, x))[0])
    if problem.invariants is not None:
        traces.append(trace("invariants", lambda o, x: o.fingerprint(x))[0])
    if problem.zero_modes is not None:
        traces.append(trace("zero_modes", lambda o, x: o.zero_modes(x))[0])
    if problem.descent is not None:
        traces.append(trace("descent", lambda o, x: o.improve(x))[0])
    if starts is not None:
        traces.append(trace("starts", lambda o, x: o.start(key))[0])
    if problem.proposals:
        numbers = range(len(problem.proposals))
        traces.append(trace("a proposal", lambda o, x: [o.propose(i, key, x) for i in numbers])[0])

    # A function that reads a global may have changed since it was last compiled.
    digest = hashlib.sha256()
    for closed in traces:
        digest.update(str(closed.jaxpr).encode())
        for const in closed.consts:
            if not jax.dtypes.issubdtype(const.dtype, jax.dtypes.prng_key):
                digest.update(np.asarray(const).tobytes())
    identity = (digest.digest(), *map(id, (*functions.values(), starts, *problem.proposals)))
    cost += x.size * (10 if problem.descent or space._discrete else 60)
    epsilon = float(jax.numpy.finfo(precision).eps)
    traces.append(jax.make_jaxpr(lambda x: space._contains(x, 0.0))(x))  # It may factorise too.
    blocking = any(blocks(closed.jaxpr) for closed in traces)
    return Inspection(dataclasses.replace(hooks, identity=identity), cost, epsilon, blocking)


def _cost(jaxpr: Any, inputs: Any) -> int:
    """The work that depends on some inputs. The rest is done once for a whole batch."""
    total, varying = 0, set(map(id, inputs))
    for equation in jaxpr.eqns:
        if varying.isdisjoint(map(id, equation.invars)):
            continue
        varying.update(map(id, equation.outvars))
        inner = sum(_cost(sub, sub.invars) for sub in jaxprs_in_params(equation.params))
        size = sum(getattr(var.aval, "size", 1) for var in equation.outvars)
        if "dot_general" in equation.primitive.name:
            axes = equation.params["dimension_numbers"][0][0]
            size *= 1 + math.prod(equation.invars[0].aval.shape[axis] for axis in axes) // 16
        total += inner * equation.params.get("length", 1) or size
    return total
