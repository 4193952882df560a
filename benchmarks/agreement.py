"""Two seeds side by side, each from a cold start on one core, and how far their maps agree."""

import importlib
import tempfile
from pathlib import Path

import numpy as np

import jaxelm
from benchmarks.timing import peak_megabytes, side_by_side

SEEDS = (0, 1)


def _one(module, name, arguments, seconds, min_depth, seed, target):
    problem = getattr(importlib.import_module(module), name)(*arguments)
    options = {"max_time": seconds, "min_depth": min_depth, "progress": False}
    jaxelm.explore(problem, seed=seed, **options).save(target)
    return peak_megabytes()


def depths(barriers):
    """From each minimum but the first to any before it."""
    return np.array([row[:i].min() - row[i] for i, row in enumerate(barriers) if i])


def compare(module, name, arguments, seconds, min_depth=0.0, count=20):
    """The function of that name makes the problem. Prints the comparison, and returns the maps."""
    with tempfile.TemporaryDirectory() as folder:
        files = [str(Path(folder) / f"{seed}.npz") for seed in SEEDS]
        jobs = [
            (module, name, arguments, seconds, min_depth, *job)
            for job in zip(SEEDS, files, strict=True)
        ]
        peaks = side_by_side(_one, jobs)
        maps = [jaxelm.load(file) for file in files]
    problem = getattr(importlib.import_module(module), name)(*arguments)
    for seed, found, other, peak in zip(SEEDS, maps, maps[::-1], peaks, strict=True):
        low = found.lowest(count)
        barriers = low.barriers()
        joins = [(i, int(np.argmin(barriers[i, :i]))) for i in range(1, len(low))]
        proven, settled = (
            sum(kind(*join) for join in joins) for kind in (low.verified, low.settled)
        )
        order = jaxelm.locate(problem, other, low.minima)
        shared = np.flatnonzero(order >= 0)
        ours = barriers[np.ix_(shared, shared)]
        theirs = other.barriers(order.max() + 1)[np.ix_(order[shared], order[shared])]
        gaps = np.abs(depths(theirs) / depths(ours) - 1)
        print(
            f"Seed {seed}: {found.report.seconds:.0f} s, {peak:.0f} MB, {len(found)} minima, of "
            f"which {np.isinf(depths(found.barriers())).sum()} are not joined. "
            f"{found.report.notes[0]}\n"
            f"  Joins of the lowest {len(low)}: {np.isfinite(depths(barriers)).sum()} known, "
            f"{proven} proven, {settled} settled."
        )
        print(
            f"  The other seed lists {len(shared)} of them. Of their depths {np.sum(gaps < 1e-9)} "
            f"are equal, {np.sum(gaps <= 0.02)} within 2%, and the worst is "
            f"{gaps.max(initial=0):.1%} off."
        )
    return maps
