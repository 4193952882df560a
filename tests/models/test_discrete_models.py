import itertools

import jax
import numpy as np
import pytest
from scipy import sparse, special
from scipy.spatial.distance import pdist

import jaxelm
from jaxelm import models, plot
from jaxelm.engine.local import local_for, states
from jaxelm.engine.local.rules import make_rule
from jaxelm.engine.runtime.program import Program
from jaxelm.models import _bits
from reference import oracles
from reference.cases import bit_errors, explore

RNG = np.random.default_rng(0)
COUNTS, SAMPLES = RNG.poisson(2, (5, 7)), RNG.integers(2, size=(12, 2, 3))
RING = np.roll(np.diag(RNG.normal(size=256)), 1, axis=0) + np.diag(RNG.normal(size=256))
RING = RING + RING.T
WIDE = RNG.integers(2, size=(40, 5, 7))


def bicluster_energy(counts, rows, columns, alpha):
    block = counts[np.ix_(rows > 0, columns > 0)]
    terms = [special.xlogy(a, a).sum() for a in (block.sum(), block, block.sum(0), block.sum(1))]
    return np.dot([1, 1, -1, -1], terms) - alpha * (2 * block.sum() - sum(block.shape))


def bernoulli_energy(samples, weights, templates, noise):
    chances = np.where(samples[:, None] != templates, noise, 1 - noise)
    return -np.log(chances.reshape(len(samples), len(weights), -1).prod(axis=2) @ weights).sum()


FORMULAS = {
    "ising": (
        lambda: models.ising(COUNTS.T @ COUNTS, np.arange(7)),
        lambda s: -s @ COUNTS.T @ COUNTS @ s / 2 - np.arange(7) @ s,
    ),
    "bicluster": (
        lambda: models.bicluster(COUNTS, alpha=0.3),
        lambda x: bicluster_energy(COUNTS, alpha=0.3, **x),
    ),
    "sparse ising": (
        lambda: models.ising(sparse.coo_array(RING), 0.3),
        lambda s: -s @ RING @ s / 2 - 0.3 * s.sum(),
    ),
    "bicluster of fractions": (
        lambda: models.bicluster(COUNTS / 3, alpha=0.3),
        lambda x: bicluster_energy(COUNTS / 3, alpha=0.3, **x),
    ),
    "bernoulli in packed words": (
        lambda: models.bernoulli_mixture(WIDE, 3, noise=0.2),
        lambda x: bernoulli_energy(WIDE, noise=0.2, **x),
    ),
    "bernoulli": (
        lambda: models.bernoulli_mixture(SAMPLES, 3, noise=0.2),
        lambda x: bernoulli_energy(SAMPLES, noise=0.2, **x),
    ),
}


@pytest.mark.parametrize("name", FORMULAS)
def test_energies_and_their_changes_follow_the_formula(name):
    problem, formula = FORMULAS[name][0](), FORMULAS[name][1]
    with jax.enable_x64(True):
        program = Program(problem)
        x = np.concatenate(program.draw(np.random.default_rng(0), 10))
        energies, changes = states.changes(program, x)
        ways = np.random.default_rng(0).integers(changes.shape[1], size=(len(x), 70))
        profiles = states.profiles(program, x, list(ways))
    end = x
    for moves in ways.T:
        end = states.tried(program.geometry, end, moves)
    np.testing.assert_allclose(
        np.array(profiles)[:, -1], [formula(problem.space._unravel(s)) for s in end], atol=1e-9
    )
    rows, moves = np.nonzero(np.isfinite(changes))
    assert len(rows) >= 7 * len(x)
    before, after = (
        [formula(problem.space._unravel(s)) for s in batch]
        for batch in (x, states.moved(program.geometry, x[rows], moves))
    )
    np.testing.assert_allclose(energies, before, atol=1e-9)
    np.testing.assert_allclose(changes[rows, moves], after - energies[rows], atol=1e-9)


def test_sparse_couplings_are_kept_by_their_non_zeros():
    size = 20_000
    chain = sparse.diags_array([np.ones(size - 1)] * 2, offsets=[-1, 1])
    problem = models.ising(chain)
    assert sum(array.size for array in problem.data.values()) < 10 * size
    assert jaxelm.evaluate(problem, np.ones((1, size))) == 1 - size
    with pytest.raises(ValueError, match=r"must be symmetric, but couplings\[0, 1\] is 1"):
        models.ising(sparse.triu(chain))


def test_sums_over_packed_samples_equal_the_matrix_product():
    rng = np.random.default_rng(0)
    samples = rng.integers(2, size=(150, 70))
    for soft in (0, 0.1, 1):
        shares = np.where(rng.random(150) < soft, rng.random((3, 150)), rng.random((3, 150)) < 0.3)
        tables = (_bits.packed(table, np).T for table in (samples, samples.T))
        with jax.enable_x64(True):
            sums = jax.jit(_bits.weighed_sums)(shares, *tables)
        np.testing.assert_allclose(sums, shares @ samples, atol=1e-12)


@pytest.mark.slow(ci=True)
def test_a_bottom_with_tied_bits_is_one_minimum_under_every_numbering():
    """Each cluster's two samples differ in one bit, so its template is free to have either."""
    samples = np.repeat(np.kron(np.eye(3, dtype=int), np.ones(24, int)), 2, axis=0)
    samples[[0, 2, 4], [0, 1, 2]] ^= 1
    problem = models.bernoulli_mixture(samples, 3, noise=0.1, resolution=3)
    orders = np.array(list(itertools.permutations(range(3))))
    with jax.enable_x64(True):
        program = Program(problem)
        x = np.column_stack([samples[2 * orders].reshape(6, -1), np.ones((6, 3))]).astype("int8")
        minima = local_for(program, make_rule(1.0, 100.0, 1e-16)).polish(x)[0]
        assert len(np.unique(program.align(minima.x, program.reference), axis=0)) == 1


