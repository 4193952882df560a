"""The latent sites of a probabilistic model."""

import copy
import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxelm.compat import captured, xla
from jaxelm.links import Translated
from jaxelm.spaces._base import PyTree, Space
from jaxelm.spaces._box import Torus
from jaxelm.spaces._product import Product
from jaxelm.spaces._unbounded import Real

_ROWS = 64
"""Points in a call on the host."""

Values = dict[str, Any]


@dataclasses.dataclass(frozen=True, eq=False)
class Modelled:
    """What a space knows of its model. The functions handle one point."""

    space: Product
    """Of a point's parts. They are the sites' values, but for the `moved` ones."""
    shapes: dict[str, tuple[int, ...]]
    """Of the continuous sites, in the model's order."""
    moved: tuple[str, ...]
    """The sites whose coordinates depend on others."""
    summed: tuple[str, ...]
    """The discrete sites."""
    notes: tuple[str, ...]
    energy: Callable[[Values], Any]
    energy_of_parts: Callable[[Values], Any]
    """The same, without the rounding of the values."""
    values: Callable[[Values], Values]
    parts: Callable[[Values], Values]
    discrete: Callable[[Any, Values], Values]
    """A draw of those sites, for a seed and the others' values."""
    symmetry: Callable[[Values, Values], Values] | None
    copies: int
    """Of a point, under that."""
    shuffled: Callable[[Any, Values], Values]
    """One of them at random, for a seed."""
    derived: Callable[[Values], tuple[Values, Values]]
    """The deterministic sites and the log-likelihoods, from all latent sites."""

    def __repr__(self) -> str:
        """No step of an algorithm depends on the model, so all may share compiled code."""
        return "<model>"

    def flat_energy(self, x: Any) -> Any:
        """At a flat point."""
        return self.energy_of_parts(self.space._unravel(x))

    def each(self, function: str, batch: tuple[int, ...], *points: Any) -> Any:
        """One of the functions, over some leading axes. Unless traced, it works in float64."""
        if any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(points)):
            return functools.reduce(lambda f, _: jax.vmap(f), batch, getattr(self, function))(
                *points
            )
        count, compiled = math.prod(batch), self._compiled[function]

        def rows(leaf: Any, first: int) -> np.ndarray:
            flat = np.reshape(leaf, (count, *np.shape(leaf)[len(batch) :]))[first : first + _ROWS]
            return np.resize(flat, (_ROWS, *flat.shape[1:]))

        def joined(*pieces: Any) -> np.ndarray:
            return np.concatenate(pieces)[:count].reshape(batch + pieces[0].shape[1:])

        with jax.enable_x64(True):
            firsts = range(0, max(count, 1), _ROWS)
            chunks = (jax.tree.map(functools.partial(rows, first=k), points) for k in firsts)
            return jax.tree.map(joined, *(compiled(*chunk) for chunk in chunks))

    @functools.cached_property
    def _compiled(self) -> dict[str, Callable[..., Any]]:
        hasty = {
            "values": True,
            "parts": True,
            "derived": True,
            "shuffled": True,
            "discrete": False,
        }
        return {
            name: captured.jitted(jax.vmap(getattr(self, name)), xla.compiler_options(how))
            for name, how in hasty.items()
        }


class Sites(Product):
    """A point holds the sites' values, and a flat one their coordinates.

    To the algorithms it is only some real numbers and angles. So their compiled code serves all
    models of one size.
    """

    _static = (*Product._static, "_model")

    def __init__(self, model: Modelled) -> None:
        runs: list[Space] = []
        for periodic, group in itertools.groupby(model.space._parts, lambda part: part._periodic):
            parts = list(group)
            size, corners = sum(p._size for p in parts), np.hstack([p._corners() for p in parts])
            angles = Torus(np.full(size, -np.pi), np.pi)
            runs.append(angles if periodic else Real(size)._within(corners))
        super().__init__(runs)
        self._model = model

    def __repr__(self) -> str:
        sites = ", ".join(f"{n}{list(shape) or ''}" for n, shape in self._model.shapes.items())
        return " ".join([f"the sites {sites}.", *self._model.notes]).removesuffix(".")

    @property
    def parts(self) -> Any:
        """The spaces of the sites' coordinates."""
        return self._model.space.parts

    @property
    def shape(self) -> Any:
        """Of each site."""
        return dict(sorted(self._model.shapes.items()))

    def _bounds(self) -> tuple[PyTree, PyTree]:
        low, high = self._model.space._bounds()
        for name in self._model.moved:
            low[name], high[name] = (np.full(self.shape[name], end) for end in (-np.inf, np.inf))
        return low, high

    def _limits(self) -> np.ndarray:
        return self._model.space._limits()

    def _within(self, corners: np.ndarray) -> Space:
        moved = copy.copy(self)
        Product.__init__(moved, [part._within(piece) for part, piece in self._pieces(corners)])
        return moved

    def _layout(self) -> dict[str, Any]:
        layout = self._model.space._layout()
        if not self._model.moved:
            return layout
        parts = [{"shape": list(shape), "dtype": "float64"} for shape in self.shape.values()]
        return Translated(layout | {"sites": layout | {"parts": parts}}, self._flat_values)

    def _flat_values(self, x: np.ndarray) -> np.ndarray:
        values = jax.tree.leaves(self._unravel(x))
        return np.hstack([value.reshape(len(x), math.prod(value.shape[1:])) for value in values])

    def _continuous(self, point: PyTree) -> PyTree:
        """A draw has the discrete sites too."""
        if not isinstance(point, Mapping):
            return point
        return {name: point[name] for name in point if name not in self._model.summed}

    def _count(self, points: PyTree) -> int:
        return self._model.space._count(self._continuous(points))

    def _ravel(self, point: PyTree, batch: tuple[int, ...] = (), xp: Any = jnp) -> Any:
        model, point = self._model, self._continuous(point)
        if model.moved:
            values = [xp.asarray(value, dtype=float) for value in model.space._members(point)]
            for (name, shape), value in zip(self.shape.items(), values, strict=True):
                if value.shape != batch + shape:
                    raise ValueError(
                        f"in part {name!r}, expected an array of shape {batch + shape}, got "
                        f"{value.shape}"
                    )
            point = model.each("parts", batch, model.space._assemble(values))
        return model.space._ravel(point, batch, xp)

    def _unravel(self, x: Any) -> PyTree:
        parts = self._model.space._unravel(x)
        return self._model.each("values", x.shape[:-1], parts) if self._model.moved else parts

    def _directions(self, v: Any) -> PyTree:
        return self._model.space._directions(v)
