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
from jaxelm.plot._layout import ceiling, joins_of, leaf_places
from jaxelm.plot._style import BOUND, INK

_SCRIPTS = ("tree.js", "details.js", "controls.js")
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
    landscape: Landscape, *, labels: Any = None, title: str = "Energy landscape"
) -> Page:
    """The tree with zoom, search, each minimum's details, the barrier between any two, and a slider
    that hides shallow basins. It works by mouse, touch and keyboard, and saves its view.

    `labels` is a text for each minimum, or a dict from some minima's numbers to theirs.
    """
    inside, report = view(landscape), landscape.report
    parts, joins = named_parts(inside.parts), joins_of(inside.tree, inside.verified)
    described = min(len(landscape), _MOST_ENTRIES // max(inside.points.shape[1], 1))
    caveat = inside.mass_caveat and f"{inside.mass_caveat}, "
    facts = {
        "point": [
            "\n".join(f"{name} {part[k].tolist()}" for name, part in parts.items())
            for k in range(described)
        ],
        "order": np.argsort(leaf_places(joins)).tolist(),
        "heir": inside.labels[inside.spills[0][inside.nodes]].tolist(),
        "top": ceiling(joins, landscape.energies),
        "caveat": inside.mass_caveat,
        "weighed": f"Masses are {caveat}at temperature {landscape.temperature:g}.",
        "imported": not inside.record.descent,
        "vouched": int(np.sum(landscape.energies <= report.up_to)),
    }
    contents = json.dumps(
        columns(landscape, labels) | facts, allow_nan=False, separators=(",", ":")
    )
    folder = resources.files(__package__)
    return Page(
        string.Template(folder.joinpath("tree.html").read_text("utf-8")).substitute(
            title=html.escape(str(title)),
            notes="".join(f"<li>{html.escape(note)}</li>" for note in report.notes),
            contents=contents.replace("<", "\\u003c"),
            script="\n".join(folder.joinpath(name).read_text("utf-8") for name in _SCRIPTS),
            ink=INK,
            bound=BOUND,
        )
    )
