"""Runs over several processes, joined by `jax.distributed`.

Each process runs its own chains, and all then do the same host work on the same tallies. So that
they decide alike, their clocks move only when they meet.
"""

from typing import TypeVar

import jax
import numpy as np

from jaxelm.engine.runtime.clock import Clock

Tree = TypeVar("Tree")


def meet(tree: Tree, clock: Clock, checksum: int = 0) -> list[Tree]:
    """Every process's version of a pytree of arrays, from a single exchange.

    `checksum` stands for what they should all agree on.
    """
    if jax.process_count() == 1:
        return [tree]
    from jax.experimental import multihost_utils

    leaves, structure = jax.tree.flatten([np.array([*clock.reading(), checksum], float), tree])
    packed = np.concatenate([np.ascontiguousarray(leaf).view(np.uint8).ravel() for leaf in leaves])
    ends = np.cumsum([leaf.nbytes for leaf in leaves])[:-1]
    versions = []
    for row in np.asarray(multihost_utils.process_allgather(packed)):
        parts = zip(np.split(row, ends), leaves, strict=True)
        arrays = [part.copy().view(like.dtype).reshape(like.shape) for part, like in parts]
        versions.append(jax.tree.unflatten(structure, arrays))
    elapsed, interrupted, checksums = np.array([version[0] for version in versions]).T
    if np.ptp(checksums):
        raise RuntimeError(
            "The processes no longer agree. All must make the same call, with the same versions "
            "on the same kind of hardware. Otherwise make independent runs, and merge them."
        )
    clock.agree(elapsed.max(), bool(interrupted.any()))
    return [version[1] for version in versions]
