"""One run: sample, refine and judge in epochs of growing length, then assemble the map."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from jaxelm.engine import checkpoint, hardware, preparation, processes, wording
from jaxelm.engine.budget import Budget
from jaxelm.engine.checkpoint import Checkpoint
from jaxelm.engine.device import Device
from jaxelm.engine.passes import Passes
from jaxelm.engine.pilot import Pilot, survey
from jaxelm.engine.refine import Refiner
from jaxelm.engine.refinement import refinement_for
from jaxelm.engine.registry import Registry
from jaxelm.engine.sampler import Sampler
from jaxelm.engine.settings import Settings
from jaxelm.engine.verdict import Judge, Verdict
from jaxelm.landscape import Landscape, Report
from jaxelm.landscape._record import Record
from jaxelm.problem import Problem

_EPOCH_GROWTH = 1.42
_BURN_IN = 400
"""Steps per chain before a discrete run trusts its errors."""
_REFINING, _CATCHING_UP = 0.8, 3.0
"""Evaluations for refinement, per evaluation of the chains; and when it alone holds the map up."""
_MASS_ERROR, _VOLUME_ERROR = 0.016, 0.045
"""Sampling goes on until the likely total variation of mass and volume is below these."""
_MEASURED = 100
"""Without a budget, that holds for so many basins, and for all the others as one."""


class Run:
    """The state of `explore`."""

    saved = ("_goal", "_verdict", "_finished", "_refined_at", "_mass_was_precise")

    def __init__(
        self, problem: Problem, settings: Settings, budget: Budget, file: Checkpoint | None
    ) -> None:
        self.settings, self.budget, self.file = settings, budget, file
        device, state = Device(problem), file.read() if file else {}
        if file and state:
            checkpoint.verify(file.path, state, device, settings)
        teams = state["teams"] if state else hardware.form_teams(settings.chains, device.lanes)
        preparation.require_memory(device, settings, teams)
        preparation.rehearse(device, settings, teams, budget.steps >= teams.number * teams.lanes)
        pilot = state["pilot"] if state else survey(problem, device)
        # Minima beyond those listed are kept too, since low paths may lead through them.
        self.registry = Registry(device, pilot.rule, 2 * settings.listed(device.space) + 1000)
        if not state:
            self._admit(pilot)
        self.sampler, passes = Sampler(self.registry, pilot, settings, teams), Passes(self.registry)
        self.refiner = refinement_for(passes, pilot.scale, settings.seed)
        self.judge = Judge(self.sampler, self.refiner)
        self._goal: float | None = None
        """The step at which this epoch ends, or None between epochs."""
        self._verdict: Verdict | None = None
        self._refined_at, self._mass_was_precise, self._finished = 0, False, False
        self._earlier = state["seconds"] if state else 0.0
        for name, part in self._parts().items() if state else ():
            checkpoint.restore(part, state[name])

    def _admit(self, pilot: Pilot) -> None:
        self.registry.identify(pilot.ends, self.budget)
        if not len(self.registry.ranked):
            raise ValueError(
                f"None of {len(pilot.starts)} descents reached a minimum; the lowest ended at "
                f"energy {pilot.ends.energy.min():.7g}. The energy may fall without limit, or "
                "towards a region where it is not finite: bound the space short of that."
            )

    def go(self, patience: float, show: Callable[["Run"], None]) -> Landscape:
        """Work until done. After `patience` seconds, a converged low part is enough."""
        sampler, tally, budget = self.sampler, self.sampler.tally, self.budget
        while (stopped := self._reason_to_stop(patience)) is None:
            if self._goal is None:
                self._goal = max(_EPOCH_GROWTH * tally.steps, 16 * sampler.lanes)
            # The last of the time goes to refining what the last rounds found.
            closing = min(0.15 * budget.seconds, 0.45 * budget.left, 1e6)
            while tally.steps < self._goal and self._batches_left() and budget.left > closing:
                self.refiner.crossings.note(sampler.round(self._batches_left(), budget))
                self._save()
                show(self)
            self._check(patience < np.inf)
            self._save()
        self._save(always=True)
        assert self._verdict is not None
        return self._assemble(self._verdict, stopped)

    def _reason_to_stop(self, patience: float) -> str | None:
        """A note for the report, which may be empty; or None to go on."""
        verdict, budget = self._verdict, self.budget
        if verdict is None or self._goal is not None:
            return None
        # Only a long tail of unseen minima is a reason to settle for the low part.
        tail = verdict.vouched and verdict.unseen > 0.05 * len(self.sampler.listable())
        if self._finished or (budget.elapsed > patience and (verdict.whole or tail)):
            return ""
        if budget.interrupted:
            return wording.INTERRUPTED
        if budget.left <= 0.03 * budget.seconds < np.inf or not self._batches_left():
            return "" if verdict.whole else "The budget ran out."
        return None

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
        return bool(mass and _variation(landscape._volume.error) <= _VOLUME_ERROR)

    def _batches_left(self) -> int:
        left = np.clip(self.budget.steps - self.sampler.tally.steps, 0, 2**62)
        return int(left // self.sampler.lanes)

    def _check(self, unbudgeted: bool) -> None:
        """Refine in proportion to the sampling since the last check, then judge."""
        evaluations, budget, last = self.sampler.tally.evaluations, self.budget, self._verdict
        behind = last is not None and last.obstacle == "unrefined"
        work = (_CATCHING_UP if behind else _REFINING) * (evaluations - self._refined_at)
        self.refiner.refine(work, self.sampler.listable(), budget)
        processes.meet((), budget, len(self.registry.nodes.x))
        self._refined_at, self._goal, began = evaluations, None, budget.elapsed
        self._verdict = verdict = self.judge.judge()
        self._finished = verdict.stuck
        if verdict.whole:
            landscape = self._assemble(verdict, None)
            self._finished = self._precise(landscape.lowest(_MEASURED) if unbudgeted else landscape)
        budget.reserve = min(
            0.1 * budget.seconds, 0.3 + 0.02 * budget.elapsed + 3 * (budget.elapsed - began)
        )

    def _parts(self) -> dict[str, Any]:
        sampler, refiner = self.sampler, self.refiner
        parts = [self, self.registry.device, self.registry, sampler, sampler.learner, sampler.tally]
        parts += [sampler.scouts, refiner, refiner.passes, refiner.crossings, self.judge]
        parts += [refiner.search] if isinstance(refiner, Refiner) else []
        return {type(part).__name__: part for part in parts}

    def _save(self, always: bool = False) -> None:
        if self.file is not None and (always or self.file.due):
            state = {name: checkpoint.capture(part) for name, part in self._parts().items()}
            self.file.write(state | self._facts | {"seconds": self._seconds}, self.budget.elapsed)

    @functools.cached_property
    def _facts(self) -> dict[str, Any]:
        """What a checkpoint holds that never changes."""
        device, pilot = self.registry.device, self.sampler.pilot
        return {
            "problem": checkpoint.identity(device),
            "settings": vars(self.settings),
            "pilot": pilot,
            "teams": self.sampler.rounds.teams,
            "energies": device.evaluate(pilot.starts, work=0),
        }

    @property
    def _seconds(self) -> float:
        return self._earlier + float(self.budget.elapsed)

    def _assemble(self, verdict: Verdict, stopped: str | None) -> Landscape:
        """The map so far. Without a reason for stopping, it has no notes."""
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
            seconds=self._seconds,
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
            self.registry.signature(),
            self.settings.temperature,
            self.settings.max_energy,
            cutoff,
        )
        if stopped is None:
            return Landscape(record)
        creeping = self.sampler.creeping()
        notes = wording.describe(verdict, Landscape(record), self.registry, creeping, stopped)
        return Landscape(record._replace(report=dataclasses.replace(report, notes=notes)))


def _variation(error: np.ndarray) -> float:
    """The total variation that errors of this size stay below, nearly always."""
    return float(0.4 * error.sum() + 1.2 * np.linalg.norm(error))
