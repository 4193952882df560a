"""Problems from the literature, and changes that must leave a map alone."""

import functools

import jax.numpy as jnp
import numpy as np
import pytest

from reference import jobs
from reference.cases import explore
from reference.real import answers, problems, relations, surfaces

ENERGIES = {"himmelblau": lambda x: jobs.tilted(x, 1.0), "camel": lambda x: surfaces.camel(jnp, *x)}


def assert_right(real, seed=0):
    found = explore(real.problem, seed=seed, temperature=real.temperature, weigh=True)
    assert found.report.up_to == np.inf
    assert found.report.mass_converged
    assert not answers.faults(real, found)
    assert np.abs(np.concatenate(answers.deviations(real, found))).max() < 4


@pytest.mark.parametrize(
    "name", ["modified_rastrigin", "branin", "goldstein_price", "uneven_maxima"]
)
def test_a_problem_with_a_known_answer(name):
    assert_right(problems()[name]())


@pytest.mark.slow
def test_descents_that_stop_short_in_a_spike_are_still_weighed():
    assert_right(problems()["spike_and_slab"]())


def test_the_checks_see_a_wrong_map():
    real = problems()["branin"]()
    found = explore(real.problem)
    assert (
        "missing" in answers.faults(real._replace(energies=np.append(real.energies, 2)), found)[0]
    )
    assert (
        "false" in answers.faults(real._replace(energies=real.energies[:2], joins=None), found)[0]
    )
    assert "barrier" in answers.faults(real._replace(joins=real.joins * 1.1), found)[0]


@functools.cache
def first_map(name):
    return explore(relations.unchanged(ENERGIES[name], 2)[0], weigh=True)


@pytest.mark.slow
@pytest.mark.parametrize("relation", relations.RELATIONS, ids=lambda relation: relation.__name__)
@pytest.mark.parametrize("name", ENERGIES)
def test_a_map_is_the_same_after_a_change_and_with_another_seed(name, relation):
    assert_right(relations.related(relation, ENERGIES[name], 2, first_map(name)), seed=1)
