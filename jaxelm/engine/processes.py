"""Runs over several processes, joined by `jax.distributed`.

Each process runs its own teams of chains, and all then do the same host work on the same results.
So that they decide alike, their clocks move only when they meet.
"""

from typing import Any

import jax
import numpy as np

from jaxelm.engine.budget import Budget


def meet(tree: Any, budget: Budget, state: int) -> list[Any]:
    """Every process's version of a pytree of arrays, from a single exchange.

    `state` is a checksum of what they should all agree on.
    """
    if jax.process_count() == 1:
        return [tree]
    from jax.experimental import multihost_utils

    leaves, structure = jax.tree.flatten([np.array([*budget.reading(), state], float), tree])
    packed = np.concatenate([np.ascontiguousarray(leaf).view(np.uint8).ravel() for leaf in leaves])
    ends, versions = np.cumsum([leaf.nbytes for leaf in leaves])[:-1], []
    for row in np.asarray(multihost_utils.process_allgather(packed)):
        parts = zip(np.split(row, ends), leaves, strict=True)
        versions.append(
            jax.tree.unflatten(
                structure, [a.copy().view(like.dtype).reshape(like.shape) for a, like in parts]
            )
        )
    elapsed, interrupted, states = np.array([version[0] for version in versions]).T
    if np.ptp(states):
        raise RuntimeError(
            "The processes no longer agree. All must make the same call, with the same versions "
            "on the same kind of hardware. Otherwise make independent runs, and merge them."
        )
    budget.agree(elapsed.max(), bool(interrupted.any()))
    return [version[1] for version in versions]
