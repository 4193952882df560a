"""What holds a cluster of atoms: a ball, or the unit sphere."""

import copy
from typing import Any

import numpy as np

from jaxelm.spaces._ball import Ball
from jaxelm.spaces._sphere import Sphere

_CRAMPED = 0.9
"""A cluster that reaches so far from its centre, in radii, may be shaped by the wall."""
_LEAST_PLAY = 0.2
"""In radii. A vapour that fills the ball counts as free to move by so much."""
_RAYS, _AT_ONCE = 32, 1024


class Shell(Sphere):
    """A `Sphere` for each atom, on which they all turn together freely."""


class Container(Ball):
    """A `Ball` about the origin for each atom. It is no part of the problem, so a run widens it
    where a minimum needs the room, and takes its translations out of the masses."""

    _static = (*Ball._static, "_masses")

    def __init__(self, masses: tuple[float, ...], radius: float) -> None:
        super().__init__(np.zeros((len(masses), 3)), radius)
        self._masses = masses

    def _corners(self) -> np.ndarray:
        return np.array([-self._unit, self._unit]) / 2

    def _limits(self) -> np.ndarray:
        return self._corners() * np.inf

    def _within(self, corners: np.ndarray) -> "Container":
        wider = copy.copy(self)
        wider._unit = np.full(self._size, 2 * np.abs(corners).max())
        return wider

    def _cramps(self, x: np.ndarray) -> np.ndarray:
        return np.linalg.norm(self._centred(x), axis=-1).max(axis=-1) > _CRAMPED

    def _log_play(self, x: np.ndarray) -> np.ndarray:
        """The log volume of the shifts that keep each cluster inside.

        That set is convex, so rays from a point in it measure it. They are taken in the cluster's
        own axes, where the set is about an ellipsoid.
        """
        heights = (np.arange(_RAYS) + 0.5) * 2 / _RAYS - 1
        angles, rings = np.arange(_RAYS) * np.pi * (3 - np.sqrt(5)), np.sqrt(1 - heights**2)
        rays = np.stack([rings * np.cos(angles), rings * np.sin(angles), heights])
        volumes = []
        for part in np.array_split(x, len(x) // _AT_ONCE + 1):
            atoms = self._centred(part)
            atoms = atoms @ np.linalg.eigh(atoms.mT @ atoms)[1]
            axes = _reach(atoms, np.eye(3)) + _reach(atoms, -np.eye(3))
            lengths = _reach(atoms, axes[:, :, None] * rays)
            volumes.append(np.mean(lengths**3, axis=-1) * axes.prod(axis=-1))
        balls = np.fmax(np.concatenate(volumes), _LEAST_PLAY**3)
        return np.log(4 / 3 * np.pi * balls) + 3 * np.log(self._unit[0] / 2)

    def _centred(self, x: np.ndarray) -> np.ndarray:
        """In radii."""
        atoms = self._unravel(2 * x / self._unit)
        return atoms - atoms.mean(axis=-2, keepdims=True)


class Molecule(Container):
    """The container of some named atoms, about the place where they were given."""

    _static = (*Container._static, "_species")

    def __init__(
        self,
        positions: np.ndarray,
        species: tuple[str, ...],
        masses: tuple[float, ...],
        radius: float,
    ) -> None:
        Ball.__init__(self, 0 * positions + positions.mean(axis=0), radius)
        self._masses, self._species, self._home = masses, species, positions.ravel()

    def _layout(self) -> dict[str, Any]:
        return super()._layout() | {"atoms": {"species": list(self._species)}}


def _reach(atoms: np.ndarray, ways: np.ndarray) -> np.ndarray:
    """How many times each cluster can move by each column, before an atom leaves the unit ball."""
    room = np.maximum(1 - np.sum(atoms**2, axis=-1, keepdims=True), 0)
    along, sizes = atoms @ ways, np.sum(ways**2, axis=-2, keepdims=True) + 1e-300
    return np.min((np.sqrt(along**2 + room * sizes) - along) / sizes, axis=-2)
