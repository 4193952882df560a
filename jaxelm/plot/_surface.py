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

_PROFILE = 600
"""Points at which a path is drawn."""
_ENTRIES = 2**22
"""Coordinates that are held at once."""


def path(problem: Problem, points: Any, ax: Axes | None = None) -> Axes:
    """Draw the energy along the straight segments through a batch of points; see `jaxelm.path`.

    `points` may be a route from `jaxelm.connect`, whose minima and saddles are then marked.
    """
    geometry = Geometry(problem.space)
    route = points if isinstance(points, analysis.Route) else None
    points = points if route is None else route.points
    x = flat_batch(problem.space, points)
    unit = 1.0 if geometry.unbounded else geometry.unit
    corners = np.cumsum(np.linalg.norm(np.diff(x, axis=0, prepend=x[:1]) / unit, axis=1))
    label = "Distance along the path" + ("" if geometry.unbounded else ", in sizes of the space")
    if geometry.discrete:
        corners, label = np.arange(len(x)), "Moves"
    along, energies = _profile(problem, x, corners)
    ax = axes(ax, (5.6, 3.4))
    ax.plot(along, energies, color=INK, marker="o", ms=4, markevery=[0, len(along) - 1])
    if route is not None:
        for name, rows, marker in (("minimum", route.minima, "v"), ("saddle", route.saddles, "^")):
            if len(rows):
                ax.scatter(corners[rows], route.energies[rows], marker=marker, label=name, zorder=3)
        if len(route.minima) or len(route.saddles):
            ax.legend(frameon=False)
        top = "a verified saddle" if route.verified else "an upper bound"
        ax.set_title(f"Barrier {route.barrier:.6g}, {top}")
    ax.axhline(energies.max(), color="grey", lw=0.8, linestyle=":")
    ax.ticklabel_format(axis="y", useOffset=False)
    ax.set(xlabel=label, ylabel="Energy")
    return ax


def _profile(problem: Problem, x: np.ndarray, corners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Distances and energies, at a path's corners and between them."""
    geometry = Geometry(problem.space)
    if geometry.discrete or not corners[-1]:
        return corners, analysis.evaluate(problem, geometry.unravel(x))
    along = np.union1d(corners, np.linspace(0, corners[-1], _PROFILE))
    places = np.interp(along, corners, np.arange(len(x)))
    energies = []
    for part in np.array_split(places, 1 + places.size * geometry.size // _ENTRIES):
        before = np.minimum(part.astype(int), len(x) - 2)
        points = x[before] + (part - before)[:, None] * (x[before + 1] - x[before])
        energies.append(analysis.evaluate(problem, geometry.unravel(points)))
    return along, np.concatenate(energies)


def surface(
    problem: Problem,
    landscape: Landscape | None = None,
    ax: Axes | None = None,
    *,
    samples: int = 200,
) -> Axes:
    """Draw a heat map of an energy on a `Box`, `Torus` or `Real` of two coordinates.

    With a landscape, add its numbered minima and up to `samples` points that its chains visited.
    """
    geometry = Geometry(problem.space)
    if landscape is not None and (region := view(landscape).record.region) is not None:
        geometry = geometry.within(region)
    ranges = geometry.ranges()
    if ranges is None or geometry.size != 2:
        raise ValueError(
            f"surface needs a Box, Torus or Real of two coordinates, got {problem.space!r}."
        )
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
