"""Proven maps, against trees that are known by construction."""

import jax.numpy as jnp
import numpy as np
import pytest

import jaxelm
from jaxelm import models, proofs
from jaxelm.engine.search.continuous.proving import Proving
from jaxelm.spaces import Ball, Box, Positive, Product, Real, Torus
from reference import cases, oracles
from reference import proofs as surfaces
from reference.cases import explore

pytestmark = pytest.mark.proofs
SQUARE = Box([-2, -2], [2, 2])


def wells(x):
    return (x[0] ** 2 - 1) ** 2 + 0.2 * x[0] + x[1] ** 2


def lowest_three():
    """The energies of the minima and the saddle of `wells`."""
    x = np.roots([4, 0, -4, 0.2])
    return np.sort(wells([x, 0]))


@pytest.mark.parametrize("name", ["muller_brown", "camel"])
def test_a_surface_is_proven_with_its_paths_and_basins(name, tmp_path):
    problem, truth = cases.case(name)[:2]
    jaxelm.exact(problem).save(tmp_path / "map.npz")
    found = jaxelm.load(tmp_path / "map.npz")
    assert (found.report.proven, found.report.up_to, found.report.unseen_share) == (True, np.inf, 0)
    assert "proven" in str(found)
    assert cases.is_right(truth, found)
    assert len(found.transitions.energies) == {"muller_brown": 2, "camel": 7}[name]
    assert cases.dense_top(problem, jaxelm.path(problem, found, 0, 2)) <= found.barrier(0, 2) + 1e-6
    assert jaxelm.locate(problem, found, found.minima).tolist() == list(range(len(found)))
    assert np.isnan(found.mass).all()


def test_minima_and_passes_on_bounds():
    terms = [lambda x: jnp.cos(3 * x) + 0.3 * x, lambda x: -0.4 * (x - 0.2) ** 2]
    found = jaxelm.exact(jaxelm.Problem(lambda x: terms[0](x[0]) + terms[1](x[1]), SQUARE))
    truth = oracles.separable([lambda x: np.cos(3 * x) + 0.3 * x, terms[1]], -2, 2)
    assert found.report.proven
    assert cases.is_right(truth, found)
    assert len(found.transitions.energies) == len(truth.energies) * 3 // 2 - 2


def test_a_product_with_a_torus_is_joined_across_its_seam():
    def energy(point):
        return (
            jnp.cos(2 * point["angle"][0]) * -1 + 0.5 * jnp.sin(point["angle"][0]) + point["r"][0]
        )

    space = Product({"angle": Torus([0], [2 * np.pi]), "r": Box([1], [2])})
    found = jaxelm.exact(jaxelm.Problem(energy, space))
    assert found.report.proven
    np.testing.assert_allclose(found.barriers(), [[-1 / 32, 1.5], [1.5, -1 / 32]], atol=1e-12)
    np.testing.assert_allclose(np.sort(found.transitions.energies), [1.5, 2.5])


def test_generated_energies_by_the_proof_alone():
    """Those that are ill-conditioned, or in boxes far too wide, would take longer."""
    drawn = list(map(surfaces.provable, range(16)))
    made = [surfaces.proven(case.problem, most_cost=1e7) for case in drawn]
    assert not any(map(surfaces.faults, drawn, made))
    assert sum(proof.level == np.inf for proof in made) >= 6


def test_without_bounds_the_box_is_stated_and_the_outside_bounded():
    def energy(point):
        return (point[0][0] ** 2 - 1) ** 2 + (point[1][0] - 1) ** 2

    found = jaxelm.exact(jaxelm.Problem(energy, Product([Real(1), Positive(1)])))
    np.testing.assert_allclose(found.barriers(), [[0, 1], [1, 0]], atol=1e-12)
    assert found.report.proven
    assert "The proof is for the box" in str(found.report.notes)
    assert "for the whole space" in str(found.report.notes)


def test_a_kink_or_a_jump_above_the_minima_ends_the_proof_there():
    def energy(x):
        return wells(x) + jnp.abs(x[1] - 0.7) * 0.1 * (x[1] > 0.7) + jnp.where(x[1] < -1.5, -0.1, 0)

    found = jaxelm.exact(jaxelm.Problem(energy, SQUARE), max_time=20)
    assert found.report.proven
    assert found.report.up_to == found.energies[0]
    assert "kink, a jump" in str(found.report.notes)


