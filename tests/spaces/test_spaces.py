import jax
import numpy as np
import pytest
from scipy import optimize, stats

from jaxelm.spaces import SPD, Ball, Box, Product, Simplex, Torus, linalg

SPACES = {
    "box": Box([[-1, 0, 2]], [[1, 1000, 3]]),
    "ball": Ball([[1, 2], [0, 0]], [1, 30]),
    "torus": Torus([0, -1], [6, 1]),
    "simplex": Simplex(4, floor=0.05, shape=2),
    "spd": SPD(3, 0.1, 2, shape=2, scale=[1, 10, 100]),
    "large spd": SPD(7, 0.1, 2),
    "product": Product({"b": [Simplex(2), SPD(2, 1, 3)], "a": (Box(0, 1), Torus([0], [1]))}),
}
each_space = pytest.mark.parametrize("space", SPACES.values(), ids=SPACES)


@pytest.fixture(autouse=True)
def float64():
    with jax.enable_x64(True):
        yield


def draw(space, count):
    return jax.jit(jax.vmap(space.sample))(jax.random.split(jax.random.key(0), count))


@each_space
def test_projection_lands_inside_and_leaves_inside_points(space):
    inside, rng = draw(space, 50), np.random.default_rng(0)
    outside = jax.tree.map(lambda x: x * rng.normal(0, 3, x.shape), inside)
    project, contains = (jax.jit(jax.vmap(f)) for f in (space.project, space.contains))
    assert contains(inside).all()
    assert contains(project(outside)).all()
    assert isinstance(space, Torus) or not contains(outside).all()
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, 1e-9, 1e-9), project(inside), inside)


@each_space
@pytest.mark.slow(ci=True)
def test_charts_invert_and_the_sampling_chart_knows_its_jacobian(space):
    x = space._ravel(draw(space, 5), (5,))
    for chart in space._charts():
        np.testing.assert_allclose(
            jax.jit(jax.vmap(lambda x, c=chart: c.point(c.coords(x))))(x), x, 1e-7, 1e-7
        )
    chart = space._charts().sampling
    u = jax.jit(jax.vmap(chart.coords))(x)
    jacobians = np.asarray(jax.jit(jax.vmap(jax.jacfwd(chart.point)))(u)) / space._unit[:, None]
    log_volumes = np.log(np.linalg.svd(jacobians, compute_uv=False)).sum(axis=1)
    assert np.ptp(log_volumes - jax.vmap(chart.log_volume)(u)) < 1e-7


@each_space
@pytest.mark.slow(ci=True)
def test_the_free_chart_knows_its_jacobian(space):
    """Volume is that of a largest set of coordinates that can vary on their own."""
    chart, rng = space._charts().free, np.random.default_rng(0)
    u = rng.normal(0, 2.5, (20, space._dim))
    assert jax.vmap(lambda u: space._contains(chart.point(u), 1e-9))(u).all()
    jacobians = np.asarray(jax.jit(jax.vmap(jax.jacfwd(chart.point)))(u))
    own = []
    for row in range(space._size):
        own += [row] * bool(np.linalg.matrix_rank(jacobians[0, [*own, row]]) > len(own))
    logs = np.linalg.slogdet(jacobians[:, own])[1]
    np.testing.assert_allclose(jax.vmap(chart.log_volume)(u), logs, atol=1e-5)


def test_sizes_agree_with_the_share_of_a_cube_that_lies_inside():
    cube = np.random.default_rng(0).uniform(-1, 1, (400_000, 6))
    values = np.linalg.eigvalsh(cube[:, [[0, 1, 2], [1, 3, 4], [2, 4, 5]]] / (2 - np.eye(3)))
    inside = {
        SPD(3, 0.05, 1): (8, (values[:, 0] > 0.05) & (values[:, -1] < 1)),
        Ball([0, 0, 0], [1, 0.5, 1]): (8, np.sum((cube[:, :3] * [1, 2, 1]) ** 2, axis=1) < 1),
        Simplex(3, floor=0.1): (4, (cube[:, :2] > 0.1).all(axis=1) & (cube[:, :2].sum(1) < 0.9)),
    }
    for space, (volume, hits) in inside.items():
        assert space._log_size() == pytest.approx(np.log(volume * hits.mean()), abs=0.06)


