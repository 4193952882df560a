"""What a ladder needs of a space: draws from its reference, and moves on each rung."""

from typing import NamedTuple, Protocol

import numpy as np

from jaxelm.engine.runtime.program import Program
from jaxelm.kernels import tempering

_CHAINS = (16, 32)
"""On each rung: for a costly energy, and for a cheap one."""
_CHEAP_LANES = 256
_ACCEPTANCE = 0.7
_LONGEST_STEP = 1e12
_LATTICE_STEPS = (16, 256)
"""Limits on the steps in one move, which are otherwise as many as the space has coordinates."""


class Rungs(NamedTuple):
    """Densities `reference^pull * measure^(1 - pull) * exp(-beta E)`, each in one cell."""

    cell: np.ndarray
    pull: np.ndarray
    beta: np.ndarray
    step: np.ndarray
    """Of the leapfrog, in the cell's frame."""


class Chains(NamedTuple):
    """By rung, and then by ladder."""

    x: np.ndarray
    u: np.ndarray
    """In the free chart, if there is one."""
    energy: np.ndarray
    """It is infinite wherever the point lies outside the space or the cell."""
    log_jacobian: np.ndarray
    log_reference: np.ndarray
    log_measure: np.ndarray
    """The Jacobian, times the cell's share of the point."""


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
        """The chains after a move, and the share of each rung that says how well its step suits."""


def width_for(program: Program) -> int:
    """Chains on a rung."""
    return _CHAINS[program.lanes >= _CHEAP_LANES]


def log_density(rungs: Rungs, chains: Chains) -> np.ndarray:
    """Of each row of chains on its rung, and not normalised."""
    pull, beta = rungs.pull[:, None], rungs.beta[:, None]
    logs = pull * chains.log_reference + (1 - pull) * chains.log_measure - beta * chains.energy
    inside = np.where(np.isfinite(logs), logs, -np.inf)
    return np.where(pull == 1, chains.log_reference, inside)


def chosen(taken: np.ndarray, new: Chains, old: Chains) -> Chains:
    """Each chain from one of the two."""
    masks = (taken[..., None] if column.ndim == 3 else taken for column in new)
    return Chains(*map(np.where, masks, new, old))


def accepted(log_ratio: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The Metropolis test. NaN fails it."""
    return log_ratio > -rng.standard_exponential(log_ratio.shape)


def uniform_points(mover: Mover, rows: int, rng: np.random.Generator) -> np.ndarray:
    """So many rows of them."""
    return mover.program.draw(rng, rows * mover.width)[0].reshape(rows, mover.width, -1)


def by_own_proposal(mover: Mover, rungs: Rungs, chains: Chains, rng: np.random.Generator) -> Chains:
    """The chains after some steps by one of the problem's proposals. No rung may have a pull."""
    program, count = mover.program, chains.energy.size
    y, _ = program.map(
        tempering.own_steps,
        _seeds(count, rng),
        np.repeat(rungs.beta, mover.width),
        chains.x.reshape(count, -1),
        chains.energy.ravel(),
        shared=(np.int32(rng.integers(len(program.hooks.proposals))),),
        lanes=mover.width,
        work=2 * tempering.OWN_STEPS,
    )
    new = mover.at(rungs.cell, y.reshape(chains.x.shape))
    return chosen(keep_share(rungs, new, chains, rng), new, chains)


def keep_share(rungs: Rungs, new: Chains, old: Chains, rng: np.random.Generator) -> np.ndarray:
    """The Metropolis test after steps that kept a rung's density, but for its cell's share."""
    after, before = (chains.log_measure - chains.log_jacobian for chains in (new, old))
    return accepted((1 - rungs.pull[:, None]) * (after - before), rng) & np.isfinite(new.energy)


def adapted(step: np.ndarray, acceptance: np.ndarray, rate: float) -> np.ndarray:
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
        x, energy = self.program.map(
            tempering.metropolis,
            _seeds(chains.energy.size, rng),
            np.repeat(rungs.beta, self.width),
            chains.x.reshape(chains.energy.size, -1),
            chains.energy.ravel(),
            shared=(self._steps,),
            work=self._steps / 2,
        )
        moved = self._chains(x.reshape(chains.x.shape), energy.reshape(chains.energy.shape))
        return moved, np.full(len(rungs.cell), np.nan)

    def _chains(self, x: np.ndarray, energy: np.ndarray) -> Chains:
        zeros = np.zeros(energy.shape)
        no_chart = np.zeros((*energy.shape, 0))
        return Chains(x, no_chart, energy, zeros, zeros - self._log_size, zeros.copy())


def _seeds(count: int, rng: np.random.Generator) -> np.ndarray:
    return rng.integers(2**32, size=(count, 2), dtype=np.uint32)
