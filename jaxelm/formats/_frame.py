"""Find the header and the data among a file's rows."""

import re
from collections import Counter
from typing import Any

import numpy as np

from jaxelm.formats._cells import Row
from jaxelm.formats._numbers import TRUTH, is_missing, is_number, readings, text_of
from jaxelm.formats._text import FilePath

SUMMARY = re.compile(r"(?i)(grand |sub)?(totals?|sums?|summe|gesamt|mean|average)\W*")


def frame(
    rows: list[Row], path: FilePath, header: bool | None, aligned: bool, notes: list[str]
) -> tuple[list[str] | None, list[Row]]:
    """The columns' names, if there are any, and the rows of data, all of one length.

    Cells are not `aligned` if they are parted by blanks, where one cannot be left empty.
    """
    if not aligned:  # A comment's mark is no cell of its own.
        rows = [Row(n, [f"# {c[1]}", *c[2:]] if c[:1] == ["#"] and c[1:] else c) for n, c in rows]
    rows = [row for row in rows if any(cell != "" for cell in row.cells) and not _rule(row)]
    valued = [row for row in rows if any(map(_is_value, row.cells)) and not _comment(row)]
    if not valued:
        raise ValueError(f"{path} holds no numbers. Give a table with one row per observation.")
    sample = valued[len(valued) // 4 :][:: len(valued) // 200 + 1]
    width = Counter(len(row.cells) for row in sample).most_common(1)[0][0]
    numeric = [k for k in range(width) if _mostly_values([_at(row, k) for row in sample])]

    def share(row: Row) -> float:
        """Of the numeric columns that it fills, how many with a value."""
        cells = [cell for k in numeric if not is_missing(cell := _at(row, k))]
        return sum(map(_is_value, cells)) / len(cells) if cells else 0.0

    def wide(row: Row) -> bool:
        return 2 * sum(cell != "" for cell in row.cells) >= usual + (usual > 1)

    usual = int(np.median([sum(cell != "" for cell in row.cells) for row in sample]))
    full = (k for k, row in enumerate(rows) if share(row) == 1 and wide(row) and not _comment(row))
    first = next(full, None)
    if first is None:
        raise ValueError(f"{path} has no column of numbers throughout. Is the delimiter unusual?")
    # Below a header, rows with some values are data too, whatever else is wrong with them.
    while (
        first > 1 and _could_be_data(rows[first - 1], numeric) and any(map(wide, rows[: first - 1]))
    ):
        first -= 1
    above, body = rows[:first], rows[first:]
    named = [
        row
        for row in above
        if wide(row) and (aligned or width - 1 <= len(_uncommented(row)) <= width)
    ]
    if len(named) > 1 and _units(named[-1]):
        named.pop()
    if header is not False and not named and (header or _numbered(body, numeric)):
        named, body = body[:1], body[1:]
    top = named[-1] if named and header is not False else None
    names = None if top is None else [text_of(cell) for cell in _uncommented(top)]
    if (
        names is not None
        and len(names) == width - 1
        and any(_at(r, width - 1) != "" for r in sample)
    ):
        names = ["", *names]  # R gives its row names no heading.

    if top is not None and header is None and share(top) > 0.5:
        notes.append(f"Took line {top.line} for the header, though it holds numbers.")
    skipped = {"above the table": [row for row in above if row is not top]}
    while body and not any(map(_is_value, body[-1].cells[usual > 1 :])) and not wide(body[-1]):
        skipped.setdefault("below the table", []).insert(0, body.pop())
    kept = []
    for row in body:
        label = next(cell for cell in row.cells if cell != "")
        if top is not None and row.cells == top.cells and not all(map(_is_value, top.cells)):
            skipped.setdefault("the header again", []).append(row)
        elif _comment(row) and not (aligned and share(row) == 1 and wide(row)):
            skipped.setdefault("comments", []).append(row)
        elif isinstance(label, str) and SUMMARY.fullmatch(label) and _sums_up(row, body, numeric):
            skipped.setdefault("totals", []).append(row)
        else:
            kept.append(row)
    notes += [f"Left out {lines_of(part)}: {why}." for why, part in skipped.items() if part]
    width = max(width, len(names or ()))
    for row in kept:
        if any(cell != "" for cell in row.cells[width:]) or (
            len(row.cells) < width and not aligned
        ):
            raise ValueError(
                f"{path}, line {row.line}: there are {len(row.cells)} cells, but other rows have "
                f"{width}. Quote any cell that holds the delimiter, and write NA for a missing one."
            )
        row.cells[:] = (row.cells + [""] * width)[:width]
    return names and (names + [""] * width)[:width], kept


def lines_of(rows: list[Row]) -> str:
    """Some rows' line numbers, in words."""
    numbers = ", ".join(str(row.line) for row in rows[:5])
    more = f" and {len(rows) - 5:,} more" if len(rows) > 5 else ""
    return f"line{'s' * (len(rows) > 1)} {numbers}{more}"


def _at(row: Row, column: int) -> Any:
    return row.cells[column] if column < len(row.cells) else ""


def _is_value(cell: Any) -> bool:
    return is_number(cell) or (isinstance(cell, str) and cell.lower() in TRUTH)


def _mostly_values(cells: list[Any]) -> bool:
    return 2 * sum(map(_is_value, cells)) > sum(not is_missing(cell) for cell in cells)


def _could_be_data(row: Row, numeric: list[int]) -> bool:
    cells = [_at(row, k) for k in numeric]
    fitting = sum(_is_value(cell) or is_missing(cell) for cell in cells)
    return len(row.cells) > max(numeric) and 2 * fitting >= len(cells) and not _comment(row)


def _rule(row: Row) -> bool:
    return all(isinstance(c, str) and re.fullmatch(r"[-=_:+]{3,}|", c) for c in row.cells)


def _comment(row: Row) -> bool:
    first = row.cells[0]
    return isinstance(first, str) and first.startswith("#") and not is_missing(first)


def _uncommented(row: Row) -> list[Any]:
    """NumPy writes its header as a comment."""
    if not _comment(row):
        return row.cells
    return [row.cells[0].lstrip("# ") or "#", *row.cells[1:]]


def _units(row: Row) -> bool:
    cells = [text_of(cell) for cell in row.cells]
    return any(re.fullmatch(r"[(\[].*[)\]]|[kcm]?[mgsl]|min|%|°[CF]|km/s", c) for c in cells)


def _numbered(body: list[Row], numeric: list[int]) -> bool:
    """Whether the first row counts the columns, as pandas does, or is a run of years."""
    cells, corner = [_at(body[0], k) for k in numeric], body[0].cells[0] == ""
    values = np.array([readings(cell)[0] for cell in cells if cell != ""], float)
    if len(body) < 2 or np.isinf(values).any():
        return False
    if not np.all(np.diff(values) == 1) or not np.all(values % 1 == 0):
        return False
    below = np.array([readings(_at(row, k))[0] for row in body[1:50] for k in numeric[:50]], float)
    counted = values[0] in (0, 1) and (len(values) > 1 or values[0] == 0)
    fractions = np.mean(np.floor(below) != below) > 0.8
    return len(values) >= 4 or (corner and _at(body[1], 0) != "") or bool(counted and fractions)


def _sums_up(row: Row, body: list[Row], numeric: list[int]) -> bool:
    """A row with such a name is a summary if it is among the last, and not just a word's row."""
    column = next((k for k in reversed(numeric) if is_number(_at(row, k))), None)
    if column is None or 0 in numeric:
        return True
    others = [r for r in body if not SUMMARY.fullmatch(str(r.cells[0]))]
    for mark in (0, 1):
        values = np.array([readings(_at(r, column))[mark] for r in [row, *others]], float)
        total, count = np.nansum(values[1:]), max(np.sum(~np.isnan(values[1:])), 1)
        if np.isclose(values[0], [total, total / count], rtol=0.01).any():
            return True
    return row is body[-1] and str(row.cells[0]).lower().startswith(("total", "grand"))
