"""What the rest of the package may know of a space. Internal.

Inside the package a point is one flat vector: of floats in the user's own units, or of small
integers if the space is discrete. The search keeps to a region, which is all of a bounded space.
"""

import copy
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxelm.spaces._base import Chart, Charts, PyTree, Space
from jaxelm.spaces._box import Box, Torus
from jaxelm.spaces._cell import Cell
from jaxelm.spaces._container import Container, Molecule, Shell
from jaxelm.spaces._discrete import NamedBits
from jaxelm.spaces._lattice import Lattice
from jaxelm.spaces._product import Product
from jaxelm.spaces._sites import Modelled, Sites
from jaxelm.spaces._unbounded import Linked

__all__ = [
    "Cell",
    "Chart",
    "Charts",
    "Container",
    "Geometry",
    "Lattice",
    "Linked",
    "Modelled",
    "Molecule",
    "NamedBits",
    "Shell",
    "Sites",
]

_ARC = 0.05
"""In the space's units: the most by which a coordinate changes along one piece of an arc."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Geometry:
    """A space's flat points, with their metric and their charts or moves."""

    space: Space

    @property
    def size(self) -> int:
        """The length of a flat point."""
        return self.space._size

    @property
    def dim(self) -> int:
        """The degrees of freedom."""
        return self.space._dim

    @property
    def dtype(self) -> str:
        """The type that flat points are kept in."""
        return self.space._dtype

    @property
    def discrete(self) -> bool:
        """Whether the space has a `lattice`. Otherwise it has `charts`."""
        return self.space._discrete

    def layout(self) -> dict[str, Any]:
        """The structure of a point, as JSON."""
        return self.space._layout()

    @property
    def model(self) -> Modelled | None:
        """If the points are the sites of one."""
        return self.space._model if isinstance(self.space, Sites) else None

    def ravel(self, point: PyTree, batch: tuple[int, ...] = (), xp: Any = jnp) -> Any:
        """A user's point, or a batch of the given shape, as flat floats."""
        return self.space._ravel(point, batch, xp)

    def unravel(self, x: Any) -> PyTree:
        """Flat points, with any leading axes, as the user sees them."""
        return self.space._unravel(x)

    def directions(self, v: Any) -> PyTree:
        """Flat displacements, likewise. Where a point has a link, they are in its coordinates."""
        return self.space._directions(v)

    def count(self, points: PyTree) -> int:
        """The length of a user's batch."""
        return self.space._count(points)

    def stored(self, x: Any) -> Any:
        """Flat floats in the type that points are kept in."""
        return self.space._stored(x)

    def project(self, x: Array) -> Array:
        """The nearest point of the space."""
        return self.space._project(x)

    def contains(self, x: Array, slack: float = 0.0) -> Array:
        """Whether a point lies in the region, give or take `slack` of its units."""
        return self.space._contains(x, slack)

    def admits(self, x: Array, slack: float = 0.0) -> Array:
        """Whether a point lies in the space, likewise."""
        return self.space._admits(x, slack)

    def sample(self, key: Array) -> Array:
        """A uniform point of the region."""
        return self.space._sample(key)

    def log_size(self) -> float:
        """The log of the region's volume, or of the number of states."""
        return self.space._log_size()

    # The metric. These serve NumPy batches as well as traced points.

    @property
    def unit(self) -> Any:
        """For each coordinate, the change that counts as a length of 1."""
        return self.space._unit

    def wrap(self, x: Any) -> Any:
        """Points `onto` the space, with periodic coordinates brought into their first period."""
        return self.space._wrap(self.onto(x))

    def onto(self, x: Any) -> Any:
        """The points of the space that points of chords stand for, or NaN where there are none.

        They are the same points unless the space is `curved`.
        """
        return self.space._onto(x)

    def shift(self, x: Any, reference: Any) -> Any:
        """Points moved by whole periods to lie nearest to `reference`."""
        return self.space._shift(x, reference)

    def embed(self, x: Any) -> Any:
        """Unitless features whose Euclidean distance is the distance between near points."""
        return self.space._embed(x)

    def length(self, difference: Any) -> Any:
        """The length of displacements, in the space's units or as the share of sites changed."""
        if self.discrete:
            return (difference != 0).mean(axis=-1)
        scaled = difference / self.unit
        xp = scaled.__array_namespace__()
        return xp.sqrt(xp.einsum("...i,...i", scaled, scaled))

    # A continuous space.

    def charts(self) -> Charts:
        """The coordinates that suit each job."""
        return self.space._charts()

    @property
    def pinned(self) -> bool:
        """Whether a point is a cluster that turns about the origin."""
        return isinstance(self.space, Shell)

    @property
    def curved(self) -> bool:
        """Whether a chord between two points leaves the space."""
        return self.space._curved

    @property
    def flow_size(self) -> int:
        """The number of coordinates in the chart of the flow. The other charts have `dim`."""
        return self.space._flow_size

    def arcs(self, line: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A polyline as points of the space, and the rows at which its own points then stand.

        In a curved space it gains points, so that the way between neighbours is not in doubt.
        """
        if not self.curved:
            return line, np.arange(len(line))
        pieces = np.ceil(np.abs(np.diff(line, axis=0) / self.unit).max(axis=1) / _ARC).clip(1)
        rows = np.append(0, np.cumsum(pieces)).astype(int)
        columns = [np.interp(np.arange(rows[-1] + 1), rows, column) for column in line.T]
        return self.onto(np.column_stack(columns)), rows

    def angles(self) -> np.ndarray:
        """Which coordinates of the free chart are periodic."""
        return self.space._angles()

    def ranges(self) -> tuple[np.ndarray, np.ndarray] | None:
        """The low and the high corner, if the region is a box or a torus."""
        if not isinstance(self.space, Box | Torus):
            return None
        return self.space._origin, self.space._high

    def sides(self) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
        """The low and the high corner, and which coordinates are periodic; if the region is a
        product of boxes and tori."""
        if isinstance(self.space, Product):
            parts = [Geometry(part).sides() for part in self.space._parts]
            if any(part is None for part in parts):
                return None
            low, high, periodic = map(np.concatenate, zip(*parts, strict=True))
            return low, high, periodic
        ranges = self.ranges()
        return ranges and (*ranges, self.space._period > 0)

    def bounds(self) -> np.ndarray:
        """The least and the greatest value of each coordinate, where the space gives it one."""
        return self.space._walls()

    def unrolled(self) -> "Geometry":
        """With which a trace leaves periodic coordinates as they are."""
        space = copy.copy(self.space)
        space._period = 0 * space._period
        return Geometry(space)

    # An unbounded space. Arrays have a row for the low side and one for the high side.

    @property
    def unbounded(self) -> bool:
        """Whether any side is open."""
        return bool(self.open_sides().any())

    def open_sides(self) -> np.ndarray:
        """Where the space goes on beyond its region."""
        return self.space._open_sides()

    def corners(self) -> np.ndarray:
        """Of the region. They are zero for coordinates without an open side."""
        return self.space._corners()

    def within(self, corners: np.ndarray) -> "Geometry":
        """With a region that reaches to these corners on its open sides, as far as it may."""
        wanted = np.where(self.open_sides() | self.contained, corners, self.corners())
        return Geometry(self.space._within(np.clip(wanted, *self.space._limits())))

    # Atoms. The container of a cluster is a region too, though no side of it is open.

    @property
    def contained(self) -> bool:
        """Whether a point is a cluster in free space."""
        return isinstance(self.space, Container)

    @property
    def masses(self) -> tuple[float, ...]:
        """Of the atoms. Any other space has none."""
        return self.space._masses if isinstance(self.space, Container | Cell) else ()

    @property
    def home(self) -> np.ndarray | None:
        """The structure that the space was made from, if it was."""
        if isinstance(self.space, Cell):
            return self.space._origin
        return self.space._home if isinstance(self.space, Molecule) else None

    def cell_axes(self) -> tuple[np.ndarray, np.ndarray]:
        """Of a `Cell`: three vectors that span it, and along which it repeats."""
        assert isinstance(self.space, Cell)
        return self.space._axes, np.array(self.space._repeats)

    def cramps(self, x: np.ndarray) -> np.ndarray:
        """Whether each cluster so nearly fills the container that the wall may shape it."""
        return (
            self.space._cramps(x) if isinstance(self.space, Container) else np.zeros(len(x), bool)
        )

    def log_play(self, x: np.ndarray) -> np.ndarray:
        """The log volume of each cluster's translations, and 0 in any other space."""
        return self.space._log_play(x) if isinstance(self.space, Container) else np.zeros(len(x))

    # A discrete space.

    @property
    def lattice(self) -> Lattice:
        """The table of moves."""
        return self.space._lattice

    def state_count(self) -> int:
        """How many states there are."""
        return self.space._state_count()

    def states(self) -> np.ndarray:
        """Every state."""
        return self.space._states()

    def line(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """The states from `a` to `b`, a move apart, changing the coordinates in their order."""
        return self.space._line(a, b)

    def moves(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """The moves along that line."""
        return self.space._moves(a, b)

    @property
    def flips(self) -> bool:
        """Whether move `m` just flips coordinate `m`, so that no table of moves need be read."""
        return self.space._flips

    def allowed(self, x: Array) -> Any:
        """Which moves lead from one state to another."""
        return True if self.flips else self.lattice.allowed(x)

    def writes(self, x: Array, move: Array) -> tuple[Array, Array, Array]:
        """The sites of a move, with their old and new values; equal if it is not allowed."""
        lattice = self.lattice
        if self.flips:
            old = x[move]
            new = (lattice.offsets[move, 0] - old).astype(x.dtype)
            return move[None], old[None], new[None]
        sites = lattice.sites[move]
        old = x[sites]
        new = lattice.written(old, move)
        return sites, old, jnp.where(jnp.all(new >= lattice.least[move]), new, old).astype(x.dtype)

    def entries(self) -> tuple[np.ndarray, np.ndarray]:
        """For each entry of a user's point, with its arrays raveled and joined: the coordinate that
        holds it, and its value where that coordinate is 1."""

        def raveled(x: np.ndarray) -> np.ndarray:
            return np.concatenate([leaf.ravel() for leaf in jax.tree.leaves(self.unravel(x))])

        units = raveled(np.ones(self.size, int))
        return np.rint(raveled(np.arange(self.size)) / units).astype(int), units

    def flat_changes(self, changes: PyTree) -> Array:
        """A problem's own changes of energy, in the order of the lattice's moves."""
        return self.space._flat_changes(changes)
