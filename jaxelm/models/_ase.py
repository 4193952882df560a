"""Atoms of the Atomic Simulation Environment, with any of its calculators."""

import dataclasses
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxelm.models._cell_symmetry import CellLikeness
from jaxelm.models._cluster import in_free_space, radius_for
from jaxelm.models._cluster_moves import BOND, exchange
from jaxelm.models._cluster_symmetry import Likeness
from jaxelm.models._foreign import from_numpy
from jaxelm.problem import Problem
from jaxelm.spaces.geometry import Cell, Geometry, Molecule

_SHAKE = 0.3
"""In bonds, at most: how far a start moves each of some atoms along each axis."""


def from_ase(atoms: Any) -> Problem:
    """Some `ase.Atoms` with their calculator, cell, fixed atoms and masses.

    A point is the whole `positions` array, in angstroms, and energies are in electronvolts. Like
    atoms that are free may change places. With no fixed atom translations are symmetries too and,
    if no axis repeats, rotations and reflections. See `from_numpy` for how calls are spared.

    Args:
        atoms: they are copied, and share the calculator. `FixAtoms` is the only constraint.
    """
    if not hasattr(atoms, "get_potential_energy") or not hasattr(atoms, "positions"):
        raise TypeError(f"from_ase needs an ase.Atoms, got {atoms!r:.60}.")
    if atoms.calc is None:
        raise ValueError("The atoms have no calculator. Give them one, as in atoms.calc = EMT().")
    free, own = _free_atoms(atoms), atoms.copy()
    own.set_constraint()
    own.calc, positions, cell = atoms.calc, atoms.positions.copy(), np.array(atoms.cell)
    repeats = tuple(map(bool, atoms.pbc))
    if np.linalg.matrix_rank(cell * atoms.pbc[:, None]) < sum(repeats):
        raise ValueError("The atoms are periodic along an axis that has no cell vector. Set both.")
    species, masses = tuple(atoms.get_chemical_symbols()), tuple(atoms.get_masses().tolist())
    traits = (
        atoms.numbers,
        masses,
        atoms.get_initial_charges(),
        atoms.get_initial_magnetic_moments(),
    )
    kinds = np.unique(np.column_stack(traits)[free], axis=0, return_inverse=True)[1].ravel()
    bond = _bond(atoms)

    def calculated(x: np.ndarray) -> tuple[float, np.ndarray]:
        own.positions = x
        forces = own.get_forces()
        return _energy(own), -forces

    calculated.__name__ = type(atoms.calc).__name__
    shaken = partial(_shaken, positions, free, bond)
    if not any(repeats) and len(free) == len(atoms):
        reach = np.linalg.norm(positions - positions.mean(axis=0), axis=1).max()
        radius = max(radius_for(len(atoms), bond / BOND), 1.5 * reach + bond)
        problem = from_numpy(calculated, Molecule(positions, species, masses, radius), jac=True)
        problem = in_free_space(problem, Likeness(kinds, bond / BOND))

        def start(key: Array) -> Array:
            choosing, key = jax.random.split(key)
            built = positions.mean(axis=0) + problem.starts(key)
            return jnp.where(jax.random.bernoulli(choosing, 1 / 4), shaken(key), built)

        return dataclasses.replace(problem, starts=start)
    space = Cell(positions, species, masses, cell, repeats, tuple(free.tolist()), bond)
    like = CellLikeness(Geometry(space), kinds, free, bond)
    return dataclasses.replace(
        from_numpy(calculated, space, jac=True),
        symmetry=like.align,
        invariants=like.invariants,
        zero_modes=like.zero_modes if like.floating else None,
        proposals=[partial(exchange, free[np.argwhere(kinds[:, None] < kinds)])]
        * bool(kinds.any()),
        starts=shaken,
    )


def _energy(atoms: Any) -> float:
    """The one whose gradient the forces are. With smeared occupations that is the free energy."""
    consistent = "free_energy" in getattr(atoms.calc, "results", ())
    return atoms.get_potential_energy(force_consistent=consistent)


def _free_atoms(atoms: Any) -> np.ndarray:
    from ase.constraints import FixAtoms

    free = np.ones(len(atoms), bool)
    for constraint in atoms.constraints:
        if not isinstance(constraint, FixAtoms):
            raise ValueError(
                f"from_ase takes no {type(constraint).__name__} constraint. Remove it, or fix "
                "whole atoms with FixAtoms."
            )
        free[constraint.get_indices()] = False
    if not free.any() or len(atoms) < 2:
        raise ValueError("The atoms have nothing to move. Give two or more, and leave one free.")
    return np.flatnonzero(free)


def _bond(atoms: Any) -> float:
    """The usual distance to an atom's nearest neighbour."""
    distances = atoms.get_all_distances(mic=atoms.pbc.any())
    np.fill_diagonal(distances, np.inf)
    if not 0 < (bond := float(np.median(distances.min(axis=1)))) < np.inf:
        raise ValueError("Most of the atoms lie on top of others. Give them their positions.")
    return bond


def _shaken(positions: np.ndarray, free: np.ndarray, bond: float, key: Array) -> Array:
    """The given structure, with one free atom or many moved."""
    choosing, sizing, moving = jax.random.split(key, 3)
    share, size = jax.random.uniform(sizing, (2,))
    ranks = jax.random.uniform(choosing, (len(free), 1))
    moved = ranks <= jnp.maximum(ranks.min(), float(len(free)) ** -share)
    move = _SHAKE * bond * size * moved * jax.random.normal(moving, (len(free), 3))
    return jnp.asarray(positions).at[free].add(move)
