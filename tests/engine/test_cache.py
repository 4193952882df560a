"""Compiled code: kept between processes, never stale, private, bounded, and freed."""

import collections
import gc
import os
import subprocess
import sys
import weakref

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxelm
from jaxelm.engine.runtime import cache, library
from jaxelm.engine.runtime.inspection import inspect
from jaxelm.spaces import Box

LINE = Box([-2], [2])
_SCRIPT = """
import jax, jaxelm
from reference import cases
before = dict(jax.config.values)
names = []
jax.monitoring.register_event_duration_secs_listener(
    lambda event, _, fun_name=None, **__: names.extend([fun_name] * ("backend_compile" in event))
)
found = cases.explore(jaxelm.models.camel(), max_steps=3000)
assert jax.config.values == before
print(hash(found.mass.sum() + found.mass[0]), *(name for name in names if "stage" not in name))
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv(cache.SETTING, str(tmp_path))
    monkeypatch.setattr(library, "_LIBRARIES", collections.OrderedDict())
    return tmp_path / "compiled"


def as_a_new_process(energy):
    """The energy at 1, and whether that had to compile."""
    library._LIBRARIES.clear()
    names = []

    def listen(event, _, fun_name=None, **__):
        names.extend([fun_name] * ("backend_compile" in event))

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        value = jaxelm.evaluate(jaxelm.Problem(energy, LINE), [[1.0]])[0]
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)
    return value, "jit(values)" in names


def digest(energy):
    with jax.enable_x64(True):
        return inspect(jaxelm.Problem(energy, LINE)).digest


def scaled(factor):
    return lambda x: jnp.sum(factor * x)


def test_a_second_process_compiles_nothing_and_gives_the_same_map(folder):
    first, second = (
        subprocess.check_output([sys.executable, "-c", _SCRIPT]).split() for _ in range(2)
    )
    assert second == first[:1]


def test_stored_code_serves_an_equal_energy_and_no_other(folder):
    assert as_a_new_process(scaled(2.0)) == (2, True)
    assert as_a_new_process(scaled(2.0)) == (2, False)
    assert as_a_new_process(scaled(2 + 1e-15)) == (2 + 1e-15, True)


def test_another_version_gets_no_stored_code(folder, monkeypatch):
    as_a_new_process(scaled(2.0))
    monkeypatch.setattr(library, "_versions", lambda: "another")
    assert as_a_new_process(scaled(2.0)) == (2, True)


def with_slope(factor):
    function = jax.custom_jvp(lambda x: jnp.sum(x))
    function.defjvps(lambda change, _, x: jnp.sum(factor * change))
    return function


def with_pullback(factor):
    function = jax.custom_vjp(lambda x: jnp.sum(x))
    function.defvjp(lambda x: (jnp.sum(x), None), lambda _, slope: (factor * slope[None],))
    return function


def long(last):
    return np.append(np.ones(10_000), last)


def with_keys(seed):
    keys = jax.random.split(jax.random.key(int(seed)), 1000)
    return lambda x: jnp.sum(x * jax.vmap(jax.random.normal)(keys))


def with_reference(factor):
    cell = jax.new_ref(jnp.full(3, factor))
    return lambda x: jnp.sum(x * cell[...])


def test_energies_that_differ_in_a_large_array_share_no_code(folder):
    first, second = (jaxelm.Problem(scaled(long(last)), LINE) for last in (1.0, 2.0))
    assert [jaxelm.evaluate(problem, [[1.0]])[0] for problem in (first, second)] == [10_001, 10_002]
    assert as_a_new_process(scaled(long(3.0))) == (10_003, True)
    assert as_a_new_process(scaled(long(3.0)))[0] == 10_003


@pytest.mark.parametrize(
    "make",
    [
        lambda k: scaled(long(k)),
        lambda k: scaled(jnp.asarray(long(k))),
        lambda k: jax.jit(scaled(long(k))),
        lambda k: jax.checkpoint(scaled(long(k))),
        lambda k: lambda x: jax.lax.cond(x[0] > 0, jax.jit(scaled(long(k))), jnp.sum, x),
        lambda k: lambda x: jnp.sum(x * jax.jit(lambda: long(k))()),
        lambda k: with_slope(long(k)),
        with_reference,
        with_keys,
        lambda k: lambda x: jax.lax.fori_loop(0, 3, lambda _, e: e + np.full(99, k)[7] * x[0], 0.0),
        lambda k: lambda x: jnp.sum(x * (x if k == 1 else jax.lax.stop_gradient(x))),
        with_slope,
        with_pullback,
    ],
)
def test_whatever_changes_an_energy_or_its_gradient_changes_its_digest(make):
    with jax.enable_x64(True):
        assert digest(make(1.0)) == digest(make(1.0)) != digest(make(2.0))


def test_an_energy_that_calls_back_into_python_is_not_stored(folder):
    def calling(factor):
        shape = jax.ShapeDtypeStruct((), np.int32)
        return lambda x: x[0] * jax.pure_callback(lambda: np.int32(factor), shape)

    assert [as_a_new_process(calling(k)) for k in (2, 3, 3)] == [(2, True), (3, True), (3, True)]


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:100], lambda b: b[:-1] + b"?"])
def test_a_damaged_entry_only_costs_time(folder, damage):
    as_a_new_process(scaled(2.0))
    for path in folder.iterdir():
        path.write_bytes(damage(path.read_bytes()))
    assert as_a_new_process(scaled(2.0)) == (2, True)
    assert as_a_new_process(scaled(2.0)) == (2, False)


@pytest.mark.parametrize("setting", ["off", "file/below"])
def test_the_cache_can_be_off_or_unwritable(folder, setting, monkeypatch):
    monkeypatch.chdir(folder.parent)
    (folder.parent / "file").touch()
    monkeypatch.setenv(cache.SETTING, setting)
    assert [as_a_new_process(scaled(2.0)) for _ in range(2)] == [(2, True)] * 2
    assert [path.name for path in folder.parent.iterdir()] == ["file"]


@pytest.mark.skipif(not hasattr(os, "getuid"), reason="POSIX permissions")
def test_nothing_is_loaded_that_others_could_have_written(folder):
    as_a_new_process(scaled(2.0))
    assert not any(path.stat().st_mode & 0o077 for path in (folder, *folder.iterdir()))
    for path in folder.iterdir():
        path.chmod(0o666)
    assert as_a_new_process(scaled(2.0)) == (2, True)
    folder.chmod(0o777)
    assert as_a_new_process(scaled(2.0)) == (2, True)


def test_the_cache_stays_within_its_size(folder, monkeypatch):
    as_a_new_process(scaled(2.0))
    limit = 2 * sum(path.stat().st_size for path in folder.iterdir())
    monkeypatch.setattr(cache, "MOST_BYTES", limit)
    for factor in range(3, 15):
        as_a_new_process(scaled(factor * 1.0))
    assert sum(path.stat().st_size for path in folder.iterdir()) <= limit
    assert as_a_new_process(scaled(14.0)) == (14, False)


def test_an_energy_that_is_gone_is_freed():
    energy = scaled(3.0)
    jaxelm.descend(jaxelm.Problem(energy, LINE), [[1.0]])
    held = weakref.ref(energy)
    del energy
    gc.collect()
    assert held() is None


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="an accelerator fuses every step")
def test_a_new_energy_compiles_nothing_but_its_evaluator():
    names = []

    def listen(event, _, fun_name=None, **__):
        names.extend([fun_name] * ("backend_compile" in event))

    def explore(energy):
        return jaxelm.explore(jaxelm.Problem(energy, Box([-3, -3], 3)), progress=False)

    with jax.enable_x64(True):  # So that no plain call is needed, which compiles op by op.
        explore(lambda x: jnp.sum((x**2 - 1) ** 2) + 0.1 * x[0])
        jax.monitoring.register_event_duration_secs_listener(listen)
        try:
            found = explore(lambda x: jnp.sum(x**2 + 2 * jnp.cos(2 * x)) + 0.2 * x[0] * x[1])
        finally:
            jax.monitoring.unregister_event_duration_listener(listen)
    assert (len(found), found.converged, found.report.mass_converged) == (4, True, True)
    assert names == ["jit(slopes)"]


def test_the_code_of_many_live_energies_is_bounded(folder):
    problems = [jaxelm.Problem(scaled(k * 1.0), LINE) for k in range(2 * library.MOST_LIBRARIES)]
    assert [jaxelm.evaluate(one, [[1.0]])[0] for one in problems] == list(range(len(problems)))
    assert len(library._LIBRARIES) == library.MOST_LIBRARIES
