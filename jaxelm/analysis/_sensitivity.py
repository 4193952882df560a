"""Derivatives of a map with respect to its problem's data."""

import dataclasses
import warnings
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxelm.analysis._tops import pass_top
from jaxelm.engine.session import Session, in_64_bits, take
from jaxelm.kernels.objective import Objective
from jaxelm.landscape import Landscape
from jaxelm.landscape.internal import STRICT, view
from jaxelm.problem import Problem


class Sensitivity:
    """How a map's energies change with `problem.data`. Get one from `sensitivity`.

    Each result has the structure of the data. Leaves that are not floating-point hold zeros.

    Attributes:
        energies: the derivatives of the minima's energies, with a leading axis over minima.
        exact: for each minimum, whether that holds. At a kink or on a flat bottom it may not.
    """

    def __init__(self, problem: Problem, landscape: Landscape) -> None:
        with in_64_bits():
            self._session = Session(problem)
            self._local = self._session.local(landscape)
            self._landscape = landscape
            self._data = problem.data
            # A closure, since stored code would not notice a changed custom rule for the data.
            self._slopes = lambda objective, x: _slopes(objective, x)
            if not any(leaf.dtype.kind == "f" for leaf in jax.tree.leaves(problem.data)):
                raise ValueError(
                    "The problem has no floating-point data to differentiate by. Give the "
                    "parameters as Problem(energy, space, data), with 1.0 in place of 1."
                )
            self.energies = self._at(view(landscape).points)
        self.exact = view(landscape).record.network.shapes[view(landscape).nodes] == STRICT

    def __repr__(self) -> str:
        return f"<Sensitivity of {len(self.exact):,} minima and their barriers>"

    def verified(self, i: int, j: int) -> bool:
        """Whether `barrier(i, j)` is taken at a saddle, and not at the top of a mere bound."""
        return self._landscape.verified(i, j)

    def barrier(self, i: int, j: int) -> Any:
        """The derivative of `landscape.barrier(i, j)`, with a warning if that is only a bound.

        Where two passes tie, it is that of one of them.
        """
        landscape = self._landscape
        i, j, height = view(landscape).index(i), view(landscape).index(j), landscape.barrier(i, j)
        if i == j:
            return take(self.energies, i)
        if np.isinf(height):
            raise ValueError(f"No path is known between minima {i} and {j}. Explore for longer.")
        if not self.verified(i, j):
            warnings.warn(
                f"The barrier between minima {i} and {j} is only an upper bound, so this is the "
                "derivative of that bound. Explore for longer to find its saddle.",
                stacklevel=2,
            )
        with in_64_bits():
            top = pass_top(
                self._local, view(landscape).record.network, view(landscape).tree.edge(i, j), True
            )[0]
            return take(self._at(top), 0)

    def _at(self, x: np.ndarray) -> Any:
        slopes = iter(self._session.map(self._slopes, x, lanes=min(self._session.lanes, 32)))

        def slope(leaf: np.ndarray) -> np.ndarray:
            real = leaf.dtype.kind == "f"
            return next(slopes) if real else np.broadcast_to(0.0, (len(x), *leaf.shape))

        return jax.tree.map(slope, self._data)


def sensitivity(problem: Problem, landscape: Landscape) -> Sensitivity:
    """Derivatives of the minima and barriers with respect to the floats in `problem.data`.

    At a stationary point the energy does not change with the position, so its derivative is the
    energy's own partial derivative there. The space's bounds are held fixed.
    """
    return Sensitivity(problem, landscape)


def _slopes(objective: Objective, x: Array) -> list[Array]:
    leaves, structure = jax.tree.flatten(objective.data)

    def energy(reals: list[Array], x: Array) -> Array:
        new = iter(reals)
        data = [next(new) if leaf.dtype.kind == "f" else leaf for leaf in leaves]
        return dataclasses.replace(objective, data=jax.tree.unflatten(structure, data)).raw_energy(
            x
        )

    reals = [leaf for leaf in leaves if leaf.dtype.kind == "f"]
    return jax.vmap(jax.grad(energy), (None, 0))(reals, x)
