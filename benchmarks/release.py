"""This jaxelm beside another release, in turns.

python -m benchmarks.release OTHER_PYTHON [--repeats 3] [CASE ...]

OTHER_PYTHON is the interpreter of an environment that has the other release installed.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.__main__ import table

ROOT = Path(__file__).parents[1]
CASES = {
    "many-chains": ("rastrigin", 6, {"chains": 65536, "max_steps": 1_050_000}),
    "schwefel-3": ("schwefel", 3, {"max_steps": 60_000}),
    "iris": ("iris", 3, {"max_steps": 8000}),
    "dimension-3": ("rastrigin", 3, {"max_steps": 40_000}),
    "dimension-30": ("rastrigin", 30, {"max_steps": 4000, "max_minima": 100}),
    "dimension-300": ("rastrigin", 300, {"max_steps": 400, "max_minima": 100}),
    "rows-100": ("mixture", 100, {"max_steps": 4000, "chains": 32}),
    "rows-10000": ("mixture", 10_000, {"max_steps": 300, "chains": 32}),
    "minima-1000": ("minima", 1000, {"max_steps": 300_000, "max_minima": 1000}),
    "glass": ("glass", 100, {"max_steps": 50_000}),
    "atoms": ("atoms", 13, {"max_steps": 4000}),
    "network": ("network", 12, {"max_steps": 1000}),
    "faces": ("faces", 3, {"max_steps": 512}),
    "grammar": ("grammar", 3, {"max_steps": 512}),
}
_WARM = """
import json, sys, time
import jaxelm
from problems import KINDS
kind, size, options, seed = json.loads(sys.argv[1])
problem = KINDS[kind](size)
jaxelm.explore(problem, progress=False, **options | {"max_steps": options["max_steps"] // 3})
began = time.perf_counter()
report = jaxelm.explore(problem, progress=False, seed=seed, **options).report
print(json.dumps([time.perf_counter() - began, report.descents]))
"""


def _run(python, cache, *arguments):
    """Away from the checkout, so that each interpreter imports its own jaxelm."""
    variables = {"JAXELM_CACHE": cache, "MPLBACKEND": "Agg", "PYTHONPATH": str(ROOT / "benchmarks")}
    began = time.perf_counter()
    command = [python, "-c", *arguments]
    done = subprocess.run(command, cwd=cache, env=os.environ | variables, capture_output=True)
    if done.returncode:
        raise SystemExit(done.stderr.decode()[-2000:])
    return time.perf_counter() - began, done.stdout


def readme(other, repeats):
    """The README's example as a whole process."""
    code = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.DOTALL)[0]
    runs = []
    for _ in range(repeats):
        with tempfile.TemporaryDirectory() as cache:
            runs.append([_run(python, cache, code)[0] for python in (other, *[sys.executable] * 2)])
    for column, state in ((1, "empty"), (2, "full")):
        pairs = np.array(runs)[:, [0, column]]
        yield _row(f"README, {state} cache", pairs, pairs[:, 0] / pairs[:, 1])


def warm(name, other, repeats):
    """A second call in one process. The ratio is of descents a second."""
    with tempfile.TemporaryDirectory() as cache:
        runs = [
            json.loads(_run(python, cache, _WARM, json.dumps([*CASES[name], seed]))[1])
            for seed in range(repeats)
            for python in (other, sys.executable)
        ]
    seconds, descents = np.reshape(runs, (repeats, 2, 2)).transpose(2, 0, 1)
    theirs, ours = (descents / seconds).T
    yield _row(name, seconds, ours / theirs)


def _row(name, seconds, ratios):
    theirs, ours = np.median(seconds, axis=0)
    return {
        "case": name,
        "other, s": theirs,
        "this, s": ours,
        "times as fast": np.median(ratios),
        "range": f"{ratios.min():.2f} to {ratios.max():.2f}",
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other")
    parser.add_argument("cases", nargs="*", default=["readme", *CASES], help=" ".join(CASES))
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_intermixed_args()
    pair = (os.path.abspath(arguments.other), arguments.repeats)
    for number, case in enumerate(arguments.cases):
        rows = list(readme(*pair) if case == "readme" else warm(case, *pair))
        print(*table(rows).splitlines()[2 * (number > 0) :], sep="\n", flush=True)
