"""Moves and starting points for clusters. Lengths follow `sigma`, as in Lennard-Jones's energy."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

BOND = 2 ** (1 / 6)
"""In sigmas."""
_TRIES, _SITES = 12, 48
_SHARPNESS = 24
"""How closely a trial site keeps to the length of a bond from its host atom."""


def exchange(pairs: np.ndarray, key: Array, x: Array) -> tuple[Array, Array]:
    """Swap one of some pairs of unlike atoms."""
    pair = jnp.asarray(pairs)[jax.random.randint(key, (), 0, len(pairs))]
    return x.at[pair].set(x[pair[::-1]]), jnp.zeros(())


def relocate(sigma: Any, key: Array, x: Array) -> tuple[Array, Array]:
    """Move a loosely held atom to the best of some sites beside the others.

    This is multiple-try Metropolis (Liu, Liang and Wong, 2000), so the ratio is exact.
    """
    count, keys, bond = len(x), jax.random.split(key, 4), BOND * sigma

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


def grow(count: int, key: Array) -> Array:
    """Add atoms one by one, each touching three others if it can. Some grow round, some long.

    Lengths are in sigmas.
    """
    key, style = jax.random.split(key)
    outward, places = jax.random.uniform(style, minval=-1.0, maxval=3.0), np.arange(count)

    def add(k: Array, x: Array) -> Array:
        keys, there = jax.random.split(jax.random.fold_in(key, k), 3), places < k
        host = x[jax.random.randint(keys[0], (_TRIES,), 0, k)]
        way = jax.random.normal(keys[1], (_TRIES, 3))
        tries = host + BOND * way / jnp.linalg.norm(way, axis=1, keepdims=True)
        gaps = jnp.linalg.norm(tries[:, None] - x, axis=-1)
        crowding = jnp.sum(there * jnp.maximum(1 - gaps, 0), axis=1)
        contacts = jnp.sum(there * jnp.exp(-((2 * (gaps - BOND)) ** 2)), axis=1)
        reach = jnp.linalg.norm(tries - x.sum(axis=0) / k, axis=1)
        score = 2 * jnp.minimum(contacts, 3) - 10 * crowding + outward * reach
        best = tries[jnp.argmax(score + 0.3 * jax.random.normal(keys[2], (_TRIES,)))]
        return jnp.where((places == k)[:, None], best, x)

    x = jax.lax.fori_loop(1, count, add, jnp.zeros((count, 3)))
    x -= x.mean(axis=0)
    return x * jnp.minimum(1, 1.2 * count ** (1 / 3) / jnp.linalg.norm(x, axis=1).max())
