import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxelm.landscape._census import Census
from jaxelm.landscape._compare import map_distance
from tests.graphs import from_graph, random_graph

seeds, sizes = st.integers(0, 10**6), st.integers(1, 25)


@given(seeds, sizes)
def test_barriers_are_minimax_paths(seed, count):
    landscape, truth = random_graph(seed, count)
    np.testing.assert_array_equal(landscape.barriers(), truth)
    i, j = np.random.default_rng(seed).integers(count, size=(2, 10))
    assert [landscape.barrier(a, b) for a, b in zip(i, j, strict=True)] == truth[i, j].tolist()
    np.testing.assert_array_equal(landscape._view.tree.between(i, j)[i != j], truth[i, j][i != j])


@given(seeds, sizes, sizes)
def test_lowest_keeps_paths_through_dropped_minima(seed, count, k):
    landscape, truth = random_graph(seed, count)
    low = landscape.lowest(k)
    np.testing.assert_array_equal(low.barriers(), truth[:k, :k])
    np.testing.assert_allclose(low.mass, landscape.mass[:k])
    assert low.mass.sum() + low.pool_mass == pytest.approx(1)


@given(seeds, sizes, st.sampled_from([0, 1.5, 2, 3.5, np.inf]))
def test_simplify_keeps_deep_minima_and_all_mass(seed, count, depth):
    landscape, truth = random_graph(seed, count)
    deep = [i for i in range(count) if truth[i, :i].min(initial=np.inf) - truth[i, i] >= depth]
    simple = landscape.simplify(depth)
    assert simple.minima[:, 0].tolist() == deep
    np.testing.assert_array_equal(simple.barriers(), truth[np.ix_(deep, deep)])
    assert simple.mass.sum() == pytest.approx(1)
    assert (simple.volume >= landscape.volume[deep] - 1e-12).all()


def test_a_shallow_basin_goes_to_its_neighbour_and_not_to_the_global_minimum():
    landscape = from_graph([0, 1, 4.9], [(0, 1), (1, 2)], [4, 5])
    np.testing.assert_allclose(landscape.simplify(1).volume, [1 / 3, 2 / 3])


def test_arrays_are_read_only():
    landscape = random_graph(0, 5)[0]
    for name in ("energies", "minima", "mass", "mass_error", "volume", "volume_error"):
        with pytest.raises(ValueError, match="read-only"):
            getattr(landscape, name)[0] = 1
        with pytest.raises(AttributeError):
            setattr(landscape, name, None)


def test_summary_marks_bounds_and_missing_paths():
    landscape = from_graph([0, 1, 2, 3], [(0, 1), (1, 2)], [4, 5], [True, False])
    assert landscape.verified(0, 1)
    assert not landscape.verified(0, 2)
    assert "<= 5.0000" in repr(landscape)
    assert "no path" in repr(landscape)
    assert "&lt;= 5.0000" in landscape._repr_html_()


def test_bad_questions_get_clear_errors():
    landscape = random_graph(0, 3)[0]
    with pytest.raises(IndexError, match="0 to 2"):
        landscape.barrier(0, 3)
    with pytest.raises(ValueError, match="at least 1"):
        landscape.lowest(0)
    with pytest.raises(ValueError, match="min_depth"):
        landscape.simplify(np.nan)
    with pytest.raises(ValueError, match="positive"):
        landscape.at_temperature(0)


def test_errors_of_a_plain_count_are_binomial():
    rng, draws = np.random.default_rng(0), 64000
    node = (rng.random(draws) < 0.3).astype(int)
    census = Census(np.arange(draws) % 200, node, np.zeros(draws), np.zeros(draws))
    estimate = census.compact(np.zeros(draws, int)).mass(2, 1.0)
    assert estimate.share[1] == pytest.approx(node.mean())
    assert estimate.error[1] == pytest.approx(np.sqrt(0.21 / draws), rel=0.15)


def test_map_distance_by_hand():
    small, large = np.array([[0, 3], [3, 1.0]]), np.array([[0, 4, 4], [4, 1, 2], [4, 2, 1.5]])
    gaps = np.array([[0.1, 1, 1], [0.2, 0.3, 1]])
    expected = (0.1 + 0.3) / 2 + (2 * 1 / 4) / 2**2 + 1 / 2
    assert map_distance(gaps, small, large) == pytest.approx(expected)
    assert map_distance(gaps.T, large, small) == pytest.approx(expected)
