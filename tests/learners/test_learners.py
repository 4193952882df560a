import itertools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy import stats
from sklearn.cluster import KMeans
from sklearn.mixture import GaussianMixture

import jaxelm
from jaxelm import learners, models, plot, spaces
from reference import cases, oracles

DATA, LABELS, TRUTH = models.sample_gaussian_mixture(60, 3, separability=3, seed=1)
PROBLEM = models.gaussian_mixture(DATA, 3)
PARTS = ("weights", "means", "covariances")
TEMPLATES = np.random.default_rng(0).integers(2, size=(3, 40))
BITS = models.sample_bernoulli_mixture(TEMPLATES, 60, noise=0.1)[0]
FACES = models.bernoulli_mixture(BITS, 3, noise=0.1)


@pytest.fixture(scope="module")
def landscape():
    return cases.explore(PROBLEM, max_steps=1500)


def test_k_means_agrees_with_scikit_learn():
    starts = learners.em(PROBLEM, runs=12, steps=0)
    found = learners.k_means(PROBLEM, starts=starts)["means"]
    for start, centers in zip(starts["means"], found, strict=True):
        fit = KMeans(3, init=start, n_init=1, tol=0).fit(DATA)
        np.testing.assert_allclose(centers, fit.cluster_centers_, atol=1e-9)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_em_agrees_with_scikit_learn():
    data = models.iris()[0]
    problem = models.gaussian_mixture(data, 3, alpha=1, kappa=0, strength=0)
    starts = learners.em(problem, runs=5, steps=0)
    found = learners.em(problem, starts=starts, steps=6)
    for k, (weights, means, covariances) in enumerate(zip(*map(starts.get, PARTS), strict=True)):
        fit = GaussianMixture(3, tol=0, max_iter=6, reg_covar=0, weights_init=weights)
        fit.set_params(means_init=means, precisions_init=np.linalg.inv(covariances)).fit(data)
        for part in PARTS:
            np.testing.assert_allclose(found[part][k], getattr(fit, f"{part}_"), atol=1e-8)


@pytest.mark.parametrize("problem", [PROBLEM, FACES], ids=["gaussian", "bernoulli"])
@pytest.mark.slow(ci=True)
def test_em_never_raises_the_energy(problem):
    energies = [jaxelm.evaluate(problem, learners.em(problem, steps=n)) for n in range(12)]
    assert np.diff(energies, axis=0).max() < 1e-9
    assert np.all(energies[-1] < energies[0])


def fitted(data, labels, count):
    """The posterior mode given a labelling, for the default prior, on a line."""
    sizes, centred = np.bincount(labels, minlength=count), data - data.mean()
    sums, squares = (np.bincount(labels, centred**power, count) for power in (1, 2))
    variances = (0.5 * data.var() / count**2 + squares - sums**2 / (sizes + 0.01)) / (sizes + 0.5)
    means = data.mean() + sums / (sizes + 0.01)
    return (sizes + 1) / (len(data) + count), means[:, None], variances[:, None, None]


@pytest.mark.parametrize(("joint", "beta"), [(True, 0.7), (False, 2.5)])
@pytest.mark.slow(ci=True)
def test_cuts_sample_the_exact_distribution_over_labellings(joint, beta):
    data, known = np.array([0.0, 0.31, 0.31, 1.13, 2.07, 2.46, 4.19]), [0, -1, -1, -1, -1, -1, -1]
    labellings = np.array([(0, *rest) for rest in itertools.product((0, 1), repeat=6)])
    mixtures = [fitted(data, labels, 2) for labels in labellings]
    energies = [
        oracles.mixture_energy(data[:, None], *mixture, labels if joint else np.array(known))
        for mixture, labels in zip(mixtures, labellings, strict=True)
    ]
    problem = models.gaussian_mixture(data, 2, labels=known)
    found = learners.swendsen_wang(problem, runs=6000, betas=[beta], steps=300, joint=joint)

    def which(means):  # The two equal observations make some labellings one mixture.
        gaps = np.abs(means[:, None] - np.array([m[1] for m in mixtures])).max(axis=(2, 3))
        assert gaps.min(axis=1).max() < 1e-9
        return np.argmax(gaps < 1e-9, axis=1)

    chances = np.exp(-beta * (energies - np.min(energies)))
    expected = np.bincount(which(np.array([m[1] for m in mixtures])), chances, 64)
    expected *= 6000 / expected.sum()
    counts, cell = np.bincount(which(found["means"]), minlength=64), (expected > 10) * np.arange(64)
    expected, counts = (np.bincount(cell, column)[np.unique(cell)] for column in (expected, counts))
    assert len(counts) > 8
    assert stats.chisquare(counts, expected).pvalue > 0.001


@pytest.mark.parametrize(
    "learner", [learners.k_means, learners.em, learners.two_round_em, learners.swendsen_wang]
)
@pytest.mark.slow(ci=True)
def test_learners_recover_well_separated_mixtures(learner, landscape):
    points = learner(PROBLEM, runs=32)
    assert np.mean(jaxelm.locate(PROBLEM, landscape, points) == 0) > 0.3
    np.testing.assert_array_equal(learner(PROBLEM, runs=5)["means"], points["means"][:5])
    found = learner(FACES, runs=32)
    np.testing.assert_allclose(found["weights"].sum(axis=1), 1)
    true = np.unique(TEMPLATES, axis=0)
    assert np.mean([np.array_equal(np.unique(t, axis=0), true) for t in found["templates"]]) > 0.3


