"""A landscape in a few lines, for terminals and notebooks."""

import dataclasses
import html
import math
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from jaxelm.landscape._census import RESOLVED_CELLS
from jaxelm.landscape._posterior import posterior_table

if TYPE_CHECKING:
    from jaxelm.landscape._landscape import Landscape

_ROWS = 10


def as_text(landscape: "Landscape", count: int = _ROWS, reword: Callable[[str], str] = str) -> str:
    """An aligned table of the lowest minima, then the verdict."""
    title, rows, footer = _contents(landscape, landscape._view.count(count))
    posterior = _aligned(posterior_table(landscape._view))
    report = dataclasses.replace(landscape.report, notes=tuple(map(reword, landscape.report.notes)))
    return "\n".join([title, *_aligned(rows), *footer, *posterior, str(report)])


def as_html(landscape: "Landscape") -> str:
    """The same as a table in HTML."""
    title, rows, footer = _contents(landscape, landscape._view.count(_ROWS))
    tables = _marked_up(rows) + _marked_up(posterior_table(landscape._view))
    notes = "<br>".join(map(html.escape, [*footer, *landscape.report.notes]))
    return f"<div><b>{html.escape(title)}</b>{tables}<p>{notes}</p></div>"


def _aligned(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.rjust, row, widths)) for row in rows]


def _marked_up(rows: list[list[str]]) -> str:
    table = "".join(
        "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in row) + "</tr>"
        for row, tag in zip(rows, ["th"] + ["td"] * len(rows), strict=False)
    )
    return table and f"<table>{table}</table>"


def _contents(landscape: "Landscape", shown: int) -> tuple[str, list[list[str]], list[str]]:
    count = len(landscape)
    barriers = landscape.barriers(shown)
    finite = barriers[np.isfinite(barriers)]
    span = np.ptp(finite) or abs(finite[0]) or 1.0
    decimals = min(max(4, 3 - math.floor(math.log10(span))), 16) if span < 1 else 4
    # A few samples that all miss the lowest basin say nothing, whatever their errors are.
    astray = landscape._view.mass.cells < RESOLVED_CELLS and landscape.mass[0] < 0.01
    heading = f"{landscape._view.mass_caveat} mass".strip()
    rows = [["", "energy", "joins", "at barrier", heading, "volume"]]
    for i in range(shown):
        join = ["", ""]
        if i:
            j = int(np.argmin(barriers[i, :i]))
            mark = "" if landscape.verified(i, j) else "~ " if landscape.settled(i, j) else "<= "
            known = np.isfinite(barriers[i, j])
            join = [str(j), f"{mark}{barriers[i, j]:.{decimals}f}"] if known else ["", "no path"]
        mass = "unresolved" if astray else _share(landscape.mass[i], landscape.mass_error[i])
        volume = _share(landscape.volume[i], landscape.volume_error[i])
        rows.append([str(i), f"{landscape.energies[i]:.{decimals}f}", *join, mass, volume])
    footer = [f"... and {count - shown:,} more."] if count > shown else []
    pool = {"mass": landscape.pool_mass, "volume": landscape.pool_volume}
    if any(share > 0 for share in pool.values()):
        shares = (f"{share:.3g} of the {name}" for name, share in pool.items() if share >= 0)
        footer.append(f"Unlisted basins hold {' and '.join(shares)}.")
    if landscape.report.mass_converged and np.isfinite(landscape.log_z):
        footer.append(f"log Z = {_share(landscape.log_z, landscape.log_z_error)}")
    noun = "minimum" if count == 1 else "minima"
    title = f"Landscape with {count:,} {noun}"
    if not landscape.verified(0, 0):
        title = f"Landscape with {count:,} unverified {'end' if count == 1 else 'ends'} of descents"
        return title, [row[:-2] for row in rows], footer
    if not landscape._record.barriers:
        rows = [row[:2] + row[4:] for row in rows]
    if not landscape._record.descent and np.isnan(landscape.mass).all():  # Imported.
        return title, [row[:-2] for row in rows], footer
    if not landscape._record.finite_volume or landscape._view.mass_caveat == "harmonic":
        rows = [row[:-1] for row in rows]
    return f"{title} (mass at temperature {landscape.temperature:g})", rows, footer


def _share(value: float, error: float) -> str:
    if np.isnan(value):
        return "unknown"
    return f"{value:.3f}" if np.isnan(error) else f"{value:.3f} +- {error:.3f}"
