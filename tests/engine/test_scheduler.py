"""The scheduler, with searches that only spend."""

import types
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxelm.engine.run.scheduler import Scheduler
from jaxelm.engine.runtime.budget import Budget
from jaxelm.engine.search import Demand, Goal


class Spender:
    leads = False

    def __init__(self, program, goal, share, batch, least=0.0, thorough=False):
        self.program, self.goal, self.share, self.batch = program, goal, share, batch
        self.least, self.spent, self.mends, self.thorough = least, 0.0, None, thorough

    def step(self, demand):
        assert demand.work > self.least
        self.program.budget.add(0, self.batch)
        self.spent += self.batch
        return self.batch > 0


def spent(specifications, urgency, rounds=14, vast=False):
    program, scheduler = types.SimpleNamespace(budget=Budget(), lanes=1), Scheduler()
    searches = {str(k): Spender(program, *own) for k, own in enumerate(specifications)}
    for _ in range(rounds):
        scheduler.begin(searches, urgency, max(10, scheduler.total), Demand(0, vast=vast))
        while scheduler.step(searches, Demand(0)):
            pass
    return [search.spent / scheduler.total for search in searches.values()]


@given(st.lists(st.integers(50, 1000), min_size=4, max_size=4))
def test_goals_share_the_work_whatever_their_searches_batches(batches):
    goals = [(Goal.MINIMA, 1), (Goal.BARRIERS, 3), (Goal.BARRIERS, 1), (Goal.MASSES, 1)]
    specifications = [(*own, batch) for own, batch in zip(goals, batches, strict=True)]
    shares = spent(specifications, {Goal.MINIMA: 0.25, Goal.BARRIERS: 1})
    assert shares == pytest.approx([0.25, 0.75, 0.25, 0], abs=0.02)


def test_in_a_vast_landscape_work_goes_to_the_searches_that_need_not_get_round_it():
    specifications = [(Goal.BARRIERS, 1, 100), (Goal.MASSES, 1, 100, 0, True)]
    urgency = {Goal.BARRIERS: 1, Goal.MASSES: 1}
    assert spent(specifications, urgency) == pytest.approx([1, 1], abs=0.01)
    assert spent(specifications, urgency, vast=True) == pytest.approx([1, 1 / 8], abs=0.01)


def test_an_idle_search_leaves_its_share_to_the_others_and_a_dear_one_saves_up():
    specifications = [(Goal.MINIMA, 1, 100), (Goal.MINIMA, 9, 0), (Goal.MASSES, 1, 3000, 2000)]
    urgency = {Goal.MINIMA: 1, Goal.MASSES: 1}
    assert spent(specifications, urgency) == pytest.approx([1, 0, 1], abs=0.03)
    assert spent(specifications, urgency, 8)[2] == 0


def test_a_leading_search_has_the_rounds_to_itself():
    searches = {
        name: SimpleNamespace(
            goal=Goal.MINIMA, share=1, mends=None, thorough=False, leads=name == "a"
        )
        for name in "ab"
    }
    (scheduler := Scheduler()).begin(searches, {Goal.MINIMA: 1}, 10, Demand(0))
    assert scheduler.pay == {"a": 10}
