"""A run's weighing: its share of the budget, when it is precise enough, and when it is outdated."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jaxelm.engine.atlas import Atlas
from jaxelm.engine.prospecting import Prospector
from jaxelm.engine.run.judge import Verdict
from jaxelm.engine.run.settings import Budget
from jaxelm.engine.runtime.clock import OutOfTime
from jaxelm.engine.sampling.interface import Effort, ExplorerState
from jaxelm.engine.weighing import Importance, Weigher, seed_count
from jaxelm.landscape.internal import Thermal

MASS_VARIATION = 0.016
"""Sampling goes on until the likely total variation of the masses is below this."""
LONG_TAIL = 0.05
"""Unseen minima, as a share of those listed, at which the whole tree is out of reach."""
_MEASURED = 100
"""Without a budget, so many basins have to be precise, and all the others as one."""
_WITHHELD, _WITHHELD_IF_IDLE = 0.4, 0.6
"""The search leaves this share of the time for weighing: the second once its tree has converged, or
is out of reach."""
_AFTERWARDS = 0.03
"""The share of the time that is left for joining the minima that weighing finds."""
_WORK, _LEAST_WORK = 4.0, 3e6
"""Under a budget of steps: evaluations for weighing, per evaluation that the chains may make; and
the fewest with which it is worth beginning."""
_LEAST_OF_SETUP = 0.3
"""Weighing begins only with this share of the time left that setting the search up took."""
_STARTING_WORK = 5e5
"""Evaluations before a first estimate. Time that cannot hold them is left to the search."""
_SLOWEST = 1e9
"""Array elements a second. A search that seems slower is held up by the host."""
_CHECKING = 1.15
"""Errors are looked at whenever the work has grown by this factor."""


class Goal(NamedTuple):
    """What a settled weighing has to reach."""

    variation: float
    log_z_error: float


_PRECISE = Goal(MASS_VARIATION, 0.012)
_ROUGH = Goal(np.inf, 0.03)
"""For a weighing that keeps a search waiting."""


class Weighing:
    """Make it once the search is set up. It is not part of a checkpoint."""

    def __init__(self, atlas: Atlas, budget: Budget, seed: int, explorer: ExplorerState) -> None:
        self._explorer = explorer
        self._atlas = atlas
        self._budget = budget
        self._seed = seed
        self._clock = atlas.local.program.clock
        self._weigher: Importance | Weigher | None = None
        self._superseded: Thermal | None = None
        """What the weigher before this one had found. It serves until there is something newer."""
        self._begun = False
        self._needs_ladders = False
        self._done = False
        """Whether a weighing has been precise, or has had all the time that there was for it."""
        self._nodes = 0
        """That the atlas had at its end."""
        self._seconds = _LEAST_OF_SETUP * self._clock.elapsed
        """That one needs, whatever the energy costs."""
        self._start = (self._clock.elapsed, self._evaluations(explorer.effort))

    def work(self, effort: Effort) -> float:
        """The evaluations that it may take; 0 if there is to be none."""
        work = _WORK * self._budget.steps * max(effort.evaluations, 1) / max(effort.steps, 1)
        return work if self._budget.weigh and work >= _LEAST_WORK else 0.0

    def withheld(self, verdict: Verdict | None, effort: Effort) -> float:
        """The seconds that the search has to leave."""
        seconds = self._clock.seconds
        if verdict is None or np.isinf(seconds) or not self._due(effort):
            return 0.0
        if self._outdated:
            return 2 * self._seconds
        share = _WITHHELD_IF_IDLE if self._idle(verdict) else _WITHHELD * (not self._begun)
        seconds = min(share * seconds, self._budget.patience + self._seconds)
        return seconds if seconds > self._needed(effort) else 0.0

    def weigh(
        self,
        verdict: Verdict,
        effort: Effort,
        waiting: bool,
        look_around: Callable[[], object],
        on_round: Callable[[], object],
    ) -> bool:
        """If it is due and there is time. `waiting` says that the search was cut short for it.

        A low minimum that is missing would get no cell, so an unfinished search has to
        `look_around` its lowest first.
        """
        clock = self._clock
        clock.withheld = _AFTERWARDS * clock.seconds if np.isfinite(clock.seconds) else 0.0
        if not self._due(effort) or min(clock.left, self._budget.patience) <= self._needed(effort):
            return False
        rough = waiting and not self._begun and not self._idle(verdict)
        self._begun = True
        self._done = not rough
        try:
            if self._weigher is None and not verdict.whole:
                look_around()
            if self._weigher is None or self._outdated:
                self._begin(effort)
            with clock.limited(self._budget.patience):
                self._sample(_ROUGH if rough else _PRECISE, effort, on_round)
        except OutOfTime:
            self._done = True
        self._nodes = len(self._atlas.registry.nodes.x)
        clock.withheld = 0.0
        return True

    def result(self) -> Thermal | None:
        """By the atlas's nodes."""
        thermal = self._weigher.result() if self._weigher else None
        if thermal is None:
            return self._superseded and self._superseded._replace(mixed=False)
        return thermal._replace(mixed=thermal.mixed and not self._outdated)

    @property
    def _outdated(self) -> bool:
        return self._weigher is not None and self._overlooked(self._nodes)

    def _overlooked(self, nodes: int) -> bool:
        """Whether a node from this number on would have had a cell, and not just by a tie."""
        registry, local = self._atlas.registry, self._atlas.local
        seeds, others = np.split(registry.ranked, [seed_count(local.program)])
        energy = registry.nodes.energy
        return bool(
            np.any(
                energy[seeds[seeds >= nodes]] < energy[others].min(initial=np.inf) - local.window
            )
        )

    def _begin(self, effort: Effort) -> None:
        """With importance sampling, unless that has failed."""
        began = self._clock.elapsed
        self._superseded = self.result()
        self._weigher = None
        rng = np.random.default_rng([self._seed, effort.evaluations])
        arguments = (self._atlas, self._budget.temperature, rng)
        if not self._needs_ladders:
            importance = Importance(*arguments, self._explorer.visited.x)
            self._needs_ladders = importance.failed
        self._weigher = Weigher(*arguments) if self._needs_ladders else importance
        self._seconds = 2 * (self._clock.elapsed - began)

    def _evaluations(self, effort: Effort) -> float:
        return effort.evaluations + self._atlas.local.program.meter.work

    def _needed(self, effort: Effort) -> float:
        """The fewest seconds that are of any use, at the speed that the search has shown."""
        seconds, evaluations = self._start
        each = (self._clock.elapsed - seconds) / max(self._evaluations(effort) - evaluations, 1)
        each = min(each, self._atlas.local.program.hooks.cost / _SLOWEST)
        return max(self._seconds, _STARTING_WORK * each)

    def _due(self, effort: Effort) -> bool:
        return self.work(effort) > 0 and (not self._done or self._outdated)

    def _idle(self, verdict: Verdict) -> bool:
        """Whether more searching would add little. Prospecting and trails keep it useful."""
        tail = verdict.unseen > max(1, LONG_TAIL * len(self._atlas.listed()))
        local = self._atlas.local
        lowering = local.geometry.discrete or (Prospector.suits(local) and not verdict.vouched)
        return verdict.whole or (tail and not lowering)

    def _sample(self, goal: Goal, effort: Effort, on_round: Callable[[], object]) -> None:
        """If the first samples reveal a low minimum, it begins once more to give that a cell."""
        meter, work = self._atlas.local.program.meter, self.work(effort)
        first, checked = meter.work, 0.0
        known, began = len(self._atlas.registry.nodes.x), self._clock.elapsed
        again = False
        while (spent := meter.work - first) < work:
            early = self._clock.left > self._seconds + self._clock.elapsed - began
            if early and spent < work / 2 and not again and self._overlooked(known):
                again = True
                self._begin(effort)
            weigher = self._weigher
            assert weigher is not None
            if spent >= _CHECKING * checked and (self._budget.stop_early or goal == _ROUGH):
                checked = spent
                if self._reached(weigher, goal):
                    return
            weigher.step(work - spent)
            if isinstance(weigher, Importance) and weigher.failed:
                self._needs_ladders = not self._overlooked(known) or again
                again = again or not self._needs_ladders
                self._begin(effort)
            on_round()

    def _reached(self, weigher: Importance | Weigher, goal: Goal) -> bool:
        thermal, temperature = weigher.result(), self._budget.temperature
        if thermal is None:
            return False
        thermal = thermal.relabel(self._atlas.registry.nodes.root)
        mass = thermal.mass(measured(self._atlas, self._budget), temperature)
        return (
            variation(mass.error[mass.share > 0]) <= goal.variation
            and thermal.totals(temperature).log_z.error <= goal.log_z_error
            and thermal.settled(temperature)
        )


def measured(atlas: Atlas, budget: Budget) -> np.ndarray:
    """For each node, its number among the basins that have to be precise, or -1."""
    listed = atlas.listed()
    listed = listed[:_MEASURED] if np.isfinite(budget.patience) else listed
    labels = np.full(len(atlas.registry.nodes.x), -1)
    labels[listed] = np.arange(len(listed))
    return labels[atlas.registry.nodes.root]


def variation(error: np.ndarray) -> float:
    """The total variation that errors of this size stay below, nearly always."""
    return float(0.4 * error.sum() + 1.2 * np.linalg.norm(error))
