"""The training loss of a small multilayer perceptron."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from jaxelm.arguments import batch_shape
from jaxelm.models._checks import numbers, refuse
from jaxelm.models._relabel import best_order
from jaxelm.problem import Problem
from jaxelm.spaces import Box, Product

Layers = list[dict[str, Any]]
Data = dict[str, Any]
Activation = Callable[[Array], Array]

_ACTIVATIONS: dict[str, Activation] = {
    name: getattr(jax.nn, name) for name in ("tanh", "relu", "sigmoid", "softplus", "gelu", "silu")
}


def neural_network(
    inputs: ArrayLike,
    targets: ArrayLike,
    hidden: int | Sequence[int] = 4,
    *,
    weight_decay: float = 0.1,
    loss: str = "squared",
    activation: str | Activation = "tanh",
) -> Problem:
    """The loss of a multilayer perceptron, summed over rows, plus `weight_decay / 2 * |w|^2`.

    A point is a list with `{"weights", "biases"}` for each layer; `weights` is [input, output].
    Renumbering the units of any hidden layer gives the same minimum. With an odd activation, such
    as tanh, so does flipping the signs into and out of a unit. The space holds every network
    that has less energy than all zeros.

    Args:
        inputs: one row per example; a vector is one column.
        targets: for "squared", a number or a row per example; else classes, numbered from 0.
        hidden: the units in the hidden layer, or in each of several.
        weight_decay: on weights and biases alike. It must be positive, or minima run off.
        loss: "squared", which is half the squared error, or "cross-entropy".
        activation: "tanh", "relu", "sigmoid", "softplus", "gelu", "silu", or a JAX function that
            acts on each entry. The minima of a ReLU network lie on kinks, and may stay unverified.
    """
    x, y = (
        _columns(numbers(a, name), name) for a, name in ((inputs, "inputs"), (targets, "targets"))
    )
    if len(x) != len(y):
        raise ValueError(f"inputs has {len(x)} rows and targets has {len(y)}. Give one for each.")
    if not 0 < weight_decay < np.inf:
        raise ValueError(f"weight_decay must be positive and finite, got {weight_decay}.")
    if loss not in _ENERGIES:
        raise ValueError(f"loss must be one of {list(_ENERGIES)}, got {loss!r}.")
    activate = _activation(activation)
    at_zero = np.sum(y**2) / 2
    if loss == "cross-entropy":
        wrong = (y != y.round()) | (y < 0) | (y >= max(len(y), 2)) | (y.shape[1] > 1)
        refuse(wrong, y, "targets", "must be one class a row", "Number the classes from 0.")
        y = np.eye(max(int(y.max()) + 1, 2))[y[:, 0].astype(int)]
        at_zero = len(y) * np.log(y.shape[1])
    units = batch_shape(tuple(hidden) if isinstance(hidden, Sequence) else hidden)
    shapes = list(itertools.pairwise((x.shape[1], *units, y.shape[1])))
    bound = np.sqrt(2 * at_zero / weight_decay) or 1.0
    layers = [
        {"weights": Box(np.full(shape, -bound), bound), "biases": Box([-bound] * shape[1], bound)}
        for shape in shapes
    ]
    data = {
        "inputs": x,
        "targets": y,
        "weight_decay": float(weight_decay),
        "blanks": [np.zeros(shape, bool) for shape in shapes],
        "bound": bound,
    }
    energy = functools.update_wrapper(functools.partial(_ENERGIES[loss], activate), _ENERGIES[loss])
    symmetry = functools.partial(_align, _is_odd(activate))
    return Problem(energy, Product(layers), data, symmetry=symmetry, starts=_start)


def network_outputs(
    points: Layers, inputs: ArrayLike, *, activation: str | Activation = "tanh"
) -> np.ndarray:
    """What a batch of networks make of some inputs: [network, row, output]; logits for classes.

    Give the `activation` that the problem was made with.
    """
    x = _columns(numbers(inputs, "inputs"), "inputs")
    if x.shape[1] != (wanted := np.shape(points[0]["weights"])[-2]):
        raise ValueError(f"The networks take {wanted} columns, but inputs has {x.shape[1]}.")
    with jax.enable_x64(True):
        return np.asarray(_forward(_activation(activation), points, x))


def _activation(given: str | Activation) -> Activation:
    if callable(given):
        return given
    if given not in _ACTIVATIONS:
        raise ValueError(
            f"activation must be a function or one of {list(_ACTIVATIONS)}, got {given!r}."
        )
    return _ACTIVATIONS[given]


def _is_odd(activate: Activation) -> bool:
    x = np.geomspace(1e-3, 1e3, 25)
    with jax.enable_x64(True):
        return bool(np.allclose(activate(jnp.asarray(-x)), -activate(jnp.asarray(x)), 1e-12, 0))


def _columns(array: np.ndarray, name: str) -> np.ndarray:
    if array.ndim not in (1, 2) or not array.size:
        raise ValueError(f"{name} must have one row per example, got shape {array.shape}.")
    return array.reshape(len(array), -1)


def _forward(activate: Activation, layers: Layers, x: Any) -> Any:
    x = x.T  # With rows last, the long axis is the one that is vectorised.
    for k, layer in enumerate(layers):
        x = layer["weights"].mT @ (activate(x) if k else x) + layer["biases"][..., None]
    return x.mT


def _decay(layers: Layers, data: Data) -> Array:
    return data["weight_decay"] / 2 * sum(jnp.sum(leaf**2) for leaf in jax.tree.leaves(layers))


def _squared(activate: Activation, layers: Layers, data: Data) -> Array:
    errors = _forward(activate, layers, data["inputs"]) - data["targets"]
    return jnp.sum(errors**2) / 2 + _decay(layers, data)


def _cross_entropy(activate: Activation, layers: Layers, data: Data) -> Array:
    logs = jax.nn.log_softmax(_forward(activate, layers, data["inputs"]).T, axis=0)
    return _decay(layers, data) - jnp.sum(data["targets"].T * logs)


_ENERGIES = {"squared": _squared, "cross-entropy": _cross_entropy}


def _align(odd: bool, layers: Layers, reference: Layers, data: Data) -> Layers:
    """Match units layer by layer. What leaves a unit counts only where nothing after it moves."""
    layers = list(layers)
    for k in range(len(layers) - 1):
        ours, theirs = (
            jnp.vstack([n[k]["weights"], n[k]["biases"], *[n[-1]["weights"].T] * (k == len(n) - 2)])
            for n in (layers, reference)
        )
        overlaps = theirs.T @ ours
        order = best_order(-jnp.abs(overlaps) if odd else -overlaps)
        signs = jnp.where(odd & (overlaps[np.arange(len(order)), order] < 0), -1.0, 1.0)
        layers[k] = {name: part[..., order] * signs for name, part in layers[k].items()}
        layers[k + 1] = layers[k + 1] | {
            "weights": layers[k + 1]["weights"][order] * signs[:, None]
        }
    return layers


def _start(key: Array, data: Data) -> Layers:
    """Normal weights, from a third of the usual scale to three times it."""
    keys, layers = jax.random.split(key, len(data["blanks"]) + 1), []
    scale = 3 ** jax.random.uniform(keys[-1], minval=-1.0)
    for own, blank in zip(keys, data["blanks"], strict=False):
        both = jax.random.normal(own, (len(blank) + 1, blank.shape[1])) * scale / len(blank) ** 0.5
        both = jnp.clip(both, -data["bound"], data["bound"])
        layers.append({"weights": both[:-1], "biases": both[-1]})
    return layers
