"""This jaxelm beside another release, in turns.

python -m benchmarks.release OTHER_PYTHON [--repeats 5] [--no-weighing] [--treebank FILE] [CASE ...]

OTHER_PYTHON is the interpreter of an environment that has the other release installed.
The case `treebank` needs a CoNLL-U file, and makes calls of two minutes each.
Beside release 1.0, which does not weigh, --no-weighing gives this one's warm calls `weigh=False`.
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

from benchmarks.tables import table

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
    "rows-10000-long": ("mixture", 10_000, {"max_steps": 5000}),
    "minima-1000": ("minima", 1000, {"max_steps": 300_000, "max_minima": 1000}),
    "glass": ("glass", 100, {"max_steps": 50_000}),
    "atoms": ("atoms", 13, {"max_steps": 4000}),
    "network": ("network", 12, {"max_steps": 1000}),
    "faces": ("faces", 3, {"max_steps": 512}),
    "grammar": ("grammar", 3, {"max_steps": 512}),
}
TREEBANK_OPTIONS = {"max_time": 120}
_WARM = """
import json, sys, time
import jaxelm
from problems import KINDS
kind, size, options = json.loads(sys.argv[1])
problem = KINDS[kind](size)
for seed in sys.stdin:
    began = time.perf_counter()
    report = jaxelm.explore(problem, progress=False, seed=int(seed), **options).report
    print(json.dumps([time.perf_counter() - began, report.descents]), flush=True)
"""


def _start(python, cache, *arguments):
    """Away from the checkout, so that each interpreter imports its own jaxelm."""
    variables = {"JAXELM_CACHE": cache, "MPLBACKEND": "Agg", "PYTHONPATH": str(ROOT / "benchmarks")}
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [python, "-c", *arguments]
    return subprocess.Popen(command, cwd=cache, env=os.environ | variables, text=True, **pipes)


def _seconds(python, cache, code):
    began = time.perf_counter()
    with _start(python, cache, code) as process:
        errors = process.communicate()[1]
    if process.returncode:
        raise SystemExit(errors[-2000:])
    return time.perf_counter() - began


def _ask(process, seed):
    print(seed, file=process.stdin, flush=True)
    if not (answer := process.stdout.readline()):
        raise SystemExit(process.stderr.read()[-2000:])
    return json.loads(answer)


def readme(other, repeats):
    """The README's example as a whole process."""
    code = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.DOTALL)[0]
    runs = []
    for _ in range(repeats):
        with tempfile.TemporaryDirectory() as cache:
            runs.append(
                [_seconds(python, cache, code) for python in (other, *[sys.executable] * 2)]
            )
    for column, state in ((1, "empty"), (2, "full")):
        pairs = np.array(runs)[:, [0, column]]
        yield _row(f"README, {state} cache", pairs, pairs[:, 0] / pairs[:, 1]) | {"descents/s": ""}


def warm(name, case, other, repeats, weigh):
    """Later calls in one process, each with a new seed. The ratio is of descents a second."""
    kind, size, options = case
    own = (kind, size, options | {"weigh": weigh})
    with (
        tempfile.TemporaryDirectory() as cache,
        _start(other, cache, _WARM, json.dumps(case)) as first,
        _start(sys.executable, cache, _WARM, json.dumps(own)) as second,
    ):
        runs = [[_ask(first, seed), _ask(second, seed)] for seed in range(1 + repeats)]
    seconds, descents = np.transpose(runs[1:], (2, 0, 1))
    theirs, ours = (descents / seconds).T
    rates = {"descents/s": f"{np.median(theirs):,.1f} and {np.median(ours):,.1f}"}
    yield _row(name, seconds, ours / theirs) | rates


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
    parser.add_argument("cases", nargs="*", help=" ".join(["readme", *CASES, "treebank"]))
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--no-weighing", dest="weigh", action="store_false")
    parser.add_argument("--treebank", type=os.path.abspath, help="a CoNLL-U file")
    arguments = parser.parse_intermixed_args()
    cases = dict(CASES)
    if arguments.treebank:
        cases["treebank"] = ("treebank", arguments.treebank, TREEBANK_OPTIONS)
    elif "treebank" in arguments.cases:
        parser.error("the case treebank needs --treebank")
    pair = (os.path.abspath(arguments.other), arguments.repeats)
    for number, name in enumerate(arguments.cases or ["readme", *cases]):
        rows = (
            readme(*pair) if name == "readme" else warm(name, cases[name], *pair, arguments.weigh)
        )
        print(*table(list(rows)).splitlines()[2 * (number > 0) :], sep="\n", flush=True)
