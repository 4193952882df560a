"""Trace a problem once: to reject bad functions early, and to learn what the kernels must know."""

import dataclasses
import hashlib
import warnings
import weakref
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.extend.core import jaxpr_as_fun

from jaxelm.compat import lapack
from jaxelm.engine.runtime import costs, derivatives, incremental
from jaxelm.engine.runtime.traces import Trace, program_text
from jaxelm.kernels.objective import FLOAT32, Hooks, Objective
from jaxelm.kernels.randomness import make_key
from jaxelm.problem import HOOKS, Problem
from jaxelm.spaces.geometry import Geometry


class Inspection(NamedTuple):
    """A problem made ready for the kernels."""

    hooks: Hooks
    digest: str
    """Equal for problems whose functions compute the same, and for no others."""
    portable: bool
    """Whether its code can outlive the process. It cannot if it calls back into Python."""
    epsilon: float
    """The relative precision of the energy."""
    blocking: bool
    """Whether it is unsafe to run on every CPU core at once; see `compat.lapack`."""


_DONE: "weakref.WeakKeyDictionary[Problem, dict[bool, Inspection]]" = weakref.WeakKeyDictionary()


def inspect(problem: Problem, float32: bool = False) -> Inspection:
    """Check every function of the problem, on first use. Needs 64-bit mode."""
    if not isinstance(problem, Problem):
        raise TypeError(f"Expected a jaxelm.Problem(energy, space), got {problem!r:.80}.")
    done = _DONE.setdefault(problem, {})
    if float32 not in done:
        done[float32] = _inspect(problem, float32)
    return done[float32]


def _inspect(problem: Problem, float32: bool) -> Inspection:
    geometry = Geometry(problem.space)
    x = np.zeros(geometry.size, geometry.dtype)
    hooks = Hooks(
        **{name: getattr(problem, name) for name in ("energy", *HOOKS, "excursion")},
        incremental=problem.incremental,
        proposals=tuple(problem.proposals),
        starts=problem.starts if callable(problem.starts) else None,
        traces={},
        cost=0,
    )
    traces: dict[str, Trace] = {}
    for name, function, arguments in _functions(hooks, x, float32):
        traces[name] = _trace(problem, hooks, name, function, arguments)
        if name == "energy":
            epsilon = _checked_energy(traces[name], geometry)
    if (given := problem.incremental) is not None:
        first = "incremental begin"
        traces[first] = _trace(problem, hooks, first, partial(incremental.begin, given), (x,))
        for name, function, arguments in incremental.functions(given, x, traces[first].result):
            traces[name] = _trace(problem, hooks, name, function, arguments)
    frozen = {name: _frozen(trace) for name, trace in traces.items()}
    cost, move_share = costs.of_a_step({n: t.program.jaxpr for n, t in traces.items()}, problem)
    hooks = dataclasses.replace(hooks, traces=frozen, cost=cost, move_share=move_share)
    text = program_text(problem, hooks, traces)
    if any(word in str(traces["energy"].program) for word in derivatives.AWKWARD):
        for name in [name for name in traces if name.startswith("energy")]:
            frozen[name], twice = derivatives.made_usable(frozen[name], geometry, problem.data)
        hooks = dataclasses.replace(hooks, traces=frozen, twice_differentiable=twice)
        derivatives.require_wide_callbacks(str(traces["energy"].program))

    programs = [trace.program.jaxpr for trace in traces.values()]
    containment = jax.make_jaxpr(geometry.contains)(x)  # It may factorise too.
    blocking = any(map(lapack.blocks, [*programs, containment.jaxpr]))
    portable = "callback" not in text
    if not portable:  # The text does not say what is called.
        text += repr([id(function) for function in functions_of(hooks)])
    return Inspection(hooks, hashlib.sha256(text.encode()).hexdigest(), portable, epsilon, blocking)


def functions_of(hooks: Hooks) -> list[Callable[..., Any]]:
    """All the user's functions."""
    given = [getattr(hooks, name) for name in ("energy", *HOOKS, "starts", "excursion")]
    given += vars(hooks.incremental).values() if hooks.incremental else ()
    return [function for function in (*given, *hooks.proposals) if function is not None]


