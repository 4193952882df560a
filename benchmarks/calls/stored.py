"""Calls on files and stored maps, and the commands."""

import itertools
from pathlib import Path

import ase.io
import conllu
import networkx
import numpy as np
import pandas as pd
from scipy import sparse

import jaxelm
from benchmarks.calls import command, drawn
from jaxelm import formats, models, plot


def _write_databases(count):
    """A random tree, with as many passes again between near numbers. Returns all the passes."""
    rng = np.random.default_rng(0)
    energies, later = rng.normal(size=count), np.tile(np.arange(1, count), 2)
    earlier = np.maximum(later - rng.integers(1, 30, len(later)), 0)
    tops = np.maximum(energies[later], energies[earlier]) + rng.exponential(size=len(later))
    passes = list(zip(earlier.tolist(), later.tolist(), tops.tolist(), strict=True))
    files = {
        "db/min.data": (f"{e} 0 1 1 1 1" for e in energies),
        "db/ts.data": (f"{e} 0 1 {a + 1} {b + 1} 1 1 1" for a, b, e in passes),
        "db/min.A": ["1", "1"],
        "db/min.B": ["1", str(count)],
        "top/min.data": (f"{k} {e}" for k, e in enumerate(energies)),
        "top/ts.data": (f"{a} {b} {e}" for a, b, e in passes),
        "rna/out": (f"{k + 1} (...) {k / 100:.2f} {k // 2} 1.50" for k in range(count)),
    }
    for name, lines in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text("\n".join(lines))
    return passes


def database(large):
    """Of 200 minima, or of 50,000."""
    count = 50_000 if large else 200
    passes = _write_databases(count)

    def spanned(folder, ends, height, first):
        np.loadtxt(f"{folder}/min.data")
        rows = np.loadtxt(f"{folder}/ts.data")
        graph = (rows[:, height] + 10, tuple(rows[:, ends].astype(int).T - first))
        return sparse.csgraph.minimum_spanning_tree(sparse.coo_array(graph, (count, count)))

    way = "loadtxt, and SciPy's spanning tree"
    found = yield (
        "read_pathsample",
        lambda: formats.read_pathsample("db"),
        *(way, lambda: spanned("db", [3, 4], 0, 1)),
    )
    yield (
        "read_topsearch",
        lambda: formats.read_topsearch("top"),
        *(way, lambda: spanned("top", [0, 1], 2, 0)),
    )
    yield "read_barriers", lambda: formats.read_barriers("rna/out")
    yield "save", lambda: found.save("map.npz")
    yield "load", lambda: jaxelm.load("map.npz")
    yield "print", lambda: repr(found)
    yield "simplify", lambda: found.simplify(1.0).mass
    yield "lowest", lambda: found.lowest(100).barriers()
    yield "difficulty", lambda: found.difficulty
    yield "kinetics", lambda: jaxelm.kinetics(found, 1.0).first_passage([0], [count - 1])
    frame = yield "to_frame", lambda: formats.to_frame(found)
    yield "to_csv", lambda: formats.to_csv(found), "pandas", frame.to_csv
    yield "to_json", lambda: formats.to_json(found), "pandas", frame.to_json
    yield "to_newick", lambda: formats.to_newick(found)
    graph = ("NetworkX", lambda: networkx.Graph().add_weighted_edges_from(passes))
    yield "to_networkx", lambda: formats.to_networkx(found), *graph
    yield "write_pathsample", lambda: formats.write_pathsample(found, "out", overwrite=True)
    yield "plot.tree", drawn(found.plot)
    yield "plot.interactive", lambda: plot.interactive(found)
    yield "jaxelm show", command("show map.npz")
    yield "jaxelm plot", command("plot map.npz")
    yield "jaxelm export", command("export map.npz --out t.csv --force")
    yield "jaxelm rates", command("rates db")


def _write_treebank(count):
    corpus = models.Grammar.english().simplify(4).sample(min(count, 200), max_length=6)
    blocks = [
        "".join(
            f"{k}\tw\tw\t{tag}\t_\t_\t{head}\tdep\t_\t_\n"
            for k, (tag, head) in enumerate(zip(tags, heads, strict=True), 1)
        )
        for tags, heads in zip(corpus, corpus.heads, strict=True)
    ]
    Path("t.conllu").write_text("\n".join(itertools.islice(itertools.cycle(blocks), count)))


def files(large):
    """200 rows, sentences and atoms' lines, or 100,000."""
    count, rng = 100_000 if large else 200, np.random.default_rng(0)
    pd.DataFrame(rng.normal(size=(count, 6)).round(4)).add_prefix("x").to_csv("t.csv", index=False)
    yield "read_table", lambda: formats.read_table("t.csv"), "pandas", lambda: pd.read_csv("t.csv")
    _write_treebank(count // 5)
    parsed = ("conllu", lambda: conllu.parse(Path("t.conllu").read_text()))
    yield "read_corpus", lambda: formats.read_corpus("t.conllu"), *parsed
    x = rng.normal(size=(count // 50, 50, 3))
    yield (
        "write_xyz",
        lambda: formats.write_xyz(x, "t.xyz", species=["C"] * 50, overwrite=True),
        *("ASE", lambda: ase.io.write("other.xyz", [ase.Atoms("C50", one) for one in x])),
    )
    yield "read_xyz", lambda: formats.read_xyz("t.xyz"), "ASE", lambda: ase.io.read("t.xyz", ":")


def commands(large):
    """Those that map, with 256 steps and no weighing, on 60 rows or on 1,000."""
    count, rng = 1000 if large else 60, np.random.default_rng(0)
    np.savetxt("points.txt", models.sample_gaussian_mixture(count, 2, separability=2.0)[0])
    np.save("bits.npy", rng.integers(2, size=(2, 30))[np.arange(count) % 2])
    np.save("counts.npy", models.sample_biclusters(size=30 if large else 6)[0])
    _write_treebank(count)
    Path("f.py").write_text("def f(x):\n    return (x**4 - 16 * x**2 + 5 * x).sum()")
    short = "--max-steps 256 --no-weigh"
    yield "jaxelm gmm", command(f"gmm points.txt -k 2 {short}")
    yield "jaxelm bernoulli", command(f"bernoulli bits.npy -k 2 {short}")
    yield "jaxelm bicluster", command(f"bicluster counts.npy {short}")
    yield "jaxelm grammar", command(f"grammar t.conllu {short}")
    yield "jaxelm run", command(f"run f.py:f --box {','.join(['-5:5'] * (2 + 4 * large))} {short}")
    yield "jaxelm merge", command("merge f-map.npz f-map.npz")
