"""Coordinates that depend on other sites, against autodiff, algebra and quadrature."""

import pickle

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro import handlers, sample
from numpyro.infer.reparam import CircularReparam
from numpyro.infer.util import log_density
from scipy import special, stats

import jaxelm
from jaxelm import formats, models
from jaxelm.engine.weighing import draws
from jaxelm.spaces.geometry import Geometry
from reference import cases, jobs
from reference.real import answers, tutorials

Y, GROUP = np.array([3.0, 2.0, -8.0, -7.5, 20.0, 21.0]), np.arange(6) // 2


def indexed():
    z, mu = sample("z", dist.Normal().expand([3])), sample("mu", dist.Normal(0, 10))
    sample("y", dist.Normal(mu + jnp.exp(sample("log_tau", dist.Normal())) * z[GROUP]), obs=Y)


def weighted():
    z = sample("z", dist.Normal().expand([6])) * GROUP
    sample("y", dist.Normal(sample("tau", dist.HalfNormal()) * z), obs=Y)


def disc():
    x = sample("x", dist.Uniform(-1, 1))
    sample("z", dist.Uniform(-jnp.sqrt(1 - x**2), jnp.sqrt(1 - x**2)))


def rates():
    rate = sample("rate", dist.Gamma(sample("shape", dist.Exponential(1)), 2.0).expand([3]))
    sample("y", dist.Poisson(rate), obs=np.array([0, 4, 9]))


def balanced():
    effects = sample("effects", dist.ZeroSumNormal(sample("tau", dist.HalfNormal()), (3,)))
    sample("y", dist.Normal(effects[GROUP], 5), obs=Y)


@pytest.mark.parametrize("model", [indexed, weighted, disc, rates, balanced])
def test_the_energy_has_the_jacobian_of_its_coordinates(model):
    problem = models.from_numpyro(model)
    geometry = Geometry(problem.space)
    assert geometry.model.moved
    u = np.random.default_rng(0).normal(size=geometry.size)

    def parts(u):
        values = geometry.unravel(u)
        slopes = jax.jacfwd(lambda u: jnp.hstack(jax.tree.leaves(geometry.unravel(u))))(u)
        return log_density(model, (), {}, values)[0], slopes

    with jax.enable_x64(True):
        joint, slopes = map(np.asarray, jax.jit(parts)(u))
    if model is balanced:  # Its measure is that of the plane in which the effects lie.
        slopes = np.linalg.qr(slopes)[1]
    points = geometry.unravel(u[None])
    true = -joint - np.linalg.slogdet(slopes)[1]
    assert jaxelm.evaluate(problem, points)[0] == pytest.approx(true, abs=1e-9)
    np.testing.assert_allclose(geometry.ravel(points, (1,), np)[0], u)


@pytest.fixture(scope="module")
def schools():
    problem = models.from_numpyro(*jobs.eight_schools(centred=True))
    return problem, cases.explore(problem, weigh=True, barriers=False)


def test_deep_in_a_funnel_the_effects_keep_their_prior(schools):
    geometry, z = Geometry(schools[0].space), np.linspace(-1, 2, 8)
    with jax.enable_x64(True):
        energy = jax.jit(geometry.model.flat_energy)
        low, high = (float(energy(np.append([4.0, -60.0], own))) for own in (0 * z, z))
    assert high - low == pytest.approx(z @ z / 2)


def test_eight_schools_as_the_textbooks_write_it(schools, monkeypatch):
    problem, found = schools
    assert found.report.mass_converged
    assert found.log_z == pytest.approx(jobs.LOG_Z["eight_schools"], abs=0.03)
    assert "theta are not centred" in str(problem)
    assert "theta are not centred" in str(found.report)
    monkeypatch.delattr(draws, "Weigher")
    first, second = (jaxelm.draw(problem, found, 4000, seed=seed) for seed in (0, 1))
    assert first["tau"].mean() == pytest.approx(3.60, abs=0.2)
    assert first["theta"][:, 0].mean() == pytest.approx(6.2, abs=0.4)
    assert len(np.union1d(first["tau"], second["tau"])) > 7900
    row = next(line for line in str(found).splitlines() if line.split()[0] == "tau")
    assert float(row.split()[1]) == pytest.approx(3.60, abs=0.5)
    assert "<td>theta[7]</td>" in found._repr_html_()


def test_a_stored_map_has_the_models_own_sites(schools, tmp_path):
    problem, found = schools
    found.save(tmp_path / "map.npz")
    for stored in (jaxelm.load(tmp_path / "map.npz"), pickle.loads(pickle.dumps(found))):
        assert str(stored) == str(found)
        np.testing.assert_array_equal(stored.minimum(0)["theta"], found.minima["theta"][0])
        assert jaxelm.evaluate(problem, stored.minima)[0] == pytest.approx(found.energies[0])
        ours, theirs = (jaxelm.draw(problem, one, 5)["theta"] for one in (found, stored))
        np.testing.assert_array_equal(ours, theirs)
        assert str(jaxelm.merge(None, [stored, found])).count("theta[") == 8


