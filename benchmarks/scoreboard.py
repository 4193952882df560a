"""Users' jobs. Each row checks the answer, and gives our time and the best other tool's.

Every job has a process of its own. A cold one begins with an empty cache of compiled code; the
others first do the same job on another energy or seed, which is not timed.
"""

import time

import numpy as np

import jaxelm
from benchmarks import clusters, glasses, hops, peers, posteriors, race
from benchmarks.peers import with_scipy
from benchmarks.timing import isolated, watched
from jaxelm import models
from reference import cases, jobs, oracles

LOG_Z_ERROR = 0.05
ATOMS_SECONDS = 40
ATOMS_LOWEST = np.array([-44.326801, -41.471980, -41.444597, -41.394398])
"""Of 13 Lennard-Jones atoms, as published."""


def _timed(function, *arguments, **options):
    began = time.perf_counter()
    return function(*arguments, **options), time.perf_counter() - began


def _ours(make, is_right, decide=lambda status: None, **options):
    """Evaluations are in gradients: an energy counts as half of one, and a product as three."""
    (found, seen), seconds = _timed(lambda: watched(make(), decide, **options))
    return bool(is_right(found)), seconds, seen[-1].work


def _settled(found, log_z):
    return found.report.mass_converged and abs(found.log_z - log_z) < LOG_Z_ERROR


def our_quartic():
    minima, saddles, log_z = jobs.himmelblau_truth(1.3)

    def is_right(found):
        joins = np.unique(found.barriers()[np.triu_indices(4, 1)]) if len(found) == 4 else [0]
        tree = np.abs(np.subtract.outer(joins, saddles)).min(axis=1).max() < 1e-6
        return tree and np.allclose(found.energies, minima) and _settled(found, log_z)

    watched(jobs.himmelblau())
    return _ours(lambda: jobs.himmelblau(1.3), is_right)


def their_quartic():
    """Without masses, and with no tree made of its saddles."""
    (minima, saddles, log_z), seconds = _timed(jobs.himmelblau_truth, 1.3, 101)
    right = len(minima) == len(saddles) == 4
    return right and abs(log_z - jobs.himmelblau_truth(1.3)[2]) < LOG_Z_ERROR, seconds, np.nan


def _problem(name, **changes):
    made = getattr(jobs, name)(**changes)
    return made if isinstance(made, jaxelm.Problem) else models.from_numpyro(*made)


def our_evidence(name):
    changed = name == "gaussian_process"
    if changed:
        watched(_problem(name, spread=1.0), barriers=False)
    return _ours(
        lambda: _problem(name), lambda found: _settled(found, jobs.LOG_Z[name]), barriers=False
    )


def their_evidence(name):
    def script():
        made = getattr(jobs, name)()
        if not isinstance(made, jaxelm.Problem):
            return with_scipy.evidence(*with_scipy.unconstrained(*made))
        return with_scipy.evidence(made.energy, np.random.default_rng(0).normal(0, 1.5, (60, 3)))

    if name == "gaussian_process":
        script()
    (_, log_z, evaluations), seconds = _timed(script)
    return abs(log_z - jobs.LOG_Z[name]) < LOG_Z_ERROR, seconds, evaluations


def our_schwefel():
    """Cold, and then warm."""
    truth = cases.case("schwefel_3").truth

    def is_right(found):
        return cases.is_right(truth, found) and found.converged and found.report.mass_converged

    return [_ours(lambda: models.schwefel(3), is_right, seed=seed) for seed in (0, 1)]


def _knows(energies, wanted):
    return np.abs(energies[:, None] - wanted).min(axis=0).max() < 1e-4


def our_iris():
    problem = models.gaussian_mixture(models.iris()[0], 3)
    jaxelm.explore(problem, seed=1, max_steps=2000, progress=False)
    seen = watched(problem, lambda e: _knows(e.energies, oracles.IRIS_ENERGIES))[1]
    first = next((e for e in seen if _knows(e.energies, oracles.IRIS_ENERGIES)), seen[-1])
    return (_knows(first.energies, oracles.IRIS_ENERGIES), first.seconds, first.work)


