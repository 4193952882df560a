"""The minima, their identity, the edges and the candidates."""

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxelm import models
from jaxelm.engine.database import Database, identity
from jaxelm.engine.database.graph import Graph
from jaxelm.engine.database.paths import Paths
from jaxelm.engine.local.descents import Ends
from jaxelm.engine.session import Session
from jaxelm.kernels.descent import BLOCKED, CONVERGED, RUNNING
from jaxelm.landscape.internal import POOL
from reference import oracles

TRUTH = oracles.rastrigin(2)


@pytest.fixture(scope="module")
def local():
    with jax.enable_x64(True):
        yield Session(models.rastrigin(2)).local()


def ends_at(points, energies, status=CONVERGED):
    return Ends(np.array(points, float), np.array(energies, float), np.full(len(points), status))


def test_each_minimum_is_admitted_once_and_its_ends_get_its_node(local):
    minima, rng = Database(local).minima, np.random.default_rng(0)
    for _ in range(2):
        which = rng.integers(9, size=500)
        nodes = minima.label(TRUTH.points[which] + rng.uniform(-0.3, 0.3, (500, 2)))
        np.testing.assert_allclose(minima.nodes.x[nodes], TRUTH.points[which], atol=1e-6)
        np.testing.assert_allclose(
            minima.nodes.energy[minima.ranked], np.sort(TRUTH.energies), atol=1e-9
        )
        assert len(minima.nodes.x) == 9


def test_recognising_admits_nothing(local):
    minima = Database(local).minima
    ends = ends_at(TRUTH.points, TRUTH.energies)
    minima.identify(ends_at(TRUTH.points[:1], TRUTH.energies[:1]))
    assert minima.recognise(ends).tolist() == [0] + [POOL] * 8


def test_a_full_minima_turns_higher_minima_away(local):
    minima = Database(local, capacity=5).minima
    order = np.argsort(TRUTH.energies)
    minima.identify(ends_at(TRUTH.points[order[:5]], TRUTH.energies[order[:5]]))
    assert (minima.label(TRUTH.points[order[5:]]) == POOL).all()
    assert (len(minima.nodes.x), minima.lost) == (5, 0)


def test_a_maximum_is_no_minimum_and_a_blocked_descent_is_counted_as_lost(local):
    minima = Database(local).minima
    top = np.full((1, 2), TRUTH.points.max() / 2)
    minima.identify(ends_at(top, local.program.evaluate(top)))
    assert np.isclose(minima.nodes.energy[:, None], TRUTH.energies).any(axis=1).all()
    assert minima.identify(ends_at([[0.5, 0.5]], [4.5], BLOCKED), np.array([7])) == [POOL]
    assert minima.identify(ends_at([[0.5, 0.5]], [1.0], RUNNING)) == [POOL]
    assert (minima.lost, minima.blocked, minima.lowest_lost) == (7, 7, 4.5)


_EDGE = st.tuples(st.integers(0, 8), st.integers(0, 8), st.integers(10, 30))


@given(st.lists(st.lists(_EDGE, min_size=1, max_size=6), min_size=1, max_size=6))
def test_barriers_are_minimax_and_the_table_is_only_appended_to(local, batches):
    database = Database(local)
    database.minima.identify(ends_at(TRUTH.points, TRUTH.energies))
    weights = np.where(np.eye(9), -np.inf, np.inf)
    for batch in map(np.array, batches):
        before = database.edges.table.heights
        routes = np.ones((len(batch), 3, 2)) * batch[:, 2, None, None]
        database.edges.add(Paths.of(batch[:, :2], batch[:, 2] * 1.0, True, routes))
        for a, b, height in batch:
            weights[a, b] = weights[b, a] = min(weights[a, b], height)
        np.testing.assert_array_equal(database.edges.table.heights[: len(before)], before)
    pairs = np.indices((9, 9)).reshape(2, -1).T
    np.testing.assert_array_equal(database.edges.barriers(pairs), oracles.minimax(weights).ravel())
    network = database.edges.network()
    np.testing.assert_array_equal(network.waypoints[::3, 0], network.heights)


def test_a_bound_displaces_a_saddle_only_if_it_is_clearly_lower(local):
    database = Database(local)
    database.minima.identify(ends_at(TRUTH.points, TRUTH.energies))
    for height, verified, kept in (
        (9, True, True),
        (9 - local.window / 2, False, True),
        (8, False, False),
    ):
        database.edges.add(
            Paths.of(np.array([[0, 1]]), np.array([height * 1.0]), verified, np.zeros((1, 3, 2)))
        )
        assert database.edges.network().verified.tolist() == [kept]


@given(st.integers(0, 10**6), st.integers(1, 9), st.integers(0, 40))
def test_a_match_is_the_nearest_within_a_radius_and_a_window(local, seed, width, count):
    rng = np.random.default_rng(seed)
    known, new = (
        identity.Marks(rng.random((n, width)), 3 * local.window * rng.random(n), rng.random(n))
        for n in (count, 30)
    )
    gaps = np.linalg.norm(new.features[:, None] - known.features, axis=-1)
    gaps[(gaps > known.radius) | (abs(new.energy[:, None] - known.energy) > local.window)] = 9
    true = np.argmin(np.column_stack([np.full(30, 8), gaps]), axis=1) - 1
    np.testing.assert_array_equal(identity.match(local.rule, known, new), true)


def test_a_candidate_hands_its_sightings_to_its_minimum(local):
    database = Database(local)
    candidates, rows = database.candidates, np.array([4, 0, 4, 4])
    points = candidates.add(TRUTH.points[rows], TRUTH.energies[rows], np.array([1, 2, 4, 4]))
    assert len(candidates.waiting(np.inf)) == 2
    candidates.verify(points[:1])
    candidates.add(TRUTH.points[4:5], TRUTH.energies[4:5], 8)
    assert database.minima.witnesses(database.listed()).tolist() == [3]
    assert candidates.waiting(np.inf).tolist() == [points[1]]


@given(st.integers(0, 10**6), st.integers(2, 25))
def test_sides_and_ways_out_are_those_of_a_plain_search(seed, count):
    rng = np.random.default_rng(seed)
    ends = rng.integers(count, size=(rng.integers(3 * count), 2))
    heights, rough = 1 + rng.random(len(ends)), len(ends) // 2
    graph = Graph(np.arange(count) / count, ends, heights, 0 * heights)

    def barriers(edges):
        weights = np.where(np.eye(count), 0, np.inf)
        for columns in (ends[edges], ends[edges, ::-1]):
            np.minimum.at(weights, tuple(columns.T), heights[edges])
        return oracles.minimax(weights)

    true = barriers(np.arange(len(ends)))
    for vertex in range(1, count):
        barrier = true[vertex, :vertex].min()
        assert graph.barriers[vertex] == barrier
        np.testing.assert_array_equal(graph.bottoms(vertex), np.argmax(true < barrier, axis=1))
        used = np.array([*graph.way_out(vertex, 0, rough), *range(rough, len(ends))], int)
        assert barriers(used)[vertex, :vertex].min() == barrier
