"""Masses, log Z and draws, against algebra, quadrature and exact samples."""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.nn import logsumexp
from scipy import special, stats

import jaxelm
from jaxelm import formats, models, spaces
from jaxelm.engine.runtime.budget import Budget
from jaxelm.engine.runtime.program import Program
from jaxelm.engine.weighing import Weighing, weigher
from jaxelm.engine.weighing.frames import by_curvature, fitted, frame_of
from jaxelm.engine.weighing.hamiltonian import Hamiltonian
from jaxelm.engine.weighing.importance import Importance
from jaxelm.engine.weighing.weigher import Weigher
from jaxelm.kernels.tempering import Rungs
from reference import cases, exact_draws, hard, iris, jobs, oracles, weighed

slow = pytest.mark.slow


@functools.cache
def mapped(name, steps=400_000):
    case = weighed.case(name)
    return cases.explore(case.problem, temperature=case.temperature, max_steps=steps, weigh=True)


def near(value, error, true, slack=0.0):
    return np.all(np.abs(value - true) <= 4 * error + slack)


@pytest.mark.parametrize(
    "name",
    [name if name == "far wells" else pytest.param(name, marks=slow) for name in weighed.CASES],
)
def test_masses_and_log_z(name):
    case, found = weighed.case(name), mapped(name)
    mass = weighed.masses(case, found.minima, found.mass)
    assert found.report.mass_converged
    assert np.abs(mass - case.mass).sum() / 2 < 0.02
    assert len(mass) < 17 or np.allclose(mass, case.mass, rtol=0.1)
    assert abs(found.log_z - case.log_z) < min(0.05, 4 * found.log_z_error)
    assert (found.mass_error > 0).all()
    assert (found.volume_error > 0).all()


@pytest.mark.parametrize("temperature", [0.05, 1, 2])
def test_two_far_gaussians_are_harmonic_at_other_temperatures(temperature):
    found = mapped("far wells").at_temperature(temperature)
    logs = (np.log([0.7, 0.3]) - np.log(2 * np.pi * 0.09)) / temperature
    mass = special.softmax(logs)
    log_z = special.logsumexp(logs) + np.log(2 * np.pi * 0.09 * temperature)
    assert near(found.mass, found.mass_error, mass)
    assert near(found.log_z, found.log_z_error, log_z)
    assert near(found.mean_energy, found.mean_energy_error, temperature * (1 - mass @ logs))
    assert near(
        found.heat_capacity, found.heat_capacity_error, 1 + mass @ (logs - mass @ logs) ** 2
    )


def test_the_default_density_of_states_integrates_to_z():
    edges, logs = mapped("far wells").density_of_states()
    terms = logs + np.log(np.diff(edges)) - (edges[1:] + edges[:-1]) / 2
    assert special.logsumexp(terms) + np.log(2000**2) == pytest.approx(0, abs=0.05)
    assert np.exp(logs) @ np.diff(edges) == pytest.approx(0.99, abs=0.02)


def test_merged_runs_share_their_evidence():
    problem = weighed.case("far wells").problem
    runs = [mapped("far wells"), cases.explore(problem, seed=1, weigh=True)]
    merged = jaxelm.merge(problem, runs)
    assert merged.report.mass_converged
    assert merged.log_z_error < max(run.log_z_error for run in runs)
    assert near(merged.log_z, merged.log_z_error, 0)


def test_without_weighing_the_tree_is_the_same_and_the_masses_unsettled():
    found = cases.explore(weighed.case("far wells").problem, weigh=False)
    np.testing.assert_allclose(found.barriers(), mapped("far wells").barriers())
    assert not found.report.mass_converged
    assert np.isnan(found.log_z)
    assert "weigh=True" in str(found.report)


def test_samples_outlive_a_fresh_start_that_runs_out_of_time(monkeypatch):
    step = Weighing.step

    def outdated(weighing, demand):
        if weighing._precise:
            weighing._drop(0)
            Budget(0).check()
        return step(weighing, demand)

    monkeypatch.setattr(Weighing, "step", outdated)
    case = weighed.case("far wells")
    found = cases.explore(case.problem, max_steps=400_000, weigh=True)
    assert found.log_z == pytest.approx(case.log_z, abs=0.03)
    assert not found.report.mass_converged


def test_the_default_call_weighs_a_smooth_energy_without_ladders(monkeypatch):
    monkeypatch.setattr(Weigher, "__init__", None)
    minima, _, log_z = jobs.himmelblau_truth(1.0)
    found = jaxelm.explore(jobs.himmelblau())
    assert found.converged
    assert found.report.mass_converged
    np.testing.assert_allclose(found.energies, minima)
    assert near(found.log_z, found.log_z_error, log_z)