@pytest.mark.slow
def test_relabelling_never_changes_a_basin(landscape):
    rugged = models.bernoulli_mixture(np.random.default_rng(0).random((60, 40)) < 0.5, 3, noise=0.1)
    for problem, found in ((PROBLEM, landscape), (rugged, cases.explore(rugged, max_steps=256))):
        points = learners.em(problem, runs=40, steps=0)
        found = jaxelm.extend(problem, found, points)
        basins = jaxelm.locate(problem, found, points)
        assert len(set(basins)) > 1
        for order in ([1, 0, 2], [2, 0, 1]):
            moved = {name: part[:, order] for name, part in points.items()}
            np.testing.assert_array_equal(jaxelm.locate(problem, found, moved), basins)


@pytest.mark.parametrize("kind", ["full", "tied", "diag", "spherical"])
def test_a_scikit_learn_mixture_keeps_its_likelihood(kind):
    problem = models.gaussian_mixture(DATA, 3, alpha=1, kappa=0, strength=0)
    fit = GaussianMixture(3, covariance_type=kind, random_state=0).fit(DATA)
    energy = jaxelm.evaluate(problem, learners.from_sklearn(problem, fit))
    np.testing.assert_allclose(energy, [-len(DATA) * fit.score(DATA)])


@pytest.mark.slow(ci=True)
def test_outside_fits_are_located_or_refused(landscape):
    fits = [
        KMeans(3, random_state=0, n_init=5).fit(DATA),
        GaussianMixture(3, random_state=0).fit(DATA),
    ]
    assert list(jaxelm.locate(PROBLEM, landscape, learners.from_sklearn(PROBLEM, fits))) == [0, 0]
    with pytest.raises(TypeError, match="Call its fit"):
        learners.from_sklearn(PROBLEM, KMeans(3))
    with pytest.raises(ValueError, match="2 components"):
        learners.from_sklearn(PROBLEM, KMeans(2, random_state=0).fit(DATA))
    with pytest.warns(UserWarning, match="rescaled"):
        learners.from_sklearn(PROBLEM, GaussianMixture(3, random_state=0).fit(100 * DATA))
    with pytest.raises(TypeError, match=r"learners\.optimize"):
        learners.em(models.camel())


def test_an_optimiser_takes_the_steps_that_optax_takes():
    problem, optimizer, start = models.camel(), optax.adam(0.05), np.array([1.0, -1.3])
    with jax.enable_x64(True):
        x, state = start, optimizer.init(jnp.asarray(start))
        for _ in range(20):
            update, state = optimizer.update(jax.grad(problem.energy)(x), state)
            x = optax.apply_updates(x, update)
    found = learners.optimize(problem, optimizer, starts=start[None], steps=20)
    np.testing.assert_allclose(found[0], x, atol=1e-10)


@pytest.mark.parametrize("optimizer", [optax.adam(0.01), optax.lbfgs()], ids=["adam", "lbfgs"])
def test_an_optimiser_stays_on_a_simplex_and_finds_its_minimum(optimizer):
    counts = np.array([50.0, 30.0, 20.0])
    problem = jaxelm.Problem(lambda x: -jnp.sum(counts * jnp.log(x)), spaces.Simplex(3))
    found = learners.optimize(problem, optimizer, runs=8, steps=600)
    np.testing.assert_allclose(found, np.tile(counts / 100, (8, 1)), atol=5e-3)


@pytest.mark.slow(ci=True)
def test_extend_adds_a_missed_basin_and_withdraws_the_verdict():
    def energy(x):
        return jnp.sum(x**2) - 2 * jnp.exp(-jnp.sum((x - 0.6) ** 2) / 2e-6)

    problem, needle = jaxelm.Problem(energy, spaces.Box([-1] * 3, 1)), np.full((1, 3), 0.6)
    first = cases.explore(problem, max_steps=30_000)
    assert first.converged
    assert list(jaxelm.locate(problem, first, needle)) == [-1]
    assert jaxelm.extend(problem, first, 0 * needle) is first
    both = jaxelm.extend(problem, first, needle)
    assert list(jaxelm.locate(problem, both, needle)) == [0]
    line = np.linspace(0.58, 0.6, 20001)[:, None] * np.ones(3)
    assert both.barrier(0, 1) == pytest.approx(jaxelm.evaluate(problem, line).max(), abs=1e-5)
    assert not both.converged
    assert both.volume[1] == pytest.approx(1)


@pytest.mark.slow
def test_difficulty_and_histograms():
    found = cases.mapped("muller_brown")
    hard = found.difficulty
    assert (hard.minima, hard.complete, hard.trap, hard.trap_verified) == (3, True, 1, True)
    assert hard.trap_depth == pytest.approx(108.166724 - 40.664844, abs=1e-5)
    assert hard.volume == pytest.approx(0.429, abs=0.03)
    assert "minimum 1, 67.5 deep" in repr(hard)
    assert not found.lowest(1).difficulty.complete

    ax = plot.histograms(found, {"$a_": [0, 0, 2, -1], "b": [1]}, truth=0, lowest=2, visited=0)
    ax.figure.canvas.draw()
    assert {"$a_", "50", "25", "100", "other", "unmapped"} <= {t.get_text() for t in ax.texts}
    with pytest.raises(ValueError, match="locate"):
        plot.histograms(found, {"a": [0.5]})
