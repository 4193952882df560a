"""What a space must define.

The methods that start with an underscore work on flat points. Other packages reach them only
through `Geometry`.
"""

import math
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxelm.spaces._lattice import Lattice

PyTree = Any

SLACK = 1e-9
"""How far outside its space, in the space's units, rounding may leave a point."""
REACH = 5.0
"""From the middle of a box or a ball to its bound, in the units of the free chart."""


class Layout(dict[str, Any]):
    """A layout that can make the pytree itself, until it is stored."""

    rebuild: Any

    def __reduce__(self) -> Any:
        return dict, (dict(self),)


class Chart(NamedTuple):
    """Coordinates `u`, of extent about 1, on a continuous space."""

    point: Callable[[Array], Array]
    coords: Callable[[Array], Array]
    clip: Callable[[Array], Array] = lambda u: u
    """The nearest coordinates that lie in the space."""
    tangent: Callable[[Array, Array], Array] = lambda u, gradient: gradient
    """The gradient without the part that would push a descent through a bound."""
    log_volume: Callable[[Array], Array] = lambda u: jnp.zeros(())
    """Log Jacobian of `point`: exact in the free chart, and up to a constant in the sampling chart.
    The others need none."""


class Charts(NamedTuple):
    """The coordinates that suit each job."""

    sampling: Chart
    """One to one, and such that basins look roughly Gaussian."""
    flow: Chart
    """The metric of descent, which decides where one basin ends and the next begins."""
    smooth: Chart
    """Folded at the bounds: minima and passes on a bound become ordinary stationary points."""
    free: Chart
    """For Hamiltonian dynamics: one to one, with every bound moved to infinity. Its unit is the
    scale on which it bends, and its periodic coordinates are angles."""


