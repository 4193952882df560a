"""One run: sample, refine and judge in epochs of growing length; weigh; and assemble the map."""

import dataclasses
import time

import numpy as np

from jaxelm.engine.barriers import refiner_for
from jaxelm.engine.run import (
    assembly,
    checkpoint,
    preparation,
    regions,
    sequel,
    unverified,
    weighing,
)
from jaxelm.engine.run.checkpoint import Checkpoint
from jaxelm.engine.run.epochs import Decision, Epoch, OnEpoch
from jaxelm.engine.run.evidence import History, gather
from jaxelm.engine.run.judge import LEAST_DESCENTS, Obstacle, judge
from jaxelm.engine.run.prospecting import prospect
from jaxelm.engine.run.regions import Region
from jaxelm.engine.run.settings import Budget, Settings
from jaxelm.engine.run.state import RunState, Schedule, Stop
from jaxelm.engine.run.stationary import Tabulation
from jaxelm.engine.runtime import processes
from jaxelm.engine.runtime.clock import Clock, OutOfTime
from jaxelm.engine.runtime.program import Program
from jaxelm.engine.sampling import Reweighting
from jaxelm.engine.sampling.interface import Reach
from jaxelm.landscape import Landscape
from jaxelm.landscape.internal import POOL, Stationary, blind_descents, is_infinite
from jaxelm.problem import Problem

_EPOCH_GROWTH = 1.42
"""Until there are enough descents for a verdict, epochs double."""
_FIRST_SHARE, _FIRST_EPOCH = 0.6, (16, 8)
"""The first epoch has that share of the descents that a verdict needs, within limits in sweeps."""
_REFINING, _CATCHING_UP = 0.8, 3.0
"""Evaluations for refinement, per evaluation of the chains; and when it alone holds the map up."""
_UNDOUBTED = (Obstacle.NONE, Obstacle.SHORT)
_BEHIND = (Obstacle.UNREFINED, Obstacle.OPEN)
_CLOSING, _CLOSING_OF_LEFT = 0.15, 0.45
"""The last of the time goes to refining what the last rounds found: the first share of all of it,
or the second of what is left."""
_NEGLIGIBLE = 0.03
"""No epoch begins with less than this share of the time."""
_VOLUME_ERROR = 0.045
"""Sampling goes on until the likely total variation of the volumes is below this."""
_JOINING = 20_000
"""Evaluations for joining each minimum that weighing finds."""
_BLIND_PER_DIMENSION = 500
"""Short of a proof, a run does not stop by itself before so many descents from uniform points."""
_FROZEN = 1 / 50
"""At a thermal energy below this share of the chains' resolution, more sampling hardly helps."""


