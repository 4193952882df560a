import json
import subprocess
import sys
from pathlib import Path

import networkx
import numpy as np
import pytest

import jaxelm
from jaxelm import formats, models
from reference import cases, oracles


def test_help_imports_nothing_heavy():
    code = "import sys; from jaxelm.cli import main; main(); print(*sys.modules)"
    out = subprocess.run(
        [sys.executable, "-c", code, "gmm", "-h"], capture_output=True, text=True, check=True
    )
    assert "--checkpoint" in out.stdout
    assert not {"jax", "numpy", "matplotlib"} & set(out.stdout.split())


@pytest.mark.slow
def test_the_demo_runs_on_all_cores(tmp_path):
    line = [sys.executable, "-m", "jaxelm", "demo", "--max-steps", "2000"]
    out = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    assert "203.4492" in out
    assert (tmp_path / "jaxelm-demo.png").stat().st_size > 10_000


def test_gmm_says_what_it_read_and_never_overwrites(command, tmp_path):
    rows = [f"{k};{str(x).replace('.', ',')};x" for k, x in enumerate(cases.THREE_CLUMPS, 1)]
    (tmp_path / "a$b.csv").write_text("\n".join(["Survey", "id;$x_;who", *rows, "14;NA;y"]))
    code, out, _ = command("gmm a$b.csv -k 1 --max-steps 1")
    assert code == 0
    for fact in (
        "13 rows and 1 column",
        "'id': row numbers",
        "'who': text",
        "line 16",
        "--max-time",
    ):
        assert fact in out
    first = (tmp_path / "a$b-map.npz").read_bytes()
    result = json.loads(command("gmm a$b.csv -k 1 --max-steps 1 --json")[1])
    assert result["files"] == ["a$b-map-2.npz", "a$b-map-2.png", "a$b-map-2.html"]
    assert (tmp_path / "a$b-map.npz").read_bytes() == first
    (best,) = result["minima"]
    point = (np.array(best["point"][name]) for name in ("weights", "means", "covariances"))
    assert best["energy"] == pytest.approx(
        oracles.mixture_energy(cases.THREE_CLUMPS[:, None], *point)
    )


@pytest.mark.slow
def test_the_other_models(command, tmp_path):
    (tmp_path / "counts.tsv").write_text("w\ta\tb\tc\nin\t40\t20\t0\nof\t20\t10\t0\nwe\t0\t0\t9\n")
    assert (
        "rows ['in', 'of'] by columns ['a', 'b']"
        in command("bicluster counts.tsv --max-steps 1")[1]
    )
    np.save(tmp_path / "bits.npy", np.repeat([[1, 1, 0, 0], [0, 0, 1, 1]], 10, axis=0))
    best = json.loads(command("bernoulli bits.npy -k 2 --max-steps 1 --json")[1])["minima"][0]
    assert sorted(best["point"]["templates"]) == [[0, 0, 1, 1], [1, 1, 0, 0]]
    (tmp_path / "tags").write_text("a a\na\n" + "a " * 11)
    out = command("grammar tags --max-steps 1")[1]
    assert "2 sentences and 3 words" in out
    assert "1 sentences of more than 10" in out


def test_run_merge_show_plot_and_export(command, tmp_path):
    (tmp_path / "mine.py").write_text(
        "from jaxelm import models\nprint('hi')\nf = models.camel().energy"
    )
    for seed in (0, 1):
        line = f"run mine.py:f --box -3:3,-2:2 --max-steps 20000 --seed {seed} --out s{seed} --json"
        assert json.loads(command(line)[1])["count"] == 6
    assert "all 6 minima" in command("merge s0.npz s1.npz --out both.npz")[1]
    assert "Merged from 2" in command("show both.npz --report")[1]
    merged, runs = jaxelm.load("both.npz"), [jaxelm.load(f"s{seed}.npz") for seed in (0, 1)]
    wrong, error = cases.errors(oracles.CAMEL, merged)
    assert (wrong, merged.converged) == (0, True)
    assert np.abs(error).max() < 1e-6
    np.testing.assert_allclose(
        np.sort(merged.mass), np.sort(jaxelm.merge(models.camel(), runs).mass)
    )

    for out in ("t.csv", "t.json", "t.nwk", "t.graphml", "folder"):
        assert command(f"export both.npz --out {out}")[0] == 0
    edges = networkx.read_graphml("t.graphml").edges(data="barrier")
    assert sorted(barrier for *_, barrier in edges) == sorted(merged.transitions.energies)
    np.testing.assert_array_equal(formats.read_pathsample("folder").barriers(), merged.barriers())
    assert "-1.0316" in command("show folder --lowest 2")[1]
    assert command("plot folder --out t.html")[0] == command("plot both.npz")[0] == 0
    assert "--force" in command("plot folder --out t.html")[2]
    cases.mapped("muller_brown").save("other.npz")
    assert "another problem" in command("merge s0.npz other.npz")[2]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("gmm none.csv -k 2", "no file none.csv"),
        ("gmm t.csv", "Missing option"),
        ("gmm t.csv -k 2", "--decimal ,"),
        ("gmm t.csv -k 2 --columns z", "no column named 'z'"),
        ("gmm t.csv -k 2 --out no/such", "existing folder"),
        ("bernoulli t.csv -k 2 --decimal ,", "must be 0 or 1"),
        ("run bad.py:f", "bad.py, line 2: ZeroDivisionError"),
        ("show t.csv", "line 2: expected `index state"),
        ("show nowhere", "no file or folder"),
    ],
)
def test_an_error_is_one_line(command, tmp_path, line, message):
    (tmp_path / "t.csv").write_text("a;b\n1,234;5\n2,345;3\n")
    (tmp_path / "bad.py").write_text("x = 0\n1 / x")
    code, _, error = command(line)
    assert code
    assert message in error
    assert error.count("\n") == 1


def test_a_saved_map_is_shown_drawn_and_exported_without_jax(tmp_path):
    stored = str(Path(__file__).parents[1] / "fixtures/muller_brown_v1.npz")
    lines = [["show"], ["plot", "--out", "t.html"], ["export", "--out", "t.csv"]]
    code = f"""import sys, jaxelm.cli
for line in {lines}:
    sys.argv = ["jaxelm", *line, {stored!r}]
    jaxelm.cli.main()
assert "jax" not in sys.modules"""
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True, capture_output=True)
    assert {path.name for path in tmp_path.iterdir()} == {"t.html", "t.csv"}
