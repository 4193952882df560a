"""The manual's examples run, on a tiny budget, and it lists the whole public surface."""

import functools
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import jaxelm
from tests.formats.test_corpus import TREEBANK

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
_SMALL = """
import matplotlib, jaxelm.engine as engine
matplotlib.use("Agg")
full = engine.explore
engine.explore = lambda problem, **options: full(problem, **options | {"max_steps": 1})
"""


@functools.cache
def blocks(page, language):
    return "\n".join(re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL))


def commands(page):
    return [line for line in blocks(page, "sh").splitlines() if line.startswith("jaxelm ")]


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [p for p in PAGES if blocks(p, "python") or commands(p)], ids=lambda p: p.stem
)
def test_a_pages_examples_run(page, tmp_path):
    data, species = jaxelm.models.iris()
    rows = [f"{data[k, 2]},{data[k, 3]},{'abc'[species[k]]}" for k in range(0, 150, 5)]
    files = {
        "flowers.csv": "\n".join(["length,width,kind", *rows]),
        "counts.tsv": "w\ta\tb\nin\t4\t2\nof\t2\t7\n",
        "treebank.conllu": "\n".join(TREEBANK),
        "energy.py": "from jaxelm import models\nproblem = models.camel()",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text, "utf-8")
    np.save(tmp_path / "pixels.npy", np.eye(2)[[0, 1, 0, 1, 1]])
    calls = [
        f"import sys, jaxelm.cli; sys.argv = {shlex.split(c)}; jaxelm.cli.main()"
        for c in commands(page)
    ]
    small = "" if page.stem == "masses" else _SMALL  # Its examples need a weighed map.
    code = "\n".join([small, blocks(page, "python"), *calls])
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-2000:]


def test_the_api_page_lists_exactly_what_is_public():
    modules = ("aog", "formats", "learners", "models", "plot", "spaces")
    public = {"jaxelm", *jaxelm.__all__, *(n for m in modules for n in getattr(jaxelm, m).__all__)}
    assert set(re.findall(r"`(\w+)`", (ROOT / "docs/api.md").read_text("utf-8"))) == public


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\(([\w./-]+)", page.read_text("utf-8")):
        assert (page.parent / target).exists(), target
