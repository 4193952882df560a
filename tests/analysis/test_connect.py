"""Routes, saddles and normal modes, against known barriers and dense scans."""

import itertools

import jax.numpy as jnp
import numpy as np
import pytest

import jaxelm
from jaxelm import Problem, models, plot, spaces
from reference import cases, networks, oracles, routes

slow = pytest.mark.slow
UNHURRIED = 1e4
"""Seconds, so that no test depends on the clock."""


def check(problem, route, barrier, tolerance=1e-6):
    assert route.verified
    assert abs(route.barrier - barrier) < tolerance
    assert routes.dense_top(problem, route) <= route.barrier + 1e-9
    assert route.energies[route.saddles].max() == pytest.approx(route.barrier, abs=1e-8)


@pytest.mark.parametrize("name", ["muller_brown", "camel"])
@pytest.mark.slow(ci=True)
def test_every_barrier_of_a_surface(name):
    problem, found = cases.case(name).problem, cases.mapped(name)
    for i, j in itertools.combinations(range(len(found)), 2):
        route = jaxelm.connect(problem, found.minimum(i), found.minimum(j), max_time=UNHURRIED)
        check(problem, route, found.barrier(i, j))
        np.testing.assert_allclose(route.points[[0, -1]], found.minima[[i, j]])


def test_a_route_finds_the_minimum_on_its_way_and_is_drawn():
    problem = models.muller_brown()
    route = jaxelm.connect(problem, [-0.5, 1.5], [0.6, 0.0], max_time=UNHURRIED)
    check(problem, route, -40.664844)
    np.testing.assert_allclose(route.energies[route.minima], [-146.699517, -80.767818, -108.166724])
    np.testing.assert_allclose(route.energies[route.saddles], [-40.664844, -72.248940])
    assert "verified saddle" in plot.path(problem, route).get_title()


@pytest.mark.parametrize(("dim", "flips"), [(8, 6), pytest.param(1000, 4, marks=slow)])
def test_rotated_double_wells_are_flipped_in_the_best_order(dim, flips):
    problem, a, b, barrier = routes.double_wells(dim, flips)
    route = jaxelm.connect(problem, a, b, max_time=UNHURRIED)
    check(problem, route, barrier)
    assert len(route.minima) == flips + 1


def test_ends_are_aligned_and_a_torus_is_crossed_the_short_way():
    space = spaces.Torus([0, 0], 2 * np.pi)
    problem = Problem(lambda x: -jnp.cos(3 * x[0]) - 5 * jnp.cos(x[1]), space)
    route = jaxelm.connect(problem, [0, 0], [4 * np.pi / 3, 0], max_time=UNHURRIED)
    check(problem, route, -4)
    np.testing.assert_allclose(route.points[-1], [-2 * np.pi / 3, 0])


def test_a_pass_on_a_bound_beside_a_forbidden_place():
    def energy(x):
        return jnp.where(x @ x < 0.09, jnp.nan, (x[0] ** 2 - 1) ** 2 + 3 / (1 + 20 * x @ x))

    problem = Problem(energy, spaces.Box([-2, -1], [2, 1]))
    route = jaxelm.connect(problem, [-1, 0], [1, 0], max_time=UNHURRIED)
    check(problem, route, 1 + 3 / 21)


def test_a_kinked_pass_is_only_a_bound():
    problem = Problem(
        lambda x: jnp.abs(jnp.abs(x[0]) - 1) + (x[1] - x[0] ** 2) ** 2, spaces.Real(2)
    )
    route = jaxelm.connect(problem, [-1, 1], [1, 1], max_time=UNHURRIED)
    assert not route.verified
    assert 1 - 1e-6 < route.barrier < 1.01
    assert routes.dense_top(problem, route) <= route.barrier + 1e-9


def test_bad_ends_are_refused():
    problem = models.camel()
    with pytest.raises(ValueError, match=r"a must be one point.*not a batch"):
        jaxelm.connect(problem, [[0, 0]], [1, 1])
    with pytest.raises(ValueError, match="b lies outside"):
        jaxelm.connect(problem, [0, 0], [9, 9])
    with pytest.raises(ValueError, match="continuous space"):
        jaxelm.connect(Problem(jnp.sum, spaces.Spins(3)), [1, 1, 1], [-1, 1, 1])
    assert jaxelm.connect(problem, [1, 1], [1, 1]).barrier == jaxelm.evaluate(problem, [[1, 1]])[0]


@slow
@pytest.mark.parametrize("make", [networks.with_equinox, networks.with_flax])
def test_trained_relu_networks_are_joined_below_a_matched_line(make):
    data, (first, loss, axes) = networks.digits(), make(0)
    a, b = (networks.trained(model, loss, data) for model in (first, make(1)[0]))
    problem = Problem(loss, spaces.like(a), data)
    route = jaxelm.connect(problem, a, b, max_time=120)
    assert route.barrier < networks.straight_line(a, b, loss, data, axes)
    assert routes.dense_top(problem, route, 50) <= route.barrier + 1e-9


def test_a_maps_saddles_are_stationary_with_one_way_down():
    problem, found = models.muller_brown(), cases.mapped("muller_brown")
    saddles = np.array([found.saddle(0, 1), found.saddle(2, 1)])
    np.testing.assert_allclose(saddles, [[-0.822002, 0.624313], [0.212487, 0.292988]], atol=1e-5)
    curvatures = jaxelm.normal_modes(problem, saddles).curvatures
    np.testing.assert_array_equal(np.sign(curvatures), [[-1, 1], [-1, 1]])


def test_a_discrete_maps_saddle_is_the_highest_state_of_its_pass(tmp_path):
    table = np.random.default_rng(0).normal(size=2**7)
    problem = Problem(lambda x, t: t[x @ 2 ** np.arange(7)], spaces.Bits(7), table)
    jaxelm.exact(problem).save(tmp_path / "map.npz")
    found = jaxelm.load(tmp_path / "map.npz")
    tops = [found.saddle(0, j) for j in range(1, len(found))]
    np.testing.assert_allclose(jaxelm.evaluate(problem, np.array(tops)), found.barriers()[0, 1:])


def test_normal_modes_of_a_quadratic_and_on_a_simplex():
    rotation = oracles.rotated_wells(4)[0]
    hessian = rotation.T @ np.diag([3.0, -1.0, 0.5, 40.0]) @ rotation
    space = spaces.Product({"a": spaces.Real(3), "b": spaces.Box(-900, 900)})

    def energy(p):
        x = jnp.append(p["a"], p["b"])
        return x @ hessian @ x / 2

    modes = jaxelm.normal_modes(Problem(energy, space), {"a": np.ones((1, 3)), "b": np.ones(1)})
    np.testing.assert_allclose(modes.curvatures[0], [-1, 0.5, 3, 40])
    softest = np.append(modes.axes["a"][0, 0], modes.axes["b"][0, 0])
    assert abs(softest @ rotation[1]) == pytest.approx(1)

    entropy = Problem(lambda x: jnp.sum(x * jnp.log(x)), spaces.Simplex(3))
    curvatures, axes = jaxelm.normal_modes(entropy, np.full((1, 3), 1 / 3))
    np.testing.assert_allclose(curvatures, [[3, 3]])
    np.testing.assert_allclose(axes.sum(axis=-1), 0, atol=1e-12)
