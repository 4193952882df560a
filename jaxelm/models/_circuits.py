"""Sums of products that are laid out once, and then computed for many points side by side.

A circuit's values are the rows of one table, whose columns are the points of a batch. A step
fetches pairs of rows, multiplies them, and writes a block of sums. So the arithmetic runs over
contiguous memory, and the code is the same few loops however large the circuit is.

Its gradient is a second circuit, which is laid out in the same way. Autodiff would scatter into
the table instead, which XLA does one row at a time.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.custom_batching import custom_vmap
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

ZERO, ONE, INPUTS = range(3)
"""The nodes of two constants, and that of the first input."""
_WIDTHS, _LONE_WIDTH = (1, 2, 4, 8), 4
"""The terms of a sum are padded to one of these numbers. A circuit that is too small to fill
steps of each has a lone width."""
_STEP = (128, 256)
"""Limits on the products in a step: enough to pay for its call, and few enough for the cache."""
_STEPS_PER_LAYER = 4
"""Within those limits. The last step of a layer is partly padding."""
_CHANGE = np.array([[False], [True]])
"""Which of a row's two parts is its change along a direction. Both are then fetched at once."""


class Layer(NamedTuple):
    """Products of two nodes of earlier layers, and the new node to which each is added."""

    sums: np.ndarray
    left: np.ndarray
    right: np.ndarray


class _Pass(NamedTuple):
    """The steps that append some layers to the table."""

    factors: tuple[Any, ...]
    """For each width of sum, the rows to multiply: [step, sum, term, 2]."""
    bounds: Any
    """Each round takes some steps of each width in turn. They begin here: [round + 1, width]."""
    results: Any
    """The rows that are wanted."""


class Circuit(NamedTuple):
    """The layout of some outputs, and of their gradient."""

    forward: _Pass
    backward: Any
    """A `_Pass` too, or None if only the outputs are wanted."""


def lay_out_circuit(
    layers: Sequence[Layer], inputs: int, outputs: np.ndarray, *, gradient: bool
) -> Circuit:
    """The circuit for the nodes `outputs`. Nodes are numbered layer by layer, after the inputs."""
    count = int(layers[-1].sums.max()) + 1
    given = INPUTS + inputs
    rows = np.full(2 * count, ZERO, np.int32)  # The derivative by node k is node count + k.
    rows[:given] = np.arange(given)
    forward, top = _lay_out_pass(layers, rows, given, outputs)
    if not gradient:
        return Circuit(forward, None)
    rows[count + outputs] = top + np.arange(len(outputs))
    slopes = count + np.arange(INPUTS, given)
    backward = _lay_out_pass(_reversed(layers, count), rows, top + len(outputs), slopes)[0]
    return Circuit(forward, backward)


def _reversed(layers: Sequence[Layer], count: int) -> list[Layer]:
    """The chain rule: layers of the derivatives by each layer but the last, and by the inputs."""
    firsts = np.array([INPUTS, *(layer.sums.min() for layer in layers)], np.int32)
    terms: list[list[np.ndarray]] = [[] for _ in layers]
    for sums, left, right in layers:
        for own, other in ((left, right), (right, left)):
            found = np.stack([count + own, count + sums, other])[:, np.argsort(own, kind="stable")]
            parts = np.split(found, np.searchsorted(found[0], count + firsts), axis=1)
            for collected, part in zip(terms, parts[1:-1], strict=True):
                collected.append(part)
    return [Layer(*np.hstack(parts)) for parts in reversed(terms)]


