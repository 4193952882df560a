import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.spatial.distance import pdist
from sklearn import datasets, metrics, mixture

import jaxelm
from jaxelm import models, plot, spaces
from reference import oracles
from reference.cases import THREE_CLUMPS, dense_top, explore

DATA, SPECIES = models.iris()
PARTS = ("weights", "means", "covariances")


@pytest.fixture(scope="module")
def iris():
    problem = models.gaussian_mixture(DATA, 3)
    return problem, explore(problem, max_steps=16_000)


def random_points(data, count, number):
    rng = np.random.default_rng(0)
    covariance = np.atleast_2d(np.cov(data.T))
    return {
        "weights": rng.dirichlet(np.ones(count), number),
        "means": data[rng.integers(len(data), size=(number, count))],
        "covariances": covariance * rng.uniform(0.2, 1, (number, count, 1, 1)),
    }


def test_iris_is_scikit_learns_copy():
    np.testing.assert_array_equal(DATA, datasets.load_iris().data)
    np.testing.assert_array_equal(SPECIES, datasets.load_iris().target)


@pytest.mark.parametrize(("dim", "count"), [(1, 2), (3, 1), (8, 7)])
def test_energy_is_the_formula(dim, count):
    data, labels, _ = models.sample_gaussian_mixture(60, count, separability=1, dim=dim)
    data, labels = data * 100 + 1e4, np.where(np.arange(60) < 9, labels, -1)
    prior, points = {"alpha": 3, "kappa": 0.2, "strength": 1.5}, random_points(data, count, 4)
    expected = [
        oracles.mixture_energy(data, *(points[p][i] for p in PARTS), labels, **prior)
        for i in range(4)
    ]
    problem = models.gaussian_mixture(data, count, labels=labels, **prior)
    np.testing.assert_allclose(jaxelm.evaluate(problem, points), expected, rtol=1e-9)


@pytest.mark.slow
@pytest.mark.xdist_group("iris")
def test_iris_minima_and_barriers(iris):
    problem, landscape = iris
    np.testing.assert_allclose(landscape.energies[:10], oracles.IRIS_ENERGIES, atol=1e-5)
    assert landscape.converged
    assert oracles.IRIS_ENERGIES[-1] - 1e-5 < landscape.report.up_to < np.inf
    for (i, j), bound in oracles.IRIS_BOUNDS.items():
        assert landscape.verified(i, j)
        assert landscape.barrier(i, j) < bound + 1e-3
        assert (
            dense_top(problem, jaxelm.path(problem, landscape, i, j))
            < landscape.barrier(i, j) + 1e-6
        )


@pytest.mark.slow
@pytest.mark.xdist_group("iris")
def test_every_iris_minimum_is_distinct_and_attracts_em(iris):
    _, landscape = iris
    weights, means, covariances = (landscape.minima[part] for part in PARTS)
    assert pdist(np.sort(means, axis=1).reshape(len(means), -1)).min() > 1e-3
    nudged = means + np.random.default_rng(0).normal(0, 1e-4, means.shape)
    back = oracles.mixture_em(DATA, weights, nudged, covariances, 300)[3]
    np.testing.assert_allclose(back, landscape.energies, atol=1e-5)


@pytest.mark.slow
@pytest.mark.xdist_group("iris")
def test_the_lowest_iris_minimum_follows_the_species(iris):
    fit = mixture.GaussianMixture(3)
    fit.weights_, fit.means_, covariances = (iris[1].minima[part][0] for part in PARTS)
    fit.precisions_cholesky_ = np.linalg.cholesky(np.linalg.inv(covariances))
    assert metrics.adjusted_rand_score(SPECIES, fit.predict(DATA)) > 0.9
    assert len(plot.mixture(DATA, iris[1], columns=(2, 3)).patches) == 3


@pytest.mark.slow
@pytest.mark.xdist_group("iris")
def test_basins_are_those_of_em_under_any_numbering(iris):
    problem, landscape = iris
    points = random_points(DATA, 3, 40)
    ends = oracles.mixture_em(DATA, *(points[part] for part in PARTS), 1500)[3]
    np.testing.assert_allclose(
        jaxelm.evaluate(problem, jaxelm.descend(problem, points)), ends, atol=1e-6
    )
    basins = jaxelm.locate(problem, landscape, points)
    np.testing.assert_allclose(
        landscape.energies[basins[basins >= 0]], ends[basins >= 0], atol=1e-6
    )
    assert (basins[ends < 212] >= 0).all()
    for order in itertools.permutations(range(3)):
        renumbered = {part: value[:, order] for part, value in points.items()}
        np.testing.assert_array_equal(jaxelm.locate(problem, landscape, renumbered), basins)


@pytest.mark.slow
def test_full_labels_leave_one_minimum_with_its_numbering():
    landscape = explore(models.gaussian_mixture(DATA, 3, labels=2 - SPECIES), max_steps=2000)
    assert len(landscape) == 1
    np.testing.assert_allclose(landscape.minima["means"][0, 2], DATA[:50].mean(axis=0), atol=1e-3)


