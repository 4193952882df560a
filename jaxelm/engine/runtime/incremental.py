"""A problem's `Incremental` functions, made to act on flat states."""

from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxelm.kernels.objective import Objective
from jaxelm.problem import Incremental


def begin(given: Incremental, objective: Objective, x: Array) -> Any:
    """What is kept about a state."""
    return jax.tree.map(jnp.asarray, objective.given(given.begin, objective.point(x)))


def functions(
    given: Incremental, x: np.ndarray, shapes: Any
) -> Iterator[tuple[str, Callable[..., Any], tuple[Any, ...]]]:
    """The others by name, with their arguments. `begin` returns arrays of these `shapes`."""
    blank = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)

    def update(objective: Objective, kept: Any, site: Array, old: Array, new: Array) -> Any:
        after = objective.given(given.update, kept, *_as_entry(objective, site, old, new))
        return _like(kept, after)

    def energy(objective: Objective, x: Array, kept: Any) -> Array:
        value = objective.given(given.energy, objective.point(x), kept)
        return jnp.asarray(value, float).reshape(())

    def changes(objective: Objective, x: Array, kept: Any) -> Array:
        assert given.changes is not None
        values = objective.given(given.changes, objective.point(x), kept)
        return objective.geometry.flat_changes(values)

    yield "incremental update", update, (blank, np.int32(0), x[0], x[0])
    yield "incremental energy", energy, (x, blank)
    if given.changes is not None:
        yield "incremental changes", changes, (x, blank)


def _as_entry(
    objective: Objective, site: Array, old: Array, new: Array
) -> tuple[Array, Array, Array]:
    """A change of one coordinate, as a change of one entry of the user's point."""
    holders, units = objective.geometry.entries()
    if len(holders) == objective.geometry.size and np.all(units == 1):
        return site, old.astype(jnp.int32), new.astype(jnp.int32)
    # A grid keeps each entry's complement after it. Those change nothing that the user sees.
    entries = np.searchsorted(holders, np.arange(objective.geometry.size), side="right") - 1
    entry = jnp.asarray(entries, jnp.int32)[site]
    unit = jnp.asarray(units)[entry]
    seen = jnp.asarray(holders)[entry] == site
    left = 1 - new * unit
    return entry, jnp.where(seen, old * unit, left), jnp.where(seen, new * unit, left)


def _like(kept: Any, after: Any) -> Any:
    """What an update returned, in the types of what it was given."""

    def described(tree: Any) -> Any:
        return jax.tree.map(jnp.shape, tree), jax.tree.structure(tree)

    if described(after) != described(kept):
        raise ValueError(
            f"update must return arrays of the shapes that begin does, {described(kept)[0]}, but "
            f"it returns {described(after)[0]}"
        )
    return jax.tree.map(lambda old, new: jnp.asarray(new, old.dtype), kept, after)