def _functions(
    hooks: Hooks, x: np.ndarray, float32: bool
) -> Iterator[tuple[str, Callable[..., Any], tuple[Any, ...]]]:
    """Each of the user's functions by name, made to act on flat points, with its arguments."""
    key = make_key(np.zeros(2, np.uint32))

    def with_key(function: Any, objective: Objective, key: Array, *args: Any) -> Any:
        try:
            return objective.given(function, key, *args)
        except NotImplementedError:  # Some of jax.random, such as poisson, takes only JAX's keys.
            key = jax.random.wrap_key_data(jax.random.key_data(key), impl="threefry2x32")
            return objective.given(function, key, *args)

    def energy(function: Any, objective: Objective, x: Array) -> Any:
        return objective.given(function, objective.point(x))

    def descent(function: Any, objective: Objective, x: Array) -> Array:
        return objective.flat(energy(function, objective, x))

    def changes(function: Any, objective: Objective, x: Array) -> Array:
        return objective.geometry.flat_changes(energy(function, objective, x))

    def symmetry(function: Any, objective: Objective, x: Array, reference: Array) -> Array:
        points = (objective.point(x), objective.point(reference))
        return objective.flat(objective.given(function, *points))

    def invariants(function: Any, objective: Objective, x: Array) -> Array:
        return jnp.asarray(energy(function, objective, x), float).ravel()

    def zero_modes(function: Any, objective: Objective, x: Array) -> Array:
        modes = energy(function, objective, x)
        return objective.geometry.ravel(modes, (objective.geometry.count(modes),))

    def starts(function: Any, objective: Objective, key: Array) -> Array:
        return objective.flat(with_key(function, objective, key))

    def excursion(function: Any, objective: Objective, key: Array, x: Array) -> Array:
        geometry, states = (
            objective.geometry,
            with_key(function, objective, key, objective.point(x)),
        )
        return geometry.stored(geometry.ravel(states, (geometry.count(states),)))

    def proposal(function: Any, objective: Objective, key: Array, x: Array) -> tuple[Array, Array]:
        y, log_ratio = with_key(function, objective, key, objective.point(x))
        return objective.flat(y), jnp.asarray(log_ratio, float).reshape(())

    adapters: dict[str, tuple[Callable[..., Any], tuple[Any, ...]]] = {
        "energy": (energy, (x,)),
        "descent": (descent, (x,)),
        "changes": (changes, (x,)),
        "symmetry": (symmetry, (x, x)),
        "invariants": (invariants, (x,)),
        "zero_modes": (zero_modes, (x,)),
        "starts": (starts, (key,)),
        "excursion": (excursion, (key, x)),
    }
    for name, (adapter, arguments) in adapters.items():
        if (function := getattr(hooks, name)) is not None:
            yield name, partial(adapter, function), arguments
            if float32 and name in ("energy", "descent", "changes"):
                yield name + FLOAT32, partial(adapter, _narrowed(function)), arguments
    for number, function in enumerate(hooks.proposals):
        yield f"proposal {number}", partial(proposal, function), (key, x)


def _narrowed(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function, computing in float32."""

    def to_32_bits(leaf: Any) -> Array:
        leaf = jnp.asarray(leaf)
        wide = leaf.dtype.kind in "fiu" and leaf.dtype.itemsize == 8
        return leaf.astype(f"{leaf.dtype.kind}4") if wide else leaf

    def call(*args: Any) -> Any:
        args = jax.tree.map(to_32_bits, args)
        shapes = jax.tree.map(lambda a: jax.ShapeDtypeStruct(a.shape, a.dtype), args)
        # Traced in 32-bit mode, or the function's own constants would promote it all to float64.
        with jax.enable_x64(False), jax.default_matmul_precision("highest"):
            program, result = jax.make_jaxpr(lambda *a: function(*a), return_shape=True)(*shapes)
        leaves = jaxpr_as_fun(program)(*jax.tree.leaves(args))
        return jax.tree.unflatten(jax.tree.structure(result), leaves)

    return call


def _trace(
    problem: Problem, hooks: Hooks, name: str, function: Callable[..., Any], args: tuple[Any, ...]
) -> Trace:
    def flat(geometry: Geometry, data: Any, *args: Array) -> Any:
        return function(Objective(geometry, data, args[-1], hooks), *args)

    name = "the energy" if name == "energy" else "a proposal" if "proposal" in name else name
    try:
        tracer = jax.make_jaxpr(flat, return_shape=True)
        return Trace(*tracer(Geometry(problem.space), problem.data, *args), args)
    except (jax.errors.JAXTypeError, jax.errors.JAXIndexError) as error:
        raise TypeError(
            f"JAX cannot trace {name}: {str(error).splitlines()[0]}\nUse jax.numpy in place of "
            "NumPy and math, and jnp.where in place of `if` and boolean indexing."
        ) from error
    except (TypeError, ValueError, KeyError, IndexError) as error:
        data = "and then the data" if problem.data is not None else "and no data"
        error.add_note(f"Raised by {name}, called with one point of {problem.space!r} {data}.")
        raise


def _frozen(trace: Trace) -> Callable[..., Any]:
    """A trace as a function. All kernels share its batched and differentiated forms."""
    evaluate = jaxpr_as_fun(trace.program)
    structure = jax.tree.structure(trace.result)

    @jax.jit
    def hook(*args: Any) -> Any:
        return jax.tree.unflatten(structure, evaluate(*jax.tree.leaves(args)))

    return hook


def _checked_energy(trace: Trace, geometry: Geometry) -> float:
    """Refuse an energy that is no real scalar. Returns its relative precision."""
    value = trace.result
    if not hasattr(value, "shape") or value.shape != ():
        got = f"shape {value.shape}" if hasattr(value, "shape") else type(value).__name__
        raise TypeError(f"The energy must return a scalar, got {got}. Sum it, or select an entry.")
    real = jnp.issubdtype(value.dtype, np.floating)
    if not (real or (geometry.discrete and value.dtype.kind in "biu")):
        raise TypeError(f"The energy must return a real floating-point number, got {value.dtype}.")
    precision = value.dtype if real else np.float64
    constants = [getattr(constant, "dtype", None) for constant in trace.program.consts]
    if precision != np.float64 or any(kind == np.float32 for kind in constants):
        warnings.warn(
            "The energy uses float32 values, which hold about 7 digits. If it closes over an array "
            "made with jax.numpy, make that array with NumPy or pass it as `data`.",
            stacklevel=6,
        )
    return float(jnp.finfo(precision).eps)
