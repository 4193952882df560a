"""Low paths in discrete spaces, with floods switched off, against an enumeration."""

import shutil
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxelm
from jaxelm import models
from jaxelm.engine.local import local_for, outlets, states
from jaxelm.engine.local.rules import make_rule
from jaxelm.engine.run.checkpoint import Checkpoint
from jaxelm.engine.runtime.program import Program
from jaxelm.engine.search.discrete import crossings, proofs, scan
from jaxelm.engine.search.discrete.low_paths import LowPaths
from jaxelm.engine.search.discrete.ridges import Ridges
from jaxelm.kernels import tabu
from jaxelm.spaces import Bits, Categorical, Permutation, Product, SimplexGrid, Spins
from reference import oracles
from reference.cases import bit_errors, bit_ranks, explore

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture
def no_proofs(monkeypatch):
    """As in a space that is too large to scan, whose every flood has failed."""
    monkeypatch.setattr(scan, "MOST_STATES", 0)
    monkeypatch.setattr(proofs, "FIRST_SIZE", 2**30)


def waves(space, size):
    weights = np.random.default_rng(0).normal(size=(size, 6))

    def energy(x):
        return jnp.cos(jnp.concatenate([a.ravel() for a in jax.tree.leaves(x)]) @ weights).sum()

    return jaxelm.Problem(energy, space)


OTHERS = {
    "swaps": lambda: waves(Permutation(6), 6),
    "product": lambda: waves(Product([Categorical(3, shape=4), SimplexGrid(3, 3)]), 7),
}


@pytest.mark.slow(ci=True)
def test_settled_barriers_are_the_true_ones_and_are_kept(no_proofs, tmp_path):
    couplings = oracles.glass(16, 3)
    problem = models.ising(couplings, 0.05)
    explore(problem, max_steps=60_000).save(tmp_path / "map.npz")
    found = jaxelm.load(tmp_path / "map.npz")
    assert bit_errors(oracles.glass_energies(couplings, 0.05), found, found.minima > 0)[0]
    assert found.converged
    assert "settled (~), but not proven" in " ".join(found.report.notes)
    assert "~ " in repr(found).splitlines()[3]
    others = range(1, np.sum(found.energies <= found.report.up_to))
    for kept in (found, jaxelm.merge(None, [found, found])):
        assert all(kept.settled(0, i) and not kept.verified(0, i) for i in others)
    assert not found.settled(1, 1)
    for i in others:
        way = jaxelm.path(problem, found, 0, i)
        assert (np.count_nonzero(np.diff(way, axis=0), axis=1) == 1).all()
        assert jaxelm.evaluate(problem, way).max() == pytest.approx(found.barrier(0, i))


@pytest.mark.slow(ci=True)
def test_settled_barriers_are_true_above_the_minima_that_are_kept(no_proofs):
    couplings = oracles.glass(16, 3)
    minima, barriers, _ = oracles.enumerate_bits(oracles.glass_energies(couplings, 0.05), 1)
    found = explore(models.ising(couplings, 0.05), max_steps=60_000, max_minima=6)
    assert found.converged
    assert found.barrier(0, 1) > barriers[7, 7]
    ranks = bit_ranks(minima, found.minima > 0)  # Two mirror images have one energy.
    assert sorted(ranks) == list(range(6))
    np.testing.assert_allclose(found.barriers(), barriers[np.ix_(ranks, ranks)], atol=1e-8)


@pytest.mark.slow(ci=True)
def test_a_stored_map_and_checkpoint_keep_what_was_settled(tmp_path):
    couplings, options = oracles.glass(16, 3), {"chains": 32, "max_minima": 32}
    problem, stored = models.ising(couplings, 0.05), jaxelm.load(FIXTURES / "glass_v2.npz")
    path = shutil.copy(FIXTURES / "glass_checkpoint_v3.npz", tmp_path)
    for found in (stored, explore(problem, max_steps=12_000, checkpoint=path, **options)):
        assert all(found.settled(0, i) for i in range(1, 4))
        np.testing.assert_array_equal(found.barriers(), stored.barriers())
    longer = explore(problem, max_steps=30_000, checkpoint=path, **options)
    assert bit_errors(oracles.glass_energies(couplings, 0.05), longer, longer.minima > 0)[0]


@pytest.mark.slow(ci=True)
def test_a_barrier_that_only_one_half_has_reached_is_not_settled(no_proofs, monkeypatch):
    take_in = LowPaths._take_in

    def one_sided(search, links, *others):
        return take_in(search, links.take(np.arange(len(links.starts) * search._half)), *others)

    monkeypatch.setattr(LowPaths, "_take_in", one_sided)
    found = explore(models.ising(oracles.glass(16, 3), 0.05), max_steps=12_000)
    assert np.isfinite(found.barriers()).all()
    assert not any(found.settled(0, i) for i in range(len(found)))
    assert found.report.up_to < found.energies[1]


@pytest.mark.slow
@pytest.mark.parametrize("name", OTHERS)
def test_other_moves_settle_at_the_exact_tree(name, no_proofs, monkeypatch):
    problem = OTHERS[name]()
    found = explore(problem, max_steps=60_000).lowest(10)
    exact = jaxelm.exact(problem)
    assert all(found.settled(0, i) for i in range(1, 10))
    np.testing.assert_allclose(found.barriers(), exact.barriers(10), atol=1e-9)


