"""Limits, layouts, the clock, and what passes between the devices and the host."""

import itertools
import os

import jax
import numpy as np
import pytest
import threadpoolctl
from hypothesis import given
from hypothesis import strategies as st

import jaxelm
from jaxelm import engine, models
from jaxelm.engine.runtime import limits, sizes
from jaxelm.engine.runtime.budget import Budget, Spent
from jaxelm.engine.runtime.threads import serial_blas
from jaxelm.engine.sampling import benches
from jaxelm.engine.session import Session
from reference import cases, oracles


@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "max 100000"}, 64),
        ("0::/job/step", {"job/cpu.max": "400000 100000", "job/step/cpu.max": "max 100000"}, 4),
        (
            "3:cpu,cpuacct:/docker/a1",
            {"cpu/cpu.cfs_quota_us": "200000", "cpu/cpu.cfs_period_us": "100000"},
            2,
        ),
        (
            "3:cpu:/job",
            {"cpu/job/cpu.cfs_quota_us": "50000", "cpu/job/cpu.cfs_period_us": "100000"},
            1,
        ),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
        ("", {}, 64),
    ],
)
def test_the_core_count_respects_quotas(membership, files, cores, tmp_path, monkeypatch):
    for name, text in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text and text + "\n")
    monkeypatch.setattr(limits, "CGROUPS", tmp_path)
    monkeypatch.setattr(limits, "MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    assert limits.usable_cores() == cores


@given(st.integers(2, 2**21), st.sampled_from([1, 8, 64, 512]), st.integers(1, 16))
def test_a_layout_holds_about_the_chains_that_were_asked_for(chains, batch, devices):
    layout = sizes.lay_out(chains, sizes.Batches(*[batch] * 5), 100, devices)
    assert 0.6 * chains <= layout.chains <= chains
    assert 1 <= layout.lanes <= layout.rows


def test_on_an_accelerator_chains_run_side_by_side_as_far_as_memory_allows(monkeypatch):
    monkeypatch.setattr(sizes, "on_cpu", lambda: False)
    monkeypatch.setattr(limits, "device_memory", lambda: 2**36)
    assert sizes.lay_out(2**20, sizes.batches_for(300, 3, False), 300, 4) == (4, 1, 2**17, 2**17)
    costly = sizes.lay_out(2**20, sizes.batches_for(10**7, 3, False), 10**7, 4)
    assert costly.lanes * 10**7 * sizes.BYTES_PER_ELEMENT <= 2**34
    assert costly.chains == 2**20


@pytest.mark.slow(ci=True)
def test_bytes_to_the_host_do_not_grow_with_a_rounds_length():
    seen = []
    engine.observe(models.camel(), seen.append, max_steps=150_000, stop_early=False, weigh=False)
    pairs = itertools.pairwise(seen)
    rounds = [(b.effort.steps - a.effort.steps, b.fetched - a.fetched) for a, b in pairs]
    rounds = [one for one in rounds if one[0]]
    long, many = max(rounds)
    assert many <= max(fetched for steps, fetched in rounds if 16 * steps <= long)


@pytest.mark.slow
def test_a_round_ends_early_rather_than_overfill_a_table(monkeypatch):
    monkeypatch.setattr(benches, "_CELLS_PER_SLOT", 0)
    monkeypatch.setattr(benches, "_STRAYS", 0)
    problem, truth, _ = cases.case("schwefel_2")
    found = cases.explore(problem, max_steps=40_000, chains=128)
    assert cases.is_right(truth, found)
    assert found.pool_volume == found.pool_mass == 0


def test_a_descent_ends_alike_wherever_it_stands_in_a_queue():
    x = np.random.default_rng(0).uniform([-3, -2], [3, 2], (3000, 2))
    with jax.enable_x64(True):
        local = Session(models.camel()).local()
        together, backwards, few = (local.descend(points) for points in (x, x[::-1], x[:5]))
    np.testing.assert_allclose(together.x, backwards.x[::-1], rtol=0, atol=1e-9)
    np.testing.assert_allclose(together.x[:5], few.x, rtol=0, atol=1e-9)
    assert np.isclose(together.energy[:, None], oracles.CAMEL.energies, atol=1e-5).any(axis=1).all()


def test_a_limit_on_work_ends_its_own_block_and_no_other():
    budget, done = Budget(evaluations=100), []
    with budget.at_most(25):
        for limit in (10, 99):
            with budget.at_most(limit):
                while True:
                    budget.spend(1, 4)
            done.append(budget.work)
    assert (done, budget.work) == ([10], 25)
    with pytest.raises(Spent), budget.at_most(99):
        budget.spend(95, 1)
    with budget.finishing():
        budget.spend(95, 1)


@pytest.mark.parametrize("kind", ["continuous", "discrete"])
@pytest.mark.slow(ci=True)
def test_time_may_run_out_at_any_call_and_the_run_goes_on_to_the_right_map(
    kind, tmp_path, monkeypatch
):
    couplings = oracles.glass(16, 0)
    problem = models.camel() if kind == "continuous" else models.ising(couplings)
    options = {"max_steps": 20_000, "weigh": True, "checkpoint": tmp_path / "run"}
    engine.observe(problem, lambda status: status.ended or status.effort.steps > 0, **options)

    def check(budget, seconds=0):
        if budget._deadline is None and next(calls) > last:
            raise Spent

    with monkeypatch.context() as patch:
        patch.setattr(Budget, "check", check)
        for last in range(3, 300, 13):  # noqa: B007
            calls = itertools.count()
            assert len(cases.explore(problem, **options))
    found = cases.explore(problem, max_steps=100_000, checkpoint=tmp_path / "run")
    assert found.converged
    assert jaxelm.distance(problem, found, cases.explore(problem, max_steps=60_000)) < 1e-6


def test_blas_gets_its_threads_back_though_two_calls_overlap():
    def counts():
        return {
            one["num_threads"]
            for one in threadpoolctl.threadpool_info()
            if one["user_api"] == "blas"
        }

    with serial_blas(), threadpoolctl.threadpool_limits(2, "blas"):
        first, second = serial_blas(), serial_blas()
        first.__enter__(), second.__enter__(), first.__exit__(None, None, None)
        assert counts() == {1}
        second.__exit__(None, None, None)
        assert counts() == {2}
