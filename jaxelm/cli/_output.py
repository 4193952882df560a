"""What the commands print and write."""

import json
from pathlib import Path
from typing import Any

Mixture = dict[str, Any]
"""The `data`, `columns` and `names` over which to draw a Gaussian mixture."""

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
    "Give explore a max_time": "Give a --max-time",
    "min_depth=": "--min-depth ",
    "Raise max_minima.": "Raise --max-minima.",
    "is in `report`": "is in `jaxelm show --report`",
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


def draw(landscape: Any, path: Path, title: str, mixture: Mixture | None, **options: Any) -> None:
    """Write the tree as a picture. A `mixture` gets its lowest and its heaviest minimum beside it.

    With circles for mass, the heaviest minima are drawn beside the `lowest`.
    """
    import numpy as np
    from matplotlib.figure import Figure

    from jaxelm import plot
    from jaxelm.landscape.internal import notable, only, replacing, view, vouched_line

    figure = Figure(figsize=(10, 5.2), layout="constrained")
    names = "AB"[: len(landscape)] if mixture else ""
    axes = figure.subplot_mosaic(";".join(f"TT{name}" for name in names) or "T")
    shown, lowest, count = landscape, options.get("lowest"), len(landscape)
    part = f"the lowest {lowest:,} of " if lowest and lowest < count else ""
    if lowest and options["circles"] == "mass":
        numbers = notable(view(landscape), lowest)
        if len(numbers) > lowest:
            shown, part = only(landscape, numbers), f"the lowest {lowest:,} and the heaviest of "
            options |= {"lowest": None, "labels": numbers.tolist()}
    plot.tree(shown, axes["T"], **options)
    heading = f"{title}: {part}{count:,} {'minimum' if count == 1 else 'minima'}"
    axes["T"].set_title(f"{heading}\n{vouched_line(view(landscape))}", size=10, parse_math=False)
    for name in names:
        assert mixture is not None
        i = 0 if name == "A" else int(np.nan_to_num(landscape.mass).argmax()) or 1
        plot.mixture(landscape=landscape, i=i, ax=(ax := axes[name]), **mixture)
        if landscape.mass[i] >= 0:
            mass = f"{view(landscape).mass_caveat} mass {landscape.mass[i]:.2f}".strip()
            ax.set_title(f"{ax.get_title()},\n{mass}", size=10)
    with replacing(path) as file:
        figure.savefig(file, format=path.suffix[1:], dpi=130)


def report(landscape: Any, as_json: bool, lowest: int = 10, **facts: Any) -> None:
    """Print the lowest and the heaviest minima, the verdict, and any `remarks` and `files`."""
    if as_json:
        from jaxelm.formats.internal import as_dict

        contents = as_dict(landscape.lowest(lowest))
        contents["report"]["notes"] = list(landscape.report.notes)
        print(json.dumps(facts | {"count": len(landscape)} | contents, allow_nan=False))
        return
    from jaxelm.landscape.internal import as_text, view

    print(as_text(view(landscape), lowest, in_flags))
    for line in facts.get("remarks", ()):
        print(line)
    if facts.get("files"):
        print(f"Wrote {', '.join(facts['files'])}")