@pytest.mark.parametrize(
    ("energy", "space", "cause"),
    [
        (lambda x: (x @ x - 1) ** 2, SQUARE, r"flat bottom at about \["),
        (lambda x: jnp.abs(x - 0.3).sum(), SQUARE, r"kink at about \[0.3"),
        (lambda x: jnp.sum(x**4), SQUARE, "degenerate"),
        (lambda x: wells(x) + jnp.sqrt(x[1] + 1.5), SQUARE, "not a number"),
        (lambda x: jnp.sort(x)[0] ** 2, SQUARE, "the operation 'sort'"),
        (wells, Ball([0, 0], 2), "not made of boxes"),
        (wells, Box([0] * 13, 1), "at most 12 dimensions"),
    ],
)
def test_where_there_is_no_proof_the_cause_is_named(energy, space, cause):
    with pytest.raises(ValueError, match=cause):
        jaxelm.exact(jaxelm.Problem(energy, space))


def test_an_unfinished_proof_has_accounted_for_all_below_its_level():
    problem, truth = models.rastrigin(4), oracles.rastrigin(4)
    levels = []
    for cost in np.arange(4e5, 3e6, 4e5):
        proof = surfaces.proven(problem, most_cost=cost)
        tops = proof.points.top[proof.points.falling == 0]
        assert np.sum(tops < proof.level) == np.sum(truth.energies < proof.level)
        levels.append(proof.level)
    assert levels == sorted(levels)
    assert any(0 < level < np.inf for level in levels)


def test_when_time_runs_out_the_lowest_minimum_is_proven(monkeypatch):
    step = proofs.Proof.step

    def hurried(proof, energy):
        step(proof, energy)
        if proof.level > 1:
            budgets[-1].stop()

    budgets, begin = [], Proving.__init__

    def noted(search, *arguments):
        begin(search, *arguments)
        budgets.append(search.program.budget)

    monkeypatch.setattr(Proving, "__init__", noted)
    monkeypatch.setattr(proofs.Proof, "step", hurried)
    found = jaxelm.exact(models.schwefel(2))
    assert (found.report.proven, found.report.up_to) == (True, found.energies[0])
    assert found.energies[0] == pytest.approx(0, abs=1e-4)
    assert "Raise max_time" in str(found.report.notes)


def test_explore_finds_a_needle_and_says_proven(tmp_path):
    options = {"max_steps": 8000, "checkpoint": tmp_path / "run.ckpt"}
    found = explore(surfaces.needle(2), **options)
    assert found.report.proven
    assert found.report.notes[0].startswith("Converged, and proven")
    np.testing.assert_allclose(found.minima, [[0.7, 0.7], [0, 0]], atol=1e-6)
    assert found.barrier(0, 1) == pytest.approx(0.98, abs=2e-4)
    assert cases.contents(explore(surfaces.needle(2), **options)) == cases.contents(found)
    assert jaxelm.merge(None, [found, jaxelm.exact(surfaces.needle(2))]).report.proven


def test_explore_gives_masses_to_a_proven_map_and_goes_on_where_there_is_no_proof():
    problem = jaxelm.Problem(wells, SQUARE)
    found = explore(problem, start_from=jaxelm.exact(problem), weigh=True)
    assert found.report.proven
    assert found.report.mass_converged
    np.testing.assert_allclose([*found.energies, found.barrier(0, 1)], lowest_three())
    ring = explore(jaxelm.Problem(lambda x: (x @ x - 1) ** 2, SQUARE))
    assert (ring.converged, ring.report.proven) == (True, False)


def test_a_needle_that_holds_the_mass_is_weighed():
    def energy(x):
        needle = -jnp.sum((x - 0.7) ** 2) / 2e-12 - np.log(1e-12)
        return -jnp.logaddexp(-2 * x @ x + np.log(4), needle)

    found = explore(jaxelm.Problem(energy, Box([-3, -3], [3, 3])), weigh=True)
    assert found.report.mass_converged
    assert found.log_z == pytest.approx(np.log(4 * np.pi), abs=0.04)
    np.testing.assert_allclose(found.mass, 0.5, atol=0.03)


def test_a_barrier_that_the_proof_rules_out_is_not_vouched_for(monkeypatch):
    add = Proving._add_saddles

    def spoilt(search):
        add(search)
        edges = search.database.edges
        edges.add(edges.table._replace(heights=edges.table.heights - 0.3))

    monkeypatch.setattr(Proving, "_add_saddles", spoilt)
    found = explore(jaxelm.Problem(wells, SQUARE), max_steps=20_000)
    assert not (found.converged or found.report.proven)
    assert "intervals rule out" in found.report.notes[0]