def _lay_out_pass(
    layers: Sequence[Layer], rows: np.ndarray, top: int, wanted: np.ndarray
) -> tuple[_Pass, int]:
    """Give the layers' nodes their `rows`, from `top` on. Also returns the first free row."""
    usual = sum(len(layer.sums) for layer in layers) / (_STEPS_PER_LAYER * len(layers))
    size = 2 ** round(math.log2(np.clip(usual, *_STEP)))
    widths = _WIDTHS if usual > min(_STEP) else (_LONE_WIDTH,)
    batches: list[np.ndarray] = []
    for layer in layers:
        order = np.argsort(layer.sums, kind="stable")
        sums = layer.sums[order]
        pairs = rows[[layer.left[order], layer.right[order]]]
        while len(sums):
            # A long sum is made in pieces, which the next turn adds up.
            place = (np.arange(len(sums)) - np.searchsorted(sums, sums)) % widths[-1]
            piece = np.cumsum(place == 0) - 1
            kind = np.searchsorted(widths, np.bincount(piece))
            new = np.empty(len(kind), np.int32)
            for k in np.unique(kind):
                ours = kind == k
                terms = ours[piece]
                rank = np.cumsum(ours) - 1
                batches.append(
                    _steps(pairs[:, terms], place[terms], rank[piece[terms]], widths[k], size)
                )
                new[ours] = top + rank[ours]
                top += _height(batches[-1])
            sums = sums[place == 0]
            rows[sums] = new
            split = np.searchsorted(sums, sums, "right") - np.searchsorted(sums, sums) > 1
            sums = sums[split]
            pairs = np.stack([new[split], np.full(len(sums), ONE)])
    return _Pass(*_in_rounds(batches), rows[wanted].astype(np.int32)), top


