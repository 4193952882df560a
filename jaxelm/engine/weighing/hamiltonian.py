"""Hamiltonian Monte Carlo in the cells of a continuous space.

Cells are soft: each frame owns the share of a point that it claims. Under a symmetry, a cell holds
only the images that are nearest to its centre.
"""

from typing import Any

import numpy as np

from jaxelm.engine.runtime.program import Program
from jaxelm.engine.weighing import moves
from jaxelm.engine.weighing.frames import MOST_DENSE, Frame, squares, wrapped
from jaxelm.engine.weighing.moves import Chains, Rungs
from jaxelm.kernels import batches
from jaxelm.kernels.tempering import Leaps, Phase, Potential, leap, leapfrog

_TRAJECTORY = 1.5
"""In a frame's deviations. A quarter of a Gaussian's period forgets the start."""
_UNIFORM_DEVIATION = 2.0
"""In the free chart. A frame for the whole space is not fitted, and mass may be this wide."""
_LEAPFROGS = (3, 24)
_JITTER = (-0.9, 0.35)
"""Limits on the log of a chain's step over its rung's. That serves narrow and wide places."""
_LEAPS = 24
"""In one move."""
_SAME_IMAGE = 1e-6
"""In the free chart."""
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
        self._rows = max(1, program.lanes // (2 * self.width))
        """Rungs in one call."""
        self._log_size = program.geometry.log_size()

    def prepare(self) -> None:
        """Begin to compile."""
        program, dim = self.program, self.program.geometry.dim
        u, real = np.zeros((1, self.width, dim)), np.zeros(1)
        axes = np.zeros((1, dim) if dim > MOST_DENSE else (1, dim, dim))
        batch = (Potential(axes, real, real), Phase(u, u, u), u[..., 0])
        program.prepare(leapfrog, *batch, shared=(np.int32(0),), lanes=self._rows)
        program.prepare(batches.free_coordinates, *[program.reference[None]] * 2)

    def use(self, frames: list[Frame]) -> None:
        """Take these frames, one for each cell."""
        self.frames = frames
        self._claimants = tuple(frames)
        if self._mirrored:
            centres = np.array([frame.centre for frame in frames])
            self._centres = self.read(np.repeat(centres[:, None], self.width, axis=1)).x[:, 0]

    def gathered(self, frame: Frame, x: np.ndarray, u: np.ndarray) -> np.ndarray:
        """The coordinates of those images of some points that lie nearest to their own mean."""
        for _ in range(_GATHERINGS if self._mirrored else 0):
            mean = frame.centre + frame.offset(u).mean(axis=0)
            u = self.coordinates(x, self.read(np.tile(mean, (1, self.width, 1))).x[0, 0])
        return u

    def refit(self, cell: int, u: np.ndarray) -> None:
        """Fit a cell's reference to samples, whose last axis but one is the ladder."""
        # Pairs of ladders, so that each half has both kinds of start.
        half = np.broadcast_to(np.arange(self.width) % 4 < 2, u.shape[:-1])
        self.frames[cell] = self.frames[cell].fitted(u.reshape(half.size, -1), half.ravel())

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

    def read(self, u: np.ndarray, beta: float = 0.0) -> Any:
        """The `Reading` at rows of coordinates. Its force is the energy's, in the free chart."""
        rows = len(u)
        axes = np.array([self.unit_axes()] * rows)
        potential = Potential(axes, np.ones(rows), np.full(rows, beta))
        return self._integrate(0, potential, Phase(u, u, u), np.zeros(u.shape[:2]))[1]

    def at(self, cell: np.ndarray, x: np.ndarray) -> Chains:
        """Chains at some points, with a cell for each row."""
        u = self.coordinates(x, self._centres[cell, None] if self._mirrored else None)
        return self._chains(cell, u, self.read(u))

    def fresh(self, cell: np.ndarray, rng: np.random.Generator) -> Chains:
        """A row of draws from the reference of each cell."""
        if self.uniform:
            return self.at(cell, moves.uniform_points(self, len(cell), rng))
        z = rng.standard_normal((len(cell), self.width, len(self.angles)))
        u = np.array([self.frames[k].placed(row) for k, row in zip(cell, z, strict=True)])
        chains = self._chains(cell, u, self.read(u))
        chains.energy[self._round_the_back(cell, u)] = np.inf
        return chains

    def move(
        self, rungs: Rungs, chains: Chains, rng: np.random.Generator
    ) -> tuple[Chains, np.ndarray]:
        """The chains after one trajectory, and the share of each rung that accepted it."""
        pull = rungs.pull * (not self.uniform)
        axes = np.array([self.frames[k].axes for k in rungs.cell])
        u, z = self._in_frames(rungs.cell, chains.u)
        momentum = rng.standard_normal(u.shape)
        step = rungs.step[:, None] * np.exp(rng.uniform(*_JITTER, chains.energy.shape))
        end, reading = self._integrate(
            self._fixed_leapfrogs or self._leapfrogs(rungs),
            Potential(axes, pull, rungs.beta),
            Phase(u, z, momentum),
            step,
        )
        new = self._chains(rungs.cell, end.u, reading)
        # The pull was not periodic, so such a trajectory cannot be reversed.
        new.energy[self._round_the_back(rungs.cell, end.u) & (pull[:, None] > 0)] = np.inf
        gain = moves.log_density(rungs, new) - moves.log_density(rungs, chains)
        taken = moves.accepted(gain + (squares(momentum) - squares(end.momentum)) / 2, rng)
        return moves.chosen(taken, new, chains), taken.mean(axis=1)

    def leap(
        self, rungs: Rungs, chains: Chains, rng: np.random.Generator
    ) -> tuple[Chains, np.ndarray]:
        """As `move`, by some of the strides and their opposites.

        Where parts of a system change wells each on its own, one stride joins many pairs of minima.
        """
        strides, shape = np.vstack([self.strides, -self.strides]), (*chains.energy.shape, _LEAPS)
        frames = [self.frames[k] for k in rungs.cell]
        leaps = Leaps(
            centre=np.array([frame.centre for frame in frames]),
            inverse=np.array([frame.inverse for frame in frames]),
            pull=rungs.pull,
            beta=rungs.beta,
            choices=rng.integers(len(strides), size=shape),
            margins=rng.standard_exponential(shape),
        )
        options: dict[str, Any] = {"lanes": self._rows, "work": _LEAPS * self.width / 2}
        u = self.program.map(leap, leaps, chains.u, shared=(strides, self.angles), **options)
        new = self._chains(rungs.cell, u, self.read(u))
        taken = moves.keep_share(rungs, new, chains, rng) & np.any(u != chains.u, axis=-1)
        return moves.chosen(taken, new, chains), taken.mean(axis=1)

    @property
    def _mirrored(self) -> bool:
        return self.program.hooks.symmetry is not None and not self.whole

    def _nudged(self, x: np.ndarray, share: float = _NUDGE) -> np.ndarray:
        """Every space is convex, so any other point lies inwards."""
        return x + share * (self.program.reference - x)

    def _leapfrogs(self, rungs: Rungs) -> int:
        length = _TRAJECTORY * (_UNIFORM_DEVIATION if self.whole else 1)
        return int(np.clip(np.ceil(length / np.median(rungs.step)), *_LEAPFROGS))

    def _integrate(
        self, count: int, potential: Potential, start: Phase, step: np.ndarray
    ) -> tuple[Any, Any]:
        """The `Phase` and the `Reading` at the end, as NumPy arrays."""
        return self.program.map(
            leapfrog,
            potential,
            start,
            step,
            shared=(np.int32(count),),
            lanes=self._rows,
            work=(count + 1) * self.width,
        )

    def _in_frames(self, cell: np.ndarray, u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The coordinates within half a turn of each row's centre, and their `z`."""
        near, z = np.empty_like(u), np.empty_like(u)
        for k in np.unique(cell):
            frame, rows = self.frames[k], cell == k
            near[rows] = frame.centre + frame.offset(u[rows]) if self.angles.any() else u[rows]
            z[rows] = frame.standardised(u[rows])
        return near, z

    def _round_the_back(self, cell: np.ndarray, u: np.ndarray) -> np.ndarray:
        """Whether an angle is more than half a turn from its row's centre."""
        centres = np.array([self.frames[k].centre for k in cell])[:, None, self.angles]
        return (np.abs(u[..., self.angles] - centres) > np.pi).any(axis=-1)

    def _chains(self, cell: np.ndarray, u: np.ndarray, reading: Any) -> Chains:
        valid = np.isfinite(reading.energy) & np.isfinite(reading.log_jacobian)
        log_measure = reading.log_jacobian.copy()
        if self.uniform:
            log_reference = reading.log_jacobian - self._log_size
        else:
            volumes = np.array([frame.log_volume for frame in self.frames])[cell, None]
            distance = squares(self._in_frames(cell, u)[1])
            log_reference = -(distance + u.shape[-1] * np.log(2 * np.pi)) / 2 - volumes
        if self.confined:
            images = self.images(reading.x, u)
            if self._mirrored:
                own = np.array([images[k][row] for row, k in enumerate(cell)])
                valid &= np.abs(wrapped(own - u, self.angles)).max(axis=-1) < _SAME_IMAGE
            if len(images) > 1:
                claims = self.claims(images)
                claims -= claims.max(axis=0)
                total = np.log(np.exp(claims).sum(axis=0))
                log_measure += claims[cell, np.arange(len(cell))] - total
        energy = np.where(valid, reading.energy, np.inf)
        return Chains(reading.x, u, energy, reading.log_jacobian, log_reference, log_measure)
