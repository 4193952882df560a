"""Atoms from ASE, molecules and symmetric starts."""

import itertools

import ase.io
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from ase.constraints import FixBondLength
from scipy import optimize
from scipy.spatial.transform import Rotation

import jaxelm
from jaxelm import formats, models
from jaxelm.spaces.geometry import Geometry
from reference import cases, clusters, hops

CHAIN = [(k, k + 1) for k in range(5)]


@pytest.mark.parametrize("case", [hops.adatom, hops.vacancy])
def test_a_hop_takes_fewer_calculations_than_an_elastic_band(case, tmp_path):
    before, after, calculator = case()
    given = before.positions.copy()
    route = jaxelm.connect(models.from_ase(before), before.positions, after.positions)
    true = {"adatom": 0.37446, "vacancy": 1.10033}[case.__name__]  # A band at 0.002 eV/angstrom.
    assert route.barrier - route.energies[route.minima[0]] == pytest.approx(true, abs=1e-3)
    assert route.evaluations == len(calculator.calls) <= hops.elastic_band(case, 0.05)[1]
    assert route.verified or "was left out" in route.note
    np.testing.assert_array_equal(before.positions, given)

    formats.write_xyz(route, tmp_path / "route.xyz")
    frames = ase.io.read(tmp_path / "route.xyz", ":")
    np.testing.assert_allclose([frame.positions for frame in frames], route.points)
    np.testing.assert_allclose(frames[0].cell, before.cell)
    assert (list(frames[0].pbc), list(frames[0].symbols)) == (
        list(before.pbc),
        list(before.symbols),
    )


@pytest.mark.slow
def test_curvatures_are_those_of_the_free_atoms():
    slab = hops.adatom()[0]
    problem, free = models.from_ase(slab), np.flatnonzero(slab.get_tags() <= 1)
    slab.positions = jaxelm.descend(problem, slab.positions[None])[0]
    assert np.abs(slab.get_forces()).max() < 1e-5

    def slopes(x):
        moved = slab.copy()
        moved.calc, moved.positions[free] = slab.calc, x.reshape(-1, 3)
        return -moved.get_forces()[free].ravel()

    hessian = optimize.approx_fprime(slab.positions[free].ravel(), slopes, 1e-6)
    found = jaxelm.normal_modes(problem, slab.positions[None]).curvatures[0]
    np.testing.assert_allclose(found, np.linalg.eigvalsh(hessian + hessian.T) / 2, atol=1e-3)


@pytest.mark.parametrize("case", [hops.terrace, hops.vacancy])
def test_images_in_a_cell_are_found_and_other_structures_told_apart(case):
    atoms, rng = case()[0], np.random.default_rng(0)
    problem, fixed = models.from_ase(atoms), bool(atoms.constraints)
    free = np.flatnonzero(atoms.get_tags() <= 2) if fixed else np.arange(len(atoms))
    x = atoms.positions.copy()
    x[free] += 0.02 * rng.normal(size=(len(free), 3))
    image = x + (not fixed) * rng.normal(size=3) * 3
    image[free] = (
        image[rng.permutation(free)] + rng.integers(-2, 3, (len(free), 3)) * atoms.pbc @ atoms.cell
    )
    with jax.enable_x64(True):
        np.testing.assert_allclose(problem.symmetry(jnp.array(image), x), x, atol=1e-9)
        np.testing.assert_allclose(problem.invariants(image), problem.invariants(x), atol=1e-9)
        assert np.abs(problem.invariants(x) - problem.invariants(atoms.positions)).max() > 1e-3
    np.testing.assert_allclose(*jaxelm.evaluate(problem, [x, image]))


def test_the_charts_of_a_skew_cell():
    geometry = Geometry(models.from_ase(hops.terrace()[0]).space)
    with jax.enable_x64(True):
        x = geometry.sample(jax.random.key(0))
        assert geometry.contains(x, 1e-9)
        for chart in geometry.charts():
            np.testing.assert_allclose(chart.point(chart.coords(x)), x, atol=1e-9)
        jacobian = jax.jacfwd(chart.point)(u := chart.coords(x))
        assert chart.log_volume(u) == pytest.approx(np.linalg.slogdet(jacobian.T @ jacobian)[1] / 2)


