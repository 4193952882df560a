"""Energies in plain Python, against the same energies in JAX and the calls that they count."""

import dataclasses
import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import optimize

import jaxelm
from jaxelm import models, spaces
from reference import cases, oracles

CAMEL_BOX = models.camel().space


def camel(x):
    a, b = x
    energy = (4 - 2.1 * a**2 + a**4 / 3) * a**2 + a * b + (4 * b**2 - 4) * b**2
    return energy, np.array([8 * a - 8.4 * a**3 + 2 * a**5 + b, a - 8 * b + 16 * b**3])


def muller_brown(x):
    heights = np.array([-200, -100, -170, 15])
    a, b, c = np.array([[-1, -1, -6.5, 0.7], [0, 0, 11, 0.6], [-10, -10, -6.5, 0.7]])
    u, v = x[0] - np.array([1, 0, -0.5, -1]), x[1] - np.array([0, 0.5, 1.5, 1])
    terms = heights * np.exp(a * u * u + b * u * v + c * v * v)
    return terms.sum(), np.array([terms @ (2 * a * u + b * v), terms @ (b * u + 2 * c * v)])


def counted(function, fails_at=math.inf):
    calls = []

    def call(x):
        calls.append(np.copy(x))
        if len(calls) >= fails_at:
            raise ZeroDivisionError("no convergence")
        return function(x)

    return call, calls


def explore(problem, **options):
    return jaxelm.explore(problem, **{"progress": False, "max_evaluations": 3000} | options)


@pytest.fixture(scope="module")
def mapped():
    problem = models.from_numpy(camel, CAMEL_BOX, jac=True)
    return problem, explore(problem)


@pytest.mark.parametrize("function", [camel, muller_brown])
def test_the_tree_takes_3000_calls(function):
    case, (fun, calls) = cases.case(function.__name__), counted(function)
    found = explore(models.from_numpy(fun, case.problem.space, jac=True))
    assert len(calls) == found.report.evaluations <= 3000
    assert cases.is_right(case.truth, found)
    assert not found.converged
    assert "scanned coarsely" in str(found.report)


@pytest.mark.parametrize("limit", [40, 333, 1000])
@pytest.mark.parametrize("jac", [None, lambda x: camel(x)[1]], ids=["differences", "apart"])
def test_the_limit_holds_and_no_call_leaves_the_box(limit, jac):
    fun, calls = counted(lambda x: camel(x)[0])
    try:
        found = explore(models.from_numpy(fun, CAMEL_BOX, jac), max_evaluations=limit)
        np.testing.assert_allclose([camel(x)[0] for x in found.minima], found.energies, atol=1e-9)
    except ValueError as error:
        assert limit == 40 and "Raise max_evaluations" in str(error)
    assert len(calls) <= limit
    assert np.all((np.array(calls) >= CAMEL_BOX.low) & (np.array(calls) <= CAMEL_BOX.high))


@pytest.mark.parametrize("tilt", [0.1, 0.3, 0.7])
def test_a_coarse_scan_through_a_saddle_does_not_undercut_it(tilt):
    def wells(x):
        return np.sum((x**2 - 1) ** 2) + tilt * x[0], 4 * x * (x**2 - 1) + [tilt, 0]

    found = explore(models.from_numpy(wells, spaces.Box([-2, -2], 2), True))
    top = np.sort(np.roots([4, 0, -4, tilt]))[1]
    assert found.barrier(0, 3) == pytest.approx(wells(np.array([top, 1]))[0], abs=1e-8)
    assert all(found.verified(0, k) for k in (1, 2, 3))


def test_with_enough_calls_there_is_a_verdict_and_log_z():
    problem = models.from_numpy(lambda x: camel(x.T)[0], CAMEL_BOX, lambda x: camel(x.T)[1].T, True)
    found = cases.explore(problem, weigh=True)
    axes = [np.linspace(*ends, 801) for ends in zip(CAMEL_BOX.low, CAMEL_BOX.high, strict=True)]
    weights = np.exp(-camel(np.meshgrid(*axes, indexing="ij"))[0])
    assert found.converged
    assert cases.is_right(oracles.CAMEL, found)
    assert found.log_z == pytest.approx(
        np.log(np.trapezoid(np.trapezoid(weights, axes[1]), axes[0])), abs=0.04
    )
    assert jaxelm.draw(problem, found, 50).shape == (50, 2)


def test_the_other_functions_take_it(mapped):
    problem, found = mapped
    starts = np.array([[0.3, -0.5], [1.5, -0.9]])
    ends = [optimize.minimize(camel, x, jac=True, tol=1e-12).x for x in starts]
    np.testing.assert_allclose(jaxelm.evaluate(problem, starts), camel(starts.T)[0])
    np.testing.assert_allclose(jaxelm.descend(problem, starts), ends, atol=1e-6)
    np.testing.assert_allclose(found.minima[jaxelm.locate(problem, found, starts)], ends, atol=1e-6)
    np.testing.assert_allclose(
        jaxelm.normal_modes(problem, starts).curvatures,
        jaxelm.normal_modes(models.camel(), starts).curvatures,
        1e-4,
    )
    line = jaxelm.path(problem, found, 0, 2)
    assert camel(line.T)[0].max() == pytest.approx(found.barrier(0, 2), abs=1e-6)
    assert len(jaxelm.merge(problem, [found, found])) == len(found)
    with pytest.raises(ValueError, match=r"no proof .* cannot trace"):
        jaxelm.exact(problem)


