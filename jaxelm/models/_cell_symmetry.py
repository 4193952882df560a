"""What the energy of atoms in a cell does not depend on: which of two like free atoms is which and,
if none is fixed, a translation of them all."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxelm.models._cluster_symmetry import UNLIKE, matching, members
from jaxelm.spaces.geometry import Geometry

_PROBES, _ANCHORS = 4, 8


class CellLikeness(NamedTuple):
    """Which structures in a `Cell` are one."""

    geometry: Geometry
    kinds: np.ndarray
    """Of the free atoms."""
    free: np.ndarray
    bond: float

    @property
    def floating(self) -> bool:
        """Whether no atom is fixed."""
        return 3 * len(self.free) == self.geometry.size

    def invariants(self, x: Array) -> Array:
        """Some numbers for each free atom, sorted within its kind."""
        marks = self._marks(x)
        return jnp.concatenate([jnp.sort(marks[atoms], axis=0) for atoms in members(self.kinds)])

    def align(self, x: Array, reference: Array) -> Array:
        """It is exact for structures that nearly match, and otherwise a good image."""
        unlike = UNLIKE * (self.kinds[:, None] != self.kinds)
        goal, own = reference[self.free], x[self.free]

        def costs(own: Array) -> Array:
            return jnp.sum(self._shortest(own - goal[:, None]) ** 2, axis=-1) + unlike

        if self.floating:  # The atoms most like the reference's oddest one are laid on it in turn.
            ours, theirs = self._marks(x), self._marks(reference)
            odd = jnp.argmax(jnp.sum((theirs - theirs.mean(axis=0)) ** 2, axis=1))
            misfit = jnp.sum((ours - theirs[odd]) ** 2, axis=1) + jnp.asarray(unlike)[odd]
            like = jax.lax.top_k(-misfit, min(_ANCHORS, len(own)))[1]
            moves = jnp.concatenate([jnp.zeros((1, 3)), goal[odd] - own[like]])
            fits = jax.lax.map(lambda move: costs(own + move).min(axis=1).sum(), moves)
            own += moves[jnp.argmin(fits)]
        offsets = self._shortest(own[matching(costs(own))] - goal)
        return x.at[self.free].set(goal + offsets - self.floating * offsets.mean(axis=0))

    def zero_modes(self, x: Array) -> Array:
        """The three translations."""
        return jnp.eye(3)[:, None] + 0 * x

    def _shortest(self, offsets: Array) -> Array:
        axes, repeats = self.geometry.cell_axes()
        return offsets - jnp.round(offsets @ np.linalg.inv(axes)) * repeats @ axes

    def _marks(self, x: Array) -> Array:
        """Where each free atom is: in the cell or, if all float, among the others. The latter is
        their density at a few places beside it, which no rotation leaves alike."""
        (axes, _), rng = self.geometry.cell_axes(), np.random.default_rng(0)
        lengths = np.linalg.norm(axes, axis=1)
        shares = x[self.free] @ np.linalg.inv(axes)
        if not self.floating:
            waves = [
                wave(2 * np.pi * shares) * lengths / (2 * np.pi) for wave in (jnp.sin, jnp.cos)
            ]
            return jnp.hstack(waves) @ rng.normal(size=(6, _PROBES)) / 2
        probes = rng.normal(size=(_PROBES, 3)) * self.bond / 2 @ np.linalg.inv(axes)
        apart = (shares - shares[:, None])[:, :, None] - probes
        squares = jnp.sum((jnp.sin(np.pi * apart) * lengths / (np.pi * self.bond)) ** 2, axis=-1)
        weights = rng.uniform(0.5, 1.5, self.kinds.max() + 1)[self.kinds]
        return self.bond * jnp.einsum("ijk,j->ik", 1 / (1 + squares), weights)
