"""ReLU networks on scikit-learn's digits, and two usual paths between a pair of them."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
from scipy.optimize import linear_sum_assignment
from sklearn.datasets import load_digits

HIDDEN = 64
"""That makes 4,810 weights."""
DECAY = 1e-4


def digits():
    images, labels = load_digits(return_X_y=True)
    return images / 16, labels


def _loss(logits, labels, model):
    arrays = [leaf for leaf in jax.tree.leaves(model) if hasattr(leaf, "dtype")]
    penalty = DECAY / 2 * sum(jnp.sum(array**2) for array in arrays)
    return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean() + penalty


def with_equinox(seed):
    """A new model, its loss, and the axis of the hidden units in each of its arrays."""
    import equinox

    def loss(model, data):
        return _loss(jax.vmap(model)(data[0]), data[1], model)

    return equinox.nn.MLP(64, 10, HIDDEN, 1, key=jax.random.key(seed)), loss, (0, 0, 1, None)


def with_flax(seed):
    from flax import nnx

    class Network(nnx.Module):
        def __init__(self, rngs):
            self.hidden = nnx.Linear(64, HIDDEN, rngs=rngs)
            self.output = nnx.Linear(HIDDEN, 10, rngs=rngs)

        def __call__(self, x):
            return self.output(nnx.relu(self.hidden(x)))

    def loss(model, data):
        return _loss(model(data[0]), data[1], model)

    return Network(nnx.Rngs(seed)), loss, (0, 1, None, 0)


def arrays_of(model):
    """Its arrays, and a function that puts others in their place."""
    leaves, structure = jax.tree.flatten(model)

    def rebuild(arrays):
        new = iter(arrays)
        filled = [next(new) if hasattr(leaf, "dtype") else leaf for leaf in leaves]
        return jax.tree.unflatten(structure, filled)

    return [jnp.asarray(leaf) for leaf in leaves if hasattr(leaf, "dtype")], rebuild


def _adam(loss, start, steps, seed=0):
    optimizer = optax.adam(optax.cosine_decay_schedule(0.01, steps))

    def step(carry, key):
        arrays, state = carry
        update, state = optimizer.update(jax.grad(loss)(arrays, key), state)
        return (optax.apply_updates(arrays, update), state), None

    keys = jax.random.split(jax.random.key(seed), steps)
    return jax.lax.scan(step, (start, optimizer.init(start)), keys)[0][0]


def trained(model, loss, data, steps=2000):
    start, rebuild = arrays_of(model)
    return rebuild(_adam(lambda arrays, _: loss(rebuild(arrays), data), start, steps))


def _top(curve, rebuild, loss, data):
    return float(
        jax.lax.map(lambda t: loss(rebuild(curve(t)), data), jnp.linspace(0, 1, 201)).max()
    )


def straight_line(a, b, loss, data, axes=None):
    """Its top. With `axes`, the hidden units are first matched by their weights (Ainsworth and
    others, 2023)."""
    (ours, rebuild), theirs = arrays_of(a), arrays_of(b)[0]
    if axes is not None:
        units = [
            np.hstack(
                [
                    np.moveaxis(array, axis, 0).reshape(HIDDEN, -1)
                    for array, axis in zip(arrays, axes, strict=True)
                    if axis is not None
                ]
            )
            for arrays in (ours, theirs)
        ]
        order = linear_sum_assignment(units[0] @ units[1].T, maximize=True)[1]
        theirs = [
            array if axis is None else jnp.take(array, order, axis)
            for array, axis in zip(theirs, axes, strict=True)
        ]

    def curve(t):
        return jax.tree.map(lambda p, q: (1 - t) * p + t * q, ours, theirs)

    return _top(curve, rebuild, loss, data)


def bezier(a, b, loss, data, steps=6000):
    """The top of a quadratic curve whose bend is trained (Garipov and others, 2018)."""
    (ours, rebuild), theirs = arrays_of(a), arrays_of(b)[0]

    def curve(bend, t):
        return jax.tree.map(
            lambda p, m, q: (1 - t) ** 2 * p + 2 * t * (1 - t) * m + t**2 * q, ours, bend, theirs
        )

    def somewhere(bend, key):
        return loss(rebuild(curve(bend, jax.random.uniform(key))), data)

    bend = _adam(somewhere, jax.tree.map(lambda p, q: (p + q) / 2, ours, theirs), steps)
    return _top(lambda t: curve(bend, t), rebuild, loss, data)
