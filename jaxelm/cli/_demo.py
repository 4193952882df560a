"""`jaxelm demo`: Iris from the data to a picture."""

import itertools
import os
from pathlib import Path

from matplotlib.figure import Figure

from jaxelm import models, plot
from jaxelm.engine import explore

_NAMES = ["Sepal length (cm)", "Sepal width (cm)", "Petal length (cm)", "Petal width (cm)"]


def run(out: Path, max_time: float | None, seed: int) -> None:
    """Map, print and write. Earlier results are kept: new files take the first free number."""
    if not out.parent.is_dir() or not os.access(out.parent, os.W_OK):
        raise ValueError(f"cannot write in {out.parent.resolve()}. Give --out an existing folder.")
    data, _ = models.iris()
    print(
        f"Iris: {len(data)} flowers, {data.shape[1]} measurements, a mixture of 3 Gaussians.",
        flush=True,
    )
    landscape = explore(models.gaussian_mixture(data, 3), seed=seed, max_time=max_time)
    print(landscape)

    stems = itertools.chain([str(out)], (f"{out}-{number}" for number in itertools.count(2)))
    stem = next(s for s in stems if not any(os.path.lexists(s + end) for end in (".png", ".npz")))
    landscape.save(f"{stem}.npz")
    figure = Figure(figsize=(10, 5.2), layout="constrained")
    panels = figure.subplot_mosaic("TA;TB", width_ratios=[2.1, 1])
    plot.tree(landscape, panels["T"], lowest=20, circles="mass")
    panels["T"].set_title(
        f"Iris: the lowest {min(20, len(landscape))} of {len(landscape)} minima found", fontsize=10
    )
    for name, i in (("A", 0), ("B", min(4, len(landscape) - 1))):
        plot.mixture(data, landscape, i, panels[name], columns=(2, 3), names=_NAMES)
    figure.savefig(f"{stem}.png", dpi=130)
    print(f"Wrote {stem}.png and {stem}.npz")
