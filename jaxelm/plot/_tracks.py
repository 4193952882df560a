"""Minima and saddles along a parameter."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from jaxelm.analysis import Tracks
from jaxelm.plot._style import INK, LITERAL, axes


def tracks(found: Tracks, ax: Axes | None = None, *, label: str = "Parameter") -> Axes:
    """Draw each branch's energy: minima solid, saddles dashed, and a dot at each event."""
    ax, styles = axes(ax), {"minimum": ("tab:blue", "-"), "saddle": ("tab:orange", "--")}
    for branch, (kind, energies) in enumerate(zip(found.kinds, found.energies, strict=True)):
        ends = [event[:2] for event in found.events if event.branch == branch]
        known = np.column_stack([found.values, energies])[~np.isnan(energies)]
        line = np.array(sorted([*map(tuple, known), *ends]))
        ax.plot(*line.T, color=styles[kind][0], ls=styles[kind][1], lw=1.3)
    x, y = np.reshape([event[:2] for event in found.events], (-1, 2)).T
    ax.scatter(x, y, s=18, c=INK, zorder=3)
    entries = [Line2D([], [], color=color, ls=style) for color, style in styles.values()]
    ax.legend(entries, list(styles), frameon=False, fontsize=8)
    ax.set_xlabel(label, **LITERAL)
    ax.set_ylabel("Energy")
    return ax
