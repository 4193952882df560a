"""Speed and memory against chains, devices, dimension, data and minima; budgets; being killed."""

import contextlib
import os
import signal
import subprocess
import tempfile
import threading
import time

import jax.numpy as jnp
import numpy as np

import jaxelm
from benchmarks.problems import KINDS
from benchmarks.timing import command, isolated, peak_megabytes, resident, watched
from jaxelm import models, spaces
from reference import cases


def rate(kind, size, options):
    """A warm search's speed in its rounds and as a whole, and the share that is not on a device."""
    problem, options = KINDS[kind](size), options | {"weigh": False, "stop_early": False}
    watched(problem, **options)  # Some kernels are compiled only late in a run.
    began = time.perf_counter()
    found, (*_, last) = watched(problem, seed=1, **options)
    seconds = time.perf_counter() - began
    return {
        "minima found": len(found),
        "steps/s in rounds": last.effort.steps / last.chain_seconds,
        "evaluations/s in rounds": last.effort.evaluations / last.chain_seconds,
        "steps/s overall": last.effort.steps / seconds,
        "host share": 1 - last.device_seconds / seconds,
        "bytes to the host a step": last.fetched / last.effort.steps,
        "peak MB": peak_megabytes(),
    }


def until_right(count):
    """Rastrigin in four dimensions."""
    problem, truth, _ = cases.case("rastrigin_4")
    watched(problem, max_steps=count, chains=count)

    def decide(status):
        right = status.ended and cases.is_right(truth, status.landscape())
        return right

    found, (*_, last) = watched(problem, decide, max_time=60, chains=count, stop_early=False)
    return {
        "steps/s in rounds": last.effort.steps / last.chain_seconds,
        "seconds to the right map": last.seconds if cases.is_right(truth, found) else np.inf,
        "peak MB": peak_megabytes(),
    }


def chains():
    for count in (1, 16, 256, 4096, 65536):
        yield {"chains": count} | isolated(until_right, count)


def million():
    options = {"chains": 2**20, "max_steps": 2**22}
    yield {"chains": 2**20} | isolated(rate, "rastrigin", 6, options)


def host():
    for kind, size, options in (
        ("rastrigin", 4, {"chains": 65536, "max_steps": 3_000_000}),
        ("iris", 3, {"max_steps": 20_000}),
        ("minima", 10_000, {"max_steps": 3_000_000, "max_minima": 10_000}),
    ):
        yield {"case": f"{kind} {size}"} | isolated(rate, kind, size, options)


def devices():
    """Medians of three runs, in turns, since a machine's speed drifts."""
    for kind, size, options in (
        ("rastrigin", 6, {"chains": 65536, "max_steps": 800_000}),
        ("iris", 3, {"max_steps": 10_000}),
    ):
        with tempfile.TemporaryDirectory() as cache:
            runs = [
                isolated(rate, kind, size, options, cores=n, JAXELM_CACHE=cache) for n in (1, 2) * 3
            ]
        for cores in (1, 2):
            own = runs[cores - 1 :: 2]
            medians = {name: float(np.median([run[name] for run in own])) for name in runs[0]}
            yield {"case": kind, "devices": cores} | medians


def dimension():
    for size in (3, 30, 300):
        options = {"max_steps": 120_000 // size, "max_minima": 100}
        yield {"dimension": size} | isolated(rate, "rastrigin", size, options)


def data():
    for size in (100, 1000, 10_000):
        yield {"rows": size} | isolated(rate, "mixture", size, {"max_steps": 1000, "chains": 32})


def minima():
    for size in (100, 1000, 10_000):
        options = {"max_steps": 300 * size, "max_minima": size}
        yield {"minima": size} | isolated(rate, "minima", size, options)


def long_run():
    """Memory over a long run on a landscape with far more minima than are listed."""
    rows = {}

    def look(status):
        rows[int(status.seconds) // 120] = resident()["resident MB"]

    watched(models.rastrigin(12), look, max_time=600)
    return [{"minutes": 2 * (k + 1), "resident MB": size} for k, size in rows.items()]


def memory():
    yield from isolated(long_run)


def many_closures(count):
    """Each energy has a constant of its own, and so its own code."""
    rows = []
    for number in range(1, count + 1):

        def energy(x, tilt=number / 1000):
            return jnp.sum((x**2 - 1) ** 2 + tilt * x)

        cases.explore(jaxelm.Problem(energy, spaces.Box([-2], [2])), max_steps=64, chains=16)
        if number % (count // 10) == 0:
            rows.append({"energies": number} | resident())
    return rows


def closures():
    yield from isolated(many_closures, 300)


def timed(kind, size, seconds):
    if kind == "ring":  # Nearly every resting state is a shelf, and shelves are wide.
        problem = jaxelm.Problem(lambda s: -1.0 * (s @ jnp.roll(s, 1)), spaces.Spins(size))
    else:
        problem = KINDS[kind](size)
    began = time.perf_counter()
    found = jaxelm.explore(problem, max_time=seconds, progress=False)
    seconds = time.perf_counter() - began
    return {
        "seconds": seconds,
        "minima": len(found),
        "steps": found.report.steps,
        "peak MB": peak_megabytes(),
    }


def interrupted(kind, size, seconds):
    """How long the call goes on after Ctrl-C."""
    problem = KINDS[kind](size)
    threading.Timer(seconds, signal.raise_signal, [signal.SIGINT]).start()
    began = time.perf_counter()
    with contextlib.suppress(KeyboardInterrupt):
        jaxelm.explore(problem, max_time=10 * seconds, progress=False)
    return time.perf_counter() - began - seconds


def budgets():
    for kind, size in (("mixture", 200_000), ("mixture", 1_000_000), ("atoms", 380), ("ring", 24)):
        late = isolated(interrupted, kind, size, 15) if kind in KINDS else ""
        for seconds in (20, 60):
            row = {"case": f"{kind} {size}", "max_time": seconds, "seconds after Ctrl-C": late}
            yield row | isolated(timed, kind, size, seconds)


def resumable(folder, name):
    path = f"{folder}/{name}.run" if name == "killed" else None
    options = {"max_steps": 500_000, "stop_early": False, "checkpoint": path}
    found = watched(models.schwefel(3), lambda s: s.effort.steps and print(flush=True), **options)[
        0
    ]
    found.save(f"{folder}/{name}")


def kills():
    """SIGKILL at a random moment of the second after each call's chains have begun."""
    with tempfile.TemporaryDirectory() as folder:
        isolated(resumable, folder, "whole", JAXELM_CACHE=folder)
        job = command(resumable, folder, "killed")
        killed = 0
        for delay in np.random.default_rng(0).uniform(0, 1, 20):
            environment = os.environ | {"JAXELM_CACHE": folder}
            with subprocess.Popen(job, stdout=subprocess.PIPE, env=environment) as run:
                run.stdout.readline()
                time.sleep(delay)
                killed += run.poll() is None
                run.kill()
        isolated(resumable, folder, "killed", JAXELM_CACHE=folder)
        whole, resumed = (cases.contents(jaxelm.load(f"{folder}/{n}")) for n in ("whole", "killed"))
    yield {"kills": killed, "same bits": whole == resumed}
