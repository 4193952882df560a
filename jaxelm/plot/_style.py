"""What the figures share."""

from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes

from jaxelm.landscape.internal import layout

INK, BOUND = layout.INK, layout.COLORS[layout.BOUND]
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
"""Text properties that show a user's text as it was written."""


def axes(ax: Axes | None, size: tuple[float, float] = (6.4, 4.4)) -> Axes:
    """The given axes, or those of a new figure."""
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.subplots(figsize=size, layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def distinct_colors(count: int) -> list[Any]:
    """Colours that can be told apart."""
    if count <= 20:
        return [mpl.colormaps["tab10" if count <= 10 else "tab20"](k) for k in range(count)]
    return [mpl.colormaps["turbo"](k / (count - 1)) for k in range(count)]
