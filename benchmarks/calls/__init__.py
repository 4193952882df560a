"""Every public function and command, on a small and a large input, beside the obvious other way.

python -m benchmarks.calls [GROUP ...] [--only NAME ...]

A group yields a name, a call, and perhaps another tool's name and call. It runs in a process of its
own, on one core and from an empty cache. A call's result is sent back to it, for later rows to use.
"""

import importlib
import subprocess
import sys
import tempfile
import time
from contextlib import chdir

GROUPS = {
    "surface": "maps",
    "database": "stored",
    "files": "stored",
    "mixture": "fitted",
    "grammar": "fitted",
    "builders": "fitted",
    "graphs": "fitted",
    "commands": "stored",
}
"""With their modules."""


def command(line):
    return lambda: subprocess.run(
        [sys.executable, "-m", "jaxelm", *line.split()], check=True, capture_output=True
    )


def drawn(plot, *arguments, **options):
    """A call that draws, and renders what it drew."""
    import matplotlib.pyplot as plt

    def call():
        plot(*arguments, **options)
        plt.gcf().canvas.draw()
        plt.close("all")

    return call


def _timed(call):
    began = time.perf_counter()
    return call(), time.perf_counter() - began


def measured(group, large, only):
    """By name: the seconds of a first and a second call, and the other way with its own."""
    module = importlib.import_module(f"{__name__}.{GROUPS[group]}")
    rows, result, found = getattr(module, group)(large), None, {}
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        while row := _sent(rows, result):
            name, call, *other = row
            result, first = _timed(call)
            if not only or name in only:
                theirs = [other[0], _timed(other[1])[1]] if other else ["", None]
                found[name] = [first, _timed(call)[1], *theirs]
                print(group, large, name, found[name], file=sys.stderr, flush=True)
    return found


def _sent(rows, result):
    try:
        return rows.send(result)
    except StopIteration:
        return None
