"""The registry of minima and the table of passes."""

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxelm import models
from jaxelm.engine.database import Database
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
    registry, rng = Database(local).minima, np.random.default_rng(0)
    for _ in range(2):
        which = rng.integers(9, size=500)
        nodes = registry.label(TRUTH.points[which] + rng.uniform(-0.3, 0.3, (500, 2)))
        np.testing.assert_allclose(registry.nodes.x[nodes], TRUTH.points[which], atol=1e-6)
        np.testing.assert_allclose(
            registry.nodes.energy[registry.ranked], np.sort(TRUTH.energies), atol=1e-9
        )
        assert len(registry.nodes.x) == 9


def test_recognising_admits_nothing(local):
    registry = Database(local).minima
    ends = ends_at(TRUTH.points, TRUTH.energies)
    registry.identify(ends_at(TRUTH.points[:1], TRUTH.energies[:1]))
    assert registry.recognise(ends).tolist() == [0] + [POOL] * 8


def test_a_full_registry_turns_higher_minima_away(local):
    registry = Database(local, capacity=5).minima
    order = np.argsort(TRUTH.energies)
    registry.identify(ends_at(TRUTH.points[order[:5]], TRUTH.energies[order[:5]]))
    assert (registry.label(TRUTH.points[order[5:]]) == POOL).all()
    assert (len(registry.nodes.x), registry.state.lost) == (5, 0)


def test_a_maximum_is_no_minimum_and_a_blocked_descent_is_counted_as_lost(local):
    registry = Database(local).minima
    top = np.full((1, 2), TRUTH.points.max() / 2)
    registry.identify(ends_at(top, local.program.evaluate(top)))
    assert np.isclose(registry.nodes.energy[:, None], TRUTH.energies).any(axis=1).all()
    assert registry.identify(ends_at([[0.5, 0.5]], [4.5], BLOCKED), np.array([7])) == [POOL]
    assert registry.identify(ends_at([[0.5, 0.5]], [1.0], RUNNING)) == [POOL]
    assert (registry.state.lost, registry.state.blocked, registry.state.lowest_lost) == (7, 7, 4.5)


_PASS = st.tuples(st.integers(0, 8), st.integers(0, 8), st.integers(10, 30))


@given(st.lists(st.lists(_PASS, min_size=1, max_size=6), min_size=1, max_size=6))
def test_barriers_are_minimax_and_the_table_is_only_appended_to(local, batches):
    database = Database(local)
    database.minima.identify(ends_at(TRUTH.points, TRUTH.energies))
    weights = np.where(np.eye(9), -np.inf, np.inf)
    for batch in map(np.array, batches):
        before = database.state.passes.transitions.heights
        routes = np.ones((len(batch), 3, 2)) * batch[:, 2, None, None]
        database.edges.add(Paths.of(batch[:, :2], batch[:, 2] * 1.0, True, routes))
        for a, b, height in batch:
            weights[a, b] = weights[b, a] = min(weights[a, b], height)
        np.testing.assert_array_equal(
            database.state.passes.transitions.heights[: len(before)], before
        )
    pairs = np.indices((9, 9)).reshape(2, -1).T
    for one in (database, Database(local, database.state)):
        np.testing.assert_array_equal(one.passes.barriers(pairs), oracles.minimax(weights).ravel())
        network = one.passes.network()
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
