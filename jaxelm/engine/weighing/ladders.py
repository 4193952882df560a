"""Parallel tempering in one cell, between a reference and the Boltzmann density.

The rungs form a tree. A bridge leads from the reference to the target, and from there one branch to
hotter and one to colder temperatures. Each column of chains is a ladder that never meets another.
Even ladders start from above, at draws of the reference, and odd ones from below, at the minima.
"""

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

import jax
import numpy as np

from jaxelm.engine.runtime.program import Program, seeds
from jaxelm.engine.runtime.rows import concatenate, padded, put, take
from jaxelm.engine.weighing import moves
from jaxelm.engine.weighing.hamiltonian import Hamiltonian
from jaxelm.engine.weighing.moves import Mover
from jaxelm.engine.weighing.partition import Starts
from jaxelm.kernels.tempering import Chains, Rungs, Swaps, Tree, exchange

_BRANCH = 4
"""Rungs on the hot branch, and on the cold one."""
_SPACING = 1.5
"""Between the rungs of a branch: the log ratio of temperatures, times the root of a harmonic heat
capacity."""
_WIDEST_SPACING = 1.2
_BRIDGE = (2, 64)
_REJECTION = 0.4
"""Of swaps, which the spacing of the bridge aims for."""
_FIRST_BRIDGE = 8
_BEYOND = 3.0
"""How far the ends of the bridge count as lying beyond their neighbours, in log odds."""
_BRANCH_PERIOD = 3
"""The branches move once in so many sweeps."""
_LEAP_PERIOD = 4
"""Chains leap whenever the branches move while steps adapt, and later once in so many times. That
is for forgetting their starts, and hardly lowers the variance."""
_ROWS = (24, 80)
"""Swaps are compiled for so many rungs."""


class Edges(NamedTuple):
    """Sums over some sweeps, for the edge from each rung to its parent; by rung and ladder.

    With `d` the log ratio of the rung's density to its parent's, less a fixed guess, `up` sums the
    logistic function of `d` at the parent's states, and `down` that of `-d` at the rung's. Their
    ratio corrects the guess (Bennett, 1976).
    """

    up: np.ndarray
    down: np.ndarray
    swaps: np.ndarray


@dataclasses.dataclass
class Ladders:
    """Rung 0 is the reference, and each other comes after its parent."""

    rungs: Rungs
    parent: np.ndarray
    target: int
    chains: Chains
    renewed: np.ndarray
    """Whether each state has been at the reference since it was last at the target."""
    guess: np.ndarray
    """The log ratio of each rung's integral to its parent's."""
    sweeps: int = 0
    leaping: bool = False
    """Whether chains also leap by the mover's strides, now and then."""

    @property
    def progress(self) -> np.ndarray:
        """Along the bridge, from 0 at the reference to 1 at the target."""
        return self.rungs.beta[: self.target + 1] / self.rungs.beta[self.target]

    def moving(self) -> np.ndarray:
        """The rungs that move in this sweep. The reference is drawn afresh."""
        last = len(self.parent) if self.sweeps % _BRANCH_PERIOD == 0 else self.target + 1
        return np.arange(last)

    def exchange(self, program: Program, rng: np.random.Generator) -> Swaps:
        """Try every swap."""
        count = len(self.parent)
        size = min(rows for rows in _ROWS if rows >= count)
        numbers = np.arange(1, count)
        # The branch that is not next in order to the target needs a turn of its own.
        turns = np.where(self.parent[1:] == numbers - 1, numbers % 2, 2)
        partners = np.tile(np.arange(size), (3, 1))
        partners[turns, numbers], partners[turns, self.parent[1:]] = self.parent[1:], numbers
        tree = Tree(padded(self.parent, size), partners, np.int32(self.target))
        light = (self.rungs, self.chains._replace(x=None, u=None), self.renewed)
        arguments = (seeds(rng, 1)[0], tree, *jax.tree.map(lambda a: padded(a, size), light))
        source, renewed, ratios, made, arrived = program.fetch(
            program.compile(exchange, arguments, ()).ready()(*arguments)
        )
        self.chains = take(self.chains, (source[:count], np.arange(source.shape[1])))
        self.renewed = renewed[:count]
        return Swaps(source[:count], self.renewed, ratios[:, :count], made[:count], arrived)

    def respaced(self, rejection: np.ndarray) -> "Ladders":
        """With a bridge on which swaps are all as likely, given how often they failed."""
        progress, target = self.progress, self.target
        length = np.append(0, np.cumsum(rejection[1 : target + 1] + 1e-3))
        count = int(np.clip(np.ceil(length[-1] / _REJECTION), *_BRIDGE))
        odds = np.log(progress[1:-1] / (1 - progress[1:-1]))
        reach = _BEYOND / np.maximum(1 - rejection[[1, target]], 1 / _BEYOND)
        odds = np.concatenate([odds[:1] - reach[0], odds, odds[-1:] + reach[1]])
        marks = np.linspace(0, length[-1], count + 1)
        inner = 1 / (1 + np.exp(-np.interp(marks[1:-1], length, odds).clip(-600, 30)))
        nearest = np.round(np.interp(marks[1:], length, np.arange(target + 1))).clip(1).astype(int)
        source = np.concatenate([[0], nearest, np.arange(target + 1, len(self.parent))])
        rungs, chains, renewed = take((self.rungs, self.chains, self.renewed), source)
        rungs.pull[1:count] = 1 - inner
        rungs.beta[1:count] = inner * self.rungs.beta[target]
        parent = np.arange(len(source)) - 1
        parent[0] = 0
        parent[count + 1 :] = self.parent[target + 1 :] + count - target
        guess = np.zeros(len(source))
        return Ladders(rungs, parent, count, chains, renewed, guess, self.sweeps, self.leaping)


