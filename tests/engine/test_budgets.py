"""What a run gives while it lasts, and whenever it ends."""

import time

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxelm
from jaxelm import Problem, models, spaces
from jaxelm.landscape.internal import view
from reference import cases, jobs, oracles
from reference.cases import contents, explore


def counting(problem):
    """The problem with an energy that counts its calls, and the list in which it does."""
    calls = []

    def energy(x, *data):
        jax.debug.callback(lambda _: calls.append(1), x)
        return problem.energy(x, *data)

    return Problem(energy, problem.space, problem.data), calls


def test_a_callback_sees_the_map_grow_and_leaves_it_as_it_would_be():
    seen, modes = [], set()

    def callback(landscape):
        seen.append(landscape)
        modes.add(jnp.zeros(1).dtype)

    found = explore(models.camel(), weigh=True, callback=callback)
    assert seen[0].energies[0] == pytest.approx(oracles.CAMEL.energies.min(), abs=1e-5)
    assert not seen[0].verified(0, 0)
    assert seen[0].report.steps == 0
    assert seen[-1] is found
    assert not any(one.converged for one in seen if one.report.descents < 5000)
    assert all(map(repr, seen))
    assert modes == {np.dtype("float32")}
    assert contents(found) == contents(explore(models.camel(), weigh=True))


@pytest.mark.parametrize("verified", [False, True])
def test_a_callback_ends_the_run(verified):
    answers = []

    def callback(landscape):
        answers.append(landscape.verified(0, 0) or not verified)
        return answers[-1]

    found = explore(models.rastrigin(2), callback=callback)
    assert answers.index(True) == len(answers) - 1
    assert (found.converged, found.verified(0, 0)) == (False, verified)
    assert "The callback ended the run" in str(found.report)


def test_without_barriers_there_are_minima_masses_and_evidence(tmp_path):
    problem, (minima, _, log_z) = jobs.himmelblau(), jobs.himmelblau_truth(1.0)
    explore(problem, weigh=True, barriers=False).save(tmp_path / "map.npz")
    found = jaxelm.load(tmp_path / "map.npz")
    np.testing.assert_allclose(found.energies, minima)
    assert found.converged
    assert found.report.mass_converged
    assert found.log_z == pytest.approx(log_z, abs=0.03)
    assert np.isinf(found.barrier(0, 1))
    assert "barrier" not in repr(found).replace("barriers, which were not sought", "")
    whole = explore(problem, seed=1)
    assert jaxelm.merge(problem, [found, whole]).converged
    assert not jaxelm.merge(problem, [found, explore(problem, max_steps=800)]).converged
    with pytest.raises(ValueError, match="cannot go with barriers=False"):
        explore(problem, barriers=False, transitions=True)


def test_a_checkpoint_without_barriers_goes_on_to_the_whole_tree(tmp_path):
    options = {"checkpoint": tmp_path / "run"}
    assert np.isinf(explore(models.camel(), barriers=False, **options).barrier(0, 1))
    found = explore(models.camel(), **options)
    assert found.converged
    assert cases.is_right(oracles.CAMEL, found)


def test_a_run_that_is_cut_short_has_minima_masses_and_barriers():
    """There are far more minima than it can meet."""
    found = explore(models.rastrigin(4), weigh=True, max_evaluations=600_000)
    assert found.report.up_to < np.inf
    assert np.isfinite([found.log_z, found.barrier(0, 1)]).all()


@pytest.mark.parametrize("limit", [300, 3000, 30_000])
@pytest.mark.parametrize("kind", ["continuous", "discrete"])
def test_max_evaluations_is_never_exceeded(kind, limit):
    whole = models.camel() if kind == "continuous" else models.ising(oracles.glass(6, 0))
    problem, calls = counting(whole)
    found = explore(problem, weigh=True, max_evaluations=limit)
    assert limit / 10 < len(calls) <= found.report.evaluations <= limit
    np.testing.assert_allclose(jaxelm.evaluate(whole, found.minima), found.energies, atol=1e-9)


@pytest.mark.parametrize("limit", [400, 4000])
def test_connect_keeps_to_max_evaluations(limit):
    problem, calls = counting(models.camel())
    a, b = oracles.CAMEL.points[:2]
    route = jaxelm.connect(problem, a, b, max_evaluations=limit)
    assert len(calls) <= route.evaluations <= limit
    assert route.barrier >= oracles.CAMEL.barriers[0, 1] - 1e-6


def test_a_budget_that_allows_nothing_is_refused():
    with pytest.raises(ValueError, match="Raise max_evaluations"):
        explore(models.camel(), max_evaluations=5)
    with pytest.raises(ValueError, match="too few to scan"):
        jaxelm.connect(models.camel(), *oracles.CAMEL.points[:2], max_evaluations=5)

    def slow(x):
        jax.debug.callback(lambda _: time.sleep(0.05), x)
        return jnp.sum(x**2)

    with pytest.raises(ValueError, match=r"One evaluation of the energy takes .* max_time"):
        jaxelm.explore(Problem(slow, spaces.Box([-1], 1)), max_time=1, max_evaluations=999)


def test_a_sweep_keeps_its_other_maps_and_names_the_point_that_failed():
    def build(depth):
        return Problem(lambda x, c: jnp.sum(x**4) - jnp.sqrt(c) * x[0] ** 2, square, depth)

    square = spaces.Box([-2, -2], 2)
    with pytest.warns(UserWarning, match=r"no map at depth=-1.0: The energy is NaN"):
        result = jaxelm.sweep(build, {"depth": [1.0, -1.0, 4.0]}, max_steps=800, weigh=False)
    np.testing.assert_allclose(result.table["lowest"], [-0.25, np.nan, -1])
    assert list(result.failures) == [(-1.0,)]
    assert result.landscapes[1] is None
    assert "nan" in repr(result)
    with pytest.raises(ValueError, match="NaN"):
        jaxelm.sweep(build, {"depth": [-1.0]})


def test_a_costly_energy_is_weighed_without_the_chains():
    found = jaxelm.explore(
        jobs.gaussian_process(), barriers=False, max_evaluations=10**6, progress=False
    )
    assert found.report.mass_converged
    assert abs(found.log_z - jobs.LOG_Z["gaussian_process"]) < 0.03
    assert not len(view(found).record.census.node)
    assert found.report.unseen_share < 0.03