def test_atoms_that_cannot_be_taken_are_refused():
    before, after, _ = hops.adatom()
    after.positions[0] += 0.1
    with pytest.raises(ValueError, match="b lies outside"):
        jaxelm.connect(models.from_ase(before), before.positions, after.positions)
    before.set_constraint(FixBondLength(0, 1))
    with pytest.raises(ValueError, match="takes no FixBondLength"):
        models.from_ase(before)
    with pytest.raises(ValueError, match="no calculator"):
        models.from_ase(before.copy())


@pytest.mark.parametrize(
    ("chiral", "count"), [pytest.param(False, 4, marks=pytest.mark.slow), (True, 6)]
)
def test_each_conformer_of_a_chain_is_listed_once(chiral, count):
    """Two torsions are each trans, or gauche either way. The chain may be read from either end."""

    def images(torsions):
        return {
            tuple(s * np.array(t)) for t in (torsions, torsions[::-1]) for s in (1, 2 * chiral - 1)
        }

    assert len({min(images(t)) for t in itertools.product((-1, 0, 1), repeat=2)}) == count
    problem = models.cluster(clusters.chain, ["C"] * 5, bonds=CHAIN[:4], chiral=chiral)
    found = cases.explore(problem, max_steps=1500, barriers=False)
    gauche = optimize.minimize_scalar(clusters.torsion, bounds=(0, 1)).fun
    expected = [0, 1, 1, 2, 2, 2] if chiral else [0, 1, 2, 2]
    np.testing.assert_allclose(found.energies, gauche * np.array(expected), atol=1e-6)


def test_only_renumberings_that_keep_the_bonds_are_symmetries():
    """In ethane a hydrogen may change places only with those on its own carbon."""
    bonds = [(0, 1), *((k // 3, 2 + k) for k in range(6))]
    problem = models.cluster(clusters.morse, list("CCHHHHHH"), bond=1.0, bonds=bonds, chiral=True)
    rng = np.random.default_rng(0)
    with jax.enable_x64(True):
        x = np.array(problem.starts(jax.random.key(0)))
        turned = x[[1, 0, 6, 7, 5, 3, 2, 4]] @ Rotation.random(rng=rng).as_matrix()
        np.testing.assert_allclose(problem.symmetry(turned, x), x, atol=1e-9)
        np.testing.assert_allclose(problem.invariants(turned), problem.invariants(x), atol=1e-9)
        for other in (x[[0, 1, 5, 3, 4, 2, 6, 7]], -x):
            image = np.array(problem.symmetry(other, x))
            lengths = [
                np.sort(np.linalg.norm(np.subtract(*y[np.transpose(bonds)]), axis=1))
                for y in (image, other)
            ]
            np.testing.assert_allclose(*lengths)
            assert np.abs(image - x).max() > 0.1
            assert np.abs(problem.invariants(other) - problem.invariants(x)).max() > 1e-3
    with pytest.raises(ValueError, match="bonds must list pairs"):
        models.cluster(clusters.morse, ["C"] * 3, bonds=[(1, 3)])


@pytest.mark.parametrize(
    ("problem", "lowest"),
    [
        (lambda: models.lennard_jones(38), -173.928427),
        pytest.param(
            lambda: models.cluster(clusters.morse, ["X"] * 38), -157.477108, marks=pytest.mark.slow
        ),
        pytest.param(lambda: models.lennard_jones(55), -279.248470, marks=pytest.mark.slow),
    ],
)
def test_symmetric_starts_meet_the_published_minimum_early(problem, lowest):
    found = cases.explore(
        problem(), max_evaluations=50_000, callback=lambda now: now.energies[0] < lowest + 1e-5
    )
    assert found.energies[0] == pytest.approx(lowest, abs=1e-5)
