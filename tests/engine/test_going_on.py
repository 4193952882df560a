"""Spending the budget, going on from a map, and what a run cannot rule out."""

import numpy as np
import pytest

import jaxelm
from jaxelm.landscape.internal import Census, blind_descents, unseen_share, view
from reference import cases, hard
from reference.cases import explore

TILTED = hard.case("box 3")


def test_a_run_that_stops_early_does_not_advise_a_longer_one():
    problem = hard.boxed(lambda x: x @ x, 2, 2)
    early = explore(problem, max_steps=60_000)
    assert early.report.steps < 30_000
    assert "larger" not in str(early.report)
    spent = explore(problem, max_steps=60_000, stop_early=False)
    assert spent.report.steps > 59_000
    assert spent.report.unseen_share < early.report.unseen_share


def test_a_run_goes_on_from_a_map():
    problem, truth, _ = cases.case("schwefel_2")
    first = cases.mapped("schwefel_2")
    second = explore(problem, start_from=first, max_steps=300)
    assert cases.is_right(truth, second)
    assert len(explore(problem, max_steps=1)) < len(explore(problem, max_steps=1, start_from=first))
    order = jaxelm.locate(problem, second, first.minima)  # Rounding ranks the mirror images.
    np.testing.assert_allclose(second.barriers()[np.ix_(order, order)], first.barriers(), atol=1e-7)
    before, after = (blind_descents(view(one).record.uniform) for one in (first, second))
    assert before <= after <= before + 300


def test_going_on_does_not_repeat_the_same_steps():
    first = explore(TILTED.problem, max_steps=5000)
    second = explore(TILTED.problem, max_steps=5000, start_from=first)
    assert second.mass[0] != first.mass[0]


def test_a_run_goes_on_in_other_bounds():
    first = explore(TILTED.problem, max_steps=5000)
    second = explore(hard.case("box 500").problem, max_steps=5000, start_from=first)
    assert hard.is_right(TILTED, second)
    assert blind_descents(view(second).record.uniform) < 5000 / 2


def test_a_map_of_another_problem_is_refused():
    with pytest.raises(ValueError, match="another problem"):
        explore(TILTED.problem, start_from=cases.mapped("schwefel_2"))
    with pytest.raises(TypeError, match="Expected a Landscape"):
        explore(TILTED.problem, start_from="map.npz")


def test_only_a_proof_claims_the_whole_landscape():
    couplings = np.triu(np.random.default_rng(0).normal(size=(8, 8)), 1)
    report = explore(jaxelm.models.ising(couplings + couplings.T)).report
    assert "the whole landscape" in str(report)
    assert report.unseen_share == 0


def counted(hits):
    nodes = np.flatnonzero(hits)
    return Census(0 * nodes, nodes, 0.0 * nodes, np.log(hits[nodes]))


@pytest.mark.parametrize("basins", [1, 10, 100])
@pytest.mark.parametrize("listed", ["those that were met", "only the large one"])
def test_the_unseen_share_holds_however_many_basins_are_planted(basins, listed):
    """The worst case has them all just above the bound."""
    rng, draws = np.random.default_rng(0), 2000
    for share in np.geomspace(1e-3, 9e-3, 7):
        wrong = 0
        for hits in rng.multinomial(draws, [1 - basins * share] + [share] * basins, 100):
            known = np.flatnonzero(hits) if "met" in listed else np.array([0])
            wrong += len(known) <= basins and unseen_share(counted(hits), known) < share
        assert wrong <= 5


def test_without_a_blind_descent_nothing_is_ruled_out():
    assert unseen_share(Census.join([]), np.array([0])) == 1
