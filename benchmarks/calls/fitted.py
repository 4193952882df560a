"""Models, learners and And-Or graphs."""

import warnings
from functools import partial

import jax.numpy as jnp
import numpy as np
import optax

import jaxelm
from benchmarks.calls import drawn
from jaxelm import aog, learners, models, plot

_SHORT = {"max_steps": 256, "weigh": False, "barriers": False, "progress": False}


def mixture(large):
    """Three Gaussians, on 200 rows or on 10,000, with 16 runs of each learner."""
    from sklearn.cluster import KMeans
    from sklearn.mixture import GaussianMixture

    sample = partial(
        models.sample_gaussian_mixture, 10_000 if large else 200, 3, separability=2.0, dim=3, seed=7
    )
    data = (yield "sample_gaussian_mixture", sample)[0]
    problem = yield "gaussian_mixture", lambda: models.gaussian_mixture(data, 3)
    means = KMeans(3, init="random", n_init=16, tol=0)
    yield (
        "k_means",
        lambda: learners.k_means(problem, runs=16),
        "scikit-learn",
        lambda: means.fit(data),
    )
    fit = GaussianMixture(3, n_init=16, init_params="random_from_data", tol=1e-8, max_iter=2000)
    yield "em", lambda: learners.em(problem, runs=16), "scikit-learn", lambda: fit.fit(data)
    yield "two_round_em", lambda: learners.two_round_em(problem, runs=16)
    if not large:
        yield "swendsen_wang", lambda: learners.swendsen_wang(problem, runs=16)
    yield "optimize", lambda: learners.optimize(problem, optax.adam(0.01), runs=16, steps=100)
    yield "from_sklearn", lambda: learners.from_sklearn(problem, means.fit(data))
    yield "plot.mixture", drawn(plot.mixture, data, jaxelm.explore(problem, **_SHORT))


def grammar(large):
    """Three tags, on 30 sentences or on 1,000."""
    english, count = models.Grammar.english().simplify(3), 1000 if large else 30
    corpus = yield "Grammar.sample", lambda: english.sample(count, seed=2, max_length=5)
    problem = yield "dependency_grammar", lambda: models.dependency_grammar(corpus)
    stages = yield "stages_by_length", lambda: learners.stages_by_length(corpus, [3, 5])
    yield "stages_by_tags", lambda: learners.stages_by_tags(corpus)
    trained = yield "curriculum", lambda: learners.curriculum(stages, steps=50, runs=32)
    yield "carry_over", lambda: learners.carry_over(stages[-1], trained.points)
    yield "plot.curves", drawn(plot.curves, {"average": trained})
    found = jaxelm.explore(problem, **_SHORT)
    yield "attachment_accuracy", lambda: models.attachment_accuracy(found, corpus)
    yield "plot.stages", drawn(plot.stages, [problem] * 2, [found] * 2)
    if not large:
        grid = models.dependency_grammar(corpus, resolution=4)
        yield "hybrid", lambda: jaxelm.hybrid(problem, grid, max_steps=256, weigh=False)


