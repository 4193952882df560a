"""Spaces without bounds, against known maps and integrals."""

import functools

import jax.numpy as jnp
import numpy as np
import pytest
from jax.nn import logsumexp
from scipy import special

import jaxelm
from jaxelm import Problem, formats, plot, spaces
from jaxelm.engine import observe
from jaxelm.engine.run import regions, run
from jaxelm.engine.runtime.precision import in_64_bits
from jaxelm.engine.runtime.program import Program
from reference import cases

slow = pytest.mark.slow


@functools.cache
def unbounded(name, scale):
    problem = cases.case(name).problem
    return Problem(problem.energy, spaces.Real(problem.space.shape, scale=scale), problem.data)


@functools.cache
def camel():
    return cases.explore(unbounded("camel", 0.01))


@pytest.mark.parametrize("scale", [0.01, 1, 100])
@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=slow(ci=name == "camel"))
        for name in ("camel", "muller_brown", "rastrigin_4")
    ],
)
def test_the_scale_does_not_matter(name, scale):
    found = cases.explore(unbounded(name, scale))
    assert found.report.up_to == np.inf
    assert cases.is_right(cases.case(name).truth, found)
    assert np.isnan(found.volume).all()


@pytest.mark.slow(ci=True)
def test_a_stored_map_answers_for_points_far_outside_its_region(tmp_path):
    camel().save(tmp_path / "map.npz")
    found, problem = jaxelm.load(tmp_path / "map.npz"), unbounded("camel", 0.01)
    far = np.array([[500.0, 0.0], [-500.0, 0.0]])
    np.testing.assert_allclose(
        found.minima[jaxelm.locate(problem, found, far)], jaxelm.descend(problem, far), atol=1e-6
    )
    assert np.isnan(found.volume).all()
    assert "volume" not in str(found)
    assert jaxelm.evaluate(problem, jaxelm.path(problem, found, 0, 5)).max() < 2.2294
    assert plot.surface(problem, found).get_xlim()[1] > 1.8
    assert found.plot().lines or found.plot().collections
    assert formats.to_frame(found)["volume"].isna().all()


@pytest.mark.slow(ci=True)
def test_a_region_that_is_too_small_is_widened(monkeypatch, tmp_path):
    def cramped(program, *_):
        program.move_to(program.geometry.within(np.array([[-1.5, -1], [1.5, 1]])))
        return regions.Region(program.geometry.corners(), np.inf, np.inf, False)

    monkeypatch.setattr(regions, "fit", cramped)
    for _ in range(2):  # The second call reads the checkpoint.
        found = cases.explore(unbounded("camel", 0.01), checkpoint=tmp_path / "run")
        np.testing.assert_allclose(found.energies, camel().energies, atol=1e-8)
        assert found.report.up_to == np.inf


@pytest.mark.parametrize("height", [40, 0])
def test_a_wider_region_keeps_settled_masses_unless_it_reveals_more(height, monkeypatch):
    def cramped(program, *_):
        program.move_to(program.geometry.within(np.array([[-5.0, -5], [55, 5]])))
        return regions.Region(program.geometry.corners(), np.inf, np.inf, False)

    def energy(x):
        return -jnp.logaddexp(-(x @ x) / 2, -height - ((x[0] - 70) ** 2 + x[1] ** 2) / 2)

    maps, original = [], run.Run._wider_region

    def once_settled(self):
        return original(self) if any(m.report.mass_converged for m in maps) else None

    def watch(status):
        maps.append(status.landscape())
        return len(maps) > 1 and maps[-1].report.steps < maps[-2].report.steps

    monkeypatch.setattr(regions, "fit", cramped)
    monkeypatch.setattr(run.Run, "_wider_region", once_settled)
    found = observe(Problem(energy, spaces.Real(2)), watch, stop_early=False, max_steps=10**6)[0]
    assert found.energies[1] == pytest.approx(height, abs=1e-6)
    assert found.report.mass_converged == (height == 40)
    if found.report.mass_converged:
        assert found.log_z == pytest.approx(np.log(2 * np.pi), abs=0.03)


