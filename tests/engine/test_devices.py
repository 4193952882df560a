"""The driver's and the evaluator's ways on each kind of device. All must give the same map."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxelm
from jaxelm import models, spaces
from jaxelm.compat import lapack
from jaxelm.engine.runtime import driver, evaluator
from reference import accelerator, cases, oracles


def test_the_camel_converges_with_an_h100s_sizes_on_a_cpus_steps():
    with accelerator.as_an_h100():
        found = cases.explore(models.camel(), max_steps=20_000)
    assert cases.explore(models.camel(), max_steps=20_000).converged
    assert found.converged
    assert cases.is_right(oracles.CAMEL, found)


@pytest.mark.slow(ci=True)
def test_16_spins_converge_with_an_h100s_sizes_on_a_cpus_steps():
    couplings = oracles.glass(16, 0)
    with accelerator.as_an_h100():
        found = cases.explore(models.ising(couplings), max_steps=20_000)
    assert cases.explore(models.ising(couplings), max_steps=20_000).converged
    assert found.converged
    assert cases.bit_errors(oracles.glass_energies(couplings), found, found.minima > 0)[0]


@pytest.mark.slow(ci=True)
def test_every_kernel_lowers_for_cuda_and_calls_no_host():
    texts = {}

    def lower(jitted, arguments):
        texts[jitted.__name__] = (
            jitted.trace(*arguments).lower(lowering_platforms=("cuda",)).as_text()
        )

    with accelerator.as_an_h100(lower):
        accelerator.tour()
        cases.explore(models.camel(), max_evaluations=400)
    loops = {f"{step.__name__}_loop" for step in accelerator.steps()}
    # A loop could not stop at a limit on the evaluations, so a thrifty step is never fused.
    assert loops - {"ThriftyNewton_loop"} | {"ThriftyNewton_tick"} <= texts.keys()
    assert not [name for name, text in texts.items() if "callback" in text or "lapack" in text]


def test_a_long_run_fuses_its_steps_and_keeps_the_map(monkeypatch):
    fused, make = set(), driver.Drive._loop
    monkeypatch.setattr(driver, "_LONG_RUN", 100)
    monkeypatch.setattr(driver.Drive, "_loop", lambda drive: fused.add(drive._step) or make(drive))
    camel = models.camel()
    found = cases.explore(jaxelm.Problem(lambda x: camel.energy(x) + 0.0, camel.space))
    assert fused
    assert found.converged
    assert cases.is_right(oracles.CAMEL, found)


@pytest.mark.parametrize("rows", [1, 63, 700])
def test_threads_that_share_a_batch_give_every_row_its_own_answer(rows, monkeypatch):
    monkeypatch.setattr(evaluator, "cores_per_device", lambda: 3)
    rng = np.random.default_rng(0)
    table, targets = rng.normal(size=(4000, 2)), rng.normal(size=4000)
    problem = jaxelm.Problem(lambda x: jnp.sum((table @ x - targets) ** 2), spaces.Box([-1, -1], 1))
    x = rng.uniform(-1, 1, (rows, 2))
    np.testing.assert_allclose(jaxelm.evaluate(problem, x), ((x @ table.T - targets) ** 2).sum(1))
    fit = np.linalg.lstsq(table, targets)[0]
    np.testing.assert_allclose(jaxelm.descend(problem, x), np.tile(fit, (rows, 1)), atol=1e-4)


@pytest.mark.parametrize(
    ("function", "safe"),
    [
        (jnp.tanh, True),
        (jnp.linalg.cholesky, True),
        (jnp.fft.fft, False),
        (lambda a: jax.pure_callback(np.tanh, a, a), False),
    ],
)
@pytest.mark.skipif(jax.default_backend() != "cpu", reason="it is about the CPU's routines")
def test_only_code_that_cannot_block_runs_side_by_side(function, safe):
    assert lapack.runs_side_by_side(jax.jit(function).lower(jnp.eye(4)).compile()) == safe
