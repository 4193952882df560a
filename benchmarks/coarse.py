"""Coarse maps of energies whose coarse trees are known.

python -m benchmarks.coarse FIRST_SEED COUNT

Seeds take turns: funnels under ripples, in 10 to 100 dimensions; and Hopfield nets and glasses of
20 spins, with the check of every state switched off. A run has the default budget, is not weighed,
and ends at its first verdict on the whole map.
"""

import sys

import numpy as np

import jaxelm
from jaxelm import models
from jaxelm.engine.search.discrete import scan
from reference import funnels, oracles

DIMENSIONS, SPINS = (10, 15, 20, 30, 50, 100), 20


def case(seed):
    """A name, the problem, a depth, and the true energies and barriers."""
    if seed % 2 == 0:
        made = funnels.generate(seed, dim := DIMENSIONS[seed // 2 % len(DIMENSIONS)])
        return (f"funnels, {dim}-D" + ", rotated" * made.rotated, *made[:4])
    rng = np.random.default_rng(seed)
    memories = rng.choice([-1.0, 1.0], (4, SPINS))
    hopfield = seed % 4 == 1
    couplings = memories.T @ memories / SPINS if hopfield else oracles.glass(SPINS, seed)
    problem = models.ising(couplings, rng.normal(0, 0.02, SPINS))
    true = jaxelm.exact(problem).simplify(1.0)
    return "Hopfield" if hopfield else "glass", problem, 1.0, true.energies, true.barriers()


def attempt(seed):
    name, problem, depth, energies, barriers = case(seed)
    most, scan.MOST_STATES = scan.MOST_STATES, 0
    found = jaxelm.explore(
        problem,
        seed=seed,
        min_depth=depth,
        weigh=False,
        callback=lambda so_far: so_far.report.up_to == np.inf,
        progress=False,
    )
    scan.MOST_STATES = most
    right, worst = funnels.errors(found, energies, barriers)
    print(
        f"{seed}, {name}: {len(found)} of {len(energies)} basins in {found.report.seconds:.0f} s, "
        f"verdict {found.converged}, right {right}, barriers within {worst:.1%}",
        flush=True,
    )
    return found.converged, right, worst


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    claimed, right, worst = np.array([attempt(seed) for seed in range(first, first + count)]).T
    print(
        f"{claimed.sum():.0f} of {count} have a verdict, and {claimed @ right:.0f} of those the "
        f"right basins. Their worst barrier is {worst[claimed > 0].max():.1%} of a depth off."
    )
