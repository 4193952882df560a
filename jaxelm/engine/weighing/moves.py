"""What a ladder needs of a space: draws from its reference, and moves on each rung."""

from typing import Any, Protocol

import numpy as np

from jaxelm.engine.runtime.program import Program, seeds
from jaxelm.kernels import tempering
from jaxelm.kernels.tempering import Chains, Rungs

_CHAINS = (16, 32)
"""On each rung: for a costly energy, and for a cheap one."""
_CHEAP_LANES = 256
_HOPPING_ROWS = 2
_ACCEPTANCE = 0.7
_LONGEST_STEP = 1e12
_LATTICE_STEPS = (16, 256)
"""Limits on the steps in one move, which are otherwise as many as the space has coordinates."""


class Mover(Protocol):
    """Chains in the cells of one space."""

    program: Program
    width: int
    """Chains on a rung."""
    whole: bool
    """Whether there is one cell, with a reference as wide as the region."""
    uniform: bool
    """Whether that reference is the uniform law, as it is in a bounded space."""

    def at(self, cell: np.ndarray, x: np.ndarray) -> Chains:
        """Chains at some points, with a cell for each row."""

    def fresh(self, cell: np.ndarray, rng: np.random.Generator) -> Chains:
        """A row of draws from the reference of each cell."""

    def move(
        self, rungs: Rungs, chains: Chains, rng: np.random.Generator
    ) -> tuple[Chains, np.ndarray]:
        """The chains after a move, and the share of each rung that says how well its step suits.

        A rung that is the reference gets fresh draws.
        """

    def arrive(
        self, rungs: Rungs, chains: Chains, x: np.ndarray, rng: np.random.Generator
    ) -> Chains:
        """The chains after steps to some points, which kept a rung's density but heeded no cell."""


def width_for(program: Program) -> int:
    """Chains on a rung."""
    return _CHAINS[program.lanes >= _CHEAP_LANES]


def chosen(taken: np.ndarray, new: Chains, old: Chains) -> Chains:
    """Each chain from one of the two."""
    masks = (taken[..., None] if column.ndim == 3 else taken for column in new)
    return Chains(*map(np.where, masks, new, old))


def uniform_points(mover: Mover, rows: int, rng: np.random.Generator) -> np.ndarray:
    """So many rows of them."""
    return mover.program.uniform(rng, rows * mover.width).reshape(
        rows, mover.width, mover.program.geometry.size
    )


def by_own_proposal(mover: Mover, rungs: Rungs, chains: Chains, rng: np.random.Generator) -> Chains:
    """The chains after some steps by one of the problem's proposals. No rung may have a pull."""
    program, count = mover.program, chains.energy.size
    x = program.run(
        tempering.Hop,
        seeds(rng, count),
        np.repeat(rungs.beta, mover.width),
        chains.x.reshape(count, -1),
        chains.energy.ravel(),
        shared=(np.int32(rng.integers(len(program.hooks.proposals))),),
        lanes=_HOPPING_ROWS * mover.width,
    )
    return mover.arrive(rungs, chains, x.reshape(chains.x.shape), rng)


def adapted(step: np.ndarray, acceptance: np.ndarray, rate: Any) -> np.ndarray:
    """Steps after a move, of which these shares were accepted."""
    return np.minimum(step * np.exp(rate * np.nan_to_num(acceptance - _ACCEPTANCE)), _LONGEST_STEP)


class Metropolis:
    """The `Mover` of a discrete space, with the uniform law as the reference."""

    whole = uniform = True

    def __init__(self, program: Program, steps: int = 0) -> None:
        """`steps` in each move; by default they follow the size of the space."""
        self.program = program
        self.width = width_for(program)
        self._steps = np.int32(steps or np.clip(program.geometry.size, *_LATTICE_STEPS))
        self._log_size = program.geometry.log_size()

    def at(self, cell: np.ndarray, x: np.ndarray) -> Chains:
        """Chains at some states."""
        return self._chains(x, self.program.evaluate(x))

    def fresh(self, cell: np.ndarray, rng: np.random.Generator) -> Chains:
        """Uniform states."""
        return self.at(cell, uniform_points(self, len(cell), rng))

    def move(
        self, rungs: Rungs, chains: Chains, rng: np.random.Generator
    ) -> tuple[Chains, np.ndarray]:
        """There is no step to suit."""
        x, energy, reference = chains.x.copy(), chains.energy.copy(), rungs.pull == 1
        x[reference] = uniform_points(self, reference.sum(), rng)
        energy[reference] = self.program.evaluate(x[reference])
        count = energy[~reference].size
        moved = self.program.map(
            tempering.metropolis,
            seeds(rng, count),
            np.repeat(rungs.beta[~reference], self.width),
            x[~reference].reshape(count, -1),
            energy[~reference].ravel(),
            shared=(self._steps,),
            cost=(int(self._steps), self._steps / 2),
        )
        for column, part in zip((x, energy), moved, strict=True):
            column[~reference] = part.reshape(-1, *column.shape[1:])
        return self._chains(x, energy), np.full(len(x), np.nan)

    def arrive(
        self, rungs: Rungs, chains: Chains, x: np.ndarray, rng: np.random.Generator
    ) -> Chains:
        """There are no cells."""
        return self.at(rungs.cell, x)

    def _chains(self, x: np.ndarray, energy: np.ndarray) -> Chains:
        zeros = np.zeros(energy.shape)
        no_chart = np.zeros((*energy.shape, 0))
        return Chains(x, no_chart, energy, zeros, zeros - self._log_size, zeros.copy())
