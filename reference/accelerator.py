"""An H100 without a card: its sizes on the CPU, and every kernel in the form that it would get."""

import contextlib
from unittest import mock

import jax.numpy as jnp
import numpy as np

import jaxelm
from jaxelm import models, spaces
from jaxelm.compat import xla
from jaxelm.engine.runtime import library, limits, sizes
from jaxelm.kernels.steps import Step
from reference import cases, oracles

H100_BYTES = 60 * 2**30
"""What JAX takes of its memory by default."""


@contextlib.contextmanager
def as_an_h100(inspect=None):
    """If given, `inspect(jitted, arguments)` sees each kernel. All are then made anew."""
    lowered = xla.lowered

    def shown(jitted, *arguments):
        inspect(jitted, arguments)
        return lowered(jitted, *arguments)

    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch.object(sizes, "on_cpu", lambda: False))
        stack.enter_context(mock.patch.object(limits, "device_memory", lambda: H100_BYTES))
        if inspect:
            stack.enter_context(mock.patch.object(xla, "lowered", shown))
            stack.enter_context(mock.patch.object(library, "_versions", lambda: id(inspect)))
            stack.enter_context(mock.patch.dict("os.environ", JAXELM_CACHE="off"))
        yield


def tour():
    """Small calls that between them use every step, and every kind of kernel."""
    camel = models.camel()
    found = cases.explore(camel, max_steps=100_000, weigh=True)
    jaxelm.draw(camel, found, 100)
    jaxelm.connect(camel, *found.minima[:2])
    cases.explore(camel, max_steps=500, precision="float32")
    cases.explore(models.ising(oracles.glass(16, 0)), max_steps=400_000, weigh=True)
    cases.explore(models.lennard_jones(5), max_steps=1000)

    mixture = models.gaussian_mixture(np.random.default_rng(0).normal(size=(12, 1)), 2)
    jaxelm.draw(mixture, cases.explore(mixture, max_steps=1000), 10)
    cases.explore(mixture, max_steps=500, precision="float32")
    kinked = jaxelm.Problem(lambda x: 20 * abs(x[1] - x[0] ** 2) + x @ x, spaces.Box([-2, -2], 2))
    cases.explore(kinked, max_steps=500)
    wells = jaxelm.Problem(lambda x: jnp.sum(6 * (x**2 - 1) ** 2), spaces.Box([-2] * 10, 2))
    jaxelm.draw(wells, cases.explore(wells, max_steps=2000, max_minima=50), 10)


def steps(kind=Step):
    """Every step that can be run."""
    for part in kind.__subclasses__():
        yield from () if part.__name__.startswith("_") else (part,)
        yield from steps(part)
