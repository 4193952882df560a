"""Random energies whose whole tree is known by construction.

A continuous one is a sum of functions of one variable each, seen through a change of coordinates.
That moves the minima and saddles, and keeps their energies and the tree. A discrete one is small
enough to enumerate. Only jaxelm's public interface is used, so any release can be tried.
"""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from scipy import optimize, stats

import jaxelm
from jaxelm import spaces
from reference import exact_draws, oracles

KINDS = ("wells", "mixture", "torus", "bits")
_DIMENSIONS = (1, 2, 2, 3, 3, 4, 5, 6, 8, 10, 14, 20, 30, 50)
_MOST_MINIMA = 300
_REACH = 6.0
"""Every stationary point of a function of one variable lies within this of 0."""
_ACCURACY = 1e-5
"""A barrier is right to this share of the tree's height."""


class Generated(NamedTuple):
    problem: jaxelm.Problem
    energies: np.ndarray
    barriers: np.ndarray
    identify: Callable
    """The number of the true minimum at each of a batch of points, or -1."""
    traits: dict
    law: Callable
    """From a generator and a count, `exact_draws.Drawn` at a temperature of one `unit`."""


def generate(seed, dim=None):
    """One energy. Its traits are drawn from the seed; a continuous one may be given a dimension."""
    rng = np.random.default_rng(seed)
    kind = rng.choice(KINDS, p=[0.45, 0.25, 0.18, 0.12])
    offset = float(rng.choice([0, 0, 1e3, -1e6]))
    unit = float(10.0 ** rng.choice([0, 0, -4, 5]))
    make = {"torus": _torus, "bits": _bits}.get(kind, _boxed)
    energy, space, energies, barriers, identify, traits, law = make(rng, kind, dim)
    problem = jaxelm.Problem(lambda x: unit * (energy(x) + offset), space)
    traits = {"kind": str(kind), "minima": len(energies), "offset": offset, "unit": unit} | traits

    def shifted(rng, count):
        x, logs = law(rng, count)
        return exact_draws.Drawn(x, logs - offset)

    heights = (unit * (values + offset) for values in (energies, barriers))
    return Generated(problem, *heights, identify, traits, shifted)


def faults(generated, landscape):
    """What is wrong with the part of a map that it vouches for, in words."""
    up_to = landscape.report.up_to
    slack = _ACCURACY * (np.ptp(generated.barriers) or generated.traits["unit"])
    slack += 1e-12 * np.abs(generated.energies).max()
    count = int(np.sum(landscape.energies <= up_to))
    found = generated.identify(np.asarray(landscape.minima)[:count])
    if extra := count - len(set(found) - {-1}):
        return f"{extra} false or repeated minima"
    if missing := set(np.flatnonzero(generated.energies < up_to - slack)) - set(found):
        return f"{len(missing)} minima missing"
    if not count:
        return ""
    error = np.abs(landscape.barriers(count) - generated.barriers[np.ix_(found, found)]).max()
    return (
        f"a barrier is off by {error / slack * _ACCURACY:.2g} of the tree" if error > slack else ""
    )


def _polynomial(rng, count):
    """Wells between random ridges. One in four has a shallow basin, close to a fold."""
    gaps = rng.uniform(0.6, 1.2, 2 * count - 2)
    if rng.random() < 0.25:
        gaps[rng.choice([0, -1])] = rng.uniform(0.08, 0.2)
    roots = np.append(0, np.cumsum(gaps))
    roots -= roots.mean()
    slope = np.polynomial.Polynomial.fromroots(roots)
    coefficients = slope.integ().coef[::-1] / np.ptp(slope.integ()(roots)) * rng.uniform(1, 4)
    return lambda y, xp: xp.polyval(coefficients, y)


def _ripples(rng, count):
    """A bowl with dents."""
    centres = np.linspace(-0.8, 0.8, count) * (count - 1) + rng.uniform(-0.2, 0.2, count)
    depths, widths = rng.uniform(1.5, 4, count), rng.uniform(0.25, 0.45, count)
    return lambda y, xp: (
        0.4 * y**2
        - xp.sum(depths * xp.exp(-(((y[..., None] - centres) / widths) ** 2) / 2), axis=-1)
    )


def _gaussians(rng, count):
    """Minus the log of a mixture."""
    centres = np.linspace(-1, 1, count) * (count - 1) + rng.uniform(-0.2, 0.2, count)
    logs, widths = rng.uniform(-2, 0, count), rng.uniform(0.25, 0.5, count)

    def energy(y, xp):
        terms = logs - ((y[..., None] - centres) / widths) ** 2 / 2
        top = terms.max(axis=-1)
        return -top - xp.log(xp.sum(xp.exp(terms - top[..., None]), axis=-1))

    return energy


