"""Maps of networks: five seeds on about 50 weights, or one run on about 1,000.

python -m benchmarks.networks small | large [SECONDS]
"""

import itertools
import sys

import numpy as np

import jaxelm
from benchmarks import problems
from benchmarks.timing import peak_megabytes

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


def small(seconds=300):
    network = problems.network(12, weight_decay=0.03)  # The default leaves fewer than ten minima.
    maps = []
    for seed in range(5):
        maps.append(jaxelm.explore(network, seed=seed, max_time=seconds, progress=False))
        print(f"Seed {seed}: {len(maps[-1])} minima. {maps[-1].report.notes[0]}", flush=True)
    worst = max(itertools.starmap(beaten_by, itertools.permutations(maps, 2)))
    print(f"The most by which one run beats what another vouches for: {worst:.1e}")


def large(seconds=120):
    print(jaxelm.explore(problems.network(20, 48), max_time=seconds, progress=False))
    print(f"Peak memory: {peak_megabytes():.0f} MB")


if __name__ == "__main__":
    {"small": small, "large": large}[sys.argv[1]](*map(float, sys.argv[2:]))
