"""Masses and log Z on the cases of `reference/weighed.py`, and beside BlackJAX.

python -m benchmarks.evidence [--seed 0] [--max-time 60] [--peers] [CASE ...]

Every run is a new process, which compiles for itself. With --peers, which needs `blackjax`, jaxelm
spends its whole time. Each peer then gets the population that untimed trials say will fill as much.
"""

import argparse
import json
import time

import numpy as np

from benchmarks import evidence
from benchmarks.timing import isolated

_TRIAL = 400
"""The population of the first trial."""
_LEAST_POPULATION = 50
_LOST = 0.1
"""A mode is lost if it gets less than this share of its mass."""


def _scored(case, log_z, points, weights, began):
    from reference import weighed

    seconds = time.perf_counter() - began
    mass = weighed.masses(case, points, weights)
    return {
        "seconds": round(seconds, 1),
        "log Z off by": round(log_z - case.log_z, 4),
        "variation": round(np.abs(mass - case.mass).sum() / 2, 4),
        "worst relative": round(np.abs(mass / case.mass - 1).max(), 3),
        "modes lost": int(np.sum(mass < _LOST * case.mass)),
    }


def ours(name, seed, seconds, stop_early):
    import jaxelm
    from reference import weighed

    case = weighed.case(name)
    began = time.perf_counter()
    options = {"max_time": seconds, "stop_early": stop_early, "progress": False}
    found = jaxelm.explore(case.problem, seed=seed, temperature=case.temperature, **options)
    verdict = {"error": round(found.log_z_error, 4), "settled": found.report.mass_converged}
    return _scored(case, found.log_z, found.minima, found.mass, began) | verdict


def peer(method, name, seed, seconds, population):
    import jax

    from benchmarks.peers import with_blackjax
    from reference import weighed

    jax.config.update("jax_enable_x64", True)
    case = weighed.case(name)
    began = time.perf_counter()
    result = getattr(with_blackjax, method)(case, population, seed, began + 2 * seconds)
    if result is None:
        return {"seconds": 2 * seconds, "population": population, "unfinished": True}
    return _scored(case, *result, began) | {"population": population}


def filling(method, name, seed, seconds):
    """A peer's run that takes about so long. Time is taken to be linear in the population."""
    small = isolated(evidence.peer, method, name, seed, seconds, _LEAST_POPULATION)
    if small["seconds"] > 0.8 * seconds:
        return small
    population, row = _TRIAL, small
    for _ in range(4):
        row = isolated(evidence.peer, method, name, seed, seconds, population)
        if row["seconds"] > 0.8 * seconds:
            break
        spent = max(row["seconds"] - small["seconds"], 0.5)
        population = int(population * (seconds - small["seconds"]) / spent)
    return row


if __name__ == "__main__":
    from reference.weighed import CASES

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--max-time", type=float, default=60)
    parser.add_argument("--peers", action="store_true")
    given = parser.parse_args()
    for name in given.cases:
        row = isolated(evidence.ours, name, given.seed, given.max_time, not given.peers)
        print(json.dumps({"case": name, "method": "jaxelm"} | row), flush=True)
        for method in ("nested", "tempered") if given.peers and "Ising" not in name else ():
            row = filling(method, name, given.seed, given.max_time)
            print(json.dumps({"case": name, "method": method} | row), flush=True)
