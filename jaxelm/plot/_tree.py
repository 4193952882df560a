"""The barrier tree."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike

from jaxelm.landscape import Landscape
from jaxelm.landscape.internal import Tree, checked_labels, free_energies, view
from jaxelm.plot._labels import label_leaves
from jaxelm.plot._layout import branches, leaf_places
from jaxelm.plot._style import INK, LITERAL, axes, distinct_colors

_NUMBERED = 30


def tree(
    landscape: Landscape,
    ax: Axes | None = None,
    *,
    lowest: int | None = None,
    min_depth: float = 0.0,
    labels: bool | Sequence[Any] | Mapping[int, Any] = True,
    color: ArrayLike | None = None,
    color_label: str | None = None,
    palette: Mapping[Any, Any] | None = None,
    circles: Literal["mass", "volume"] | None = None,
    temperature: float | None = None,
) -> Axes:
    """Draw a landscape's tree: a leaf per minimum, joined at the barriers.

    A dashed join is only an upper bound. Parts with no known path between them stand apart.

    Args:
        landscape: the map.
        ax: where to draw.
        lowest: show only this many minima, the lowest that `min_depth` leaves.
        min_depth: hide shallower basins, as `Landscape.simplify` does.
        labels: True numbers the lowest minima as the landscape does. Or give a label for each
            minimum, or a dict from some minima's numbers to their labels.
        color: one entry per minimum. Floats are shown on a colour bar; integers, booleans and
            strings are groups, shown in a legend.
        color_label: the title of that bar or legend.
        palette: colours for some groups, so that they stay the same from tree to tree.
        circles: draw each basin's mass or volume as the area of a circle. The legend says if
            the masses are unsettled or harmonic.
        temperature: show harmonic free energies at this temperature, in place of energies.
            `lowest`, `min_depth` and masses then go by those, and numbers stay the landscape's.
    """
    if circles not in (None, "mass", "volume"):
        raise ValueError(f"circles must be 'mass', 'volume' or None, got {circles!r}.")
    if circles == "volume" and temperature is not None:
        raise ValueError("A tree of free energies has no volumes. Use circles='mass'.")
    shown = landscape if temperature is None else free_energies(landscape, temperature)
    shown = shown.simplify(min_depth) if min_depth else shown
    shown = shown if lowest is None else shown.lowest(lowest)
    numbers = view(landscape).labels[view(shown).nodes] if temperature is None else shown.minima
    texts = _texts(labels, len(landscape), numbers)
    values = (
        None if color is None else _one_each(np.asarray(color), len(landscape), "color")[numbers]
    )

    ax = axes(ax)
    colors, legend = _colors(ax, values, color_label, palette or {}, len(shown))
    places, bounds = draw_tree(ax, view(shown).tree, shown.energies, view(shown).verified, colors)
    if temperature is not None:
        ax.set_ylabel(f"Harmonic free energy at T = {temperature:g}")
    if bounds:
        legend.append(Line2D([], [], color=INK, linestyle=(0, (3, 2)), lw=1, label="upper bound"))
    areas = np.zeros(len(shown))
    if circles is not None:
        areas = 900 * np.nan_to_num(getattr(shown, circles))
        caveat = view(shown).mass_caveat if circles == "mass" else ""
        fill = "tab:blue" if values is None else colors
        ax.scatter(places, shown.energies, areas, color=fill, alpha=0.35, lw=0, clip_on=False)
        legend.append(
            Line2D(
                [],
                [],
                color="tab:blue" if values is None else "grey",
                alpha=0.35,
                marker="o",
                ms=90**0.5,
                mew=0,
                lw=0,
                label=f"10% of the {circles}" + f" ({caveat})" * bool(caveat),
            )
        )
    leaves = np.column_stack([places, shown.energies])
    label_leaves(ax, texts, leaves, areas**0.5 / 2, len(shown) > 8)
    if legend:
        below: dict[str, Any] = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "ncols": 4}
        box = ax.legend(legend, [""] * len(legend), frameon=False, fontsize=8, **below)
        for entry, handle in zip(box.get_texts(), legend, strict=True):
            entry.set(text=handle.get_label(), **LITERAL)
        if color_label and values is not None and values.dtype.kind != "f":
            box.set_title(color_label)
            box.get_title().set(fontsize=8, **LITERAL)
    return ax


def draw_tree(
    ax: Axes, tree: Tree, energies: np.ndarray, verified: np.ndarray, colors: Any
) -> tuple[np.ndarray, bool]:
    """Draw the lines. Returns the leaves' places, and whether any join is only a bound."""
    joins = tree.heights[tree.gaps]
    highest = max(energies.max(), joins[np.isfinite(joins)].max(initial=-np.inf))
    span = highest - energies[0] or max(abs(energies[0]) * 0.1, 1.0)
    places, count = leaf_places(tree), len(energies)
    lines, edges = branches(tree, places, energies, highest + 0.05 * span)
    bound = ~verified[edges] & np.isfinite(tree.heights[edges])
    width = float(np.clip(8 / count**0.5, 0.2, 1.3))
    ax.add_collection(
        LineCollection(list(lines[:, :2]), colors=colors, linewidths=width, capstyle="round")
    )
    for rows, style in ((~bound, "solid"), (bound, (0, (3, 2)))):
        # Branches that join at one height overlap, so the joins stay neutral in colour.
        ax.add_collection(
            LineCollection(list(lines[rows, 1:]), colors=INK, linewidths=width, linestyles=style)
        )
    ax.scatter(places, energies, (3.2 * width) ** 2, color=colors, lw=0, zorder=3)
    reach = max(places[0], count - 1 - places[0]) * 1.04 + 0.7
    ax.set(xlim=(places[0] - reach, places[0] + reach), xticks=[], ylabel="Energy")
    ax.set_ylim(energies[0] - 0.11 * span, highest + 0.05 * span)
    ax.ticklabel_format(axis="y", useOffset=False)
    ax.spines["bottom"].set_visible(False)
    return places, bool(bound.any())


