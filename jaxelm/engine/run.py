"""One run: sample, refine and judge in epochs of growing length, then assemble the map."""

import dataclasses
import time
from collections.abc import Callable

import numpy as np

from jaxelm.engine import wording
from jaxelm.engine.budget import Budget
from jaxelm.engine.device import Device
from jaxelm.engine.passes import Passes
from jaxelm.engine.pilot import survey
from jaxelm.engine.refine import Refiner
from jaxelm.engine.registry import Registry
from jaxelm.engine.ridges import Ridges
from jaxelm.engine.sampler import Sampler
from jaxelm.engine.verdict import Judge, Verdict
from jaxelm.landscape import Landscape, Report
from jaxelm.landscape._record import Record
from jaxelm.problem import Problem

_EPOCH_GROWTH = 1.42
_MOST_CHAINS = 384
"""More are hardly faster on a CPU, and each chain would take longer to forget its start."""
_MOST_ENTRIES = 2**24
"""Listed minima times coordinates, which keeps the tables of very large points in bounds."""
_BURN_IN = 400
"""Steps per chain before a discrete run trusts its errors."""
_REFINING = 0.8
"""Evaluations for refinement, per evaluation of the chains."""
_MASS_ERROR, _VOLUME_ERROR = 0.016, 0.045
"""Sampling goes on until the likely total variation of mass and volume is below these."""


@dataclasses.dataclass(frozen=True)
class Settings:
    """The checked arguments of `explore` that shape the map."""

    seed: int
    chains: int | None
    temperature: float
    max_minima: int
    max_energy: float


class Run:
    """The state of `explore`."""

    def __init__(self, problem: Problem, settings: Settings, budget: Budget) -> None:
        self.settings, self.budget = settings, budget
        device = Device(problem)
        pilot = survey(problem, device)
        max_minima = min(settings.max_minima, _MOST_ENTRIES // device.space._size + 1)
        # Minima beyond those listed are kept too, since low paths may lead through them.
        self.registry = Registry(device, pilot.rule, 2 * max_minima + 1000)
        self.registry.identify(pilot.ends, budget)
        if not len(self.registry.ranked):
            raise ValueError(
                f"None of {len(pilot.starts)} descents reached a minimum; the lowest ended at "
                f"energy {pilot.ends.energy.min():.7g}. The energy may fall without limit, or "
                "towards a region where it is not finite: bound the space short of that."
            )
        chains = settings.chains or min(2 * device.lanes, _MOST_CHAINS)
        self.sampler = Sampler(
            self.registry, pilot, settings.seed, chains, max_minima, settings.max_energy
        )
        passes = Passes(self.registry)
        self.refiner = Ridges(passes, pilot.scale) if device.space._discrete else Refiner(passes)
        self.judge = Judge(self.sampler, self.refiner)
        self._refined_at, self._mass_was_precise = 0, False

    def go(self, patience: float, show: Callable[["Run"], None]) -> Landscape:
        """Work until done. After `patience` seconds, a converged low part is enough."""
        sampler, tally, budget = self.sampler, self.sampler.tally, self.budget
        while True:
            goal = max(_EPOCH_GROWTH * tally.steps, 16 * sampler.lanes)
            # The last of the time goes to refining what the last rounds found.
            closing = min(0.15 * budget.seconds, 0.45 * budget.left, 1e6)
            while tally.steps < goal and self._batches_left() and budget.left > closing:
                self.refiner.crossings.note(sampler.round(self._batches_left(), budget))
                show(self)
            verdict = self._check()
            landscape = self._assemble(verdict, "")
            # Only a long tail of unseen minima is a reason to settle for the low part.
            settle = budget.elapsed > patience and (
                verdict.whole or (verdict.vouched and verdict.unseen > 0.05 * len(landscape))
            )
            if settle or verdict.stuck or (verdict.whole and self._precise(landscape)):
                return landscape
            if budget.interrupted:
                return self._assemble(verdict, wording.INTERRUPTED)
            if budget.left <= 0.03 * budget.seconds < np.inf or not self._batches_left():
                return self._assemble(verdict, "" if verdict.whole else "The budget ran out.")

    def _precise(self, landscape: Landscape) -> bool:
        # On a lattice all chains drift alike from their starts, so early errors hide a bias.
        young = self.sampler.tally.steps < _BURN_IN * 2 * self.sampler.lanes
        if young and self.registry.device.space._discrete and len(landscape) > 1:
            return False
        # At a temperature far below the ladder's first level, more sampling would hardly help.
        thermal = self.settings.temperature * self.registry.device.space._dim / 2
        frozen = thermal < self.sampler.learner.ladder.width / 50
        # Twice in a row, or runs would tend to stop just when their errors happen to look small.
        small = _variation(landscape._mass.error) <= _MASS_ERROR
        mass, self._mass_was_precise = frozen or (small and self._mass_was_precise), small
        return mass and _variation(landscape._volume.error) <= _VOLUME_ERROR

    def _batches_left(self) -> int:
        return int(min(self.budget.steps - self.sampler.tally.steps, 2**62) // self.sampler.lanes)

    def _check(self) -> Verdict:
        """Refine in proportion to the sampling since the last check, then judge."""
        evaluations = self.sampler.tally.evaluations
        self.refiner.refine(
            _REFINING * (evaluations - self._refined_at), self.sampler.listable(), self.budget
        )
        self._refined_at = evaluations
        began = time.monotonic()
        verdict = self.judge.judge()
        self.budget.reserve = min(
            0.1 * self.budget.seconds,
            0.3 + 0.02 * self.budget.elapsed + 3 * (time.monotonic() - began),
        )
        return verdict

    def _assemble(self, verdict: Verdict, stopped: str) -> Landscape:
        (network, number), tally = self.refiner.passes.network(), self.sampler.tally
        listed, cutoff = number[self.sampler.listable()], self.judge.cutoff()
        if not len(listed):
            if stopped:
                raise ValueError(
                    f"No minimum was found below max_energy={self.settings.max_energy:g}; the "
                    f"lowest is at {network.energies[0]:.7g}. Raise max_energy."
                )
            listed = np.zeros(1, int)
        owner = np.full(len(network.energies), -1)
        owner[listed] = listed
        up_to = cutoff if verdict.whole else np.append(-np.inf, network.energies)[verdict.vouched]
        report = Report(
            converged=verdict.vouched > 0,
            up_to=float(up_to),
            unseen=verdict.unseen,
            flatness=verdict.flatness,
            gelman_rubin=verdict.gelman_rubin,
            distance=verdict.distance,
            steps=tally.steps,
            descents=tally.descents,
            evaluations=tally.evaluations,
            useful=tally.useful / max(tally.evaluations, 1),
            nonfinite=tally.nonfinite,
            seconds=self.budget.elapsed,
            notes=(),
        )
        record = Record(
            network,
            owner,
            tally.census().relabel(number),
            tally.uniform.relabel(number),
            self.judge.trace(),
            report,
            self.registry.device.space._layout(),
            self.registry.rule.stored(),
            self.settings.temperature,
            self.settings.max_energy,
            cutoff,
        )
        creeping = self.sampler.creeping()
        notes = wording.describe(verdict, Landscape(record), self.registry, creeping, stopped)
        return Landscape(record._replace(report=dataclasses.replace(report, notes=notes)))


def _variation(error: np.ndarray) -> float:
    """The total variation that errors of this size stay below, nearly always."""
    return float(0.4 * error.sum() + 1.2 * np.linalg.norm(error))