def _joined(barriers):
    """Whether the lowest 50 minima hold the published ones, and are all joined."""
    energies = barriers.diagonal()
    return len(energies) >= 50 and _knows(energies, ATOMS_LOWEST) and np.isfinite(barriers).all()


def our_atoms():
    def decide(status):
        done = status.ended and len(status.energies) >= 50 and is_right(status.landscape())
        return done

    def is_right(found):
        verified = all(found.verified(0, k) for k in range(1, min(len(found), 50)))
        return verified and _joined(found.barriers(50))

    return _ours(lambda: models.lennard_jones(13), is_right, decide, max_time=3 * ATOMS_SECONDS)


def _row(job, ours, peer, theirs):
    names = ("right", "seconds", "evaluations")
    ours, theirs = ((bool(right), *rest) for right, *rest in (ours, theirs))
    return {
        "job": job,
        **dict(zip(names, ours, strict=True)),
        "other tool": peer,
        **{f"its {name}": value for name, value in zip(names, theirs, strict=True)},
        "times as fast": theirs[1] / ours[1],
    }


def scoreboard():
    job = "Himmelblau after a change: tree and log Z"
    yield _row(job, isolated(our_quartic), "SciPy's root, and a grid", isolated(their_quartic))
    for name, job in (
        ("gaussian_process", "Gaussian process after a change: log Z"),
        ("eight_schools", "Eight schools, cold: log Z"),
        ("predators", "Lotka-Volterra, cold: log Z"),
    ):
        script = "SciPy starts, importance sampling"
        yield _row(job, isolated(our_evidence, name), script, isolated(their_evidence, name))

    for name, peer in (("kernel", "dynesty"), ("sinusoid", "blackjax")):
        ours, theirs = (
            (row["right"], row.get("seconds to 0.05", row["seconds"]), row["evaluations"])
            for row in (
                isolated(posteriors.ours, name),
                isolated(posteriors.theirs, peer, name, 60),
            )
        )
        yield _row(f"The posterior '{name}', cold: log Z to 0.05", ours, peer, theirs)

    found = peers.run("pele", "surface", "schwefel_3")
    score = race.score("schwefel_3", found["points"], race.barriers_of(found))
    right = score["minima"] == "512 of 512" and score["barriers right"] == 1
    theirs = (right, found["wall"], found["evaluations"])
    for state, ours in zip(("cold", "warm"), isolated(our_schwefel), strict=True):
        yield _row(f"Schwefel 3-D, {state}: tree and masses", ours, "pele", theirs)

    found = peers.run("pele", "iris", 0, 60, *oracles.IRIS_ENERGIES)
    theirs = (not found["missing"], found["wall"], found["evaluations"])
    yield _row("Iris, warm: the lowest ten minima", isolated(our_iris), "pele", theirs)

    found = peers.run("pele", "joined_cluster", 0, ATOMS_SECONDS)
    theirs = (_joined(race.barriers_of(found)[:50, :50]), found["wall"], np.nan)
    yield _row("13 atoms, cold: 50 low minima joined", isolated(our_atoms), "pele", theirs)

    for atoms, seeds, seconds in ((38, 9, 20), (75, 1, 30)):
        _, *ours = isolated(clusters.warm_meetings, atoms, 5)
        _, *theirs = clusters.pele(atoms, seeds, seconds)
        job = f"{atoms} atoms, warm: the global minimum"
        yield _row(job, (np.isfinite(ours[0]), *ours), "pele", (theirs[0] < seconds, *theirs))

    ours, theirs = np.median(isolated(glasses.race, "cube", 3), axis=0)
    job = "A glass of 512 spins, warm: annealing's best"
    yield _row(job, (np.isfinite(ours), ours, np.nan), "dwave-samplers", (True, theirs, np.nan))

    row = isolated(hops.compared, "adatom")
    ours = (abs(row["off by, meV"]) < 1, row["seconds"], row["calls"])
    theirs = (abs(row["the band's, meV"]) < 1, row["its seconds"], row["its calls"])
    yield _row("An adatom's hop, cold: its barrier to 1 meV", ours, "ASE's elastic band", theirs)
