"""A map as plain Python values, for exports and pages."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxelm.landscape._landscape import Landscape


def plain(values: Any) -> Any:
    """As lists and scalars, with None for what is not finite."""
    array = np.asarray(values)
    if array.dtype.kind == "f":
        array = np.where(np.isfinite(array), array, np.array(None))
    return array.tolist()


def checked_labels(labels: Any, count: int) -> dict[int, str]:
    """Texts by minimum, from one for each, or a dict for some."""
    if labels is None:
        return {}
    if not isinstance(labels, Mapping):
        if isinstance(labels, str) or np.ndim(labels) != 1 or len(labels) != count:
            raise ValueError(f"labels needs one entry for each of the landscape's {count} minima.")
        labels = dict(enumerate(labels))
    if strays := [key for key in labels if key not in range(count)]:
        raise ValueError(
            f"labels has the key {strays[0]!r}, but minima are numbered 0 to {count - 1}."
        )
    return {int(key): str(text) for key, text in labels.items()}


def columns(landscape: Landscape, labels: Any) -> dict[str, list[Any]]:
    """A row for each minimum. It `joins` the lowest minimum that its `barrier` leads to."""
    count, texts = len(landscape), checked_labels(labels, len(landscape))
    table: dict[str, list[Any]] = {"minimum": list(range(count))}
    if labels is not None:
        table["label"] = [texts.get(k, "") for k in range(count)]
    table["energy"] = plain(landscape.energies)
    table |= {name: [None] * count for name in ("joins", "barrier", "verified")}
    for elder, younger, edge in landscape._view.tree.joins():
        if np.isfinite(height := landscape._view.tree.heights[edge]):
            table["joins"][younger], table["barrier"][younger] = elder, float(height)
            table["verified"][younger] = bool(landscape._view.verified[edge])
    names = ("mass", "mass_error", "volume", "volume_error")
    return table | {name: plain(getattr(landscape, name)) for name in names}


def named_parts(points: Any, name: str = "") -> dict[str, np.ndarray]:
    """The arrays of a pytree by their paths. A bare array is "x"."""
    if isinstance(points, np.ndarray):
        return {name or "x": points}
    members = points.items() if isinstance(points, dict) else enumerate(points)
    parts = (named_parts(part, f"{name}.{key}" if name else str(key)) for key, part in members)
    return {path: array for part in parts for path, array in part.items()}
