"""Rows of a batch, on the host. A batch is a pytree of arrays with one leading axis."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

import jax
import numpy as np

Batch = TypeVar("Batch")


def take(batch: Batch, rows: Any) -> Batch:
    """Some rows of every array."""
    leaves, structure = jax.tree.flatten(batch)
    if isinstance(rows, np.ndarray) and rows.dtype.kind == "i":  # Several times faster.
        return jax.tree.unflatten(structure, [leaf.take(rows, axis=0) for leaf in leaves])
    return jax.tree.unflatten(structure, [leaf[rows] for leaf in leaves])


def put(batch: Any, rows: Any, new: Any) -> None:
    """Overwrite some rows of every array."""
    for leaf, part in zip(jax.tree.leaves(batch), jax.tree.leaves(new), strict=True):
        leaf[rows] = part


def concatenate(batches: Sequence[Batch]) -> Batch:
    """Batches as one."""
    return jax.tree.map(lambda *leaves: np.concatenate(leaves), *batches)


def chunks(count: int, size: int) -> Iterator[slice]:
    """Slices of at most `size` rows, and at least one, that cover `count` rows."""
    size = max(size, 1)
    return (slice(start, start + size) for start in range(0, count, size))


def padded(array: np.ndarray, count: int, fill: Any = 0) -> np.ndarray:
    """The array, lengthened to `count` rows."""
    filler = np.full((count - len(array), *array.shape[1:]), fill, array.dtype)
    return np.concatenate([array, filler])


def hashes(array: np.ndarray) -> np.ndarray:
    """64 well-mixed bits for each row of a matrix."""
    raw = np.ascontiguousarray(array).view(np.uint8)
    words = np.zeros((len(raw), -(-raw.shape[1] // 8)), np.uint64)
    words.view(np.uint8)[:, : raw.shape[1]] = raw
    keys = np.random.default_rng(0).integers(2**64, size=(2, words.shape[1]), dtype=np.uint64) | 1
    words ^= words >> 29
    words *= keys[0]
    words ^= words >> 32
    return words @ keys[1]


def unseen(seen: np.ndarray, tags: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first row of each tag that is not among the sorted `seen`; and `seen` with those."""
    tags, first = np.unique(tags, return_index=True)
    places = np.searchsorted(seen, tags)
    new = seen[places % len(seen)] != tags if len(seen) else places == 0
    return np.sort(first[new]), np.insert(seen, places[new], tags[new])
