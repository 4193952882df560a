"""The thesis's method as one NumPy chain, with hand-written gradients.

It is given SciPy's L-BFGS, since plain projected descent does not converge on Iris, and fresh
starts for half of its proposals.
"""

import math
import time
from collections import Counter

import numpy as np
from scipy.optimize import minimize

from benchmarks.peers import energies
from reference import oracles


def chain(function, start, stride, width, bounds, rng):
    """Yields each proposal, the state that it was made from, and their minima."""
    weights, state, home, energy = Counter(), None, None, np.inf
    while True:
        fresh = state is None or rng.random() < 0.5
        y = start(rng) if fresh else state + stride * rng.normal(size=len(state))
        y = y if bounds is None else np.clip(y, *np.transpose(bounds))
        end = minimize(
            function,
            y,
            jac=True,
            method="L-BFGS-B",
            bounds=bounds,
            options={"ftol": 1e-10, "maxcor": 40},
        )
        yield y, end, state, home
        new = function(y)[0]
        there = (round(end.fun, 3), int(math.log1p(max(new - end.fun, 0) / width)))
        here = (
            there
            if home is None
            else (round(home.fun, 3), int(math.log1p(max(energy - home.fun, 0) / width)))
        )
        if math.log(rng.random()) < weights[here] - weights[there]:
            state, home, energy, here = y, end, new, there
        weights[here] += 1


def iris(seed, seconds):
    missing, began = set(oracles.IRIS_ENERGIES), time.perf_counter()
    steps = chain(energies.iris, energies.iris_start, 0.2, 1.0, None, np.random.default_rng(seed))
    with np.errstate(all="ignore"):
        for descents, (_, end, _, _) in enumerate(steps, 1):
            missing, wall = (
                {e for e in missing if abs(e - end.fun) > 3e-3},
                time.perf_counter() - began,
            )
            if not missing or wall > seconds:
                return {"missing": len(missing), "descents": descents, "wall": wall}


def surface(name, seconds):
    """Barriers are the tops of straight lines between consecutive samples' minima."""
    (function, low, high), minima, passes = energies.SURFACES[name], {}, {}
    wall, cpu, size = time.perf_counter(), time.process_time(), np.max(high - low)
    bounds, rng = list(zip(low, high, strict=True)), np.random.default_rng(0)
    for _, end, _, home in chain(
        function, lambda r: r.uniform(low, high), size / 10, 10, bounds, rng
    ):
        a, b = (
            minima.setdefault(tuple(np.round(m.x / size, 3)), (len(minima), m))[0]
            for m in (end, home or end)
        )
        if a != b and (a, b) not in passes and np.linalg.norm(end.x - home.x) < size / 2:
            passes[a, b] = max(function(x)[0] for x in np.linspace(end.x, home.x, 50))
        if time.perf_counter() - wall > seconds:
            break
    return {
        "energies": [m.fun for _, m in minima.values()],
        "points": [m.x.tolist() for _, m in minima.values()],
        "passes": [[*pair, top] for pair, top in passes.items()],
        "wall": time.perf_counter() - wall,
        "cpu": time.process_time() - cpu,
    }
