"""What the commands print and write."""

import itertools
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

SUFFIXES = (".npz", ".png", ".html")
Panel = Callable[[Any, int, Any], Any]
"""Draws one minimum of a map on some axes."""

_FLAGS = {
    "decimal='.'": "--decimal .",
    "decimal=','": "--decimal ,",
    "delimiter=','": "--delimiter ,",
    "Give explore a larger max_time or max_steps": "Give a larger --max-time",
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


def check_folder(path: Path) -> None:
    """Refuse, before any work is done, a path that cannot be written."""
    if not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise ValueError(f"cannot write in {path.parent.resolve()}. Give --out an existing folder.")


def check_new(path: Path, force: bool) -> None:
    """Refuse to replace a file unasked."""
    check_folder(path)
    if os.path.lexists(path) and not force:
        raise FileExistsError(f"{path} exists. Give another --out, or --force to replace it.")


def free_stem(out: Path) -> str:
    """The name, with the first number after it that leaves earlier results alone."""
    stem = str(out.with_suffix("") if out.suffix in SUFFIXES else out)
    stems = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    return next(s for s in stems if not any(os.path.lexists(s + end) for end in SUFFIXES))


def draw(
    landscape: Any, path: Path, title: str, panel: Panel | None = None, **options: Any
) -> None:
    """Write the tree as a picture, with the two lowest minima beside it if there is a `panel`."""
    from matplotlib.figure import Figure

    from jaxelm import plot
    from jaxelm.landscape.internal import view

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
    figure.savefig(path, dpi=130)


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
