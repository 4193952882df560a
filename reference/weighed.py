"""Energies that tempt a mapper into wrong masses, with the right ones and with log Z.

The answers come from algebra, quadrature or transfer matrices.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax.nn import logsumexp
from scipy import special

from jaxelm import Problem, spaces
from reference import exact_draws, hard


class Weighed(NamedTuple):
    problem: Problem
    log_z: float
    mass: np.ndarray
    """Of each mode. With many wells, only of the heaviest."""
    mode: Callable
    """The number of the mode at each of a batch of points; one more than the last for others."""
    temperature: float = 1.0


def _nearest(centres):
    return lambda x: np.argmin(((x[:, None] - centres) ** 2).sum(axis=-1), axis=1)


def wide_ripples():
    def ripple(y, xp):
        return y**2 + 2 * (1 - xp.cos(np.pi * y))

    y, logs, log_z = exact_draws.axis(ripple, -12, 12)
    ridge = y[(y > 0) & (y < 1.5)][np.argmin(logs[(y > 0) & (y < 1.5)])]
    line = np.bincount(np.digitize(y, [-ridge, ridge]), np.exp(logs))
    return Weighed(
        hard.boxed(lambda x: jnp.sum(ripple(x, jnp)), 3000, 2),
        2 * log_z,
        np.outer(line, line).ravel(),
        lambda x: np.digitize(x, [-ridge, ridge]) @ [3, 1],
    )


def gaussians(centres, widths, weights, half):
    """A normalised mixture whose parts hardly overlap."""
    centres, widths = np.array(centres, float), np.array(widths)
    logs = np.log(weights) - centres.shape[1] * np.log(widths * np.sqrt(2 * np.pi))

    def energy(x):
        return -logsumexp(logs - ((x - centres) ** 2).sum(1) / (2 * widths**2))

    problem = hard.boxed(energy, half, centres.shape[1])
    return Weighed(problem, 0.0, np.array(weights), _nearest(centres))


def eggbox():
    steps = np.array([(a, b) for a in range(6) for b in range(6) if (a + b) % 2 == 0])
    mass = 0.08 / 2 ** np.isin(steps, (0, 5)).sum(axis=1)
    grid = (np.arange(4000) + 0.5) * np.pi / 2000  # One quarter of each of two peaks.
    cosines = np.cos(grid / 2)
    log_z = special.logsumexp((2 + np.outer(cosines, cosines)) ** 5) + np.log(25 * grid[0] ** 2 * 4)
    return Weighed(hard.eggbox().problem, log_z, mass, _nearest(2 * np.pi * steps))


def shells(dim):
    def radial(r, xp):
        return (r - 2) ** 2 / 0.02 - (dim - 1) * xp.log(r)

    sphere = np.log(2) + dim / 2 * np.log(np.pi) - special.gammaln(dim / 2)
    log_z = np.log(2) + sphere + exact_draws.axis(radial, 0, 4)[2]
    return Weighed(hard.shells(dim).problem, log_z, np.full(2, 0.5), lambda x: 1 * (x[:, 0] > 0))


def many_wells(dim):
    """The modes are the lowest minimum, and those with one coordinate in its higher well."""

    def well(u, xp):
        return u**4 - 6 * u**2 - u / 2

    u, logs, log_z = exact_draws.axis(well, -6, 6)
    pairs, high = dim // 2, np.exp(logs[u < 0]).sum()
    mass = (1 - high) ** (pairs - 1) * np.append(1 - high, np.full(pairs, high))

    def mode(x):
        flipped = x[:, ::2] < 0
        count = flipped.sum(axis=1)
        return np.select([count == 0, count == 1], [0, 1 + flipped.argmax(axis=1)], pairs + 1)

    problem = hard.boxed(lambda x: jnp.sum(well(x[::2], jnp) + x[1::2] ** 2 / 2), 6, dim)
    return Weighed(problem, pairs * (log_z + np.log(2 * np.pi) / 2), mass, mode)


UNEVEN_QUARTIC = (0.0, 0.1, 0.4, 1.0)
UNEVEN_CENTRES = np.array([[-6, -6], [-6, 6], [6, -6], [6, 6]])


def uneven_modes(dim):
    nearest, mass = _nearest(UNEVEN_CENTRES), np.array([0.4, 0.3, 0.2, 0.1])
    return Weighed(hard.uneven_modes(dim).problem, 0.0, mass, lambda x: nearest(x[:, :2]))


def free_xy_ring():
    """The common rotation is declared as a symmetry. Modes are the twists 0, 1 and -1.

    Their masses, to 0.003, are those of a plain sampler's states, labelled by descent.
    """
    spins, temperature = 14, 0.5

    def turned(x, reference):
        shift = jnp.angle(jnp.exp(1j * (reference - x)).sum())
        return (x + shift + np.pi) % (2 * np.pi) - np.pi

    def twist(x):
        return np.round(np.angle(np.exp(1j * (x - np.roll(x, 1, 1)))).sum(axis=1) / (2 * np.pi))

    problem = Problem(
        lambda x: jnp.sum(1 - jnp.cos(x - jnp.roll(x, 1))),
        spaces.Torus([-np.pi] * spins, np.pi),
        symmetry=turned,
        zero_modes=lambda x: jnp.ones((1, spins)),
    )
    z = np.sum((2 * np.pi * special.ive(np.arange(-30, 31), 1 / temperature)) ** spins)

    def mode(x):
        return np.select([twist(x) == q for q in (0, 1, -1)], [0, 1, 2], 3)

    return Weighed(problem, np.log(z), np.array([0.789, 0.105, 0.105]), mode, temperature)


def ising_ring(spins=24):
    log_z = spins * np.log(2 * np.cosh(1)) + np.log1p(np.tanh(1) ** spins)
    return Weighed(
        hard.ising_ring(spins).problem, log_z, np.full(2, 0.5), lambda s: (s[:, 0] + 1) // 2
    )


def ising_torus(side):
    """The problem, and from a temperature its log Z, mean energy and heat capacity."""
    rows = 1 - 2 * (np.arange(2**side)[:, None] >> np.arange(side) & 1)
    within = np.sum(rows * np.roll(rows, 1, axis=1), axis=1)
    bonds = rows @ rows.T + (within[:, None] + within) / 2

    def totals(temperature, step=1e-4):
        betas = 1 / temperature + step * np.array([-1, 0, 1])
        logs = [np.log(np.sum(np.linalg.eigvalsh(np.exp(b * bonds)) ** side)) for b in betas]
        return (
            logs[1],
            (logs[0] - logs[2]) / (2 * step),
            np.diff(logs, 2)[0] / (step * temperature) ** 2,
        )

    def energy(s):
        return -1.0 * jnp.sum(s * (jnp.roll(s, 1, 0) + jnp.roll(s, 1, 1)))

    return Problem(energy, spaces.Spins((side, side))), totals


CASES = {
    "wide ripples": (wide_ripples,),
    "far wells": (gaussians, [[-3, 0], [3, 1]], [0.3, 0.3], [0.7, 0.3], 1000),
    "eggbox": (eggbox,),
    **{f"shells {dim}": (shells, dim) for dim in (2, 10, 20)},
    "many wells 32": (many_wells, 32),
    **{f"uneven modes {dim}": (uneven_modes, dim) for dim in (10, 30, 100)},
    "free XY ring": (free_xy_ring,),
    "Ising ring": (ising_ring,),
}


def case(name):
    make, *arguments = CASES[name]
    return make(*arguments)


def masses(weighed, points, weights):
    """Of the modes, from weighted points such as a map's minima."""
    count = len(weighed.mass)
    return np.bincount(weighed.mode(np.asarray(points)), weights, count + 1)[:count]
