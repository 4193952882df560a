"""The energy itself: along a path, or over a plane."""

from typing import Any

import numpy as np
from matplotlib import patheffects
from matplotlib.axes import Axes
from matplotlib.colors import BoundaryNorm

from jaxelm import analysis
from jaxelm.landscape import Landscape
from jaxelm.landscape.internal import view
from jaxelm.plot._style import INK, axes
from jaxelm.problem import Problem, flat_batch
from jaxelm.spaces.geometry import Geometry


def path(problem: Problem, points: Any, ax: Axes | None = None) -> Axes:
    """Draw the energy along the straight segments through a batch of points; see `jaxelm.path`."""
    geometry = Geometry(problem.space)
    x = flat_batch(problem.space, points)
    if len(x) > 1 and not geometry.discrete:
        x = np.linspace(x[:-1], x[1:], max(3, 600 // len(x)), axis=1).reshape(-1, x.shape[1])
    along = np.cumsum(np.linalg.norm(np.diff(x, axis=0, prepend=x[:1]) / geometry.unit, axis=1))
    label = "Distance along the path, in sizes of the space"
    if geometry.discrete:
        along, label = np.arange(len(x)), "Moves"
    energies = analysis.evaluate(problem, geometry.unravel(x))
    ax = axes(ax, (5.6, 3.4))
    ax.plot(along, energies, color=INK, marker="o", ms=4, markevery=[0, len(x) - 1])
    ax.axhline(energies.max(), color="grey", lw=0.8, linestyle=":")
    ax.ticklabel_format(axis="y", useOffset=False)
    ax.set(xlabel=label, ylabel="Energy")
    return ax


def surface(
    problem: Problem,
    landscape: Landscape | None = None,
    ax: Axes | None = None,
    *,
    samples: int = 200,
) -> Axes:
    """Draw a heat map of an energy on a `Box` or `Torus` of two coordinates.

    With a landscape, add its numbered minima and up to `samples` points that its chains visited.
    """
    geometry = Geometry(problem.space)
    ranges = geometry.ranges()
    if ranges is None or geometry.size != 2:
        raise ValueError(f"surface needs a Box or Torus of two coordinates, got {problem.space!r}.")
    grid = np.meshgrid(*np.linspace(*ranges, 200).T)
    energies = analysis.evaluate(problem, geometry.unravel(np.stack(grid, axis=-1).reshape(-1, 2)))
    # Levels at quantiles show the low ground however high the walls are.
    levels = np.unique(np.quantile(energies[np.isfinite(energies)], np.linspace(0, 1, 21) ** 1.5))
    levels = levels if len(levels) > 1 else levels + np.array([-1, 1])
    ax, heat = axes(ax, (5.4, 4.4)), np.ma.masked_invalid(energies).reshape(200, 200)
    filled = ax.contourf(*grid, heat, levels, cmap="viridis", norm=BoundaryNorm(levels, 256))
    ax.figure.colorbar(filled, ax=ax, label="Energy", format="%.4g")
    if landscape is not None:
        (x, y), (a, b) = view(landscape).record.trace.samples[:samples].T, view(landscape).points.T
        ax.scatter(x, y, s=5, color="black", lw=0)
        ax.scatter(a, b, s=26, color="white", edgecolor="black", clip_on=False, zorder=3)
        halo = [patheffects.withStroke(linewidth=2, foreground="black")]
        for number, point in enumerate(view(landscape).points[:30]):
            ax.annotate(
                str(number),
                point,
                (4, 4),
                textcoords="offset points",
                color="white",
                path_effects=halo,
            )
    ax.set(xlabel="x[0]", ylabel="x[1]")
    return ax
