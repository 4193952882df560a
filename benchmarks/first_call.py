"""Seconds to a converged tree and settled masses for an energy that is new.

python -m benchmarks.first_call [OTHER_PYTHON] [--repeats 3]

OTHER_PYTHON is the interpreter of an environment with another release, which takes turns with this.
Imports are not timed.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.tables import table

ROOT = Path(__file__).parents[1]
_SCRIPT = """
import json, sys, time
import jax.numpy as jnp
import jaxelm
from jaxelm import explore, spaces
from reference import jobs

def rippled(c):
    def energy(x):
        return jnp.sum(2 * (x**2 - 1) ** 2) + 0.3 * c * x[0] * x[1] + 0.2 * jnp.sin(c * x[2])
    return jaxelm.Problem(energy, spaces.Box([-2] * 3, 2))

make = {"2-D": jobs.himmelblau, "3-D": rippled, "Gaussian process": jobs.gaussian_process}
seconds = []
for change in json.loads(sys.argv[2]):
    began = time.perf_counter()
    report = explore(make[sys.argv[1]](change), progress=False).report
    assert report.converged and report.mass_converged, report
    seconds.append(time.perf_counter() - began)
print(json.dumps(seconds))
"""


def timed(python, case, repeat):
    """With an empty cache; after a change, in that process; and in a new one, with a new energy."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "reference").symlink_to(ROOT / "reference")  # So that it finds its own jaxelm.

        def process(*changes):
            command = [
                python,
                "-c",
                _SCRIPT,
                case,
                json.dumps(np.add(changes, repeat / 7).tolist()),
            ]
            environment = os.environ | {"JAXELM_CACHE": folder}
            return json.loads(subprocess.check_output(command, cwd=folder, env=environment))

        return process(1.0, 1.3) + process(1.5)


def rows(pythons, repeats):
    for case in ("2-D", "3-D", "Gaussian process"):
        runs = [[timed(python, case, repeat) for python in pythons] for repeat in range(repeats)]
        states = ("empty cache", "changed, same process", "changed, new process")
        for state, (ours, *others) in zip(states, np.median(runs, axis=0).T, strict=True):
            beside = {"other": others[0], "times as fast": others[0] / ours} if others else {}
            yield {"energy": case, "state": state, "seconds": ours} | beside


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", nargs="*")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    print(table(list(rows([sys.executable, *arguments.other], arguments.repeats))))
