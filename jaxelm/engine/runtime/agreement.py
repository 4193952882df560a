"""Hold the 64-bit trace of an energy to the user's own plain call of it.

That mode can change a function without any error: integers stop wrapping round, and a jitted part
is read anew while the user still runs its old code.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxelm.compat import captured
from jaxelm.engine.runtime.inspection import Inspection, is_own
from jaxelm.engine.runtime.traces import constants, equations
from jaxelm.engine.runtime.widening import Widening
from jaxelm.problem import Problem
from jaxelm.spaces.geometry import Geometry
from jaxelm.trees import ordered_like

POINTS = 5
MOST_CALLS = 5 * POINTS
_ROUNDING = 1e-5
"""The share of an energy by which float32 usually misses it, at most."""
_WRAPPING = {"mul", "dot_general", "integer_pow", "pow", "reduce_prod", "cumprod", "shift_left"}
"""Operations that can take an integer beyond 32 bits."""

_AGREED: dict[str | None, bool] = {}
"""By digest, the traces that have been compared, and whether each leaves captured arrays behind."""


def applies(problem: Problem, inspection: Inspection) -> bool:
    """Whether a trace could differ. The package's own energies are for 64 bits."""
    return not (is_own(problem.energy) or inspection.as_written)


def in_doubt(problem: Problem, inspection: Inspection) -> bool:
    """Whether it has yet to be compared."""
    if _AGREED.get(inspection.digest):
        captured.release()
    return applies(problem, inspection) and inspection.digest not in _AGREED


def faithful(
    problem: Problem,
    wide: Inspection,
    x: np.ndarray,
    evaluate: Callable[[np.ndarray], np.ndarray],
    as_written: Callable[[], Inspection],
) -> Inspection:
    """The 64-bit trace, which gives these energies; unless the user's own is another function."""
    alike, captures = _reads_alike(problem, x[0]), False
    plain = None if alike else _plainly(problem, x)
    if plain is None and not alike:
        captured.release()
        plain = _plainly(problem, x)
        captures = plain is not None
    if plain is not None and not _agree(evaluate(x), plain):
        written = as_written()
        # Constants that lose digits in float32 can explain any difference, and are better kept.
        if not _agree(_rounded(problem, wide, x), _rounded(problem, written, x), every=True):
            return written
    if wide.digest is not None:
        _AGREED[wide.digest] = captures
    return wide


def _reads_alike(problem: Problem, x: np.ndarray) -> bool:
    """Whether both modes trace the same operations on the same numbers, and no integer can wrap
    round. That spares the plain call, which compiles each operation by itself."""
    given = (Geometry(problem.space).unravel(x), *(() if problem.data is None else [problem.data]))
    leaves, structure = jax.tree.flatten(given)
    arrays = {k: leaf for k, leaf in enumerate(leaves) if isinstance(leaf, np.ndarray)}

    def read(bits: bool) -> tuple[list[Any], list[Any]]:
        def energy(traced: dict[int, Any]) -> Any:
            filled = jax.tree.unflatten(structure, [traced.get(k, a) for k, a in enumerate(leaves)])
            return problem.energy(*ordered_like(given, filled))

        with jax.enable_x64(bits):
            program = jax.make_jaxpr(energy)(jax.tree.map(np.copy, arrays))
        steps = [e for e in equations(program) if e.primitive.name != "convert_element_type"]
        return steps, [np.array(value) for value in constants(program)]

    try:
        (steps, numbers), (wide_steps, wide_numbers) = read(False), read(True)
    except (TypeError, ValueError, OverflowError):
        return False
    wrapping = (e for e in steps if e.primitive.name in _WRAPPING)
    return (
        [e.primitive for e in steps] == [e.primitive for e in wide_steps]
        and not any(e.outvars[0].aval.dtype.kind in "iu" for e in wrapping)
        and len(numbers) == len(wide_numbers)
        and all(map(_same_numbers, numbers, wide_numbers))
    )


def _same_numbers(narrow: np.ndarray, wide: np.ndarray) -> bool:
    """A wide array in the narrow trace is one that JAX has captured."""
    kept = narrow.ndim > 0 and narrow.dtype.itemsize == 8
    return not kept and narrow.shape == wide.shape and np.allclose(narrow, wide, _ROUNDING, 0)


def _plainly(problem: Problem, x: np.ndarray) -> np.ndarray | None:
    """The energies in 32-bit mode, if it can be called there."""

    def as_arrays(tree: Any) -> Any:
        arrays = jax.tree.map(lambda a: jnp.array(a) if isinstance(a, np.ndarray) else a, tree)
        return ordered_like(tree, arrays)

    leaves = jax.tree.leaves(problem.data)
    if any(a.dtype.kind in "iu" and np.any(a.astype(f"{a.dtype.kind}4") != a) for a in leaves):
        return np.full(len(x), np.nan)
    points = map(Geometry(problem.space).unravel, x)
    with jax.enable_x64(False), np.errstate(all="ignore"):
        data = () if problem.data is None else (as_arrays(problem.data),)
        try:
            return np.array([float(problem.energy(as_arrays(point), *data)) for point in points])
        except (TypeError, ValueError, OverflowError, jax.errors.JaxRuntimeError):
            return None


def _rounded(problem: Problem, inspection: Inspection, x: np.ndarray) -> np.ndarray:
    """The energies of a trace whose constants are rounded to float32."""

    def energy(given: list[Any], x: Any) -> Any:
        return Widening(True, rounding=True).run(inspection.energy.program, *given, x)[0]

    given = [np.array(leaf) for leaf in jax.tree.leaves((problem.space, problem.data))]
    return np.asarray(jax.jit(jax.vmap(energy, (None, 0)))(given, x), float)


def _agree(ours: np.ndarray, theirs: np.ndarray, every: bool = False) -> bool:
    """At `every` point, or else at some: rounding can be far worse at a few than it usually is."""
    finite = np.isfinite(ours) & np.isfinite(theirs)
    ours, theirs = ours[finite], theirs[finite]
    near = (
        np.abs(ours - theirs) <= _ROUNDING * np.median(np.abs(theirs)) if finite.any() else finite
    )
    return not finite.any() or bool(near.all() if every else 3 * near.sum() >= len(near))
