"""The barrier tree."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, LogNorm, Normalize, to_rgba
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike

from jaxelm.landscape import Landscape
from jaxelm.landscape.internal import checked_labels, free_energies, view
from jaxelm.plot._branches import Look, draw_tree
from jaxelm.plot._labels import label_leaves
from jaxelm.plot._style import INK, LITERAL, axes, distinct_colors

_NUMBERED = 30
_DECADES = 6
"""The most that a colour bar of masses spans. Within two it is linear."""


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
    style: Literal["square", "disconnectivity"] = "square",
    levels: ArrayLike | None = None,
    max_energy: float | None = None,
    mathtext: bool = False,
) -> Axes:
    """Draw a landscape's tree: a leaf per minimum, joined at the barriers.

    A dashed join is only an upper bound, and a dotted one is settled. Leaves that the verdict does
    not cover are hollow, and a band then lies behind those that it does. Parts with no known path
    between them stand apart. The axis is cut below bounds that are far above the rest, and a
    triangle marks what leaves it.

    Args:
        landscape: the map.
        ax: where to draw.
        lowest: show only this many minima, the lowest that `min_depth` leaves.
        min_depth: hide shallower basins, as `Landscape.simplify` does.
        labels: True numbers the lowest minima as the landscape does. Or give a label for each
            minimum, or a dict from some minima's numbers to their labels.
        color: "mass", "volume", or one entry per minimum. Floats are shown on a colour bar;
            integers, booleans and strings are groups, shown in a legend.
        color_label: the title of that bar or legend.
        palette: colours for some groups, so that they stay the same from tree to tree.
        circles: draw each basin's mass or volume as the area of a circle. The legend says if
            the masses are unsettled or harmonic.
        temperature: show harmonic free energies at this temperature, in place of energies.
            `lowest`, `min_depth` and masses then go by those, and numbers stay the landscape's.
        style: "disconnectivity" slants the branches, as is usual in chemical physics.
        levels: the spacing of the energy levels to which joins are raised, or a list of them. By
            default each join is at its barrier.
        max_energy: cut the axis here.
        mathtext: let Matplotlib typeset what stands between dollar signs in `labels`, groups and
            `color_label`.
    """
    if style not in ("square", "disconnectivity"):
        raise ValueError(f"style must be 'square' or 'disconnectivity', got {style!r}.")
    if circles not in (None, "mass", "volume"):
        raise ValueError(f"circles must be 'mass', 'volume' or None, got {circles!r}.")
    if circles == "volume" and temperature is not None:
        raise ValueError("A tree of free energies has no volumes. Use circles='mass'.")
    shown = landscape if temperature is None else free_energies(landscape, temperature)
    shown = shown.simplify(min_depth) if min_depth else shown
    shown = shown if lowest is None else shown.lowest(lowest)
    numbers = view(landscape).labels[view(shown).nodes] if temperature is None else shown.minima
    texts = _texts(labels, len(landscape), numbers)
    if max_energy is not None and not shown.energies[0] < max_energy < np.inf:
        raise ValueError(f"max_energy must lie above the lowest minimum, {shown.energies[0]:.7g}.")
    text: dict[str, Any] = LITERAL | {"parse_math": mathtext}
    values, scale = None, None
    if isinstance(color, str) and color in ("mass", "volume"):
        values, scale, title = _shares(shown, color)
        color_label = color_label or title
    elif color is not None:
        values = _one_each(np.asarray(color), len(landscape), "color")[numbers]

    ax = axes(ax)
    colors: Any = [INK] * len(shown)
    legend: list[Line2D] = []
    if values is not None and values.dtype.kind == "f":
        scale = scale or ScalarMappable(cmap=mpl.colormaps["viridis"].with_extremes(bad="grey"))
        colors = scale.to_rgba(np.ma.masked_invalid(values))
        ax.figure.colorbar(scale, ax=ax, shrink=0.7).set_label(color_label or "", **text)
    elif values is not None:
        colors, legend = _groups(values, palette or {})
    inside = view(shown)
    up_to = shown.report.up_to if inside.record.descent else np.inf
    look = Look(style == "disconnectivity", levels, max_energy, up_to)
    places, marks = draw_tree(ax, inside.tree, shown.energies, inside.standing, colors, look)
    legend += marks
    if temperature is not None:
        ax.set_ylabel(f"Harmonic free energy at T = {temperature:g}")
    areas = np.zeros(len(shown))
    if circles is not None:
        areas = 900 * np.nan_to_num(getattr(shown, circles))
        caveat = view(shown).mass_caveat if circles == "mass" else ""
        fill = "tab:blue" if values is None else colors
        areas *= shown.energies <= ax.get_ylim()[1]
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
    label_leaves(ax, texts, leaves, areas**0.5 / 2, len(shown) > 8, text)
    if legend:
        below: dict[str, Any] = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "ncols": 4}
        box = ax.legend(legend, [""] * len(legend), frameon=False, fontsize=8, **below)
        for entry, handle in zip(box.get_texts(), legend, strict=True):
            entry.set(text=handle.get_label(), **text)
        if color_label and values is not None and values.dtype.kind != "f":
            box.set_title(color_label)
            box.get_title().set(fontsize=8, **text)
    return ax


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


def _shares(shown: Landscape, name: str) -> tuple[np.ndarray, ScalarMappable, str]:
    """Masses or volumes, a scale on which the greatest are darkest, and its title."""
    shares = getattr(shown, name)
    if not np.any(shares > 0):
        raise ValueError(f"This map has no {name} for its minima. Give another color.")
    most = np.nanmax(shares)
    least = max(shares[shares > 0].min(), most / 10**_DECADES)
    norm = LogNorm(least, most) if most > 100 * least else Normalize(0, most)
    shades = ListedColormap(mpl.colormaps["viridis"](np.linspace(0.78, 0, 256)))
    title = "Share of the volume"
    if name == "mass":
        caveat = view(shown).mass_caveat
        title = f"Mass at T = {shown.temperature:g}" + f" ({caveat})" * bool(caveat)
    scale = ScalarMappable(norm, shades.with_extremes(bad="grey"))
    return np.maximum(shares, norm.vmin or 0), scale, title


def _groups(values: np.ndarray, chosen: Mapping[Any, Any]) -> tuple[Any, list[Line2D]]:
    """A colour per leaf, and the legend's entries."""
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
