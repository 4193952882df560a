"""One run: a first look, then rounds of searches until its goals are met or its budget is spent."""

import contextlib
import dataclasses
import functools
import time
from typing import Any

import numpy as np

from jaxelm.engine.database.samples import LEAST_DESCENTS
from jaxelm.engine.run import assembly, regions, searches, stationary
from jaxelm.engine.run.checkpoint import Checkpoint
from jaxelm.engine.run.evidence import History, gather
from jaxelm.engine.run.goals import Goals
from jaxelm.engine.run.judge import Verdict, judge
from jaxelm.engine.run.regions import Region
from jaxelm.engine.run.scheduler import Scheduler
from jaxelm.engine.run.state import Knowledge
from jaxelm.engine.run.status import Status, Stop, Watcher
from jaxelm.engine.runtime import processes
from jaxelm.engine.runtime.budget import Spent
from jaxelm.engine.sampling import WangLandau
from jaxelm.engine.search import Coverage, Demand, Goal, Search, Wishes
from jaxelm.landscape import Landscape
from jaxelm.landscape.internal import too_hot

_FIRST_WORK, _FIRST_ELEMENTS = 1.5e5, 1e8
"""Limits on the length of the first round."""
_LEAST_ROUNDS = 16
"""So many of that length must fit into the budget."""
_FIRST_STEPS, _FIRST_SWEEPS = 0.6 * LEAST_DESCENTS, 4
"""The chains make no more in it than the greater of these."""
_GROWTH = 0.42
"""A round adds this share to the run. Until there are descents enough for a verdict, it doubles."""
_LOWEST = 10
_LAST_ROUND = {Goal.MASSES: 4.0, Goal.BARRIERS: 20.0}
"""Once the steps are used up, weighing and the search for all saddles get so many times the work
so far."""


@dataclasses.dataclass
class Progress:
    """Where a run stands in its rounds."""

    scheduler: Scheduler = dataclasses.field(default_factory=Scheduler)
    demand: Demand = dataclasses.field(default_factory=lambda: Demand(0.0))
    """Its `steps` are those at which the chains end this round."""
    last_at: int = -1
    """The steps at which a last round was begun."""
    work: float = 0.0
    wasted: float = 0.0
    """See `Meter`."""


