"""Maps of what one minimum leads to."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import integrate, spatial

import jaxelm
from jaxelm import Problem, formats, models, spaces
from reference import cases, hops, oracles
from reference.cases import explore

TRUTH = oracles.MULLER_BROWN


@pytest.mark.parametrize(("max_energy", "listed"), [(-80, [1]), (-60, [1, 2]), (None, [0, 1, 2])])
def test_only_what_is_within_reach_is_listed(max_energy, listed, tmp_path):
    problem = models.muller_brown()
    explore(problem, around=TRUTH.points[1] + 0.05, max_energy=max_energy).save(tmp_path / "map")
    found = jaxelm.load(tmp_path / "map")
    np.testing.assert_allclose(found.barriers(), TRUTH.barriers[np.ix_(listed, listed)], atol=1e-5)
    assert found.converged
    assert "Nothing is known of the rest" in str(found.report).replace("\n", " ")
    assert not jaxelm.merge(problem, [found, found]).converged


@pytest.mark.slow
def test_the_ways_out_of_a_well_without_bounds():
    """Each double well is crossed at its own height. The last is too high."""
    heights = np.array([1.0, 1.5, 2.0, 4.0])
    problem = Problem(lambda x: heights @ (x**2 - 1) ** 2, spaces.Real(4))
    found = explore(problem, around=np.ones(4), max_energy=3)
    assert len(found) == 8
    assert np.all(found.minima[:, 3] > 0)
    np.testing.assert_allclose(
        np.sort(found.transitions.energies), heights[:3].repeat(4), atol=1e-8
    )
    assert "3 ways out" in found.report.notes[0]


def test_a_vacancy_hops_twelve_ways_though_translations_were_not_declared(tmp_path):
    problem, x = hops.crystal(2)
    ceiling = jaxelm.evaluate(problem, [x])[0] + 8
    options = {"around": x, "max_energy": ceiling, "checkpoint": tmp_path / "run"}
    explore(problem, max_steps=64, **options)
    found = explore(
        problem, callback=lambda now: "stopped finding" in now.report.notes[0], **options
    )
    start = np.argmin(np.abs(found.minima - x).max(axis=(1, 2)))
    assert found.report.notes[0].startswith(f"Not converged: 12 ways out of minimum {start} ")
    moves = found.minima - found.minima[start]
    moves = np.linalg.norm(moves - 3.12 * np.round(moves / 3.12), axis=2)
    assert np.sum((np.sum(moves > 0.5, axis=1) == 1) & (moves.max(axis=1) < 1.2)) >= 12
    with pytest.raises(ValueError, match="was made with around="):
        explore(problem, **options | {"around": x + 0.1})


@pytest.mark.slow
def test_an_export_of_a_cluster_has_its_coordinates(tmp_path):
    problem = models.lennard_jones(6)
    octahedron = 0.79 * np.vstack([np.eye(3), -np.eye(3)]) + 10
    found = explore(problem, around=octahedron, max_energy=-12)
    np.testing.assert_allclose(found.energies, [-12.712062, -12.302928], atol=1e-6)
    formats.write_pathsample(found, tmp_path)
    for name in ("min", "ts"):
        points = np.fromfile(tmp_path / f"points.{name}").reshape(-1, 6, 3)
        energies = np.loadtxt(tmp_path / f"{name}.data", ndmin=2)[:, 0]
        np.testing.assert_allclose(jaxelm.evaluate(problem, points), energies)


def test_what_cannot_be_mapped_around_is_refused():
    with pytest.raises(ValueError, match="not a height above"):
        explore(models.camel(), around=[1.6, 0.6], max_energy=1)
    with pytest.raises(ValueError, match="around must be one point"):
        explore(models.camel(), around=[[1.6, 0.6]])
    with pytest.raises(ValueError, match="needs a continuous space"):
        explore(Problem(jnp.sum, spaces.Bits(3)), around=[0, 0, 0])


def test_the_steepest_descent_path():
    problem, found = models.muller_brown(), cases.mapped("muller_brown")
    line, saddle = jaxelm.path(problem, found, 0, 2, steepest=True), found.saddle(0, 2)
    axis = jaxelm.normal_modes(problem, [saddle]).axes[0, 0]
    with jax.enable_x64(True):
        slope = jax.jit(jax.grad(problem.energy))
        flows = [
            integrate.solve_ivp(
                lambda _, x: -slope(x), (0, 0.05), saddle + push * axis, max_step=2e-5, rtol=1e-8
            ).y.T
            for push in (1e-4, -1e-4)
        ]
    true = np.concatenate([np.linspace(f[:-1], f[1:], 20).reshape(-1, 2) for f in flows])
    assert spatial.KDTree(true).query(line)[0].max() < 5e-4
    np.testing.assert_allclose(line[[0, -1]], found.minima[[0, 2]], atol=1e-6)
