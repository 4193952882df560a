"""The symmetry that all mixtures share: components can be renumbered."""

import itertools

import jax.numpy as jnp
import numpy as np
from jax import Array

_ENUMERATED = 5


def best_order(cost: Array) -> Array:
    """The permutation `order` that minimises the sum of `cost[k, order[k]]`."""
    size = len(cost)
    if size > _ENUMERATED:
        from optax.assignment import hungarian_algorithm  # Slow to import, and rarely needed.

        rows, columns = hungarian_algorithm(cost)
        return jnp.zeros(size, int).at[rows].set(columns.astype(int))
    orders = np.array(list(itertools.permutations(range(size))))
    totals = np.eye(size)[orders].reshape(len(orders), -1) @ cost.ravel()
    return jnp.asarray(orders)[jnp.argmin(totals)]
