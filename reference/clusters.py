"""Pair potentials for small clusters, and their minima by a plain multistart in SciPy."""

import jax.numpy as jnp
import numpy as np
from scipy import integrate, optimize


def distances(x, xp=jnp):
    first, second = np.triu_indices(len(x), 1)
    return xp.sqrt(xp.sum((x[first] - x[second]) ** 2, axis=1))


def morse(x):
    b = jnp.exp(6 * (1 - distances(x)))
    return jnp.sum(b * (b - 2))


def coulomb(x):
    return jnp.sum(1 / distances(x))


def mixture(diameters):
    """Lennard-Jones atoms with a well depth of 1, and the mean of their diameters."""
    first, second = np.triu_indices(len(diameters), 1)
    sigma = (np.take(diameters, first) + np.take(diameters, second)) / 2

    def energy(x, xp=jnp):
        sixth = (sigma / distances(x, xp)) ** 6
        return 4 * xp.sum(sixth * (sixth - 1))

    return energy


def multistart(diameters, starts, seed=0):
    """The distinct energies of a mixture's minima. Each descent is kicked until it stays down."""
    rng, count = np.random.default_rng(seed), len(diameters)
    sigma = np.add.outer(diameters, diameters) / 2 * (1 - np.eye(count))

    found = []
    for _ in range(starts):
        x, before = rng.normal(0, 0.6, 3 * count), np.inf
        while True:
            start = x + rng.normal(0, 0.01, len(x))
            end = optimize.minimize(lennard_jones, start, (sigma,), jac=True, tol=1e-6)
            if end.fun > before - 1e-7:
                break
            x, before = end.x, end.fun
        if distances(x.reshape(count, 3), np).max() < count * np.mean(diameters) / 2:
            found.append(before)
    return _distinct(found)


def thomson(charges, starts, seed=0):
    """The distinct energies of the minima of equal charges on the unit sphere."""

    def slope(flat):
        lengths = np.linalg.norm(flat.reshape(charges, 3), axis=1, keepdims=True)
        x = flat.reshape(charges, 3) / lengths
        apart = x[:, None] - x
        inverse = (1 - np.eye(charges)) / np.sqrt(np.sum(apart**2, axis=-1) + np.eye(charges))
        pull = -np.einsum("ij,ijk->ik", inverse**3, apart)
        pull -= x * np.sum(x * pull, axis=1, keepdims=True)
        return inverse.sum() / 2, (pull / lengths).ravel()

    points = np.random.default_rng(seed).normal(size=(starts, 3 * charges))
    return _distinct([optimize.minimize(slope, x, jac=True, tol=1e-8).fun for x in points])


def _distinct(found):
    found = np.sort(found)
    return found[np.diff(found, prepend=-np.inf) > 1e-5]


def lennard_jones(flat, sigma=1.0):
    """The energy and its gradient. `sigma` may be a table of the pairs, with a zero diagonal."""
    x = flat.reshape(-1, 3)
    apart = x[:, None] - x
    squares = np.sum(apart**2, axis=-1) + np.eye(len(x))
    sixth = (sigma**2 / squares) ** 3
    pull = 24 * sixth * (1 - 2 * sixth) / squares
    return 2 * np.sum(sixth * (sixth - 1)), np.einsum("ij,ijk->ik", pull, apart).ravel()


def curvatures(flat, step=1e-5):
    """Of the Lennard-Jones energy, ascending, and their axes; from differences of gradients."""
    steps = step * np.eye(len(flat))
    rows = [lennard_jones(flat + move)[1] - lennard_jones(flat - move)[1] for move in steps]
    return np.linalg.eigh(np.array(rows) / (2 * step))


def steepest_descents(saddle, push=1e-3):
    """The energies at which the gradient flow ends, on either side of a Lennard-Jones saddle."""
    axis, ends = curvatures(saddle)[1][:, 0], []
    for start in (saddle + push * axis, saddle - push * axis):
        flow = integrate.solve_ivp(
            lambda _, x: -lennard_jones(x)[1], (0, 20), start, "LSODA", rtol=1e-5, atol=1e-7
        )
        ends.append(optimize.minimize(lennard_jones, flow.y[:, -1], jac=True, tol=1e-8).fun)
    return np.sort(ends)


BOLTZMANN = 0.0019872
"""In kcal/mol per kelvin."""


def torsion(cosine):
    """TraPPE's for alkanes (Martin and Siepmann, 1998), in kcal/mol."""
    terms = (1 + cosine, 2 * (1 - cosine**2), 1 + 4 * cosine**3 - 3 * cosine)
    return BOLTZMANN * (355.03 * terms[0] - 68.19 * terms[1] + 791.32 * terms[2])


def chain(x, stretch=lambda r: 268 * (r - 1.54) ** 2):
    """United atoms with harmonic bonds and angles, and torsions. Nothing else couples them, so the
    torsions are independent."""
    bonds = x[1:] - x[:-1]
    lengths = jnp.linalg.norm(bonds, axis=1)
    units = bonds / lengths[:, None]
    angles = jnp.arccos(jnp.clip(-jnp.sum(units[:-1] * units[1:], 1), -1 + 1e-12, 1 - 1e-12))
    normals = jnp.cross(units[:-1], units[1:])
    normals /= jnp.linalg.norm(normals, axis=1, keepdims=True)
    bends = BOLTZMANN * 31250 * (angles - np.radians(114)) ** 2
    twists = torsion(jnp.sum(normals[:-1] * normals[1:], 1))
    return stretch(lengths).sum() + bends.sum() + twists.sum()


def trans_share(temperature):
    """Of one torsion, by quadrature."""
    angles = np.linspace(0, np.pi, 20_001)
    energies = torsion(np.cos(angles))
    ridge = 5000 + np.argmax(energies[5000:])
    weights = np.exp(-energies / temperature)
    return weights[ridge:].sum() / weights.sum()


def breakable_chain(x):
    """With Morse bonds."""
    return chain(x, lambda r: 80 * (1 - jnp.exp(1.83 * (1.54 - r))) ** 2)
