"""Stored results are held to the energy before anything is built on them, and count only once."""

import functools
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest

import jaxelm
from jaxelm import spaces
from jaxelm.landscape.internal import blind_descents, view
from reference.cases import explore


def energy(x, data):
    height, stiffness, dent = data
    dented = dent * jnp.exp(-1e4 * ((x[0] - 1) ** 2 + x[1] ** 2))
    return height * (x[0] ** 2 - 1) ** 2 + stiffness * x[1] ** 2 - dented


def wells(height=3.0, stiffness=1.0, dent=0.0):
    return jaxelm.Problem(energy, spaces.Box([-3, -3], 3), np.array([height, stiffness, dent]))


@functools.cache
def mapped(seed):
    return explore(wells(), seed=seed, weigh=True)


@pytest.mark.parametrize(
    ("change", "found"),
    [({"height": 8}, "saddle"), ({"stiffness": 2}, "point"), ({"dent": 1}, "minimum")],
)
def test_a_map_of_a_changed_energy_is_refused(change, found):
    problem = wells(**change)
    for use in (
        lambda: jaxelm.merge(problem, [mapped(0), mapped(1)]),
        lambda: jaxelm.extend(problem, mapped(0), np.ones((1, 2))),
        lambda: explore(problem, start_from=mapped(0)),
    ):
        with pytest.raises(ValueError, match=f"another problem: a {found} stored"):
            use()


def test_a_checkpoint_is_refused_though_only_a_minimum_has_changed(tmp_path):
    explore(wells(), checkpoint=tmp_path / "run")
    with pytest.raises(ValueError, match="another problem: a minimum stored"):
        explore(wells(dent=1), checkpoint=tmp_path / "run")


def test_a_run_counts_once_however_often_it_is_merged(tmp_path):
    def counts(found):
        return found.report.steps, blind_descents(view(found).record.uniform), found.log_z_error

    jaxelm.merge(None, [mapped(0), mapped(1)]).save(tmp_path / "union")
    union = jaxelm.load(tmp_path / "union")
    assert union.report.steps == mapped(0).report.steps + mapped(1).report.steps
    assert counts(jaxelm.merge(None, [mapped(1), union, mapped(0)])) == counts(union)
    later = explore(
        wells(), seed=5, start_from=mapped(0), weigh=True, max_steps=20_000, stop_early=False
    )
    assert counts(jaxelm.merge(None, [mapped(0), later])) == counts(later)


def test_a_released_map_counts_once():
    old = jaxelm.load(Path(__file__).parents[1] / "fixtures/wide_box_v2.npz")
    assert jaxelm.merge(None, [old, jaxelm.merge(None, [old])]).report.steps == old.report.steps