@pytest.mark.parametrize("fault", ["undecided", "missed"])
def test_masses_that_cannot_be_are_not_settled(fault, monkeypatch):
    """The second well has 0.3 of the mass. Its samples get no basin, or else the first's."""
    label = weigher.label

    def spoilt(database, x):
        nodes = label(database, x)
        lost = nodes == database.minima.ranked[1]
        if fault == "missed":
            return np.where(lost, database.minima.ranked[0], nodes)
        database.samples.pooled += lost.sum()
        database.samples.undecided += lost.sum()
        return np.where(lost, -1, nodes)

    monkeypatch.setattr(weigher, "label", spoilt)
    monkeypatch.setattr(Importance, "suits", lambda _: False)
    found = cases.explore(weighed.case("far wells").problem, max_steps=8000, weigh=True)
    assert np.isfinite(found.log_z)
    assert not found.report.mass_converged
    assert np.isnan(found.log_z_error)


def test_mass_in_more_wells_than_get_a_law_at_first():
    """49 narrow wells of equal mass."""

    def energy(x):
        return 3000 * jnp.sum(1 - jnp.cos(7 * x))

    problem = jaxelm.Problem(energy, spaces.Torus([0, 0], 2 * np.pi))
    found = cases.explore(problem, weigh=True)
    assert found.report.mass_converged
    assert near(found.log_z, found.log_z_error, 2 * np.log(2 * np.pi * special.i0e(3000)))


def test_draws_follow_the_masses():
    problem, found = weighed.case("far wells").problem, mapped("far wells")
    x = jaxelm.draw(problem, found, 4000)
    right = x[:, 0] > 0
    assert stats.binomtest(int(right.sum()), len(x), 0.3).pvalue > 1e-3
    assert stats.kstest((x[right] - [3, 1]).ravel() / 0.3, "norm").pvalue > 1e-3
    np.testing.assert_array_equal(jaxelm.draw(problem, found, 4000), x)
    with pytest.raises(IndexError, match="no minimum 2"):
        jaxelm.draw(problem, found, 10, basin=2)
    with pytest.raises(ValueError, match="Make several"):
        jaxelm.draw(problem, found, 10**12)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_draws_reach_arviz():
    data = formats.to_arviz(weighed.case("far wells").problem, mapped("far wells"), 50, basin=1)
    assert data.posterior["x"].shape == (1, 50, 2)
    assert (data.sample_stats["basin"] == 1).all()


@slow
@pytest.mark.parametrize("basin", range(4))
def test_draws_in_30_dimensions_match_exact_ones(basin):
    """In the radius, the energy, single coordinates and sums of them."""
    case, found = weighed.case("uneven modes 30"), mapped("uneven modes 30")
    mode, rng = case.mode(found.minima)[basin], np.random.default_rng(0)
    centre = np.pad(weighed.UNEVEN_CENTRES[mode], (0, 28))

    def well(y, xp):
        return y**2 / 2 + weighed.UNEVEN_QUARTIC[mode] * y**4

    ours = jaxelm.draw(case.problem, found, 4000, basin=basin) - centre
    exact = exact_draws.sample([well] * 30, -6, 6, 40_000, rng)[0]
    directions = np.vstack([np.eye(30), rng.normal(size=(10, 30))]).T

    def features(y):
        return np.column_stack([y @ directions, (y**2).sum(axis=1), well(y, np).sum(axis=1)])

    chances = stats.ks_2samp(features(ours), features(exact)).pvalue
    assert chances.min() * len(chances) > 0.002


@pytest.mark.slow(ci=True)
def test_draws_from_a_basin_that_the_ladders_hardly_meet():
    def energy(y, xp):
        return 4 * (y**2 - 1) ** 2 + 5.5 * y

    problem = jaxelm.Problem(lambda x: energy(x[0], jnp), spaces.Box([-3], [3]))
    ridge = np.sort(np.roots([16, 0, -16, 5.5]))[1]
    x = jaxelm.draw(problem, cases.explore(problem, max_steps=5000), 2000, basin=1)
    exact = exact_draws.sample([energy], ridge, 3, 20_000, np.random.default_rng(0))[0]
    assert stats.ks_2samp(x[:, 0], exact[:, 0]).pvalue > 1e-3


@slow
def test_the_heat_capacity_of_an_ising_torus():
    problem, totals = weighed.ising_torus(6)
    found = cases.explore(problem, temperature=2.3, max_steps=300_000, weigh=True)
    for temperature in (1.5, 2, 2.3, 2.6, 3.5, 6):
        at, (log_z, energy, heat) = found.at_temperature(temperature), totals(temperature)
        assert near(at.log_z, at.log_z_error, log_z)
        assert near(at.mean_energy, at.mean_energy_error, energy)
        assert near(at.heat_capacity, at.heat_capacity_error, heat)
        assert at.heat_capacity_error < 0.08 * heat


