"""The chains' own masses and volumes, against quadrature on a lopsided double well."""

import numpy as np
import pytest

import jaxelm
from jaxelm.landscape.internal import view
from jaxelm.spaces import Box
from reference.cases import explore

WELLS = jaxelm.Problem(lambda x: (x[0] ** 2 - 1) ** 2, Box([(-2, 3)]))


def left(found):
    return np.argmin(found.minima[:, 0])


def test_chains_that_have_not_burnt_in_give_no_errors_of_mass():
    runs = [explore(WELLS, seed=seed, max_steps=2000, stop_early=False) for seed in (0, 1)]
    for found in (*runs, jaxelm.merge(None, runs)):
        assert np.isnan(found.mass_error).all()
        assert abs(found.volume[left(found)] - 0.4) < 3 * found.volume_error[left(found)] < 0.15


@pytest.mark.slow
def test_the_order_of_moves_does_not_bias_the_chains():
    """In a fixed order, slow descents gave 0.415 here."""
    shares = []
    for seed in range(6):
        found = explore(WELLS, seed=seed, chains=384, max_steps=400_000, stop_early=False)
        record = view(found).record
        volume = record.census.relabel(record.owner).volume(2, np.inf, record.census.join([]))
        shares.append(volume.share[left(found)])
        assert abs(found.mass[0] - 0.5) < 4 * found.mass_error[0]
    assert np.mean(shares) == pytest.approx(0.4, abs=0.005)
