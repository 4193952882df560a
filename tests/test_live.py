"""A run in a real notebook kernel."""

import nbformat
import pytest
from nbclient import NotebookClient

RUN = """
import jaxelm
from jaxelm.engine.run import progress

progress.TICK = 0.05
problem, options = jaxelm.models.schwefel(2), {"max_steps": 20_000, "weigh": False}
watched = jaxelm.explore(problem, **options)
"""
QUIET = """
quiet = jaxelm.explore(problem, progress=False, **options)
assert (quiet.barriers() == watched.barriers()).all() and (quiet.mass == watched.mass).all()
"""


class Watching(NotebookClient):
    """Keeps what each cell has shown."""

    def process_message(self, msg, cell, cell_index):
        if shown := msg["content"].get("data", {}).get("text/html"):
            cell.metadata.setdefault("shown", []).append(shown)
        return super().process_message(msg, cell, cell_index)


@pytest.mark.slow(ci=True)
def test_the_tree_grows_in_its_cell_and_leaves_the_run_as_it_was(tmp_path):
    notebook = nbformat.v4.new_notebook(cells=[*map(nbformat.v4.new_code_cell, (RUN, QUIET))])
    Watching(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    watched, quiet = notebook.cells
    leaves = [shown.count('r="2.2"') for shown in watched.metadata["shown"]]
    assert len(set(leaves) - {0}) > 1 and leaves[-1] > 30
    assert all("of budget" in shown for shown in watched.metadata["shown"])
    assert [output["data"]["text/html"] for output in watched.outputs] == [""]
    assert not quiet.outputs
