"""Trace a problem as it is now: to reject bad functions early, and to learn what kernels must know.

Each function is traced in 64-bit mode, which keeps every digit of its constants. Where that mode
would make it another function, it is traced in the user's own, and its floats are widened.
"""

import dataclasses
from collections.abc import Callable, Hashable, Iterator
from functools import partial
from types import CodeType, FunctionType
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.extend.core import jaxpr_as_fun

from jaxelm.compat import captured, lapack
from jaxelm.engine.runtime import costs, derivatives, incremental, widening
from jaxelm.engine.runtime.library import configuration, described
from jaxelm.engine.runtime.precision import user_has_64_bits
from jaxelm.engine.runtime.traces import Trace, checksum, constants, digest
from jaxelm.engine.runtime.widening import Widening
from jaxelm.foreign import Calls
from jaxelm.kernels.objective import FLOAT32, SYMMETRY, Hooks, Objective
from jaxelm.kernels.randomness import make_key
from jaxelm.problem import HOOKS, Incremental, Problem
from jaxelm.spaces.geometry import Geometry
from jaxelm.trees import ordered_like

_MISTAKES = (TypeError, ValueError, KeyError, IndexError)
_MODAL = ("random_", "pure_callback", "io_callback")
"""A fixed key draws other numbers in 64-bit mode, and callbacks run outside that mode."""
_OWN_DIGESTS: dict[Hashable, list[str | None]] = {}


class Inspection(NamedTuple):
    """A problem made ready for the kernels."""

    hooks: Hooks
    energy: Trace
    digest: str | None
    """Equal for problems whose functions compute the same, and for no others. There is none if they
    call back into Python, since no trace says what is called."""
    domain_digest: str | None
    """Likewise, of the symmetry alone."""
    domain_reads_data: bool
    epsilon: float
    """The relative precision of the energy."""
    blocking: bool
    """Whether it is unsafe to run on every CPU core at once; see `compat.lapack`."""
    as_written: bool
    """Whether it was traced in the user's own mode."""


def inspect(problem: Problem, float32: bool = False, as_written: bool = False) -> Inspection:
    """Check every function of the problem. Needs 64-bit mode."""
    if not isinstance(problem, Problem):
        raise TypeError(f"Expected a jaxelm.Problem(energy, space), got {problem!r:.80}.")
    if user_has_64_bits() or isinstance(getattr(problem.energy, "__self__", None), Calls):
        return _inspect(problem, _traces(problem, float32, False), True)
    if not as_written:
        try:
            traces = _traces(problem, float32, False)
            if not traces["energy"].calls(*_MODAL):
                return _inspect(problem, traces, False)
        except _MISTAKES:
            pass  # If the mode is not at fault, it is raised again.
        traces = {}  # It may hold captured arrays.
    return _inspect(problem, _traces(problem, float32, True), True)


def _inspect(problem: Problem, traces: dict[str, Trace], as_written: bool) -> Inspection:
    geometry, energy = Geometry(problem.space), traces["energy"]
    frozen = {name: trace.frozen() for name, trace in traces.items()}
    symmetry = {name: trace for name, trace in traces.items() if name in SYMMETRY}
    reads_data = any(_reads_data(trace, problem) for trace in symmetry.values())
    names = _digests(problem, (traces, symmetry), frozen)
    twice, awkward = True, energy.calls(*derivatives.AWKWARD)
    for name in [name for name in traces if name.startswith("energy")]:
        plain = traces[name].evaluate
        if awkward:
            plain, twice = derivatives.made_usable(frozen[name], geometry, problem.data)
            frozen[name] = plain
        frozen[name.replace("energy", "slopes")] = derivatives.slopes_of(plain)
    if awkward:
        derivatives.require_wide_callbacks(energy)

    cost, move_share = costs.of_a_step({n: t.program.jaxpr for n, t in traces.items()}, problem)
    hooks = dataclasses.replace(
        _hooks(problem),
        traces=frozen,
        cost=cost,
        move_share=move_share,
        counted=not energy.calls("callback", "while"),
        twice_differentiable=twice,
    )
    programs = [trace.program.jaxpr for trace in traces.values()]
    if jax.local_device_count() > 1:  # A test of containment may factorise too.
        programs.append(jax.make_jaxpr(geometry.contains)(*energy.arguments).jaxpr)
    epsilon, blocking = widening.precision(energy.program.jaxpr), any(map(lapack.blocks, programs))
    return Inspection(hooks, energy, names[0], names[1], reads_data, epsilon, blocking, as_written)


