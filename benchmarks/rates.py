"""Passage times on networks of 100,000 minima, and Muller-Brown's rates beside Langevin dynamics.

python -m benchmarks.rates [networks] [langevin]
"""

import sys
import tempfile
import time

import numpy as np

from benchmarks import rates
from benchmarks.timing import isolated, peak_megabytes

COUNT = 100_000
TEMPERATURE, FRICTION = 10.0, 10.0


def linked(kind, rng):
    """Pairs of minima. Random links leave no order of elimination sparse."""
    if kind == "random":
        tree = np.column_stack([np.arange(1, COUNT), rng.integers(np.arange(1, COUNT))])
        return np.vstack([tree, rng.integers(COUNT, size=(2 * COUNT, 2))])
    strides = {"plane": (1, 316), "cube": (1, 46, 46**2)}[kind]
    return np.vstack([np.arange(COUNT - stride)[:, None] + [0, stride] for stride in strides])


def network(kind, temperature):
    """The two times between a pair of minima must add up to what the committor's flow says."""
    import jaxelm

    rng = np.random.default_rng(0)
    energies, ends = rng.normal(size=COUNT), linked(kind, rng)
    heights = energies[ends].max(axis=1) + rng.exponential(size=len(ends))
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(f"{folder}/min.data", energies, "%.12f 1.0 1 1.0 1.0 1.0")
        states = np.column_stack([heights, ends + 1])
        np.savetxt(f"{folder}/ts.data", states, "%.12f 1.0 1 %d %d 1.0 1.0 1.0")
        began = time.perf_counter()
        chain = jaxelm.kinetics(jaxelm.formats.read_pathsample(folder), temperature)
    there, chances = chain.first_passage([0], [1]), chain.committor([0], [1])
    seconds = time.perf_counter() - began
    flow = chain.occupation[0] * (chain.rates @ chances)[0]
    off = flow * (there + chain.first_passage([1], [0])) - 1
    return (
        f"{kind}, T = {temperature}: {seconds:.0f} s to read and to find a passage time and the "
        f"committors, in {peak_megabytes():.0f} MB; the round trip is off by {abs(off):.0e}"
    )


def langevin():
    import jaxelm
    from reference.rates import langevin_rates, muller_brown_force

    problem = jaxelm.models.muller_brown()
    found = jaxelm.explore(problem, transitions=True, weigh=False, progress=False)
    ours = jaxelm.kinetics(found, TEMPERATURE).rates.toarray()
    theirs, hops = langevin_rates(
        muller_brown_force, found.minima, 0.12, TEMPERATURE, FRICTION, 0.005, 40_000, 1500
    )
    print(f"Harmonic rates\n{ours}\nLangevin\n{theirs}\nfrom so many hops\n{hops}")


if __name__ == "__main__":
    parts = sys.argv[1:] or ["networks", "langevin"]
    for kind in ("plane", "cube", "random") if "networks" in parts else ():
        for temperature in (1.0, 0.1):
            print(isolated(rates.network, kind, temperature), flush=True)
    if "langevin" in parts:
        langevin()
