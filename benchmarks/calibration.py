"""Whether errors of mass and log Z mean what they say, on the gauntlet's energies.

python -m benchmarks.calibration FIRST_SEED COUNT [--stretch 1]
python -m benchmarks.calibration --summary FILE...

Each energy gets a process of its own, 20 seconds and 0.4 more for each dimension, and one line of
JSON. `--stretch` multiplies those times, for a machine on which compiling would use them up. The
truth comes from exact samples, put into basins by `locate`; its own small error is added to the
map's.
"""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from scipy import special

DIMENSIONS = (2, 3, 5, 8, 14, 20, 30, 50, 70, 100)
EXACT_DRAWS = 40_000
VISIBLE = 0.002
"""Coverage is counted among true masses above this, since the truth is too rough below."""


def deviations(case, landscape, seed):
    """In errors: of log Z, and of each mass. Also the true masses."""
    import jaxelm

    x, logs = case.law(np.random.default_rng(seed), EXACT_DRAWS)
    log_z = special.logsumexp(logs) - np.log(len(logs))
    weights = special.softmax(logs)
    enumerated = case.traits["kind"] == "bits"
    spread = 0 if enumerated else np.sqrt(np.sum((weights - 1 / len(logs)) ** 2))
    x, weights = x[weights > 1e-12], weights[weights > 1e-12]
    basins = jaxelm.locate(case.problem, landscape, x) % (len(landscape) + 1)
    mass, squares = (np.bincount(basins, w, len(landscape) + 1)[:-1] for w in (weights, weights**2))
    total = weights @ weights
    variance = squares * (1 - 2 * mass) + mass**2 * total + total**2
    errors = np.hypot(landscape.mass_error, 0 if enumerated else np.sqrt(variance)) + 1e-12
    log_z_off = (landscape.log_z - log_z) / np.hypot(landscape.log_z_error, spread)
    return log_z_off, (landscape.mass - mass) / errors, mass


def attempt(seed, stretch):
    import jaxelm
    from reference import generated

    dim = DIMENSIONS[seed % len(DIMENSIONS)]
    case, seconds = generated.generate(seed, dim), stretch * (20 + 0.4 * dim)
    print(json.dumps(case.traits), flush=True)
    began = time.perf_counter()
    landscape = jaxelm.explore(
        case.problem, seed=seed, temperature=case.traits["unit"], max_time=seconds, progress=False
    )
    outcome = {
        "seconds": round(time.perf_counter() - began, 1),
        "found": len(landscape),
        "settled": landscape.report.mass_converged,
        "log_z_error": round(landscape.log_z_error, 4),
    }
    if np.isfinite(landscape.log_z):
        log_z, masses, true = deviations(case, landscape, seed)
        outcome |= {
            "log_z_off": round(log_z, 2),
            "variation": round(np.abs(landscape.mass - true).sum() / 2, 4),
            "worst_off": round(np.abs(masses).max(), 2),
            "masses_off": masses[(true > VISIBLE) & (true < 1 - VISIBLE)].round(1).tolist(),
        }
    print(json.dumps(outcome))


def isolated(seed, stretch):
    code = f"from benchmarks.calibration import attempt; attempt({seed}, {stretch})"
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    row = {"seed": seed, "settled": False}
    for line in run.stdout.splitlines():
        row |= json.loads(line)
    return row | ({"error": run.stderr.strip()[-300:]} if run.returncode else {})


def summary(rows):
    settled = [row for row in rows if row["settled"]]
    if not settled:
        return f"{len(rows)} energies, and none settled. Give them more time with --stretch."
    log_z = np.abs([row["log_z_off"] for row in settled])
    masses = np.abs([off for row in settled for off in row["masses_off"]])
    unsure = np.abs(
        [
            off
            for row in rows
            if not row["settled"] and "log_z_off" in row
            for off in (row["log_z_off"], *row["masses_off"])
            if np.isfinite(off)
        ]
    )
    high = [row["settled"] for row in rows if row.get("dim", 0) >= 50]
    return (
        f"{len(rows)} energies, {sum('error' in row for row in rows)} errors, {len(settled)} "
        f"settled; from 50 dimensions on, {sum(high)} of {len(high)}. Within two errors: "
        f"{np.mean(log_z <= 2):.1%} of log Z, and {np.mean(masses <= 2):.1%} of {len(masses):,} "
        f"masses. Furthest: {log_z.max():.1f} errors for log Z, and "
        f"{max(row['worst_off'] for row in settled):.1f} for any mass. Of {len(unsure)} "
        f"unsettled figures with an error, {np.sum(unsure <= 3)} are within three."
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", type=int, nargs="*", help="the first seed, and how many")
    parser.add_argument("--summary", type=Path, nargs="+", default=[])
    parser.add_argument("--stretch", type=float, default=1.0)
    arguments = parser.parse_args()
    lines = (line for file in arguments.summary for line in file.read_text().splitlines())
    rows = [json.loads(line) for line in lines if line.startswith("{")]
    first, count = arguments.seeds or (0, 0)
    for seed in range(first, first + count):
        rows.append(isolated(seed, arguments.stretch))
        print(json.dumps(rows[-1]), flush=True)
    print(summary(rows))
