"""Proofs: their speed, beside codac; their soundness on generated energies; their cost to a run.

python -m benchmarks.proofs speed [NIST_FOLDER] | peer | sound FIRST_SEED COUNT | needles | overhead
"""

import sys
import time

import jax.numpy as jnp
import numpy as np

import jaxelm
from benchmarks import peers
from benchmarks.tables import table
from jaxelm import models, spaces
from jaxelm.engine.search.continuous import proving
from reference import jobs, proofs
from reference.real import fits

COST = 3e7
"""That the proof of a generated energy may take. It is about a second."""


def himmelblau():
    return jaxelm.Problem(lambda x: jobs.tilted(x, 1.0), spaces.Box([-500, -500], 500))


def rastrigin():
    """The usual form, with 6,561 stationary points inside this box."""

    def energy(x):
        return jnp.sum(x**2 - 10 * jnp.cos(2 * np.pi * x))

    return jaxelm.Problem(energy, spaces.Box([-2.12] * 4, 2.12))


SURFACES = {"muller_brown": models.muller_brown, "himmelblau": himmelblau, "rastrigin": rastrigin}


def timed(function, *arguments, **options):
    began = time.perf_counter()
    return function(*arguments, **options), time.perf_counter() - began


def speed(nist=None):
    """The first call of `exact` on each kind of space compiles, unless that code is on disk."""
    cases = {name: make() for name, make in SURFACES.items()} | {"camel": models.camel()}
    cases |= {"wells": proofs.coupled_wells(8), "hartmann": proofs.hartmann()}
    cases |= {"sine": proofs.sine_fit()}
    cases |= {name: fits.fit(nist, name).problem for name in ("BoxBOD", "Misra1a") if nist}
    for name, problem in cases.items():
        (proof, alone), (found, whole) = timed(proofs.proven, problem), timed(jaxelm.exact, problem)
        yield {
            "case": name,
            "proven": found.report.proven and found.report.up_to == np.inf,
            "minima": len(found),
            "saddles": len(found.transitions.energies),
            "boxes": proof.boxes,
            "proof": alone,
            "exact": whole,
        }


def peer():
    for name, make in SURFACES.items():
        proofs.proven(make())
        proof, seconds = timed(proofs.proven, make())
        theirs = {f"codac's {key}": value for key, value in peers.run("codac", name).items()}
        yield {"case": name, "seconds": seconds, "boxes": proof.boxes, **theirs}


def sound(first, count):
    counts = dict.fromkeys(("energies", "whole", "up to the lowest minimum or more", "wrong"), 0)
    for seed in range(int(first), int(first) + int(count)):
        case = proofs.provable(seed)
        proof = proofs.proven(case.problem, COST)
        if fault := proofs.faults(case, proof):
            print(seed, case.traits, fault, flush=True)
        outcomes = (True, proof.level == np.inf, proof.level > case.energies.min(), bool(fault))
        counts = {key: n + int(met) for (key, n), met in zip(counts.items(), outcomes, strict=True)}
    yield counts


def needles():
    for dim in (1, 2, 3):
        found, seconds = timed(jaxelm.explore, proofs.needle(dim), progress=False)
        met = bool(np.allclose(found.minimum(0), 0.7))
        yield {"dim": dim, "found": met, "proven": found.report.proven, "seconds": seconds}


def overhead():
    """Warm runs that end with no proof, in turns with runs that try for none."""
    square = spaces.Box([-2, -2], [2, 2])
    cases = {
        "a kinked ridge": jaxelm.Problem(
            lambda x: jnp.minimum(jnp.sum((x - 1) ** 2), jnp.sum((x + 1) ** 2) + 0.2), square
        ),
        "a ring": jaxelm.Problem(lambda x: (x @ x - 1) ** 2, square),
        "Schwefel 2-D": models.schwefel(2),
        "ill-conditioned, 3-D": proofs.provable(10).problem,
        "rotated, 4-D": proofs.provable(3).problem,
        "Gaussian process": jobs.gaussian_process(),
    }
    usual = proving.MOST_DIMENSIONS
    for name, problem in cases.items():
        seconds = np.zeros((3, 2))
        for seed, tries in np.ndindex(seconds.shape):
            proving.MOST_DIMENSIONS = usual * tries
            found, seconds[seed, tries] = timed(jaxelm.explore, problem, seed=seed, progress=False)
        without, tried = seconds[1:].mean(axis=0)
        yield {
            "case": name,
            "proven": found.report.proven,
            "seconds": tried,
            "ratio": tried / without,
        }


if __name__ == "__main__":
    studies = {study.__name__: study for study in (speed, peer, sound, needles, overhead)}
    print(table(list(studies[sys.argv[1]](*sys.argv[2:]))))
