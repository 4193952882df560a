"""Coarse maps, annealing and level ground, against answers that are known otherwise."""

import jax.numpy as jnp
import numpy as np
import pytest

import jaxelm
from jaxelm import models, spaces
from jaxelm.engine.search.discrete import scan
from jaxelm.landscape.internal import view
from reference import funnels, lattices, oracles


@pytest.fixture(scope="module")
def rippled():
    case = funnels.generate(1, 10)
    options = {"min_depth": case.min_depth, "max_steps": 1000, "weigh": False, "progress": False}
    return case, jaxelm.explore(case.problem, **options), options


def test_funnels_under_ripples_have_their_true_tree(rippled):
    case, found, _ = rippled
    assert case.rotated and found.report.up_to == np.inf
    right, worst = funnels.errors(found, case.energies, case.barriers)
    assert right and worst < 1e-6
    assert len(view(found).record.owner) < 1000  # Of about ten million minima.
    assert "at least 2 deep" in str(found.report)
    assert np.all(np.abs(found.volume - 1 / 4) < 4 * found.volume_error)


def test_a_coarse_map_is_stored_and_locates_minima_that_it_never_met(rippled, tmp_path):
    case, found, _ = rippled
    found.save(tmp_path / "map.npz")
    stored = jaxelm.load(tmp_path / "map.npz")
    assert stored.report.min_depth == 2
    y = np.random.default_rng(0).uniform(-1, 1, (20, 10))
    y[:, :2] = np.sign(y[:, :2])
    frame = case.problem.data["frame"]
    bottoms = (stored.minima @ frame)[jaxelm.locate(case.problem, stored, y @ frame.T)]
    assert np.array_equal(np.sign(bottoms[:, :2]), y[:, :2])
    assert jaxelm.extend(case.problem, stored, y @ frame.T).energies.tolist() == [*found.energies]
    merged = jaxelm.merge(None, [stored, found])
    assert merged.converged and np.array_equal(merged.energies, found.energies)


@pytest.mark.slow
def test_shallow_minima_take_their_mass_along_and_checkpoints_go_on(rippled, tmp_path):
    case, first, options = rippled
    options = options | {"checkpoint": tmp_path / "run.npz", "seed": 1}
    jaxelm.explore(case.problem, **options | {"max_steps": 200})
    with pytest.raises(ValueError, match="min_depth=2"):
        jaxelm.explore(case.problem, **options | {"min_depth": 1})
    found = jaxelm.explore(case.problem, **options | {"max_steps": 20_000, "weigh": True})
    assert found.report.mass_converged
    assert np.all(np.abs(found.mass - case.masses) < 4 * found.mass_error)
    assert jaxelm.merge(case.problem, [first, found]).report.up_to == np.inf
    top = jaxelm.evaluate(case.problem, jaxelm.path(case.problem, found, 0, 3)).max()
    assert top == pytest.approx(case.barriers[0, 3])


@pytest.mark.slow
def test_ripples_do_not_pin_a_curved_valley_to_the_straight_line():
    """Every way crosses the plane on which the first coordinate is 0, and that is nowhere below 6.
    The straight line reaches 14."""

    def energy(x):
        valley = 6 * (x[0] ** 2 - 1) ** 2 + 0.4 * x[0] + jnp.sum(x[4:] ** 2)
        valley += 2 * jnp.sum((x[1:4] - 1.2 * (1 - x[0] ** 2)) ** 2)
        return valley + 0.1 * jnp.sum(1 - jnp.cos(8 * np.pi * x))

    problem = jaxelm.Problem(energy, spaces.Box(np.full(10, -2), np.full(10, 2)))
    found = jaxelm.explore(problem, min_depth=2, max_steps=1000, weigh=False, progress=False)
    assert found.converged and len(found) == 2
    assert 6 < found.barrier(0, 1) < 6.25


@pytest.mark.parametrize("scanned", [pytest.param(True, marks=pytest.mark.slow), False])
def test_a_coarse_glass_is_the_exact_one_simplified(monkeypatch, scanned):
    problem = models.ising(oracles.glass(16, 3), 0.05)
    true = jaxelm.exact(problem).simplify(1.0)
    if not scanned:
        monkeypatch.setattr(scan, "MOST_STATES", 0)
    found = jaxelm.explore(problem, min_depth=1.0, max_steps=20_000, weigh=False, progress=False)
    assert found.report.up_to == np.inf and 3 < len(true) == len(found)
    assert np.allclose(found.barriers(), true.barriers())
    assert np.abs(found.volume - true.volume).max() < 0.05


@pytest.mark.parametrize(
    "options",
    [
        {"min_depth": -1},
        {"min_depth": np.nan},
        {"min_depth": "1"},
        {"min_depth": 1, "barriers": False},
    ],
)
def test_a_bad_depth_is_refused(options):
    with pytest.raises(ValueError, match="min_depth"):
        jaxelm.explore(models.camel(), **options)


@pytest.mark.parametrize("signs", [pytest.param(False, marks=pytest.mark.slow), True])
def test_annealing_finds_the_ground_state_of_a_strip(signs):
    couplings = lattices.couplings((30, 6), signs=signs)
    ground = lattices.ground_energy(couplings, 6)
    found = jaxelm.explore(
        models.ising(couplings),
        max_evaluations=3_000_000,
        callback=lambda so_far: so_far.energies[0] < ground + 1e-9 and so_far.verified(0, 0),
        progress=False,
    )
    assert found.energies[0] == pytest.approx(ground, abs=1e-9)


def test_ties_favour_no_colour_of_a_potts_model():
    def energy(colours):
        return -1.0 * sum(jnp.sum(colours == jnp.roll(colours, 1, axis)) for axis in (0, 1))

    found = jaxelm.exact(jaxelm.Problem(energy, spaces.Categorical(3, shape=(3, 3))))
    assert found.energies[:3].tolist() == [-18] * 3
    assert np.ptp(found.volume[:3]) < 0.03 * found.volume[0]
