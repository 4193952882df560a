"""The lowest minima of a mixture on your own table, against EM restarts written in NumPy.

python -m benchmarks.multistart penguins.csv --columns 2 3 4 5
"""

import argparse

import numpy as np

import jaxelm
from jaxelm import models
from reference.oracles import mixture_em


def restarts(data, components, count):
    """The energies that EM reaches from random observations, and how often."""
    rng, energies = np.random.default_rng(0), []
    for _ in range(count // 200):
        means = data[rng.integers(len(data), size=(200, components))]
        widths = np.atleast_2d(np.cov(data.T)) * 0.02 ** rng.random((200, components, 1, 1))
        point, last = (np.full((200, components), 1 / components), means, widths), np.inf
        while len(point[0]):
            *point, energy = mixture_em(data, *point, 25)
            moving = last - energy > 1e-9
            energies += list(energy[~moving])
            point, last = [part[moving] for part in point], energy[moving]
    energies = np.sort(energies)
    first = np.flatnonzero(np.diff(energies, prepend=-np.inf) > 1e-5)
    return energies[first], np.diff(first, append=len(energies))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", help="comma-separated, with a header; incomplete rows are dropped")
    parser.add_argument("--columns", type=int, nargs="+", required=True)
    parser.add_argument("--components", type=int, default=3)
    parser.add_argument("--starts", type=int, default=10_000)
    parser.add_argument("--max-time", type=float, default=30)
    arguments = parser.parse_args()
    data = np.genfromtxt(
        arguments.table, delimiter=",", skip_header=1, usecols=arguments.columns, ndmin=2
    )
    data = data[np.isfinite(data).all(axis=1)]
    problem = models.gaussian_mixture(data, arguments.components)
    landscape = jaxelm.explore(problem, max_time=arguments.max_time, progress=False)
    print(landscape, flush=True)
    energies, counts = restarts(data, arguments.components, arguments.starts)
    for energy, count in zip(energies[:15], counts, strict=False):
        i = np.argmin(np.abs(landscape.energies - energy))
        miss = landscape.energies[i] - energy
        print(f"{energy:.6f} from {count} starts: minimum {i}, off by {miss:.1e}")
