"""The time to a correct map, beside pele, TopSearch and the thesis's single chain."""

import os
import time

import numpy as np

import jaxelm
from benchmarks import one_chain, peers
from benchmarks.timing import isolated, watched
from jaxelm import models
from reference import cases, oracles

_PATIENCE = 60


def barriers_of(found):
    weights = np.where(np.eye(len(found["energies"])), found["energies"], np.inf)
    for a, b, height in found["passes"]:
        if a != b:
            weights[a, b] = weights[b, a] = min(weights[a, b], height)
    return oracles.minimax(weights)


def score(name, points, barriers):
    """Minima found, and the share of their barriers within 1e-4 of the span.

    The peers do not seek passes on a bound, so only inner minima count for barriers.
    """
    truth, (_, low, high) = cases.case(name).truth, one_chain.energies.SURFACES[name]
    points, size = np.array(points), np.max(high - low)
    near = oracles.match(truth, points)
    rows = np.flatnonzero(np.linalg.norm(points - truth.points[near], axis=1) < 2e-3 * size)
    rows = rows[np.unique(near[rows], return_index=True)[1]]
    inner = rows[(truth.points[near[rows]] > low + 1e-6 * size).all(axis=1)]
    errors = barriers[np.ix_(inner, inner)] - truth.barriers[np.ix_(near[inner], near[inner])]
    right = np.abs(errors[np.triu_indices(len(inner), 1)]) < 1e-4 * np.ptp(truth.barriers)
    return {"minima": f"{len(rows)} of {len(truth.points)}", "barriers right": right.mean()}


def our_surface(name):
    problem = {"muller_brown": models.muller_brown}.get(
        name, lambda: models.schwefel(int(name[-1]))
    )()
    options = {"progress": False, "temperature": 20 if name == "muller_brown" else 1}

    def timed(seed):
        wall, cpu = time.time(), time.process_time()
        found = jaxelm.explore(problem, seed=seed, **options)
        return time.time() - wall, time.process_time() - cpu, found

    cold = timed(0)[2]
    runs = {"cold": (time.time() - float(os.environ["BENCHMARK_BEGAN"]), time.process_time(), cold)}
    runs["warm"] = sorted(map(timed, (1, 2, 3)), key=lambda run: run[0])[1]

    # The run goes on until it can vouch for the map. This is when the map first was right.
    truth = cases.case(name).truth
    firsts = []
    for seed in (1, 2, 3):
        maps = []

        def keep(status, maps=maps):
            if status.ended:
                maps.append((status.seconds, np.nan, status.landscape()))

        watched(problem, keep, seed=seed, temperature=options["temperature"])
        firsts += [entry for entry in maps if cases.is_right(truth, entry[2])][:1]
    if len(firsts) == 3:
        runs["warm, first right"] = sorted(firsts, key=lambda run: run[0])[1]
    return [
        {"method": f"jaxelm, {state}", "wall": wall, "cpu": cpu}
        | score(name, found.minima, found.barriers())
        for state, (wall, cpu, found) in runs.items()
    ]


def surfaces():
    for name in ("muller_brown", "schwefel_2", "schwefel_3"):
        others = {peer: peers.run(peer, "surface", name) for peer in peers.PEERS}
        others["one chain"] = isolated(one_chain.surface, name, min(others["pele"]["wall"], 20))
        rows = isolated(our_surface, name) + [
            {"method": method, "wall": found["wall"], "cpu": found["cpu"]}
            | score(name, found["points"], barriers_of(found))
            for method, found in others.items()
        ]
        for row in rows:
            yield (
                {"case": name} | row | {"times pele's speed": others["pele"]["wall"] / row["wall"]}
            )


def our_iris():
    problem = models.gaussian_mixture(models.iris()[0], 3)
    jaxelm.explore(problem, max_steps=8000, progress=False)

    def knows_them(status):
        return np.abs(status.energies[:, None] - oracles.IRIS_ENERGIES).min(axis=0).max() < 1e-4

    def seconds(seed):
        seen = watched(problem, lambda e: knows_them(e), seed=seed)[1]
        return next((status.seconds for status in seen if knows_them(status)), np.inf)

    return [seconds(seed) for seed in range(5)]


def iris():
    """A rival's run ends after a minute, which then stands as a lower bound."""
    ours, seeds = float(np.median(isolated(our_iris))), range(5)
    yield {"method": "jaxelm, warm", "median wall": ours, "seeds finished": 5, "times slower": 1}
    rivals = {
        "pele restarts": lambda seed: peers.run(
            "pele", "iris", seed, _PATIENCE, *oracles.IRIS_ENERGIES
        ),
        "one chain": lambda seed: isolated(one_chain.iris, seed, _PATIENCE),
    }
    for method, rival in rivals.items():
        runs = list(map(rival, seeds))
        wall = float(np.median([run["wall"] for run in runs]))
        done, rate = sum(not run["missing"] for run in runs), runs[0]["descents"] / runs[0]["wall"]
        yield {
            "method": method,
            "median wall": wall,
            "seeds finished": done,
            "times slower": wall / ours,
            "descents/s": rate,
        }


def our_cluster(seed):
    found = jaxelm.explore(models.lennard_jones(13), seed=seed, max_time=120, progress=False)
    return {
        "minima": len(found),
        "barriers": found.barriers(50).tolist(),
        "wall": found.report.seconds,
    }


def _joins(run, energies):
    """Minima are matched by energy, since a run that lacks one ranks the rest differently."""
    tree = np.array(run["barriers"]) if "barriers" in run else barriers_of(run)
    gaps = np.abs(tree.diagonal() - energies[:, None])
    ranks = np.where(gaps.min(axis=1) < 5e-6, gaps.argmin(axis=1), 0)
    return [tree[k, :k].min(initial=np.inf) for k in ranks]


def clusters():
    """Thirteen atoms in 120 s. A minimum's join is its barrier to any lower one."""
    results = {"jaxelm": [isolated(our_cluster, seed) for seed in (0, 1)]}
    results["pele"] = [peers.run("pele", "cluster", seed, 120) for seed in (0, 1)]
    lowest = np.diagonal(results["jaxelm"][0]["barriers"])[1:]
    joins = {
        method: np.array([_joins(run, lowest) for run in runs]) for method, runs in results.items()
    }
    best = np.min(list(joins.values()), axis=(0, 1))
    for method, runs in results.items():
        for seed, run in enumerate(runs):
            yield {
                "method": method,
                "seed": seed,
                "wall": run["wall"],
                "minima": run["minima"],
                "of 49 joins, known": int(np.isfinite(joins[method][seed]).sum()),
                "the lowest that any run has": int(np.sum(joins[method][seed] < best + 1e-4)),
                "equal in both seeds": int(np.isclose(*joins[method], 0, 1e-4).sum()),
            }
