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
from jaxelm.engine.runtime.inspection import Inspection
from jaxelm.engine.runtime.widening import Widening
from jaxelm.problem import Problem
from jaxelm.spaces.geometry import Geometry
from jaxelm.trees import ordered_like

POINTS = 5
_ROUNDING = 1e-5
"""The share of an energy by which float32 usually misses it, at most."""

_AGREED: dict[str | None, bool] = {}
"""By digest, the traces that have been compared, and whether each leaves captured arrays behind."""


def in_doubt(problem: Problem, inspection: Inspection) -> bool:
    """Whether a trace has yet to be compared. The package's own energies are for 64 bits."""
    own = getattr(problem.energy, "__module__", "").startswith("jaxelm.")
    if _AGREED.get(inspection.digest):
        captured.release()
    return not (own or inspection.as_written or inspection.digest in _AGREED)


def faithful(
    problem: Problem,
    wide: Inspection,
    x: np.ndarray,
    evaluate: Callable[[np.ndarray], np.ndarray],
    as_written: Callable[[], Inspection],
) -> Inspection:
    """The 64-bit trace, which gives these energies; unless the user's own is another function."""
    plain, captures = _plainly(problem, x), False
    if plain is None:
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
