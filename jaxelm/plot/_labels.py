"""Labels under a tree's leaves."""

import numpy as np
from matplotlib.axes import Axes

from jaxelm.plot._style import LITERAL

_SIZE, _LETTER, _MOST_MOVED = 8, 5.5, 200
"""The font's size and a letter's width in points, and how many labels are kept apart."""


def label_leaves(
    ax: Axes, texts: dict[int, str], leaves: np.ndarray, radii: np.ndarray, crowded: bool
) -> None:
    """Write each text below its leaf. One that would cover another moves down, on a thin line."""
    spots = ax.transData.transform(leaves) * 72 / ax.figure.dpi
    boxes: list[tuple[float, float, float, float]] = []
    for leaf in sorted(texts, key=lambda leaf: -spots[leaf, 1]):
        text, (x, y) = texts[leaf], spots[leaf]
        turned = crowded and len(text) > 4
        width, height = (_LETTER * len(text), _SIZE)[:: -1 if turned else 1]
        top = usual = y - 4 - radii[leaf]
        for other_top, bottom, middle, other_width in sorted(boxes[:_MOST_MOVED], reverse=True):
            beside = abs(x - middle) < (width + other_width) / 2
            if beside and top > bottom and top - height < other_top:
                top = bottom
        top = top if usual - top < 8 * _SIZE else usual
        boxes.append((top, top - height, x, width))
        line = {"arrowstyle": "-", "lw": 0.4, "color": "0.6", "shrinkA": 0, "relpos": (0.5, 1)}
        ax.annotate(
            text,
            tuple(leaves[leaf]),
            (0, top - y),
            textcoords="offset points",
            ha="center",
            va="top",
            rotation=90 * turned,
            fontsize=_SIZE,
            arrowprops=line if usual - top > _SIZE / 2 else None,
            **LITERAL,
        )
