"""A landscape in a few lines, for terminals and notebooks."""

import html
import math
from collections.abc import Callable

import numpy as np

from jaxelm.landscape._census import RESOLVED_CELLS
from jaxelm.landscape._network import UNVERIFIED
from jaxelm.landscape._posterior import posterior_table
from jaxelm.landscape._verdict import verdict_lines
from jaxelm.landscape._view import View

_ROWS, _HEAVIEST, _HEAVY = 10, 5, 0.01


def as_text(view: View, count: int = _ROWS, reword: Callable[[str], str] = str) -> str:
    """An aligned table of the lowest and the heaviest minima, then the verdict."""
    tables = _aligned(_table(view, count)) + _aligned(posterior_table(view))
    return "\n".join([_title(view), *tables, *map(reword, verdict_lines(view))])


def as_html(view: View) -> str:
    """The same as a table in HTML."""
    tables = _marked_up(_table(view, _ROWS)) + _marked_up(posterior_table(view))
    lines = "<br>".join(map(html.escape, verdict_lines(view)))
    return f"<div><b>{html.escape(_title(view))}</b>{tables}<p>{lines}</p></div>"


def notable(view: View, count: int) -> np.ndarray:
    """The numbers of so many of the lowest minima, and of the heaviest few."""
    mass = np.nan_to_num(view.mass.share[:-1]) * (not _astray(view))
    heaviest = np.argsort(-mass, kind="stable")[:_HEAVIEST]
    return np.union1d(np.arange(view.count(count)), heaviest[mass[heaviest] >= _HEAVY])


def _aligned(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.rjust, row, widths)).rstrip() for row in rows]


def _marked_up(rows: list[list[str]]) -> str:
    table = "".join(
        "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in row) + "</tr>"
        for row, tag in zip(rows, ["th"] + ["td"] * len(rows), strict=False)
    )
    return table and f"<table>{table}</table>"


def _astray(view: View) -> bool:
    """A few samples that all miss the lowest basin say nothing, whatever their errors are."""
    return bool(view.mass.cells < RESOLVED_CELLS and view.mass.share[0] < _HEAVY)


def _unverified(view: View) -> bool:
    return bool(view.record.network.shapes[view.nodes[0]] == UNVERIFIED)


def _has_masses(view: View) -> bool:
    return not _unverified(view) and bool(view.record.descent or np.isfinite(view.mass.share[0]))


def _title(view: View) -> str:
    count, facts = len(view.nodes), f"mass at temperature {view.record.temperature:g}"
    if _unverified(view):
        return f"Landscape with {count:,} unverified {'end' if count == 1 else 'ends'} of descents"
    if view.record.report.mass_converged and np.isfinite(view.totals.log_z.value):
        facts += f"; log Z = {_share(*view.totals.log_z)}"
    title = f"Landscape with {count:,} {'minimum' if count == 1 else 'minima'}"
    return title + f" ({facts})" * _has_masses(view)


def _table(view: View, count: int) -> list[list[str]]:
    """Its last rows are for all other minima together, and for the basins that are not listed."""
    shown, record = notable(view, count), view.record
    others = np.setdiff1d(np.arange(len(view.nodes)), shown)
    joins = [_join(view, i) for i in shown[1:]]
    heights = np.array([*view.energies[shown], *(height for _, _, height in joins)])
    span = np.ptp(heights[np.isfinite(heights)]) or abs(heights[0]) or 1.0
    form = f"z.{min(max(4, 3 - math.floor(math.log10(span))), 16)}f"
    columns = {"": [*map(str, shown)], "energy": [format(e, form) for e in view.energies[shown]]}
    if record.barriers:
        columns["joins"] = ["", *(str(j) if height < np.inf else "" for j, _, height in joins)]
        columns["at barrier"] = [""] + [
            f"{mark}{height:{form}}" if height < np.inf else "no path" for _, mark, height in joins
        ]
    caveat = view.mass_caveat * bool(np.isfinite(view.mass.share[0]))
    sizes = {f"{caveat} mass".strip(): view.mass} if _has_masses(view) else {}
    if sizes and record.finite_volume and view.mass_caveat != "harmonic":
        sizes["volume"] = view.volume
    pooled = any(size.share[-1] > 0 for size in sizes.values())
    columns[""] += [f"{len(others):,} more"] * bool(len(others)) + ["unlisted"] * pooled
    for name, size in sizes.items():
        cells = [_share(size.share[i], size.error[i]) for i in shown]
        cells += [_share(size.share[others].sum(), np.nan)] * bool(len(others))
        cells += [_share(size.share[-1], np.nan)] * pooled
        lost = name != "volume" and _astray(view)
        columns[name] = ["unresolved"] * len(cells) if lost else cells
    filled = (cells + [""] * (len(columns[""]) - len(cells)) for cells in columns.values())
    return [list(columns), *map(list, zip(*filled, strict=True))]


def _join(view: View, i: int) -> tuple[int, str, float]:
    """The lowest minimum that this one's barrier leads to, that barrier's mark, and its height."""
    j = int(np.argmin(view.tree.between(np.arange(i), np.full(i, i))))
    edge = view.tree.edge(i, j)
    mark = "" if view.verified[edge] else "~ " if view.settled[edge] else "<= "
    return j, mark, view.tree.heights[edge]


def _share(value: float, error: float) -> str:
    if np.isnan(value):
        return "unknown"
    return f"{value:.3f}" if np.isnan(error) else f"{value:.3f} +- {error:.3f}"
