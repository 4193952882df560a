import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import special
from scipy.linalg import block_diag

from jaxelm import models


def planted(rng, units, times):
    """Couplings, field, and exact draws."""
    couplings = np.triu(rng.normal(0, 0.2, (units, units)), 1)
    couplings, field = couplings + couplings.T, rng.normal(0, 0.3, units)
    states = np.array(list(itertools.product([-1, 1], repeat=units)))
    return couplings, field, rng.choice(states, times, p=law(states, couplings, field))


def law(states, couplings, field):
    return special.softmax(np.sum(states @ couplings * states, axis=1) / 2 + states @ field)


@pytest.mark.parametrize("units", [1, 2, 7])
def test_the_exact_fit_has_the_moments_of_the_recordings(units):
    spins = planted(np.random.default_rng(units), units, 5000)[2]
    fit = models.fit_ising(spins > 0)
    states = np.array(list(itertools.product([-1, 1], repeat=units)))
    chances = law(states, *fit)
    np.testing.assert_allclose(chances @ states, spins.mean(axis=0), atol=1e-7)
    np.testing.assert_allclose(states.T * chances @ states, spins.T @ spins / 5000, atol=1e-7)
    np.testing.assert_array_equal(models.fit_ising(spins).couplings, fit.couplings)
    assert fit.accuracy > 0.95
    assert fit.misfit < 0.02
    assert models.ising(*fit).space.shape == (units,)


@pytest.mark.slow(ci=True)
def test_pseudo_likelihood_recovers_independent_blocks():
    rng = np.random.default_rng(0)
    couplings, fields, spins = zip(*(planted(rng, 8, 20_000) for _ in range(3)), strict=True)
    fit = models.fit_ising(np.hstack(spins))
    assert fit.method == "pseudo-likelihood"
    np.testing.assert_allclose(fit.couplings, block_diag(*couplings), atol=0.06)
    np.testing.assert_allclose(fit.field, np.hstack(fields), atol=0.08)
    assert fit.misfit < 0.02


def test_parity_is_seen_not_to_fit():
    pair = np.random.default_rng(0).choice([-1, 1], (4000, 2))
    fit = models.fit_ising(np.column_stack([pair, pair.prod(axis=1)]))
    assert fit.accuracy < 0.01
    assert fit.misfit == pytest.approx(0.5, abs=0.03)


def test_bad_recordings_are_refused_by_name():
    bits = np.random.default_rng(0).integers(2, size=(200, 3))
    frame = pd.DataFrame(bits, columns=["V1", "MT", "PFC"])
    frustrated = bits[np.ptp(bits, axis=1) > 0]
    for recordings, message in (
        (frame.assign(MT=1), "'MT' never changes"),
        (frame.assign(MT=frame.V1), "'V1' is never on while 'MT' is off"),
        (frustrated, "infinite couplings"),
        (bits.T, "transposed"),
        (bits + 1, "only 0 and 1"),
        (bits - np.roll(bits, 1), "only 0 and 1"),
    ):
        with pytest.raises(ValueError, match=message):
            models.fit_ising(recordings)
    assert -2 < models.fit_ising(frustrated, penalty=0.01).couplings[0, 1] < -0.5
