"""The tree as a page that needs no network."""

import html
import json
import os
import string
from importlib import resources
from typing import Any

import numpy as np

from jaxelm.landscape import Landscape
from jaxelm.landscape.internal import columns, named_parts, replacing, view
from jaxelm.plot._layout import leaf_places

_DESCRIBED = 2000
"""Coordinates are included for this many of the lowest minima, to keep the page small."""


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
        style, page = "width:100%;height:560px;border:0", html.escape(self.html)
        return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{page}"></iframe>'

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the page as one file."""
        with replacing(path) as file:
            file.write(self.html.encode(errors="replace"))


def interactive(
    landscape: Landscape, *, labels: Any = None, title: str = "Energy landscape"
) -> Page:
    """The tree with zoom, details on hover, and a slider that hides shallow basins.

    `labels` is a text for each minimum, or a dict from some minima's numbers to theirs.
    """
    table, parts = columns(landscape, labels), named_parts(view(landscape).parts)
    shown = list(parts.items())[:12]
    options: dict[str, Any] = {
        "precision": 4,
        "threshold": 24,
        "edgeitems": 2,
        "suppress_small": True,
    }
    table["point"] = [
        "\n".join(f"{name} {np.array2string(part[k], **options)}" for name, part in shown)
        for k in range(min(len(landscape), _DESCRIBED))
    ]
    table["order"] = np.argsort(leaf_places(view(landscape).tree)).tolist()
    caveat = view(landscape).mass_caveat
    unsettled = [f"Masses are {caveat}."] * bool(caveat and np.isfinite(landscape.mass[0]))
    contents = json.dumps(
        table | {"caveat": caveat}, allow_nan=False, separators=(",", ":")
    ).replace("<", "\\u003c")
    folder = resources.files(__package__)
    return Page(
        string.Template(folder.joinpath("tree.html").read_text("utf-8")).substitute(
            title=html.escape(str(title)),
            verdict=html.escape(" ".join([*landscape.report.notes[:1], *unsettled])),
            contents=contents,
            script=folder.joinpath("tree.js").read_text("utf-8"),
        )
    )
