"""Which of a run's three goals are unmet, and so whether it goes on."""

import numpy as np

from jaxelm.engine.database import Database
from jaxelm.engine.run.judge import Verdict
from jaxelm.engine.run.status import Stop
from jaxelm.engine.sampling import WangLandau
from jaxelm.engine.search import Coverage, Demand, Goal, Obstacle, Wishes
from jaxelm.engine.search.continuous.multistart import Multistart, supports_masses
from jaxelm.engine.weighing import measured, variation
from jaxelm.landscape.internal import POOL

_UNDOUBTED = (Obstacle.NONE, Obstacle.SHORT)
_BEHIND = (Obstacle.UNREFINED, Obstacle.OPEN)
_WAITING = 1 / 4
"""The urgency of the minima, while the barriers alone hold up the verdict; and of masses that are
settled. Where only masses are wanted, the minima have the square of that."""
_LONG_TAIL = 0.05
"""Unseen minima, as a share of those listed, at which the whole tree is out of reach."""
_VOLUME_ERROR = 0.045
"""Sampling goes on until the likely total variation of the volumes is below this."""
_BLIND_PER_DIMENSION = 500
"""Short of a proof, a run does not stop by itself before so many descents from uniform points."""
_BRIEF = 1e9
"""Array elements. Without barriers, settled masses wait no longer for a verdict on the minima."""


class Goals:
    """As they stand between two rounds."""

    def __init__(
        self,
        database: Database,
        wishes: Wishes,
        verdict: Verdict | None,
        coverage: Coverage,
        chains: WangLandau,
        volumes: bool,
    ) -> None:
        """`volumes` says whether basins have any."""
        self._database, self._wishes, self._verdict = database, wishes, verdict
        self._coverage, self._chains, self._volumes = coverage, chains, volumes
        self._program = database.local.program
        self._alone = Multistart.suits(database.local, wishes)
        self._obstacle = Obstacle.SHORT if verdict is None else verdict.obstacle

    def demand(self) -> Demand:
        """What the searches are told."""
        quiet, database = self._obstacle in _UNDOUBTED, self._database
        lacking = quiet and not (self._searched() and self._counted())
        blind = lacking and np.isinf(database.max_energy) and not database.local.geometry.discrete
        unseen = self._verdict.unseen if self._verdict else 0
        unseen += len(database.waiting(database.cutoff()))
        vast = self._program.hooks.loose and unseen > len(database.listed())
        in_doubt = not (quiet and self._wishes.stop_early)
        return Demand(0.0, self._obstacle, in_doubt, blind=blind, vast=vast)

    def unmet(self) -> tuple[dict[Goal, float], Stop]:
        """Their urgencies; and why the run ends, if there are none."""
        wishes, coverage = self._wishes, self._coverage
        if wishes.around:
            patient = self._program.budget.elapsed <= wishes.patience
            if wishes.stop_early and coverage.exits is Obstacle.NONE:
                return {}, Stop.FINISHED
            if wishes.stop_early and coverage.exits is Obstacle.OPEN and not patient:
                return {}, Stop.PATIENCE
            return {Goal.BARRIERS: 1.0}, Stop.BUDGET
        stop = self._mapped() if wishes.stop_early and not coverage.completing else None
        urgency = {Goal.MASSES: 1.0} if coverage.weighing or not wishes.stop_early else {}
        if stop is None and self._alone:
            urgency = {Goal.MASSES: 1.0, Goal.MINIMA: _WAITING**2}
        elif stop is None:
            all_met = self._verdict is not None and self._verdict.unseen < 1
            behind = wishes.barriers and (all_met or wishes.coarse) and self._obstacle in _BEHIND
            thermal = self._database.samples.thermal
            if urgency and thermal is not None and thermal.settled(wishes.temperature):
                urgency[Goal.MASSES] = _WAITING
            urgency |= {Goal.MINIMA: _WAITING if behind else 1.0, Goal.BARRIERS: 1.0}
            if wishes.coarse and self._obstacle is Obstacle.SHORT:
                urgency = dict.fromkeys(urgency, _WAITING) | {Goal.MINIMA: 1.0}
        return urgency, stop or Stop.BUDGET

    def _mapped(self) -> Stop | None:
        """Why the minima and the barriers need no more work, if so."""
        database, wishes, verdict, program = (
            self._database,
            self._wishes,
            self._verdict,
            self._program,
        )
        if verdict is None:
            return None
        searched = verdict.proof or self._searched()
        if searched and (verdict.stuck or (verdict.whole and self._measured())):
            return Stop.FINISHED
        weighed = wishes.weigh and not self._coverage.weighing
        if weighed and not supports_masses(database, wishes.temperature):
            return None
        long = self._alone or program.budget.work * program.hooks.cost > _BRIEF
        if weighed and long and not wishes.barriers:
            return Stop.WEIGHED
        tail = verdict.vouched and verdict.unseen > _LONG_TAIL * len(database.listed())
        if program.budget.elapsed > wishes.patience and (tail or (verdict.whole and searched)):
            return Stop.PATIENCE
        return None

    def _searched(self) -> bool:
        """Whether enough blind descents have been made. Room to hide grows with the dimension."""
        room = 2 if self._wishes.coarse else self._program.geometry.dim
        return self._database.samples.blind >= _BLIND_PER_DIMENSION * room

    def _counted(self) -> bool:
        """Whether a plain count of the uniform points gives the volumes, or there are none."""
        database = self._database
        uniform = database.samples.uniform.relabel(measured(database, self._wishes))
        below = uniform.energy <= database.max_energy
        hits = np.bincount(uniform.node[below] - POOL, np.exp(uniform.log_volume[below]))
        errors = np.sqrt(hits * (hits.sum() - hits) / max(hits.sum(), 1) ** 3)
        enough = hits.sum() > 1 / _VOLUME_ERROR**2 and variation(errors) <= _VOLUME_ERROR
        return bool(enough or not self._volumes)

    def _measured(self) -> bool:
        """Whether the volumes are precise; and the chains burnt in, if the masses are theirs."""
        database, samples = self._database, self._database.samples
        counted, burnt_in = self._counted(), self._chains.burnt_in or len(database.listed()) == 1
        if self._wishes.coarse:
            return counted
        if counted or not burnt_in:
            return counted and (burnt_in or self._wishes.weigh)
        self._chains.publish()
        labels = measured(database, self._wishes)
        cells, uniform = samples.census.relabel(labels), samples.uniform.relabel(labels)
        volume = cells.volume(labels.max() + 1, database.max_energy, uniform)
        return variation(volume.error[volume.share > 0]) <= _VOLUME_ERROR
