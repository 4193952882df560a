"""Atoms in a cell that may repeat, of which some may be fixed."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxelm.spaces._base import REACH, Chart, Charts, PyTree, Space, eased, uneased

_UNIT = 6.0
"""In bonds, as in the container of a small cluster. It is the same in a cell of any size."""
_VACUUM = 3.0
"""In bonds, on either side of the atoms."""


class Cell(Space):
    """Positions of shape (atoms, 3). The fixed ones are part of every point.

    Along an axis that does not repeat no wall stops a descent, but samples keep within a layer of
    vacuum around the given atoms.
    """

    _static = (*Space._static, "_species", "_masses", "_free", "_repeats")

    def __init__(
        self,
        positions: np.ndarray,
        species: tuple[str, ...],
        masses: tuple[float, ...],
        cell: np.ndarray,
        repeats: tuple[bool, ...],
        free: tuple[int, ...],
        bond: float,
    ) -> None:
        self._measure(positions.shape, 3 * len(free), positions, _UNIT * bond)
        self._species, self._masses, self._free, self._repeats = species, masses, free, repeats
        self._cell, self._periodic = cell, any(repeats)
        periodic = np.array(repeats)
        across = np.linalg.svd(cell * periodic[:, None])[2][periodic.sum() :]
        heights = (positions - positions.mean(axis=0)) @ across.T
        self._axes = cell.copy()
        """The cell's vectors where it repeats, and others across those that span the samples."""
        self._axes[~periodic] = across * 2 * (np.abs(heights).max(axis=0) + _VACUUM * bond)[:, None]
        self._inverse, self._middle = np.linalg.inv(self._axes), positions.mean(axis=0)

    def __repr__(self) -> str:
        return f"<{len(self._species)} atoms in a cell, {len(self._free)} of them free>"

    def _layout(self) -> dict[str, Any]:
        atoms = {"species": self._species, "cell": self._cell.tolist(), "periodic": self._repeats}
        return super()._layout() | {"atoms": {name: list(value) for name, value in atoms.items()}}

    def _bounds(self) -> tuple[PyTree, PyTree]:
        fixed = ~np.isin(np.arange(len(self._species)), self._free)[:, None]
        low, high = (np.where(fixed, self._unravel(self._origin), s * np.inf) for s in (-1, 1))
        return low, high

    def _mobile(self, x: Any) -> Any:
        return self._unravel(x)[..., np.array(self._free), :]

    def _with(self, mobile: Array) -> Array:
        """The point whose free atoms are there."""
        home = jnp.asarray(self._unravel(self._origin))
        return home.at[np.array(self._free)].set(mobile.reshape(-1, 3)).ravel()

    def _shares(self, x: Any) -> Any:
        """Of the axes, from the middle to each free atom."""
        return (self._mobile(x) - self._middle) @ self._inverse

    def _shift(self, x: Any, reference: Any) -> Any:
        xp = x.__array_namespace__()
        turns = xp.floor(self._unravel(x - reference) @ self._inverse + 0.5) * np.array(
            self._repeats
        )
        moves = turns @ self._axes
        return x - moves.reshape(*moves.shape[:-2], self._size)

    def _wrap(self, x: Any) -> Any:
        """Each atom is shown nearest to where it was given."""
        return self._shift(x, self._origin)

    def _embed(self, x: Any) -> Any:
        xp, shares = x.__array_namespace__(), self._shares(x)
        lengths = xp.sqrt((self._axes**2).sum(axis=1)) / self._unit[0] / (2 * np.pi)
        angles, repeats = 2 * np.pi * shares, np.array(self._repeats)
        both = xp.stack([xp.where(repeats, xp.sin(angles), angles), repeats * xp.cos(angles)], -2)
        return (both * lengths).reshape(*x.shape[:-1], 2 * self._dim)

    def _project(self, x: Array) -> Array:
        return self._wrap(self._with(self._mobile(x)))

    def _admits(self, x: Array, slack: float) -> Array:
        moved = self._wrap(x - self._with(self._mobile(x)) + self._origin) - self._origin
        return jnp.all(jnp.abs(moved) <= (slack + 1e-12) * self._unit)

    def _contains(self, x: Array, slack: float) -> Array:
        inside = (jnp.abs(self._shares(x)) <= 0.5 + slack) | np.array(self._repeats)
        return self._admits(x, slack) & jnp.all(inside)

    def _sample(self, key: Array) -> Array:
        shares = jax.random.uniform(key, (len(self._free), 3)) - 0.5
        return self._with(self._middle + shares @ self._axes)

    def _log_size(self) -> float:
        return len(self._free) * float(np.linalg.slogdet(self._axes)[1])

    def _angles(self) -> np.ndarray:
        return np.tile(self._repeats, len(self._free))

    def _charts(self) -> Charts:
        unit, home, repeats = self._unit[0], self._mobile(self._origin), np.array(self._repeats)
        affine = Chart(
            lambda u: self._with(home.ravel() + unit * u),
            lambda x: (self._mobile(x) - home).ravel() / unit,
        )
        spans = np.where(repeats, 2 * np.pi, 2 * REACH)

        def point(u: Array) -> Array:
            u = u.reshape(-1, 3)
            return self._with(
                self._middle + jnp.where(repeats, u, eased(u)[0]) / spans @ self._axes
            )

        def coords(x: Array) -> Array:
            v = self._shares(x) * spans
            return jnp.where(repeats, v, uneased(jnp.where(repeats, 0, v))).ravel()

        def log_volume(u: Array) -> Array:
            edges = self._axes / spans[:, None]
            each = jnp.log(jnp.abs(jnp.cross(edges[0], edges[1]) @ edges[2]))
            return len(self._free) * each + jnp.sum(~repeats * eased(u.reshape(-1, 3))[1])

        return Charts(affine, affine, affine, Chart(point, coords, log_volume=log_volume))