@pytest.mark.slow(ci=True)
def test_a_small_bicluster_map_equals_enumeration():
    counts, planted = models.sample_biclusters(size=3, total=300)
    table = np.array([bicluster_energy(counts, x[:7], x[7:], 0.15) for x in oracles.all_bits(14)])
    landscape = explore(models.bicluster(counts, alpha=0.15), max_steps=20_000)
    assert bit_errors(
        table, landscape, np.hstack([landscape.minima["rows"], landscape.minima["columns"]])
    )[0]
    assert models.bicluster_kinds(landscape, planted).tolist() == ["true", "true", "empty"]


def test_planted_blocks_have_the_overlap_and_noise_asked_for():
    for count in (2, 3):
        counts, planted = models.sample_biclusters(count, overlap=0.2, noise=0.1, total=10**6)
        blocks = planted["rows"][:, :, None] * planted["columns"][:, None, :]
        np.testing.assert_array_equal(
            np.einsum("aij,bij->ab", blocks, blocks), 4 + 96 * np.eye(count)
        )
        assert counts[~blocks.any(axis=0)].mean() == pytest.approx(10**5 / counts.size, rel=0.03)


@pytest.mark.slow
def test_all_three_bicluster_regimes():
    counts, planted = models.sample_biclusters(overlap=0.2)
    maps = [
        explore(models.bicluster(counts, alpha=alpha), max_steps=3000)
        for alpha in (0.25, 0.9, 0.02)
    ]
    regimes = [models.bicluster_regime(found, planted) for found in maps]
    assert regimes == ["easy", "prior dominates", "rugged"]
    assert models.bicluster_kinds(maps[1], planted)[0] == "maximal"


@pytest.mark.slow
def test_a_small_bernoulli_map_equals_the_exact_one():
    templates = [[1, 1, 1, 0, 0, 0], [0, 0, 1, 1, 1, 0], [1, 0, 0, 0, 1, 1], [0, 1, 0, 1, 0, 1]]
    samples = np.repeat(templates, [5, 4, 4, 3], axis=0)
    problem = models.bernoulli_mixture(samples, 2, noise=0.1)
    sampled, exact = explore(problem, weigh=True), jaxelm.exact(problem)
    assert len(exact) > 1
    np.testing.assert_allclose(sampled.barriers(), exact.barriers())
    assert np.abs(sampled.mass - exact.mass).sum() / 2 < 0.02
    swapped = {part: value[:, ::-1] for part, value in exact.minima.items()}
    assert jaxelm.locate(problem, exact, swapped).tolist() == list(range(len(exact)))


@pytest.mark.slow
def test_faces_are_recovered_and_drawn():
    faces = np.array(list(models.animal_faces().values()))[:3]
    problem = models.bernoulli_mixture(
        models.sample_bernoulli_mixture(faces, 90, noise=0.1)[0], 3, noise=0.1
    )
    landscape = explore(problem, max_steps=100)
    assert {t.tobytes() for t in landscape.minima["templates"][0]} == {
        t.tobytes() for t in faces.astype(np.int32)
    }
    assert np.isfinite(landscape.barriers()).all()
    way = jaxelm.path(problem, landscape, 1, 0)
    assert jaxelm.evaluate(problem, way).max() <= landscape.barrier(0, 1) + 1e-6
    assert len(plot.templates(landscape, lowest=1).child_axes) == 3


def test_face_generators():
    thin, thick = (np.array(list(models.animal_faces(slots=n).values())) for n in (1, 3))
    assert (thin[0].size, thick[0].size, len(thin)) == (1458, 4374, 10)
    np.testing.assert_array_equal(thick.sum(axis=3), thin[:, :, :, 0])
    assert pdist(thin.reshape(10, -1), "cityblock").min() >= 20
    gaps = [
        pdist(models.mouse_faces(3, overlap=o).reshape(3, -1), "cityblock") for o in (0, 0.45, 0.85)
    ]
    assert gaps[0].mean() > gaps[1].mean() > gaps[2].mean() >= gaps[2].min() > 0


def test_gabor_bits_find_an_edge_and_its_direction():
    step = np.zeros((32, 32))
    step[:, 14:] = 1
    bits = models.gabor_bits([step, step.T * 50 + 7, step * 0 + 3], cells=4, density=4 / 128)
    assert np.argwhere(bits[0]).tolist() == [[row, 1, 0] for row in range(4)]
    assert np.argwhere(bits[1]).tolist() == [[1, column, 2] for column in range(4)]
    assert not bits[2].any()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: models.bernoulli_mixture(SAMPLES * 2, 2, noise=0.1), "must be binary"),
        (lambda: models.bernoulli_mixture(SAMPLES, 2, noise=0), "strictly between"),
        (lambda: models.bernoulli_mixture(SAMPLES, 2, noise=1), "strictly between"),
        (lambda: models.bernoulli_mixture(SAMPLES, 11, noise=0.1), "raise resolution"),
        (lambda: models.bicluster([[1, -2]], alpha=0.1), r"counts\[0, 1\] is -2"),
        (lambda: models.ising([[0, 1], [0, 0]]), "must be symmetric"),
        (lambda: models.ising(np.eye(2), [1, 2, 3]), "field must be"),
        (lambda: models.gabor_bits(np.zeros((5, 64))), "Reshape"),
        (lambda: models.mouse_faces(3, overlap=1), "not 3 different"),
    ],
)
def test_bad_input_is_explained(make, message):
    with pytest.raises(ValueError, match=message):
        make()
