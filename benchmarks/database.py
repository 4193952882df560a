"""Load and draw a PATHSAMPLE database of 100,000 minima and twice as many transition states.

python -m benchmarks.database
"""

import tempfile
import time

import numpy as np
from matplotlib.figure import Figure

from benchmarks.timing import peak_megabytes
from jaxelm import formats, plot

COUNT = 100_000

if __name__ == "__main__":
    rng = np.random.default_rng(0)
    energies, ends = rng.normal(size=COUNT), rng.integers(COUNT, size=(2 * COUNT, 2))
    heights = energies[ends].max(axis=1) + rng.exponential(size=len(ends))
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(f"{folder}/min.data", energies, "%.12f 1.0 1 1.0 1.0 1.0")
        states = np.column_stack([heights, ends + 1])
        np.savetxt(f"{folder}/ts.data", states, "%.12f 1.0 1 %d %d 1.0 1.0 1.0")
        times = [time.perf_counter()]
        landscape = formats.read_pathsample(folder)
        times.append(time.perf_counter())
        plot.tree(landscape, Figure().subplots()).figure.savefig(f"{folder}/tree.png")
        times.append(time.perf_counter())
        plot.interactive(landscape).save(f"{folder}/tree.html")
        times.append(time.perf_counter())
    print("Load {:.1f} s, picture {:.1f} s, page {:.1f} s".format(*np.diff(times)))
    print(f"Peak memory: {peak_megabytes():.0f} MB")
