"""Before any sample counts: the steps, the spacing of the bridges, and a guess at each integral."""

from collections.abc import Callable

import numpy as np

from jaxelm.engine.runtime import processes
from jaxelm.engine.runtime.rows import take
from jaxelm.engine.weighing.hamiltonian import Hamiltonian
from jaxelm.engine.weighing.ladders import Ladders, logistic, sweeping
from jaxelm.engine.weighing.moves import Mover

_WARMING = 6
"""Sweeps without swaps, in which chains leave the very minima."""
_SPACING, _WHOLE_SPACING = (6, 6, 9), (9, 9, 12, 18, 24)
"""Sweeps before each new spacing of a bridge."""
_GUESSING = 9
"""Sweeps on the final rungs, from which their integrals are guessed."""
_RATE = 1.5
_LONG_BRIDGE = 6
"""Rungs. The reference of such a bridge is fitted again, to the ladders' own samples."""
_REFITTING = 6
"""Sweeps for that, for each rung of the longest."""
_LEAST_LEAPS, _LEAP_TRIALS = 0.1, 4
"""The chains of such a bridge leap, if that moves this share of them in so many trials each."""
_LIGHT = 8.0
"""A cell whose log integral is so far below the greatest is not worth it."""


def tuned(mover: Mover, every: list[Ladders], rng: np.random.Generator) -> list[Ladders]:
    """The ladders of all cells, ready for sampling."""
    _adapt(mover, every, _WARMING, lambda ladders: ladders.renewed, rng)
    every = _spaced(mover, every, rng)
    guesses = np.array([ladders.guess[1 : ladders.target + 1].sum() for ladders in every])
    heavy = np.flatnonzero(guesses > guesses.max() - _LIGHT)
    long = [k for k in heavy if every[k].target >= _LONG_BRIDGE]
    if long and isinstance(mover, Hamiltonian) and not mover.whole:
        for k in long:
            every[k].leaping = _leaps_succeed(mover, every[k], rng)
        refitted = _refitted(mover, [every[k] for k in long], rng)
        for k, ladders in zip(long, refitted, strict=True):
            every[k] = ladders
    return every


def _spaced(mover: Mover, every: list[Ladders], rng: np.random.Generator) -> list[Ladders]:
    program = mover.program
    for sweeps in _WHOLE_SPACING if mover.whole else _SPACING:
        swaps = _adapt(mover, every, sweeps, lambda one: one.exchange(program, rng).made, rng)
        rejections = (1 - made.mean(axis=(0, 2)) for made in swaps)
        every = list(map(Ladders.respaced, every, rejections))

    compared = _adapt(mover, every, _GUESSING, lambda one: one.exchange(program, rng).ratios, rng)
    for ladders, ratios in zip(every, compared, strict=True):
        ladders.guess = _balanced(*np.concatenate(ratios, axis=-1))
    return every


def _leaps_succeed(mover: Hamiltonian, ladders: Ladders, rng: np.random.Generator) -> bool:
    """At the target. Without them, a long bridge renews its states only slowly."""
    if not len(mover.strides):
        return False
    trials = take((ladders.rungs, ladders.chains), np.full(_LEAP_TRIALS, ladders.target))
    return bool(mover.leap(*trials, rng)[1].mean() >= _LEAST_LEAPS)


def _refitted(mover: Hamiltonian, every: list[Ladders], rng: np.random.Generator) -> list[Ladders]:
    """The first fit was to chains that could not cross the barriers inside their cell."""

    def position(ladders: Ladders) -> np.ndarray:
        ladders.exchange(mover.program, rng)
        return ladders.chains.u[ladders.target - 1 : ladders.target + 1].copy()

    sweeps = _REFITTING * min(max(ladders.target for ladders in every), 3 * _LONG_BRIDGE)
    for ladders, u in zip(every, _adapt(mover, every, sweeps, position, rng), strict=True):
        mover.refit(ladders.rungs.cell[0], u)
        ladders.chains = mover.at(ladders.rungs.cell, ladders.chains.x)
    return _spaced(mover, every, rng)


def _adapt(
    mover: Mover,
    every: list[Ladders],
    sweeps: int,
    after: Callable[[Ladders], np.ndarray],
    rng: np.random.Generator,
) -> list[np.ndarray]:
    """Sweeps in which the steps adapt. Returns what `after` all but the first few gave, by cell."""
    seen = [list(map(after, every)) for _ in sweeping(mover, every, sweeps, _RATE, rng)]
    processes.meet((), mover.program.budget)
    return list(map(np.array, zip(*seen[sweeps // 3 :], strict=True)))


def _balanced(up: np.ndarray, down: np.ndarray) -> np.ndarray:
    """For each rung, the guess at which Bennett's sums agree. Ratios are by rung and sample."""
    finite = np.where(np.isfinite(both := np.hstack([up, down])), both, np.nan)
    low, high = np.fmin.reduce(finite, axis=1, initial=0), np.fmax.reduce(finite, axis=1, initial=0)
    # Halving in asinh reaches ordinary numbers from those of a penalty wall.
    low, high = np.arcsinh(low - 30), np.arcsinh(high + 30)
    for _ in range(48):
        middle = (low + high) / 2
        guess = np.sinh(middle)[:, None]
        short = logistic(up - guess).sum(axis=1) > logistic(guess - down).sum(axis=1)
        low, high = np.where(short, middle, low), np.where(short, high, middle)
    return np.sinh(low)
