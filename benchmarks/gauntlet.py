"""Verdicts on random energies whose trees are known; see `reference/generated.py`.

python -m benchmarks.gauntlet FIRST_SEED COUNT [--python OTHER_PYTHON] [--max-time 60] [--hasty]

Each energy gets a process of its own, and one line of JSON. OTHER_PYTHON is the interpreter of an
environment that has another release installed. With --hasty a run ends at its first verdict on all
minima, which leaves it no time to take a false one back.
"""

import argparse
import json
import math
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).parents[1]
SMALL = 200
"""Energies with up to so many minima are expected to converge."""


def at_first_verdict(status):
    return status.ended and status.landscape().report.up_to == math.inf


def attempt(seed, seconds, hasty):
    import jaxelm
    from reference import generated

    case = generated.generate(seed)
    print(json.dumps(case.traits), flush=True)
    began = time.perf_counter()
    if hasty:
        from jaxelm.engine import observe

        landscape = observe(case.problem, at_first_verdict, seed=seed, max_time=seconds)[0]
    else:
        landscape = jaxelm.explore(case.problem, seed=seed, max_time=seconds, progress=False)
    outcome = {
        "seconds": round(time.perf_counter() - began, 1),
        "found": len(landscape),
        "converged": landscape.report.up_to == math.inf,
        "fault": generated.faults(case, landscape),
        "verdict": " ".join(landscape.report.notes[:2]),
    }
    print(json.dumps(outcome))


def isolated(python, seed, seconds, hasty):
    """Away from the checkout, so that the interpreter imports its own jaxelm."""
    with tempfile.TemporaryDirectory() as folder:
        for name in ("benchmarks", "reference"):
            Path(folder, name).symlink_to(ROOT / name)
        code = f"from benchmarks.gauntlet import attempt; attempt({seed}, {seconds}, {hasty})"
        run = subprocess.run([python, "-c", code], cwd=folder, capture_output=True, text=True)
    row = {"seed": seed, "converged": False, "fault": ""}
    for line in run.stdout.splitlines():
        row |= json.loads(line)
    return row | ({"error": run.stderr.strip()[-300:]} if run.returncode else {})


def summary(rows):
    small = [row for row in rows if row["minima"] <= SMALL]
    right = sum(row["converged"] and not row["fault"] for row in small)
    false = sum(bool(row["fault"]) for row in rows)
    errors = sum("error" in row for row in rows)
    return (
        f"{len(rows)} energies: {false} false verdicts and {errors} errors. Of the {len(small)} "
        f"with up to {SMALL} minima, {right} converged rightly."
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int)
    parser.add_argument("count", type=int)
    parser.add_argument("--python", default=sys.executable)
    parser.add_argument("--max-time", type=float, default=60)
    parser.add_argument("--hasty", action="store_true")
    arguments = parser.parse_args()
    rows = []
    for seed in range(arguments.first, arguments.first + arguments.count):
        rows.append(isolated(arguments.python, seed, arguments.max_time, arguments.hasty))
        print(json.dumps(rows[-1]), flush=True)
    print(summary(rows))