def builders(large):
    """The other models, at a size of 10 or of 200."""
    import ase.build
    import numpyro
    import pymc
    from ase.calculators.emt import EMT
    from sklearn.linear_model import LogisticRegression

    warnings.simplefilter("ignore")
    size, rng = 200 if large else 10, np.random.default_rng(0)
    rows = rng.normal(size=(50 * size, size))
    couplings = np.corrcoef(rows.T) - np.eye(size)
    yield "ising", lambda: models.ising(couplings)
    terms = {(f"x{i}", f"x{j}"): value for (i, j), value in np.ndenumerate(couplings)}
    yield "qubo", lambda: models.qubo(terms)
    spins = np.sign(rows[:, : min(size, 16)] + rows[:, -1:] / 2)
    yield (
        "fit_ising",
        lambda: models.fit_ising(spins),
        "a logistic regression for each spin",
        lambda: [
            LogisticRegression().fit(np.delete(spins, k, 1), s) for k, s in enumerate(spins.T)
        ],
    )
    yield "lennard_jones", lambda: models.lennard_jones(size)
    yield "cluster", lambda: models.cluster(_springs, ["X"] * size, bond=1.0)
    atoms = ase.build.fcc111("Cu", (3, 3, 1 + size // 10), vacuum=5)
    atoms.calc = EMT()
    yield "from_ase", lambda: models.from_ase(atoms)
    network = yield "neural_network", lambda: models.neural_network(rows, rows[:, 0])
    weights = learners.optimize(network, optax.sgd(0.0), runs=8, steps=1)
    yield "network_outputs", lambda: models.network_outputs(weights, rows)

    def regression():
        slopes = numpyro.sample("slopes", numpyro.distributions.Normal().expand([size]))
        numpyro.sample("y", numpyro.distributions.Normal(rows @ slopes), obs=rows[:, 0])

    yield "from_numpyro", lambda: models.from_numpyro(regression)
    with pymc.Model() as model:
        pymc.Normal("y", rows @ pymc.Normal("slopes", shape=size), observed=rows[:, 0])
    yield "from_pymc", lambda: models.from_pymc(model)
    faces = yield "mouse_faces", lambda: models.mouse_faces(3, overlap=0.3)
    sample = partial(models.sample_bernoulli_mixture, faces, 5 * size, noise=0.1)
    bits = (yield "sample_bernoulli_mixture", sample)[0]
    problem = yield "bernoulli_mixture", lambda: models.bernoulli_mixture(bits, 3, noise=0.1)
    yield "gabor_bits", lambda: models.gabor_bits(rng.random((5 * size, 32, 32)))
    yield "plot.template", drawn(plot.template, faces[0])
    counts, planted = yield "sample_biclusters", lambda: models.sample_biclusters(size=size)
    blocks = yield "bicluster", lambda: models.bicluster(counts, alpha=0.2)
    if not large:
        yield "plot.templates", drawn(plot.templates, jaxelm.explore(problem, **_SHORT))
        found = jaxelm.explore(blocks, **_SHORT)
        yield "bicluster_kinds", lambda: models.bicluster_kinds(found, planted)
        yield "bicluster_regime", lambda: models.bicluster_regime(found, planted)
        fixed = (models.camel, models.muller_brown, models.rastrigin, models.schwefel)
        fixed += (models.two_means, models.iris, models.animal_faces)
        yield "camel, iris and the other fixed models", lambda: [make() for make in fixed]


def _springs(x):
    return jnp.sum((jnp.sum((x[:, None] - x) ** 2, axis=-1) - 1) ** 2)


def graphs(large):
    """An And of 3 choices of three, or of 10."""
    size, rng = 10 if large else 3, np.random.default_rng(0)

    def rules():
        choices = {
            f"o{k}": dict(zip("abc", rng.dirichlet([1] * 3), strict=True)) for k in range(size)
        }
        return aog.from_rules({"top": list(choices)} | choices, "top")

    a = yield "aog.from_rules", rules
    b = rules()
    yield "aog.distance", lambda: aog.distance(a, b)
    yield "aog.symmetric_kl", lambda: aog.symmetric_kl(a, b)
    point = models.sample_gaussian_mixture(10, size, separability=1.0)[2]
    yield "aog.from_mixture", lambda: aog.from_mixture(point)
    yield "aog.metric", lambda: aog.metric(aog.from_mixture)(point, point)
    block = {"rows": np.ones(size, int), "columns": np.ones(size, int)}
    yield "aog.from_bicluster", lambda: aog.from_bicluster(block)
    yield "aog.from_grammar", lambda: aog.from_grammar(models.Grammar.english().simplify(size))
    shape = {"depth": 2, "and_branches": size, "or_branches": size, "terminals": 4800}
    risks = {"epsilon": 0.1, "delta": 0.1}
    yield (
        "aog.capacity and the other bounds",
        lambda: (
            aog.sample_bound(aog.capacity(**shape), **risks),
            aog.log10_dnf_capacity(literals=size, terminals=4800),
            aog.supervised_bound(a, lambda epsilon, delta: 1 / epsilon, **risks),
        ),
    )
