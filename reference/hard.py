"""Ordinary energies that tempt a mapper into a wrong answer, with the right ones.

The answers come from algebra, or from roots of functions of one variable.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax.nn import logsumexp
from scipy import optimize

from jaxelm import Problem, spaces
from reference import oracles


class Hard(NamedTuple):
    problem: Problem
    energies: np.ndarray
    escapes: np.ndarray | None = None
    """Each higher minimum's barrier to the lowest, where that is known."""
    hidden: float | None = None
    """If the lowest minimum is a needle, the most that it takes of descents from uniform points."""


def boxed(energy, half, dim, data=None, **hooks):
    return Problem(energy, spaces.Box([-half] * dim, [half] * dim), data, **hooks)


def tilted(x):
    return (x[0] ** 2 - 1) ** 2 + 0.2 * x[0] + x[1] ** 2


def _tilted_case(problem):
    low, ridge, high = (tilted([root, 0]) for root in np.sort(np.roots([4, 0, -4, 0.2])))
    return Hard(problem, np.array([low, high]), np.array([ridge]))


def wide_box(half):
    return _tilted_case(boxed(tilted, half, 2))


def _walled(x, penalty):
    return jnp.where(x @ x < 4, tilted(x), penalty)


def penalty_wall(penalty):
    return _tilted_case(boxed(_walled, 5, 2, penalty))


def wide_muller_brown():
    def energy(p):
        u, v = p[0] - np.array([1, 0, -0.5, -1]), p[1] - np.array([0, 0.5, 1.5, 1])
        a, b, c = np.array([[-1, -1, -6.5, 0.7], [0, 0, 11, 0.6], [-10, -10, -6.5, 0.7]])
        heights = np.array([-200, -100, -170, 15])
        return jnp.sum(heights * jnp.exp(a * u * u + b * u * v + c * v * v))

    truth = oracles.MULLER_BROWN
    return Hard(boxed(energy, 20, 2), truth.energies, truth.barriers[0, 1:])


def growth_fit():
    """Least squares for an exponential. Its energies span 100 decades."""
    t = np.arange(12.0)
    y = 2 * np.exp(0.4 * t) + 3 * np.sin(7 * t)

    def profile(rate):
        curve = np.exp(rate * t)
        return y @ y - (y @ curve) ** 2 / (curve @ curve)

    least = optimize.minimize_scalar(profile, (0.3, 0.5)).fun
    return Hard(boxed(lambda p: jnp.sum((p[0] * jnp.exp(p[1] * t) - y) ** 2), 10, 2), [least])


def xy_ring(spins=14):
    """The first spin is held. The most twisted states lie just below their saddles."""

    def energy(angles):
        ring = jnp.concatenate([jnp.zeros(1), angles])
        return jnp.sum(1 - jnp.cos(ring - jnp.roll(ring, 1)))

    twists = np.repeat(np.arange((spins + 3) // 4), 2)[1:]
    # At the saddle that undoes a twist, one bond has the supplement of the others' angle.
    angles = np.pi * (2 * twists[1:] - 1) / (spins - 2)
    return Hard(
        Problem(energy, spaces.Torus([-np.pi] * (spins - 1), np.pi)),
        spins * (1 - np.cos(2 * np.pi * twists / spins)),
        spins - (spins - 2) * np.cos(angles),
    )


def uneven_modes(dim):
    """Far from all four, only the first mode has any weight."""
    weights, quartic = np.array([0.4, 0.3, 0.2, 0.1]), np.array([0.0, 0.1, 0.4, 1.0])
    centres = np.zeros((4, dim))
    centres[:, :2] = [[-6, -6], [-6, 6], [6, -6], [6, 6]]
    line = np.linspace(-12, 12, 48001)[:, None]
    norms = np.trapezoid(np.exp(-(line**2) / 2 - quartic * line**4), line, axis=0)
    logs = np.log(weights) - dim * np.log(norms)

    def energy(x):
        u = x - centres
        return -logsumexp(logs - (u**2 / 2 + quartic[:, None] * u**4).sum(1))

    return Hard(boxed(energy, 12, dim), np.sort(-logs))


def needle(dim):
    """Hardly any descent reaches the narrow mode, which is the lower."""
    centres, widths = np.array([[-1.0], [1.0]]), np.array([1, 0.5])
    logs = np.log(0.5) - dim * np.log(widths * np.sqrt(2 * np.pi))

    def energy(x):
        return -logsumexp(logs - ((x - centres) ** 2).sum(1) / (2 * widths**2))

    return Hard(boxed(energy, 10, dim), np.sort(-logs), hidden=2e-6)


def kinked_valley():
    return Hard(boxed(lambda x: 10 * jnp.abs(x[1] - x[0] ** 2) + (x[0] - 1) ** 2, 2, 2), [0.0])


def shells(dim):
    """Two flat spheres. Midway between them each contributes the same."""
    centres = np.zeros((2, dim))
    centres[:, 0] = -3.5, 3.5

    def energy(x):
        return -logsumexp(-((jnp.sqrt(((x - centres) ** 2).sum(1)) - 2) ** 2) / 0.02)

    return Hard(boxed(energy, 6, dim), [0.0, 0.0], [1.5**2 / 0.02 - np.log(2)])


def eggbox():
    """Ten of the minima lie on a bound, where the gradient vanishes too."""
    space = spaces.Box([0, 0], [10 * np.pi] * 2)
    problem = Problem(lambda x: -((2 + jnp.cos(x[0] / 2) * jnp.cos(x[1] / 2)) ** 5), space)
    return Hard(problem, [-243.0] * 18, [-32.0] * 17)


def ising_ring(spins=24):
    """Every other resting state is a shelf."""
    problem = Problem(lambda s: -1.0 * jnp.sum(s * jnp.roll(s, 1)), spaces.Spins(spins))
    return Hard(problem, [-spins] * 2, [4 - spins])


CASES = {
    **{f"box {half:g}": (wide_box, half) for half in (3, 100, 500, 1e4, 1e5)},
    **{f"wall {penalty:g}": (penalty_wall, penalty) for penalty in (1e10, 1e300)},
    "wide Müller-Brown": (wide_muller_brown,),
    "growth fit": (growth_fit,),
    "XY ring": (xy_ring,),
    "uneven modes": (uneven_modes, 30),
    "needle 20": (needle, 20),
    "needle 30": (needle, 30),
    "kinked valley": (kinked_valley,),
    "shells": (shells, 10),
    "eggbox": (eggbox,),
    "Ising ring": (ising_ring,),
}


def case(name):
    make, *arguments = CASES[name]
    return make(*arguments)


def is_right(hard, landscape):
    """Whether a map has just the true minima, and the barriers that are known."""
    if len(landscape) != len(hard.energies):
        return False
    pairs = [(landscape.energies, hard.energies), (landscape.barriers()[0, 1:], hard.escapes)]
    return all(true is None or np.allclose(found, true, 1e-6, 1e-5) for found, true in pairs)
