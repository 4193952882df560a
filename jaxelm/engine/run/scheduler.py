"""Shares out the work: among the goals that are unmet, and within each among its searches.

Work is counted in evaluations, so the clock decides only when a run ends. A search is paid for a
round in advance. What it overspends is a debt, and what it has no use for lapses.
"""

import collections
import dataclasses

from jaxelm.engine.search import Demand, Goal, Obstacle, Search

_MENDING = 4
"""The factor on the share of a search that the verdict waits for."""


@dataclasses.dataclass
class Scheduler:
    """As plain data. Searches go by the names of their classes."""

    total: float = 0.0
    """The length of all rounds so far."""
    credit: dict[str, float] = dataclasses.field(default_factory=dict)
    unwanted: list[str] = dataclasses.field(default_factory=list)
    """The searches that had nothing to do in their last round."""
    turns: list[str] = dataclasses.field(default_factory=list)
    """Those of this round, with the next first. It is empty between rounds."""
    passed: int = 0
    """Turns in a row in which nothing was done."""
    busy: list[str] = dataclasses.field(default_factory=list)

    def begin(
        self,
        searches: dict[str, Search],
        urgency: dict[Goal, float],
        length: float,
        obstacle: Obstacle = Obstacle.NONE,
    ) -> None:
        """A round, in which a goal of urgency 1 gets up to `length`."""
        self.turns = [name for name, search in searches.items() if search.goal in urgency]
        shares = {
            n: s.share * (_MENDING if s.mends is obstacle else 1) for n, s in searches.items()
        }
        claims: dict[Goal, float] = collections.defaultdict(float)
        for name in self.turns:
            claims[searches[name].goal] += shares[name] * (name not in self.unwanted)
        for name in self.turns:
            goal, share = searches[name].goal, shares[name]
            pay = length * urgency[goal] * share / max(claims[goal], share, 1)
            self.credit[name] = self.credit.get(name, 0.0) + pay
        self.total += length
        self.passed, self.busy = 0, []

    def step(self, searches: dict[str, Search], demand: Demand) -> Search | None:
        """Let the next search that can, and wants to, make one step. None ends the round."""
        while self.passed < len(self.turns):
            name = self.turns[0]
            self.turns, self.passed = [*self.turns[1:], name], self.passed + 1
            if (
                name in searches
                and self._solvent(name, searches)
                and self._run(name, searches, demand)
            ):
                self.passed = 0
                self.busy += [name] * (name not in self.busy)
                return searches[name]
        idle = [name for name in self.turns if name in searches and self._solvent(name, searches)]
        self.credit |= dict.fromkeys(idle, 0.0)
        self.unwanted = [name for name in self.unwanted if name not in self.turns]
        self.unwanted += [name for name in idle if name not in self.busy]
        self.turns = []
        return None

    def _solvent(self, name: str, searches: dict[str, Search]) -> bool:
        return self.credit[name] > searches[name].least

    def _run(self, name: str, searches: dict[str, Search], demand: Demand) -> bool:
        program = searches[name].program
        before, busy = program.budget.work, True
        try:
            busy = searches[name].step(demand._replace(work=self.credit[name]))
        finally:
            self.credit[name] -= max(program.budget.work - before, busy * program.lanes)
        return busy
