import itertools

import jax.numpy as jnp
import numpy as np
import pytest

import jaxelm
from jaxelm import Problem, models, spaces
from reference.cases import sorted_like

QUICK = {"max_steps": 15_000, "weigh": False, "progress": False}
TILTS, WIDTHS = np.array([0.1, 0.25, 0.4]), np.array([1.0, 2.0, 30.0])


def wells(x):
    return jnp.sum(((x / WIDTHS) ** 2 - 1) ** 2 + TILTS * x / WIDTHS)


CUBE = Problem(wells, spaces.Box(-2 * WIDTHS, 3 * WIDTHS))


def true_points(falling):
    """Energies and log products of the cube's points that fall away along so many axes."""
    roots = np.array([np.sort(np.roots([4, 0, -4, tilt])) for tilt in TILTS])
    u = np.array(list(itertools.product(*roots)))
    curvatures = (12 * u**2 - 4) / WIDTHS**2
    wanted = np.sum(curvatures < 0, axis=1) == falling
    energies = np.sum((u**2 - 1) ** 2 + TILTS * u, axis=1)
    table = np.column_stack([energies, np.log(np.where(curvatures > 0, curvatures, 1)).sum(axis=1)])
    return table[wanted][np.argsort(energies[wanted])]


def saddles(landscape):
    found = landscape.transitions
    table = np.column_stack([found.energies, found.log_product])
    return table[np.argsort(table[:, 0])]


@pytest.fixture(scope="module")
def cube():
    return jaxelm.explore(CUBE, transitions=True, **QUICK)


def test_all_saddles_are_found_with_their_curvatures_and_ends(cube):
    ours = np.column_stack([cube.energies, cube.log_product])
    np.testing.assert_allclose(ours, true_points(0), atol=1e-5)
    np.testing.assert_allclose(saddles(cube), true_points(1), atol=1e-5)
    found = cube.transitions
    a, b = np.sign(cube.minima[found.ends.T])
    np.testing.assert_array_equal(a != b, np.abs(found.points / WIDTHS) < 0.5)
    assert set(cube.symmetry_order) == {1}
    assert jaxelm.kinetics(cube, 0.1).notes == ()


def test_saddles_survive_files_merges_and_further_runs_once_each(cube, tmp_path):
    cube.save(tmp_path / "map.npz")
    other = jaxelm.explore(CUBE, seed=1, **QUICK)
    with pytest.warns(UserWarning, match="only as far as its tree needed"):
        jaxelm.kinetics(other, 0.1)
    for landscape in (
        jaxelm.load(tmp_path / "map.npz"),
        jaxelm.merge(None, [other, cube]),
        jaxelm.merge(CUBE, [other, cube, cube]),
        jaxelm.explore(CUBE, start_from=cube, **QUICK),
    ):
        np.testing.assert_allclose(saddles(landscape), true_points(1), atol=1e-5)
        np.testing.assert_allclose(landscape.log_product, true_points(0)[:, 1], atol=1e-5)


def test_a_discrete_space_has_no_rates():
    problem = models.ising(np.ones((3, 3)))
    landscape = jaxelm.exact(problem)
    assert landscape.transitions.energies.tolist() == [landscape.barrier(0, 1)]
    with pytest.raises(ValueError, match="discrete space has no harmonic rates"):
        jaxelm.kinetics(landscape, 1)
    with pytest.raises(ValueError, match="needs a continuous space"):
        jaxelm.explore(problem, transitions=True)


@pytest.mark.slow
def test_declaring_a_symmetry_changes_no_passage_time():
    def energy(x):
        return jnp.sum((x**2 - 1) ** 2 + 0.2 * x) + 0.05 * x.sum() ** 2

    space, times = spaces.Box([-2] * 3, 2), []
    for symmetry in (None, sorted_like):
        found = jaxelm.explore(Problem(energy, space, symmetry=symmetry), transitions=True, **QUICK)
        ups = np.sum(found.minima > 0, axis=1)
        chain = jaxelm.kinetics(found, 0.2)
        times.append(chain.first_passage(np.flatnonzero(ups == 0), np.flatnonzero(ups == 3)))
    assert found.symmetry_order[np.argsort(ups)].tolist() == [6, 2, 2, 6]
    assert times[1] == pytest.approx(times[0], rel=1e-4)


@pytest.mark.slow
def test_curvatures_on_a_simplex_and_beyond_a_dense_hessian():
    weights = np.array([3.0, 4.0, 5.0])
    simplex = Problem(lambda p: -weights @ jnp.log(p), spaces.Simplex(3))
    plane = np.linalg.svd(np.ones((1, 3)))[2][1:]
    true = np.linalg.slogdet(plane * (144 / weights) @ plane.T)[1]
    assert jaxelm.explore(simplex, **QUICK).log_product == pytest.approx([true])
    stiffness = np.linspace(1, 5, 110)
    bowl = Problem(lambda x: stiffness @ x**2 / 2, spaces.Box(-np.ones(110), 2))
    assert jaxelm.explore(bowl, **QUICK).log_product == pytest.approx([np.log(stiffness).sum()])


@pytest.mark.parametrize(("dim", "order"), [pytest.param(5, 120, marks=pytest.mark.slow), (9, 0)])
def test_a_symmetry_order_is_right_or_else_unknown(dim, order):
    """Every permutation leaves a bowl's bottom in place, and 9! are too many to count."""
    bowl = Problem(lambda x: x @ x, spaces.Box([-1] * dim, 2), symmetry=sorted_like)
    found = jaxelm.explore(bowl, **QUICK | {"max_steps": 200})
    assert found.symmetry_order.tolist() == [order]
    assert np.isnan(found.log_product[0]) == (order == 0)
