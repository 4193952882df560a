import json
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure

import jaxelm
from jaxelm import formats, plot
from jaxelm.landscape import _elimination
from reference.rates import by_exact_arithmetic


def tables(seed, count, extra=2):
    """A connected network with loops and repeated pairs, and minima in ascending order."""
    rng = np.random.default_rng(seed)

    def rows(energies):
        size = len(energies)
        return np.column_stack([energies, rng.normal(size=size), rng.choice([1, 2, 12], size)])

    energies = np.sort(rng.uniform(0, 10, count))
    tree = np.column_stack([np.arange(1, count), rng.integers(np.arange(1, count))])
    ends = np.vstack([tree, rng.integers(count, size=(extra * count, 2))])
    heights = energies[ends].max(axis=1) + rng.exponential(3, len(ends))
    return rows(energies), np.hstack([rows(heights), ends])


def database(folder, minima, states):
    np.savetxt(folder / "min.data", minima, "%.17g %.17g %d 1 2 3")
    np.savetxt(folder / "ts.data", states + np.array([0, 0, 0, 1, 1]), "%.17g %.17g %d %d %d 4 5 6")
    return formats.read_pathsample(folder)


@pytest.mark.parametrize(("few", "most_dense"), [(200, 4000), (2, 4000), (200, 0)])
@settings(max_examples=15)
@given(seed=st.integers(0, 9999), count=st.integers(3, 24), cold=st.sampled_from([3, 0.5, 0.06]))
def test_each_solver_equals_exact_arithmetic(few, most_dense, tmp_path_factory, seed, count, cold):
    minima, states = tables(seed, count)
    order = np.random.default_rng(seed).permutation(count).tolist()
    source, target = order[: 1 + count // 5], order[-1 - count // 8 :]
    time, chances = by_exact_arithmetic(minima, states, cold, source, target)
    chain = jaxelm.kinetics(database(tmp_path_factory.mktemp("db"), minima, states), cold)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_elimination, "_FEW", few)
        patch.setattr(_elimination, "_MOST_DENSE", most_dense)
        patch.setattr(_elimination, "_CROWDED", 1)
        assert chain.first_passage(source, target) == pytest.approx(time, rel=1e-9)
        np.testing.assert_allclose(chain.committor(source, target), chances, atol=1e-10)


@pytest.mark.parametrize("temperature", [2, 0.3, 0.08])
def test_the_iteration_equals_elimination_on_a_larger_network(temperature, tmp_path, monkeypatch):
    chain = jaxelm.kinetics(database(tmp_path, *tables(0, 1500, 3)), temperature)
    time, chances = chain.first_passage([0, 900], [7]), chain.committor([0], [7, 8])
    monkeypatch.setattr(_elimination, "_MOST_DENSE", 0)
    assert chain.first_passage([0, 900], [7]) == pytest.approx(time, rel=1e-9)
    np.testing.assert_allclose(chain.committor([0], [7, 8]), chances, atol=1e-10)


def test_rates_masses_and_free_energies_of_two_wells(tmp_path):
    minima = np.array([[0, 2, 2], [1, 0, 1]])
    states = np.array([[3, 1, 1, 0, 1], [4, 0, 2, 1, 0], [2, 0, 1, 1, 1]])
    landscape = database(tmp_path, minima, states).at_temperature(0.5)
    chain = jaxelm.kinetics(landscape, 0.5)
    forth = (2 * np.exp(0.5 - 6) + np.exp(1 - 8)) / (2 * np.pi)
    weights = np.array([np.exp(-1) / 2, np.exp(-2)])
    shares = weights / weights.sum()
    back = forth * shares[0] / shares[1]
    np.testing.assert_allclose(chain.rates.toarray(), [[0, forth], [back, 0]])
    np.testing.assert_allclose([chain.occupation, landscape.mass], [shares, shares])
    assert landscape.heat_capacity == pytest.approx(4 * shares.prod())
    assert "harmonic mass" in repr(landscape)
    assert not landscape.report.mass_converged

    ax = plot.tree(landscape, Figure().subplots(), temperature=0.5, circles="mass")
    leaves = ax.collections[2].get_offsets()[:, 1]
    np.testing.assert_allclose(leaves, -0.5 * np.log(weights))
    top = ax.collections[1].get_segments()[-1][0, 1]
    assert 0.5 / (2 * np.pi) * np.exp((leaves[0] - top) / 0.5) == pytest.approx(forth)
    assert "harmonic" in ax.get_legend().get_texts()[0].get_text()


