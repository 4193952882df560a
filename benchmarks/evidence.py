"""Masses and log Z on the cases of `reference/weighed.py`, and beside BlackJAX.

python -m benchmarks.evidence [--seeds 3] [--max-time 58] [--peers] [--whole-time] [CASE ...]

Every run is a new process, which compiles for itself. With --peers, which needs `blackjax`, each
peer gets the population that fills as much time as jaxelm took. Runs that fall short are repeated
with a larger one, and only the last counts. With --whole-time, jaxelm does not stop early.
"""

import argparse
import collections
import json
import time

import numpy as np

from benchmarks import evidence
from benchmarks.timing import isolated

_FIRST_PACE = {"nested": 10, "tempered": 40}
"""Population for each second, in the first attempt."""
_START_UP = 3.0
"""Seconds that a peer needs for compiling."""
_ATTEMPTS, _FILLED = 4, 0.9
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


def filling(method, name, seed, seconds, pace):
    """A peer's run that takes at least about so long, and its population per second."""
    for _ in range(_ATTEMPTS):
        population = max(int(pace * (seconds - _START_UP)), _LEAST_POPULATION)
        row = isolated(evidence.peer, method, name, seed, seconds, population)
        if "unfinished" in row:
            pace /= 4
            if population == _LEAST_POPULATION:
                break
        else:
            pace = population / max(row["seconds"] - _START_UP, 1)
            if row["seconds"] >= _FILLED * seconds:
                break
    return row, pace


def runs(name, seeds, max_time, peers, whole_time):
    paces = dict(_FIRST_PACE) if peers and "Ising" not in name else {}
    for seed in range(seeds):
        own = isolated(evidence.ours, name, seed, max_time, not whole_time)
        yield {"case": name, "method": "jaxelm", "seed": seed} | own
        for method, pace in paces.items():
            row, paces[method] = filling(method, name, seed, own["seconds"], pace)
            yield {"case": name, "method": method, "seed": seed} | row


def summary(rows):
    """Of one method on one case: the root mean square error of log Z, and the worst of the rest."""
    done = [row for row in rows if "unfinished" not in row]
    line = f"{rows[0]['case']}, {rows[0]['method']}: {len(done)} of {len(rows)} runs ended"
    if not done:
        return line
    seconds, off, variation, lost = np.array(
        [
            [row[key] for row in done]
            for key in ("seconds", "log Z off by", "variation", "modes lost")
        ]
    )
    return (
        f"{line}, in {seconds.min():.0f}-{seconds.max():.0f} s; log Z off by "
        f"{np.sqrt(np.mean(off**2)):.3f}; variation up to {variation.max():.3f}; "
        f"up to {lost.max():.0f} modes lost"
    )


if __name__ == "__main__":
    from reference.weighed import CASES

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--max-time", type=float, default=58)
    parser.add_argument("--peers", action="store_true")
    parser.add_argument("--whole-time", action="store_true")
    given = parser.parse_args()
    for name in given.cases:
        by_method = collections.defaultdict(list)
        for row in runs(name, given.seeds, given.max_time, given.peers, given.whole_time):
            print(json.dumps(row), flush=True)
            by_method[row["method"]].append(row)
        print(*map(summary, by_method.values()), sep="\n", flush=True)
