"""The masses of the mixture on Iris, against those that `reference.iris` gets by Gibbs sampling.

python -m benchmarks.gibbs [--seeds 2] [--max-time 120]
"""

import argparse

import numpy as np

import jaxelm
from jaxelm import models
from reference.iris import MASSES


def compare(seed, seconds):
    problem = models.gaussian_mixture(models.iris()[0], 3)
    found = jaxelm.explore(problem, seed=seed, max_time=seconds, progress=False)
    nearest = [np.argmin(np.abs(found.energies - energy)) for energy in MASSES]
    true, error = np.transpose(list(MASSES.values()))
    off = np.abs(found.mass[nearest] - true) / np.hypot(found.mass_error[nearest], error)
    return (
        f"Seed {seed}: {found.report.seconds:.0f} s, settled {found.report.mass_converged}, "
        f"up to {off.max():.1f} errors off, errors up to {found.mass_error[nearest].max():.3f}"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--max-time", type=float, default=120)
    given = parser.parse_args()
    for seed in range(given.seeds):
        print(compare(seed, given.max_time), flush=True)
