"""Eisner's inside algorithm for a whole corpus at once, as a circuit.

A span's inside weights depend only on its tags, so each distinct run of tags is computed once,
whichever sentences it occurs in. A run has four weights: complete with the head at its left or
right end, and the same with an arc that joins the two ends.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxelm.models._circuits import (
    INPUTS,
    ONE,
    ZERO,
    Circuit,
    Layer,
    lay_out_circuit,
    outputs,
    sum_of_logs,
)

_MOST_GAIN = 10
"""In decades: the largest weight of an arc, once scaled."""
_TREES_PER_WORD = 0.85
"""In decades: each further word multiplies the number of trees by less than 27/4."""
_USED_RANGE = 0.97
"""The share of the floating-point exponents that a sentence's sum may reach."""


class Spans(NamedTuple):
    """The layout of a corpus's chart."""

    circuit: Circuit
    """Its inputs are the weights of roots and then of arcs, and its outputs the sentences' sums."""
    tag_counts: Any
    """[sentence, tag]."""
    longest: Any
    """The most words in a sentence."""


class _Layers:
    """A circuit under construction."""

    def __init__(self, inputs: int) -> None:
        self.layers: list[Layer] = []
        self._count = INPUTS + inputs

    def add(self, left: Any, right: Any) -> np.ndarray:
        """New nodes, each a sum of products over the first axis. ZERO marks no product."""
        left, right = np.broadcast_arrays(left, right)
        nodes = self._count + np.arange(left[0].size).reshape(left.shape[1:])
        real = left != ZERO
        parts = (np.broadcast_to(nodes, left.shape), left, right)
        self.layers.append(Layer(*(part[real].astype(np.int32) for part in parts)))
        self._count += nodes.size
        return nodes


def lay_out(sentences: list[tuple[int, ...]], tags: int, *, outside: bool = True) -> Spans:
    """The chart for some distinct sentences. `log_sums` needs no `outside` pass."""
    words = np.concatenate(sentences)
    lengths = np.array([len(sentence) for sentence in sentences])
    owner = np.repeat(np.arange(len(sentences)), lengths)
    starts = np.cumsum(lengths) - lengths
    before = np.arange(len(words)) - starts[owner]
    remaining = lengths[owner] - before
    inputs = tags + 2 * tags**2
    roots = INPUTS + np.arange(tags)
    arcs = INPUTS + np.arange(tags, inputs).reshape(tags, 2, tags)
    circuit = _Layers(inputs)

    # The nodes of each run, by its length and the place in the corpus at which it begins.
    first, last, rightward, leftward = np.full((4, lengths.max() + 1, len(words)), ONE, np.int32)
    names = words.copy()  # Equal runs of the current length have the same.
    for n in range(2, lengths.max() + 1):
        places = np.flatnonzero(remaining >= n)
        longer = names[places] * tags + words[places + n - 1]
        _, distinct, names[places] = np.unique(longer, return_index=True, return_inverse=True)
        at = places[distinct]
        m = np.arange(1, n)[:, None]
        a, b = words[[at, at + n - 1]]
        apart = circuit.add(first[m, at], last[n - m, at + m])
        joined = circuit.add([[arcs[a, 1, b], arcs[b, 0, a]]], apart)
        rightward[n, places], leftward[n, places] = joined[:, names[places]]
        # Here the two parts share a word.
        left = np.stack([rightward[m + 1, at], last[m, at]], axis=1)
        right = np.stack([first[n - m, at + m], leftward[n - m + 1, at + m - 1]], axis=1)
        first[n, places], last[n, places] = circuit.add(left, right)[:, names[places]]

    halves = np.full((2, lengths.max(), len(sentences)), ZERO)
    halves[0, before, owner] = circuit.add([roots[words]], last[before + 1, starts[owner]])
    halves[1, before, owner] = first[remaining, np.arange(len(words))]
    sums = circuit.add(*halves)
    tag_counts = np.zeros((len(sentences), tags), np.int32)
    np.add.at(tag_counts, (owner, words), 1)
    laid_out = lay_out_circuit(circuit.layers, inputs, sums, gradient=outside)
    return Spans(laid_out, tag_counts, np.array(lengths.max()))


def log_sums(spans: Spans, root: Array, arcs: Array) -> Array:
    """For each sentence, the log of the sum over its projective trees of the product of weights.

    `root[tag]` weighs the root, and `arcs[head, side, dependent]` an arc.
    """
    inputs, logs = _scaled(spans, root, arcs)
    return jnp.log(outputs(spans.circuit, inputs)) + spans.tag_counts @ logs - logs.min()


def log_product(spans: Spans, root: Array, arcs: Array, counts: Array) -> Array:
    """`counts @ log_sums(spans, root, arcs)`, with derivatives by the outside algorithm."""
    inputs, logs = _scaled(spans, root, arcs)
    undone = jnp.sum((counts @ spans.tag_counts) * logs) - counts.sum() * logs.min()
    return sum_of_logs(spans.circuit, inputs, counts) + undone


def _scaled(spans: Spans, root: Array, arcs: Array) -> tuple[Array, Array]:
    """The circuit's inputs, and the log of the scale of each tag.

    Every word is the root or one arc's dependent, so each tag's weights can be scaled at will.
    The largest goes as high as is safe. In float64 an n-word sentence then underflows only if its
    arcs fall short of that by 10^(550/n) on average.
    """
    decades = _USED_RANGE * float(np.log10(jnp.finfo(arcs.dtype).max))
    scales = jnp.maximum(jax.lax.stop_gradient(arcs).max(axis=(0, 1)), 10 ** (-decades / 3))
    scales /= 10 ** jnp.minimum(_MOST_GAIN, decades / spans.longest - _TREES_PER_WORD)
    inputs = jnp.concatenate([root * scales.min() / scales, (arcs / scales).ravel()])
    return inputs, jnp.log(scales)
