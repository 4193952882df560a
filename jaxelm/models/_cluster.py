"""Lennard-Jones clusters."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxelm.arguments import whole_number
from jaxelm.problem import Problem
from jaxelm.spaces import Ball
from jaxelm.spaces.linalg import svd

Data = dict[str, Any]

_BOND = 2 ** (1 / 6)
_FRAMES, _TRIES, _SITES = 16, 12, 48
_SHARPNESS = 24
"""How closely a trial site keeps to the length of a bond from its host atom."""


def lennard_jones(atoms: int) -> Problem:
    """The sum over pairs of atoms of `4 epsilon ((sigma / r)^12 - (sigma / r)^6)`.

    A point has a row of three coordinates for each atom, and `data` holds `epsilon` and `sigma`,
    both 1. Clusters that differ by a translation, rotation, reflection or renumbering are one
    minimum. Atoms stay within `1.25 atoms^(1/3)` of the origin, which leaves room for long
    clusters, but none for an atom to escape the others' pull.
    """
    atoms = whole_number(atoms, "atoms", 2)
    radius = 1.25 * atoms ** (1 / 3)
    return Problem(
        _energy,
        Ball(np.zeros((atoms, 3)), radius),
        {"epsilon": 1.0, "sigma": 1.0, "numbers": np.arange(atoms)},
        symmetry=_align,
        invariants=_invariants,
        zero_modes=_zero_modes,
        proposals=[_relocate],
        starts=_grow,
    )


def _squares(x: Array) -> Array:
    """Squared distances of all pairs. As a matrix product, a batch of them is fast."""
    first, second = np.triu_indices(len(x), 1)
    eye = np.eye(len(x))
    return jnp.sum((x.T @ (eye[first] - eye[second]).T) ** 2, axis=0)


def _energy(x: Array, data: Data) -> Array:
    sixth = (data["sigma"] ** 2 / _squares(x)) ** 3
    return 4 * data["epsilon"] * jnp.sum(sixth * (sixth - 1))


def _invariants(x: Array, data: Data) -> Array:
    """For each atom, its distance from the centre and its softly counted neighbours; sorted."""
    squares = jnp.sum((x[:, None] - x) ** 2, axis=-1)
    centre = jnp.sqrt(0.1 + jnp.sum((x - x.mean(axis=0)) ** 2, axis=1))
    counts = [jnp.sum(1 / (1 + (squares / reach**2) ** 2), axis=1) for reach in (1.4, 2.2)]
    return jnp.sort(jnp.stack([centre, *counts]), axis=1) / 2


def _zero_modes(x: Array, data: Data) -> Array:
    axes = np.eye(3)[:, None]
    return jnp.concatenate([axes + 0 * x, jnp.cross(axes, x - x.mean(axis=0))])


def _align(x: Array, reference: Array, data: Data) -> Array:
    """Try laying pairs of atoms on two of the reference's, then refine the best by Kabsch's method.

    It is exact for clusters that nearly match. For others it is a good image, not always the best.
    """
    middle, count = reference.mean(axis=0), len(x)
    x, goal = x - x.mean(axis=0), reference - middle
    a = goal[jnp.argmax(jnp.sum(goal**2, axis=1))]
    b = goal[jnp.argmax(jnp.sum(jnp.cross(a, goal) ** 2, axis=1))]
    norms, apart = jnp.linalg.norm(x, axis=1), jnp.linalg.norm(x[:, None] - x, axis=-1)
    misfit = (norms[:, None] - jnp.linalg.norm(a)) ** 2 + (norms - jnp.linalg.norm(b)) ** 2
    misfit += (apart - jnp.linalg.norm(a - b)) ** 2
    pairs = jax.lax.top_k(-misfit.ravel(), min(_FRAMES, count**2))[1]
    frames = jax.vmap(_frame)(x[pairs // count], x[pairs % count])
    frames = jnp.concatenate([frames, frames * np.array([1, 1, -1])[:, None]])
    images = jnp.concatenate([x[None], x @ frames.mT @ _frame(a, b)])
    gaps = jnp.sum((images[:, :, None] - goal) ** 2, axis=-1)
    image = images[jnp.argmin(gaps.min(axis=1).sum(axis=1) + gaps.min(axis=2).sum(axis=1))]

    def refine(_: int, image: Array) -> Array:
        image = image[_matching(jnp.sum((goal[:, None] - image) ** 2, axis=-1))]
        left, _values, right = svd(image.T @ goal)
        return image @ left @ right

    return jax.lax.fori_loop(0, 2, refine, image) + middle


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


def _relocate(key: Array, x: Array, data: Data) -> tuple[Array, Array]:
    """Move a loosely held atom to the best of some sites beside the others.

    This is multiple-try Metropolis (Liu, Liang and Wong, 2000), so the ratio is exact.
    """
    count, keys, bond = len(x), jax.random.split(key, 4), _BOND * data["sigma"]

    def gaps(sites: Array) -> Array:
        return jnp.sqrt(jnp.sum((sites[:, None] - x) ** 2, axis=-1) + 1e-30) / bond

    def appeal(gaps: Array, others: Any) -> Array:
        """About two for each bond, and much less for an overlap."""
        pairs = 2 / (1 + (gaps / 1.25) ** 12) - 60 * jnp.maximum(1 - gaps, 0) ** 2
        return jnp.sum(others * pairs, axis=-1)

    def log_chances(x: Array) -> Array:
        apart = jnp.sqrt(jnp.sum((x[:, None] - x) ** 2, axis=-1)) / bond
        return jax.nn.log_softmax(-0.4 * jnp.maximum(appeal(apart, 1 - np.eye(count)), 0))

    atom = jax.random.categorical(keys[0], log_chances(x))
    others = np.arange(count) != atom
    hosts = (atom + 1 + (jax.random.uniform(keys[1], (_SITES,)) * (count - 1)).astype(int)) % count
    dice = jax.random.uniform(keys[2], (3, _SITES))
    height, angle = 2 * dice[0] - 1, 2 * np.pi * dice[1]
    ring = jnp.sqrt(1 - height**2)
    way = jnp.column_stack([ring * jnp.cos(angle), ring * jnp.sin(angle), height])
    reach = bond * (dice[2] / (1 - dice[2])) ** (1 / _SHARPNESS)  # Its logarithm is logistic.
    sites = jnp.vstack([x[hosts] + reach[:, None] * way, x[atom]])

    apart = gaps(sites)
    odds, wanted = apart**_SHARPNESS, appeal(apart, others)
    density = jnp.sum(others * odds / ((1 + odds) ** 2 * apart**3), axis=1)
    weights = wanted - jnp.log(density)
    site = jax.random.categorical(keys[3], weights[:-1])
    y = jnp.where(others[:, None], x, sites[site])
    forth = jax.nn.logsumexp(weights[:-1])
    back = jax.nn.logsumexp(jnp.where(np.arange(_SITES + 1) == site, -jnp.inf, weights))
    choice = log_chances(y)[atom] - log_chances(x)[atom]
    return y, forth - back + wanted[-1] - wanted[site] + choice


def _grow(key: Array, data: Data) -> Array:
    """Add atoms one by one, each touching three others if it can. Some grow round, some long."""
    count, (key, style) = len(data["numbers"]), jax.random.split(key)
    outward, places = jax.random.uniform(style, minval=-1.0, maxval=3.0), np.arange(count)

    def add(k: Array, x: Array) -> Array:
        keys, there = jax.random.split(jax.random.fold_in(key, k), 3), places < k
        host = x[jax.random.randint(keys[0], (_TRIES,), 0, k)]
        way = jax.random.normal(keys[1], (_TRIES, 3))
        tries = host + _BOND * way / jnp.linalg.norm(way, axis=1, keepdims=True)
        gaps = jnp.linalg.norm(tries[:, None] - x, axis=-1)
        crowding = jnp.sum(there * jnp.maximum(1 - gaps, 0), axis=1)
        contacts = jnp.sum(there * jnp.exp(-((2 * (gaps - _BOND)) ** 2)), axis=1)
        reach = jnp.linalg.norm(tries - x.sum(axis=0) / k, axis=1)
        score = 2 * jnp.minimum(contacts, 3) - 10 * crowding + outward * reach
        best = tries[jnp.argmax(score + 0.3 * jax.random.normal(keys[2], (_TRIES,)))]
        return jnp.where((places == k)[:, None], best, x)

    x = jax.lax.fori_loop(1, count, add, jnp.zeros((count, 3)))
    x -= x.mean(axis=0)
    return x * jnp.minimum(1, 1.2 * count ** (1 / 3) / jnp.linalg.norm(x, axis=1).max())