def branches(beta: float, dim: int) -> tuple[np.ndarray, np.ndarray]:
    """The betas of the hot and of the cold branch, from the target outwards."""
    spacing = min(_SPACING / np.sqrt(dim / 2), _WIDEST_SPACING)
    factors = np.exp(spacing * np.arange(1, _BRANCH + 1))
    return beta / factors, beta * factors


def begin(
    mover: Mover, cell: int, starts: Starts, beta: float, step: float, rng: np.random.Generator
) -> Ladders:
    """The ladders of a cell. A bridge from the uniform law is its own hot branch."""
    hot, cold = branches(beta, mover.program.geometry.dim)
    progress = np.linspace(0, 1, _FIRST_BRIDGE + 1)
    energy = mover.program.evaluate(starts.cold) if len(starts.cold) else np.zeros(0)
    if mover.uniform:
        hot = hot[:0]
    if mover.whole:
        rise = np.median(mover.fresh(np.full(1, cell), rng).energy) - energy[0]
        first = np.clip(np.nan_to_num(1 / (beta * rise)), 1e-12, 0.1)
        progress = np.append(0, np.geomspace(first, 1, 2 * _FIRST_BRIDGE))
    target = len(progress) - 1
    betas = np.concatenate([beta * progress, hot, cold])
    count = len(betas)
    pull = np.append(1 - progress, np.zeros(count - len(progress)))
    rungs = Rungs(np.full(count, cell), pull, betas, step * np.sqrt(beta / np.maximum(betas, beta)))
    parent = np.maximum(np.arange(count) - 1, 0)
    parent[count - len(cold)] = target

    x = rng.choice(starts.warm, (count, mover.width))
    above = np.arange(mover.width) % 2 == 0
    if len(starts.hot):
        rows = slice(target + 1, target + 1 + len(hot))
        x[rows, above] = rng.choice(starts.hot, x[rows, above].shape[:2])
    if len(starts.cold):
        for rung in (*range(target + 1), *range(count - len(cold), count)):
            colder = max(betas[rung], beta)
            x[rung, ~above] = by_boltzmann(starts.cold, energy, colder, mover.width // 2, rng)
    chains, fresh = mover.at(rungs.cell, x), mover.fresh(rungs.cell, rng)
    drawn = above & (np.arange(count) <= target)[:, None] & np.isfinite(fresh.energy)
    chains = moves.chosen(drawn, fresh, chains)
    return Ladders(rungs, parent, target, chains, np.zeros(drawn.shape, bool), np.zeros(count))


def by_boltzmann(
    minima: np.ndarray, energy: np.ndarray, beta: float, count: int, rng: np.random.Generator
) -> np.ndarray:
    """So many of the minima, drawn by their Boltzmann factors."""
    odds = np.exp(-beta * (energy - energy.min()))
    return rng.choice(minima, count, p=odds / odds.sum())


def sweeping(
    mover: Mover, every: list[Ladders], sweeps: int, rate: float, rng: np.random.Generator
) -> Iterator[int]:
    """Make so many sweeps, in which steps adapt at some `rate`. Yields after each, for swaps."""
    for sweep in range(sweeps):
        _advance(mover, every, rate, rng)
        yield sweep


def _advance(mover: Mover, every: list[Ladders], rate: float, rng: np.random.Generator) -> None:
    """Move the chains of several cells in one batch."""
    rows = [ladders.moving() for ladders in every]
    rungs, chains = concatenate(
        [take((ladders.rungs, ladders.chains), r) for ladders, r in zip(every, rows, strict=True)]
    )
    chains, acceptance = mover.move(rungs, chains, rng)
    if mover.program.hooks.proposals:
        beta = every[0].rungs.beta[every[0].target]
        near = np.flatnonzero((rungs.beta == beta) & (rungs.pull == 0))
        put(chains, near, moves.by_own_proposal(mover, *take((rungs, chains), near), rng))
    period = _BRANCH_PERIOD * (1 if rate else _LEAP_PERIOD)
    due = [ladders.leaping and ladders.sweeps % period == 0 for ladders in every]
    if len(leaping := np.flatnonzero(np.repeat(due, list(map(len, rows))) & (rungs.pull < 1))):
        assert isinstance(mover, Hamiltonian)
        put(chains, leaping, mover.leap(*take((rungs, chains), leaping), rng)[0])
    step = moves.adapted(rungs.step, acceptance, rate * (rungs.pull < 1))
    start = 0
    for ladders, moved in zip(every, rows, strict=True):
        part = slice(start, start + len(moved))
        put((ladders.chains, ladders.rungs.step), moved, take((chains, step), part))
        ladders.sweeps += 1
        start = part.stop


def logistic(values: np.ndarray) -> np.ndarray:
    """It is 0 for NaN, which stands for a state outside the space."""
    return np.nan_to_num(1 / (1 + np.exp(-values)))
