"""`optimize` against the loops of optax's manual, and pipelines against their own steps."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from optax import contrib
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.mixture import GaussianMixture
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import jaxelm
from jaxelm import learners, models, spaces

CAMEL, START = models.camel(), np.array([1.0, -0.9])
SLOPE = jax.grad(CAMEL.energy)


def looped(optimizer, params, steps, at=lambda params: params, **extras):
    @jax.jit
    def step(params, state):
        update, state = optimizer.update(SLOPE(at(params)), state, params, **extras)
        return optax.apply_updates(params, update), state

    state = optimizer.init(params)
    for _ in range(steps):
        params, state = step(params, state)
    return params, state


def sam(**options):
    return contrib.sam(
        optax.sgd(0.02), optax.chain(contrib.normalize(), optax.sgd(0.01)), **options
    )


def by_the_manual(name, x):
    """An optimiser, and where 13 of its steps lead."""
    if name == "multi-steps":
        optimizer = optax.MultiSteps(optax.adam(0.05), 3)
        return optimizer, looped(optimizer, x, 13)[0]
    if name == "lookahead":
        optimizer = optax.lookahead(optax.adam(0.05), 5, 0.5)
        pair = optax.LookaheadParams.init_synced(x)
        return optimizer, looped(optimizer, pair, 13, lambda pair: pair.fast)[0].slow
    if name == "schedule-free":
        optimizer = contrib.schedule_free_adamw(0.05, warmup_steps=3)
        params, state = looped(optimizer, x, 13)
        return optimizer, contrib.schedule_free_eval_params(state, params)
    if name == "sam":
        return sam(), looped(sam(), x, 12)[0]
    optimizer = sam(opaque_mode=True)
    return optimizer, looped(optimizer, x, 13, grad_fn=lambda x, _: SLOPE(x))[0]


@pytest.mark.parametrize("name", ["multi-steps", "lookahead", "schedule-free", "sam", "opaque sam"])
def test_wrappers_agree_with_optax(name):
    with jax.enable_x64(True):
        optimizer, expected = by_the_manual(name, jnp.asarray(START))
    found = learners.optimize(CAMEL, optimizer, starts=START[None], steps=13)
    assert np.abs(found[0] - START).max() > 0.05
    np.testing.assert_allclose(found[0], np.asarray(expected), atol=1e-7)


def test_sophia_gets_its_objective():
    found = learners.optimize(CAMEL, contrib.sophia(0.01), starts=START[None], steps=600)
    np.testing.assert_allclose(found, jaxelm.descend(CAMEL, found), atol=0.02)


def test_each_run_has_noise_of_its_own():
    noisy = optax.noisy_sgd(0.01, eta=1.0, key=0)
    found = learners.optimize(CAMEL, noisy, starts=np.tile(START, (6, 1)), steps=20)
    assert len(np.unique(found[:, 0])) == 6


@pytest.mark.parametrize(
    ("space", "expected"),
    [(spaces.Box([-3, -3], 3), [3, 1.5]), (spaces.Real(2), [5, 2.5])],
    ids=["box", "real"],
)
def test_lbfgs_reaches_a_minimum_on_a_bound(space, expected):
    problem = jaxelm.Problem(lambda x: (x[0] - 5) ** 2 + 5 * (x[1] - x[0] / 2) ** 2, space)
    found = learners.optimize(problem, optax.lbfgs(), runs=20, steps=60)
    np.testing.assert_allclose(found, np.tile(expected, (20, 1)), atol=1e-6)


def test_an_optimiser_that_needs_each_examples_gradient_is_refused():
    private = contrib.dpsgd(0.1, 1.0, 1.0, 0)
    with pytest.raises(ValueError, match="cannot be run here"):
        learners.optimize(CAMEL, private, runs=2)


def test_a_pipeline_is_mapped_back_to_the_problems_columns():
    data = models.iris()[0]
    problem = models.gaussian_mixture(data, 3)
    fit = make_pipeline(StandardScaler(), PCA(), GaussianMixture(3, random_state=0)).fit(data)
    point = learners.from_sklearn(problem, fit)
    np.testing.assert_allclose(point["means"][0], fit[:-1].inverse_transform(fit[-1].means_))
    ratio = np.linalg.det(point["covariances"][0]) / np.linalg.det(fit[-1].covariances_)
    np.testing.assert_allclose(ratio, data.var(axis=0).prod())

    scaled = models.gaussian_mixture(fit[:-1].transform(data), 3)
    np.testing.assert_allclose(learners.from_sklearn(scaled, fit)["means"][0], fit[-1].means_)
    with pytest.raises(ValueError, match=r"pipeline\[:-1\]"):
        learners.from_sklearn(problem, make_pipeline(PCA(2), KMeans(3, random_state=0)).fit(data))
