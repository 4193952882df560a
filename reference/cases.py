"""Problems with known maps, and how a map is compared with them."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

import jaxelm
from jaxelm import models, spaces
from jaxelm.landscape.internal import view
from reference import oracles

THREE_CLUMPS = np.array([-3.3, -3.0, -2.8, -2.5, -0.3, 0.0, 0.1, 0.4, 2.6, 2.9, 3.1, 3.2, 3.6])


class Case(NamedTuple):
    problem: jaxelm.Problem
    truth: oracles.Truth
    temperature: float = 1.0


def rotated(dim):
    rotation, tilts, truth = oracles.rotated_wells(dim)

    def energy(x):
        y = rotation @ x
        return jnp.sum((y**2 - 1) ** 2 + tilts * y)

    return Case(jaxelm.Problem(energy, spaces.Box(np.full(dim, -3.5), 3.5)), truth)


@functools.cache
def case(name):
    return {
        "muller_brown": lambda: Case(models.muller_brown(), oracles.MULLER_BROWN, 20.0),
        "camel": lambda: Case(models.camel(), oracles.CAMEL),
        "rastrigin_4": lambda: Case(models.rastrigin(4), oracles.rastrigin(4)),
        "schwefel_2": lambda: Case(models.schwefel(2), oracles.schwefel(2)),
        "schwefel_3": lambda: Case(models.schwefel(3), oracles.schwefel(3)),
        "rotated_8": lambda: rotated(8),
    }[name]()


def explore(problem, **options):
    """A quiet run on a budget of steps, so that no test depends on the clock."""
    return jaxelm.explore(
        problem, **{"progress": False, "max_steps": 2_000_000, "weigh": False} | options
    )


@functools.cache
def mapped(name):
    return explore(case(name).problem, temperature=case(name).temperature, weigh=True)


def errors(truth, landscape, up_to=np.inf, points=None):
    """How many minima up to an energy are missing or extra, and the signed barrier errors.

    Errors are relative to the span from the lowest minimum to the highest barrier.
    """
    span = np.ptp(truth.barriers)
    count = int(np.sum(landscape.energies <= up_to + 1e-7 * span))
    found = oracles.match(truth, (landscape.minima if points is None else points)[:count])
    true = np.flatnonzero(truth.energies <= up_to + 1e-7 * span)
    wrong = len(set(found) ^ set(true)) + count - len(set(found))
    return wrong, (landscape.barriers(count) - truth.barriers[np.ix_(found, found)]) / span


def dense_top(problem, points, between=40):
    """The highest energy met on the straight segments through a batch of points."""

    def fill(leaf):
        share = np.linspace(0, 1, between).reshape(-1, *[1] * leaf.ndim)
        return (leaf[:-1] * (1 - share) + leaf[1:] * share).reshape(-1, *leaf.shape[1:])

    return jaxelm.evaluate(problem, jax.tree.map(fill, points)).max()


def sorted_like(x, reference):
    """The symmetry of numbers that may come in any order."""
    return jnp.sort(x)[jnp.argsort(jnp.argsort(reference))]


def bit_ranks(minima, bits):
    """For each row of bits, its place among the minima of an enumeration, or else -1."""
    which = {state: k for k, members in enumerate(minima) for state in members.tolist()}
    return [which.get(state, -1) for state in (bits @ (1 << np.arange(bits.shape[1]))).tolist()]


def bit_errors(energies, landscape, bits):
    """Against enumeration: whether minima and barriers are exactly right, and the mass's error."""
    minima, barriers, mass = oracles.enumerate_bits(energies, landscape.temperature)
    found = bit_ranks(minima, bits)
    if sorted(found) != list(range(len(minima))):
        return False, np.nan
    right = np.allclose(landscape.barriers(), barriers[np.ix_(found, found)], rtol=0, atol=1e-8)
    return right, np.abs(landscape.mass - mass[found]).sum() / 2


def contents(landscape):
    """Everything in a map but the time that it took."""
    record = view(landscape).record
    report = {name: value for name, value in vars(record.report).items() if name != "seconds"}
    arrays = jax.tree.leaves(record._replace(report=0))
    return repr(report), [np.asarray(array).tobytes() for array in arrays]


def is_right(truth, landscape):
    """Whether a map has every minimum and every barrier."""
    wrong, error = errors(truth, landscape)
    return not wrong and np.abs(error).max() < 1e-6
