"""Maps of networks: two seeds on about 50 weights, or one run on about 1,000.

python -m benchmarks.networks small | large [SECONDS]
"""

import sys

import numpy as np

import jaxelm
from benchmarks import problems
from benchmarks.timing import peak_megabytes


def small(seconds=300):
    network = problems.network(12, weight_decay=0.03)  # The default leaves fewer than ten minima.
    a, b = (jaxelm.explore(network, seed=s, max_time=seconds, progress=False) for s in (0, 1))
    count = min(10, len(a), len(b))
    gap = np.abs(a.barriers(count) - b.barriers(count))
    print(a, b, f"Lowest {count}: energies differ by {gap.diagonal().max():.1e}", sep="\n")
    print(f"Barriers differ by {gap.max():.1e}")


def large(seconds=120):
    print(jaxelm.explore(problems.network(20, 48), max_time=seconds, progress=False))
    print(f"Peak memory: {peak_megabytes():.0f} MB")


if __name__ == "__main__":
    {"small": small, "large": large}[sys.argv[1]](*map(float, sys.argv[2:]))
