"""Maps against the truth, over many seeds and over budgets from starved to ample.

python -m benchmarks.accuracy [--seeds 20] [CASE ...]
"""

import argparse

import numpy as np

import jaxelm
from jaxelm import models
from reference import cases, oracles

SURFACES = ["muller_brown", "camel", "rastrigin_4", "schwefel_2", "schwefel_3", "rotated_8"]
BUDGETS = [1_000, 10_000, 20_000, 40_000, 100_000]
AMPLE = 1_000_000


def surface(name, seeds):
    problem, truth, temperature = cases.case(name)
    false_claims, claims, rows = 0, 0, []
    inside = {"mass": [], "volume": []}
    for seed in range(seeds):
        for budget in [*BUDGETS, AMPLE]:
            found = cases.explore(
                problem, seed=seed, temperature=temperature, max_steps=budget, weigh=True
            )
            if found.converged:
                wrong, error = cases.errors(truth, found, found.report.up_to)
                claims += 1
                false_claims += bool(wrong or np.abs(error).max() > 1e-5)
        wrong, error = cases.errors(truth, found)
        row = [found.report.up_to == np.inf, wrong, error.min(), error.max(), found.report.seconds]
        for quantity, hits in inside.items():
            true = getattr(truth, quantity)
            if true is None:
                row.append(np.nan)
                continue
            true = true[oracles.match(truth, found.minima)]
            miss = np.abs(getattr(found, quantity) - true)
            hits += list(
                (miss <= 2 * getattr(found, f"{quantity}_error"))[(true > 1e-7) & (true < 1 - 1e-7)]
            )
            row.append(miss.sum() / 2)
        rows.append(row)
    whole, wrong, low, high, seconds, mass, volume = np.array(rows).T
    coverage = ", ".join(f"{key} {np.mean(hits):.0%}" for key, hits in inside.items() if hits)
    print(
        f"{name}: whole map converged {whole.sum():.0f}/{seeds}, wrong minima {wrong.sum():.0f}, "
        f"barrier error {low.min():.1e} to {high.max():.1e}, worst total variation: mass "
        f"{mass.max():.4f}, volume {volume.max():.4f}; within two errors: {coverage or 'n/a'}; "
        f"false verdicts {false_claims}/{claims}; median {np.median(seconds):.1f} s",
        flush=True,
    )


def iris(seeds):
    """With no exact map to go by, each verdict is held against the union of all the runs."""
    problem = models.gaussian_mixture(models.iris()[0], 3)
    budgets = [2_000, 12_000, 40_000]
    runs = [
        cases.explore(problem, seed=seed, max_steps=steps)
        for seed in range(seeds)
        for steps in budgets
    ]
    union, ample = jaxelm.merge(problem, runs), runs[len(budgets) - 1 :: len(budgets)]
    claims, false_claims = [], 0
    for run in runs:
        if run.converged:
            count = int(np.sum(union.energies <= run.report.up_to + 1e-6))
            claims.append(count)
            false_claims += not np.allclose(run.barriers(count), union.barriers(count), 0, 1e-4)
    excess = max(
        run.barrier(*pair) - top for run in ample for pair, top in oracles.IRIS_BOUNDS.items()
    )
    miss = max(np.abs(run.energies[:10] - oracles.IRIS_ENERGIES).max() for run in ample)
    spread = np.ptp([run.barriers(10) for run in ample], axis=0).max()
    rise = max(
        cases.dense_top(problem, jaxelm.path(problem, run, 0, j)) - run.barrier(0, j)
        for run in ample[:5]
        for j in range(1, 10)
    )
    print(
        f"iris: converged {sum(run.converged for run in ample)}/{seeds}, for the lowest "
        f"{min(claims)} to {max(claims)} minima; false verdicts {false_claims}/{len(claims)}; "
        f"energy error {miss:.1e}; seeds' barriers differ by {spread:.1e}; "
        f"most above a relaxed path {excess:.1e}; paths rise {rise:.1e} above their barrier; "
        f"median {np.median([run.report.seconds for run in ample]):.0f} s",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[*SURFACES, "iris"])
    parser.add_argument("--seeds", type=int, default=20)
    arguments = parser.parse_args()
    for name in arguments.names:
        iris(arguments.seeds) if name == "iris" else surface(name, arguments.seeds)
