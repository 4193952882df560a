"""Energies in plain Python."""

from collections.abc import Callable
from typing import Any

from jaxelm.foreign import Foreign
from jaxelm.problem import Problem
from jaxelm.spaces import Space


def from_numpy(
    fun: Callable[..., Any],
    space: Space,
    jac: Callable[..., Any] | bool | None = None,
    vectorized: bool = False,
) -> Problem:
    """An energy that JAX cannot trace: NumPy, SciPy, PyTorch, or a program that Python calls.

    Every call is counted, and a run sizes its searches to the calls that its budget allows. An
    exception in `fun` or `jac` ends the run and is raised as it is, with the map so far as its
    `landscape`, or from `connect` with its `route`.

    Args:
        fun: takes a point as NumPy arrays, and returns its energy.
        space: where the points live.
        jac: as in `scipy.optimize.minimize`: a function that returns the gradient, shaped like the
            point; or True, if `fun` returns both. With None each gradient takes two more calls
            for every coordinate.
        vectorized: whether both take a batch of points with a leading axis, and return one.
    """
    if not callable(fun):
        raise TypeError(f"fun must be a function, got {fun!r:.60}.")
    if not (callable(jac) or jac is None or isinstance(jac, bool)):
        raise TypeError(f"jac must be a function, True, or None for differences; got {jac!r:.60}.")
    return Problem(Foreign(fun, space, jac or False, bool(vectorized)), space)
