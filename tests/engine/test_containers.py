"""The ball round a cluster shapes no answer."""

import jax.numpy as jnp
import numpy as np
import pytest

import jaxelm
from jaxelm import models
from jaxelm.spaces.geometry import Geometry
from reference import clusters
from reference.cases import explore


def molecule(atoms, **options):
    return models.cluster(clusters.chain, list(map(str, range(atoms))), bond=1.54, **options)


def test_the_play_of_a_cluster_is_the_volume_of_the_shifts_that_fit():
    geometry, rng = Geometry(molecule(4).space), np.random.default_rng(0)
    radius = geometry.space.radius.max()
    shapes = rng.normal(size=(6, 4, 3)) * rng.uniform(0.05, 0.35, (6, 1, 3)) * radius
    shapes -= shapes.mean(axis=1, keepdims=True)
    shifts = rng.uniform(-radius, radius, (200_000, 1, 3))
    fits = [np.all(np.linalg.norm(x + shifts, axis=-1) < radius, axis=1).mean() for x in shapes]
    play = geometry.log_play((shapes + 1).reshape(6, -1))
    np.testing.assert_allclose(play, np.log(np.multiply(fits, (2 * radius) ** 3)), atol=0.04)


def test_masses_must_fit_the_species():
    with pytest.raises(ValueError, match="for each of the 4 atoms"):
        molecule(4, masses=[1, 2])
    with pytest.raises(ValueError, match="isotopes"):
        models.cluster(clusters.morse, ["M"] * 3, bond=1, masses=[1, 1, 2])


@pytest.mark.slow(ci=True)
def test_a_chain_that_is_longer_than_a_lump_has_its_conformers_and_their_occupations():
    found = explore(molecule(6, masses=[15, 14, 14, 14, 14, 15]), max_steps=6000)
    gauche = np.round(found.energies / found.energies[1], 5)
    assert gauche.tolist() == [0] + [1] * 3 + [2] * 6 + [3] * 4
    trans = clusters.trans_share(0.15)
    with pytest.warns(UserWarning, match="only as far as its tree"):
        occupation = jaxelm.kinetics(found, 0.15).occupation
    np.testing.assert_allclose(occupation[1:4], 2 * (1 - trans) / 2 * trans**2, rtol=0.02)


@pytest.mark.slow
def test_a_molecule_is_weighed_and_drawn_without_its_translations():
    problem = molecule(4)
    found = explore(problem, temperature=0.6, weigh=True, max_steps=None, max_evaluations=10**7)
    assert found.report.mass_converged
    assert abs(found.mass[0] - clusters.trans_share(0.6)) < 3 * found.mass_error[0] < 0.045
    drawn = jaxelm.locate(problem, found, jaxelm.draw(problem, found, 3000))
    assert np.mean(drawn == 0) == pytest.approx(clusters.trans_share(0.6), abs=0.04)


@pytest.mark.slow
def test_the_wall_gives_way_to_a_chain_that_could_break():
    problem = models.cluster(clusters.breakable_chain, list("abcdef"), bond=1.54)
    found = explore(problem, max_steps=3000)
    assert found.energies[0] == pytest.approx(0, abs=1e-8)
    assert np.isfinite(found.log_product[0])
    assert jaxelm.locate(problem, found, found.minima[:3]).tolist() == [0, 1, 2]


@pytest.mark.slow
def test_on_a_sphere_occupations_have_the_rotation_about_its_centre():
    """The cosines between three unit vectors have the density 1 / sqrt(det), of their matrix."""

    def energy(x):
        cosine = x[0] @ x[1]
        return 40 * (cosine - 0.9) ** 2 * (cosine - 0.1) ** 2 + jnp.sum((x[:2] @ x[2]) ** 2)

    found = explore(models.cluster(energy, list("ABC"), on_sphere=True), max_steps=3000)
    with pytest.warns(UserWarning, match="only as far as its tree"):
        occupation = jaxelm.kinetics(found, 0.01).occupation
    weights = (1 - np.array([x[0] @ x[1] for x in found.minima]) ** 2) ** -0.5
    np.testing.assert_allclose(occupation, weights / weights.sum(), atol=1e-4)
    assert len(occupation) == 2
