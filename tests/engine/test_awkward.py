"""Bounds, curved spaces, plateaus, kinks and holes, each with a map worked out by hand."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxelm
from jaxelm.engine.local import gradients, local_for, pilot, rules
from jaxelm.engine.local.interface import FAILED
from jaxelm.engine.runtime.precision import in_64_bits
from jaxelm.engine.runtime.program import Program
from jaxelm.engine.sampling import planning
from jaxelm.engine.sampling.scouts import Scouts
from jaxelm.engine.sampling.wang_landau import WangLandau
from jaxelm.kernels.chains import JUMP, START, UNIFORM, WALK
from jaxelm.spaces import SPD, Ball, Box, Product, Simplex, Torus
from reference.cases import dense_top, explore

FORM = np.array([[0, 3, 1], [3, 0.2, 2], [1, 2, 0.5]])


def double_well(x):
    return (x[0] ** 2 - 1) ** 2 + x[1] ** 2


PLANAR = {
    "constant": (lambda x: 0 * x[0] + 1, [1], None),
    "corner": (lambda x: x[0] + 2 * x[1], [-6], None),
    "inflection": (lambda x: x[0] ** 3 + x[1] ** 2, [-8], None),
    "quartic": (lambda x: jnp.sum(x**4), [0], None),
    "ring": (lambda x: (x @ x - 1) ** 2, [0], None),
    "kink": (lambda x: jnp.sum(jnp.abs(x - 0.3)), [0], None),
    "shelf": (lambda x: jnp.minimum(x @ x, 1), [0], None),
    "plateaus": (lambda x: jnp.maximum(double_well(x), 0.3), [0.3, 0.3], 1),
    "pass on a bound": (lambda x: (x[0] ** 2 - 1) ** 2 + x[1], [-2, -2], -1),
    "hole": (lambda x: jnp.where(x[1] > 1, jnp.nan, double_well(x)), [0, 0], 1),
    "wall": (lambda x: jnp.where(jnp.abs(x[0]) < 0.2, jnp.inf, double_well(x)), [0, 0], np.inf),
    "far wells": (
        lambda x: -jnp.exp(-30 * jnp.sum((x - 1) ** 2)) - jnp.exp(-30 * jnp.sum((x + 1) ** 2)) / 2,
        [-1, -0.5],
        0,
    ),
}
OTHERS = {
    "cusp": lambda x: jnp.minimum(jnp.sum((x - 1) ** 2), jnp.sum((x + 1) ** 2) + 0.2),
    "cliff": lambda x: jnp.where(x[0] > 0.7, jnp.nan, double_well(x) + 0.1 * x[0]),
}


def any_planar(x, which):
    """One function for all of them, so that they compile once."""
    return jax.lax.switch(which, [entry[0] for entry in PLANAR.values()] + list(OTHERS.values()), x)


def planar(name):
    return jaxelm.Problem(any_planar, Box([-2, -2], [2, 2]), [*PLANAR, *OTHERS].index(name))


@pytest.mark.parametrize("name", PLANAR)
def test_planar(name):
    _, energies, barrier = PLANAR[name]
    landscape = explore(planar(name), max_steps=40_000)
    np.testing.assert_allclose(landscape.energies, energies, atol=1e-6)
    assert landscape.converged
    assert (
        (landscape.report.nonfinite > 0) == (name in ("hole", "wall")) == ("NaN" in str(landscape))
    )
    if barrier is not None:
        assert landscape.barrier(0, 1) == pytest.approx(barrier, abs=1e-5)
    if barrier is not None and np.isfinite(barrier):
        assert dense_top(planar(name), jaxelm.path(planar(name), landscape, 0, 1)) <= barrier + 1e-5


def test_a_pass_on_a_cusp_is_reported_as_a_bound():
    landscape = explore(planar("cusp"), max_steps=40_000)
    assert 2.10125 - 1e-5 <= landscape.barrier(0, 1) < 2.11
    assert not landscape.verified(0, 1)
    assert not landscape.converged
    assert "kink" in str(landscape.report)


def test_descents_that_end_at_a_cliff_are_reported_and_not_listed():
    landscape = explore(planar("cliff"), max_steps=40_000)
    assert len(landscape) == 1
    assert landscape.pool_volume == pytest.approx(0.675 / 2.7, abs=0.03)
    assert landscape.report.up_to < 0.33  # The foot of the cliff is at 0.3301.
    assert "stopped by non-finite" in str(landscape.report)


CURVED = {
    "torus": (
        lambda x: -jnp.cos(2 * x[0]) - jnp.cos(x[1]) - 0.3 * jnp.cos(x[0]),
        Torus([0, 0], [2 * np.pi] * 2),
        [-2.3, -1.7],
        [0.01125],
    ),
    "ball": (
        lambda x: -(x[0] ** 2) + 0.2 * x[0] + x[1] ** 2,
        Ball([0, 0], 1),
        [-1.2, -0.8],
        [0.01],
    ),
    "simplex": (lambda w: w @ FORM @ w, Simplex(3), [0, 0.2, 0.5], [13 / 11, 2 / 3]),
    "spd": (
        lambda p: (
            -((p[0][0, 0] - 1.2) ** 2) - (p[0][1, 1] - 1.1) ** 2 / 2 + 3 * p[0][0, 1] ** 2 + p[1]
        ),
        Product((SPD(2, 0.5, 2), Box(0, 1))),
        [-1.045, -0.895, -0.82, -0.67],
        [-0.405, -0.64, -0.405],
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["ball", "simplex", "torus", "spd"])
def test_curved_spaces_with_minima_on_their_bounds(name):
    energy, space, energies, barriers = CURVED[name]
    problem = jaxelm.Problem(energy, space)
    landscape = explore(problem, max_steps=120_000, temperature=0.5)
    np.testing.assert_allclose(landscape.energies, energies, atol=1e-8)
    np.testing.assert_allclose(landscape.barriers()[0, 1:], barriers, atol=1e-8)
    assert landscape.converged
    assert dense_top(problem, jaxelm.path(problem, landscape, 1, 0)) <= barriers[0] + 1e-6

    with jax.enable_x64(True):
        uniform = jax.vmap(space.sample)(jax.random.split(jax.random.key(0), 100_000))
        uniform = jax.tree.map(np.asarray, uniform)
    weights = np.exp(-jaxelm.evaluate(problem, uniform) / 0.5)
    mass = np.bincount(jaxelm.locate(problem, landscape, uniform), weights) / weights.sum()
    np.testing.assert_allclose(landscape.mass, mass, atol=0.025)


@pytest.mark.slow
def test_masses_are_unbiased_where_the_device_often_misses_a_minimum():
    """Descents to a curved bound stop too far from the minimum to be recognised."""
    energy, space, *_ = CURVED["ball"]
    problem = jaxelm.Problem(energy, space)
    masses = [explore(problem, max_steps=120_000, temperature=0.5, seed=k).mass for k in range(12)]
    grid = np.array(np.meshgrid(*[np.linspace(-1, 1, 1000)] * 2)).reshape(2, -1)
    x = grid[:, np.hypot(*grid) < 1]
    weights = np.exp(-energy(x) / 0.5)
    truth = weights[x[0] < 0.1].sum() / weights.sum()
    assert np.mean(masses, axis=0)[0] == pytest.approx(truth, abs=0.009)


@pytest.mark.slow(ci=True)
def test_a_chain_that_stays_in_its_basin_does_not_sight_it(monkeypatch):
    """Only a walk across the wall could, and there is none. The device misses both minima often."""
    energy, space, *_ = CURVED["ball"]
    problem = jaxelm.Problem(lambda x: jnp.where(jnp.abs(x[0]) < 0.9, jnp.inf, energy(x)), space)
    monkeypatch.setattr(planning, "_CHANCES", {WALK: 0.3, JUMP: 0.25, UNIFORM: 0, START: 0})
    monkeypatch.setattr(Scouts, "chance", lambda *_: 0.0)
    step, sightings = WangLandau.step, []

    def afresh(self, demand):
        self.database.minima.nodes.sighted[:] = 0
        if busy := step(self, demand):
            sightings.append(self.database.minima.nodes.sighted.sum())
        return busy

    monkeypatch.setattr(WangLandau, "step", afresh)
    assert len(explore(problem, max_steps=15_000)) == 2
    assert sightings[0] > 0, "the chains' first descents count"
    assert sightings[2:]
    assert not any(sightings[2:])


@pytest.mark.slow(ci=True)
def test_a_symmetry_makes_images_one_minimum():
    camel = jaxelm.models.camel()
    problem = jaxelm.Problem(
        camel.energy, camel.space, symmetry=lambda x, y: jnp.where(x @ y < 0, -x, x)
    )
    landscape = explore(problem, weigh=True)
    np.testing.assert_allclose(landscape.barriers()[0], [-1.031628, 0.543719, 2.229357], atol=1e-5)
    np.testing.assert_allclose(landscape.mass, [0.793, 0.1892, 0.0178], atol=0.02)
    assert dense_top(problem, jaxelm.path(problem, landscape, 1, 2)) < 2.22936


@pytest.mark.slow
def test_saddles_in_many_dimensions_need_only_hessian_products():
    def energy(x):
        wells = (x[0] ** 2 - 1) ** 2
        return wells + jnp.sum(np.linspace(1, 5, 119) * (x[1:] - 0.3 * x[0] ** 2) ** 2)

    landscape = explore(jaxelm.Problem(energy, Box(np.full(120, -2), 2)), max_steps=2000, chains=32)
    np.testing.assert_allclose(landscape.barriers(), [[0, 1], [1, 0]], atol=1e-7)
    assert landscape.verified(0, 1)


def curved_valleys(x, tilt):
    across = x[1] - 0.3 * x[0] ** 2
    return tilt * x[0] + (across**2 - 1) ** 2 + 0.3 * across


@pytest.mark.parametrize("tilt", [1e-6, -1e-9, 1e-13])
def test_a_floor_that_falls_however_gently_is_followed_to_its_end(tilt):
    problem = jaxelm.Problem(curved_valleys, Box([-2, -2], [2, 3]), tilt)
    with in_64_bits():
        program = Program(problem, descending=True)
        local = local_for(program, pilot.survey(program).rule)
        minima = local.polish(local.descend(program.uniform(np.random.default_rng(0), 16)).x)[0]
    assert np.all(minima.shape != FAILED)
    np.testing.assert_allclose(minima.x[:, 0], -2 * np.sign(tilt), atol=0.002)


def test_kinks_are_told_from_steep_smooth_walls():
    def energy(x, rounding):
        return jnp.sum(jnp.sqrt((x - 0.3) ** 2 + rounding**2))

    for rounding in (0.0, 1e-4):
        with in_64_bits():
            program = Program(jaxelm.Problem(energy, Box([-2, -2], [2, 2]), rounding))
            local = local_for(program, rules.make_rule(1, 1, 1e-16))
            found = gradients.beside_kinks(local, np.array([[0.3001, 0.3001], [1, 1]]))
        assert found.tolist() == [rounding == 0, False]


@pytest.mark.slow
def test_a_fit_is_vouched_for_though_most_descents_end_on_a_plateau():
    """A narrow peak, fitted from anywhere in a wide range."""
    places = np.linspace(400, 500, 35)

    def peak(xp, b):
        return b[0] * xp.exp(-(((places - b[2]) / b[1]) ** 2) / 2)

    def energy(b):
        return jnp.sum((peak(jnp, b) - peak(np, [0.4, 4, 451])) ** 2)

    found = explore(jaxelm.Problem(energy, Box([0.1, 0.5, 50], [3, 20, 1000])), max_steps=20_000)
    assert found.converged
    np.testing.assert_allclose(found.minimum(0), [0.4, 4, 451], rtol=1e-6)