class Space:
    """Base class of the spaces, for type annotations and `isinstance`. Not for subclassing."""

    _static: ClassVar[tuple[str, ...]] = ("_shape", "_dim", "_periodic", "_dtype")
    _shape: tuple[int, ...]
    _dim: int
    _periodic: bool
    _origin: Any
    _unit: Any
    _period: Any
    _dtype: str
    _lattice: Lattice
    """Only a discrete space has one."""

    def __init_subclass__(cls) -> None:
        # Bounds are traced, so that spaces of one shape share compiled code.
        def flatten(space: Space) -> tuple[list[Any], tuple[Any, ...]]:
            fields = vars(space)
            names = tuple(name for name in fields if name not in cls._static)
            static = tuple((name, fields[name]) for name in cls._static)
            return [fields[name] for name in names], (names, static)

        def unflatten(aux: tuple[Any, ...], leaves: Any) -> Space:
            space = object.__new__(cls)
            vars(space).update(zip(aux[0], leaves, strict=True), **dict(aux[1]))
            return space

        jax.tree_util.register_pytree_node(cls, flatten, unflatten)

    def _measure(
        self, shape: tuple[int, ...], dim: int, origin: Any, unit: Any, period: Any = 0.0
    ) -> None:
        """Set the shape, the degrees of freedom and the ruler that distances are taken with."""
        self._shape, self._dim, self._periodic = shape, dim, bool(np.any(period))
        self._dtype = "float64"
        self._origin, self._unit, self._period = (
            np.broadcast_to(np.asarray(value, float), shape).flatten()
            for value in (origin, unit, period)
        )

    @property
    def shape(self) -> Any:
        """Of a point. That of a `Product` has the structure of its parts."""
        return self._shape

    @property
    def low(self) -> PyTree:
        """The least value of each entry, shaped like a point."""
        return self._bounds()[0]

    @property
    def high(self) -> PyTree:
        """The greatest value of each entry, shaped like a point."""
        return self._bounds()[1]

    def project(self, point: PyTree) -> PyTree:
        """The nearest point of the space. Works under `jit` and `vmap`."""
        return self._unravel(self._stored(self._project(self._ravel(point))))

    def contains(self, point: PyTree) -> Array:
        """Whether the point lies in the space, up to rounding. Works under `jit` and `vmap`."""
        x = self._ravel(point)
        return self._admits(x, max(SLACK, 32 * float(jnp.finfo(x.dtype).eps)))

    def sample(self, key: Array) -> PyTree:
        """A point drawn uniformly; without bounds, from where a search starts.

        Works under `jit` and `vmap`.
        """
        return self._unravel(self._sample(key))

    def _bounds(self) -> tuple[PyTree, PyTree]:
        raise NotImplementedError

    def _project(self, x: Array) -> Array:
        raise NotImplementedError

    def _contains(self, x: Array, slack: float) -> Array:
        """Whether a point lies in the region, which is all of a bounded space."""
        raise NotImplementedError

    def _admits(self, x: Array, slack: float) -> Array:
        """Whether a point lies in the space."""
        return self._contains(x, slack)

    def _sample(self, key: Array) -> Array:
        raise NotImplementedError

    def _charts(self) -> Charts:
        raise NotImplementedError

    def _log_size(self) -> float:
        """The log of the region's volume, or of the number of states."""
        return math.log(self._state_count())

    def _walls(self) -> np.ndarray:
        """The least and the greatest value of each flat coordinate, where it has one."""
        return np.repeat([[-np.inf], [np.inf]], self._size, axis=1)

    def _angles(self) -> np.ndarray:
        """Which coordinates of the free chart are periodic."""
        return np.full(self._dim, self._periodic)

    # The next three are for curved spaces, in which a chord between two points leaves the space.

    @property
    def _curved(self) -> bool:
        return False

    @property
    def _flow_size(self) -> int:
        """The number of coordinates in the chart of the flow."""
        return self._dim

    def _onto(self, x: Any) -> Any:
        """The point that a point of a chord stands for, or NaN. Serves NumPy batches too."""
        return x

    # The next four are for unbounded spaces. Arrays have a row for the low side and the high one.

    def _open_sides(self) -> np.ndarray:
        """Where the space goes on beyond its region."""
        return np.zeros((2, self._size), bool)

    def _corners(self) -> np.ndarray:
        """Of the region. Coordinates without an open side are ignored."""
        return np.zeros((2, self._size))

    def _limits(self) -> np.ndarray:
        """The corners of the largest region."""
        return self._corners()

    def _within(self, corners: np.ndarray) -> "Space":
        """With another region."""
        return self

    # The next four are for discrete spaces.

    def _state_count(self) -> int:
        raise NotImplementedError

    def _states(self) -> np.ndarray:
        raise NotImplementedError

    def _line(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """The states from `a` to `b`, a move apart, changing the coordinates in their order."""
        raise NotImplementedError

    def _moves(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """The moves along `_line`."""
        raise NotImplementedError

    @property
    def _flips(self) -> bool:
        """Whether the moves are just the flips of each coordinate, in their order."""
        return False

    def _flat_changes(self, changes: PyTree) -> Array:
        """A problem's own changes of energy, in the order of the lattice's moves."""
        raise NotImplementedError

    @property
    def _discrete(self) -> bool:
        return self._dtype != "float64"

    def _stored(self, x: Any) -> Any:
        """A flat point in the type that it is kept in."""
        return x.round().astype(self._dtype) if self._discrete else x

    @property
    def _size(self) -> int:
        return math.prod(self._shape)

    def _layout(self) -> dict[str, Any]:
        """The structure of a point, as JSON."""
        return {"shape": list(self._shape), "dtype": "float64"}

    def _ravel(self, point: PyTree, batch: tuple[int, ...] = (), xp: Any = jnp) -> Any:
        if isinstance(point, dict):
            raise ValueError(f"expected an array of shape {batch + self._shape}, got a dict")
        array = xp.asarray(point, dtype=float)
        if array.shape != batch + self._shape:
            raise ValueError(f"expected an array of shape {batch + self._shape}, got {array.shape}")
        return array.reshape((*batch, self._size))

    def _unravel(self, x: Any) -> PyTree:
        return x.reshape(x.shape[:-1] + self._shape)

    def _directions(self, v: Any) -> PyTree:
        """Flat displacements as the user sees them. Unlike `_unravel`, it is always linear."""
        return self._unravel(v)

    def _count(self, points: PyTree) -> int:
        """Length of the leading axis of a batch."""
        return len(points)

    # The next three serve NumPy batches on the host as well as traced points.

    def _wrap(self, x: Any) -> Any:
        """Bring periodic coordinates into their first period."""
        return self._shift(x, self._origin + self._period / 2)

    def _shift(self, x: Any, reference: Any) -> Any:
        """Move `x` by whole periods to lie nearest to `reference`."""
        if not self._periodic:
            return x
        turns = (x - reference) / (self._period + (self._period == 0)) + 0.5
        return x - self._period * x.__array_namespace__().floor(turns)

    def _embed(self, x: Any) -> Any:
        """Unitless features whose Euclidean distance is the distance between near points."""
        if self._discrete:
            return x @ self._lattice.sketch
        scaled = (x - self._origin) / self._unit
        if not self._periodic:
            return scaled
        xp = scaled.__array_namespace__()
        radius = self._period / self._unit / (2 * np.pi)
        angle = scaled / (radius + (radius == 0))
        first = xp.where(radius == 0, scaled, radius * xp.sin(angle))
        return xp.concatenate([first, radius * xp.cos(angle)], axis=-1)


def eased(u: Array) -> tuple[Array, Array]:
    """A map of all numbers onto (-REACH, REACH), and the log of its slope.

    It changes nothing but the last unit at each end, so a narrow valley inside stays straight.
    """
    inner = jnp.clip(u, 1 - REACH, REACH - 1)
    log_slope = -jnp.abs(u - inner)
    return inner - jnp.sign(u) * jnp.expm1(log_slope), log_slope


def uneased(v: Array) -> Array:
    """The inverse of `eased`."""
    inner = jnp.clip(v, 1 - REACH, REACH - 1)
    return inner - jnp.sign(v) * jnp.log1p(-jnp.abs(v - inner))


def finite_array(value: Any, name: str) -> np.ndarray:
    """A float64 copy of a bound, which must be finite."""
    try:
        array = np.array(value, dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a number or an array of numbers: {error}") from None
    if array.size == 0:
        raise ValueError(f"{name} is empty; give at least one coordinate.")
    if not np.isfinite(array).all():
        raise ValueError(
            f"{name} must be finite, got {array}. Choose finite bounds, or for a coordinate "
            "without any, use spaces.Real or spaces.Positive."
        )
    return array
