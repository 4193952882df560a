"""Discrete maps against an enumeration that shares no code with them."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxelm
from jaxelm import models
from jaxelm.engine.search.discrete import scan
from jaxelm.spaces import Bits, Categorical, Permutation, Product, SimplexGrid, Spins
from reference import oracles
from reference.cases import bit_errors, explore

N = 12


def looked_up(bits, table):
    return table[bits @ (1 << np.arange(N))]


def assert_walkable(problem, landscape, i, j):
    points = jaxelm.path(problem, landscape, i, j)
    np.testing.assert_array_equal(points[[0, -1]], landscape.minima[[i, j]])
    assert (np.count_nonzero(np.diff(points, axis=0), axis=1) == 1).all()
    assert jaxelm.evaluate(problem, points).max() == pytest.approx(landscape.barrier(i, j))


@pytest.mark.slow
@pytest.mark.parametrize("ties", [False, True])
@pytest.mark.parametrize("seed", [0, 1])
def test_glasses_by_sampling_alone(seed, ties, monkeypatch):
    monkeypatch.setattr(scan, "MOST_STATES", 0)
    couplings, field = oracles.glass(16, seed, ties), 0.1 * seed * (not ties)
    problem, energies = models.ising(couplings, field), oracles.glass_energies(couplings, field)
    sampled, exact = explore(problem, weigh=True), jaxelm.exact(problem)
    for landscape in (sampled, exact):
        assert bit_errors(energies, landscape, landscape.minima > 0)[0]
        assert landscape.report.up_to == np.inf
        assert all(landscape.verified(0, i) for i in range(len(landscape)))
        assert_walkable(problem, landscape, len(landscape) - 1, 0)
    assert ties or bit_errors(energies, exact, exact.minima > 0)[1] < 1e-5
    assert exact.mass_error.max() == 0
    same = jaxelm.locate(problem, exact, sampled.minima)
    assert np.abs(sampled.mass - exact.mass[same]).sum() / 2 < 0.02
    assert jaxelm.distance(problem, sampled, exact) < 1e-9


@pytest.mark.parametrize(
    "levels", [*(pytest.param(n, marks=pytest.mark.slow) for n in (3, 12)), 10**9]
)
def test_random_tables_with_plateaus_and_shelves(levels):
    """With few levels nearly every state has level neighbours; with many there are 300 minima."""
    table = np.random.default_rng(0).integers(levels, size=2**N) / levels
    problem = jaxelm.Problem(looked_up, Bits(N), table)
    for landscape in (jaxelm.exact(problem), explore(problem, max_steps=120_000)):
        assert landscape.converged
        assert bit_errors(table, landscape, landscape.minima)[0]
        assert_walkable(problem, landscape, 0, len(landscape) - 1)


def test_a_basin_of_one_state_is_found_and_forbidden_states_are_left_out():
    table = oracles.all_bits(N).sum(axis=1) * 1.0
    table[-1], table[5] = N - 1.01, np.nan
    landscape = explore(jaxelm.Problem(looked_up, Bits(N), table), max_steps=20_000)
    np.testing.assert_allclose(landscape.barriers(), [[0, N - 1], [N - 1, N - 1.01]])
    assert landscape.report.nonfinite > 0


def test_a_product_of_categories_and_a_grid(tmp_path):
    def energy(x):
        colours, shares = x["colours"], x["shares"]
        return -jnp.sum(colours[1:] == colours[:-1]) + 0.1 * colours.sum() - shares @ shares * 2

    space = Product({"colours": Categorical(3, shape=2), "shares": SimplexGrid(2, 4)})
    problem = jaxelm.Problem(energy, space)
    explore(problem, max_steps=30_000).save(tmp_path / "map.npz")
    landscape = jaxelm.load(tmp_path / "map.npz")
    np.testing.assert_allclose(landscape.energies, [-3, -3, -2.8, -2.8, -2.6, -2.6])
    np.testing.assert_allclose(landscape.barriers()[0, 1:], [-2, -1.9, -1.9, -1.8, -1.8])
    assert set(landscape.minima["shares"].ravel()) == {0, 1}
    assert jaxelm.locate(problem, landscape, landscape.minima).tolist() == list(range(6))
    assert (
        jaxelm.distance(problem, jaxelm.merge(problem, [landscape]), jaxelm.exact(problem)) < 1e-9
    )
    with pytest.raises(ValueError, match="outside"):
        jaxelm.evaluate(problem, {"colours": [[0, 0]], "shares": [[0.3, 0.7]]})


def test_exact_refuses_large_spaces():
    with pytest.raises(ValueError, match=r"2\*\*100\.0 states.*explore"):
        jaxelm.exact(models.ising(np.eye(100)))


def test_changes_of_the_wrong_shape_are_explained():
    with pytest.raises(ValueError, match=r"changes must have shape \(2, 3\)"):
        explore(jaxelm.Problem(jnp.sum, Categorical(3, shape=2), changes=lambda x: x))


@pytest.mark.slow
def test_a_sweep_compiles_once_and_tabulates():
    def build(field, seed):
        return models.ising(oracles.glass(16, seed), field)

    compilations = []

    def listen(event, *_, **__):
        compilations.extend([event] * ("backend_compile" in event))

    for field in (0.3, 8.0):
        explore(build(field, 0), max_steps=8000, weigh=True)
    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        result = jaxelm.sweep(build, {"field": [0.0, 9.0], "seed": [0, 1, 2]}, max_steps=8000)
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)
    assert not compilations
    with pytest.raises(ValueError, match="checkpoint holds one map"):
        jaxelm.sweep(build, {"field": [0.0, 9.0], "seed": [0]}, checkpoint="never written")
    lowest = [
        oracles.glass_energies(oracles.glass(16, s), h).min() for h in (0, 9) for s in range(3)
    ]
    np.testing.assert_allclose(result.table["lowest"], lowest)
    assert result.table["minima"][3:].tolist() == [1, 1, 1]
    assert len(repr(result).splitlines()) == 7
    cells = jaxelm.plot.heat_map(result).images[0].get_array()
    assert cells.tolist() == [[len(found) for found in row] for row in result.landscapes]
    jaxelm.plot.heat_map(result, ["$a", "b"] * 3, label="$").figure.canvas.draw()


@pytest.mark.parametrize("sampled", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    ("space", "values"), [(Permutation(6), range(6)), (Spins(8, total=2), [-1] * 3 + [1] * 5)]
)
def test_spaces_of_swaps_equal_an_enumeration(space, values, sampled):
    states = np.array(sorted(set(itertools.permutations(values))))
    waves = np.random.default_rng(0).normal(size=(len(values), 5))
    energies = np.cos(states @ waves).sum(axis=1)
    linked = np.sum(states[:, None] != states, axis=-1) == 2
    np.fill_diagonal(linked, True)
    below = np.where(linked, energies, np.inf).argmin(axis=1)
    while (below[below] != below).any():
        below = below[below]
    minima = sorted(set(below), key=energies.__getitem__)
    barriers = oracles.minimax(np.where(linked, np.maximum.outer(energies, energies), np.inf))
    weights = np.bincount(below, np.exp(-energies))[minima]

    problem = jaxelm.Problem(lambda x: jnp.cos(x @ waves).sum(), space)
    landscape = explore(problem, weigh=True) if sampled else jaxelm.exact(problem)
    assert len(minima) >= 3
    np.testing.assert_array_equal(landscape.minima, states[minima])
    np.testing.assert_allclose(landscape.barriers(), barriers[np.ix_(minima, minima)])
    slack = 0.03 if sampled else 1e-4
    assert np.abs(landscape.mass - weights / weights.sum()).sum() / 2 < slack
    assert landscape.log_z == pytest.approx(np.log(weights.sum()), abs=slack)


@pytest.mark.parametrize("sampled", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_constraint_that_no_move_keeps_is_named(sampled):
    problem = jaxelm.Problem(lambda s: jnp.where(s.sum() == 0, s @ jnp.arange(6), np.inf), Spins(6))
    landscape = explore(problem, max_steps=5000) if sampled else jaxelm.exact(problem)
    assert "moves cannot connect" in landscape.report.notes[0]
    with pytest.raises(ValueError, match="cannot sum to 1"):
        Spins(6, total=1)
