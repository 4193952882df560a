"""Spaces of a model's parameters, and what every space shows of itself."""

import pickle

import equinox
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import linen

import jaxelm
from jaxelm import formats, learners, spaces
from reference import cases, networks


class Line(equinox.Module):
    root: jax.Array
    power: jax.Array
    squash: object

    def __call__(self, x):
        return self.squash(self.root**self.power * x)


@pytest.mark.slow(ci=True)
def test_a_minimum_is_a_model_that_can_be_called(tmp_path):
    start = Line(jnp.array([0.3]), jnp.array(2), jnp.tanh)

    def energy(model):
        return jnp.sum((model(0.1) - np.tanh(0.4)) ** 2) + 1e-9 * model.root[0] ** 4

    problem = jaxelm.Problem(energy, spaces.like(start))
    found = cases.explore(problem, max_steps=20_000)
    np.testing.assert_allclose(np.sort(found.minima.root[:, 0]), [-2, 2], atol=1e-5)
    assert found.minimum(1)(0.1) == pytest.approx(np.tanh(0.4), abs=1e-5)
    assert found.saddle(0, 1).power == 2
    assert list(formats.to_frame(found))[-1] == "root[0]"
    trained = learners.optimize(problem, optax.lbfgs(), runs=3, steps=30)
    np.testing.assert_allclose(np.abs(trained.root), 2, atol=1e-3)

    found.save(tmp_path / "map.npz")
    for stored in (jaxelm.load(tmp_path / "map.npz"), pickle.loads(pickle.dumps(found))):
        assert list(jaxelm.locate(problem, stored, stored.minima)) == [0, 1]
        assert problem.space.project(stored.minimum(0))(0.1) == pytest.approx(0.38, abs=1e-3)


@pytest.mark.parametrize("make", [networks.with_equinox, networks.with_flax])
def test_a_networks_energy_is_its_loss(make):
    (model, loss, _), data = make(0), networks.digits()
    space = spaces.like(model)
    batch = jax.tree.map(lambda a: a[None] if hasattr(a, "dtype") else a, model)
    energy = jaxelm.evaluate(jaxelm.Problem(loss, space, data), batch)
    assert energy[0] == pytest.approx(float(loss(model, data)), rel=1e-5)
    assert sum(map(np.prod, space.shape.values())) == 4810


def test_linen_parameters_keep_their_structure():
    module = linen.Dense(2)
    params = module.init(jax.random.key(0), jnp.ones(3))
    space = spaces.like(params)
    assert module.apply(space.sample(jax.random.key(1)), jnp.ones(3)).shape == (2,)
    with pytest.raises(ValueError, match="floating-point arrays"):
        spaces.like(module)


@pytest.mark.parametrize(
    ("space", "shape", "low", "high"),
    [
        (spaces.Real((2, 3), center=5), (2, 3), -np.inf, np.inf),
        (spaces.Positive(2), (2,), 0, np.inf),
        (spaces.Box([0, 1], 4), (2,), [0, 1], 4),
        (spaces.Torus(0, 2), (), 0, 2),
        (spaces.Ball([1, 2], 3), (2,), [-2, -1], [4, 5]),
        (spaces.Simplex(4, floor=0.1), (4,), 0.1, 0.7),
        (spaces.SPD(2, 1, 5), (2, 2), [[1, -2], [-2, 1]], [[5, 2], [2, 5]]),
        (spaces.Spins(3), (3,), -1, 1),
        (spaces.Categorical(4, shape=2), (2,), 0, 3),
        (spaces.Grid(5, shape=3), (3,), 0, 1),
    ],
    ids=repr,
)
def test_a_space_shows_its_shape_and_bounds(space, shape, low, high):
    product = spaces.Product({"part": space})
    assert space.shape == product.shape["part"] == shape
    assert product.parts["part"] is space
    np.testing.assert_allclose(product.low["part"], np.broadcast_to(low, shape), strict=False)
    np.testing.assert_allclose(product.high["part"], np.broadcast_to(high, shape), strict=False)


def test_an_unbounded_space_holds_points_beyond_its_scale():
    space = spaces.Product([spaces.Real(2), spaces.Positive(())])
    assert space.contains([np.array([1e9, -1e9]), 1e9])
    assert not space.contains([np.zeros(2), -1.0])
    assert space.project([np.array([1e9, 0]), -1.0])[0][0] == pytest.approx(1e9)
    with pytest.raises(ValueError, match="scale must be positive"):
        spaces.Real(2, scale=0)
    with pytest.raises(ValueError, match=r"center has shape \(3,\)"):
        spaces.Real(2, center=[1, 2, 3])
