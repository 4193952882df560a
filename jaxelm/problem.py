"""What is mapped: an energy on a space, with whatever else is known about it."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import jax
import numpy as np

from jaxelm.arguments import check_plain_numbers
from jaxelm.spaces import Space
from jaxelm.spaces.geometry import Geometry
from jaxelm.trees import ordered_like

__all__ = ["Incremental", "Problem"]

HOOKS = ("symmetry", "invariants", "zero_modes", "descent", "changes")
"""They define the basins, and so identify a problem in its checkpoints."""


@dataclass(frozen=True, eq=False)
class Incremental:
    """What a discrete problem keeps from move to move, so that a move costs only its update.

    What is kept is any pytree of arrays, such as local fields or counts. If the problem has `data`,
    each function takes it last.

    Args:
        begin: `begin(x)` returns what is kept about a state.
        update: `update(kept, site, old, new)` returns it after one entry has gone from `old` to
            `new`, which may be equal. `site` counts the entries of the point's arrays, raveled and
            joined, with a dict's keys sorted. A move of two entries is two updates.
        energy: `energy(x, kept)` returns the state's energy.
        changes: `changes(x, kept)` returns what the `Problem`'s own `changes` would. Without
            either, each move is tried through `update` and `energy`.
    """

    begin: Callable[..., Any]
    update: Callable[..., Any]
    energy: Callable[..., Any]
    changes: Callable[..., Any] | None = None

    def __post_init__(self) -> None:
        for name, function in vars(self).items():
            if not (callable(function) or (name == "changes" and function is None)):
                raise TypeError(f"Incremental's {name} must be a function, got {function!r}.")


@dataclass(frozen=True, eq=False, repr=False)
class Problem:
    """An energy to be mapped.

    When `data` is given, `energy` and every function below take it as their last argument.
    All of them must be traceable by JAX, and handle one point, not a batch.

    Args:
        energy: `energy(x)` returns a scalar. Where it is NaN or infinite, the space ends.
        space: where `x` lives; see `jaxelm.spaces`.
        data: a pytree of arrays, which is copied. Problems that differ only in the values of
            their data or bounds share compiled code.
        symmetry: `symmetry(x, reference)` returns, of the points that are equivalent to `x`,
            the one nearest to `reference`. Equivalent minima are mapped as one.
        invariants: `invariants(x)` returns an array that equivalent points share and others do
            not, and that changes about as fast as the coordinates. Minima are then told apart by
            it, so `symmetry` need only be exact for points that nearly match.
        zero_modes: for a continuous symmetry, `zero_modes(x)` returns a batch of directions in
            which `x` moves under it. Searches for minima and saddles leave those out.
        descent: `descent(x)` returns a point of the space with no higher energy, such as one
            step of EM. It is iterated in place of gradient descent, and so defines the basins.
            In a discrete space, no state on the way there may be higher than `x`, when the
            coordinates are changed one by one in their order.
        changes: for a discrete space, `changes(x)` returns how the energy changes under every
            move, which saves an evaluation per neighbour. It has the shape of `x` for Spins and
            Bits; a last axis for the new value for Categorical; a last axis for the entry that
            gains for SimplexGrid; the shape of `x` twice over where a move swaps two entries; and
            the structure of the point for a Product.
        incremental: for a discrete space, an `Incremental`, which makes single moves cheap.
        excursion: for a discrete space, `excursion(key, x)` returns a batch of states through which
            a low path may lead out of the basin of the minimum `x`. The path changes the
            coordinates in their order from each state to the next, and descends from the last.
        proposals: extra Metropolis moves. `proposal(key, x)` returns a point `y` and
            `log q(x | y) - log q(y | x)`, with densities in the point's own coordinates.
        starts: promising places to descend from: a batch of points, or `starts(key)`, which
            draws one. They help to find minima and do not affect mass or volume.
    """

    energy: Callable[..., Any]
    space: Space
    data: Any = None
    _: KW_ONLY
    symmetry: Callable[..., Any] | None = None
    invariants: Callable[..., Any] | None = None
    zero_modes: Callable[..., Any] | None = None
    descent: Callable[..., Any] | None = None
    changes: Callable[..., Any] | None = None
    proposals: Sequence[Callable[..., Any]] = ()
    starts: Any = None
    incremental: Incremental | None = None
    excursion: Callable[..., Any] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.space, Space):
            raise TypeError(
                f"space must come from jaxelm.spaces, such as Box(low, high); got {self.space!r}."
            )
        geometry = Geometry(self.space)
        if geometry.dim == 0:
            raise ValueError("The space holds a single point, so there is nothing to map.")
        for name in ("changes", "incremental", "excursion"):
            if getattr(self, name) is not None and not geometry.discrete:
                raise ValueError(f"{name} is for discrete spaces; gradients come from autodiff.")
        if not isinstance(self.incremental, Incremental | None):
            raise TypeError(
                "incremental must be a jaxelm.Incremental(begin, update, energy), got "
                f"{self.incremental!r:.60}."
            )
        proposals = (self.proposals,) if callable(self.proposals) else tuple(self.proposals)
        if (self.invariants or self.zero_modes) and (geometry.discrete or not self.symmetry):
            raise ValueError("invariants and zero_modes need a continuous space, and a symmetry.")
        hooks = {name: getattr(self, name) for name in (*HOOKS, "excursion")}
        functions = [("energy", self.energy), *(("each proposal", move) for move in proposals)]
        for name, function in functions + [item for item in hooks.items() if item[1] is not None]:
            if not callable(function):
                raise TypeError(f"{name} must be a function, got {function!r}.")
        object.__setattr__(self, "proposals", proposals)
        data = ordered_like(self.data, jax.tree.map(_numeric_copy, self.data))
        object.__setattr__(self, "data", data)
        if self.starts is not None and not callable(self.starts):
            starts = flat_batch(self.space, self.starts, "starts")
            object.__setattr__(self, "starts", geometry.unravel(starts) if len(starts) else None)

    def __repr__(self) -> str:
        name = getattr(self.energy, "__name__", type(self.energy).__name__)
        return f"<Problem: {name} on {self.space!r}>"


def flat_batch(space: Space, points: Any, name: str = "points") -> np.ndarray:
    """A user's batch of points as a fresh matrix, one row a point."""
    geometry = Geometry(space)
    for leaf in jax.tree.leaves(points, lambda node: isinstance(node, list)):
        check_plain_numbers(leaf, name)
    try:
        flat = np.array(geometry.ravel(points, (geometry.count(points),), np))
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"{name} must be a batch of points of the space, with a leading axis even for one "
            f"point: {error}."
        ) from None
    if not np.isfinite(flat).all():
        row = int(np.argmin(np.isfinite(flat).all(axis=1)))
        raise ValueError(
            f"{name}[{row}] holds NaN or infinity, or a value outside its site's support; remove "
            "that point."
        )
    return flat


def flat_point(problem: Problem, point: Any, name: str) -> np.ndarray:
    """A user's point as a fresh vector."""
    try:
        return np.array(Geometry(problem.space).ravel(point, (), np))
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"{name} must be one point of {problem.space!r}, not a batch: {error}."
        ) from None


def _numeric_copy(leaf: Any) -> np.ndarray:
    check_plain_numbers(leaf, "data")
    array = np.array(leaf)
    if array.dtype == object and hasattr(leaf, "to_numpy"):  # A data frame of mixed types.
        with contextlib.suppress(TypeError, ValueError):
            array = leaf.to_numpy(dtype=float, na_value=np.nan)
    if array.dtype.kind not in "biufc":
        raise TypeError(
            f"data may hold only numbers and numeric arrays, but it holds {leaf!r:.60}. "
            "Close over anything else in the energy function."
        )
    return array.astype(float) if array.dtype.kind == "f" else array