@pytest.mark.slow
def test_a_run_resumed_among_its_low_paths_gives_the_same_bits(no_proofs, tmp_path, monkeypatch):
    problem, copies, write = models.ising(oracles.glass(30, 0)), [], Checkpoint.write

    def keep(file, state, *others):
        write(file, state, *others)
        if len(state.database.edges.agreed):
            copies.append(file.path.read_bytes())

    monkeypatch.setattr(Checkpoint, "due", lambda *_: True)
    monkeypatch.setattr(Checkpoint, "write", keep)
    whole = explore(problem, max_steps=20_000, checkpoint=tmp_path / "whole")
    (tmp_path / "part").write_bytes(copies[len(copies) // 3])
    resumed = explore(problem, max_steps=20_000, checkpoint=tmp_path / "part")
    np.testing.assert_array_equal(resumed.barriers(), whole.barriers())
    np.testing.assert_array_equal(resumed.mass, whole.mass)
    assert resumed.report.notes == whole.report.notes


@pytest.mark.parametrize("name", OTHERS)
def test_tabu_search_follows_a_descent_that_changes_one_coordinate_again(name):
    with jax.enable_x64(True):
        program, rng = Program(OTHERS[name]()), np.random.default_rng(0)
        local, x = local_for(program, make_rule(1.0, 1.0, 1e-16)), program.draw(rng, 100)[0]
        plans = outlets.tabu_plans(local, rng, x, x, False, 0.0, np.inf)
        steps = program.map(tabu.search, plans, shared=(local.rule.tolerance,))
        bottoms = local.descend(x).energy
    first_rest = steps.energy[np.arange(len(x)), steps.resting.argmax(axis=1)]
    np.testing.assert_allclose(first_rest, bottoms, atol=1e-12)
    for way, moves in zip(steps.x, steps.move[:, :-1], strict=True):
        route = states.waypoints(local.geometry, way[0], moves, len(moves) // 2)
        np.testing.assert_array_equal(states.filled(local.geometry, route), way)


@pytest.mark.parametrize("name", OTHERS)
def test_ridge_descent_keeps_neighbours_in_their_basins(name):
    with jax.enable_x64(True):
        program, rng = Program(OTHERS[name]()), np.random.default_rng(0)
        local, x = local_for(program, make_rule(1.0, 1.0, 1e-16)), program.draw(rng, 100)[0]
        moves = rng.integers(len(local.geometry.lattice.sites), size=len(x))
        steps = np.stack([x, states.tried(local.geometry, x, moves)], axis=1)

        def bottoms(x):
            return local.descend(x.reshape(-1, x.shape[-1])).x.reshape(x.shape)

        steps = steps[np.any(bottoms(steps[:, 0]) != bottoms(steps[:, 1]), axis=1)]
        own = bottoms(steps)
        lowered = crossings.lowered(
            local, steps, lambda x, *at: np.all(bottoms(x) == own[at], axis=1), rng
        )
        np.testing.assert_array_equal(bottoms(lowered), own)
        before, after = (program.evaluate(pairs).max(axis=1) for pairs in (steps, lowered))
    assert np.all(after <= before) and np.any(after < before)
    every = np.arange(len(local.geometry.lattice.sites))
    for a, b in lowered:
        around = states.tried(local.geometry, np.tile(a, (len(every), 1)), every)
        assert (around == b).all(axis=1).any()


def test_ridge_descent_slides_a_step_that_every_path_must_make():
    """The first bit chooses the side, so no move of one state alone gives another crossing."""
    with jax.enable_x64(True):
        program = Program(jaxelm.Problem(lambda x: 0.5 * x[0] + x[1:].sum(), Bits(7)))
        local = local_for(program, make_rule(1.0, 1.0, 1e-16))
        steps = np.ones((1, 2, 7), program.reference.dtype)
        steps[0, 0, 0] = 0
        rng = np.random.default_rng(0)
        lowered = crossings.lowered(local, steps, lambda x, _, place: x[:, 0] == place, rng)
    assert lowered[0].tolist() == [[0] * 7, [1] + [0] * 6]


def test_an_excursion_finds_a_pass_that_no_line_does(no_proofs, monkeypatch):
    """Two bottoms, all zeros and all ones, and between them one low way in a secret order."""
    monkeypatch.setattr(proofs, "floodable", lambda _: False)
    monkeypatch.setattr(Ridges, "_follow_crossings", lambda *_: None)
    size = 24
    stairs = np.tri(size + 1, size, -1, int)[:, np.random.default_rng(0).permutation(size)]

    def energy(x):
        astray = jnp.sum(x != jnp.asarray(stairs)[x.sum()])
        return jnp.minimum(x.sum(), 1.1 * (size - x.sum()) + 0.5) + astray / 4

    def excursion(key, x):
        return jnp.where(x[0] == 0, stairs, stairs[::-1])

    found = explore(jaxelm.Problem(energy, Bits(size), excursion=excursion), max_steps=4000)
    assert found.barrier(0, 1) == pytest.approx(12.6)


def test_an_excursion_out_of_the_space_is_refused():
    problem = jaxelm.Problem(jnp.sum, Spins(4), excursion=lambda key, x: 3 * x[None])
    with pytest.raises(ValueError, match="excursion leaves the space"):
        explore(problem)
