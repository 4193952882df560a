"""The manual's examples run as written and bear out its claims. It lists all that is public."""

import doctest
import functools
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import jaxelm
from tests.formats.test_corpus import TREEBANK

pytestmark = pytest.mark.proofs
ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
CLAIMS = {
    "README": "assert len(landscape) == 9 and landscape.converged",
    "any-energy": """
assert len(landscape) == 4 and all(landscape.verified(0, k) for k in range(1, 4))
assert abs(route.barrier - route.energies.min() - 0.3745) < 1e-3 and route.evaluations < 60
assert len(local) == 2 and "1 way out" in str(local.report)
""",
    "coarse-maps": "assert len(landscape) == 2 and landscape.report.up_to == np.inf",
    "derivatives": "assert np.allclose([abs(e.value) for e in tracks.events], 0.3849, atol=1e-4)",
    "masses": """
assert landscape.report.mass_converged
assert np.allclose([*landscape.mass, cold.mass[0]], [0.17, 0.83, 0.8], atol=0.03)
assert abs(landscape.log_z - 2.02) < 0.05
""",
    "paths": """
assert (round(route.barrier, 2), route.verified, len(route.minima)) == (-40.66, True, 3)
assert (np.sign(modes.curvatures) == [-1, 1]).all()
""",
    "proofs": """
assert landscape.report.proven and landscape.report.up_to == np.inf
assert np.allclose(landscape.minima, [[0.7, 0.7], [0, 0]])
""",
    "rates": """
assert abs(chain.first_passage([0], [1]) / 4500 - 1) < 0.02 and not chain.notes
assert np.allclose(chain.committor([0], [1]), [0, 1, 0.96], atol=0.01)
""",
    "your-own-model": """
assert np.allclose(posterior.minima["root"], [2, -2], atol=0.01)
assert np.allclose(posterior.mass, [0.62, 0.38], atol=0.02)
assert abs(hierarchy.log_z + 31.31) < 0.05
assert abs(fits.minimum(0)(np.ones(1))[0] - 0.95) < 0.02
""",
}
"""What the comments in each page's examples say."""
NUMBER = re.compile(r"-?\d+\.\d*")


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
    setting = "import matplotlib, numpy as np; matplotlib.use('Agg')"
    code = "\n".join([setting, blocks(page, "python"), CLAIMS.get(page.stem, ""), *calls])
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-2000:]


class Roughly(doctest.OutputChecker):
    """Sampled figures may differ a little."""

    def check_output(self, want, got, optionflags):
        texts = (want, got)
        words = [re.sub(r"\s", "", NUMBER.sub("#", text)) for text in texts]
        numbers = [np.array(NUMBER.findall(text), float) for text in texts]
        return words[0] == words[1] and np.allclose(*numbers, rtol=0, atol=0.03)


@pytest.mark.slow
def test_the_tutorial_shows_its_real_output(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = blocks(ROOT / "docs/tutorial.md", "pycon")
    session = doctest.DocTestParser().get_doctest(text, {}, "tutorial", None, 0)
    outcome = doctest.DocTestRunner(Roughly()).run(session)
    assert outcome.attempted > 15
    assert not outcome.failed


def test_the_reference_is_that_of_the_docstrings():
    script = runpy.run_path(str(ROOT / "docs/make_reference.py"))
    assert script["TARGET"].read_text("utf-8") == script["page"](), "Run docs/make_reference.py."


def test_the_api_page_lists_exactly_what_is_public():
    modules = ("aog", "formats", "learners", "models", "plot", "spaces")
    public = {"jaxelm", *jaxelm.__all__, *(n for m in modules for n in getattr(jaxelm, m).__all__)}
    assert set(re.findall(r"`(\w+)`", (ROOT / "docs/api.md").read_text("utf-8"))) == public


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\(([\w./-]+)", page.read_text("utf-8")):
        assert (page.parent / target).exists(), target
