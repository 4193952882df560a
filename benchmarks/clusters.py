"""Clusters of atoms and of charges, beside published minima and pele's basin hopping.

python -m benchmarks.clusters [funnels] [large] [small]
"""

import sys

import numpy as np

import jaxelm
from benchmarks import clusters, peers
from benchmarks.timing import isolated, peak_megabytes, watched

LOWEST = {38: -173.928427, 55: -279.248470}
SECOND_FUNNEL = -173.252378
"""The Cambridge Cluster Database's."""
SAME = 1e-5
SECONDS = 600
PELE_SEEDS = 20


def first_meeting(atoms, seen):
    """Gradients count all work, with a Hessian product as up to three, an energy as a half."""
    met = [status for status in seen if status.energies[0] < LOWEST[atoms] + SAME]
    return {"seconds": met[0].seconds, "gradients": met[0].work} if met else {}


def funnels(seed):
    problem = jaxelm.models.lennard_jones(38)
    found, seen = watched(problem, seed=seed, max_time=SECONDS)
    both = np.allclose(found.energies[:2], [LOWEST[38], SECOND_FUNNEL], 0, SAME)
    apart = np.isinf(found.barriers()[0])
    return first_meeting(38, seen) | {
        "both bottoms": both,
        "barrier": found.barrier(0, 1),
        "verified": found.verified(0, 1),
        "lowest joined": np.argmax(np.append(apart, True)),
        "joined": np.sum(~apart),
        "listed": len(found),
        "peak MB": peak_megabytes(),
    }


def large(seed):
    def decide(status):
        return status.energies[0] < LOWEST[55] + SAME

    problem = jaxelm.models.lennard_jones(55)
    found, seen = watched(problem, decide, seed=seed, max_time=SECONDS)
    return first_meeting(55, seen) | {"lowest": found.energies[0]}


def small(name, count):
    from reference import clusters as potentials

    energy, on_sphere = getattr(potentials, name), name == "coulomb"
    problem = jaxelm.models.cluster(energy, ["X"] * count, on_sphere=on_sphere)
    found = jaxelm.explore(problem, max_time=60, weigh=False, progress=False)
    return {
        "minima": len(found),
        "lowest": found.energies[0],
        "converged": np.sum(found.energies <= found.report.up_to),
        "of the lowest 50, joined by saddles": 1
        + sum(found.verified(0, k) for k in range(1, min(len(found), 50))),
        "seconds": found.report.seconds,
    }


def pele(atoms):
    """Its times vary as an exponential's do, so it gets more seeds."""
    runs = peers.run("pele", "hopping", atoms, LOWEST[atoms] + SAME, PELE_SEEDS)["runs"]
    quartiles = np.quantile(runs, [0.25, 0.5, 0.75], axis=0)
    print(f"pele, {atoms} atoms: quartiles of seconds and gradients {quartiles.T.tolist()}")


if __name__ == "__main__":
    parts = sys.argv[1:] or ["funnels", "large", "small"]
    for function, atoms, seeds in ((clusters.funnels, 38, 5), (clusters.large, 55, 3)):
        if function.__name__ in parts:
            pele(atoms)
            for seed in range(seeds):
                print(atoms, seed, isolated(function, seed, cores=2), flush=True)
    if "small" in parts:
        for case in (("morse", 7), ("morse", 13), ("coulomb", 16), ("coulomb", 22)):
            print(*case, isolated(clusters.small, *case, cores=2), flush=True)