@pytest.mark.slow
def test_masses_with_augmentation_and_jumps_match_quadrature():
    problem = models.gaussian_mixture(THREE_CLUMPS, 2)
    landscape = explore(problem, max_steps=400_000, weigh=True)
    reach = 1.1 * np.abs(THREE_CLUMPS - THREE_CLUMPS.mean()).max()
    ends = oracles.two_gaussians_by_quadrature(
        THREE_CLUMPS, reach, problem.data["bounds"] * THREE_CLUMPS.var()
    )
    mass = np.mean(np.abs(ends[:, None] - landscape.energies) < 1e-3, axis=0)
    assert mass.sum() > 0.995
    assert np.sort(mass)[-2] > 0.1
    assert np.abs(landscape.mass - mass).sum() / 2 < 0.02
    assert len(plot.mixture(THREE_CLUMPS, landscape).lines) == 2


def test_renumbering_many_components_needs_no_enumeration():
    data = models.sample_gaussian_mixture(50, 7, separability=1)[0]
    problem, order = models.gaussian_mixture(data, 7), np.random.default_rng(0).permutation(7)
    point = {part: value[0] for part, value in random_points(data, 7, 1).items()}
    with jax.enable_x64(True):
        back = jax.jit(problem.symmetry)(
            {p: v[order] for p, v in point.items()}, point, problem.data
        )
    np.testing.assert_array_equal(back["means"], point["means"])


@pytest.mark.slow
def test_without_a_prior_the_best_regular_fit_is_the_maximum_likelihood():
    problem = models.gaussian_mixture(DATA, 3, alpha=1, kappa=0, strength=0)
    assert np.abs(explore(problem, max_steps=3000).energies - 180.185).min() < 1e-3


@pytest.mark.slow
def test_a_users_own_mixture_energy_finds_the_same_minimum():
    center, scale = DATA.mean(axis=0), np.cov(DATA.T, bias=True) / 3**0.5

    def energy(point):
        weights, means, covariances = point
        logs = jax.vmap(jax.scipy.stats.multivariate_normal.logpdf, (None, 0, 0))(
            DATA, means, covariances
        )
        away = (means - center)[:, None]
        prior = jnp.linalg.slogdet(covariances)[1].sum()
        prior += jnp.sum(jnp.linalg.inv(covariances) * (scale + 0.02 * away.mT @ away))
        return (
            prior / 4
            - jnp.log(weights).sum()
            - jax.nn.logsumexp(logs.T + jnp.log(weights), axis=1).sum()
        )

    means = spaces.Box(np.tile(DATA.min(axis=0), (3, 1)), DATA.max(axis=0))
    space = spaces.Product((spaces.Simplex(3), means, spaces.SPD(4, 1e-3, 10, shape=3)))
    landscape = explore(jaxelm.Problem(energy, space), max_steps=500)
    assert landscape.energies[0] == pytest.approx(oracles.IRIS_ENERGIES[0], abs=1e-5)


@pytest.mark.parametrize("separability", [0.5, 3.5])
def test_generator_has_the_separability_asked_for(separability):
    data, labels, truth = models.sample_gaussian_mixture(30000, 4, separability=separability, dim=3)
    widths = np.sqrt(np.linalg.eigvalsh(truth["covariances"])[:, -1])
    ratios = [
        np.linalg.norm(truth["means"][i] - truth["means"][j]) / (3**0.5 * max(widths[[i, j]]))
        for i, j in itertools.combinations(range(4), 2)
    ]
    assert min(ratios) == pytest.approx(separability)
    np.testing.assert_allclose(np.cov(data[labels == 1].T), truth["covariances"][1], atol=0.05)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (np.where(DATA == 7.9, np.nan, DATA), {}, r"data\[131, 0\]"),
        (np.column_stack([DATA, np.ones(150)]), {}, "Column 4 of data is constant"),
        (DATA[:2], {}, "fewer rows"),
        (np.column_stack([DATA, DATA[:, 0] * 2]), {}, "singular"),
        ([["a", "b"]] * 5, {}, "text columns"),
        (DATA, {"labels": SPECIES + 1}, "from 0 to 2"),
        (DATA, {"labels": SPECIES[:9]}, "one entry per row"),
        (DATA, {"alpha": 0.5}, "at least 1"),
        (DATA, {"scale": -1}, "positive definite"),
    ],
)
def test_bad_data_is_explained(data, options, message):
    with pytest.raises(ValueError, match=message):
        models.gaussian_mixture(data, 3, **options)


@pytest.mark.slow
@pytest.mark.parametrize(("dim", "count"), [(2, 1), (7, 2), (1, 6)])
def test_other_sizes_do_no_worse_than_em_from_the_truth(dim, count):
    data, _, truth = models.sample_gaussian_mixture(120, count, separability=2, dim=dim)
    best = oracles.mixture_em(data, *(truth[part][None] for part in PARTS), 500)[3][0]
    assert explore(models.gaussian_mixture(data, count), max_steps=1000).energies[0] < best + 1e-6


@pytest.mark.slow(ci=True)
def test_many_rows_descend_to_where_plain_em_ends():
    data = models.sample_gaussian_mixture(2000, 3, separability=2.5)[0]
    problem, points = models.gaussian_mixture(data, 3), random_points(data, 3, 6)
    ends = oracles.mixture_em(data, *(points[part] for part in PARTS), 400)[3]
    found = jaxelm.evaluate(problem, jaxelm.descend(problem, points))
    np.testing.assert_allclose(found, ends, atol=1e-5)
