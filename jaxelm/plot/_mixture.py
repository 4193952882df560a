"""A Gaussian mixture over its data."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.patches import Ellipse
from numpy.typing import ArrayLike

from jaxelm.landscape import Landscape
from jaxelm.landscape.internal import view
from jaxelm.plot._style import LITERAL, axes, distinct_colors

_PARTS = ("weights", "means", "covariances")
_DOTS = 1000
"""The most rows of the data that a page holds."""


def mixture(
    data: ArrayLike,
    landscape: Landscape,
    i: int = 0,
    ax: Axes | None = None,
    *,
    columns: tuple[int, int] = (0, 1),
    names: Sequence[str] | None = None,
) -> Axes:
    """Draw minimum `i` of a Gaussian mixture's map over the data.

    Each component is an ellipse at two standard deviations in the two `columns`, and points take
    the colour of their likeliest component. Data of one column gets densities over a histogram.
    `names` has one name per column of the data.
    """
    minima, i = landscape.minima, view(landscape).index(i)
    table, shown = _checked(data, minima, columns)
    order = np.argsort(minima["means"][i][:, 0])
    weights, means, covariances = (minima[part][i][order] for part in _PARTS)
    ax, colors = axes(ax, (4.4, 4)), distinct_colors(len(weights))

    def log_densities(x: np.ndarray) -> np.ndarray:
        offsets = x[:, None] - means
        squares = np.einsum("nki,kij,nkj->nk", offsets, np.linalg.inv(covariances), offsets)
        return np.log(weights) - (squares + np.linalg.slogdet(2 * np.pi * covariances)[1]) / 2

    if len(shown) == 1:
        ax.hist(table[:, 0], bins=30, density=True, color="0.85")
        grid = np.linspace(*ax.get_xlim(), 500)
        for curve, color in zip(np.exp(log_densities(grid[:, None])).T, colors, strict=True):
            ax.plot(grid, curve, color=color)
        ax.set_ylabel("Density")
    else:
        ax.scatter(
            table[:, shown[0]],
            table[:, shown[1]],
            s=9,
            lw=0,
            color=np.array(colors)[log_densities(table).argmax(axis=1)],
        )
        for mean, covariance, color in zip(means, covariances, colors, strict=True):
            variances, axis = np.linalg.eigh(covariance[np.ix_(shown, shown)])
            angle = np.degrees(np.arctan2(axis[1, 0], axis[0, 0]))
            shades = {"edgecolor": color, "facecolor": (*color[:3], 0.1)}
            ax.add_patch(Ellipse(mean[shown], *4 * np.sqrt(variances), angle=angle, **shades))
        ax.autoscale_view()
    for column, side in zip(shown, (ax.xaxis, ax.yaxis), strict=False):
        side.set_label_text(_name(column, names), **LITERAL)
    ax.set_title(f"Minimum {i}, energy {landscape.energies[i]:.2f}", fontsize=10)
    return ax


def outlines(
    data: ArrayLike | None,
    landscape: Landscape,
    columns: tuple[int, int],
    names: Sequence[str] | None,
) -> dict[str, Any] | None:
    """What the page needs to draw each minimum, if the map is of a mixture."""
    minima = view(landscape).parts
    if data is None and not _is_mixture(minima):
        return None
    table, shown = _checked(data, minima, columns)
    order = np.argsort(minima["means"][..., 0], axis=1)
    weights, means, covariances = (
        minima[part][np.arange(len(order))[:, None], order] for part in _PARTS
    )
    means, covariances = means[..., shown], covariances[..., shown, :][..., shown]
    factors = np.linalg.cholesky(covariances).reshape(*weights.shape, -1)
    reach = 2 * np.sqrt(np.diagonal(covariances[0], axis1=1, axis2=2))
    spots = np.vstack([table[:, shown], means[0] - reach, means[0] + reach])
    dots = np.random.default_rng(0).permutation(len(table))[:_DOTS]
    return {
        "data": table[dots][:, shown].tolist(),
        "names": [_name(column, names) for column in shown],
        "colors": [*map(to_hex, distinct_colors(weights.shape[1]))],
        "low": spots.min(axis=0).tolist(),
        "high": spots.max(axis=0).tolist(),
        "components": np.dstack([weights, means, factors]).tolist(),
    }


def _is_mixture(minima: Any) -> bool:
    if not (isinstance(minima, dict) and set(_PARTS) <= set(minima)):
        return False
    weights, means, covariances = (np.shape(minima[part]) for part in _PARTS)
    fitting = len(means) == 3 and (weights, covariances) == (means[:2], (*means, means[2]))
    return fitting and bool(np.all(np.linalg.eigvalsh(minima["covariances"]) > 0))


def _checked(
    data: ArrayLike | None, minima: Any, columns: tuple[int, int]
) -> tuple[np.ndarray, list[int]]:
    """The data as a table, and the columns to show."""
    if not _is_mixture(minima):
        raise ValueError("mixture needs a map whose points have weights, means and covariances.")
    dim = minima["means"].shape[2]
    table = np.zeros((0, dim)) if data is None else np.asarray(data, float)
    table = table[:, None] if table.ndim == 1 else table
    shown = list(columns) if dim > 1 else [0]
    if table.shape[1:] != (dim,) or len(set(shown) & set(range(dim))) != min(dim, 2):
        raise ValueError(f"The mixture has {dim} columns; give its data, and two of those columns.")
    return table, shown


def _name(column: int, names: Sequence[str] | None) -> str:
    return f"Column {column}" if names is None else str(names[column])
