"""Energies for proofs, and how a proof is held to a known tree."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np

import jaxelm
from jaxelm import proofs, spaces
from jaxelm.spaces.geometry import Geometry
from reference import generated, oracles


def needle(dim, width=1e-5):
    """On the side of a bowl, and far deeper."""

    def energy(x):
        return x @ x - 8 * jnp.exp(-jnp.sum((x - 0.7) ** 2) / width**2)

    return jaxelm.Problem(energy, spaces.Box([-2] * dim, 2))


def coupled_wells(dim):
    """A chain of tilted double wells. It has 2**dim minima, and a saddle for each single flip."""

    def energy(x):
        return jnp.sum((x**2 - 1) ** 2 + np.linspace(0.05, 0.3, dim) * x) + 0.1 * x[1:] @ x[:-1]

    return jaxelm.Problem(energy, spaces.Box([-2] * dim, 2))


def hartmann():
    """In six dimensions. Its lowest minimum is published as -3.32237."""
    steepness = [[10, 3, 17, 3.5, 1.7, 8], [0.05, 10, 17, 0.1, 8, 14]]
    steepness += [[3, 3.5, 1.7, 10, 17, 8], [17, 8, 0.05, 10, 0.1, 14]]
    centres = [[1312, 1696, 5569, 124, 8283, 5886], [2329, 4135, 8307, 3736, 1004, 9991]]
    centres += [[2348, 1451, 3522, 2883, 3047, 6650], [4047, 8828, 8732, 5743, 1091, 381]]

    def energy(x):
        squares = np.array(steepness) * (x - np.array(centres) / 1e4) ** 2
        return -np.array([1, 1.2, 3, 3.2]) @ jnp.exp(-squares.sum(axis=1))

    return jaxelm.Problem(energy, spaces.Box([0] * 6, 1))


def sine_fit():
    """Amplitude, frequency and phase, for 25 noisy points."""
    rng = np.random.default_rng(0)
    times = np.sort(rng.uniform(0, 10, 25))
    y = 1.5 * np.sin(2.1 * times + 0.7) + 0.3 * rng.normal(size=25)

    def energy(b):
        return jnp.sum((b[0] * jnp.sin(b[1] * times + b[2]) - y) ** 2)

    return jaxelm.Problem(energy, spaces.Box([0.1, 0.1, -3.2], [3, 4, 3.2]))


def provable(seed):
    """A generated energy on a box or a torus, in 1 to 4 dimensions."""
    cases = (generated.generate(seed + 10_000 * k, 1 + seed % 4) for k in itertools.count())
    return next(case for case in cases if case.traits["kind"] != "bits")


def proven(problem, most_cost=np.inf):
    """The proof alone, with no map."""
    geometry, data = Geometry(problem.space), [] if problem.data is None else [problem.data]
    with jax.enable_x64(True):
        trace = jax.make_jaxpr(lambda x: problem.energy(geometry.unravel(x), *data))
        energy = proofs.Energy(trace(np.zeros(geometry.size)))
    proof = proofs.Proof.begin(proofs.Domain(*geometry.sides()))
    while not proof.finished and proof.cost < most_cost:
        proof.step(energy)
    return proof


def faults(case, proof):
    """What a proof says below its level that the generated tree does not, in words."""
    points, level = proof.points, proof.level
    slack = 1e-6 * (np.ptp(case.barriers) or case.traits["unit"]) + 1e-12 * abs(case.energies).max()
    rows = np.flatnonzero(points.falling == 0)
    found = case.identify(points.x[rows]) if len(rows) else rows
    if len(set(found) - {-1}) < len(rows):
        return "false or repeated minima"
    if set(np.flatnonzero(case.energies < level - slack)) - set(found):
        return "minima missing"
    if np.any(np.abs(points.floor[rows] - case.energies[found]) > slack):
        return "wrong energies"
    weights = np.where(np.eye(len(rows)), points.floor[rows], np.inf)
    traced = proof.ends[:, 0] >= 0
    a, b = np.searchsorted(rows, proof.ends[traced]).T
    np.minimum.at(weights, (np.append(a, b), np.append(b, a)), np.tile(points.floor[traced], 2))
    ours, true = np.minimum([oracles.minimax(weights), case.barriers[np.ix_(found, found)]], level)
    return "wrong barriers" if level > -np.inf and np.any(np.abs(ours - true) > slack) else ""
