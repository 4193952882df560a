"""The CEC 2013 niching functions (Li, Engelbrecht and Epitropakis), negated, and other classics."""

from functools import partial

import jax.numpy as jnp
import numpy as np
from scipy import integrate

import jaxelm
from jaxelm import spaces
from reference import oracles
from reference.real.answers import Real, by_grid, nearest


def gridded(energy, low, high, points=801, masses=False):
    """`energy` takes the array library, and then the coordinates."""
    problem = jaxelm.Problem(lambda x: energy(jnp, *x), spaces.Box(low, high))
    return by_grid(problem, partial(energy, np), low, high, points, masses=masses)


def summed(terms, low, high):
    """Each term takes the array library and one coordinate."""

    def energy(x):
        return sum(term(jnp, y) for term, y in zip(terms, x, strict=True))

    plain, grid = [partial(term, np) for term in terms], np.linspace(low, high, 200_001)
    truth = oracles.separable(plain, low, high)
    return Real(
        jaxelm.Problem(energy, spaces.Box([low] * len(terms), high)),
        truth.energies,
        joins=truth.barriers,
        log_z=sum(np.log(integrate.simpson(np.exp(-term(grid)), x=grid)) for term in plain),
        mass=truth.mass,
        label=nearest(truth.points),
    )


def trap(xp, x):
    places = np.array([0, 2.5, 5, 7.5, 12.5, 17.5, 22.5, 27.5, 30])
    return -xp.interp(x, places, np.array([200.0, 0, 160, 0, 140, 0, 160, 0, 200]))


def equal_maxima(xp, x):
    return -(xp.sin(5 * np.pi * x) ** 6)


def uneven_maxima(xp, x):
    envelope = xp.exp(-2 * np.log(2) * ((x - 0.08) / 0.854) ** 2)
    return -envelope * xp.sin(5 * np.pi * (x**0.75 - 0.05)) ** 6


def himmelblau(xp, x, y):
    return (x**2 + y - 11) ** 2 + (x + y**2 - 7) ** 2 - 200


def camel(xp, x, y):
    return 4 * ((4 - 2.1 * x**2 + x**4 / 3) * x**2 + x * y + (4 * y**2 - 4) * y**2)


def _waves(xp, x):
    return sum(j * xp.cos((j + 1) * x + j) for j in range(1, 6))


def shubert(dim):
    """At a minimum each factor is extreme, and has the sign that lowers the product."""
    factors = np.concatenate(
        [
            sign * np.maximum(sign * _waves(np, places), 0)
            for sign in (1, -1)
            for places in oracles.extrema(lambda x, s=sign: -s * _waves(np, x), -10, 10)[:1]
        ]
    )
    products = np.prod(np.meshgrid(*[factors] * dim), axis=0).ravel()
    problem = jaxelm.Problem(lambda x: jnp.prod(_waves(jnp, x)), spaces.Box([-10] * dim, 10))
    lowest = products < products.min() + 1e-6
    # Only the global minima hold any mass, and their wells are alike.
    grid = np.linspace(-0.03, 0.03, 121)
    up, down = (_waves(np, centre + grid) for centre in (-0.80032110, -1.42512843))
    well = np.prod(np.meshgrid(down, *[up] * (dim - 1)), axis=0) - products.min()
    log_z = np.log(lowest.sum() * np.exp(-well).sum() * (grid[1] - grid[0]) ** dim) - products.min()
    return Real(problem, products[products < 0], 0.0, log_z=log_z if dim > 2 else np.nan)


def vincent(dim):
    return summed([lambda xp, x: -xp.sin(10 * xp.log(x)) / dim] * dim, 0.25, 10)


def modified_rastrigin():
    return summed([lambda xp, x, k=k: 10 + 9 * xp.cos(2 * np.pi * k * x) for k in (3, 4)], 0, 1)


def branin(xp, x, y):
    valley = y - 5.1 * x**2 / (4 * np.pi**2) + 5 * x / np.pi - 6
    return valley**2 + 10 * (1 - 1 / (8 * np.pi)) * xp.cos(x) + 10


def goldstein_price(xp, x, y):
    first = 1 + (x + y + 1) ** 2 * (19 - 14 * x + 3 * x**2 - 14 * y + 6 * x * y + 3 * y**2)
    second = 18 - 32 * x + 12 * x**2 + 48 * y - 36 * x * y + 27 * y**2
    return first * (30 + (2 * x - 3 * y) ** 2 * second)


def hartmann(xp, *x):
    sharpness = np.array([[3, 10, 30], [0.1, 10, 35], [3, 10, 30], [0.1, 10, 35]])
    centres = [[3689, 1170, 2673], [4699, 4387, 7470], [1091, 8732, 5547], [381, 5743, 8828]]
    return -sum(
        depth * xp.exp(-sum(a * (y - c / 1e4) ** 2 for a, y, c in zip(row, x, at, strict=True)))
        for depth, row, at in zip([1, 1.2, 3, 3.2], sharpness, centres, strict=True)
    )


def mccormick(xp, x, y):
    return xp.sin(x + y) + (x - y) ** 2 - 1.5 * x + 2.5 * y + 1


def three_humps(xp, x, y):
    return 2 * x**2 - 1.05 * x**4 + x**6 / 6 + x * y + y**2


def wolfe_quapp(xp, x, y):
    return x**4 + y**4 - 2 * x**2 - 4 * y**2 + x * y + 0.3 * x + 0.1 * y


def styblinski_tang():
    return summed([lambda xp, x: (x**4 - 16 * x**2 + 5 * x) / 20] * 5, -5, 5)


PROBLEMS = {
    "trap": lambda: gridded(trap, [0], [30], 300_001, True),
    "equal_maxima": lambda: summed([equal_maxima], 0, 1),
    "uneven_maxima": lambda: gridded(uneven_maxima, [0], [1], 20_001, True),
    "himmelblau": lambda: gridded(himmelblau, [-6, -6], [6, 6], masses=True),
    "camel": lambda: gridded(camel, [-1.9, -1.1], [1.9, 1.1]),
    "shubert_2": lambda: shubert(2),
    "shubert_3": lambda: shubert(3),
    "vincent_2": lambda: vincent(2),
    "vincent_3": lambda: vincent(3),
    "modified_rastrigin": modified_rastrigin,
    "branin": lambda: gridded(branin, [-5, 0], [10, 15]),
    "goldstein_price": lambda: gridded(goldstein_price, [-2, -2], [2, 2], 1201),
    "hartmann_3": lambda: gridded(hartmann, [0] * 3, [1] * 3, 101),
    "mccormick": lambda: gridded(mccormick, [-1.5, -3], [4, 4]),
    "three_humps": lambda: gridded(three_humps, [-5, -5], [5, 5], 1601),
    "wolfe_quapp": lambda: gridded(wolfe_quapp, [-3, -3], [3, 3]),
    "styblinski_tang": styblinski_tang,
}
