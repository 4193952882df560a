"""Hamiltonian Monte Carlo in the cells of a continuous space; see `kernels.cells`."""

from typing import Any

import jax
import numpy as np

from jaxelm.engine.runtime.program import Program, seeds
from jaxelm.engine.runtime.rows import padded
from jaxelm.engine.weighing import moves
from jaxelm.engine.weighing.frames import MOST_DENSE, fitted
from jaxelm.kernels import batches, cells
from jaxelm.kernels.cells import Cells, Frame
from jaxelm.kernels.hamiltonian import Arrive, Leap, Trajectory
from jaxelm.kernels.queries import SLOPES
from jaxelm.kernels.steps import Step
from jaxelm.kernels.tempering import Chains, Rungs

SEEDS, SEED_ELEMENTS = (6, 24), 1e5
"""Limits on the minima that start with a cell of their own, and what they may cost together."""
_TRAJECTORY = 1.5
"""In a frame's deviations. A quarter of a Gaussian's period forgets the start."""
_UNIFORM_DEVIATION = 2.0
"""In the free chart. A frame for the whole space is not fitted, and mass may be this wide."""
_LEAPFROGS = (3, 24)
_GATHERINGS = 10
"""Rounds of aligning points with their mean. One leaves a cloud of several images."""
_EDGE, _NUDGE = 20.0, 1e-9
"""A start further out in the free chart is on a bound, and moves this share of the way in."""
_INWARDS, _SLIGHT_RISE = np.geomspace(1e-8, 0.03, 14), 0.3
"""Larger shares that a minimum tries in turn, and the rise that ends that, in temperatures."""


