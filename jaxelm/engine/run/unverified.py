"""The map of a run that has verified no minimum: the lowest ends of its descents."""

import contextlib

import numpy as np

from jaxelm.engine.database import identity
from jaxelm.engine.database.samples import Effort
from jaxelm.engine.local import Local, lines, local_for
from jaxelm.engine.local.descents import Ends
from jaxelm.engine.local.gradients import beside_kinks
from jaxelm.engine.local.pilot import lowest_distinct
from jaxelm.engine.run import regions
from jaxelm.engine.run.settings import Settings
from jaxelm.engine.run.status import Status, Watcher
from jaxelm.engine.runtime.budget import Spent
from jaxelm.engine.runtime.rows import concatenate, take
from jaxelm.engine.search import Goal, Wishes
from jaxelm.kernels.descent import CONVERGED, RUNNING
from jaxelm.landscape import Landscape, Report
from jaxelm.landscape.internal import UNVERIFIED, Census, Network, Record, Trace

_LISTED = 8
_SCAN = 65
"""Points on the line from each to the lowest."""
_ROOM = 10.0
"""The factor by which the region of an unbounded space is widened for them."""
_WALLED = 0.5
"""With this share of the lowest ends against a wall, the energy is at fault."""
_UNDER_WAY = "Not converged: these are the lowest ends of the first descents, not yet verified."
_KINKED = (
    "The gradient jumps beside them. That is usual where the energy has many kinks, as a ReLU "
    "network's has.",
    "Use jaxelm.connect for lower paths between such ends.",
)
_SMOOTH = (
    "No kink was found beside them, so their valleys were too long or too narrow to follow.",
    "Take parameters in which the energy is about as steep in all directions, or raise max_time.",
)


class FirstDescents:
    """Follows the pilot, and shows a watcher what that has reached."""

    def __init__(self, settings: Settings, wishes: Wishes, watcher: Watcher) -> None:
        self._settings, self._wishes, self._watcher = settings, wishes, watcher
        self._count = min(_LISTED, settings.max_minima)
        self._best: tuple[Local, Ends] | None = None
        self._tried = 0
        self.asked = False
        """Whether the watcher has ended the run."""

    def note(self, local: Local, ends: Ends) -> None:
        """Keep the lowest ends that have arrived, and any other that is lower still."""
        self._tried, budget = max(self._tried, len(ends.x)), local.program.budget
        stopped = np.any(ends.status != RUNNING)
        ends = concatenate([ends, self._best[1]]) if self._best else ends
        ends = take(ends, np.isfinite(ends.energy))
        if not len(ends.x):
            return
        ends = take(ends, np.lexsort((ends.status != CONVERGED, ends.energy)))
        ends = take(ends, (ends.status == CONVERGED) | (np.arange(len(ends.x)) == 0))
        ends = take(ends, lowest_distinct(ends.energy, self._count))
        self._best = (local, ends)
        counts = (Effort(), budget.work, ends.energy, budget.spent, budget.elapsed, 0.0, 0.0, 0)
        status = Status(False, Goal.MINIMA, *counts, lambda: self.landscape("The run goes on."))
        if stopped and not self.asked and self._watcher(status):
            self.asked = True
            budget.stop()

    @property
    def begun(self) -> bool:
        """Whether there is anything to show."""
        return self._best is not None

    def landscape(self, why: str, advice: str = "") -> Landscape:
        """Of the ends so far, with no barriers. It takes no evaluation."""
        assert self._best is not None
        local, ends = self._best
        x = local.geometry.wrap(ends.x)
        routes, tops = np.stack([x, x], axis=1), np.full(len(x), np.inf)
        return self._map(local, x, ends.energy, routes, tops, (_UNDER_WAY, why), advice)

    def last_resort(self, local: Local, ends: Ends) -> Landscape:
        """The lowest of the pilot's ends go on down, and are joined by straight lines. Ends against
        a wall are refused."""
        program = local.program
        if program.geometry.unbounded:  # No minimum has shown how far the region must reach.
            program.move_to(regions.scaled(program.geometry, _ROOM))
            local = local_for(program, local.rule)
        ends = take(ends, np.argsort(ends.energy, kind="stable")[: self._count])
        if local.geometry.discrete or local.walled(ends).mean() >= _WALLED:
            raise ValueError(
                f"None of {self._tried} descents reached a minimum; the lowest ended at energy "
                f"{ends.energy[0]:.7g}. The energy may fall without limit, or towards a place "
                "where it jumps or is not finite: bound the space short of that, or use a penalty "
                "that grows smoothly."
            )
        with contextlib.suppress(Spent):
            for _ in local.descender.working(local.rule, ends):
                self.note(local, ends)
        with program.budget.finishing():
            x = local.geometry.wrap(ends.x)
            energies = program.evaluate(x)
            x, energies = take((x, energies), np.argsort(energies, kind="stable"))
            routes = np.stack(np.broadcast_arrays(x[0], program.align(x, x[0])), axis=1)
            tops = lines.scanned(program, routes[:, 0], routes[:, 1], _SCAN)[0]
            kinked = program.hooks.descent is None and beside_kinks(local, x).any()
        # An end from which the line to the lowest never rises lies on that one's slope.
        parted = np.append(0, np.flatnonzero(tops > energies + local.window_at(energies)))
        verdict = (
            f"Not converged: none of {self._tried} descents reached a minimum that could be "
            "verified. These are their lowest ends, unverified, and the barriers are only the tops "
            "of straight lines."
        )
        columns = take((x, energies, routes, tops), np.unique(parted))
        cause, advice = _KINKED if kinked else _SMOOTH
        return self._map(local, *columns, (verdict, f"{cause} {advice}"), advice)

    def _map(
        self,
        local: Local,
        x: np.ndarray,
        energies: np.ndarray,
        routes: np.ndarray,
        tops: np.ndarray,
        notes: tuple[str, ...],
        advice: str,
    ) -> Landscape:
        budget = local.program.budget
        with budget.overtime():
            features = identity.sketch(local.program.fingerprint(x))
            signature = identity.signature(local)
        edges = 1 + np.argsort(tops[1:], kind="stable")
        edges = edges[np.isfinite(tops[edges])]
        network = Network(
            energies=energies,
            points=x,
            features=features,
            shapes=np.full(len(x), UNVERIFIED),
            radii=np.zeros(len(x)),
            ends=np.column_stack([0 * edges, edges]),
            heights=tops[edges],
            verified=np.zeros(len(edges), bool),
            offsets=2 * np.arange(len(edges) + 1),
            waypoints=routes[edges].reshape(-1, x.shape[1]),
        )
        report = Report(
            converged=False,
            up_to=-np.inf,
            unseen=np.nan,
            flatness=np.nan,
            gelman_rubin=np.nan,
            distance=np.nan,
            steps=0,
            descents=self._tried,
            evaluations=budget.evaluations,
            useful=np.nan,
            nonfinite=0,
            seconds=budget.elapsed,
            notes=notes,
        )
        return Landscape(
            Record(
                network=network,
                owner=np.arange(len(x)),
                census=Census.join([]),
                uniform=Census.join([]),
                trace=Trace.empty(x),
                report=report,
                layout=local.geometry.layout(),
                descent=signature,
                temperature=self._wishes.temperature,
                max_energy=self._settings.max_energy,
                cutoff=np.inf,
                advice=advice,
            )
        )
