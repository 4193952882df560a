"""Problems that keep state across moves give the maps of those that do not."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree

import jaxelm
from jaxelm.spaces import Box, Categorical, Grid, Product, SimplexGrid, Spins
from reference.cases import explore

WEIGHTS = np.random.default_rng(0).normal(size=(8, 5))
SPACE = Product({"c": Categorical(3, shape=3), "b": Grid(3, shape=2), "a": SimplexGrid(3, 2)})


def phases(x, weights):
    return ravel_pytree(x)[0] @ weights


def energy(x, weights):
    return jnp.cos(2 * phases(x, weights)).sum()


def update(kept, site, old, new, weights):
    return kept + (new - old) * weights[site]


KEEPING = jaxelm.Incremental(phases, update, lambda x, kept, weights: jnp.cos(2 * kept).sum())


def test_sites_count_the_entries_of_a_product_with_grids():
    exact = jaxelm.exact(jaxelm.Problem(energy, SPACE, WEIGHTS))
    problem = jaxelm.Problem(energy, SPACE, WEIGHTS, incremental=KEEPING)
    found = explore(problem, max_steps=30_000)
    assert len(found) == len(exact) > 10
    np.testing.assert_allclose(found.barriers(), exact.barriers(), atol=1e-9)
    jax.tree.map(np.testing.assert_array_equal, found.minima, exact.minima)
    assert np.abs(found.mass - exact.mass).sum() / 2 < 0.15


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"update": lambda kept, site, old, new, w: kept + new * w[site]}, "incremental disagrees"),
        ({"update": lambda kept, *_: kept[:2]}, "update must return arrays of the shapes"),
        ({"changes": lambda x, kept, w: -1.0 * x}, "changes disagrees"),
    ],
)
def test_a_fault_is_refused(fault, message):
    faulty = dataclasses.replace(KEEPING, **fault)
    with pytest.raises(ValueError, match=message):
        explore(jaxelm.Problem(energy, Spins(8), WEIGHTS, incremental=faulty), max_steps=100)


def test_misuse_is_explained():
    with pytest.raises(ValueError, match="incremental is for discrete spaces"):
        jaxelm.Problem(jnp.sum, Box(0, 1), incremental=KEEPING)
    with pytest.raises(TypeError, match=r"must be a jaxelm\.Incremental"):
        jaxelm.Problem(jnp.sum, Spins(2), incremental=update)
    with pytest.raises(TypeError, match="update must be a function"):
        jaxelm.Incremental(phases, None, energy)
