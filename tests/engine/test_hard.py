"""Wide spaces, walls, shelves and hidden basins; and a sample of generated energies."""

import re

import jax.numpy as jnp
import numpy as np
import pytest

import jaxelm
from jaxelm.landscape.internal import view
from reference import generated, hard
from reference.cases import explore

QUICK = ["box 500", "box 100000", "wall 1e+300", "eggbox"]
SLOW = [name for name in hard.CASES if name not in QUICK and "needle" not in name]


def slow_after(count, values):
    return [pytest.param(v, marks=[pytest.mark.slow] * (k >= count)) for k, v in enumerate(values)]


@pytest.mark.parametrize("name", slow_after(len(QUICK), QUICK + SLOW))
def test_the_map_is_right_and_vouched_for(name):
    case = hard.case(name)
    landscape = explore(case.problem, max_steps=300_000 if name in SLOW else 60_000)
    assert hard.is_right(case, landscape)
    assert landscape.report.up_to >= landscape.energies[-1]
    words = str(landscape.report)
    assert ("kink" in words) == (name == "kinked valley")
    assert ("flat bottom" in words) == (name == "shells")
    assert "whole landscape" not in words


def two_wells(rise, dim, blend=jnp.minimum):
    """Far from its two bottoms, at 0 and 0.3, it looks like one well at every distance."""
    return hard.boxed(lambda x: blend(rise(x - 2), 0.3 + rise(x + 2)), 1e5, dim)


def softly(a, b):
    return -jnp.logaddexp(-a, -b)


BOTTOMS = {
    "Gaussians that ignore a coordinate": (lambda u: u[:6] @ u[:6], 7, softly),
    "Gaussians": (lambda u: u @ u, 10, softly),
    "quartics": (lambda u: jnp.sum(u**4), 3),
    "cones": (lambda u: jnp.abs(u).max(), 2),
    "plates": (lambda u: jnp.sum(jnp.maximum(jnp.abs(u) - 1, 0) ** 2), 2),
}


@pytest.mark.parametrize("name", slow_after(1, BOTTOMS))
def test_wells_with_no_scale_of_their_own_stay_apart(name):
    landscape = explore(two_wells(*BOTTOMS[name]), max_steps=5000)
    np.testing.assert_allclose(landscape.energies, [0, 0.3], atol=1e-6)


@pytest.mark.slow
def test_kinked_wells_in_a_wide_box():
    problem = hard.boxed(lambda x: jnp.abs(x[0] ** 2 - 1) + 0.2 * x[0] + x[1] ** 2, 1e4, 2)
    assert hard.is_right(hard.Hard(problem, [-0.2, 0.2], [1.01]), explore(problem))


@pytest.mark.slow(ci=True)
def test_a_descent_that_an_obstacle_stops_is_no_minimum():
    problem = hard.boxed(lambda x: jnp.where(x @ x < 1, 50.0, x.sum()), 2, 4)
    landscape = explore(problem, max_steps=2000)
    assert landscape.energies.tolist() == [-8]
    assert re.search(r"\([1-9]\d* were stopped", " ".join(landscape.report.notes))


def test_the_descent_does_not_depend_on_the_seed():
    problem = hard.case("box 500").problem
    first, second = (explore(problem, seed=seed, max_steps=2000) for seed in (1, 2))
    assert view(first).record.descent == view(second).record.descent


def test_paths_and_basins_in_a_wide_box():
    case = hard.case("box 100000")
    landscape = explore(case.problem, max_steps=60_000)
    ridge = np.sort(np.roots([4, 0, -4, 0.2]))[1]
    # The energy is a sum over coordinates, so the first alone decides the basin.
    points = np.random.default_rng(0).normal(size=(600, 2)) * np.geomspace(0.01, 5, 600)[:, None]
    basins = jaxelm.locate(case.problem, landscape, points)
    assert np.mean(basins == (points[:, 0] > ridge)) > 0.99
    top = jaxelm.evaluate(case.problem, jaxelm.path(case.problem, landscape, 0, 1)).max()
    assert top == pytest.approx(case.escapes[0], abs=1e-6)


@pytest.mark.slow(ci=True)
def test_minima_whose_energies_differ_by_a_hundred_decades():
    """A rising function of the energy keeps its minima and its tree."""
    case = hard.case("box 3")
    landscape = explore(hard.boxed(lambda x: jnp.exp(600 * hard.tilted(x)), 1.5, 2))
    np.testing.assert_allclose(np.log(landscape.energies) / 600, case.energies, atol=1e-7)


@pytest.mark.slow
def test_one_deep_well_among_ripples_that_its_rounding_would_hide():
    """Easom's function. No level may be narrower than the lowest energy's last digit."""
    problem = hard.boxed(lambda x: -jnp.cos(x).prod() * jnp.exp(-((x - np.pi) ** 2).sum()), 100, 2)
    landscape = explore(problem, max_steps=20_000)
    assert landscape.energies[0] == pytest.approx(-1)
    assert landscape.report.up_to < np.inf


@pytest.mark.slow
def test_a_needle_is_not_ruled_out():
    case = hard.case("needle 20")
    landscape = explore(case.problem)
    assert landscape.report.steps > 50_000
    assert case.hidden < landscape.report.unseen_share < 2e-3
    assert "could still be missing" in str(landscape.report)


@pytest.mark.slow
def test_descents_arrive_along_a_curved_valley_that_is_long_and_narrow():
    """Fifty dimensions with a condition number of 1e8, in a box 1e4 times too wide."""
    case = generated.generate(2164)
    landscape = explore(case.problem, max_steps=1000)
    assert case.identify(np.asarray(landscape.minima)).min() >= 0
    assert not generated.faults(case, landscape)


@pytest.mark.parametrize(
    "seed", slow_after(1, [49, 51, 236, 1081, 1085, 1119, 1147, 1200, 2271, *range(6)])
)
def test_generated_energies(seed):
    case = generated.generate(seed)
    landscape = explore(case.problem, max_steps=40_000 if seed > 6 else 200_000)
    assert not generated.faults(case, landscape)
    assert landscape.converged
