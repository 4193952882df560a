"""Verdicts and errors on problems from the literature; see `reference/real`.

python -m benchmarks.real [NAME ...] [--nist FOLDER] [--seeds 0]
python -m benchmarks.real --summary FILE...

Each run has default settings, but for a molecule's temperature, and gives one line of JSON. FOLDER
holds the files of NIST's nonlinear regression problems, such as Misra1a.dat.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np

import jaxelm
from reference.real import answers, problems


def attempt(real, seed):
    began = time.perf_counter()
    try:
        landscape = jaxelm.explore(
            real.problem, seed=seed, temperature=real.temperature, progress=False
        )
    except ValueError as error:
        return {"refused": str(error)}
    seconds, report = time.perf_counter() - began, landscape.report
    log_z, masses = answers.deviations(real, landscape)
    return {
        "seconds": round(seconds, 1),
        "found": len(landscape),
        "vouched": int(np.sum(landscape.energies <= report.up_to)),
        "settled": report.mass_converged,
        "faults": answers.faults(real, landscape),
        "verdict": " ".join(report.notes[:2]),
        "log_z_off": log_z.round(2).tolist(),
        "masses_off": masses.round(2).tolist(),
    }


def summary(rows):
    made = [row for row in rows if "refused" not in row]

    def off(settled):
        own = (row for row in made if row["settled"] == settled)
        return np.abs([value for row in own for value in row["log_z_off"] + row["masses_off"]])

    sure, unsure = off(True), off(False)
    return (
        f"{len(rows)} runs: {len(rows) - len(made)} refused, "
        f"{sum(bool(row['faults']) for row in made)} with a fault, "
        f"{sum(row['vouched'] > 0 for row in made)} with a verdict, and "
        f"{sum(row['settled'] for row in made)} settled. Of {len(sure)} settled figures, "
        f"{np.sum(sure <= 2)} are within two errors, and the furthest is {sure.max(initial=0):.1f} "
        f"off. Of {len(unsure)} unsettled ones, {np.sum(unsure <= 3)} are within three."
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--nist", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--summary", type=Path, nargs="+", default=[])
    arguments = parser.parse_args()
    lines = (line for file in arguments.summary for line in file.read_text().splitlines())
    rows = [json.loads(line) for line in lines if line.startswith("{")]
    every = problems(arguments.nist)
    for name in [] if arguments.summary else arguments.names or every:
        real = every[name]()
        for seed in arguments.seeds:
            rows.append({"name": name, "seed": seed} | attempt(real, seed))
            print(json.dumps(rows[-1]), flush=True)
    print(summary(rows))
