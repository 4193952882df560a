"""Maps of networks: five seeds on about 50 weights, or one run on about 1,000.

python -m benchmarks.networks small | large [SECONDS]
"""

import sys

import numpy as np

import jaxelm
from benchmarks import problems
from benchmarks.timing import peak_megabytes
from jaxelm.engine import observe

SAME = 1e-9


def beaten_by(first, other):
    """By how much the other map lowers a barrier that the first vouches for; inf if it has a
    minimum that the first lacks in that range. Minima are matched by their energies."""
    vouched = first.energies[first.energies <= first.report.up_to]
    same = np.abs(vouched[:, None] - other.energies) < SAME
    if not same[:, other.energies <= first.report.up_to].any(axis=0).all():
        return np.inf
    here, there = np.nonzero(same)
    gaps = first.barriers()[np.ix_(here, here)] - other.barriers()[np.ix_(there, there)]
    return gaps.max(initial=0)


def maps_on_the_way(problem, seed, seconds):
    """The map at each check that vouches for something, and then the final one."""
    maps = []

    def keep(status):
        if status.ended and (found := status.landscape()).report.up_to > -np.inf:
            maps.append(found)

    last = observe(problem, keep, seed=seed, max_time=seconds)[0]
    return [*maps, last]


def small(seconds=480):
    """Every verdict on the way counts, since a smaller budget would have ended with it."""
    network = problems.network(12, weight_decay=0.03)  # The default leaves fewer than ten minima.
    runs = []
    for seed in range(5):
        runs.append(maps_on_the_way(network, seed, seconds))
        vouched = [int(np.sum(found.energies <= found.report.up_to)) for found in runs[-1]]
        print(f"Seed {seed}: {len(runs[-1][-1])} minima, vouched for {vouched}", flush=True)
    worst = max(beaten_by(found, other[-1]) for run in runs for found in run for other in runs)
    print(f"The most by which a final map beats what any run vouched for: {worst:.1e}")


def large(seconds=120):
    print(jaxelm.explore(problems.network(20, 48), max_time=seconds, progress=False))
    print(f"Peak memory: {peak_megabytes():.0f} MB")


if __name__ == "__main__":
    {"small": small, "large": large}[sys.argv[1]](*map(float, sys.argv[2:]))
