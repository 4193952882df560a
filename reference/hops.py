"""Hops and isomerisations of atoms, with ASE's EMT calculator and its nudged elastic band.

Each case gives the atoms before and after, neither relaxed. The surfaces follow ASE's tutorials.
"""

import itertools

import jax.numpy as jnp
import numpy as np
from ase import Atoms
from ase.build import add_adsorbate, bulk, fcc100, fcc110, fcc111
from ase.calculators.emt import EMT
from ase.constraints import FixAtoms
from ase.mep import NEB
from ase.optimize import BFGS

import jaxelm


def _counting():
    """Makes calculators that add to one list with each calculation."""

    class Counting(EMT):
        def calculate(self, *arguments, **others):
            make.calls.append(1)
            super().calculate(*arguments, **others)

    def make():
        return Counting()

    make.calls = []
    return make


def _ends(before, moved):
    """`moved` has the new place of each atom that moves."""
    after, calculator = before.copy(), _counting()
    after.positions[list(moved)] = list(moved.values())
    before.calc, after.calc = calculator(), calculator()
    return before, after, calculator


def _covered(slab, symbol, height, site, free_layers=1):
    add_adsorbate(slab, symbol, height, site)
    slab.center(axis=2, vacuum=4.0)
    slab.set_constraint(FixAtoms(mask=slab.get_tags() > free_layers))
    return slab


def adatom():
    """Gold hops between two hollows of aluminium (100)."""
    slab = _covered(fcc100("Al", size=(2, 2, 3)), "Au", 1.7, "hollow")
    return _ends(slab, {-1: slab.positions[-1] + slab.cell[0] / 2})


def exchange():
    """Aluminium takes the place of an atom of its own (100) surface, and pushes that one up."""
    slab = _covered(fcc100("Al", size=(3, 3, 3)), "Al", 1.8, "hollow")
    top, surface = slab.positions[-1], np.flatnonzero(slab.get_tags() == 1)
    below = surface[np.argmin(np.linalg.norm(slab.positions[surface] - top, axis=1))]
    step = (slab.positions[below] - top) * [2, 2, 0]
    return _ends(slab, {-1: slab.positions[below], below: top + step})


def terrace():
    """Platinum goes from one kind of hollow of its own (111) surface to the other. The cell is
    skew."""
    slab = _covered(fcc111("Pt", size=(3, 3, 3)), "Pt", 2.0, "fcc", 2)
    return _ends(slab, {-1: slab.positions[-1] + (slab.cell[0] + slab.cell[1]) / 9})


def channel():
    """Copper moves along a channel of its own (110) surface."""
    slab = _covered(fcc110("Cu", size=(2, 3, 4)), "Cu", 1.2, "hollow", 2)
    return _ends(slab, {-1: slab.positions[-1] + slab.cell[1] / 3})


def vacancy():
    """An atom of nickel jumps into a vacancy. No atom is fixed, so the two ends are equivalent."""
    crystal = bulk("Ni", cubic=True).repeat(2)
    hole = crystal.pop(0).position
    return _ends(crystal, {0: hole})


def isomer():
    """The cap of an octahedron of silver moves to the next face."""
    cluster = Atoms("Ag7", 1.93 * np.vstack([np.eye(3), -np.eye(3), np.ones(3)]))
    return _ends(cluster, {-1: cluster.positions[-1] * [1, 1, -1]})


CASES = (adatom, exchange, terrace, channel, vacancy, isomer)


def elastic_band(case, fmax):
    """The barrier above the first end by a climbing band of three images; and its calculations,
    with those that relax the ends."""
    before, after, calculator = case()
    for end in (before, after):
        BFGS(end, logfile=None).run(fmax)
    images = [before, *(before.copy() for _ in range(3)), after]
    for image in images[1:-1]:
        image.calc = calculator()
    free = not before.pbc.any()
    band = NEB(images, climb=True, method="improvedtangent", remove_rotation_and_translation=free)
    band.interpolate("idpp" if free else "linear", apply_constraint=False)
    BFGS(band, logfile=None).run(fmax, 1000)
    energies = [image.get_potential_energy() for image in images]
    return max(energies) - energies[0], len(calculator.calls)


def crystal(cells=3):
    """Lennard-Jones atoms on all but one site of a periodic crystal, as a plain problem on a torus;
    and those sites. The potential fades out between 1.9 and 2.3, as JAX-MD's does, or nearer
    in a box too small for that."""
    side = 1.56 * cells
    sites = np.array([p for p in itertools.product(range(2 * cells), repeat=3) if sum(p) % 2 == 0])
    x, inner, outer = sites[1:] * 0.78 + 0.3, *(np.array([1.9, 2.3]) - 0.78 * (cells < 3)) ** 2

    def energy(x):
        offsets = x[:, None] - x
        squares = jnp.sum((offsets - side * jnp.round(offsets / side)) ** 2, -1) + 9 * np.eye(
            len(x)
        )
        near = jnp.clip(squares, inner, outer)
        fading = (outer - near) ** 2 * (outer + 2 * near - 3 * inner) / (outer - inner) ** 3
        return 2 * jnp.sum(fading * (squares**-6 - squares**-3))

    return jaxelm.Problem(energy, jaxelm.spaces.Torus(0 * x, 0 * x + side)), x
