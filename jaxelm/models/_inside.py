"""Eisner's inside algorithm for a whole corpus at once.

A span's inside weights depend only on its tags, so each distinct run of tags is computed once,
whichever sentences it occurs in. Runs are grouped by length, and a row of the chart holds a run's
four weights: complete with the head at its left or right end, and the same with an arc that joins
the two ends. Row 0 is all zero, for padding.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

_WASTE, _FREE = 1.3, 150
"""Lengths share a loop, and so compile once, while padding adds no more than this."""


class _Stage(NamedTuple):
    """Runs of several consecutive lengths, padded to one shape: [length, split, run]."""

    prefixes: Any
    suffixes: Any
    ends: Any
    """The first tag times the number of tags, plus the last: [length, run]."""


class Spans(NamedTuple):
    """The layout of a corpus's chart."""

    stages: tuple[_Stage, ...]
    words: Any
    """For each distinct sentence its tags, padded: [word, sentence]."""
    before: Any
    """The row of the run that ends at that word, and in `after` of the one that starts there."""
    after: Any


def lay_out(sentences: list[tuple[int, ...]], tags: int) -> Spans:
    """The chart for some distinct sentences."""
    longest = max(map(len, sentences))
    runs = {
        n: sorted({s[i : i + n] for s in sentences for i in range(len(s) - n + 1)})
        for n in range(2, longest + 1)
    }
    row: dict[tuple[int, ...], int] = {(tag,): 1 for tag in range(tags)}
    stages, top = [], 2
    for lengths in _grouped({n: len(found) for n, found in runs.items()}):
        shape = (len(lengths), lengths[-1] - 1, max(len(runs[n]) for n in lengths))
        stage = _Stage._make(np.zeros(size, np.int32) for size in (shape, shape, shape[::2]))
        for k, n in enumerate(lengths):
            for j, run in enumerate(runs[n]):
                stage.prefixes[k, : n - 1, j] = [row[run[:m]] for m in range(1, n)]
                stage.suffixes[k, : n - 1, j] = [row[run[m:]] for m in range(1, n)]
                stage.ends[k, j], row[run] = run[0] * tags + run[-1], top + j
            top += shape[2]
        stages.append(stage)
    table = np.zeros((3, longest, len(sentences)), np.int32)
    for j, s in enumerate(sentences):
        places = range(len(s))
        table[:, : len(s), j] = s, [row[s[: m + 1]] for m in places], [row[s[m:]] for m in places]
    return Spans(tuple(stages), *table)


def _grouped(counts: dict[int, int]) -> list[list[int]]:
    groups: list[list[int]] = []
    for n in counts:
        joined = [*groups[-1], n] if groups else []
        padded = len(joined) * (n - 1) * max((counts[m] for m in joined), default=0)
        if groups and padded <= _WASTE * sum((m - 1) * counts[m] for m in joined) + _FREE:
            groups[-1] = joined
        else:
            groups.append([n])
    return groups


def log_sums(spans: Spans, root: Array, arcs: Array) -> Array:
    """For each sentence, the log of the sum over its projective trees of the product of weights.

    `root[tag]` weighs the root, and `arcs[head, side, dependent]` an arc.
    """
    # Every word is the root or one arc's dependent, so each tag's weights can be scaled at will.
    # The largest goes as high as is safe, and an n-word sentence underflows only if its arcs fall
    # short of that by 10^(550/n) on average.
    scales = jnp.maximum(jax.lax.stop_gradient(arcs).max(axis=(0, 1)), 1e-100)
    scales /= 10 ** min(10, 300 / len(spans.words) - 0.85)
    root, arcs = root * scales.min() / scales, arcs / scales
    rightward, leftward = arcs[:, 1].ravel(), arcs[:, 0].T.ravel()
    chart = jnp.array([[0.0, 0, 0, 0], [1, 1, 0, 0]])

    def fill(chart: Array, step: tuple[_Stage, Array]) -> tuple[Array, None]:
        (prefixes, suffixes, ends), top = step
        a, b = (_rows(chart, rows) for rows in (prefixes, suffixes))
        apart = jnp.sum(a[..., 0] * b[..., 1], axis=0)
        right, left = apart * _rows(rightward, ends), apart * _rows(leftward, ends)
        # Here the two parts share a word. The whole run with one word is the arc itself.
        heads = (
            right + jnp.sum(a[1:, :, 2] * b[:-1, :, 0], axis=0),
            left + jnp.sum(a[1:, :, 1] * b[:-1, :, 3], axis=0),
        )
        new = jnp.stack([*heads, right, left], axis=-1)
        return jax.lax.dynamic_update_slice_in_dim(chart, new, top, 0), None

    for stage in spans.stages:
        lengths, runs = stage.ends.shape
        tops = len(chart) + runs * np.arange(lengths)
        chart = jnp.concatenate([chart, jnp.zeros((lengths * runs, 4))])
        chart = jax.lax.scan(fill, chart, (stage, tops))[0]
    left = _rows(root, spans.words) * _rows(chart[:, 1], spans.before)
    sums = jnp.sum(left * _rows(chart[:, 0], spans.after), axis=0)
    size = jnp.maximum(jax.lax.stop_gradient(sums), 1e-300)  # Keeps second derivatives in range.
    undone = jnp.sum(_rows(jnp.log(scales), spans.words) * (spans.before > 0), axis=0)
    return jnp.log(sums / size) + jnp.log(size) + undone - jnp.log(scales.min())


def _rows(table: Array, rows: Array) -> Array:
    return table.at[rows].get(mode="promise_in_bounds", wrap_negative_indices=False)
