"""A sweep over one or two parameters."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, LogNorm
from numpy.typing import ArrayLike

from jaxelm.analysis import Sweep
from jaxelm.plot._style import LITERAL, axes, distinct_colors


def heat_map(
    sweep: Sweep,
    values: str | ArrayLike = "minima",
    ax: Axes | None = None,
    *,
    label: str | None = None,
) -> Axes:
    """Draw a value for each map of a sweep. A star marks a map that did not converge.

    `values` names a column of the sweep's table, or is one number or name per map. `label` is the
    title of the colour bar.
    """
    table, shape = sweep.table, sweep.landscapes.shape
    if len(shape) > 2:
        raise ValueError(
            f"A heat map shows one or two parameters, but this sweep has {len(shape)}."
        )
    if isinstance(values, str):
        if values not in table:
            raise ValueError(f"The table has no column {values!r}; it has {list(table)}.")
        label = label or values
        values = table[values]
    if np.size(values) != sweep.landscapes.size:
        raise ValueError(f"values needs one entry for each of the {sweep.landscapes.size} maps.")
    cells, ax = (
        np.reshape(values, (-1, shape[-1])),
        axes(ax, (2.6 + 0.6 * shape[-1], 1.5 + 0.45 * np.size(values) / shape[-1])),
    )
    numeric = cells.dtype.kind in "iuf"
    style: dict[str, Any] = {
        "norm": LogNorm() if numeric and 0 < 50 * cells.min() < cells.max() else None
    }
    if not numeric:
        names, cells = np.unique(cells.astype(str), return_inverse=True)
        style = {
            "cmap": ListedColormap(distinct_colors(len(names))),
            "vmin": -0.5,
            "vmax": len(names) - 0.5,
        }
    image = ax.imshow(cells, origin="lower", aspect="auto", **style)
    bar = ax.figure.colorbar(image, ax=ax)
    bar.set_label(label or "", **LITERAL)
    if not numeric:
        bar.set_ticks(range(len(names)), labels=names.tolist(), **LITERAL)
    for (row, column), converged in np.ndenumerate(table["converged"].reshape(cells.shape)):
        value = cells[row, column]
        text = (f"{value:.4g}" if numeric else "") + ("" if converged else "*")
        dark = np.mean(image.cmap(image.norm(value))[:3]) < 0.5
        ax.text(
            column,
            row,
            text,
            ha="center",
            va="center",
            fontsize=8,
            color="white" if dark else "black",
        )
    ax.set_yticks([])
    for (name, ticks), side in zip(
        reversed(sweep.grid.items()), (ax.xaxis, ax.yaxis), strict=False
    ):
        side.set_ticks(
            range(len(ticks)),
            [f"{t:g}" if isinstance(t, float) else str(t) for t in ticks],
            **LITERAL,
        )
        side.set_label_text(name, **LITERAL)
    return ax
