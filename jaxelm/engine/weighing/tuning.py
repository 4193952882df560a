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


class Tuner:
    """Readies the ladders of all cells in stages, so that other searches can run in between."""

    def __init__(self, mover: Mover, every: list[Ladders]) -> None:
        self._mover, self.every = mover, every
        self._cells = list(range(len(every)))
        """Those that the stages work on."""
        self.stages = [("_warm", _WARMING), *self._spacing(), ("_choose_long", 0)]
        """Those that are left: a method, and its sweeps."""

    def step(self, rng: np.random.Generator) -> None:
        """One stage."""
        name, sweeps = self.stages[0]
        getattr(self, name)([self.every[k] for k in self._cells], sweeps, rng)
        del self.stages[0]

    def _spacing(self) -> list[tuple[str, int]]:
        spacings = _WHOLE_SPACING if self._mover.whole else _SPACING
        return [*(("_space", sweeps) for sweeps in spacings), ("_guess", _GUESSING)]

    def _warm(self, every: list[Ladders], sweeps: int, rng: np.random.Generator) -> None:
        _adapt(self._mover, every, sweeps, lambda ladders: ladders.renewed, rng)

    def _space(self, every: list[Ladders], sweeps: int, rng: np.random.Generator) -> None:
        program = self._mover.program
        swaps = _adapt(self._mover, every, sweeps, lambda one: one.exchange(program, rng).made, rng)
        for k, made in zip(self._cells, swaps, strict=True):
            self.every[k] = self.every[k].respaced(1 - made.mean(axis=(0, 2)))

    def _guess(self, every: list[Ladders], sweeps: int, rng: np.random.Generator) -> None:
        mover = self._mover
        seen = _adapt(
            mover, every, sweeps, lambda one: one.exchange(mover.program, rng).ratios, rng
        )
        for ladders, ratios in zip(every, seen, strict=True):
            ladders.guess = _balanced(*np.concatenate(ratios, axis=-1))

    def _choose_long(self, every: list[Ladders], _: int, rng: np.random.Generator) -> None:
        guesses = np.array([ladders.guess[1 : ladders.target + 1].sum() for ladders in every])
        heavy = np.flatnonzero(guesses > guesses.max() - _LIGHT).tolist()
        long = [k for k in heavy if every[k].target >= _LONG_BRIDGE]
        if long and isinstance(self._mover, Hamiltonian) and not self._mover.whole:
            for k in long:
                every[k].leaping = _leaps_succeed(self._mover, every[k], rng)
            rungs = min(max(every[k].target for k in long), 3 * _LONG_BRIDGE)
            self._cells = long
            self.stages += [("_refit", _REFITTING * rungs), *self._spacing()]

    def _refit(self, every: list[Ladders], sweeps: int, rng: np.random.Generator) -> None:
        """The first fit was to chains that could not cross the barriers inside their cell."""
        mover = self._mover
        assert isinstance(mover, Hamiltonian)

        def position(ladders: Ladders) -> np.ndarray:
            ladders.exchange(mover.program, rng)
            return ladders.chains.u[ladders.target - 1 : ladders.target + 1].copy()

        for ladders, u in zip(every, _adapt(mover, every, sweeps, position, rng), strict=True):
            mover.refit(ladders.rungs.cell[0], u)
            ladders.chains = mover.at(ladders.rungs.cell, ladders.chains.x)


def _leaps_succeed(mover: Hamiltonian, ladders: Ladders, rng: np.random.Generator) -> bool:
    """At the target. Without them, a long bridge renews its states only slowly."""
    if not len(mover.strides):
        return False
    trials = take((ladders.rungs, ladders.chains), np.full(_LEAP_TRIALS, ladders.target))
    return bool(mover.leap(*trials, rng)[1].mean() >= _LEAST_LEAPS)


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
