from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jaxelm
from jaxelm import models
from jaxelm.compat import xla
from jaxelm.kernels.randomness import make_key
from reference import oracles


@pytest.mark.parametrize("tuned", [False, True])
def test_jax_computes_a_batched_quadratic_form(tuned):
    """jax 0.10.2 gets most of these rows wrong on CPU."""
    compile_ = partial(jax.jit, compiler_options=xla.compiler_options() if tuned else {})
    rng = np.random.default_rng(0)
    matrix, x = rng.normal(size=(3, 3)), rng.normal(size=(40000, 3))
    for wide in (False, True):
        with jax.enable_x64(wide), jax.default_matmul_precision("highest"):
            m = matrix.copy()
            found = compile_(jax.vmap(lambda x, m=m: jnp.sum((m @ x) ** 2)))(x.copy())
        np.testing.assert_allclose(found, np.sum((x @ matrix.T) ** 2, axis=1), 1e-3, 1e-5)


def test_keys_give_independent_uniform_streams():
    with jax.enable_x64(True):
        key = make_key(np.zeros(2, np.uint32))
        folded = jax.vmap(lambda i: jax.random.fold_in(key, i))(jnp.arange(500))
        keys = jnp.concatenate([key[None], jax.random.split(key, 500), folded])
        draws = np.asarray(jax.vmap(lambda k: jax.random.uniform(k, (200,)))(keys))
    assert len(np.unique(draws)) == draws.size
    assert stats.kstest(draws.ravel(), "uniform").pvalue > 0.001
    for a, b in ((draws[1:], draws[:-1]), (draws[:, 1:], draws[:, :-1])):
        pairs = np.histogram2d(a.ravel(), b.ravel(), 16)[0]
        assert stats.chisquare(pairs.ravel()).pvalue > 0.001


@pytest.mark.parametrize(("name", "half_side"), [("rastrigin", 3), ("schwefel", 500)])
def test_descent_follows_the_gradient_flow(name, half_side):
    """On a separable surface the flow keeps each coordinate between its two ridges."""
    x = np.random.default_rng(0).uniform(-half_side, half_side, (2000, 2))
    line = getattr(oracles, name)(1)
    ridges = -half_side + 2 * half_side * np.cumsum(line.volume)
    expected = line.points[np.searchsorted(ridges, x), 0]
    found = jaxelm.descend(getattr(models, name)(2), x)
    assert np.mean(np.abs(found - expected).max(axis=1) < 1e-6 * half_side) > 0.995