def _digests(
    problem: Problem, parts: tuple[dict[str, Trace], ...], frozen: dict[str, Any]
) -> list[str | None]:
    """They are remembered for the package's own models, since nothing can change those."""
    geometry, functions = Geometry(problem.space), [*problem.proposals]
    functions += [*vars(problem).values(), *getattr(problem.incremental, "__dict__", {}).values()]
    codes = [_own_code(function) for function in functions if callable(function)]
    key = (*codes, *parts[0], described((geometry, problem.data)), configuration())
    digests = _OWN_DIGESTS.get(key) or [
        None
        if any(trace.calls("callback") for trace in part.values())
        else digest(part, frozen, geometry, problem.data)
        for part in parts
    ]
    if all(codes):
        _OWN_DIGESTS[key] = digests
    return digests


def is_own(function: Any) -> bool:
    """Whether a function was written in the package's models."""
    package = getattr(function, "__globals__", {}).get("__package__")
    return f"{package}.".startswith("jaxelm.models.")


def _own_code(function: Any) -> CodeType | None:
    """That of a function of this package that holds nothing else, or None."""
    if not (isinstance(function, FunctionType) and is_own(function)):
        return None
    return None if function.__closure__ or function.__defaults__ else function.__code__


def _hooks(problem: Problem, changed: Callable[[Any], Any] = lambda function: function) -> Hooks:
    """The problem's functions, each `changed` somehow."""

    def each(holder: Any, names: Any) -> dict[str, Any]:
        functions = {name: getattr(holder, name) for name in names}
        return {name: changed(f) if callable(f) else None for name, f in functions.items()}

    given = problem.incremental
    return Hooks(
        **each(problem, ("energy", *HOOKS, "excursion", "starts")),
        incremental=given and Incremental(**each(given, vars(given))),
        proposals=tuple(map(changed, problem.proposals)),
        traces={},
    )


def _traces(problem: Problem, float32: bool, in_32_bits: bool) -> dict[str, Trace]:
    geometry = Geometry(problem.space)
    x = np.zeros(geometry.size, geometry.dtype)
    hooks = _hooks(problem, _widened) if in_32_bits else _hooks(problem)
    trace = partial(_trace, problem, hooks, not in_32_bits)
    traces: dict[str, Trace] = {}
    for name, adapter, function, arguments in _functions(hooks, x):
        traces[name] = trace(name, partial(adapter, function), arguments)
        if name == "energy":
            _check_energy(traces[name], geometry)
        if float32 and name in ("energy", "descent", "changes"):
            narrow = partial(adapter, _narrowed(getattr(problem, name)))
            traces[name + FLOAT32] = _trace(problem, hooks, False, name, narrow, arguments)
    if (given := hooks.incremental) is not None:
        first = "incremental begin"
        traces[first] = trace(first, partial(incremental.begin, given), (x,))
        for name, function, arguments in incremental.functions(given, x, traces[first].result):
            traces[name] = trace(name, function, arguments)
    return traces


def _reads_data(trace: Trace, problem: Problem) -> bool:
    jaxpr, first = trace.program.jaxpr, len(jax.tree.leaves(problem.space))
    read = {
        id(atom) for atoms in (jaxpr.outvars, *(e.invars for e in jaxpr.eqns)) for atom in atoms
    }
    data = jaxpr.invars[first : first + len(jax.tree.leaves(problem.data))]
    return any(id(variable) in read for variable in data)


def _functions(
    hooks: Hooks, x: np.ndarray
) -> Iterator[tuple[str, Callable[..., Any], Callable[..., Any], tuple[Any, ...]]]:
    """Each of the user's functions by name, after what makes it act on flat points; and the
    arguments that it then takes."""
    key = jax.eval_shape(make_key, np.zeros(2, np.uint32))

    def with_key(function: Any, objective: Objective, key: Array, *args: Any) -> Any:
        try:
            return objective.given(function, key, *args)
        except NotImplementedError:  # Some of jax.random, such as poisson, takes only JAX's keys.
            key = jax.random.wrap_key_data(jax.random.key_data(key), impl="threefry2x32")
            return objective.given(function, key, *args)

    def energy(function: Any, objective: Objective, x: Array) -> Any:
        if (model := objective.geometry.model) and function is model.energy:
            return model.flat_energy(objective.geometry.wrap(x))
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
            yield name, adapter, function, arguments
    for number, function in enumerate(hooks.proposals):
        yield f"proposal {number}", proposal, function, (key, x)