class Run:
    """Drives the searches over one database."""

    def __init__(
        self, known: Knowledge, wishes: Wishes, seed: int, file: Checkpoint | None, watcher: Watcher
    ) -> None:
        self._known, self._database = known, known.database
        self._program = program = known.database.local.program
        self._budget, self._file, self._watcher = program.budget, file, watcher
        if too_hot(wishes.temperature, np.inf if known.region is None else known.region.critical):
            wishes = wishes._replace(weigh=False)
        self._wishes = wishes = wishes._replace(coarse=self._database.min_depth > 0)
        if known.barriers != wishes.barriers:  # Visits for minima alone close none for barriers.
            known.barriers, known.verdict = wishes.barriers, None
            self._database.minima.nodes.quiet[:] = 0
        self._searches = {}
        for kind in searches.suiting(self._database.local, wishes):
            rng = np.random.default_rng([seed, self._steps, *kind.__name__.encode()])
            self._searches[kind.__name__] = kind(self._database, wishes, rng)
        self._chains = next(s for s in self._searches.values() if isinstance(s, WangLandau))
        slow_work, self._database.slow_work = self._database.slow_work, 0.0
        self._progress = Progress(work=self._budget.work, wasted=program.meter.wasted)
        if file is not None and (tuning := file.tuning(self._live())) is not None:
            self._resume(tuning)
            self._database.slow_work = slow_work
        self._before = (known.evaluations - self._budget.evaluations, known.seconds)
        self._goal, self._chain_seconds, self._asked = Goal.MINIMA, 0.0, False

    def go(self, widen: bool) -> tuple[Landscape, Stop, Region | None]:
        """The map, and why it ended. If it may `widen` its region, perhaps the wider one."""
        try:
            self._show(ended=False)
            self._database.drain_new()
            for search in self._needed().values() if self._has_steps() else ():
                self._budget.check()
                search.prepare()
            stop = self._rounds(widen)
        except Spent:
            stop = Stop.ASKED if self._asked else Stop.BUDGET
            stop = Stop.INTERRUPTED if self._budget.interrupted else stop
        finally:
            self._count()
        self._save(always=True)
        wider = self._wider_region() if stop is Stop.OUTGROWN else None
        return self._finished(stop), stop, wider

    def _rounds(self, widen: bool) -> Stop:
        progress, scheduler = self._progress, self._progress.scheduler
        while True:
            if not scheduler.pay:
                if widen and self._has_steps() and self._wider_region() is not None:
                    return Stop.OUTGROWN
                if (stop := self._begin_round()) is not None:
                    return stop
            while self._step():
                self._show(ended=False)
                processes.meet((), self._budget, len(self._database.minima.nodes.x))
                self._save()
            if self._known.verdict is None:
                self._close()
                self._judge()
            if progress.scheduler.busy:
                self._save()
                self._show(ended=True)
            self._budget.check()

    def _begin_round(self) -> Stop | None:
        """Unless there is a reason to stop."""
        known, progress, coverage = self._known, self._progress, self._coverage()
        if "Weighing" in self._searches:
            self._searches["Weighing"].publish()
        volumes = known.region is None or known.region.encloses
        goals = Goals(self._database, self._wishes, known.verdict, coverage, self._chains, volumes)
        urgency, stop = goals.unmet()
        growth = _GROWTH if self._database.enough else 1.0
        first = min(_FIRST_WORK, _FIRST_ELEMENTS / self._program.hooks.cost)
        first = min(first, self._program.gradients / _LEAST_ROUNDS)
        length = max(first, growth * progress.scheduler.total)
        # Weighing makes no steps, so once it is all that is left, its work counts in their place.
        pace = self._database.samples.effort.evaluations / max(self._steps, 1)
        overdue = self._budget.work > _LAST_ROUND[Goal.MASSES] * max(pace, 1) * self._wishes.steps
        if not self._has_steps() or (overdue and Goal.MINIMA not in urgency):
            wanted = {Goal.MASSES: coverage.weighing, Goal.BARRIERS: coverage.completing}
            urgency = {goal: _LAST_ROUND[goal] for goal in wanted if wanted[goal]}
            if progress.last_at == self._steps:
                return Stop.BUDGET if urgency else stop
            length, progress.last_at = self._budget.work, self._steps
        if not any(search.goal in urgency for search in self._needed().values()):
            return stop
        layout = self._program.layout
        steps = max(_FIRST_STEPS, _FIRST_SWEEPS * layout.sweep * layout.turn)
        steps = max(steps, (1 + growth) * self._steps) + layout.turn - 1
        progress.demand = goals.demand()._replace(steps=steps)
        progress.scheduler.begin(self._needed(), urgency, length, progress.demand)
        return None

    def _step(self) -> bool:
        """Of the next search. Returns False at the end of the round."""
        known, demand, nodes = self._known, self._progress.demand, self._database.minima.nodes
        demand = demand._replace(steps=min(demand.steps, self._wishes.steps) - self._steps)
        began, verdict, known.verdict = time.perf_counter(), known.verdict, None
        search = self._progress.scheduler.step(self._needed(), demand)
        if nodes is self._database.minima.nodes and (search is None or search.goal is Goal.MASSES):
            known.verdict = verdict
        if search is None:
            return False
        self._goal = search.goal
        self._chain_seconds += (time.perf_counter() - began) * (search is self._chains)
        self._database.drain_new()
        self._database.candidates.thin()
        return True

    def _needed(self) -> dict[str, Search]:
        """After a proof, the chains still measure volumes."""
        every = self._searches.items()
        if self._wishes.around or self._wishes.coarse:
            return {n: s for n, s in every if s is not self._chains}
        if not self._database.solved:
            return self._searches
        return {n: s for n, s in every if s is self._chains or s.goal is Goal.MASSES}

    def _close(self) -> None:
        for search in self._needed().values():
            search.close()

    def _coverage(self) -> Coverage:
        first = Coverage(barriers=self._wishes.barriers)
        return functools.reduce(lambda so_far, s: s.cover(so_far), self._searches.values(), first)

    def _judge(self) -> None:
        self._database.edges.compact()
        self._known.verdict = self._verdict(self._known.history)

    def _verdict(self, history: History) -> Verdict:
        with self._budget.overtime():
            evidence = gather(self._database, *self._chains.visits(), self._coverage(), history)
        verdict = judge(evidence)
        history.note_check(evidence, verdict)
        return verdict

    def _wider_region(self) -> Region | None:
        """The region for another run, if the edge is met by the lowest minima, or would limit what
        is vouched for."""
        region, geometry, database = self._known.region, self._program.geometry, self._database
        if region is None or not self._steps:
            return None
        network = database.edges.network()
        wanted = network.energies < min(region.beyond, database.cutoff())
        vouched = self._known.verdict.vouched if self._known.verdict else 0
        wanted &= np.isin(
            np.arange(len(wanted)), database.ranks(database.deep()[: max(vouched, _LOWEST)])
        )
        sides = np.any(regions.doubted(geometry, network)[wanted], axis=0)
        corners = regions.widened(geometry, sides).corners()
        return region._replace(corners=corners) if (corners != region.corners).any() else None

    @property
    def _steps(self) -> int:
        return self._database.samples.effort.steps

    def _has_steps(self) -> bool:
        return self._wishes.steps - self._steps >= self._program.layout.turn

    def _live(self) -> dict[str, Any]:
        """What the searches refer to, and a checkpoint holds otherwise or not at all."""
        database = self._database
        parts = {"local": database.local, "program": self._program, "wishes": self._wishes}
        return {"database": database, **parts}

    def _resume(self, tuning: dict[str, Any]) -> None:
        self._progress = tuning["progress"]
        self._budget.work, self._program.meter.wasted = self._progress.work, self._progress.wasted
        for name in self._searches.keys() & tuning.keys():
            with self._budget.overtime():
                self._searches[name].resume(tuning[name])

    def _count(self) -> None:
        self._known.evaluations = self._before[0] + self._budget.evaluations
        self._known.seconds = self._before[1] + float(self._budget.elapsed)

    def _publish(self) -> None:
        self._count()
        for search in self._searches.values():
            search.publish()

    def _save(self, always: bool = False) -> None:
        if self._file is not None and (self._file.due(self._budget) or always):
            self._publish()
            self._progress.work, self._progress.wasted = (
                self._budget.work,
                self._program.meter.wasted,
            )
            tuning = {name: search.tuning() for name, search in self._searches.items()}
            self._file.write(self._known, tuning | {"progress": self._progress}, self._live())

    def _show(self, ended: bool) -> None:
        minima, meter, budget = self._database.minima, self._program.meter, self._budget
        status = Status(
            ended=ended,
            goal=self._goal,
            effort=dataclasses.replace(self._database.samples.effort),
            work=budget.work,
            energies=minima.nodes.energy[minima.ranked],
            spent=min(1, max(budget.spent, self._steps / self._wishes.steps)),
            seconds=budget.elapsed,
            chain_seconds=self._chain_seconds,
            device_seconds=meter.device_seconds,
            fetched=meter.fetched,
            landscape=self._so_far,
        )
        if not self._asked and self._watcher(status):
            self._asked = True
            budget.stop()

    def _so_far(self) -> Landscape:
        """It changes nothing, so that a watcher leaves the run as it would be."""
        self._publish()
        known = dataclasses.replace(self._known, history=dataclasses.replace(self._known.history))
        known.verdict = known.verdict or self._verdict(known.history)
        with self._budget.overtime():
            return assembly.landscape(known, self._wishes, None, assembly.Extras())

    def _finished(self, stop: Stop) -> Landscape:
        known, extras = self._known, assembly.Extras()
        with self._budget.finishing():
            if known.verdict is None:
                with contextlib.suppress(Spent):
                    self._close()
                self._judge()
            if stop is not Stop.OUTGROWN:
                assert known.verdict is not None
                coverage = self._coverage()
                complete = known.verdict.whole and not coverage.completing
                extras = assembly.extras(known, self._chains.creeping)
                extras = extras._replace(
                    table=stationary.table(self._database, self._wishes, complete),
                    notes=extras.notes + coverage.notes,
                )
        self._publish()
        with self._budget.overtime():
            return assembly.landscape(known, self._wishes, stop, extras)
