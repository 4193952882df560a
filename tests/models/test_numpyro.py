"""NumPyro models, against algebra, autodiff and an independent sampler."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro.infer.util import potential_energy, unconstrain_fn
from scipy import special

import jaxelm
from jaxelm import links, models
from reference import cases, posteriors

slow = pytest.mark.slow
COUNTS, WAITS = np.array([7, 2, 4]), np.array([0.3, 1.2, 0.7, 2.0])


def conjugate(counts, waits):
    shares = numpyro.sample("shares", dist.Dirichlet(0.5 * jnp.ones(3)))
    numpyro.factor("counts", counts @ jnp.log(shares))
    rate = numpyro.sample("rate", dist.Gamma(0.5, 1))
    with numpyro.plate("rows", len(waits)):
        numpyro.sample("waits", dist.Exponential(rate), obs=waits)
    with numpyro.plate("pair", 2):
        numpyro.sample("between", dist.Uniform(jnp.array([-1.0, 2.0]), 5.0))


def free_entries(link, value):
    if isinstance(link, links.Cholesky):
        return value[np.tril_indices(link.n, -link.correlation)]
    return value[:-1] if isinstance(link, links.Shares) else value


@pytest.mark.parametrize(
    "link",
    [
        links.Interval(1.0),
        links.Interval([0, 1, 2], 5.0),
        links.Below(2.0),
        links.Ordered(True),
        links.Ordered(False),
        links.Shares(3),
        *(links.Cholesky(3, a, b) for a in (False, True) for b in (False, True)),
    ],
    ids=str,
)
def test_a_link_inverts_and_has_autodiffs_jacobian(link):
    shape = (3, 3) if isinstance(link, links.Cholesky) else (3,)
    u = np.random.default_rng(0).normal(size=(2, *link.free_shape(shape)))
    x = links.link_from(links.as_stored(link)).value(u)
    np.testing.assert_allclose(link.coords(x), u)
    with jax.enable_x64(True):
        jacobian = jax.jit(jax.vmap(jax.jacfwd(lambda u: free_entries(link, link.value(u)))))(u)
    assert link.log_jacobian(x) == pytest.approx(np.linalg.slogdet(np.asarray(jacobian))[1].sum())


def test_the_energy_is_numpyros_potential():
    problem = models.from_numpyro(conjugate, jnp.asarray(COUNTS), waits=WAITS)
    point = {"shares": np.array([0.2, 0.3, 0.5]), "rate": 1.5, "between": np.array([0.0, 4.0])}
    with jax.enable_x64(True):
        free = unconstrain_fn(conjugate, (COUNTS, WAITS), {}, point)
        expected = float(potential_energy(conjugate, (COUNTS, WAITS), {}, free))
    batch = {name: np.array([value]) for name, value in point.items()}
    assert jaxelm.evaluate(problem, batch)[0] == pytest.approx(expected, abs=1e-10)
    assert problem.space.shape == {"between": (2,), "rate": (), "shares": (3,)}
    np.testing.assert_array_equal(problem.space.low["between"], [-1, 2])


@slow
def test_the_evidence_of_conjugate_priors_and_a_cholesky_factor(tmp_path):
    def model():
        conjugate(COUNTS, WAITS)
        numpyro.sample("factor", dist.LKJCholesky(3, 2.0))
        numpyro.sample("angle", dist.VonMises(3.0, 2.0))

    problem = models.from_numpyro(model)
    cases.explore(problem, max_steps=400_000, weigh=True).save(tmp_path / "map.npz")
    found = jaxelm.load(tmp_path / "map.npz")
    true = special.gammaln(COUNTS + 0.5).sum() - special.gammaln(COUNTS.sum() + 1.5)
    true += special.gammaln(1.5) - 4 * special.gammaln(0.5)
    true += special.gammaln(4.5) - 4.5 * np.log(1 + WAITS.sum())
    assert len(found) == 1
    assert abs(found.log_z - true) < min(0.1, 4 * found.log_z_error)
    np.testing.assert_allclose(found.minimum(0)["shares"], (COUNTS + 0.5) / 14.5, atol=1e-6)
    np.testing.assert_allclose(found.minimum(0)["factor"], np.eye(3), atol=1e-6)
    rates = jaxelm.draw(problem, found, 2000)["rate"]
    assert rates.mean() == pytest.approx(4.5 / (1 + WAITS.sum()), rel=0.06)


@slow
@pytest.mark.parametrize("name", posteriors.CASES)
def test_the_masses_of_several_modes(name):
    case = posteriors.CASES[name]()
    problem = models.from_numpyro(case.model, *case.arguments)
    found = cases.explore(problem, max_steps=200_000, weigh=True)
    log_z, mass = posteriors.ANSWERS[name]
    assert found.report.mass_converged
    assert abs(found.log_z - log_z) < 0.1
    shares = np.bincount(case.mode(jaxelm.draw(problem, found, 10_000)), minlength=4) / 10_000
    np.testing.assert_allclose(shares, mass, atol=0.025)


def discrete():
    numpyro.sample("label", dist.Bernoulli(0.5))


def counted():
    numpyro.sample("count", dist.Poisson(numpyro.sample("rate", dist.Exponential(1))))


def unplated():
    labels = numpyro.sample("labels", dist.Bernoulli(0.5).expand([3]))
    numpyro.sample("y", dist.Normal(labels * numpyro.sample("gap", dist.Normal())), obs=COUNTS)


def bounded_by_a_label():
    numpyro.sample("x", dist.Uniform(0, 1 + numpyro.sample("label", dist.Bernoulli(0.5))))


def subsampled():
    with numpyro.plate("rows", 10, subsample_size=3):
        numpyro.sample("x", dist.Normal())


def directed():
    numpyro.sample("way", dist.ProjectedNormal(np.ones(3)))


def observed():
    numpyro.sample("y", dist.Normal(), obs=1.0)


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (discrete, "'label' is discrete, and no latent site is continuous"),
        (counted, "'count' is discrete.*finite range"),
        (unplated, "sum out the discrete 'labels'.*numpyro.plate"),
        (bounded_by_a_label, "'x' depend on a discrete site"),
        (subsampled, "'rows' subsamples"),
        (directed, "spherical sample site 'way'"),
        (observed, "no latent site"),
    ],
)
def test_what_cannot_be_mapped_is_refused(model, cause):
    with pytest.raises(ValueError, match=cause):
        models.from_numpyro(model)


def test_a_search_begins_in_the_slab_as_well_as_the_spike():
    def model():
        either = dist.Categorical(np.array([0.6, 0.4]))
        numpyro.sample("b", dist.MixtureSameFamily(either, dist.Normal(0, np.array([1e-6, 1]))))

    with jax.enable_x64(True):
        drawn = jax.vmap(models.from_numpyro(model).space.sample)(
            jax.random.split(jax.random.key(0), 100)
        )
    assert np.abs(np.array(drawn["b"])).max() > 1


def test_priors_whose_draws_overflow_give_finite_starts():
    def model(y):
        tau = numpyro.sample("tau", dist.InverseGamma(1e-4, 1e-4))
        numpyro.sample("y", dist.Normal(numpyro.sample("theta", dist.Normal(0, tau))), obs=y)

    problem = models.from_numpyro(model, np.array([3.0, 4.0]))
    starts = jax.vmap(problem.starts)(jax.random.split(jax.random.key(0), 50))
    assert np.isfinite(jaxelm.evaluate(problem, starts)).all()
    assert np.median(np.abs(starts["theta"])) < 100