def _waves(rng, count):
    """A few harmonics of one period."""
    orders = np.arange(1, count + 1)
    sizes = rng.uniform(0.2, 0.6, count) + (orders == count)
    phases = rng.uniform(0, 2 * np.pi, count)
    return lambda y, xp: xp.sum(sizes * xp.cos(orders * y[..., None] + phases), axis=-1)


def _counts(rng, dim):
    """How many wells each of the first few axes has."""
    counts = rng.integers(2, 5, rng.integers(1, min(dim, 6) + 1))
    return counts[np.cumprod(counts) <= _MOST_MINIMA]


def _stationary(function, low, high):
    """The places of the minima, and of the ridges."""
    grid = np.linspace(low, high, 40001)
    values = function(grid, np)

    def places(sign):
        inner = sign * values[1:-1]
        found = np.flatnonzero((inner < sign * values[:-2]) & (inner <= sign * values[2:]))
        options = {"method": "bounded", "options": {"xatol": 1e-12}}
        bounds = (grid[[k, k + 2]] for k in found)
        fits = (
            optimize.minimize_scalar(
                lambda y: sign * function(np.array(y), np), bounds=b, **options
            )
            for b in bounds
        )
        return np.array([fit.x for fit in fits])

    return places(1), places(-1)


def _tree(functions, low, high, periodic):
    """The minima of a sum, their energies and their barriers."""
    axes = [_stationary(function, low, high) for function in functions]
    cells = np.array(list(itertools.product(*(range(len(minima)) for minima, _ in axes))))
    points = np.column_stack(
        [minima[cell] for (minima, _), cell in zip(axes, cells.T, strict=True)]
    )
    energies = sum(function(y, np) for function, y in zip(functions, points.T, strict=True))
    weights = np.where(np.eye(len(cells)), energies, np.inf)
    number = {tuple(cell): k for k, cell in enumerate(cells)}
    for axis, (function, (minima, ridges)) in enumerate(zip(functions, axes, strict=True)):
        for ridge in ridges:
            right = np.searchsorted(minima, ridge)
            sides = np.array([right - 1, right]) % len(minima) if periodic else [right - 1, right]
            for a in np.flatnonzero(cells[:, axis] == sides[0]):
                b = number[(*cells[a, :axis], sides[1], *cells[a, axis + 1 :])]
                top = energies[a] - function(points[a, axis], np) + function(ridge, np)
                weights[a, b] = weights[b, a] = min(weights[a, b], top)
    return points, energies, oracles.minimax(weights)


def _nearest(points, found, period=np.inf):
    gaps = np.abs(found[:, None] - points)
    gaps = np.minimum(gaps % period, period - gaps % period).max(axis=-1)
    return np.where(gaps.min(axis=1) < 0.02, gaps.argmin(axis=1), -1)


def _boxed(rng, kind, dim):
    dim = dim or int(rng.choice(_DIMENSIONS))
    shapes = [_gaussians] if kind == "mixture" else [_polynomial, _ripples]
    functions = [shapes[rng.integers(len(shapes))](rng, count) for count in _counts(rng, dim)]
    points, energies, barriers = _tree(functions, -_REACH, _REACH, False)
    points = np.pad(points, ((0, 0), (0, dim - len(functions))))
    quartic = rng.choice([0, 0.1], dim - len(functions)) * rng.choice([0, 1])

    condition = float(10.0 ** rng.choice([0, 0, 0, 1, 2, 4, 6, 8])) if dim > 1 else 1.0
    stretch = condition ** (rng.permutation(np.linspace(0, 0.5, dim)))
    rotation = stats.ortho_group.rvs(dim, random_state=rng) if dim > 1 else np.eye(1)
    matrix = stretch[:, None] * rotation
    warp = float(rng.choice([0, 0.5])) if dim > 1 else 0.0
    # Each coordinate is shifted by a function of one earlier in this order, so the warp inverts.
    order = rng.permutation(dim)
    coupling = np.zeros((dim, dim))
    coupling[order[1:], order[:-1]] = warp
    centre = rng.normal(size=dim)

    def inner(x, xp):
        z = (x - centre) @ matrix.T
        return z + xp.tanh(z) @ coupling.T

    def smooth(x):
        y = inner(x, jnp)
        rest = y[len(functions) :]
        return jnp.sum(rest**2 + quartic * rest**4) + sum(
            f(y[k], jnp) for k, f in enumerate(functions)
        )

    half = np.abs(np.linalg.inv(matrix)) @ (_outward(functions, dim, warp) + warp)
    width = float(10.0 ** rng.choice([0, 0, 0, 1, 2, 3, 4, 5]))
    half = np.full(dim, half.max() * width)
    shift = rng.uniform(0, 0.3, dim) * half
    space = spaces.Box(centre - half - shift, centre + half + 0.3 * half - shift)

    # Any rising function of the energy above its highest barrier leaves the tree alone.
    roof = barriers.max() + rng.uniform(5, 20)
    walls = ["none", "none", "steep"] + ["flat"] * (dim <= 2 and width * condition == 1)
    wall = str(rng.choice(walls))

    def energy(x):
        value = smooth(x)
        if wall == "flat":
            return jnp.where(value < roof, value, 1e200)
        return value + (wall == "steep") * 1e10 * jnp.maximum(value - roof, 0) ** 2

    def law(rng, count):
        """Under a wall, the draws are colder and then reweighted."""
        every = functions + [lambda y, xp, c=c: y**2 + c * y**4 for c in quartic]
        reach = 2 * _REACH
        beta = 1.0 if wall == "none" else exact_draws.beta_below(every, -reach, reach, roof)
        y, value, log_z = exact_draws.sample(every, -reach, reach, count, rng, beta)
        for earlier, later in itertools.pairwise(order):
            y[:, later] -= warp * np.tanh(y[:, earlier])
        x = centre + np.linalg.solve(matrix, y.T).T
        logs = log_z - np.log(stretch).sum() + (beta - 1) * value
        inside = np.all((x >= centre - half - shift) & (x <= centre + 1.3 * half - shift), axis=1)
        return x, np.where(inside & ((wall == "none") | (value < roof)), logs, -np.inf)

    traits = {"dim": dim, "condition": condition, "width": width, "warp": warp, "wall": wall}
    return energy, space, energies, barriers, lambda x: _nearest(points, inner(x, np)), traits, law


