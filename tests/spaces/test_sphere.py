import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy import integrate, special, stats

import jaxelm
from jaxelm import learners, models
from jaxelm.spaces import Box, Product, Simplex, Sphere, Torus
from reference import cases, clusters

WEIGHTS = np.array([0.0, 3.0, 5.0])


@pytest.mark.parametrize("n", [2, 3, 6])
@pytest.mark.slow(ci=True)
def test_charts_invert_and_know_their_area(n):
    space, rng = Sphere(n, shape=2), np.random.default_rng(n)
    with jax.enable_x64(True):
        charts = space._charts()
        x = np.asarray(jax.vmap(space._sample)(jax.random.split(jax.random.key(0), 2000)))
        for chart in charts:
            back = jax.jit(jax.vmap(lambda x, c=chart: c.point(c.coords(x))))(x)
            np.testing.assert_allclose(back, x, atol=1e-9)
        for chart, scale, unit in ((charts.free, 2.5, 0), (charts.sampling, 0.2, space._dim)):
            u = rng.normal(0, scale, (20, space._dim)) * np.geomspace(1e-3, 1, 20)[:, None]
            jacobians = np.asarray(jax.jit(jax.vmap(jax.jacfwd(chart.point)))(u))
            areas = np.linalg.slogdet(jacobians.mT @ jacobians)[1] / 2 - unit * np.log(2)
            np.testing.assert_allclose(jax.jit(jax.vmap(chart.log_volume))(u), areas, atol=1e-8)
    assert stats.kstest((x[:, 0] + 1) / 2, stats.beta((n - 1) / 2, (n - 1) / 2).cdf).pvalue > 0.001
    assert np.exp(space._log_size() / 2) == pytest.approx({2: 2, 3: 4, 6: np.pi**2}[n] * np.pi)


def test_projection():
    space = Sphere(2, shape=3)
    projected = space.project(np.array([[3.0, 4.0], [0.0, 0.0], [0.0, -1e-25]]))
    np.testing.assert_allclose(projected[::2], [[0.6, 0.8], [0, -1]], atol=1e-6)
    assert space.contains(projected)
    assert not space.contains(0.99 * projected)
    with pytest.raises(ValueError, match="Spins"):
        Sphere(1)


@pytest.mark.parametrize("n", [2, 3])
def test_no_chord_jumps_across_the_sphere(n):
    """Each is a continuous path on the sphere, or else has a gap that no scan can miss."""
    space, rng = Sphere(n), np.random.default_rng(0)
    a, b = (v / np.linalg.norm(v, axis=1, keepdims=True) for v in rng.normal(size=(2, 400, n)))
    b[:200] = -a[:200]
    points = space._onto(a + np.linspace(0, 1, 257)[:, None, None] * (b - a))
    whole = np.isfinite(points).all(axis=(0, 2))
    assert whole[:200].mean() > 0.7
    assert np.linalg.norm(np.diff(points[:, whole], axis=0), axis=2).max() < 0.17


@pytest.mark.slow
def test_a_quadratic_form_has_its_eigenvectors_for_minima_and_saddles():
    """The two minima lie opposite, so the straight line between them meets no barrier."""
    problem = jaxelm.Problem(lambda x: WEIGHTS @ x**2, Sphere(3))
    found = jaxelm.explore(problem, seed=0)
    assert found.converged
    np.testing.assert_allclose(np.abs(found.minima), [[1, 0, 0]] * 2, atol=1e-7)
    np.testing.assert_allclose(np.abs(found.saddle(0, 1)), [0, 1, 0], atol=1e-6)
    np.testing.assert_allclose(found.log_product, np.log(6 * 10), atol=1e-6)
    np.testing.assert_allclose(jaxelm.normal_modes(problem, found.minima).curvatures, [[6, 10]] * 2)

    def density(angle, height):
        return np.exp((height**2 - 1) * (3 + 2 * np.sin(angle) ** 2))

    z = integrate.dblquad(density, -1, 1, 0, 2 * np.pi)[0]
    assert found.log_z == pytest.approx(np.log(z), abs=0.04)
    route = jaxelm.connect(problem, *found.minima)
    assert route.verified
    for line in (jaxelm.path(problem, found, 0, 1), route.points):
        np.testing.assert_allclose(np.linalg.norm(line, axis=1), 1)
        assert np.linalg.norm(np.diff(line, axis=0), axis=1).max() < 0.5
        assert (line**2 @ WEIGHTS).max() == pytest.approx(3)


@pytest.mark.slow
def test_spheres_in_a_product():
    """Each part is independent, so Z is a product. Two of them have two wells."""
    parts = {"a": Sphere(2), "b": Sphere(10), "p": Simplex(3), "t": Torus(0, 1), "x": Box(-9, 9)}

    def energy(v):
        wells = -4 * v["a"][0] ** 2 - jnp.logaddexp(20 * v["b"][0], -19 * v["b"][0])
        return wells - jnp.log(v["p"]).sum() - jnp.cos(2 * np.pi * v["t"]) + v["x"] ** 2 / 2

    problem = jaxelm.Problem(energy, Product(parts))
    found = cases.explore(problem, max_steps=40_000, weigh=True)
    heavy, light = ((2 * np.pi) ** 5 * special.iv(4, k) / k**4 for k in (20, 19))
    z = 2 * np.pi * np.exp(2) * special.i0(2) * (heavy + light) / 120 * special.i0(1)
    assert len(found) == 4
    assert found.barrier(0, 1) - found.energies[0] == pytest.approx(4, abs=1e-6)
    assert found.log_z == pytest.approx(np.log(z * np.sqrt(2 * np.pi)), abs=0.05)
    assert found.mass[:2].sum() == pytest.approx(heavy / (heavy + light), abs=0.03)
    ends = learners.optimize(problem, optax.adam(0.02), runs=8, steps=600)
    np.testing.assert_allclose(np.abs(ends["b"][:, 0]), 1, atol=1e-3)
    np.testing.assert_allclose(ends["p"], 1 / 3, atol=0.02)


@pytest.mark.slow
@pytest.mark.parametrize(("charges", "lowest"), [(16, 92.911655), (22, 185.287536)])
def test_thomson(charges, lowest):
    """The lowest energies are the Cambridge Cluster Database's."""
    problem = models.cluster(clusters.coulomb, ["e"] * charges, on_sphere=True)
    found = cases.explore(problem, max_steps=20_000)
    assert found.energies[0] == pytest.approx(lowest, abs=1e-6)
    np.testing.assert_allclose(found.energies, clusters.thomson(charges, 150), atol=1e-5)
