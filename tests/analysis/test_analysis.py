import itertools

import numpy as np
import pytest

import jaxelm
from jaxelm import models
from reference import oracles
from reference.cases import case, dense_top, errors, explore, mapped


def test_evaluate_keeps_float64_and_accepts_an_empty_batch():
    x = np.random.default_rng(0).uniform(-3, 3, (3000, 4))
    expected = np.sum(x**2 + 2 * (1 - np.cos(np.pi * x)), axis=1)
    np.testing.assert_allclose(jaxelm.evaluate(models.rastrigin(4), x), expected, rtol=1e-13)
    assert jaxelm.evaluate(models.rastrigin(4), x[:0]).shape == (0,)


def test_locate_follows_lowest_and_simplify():
    problem, landscape = case("muller_brown").problem, mapped("muller_brown")
    near = oracles.MULLER_BROWN.points + 0.05
    assert jaxelm.locate(problem, landscape, near).tolist() == [0, 1, 2]
    assert jaxelm.locate(problem, landscape.lowest(2), near).tolist() == [0, 1, -1]
    assert jaxelm.locate(problem, landscape.simplify(10), near).tolist() == [0, 1, 1]
    assert jaxelm.locate(problem, landscape, near[:0]).shape == (0,)


def test_misuse_is_explained():
    problem, landscape = case("muller_brown").problem, mapped("muller_brown")
    with pytest.raises(ValueError, match="leading axis"):
        jaxelm.evaluate(problem, [0.0, 1.0])
    with pytest.raises(ValueError, match=r"points\[1\] lies outside"):
        jaxelm.descend(problem, [[0, 0], [9, 9]])
    with pytest.raises(ValueError, match=r"points\[0\] holds NaN"):
        jaxelm.locate(problem, landscape, [[np.nan, 0]])
    with pytest.raises(ValueError, match="another problem"):
        jaxelm.path(models.camel(), landscape, 0, 1)
    with pytest.raises(ValueError, match="do not fit"):
        jaxelm.merge(models.rastrigin(4), [landscape])


@pytest.mark.parametrize("name", ["muller_brown", "schwefel_2"])
def test_a_path_joins_its_minima_and_tops_out_at_the_barrier(name):
    problem, landscape = case(name).problem, mapped(name)
    for i, j in itertools.permutations([0, 1, len(landscape) - 1], 2):
        points = jaxelm.path(problem, landscape, i, j)
        np.testing.assert_allclose(points[[0, -1]], landscape.minima[[i, j]], atol=1e-9)
        top = dense_top(problem, points, 20_000)  # A saddle may lie between two of the points.
        assert top == pytest.approx(landscape.barrier(i, j), abs=1e-6)
    assert len(jaxelm.path(problem, landscape, 1, 1)) == 1


def test_merge_completes_starved_runs():
    problem, truth, _ = case("schwefel_2")
    runs = [
        explore(problem, seed=seed, max_steps=steps) for seed, steps in enumerate([1, 600, 30_000])
    ]
    merged = jaxelm.merge(problem, runs)
    wrong, error = errors(truth, merged)
    assert len(runs[0]) < len(merged)
    assert (wrong, np.abs(error).max() < 1e-6) == (0, True)
    assert dense_top(problem, jaxelm.path(problem, merged, 0, 63)) == pytest.approx(
        merged.barrier(0, 63)
    )
    assert jaxelm.distance(problem, merged, mapped("schwefel_2")) < 1e-6
    far = jaxelm.distance(problem, runs[0], merged)
    assert far == pytest.approx(jaxelm.distance(problem, merged, runs[0]))
    assert far >= 64 / len(runs[0]) - 1


@pytest.mark.slow(ci=True)
def test_merge_shrinks_errors_but_not_for_a_repeated_run():
    problem, truth, temperature = case("muller_brown")
    runs = [
        explore(problem, seed=seed, max_steps=100_000, temperature=temperature) for seed in range(6)
    ]
    merged = jaxelm.merge(problem, runs)
    assert merged.converged
    assert merged.mass_error[0] < 0.6 * np.mean([run.mass_error[0] for run in runs])
    assert (np.abs(merged.mass - truth.mass) < 4 * merged.mass_error).all()
    np.testing.assert_allclose(jaxelm.merge(problem, [runs[0]] * 3).mass_error, runs[0].mass_error)


def test_merge_withdraws_a_verdict_that_another_run_refutes():
    problem, good = case("muller_brown").problem, mapped("muller_brown")
    other = explore(problem, seed=5, max_steps=30_000)._record
    too_high = other.network._replace(
        heights=other.network.heights + 1, verified=~other.network.verified
    )
    merged = jaxelm.merge(problem, [jaxelm.Landscape(other._replace(network=too_high)), good])
    np.testing.assert_allclose(merged.barriers(), good.barriers())
    assert other.report.converged
    assert not merged.converged
