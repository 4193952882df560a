"""Whole maps of surfaces whose truth is known."""

import numpy as np
import pytest
from scipy import special, stats

import jaxelm
from jaxelm import models, spaces
from reference import oracles
from reference.cases import case, errors, explore, mapped

NAMES = ["muller_brown", "camel", "rastrigin_4", "schwefel_2"]


def assert_exact(truth, landscape):
    wrong, error = errors(truth, landscape)
    assert wrong == 0
    assert np.abs(error).max() < 1e-6
    assert landscape.report.up_to == np.inf
    assert all(landscape.verified(0, i) for i in range(len(landscape)))


@pytest.mark.parametrize("name", NAMES)
def test_minima_barriers_mass_and_volume(name):
    truth, landscape = case(name).truth, mapped(name)
    assert_exact(truth, landscape)
    assert landscape.report.steps < 1_900_000, "an easy problem should stop by itself"
    order = oracles.match(truth, landscape.minima)
    assert np.abs(landscape.mass - truth.mass[order]).sum() / 2 < 0.02
    assert np.abs(landscape.volume - truth.volume[order]).sum() / 2 < 0.05


@pytest.mark.slow
@pytest.mark.parametrize("name", ["schwefel_3", "rotated_8"])
def test_hundreds_of_minima(name):
    assert_exact(case(name).truth, mapped(name))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["muller_brown", "schwefel_2"])
def test_scale_offset_and_units_do_not_matter(name):
    problem, truth, _ = case(name)
    low, high = problem.space._origin, problem.space._high

    def energy(x, data):
        return data["scale"] * problem.energy(x / data["units"]) + data["offset"]

    for scale, offset, unit in [
        (1e6, 0.0, 1.0),
        (1e-6, 0.0, 1.0),
        (1.0, 1e6, 1.0),
        (1.0, 0.0, 1e3),
    ]:
        units = np.array([unit, 1])
        data = {"scale": scale, "offset": offset, "units": units}
        found = explore(
            jaxelm.Problem(energy, spaces.Box(low * units, high * units), data), max_steps=100_000
        )
        order = oracles.match(truth, found.minima / units)
        assert sorted(order) == list(range(len(truth.points)))
        barriers = (found.barriers() - offset) / scale
        np.testing.assert_allclose(barriers, truth.barriers[np.ix_(order, order)], atol=1e-4)


@pytest.mark.slow
def test_two_means_against_a_grid():
    problem, grid = models.two_means(), np.linspace(0, 5, 401)
    data = problem.data
    parts = [
        weight * stats.norm.pdf(data["observations"], np.asarray(mean)[..., None], data["sigma"])
        for weight, mean in zip(
            data["weights"], [grid[:, None], grid, *data["fixed_means"]], strict=True
        )
    ]
    values = -np.log(sum(parts)).sum(axis=-1)
    cells = sorted(oracles.grid_minima(values), key=lambda cell: values[*cell])
    landscape = explore(problem)
    np.testing.assert_allclose(landscape.minima, grid[np.array(cells)], atol=0.02)
    for i, cell in enumerate(cells[1:], 1):
        assert landscape.barrier(0, i) == pytest.approx(
            oracles.grid_barrier(values, cells[0], cell), abs=0.02
        )


@pytest.mark.slow(ci=True)
def test_mass_at_other_temperatures_and_the_density_of_states():
    landscape = mapped("rastrigin_4")
    truth = oracles.separable([lambda x: x**2 + 2 * (1 - np.cos(np.pi * x))] * 4, -3, 3, 2.5)
    longer = explore(case("rastrigin_4").problem, weigh=True, max_steps=60_000, stop_early=False)
    for warm in (landscape.at_temperature(2.5), longer.at_temperature(2.5)):
        off = warm.mass - truth.mass[oracles.match(truth, warm.minima)]
        assert warm.report.mass_converged
        assert np.sqrt(np.mean((off / warm.mass_error) ** 2)) < 1.3
    assert warm.mass_error.sum() < 0.08
    x = np.random.default_rng(0).uniform(-3, 3, (2_000_000, 4))
    edges, logs = landscape.density_of_states([0, 4, 8, 14, 20, 30, 60])
    counted = np.histogram(np.sum(x**2 + 2 * (1 - np.cos(np.pi * x)), axis=1), edges, density=True)[
        0
    ]
    np.testing.assert_allclose(logs, np.log(counted), atol=0.15)
    assert special.logsumexp(logs + np.log(np.diff(edges))) == pytest.approx(0)


@pytest.mark.slow
def test_errors_are_calibrated():
    problem, truth, temperature = case("muller_brown")
    # Few chains, so that each has time to forget its start.
    options = {"temperature": temperature, "max_steps": 30_000, "chains": 64}
    runs = [explore(problem, seed=seed, **options) for seed in range(20)]
    for name in ("mass", "volume"):
        scores = [
            (getattr(r, name) - getattr(truth, name)) / getattr(r, f"{name}_error") for r in runs
        ]
        assert 0.6 < np.sqrt(np.mean(np.square(scores))) < 1.5


@pytest.mark.parametrize("steps", [1, 1000, 6000, 12_000, 30_000])
@pytest.mark.slow(ci=True)
def test_a_starved_run_never_vouches_for_a_wrong_map(steps):
    problem, truth, _ = case("schwefel_2")
    for seed in range(3):
        landscape = explore(problem, seed=seed, max_steps=steps)
        assert landscape.report.steps <= steps
        assert errors(truth, landscape)[1].min() > -1e-6, "no barrier may ever be too low"
        if landscape.converged:
            wrong, error = errors(truth, landscape, landscape.report.up_to)
            assert wrong == 0
            assert error.max() < 1e-6
        else:
            assert "a larger budget" in str(landscape.report)


@pytest.mark.slow(ci=True)
def test_max_minima_pools_the_rest():
    problem, truth, _ = case("rastrigin_4")
    landscape = explore(problem, max_minima=9, max_steps=150_000)
    assert len(landscape) == 9
    assert landscape.converged
    wrong, error = errors(truth, landscape, landscape.report.up_to)
    assert (wrong, np.abs(error).max() < 1e-6) == (0, True)
    assert landscape.pool_volume == pytest.approx(truth.volume[truth.energies > 4].sum(), abs=0.02)


@pytest.mark.slow
def test_max_energy_limits_minima_and_volume():
    problem = case("muller_brown").problem
    landscape = explore(problem, max_energy=-90)
    x = np.random.default_rng(0).uniform([-1.5, -0.5], [1.2, 2], (400_000, 2))
    below = x[jaxelm.evaluate(problem, x) < -90]
    assert len(landscape) == 2
    assert landscape.barrier(0, 1) == pytest.approx(-40.664844, abs=1e-5)
    assert landscape.volume[0] == pytest.approx(np.mean(below[:, 1] > 0.8), abs=0.03)
    with pytest.raises(ValueError, match="Raise max_energy"):
        explore(problem, max_energy=-200)