def test_simplex_projection_is_the_nearest_point():
    np.testing.assert_allclose(
        Simplex(3).project(np.array([0.8, 0.6, 0.1])), [0.6, 0.4, 0], atol=1e-12
    )
    for x in np.random.default_rng(0).normal(size=(10, 5)):
        nearest = optimize.minimize(
            lambda y, x=x: np.sum((y - x) ** 2),
            np.full(5, 0.2),
            bounds=[(0.1, 1)] * 5,
            constraints={"type": "eq", "fun": lambda y: y.sum() - 1},
            tol=1e-12,
        )
        np.testing.assert_allclose(Simplex(5, floor=0.1).project(x), nearest.x, atol=1e-5)


def test_spd_projection_symmetrises_and_clips_eigenvalues():
    rotation = stats.ortho_group.rvs(3, random_state=0)
    matrix = rotation * [-1, 1, 9] @ rotation.T + np.array([[0, 1, 0], [-1, 0, 0], [0, 0, 0]])
    np.testing.assert_allclose(SPD(3, 0.5, 2).project(matrix), rotation * [0.5, 1, 2] @ rotation.T)


def test_samples_are_uniform():
    radii = np.linalg.norm(draw(Ball([0, 0, 0], 2), 4000), axis=1)
    assert stats.kstest((radii / 2) ** 3, "uniform").pvalue > 0.001
    assert stats.kstest(draw(Simplex(4), 4000)[:, 0], stats.beta(1, 3).cdf).pvalue > 0.001
    a, b, c = np.random.default_rng(0).uniform([1, 1, -1], [3, 3, 1], (20000, 3)).T
    values = np.linalg.eigvalsh(np.array([[a, c], [c, b]]).T)
    by_rejection = values[(values[:, 0] > 1) & (values[:, 1] < 3), 0]
    assert (
        stats.ks_2samp(np.linalg.eigvalsh(draw(SPD(2, 1, 3), 4000))[:, 0], by_rejection).pvalue
        > 0.001
    )


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Box([0, 2], [1, 1]), "coordinate 1 .* Swap"),
        (lambda: Box([0], [np.inf]), "finite bounds"),
        (lambda: Box([0, 0], [1, 1, 1]), "one shape"),
        (lambda: Box([], []), "empty"),
        (lambda: Torus([np.nan], [1]), "finite"),
        (lambda: Ball([0, 0], -1), "positive"),
        (lambda: Simplex(4, floor=0.25), "below 1/n"),
        (lambda: Simplex(2.5), "whole number"),
        (lambda: SPD(2, 0, 1), "0 < low < high"),
        (lambda: Product({"a": 3}), "of spaces"),
    ],
)
def test_bad_spaces_are_explained(make, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make()


@pytest.mark.parametrize("n", [2, 32, 33])
def test_elimination_agrees_with_numpy_on_ill_conditioned_matrices(n):
    axes = np.linalg.qr(np.random.default_rng(n).normal(size=(3, n, n)))[0]
    values = np.geomspace(1e-7, 1, n)
    matrices = axes * values @ axes.mT
    inverse, log_det = linalg.inverse(matrices)
    np.testing.assert_allclose(inverse, axes / values @ axes.mT, atol=1e-7 / values[0])
    np.testing.assert_allclose(log_det, np.log(values).sum(), atol=1e-7)
    np.testing.assert_allclose(linalg.cholesky(matrices), np.linalg.cholesky(matrices), atol=1e-9)


def test_a_box_takes_bounds_as_scipy_does():
    for bounds in ([(-3, 3), (0, 1)], optimize.Bounds([-3, 0], [3, 1])):
        assert repr(Box(bounds)) == repr(Box([-3, 0], [3, 1]))
    with pytest.raises(ValueError, match=r"spaces\.Real"):
        Box([(0, None), (0, 1)])
    with pytest.raises(ValueError, match="a pair"):
        Box([-3, 3])
