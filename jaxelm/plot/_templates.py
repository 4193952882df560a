"""Binary templates, alone or under the leaves of a tree."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from numpy.typing import ArrayLike

from jaxelm.landscape import Landscape
from jaxelm.landscape.internal import layout, view
from jaxelm.models.internal import DIRECTIONS, STROKES
from jaxelm.plot._style import INK, axes
from jaxelm.plot._tree import tree


def template(bits: ArrayLike, ax: Axes | None = None) -> Axes:
    """Draw one template or sample: a sketch face, Gabor bits, or else an image of its bits."""
    array, ax = np.asarray(bits), axes(ax, (2, 2))
    if array.ndim == 4 and array.shape[-1] == len(STROKES):
        array, strokes = array.max(axis=2), STROKES
    elif array.ndim == 3 and array.shape[-1] == DIRECTIONS:
        edges = (np.arange(DIRECTIONS) + 2) * 2 * np.pi / DIRECTIONS
        strokes = 0.5 + np.column_stack([np.cos(edges), np.sin(edges)])[:, None] * [[-0.45], [0.45]]
    else:
        strokes = None
    if strokes is None:
        ax.imshow(
            array.reshape(len(array) if array.ndim > 1 else 1, -1), cmap="gray_r", vmin=0, vmax=1
        )
    else:
        row, column, stroke = np.nonzero(array)
        lines = strokes[stroke] + np.column_stack([column, row])[:, None]
        ax.add_collection(LineCollection(list(lines), colors=INK, linewidths=0.9, capstyle="round"))
        ax.set(xlim=(-0.2, array.shape[1] + 0.2), ylim=(len(array) + 0.2, -0.2), aspect="equal")
    ax.set(xticks=[], yticks=[])
    ax.spines[:].set(visible=True, color="0.8")
    return ax


def templates(landscape: Landscape, ax: Axes | None = None, *, lowest: int = 6) -> Axes:
    """Draw the tree of a Bernoulli mixture's lowest minima, with the templates under each leaf.

    A component without weight is left blank. Use `landscape.simplify` first to see deep minima.
    """
    shown = landscape.lowest(lowest)
    minima = shown.minima
    if not isinstance(minima, dict) or not {"weights", "templates"} <= set(minima):
        raise ValueError("templates needs a map whose points have weights and templates.")
    count = minima["weights"].shape[1]
    ax = tree(shown, axes(ax, (max(4.5, 1.15 * len(shown) + 1), 3 + 0.95 * count)))
    places, (bottom, top) = layout.leaf_places(view(shown).tree.joins()), ax.get_ylim()
    height, ticks = 0.32 * (top - bottom), ax.get_yticks()
    ax.set_yticks(ticks[(ticks >= bottom) & (ticks <= top)])
    ax.set(xlim=(-0.6, len(shown) - 0.4), ylim=(bottom - count * height, top))
    ax.spines["left"].set_bounds(bottom, top)
    ax.set_ylabel("Energy", y=1 - (top - bottom) / 2 / (top - bottom + count * height))
    for place, weights, bits in zip(places, minima["weights"], minima["templates"], strict=True):
        for row in np.flatnonzero(weights):
            bounds = (place - 0.45, bottom - (row + 0.97) * height, 0.9, 0.94 * height)
            template(bits[row], ax.inset_axes(bounds, transform=ax.transData))
    return ax