def _one_each(values: Any, count: int, name: str) -> Any:
    if isinstance(values, str) or np.ndim(values) != 1 or len(values) != count:
        raise ValueError(f"{name} needs one entry for each of the landscape's {count} minima.")
    return values


def _texts(labels: Any, count: int, numbers: np.ndarray) -> dict[int, str]:
    """Labels by leaf."""
    if isinstance(labels, bool):
        labelled = len(numbers) if len(numbers) <= _NUMBERED else 10 if len(numbers) <= 100 else 1
        return {leaf: str(numbers[leaf]) for leaf in range(labelled * labels)}
    texts = checked_labels(labels, count)
    return {leaf: texts[number] for leaf, number in enumerate(numbers.tolist()) if number in texts}


def _colors(
    ax: Axes, values: np.ndarray | None, title: str | None, chosen: Mapping[Any, Any], count: int
) -> tuple[Any, list[Line2D]]:
    """A colour per leaf, and the legend's entries."""
    if values is None:
        return [INK] * count, []
    if values.dtype.kind == "f":
        scale = mpl.cm.ScalarMappable(cmap=mpl.colormaps["viridis"].with_extremes(bad="grey"))
        colors = scale.to_rgba(np.ma.masked_invalid(values))
        ax.figure.colorbar(scale, ax=ax, shrink=0.7).set_label(title or "", **LITERAL)
        return colors, []
    names, group = np.unique(
        values.astype(str) if values.dtype == object else values, return_inverse=True
    )
    shades = [
        to_rgba(chosen.get(n, c))
        for n, c in zip(names.tolist(), distinct_colors(len(names)), strict=True)
    ]
    legend = [
        Line2D([], [], color=shade, label=str(name))
        for name, shade in zip(names, shades, strict=True)
    ]
    return np.array(shades)[group], legend[:20]
