"""What the commands print and write."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

Panel = Callable[[Any, int, Any], Any]
"""Draws one minimum of a map on some axes."""

_FLAGS = {
    "decimal='.'": "--decimal .",
    "decimal=','": "--decimal ,",
    "delimiter=','": "--delimiter ,",
    "header=True": "--header",
    "header=False": "--no-header",
    "Give the columns to use": "Give the --columns to use",
    "give its encoding": "give its --encoding",
    "give a sheet": "give a --sheet",
    "Give explore a larger budget": "Give a larger --max-time",
    "Explore with weigh=True": "Leave out --no-weigh",
    "Give the problem": "Give --problem FILE.py:NAME",
    "ask to overwrite it": "give --force",
    "a max_length": "--max-length",
}


def in_flags(text: str) -> str:
    """The library's advice, with the command's names for its arguments."""
    for argument, flag in _FLAGS.items():
        text = text.replace(argument, flag)
    return text


def draw(
    landscape: Any, path: Path, title: str, panel: Panel | None = None, **options: Any
) -> None:
    """Write the tree as a picture, with the two lowest minima beside it if there is a `panel`."""
    from matplotlib.figure import Figure

    from jaxelm import plot
    from jaxelm.landscape.internal import replacing, view

    figure = Figure(figsize=(10, 5.2), layout="constrained")
    names = "AB"[: len(landscape)] if panel else ""
    mosaic = ";".join(f"TT{name}" for name in names) or "T"
    axes, lowest = figure.subplot_mosaic(mosaic), options.get("lowest")
    plot.tree(landscape, axes["T"], **options)
    part = f"the lowest {lowest:,} of " if lowest and lowest < len(landscape) else ""
    count = f"{len(landscape):,} {'minimum' if len(landscape) == 1 else 'minima'}"
    state = "" if landscape.converged or not view(landscape).record.descent else ", not converged"
    axes["T"].set_title(f"{title}: {part}{count}{state}", fontsize=10, parse_math=False)
    for i, name in enumerate(names):
        assert panel is not None
        panel(landscape, i, axes[name])
    with replacing(path) as file:
        figure.savefig(file, format=path.suffix[1:], dpi=130)


def report(landscape: Any, as_json: bool, lowest: int = 10, **facts: Any) -> None:
    """Print the lowest minima, the verdict, and any `remarks` and `files`."""
    if as_json:
        from jaxelm.formats.internal import as_dict

        contents = as_dict(landscape.lowest(lowest))
        contents["report"]["notes"] = list(landscape.report.notes)
        print(json.dumps(facts | {"count": len(landscape)} | contents, allow_nan=False))
        return
    from jaxelm.landscape.internal import as_text

    print(as_text(landscape, lowest, in_flags))
    for line in facts.get("remarks", ()):
        print(line)
    if facts.get("files"):
        print(f"Wrote {', '.join(facts['files'])}")
