"""One round of the chains, on all devices."""

import time
from typing import Any

import jax
import numpy as np

from jaxelm.engine import processes
from jaxelm.engine.budget import Budget
from jaxelm.engine.device import Device, concatenate, take
from jaxelm.engine.hardware import Teams
from jaxelm.kernels import batches
from jaxelm.kernels.wang_landau import Chains, Clock, Draws, Plan, Steps

_SLICE_SECONDS = 1.0


class Rounds:
    """Runs this process's teams. The result does not depend on how many devices share them."""

    def __init__(self, device: Device, teams: Teams) -> None:
        self.device, self.teams = device, teams
        own, spare = divmod(teams.number, jax.process_count())
        if spare:
            raise ValueError(
                f"{jax.process_count()} processes cannot share this run's {teams.number} teams of "
                "chains evenly. Resume it with as many processes as it began with."
            )
        self._own = slice(own * jax.process_index(), own * (jax.process_index() + 1))
        used = max(n for n in range(1, device.usable + 1) if own % n == 0)
        self._kernel = batches.run_chains.over(jax.local_devices()[:used])
        self._seconds_per_tick = 0.0

    def rehearse(self, plan: Plan, draws: Draws, chains: Chains) -> None:
        """Begin compiling for arguments of these shapes."""
        draws, chains = self._split(draws, chains)
        zeros = np.zeros(len(draws.seed), np.int64)
        clock = Clock(zeros, zeros, zeros)
        self._kernel.rehearse(self.device.objective, plan, draws, chains, clock, clock)

    def run(
        self, plan: Plan, draws: Draws, chains: Chains, turn: Any, served: int, budget: Budget
    ) -> tuple[Chains, Clock, Steps]:
        """Let every team settle `served` batches, or fewer if the budget ends.

        A long round is made in slices, to watch the clock; that does not alter its result.
        """
        (draws, chains), turn = self._split(draws, chains), turn[self._own]
        clock, steps = Clock(0 * turn, 0 * turn, turn), None
        while clock.served.min() < served:
            seconds = np.clip(budget.left, 0.01, _SLICE_SECONDS)
            ticks = max(1, int(seconds / self._seconds_per_tick)) if self._seconds_per_tick else 16
            until, began = Clock(0 * turn + served, clock.ticks + ticks, turn), time.monotonic()
            chains, after, new = jax.tree.map(
                np.asarray, self._kernel(self.device.objective, plan, draws, chains, clock, until)
            )
            steps = new if steps is None else _overlay(steps, new, clock.served)
            spent = max((after.ticks - clock.ticks).max(), 1)
            self._seconds_per_tick, clock = (time.monotonic() - began) / spent, after
            if budget.spent and jax.process_count() == 1:
                served = int(clock.served.max())
        state = int(np.sum(plan.known.slots)) + int(plan.seed[0])
        result = (chains, clock, take(steps, (slice(None), slice(served))))
        chains, clock, steps = concatenate(processes.meet(result, budget, state))
        first = 2 * self.teams.lanes * np.arange(self.teams.number)[:, None, None]
        steps = jax.tree.map(lambda a: a.swapaxes(0, 1), steps._replace(chain=steps.chain + first))
        return _merged(chains, 2), clock, _merged(steps, 3)

    def _split(self, draws: Draws, chains: Chains) -> tuple[Draws, Chains]:
        chains = jax.tree.map(lambda a: a.reshape(self.teams.number, -1, *a.shape[1:]), chains)
        return take((draws, chains), self._own)


def _overlay(old: Steps, new: Steps, starts: np.ndarray) -> Steps:
    later = np.arange(old.chain.shape[1]) >= starts[:, None]
    return jax.tree.map(lambda a, b: np.where(later.T, b.T, a.T).T, old, new)


def _merged(tree: Any, axes: int) -> Any:
    return jax.tree.map(lambda a: a.reshape(np.prod(a.shape[:axes]), *a.shape[axes:]), tree)