def test_arviz_gets_deterministic_sites_and_the_likelihood():
    model, y, errors = jobs.eight_schools()
    problem = models.from_numpyro(handlers.scope(model, "a"), y, errors)
    data = formats.to_arviz(problem, cases.explore(problem, weigh=True, barriers=False), 200)
    posterior = {name[2:]: data.posterior[name].values[0] for name in data.posterior.data_vars}
    theta = posterior["mu"][:, None] + posterior["tau"][:, None] * posterior["z"]
    np.testing.assert_allclose(posterior["theta"], theta)
    (likelihood,) = data.log_likelihood.data_vars.values()
    np.testing.assert_allclose(likelihood.values[0], stats.norm.logpdf(y, theta, errors))


def test_the_model_still_runs_in_the_users_own_mode():
    problem = models.from_numpyro(indexed)
    point = {"z": np.ones((1, 3)), "mu": np.zeros(1), "log_tau": np.zeros(1)}
    energy = jaxelm.evaluate(problem, point)[0]
    Geometry(problem.space).model.each("derived", (1,), point)
    own = jax.jit(problem.energy)(jax.tree.map(lambda rows: rows[0], point))
    assert own.dtype == np.float32
    assert own == pytest.approx(energy, rel=1e-4)


def test_a_site_that_bounds_the_observations_lies_beyond_them():
    def model():
        sample(
            "y", dist.Uniform(0, sample("top", dist.Pareto(1.0, 1.0))), obs=np.array([2.0, 7, 5])
        )

    problem = models.from_numpyro(model)
    assert problem.space.low["top"] == 7
    assert jaxelm.evaluate(problem, {"top": [9.0]})[0] == pytest.approx(np.log(9**5 / 2))


def test_angles_params_and_keys():
    def model():
        with handlers.reparam(config={"angle": CircularReparam()}):
            angle = sample("angle", dist.VonMises(1.0, 2.0))
        shift = numpyro.param("shift", lambda key: 0 * jax.random.normal(key) + 0.5)
        sample("y", dist.Normal(jnp.cos(angle) + shift), obs=1.0)

    problem = models.from_numpyro(model)
    np.testing.assert_array_equal(problem.space.high["angle_unwrapped"], np.pi)
    true = -stats.vonmises.logpdf(0.3, 2, 1) - stats.norm.logpdf(1, np.cos(0.3) + 0.5)
    assert jaxelm.evaluate(problem, {"angle_unwrapped": [0.3]})[0] == pytest.approx(true, abs=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("centred", [True, False])
def test_groups_far_apart_under_vague_priors(centred):
    rng = np.random.default_rng(0)
    y = (rng.normal(size=10) + 10 * rng.standard_t(1, 10))[:, None] + rng.normal(0, 0.1, (10, 5))

    def model():
        mu, tau = sample("mu", dist.Normal(0, 100)), sample("tau", dist.InverseGamma(1e-4, 1e-4))
        effects = sample("effects", dist.Normal(*(mu, tau) if centred else ()).expand([10]))
        means = effects if centred else mu + tau * effects
        noise = sample("noise", dist.InverseGamma(0.01, 0.01))
        sample("y", dist.Normal(means[:, None], noise), obs=y)

    axes = np.linspace(1, 7, 60), np.linspace(-3.5, -1, 60)
    logs = []
    for tau, noise in np.exp(np.reshape(np.meshgrid(*axes), (2, -1)).T):
        cov = 1e4 + tau**2 * np.kron(np.eye(10), np.ones((5, 5))) + noise**2 * np.eye(50)
        fit = y.ravel() @ np.linalg.solve(cov, y.ravel()) + np.linalg.slogdet(2 * np.pi * cov)[1]
        prior = stats.invgamma.logpdf([tau, noise], [1e-4, 0.01], scale=[1e-4, 0.01]).sum()
        logs.append(prior + np.log(tau * noise) - fit / 2)
    true = special.logsumexp(logs) + np.log(np.diff(axes)[:, 0]).sum()
    found = jaxelm.explore(models.from_numpyro(model), barriers=False, max_time=300, progress=False)
    assert found.report.mass_converged
    assert found.log_z == pytest.approx(true, abs=0.04)


@pytest.mark.slow
@pytest.mark.usefixtures("with_pymc")
@pytest.mark.parametrize("name", tutorials.PROBLEMS)
def test_a_tutorials_model_has_the_evidence_of_bridge_sampling(name):
    real = tutorials.PROBLEMS[name]()
    found = jaxelm.explore(real.problem, barriers=False, max_time=300, progress=False)
    assert found.report.mass_converged
    assert abs(answers.deviations(real, found)[0][0]) < 4
