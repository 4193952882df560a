"""JAX's default device beside the CPU: how well the chains use it, and the time to the tree.

python -m benchmarks.accelerator [--max-time 60]
"""

import argparse
import contextlib
import shutil
import subprocess
import time

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.problems import KINDS
from benchmarks.tables import table
from benchmarks.timing import isolated, watched
from jaxelm.engine.session import Session, in_64_bits

CASES = {"schwefel": (3, 512), "iris": (3, 10), "atoms": (13, 10)}
"""Each one's size, and the lowest minima whose tree has to be right."""
_WARM_UP_SWEEPS = 4
_BARE_SECONDS = 2.0
_TICKS = 20


def bare_rate(problem):
    """Evaluations a second of a loop that does nothing but the batched gradient, on one device."""
    with in_64_bits():
        session = Session(problem)
        x = session.draw(np.random.default_rng(0), session.layout.lanes)[1]

        objective = session.objective

        @jax.jit
        def loop(x):
            def tick(_, x):
                energy, gradient = jax.vmap(jax.value_and_grad(objective.raw_energy))(x)
                return x - 1e-300 * jnp.tanh(gradient + energy[:, None])

            return jax.lax.fori_loop(0, _TICKS, tick, x)

        loop(x).block_until_ready()
        began, calls = time.perf_counter(), 0
        while (seconds := time.perf_counter() - began) < _BARE_SECONDS:
            loop(x).block_until_ready()
            calls += 1
    return calls * _TICKS * len(x) / seconds, session.layout.chains


@contextlib.contextmanager
def utilisation():
    """A list that gets the first GPU's busy shares, as NVIDIA's driver reports them."""
    shares = []
    if jax.default_backend() != "gpu" or not shutil.which("nvidia-smi"):
        yield shares
        return
    query = [
        "--query-gpu=utilization.gpu",
        "--format=csv,noheader,nounits",
        "--id=0",
        "-lms",
        "200",
    ]
    with subprocess.Popen(["nvidia-smi", *query], stdout=subprocess.PIPE, text=True) as driver:
        try:
            yield shares
        finally:
            driver.terminate()
        shares += [int(word) / 100 for word in driver.stdout.read().split() if word.isdigit()]


def measure(kind, seconds):
    size, lowest = CASES[kind]
    problem = KINDS[kind](size)
    bare, chains = bare_rate(problem)
    watched(problem, max_steps=_WARM_UP_SWEEPS * chains, weigh=False)
    trees = []

    def keep(status):
        if status.ended:
            trees.append((status.seconds, _summary(status.landscape(), lowest)))

    with utilisation() as busy:
        last = watched(problem, keep, max_time=seconds, stop_early=False, weigh=False)[1][-1]
    rate = last.effort.evaluations / last.chain_seconds / jax.device_count()
    row = {
        "case": kind,
        "device": f"{jax.device_count()} x {jax.devices()[0].device_kind}",
        "chains": chains,
        "evaluations/s a device": rate,
        "share of the bare loop": rate / bare,
        "share of the time in kernels": last.device_seconds / last.seconds,
        "busy share": float(np.mean(busy)) if busy else "",
    }
    return row, trees


def _summary(landscape, lowest):
    """The energies and the barriers of the lowest minima, in no particular numbering."""
    barriers = landscape.barriers(lowest)
    joins = [barriers[k, :k].min() for k in range(1, len(barriers))]
    return [*barriers.diagonal(), *sorted(joins)]


def compare(kind, seconds):
    """The right tree is the lowest that either run ends with."""
    runs = [isolated(measure, kind, seconds)]
    if "cpu" not in runs[0][0]["device"]:
        runs.append(isolated(measure, kind, seconds, JAX_PLATFORMS="cpu"))
    best = min((trees[-1][1] for _, trees in runs), key=lambda tree: (-len(tree), sum(tree)))
    for row, trees in runs:
        right = (
            when
            for when, tree in trees
            if len(tree) == len(best) and np.allclose(tree, best, 0, 1e-5)
        )
        yield row | {"seconds to the right tree": next(right, np.inf)}


if __name__ == "__main__":
    from benchmarks import accelerator  # So that a new process can find its functions.

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--max-time", type=float, default=60)
    seconds = parser.parse_args().max_time
    print(table([row for kind in CASES for row in accelerator.compare(kind, seconds)]))
