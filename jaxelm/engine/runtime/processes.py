"""Runs over several processes, joined by `jax.distributed`.

Each process runs its own chains, and its own rows of every large batch of searches. All then do the
same host work on the same results. To decide alike, their clocks move only when they meet.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import numpy as np

from jaxelm.engine.runtime.budget import Budget, Reading
from jaxelm.engine.runtime.rows import take

Tree = TypeVar("Tree")


def meet(tree: Tree, budget: Budget, checksum: int = 0) -> list[Tree]:
    """Every process's version of a pytree of arrays, from a single exchange.

    `checksum` stands for what they should all agree on.
    """
    if jax.process_count() == 1:
        return [tree]
    from jax.experimental import multihost_utils

    leaves, structure = jax.tree.flatten([np.array([*budget.reading(), checksum], float), tree])
    packed = np.concatenate([np.ascontiguousarray(leaf).view(np.uint8).ravel() for leaf in leaves])
    ends = np.cumsum([leaf.nbytes for leaf in leaves])[:-1]
    versions = []
    for row in np.asarray(multihost_utils.process_allgather(packed)):
        parts = zip(np.split(row, ends), leaves, strict=True)
        arrays = [part.copy().view(like.dtype).reshape(like.shape) for part, like in parts]
        versions.append(jax.tree.unflatten(structure, arrays))
    elapsed, interrupted, stopped, checksums = np.array([version[0] for version in versions]).T
    if np.ptp(checksums):
        raise RuntimeError(
            "The processes no longer agree. All must make the same call, with the same versions "
            "on the same kind of hardware. Otherwise make independent runs, and merge them."
        )
    budget.agree(Reading(elapsed.max(), bool(interrupted.any()), bool(stopped.any())))
    return [version[1] for version in versions]


def apart(work: Callable[[], Tree], budget: Budget, checksum: int = 0) -> list[Tree]:
    """Every process's result of its own work, which must not raise `Spent`. All count the whole."""
    if (count := jax.process_count()) == 1:
        return [work()]
    before, most = np.array([budget.evaluations, budget.work]), budget.most_evaluations
    budget.most_evaluations = most / count + before[0] * (1 - 1 / count) / (1 - budget.reserve)
    result = work()
    spent = np.array([budget.evaluations, budget.work]) - before
    results, costs = zip(*meet((result, spent), budget, checksum), strict=True)
    evaluations, total = before + np.sum(costs, axis=0)
    budget.most_evaluations, budget.evaluations, budget.work = most, int(evaluations), float(total)
    return list(results)


def divided(work: Callable[[Any], Tree], batch: Any, budget: Budget) -> Tree:
    """The result for every row of a batch, of which each process takes some."""
    count, rows = jax.process_count(), len(jax.tree.leaves(batch)[0])
    if count == 1 or budget.bounded:
        return work(batch)
    budget.check()
    own = np.minimum(jax.process_index() + count * np.arange(-(-rows // count)), rows - 1)

    def dealt_back(*parts: np.ndarray) -> np.ndarray:
        return np.stack(parts, axis=1).reshape(-1, *parts[0].shape[1:])[:rows]

    return jax.tree.map(dealt_back, *apart(lambda: work(take(batch, own)), budget))
