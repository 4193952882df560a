"""What a cluster's energy does not depend on: place, orientation, handedness, and which of two like
atoms is which. `kinds` numbers each atom's species, and `sigma` is the unit of length."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxelm.spaces.linalg import svd

_FRAMES = 16
_UNLIKE = 1e6
"""The cost of laying an atom on one of another species."""


def invariants(kinds: np.ndarray, sigma: float, x: Array) -> Array:
    """For each atom, its distance from the centre and its softly counted neighbours of each
    species; sorted within the species."""
    x = x / sigma
    squares = jnp.sum((x[:, None] - x) ** 2, axis=-1)
    centre = jnp.sqrt(0.1 + jnp.sum((x - x.mean(axis=0)) ** 2, axis=1))
    species = [np.flatnonzero(kinds == kind) for kind in np.unique(kinds)]
    counts = [
        jnp.sum(1 / (1 + (squares[:, atoms] / reach**2) ** 2), axis=1)
        for atoms in species
        for reach in (1.4, 2.2)
    ]
    table = jnp.stack([centre, *counts])
    return jnp.hstack([jnp.sort(table[:, atoms], axis=1) for atoms in species]) * sigma / 2


def zero_modes(x: Array) -> Array:
    """Three translations and three rotations, of like size in any unit of length."""
    arms = x - x.mean(axis=0)
    return jnp.concatenate([np.eye(3)[:, None] * arms.std() + 0 * x, rotations(arms)])


def rotations(x: Array) -> Array:
    """About the origin."""
    return jnp.cross(np.eye(3)[:, None], x)


def align(kinds: np.ndarray, sigma: float, x: Array, reference: Array) -> Array:
    """`turn` about the centres."""
    middle = reference.mean(axis=0)
    return turn(kinds, sigma, x - x.mean(axis=0), reference - middle) + middle


def turn(kinds: np.ndarray, sigma: float, x: Array, reference: Array) -> Array:
    """Try laying pairs of atoms on two of the reference's, then refine the best by Kabsch's method.

    It is exact for clusters that nearly match. For others it is a good image, not always the best.
    """
    count = len(x)
    unlike = jnp.asarray(_UNLIKE * (kinds[:, None] != kinds))
    x, goal = x / sigma, reference / sigma
    first = jnp.argmax(jnp.sum(goal**2, axis=1))
    second = jnp.argmax(jnp.sum(jnp.cross(goal[first], goal) ** 2, axis=1))
    a, b = goal[first], goal[second]
    norms, apart = jnp.linalg.norm(x, axis=1), jnp.linalg.norm(x[:, None] - x, axis=-1)
    misfit = (norms[:, None] - jnp.linalg.norm(a)) ** 2 + (norms - jnp.linalg.norm(b)) ** 2
    misfit += (apart - jnp.linalg.norm(a - b)) ** 2 + unlike[first, :, None] + unlike[second]
    pairs = jax.lax.top_k(-misfit.ravel(), min(_FRAMES, count**2))[1]
    frames = jax.vmap(_frame)(x[pairs // count], x[pairs % count])
    frames = jnp.concatenate([frames, frames * np.array([1, 1, -1])[:, None]])
    images = jnp.concatenate([x[None], x @ frames.mT @ _frame(a, b)])
    gaps = jnp.sum((images[:, :, None] - goal) ** 2, axis=-1) + unlike
    image = images[jnp.argmin(gaps.min(axis=1).sum(axis=1) + gaps.min(axis=2).sum(axis=1))]

    def refine(_: int, image: Array) -> Array:
        image = image[_matching(jnp.sum((goal[:, None] - image) ** 2, axis=-1) + unlike)]
        left, _values, right = svd(image.T @ goal)
        return image @ left @ right

    return sigma * jax.lax.fori_loop(0, 2, refine, image)


def _frame(a: Array, b: Array) -> Array:
    """Orthonormal rows: along `a`, towards `b`, and across. The nudges serve straight lines."""
    first = a + 1e-9 * np.array([0.6, 0.64, 0.48])
    first /= jnp.linalg.norm(first)
    third = jnp.cross(first, b + 1e-7 * np.array([0.8, -0.36, 0.48]))
    third /= jnp.linalg.norm(third)
    return jnp.stack([first, jnp.cross(third, first), third])


def _matching(cost: Array) -> Array:
    """For each row a column, taking the cheapest pair that is left each time."""
    places = np.arange(len(cost))

    def pair(_: int, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        cost, order = carry
        row, column = jnp.divmod(jnp.argmin(cost), len(cost))
        used = (places == row)[:, None] | (places == column)
        return jnp.where(used, jnp.inf, cost), jnp.where(places == row, column, order)

    return jax.lax.fori_loop(0, len(cost), pair, (cost, jnp.asarray(places)))[1]
