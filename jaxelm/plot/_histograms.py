"""Where learners end, under the leaves of a tree (thesis figures 3.12 to 3.16)."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from jaxelm.landscape import Landscape
from jaxelm.landscape.internal import layout, only, view
from jaxelm.plot._style import LITERAL, axes, distinct_colors
from jaxelm.plot._tree import tree


def histograms(
    landscape: Landscape,
    results: Mapping[Any, ArrayLike],
    ax: Axes | None = None,
    *,
    truth: ArrayLike | None = None,
    lowest: int = 10,
    visited: int = 12,
    color: ArrayLike | None = None,
    color_label: str | None = None,
) -> Axes:
    """Draw the tree, and under its leaves a row of bars for each learner, in percent of its runs.

    Runs that end under no leaf that is shown count as "other", or as "unmapped".

    Args:
        landscape: the map.
        results: for each learner's name, the basins that `jaxelm.locate` gave.
        ax: where to draw.
        truth: the basin of the true model, which gets a star.
        lowest: show this many of the lowest minima,
        visited: and this many of the others in which most runs end.
        color: as for `tree`, with `color_label`.
    """
    if not isinstance(results, Mapping) or not results:
        raise ValueError("results must be a dict from each learner's name to its basins.")
    count = len(landscape)
    shares = np.array([_shares(basins, count, str(name)) for name, basins in results.items()])
    true = np.zeros(count + 1) if truth is None else _shares(truth, count, "truth")
    lowest = view(landscape).count(lowest)
    popular = lowest + np.argsort(-shares[:, lowest:count].sum(axis=0), kind="stable")[:visited]
    shown = (np.arange(count) < lowest) | (true[:count] > 0)
    shown[popular] |= shares[:, popular].any(axis=0)
    numbers = np.flatnonzero(shown)
    part = only(landscape, numbers)

    size = (max(5.5, 0.3 * len(part) + 2.5), 3.2 + 0.7 * len(shares))
    values = None if color is None else np.asarray(color)
    if values is not None and values.shape != (count,):
        raise ValueError(f"color needs one entry for each of the landscape's {count} minima.")
    ax = tree(
        part,
        axes(ax, size),
        labels=numbers.tolist(),
        color=None if values is None else values[numbers],
        color_label=color_label,
    )
    places, (bottom, top) = layout.leaf_places(view(part).tree.joins()), ax.get_ylim()
    rest = {"other": shares[:, :count][:, ~shown].sum(axis=1), "unmapped": shares[:, count]}
    rest = {name: column for name, column in rest.items() if column.any()}
    spots = len(part) + 0.5 + np.arange(len(rest))
    height, ticks = 0.22 * (top - bottom), ax.get_yticks()
    floor, right = bottom - len(shares) * height, np.append(len(part) - 1, spots)[-1] + 0.7
    ax.set_yticks(ticks[(ticks >= bottom) & (ticks <= top)])
    ax.set(xlim=(-0.7, right), ylim=(floor - 0.02 * height, top))
    ax.spines["left"].set_bounds(bottom, top)
    ax.set_ylabel("Energy", y=1 - (top - bottom) / 2 / (top - floor))
    for spot, name in zip(spots, rest, strict=True):
        ax.text(spot, bottom, name, rotation=90, ha="center", va="bottom", fontsize=8, color="0.35")

    for row, (name, shade) in enumerate(zip(results, distinct_colors(len(shares)), strict=True)):
        base = bottom - (row + 1) * height
        bars = np.append(shares[row, numbers], [column[row] for column in rest.values()])
        where, shades = np.append(places, spots), [shade] * len(part) + ["0.6"] * len(rest)
        ax.hlines(base, -0.7, right, color="0.8", lw=0.6)
        ax.bar(where, 0.72 * height * bars, 0.75, base, color=shades)
        for x, share in zip(where[bars > 0], bars[bars > 0], strict=True):
            text = "<1" if share < 0.01 else f"{100 * share:.0f}"
            ax.text(x, base + (0.72 * share + 0.03) * height, text, ha="center", fontsize=7)
        ax.annotate(
            str(name), (-0.7, base), (-4, 2), textcoords="offset points", ha="right", **LITERAL
        )
    _mark_truth(ax, places[true[numbers] > 0], part.energies[true[numbers] > 0], true[count] > 0)
    return ax


def _mark_truth(ax: Axes, places: np.ndarray, energies: np.ndarray, unmapped: bool) -> None:
    ax.scatter(places, energies, 130, "crimson", marker="*", lw=0, zorder=4)
    if unmapped or len(places):
        text = "The true model's basin is unmapped" if unmapped else "★ true model"
        ax.text(1, 1, text, transform=ax.transAxes, ha="right", color="crimson", fontsize=8)


def _shares(basins: ArrayLike, count: int, name: str) -> np.ndarray:
    """The share of the runs in each basin, and last the share that is unmapped."""
    found = np.ravel(basins)
    if not len(found) or found.dtype.kind not in "iu" or found.min() < -1 or found.max() >= count:
        raise ValueError(
            f"{name!r} must be basins of this map, from -1 to {count - 1}. "
            "jaxelm.locate(problem, landscape, points) gives them."
        )
    return np.bincount(found.astype(int) % (count + 1), minlength=count + 1) / len(found)
