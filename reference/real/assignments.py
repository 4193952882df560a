"""Combinatorial problems whose constraints are penalties. Their answers are from listing states."""

import itertools

import jax.numpy as jnp
import numpy as np
from scipy import special

import jaxelm
from jaxelm import spaces
from reference import oracles
from reference.real.answers import Real


def _faults(bits):
    return jnp.sum((bits.sum(0) - 1) ** 2) + jnp.sum((bits.sum(1) - 1) ** 2)


def _over_orderings(energy, costs, size, penalty):
    """Every state that is no ordering has two faults, and a cost that is not negative."""
    problem = jaxelm.Problem(lambda b: penalty * _faults(b) + energy(b), spaces.Bits((size, size)))
    return Real(problem, costs, 2 * penalty, log_z=special.logsumexp(-costs))


def tour():
    """Eight towns as 64 bits (Hopfield and Tank, 1985)."""
    towns = 400 * np.random.default_rng(0).random((8, 2))
    distances = np.rint(np.linalg.norm(towns[:, None] - towns, axis=-1))
    orders = np.array(list(itertools.permutations(range(8))))
    lengths = distances[orders, np.roll(orders, 1, axis=1)].sum(axis=1)
    return _over_orderings(
        lambda bits: jnp.sum((bits @ distances) * jnp.roll(bits, 1, 0)), lengths, 8, 3700.0
    )


def assignment():
    """Five workers and their times for five tasks, as 25 bits."""
    times = np.random.default_rng(1).uniform(1, 6, (5, 5))
    orders = np.array(list(itertools.permutations(range(5))))
    costs = times[np.arange(5), orders].sum(axis=1)
    real = _over_orderings(lambda bits: jnp.sum(bits * times), costs, 5, 100.0)

    def label(landscape):
        same = np.abs(landscape.energies[:, None] - costs) < 1e-9
        return np.where(same.any(axis=1), same.argmax(axis=1), -1)

    return real._replace(mass=special.softmax(-costs), label=label)


def listed(energy, size):
    """`energy` takes the array library, and rows of bits."""
    table = energy(np, oracles.all_bits(size))
    joins = oracles.enumerate_bits(table)[1]
    problem = jaxelm.Problem(lambda bits: energy(jnp, bits), spaces.Bits(size))
    return Real(problem, np.diag(joins), joins=joins, log_z=special.logsumexp(-table))


def knapsack(xp, bits):
    """Kreher and Stinson's 15 items, of which the best choice is worth 1,458."""
    weights = np.array([70, 73, 77, 80, 82, 87, 90, 94, 98, 106, 110, 113, 115, 118, 120])
    worth = np.array([135, 139, 149, 150, 156, 163, 173, 184, 192, 201, 210, 214, 221, 229, 240])
    return 50.0 * xp.maximum(bits @ weights - 750, 0) - bits @ worth


def independent_set(xp, bits):
    """The heaviest one in Petersen's graph."""
    ring, weights = np.arange(5), np.random.default_rng(3).uniform(1, 3, 10)
    first = np.concatenate([ring, ring, 5 + ring])
    second = np.concatenate([(ring + 1) % 5, 5 + ring, 5 + (ring + 2) % 5])
    return 8.0 * xp.sum(bits[..., first] * bits[..., second], axis=-1) - bits @ weights


PROBLEMS = {
    "tour": tour,
    "assignment": assignment,
    "knapsack": lambda: listed(knapsack, 15),
    "independent_set": lambda: listed(independent_set, 10),
}
