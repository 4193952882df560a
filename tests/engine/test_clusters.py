"""Hopping, flooding and promotion, with no help from the chains."""

import shutil

import jax
import numpy as np
import pytest

import jaxelm
from jaxelm import models
from jaxelm.engine.database import Database, candidates
from jaxelm.engine.local import single_ended
from jaxelm.engine.run import checkpoint
from jaxelm.engine.run.scheduler import Scheduler
from jaxelm.engine.search import Demand, Goal, Wishes
from jaxelm.engine.search.continuous.flooding import Flooding
from jaxelm.engine.search.continuous.hopping import BasinHopping
from jaxelm.engine.search.continuous.promotion import Promotion
from jaxelm.engine.search.verification import Verification
from jaxelm.engine.session import Session
from reference import clusters
from reference.cases import contents, explore

NINE_ATOMS = 21, -24.113360
"""How many minima they have (Doye, Miller and Wales, 1999), and the lowest."""


@pytest.fixture(scope="module")
def local():
    with jax.enable_x64(True):
        yield Session(models.lennard_jones(9)).local()


def searched(local, work, starts=None, **limits):
    database, rng = Database(local, **limits), np.random.default_rng(0)
    database.minima.label(local.program.draw(rng, 1)[1] if starts is None else starts)
    kinds, scheduler = (BasinHopping, Verification, Flooding, Promotion), Scheduler()
    searches = {kind.__name__: kind(database, Wishes(), rng) for kind in kinds}
    for _ in range(10):
        scheduler.begin(searches, {Goal.MINIMA: 1, Goal.BARRIERS: 1}, work / 20, Demand(0))
        while scheduler.step(searches, Demand(0)):
            database.candidates.thin()
    return database


@pytest.fixture(scope="module")
def database(local):
    return searched(local, 1.5e6)


@pytest.mark.slow(ci=True)
def test_nine_atoms_have_all_their_minima_and_a_tree_of_true_saddles(database):
    network = database.edges.network()
    assert (len(network.energies), network.energies[0]) == pytest.approx(NINE_ATOMS, abs=1e-6)
    assert network.verified.sum() == len(network.energies) - 1
    for saddle, height, ends in zip(
        network.waypoints[1::3], network.heights, network.ends, strict=True
    ):
        energy, gradient = clusters.lennard_jones(saddle)
        assert energy == pytest.approx(height)
        assert np.abs(gradient).max() < 1e-4
        assert np.sum(clusters.curvatures(saddle)[0] < -1e-3) == 1
        true = clusters.steepest_descents(saddle)
        np.testing.assert_allclose(np.sort(network.energies[ends]), true, atol=1e-5)


@pytest.mark.slow(ci=True)
def test_most_single_ended_searches_reach_a_saddle(local, database):
    x = np.repeat(database.minima.nodes.x, 10, axis=0)
    floor = np.repeat(database.minima.nodes.energy, 10)
    near = single_ended.from_minima(local, x, floor, floor + np.inf, np.random.default_rng(0))
    assert len(near.rows) > 0.9 * len(x)
    falling = [np.sum(clusters.curvatures(point)[0] < -0.3) for point in near.around[0]]
    assert np.mean(np.equal(falling, 1)) > 0.9


@pytest.mark.slow(ci=True)
def test_a_full_database_and_few_candidates_still_give_the_lowest_barriers(
    local, database, monkeypatch
):
    """The ways between the lowest minima lead through others, for which neither has room."""
    monkeypatch.setattr(candidates, "_MOST", 12)
    lowest = database.minima.nodes.x[database.listed()[:3]]  # In a run, the chains meet them.
    small = searched(local, 1.5e6, lowest, capacity=3, max_minima=3)
    assert len(small.minima.nodes.x) < len(database.minima.nodes.x)
    ours, true = (
        (each.minima.nodes.energy[each.listed()[:3]], each.edges.escapes()[each.listed()[:3]])
        for each in (small, database)
    )
    np.testing.assert_allclose(ours, true, atol=1e-6)


@pytest.mark.slow
def test_a_run_resumed_among_its_candidates_gives_the_same_bits(tmp_path, monkeypatch):
    problem, options = models.lennard_jones(12), {"max_steps": 1500, "chains": 32}
    write, copies = checkpoint.Checkpoint.write, []

    def keep(file, state, *args):
        write(file, state, *args)
        if len(state.database.candidates.links.halves):
            copies.append(shutil.copy(file.path, tmp_path / f"copy {len(copies)}"))

    with monkeypatch.context() as patch:
        patch.setattr(checkpoint.Checkpoint, "due", lambda *_: True)
        patch.setattr(checkpoint.Checkpoint, "write", keep)
        true = contents(explore(problem, checkpoint=tmp_path / "run", **options))
    assert len(copies) > 3
    assert contents(explore(problem, checkpoint=copies[1], **options)) == true


@pytest.mark.slow
def test_the_two_funnels_of_38_atoms_are_joined():
    """The bottoms are the Cambridge Cluster Database's. The lowest way that is known between them
    reaches -169.709 (Doye, Miller and Wales, 1999)."""
    problem = models.lennard_jones(38)
    found = explore(problem, max_steps=6000)
    np.testing.assert_allclose(found.energies[:2], [-173.928427, -173.252378], atol=1e-6)
    assert -169.71 < found.barrier(0, 1) <= -168.8
    way = jaxelm.path(problem, found, 0, 1)
    assert max(clusters.lennard_jones(x.ravel())[0] for x in way) < found.barrier(0, 1) + 1e-4
