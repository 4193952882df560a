"""QUBOs and sparse couplings, against plain sums."""

import itertools

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import jaxelm
from jaxelm import models

TERMS = {(10, 10): -1, (10, 2): 3, (2, 2): -2, (7, 10): -0.5, (7, 7): 0.25, (2, 7): 1, (7, 2): 0.5}


def plain(bits):
    return 4 + sum(value * bits[a] * bits[b] for (a, b), value in TERMS.items())


def test_labels_are_kept_in_maps_points_and_files(tmp_path):
    problem, labels = models.qubo(TERMS, offset=4), [10, 2, 7]
    states = [dict(zip(labels, bits, strict=True)) for bits in itertools.product((0, 1), repeat=3)]
    minima = [s for s in states if all(plain(s | {k: 1 - s[k]}) > plain(s) for k in s)]
    minima.sort(key=plain)
    found = jaxelm.exact(problem)
    assert [found.minimum(k) for k in range(len(found))] == minima
    assert found.energies.tolist() == list(map(plain, minima))
    assert problem.energy(found.minimum(0), problem.data) == plain(minima[0])
    assert jaxelm.descend(problem, {7: [0], 10: [1], 2: [0]})[7] == [1]
    found.save(tmp_path / "map.npz")
    stored = jaxelm.load(tmp_path / "map.npz")
    assert list(stored.minima) == ["10", "2", "7"]
    assert jaxelm.locate(problem, stored, stored.minima).tolist() == [0, 1]


def test_a_frame_is_read_by_its_labels():
    frame = pd.DataFrame([[0, 5], [-1, 2]], index=["y", "x"], columns=["x", "y"])
    energies = jaxelm.evaluate(models.qubo(frame), {"x": [1, 0, 1], "y": [0, 1, 1]})
    assert energies.tolist() == [-1, 5, 6]
    mixed = models.qubo({("a", (0, 1)): 2, ("a", "a"): 1})
    assert jaxelm.evaluate(mixed, {"a": [1], "(0, 1)": [1]}).tolist() == [3]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"a": 1}, "pairs of labels"),
        ({(1, "1"): 1}, "read alike"),
        ({("a", "b"): np.nan}, "finite"),
        (np.ones((2, 3)), "square"),
        (pd.DataFrame(np.eye(2), columns=["a", "b"]), "same labels"),
    ],
)
def test_bad_coefficients_are_refused(given, message):
    with pytest.raises(ValueError, match=message):
        models.qubo(given)


def test_a_hub_does_not_make_sparse_couplings_dense():
    count, rng = 400, np.random.default_rng(0)
    matrix = sparse.diags_array(
        [rng.normal(size=count - k) for k in (0, 1)], offsets=[0, 1]
    ).tolil()
    matrix[5, :] = rng.normal(size=count)
    problem, dense = models.qubo(matrix.tocsr()), matrix.toarray()
    assert sum(leaf.size for leaf in problem.data.values()) < 20 * count
    bits, own = rng.integers(2, size=count), problem.incremental
    with jax.enable_x64():
        data = jax.tree.map(jax.numpy.asarray, problem.data)
        kept = own.begin(bits, data)
        for site in map(np.int32, (5, 6, 200, 5)):
            kept = own.update(kept, site, bits[site], 1 - bits[site], data)
            bits[site] ^= 1
        flipped = bits ^ np.eye(count, dtype=int)
        energy = bits @ dense @ bits
        assert np.isclose(own.energy(bits, kept, data), energy)
        changes = np.sum(flipped @ dense * flipped, axis=1) - energy
        assert np.allclose(own.changes(bits, kept, data), changes)
