"""The tree as a page that needs no network."""

import html
import json
import os
import string
from collections.abc import Sequence
from importlib import resources
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jaxelm.landscape import Landscape
from jaxelm.landscape.internal import columns as table
from jaxelm.landscape.internal import layout, named_parts, plain, replacing, view
from jaxelm.plot._mixture import outlines

_SCRIPTS = ("tree.js", "details.js", "mixture.js", "controls.js")
_DIGITS, _ROUNDING = 4, 1e-9
_MOST_ENTRIES = 200_000
"""Coordinates are included for as many of the lowest minima as have so many together."""


class Page:
    """An interactive tree. It shows itself in a notebook.

    Attributes:
        html: the whole page.
    """

    def __init__(self, text: str) -> None:
        self.html = text

    def __repr__(self) -> str:
        return "<An interactive tree. Show it in a notebook, or save it.>"

    def _repr_html_(self) -> str:
        style, page = "width:100%;height:620px;border:0", html.escape(self.html)
        rights = 'sandbox="allow-scripts allow-downloads" title="Energy landscape"'
        return f'<iframe {rights} style="{style}" srcdoc="{page}"></iframe>'

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the page as one file."""
        with replacing(path) as file:
            file.write(self.html.encode(errors="replace"))


def interactive(
    landscape: Landscape,
    *,
    labels: Any = None,
    title: str = "Energy landscape",
    data: ArrayLike | None = None,
    columns: tuple[int, int] = (0, 1),
    names: Sequence[str] | None = None,
) -> Page:
    """The tree with its masses, zoom, search, each minimum's details, the barrier between any two,
    and a slider that hides shallow basins. It takes mouse, touch and keys, and saves its view.

    `labels` is a text for each minimum, or a dict from some minima's numbers to theirs. The details
    of a Gaussian mixture's minimum have its picture; `data`, `columns` and `names` are then as for
    `mixture`.
    """
    inside = view(landscape)
    parts, joins = named_parts(inside.parts), layout.joins_of(inside.tree, inside.standing)
    described = min(len(landscape), _MOST_ENTRIES // max(inside.points.shape[1], 1))
    caveat, imported = inside.mass_caveat and f"{inside.mass_caveat}, ", not inside.record.descent
    standing = np.full(len(landscape), layout.VERIFIED)
    standing[[join.younger for join in joins]] = [join.standing for join in joins]
    facts = {
        "parts": [
            {"name": name, "values": plain(part[:described]), "powers": _powers(part)}
            for name, part in parts.items()
            if not (imported and name == "id")
        ],
        "id": parts["id"].tolist() if imported and "id" in parts else None,
        "mixture": outlines(data, landscape, columns, names),
        "digits": _digits(landscape.energies),
        "standing": standing.tolist(),
        "order": np.argsort(layout.leaf_places(joins)).tolist(),
        "heir": inside.labels[inside.spills[0][inside.nodes]].tolist(),
        "top": layout.ceiling(joins, landscape.energies),
        "caveat": inside.mass_caveat,
        "weighed": f"Masses are {caveat}at temperature {landscape.temperature:g}.",
        "imported": imported,
        "vouched": inside.vouched,
        "upTo": float(np.nan_to_num(landscape.report.up_to)),
    }
    contents = json.dumps(table(landscape, labels) | facts, allow_nan=False, separators=(",", ":"))
    folder = resources.files(__package__)
    return Page(
        string.Template(folder.joinpath("tree.html").read_text("utf-8")).substitute(
            title=html.escape(str(title)),
            notes="".join(f"<li>{html.escape(note)}</li>" for note in landscape.report.notes),
            contents=contents.replace("<", "\\u003c"),
            script="\n".join(folder.joinpath(name).read_text("utf-8") for name in _SCRIPTS),
            ink=layout.INK,
            bound=layout.COLORS[layout.BOUND],
            settled=layout.COLORS[layout.SETTLED],
            mass=layout.MASS,
            vouched=layout.VOUCHED,
        )
    )


def _digits(energies: np.ndarray) -> int:
    """Enough to show how they differ."""
    with np.errstate(all="ignore"):
        shared = np.log10(np.abs(energies).max() / np.ptp(energies))
    return int(np.clip(_DIGITS + np.nan_to_num(shared, posinf=0), 7, 15))


def _powers(part: np.ndarray) -> Any:
    """For each entry, the power of ten of its last digit: by its size, or by how little it differs
    among the minima. What is far less than its neighbours or its size is taken for rounding."""
    if part.dtype.kind != "f":
        return None
    part = np.nan_to_num(part)
    size, spread = np.abs(part).max(axis=0), np.ptp(part, axis=0)
    size = np.maximum(size, _ROUNDING * size.max(initial=0))
    scale = np.where(spread > _ROUNDING * size, np.minimum(size, spread), size)
    return (np.floor(np.log10(np.where(scale > 0, scale, 1))) + 1 - _DIGITS).astype(int).tolist()
