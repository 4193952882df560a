"""Coarse maps of the thesis's large subjects, on two seeds in turn.

python -m benchmarks.subjects NAME [FILE]

`bigrams` needs a table of counts, `emoji` one of faces, and `treebank` a CoNLL-U file; `faces` and
`network` need none. A run is not weighed, and ends once it vouches for five basins or for all.
"""

import sys

import numpy as np

import jaxelm
from benchmarks import biclusters, faces, grammars, problems
from jaxelm import models

BASINS = 5
SUBJECTS = {
    "bigrams": (lambda path: biclusters.problem(path, 0.1), 13, 300),
    "emoji": (faces.problem, 200, 300),
    "faces": (faces.problem, 2000, 300),
    "network": (lambda _: problems.network(12, weight_decay=0.03), 0.002, 300),
    "treebank": (lambda path: models.dependency_grammar(grammars.short_sentences(path)), 25, 900),
}
"""With their depths and seconds."""


def vouched(found):
    return int(np.sum(found.energies <= found.report.up_to))


def mapped(name, path, seed):
    make, depth, seconds = SUBJECTS[name]
    found = jaxelm.explore(
        make(path),
        seed=seed,
        min_depth=depth,
        max_time=seconds,
        weigh=False,
        callback=lambda so_far: vouched(so_far) >= BASINS or so_far.report.up_to == np.inf,
        progress=False,
    )
    print(f"Seed {seed}: {vouched(found)} vouched for after {found.report.seconds:.0f} s")
    print(found, flush=True)
    return found


if __name__ == "__main__":
    a, b = (mapped(*[*sys.argv[1:], None][:2], seed) for seed in (0, 1))
    count = min(BASINS, len(a), len(b))
    gaps = np.abs(a.barriers(count) - b.barriers(count))
    depths = a.barriers(count) - np.maximum.outer(a.energies[:count], a.energies[:count])
    worst = np.max(np.tril(gaps, -1) / (depths + np.eye(count)))
    print(
        f"The lowest {count}: energies differ by {gaps.diagonal().max():.1g}, and barriers by "
        f"{worst:.1%} of a depth"
    )