def _outward(functions, dim, warp):
    """For each axis, a reach beyond which the energy surely rises away from the centre.

    No minimum can then lie on a bound. The rise along a ray is at least the sum over the axes of
    y f'(y) - warp |f'(y)|, so one term has to outweigh the least of all the others.
    """
    y = np.linspace(-40, 40, 16001)
    slopes = [np.gradient(f(y, np), y) for f in functions] + [2 * y] * (dim - len(functions))
    rises = np.array([y * slope - warp * np.abs(slope) for slope in slopes])
    debt = 1 - 1.5 * np.minimum(rises.min(axis=1), 0).sum()
    return np.array([np.abs(y[rise <= debt]).max() for rise in rises])


def _torus(rng, kind, dim):
    dim = dim or int(rng.choice(_DIMENSIONS[:-2]))
    functions = [_waves(rng, count) for count in _counts(rng, dim)]
    low = 0.0123
    points, energies, barriers = _tree(functions, low, low + 2 * np.pi + 2e-4, True)
    points = np.pad(points, ((0, 0), (0, dim - len(functions))))
    # Whole shears, each of determinant 1, map the torus onto itself.
    matrix = np.eye(dim)
    for _ in range(dim // 2):
        a, b = rng.choice(dim, 2, replace=False)
        matrix[a] += rng.choice([-1, 1]) * matrix[b]

    def energy(x):
        y = matrix @ x
        rest = jnp.sum(1 - jnp.cos(y[len(functions) :]))
        return rest + sum(f(y[k], jnp) for k, f in enumerate(functions))

    def identify(x):
        return _nearest(points, x @ matrix.T, 2 * np.pi)

    def law(rng, count):
        every = functions + [lambda y, xp: 1 - xp.cos(y)] * (dim - len(functions))
        y, _, log_z = exact_draws.sample(every, 0, 2 * np.pi, count, rng)
        return np.linalg.solve(matrix, y.T).T % (2 * np.pi), np.full(count, log_z)

    space = spaces.Torus(np.zeros(dim), 2 * np.pi)
    return energy, space, energies, barriers, identify, {"dim": dim}, law


def _bits(rng, kind, _):
    """A glass, whose energies may be rounded into plateaus, and its highest states forbidden."""
    count = int(rng.integers(4, 13))
    spins = 2 * oracles.all_bits(count) - 1
    table = np.einsum("si,ij,sj->s", spins, np.triu(rng.normal(size=(count, count)), 1), spins)
    table += spins @ rng.normal(size=count) + rng.choice([0, 1]) * rng.normal(size=len(spins))
    rounded = bool(rng.random() < 0.4)
    table = np.round(table / 2) if rounded else table
    minima, barriers, _ = oracles.enumerate_bits(table)
    wall = str(rng.choice(["none", "flat"]))
    if wall == "flat":
        table = np.where(table > barriers.max() + 1, 1e12, table)
    which = np.full(len(table), -1)
    for number, members in enumerate(minima):
        which[members] = number
    powers = 1 << np.arange(count)

    def energy(bits):
        return jnp.asarray(table)[bits.astype(int) @ powers]

    def law(*_):
        return oracles.all_bits(count), count * np.log(2) - table

    def identify(bits):
        return which[bits @ powers]

    traits = {"dim": count, "rounded": rounded, "wall": wall}
    space = spaces.Bits(count)
    return energy, space, np.diag(barriers), barriers, identify, traits, law
