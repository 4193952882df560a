"""The thesis's empirical claims about mixtures and biclusters, measured over several data sets.

python -m benchmarks.claims [--seeds 3] [STUDY ...]
"""

import argparse
import io
import time

import numpy as np
from matplotlib.figure import Figure

import jaxelm
from jaxelm import learners, models, plot

MIXTURE_DEPTH, FACE_DEPTH = 2, 500
LEARNERS = {
    "k-means": learners.k_means,
    "EM": learners.em,
    "two-round EM": learners.two_round_em,
    "SW cuts": learners.swendsen_wang,
}


def explore(problem, steps=8_000):
    """With equal budgets."""
    return jaxelm.explore(problem, max_steps=steps, progress=False)


def basins(problem, depth):
    """How many are at least so deep; negative, if twenty seconds bring no verdict on all."""
    found = jaxelm.explore(
        problem,
        min_depth=depth,
        max_time=20,
        weigh=False,
        callback=lambda so_far: so_far.report.up_to == np.inf,
        progress=False,
    )
    return len(found) if found.report.up_to == np.inf else -len(found)


def show(title, rows, names):
    """Each column's values, one per data set."""
    columns = zip(names, np.array(rows, float).T, strict=True)
    cells = (f"{name} {'/'.join(f'{value:.3g}' for value in values)}" for name, values in columns)
    print(f"{title}: {'; '.join(cells)}", flush=True)


def successes(problem, landscape, chosen):
    """The share of each learner's runs that end in the global basin."""
    results = [learner(problem) for learner in chosen.values()]
    for points in results:
        landscape = jaxelm.extend(problem, landscape, points)
    return [np.mean(jaxelm.locate(problem, landscape, points) == 0) for points in results]


def separability(seeds):
    literal = {
        "SW as written": lambda p: learners.swendsen_wang(p, runs=64, steps=1000, joint=False)
    }
    for c in (0.5, 1.5, 3.5):
        rows = []
        for seed in range(seeds):
            data = models.sample_gaussian_mixture(100, 3, separability=c, seed=seed)[0]
            problem = models.gaussian_mixture(data, 3)
            found = explore(problem)
            hard, gap = found.difficulty, np.append(found.energies, np.inf)[1] - found.energies[0]
            row = [hard.mass, hard.volume, hard.trap_depth, gap, found.converged]
            rows.append(row + successes(problem, found, LEARNERS | literal))
        names = ["mass", "volume", "trap", "gap", "converged", *LEARNERS, *literal]
        show(f"separability {c}", rows, names)


def counts(seeds):
    def mixture(c, seed):
        data = models.sample_gaussian_mixture(100, 3, separability=c, seed=seed)[0]
        return models.gaussian_mixture(data, 3)

    every = (0.5, 1.5, 3.5)
    rows = [[basins(mixture(c, seed), MIXTURE_DEPTH) for c in every] for seed in range(seeds)]
    show("basins by separability", rows, every)


def tiny(seeds):
    rows = []
    for seed in range(seeds):
        data = models.sample_gaussian_mixture(10, 3, separability=0.5, seed=seed)[0]
        problem = models.gaussian_mixture(data, 3)
        found = explore(problem)
        rows.append([len(found), *successes(problem, found, LEARNERS)])
    show("10 points", rows, ["minima", *LEARNERS])


def labels(seeds):
    shares = (0, 0.1, 0.5)
    for name in ("synthetic", "Iris"):
        rows = []
        for seed in range(seeds):
            data, known = models.sample_gaussian_mixture(100, 3, separability=1, seed=seed)[:2]
            data, known = models.iris() if name == "Iris" else (data, known)
            rank = np.random.default_rng(seed).permutation(len(data))
            some = [np.where(rank < share * len(data), known, -1) for share in shares]
            problems = [models.gaussian_mixture(data, 3, labels=part) for part in some]
            rows.append([basins(problem, MIXTURE_DEPTH) for problem in problems])
        show(f"basins by labels, {name}", rows, [f"{share:.0%}" for share in shares])


def bounds(seeds):
    for margin in (1.1, 30):
        rows = []
        for seed in range(seeds):
            data = models.sample_gaussian_mixture(70, 4, separability=2.4, dim=1, seed=seed)[0]
            found = explore(models.gaussian_mixture(data, 4, margin=margin), 4_000)
            strays = np.abs(found.samples["means"] - data.mean()) > np.ptp(data)
            rows.append([len(found), found.energies[0], strays.any(axis=(1, 2)).mean()])
        show(f"margin {margin}", rows, ["minima", "lowest", "samples with a stray mean"])


def _faces(templates, samples, noise, seed):
    data = models.sample_bernoulli_mixture(templates, samples, noise=noise, seed=seed)[0]
    return models.bernoulli_mixture(data, len(templates), noise=max(noise, 0.01))


def templates(seeds):
    animals, noises = np.array(list(models.animal_faces().values())[:3]), (0, 0.1, 0.3)
    for samples in (100, 300):
        rows = [
            [basins(_faces(animals, samples, p, s), FACE_DEPTH) for p in noises]
            for s in range(seeds)
        ]
        show(f"basins by noise, {samples} faces", rows, noises)
    overlaps = (0, 6 / 7)
    rows = [
        [
            basins(_faces(models.mouse_faces(3, overlap=c, seed=s), 100, 0.1, s), FACE_DEPTH)
            for c in overlaps
        ]
        for s in range(seeds)
    ]
    show("basins by overlap", rows, [f"{c:.2f}" for c in overlaps])


def cuts(seeds):
    animals = np.array(list(models.animal_faces().values())[:3])
    few = LEARNERS | {"SW cuts": lambda p: learners.swendsen_wang(p, runs=32, steps=100)}
    problems = [_faces(animals, 100, 0.1, seed) for seed in range(seeds)]
    rows = [successes(problem, explore(problem, 512), few) for problem in problems]
    show("learners on faces", rows, few)


def biclusters(seeds):
    alphas = (0.005, 0.02, 0.06, 0.14, 0.3, 0.8)
    cases = [(2, overlap, 0.02) for overlap in (0, 0.2, 0.4, 0.7)] + [(2, 0.2, 0), (3, 0.2, 0.1)]
    for count, overlap, noise in cases:
        cells = []
        for alpha in alphas:
            regimes = ""
            for seed in range(seeds):
                counts, planted = models.sample_biclusters(
                    count, overlap=overlap, noise=noise, seed=seed
                )
                found = explore(models.bicluster(counts, alpha=alpha), 2_000)
                regimes += models.bicluster_regime(found, planted)[0].upper()
            cells.append(f"{alpha} {regimes}")
        print(f"{count} blocks, overlap {overlap}, noise {noise}: {'; '.join(cells)}", flush=True)


def speed(_):
    data = models.sample_gaussian_mixture(100, 3, separability=1.5)[0]
    problem = models.gaussian_mixture(data, 3)
    found, began = explore(problem), time.perf_counter()
    results = {name: jaxelm.locate(problem, found, run(problem)) for name, run in LEARNERS.items()}
    plot.histograms(found, results, Figure().subplots()).figure.savefig(io.BytesIO())
    print(f"4 x 200 runs, compiled, located and plotted: {time.perf_counter() - began:.1f} s")


STUDIES = {
    f.__name__: f
    for f in (speed, separability, counts, tiny, labels, bounds, templates, cuts, biclusters)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", default=list(STUDIES))
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    for study in arguments.studies:
        STUDIES[study](arguments.seeds)
