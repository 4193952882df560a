"""The device's tables, against dicts and plain loops."""

import jax
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from jaxelm.kernels import ledger
from jaxelm.kernels.bins import POOL, Index, look_up

claim, offer = jax.jit(ledger.claim), jax.jit(ledger.offer)


def batches(item):
    return st.lists(st.lists(item, min_size=8, max_size=8), min_size=1, max_size=4)


@given(batches(st.tuples(st.integers(1, 15) | st.just(2**64 - 1), st.booleans())))
def test_each_key_has_one_row_even_in_a_full_table(turns):
    keys, rows, made = np.zeros(16, np.uint64), {}, 0
    with jax.enable_x64(True):
        for turn in turns:
            key = np.array([key for key, _ in turn], np.uint64)
            keys, row, new = claim(keys, key, np.array([wanted for _, wanted in turn]))
            made += int(new)
            for (one, wanted), place in zip(turn, row.tolist(), strict=True):
                assert place == (rows.setdefault(one, place) if wanted else 16)
    assert {key: row for row, key in enumerate(keys.tolist()) if key} == rows
    assert made >= len(rows)


@given(batches(st.tuples(st.integers(0, 4), st.sampled_from([0.0, 0.5, 1.0, 1e30, 1e300]))))
def test_a_shortlist_keeps_the_first_of_the_lowest_entries(turns):
    table = ledger.Shortlist(np.zeros(4, np.uint64), np.full((4, 1), -1), np.zeros((4, 1)))
    with jax.enable_x64(True):
        for number, turn in enumerate(turns):
            row, energy = map(np.array, zip(*turn, strict=True))
            serial = 8 * number + np.arange(8)
            table = offer(table, row, energy, serial, serial[:, None], energy[:, None])
    entries = list(enumerate(entry for turn in turns for entry in turn))
    for row in range(4):
        own = [(energy, serial) for serial, (place, energy) in entries if place == row]
        assert np.asarray(table.points)[row, 0] == min(own, default=(0, -1))[1]


def test_an_end_is_found_only_within_a_minimums_radius_and_window():
    rng = np.random.default_rng(0)
    features, sketch = rng.normal(size=(100, 3)), np.eye(3)
    features = features[np.argsort(features[:, 0])]
    facts = np.column_stack(
        [np.arange(100.0), np.full(100, 1e-3), np.arange(100) + 7, np.arange(100)]
    )
    spare = [(0, 28), (0, 0)]
    keys = np.append(features[:, 0], np.full(28, np.inf))
    index = Index(
        sketch,
        keys,
        np.pad(features, spare),
        np.pad(facts, spare, constant_values=np.nan),
        0.1,
        1e3,
    )
    with jax.enable_x64(True):
        for shift, rise, found in (
            (5e-4, 0.05, True),
            (-5e-4, 0, True),
            (1e-3, 0, False),
            (0, 0.2, False),
        ):
            node, slot = look_up(index, features + shift, facts[:, 0] + rise, 500)
            np.testing.assert_array_equal(node, facts[:, 2] if found else POOL)
            np.testing.assert_array_equal(slot, facts[:, 3] if found else 500)
