"""Shares out the work: among the goals that are unmet, and within each among its searches.

Work is counted in evaluations, so the clock decides only when a run ends. A search is paid for a
round in advance. What it overspends is a debt, and what it has no use for lapses.
"""

import collections
import dataclasses

from jaxelm.engine.search import Demand, Goal, Search

_MENDING = 4
"""The factor on the share of a search that the verdict waits for."""
_FUTILE = 1 / 8
"""And on that of a thorough one, in a vast landscape."""


@dataclasses.dataclass
class Scheduler:
    """As plain data. Searches go by the names of their classes."""

    total: float = 0.0
    """The length of all rounds so far."""
    credit: dict[str, float] = dataclasses.field(default_factory=dict)
    unwanted: list[str] = dataclasses.field(default_factory=list)
    """The searches that had nothing to do in their last round."""
    pay: dict[str, float] = dataclasses.field(default_factory=dict)
    """Of the searches of this round. It is empty between rounds."""
    busy: list[str] = dataclasses.field(default_factory=list)

    def begin(
        self, searches: dict[str, Search], urgency: dict[Goal, float], length: float, demand: Demand
    ) -> None:
        """A round, in which a goal of urgency 1 gets up to `length`."""
        names = [name for name, search in searches.items() if search.goal in urgency]
        names = [name for name in names if searches[name].leads] or names
        shares = {
            n: s.share
            * (_MENDING if s.mends is demand.obstacle else 1)
            * (_FUTILE if s.thorough and demand.vast else 1)
            for n, s in searches.items()
        }
        claims: dict[Goal, float] = collections.defaultdict(float)
        for name in names:
            claims[searches[name].goal] += shares[name] * (name not in self.unwanted)
        for name in names:
            goal, share = searches[name].goal, shares[name]
            self.pay[name] = length * urgency[goal] * share / max(claims[goal], share, 1)
            self.credit[name] = self.credit.get(name, 0.0) + self.pay[name]
        self.total += length
        self.busy = []

    def step(self, searches: dict[str, Search], demand: Demand) -> Search | None:
        """One step of the search that has most of its pay left, and has something to do. So all
        go on to the end of a round, however long. None ends the round."""
        idle = [n for n in self.pay if n in searches and self.credit[n] > searches[n].least]
        for name in sorted(idle, key=lambda n: -min(self.credit[n] / self.pay[n], 1)):
            if self._run(name, searches, demand):
                self.busy += [name] * (name not in self.busy)
                return searches[name]
        self.credit |= dict.fromkeys(idle, 0.0)
        self.unwanted = [name for name in self.unwanted if name not in self.pay]
        self.unwanted += [name for name in idle if name not in self.busy]
        self.pay = {}
        return None

    def _run(self, name: str, searches: dict[str, Search], demand: Demand) -> bool:
        program = searches[name].program
        before, busy = program.budget.work, True
        try:
            busy = searches[name].step(demand._replace(work=self.credit[name]))
        finally:
            self.credit[name] -= max(program.budget.work - before, busy * program.lanes)
        return busy
