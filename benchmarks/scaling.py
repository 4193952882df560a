"""Speed and memory against chains, devices, dimension, data and minima; and being killed."""

import os
import subprocess
import tempfile
import time
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

import jaxelm
from benchmarks.timing import command, isolated, peak_megabytes, time_calls, watching
from jaxelm import models, spaces
from jaxelm.engine.device import Device
from jaxelm.engine.rounds import Rounds
from jaxelm.engine.run import Run
from jaxelm.engine.sampler import Sampler
from tests import cases
from tests.engine.test_checkpoint import contents


def _ripples(x):
    return jnp.sum(0.02 * x**2 + 0.01 * x * jnp.arange(len(x)) - jnp.cos(2 * jnp.pi * x))


def _problem(kind, size):
    if kind == "data":
        return models.gaussian_mixture(
            models.sample_gaussian_mixture(size, 3, separability=3)[0], 3
        )
    if kind == "minima":
        sides = np.array([10] * round(np.log10(size)) + [1] * (4 - round(np.log10(size))))
        return jaxelm.Problem(_ripples, spaces.Box(-0.45 - sides // 2, sides - 0.55 - sides // 2))
    if kind == "iris":
        return models.gaussian_mixture(models.iris()[0], 3)
    return models.rastrigin(size)


def rate(kind, size, options):
    """A warm run's speed in its rounds and as a whole, and the share that is not on a device."""
    problem, options = _problem(kind, size), options | {"progress": False}
    jaxelm.explore(problem, **options | {"max_steps": options["max_steps"] // 8})
    Run._precise = lambda *_: False  # Spend the whole budget.
    places = ((Sampler, "round"), (Rounds, "run"), (Device, "map"))
    rounds, chains, batches = (time_calls(*place, time.perf_counter) for place in places)
    found = jaxelm.explore(problem, **options)
    steps, seconds = found.report.steps, found.report.seconds
    return {
        "minima found": len(found),
        "steps/s in rounds": steps / sum(rounds),
        "evaluations/s in rounds": found.report.evaluations / sum(rounds),
        "steps/s overall": steps / seconds,
        "host share": 1 - (sum(chains) + sum(batches)) / seconds,
        "peak MB": peak_megabytes(),
    }


def until_right(count):
    """Rastrigin in four dimensions."""
    problem, truth, _ = cases.case("rastrigin_4")
    options, right = {"chains": count, "progress": False}, []
    jaxelm.explore(problem, max_steps=count, **options)

    def look(run):
        wrong, error = cases.errors(truth, run._assemble(run._verdict, None))
        if not wrong and np.abs(error).max() < 1e-6:
            right.append(time.perf_counter() - began)
            run._finished = True

    rounds, began = time_calls(Sampler, "round", time.perf_counter), time.perf_counter()
    with watching(Run, "_check", look):
        steps = jaxelm.explore(problem, max_time=60, **options).report.steps
    first = right[0] if right else np.inf
    return {
        "steps/s in rounds": steps / sum(rounds),
        "seconds to the right map": first,
        "peak MB": peak_megabytes(),
    }


def chains():
    for count in (1, 16, 256, 4096, 65536):
        yield {"chains": count} | isolated(until_right, count)


def devices():
    """Medians of three runs, in turns, since a machine's speed drifts."""
    for kind, size, steps in (("rastrigin", 4, 800_000), ("iris", 0, 20_000)):
        runs = [isolated(rate, kind, size, {"max_steps": steps}, cores=n) for n in (1, 2) * 3]
        for cores in (1, 2):
            yield {"case": kind, "devices": cores} | {
                name: float(np.median([run[name] for run in runs[cores - 1 :: 2]]))
                for name in runs[0]
            }


def dimension():
    for size in (3, 30, 300):
        yield {"dimension": size} | isolated(
            rate, "rastrigin", size, {"max_steps": 120_000 // size, "max_minima": 100}
        )


def data():
    for size in (100, 1000, 10_000):
        yield {"rows": size} | isolated(rate, "data", size, {"max_steps": 1000, "chains": 32})


def minima():
    for size in (100, 1000, 10_000):
        yield {"minima": size} | isolated(
            rate, "minima", size, {"max_steps": 300 * size, "max_minima": size}
        )


def resident():
    """Memory over a long run on a landscape with far more minima than are listed."""
    rows, began = {}, time.time()

    def look(_):
        pages = int(Path("/proc/self/statm").read_text().split()[1])
        rows[int(time.time() - began) // 120] = pages * os.sysconf("SC_PAGE_SIZE") / 2**20

    with watching(Sampler, "round", look):
        jaxelm.explore(models.rastrigin(12), max_time=600, progress=False)
    return [{"minutes": 2 * (k + 1), "resident MB": size} for k, size in rows.items()]


def memory():
    yield from isolated(resident)


def resumable(folder, name):
    jax.config.update("jax_compilation_cache_dir", f"{folder}/cache")
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    Run._precise = lambda *_: False
    path = f"{folder}/{name}.run" if name == "killed" else None
    with watching(Sampler, "round", lambda _: print(flush=True)):
        found = jaxelm.explore(
            models.schwefel(3), max_steps=1_000_000, checkpoint=path, progress=False
        )
    found.save(f"{folder}/{name}")


def kills():
    """SIGKILL at a random moment of the second after the first round of each call."""
    with tempfile.TemporaryDirectory() as folder:
        isolated(resumable, folder, "whole")
        killed = 0
        for delay in np.random.default_rng(0).uniform(0, 1, 20):
            with subprocess.Popen(
                command(resumable, folder, "killed"), stdout=subprocess.PIPE
            ) as run:
                run.stdout.readline()
                time.sleep(delay)
                killed += run.poll() is None
                run.kill()
        isolated(resumable, folder, "killed")
        whole, resumed = (contents(jaxelm.load(f"{folder}/{name}")) for name in ("whole", "killed"))
    yield {"kills": killed, "same bits": whole == resumed}
