"""What the heavy basins of a model's posterior hold, as a table."""

import math

import numpy as np

from jaxelm.landscape._record import unflatten
from jaxelm.landscape._view import View

_HEAVY, _MOST_BASINS, _MOST_ROWS = 0.05, 3, 16
_LEAST_SAMPLES = 20
_INTERVAL = (0.05, 0.95)


def posterior_table(view: View) -> list[list[str]]:
    """With a column for each, and a row for each entry of a site. It is empty unless the masses are
    settled. Long sites are cut short."""
    record = view.record
    points = record.thermal and record.thermal.points
    if not (record.sites and points and record.report.mass_converged):
        return []
    weights, labels = points.weights(record.temperature), points.relabel(view.labels).node
    mass, columns = view.mass.share[:-1], {}
    sites = unflatten(record.layout, points.x)
    entries = _entries({name: sites[name].shape[1:] for name in record.sites})
    for basin in sorted(np.argsort(-mass)[:_MOST_BASINS]):
        own = weights[inside := (labels == basin) & (weights > 0)]
        if mass[basin] >= _HEAVY and own.sum() ** 2 > _LEAST_SAMPLES * own @ own:
            columns[f"basin {basin}"] = [
                "" if index is None else _cell(sites[name][inside, *index], own / own.sum())
                for name, index in entries
            ]
    names = ["..." if i is None else f"{name}{list(i) or ''}" for name, i in entries]
    rows = zip(names, *columns.values(), strict=True)
    return [["mean (90% interval)", *columns], *map(list, rows)] if columns else []


def _entries(shapes: dict[str, tuple[int, ...]]) -> list[tuple[str, tuple[int, ...] | None]]:
    """An index of None stands for those that are left out."""
    sizes = np.array([math.prod(shape) for shape in shapes.values()])
    fitting = (k for k in range(_MOST_ROWS, 1, -1) if np.minimum(sizes, k).sum() <= _MOST_ROWS)
    each = next(fitting, 2)
    entries: list[tuple[str, tuple[int, ...] | None]] = []
    for (name, shape), size in zip(shapes.items(), sizes, strict=True):
        shown = range(size if size <= each else each - 1)
        entries += [(name, tuple(map(int, np.unravel_index(k, shape)))) for k in shown]
        entries += [(name, None)] * bool(size > each)
    return entries if len(entries) <= 2 * _MOST_ROWS else [*entries[: 2 * _MOST_ROWS], ("", None)]


def _cell(values: np.ndarray, weights: np.ndarray) -> str:
    """With the digits that the interval's width deserves."""
    low, high = np.quantile(values, _INTERVAL, weights=weights, method="inverted_cdf")
    figures = np.array([weights @ values, low, high])
    place = math.floor(math.log10((high - low) / 3)) - 1 if 0 < high - low < np.inf else -3
    form = f".{max(-place, 0)}f"
    if not -6 < place < 6:
        digits = np.nan_to_num(np.log10(np.abs(figures).max())) - place
        form = f".{int(np.clip(digits, 1, 15))}e"
    return "{} ({}, {})".format(*(format(figure, form) for figure in figures))
