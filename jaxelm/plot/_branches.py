"""The lines of a tree, on an axis of energy."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D

from jaxelm.landscape.internal import Tree, layout
from jaxelm.plot._style import BOUND, INK

_JOINS = {
    layout.BOUND: ("upper bound", (0, (3, 2))),
    layout.SETTLED: ("settled bound", (0, (1, 1))),
}
_SLANT, _HEADROOM = 0.06, 0.05
"""As shares of the energies that are shown."""
_MOST_LEVELS = 10_000


class Look(NamedTuple):
    """See `tree`."""

    slanted: bool = False
    levels: Any = None
    max_energy: float | None = None
    up_to: float = np.inf
    """The energy up to which a verdict holds."""


def draw_tree(
    ax: Axes, tree: Tree, energies: np.ndarray, standing: np.ndarray, colors: Any, look: Look
) -> tuple[np.ndarray, list[Line2D]]:
    """Returns the leaves' places, and what the legend has to explain."""
    joins = layout.joins_of(tree, standing)
    highest = layout.ceiling(joins, energies) if look.max_energy is None else look.max_energy
    span = highest - energies[0] or max(abs(energies[0]) * 0.1, 1.0)
    slant, true = _SLANT * span, joins
    if look.levels is not None:
        levels = _levels(look.levels, energies[0], highest)
        joins = layout.at_levels(joins, energies, levels)
        slant = float(np.median(np.diff(levels))) if len(levels) > 1 else slant
        if look.max_energy is None and levels[-1] >= highest:
            highest = levels[levels >= highest][0]
    top = highest + _HEADROOM * span * (look.max_energy is None)
    places, count = layout.leaf_places(joins), len(energies)
    lines = layout.branches(joins, places, energies, top, slant * look.slanted)
    kinds = np.full(count, layout.VERIFIED)
    for join in joins:
        kinds[join.younger] = join.standing if join.height <= top else layout.VERIFIED
    sound = kinds == layout.VERIFIED

    width = float(np.clip(10 / count**0.5, 0.3, 1.3))
    shades = np.asarray(colors)

    def draw(segments: np.ndarray, colors: Any, **style: Any) -> None:
        ax.add_collection(LineCollection(list(segments), colors=colors, linewidths=width, **style))

    draw(lines[:, :2], colors, capstyle="round")
    # Square joins at one height overlap. So they stay neutral, and dashes all begin at the elder.
    draw(lines[sound, 1:], shades[sound] if look.slanted and shades.ndim else INK, capstyle="round")
    legend = []
    for kind, (name, dashes) in _JOINS.items():
        if kind in kinds:
            draw(lines[kinds == kind, :0:-1], color := layout.COLORS[kind], linestyles=dashes)
            legend.append(Line2D([], [], color=color, ls=dashes, lw=1.3, label=name))
    ax.scatter(places, energies, (3.2 * width) ** 2, color=colors, lw=0, zorder=3)
    bottom = energies[0] - 0.11 * span
    if look.up_to < energies[-1]:
        legend += _mark_vouched(ax, places, energies, look.up_to, width, bottom)
    cut = [j.younger for j in joins if top < j.height < np.inf and energies[j.younger] < top]
    if cut:
        mark: dict[str, Any] = {"color": BOUND, "marker": "^", "ms": 3 + 2 * width, "lw": 0}
        ax.plot(places[cut], np.full(len(cut), top), clip_on=False, **mark)
        last = [join for join in true if np.isfinite(join.height)][-1]
        limit = f"{'' if last.standing == layout.VERIFIED else 'a bound of '}{last.height:.5g}"
        legend.append(Line2D([], [], label=f"joins higher, up to {limit}", **mark))

    reach = max(places[0], count - 1 - places[0]) * 1.04 + 0.7
    ax.set(xlim=(places[0] - reach, places[0] + reach), xticks=[], ylabel="Energy")
    ax.set_ylim(bottom, top)
    ax.ticklabel_format(axis="y", useOffset=False)
    ax.spines["bottom"].set_visible(False)
    return places, legend


def _mark_vouched(
    ax: Axes, places: np.ndarray, energies: np.ndarray, up_to: float, width: float, bottom: float
) -> list[Line2D]:
    """A band covers the energies that are vouched for, and the leaves above it are hollow."""
    count = np.sum(energies <= up_to)
    ax.plot(places[count:], energies[count:], "wo", ms=1.9 * width, mew=0, zorder=3)
    hollow: dict[str, Any] = {"marker": "o", "ms": 4, "mfc": "w", "lw": 0, "color": INK}
    legend = [Line2D([], [], label="not vouched for", **hollow)]
    if count:
        ax.axhspan(bottom, up_to, color=layout.VOUCHED, lw=0, zorder=0)
        legend.insert(0, Line2D([], [], color=layout.VOUCHED, lw=8, label="vouched for"))
    return legend


def _levels(levels: Any, lowest: float, highest: float) -> np.ndarray:
    """From their spacing, or as they are given."""
    given = np.asarray(levels, float)
    if given.ndim == 1 and given.size and np.isfinite(given).all():
        return np.unique(given)
    if given.ndim or not (highest - lowest) / _MOST_LEVELS < given < np.inf:
        raise ValueError(
            f"levels must be a list of energies, or their spacing; got {levels!r:.60}. The tree is "
            f"{highest - lowest:.3g} high, and a thirtieth of that is usual."
        )
    return given * np.arange(np.floor(lowest / given), np.ceil(highest / given) + 2)
