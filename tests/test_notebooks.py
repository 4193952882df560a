import os
import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))


def figures(notebook):
    outputs = (output for cell in notebook.cells for output in cell.get("outputs", []))
    return sum("image/png" in output.get("data", {}) for output in outputs)


@pytest.mark.slow
@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_runs_on_a_small_budget_and_draws_its_figures(path, tmp_path, monkeypatch):
    monkeypatch.delenv("MPLBACKEND", raising=False)
    notebook = nbformat.read(path, 4)
    if path.stem == "galaxies" and "GALAXIES" not in os.environ:
        pytest.skip("GALAXIES does not name a copy of its data.")
    committed = figures(notebook)
    for cell in notebook.cells:
        cell.source = cell.source.replace("max_time=SECONDS", "max_steps=2000")
        cell.source = re.sub(r"(STEPS|RUNS) = \d+", r"\1 = 30", cell.source)
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    assert figures(notebook) == committed > 0
    assert path.stat().st_size < 1e6