def test_its_energy_is_a_function_like_any_other(mapped):
    x = np.array([0.3, -0.5])
    assert mapped[0].energy(x) == camel(x)[0]
    for wide, error in ((True, 1e-15), (False, 1e-6)):
        with jax.enable_x64(wide):
            slopes = jax.jit(jax.vmap(jax.grad(mapped[0].energy)))(jnp.array([x]))
        np.testing.assert_allclose(slopes[0], camel(x)[1], error)


def test_connect_finds_the_minimum_on_the_way():
    fun, calls = counted(muller_brown)
    problem, truth = models.from_numpy(fun, models.muller_brown().space, True), oracles.MULLER_BROWN
    route = jaxelm.connect(problem, *truth.points[:2])
    assert route.barrier == pytest.approx(truth.barriers[0, 1], abs=0.05)
    assert (len(route.minima), len(route.saddles), route.verified) == (3, 2, True)
    assert len(calls) == route.evaluations < 400
    assert "no other route was sought" in route.note


@pytest.mark.parametrize("end", [[3, 3], [4, 0], [2, -3]])
def test_a_thrifty_route_over_many_wells_is_nowhere_above_its_barrier(end):
    def ripples(x):
        return np.sum(0.1 * x**2 - np.cos(2 * np.pi * x)), 0.2 * x + 2 * np.pi * np.sin(
            2 * np.pi * x
        )

    problem = models.from_numpy(ripples, spaces.Box([-5, -5], 5), True)
    route = jaxelm.connect(problem, [-4.0, -3.0], np.array(end, float))
    dense = np.linspace(route.points[:-1], route.points[1:], 200).reshape(-1, 2)
    assert max(ripples(x)[0] for x in dense) <= route.barrier + 0.01
    assert route.barrier < 2.3


def test_an_exception_arrives_as_it_is_with_the_map_so_far(tmp_path):
    fun, calls = counted(camel, 1500)
    with pytest.raises(ZeroDivisionError, match="no convergence") as caught:
        explore(models.from_numpy(fun, CAMEL_BOX, True), checkpoint=tmp_path / "run")
    kept = caught.value.landscape
    assert len(calls) == 1500
    assert kept.barrier(0, 1) == pytest.approx(0, abs=1e-9)
    resumed = explore(models.from_numpy(camel, CAMEL_BOX, True), checkpoint=tmp_path / "run")
    assert resumed.report.evaluations > 4000

    for fails_at in (1, 12):
        problem = models.from_numpy(counted(camel, fails_at)[0], CAMEL_BOX, True)
        with pytest.raises(ZeroDivisionError) as caught:
            jaxelm.connect(problem, *oracles.CAMEL.points[:2])
        assert hasattr(caught.value, "route") == (fails_at > 1)
    with pytest.raises(ZeroDivisionError):
        jaxelm.evaluate(problem, [[0.0, 0.0]])


def test_a_discrete_space():
    couplings = oracles.glass(6, 0)
    fun, calls = counted(lambda s: -s @ couplings @ s / 2)
    found = cases.explore(models.from_numpy(fun, spaces.Spins(6)), max_steps=20_000)
    truth = jaxelm.exact(jaxelm.Problem(lambda s: -s @ couplings @ s / 2, spaces.Spins(6)))
    np.testing.assert_allclose(np.sort(found.barriers(), None), np.sort(truth.barriers(), None))
    assert len(calls) <= 64
    with pytest.raises(ZeroDivisionError):
        cases.explore(models.from_numpy(counted(fun, 30)[0], spaces.Spins(6)))


@pytest.mark.slow
def test_named_parts_on_a_sphere_and_a_line_with_a_symmetry():
    def energy(point):
        return point["n"] ** 2 @ [1.0, 2.0, 3.0] + (point["t"][0] ** 2 - 1) ** 2

    def slopes(point):
        return {"n": 2 * point["n"] * [1, 2, 3], "t": 4 * point["t"] * (point["t"] ** 2 - 1)}

    def nearer(point, reference):
        return point | {"t": point["t"] * jnp.sign(point["t"] * reference["t"])}

    space = spaces.Product({"n": spaces.Sphere(3), "t": spaces.Box([-2], 2)})
    problem = dataclasses.replace(models.from_numpy(energy, space, slopes), symmetry=nearer)
    found = explore(problem)
    np.testing.assert_allclose(found.barriers(), [[1, 2], [2, 1]], atol=1e-7)


def test_single_precision_is_recognised():
    def single(x):
        return tuple(np.float32(part) for part in muller_brown(x))

    found = explore(models.from_numpy(single, models.muller_brown().space, True))
    np.testing.assert_allclose(found.barriers(), oracles.MULLER_BROWN.barriers, atol=2e-3)


@pytest.mark.parametrize(
    ("fun", "jac", "message"),
    [
        (camel, None, "give jac=True"),
        (lambda x: 1.5, True, "must return energy and gradient"),
        (lambda x: 1.5, lambda x: np.ones(3), "shaped like its point"),
        (camel, "2-point", "jac must be a function"),
    ],
)
def test_mistakes_are_named(fun, jac, message):
    with pytest.raises(TypeError, match=message):
        explore(models.from_numpy(fun, CAMEL_BOX, jac))