def test_level_ground_treats_mirror_images_alike():
    problem = weighed.ising_ring(16).problem
    found = cases.explore(problem, max_steps=2000)
    spins = np.random.default_rng(0).choice([-1, 1], (500, 16))
    assert len(found) == 2
    assert (jaxelm.locate(problem, found, spins) + jaxelm.locate(problem, found, -spins) == 1).all()


def test_an_enumeration_has_exact_totals():
    problem, totals = weighed.ising_torus(3)
    found = jaxelm.exact(problem).at_temperature(2.5)
    assert found.report.mass_converged
    assert found.log_z_error == 0
    figures = found.log_z, found.mean_energy, found.heat_capacity
    np.testing.assert_allclose(figures, totals(2.5), 1e-5)


@slow
def test_z_counts_the_copies_under_a_symmetry():
    """Three numbers in any order. One minimum has six copies, and others have three or one."""

    def well(y, xp):
        return 3 * (y**2 - 1) ** 2 * (y**2 + 0.02) + 0.3 * y

    problem = hard.boxed(lambda x: jnp.sum(5 * well(x, jnp)), 2, 3, symmetry=cases.sorted_like)
    found = cases.explore(problem, weigh=True)
    y, logs, log_z = exact_draws.axis(well, -2, 2, 5)
    ridges = y[1:-1][(logs[1:-1] < logs[2:]) & (logs[1:-1] < logs[:-2])]
    counts = (np.digitize(found.minima, ridges)[..., None] == range(3)).sum(axis=1)
    mass = stats.multinomial(3, np.bincount(np.digitize(y, ridges), np.exp(logs))).pmf(counts)
    assert found.report.mass_converged
    assert near(found.log_z, found.log_z_error, 3 * log_z)
    assert near(found.mass, found.mass_error, mass)
    x = jaxelm.draw(problem, found, 2000)
    assert np.mean(x[:, 0] < x[:, 1]) == pytest.approx(0.5, abs=0.05)


@slow
def test_z_on_a_simplex_a_ball_and_matrices():
    """A Dirichlet law, a Wishart law, and a slope that ends on the ball's bound."""
    parts = {"p": spaces.Simplex(3), "c": spaces.SPD(2, 1e-6, 200), "b": spaces.Ball([0, 0, 0], 1)}

    def energy(x):
        (a, b), (_, d) = (x["c"] + x["c"].T) / 2
        wishart = (a + d) / 2 - 1.5 * jnp.log(a * d - b * b)
        return wishart - jnp.log(x["p"]) @ np.array([1.0, 2.0, 4.0]) - 6 * x["b"][0]

    found = cases.explore(jaxelm.Problem(energy, spaces.Product(parts)), weigh=True)
    dirichlet = special.gammaln([2, 3, 5]).sum() - special.gammaln(10)
    ball = np.log(4 * np.pi * (6 * np.cosh(6) - np.sinh(6)) / 6**3)
    log_z = dirichlet + ball + 6 * np.log(2) + special.multigammaln(3, 2)
    assert found.report.mass_converged
    assert near(found.log_z, found.log_z_error, log_z)


@slow
def test_mass_that_lies_far_above_the_only_minimum():
    """A spike inside a slab. Chains from the minimum never leave the spike."""
    widths, dim = np.array([0.02, 1.0]), 20
    logs = np.log([0.1, 0.9]) - dim * np.log(widths * np.sqrt(2 * np.pi))
    problem = hard.boxed(lambda x: -logsumexp(logs - x @ x / (2 * widths**2)), 8, dim)
    found = cases.explore(problem, max_steps=200_000, weigh=True)
    assert found.report.mass_converged
    assert near(found.log_z, found.log_z_error, 0)


@slow
def test_iris_against_a_gibbs_sampler():
    problem = models.gaussian_mixture(models.iris()[0], 3)
    found = cases.explore(problem, max_steps=30_000, weigh=True)
    for energy, (mass, error) in iris.MASSES.items():
        k = np.argmin(np.abs(found.energies - energy))
        assert near(found.mass[k], np.hypot(found.mass_error[k], error), mass)
    assert found.mass_error.max() < 0.03


def test_minima_on_bounds_far_above_the_temperature_do_no_harm():
    """Chains that fall against a bound reach points that are rounded onto it."""
    problem = hard.boxed(lambda x: jnp.sum(2e3 * x**2 * (1.3 - x**2)), 1, 2)
    found = cases.explore(problem, weigh=True)
    assert len(found) == 9
    assert found.report.mass_converged
    assert near(found.log_z, found.log_z_error, np.log(np.pi / 2600), 1e-3)
    # The bound is at 600, and the energy falls towards it with a slope of 2,800.
    edge = np.exp(-600) / 2800 / np.sqrt(np.pi / 2600)
    assert near(found.mass[1:5], found.mass_error[1:5], edge)
    np.testing.assert_allclose(np.log(found.mass[1:5]), np.log(edge), atol=2)


