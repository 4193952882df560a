"""The host's handle on the kernels: NumPy batches of any length in, NumPy out."""

from typing import Any

import jax
import numpy as np

from jaxelm.engine.hardware import batch_size
from jaxelm.engine.inspection import inspect
from jaxelm.engine.threads import side_by_side, usable_devices
from jaxelm.kernels import batches
from jaxelm.kernels.compiling import Kernel
from jaxelm.kernels.objective import Objective
from jaxelm.problem import Problem

_COMPILATION = 1e9
"""Array elements that can be computed in the time that a kernel takes to compile."""


def take(tree: Any, rows: Any) -> Any:
    """Some rows of every array in a pytree."""
    if isinstance(rows, np.ndarray) and rows.dtype.kind == "i":  # Several times faster.
        return jax.tree.map(lambda leaf: leaf.take(rows, axis=0), tree)
    return jax.tree.map(lambda leaf: leaf[rows], tree)


def put(tree: Any, rows: Any, new: Any) -> None:
    """Overwrite some rows of every array in a pytree."""
    for leaf, part in zip(jax.tree.leaves(tree), jax.tree.leaves(new), strict=True):
        leaf[rows] = part


def concatenate(trees: list[Any]) -> Any:
    """Pytrees joined along their leading axis."""
    return jax.tree.map(lambda *leaves: np.concatenate(leaves), *trees)


class Device:
    """Pads and splits batches to one size per kernel, so that each compiles once.

    Create and use it in 64-bit mode.
    """

    saved = ("work", "wasted", "lanes")

    def __init__(self, problem: Problem) -> None:
        if not isinstance(problem, Problem):
            raise TypeError(f"Expected a jaxelm.Problem(energy, space), got {problem!r:.80}.")
        hooks, self.cost, self.epsilon, self.blocking = inspect(problem)
        self.usable = usable_devices(self.blocking)
        self.space, self.hooks = problem.space, hooks
        self.lanes = batch_size(self.cost, problem.space._discrete)
        self.work = 0.0
        """Evaluations made through `map`: a measure of effort that no clock disturbs."""
        self.wasted = 0
        # Copies, because an array that a 32-bit trace has captured can come back rounded.
        parts = (problem.space, problem.data, np.zeros(problem.space._size, problem.space._dtype))
        space, data, blank = jax.tree.map(lambda leaf: jax.device_put(np.array(leaf)), parts)
        self.objective = Objective(space, data, blank, hooks)
        # Images that lie near a mean of many points keep clear of the bounds.
        drawn = self.draw(np.random.default_rng(0), 64 if hooks.zero_modes else 1)[0]
        self.reference = drawn.mean(axis=0) if hooks.zero_modes else drawn[0]
        self.objective = Objective(space, data, jax.device_put(self.reference), hooks)

    def map(
        self,
        kernel: Kernel,
        *batch: Any,
        shared: tuple[Any, ...] = (),
        lanes: int = 0,
        work: float = 0,
    ) -> Any:
        """Apply a kernel to every row. `shared` arguments come first and are not split."""
        lanes, count = lanes or self.lanes, len(jax.tree.leaves(batch)[0])
        if count == 0:
            batch = jax.tree.map(lambda a: np.zeros((1, *a.shape[1:]), a.dtype), batch)

        def apply(start: int) -> Any:
            rows: Any = slice(start, start + lanes)
            if start + lanes > count:
                rows = np.minimum(np.arange(start, start + lanes), max(count - 1, 0))
            return kernel(self.objective, *shared, *take(batch, rows))

        results = side_by_side(apply, range(0, max(count, 1), lanes), self.usable)
        self.work += work * lanes * len(results)
        return jax.tree.map(lambda *parts: np.concatenate(parts)[:count], *results)

    def lanes_for(self, count: int, ticks: int) -> int:
        """The batch size for some descents: an eighth of the usual, once a few slow ones have
        wasted about as much as compiling for that size costs."""
        if count > self.lanes // 4 or self.lanes < 32:
            return self.lanes
        self.wasted += (self.lanes - count) * ticks * self.cost
        return self.lanes // 8 if self.wasted > _COMPILATION else self.lanes

    def evaluate(self, x: np.ndarray, work: float = 0.5) -> np.ndarray:
        """Energies of points with any leading axes, and +inf where they are not finite."""
        flat = x.reshape(-1, x.shape[-1])
        energies = self.map(batches.evaluate, flat, lanes=4 * self.lanes, work=work)
        return np.where(np.isfinite(energies), energies, np.inf).reshape(x.shape[:-1])

    def draw(self, rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Uniform points, and as many of the problem's starting points."""
        return self.map(batches.draw, rng.integers(2**32, size=(count, 2), dtype=np.uint32))

    def align(self, x: np.ndarray, reference: np.ndarray) -> np.ndarray:
        """The image of each point that is nearest to its reference."""
        x, reference = np.broadcast_arrays(x, reference)
        if self.hooks.symmetry is None:
            return self.space._shift(x, reference)
        flat = (points.reshape(-1, x.shape[-1]) for points in (x, reference))
        lanes = self.lanes // 4 + 1 if self.hooks.loose else 4 * self.lanes
        return self.map(batches.align, *flat, lanes=lanes).reshape(x.shape)

    def fingerprint(self, x: np.ndarray) -> np.ndarray:
        """Features that equivalent points share."""
        if self.hooks.invariants is not None:
            return self.map(batches.fingerprint, x, lanes=4 * self.lanes)
        return self.space._embed(self.align(x, self.reference))

    def length(self, difference: np.ndarray) -> np.ndarray:
        """The length of displacements, in the space's units or as the share of sites changed."""
        if self.space._discrete:
            return np.mean(difference != 0, axis=-1)
        scaled = difference / self.space._unit
        return np.sqrt(np.einsum("...i,...i", scaled, scaled))

    def distance(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """The distance from each point of `a` to the nearest image of its point in `b`."""
        return self.length(self.align(b, a) - a)