def test_hidden_minima_still_carry_passages_and_barriers(tmp_path):
    whole = database(tmp_path, *tables(1, 40))
    time = jaxelm.kinetics(whole, 1).first_passage([0], [1])
    for k, part in enumerate((whole.lowest(5), whole.simplify(1.0))):
        assert len(part) < len(whole)
        other = int(np.argmax(part.energies == whole.energies[1]))
        assert jaxelm.kinetics(part, 1).first_passage([0], [other]) == pytest.approx(time)
        formats.write_pathsample(part, tmp_path / str(k))
        written = formats.read_pathsample(tmp_path / str(k))
        np.testing.assert_array_equal(written.barriers(), part.barriers())


def test_a_database_keeps_every_line_through_an_archive(tmp_path):
    minima, states = tables(2, 30)
    minima[:, 0] = np.random.default_rng(0).permutation(minima[:, 0]).round()
    database(tmp_path, minima, states).save(tmp_path / "map.npz")
    landscape = jaxelm.load(tmp_path / "map.npz")
    formats.write_pathsample(landscape, tmp_path / "again")
    for name in ("min.data", "ts.data"):
        ours, theirs = (np.loadtxt(folder / name) for folder in (tmp_path / "again", tmp_path))
        np.testing.assert_array_equal(ours, theirs)
    lines = landscape.minima["id"][landscape.transitions.ends]
    np.testing.assert_array_equal(lines, states[:, 3:] + 1)
    edges = formats.to_networkx(landscape, parallel=True).edges(data="log_product")
    assert sorted(value for *_, value in edges) == sorted(states[:, 1])


def test_what_cannot_be_answered_is_explained(tmp_path):
    minima = np.array([[0, 0, 1], [1, 0, 1], [2, 0, 1]])
    landscape = database(tmp_path, minima, np.array([[5, 0, 1, 0, 1]]))
    chain = jaxelm.kinetics(landscape, 1)
    with pytest.warns(UserWarning, match="lead from minimum 2"):
        assert chain.first_passage([1, 2], [0]) == np.inf
    with pytest.warns(UserWarning, match="1 minima have no known path"):
        np.testing.assert_array_equal(chain.committor([0], [1]), [0, 1, np.nan])
    for source, message in (([0, 1], "both"), ([], "must list"), ([0.5], "must list")):
        with pytest.raises(ValueError, match=message):
            chain.first_passage(source, [1])
    with pytest.raises(ValueError, match="floating point"):
        jaxelm.kinetics(landscape, 0.001).first_passage([0], [1])
    (tmp_path / "min.data").write_text("0 0.5\n1 1.5\n")
    (tmp_path / "ts.data").write_text("0 1 3.0\n")
    with pytest.raises(ValueError, match="read_pathsample"):
        jaxelm.kinetics(formats.read_topsearch(tmp_path), 1)


def test_the_command_goes_by_line_numbers(tmp_path):
    def run():
        command = [
            sys.executable,
            "-m",
            "jaxelm",
            "rates",
            tmp_path,
            "--temperature",
            "2",
            "--json",
        ]
        return subprocess.run(command, capture_output=True, text=True)

    minima, states = tables(3, 9)
    minima[:, 0] = -minima[:, 0]
    database(tmp_path, minima, states)
    (tmp_path / "min.A").write_text("2\n1 4\n")
    (tmp_path / "min.B").write_bytes(b"1\r\n9\r\n")
    true = by_exact_arithmetic(minima, states, 2, [0, 3], [8])[0]
    assert json.loads(run().stdout)["time"]["A to B"] == pytest.approx(true)
    (tmp_path / "min.B").write_text("9\n")
    assert "min.B must hold a count" in run().stderr
