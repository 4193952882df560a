"""Clusters of atoms and of charges, beside published minima and pele's basin hopping.

python -m benchmarks.clusters [lowest] [funnels] [small]
"""

import sys

import numpy as np

import jaxelm
from benchmarks import clusters, peers
from benchmarks.timing import isolated, peak_megabytes, watched

LOWEST = {38: -173.928427, 55: -279.248470, 75: -397.492331, 98: -543.665361}
MORSE_38 = -157.477108
SECOND_FUNNEL = -173.252378
"""The Cambridge Cluster Database's."""
SAME = 1e-5
SECONDS, MOST_EVALUATIONS = 300, 150_000
PELE_SEEDS = 20


def meeting(problem, lowest, seed, most=MOST_EVALUATIONS):
    """Whether the lowest energy was met; and the seconds and all evaluations until then."""
    found, seen = watched(
        problem, lambda status: status.energies[0] < lowest + SAME, seed=seed, max_evaluations=most
    )
    met = next((status for status in seen if status.energies[0] < lowest + SAME), None)
    return met is not None, (met or seen[-1]).seconds, found.report.evaluations


def warm_meetings(atoms, seeds):
    """The medians of `meeting`, after one run that compiles; and how many seeds met it."""
    problem = jaxelm.models.lennard_jones(atoms)
    watched(problem, lambda status: True, max_evaluations=MOST_EVALUATIONS)
    runs = np.array([meeting(problem, LOWEST[atoms], seed) for seed in range(seeds)])
    runs[runs[:, 0] == 0, 1:] = np.inf
    return f"{runs[:, 0].sum():.0f} of {seeds}", *np.median(runs[:, 1:], axis=0).tolist()


def morse(seed):
    from reference import clusters as potentials

    return meeting(jaxelm.models.cluster(potentials.morse, ["X"] * 38), MORSE_38, seed)


def funnels(seed):
    problem = jaxelm.models.lennard_jones(38)
    found = watched(problem, seed=seed, max_time=SECONDS, weigh=False)[0]
    both = np.allclose(found.energies[:2], [LOWEST[38], SECOND_FUNNEL], 0, SAME)
    apart = np.isinf(found.barriers()[0])
    return {
        "both bottoms": both,
        "barrier": found.barrier(0, 1),
        "verified": found.verified(0, 1),
        "lowest joined": np.argmax(np.append(apart, True)),
        "joined": np.sum(~apart),
        "listed": len(found),
        "peak MB": peak_megabytes(),
    }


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


def pele(atoms, seeds=PELE_SEEDS, seconds=60):
    """As `warm_meetings`. Its times vary as an exponential's do, so it gets more seeds."""
    runs = np.array(
        peers.run("pele", "hopping", atoms, LOWEST[atoms] + SAME, seeds, seconds)["runs"]
    )
    return f"{np.sum(runs[:, 0] < seconds)} of {seeds}", *np.median(runs, axis=0).tolist()


if __name__ == "__main__":
    parts = sys.argv[1:] or ["lowest", "funnels", "small"]
    if "lowest" in parts:
        for atoms in LOWEST:
            print(atoms, isolated(clusters.warm_meetings, atoms, 10 if atoms < 98 else 2))
            print("pele", pele(atoms) if atoms < 75 else "was not run", flush=True)
        print("Morse 38", isolated(clusters.morse, 0))
    for seed in range(5 * ("funnels" in parts)):
        print(38, seed, isolated(clusters.funnels, seed, cores=2), flush=True)
    if "small" in parts:
        for case in (("morse", 7), ("morse", 13), ("coulomb", 16), ("coulomb", 22)):
            print(*case, isolated(clusters.small, *case, cores=2), flush=True)
