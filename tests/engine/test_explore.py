"""How a run behaves: bad input, repeatability, compilation and interruption."""

import math
import signal
import sys
import threading

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxelm
from jaxelm import models, spaces
from jaxelm.engine.run.mixing import gelman_rubin
from jaxelm.engine.runtime.budget import Spent
from jaxelm.engine.sampling import WangLandau, benches
from jaxelm.engine.search.continuous.pairs import Pairs
from jaxelm.engine.search.discrete.ridges import Ridges
from jaxelm.spaces import Box
from reference import oracles
from reference.cases import explore

SQUARE = Box([-2, -2], [2, 2])


@pytest.mark.parametrize(
    ("energy", "message"),
    [
        (lambda x: x**2, r"scalar, got shape \(2,\)"),
        (lambda x: (x[0], x[1]), "scalar, got tuple"),
        (lambda x: jnp.sum(x > 0), "floating-point"),
        (lambda x: math.sin(x[0]), "cannot trace the energy"),
        (lambda x: np.sin(x).sum(), "jax.numpy in place of NumPy"),
        (lambda x: x[0] if x[0] > 0 else x[1], "jnp.where"),
        (lambda x: jnp.log(-1 - x @ x), "NaN or infinite at all"),
    ],
)
def test_bad_energies_are_explained(energy, message):
    with pytest.raises((TypeError, ValueError), match=message):
        explore(jaxelm.Problem(energy, SQUARE))


@pytest.mark.parametrize(
    "options",
    [
        {"temperature": 0},
        {"max_time": -1},
        {"max_steps": 0},
        {"chains": 2.5},
        {"max_minima": 0},
        {"seed": -1},
    ],
)
def test_bad_options_are_named(options):
    with pytest.raises((TypeError, ValueError), match=next(iter(options))):
        explore(models.camel(), **options)


def test_bad_problems_are_explained():
    with pytest.raises(TypeError, match=r"jaxelm\.spaces"):
        jaxelm.Problem(jnp.sum, [(0, 1)])
    with pytest.raises(TypeError, match="only numbers"):
        jaxelm.Problem(jnp.sum, SQUARE, {"name": "text"})
    with pytest.raises(ValueError, match=r"starts\[1\] lies outside"):
        explore(jaxelm.Problem(jnp.sum, SQUARE, starts=[[0, 0], [5, 0]]))


def test_same_seed_same_map_whatever_the_clock_thread_or_temperature(monkeypatch):
    first, runs = explore(models.camel(), max_steps=20_000), []
    monkeypatch.setattr(benches, "_CALLS_UNWATCHED", 0)
    thread = threading.Thread(
        target=lambda: runs.append(explore(models.camel(), max_steps=20_000, temperature=3))
    )
    thread.start()
    thread.join()
    np.testing.assert_array_equal(runs[0].barriers(), first.barriers())
    np.testing.assert_array_equal(runs[0].at_temperature(1).mass, first.mass)
    assert (explore(models.camel(), max_steps=20_000, seed=1).mass != first.mass).any()
    assert not jax.config.jax_enable_x64


def test_a_second_call_or_new_data_compiles_nothing():
    compilations = []

    def energy(x, tilt):
        return jnp.sum((x**2 - 1) ** 2 + tilt * x)

    def listen(event, *_, **__):
        compilations.extend([event] * ("backend_compile" in event))

    problem = jaxelm.Problem(energy, SQUARE, 0.1)
    explore(problem, max_steps=10_000)
    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        explore(problem, max_steps=30_000, seed=1)
        other = explore(jaxelm.Problem(energy, Box([-3, -3], [3, 4]), 0.3), max_steps=10_000)
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)
    assert not compilations
    assert other.energies[0] < -0.6


@pytest.mark.parametrize("terminal", [False, True])
def test_ctrl_c_returns_the_map_so_far(monkeypatch, capsys, terminal):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    one_round = WangLandau.step

    def interrupted(*args):
        signal.raise_signal(signal.SIGINT)
        return one_round(*args)

    monkeypatch.setattr(WangLandau, "step", interrupted)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        landscape = jaxelm.explore(models.camel())
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, previous)
    assert landscape.energies[0] == pytest.approx(-1.031628, abs=1e-6)
    assert not landscape.converged
    assert "interrupted" in str(landscape.report)
    assert ("of budget" in capsys.readouterr().err) == terminal


def test_a_spent_clock_still_gives_a_map():
    landscape = jaxelm.explore(models.camel(), max_time=1e-3, progress=False)
    assert landscape.energies[0] == pytest.approx(-1.031628, abs=1e-6)
    assert np.isnan(landscape.mass).all()
    assert "unknown" in str(landscape)


@pytest.mark.parametrize("kind", ["continuous", "discrete"])
def test_minima_are_joined_by_bounds_if_no_time_is_left_to_refine(kind, monkeypatch):
    couplings = oracles.glass(16, 0)
    problem = models.camel() if kind == "continuous" else models.ising(couplings)
    truth = explore(problem) if kind == "continuous" else jaxelm.exact(problem)

    def too_late(*_):
        raise Spent

    for search in (Pairs, Ridges):
        monkeypatch.setattr(search, "step", too_late)
    found = explore(problem, max_steps=4000)
    order = jaxelm.locate(problem, truth, found.minima)
    assert len(found) > 3
    assert np.isfinite(found.barriers()).all()
    assert (found.barriers() >= truth.barriers()[np.ix_(order, order)] - 1e-8).all()
    assert not found.converged


@pytest.mark.slow
def test_two_chains_are_enough():
    assert len(explore(models.camel(), chains=2, max_steps=5000)) == 6


def test_gelman_rubin_notices_groups_that_differ():
    samples, group = np.random.default_rng(0).normal(size=(2000, 3)), np.arange(2000) % 2
    assert gelman_rubin(samples, group) == pytest.approx(1, abs=0.01)
    # Means one deviation apart have variance 1/2, which counts (m + 1) / m times.
    assert gelman_rubin(samples + np.outer(group, [0, 1, 0]), group) == pytest.approx(
        1.75**0.5, abs=0.05
    )


def test_float32_gives_the_volume_of_a_basin_in_which_it_underflows():
    def energy(x):
        near, far = 70 + 2 * jnp.sum((x - 1) ** 2), 90 + 8 * jnp.sum((x + 1.5) ** 2)
        return -jnp.log(jnp.exp(-near) + jnp.exp(-far))

    problem = jaxelm.Problem(energy, spaces.Box([-3, -3], 3))
    narrow, wide = (explore(problem, precision=name) for name in ("float32", "float64"))
    assert wide.volume[1] > 0.01
    assert abs(narrow.volume[1] - wide.volume[1]) < 4 * np.hypot(
        narrow.volume_error[1], wide.volume_error[1]
    )


def test_a_list_that_ends_among_equal_minima_vouches_for_none_of_those():
    """Rastrigin's function has one minimum at 0, and four at 3.62."""
    found = explore(models.rastrigin(2), max_minima=3, max_steps=20_000)
    assert len(found) == 3
    assert found.report.up_to == found.energies[0]
