"""Labels under a tree's leaves."""

import re
from typing import Any

import numpy as np
from matplotlib.axes import Axes

_SIZE, _LETTER, _MOST_MOVED = 8, 5.5, 200
"""The font's size and a letter's width in points, and how many labels are kept apart."""
_MARKUP = r"\\[a-zA-Z]+(?=[a-zA-Z])|[$_^{}]"
"""What takes no room in mathtext. A command counts as one letter."""


def label_leaves(
    ax: Axes,
    texts: dict[int, str],
    leaves: np.ndarray,
    radii: np.ndarray,
    crowded: bool,
    properties: dict[str, Any],
) -> None:
    """Write each text below its leaf. One that would cover another moves down, on a thin line."""
    spots = ax.transData.transform(leaves) * 72 / ax.figure.dpi
    markup = _MARKUP if properties["parse_math"] else ""
    lengths = {leaf: len(re.sub(markup, "", text)) for leaf, text in texts.items()}
    turned = {leaf: crowded and length > 4 for leaf, length in lengths.items()}
    sizes = np.array([(_LETTER * n, _SIZE)[:: 1 - 2 * turned[k]] for k, n in lengths.items()])
    rows = list(texts)
    drops = _drops(spots[rows, 0], spots[rows, 1] - radii[rows], sizes)
    line = {"arrowstyle": "-", "lw": 0.4, "color": "0.6", "shrinkA": 0, "relpos": (0.5, 1)}
    for (leaf, text), drop in zip(texts.items(), drops, strict=True):
        ax.annotate(
            text,
            tuple(leaves[leaf]),
            (0, -4 - radii[leaf] - drop),
            textcoords="offset points",
            ha="center",
            va="top",
            rotation=90 * turned[leaf],
            fontsize=_SIZE,
            arrowprops=line if drop > _SIZE / 2 else None,
            **properties,
        )


def _drops(middles: np.ndarray, tops: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """How far each box must move down to clear the higher ones, unless that is too far."""
    drops, placed = np.zeros(len(tops)), np.argsort(-tops, kind="stable")[:_MOST_MOVED]
    for count, box in enumerate(placed):
        top, (width, height) = tops[box], sizes[box]
        for other in sorted(placed[:count], key=lambda other: drops[other] - tops[other]):
            beside = abs(middles[box] - middles[other]) < (width + sizes[other, 0]) / 2
            upper = tops[other] - drops[other]
            if beside and top - height < upper and top > upper - sizes[other, 1]:
                top = upper - sizes[other, 1]
        drops[box] = tops[box] - top if tops[box] - top < 8 * _SIZE else 0
    return drops
