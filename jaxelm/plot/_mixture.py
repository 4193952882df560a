"""A Gaussian mixture over its data."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Ellipse
from numpy.typing import ArrayLike

from jaxelm.landscape import Landscape
from jaxelm.landscape.internal import view
from jaxelm.plot._style import LITERAL, axes, distinct_colors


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
    if not isinstance(minima, dict) or not {"weights", "means", "covariances"} <= set(minima):
        raise ValueError("mixture needs a map whose points have weights, means and covariances.")
    order = np.argsort(minima["means"][i][:, 0])
    weights, means, covariances = (
        minima[part][i][order] for part in ("weights", "means", "covariances")
    )
    table, dim = np.asarray(data, float), means.shape[1]
    table = table[:, None] if table.ndim == 1 else table
    shown = list(columns) if dim > 1 else [0]
    if table.shape[1:] != (dim,) or len(set(shown) & set(range(dim))) != min(dim, 2):
        raise ValueError(f"The mixture has {dim} columns; give its data, and two of those columns.")
    ax, colors = axes(ax, (4.4, 4)), distinct_colors(len(weights))

    def log_densities(x: np.ndarray) -> np.ndarray:
        offsets = x[:, None] - means
        squares = np.einsum("nki,kij,nkj->nk", offsets, np.linalg.inv(covariances), offsets)
        return np.log(weights) - (squares + np.linalg.slogdet(2 * np.pi * covariances)[1]) / 2

    if dim == 1:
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
        side.set_label_text(f"Column {column}" if names is None else str(names[column]), **LITERAL)
    ax.set_title(f"Minimum {i}, energy {landscape.energies[i]:.2f}", fontsize=10)
    return ax