class Run:
    """Drives an explorer, an estimator and a refiner over one atlas."""

    def __init__(
        self,
        problem: Problem,
        settings: Settings,
        budget: Budget,
        clock: Clock,
        file: Checkpoint | None,
        earlier: Landscape | None = None,
        region: Region | None = None,
    ) -> None:
        """With a `region`, it goes on from an `earlier` run of the same call, not from the file."""
        self._budget = budget
        self._clock = clock
        self._file = file
        self._round_seconds = 0.0
        self._decision: Decision | None = None
        self._finishing = 0.0
        """Seconds kept for assembling the map."""
        self.wider: Region | None = None
        """Where to go on, if the run has ended for that."""
        clock.reserve = _NEGLIGIBLE * clock.seconds if np.isfinite(clock.seconds) else 0.0
        with clock.allowing():
            self._program = program = Program(problem, clock, settings.float32, descending=True)
            program.layout = program.lay_out(settings.chains, budget.steps)
            preparation.require_memory(program, settings)
            stored = file.read(program, settings) if file and region is None else None
            seed = settings.seed
            if earlier is not None:
                sequel.check(program, earlier)
                seed = sequel.fresh_seed(seed, earlier)
            taken = stored.explorer.effort.steps if stored else 0
            preparation.compile_ahead(
                program, settings, budget.steps - taken >= program.layout.turn
            )
            known = stored.region if stored else region
            region = preparation.enter_region(program, settings, known, earlier)
        if stored is None:
            pilot, self._atlas = preparation.first_look(program, settings)
            if not len(self._atlas.registry.ranked):
                raise unverified.NoMinimum(self._atlas, pilot.ends)
        else:
            pilot = stored.pilot
            self._atlas = preparation.open_atlas(program, settings, pilot.rule, stored.atlas)
        self._explorer = preparation.explorer_for(self._atlas, settings)
        self._estimator = Reweighting(settings.max_energy)
        self._refiner = refiner_for(self._atlas.local, pilot.scale)
        with clock.allowing():
            self._state = stored or RunState(
                identity=checkpoint.identity(program),
                settings=settings,
                pilot=pilot,
                atlas=self._atlas.state,
                explorer=self._explorer.begin(self._atlas, seed, pilot),
                estimator=self._estimator.begin(),
                refiner=self._refiner.begin(self._atlas, seed),
                history=History.empty(),
                schedule=Schedule(),
                region=region,
            )
            if earlier is not None and stored is None:
                sequel.take_over(self._state, self._atlas, earlier)
        if stored is not None:
            self._explorer.resume(stored.explorer)
            program.meter.wasted = stored.schedule.wasted
        self._earlier = self._state.schedule.seconds
        if region is not None and is_infinite(budget.temperature, region.critical):
            self._budget = budget = budget._replace(weigh=False)
        self._weighing = weighing.Weighing(self._atlas, budget, seed, self._state.explorer)
        self._tabulation = Tabulation(self._atlas, budget)

    def go(self, on_epoch: OnEpoch) -> Landscape:
        """Work until done."""
        stop = self._search(on_epoch)
        if self._budget.transitions and not self._ended(stop):
            self._tabulation.complete(self._state.refiner, self._state.explorer.effort)
            self._refine()
            self._judge(self._decision)
            stop = self._search(on_epoch)
        self._save(always=True)
        while not self._ended(stop) and self._weigh(stop, on_epoch):
            steps = self._state.explorer.effort.steps
            stop = self._search(on_epoch)
            # Only a search is stored, so that a run resumes as if it had never been weighed.
            if self._state.explorer.effort.steps > steps:
                self._save(always=True)
        if self._clock.interrupted and self._budget.weigh:
            stop = Stop.INTERRUPTED
        if stop is Stop.OUTGROWN:
            return self._landscape(stop)
        self._clock.reserve, self._clock.withheld = self._finishing, 0.0
        return self._landscape(stop, self._tabulation.table(self._state.schedule.verdict))

    def _wider_region(self) -> Region | None:
        """The region for another run, if this one's map meets the edge and there is time."""
        region, geometry, clock = self._state.region, self._program.geometry, self._clock
        spare = self._budget.widenings and self._has_steps() and clock.left > clock.elapsed / 2
        if region is None or not spare:
            return None
        network = self._atlas.passes.network()
        wanted = network.energies < min(region.beyond, self._atlas.cutoff())
        sides = np.any(regions.doubted(geometry, network)[wanted], axis=0)
        corners = regions.widened(geometry, sides).corners()
        return region._replace(corners=corners) if (corners != region.corners).any() else None

    def _ended(self, stop: Stop) -> bool:
        return self._decision is Decision.STOP or stop is Stop.OUTGROWN

    def _search(self, on_epoch: OnEpoch) -> Stop:
        """Epochs, until there is a reason to stop."""
        state = self._state
        while True:
            withheld = self._weighing.withheld(state.schedule.verdict, state.explorer.effort)
            self._clock.withheld = withheld
            if (stop := self._reason_to_stop(self._decision)) is not None:
                return stop
            self._sample(on_epoch)
            prospect(state, self._atlas, lambda: on_epoch(self._epoch(ended=False)))
            self._refine()
            self._judge(self._decision)
            self._save()
            self._decision = on_epoch(self._epoch(ended=True))

    def _weigh(self, stop: Stop, on_epoch: OnEpoch) -> bool:
        """Returns whether it did. Minima that the samples reveal are joined and judged."""
        state, nodes = self._state, len(self._atlas.registry.nodes.x)
        assert state.schedule.verdict is not None
        if not self._weighing.weigh(
            state.schedule.verdict,
            state.explorer.effort,
            stop is Stop.BUDGET and self._has_steps(),
            lambda: self._refiner.look_around(state.refiner, self._atlas),
            lambda: on_epoch(self._epoch(ended=False)._replace(weighing=True)),
        ):
            return False
        if new := len(self._atlas.registry.nodes.x) - nodes:
            state.schedule.refined_at -= _JOINING * new
            self._refine()
            self._judge(self._decision)
        return True

    def _sample(self, on_epoch: OnEpoch) -> None:
        state, clock, layout = self._state, self._clock, self._program.layout
        schedule, effort = state.schedule, state.explorer.effort
        if schedule.goal is None:
            most, fewest = (n * layout.sweep * layout.turn for n in _FIRST_EPOCH)
            first = np.clip(LEAST_DESCENTS * _FIRST_SHARE, fewest, most)
            growth = _EPOCH_GROWTH if effort.descents >= LEAST_DESCENTS else 2
            schedule.goal = max(growth * effort.steps, first)
        closing = min(_CLOSING * clock.seconds, _CLOSING_OF_LEFT * clock.left)
        closing = closing if np.isfinite(closing) else 0.0
        while effort.steps < schedule.goal and self._has_steps() and clock.left > closing:
            began = time.perf_counter()
            steps = min(
                self._budget.steps - effort.steps, schedule.goal - effort.steps + layout.turn
            )
            state.explorer.reach = Reach(steps, closing, self._lacks_blind_descents())
            state.estimator.inbox.append(self._explorer.step(state.explorer, self._atlas))
            self._estimator.step(state.estimator, self._atlas)
            self._round_seconds += time.perf_counter() - began
            self._save()
            on_epoch(self._epoch(ended=False))

    def _refine(self) -> None:
        """In proportion to the sampling since the last time."""
        state, schedule = self._state, self._state.schedule
        evaluations = state.explorer.effort.evaluations
        behind = schedule.verdict is not None and schedule.verdict.obstacle in _BEHIND
        share = _CATCHING_UP if behind else _REFINING
        state.refiner.allowance = share * (evaluations - schedule.refined_at)
        vouched = schedule.verdict is not None and schedule.verdict.obstacle in _UNDOUBTED
        state.refiner.in_doubt = not (vouched and self._budget.stop_early)
        try:
            self._refiner.step(state.refiner, self._atlas)
        except OutOfTime:
            with self._clock.overtime():
                self._refiner.close(state.refiner, self._atlas)
        processes.meet((), self._clock, len(self._atlas.registry.nodes.x))
        schedule.refined_at = evaluations
        schedule.goal = None

    def _judge(self, decision: Decision | None) -> None:
        state, clock = self._state, self._clock
        began = clock.elapsed
        with clock.allowing():
            mixing = self._explorer.mixing(state.explorer)
            coverage = self._refiner.coverage(state.refiner, self._atlas)
            evidence = gather(self._atlas, state.explorer, mixing, coverage, state.history)
        verdict = state.schedule.verdict = judge(evidence)
        state.history.note_check(evidence, verdict)
        nearly = verdict.whole or verdict.obstacle is Obstacle.OPEN
        weighed = nearly and decision is not Decision.GO_ON and self._precise() and verdict.whole
        searched = verdict.proof or self._searched()
        state.schedule.finished = searched and (verdict.stuck or weighed)
        # Finishing takes about as long as a few checks, and longer the more has been sampled.
        finishing = 0.3 + 0.02 * clock.elapsed + 3 * (clock.elapsed - began)
        self._finishing = min(0.1 * clock.seconds, finishing)
        clock.reserve = self._finishing + self._tabulation.seconds(state.explorer.effort)

    def _searched(self) -> bool:
        """Whether enough blind descents have been made. Room to hide grows with the dimension."""
        state = self._state
        # Points without a finite energy count as tries, or some spaces would never have enough.
        tries = blind_descents(state.estimator.uniform) + state.explorer.effort.nonfinite
        return tries >= _BLIND_PER_DIMENSION * self._program.geometry.dim

    def _counted(self) -> bool:
        """Whether a plain count of the uniform points gives the volumes, or there are none."""
        state = self._state
        if state.region is not None and not state.region.encloses:
            return True
        uniform = state.estimator.uniform.relabel(weighing.measured(self._atlas, self._budget))
        below = uniform.energy <= state.settings.max_energy
        hits = np.bincount(uniform.node[below] - POOL, np.exp(uniform.log_volume[below]))
        errors = np.sqrt(hits * (hits.sum() - hits) / max(hits.sum(), 1) ** 3)
        return hits.sum() > 1 / _VOLUME_ERROR**2 and weighing.variation(errors) <= _VOLUME_ERROR

    def _lacks_blind_descents(self) -> bool:
        """While nothing else is known to be wanting. In a discrete space the chains weigh too."""
        verdict = self._state.schedule.verdict
        quiet = verdict is None or verdict.obstacle in _UNDOUBTED
        lacking = not (self._searched() and self._counted()) and np.isinf(self._atlas.max_energy)
        return quiet and lacking and not self._program.geometry.discrete

    def _precise(self) -> bool:
        """Whether the chains' volumes are; and their masses, if the map may have to use those."""
        state, schedule = self._state, self._state.schedule
        effort = state.explorer.effort
        weighs = self._weighing.work(effort) > 0 and not self._program.geometry.discrete
        if weighs and self._counted():
            return True
        mixing = self._explorer.mixing(state.explorer)
        listed = self._atlas.listed()
        if not mixing.burnt_in and len(listed) > 1:
            return False
        labels = weighing.measured(self._atlas, self._budget)
        count = labels.max() + 1
        cells, uniform = (part.relabel(labels) for part in self._estimator.census(state.estimator))
        temperature = self._budget.temperature
        frozen = temperature * self._program.geometry.dim / 2 < _FROZEN * mixing.resolution
        # Twice in a row, or runs would tend to stop just when their errors happen to look small.
        small = weighing.variation(cells.mass(count, temperature).error) <= weighing.MASS_VARIATION
        mass = weighs or not self._budget.weigh or frozen or (small and schedule.mass_was_precise)
        schedule.mass_was_precise = small
        if not mass:
            return False
        if state.region is not None and not state.region.encloses:
            return True
        volume = cells.volume(count, state.settings.max_energy, uniform)
        return weighing.variation(volume.error[volume.share > 0]) <= _VOLUME_ERROR

    def _reason_to_stop(self, decision: Decision | None) -> Stop | None:
        schedule, clock = self._state.schedule, self._clock
        verdict = schedule.verdict
        if verdict is None or schedule.goal is not None:
            return None
        tail = verdict.vouched and verdict.unseen > weighing.LONG_TAIL * len(self._atlas.listed())
        whole = verdict.whole and (verdict.proof or self._searched())
        settled = clock.elapsed > self._budget.patience and (whole or tail)
        free = decision is None and self._budget.stop_early
        if decision is not Decision.STOP and (wider := self._wider_region()) is not None:
            self.wider = wider
            return Stop.OUTGROWN
        if decision is Decision.STOP or (free and schedule.finished):
            return Stop.FINISHED
        if free and settled:
            return Stop.PATIENCE
        if clock.interrupted:
            return Stop.INTERRUPTED
        if clock.left <= _NEGLIGIBLE * clock.seconds < np.inf or not self._has_steps():
            return Stop.SPENT if verdict.whole else Stop.BUDGET
        return None

    def _has_steps(self) -> bool:
        return self._budget.steps - self._state.explorer.effort.steps >= self._program.layout.turn

    def _save(self, always: bool = False) -> None:
        state = self._state
        state.schedule.seconds = self._earlier + float(self._clock.elapsed)
        state.schedule.wasted = self._program.meter.wasted
        if self._file is not None and (self._file.due(self._clock) or always):
            explorer = dataclasses.replace(
                state.explorer, chains=self._explorer.stored(state.explorer)
            )
            self._file.write(dataclasses.replace(state, explorer=explorer), self._clock.elapsed)

    def _epoch(self, ended: bool) -> Epoch:
        effort, meter, clock = self._state.explorer.effort, self._program.meter, self._clock
        registry = self._atlas.registry
        return Epoch(
            ended=ended,
            steps=effort.steps,
            descents=effort.descents,
            evaluations=effort.evaluations,
            work=meter.work,
            energies=registry.nodes.energy[registry.ranked],
            spent=min(1, max(clock.elapsed / clock.seconds, effort.steps / self._budget.steps)),
            seconds=clock.elapsed,
            round_seconds=self._round_seconds,
            device_seconds=meter.device_seconds,
            fetched=meter.fetched,
            landscape=self._landscape,
        )

    def _landscape(self, stop: Stop | None = None, table: Stationary | None = None) -> Landscape:
        state = self._state
        state.schedule.seconds = self._earlier + float(self._clock.elapsed)
        with self._clock.allowing():
            censuses = self._estimator.census(state.estimator)
            thermal, temperature = self._weighing.result(), self._budget.temperature
            record = assembly.record(state, self._atlas, *censuses, thermal, table, temperature)
        if stop is None:
            return Landscape(record)
        creeping = self._explorer.mixing(state.explorer).creeping
        return assembly.described(record, state, self._atlas, creeping, stop, self._budget.weigh)