class Hamiltonian:
    """The `Mover` of a continuous space. Give it frames before anything else."""

    def __init__(self, program: Program, leapfrogs: int = 0) -> None:
        """`leapfrogs` in each move; by default they follow the length of the steps."""
        self.program = program
        self.width = moves.width_for(program)
        self.whole = False
        self.uniform = False
        self.angles = program.geometry.angles()
        self.frames: list[Frame] = []
        self.confined = False
        """Whether chains keep to their cells. Otherwise a frame is only their metric."""
        self.strides = np.zeros((0, len(self.angles)))
        """From the lowest minimum to some others, in the free chart."""
        self._fixed_leapfrogs = leapfrogs
        self._claimants: tuple[Frame, ...] = ()
        """The frames that define the cells. A `refit` leaves those alone."""
        self._centres = np.zeros((0, program.geometry.size))
        self._cells: tuple[Any, Cells] | None = None
        """On the devices, and what they were made from."""

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_cells": None}

    def use(self, frames: list[Frame]) -> None:
        """Take these frames, one for each cell."""
        self.frames = frames
        self._claimants = tuple(frames)
        self._centres = self.points(np.array([frame.centre for frame in frames]))[0]

    def gathered(self, frame: Frame, x: np.ndarray, u: np.ndarray) -> np.ndarray:
        """The coordinates of those images of some points that lie nearest to their own mean."""
        for _ in range(_GATHERINGS if self._mirrored else 0):
            mean = frame.centre + frame.offset(u).mean(axis=0)
            u = self.coordinates(x, self.points(mean[None])[0][0])
        return u

    def refit(self, cell: int, u: np.ndarray) -> None:
        """Fit a cell's reference to samples, whose last axis but one is the ladder."""
        # Pairs of ladders, so that each half has both kinds of start.
        half = np.broadcast_to(np.arange(self.width) % 4 < 2, u.shape[:-1])
        self.frames[cell] = fitted(self.frames[cell], u.reshape(half.size, -1), half.ravel())

    def unit_axes(self) -> np.ndarray:
        """Those of the free chart."""
        dim = len(self.angles)
        return np.ones(dim) if dim > MOST_DENSE else np.eye(dim)

    def coordinates(self, x: np.ndarray, reference: np.ndarray | None = None) -> np.ndarray:
        """Of points with any leading axes, or of their images nearest to a reference."""
        flat = x.reshape(-1, x.shape[-1])
        near = np.broadcast_to(x if reference is None else reference, x.shape).reshape(flat.shape)
        u = self.program.map(batches.free_coordinates, flat, near)
        # A chain far out in the chart has a point that is rounded onto the bound.
        if (edge := ~np.isfinite(u).all(axis=1)).any():
            u[edge] = self.program.map(
                batches.free_coordinates, self._nudged(flat[edge]), near[edge]
            )
        return u.reshape(*x.shape[:-1], -1)

    def inside(self, x: np.ndarray, beta: float) -> np.ndarray:
        """The points, with any on a bound moved in for as long as the energy hardly rises.

        Right beside a bound is far out in the chart, where a chain would stay for many sweeps.
        """
        edge = np.flatnonzero(~(np.abs(self.coordinates(x)) < _EDGE).all(axis=-1))
        if not len(edge):
            return x
        moved, level = x.copy(), self.program.evaluate(x[edge]) + _SLIGHT_RISE / beta
        moved[edge] = self._nudged(x[edge])
        for share in _INWARDS:
            trial = self._nudged(x[edge], share)
            low = self.program.evaluate(trial) <= level
            edge, level = edge[low], level[low]
            moved[edge] = trial[low]
        return moved

    def images(self, x: np.ndarray, u: np.ndarray) -> list[np.ndarray]:
        """For each cell, the coordinates of the points' images nearest to it."""
        if not self._mirrored:
            return [u] * len(self.frames)
        centres = self._centres.reshape(len(self.frames), *[1] * (x.ndim - 1), -1)
        return list(self.coordinates(np.broadcast_to(x, (len(centres), *x.shape)), centres))

    def claims(self, images: list[np.ndarray]) -> np.ndarray:
        """By cell, and then like the points."""
        return np.array([frame.claim(u) for frame, u in zip(self._claimants, images, strict=True)])

    def points(self, u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """At rows of coordinates; and the log Jacobians there."""
        return self.program.map(cells.free_points, u, lanes=self.program.wide)

    def forces(self, u: np.ndarray) -> np.ndarray:
        """The energy's, at coordinates with any leading axes; and NaN where it is not finite."""
        flat = u.reshape(-1, u.shape[-1])
        energy, gradient = self.program.answer(SLOPES, self.points(flat)[0])
        gradient = self.program.map(cells.free_gradients, flat, gradient)
        return np.where(np.isfinite(energy)[:, None], -gradient, np.nan).reshape(u.shape)

    def at(self, cell: np.ndarray, x: np.ndarray) -> Chains:
        """Chains at some points, with a cell for each row."""
        rungs, chains = self._blank(cell)
        return self._arrive(rungs, chains, self._nearest(cell, x), None)[0]

    def fresh(self, cell: np.ndarray, rng: np.random.Generator) -> Chains:
        """A row of draws from the reference of each cell."""
        return self._run(Trajectory, (np.int32(0),), seeds(rng, len(cell)), *self._blank(cell))[0]

    def move(
        self, rungs: Rungs, chains: Chains, rng: np.random.Generator
    ) -> tuple[Chains, np.ndarray]:
        """The chains after one trajectory, and the share of each rung that accepted it."""
        leapfrogs = np.int32(self._fixed_leapfrogs or self._leapfrogs(rungs))
        return self._run(Trajectory, (leapfrogs,), seeds(rng, len(rungs.cell)), rungs, chains)

    def arrive(
        self, rungs: Rungs, chains: Chains, x: np.ndarray, rng: np.random.Generator
    ) -> Chains:
        """The chains after steps to some points, which kept a rung's density but heeded no cell."""
        return self._arrive(rungs, chains, self._nearest(rungs.cell, x), rng)[0]

    def leap(
        self, rungs: Rungs, chains: Chains, rng: np.random.Generator
    ) -> tuple[Chains, np.ndarray]:
        """As `move`, by some of the strides and their opposites.

        Where parts of a system change wells each on its own, one stride joins many pairs of minima.
        """
        most = max(max(SEEDS), len(self.angles))
        shared = (padded(self.strides, most), np.int32(len(self.strides)))
        u = self._run(Leap, shared, seeds(rng, len(rungs.cell)), rungs, chains)
        return self._arrive(rungs, chains, u, rng)

    @property
    def _mirrored(self) -> bool:
        return self.program.hooks.symmetry is not None and not self.whole

    def _nudged(self, x: np.ndarray, share: float = _NUDGE) -> np.ndarray:
        """Every space is convex, so any other point lies inwards."""
        return x + share * (self.program.reference - x)

    def _leapfrogs(self, rungs: Rungs) -> int:
        length = _TRAJECTORY * (_UNIFORM_DEVIATION if self.whole else 1)
        return int(np.clip(np.ceil(length / np.median(rungs.step[rungs.pull < 1])), *_LEAPFROGS))

    def _nearest(self, cell: np.ndarray, x: np.ndarray) -> np.ndarray:
        return self.coordinates(x, self._centres[cell, None] if self._mirrored else None)

    def _blank(self, cell: np.ndarray) -> tuple[Rungs, Chains]:
        """References, and chains that stand nowhere."""
        geometry, ones = self.program.geometry, np.ones(len(cell))
        shapes = [(geometry.size,), (geometry.dim,), (), (), (), ()]
        chains = Chains._make(np.zeros((len(cell), self.width, *shape)) for shape in shapes)
        return Rungs(cell, ones, ones, ones), chains

    def _arrive(
        self, rungs: Rungs, chains: Chains, u: np.ndarray, rng: np.random.Generator | None
    ) -> tuple[Chains, np.ndarray]:
        """Without `rng` there is no test."""
        dice = np.zeros((len(u), 2), np.uint32) if rng is None else seeds(rng, len(u))
        return self._run(Arrive, (np.bool_(rng is not None),), dice, rungs, chains, u)

    def _run(self, step: type[Step], shared: tuple[Any, ...], *batch: Any) -> Any:
        shared = (self._on_device(), *shared)
        lanes = max(self.program.width // self.width, 2)
        return self.program.run(step, *batch, shared=shared, lanes=lanes)

    def _on_device(self) -> Cells:
        flags = (self.confined, self._mirrored, self.uniform)
        made_from = (*self.frames, *self._claimants, *flags)
        if self._cells is None or list(map(id, made_from)) != list(map(id, self._cells[0])):
            rows = 1 + int(np.clip(SEED_ELEMENTS / len(self.angles) ** 2, *SEEDS))

            def table(*column: Any) -> np.ndarray:
                return padded(np.array(column), rows)

            frames, claimants = (
                jax.tree.map(table, *(frame._replace(angles=None) for frame in each))
                for each in (self.frames, self._claimants)
            )
            numbers = (np.int32(len(self.frames)), *map(np.bool_, flags))
            log_size = np.float64(self.program.geometry.log_size())
            made = Cells._make([frames, claimants, table(*self._centres), *numbers, log_size])
            self._cells = (made_from, self.program.share(made))
        return self._cells[1]
