"""What the growing tree costs in a real notebook kernel: `python -m benchmarks.live`.

Whole runs vary by more than that, so the time is taken inside all that makes and sends the tree.
"""

import nbformat
from nbclient import NotebookClient

CELL = """
import time
import tqdm
import jaxelm
from jaxelm.engine.run.progress import Callback

spent = []


def timed(method):
    def call(*arguments, **options):
        began = time.thread_time()
        result = method(*arguments, **options)
        spent.append(time.thread_time() - began)
        return result

    return call


Callback.watch, tqdm.tqdm.refresh = timed(Callback.watch), timed(tqdm.tqdm.refresh)
models = jaxelm.models
problems = {"Schwefel 3-D": models.schwefel(3), "Rastrigin 8-D": models.rastrigin(8)}
for name, problem in problems.items():
    for state in ("first", "second"):
        spent.clear()
        seconds = jaxelm.explore(problem, max_time=15).report.seconds
        print(f"{name}, {state} call: {sum(spent) / seconds:.1%} of {seconds:.0f} s")
"""

if __name__ == "__main__":
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(CELL)])
    NotebookClient(notebook, timeout=600).execute()
    print("".join(output.get("text", "") for output in notebook.cells[0].outputs))
