"""Each test shows what a workaround is for. When one fails, that workaround can go."""

import subprocess
import sys

import jax
import jax.numpy as jnp
import jaxlib.version
import numpy as np
import pytest
from jax.experimental import serialize_executable

from jaxelm.compat import lapack, xla
from jaxelm.compat.fences import Fence
from jaxelm.compat.sharing import sharing_work

on_cpu = pytest.mark.skipif(jax.default_backend() != "cpu", reason="a workaround for the CPU")
_STORED = """
import pickle, sys, jax, numpy as np
from jax.experimental import serialize_executable as code
if sys.argv[1] == "store":
    compiled = jax.jit(jax.numpy.linalg.cholesky).lower(np.eye(2, dtype="f4")).compile()
    open(sys.argv[2], "wb").write(pickle.dumps(code.serialize(compiled)))
else:
    from jaxelm.compat import lapack
    stored = pickle.load(open(sys.argv[2], "rb"))
    lapack.load_routines(stored[0])
    compiled = code.deserialize_and_load(*stored)
    print(compiled(4 * np.eye(2, dtype="f4"))[0, 0])
"""


def copies_of_a_product(fence):
    def function(x, unknown):
        product = fence(unknown)(x[:1] * x[1:])
        return product + x[:1], product - x[1:]

    with jax.enable_x64(True):
        lowered = jax.jit(function).lower(np.ones((2, 100)), 1.0)
        return lowered.compile(xla.compiler_options()).as_text().count(" multiply(")


@on_cpu
def test_xla_repeats_an_expression_unless_it_is_fenced():
    assert copies_of_a_product(lambda _: lambda value: value) == 2
    assert copies_of_a_product(Fence) == 1


def test_a_fence_changes_no_value():
    values = (
        np.array([np.inf, -0.0, 1e-300, np.pi]),
        np.array([True, False]),
        np.uint32([2**32 - 1]),
    )
    with jax.enable_x64(True):
        fenced = jax.jit(lambda values, unknown: Fence(unknown)(values))(values, 0)
    assert [np.asarray(a).tobytes() for a in fenced] == [a.tobytes() for a in values]


def exponentials_in_a_loop(call):
    """Also returns the loop's result."""

    def odds(x, data):
        return jnp.exp(x * (data - data.mean()))

    def function(x, data):
        def both(x):
            return jax.jit(lambda x: odds(x, data).sum())(x), odds(x, data) / 9

        return jax.lax.while_loop(lambda s: s[0] < 0, lambda s: call(both, s[1]), (-1.0, x))

    arguments = np.linspace([0, 1], [1, 3], 8, dtype=np.float32).T
    code = jax.jit(function).lower(*arguments).compile(xla.compiler_options())
    return code.as_text().count(" exponential("), code(*arguments)


@on_cpu
def test_xla_repeats_work_on_data_in_a_loop_unless_it_is_shared():
    plain, expected = exponentials_in_a_loop(lambda function, x: function(x))
    shared, found = exponentials_in_a_loop(sharing_work)
    assert (plain, shared) == (2, 1)
    np.testing.assert_allclose(np.hstack(found), np.hstack(expected), rtol=1e-6)


def test_sharing_work_tells_constants_and_options_apart():
    def function(x):
        signed = [1 / (x * zero) for zero in (0.0, -0.0)]
        return *signed, x + np.arange(2), x + np.arange(1, 3), x**2, x**3, x + 1, x + 1

    x = jnp.array([2.0, 3.0])
    np.testing.assert_array_equal(jax.jit(lambda x: sharing_work(function, x))(x), function(x))


@on_cpu
def test_some_compiler_option_still_exists():
    assert xla.compiler_options().items() <= xla.CPU_OPTIONS.items()
    assert xla.compiler_options()


def test_the_machine_is_told_by_its_instruction_set():
    described = xla.machine(jax.devices()[:1])
    assert described == xla.machine(jax.devices()[:1])
    assert jax.default_backend() != "cpu" or not described.startswith("(None")


@on_cpu
def test_stored_code_loads_without_a_false_alarm(capfd):
    ones = np.ones(3, np.float32)
    binary, *trees = serialize_executable.serialize(jax.jit(jnp.negative).lower(ones).compile())
    device = jax.devices()[:1]
    serialize_executable.deserialize_and_load(binary, *trees, execution_devices=device)
    affected = b"+avx512" in binary and jaxlib.version.__version_info__ < xla.QUIET_FROM
    assert ("SIGILL" in capfd.readouterr().err) == affected

    quiet = xla.without_false_alarm(binary)
    code = serialize_executable.deserialize_and_load(quiet, *trees, execution_devices=device)
    assert np.array_equal(code(ones), -ones)
    assert not capfd.readouterr().err


@on_cpu
def test_batched_lapack_counts_as_blocking_until_jaxlib_is_fixed():
    matrices = np.stack([np.eye(2)] * 3)
    batched = jax.make_jaxpr(jnp.linalg.eigh)(matrices).jaxpr
    assert lapack.blocks(batched) == (jaxlib.version.__version_info__ < lapack.FIXED_IN)
    assert not lapack.blocks(jax.make_jaxpr(lapack.singly(jnp.linalg.eigh))(matrices).jaxpr)
    assert lapack.blocks(jax.make_jaxpr(jnp.fft.fft)(matrices).jaxpr)


@on_cpu
def test_stored_code_can_call_lapack_in_a_new_process(tmp_path):
    """Without `load_routines` the second process crashes; once it does not, that can go."""
    for job in ("store", "load"):
        output = subprocess.check_output([sys.executable, "-c", _STORED, job, tmp_path / "code"])
    assert float(output) == 2
