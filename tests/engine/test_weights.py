"""The learning of weights, from an ideal sampler of a known density of states, and their slots."""

import numpy as np

from jaxelm.engine.sampling.benches import make_labels
from jaxelm.engine.sampling.weights import Learner, make_ladder, middles
from jaxelm.kernels.bins import LEVELS, POOL
from jaxelm.kernels.chains import FIRST_STRAY, relabel

LOG_VOLUMES = 0.7 * np.arange(LEVELS) + np.array([[0], [-3], [-1.5], [-1]]) * np.linspace(
    1, 0.3, LEVELS
)


def trained(rounds, count=20_000):
    rng = np.random.default_rng(0)
    learner = Learner.begin(make_ladder(0, 10, 0.1), 0.5 * np.arange(LEVELS))
    learner.reassign(np.array([-1, -1, -1, 0]))
    for _ in range(rounds):
        chances = np.exp(LOG_VOLUMES - learner.trend - learner.table).ravel()
        slot, level = np.divmod(
            rng.choice(chances.size, count + 1, p=chances / chances.sum()), LEVELS
        )
        visits, flux = np.zeros((4, LEVELS)), np.zeros((LEVELS, LEVELS))
        np.add.at(visits, (slot[1:], level[1:]), 1)
        np.add.at(flux, (level[:-1], level[1:]), 1)
        learner.learn(visits, flux, flux.sum(axis=1))
    return learner


def test_the_weights_come_to_give_each_bin_its_target():
    learner = trained(60)
    chances = np.exp(LOG_VOLUMES - learner.trend - learner.table)
    ratios = chances / chances.sum() / (learner.target / learner.target.sum())
    np.testing.assert_allclose(ratios, 1, atol=0.1)
    assert np.ptp(np.log(chances[:3, :-1])) < 0.3, "the listed bins are visited about evenly"


def test_a_basin_keeps_its_weights_when_others_are_listed_before_it():
    learner = trained(5)
    old = learner.table.copy()
    learner.reassign(np.array([-1, 2, 0, 3]))
    np.testing.assert_array_equal(learner.table[1:], old[[2, 0, 3]])
    assert not learner.entered[0].any()
    assert np.all((old.min(axis=0) <= learner.table[0]) & (learner.table[0] <= old.max(axis=0)))


def test_a_new_ladder_keeps_the_trend_as_a_function_of_energy():
    learner, lower = trained(5), make_ladder(-0.5, 10, 0.1)
    energies = middles(lower)[12:-1]
    before = learner.ladder.interpolate(learner.trend, energies)
    learner.move(lower)
    np.testing.assert_allclose(lower.interpolate(learner.trend, energies), before)
    assert not learner.visits.any()


def test_the_ladder_spans_what_it_is_asked_to():
    ladder = make_ladder(-3, 40, 0.2)
    np.testing.assert_allclose(ladder.energy(np.array([0, LEVELS - 1])), [-3, 40])
    assert ladder.level(middles(ladder)).tolist() == list(range(LEVELS))
    assert ladder.level(np.array([-5, 1e300])).tolist() == [0, LEVELS - 1]


def test_a_chain_that_the_device_put_in_the_pool_stays_there_unless_its_minimum_is_new():
    pool = 4
    # Nodes 0 and 1 had slots 0 and 1. Node 2 is new, and lowest.
    labels = make_labels(np.arange(3), np.array([1, 2, 0, pool]), np.array([0, 1]), pool)
    strays = np.array([1, 2])
    node = np.array([0, 1, 1, FIRST_STRAY, FIRST_STRAY - 1, POOL])
    slot = np.array([0, 1, pool, pool, pool, pool])
    nowhere = np.full(6, POOL)
    node, slot, *_ = relabel(None, labels, strays, node, slot, nowhere, nowhere)
    assert node.tolist() == [0, 1, 1, 1, 2, POOL]
    assert slot.tolist() == [1, 2, pool, pool, 0, pool]
