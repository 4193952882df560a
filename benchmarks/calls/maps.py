"""Calls that need an energy."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
from scipy import optimize

import jaxelm
from benchmarks.calls import drawn
from jaxelm import formats, models, plot, spaces


def _energy(x, data):
    """Styblinski and Tang's, flattened and coupled."""
    return jnp.sum(x**4 - 16 * x**2 + 5 * x) / 20 + data["pull"] * x[1:] @ x[:-1]


def surface(large):
    """2 dimensions and 100 points, or 6 dimensions, 64 minima and 10,000 points."""
    dim, count = (6, 10_000) if large else (2, 100)
    points = np.random.default_rng(0).uniform(-5, 5, (count, dim))

    def build(pull):
        return jaxelm.Problem(_energy, spaces.Box([(-5, 5)] * dim), {"pull": pull})

    def energy(x):
        return _energy(x, {"pull": 0.02})

    def plain(x):
        slope = (4 * x**3 - 32 * x + 5) / 20 + 0.02 * (np.append(x[1:], 0) + np.append(0, x[:-1]))
        return np.sum(x**4 - 16 * x**2 + 5 * x) / 20 + 0.02 * x[1:] @ x[:-1], slope

    def restarts():
        return [optimize.minimize(plain, x, jac=True, method="L-BFGS-B") for x in points]

    def curvatures():
        return np.linalg.eigh(jax.jit(jax.vmap(jax.hessian(energy)))(points))

    scipy, quiet = ("SciPy's L-BFGS-B from each point", restarts), {"progress": False}
    problem = yield "Problem", lambda: build(0.02)
    vmapped = ("jit and vmap", lambda: np.array(jax.jit(jax.vmap(lambda x: energy(x)))(points)))
    yield "evaluate", lambda: jaxelm.evaluate(problem, points), *vmapped
    yield "descend", lambda: jaxelm.descend(problem, points), *scipy
    yield "normal_modes", lambda: jaxelm.normal_modes(problem, points), "jax.hessian", curvatures
    seeds = itertools.count()
    found = yield "explore", lambda: jaxelm.explore(problem, seed=next(seeds), **quiet)
    other = yield "exact", lambda: jaxelm.exact(problem)
    last = len(found) - 1
    basins = yield "locate", lambda: jaxelm.locate(problem, found, points), *scipy
    yield "extend", lambda: jaxelm.extend(problem, found, points), *scipy
    way = yield "path", lambda: jaxelm.path(problem, found, 0, last)
    yield "connect", lambda: jaxelm.connect(problem, found.minimum(0), found.minimum(last))
    yield "merge", lambda: jaxelm.merge(problem, [found, other])
    yield "distance", lambda: jaxelm.distance(problem, found, other)
    yield "draw", lambda: jaxelm.draw(problem, found, count)
    yield "to_arviz", lambda: formats.to_arviz(problem, found, count)
    yield "embed", lambda: jaxelm.embed(problem, found)
    yield "sensitivity", lambda: jaxelm.sensitivity(problem, found)
    yield "at_temperature", lambda: found.at_temperature(0.7).mass
    yield "density_of_states", found.density_of_states
    yield "plot.path", drawn(plot.path, problem, way)
    yield "plot.histograms", drawn(plot.histograms, found, {"uniform": basins})
    yield "plot.convergence", drawn(plot.convergence, found)
    yield "plot.thermodynamics", drawn(plot.thermodynamics, found)
    short = {"max_steps": 2000, "weigh": False} | quiet
    swept = yield "sweep", lambda: jaxelm.sweep(build, {"pull": [0.01, 0.03]}, **short)
    yield "plot.heat_map", drawn(plot.heat_map, swept)
    tracks = yield "track", lambda: jaxelm.track(build, np.linspace(0, 0.05, 6), maps=2, **short)
    yield "plot.tracks", drawn(plot.tracks, tracks)
    yield "from_numpy", lambda: models.from_numpy(plain, problem.space, jac=True)
    if not large:
        yield "plot.surface", drawn(plot.surface, problem, found)
