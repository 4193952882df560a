"""The stages of a curriculum, and how its runs fare (thesis figures 4.4 to 4.8)."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from jaxelm.analysis import extend, locate
from jaxelm.engine.session import take
from jaxelm.landscape import Landscape
from jaxelm.landscape.internal import only, view
from jaxelm.learners import carry_over
from jaxelm.learners.internal import Training
from jaxelm.plot._style import LITERAL, axes, distinct_colors
from jaxelm.plot._tree import tree
from jaxelm.problem import Problem


def stages(
    problems: Sequence[Problem],
    landscapes: Sequence[Landscape],
    ax: Sequence[Axes] | None = None,
    *,
    lowest: int = 15,
) -> np.ndarray:
    """Each stage's tree, on one `Axes` each. The minimum that the stage before's best descends
    to is blue."""
    count = len(problems)
    if ax is None and count:
        import matplotlib.pyplot as plt

        rows, columns = -(-count // 5), min(count, 5)
        figure = plt.figure(figsize=(2.7 * columns, 3.2 * rows), layout="constrained")
        ax = [figure.add_subplot(rows, columns, k + 1) for k in range(count)]
    panels = np.ravel(np.array(ax, object))
    if not 0 < count == len(landscapes) == len(panels):
        raise ValueError("stages needs one landscape, and one Axes, for each problem.")
    for k, (problem, landscape, panel) in enumerate(zip(problems, landscapes, panels, strict=True)):
        marked = -1
        if k:
            point = carry_over(problem, take(landscapes[k - 1].minima, slice(1)))
            landscape = extend(problem, landscape, point)
            marked = locate(problem, landscape, point)[0]
        numbers = np.union1d(np.arange(view(landscape).count(lowest)), [max(marked, 0)])
        tree(only(landscape, numbers), panel, labels=False)
        if marked >= 0:
            place = panel.collections[-1].get_offsets()[np.searchsorted(numbers, marked)]
            panel.scatter(*place, 70, "tab:blue", zorder=4)
        title = f"Stage {k + 1}; minima: {len(landscape)}{'' if landscape.converged else '*'}"
        panel.set_title(title, fontsize=10)
    return panels


def curves(trainings: Mapping[Any, Training], ax: Axes | None = None) -> Axes:
    """For each named curriculum, its runs' mean energy on the last stage, with two standard
    errors. Energies count from the lowest that any run reached."""
    if not trainings:
        raise ValueError("trainings must be a dict from names to results of learners.curriculum.")
    ax, least = axes(ax), min(training.energies.min() for training in trainings.values())
    lines = []
    for training, color in zip(trainings.values(), distinct_colors(len(trainings)), strict=True):
        rises = training.energies - least
        mean, error = rises.mean(axis=1), 2 * rises.std(axis=1) / rises.shape[1] ** 0.5
        lines += ax.plot(training.steps, mean, color=color)
        ax.fill_between(training.steps, mean - error, mean + error, color=color, alpha=0.2, lw=0)
    ax.set_yscale("symlog", linthresh=1)
    ax.set(xlabel="Steps", ylabel="Mean energy above the lowest")
    legend = ax.legend(lines, [""] * len(lines), frameon=False, fontsize=8)
    for entry, name in zip(legend.get_texts(), trainings, strict=True):
        entry.set(text=str(name), **LITERAL)
    return ax