def test_minima_on_bounds_start_within_their_mass():
    """Right beside the bound, a chain stays put for long enough to bias log Z."""
    problem = jaxelm.Problem(lambda x: 50 * x[0] + x[1] ** 2, spaces.Box([0, -5], 5))
    with jax.enable_x64(True):
        starts = Hamiltonian(Program(problem)).inside(np.array([[0.0, 0.0], [1.0, 1.0]]), 2.0)
    assert 0.02 < 2 * 50 * starts[0, 0] < 1
    np.testing.assert_array_equal(starts[1], [1, 1])


def test_secants_find_the_axes_of_a_long_narrow_well():
    rotation = stats.ortho_group.rvs(5, random_state=0)
    hessian = rotation * np.geomspace(1, 1e12, 5) @ rotation.T
    (axes,) = by_curvature(lambda u: -u @ hessian, np.zeros((1, 5)), 1e-3)
    np.testing.assert_allclose(axes @ hessian @ axes.T, np.eye(5), atol=1e-3)


def test_a_fit_keeps_a_true_correlation_and_not_the_noise():
    rng, dim = np.random.default_rng(0), 100
    u = rng.normal(size=(600, dim)) + rng.normal(size=(600, 1))
    frame = frame_of(np.zeros(dim), np.eye(dim), np.zeros(dim, bool))
    inverse = fitted(frame, u, np.arange(600) % 2 == 0).inverse

    def divergence(precision):
        values = np.linalg.eigvals(precision @ (np.eye(dim) + 1)).real
        return np.sum(values - 1 - np.log(values)) / 2

    assert divergence(inverse @ inverse.T) < divergence(np.linalg.inv(np.cov(u.T))) / 5


@pytest.mark.parametrize("pull", [0.0, 0.5])
def test_leaps_keep_a_rungs_density(pull):
    def energy(x, xp=jnp):
        return xp.sum(2 * xp.cos(2 * x) + xp.sin(x), axis=-1)

    rng, rows, grid = np.random.default_rng(0), 200, np.linspace(-np.pi, np.pi, 20_001)
    chances = special.softmax(-pull * (grid / 1.5) ** 2 / 2 - energy(grid[:, None], np) / 2)
    with jax.enable_x64(True):
        mover = Hamiltonian(Program(jaxelm.Problem(energy, spaces.Torus([-np.pi], np.pi))))
        mover.use([frame_of(np.array([np.pi]), np.array([[1.5]]), mover.angles)])
        mover.strides = np.array([[3.0], [1.0]])
        rungs = Rungs(np.zeros(rows, int), *np.tile([[pull], [0.5], [1.0]], rows))
        start = mover.at(rungs.cell, rng.choice(grid, (rows, mover.width, 1), p=chances))
        end, moved = mover.leap(rungs, start, rng)
    assert moved.mean() > 0.5
    places = (end.x.ravel() + np.pi) % (2 * np.pi) - np.pi
    assert stats.kstest(places, lambda x: np.interp(x, grid, np.cumsum(chances))).pvalue > 0.001


@pytest.mark.slow(ci=True)
def test_tours_under_large_penalties_have_the_z_of_their_enumeration():
    towns = 400 * np.random.default_rng(0).random((5, 2))
    distances = np.rint(np.linalg.norm(towns[:, None] - towns, axis=-1))

    def energy(bits):
        faults = jnp.sum((bits.sum(0) - 1) ** 2) + jnp.sum((bits.sum(1) - 1) ** 2)
        return 3700.0 * faults + jnp.sum((bits @ distances) * jnp.roll(bits, 1, 0))

    tours = np.array(list(itertools.permutations(range(5))))
    log_z = np.logaddexp.reduce(-distances[tours, np.roll(tours, 1, axis=1)].sum(axis=1))
    problem = jaxelm.Problem(energy, spaces.Bits((5, 5)))
    found = jaxelm.explore(problem, max_evaluations=2 * 10**7, barriers=False, progress=False)
    assert log_z - 1e-6 <= found.log_z < log_z + 0.1
    assert not np.any(np.abs(found.mass[:10] - 0.1) > 4 * found.mass_error[:10] + 0.01)


def test_at_infinite_temperature_masses_are_volumes():
    truth, camel = oracles.CAMEL, models.camel()
    for hot in (
        cases.explore(camel, temperature=np.inf),
        cases.mapped("camel").at_temperature(np.inf),
    ):
        np.testing.assert_allclose(
            hot.mass, truth.volume[oracles.match(truth, hot.minima)], atol=0.03
        )
        assert "are the volumes" in str(hot.report)