def _steps(
    pairs: np.ndarray, place: np.ndarray, rank: np.ndarray, width: int, size: int
) -> np.ndarray:
    """Steps of `size` products. Each pair of rows is term `place` of the sum number `rank`."""
    step, column = np.divmod(rank, size // width)
    factors = np.full((step[-1] + 1, size // width, width, 2), ZERO, np.int32)
    factors[step, column, place] = pairs.T
    return factors


def _height(factors: Any) -> int:
    """The rows that some steps write."""
    return int(factors.shape[0] * factors.shape[1])


def _in_rounds(batches: list[np.ndarray]) -> tuple[tuple[np.ndarray, ...], np.ndarray]:
    """Batches of steps by width, and the bounds of rounds that take them in their order."""
    widths, kinds = np.unique([batch.shape[2] for batch in batches], return_inverse=True)
    rounds = np.cumsum(np.diff(kinds, prepend=len(widths)) < 0)
    counts = np.zeros((rounds[-1] + 1, len(widths)), np.int32)
    np.add.at(counts, (rounds, kinds), [len(batch) for batch in batches])
    factors = (np.concatenate([b for b in batches if b.shape[2] == width]) for width in widths)
    return tuple(factors), counts.cumsum(axis=0, dtype=np.int32)


def _run(steps: _Pass, table: Array, top: int) -> Array:
    """The table with a pass's rows written from `top` on."""

    def step(factors: Array, k: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        table, top = carry
        pairs = _rows(table, _entry(factors, k))
        sums = jnp.sum(_times(pairs[:, :, 0], pairs[:, :, 1]), axis=1)
        table = jax.lax.dynamic_update_slice_in_dim(
            table, sums, top, 0, allow_negative_indices=False
        )
        return table, top + len(sums)

    def unfinished(state: tuple[Array, Any]) -> Array:
        return state[0] + 1 < len(steps.bounds)

    def one_round(state: tuple[Array, Any]) -> tuple[Array, Any]:
        k, carry = state
        firsts = _entry(steps.bounds, k)
        lasts = _entry(steps.bounds, k + 1)
        for factors, first, last in zip(steps.factors, firsts, lasts, strict=True):
            carry = jax.lax.fori_loop(first, last, partial(step, factors), carry)
        return k + 1, carry

    # The engine counts the body of such a loop once, and the whole table for each width. That is
    # about the true cost, whereas a scan would be counted in full for every round.
    start = (jnp.int32(0), (table, jnp.int32(top)))
    _, (table, _) = jax.lax.while_loop(unfinished, one_round, start)
    return table


def _times(a: Array, b: Array) -> Array:
    """The product of values, or of values with their changes: [..., part, lane]."""
    product = a[..., :1, :] * b
    if a.shape[-2] == 1:
        return product
    return product + jnp.where(_CHANGE, a * b[..., :1, :], 0)


def _entry(array: Array, k: Array) -> Array:
    return jax.lax.dynamic_index_in_dim(array, k, keepdims=False, allow_negative_indices=False)


def _rows(table: Array, rows: Array) -> Array:
    return table.at[rows].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _table(inputs: Array, free: int) -> Array:
    """The constants and the inputs, with so many rows to spare: [row, part, lane]."""
    constants = np.zeros((INPUTS, *inputs.shape[1:]), inputs.dtype)
    constants[ONE, 0] = 1
    given = jnp.concatenate([constants, inputs])
    # The spare rows may hold anything. Were it a constant, XLA would pad, which is far slower.
    table = jnp.broadcast_to(inputs[0], (len(given) + free, *inputs.shape[1:]))
    return jax.lax.dynamic_update_slice_in_dim(table, given, 0, 0)


def _outputs(forward: _Pass, inputs: Array) -> Array:
    """For a column of inputs in each lane."""
    table = _table(inputs[:, None], sum(map(_height, forward.factors)))
    return _rows(_run(forward, table, INPUTS + len(inputs)), forward.results)[:, 0]


def _derivative(circuit: Circuit, both: Array, *directions: Array) -> Array:
    """The gradient of `sum_of_logs` by its inputs and then its weights, for a column of those in
    each lane; and differentiated along each direction in turn."""
    if len(directions) > 1:
        lower = partial(_derivative, circuit)
        return jax.jvp(lambda both: lower(both, *directions[1:]), (both,), directions[:1])[1]
    forward, backward = circuit
    inputs, weights = jnp.split(jnp.stack([both, *directions], axis=1), [len(backward.results)])
    heights = [sum(map(_height, steps.factors)) for steps in circuit]
    top = INPUTS + len(inputs)
    table = _run(forward, _table(inputs, sum(heights) + len(weights)), top)
    seeds, logs = _seeds(_rows(table, forward.results), weights)
    top += heights[0]
    table = jax.lax.dynamic_update_slice_in_dim(table, seeds, top, 0)
    table = _run(backward, table, top + len(weights))
    return jnp.concatenate([_rows(table, backward.results), logs])[:, -1]


def _seeds(values: Array, weights: Array) -> tuple[Array, Array]:
    """The derivatives of `sum_of_logs` by the outputs, and by their weights: [row, part, lane]."""
    value = values[:, :1]
    weight = weights[:, :1]
    value = jnp.where((value == 0) & (weight == 0), 1, value)
    seeds = weight / value
    logs = jnp.log(value)
    if values.shape[1] == 1:
        return seeds, logs
    growth = values / value  # The square of a value may be out of range.
    changes = (weights - weight * growth) / value
    return jnp.where(_CHANGE, changes, seeds), jnp.where(_CHANGE, growth, logs)


def _in_lanes(function: Callable[..., Array], layout: Any, *arrays: Array) -> Array:
    """A function of columns, on arrays whose further axes are all lanes."""
    lanes = arrays[0].shape[1:]
    columns = [array.reshape(len(array), math.prod(lanes)) for array in arrays]
    result = function(layout, *columns)
    return result.reshape(len(result), *lanes)


@custom_vmap
def _batched_outputs(forward: _Pass, inputs: Array) -> Array:
    return _in_lanes(_outputs, forward, inputs)


@_batched_outputs.def_vmap
def _move_lanes_last(size: int, batched: Any, forward: _Pass, inputs: Array) -> tuple[Array, bool]:
    if any(jax.tree.leaves(batched[0])):
        axes = jax.tree.map(lambda yes: 0 if yes else None, tuple(batched))
        return jax.vmap(partial(_in_lanes, _outputs), axes)(forward, inputs), True
    return jnp.moveaxis(_batched_outputs(forward, jnp.moveaxis(inputs, 0, -1)), -1, 0), True


def outputs(circuit: Circuit, inputs: Array) -> Array:
    """The values of the outputs. For derivatives, use `sum_of_logs`."""
    return _batched_outputs(circuit.forward, inputs)


def sum_of_logs(circuit: Circuit, inputs: Array, weights: Array) -> Array:
    """The weighted sum of the outputs' logarithms. A weight of 0 cancels even that of 0."""
    return _sum_of_logs(circuit, jnp.concatenate([inputs, weights]))


@jax.custom_jvp
def _sum_of_logs(circuit: Circuit, both: Array) -> Array:
    inputs, weights = jnp.split(both, [len(circuit.backward.results)])
    return jnp.sum(weights * jnp.log(jnp.where(weights == 0, 1, outputs(circuit, inputs))))


@_sum_of_logs.defjvp
def _sum_of_logs_jvp(
    primals: tuple[Circuit, Array], tangents: tuple[Any, Array]
) -> tuple[Array, Array]:
    circuit, both = primals
    leaves, structure = jax.tree.flatten(circuit)
    gradient = _DERIVATIVE.bind(*leaves, both, structure=structure)
    inputs = len(circuit.backward.results)
    return jnp.sum(both[inputs:] * gradient[inputs:]), jnp.sum(gradient * tangents[1])


# `custom_vmap` would keep the lanes last here too, but what it returns cannot be linearised.
_DERIVATIVE = Primitive("circuit_derivative")
"""`_derivative`, of a circuit's leaves, a point and any number of directions."""


def _plain(*arguments: Array, structure: Any) -> Array:
    count = structure.num_leaves
    return _in_lanes(_derivative, structure.unflatten(arguments[:count]), *arguments[count:])


def _batch(arguments: Sequence[Array], axes: Sequence[Any], *, structure: Any) -> tuple[Array, int]:
    count = structure.num_leaves
    if any(axis is not None for axis in axes[:count]):
        return jax.vmap(partial(_plain, structure=structure), tuple(axes))(*arguments), 0
    arrays = [
        array[..., None] if axis is None else jnp.moveaxis(array, axis, -1)
        for array, axis in zip(arguments[count:], axes[count:], strict=True)
    ]
    arrays = jnp.broadcast_arrays(*arrays)
    return _DERIVATIVE.bind(*arguments[:count], *arrays, structure=structure), arrays[0].ndim - 1


def _jvp(arguments: Sequence[Array], tangents: Sequence[Any], *, structure: Any) -> tuple[Any, Any]:
    bind = partial(_DERIVATIVE.bind, structure=structure)
    point = structure.num_leaves
    changes = [
        bind(*arguments, tangent)
        if k == point
        else bind(*arguments[:k], *arguments[k + 1 :], tangent)
        for k, tangent in enumerate(tangents)
        if k >= point and not isinstance(tangent, ad.Zero)
    ]
    result = bind(*arguments)
    return result, sum(changes[1:], changes[0]) if changes else jnp.zeros_like(result)


def _transpose(cotangent: Any, *arguments: Any, structure: Any) -> list[Array | None]:
    """Derivatives are symmetric, so the cotangent takes the place of the direction."""
    known = [argument for argument in arguments if not ad.is_undefined_primal(argument)]
    result = _DERIVATIVE.bind(*known, ad.instantiate_zeros(cotangent), structure=structure)
    return [result if ad.is_undefined_primal(argument) else None for argument in arguments]


_DERIVATIVE.def_impl(jax.jit(_plain, static_argnames="structure"))
_DERIVATIVE.def_abstract_eval(lambda *arguments, structure: arguments[-1])
mlir.register_lowering(_DERIVATIVE, mlir.lower_fun(_plain, multiple_results=False))
batching.primitive_batchers[_DERIVATIVE] = _batch
ad.primitive_jvps[_DERIVATIVE] = _jvp
ad.primitive_transposes[_DERIVATIVE] = _transpose
