"""Alkanes with TraPPE's parameters, and small clusters with published minima."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
from scipy import optimize

from jaxelm import models
from reference import clusters
from reference.real.answers import Real

ROOM = 300 * clusters.BOLTZMANN


def alkane(carbons):
    """Mirror images are one minimum, but the two ends are told apart."""
    i, j = np.triu_indices(carbons, 4)
    ends = np.isin(np.arange(carbons), [0, carbons - 1])
    depth, size = clusters.BOLTZMANN * np.where(ends, 98, 46), np.where(ends, 3.75, 3.95)

    def energy(x):
        sixth = (((size[i] + size[j]) / 2) ** 2 / jnp.sum((x[i] - x[j]) ** 2, 1)) ** 3
        return clusters.chain(x) + jnp.sum(4 * np.sqrt(depth[i] * depth[j]) * sixth * (sixth - 1))

    problem = models.cluster(energy, [f"C{k}" for k in range(carbons)], bond=1.54)
    real = Real(problem, _conformers(energy, carbons), temperature=ROOM)
    if carbons > 4:
        return real._replace(complete=real.energies.min() + 2)
    trans = clusters.trans_share(ROOM)
    return real._replace(mass=np.array([trans, 1 - trans]), label=lambda m: 1 * (m.energies > 0.4))


def _conformers(energy, carbons):
    """By BFGS from a grid of torsions."""
    with jax.enable_x64(True):
        slope = jax.jit(jax.value_and_grad(lambda x: energy(x.reshape(-1, 3))))
        grid = itertools.product(np.radians([62, 179, 296]), repeat=carbons - 3)
        ends = [optimize.minimize(slope, _built(t).ravel(), jac=True, tol=1e-7) for t in grid]
    shapes = np.array([clusters.distances(end.x.reshape(-1, 3), np) for end in ends])
    first = np.argmax(np.abs(shapes[:, None] - shapes).max(axis=2) < 1e-3, axis=1)
    return np.array([ends[k].fun for k in np.unique(first)])


def _built(torsions):
    bend = np.radians(180 - 114)
    x = [np.zeros(3), np.array([1, 0, 0]), np.array([1 + np.cos(bend), np.sin(bend), 0])]
    for torsion in torsions:
        along = x[-1] - x[-2]
        normal = np.cross(x[-2] - x[-3], along) / np.sin(bend)
        across = np.cos(torsion) * np.cross(normal, along) + np.sin(torsion) * normal
        x.append(x[-1] + np.cos(bend) * along + np.sin(bend) * across)
    return 1.54 * np.array(x)


def _published(problem, energies, temperature, **more):
    return Real(problem, np.array(energies), temperature=temperature, **more)


PROBLEMS = {
    "butane": lambda: alkane(4),
    "pentane": lambda: alkane(5),
    "hexane": lambda: alkane(6),
    "argon_6": lambda: _published(models.lennard_jones(6), [-12.712062, -12.302928], 0.1),
    "argon_7": lambda: _published(
        models.lennard_jones(7), [-16.505384, -15.935043, -15.593211, -15.533060], 0.1
    ),
    "argon_8": lambda: _published(
        models.lennard_jones(8), [-19.821489, -19.765298], 0.1, complete=-19.5
    ),
    "thomson_16": lambda: _published(
        models.cluster(clusters.coulomb, ["e"] * 16, on_sphere=True), [92.911655, 92.920354], 0.01
    ),
}
