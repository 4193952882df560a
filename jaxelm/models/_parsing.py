"""The best projective tree of each sentence, by Eisner's algorithm in NumPy."""

from collections import defaultdict

import numpy as np

_ARC, _RIGHT, _LEFT = range(3)


def best_trees(
    sentences: list[tuple[int, ...]], root: np.ndarray, arcs: np.ndarray
) -> list[tuple[int, ...]]:
    """Heads from 1, with 0 for the root, given `root[tag]` and `arcs[head, side, dependent]`.

    Of equally likely trees it takes the one with the shortest arcs.
    """
    by_length = defaultdict(list)
    trees: dict[tuple[int, ...], tuple[int, ...]] = {}
    for sentence in set(sentences):
        by_length[len(sentence)].append(sentence)
    root, arcs = (np.log(np.maximum(weights, 1e-300)) for weights in (root, arcs))
    for group in by_length.values():
        trees.update(zip(group, _parse(np.array(group), root, arcs), strict=True))
    return [trees[sentence] for sentence in sentences]


def _parse(tags: np.ndarray, root: np.ndarray, arcs: np.ndarray) -> list[tuple[int, ...]]:
    count, n = tags.shape
    rightward, leftward, right, left = np.zeros((4, count, n, n))
    splits = np.zeros((3, count, n, n), int)

    def best(kind: int, i: np.ndarray, j: np.ndarray, scores: np.ndarray) -> np.ndarray:
        splits[kind][:, i, j] = i + scores.argmax(axis=-1)
        return scores.max(axis=-1)

    for width in range(1, n):
        i = np.arange(n - width)
        j, a, m = i + width, i[:, None], i[:, None] + np.arange(width)
        apart = best(_ARC, i, j, right[:, a, m] + left[:, m + 1, a + width]) - 1e-9 * width
        rightward[:, i, j] = apart + arcs[tags[:, i], 1, tags[:, j]]
        leftward[:, i, j] = apart + arcs[tags[:, j], 0, tags[:, i]]
        right[:, i, j] = best(_RIGHT, i, j, rightward[:, a, m + 1] + right[:, m + 1, a + width])
        left[:, i, j] = best(_LEFT, i, j, left[:, a, m] + leftward[:, m, a + width])
    tops = np.argmax(root[tags] + left[:, 0] + right[:, :, -1], axis=1)
    return [_heads(splits[:, k], int(top), n) for k, top in enumerate(tops)]


def _heads(splits: np.ndarray, top: int, n: int) -> tuple[int, ...]:
    heads, spans = [0] * n, [(_LEFT, 0, top), (_RIGHT, top, n - 1)]
    while spans:
        kind, i, j = spans.pop()
        m = int(splits[kind, i, j])
        if i == j:
            continue
        if kind == _ARC:
            spans += [(_RIGHT, i, m), (_LEFT, m + 1, j)]
        elif kind == _RIGHT:
            heads[m + 1] = i + 1
            spans += [(_ARC, i, m + 1), (_RIGHT, m + 1, j)]
        else:
            heads[m] = j + 1
            spans += [(_LEFT, i, m), (_ARC, m, j)]
    return tuple(heads)
