"""The space of a model's parameters."""

import itertools
import math
import sys
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxelm.spaces._base import Layout, PyTree, Space
from jaxelm.spaces._unbounded import Real
from jaxelm.trees import ordered_like

_Path = tuple[str, ...]


def like(pytree: PyTree, *, scale: float | None = None) -> Space:
    """The space of all pytrees like this one, such as an Equinox or a Flax model.

    Its floating-point arrays may take any real values, and its other leaves stay fixed. The energy
    gets a whole pytree, and `landscape.minimum(i)` returns one. In a batch of points, only the
    arrays that vary have a leading axis. Parameters that a Flax NNX model shares stay tied.

    Args:
        pytree: the search starts around its values.
        scale: how far around; see `Real`. By default, their root mean square.
    """
    return _Like(pytree, scale)


class _Template:
    """A pytree with holes."""

    def __init__(self, pytree: PyTree) -> None:
        pairs, self._structure = jax.tree.flatten_with_path(pytree)
        self._leaves = [None if _varies(leaf) else leaf for _, leaf in pairs]
        self._order = ordered_like(pytree, jax.tree.map(lambda _: 0, pytree))
        first = _first_places(pytree)
        varying = [k for k, (_, leaf) in enumerate(pairs) if _varies(leaf)]
        self._holes = [k for k in varying if first[k] == k]
        self._tied = {k: first[k] for k in varying if first[k] != k}
        self.shapes = {_names(pairs[k][0]): pairs[k][1].shape for k in self._holes}

    def __repr__(self) -> str:
        """Compiled code is filed under it, so it must be the same in every process."""
        return repr(self.shapes)

    def filled(self, x: Any, whole: bool = True) -> PyTree:
        """From flat points with any leading axes. Unless `whole`, the other leaves are None."""
        leaves, start = [leaf if whole else None for leaf in self._leaves], 0
        for hole, shape in zip(self._holes, self.shapes.values(), strict=True):
            stop = start + math.prod(shape)
            leaves[hole] = x[..., start:stop].reshape(x.shape[:-1] + shape)
            start = stop
        for hole, first in self._tied.items():
            leaves[hole] = leaves[first] if whole else None
        return ordered_like(self._order, jax.tree.unflatten(self._structure, leaves))

    def arrays(self, point: PyTree) -> list[Any]:
        """What fills the holes. Nested dicts with the same paths serve as well as the pytree."""
        leaves = {_names(path): leaf for path, leaf in jax.tree.flatten_with_path(point)[0]}
        if missing := [path for path in self.shapes if path not in leaves]:
            raise ValueError(f"expected an array at {'.'.join(missing[0]) or 'the root'}")
        return [leaves[path] for path in self.shapes]


class _Like(Real):
    _static = (*Real._static, "_template")

    def __init__(self, pytree: PyTree, scale: float | None) -> None:
        self._template = _Template(pytree)
        if not any(map(math.prod, self._template.shapes.values())):
            raise ValueError(
                f"like needs a pytree with floating-point arrays, got {pytree!r:.80}. Give the "
                "parameters of a Flax Linen model, and not the module."
            )
        center = self._ravel(pytree, xp=np)
        if not np.isfinite(center).all():
            raise ValueError("The pytree holds NaN or infinity. Give one with finite values.")
        typical = float(np.sqrt(np.mean(center**2))) or 1.0
        super().__init__(center.shape, center, typical if scale is None else scale)

    def __repr__(self) -> str:
        return f"<Pytree with {self._size:,} real numbers in {len(self._template.shapes)} arrays>"

    @property
    def shape(self) -> PyTree:
        """Of each array that varies, by its path."""
        return {".".join(path): shape for path, shape in self._template.shapes.items()}

    def _bounds(self) -> tuple[PyTree, PyTree]:
        return self._unravel(np.full(self._size, -np.inf)), self._unravel(
            np.full(self._size, np.inf)
        )

    def _layout(self) -> dict[str, Any]:
        layout = Layout(_nested(list(self._template.shapes.items())))
        layout.rebuild = self._template.filled
        return layout

    def _ravel(self, point: PyTree, batch: tuple[int, ...] = (), xp: Any = jnp) -> Any:
        pieces, template = [], self._template
        for (path, shape), array in zip(
            template.shapes.items(), template.arrays(point), strict=True
        ):
            if np.shape(array) != batch + shape:
                raise ValueError(
                    f"expected the shape {batch + shape} at {'.'.join(path)}, got {np.shape(array)}"
                )
            pieces.append(xp.asarray(array, dtype=float).reshape(*batch, math.prod(shape)))
        return xp.concatenate(pieces, axis=-1)

    def _unravel(self, x: Any) -> PyTree:
        return self._template.filled(x)

    def _directions(self, v: Any) -> PyTree:
        return self._template.filled(v, whole=False)

    def _count(self, points: PyTree) -> int:
        return len(self._template.arrays(points)[0])


def _varies(leaf: Any) -> bool:
    return isinstance(leaf, np.ndarray | jax.Array) and jnp.issubdtype(leaf.dtype, jnp.floating)


def _first_places(pytree: PyTree) -> list[int]:
    """For each leaf, the first that is the same parameter. Flax NNX shares one by its `Variable`;
    in any other pytree, each leaf is its own."""
    variable = getattr(sys.modules.get("flax.nnx"), "Variable", ())
    places: list[int] = []
    seen: dict[int, int] = {}
    nodes = jax.tree.leaves(pytree, lambda node: isinstance(node, variable))
    for node in nodes:
        first = (
            seen.setdefault(id(node), len(places)) if isinstance(node, variable) else len(places)
        )
        places += range(first, first + len(jax.tree.leaves(node)))
    return places


def _names(path: tuple[Any, ...]) -> _Path:
    return tuple(jax.tree_util.keystr((key,), simple=True) for key in path)


def _nested(arrays: list[tuple[_Path, tuple[int, ...]]]) -> dict[str, Any]:
    """The layout of dicts and lists that hold arrays of these shapes at these paths."""
    if not arrays[0][0]:
        return {"shape": list(arrays[0][1]), "dtype": "float64"}
    parts = {
        name: _nested([(path[1:], shape) for path, shape in group])
        for name, group in itertools.groupby(arrays, lambda array: array[0][0])
    }
    numbered = list(parts) == list(map(str, range(len(parts))))
    container = "list" if numbered else "dict"
    return {"container": container, "names": list(parts), "parts": list(parts.values())}
