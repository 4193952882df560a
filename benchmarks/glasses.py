"""Spin glasses: small ones against enumeration, large ones seed against seed, and speed.

python -m benchmarks.glasses small | agree SPINS | settled SPINS | speed | lowest

`lowest` needs the `peers` extra.
"""

import argparse
import importlib
import itertools
import time

import numpy as np
from scipy import sparse

import jaxelm
from benchmarks import agreement
from benchmarks.timing import isolated, side_by_side, watched
from jaxelm import models
from jaxelm.engine.search.discrete import proofs, scan
from reference import lattices, oracles
from reference.cases import bit_errors

_GLASSES, _COMPARED, _READS = 10, 50, 500
_DEFAULT_STEPS, _STEPS_PER_CHAIN, _NUMPY_STEPS = 200_000, 30, 30_000


def small():
    """By sampling and flooding alone: the check of every state in a small space is switched off."""
    scan.MOST_STATES = 0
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


def problem(spins, seed=0):
    return models.ising(oracles.glass(spins, seed))


def _settled(spins, seeds):
    """Barriers among the lowest minima, settled without floods and then proven with them."""
    counts, limit = np.zeros(3, int), proofs.FIRST_SIZE
    for seed in seeds:
        options = {"max_steps": 40_000, "progress": False, "weigh": False}
        proofs.FIRST_SIZE = 2**30
        found = jaxelm.explore(problem(spins, seed), **options)
        proofs.FIRST_SIZE = limit
        truth = jaxelm.explore(problem(spins, seed), start_from=found, **options)
        order = jaxelm.locate(problem(spins, seed), truth, found.lowest(_COMPARED).minima)
        barriers = found.barriers(_COMPARED)
        for i in range(1, len(order)):
            j = int(np.argmin(barriers[i, :i]))
            if found.settled(i, j):
                lowest = min(order[:i], key=lambda k: truth.barrier(order[i], k))
                lowered = truth.barrier(order[i], lowest) < barriers[i, j] - 1e-8
                counts += [1, truth.verified(order[i], lowest), lowered]
    return counts.tolist()


def settled(spins):
    halves = [[spins, list(range(first, _GLASSES, 2))] for first in (0, 1)]
    settled, proven, lowered = np.sum(side_by_side(_settled, halves), axis=0)
    print(f"{spins} spins: of {settled} settled barriers, {proven} were proven and {lowered} fell")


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


def _speeds(spins, chains):
    """The rounds are the chains' own time, with the host's work on what they find."""
    couplings = oracles.glass(spins, 0)
    options = {"chains": chains, "weigh": False, "stop_early": False}
    steps = _STEPS_PER_CHAIN * chains if chains else _DEFAULT_STEPS
    jaxelm.explore(models.ising(couplings), max_steps=steps // 20, progress=False, **options)
    last = watched(models.ising(couplings), max_steps=steps, **options)[1][-1]
    began = time.perf_counter()
    numpy_chain(couplings, _NUMPY_STEPS)
    return last.effort.steps / last.chain_seconds, _NUMPY_STEPS / (time.perf_counter() - began)


def speed():
    """Each on one core."""
    for spins, chains in itertools.product((20, 100), (None, 2**15)):
        ours, theirs = isolated(_speeds, spins, chains, cores=1)
        print(
            f"{spins} spins, {chains or 'default'} chains: {ours:,.0f} steps a second to "
            f"{theirs:,.0f}, {ours / theirs:.1f} times",
            flush=True,
        )


LARGE = {
    "cube": lambda: lattices.couplings((8, 8, 8)),
    "square": lambda: lattices.couplings((16, 16)),
    "signs": lambda: lattices.couplings((16, 16), signs=True),
    "dense": lambda: oracles.glass(500, 0),
}


def annealed(couplings, seed):
    """The best energy of dwave-samplers' annealing with its own schedule, and its seconds."""
    import dimod
    from dwave.samplers import SimulatedAnnealingSampler

    upper = sparse.triu(sparse.coo_array(couplings), 1)
    terms = (np.zeros(couplings.shape[0]), (upper.row, upper.col, -upper.data))
    model, began = dimod.BQM.from_numpy_vectors(*terms, 0, "SPIN"), time.perf_counter()
    found = SimulatedAnnealingSampler().sample(model, num_reads=_READS, seed=seed)
    return found.record.energy.min(), time.perf_counter() - began


def race(name, seeds=5):
    """Once compiled: for each seed, our seconds to the peer's best energy, or inf; and its own."""
    couplings, times = LARGE[name](), []
    problem = models.ising(couplings)
    jaxelm.explore(problem, seed=seeds, max_steps=2000, progress=False)
    for seed in range(seeds):
        best, theirs = annealed(couplings, seed)
        began = time.perf_counter()
        found = jaxelm.explore(
            problem,
            seed=seed,
            max_time=10 * theirs,
            callback=lambda so_far, best=best: so_far.energies[0] < best + 1e-6,
            progress=False,
        )
        met = found.energies[0] < best + 1e-6
        times.append([time.perf_counter() - began if met else np.inf, theirs])
    return times


def _minute(name):
    found = jaxelm.explore(models.ising(LARGE[name]()), max_time=60, progress=False)
    depths = agreement.depths(found.barriers(20))
    return float(found.energies[0]), int(np.isfinite(depths).sum()), float(np.median(depths))


def lowest():
    """Each on one core."""
    for name in LARGE:
        ours, theirs = np.array(isolated(race, name, cores=1)).T
        energy, joined, depth = isolated(_minute, name, cores=1)
        print(
            f"{name}: {ours.round(2)} s to the peer's best, against {np.median(theirs):.2f}. "
            f"A minute reaches {energy:.4f}, with {joined} of 19 joins, usually {depth:.2g} deep",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=["small", "agree", "settled", "speed", "lowest"])
    parser.add_argument("spins", type=int, nargs="?", default=100)
    parser.add_argument("--max-time", type=float, default=300)
    arguments = parser.parse_args()
    # Under its own name, by which new processes find its functions.
    this = importlib.import_module("benchmarks.glasses")
    jobs = {
        "small": small,
        "agree": lambda: agreement.compare(
            this.__name__, "problem", [arguments.spins], arguments.max_time
        ),
        "settled": lambda: this.settled(arguments.spins),
        "speed": this.speed,
        "lowest": this.lowest,
    }
    jobs[arguments.job]()
