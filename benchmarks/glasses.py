"""Spin glasses: small ones against enumeration, large ones seed against seed, and speed.

python -m benchmarks.glasses small | agree SPINS | speed
"""

import argparse
import time

import numpy as np

import jaxelm
from benchmarks.timing import watched
from jaxelm import models
from jaxelm.engine.barriers import discrete
from reference import oracles
from reference.cases import bit_errors


def small():
    """By sampling and flooding alone: the check of every state in a small space is switched off."""
    discrete.MOST_STATES = 0
    for seed, ties in [*((seed, False) for seed in range(10)), (2, True)]:
        couplings = oracles.glass(20, seed, ties)
        problem = models.ising(couplings)
        found = jaxelm.explore(problem, max_time=30, progress=False)
        right, miss = bit_errors(oracles.glass_energies(couplings), found, found.minima > 0)
        if ties:  # Which way a tie is broken is the package's own choice.
            exact = jaxelm.exact(problem)
            miss = (
                np.abs(found.mass - exact.mass[jaxelm.locate(problem, exact, found.minima)]).sum()
                / 2
            )
        print(
            f"seed {seed}, ties {ties}: {len(found)} minima, with barriers all right: {right}; "
            f"mass off by {miss:.4f}; {found.report.seconds:.0f} s",
            flush=True,
        )


def agree(spins, seconds):
    problem = models.ising(oracles.glass(spins, 0))
    maps = [
        jaxelm.explore(problem, seed=s, max_time=seconds, progress=False).lowest(50) for s in (0, 1)
    ]
    order = jaxelm.locate(problem, maps[1], maps[0].minima)
    same = np.isclose(maps[0].barriers(), maps[1].barriers()[np.ix_(order, order)], 0, 1e-8)
    print(
        f"{spins} spins: {np.sum(order >= 0)} of 50 minima and {same.mean():.1%} of barriers agree"
    )
    for found in maps:
        proven = sum(found.verified(0, i) for i in range(1, 50))
        print(f"  {proven} of 49 barriers from the lowest proven. {found.report.notes[0]}")


def numpy_chain(couplings, steps):
    """One Wang-Landau chain over (basin, level) bins, with incremental local fields."""
    rng, n, weights = np.random.default_rng(0), len(couplings), {}
    spins = rng.choice([-1.0, 1.0], n)
    fields = couplings @ spins
    energy, here = -spins @ fields / 2, None
    for site, chance in zip(rng.integers(n, size=steps), np.log(rng.random(steps)), strict=True):
        new, new_energy = spins.copy(), energy + 2 * spins[site] * fields[site]
        new[site] *= -1
        new_fields = fields + 2 * new[site] * couplings[site]
        low, low_fields = new.copy(), new_fields.copy()
        while low[best := np.argmin(low * low_fields)] * low_fields[best] < 0:
            low[best] *= -1
            low_fields += 2 * low[best] * couplings[best]
        there = (low.tobytes(), int(new_energy))
        if chance < energy - new_energy + weights.get(here, np.inf) - weights.get(there, 0):
            spins, fields, energy, here = new, new_fields, new_energy, there
        weights[here] = weights.get(here, 0) + 1


def speed():
    for spins in (20, 100):
        couplings = oracles.glass(spins, 0)
        jaxelm.explore(models.ising(couplings), max_steps=2000, progress=False)
        began = time.process_time()
        last = watched(models.ising(couplings), max_steps=100_000)[1][-1]
        ours = last.steps / ((time.process_time() - began) * last.round_seconds / last.seconds)
        began = time.process_time()
        numpy_chain(couplings, 30_000)
        theirs = 30_000 / (time.process_time() - began)
        print(
            f"{spins} spins, steps per CPU-second: {ours:.0f} to {theirs:.0f}, {ours / theirs:.1f}x"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=["small", "agree", "speed"])
    parser.add_argument("spins", type=int, nargs="?", default=100)
    parser.add_argument("--max-time", type=float, default=300)
    arguments = parser.parse_args()
    jobs = {
        "small": small,
        "agree": lambda: agree(arguments.spins, arguments.max_time),
        "speed": speed,
    }
    jobs[arguments.job]()
