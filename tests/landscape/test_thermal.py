"""Figures from tempered samples, on exact samples of two wells."""

import numpy as np
import pytest
from scipy import stats

import jaxelm
from jaxelm import formats, plot
from jaxelm.landscape import Landscape
from jaxelm.landscape.internal import Census, Thermal, judged, view
from tests.graphs import from_graph

GROUPS, DIM = 32, 6
ENERGIES = np.array([0.0, 1.0, 30.0])


def harmonic(seed, count=6400, tilt=0.0):
    """Wells whose volumes below a rise r are r^3 / 6; drawn at temperature 1.5.

    So Z is the sum of T^3 exp(-E / T). The odd groups' second well is too heavy by `tilt`.
    """
    rng = np.random.default_rng(seed)
    node = (rng.random(count) < 0.4).astype(np.int32)
    rise = rng.gamma(DIM / 2, 1.5, count)
    group = np.arange(count, dtype=np.int32) % GROUPS
    logs = rise / 1.5 + 3 * np.log(1.5) - np.log(count * np.where(node, 0.4, 0.6))
    cells = Census(group, node, ENERGIES[node] + rise, logs + tilt * node * (group % 2))
    return Thermal(cells, np.full(GROUPS, 1 / GROUPS), 0.5, 2.0, 20.0, mixed=True)


def weighed(thermal):
    record = view(from_graph(ENERGIES, [[0, 1], [1, 2]], [5, 31])).record
    return Landscape(judged(record._replace(thermal=thermal)))


def truth(temperature):
    second = 1 / (1 + np.exp(1 / temperature))
    log_z = 3 * np.log(temperature) - np.log1p(-second)
    return log_z, 3 * temperature + second, 3 + second * (1 - second) / temperature**2, second


@pytest.mark.parametrize("temperature", [0.7, 1.0, 1.6])
def test_errors_have_the_size_of_the_deviations(temperature):
    rows = []
    for seed in range(150):
        found = weighed(harmonic(seed, 3200)).at_temperature(temperature)
        values = found.log_z, found.mean_energy, found.heat_capacity, found.mass[1]
        errors = found.log_z_error, found.mean_energy_error, found.heat_capacity_error
        rows.append(np.subtract(values, truth(temperature)) / [*errors, found.mass_error[1]])
    np.testing.assert_allclose(np.std(rows, axis=0), 1, atol=0.25)
    np.testing.assert_allclose(np.mean(rows, axis=0), 0, atol=0.3)


def test_a_basin_that_no_sample_met_has_a_bound():
    found = weighed(harmonic(0))
    assert found.mass[2] == 0
    assert stats.binom.pmf(0, 6400, 2 * found.mass_error[2]) < 0.05 < 1 - 100 * found.mass_error[2]


def test_the_verdict_needs_agreement_mixing_and_samples():
    assert weighed(harmonic(0)).report.mass_converged
    for thermal in (harmonic(0, tilt=0.3), harmonic(0)._replace(mixed=False), harmonic(0, 128)):
        found = weighed(thermal)
        assert not found.report.mass_converged
        assert "unsettled mass" in str(found)
        assert "Masses are unsettled" in plot.interactive(found).html
        legend = plot.tree(found, circles="mass").get_legend()
        assert "unsettled" in legend.get_texts()[-1].get_text()


def test_temperatures_beyond_the_samples_are_refused():
    hot = weighed(harmonic(0)).at_temperature(3)
    assert not hot.report.mass_converged
    assert np.isfinite(hot.mass).all()
    assert '"log_z": null' in formats.to_json(hot)
    for name in ("log_z", "mean_energy_error", "heat_capacity"):
        with pytest.raises(ValueError, match=r"from 0\.5 to 2\. Explore with temperature=3"):
            getattr(hot, name)
    assert hot.at_temperature(1).report == weighed(harmonic(0)).report


def test_hiding_basins_leaves_the_others_alone():
    found = weighed(harmonic(0))
    for name in ("mass", "mass_error", "volume", "volume_error"):
        whole = getattr(found, name)
        np.testing.assert_allclose(getattr(found.lowest(2), name), whole[:2], 1e-12)
        np.testing.assert_allclose(getattr(found.simplify(2), name)[0], whole[0], 1e-12)
    assert found.lowest(1).log_z == found.log_z


def test_pooled_runs_have_smaller_errors_unless_they_disagree():
    runs = [harmonic(seed) for seed in range(4)]
    pooled, one = weighed(Thermal.pooled(runs, 1.0)), weighed(runs[0])
    assert pooled.report.mass_converged
    assert pooled.log_z_error == pytest.approx(one.log_z_error / 2, rel=0.35)
    assert abs(pooled.log_z - truth(1)[0]) < 3 * pooled.log_z_error
    off = runs[1]._replace(cells=runs[1].cells._replace(log_volume=runs[1].cells.log_volume + 0.2))
    assert not weighed(Thermal.pooled([runs[0], off], 1.0)).report.mass_converged


def test_the_samples_are_saved(tmp_path):
    before = weighed(harmonic(0))
    before.save(tmp_path / "map.npz")
    after = jaxelm.load(tmp_path / "map.npz")
    assert after.report.mass_converged
    assert after.temperature_range == (0.5, 2)
    assert after.at_temperature(2).heat_capacity == before.at_temperature(2).heat_capacity


def test_the_plot_against_temperature_shows_the_figures():
    heat, mass = plot.thermodynamics(weighed(harmonic(0)), basins=2)
    temperatures, values = heat.lines[0].get_data()
    assert (temperatures[0], temperatures[-1]) == (0.5, 2)
    np.testing.assert_allclose(values, truth(temperatures)[2], rtol=0.2)
    np.testing.assert_allclose(mass.lines[2].get_ydata(), truth(temperatures)[3], atol=0.03)
    with pytest.raises(ValueError, match="not weighed"):
        plot.thermodynamics(from_graph([0], [], []))


def test_states_that_the_samples_missed_are_counted_and_nothing_is_settled():
    zeros = np.zeros(4, np.int32)
    cells = Census(np.arange(4, dtype=np.int32), zeros + 2, zeros + 50.0, np.zeros(4))
    thermal = Thermal(cells, np.full(4, 0.25), 0.5, np.inf, 10.0, mixed=True)
    held = thermal.holding(np.arange(3), np.array([0.0, 1.0, 50.0]), 1.0)
    assert held.totals(1.0).log_z.value == pytest.approx(np.log(1 + np.exp(-1)))
    assert held.mass(np.arange(3), 1.0).share[1] == pytest.approx(1 / (1 + np.e))
    assert not held.mixed
    assert thermal.holding(np.array([2]), np.array([50.0]), 1.0) is thermal


def test_log_z_at_infinite_temperature_is_the_size_of_a_bounded_space():
    record = view(weighed(harmonic(0))).record._replace(descent={"window": 1e-9})
    assert Landscape(record).at_temperature(np.inf).log_z == record.thermal.log_size
    unbounded = record._replace(descent={"region": [[-1], [1]]})
    assert Landscape(unbounded).at_temperature(np.inf).log_z == np.inf