def test_an_energy_that_falls_without_limit_is_refused():
    with pytest.raises(ValueError, match=r"falls without limit.*x\[0\] = -"):
        cases.explore(Problem(lambda x: x[0] ** 3 - x[0] + x[1] ** 2, spaces.Real(2)))


@pytest.mark.parametrize(
    "energy",
    [
        lambda x: (x[0] + x[1]) ** 2,
        pytest.param(lambda x: -jnp.exp(-x @ x), marks=slow),
        pytest.param(lambda x: jnp.log1p(x @ x), marks=slow),
    ],
    ids=["valley", "dimple", "slow growth"],
)
def test_infinite_mass_is_named(energy):
    with pytest.warns(UserWarning, match="total mass is infinite"):
        found = cases.explore(Problem(energy, spaces.Real(2)), max_steps=5000)
    assert found.log_z == np.inf
    assert np.isnan(found.mass).all()
    assert not found.report.mass_converged


@slow
def test_z_with_a_long_tail_a_floor_and_a_far_centre():
    def energy(p):
        gamma = p["rates"].sum() - 2 * jnp.log(p["rates"][0])
        return gamma + (p["far"] - 500) ** 2 / 2 + jnp.log1p(p["tail"] ** 2)

    space = {"rates": spaces.Positive(2), "far": spaces.Real(()), "tail": spaces.Real(())}
    found = cases.explore(Problem(energy, spaces.Product(space)), max_steps=400_000, weigh=True)
    assert found.report.mass_converged
    assert abs(found.log_z - np.log(2 * np.sqrt(2 * np.pi) * np.pi)) < 4 * found.log_z_error
    np.testing.assert_allclose(found.minimum(0)["rates"], [2, 0], atol=1e-6)
    assert found.at_temperature(2).log_z == np.inf


@slow
def test_z_under_a_continuous_symmetry():
    def turned(x, reference):
        return reference * jnp.linalg.norm(x) / jnp.linalg.norm(reference)

    problem = Problem(
        lambda x: (x @ x - 4) ** 2,
        spaces.Real(2, scale=0.2),
        symmetry=turned,
        zero_modes=lambda x: jnp.array([[-x[1], x[0]]]),
    )
    found = cases.explore(problem, max_steps=400_000, weigh=True)
    true = np.log(np.pi**1.5 * (1 + special.erf(4)) / 2)
    assert found.report.mass_converged
    assert abs(found.log_z - true) < 4 * found.log_z_error


@slow
def test_max_energy_gives_volumes():
    def energy(x):
        wells = jnp.array([(x[0] - 30) ** 2, 4 * (x[0] + 30) ** 2]) + x[1] ** 2
        return -logsumexp(-wells)

    found = cases.explore(Problem(energy, spaces.Real(2, scale=0.1)), max_energy=100)
    wide = int(np.argmax(found.minima[:, 0]))
    assert abs(found.volume[wide] - 2 / 3) < 4 * found.volume_error[wide] < 0.1


@pytest.mark.parametrize("far", [9e15, -4e30])
def test_the_region_grows_as_far_as_the_energy_falls(far):
    found = cases.explore(
        jaxelm.Problem(lambda x: (5 * (x[0] / far - 1)) ** 2 + 3, spaces.Real(1)), max_steps=2000
    )
    np.testing.assert_allclose(found.minima, [[far]], rtol=1e-6)


@pytest.mark.slow(ci=True)
def test_a_region_that_has_grown_is_still_searched_where_it_began():
    def energy(x):
        narrow = -jnp.sum((x + 2) ** 2) / 0.18 - 10 * np.log(0.3)
        return -jnp.logaddexp(-jnp.sum((x - 2) ** 2) / 2, narrow)

    found = cases.explore(jaxelm.Problem(energy, spaces.Real(10)), seed=1, weigh=True)
    np.testing.assert_allclose(found.mass, 0.5, atol=0.02)
    assert found.log_z == pytest.approx(np.log(2) + 5 * np.log(2 * np.pi), abs=0.04)


def test_rounding_along_an_endless_valley_does_not_lead_the_region_out():
    problem = Problem(lambda x: (x[0] - x[1]) ** 2, spaces.Real(2, center=[3, 3]))
    with in_64_bits():
        assert np.abs(regions.fit(Program(problem)).corners).max() < 1e4
