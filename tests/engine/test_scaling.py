"""Devices, processes, precision and memory."""

import socket
import subprocess
import sys
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest

import jaxelm
from jaxelm import models, spaces
from reference import cases, oracles
from reference.cases import explore

_WORKER = """
import sys, jax, jaxelm
rank, address, out = int(sys.argv[1]), *sys.argv[2:]
jaxelm.use_all_cores(2)
jax.distributed.initialize(
    address, 2, rank, coordinator_bind_address=address, cluster_detection_method="deactivate"
)
camel, options = jaxelm.models.camel(), dict(chains=1536, max_time=600, progress=False)
search = jaxelm.explore(camel, max_steps=30_000, weigh=False, checkpoint=out + ".run", **options)
search.save(out + str(rank))
jaxelm.explore(camel, max_steps=150_000, **options).save(f"{out}{rank}-weighed")
"""
_AS_ACCELERATORS = """
import sys, jaxelm
jaxelm.use_all_cores(2)
from jaxelm.engine.runtime import sizes
sizes.on_cpu = lambda: False
sizes._ACCELERATOR_LANES = (8, 128)
jaxelm.explore(jaxelm.models.camel(), max_steps=60_000, progress=False).save(sys.argv[1])
"""
_ALGEBRA = """
import jaxelm
jaxelm.use_all_cores()
import jax.numpy as jnp, numpy as np

def energy(x):
    return jnp.linalg.eigvalsh(np.diag(np.arange(40.0)) + jnp.sum(x**2) * np.ones((40, 40)))[-1]

problem = jaxelm.Problem(energy, jaxelm.spaces.Box([-1, -1], 1))
print(round(jaxelm.explore(problem, max_steps=256, progress=False).energies[0], 6))
"""


def assert_right(truth, landscape):
    wrong, error = cases.errors(truth, landscape)
    assert (wrong, landscape.converged) == (0, True)
    assert np.abs(error).max() < 1e-6


@pytest.mark.slow
def test_two_processes_of_two_devices_give_the_map_that_one_device_does(tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    arguments = ([str(rank), address, str(tmp_path / "map")] for rank in (0, 1))
    workers = [subprocess.Popen([sys.executable, "-c", _WORKER, *args]) for args in arguments]
    try:
        assert [worker.wait(300) for worker in workers] == [0, 0]
    finally:
        for worker in workers:
            worker.kill()
    first, second = (jaxelm.load(tmp_path / f"map{rank}") for rank in (0, 1))
    assert_right(oracles.CAMEL, first)
    np.testing.assert_array_equal(first.mass, second.mass)
    alone = explore(models.camel(), chains=1536, max_steps=30_000)
    assert alone.report.steps == first.report.steps
    assert_right(oracles.CAMEL, alone)
    resumed = explore(
        models.camel(), chains=1536, max_steps=30_000, checkpoint=tmp_path / "map.run"
    )
    np.testing.assert_array_equal(resumed.mass, first.mass)
    first, second = (jaxelm.load(tmp_path / f"map{rank}-weighed") for rank in (0, 1))
    np.testing.assert_array_equal(first.mass, second.mass)
    true = oracles.CAMEL.mass[oracles.match(oracles.CAMEL, first.minima)]
    np.testing.assert_allclose(first.mass, true, atol=0.02)


@pytest.mark.slow
def test_two_devices_laid_out_as_accelerators_give_the_right_map(tmp_path):
    subprocess.run([sys.executable, "-c", _AS_ACCELERATORS, tmp_path / "map"], check=True)
    found = jaxelm.load(tmp_path / "map")
    assert_right(oracles.CAMEL, found)
    true = oracles.CAMEL.mass[oracles.match(oracles.CAMEL, found.minima)]
    np.testing.assert_allclose(found.mass, true, atol=0.03)


@pytest.mark.slow
def test_an_energy_with_linear_algebra_does_not_hang_on_all_cores():
    assert subprocess.check_output([sys.executable, "-c", _ALGEBRA], timeout=120).strip() == b"39.0"


def test_float32_chains_give_float64_minima_and_barriers():
    camel, types = models.camel(), set()

    def energy(x):
        value = camel.energy(x) * np.ones(1)[0]
        types.add(value.dtype.name)
        return value

    found = explore(jaxelm.Problem(energy, camel.space), precision="float32", max_steps=60_000)
    assert types == {"float32", "float64"}
    assert_right(oracles.CAMEL, found)
    true = oracles.CAMEL.mass[oracles.match(oracles.CAMEL, found.minima)]
    np.testing.assert_allclose(found.mass, true, atol=0.03)


def test_what_cannot_fit_is_refused_at_once():
    with pytest.raises(MemoryError, match="Lower chains"):
        explore(models.camel(), chains=10**12)
    huge = jaxelm.Problem(lambda x: jnp.sum(x + jnp.zeros((10**6, 10**6, 1))), spaces.Box([0], 1))
    with pytest.raises(MemoryError, match="Use less data"):
        explore(huge)
    with pytest.raises(RuntimeError, match="Restart"):
        jaxelm.use_all_cores(5)


@pytest.mark.skipif(sys.platform != "linux", reason="reads the limit from /proc")
def test_a_limit_on_the_address_space_is_heeded():
    import resource

    before, room = resource.getrlimit(resource.RLIMIT_AS), 2**31
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + room, before[1]))
    try:
        with pytest.raises(MemoryError, match=r"10,000,000 chains .* may use [12]\.\d\. Lower"):
            explore(models.camel(), chains=10**7)
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)