def _widened(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function as 32-bit mode reads it, computing in 64 bits."""

    def call(*args: Any) -> Any:
        arrays, filled = _traced_leaves(args)
        results: list[Any] = []

        def of_arrays(*arrays: Any) -> Any:
            traced, result = _traced_leaves(function(*filled(arrays)))
            results.append(result)
            return traced

        values = Widening(False).call(of_arrays, list(map(_in_32_bits, arrays)), *arrays)
        return jax.tree.map(_in_64_bits, results[0](values))

    return call


def _narrowed(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function, computing in float32."""

    def call(*args: Any) -> Any:
        arrays, filled = _traced_leaves(args)
        arrays = [array.astype(_in_32_bits(array)) for array in arrays]
        # Traced in 32-bit mode, or the function's own constants would promote it all to float64.
        with jax.enable_x64(False), jax.default_matmul_precision("highest"):
            tracer = jax.make_jaxpr(lambda *a: function(*filled(a)), return_shape=True)
            program, result = tracer(*(jax.ShapeDtypeStruct(a.shape, a.dtype) for a in arrays))
        return jax.tree.unflatten(jax.tree.structure(result), jaxpr_as_fun(program)(*arrays))

    return call


def _traced_leaves(tree: Any) -> tuple[list[Any], Callable[[Any], Any]]:
    """The traced arrays of a pytree, and a function that puts others in their places."""
    leaves, structure = jax.tree.flatten(tree)
    places = [k for k, leaf in enumerate(leaves) if isinstance(leaf, jax.core.Tracer)]

    def filled(arrays: Any) -> Any:
        new = dict(zip(places, arrays, strict=True))
        whole = [new.get(k, leaf) for k, leaf in enumerate(leaves)]
        return ordered_like(tree, jax.tree.unflatten(structure, whole))

    return [leaves[k] for k in places], filled


def _in_32_bits(array: Array) -> Any:
    with jax.enable_x64(False):
        return jax.dtypes.canonicalize_dtype(array.dtype, allow_extended_dtype=True)


def _in_64_bits(leaf: Any) -> Any:
    return leaf.astype(widening.wide_type(leaf.dtype)) if hasattr(leaf, "astype") else leaf


def _trace(
    problem: Problem,
    hooks: Hooks,
    widen: bool,
    name: str,
    function: Callable[..., Any],
    args: tuple[Any, ...],
) -> Trace:
    def read() -> Any:
        def flat(geometry: Geometry, data: Any, *args: Array) -> Any:
            data = ordered_like(problem.data, data)
            return function(Objective(geometry, data, args[-1], {}, hooks), *args)

        return jax.make_jaxpr(flat, return_shape=True)(*given)

    given = jax.tree.map(
        lambda a: jax.ShapeDtypeStruct(a.shape, a.dtype),
        (Geometry(problem.space), problem.data, *args),
    )
    name = "the energy" if name == "energy" else "a proposal" if "proposal" in name else name
    try:
        program, result = read()
        if widen and captured.may_be_rounded(constants(program), checksum):
            del program
            captured.release()
            program, result = read()
            captured.note_unrounded(constants(program), checksum)
    except (jax.errors.JAXTypeError, jax.errors.JAXIndexError) as error:
        raise TypeError(
            f"JAX cannot trace {name}: {str(error).splitlines()[0]}\nUse jax.numpy in place of "
            "NumPy and math, and jnp.where in place of `if` and boolean indexing. Or make the "
            "problem with models.from_numpy, which takes any function."
        ) from error
    except _MISTAKES as error:
        data = "and then the data" if problem.data is not None else "and no data"
        error.add_note(f"Raised by {name}, called with one point of {problem.space!r} {data}.")
        raise
    if widen:
        tracer = jax.make_jaxpr(partial(Widening(True).run, program), return_shape=True)
        program, leaves = tracer(*jax.tree.leaves(given))
        result = jax.tree.unflatten(jax.tree.structure(result), leaves)
    return Trace(program, result, given[2:])


def _check_energy(trace: Trace, geometry: Geometry) -> None:
    """Refuse an energy that is no real scalar."""
    value = trace.result
    if not hasattr(value, "shape") or value.shape != ():
        got = f"shape {value.shape}" if hasattr(value, "shape") else type(value).__name__
        raise TypeError(f"The energy must return a scalar, got {got}. Sum it, or select an entry.")
    real = jnp.issubdtype(value.dtype, np.floating)
    if not (real or (geometry.discrete and value.dtype.kind in "biu")):
        raise TypeError(f"The energy must return a real floating-point number, got {value.dtype}.")
