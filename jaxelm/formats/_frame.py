"""Find the header and the data among a file's rows."""

import re
from collections import Counter
from typing import Any

import numpy as np

from jaxelm.formats._cells import Row
from jaxelm.formats._numbers import column_readings, is_missing, is_percent, is_value, text_of
from jaxelm.formats._text import FilePath

TOTAL = re.compile(r"(?i)(grand |sub-?)?(totals?|sums?|summe|gesamt|mean|average)\W*")
_UNIT = re.compile(r"[(\[].*[)\]]|[kcm]?[mgsl]|min|%|°[CF]|km/s|-")
_RULE = re.compile(r"[-=_:+]{3,}|")
_YEARS = range(1800, 2101)
_UNLIKELY = 0.005
"""A first row with less chance of being data may be the header."""


def frame(
    rows: list[Row], path: FilePath, header: bool | None, aligned: bool, notes: list[str]
) -> tuple[list[str] | None, list[Row], dict[int, np.ndarray]]:
    """The columns' names, if there are any; the rows of data, all of one length; and the readings
    of the columns that are mostly values.

    Cells are not `aligned` if they are parted by blanks, where one cannot be left empty.
    """
    if not aligned:  # A comment's mark is no cell of its own.
        rows = [Row(n, [f"# {c[1]}", *c[2:]] if c[:1] == ["#"] and c[1:] else c) for n, c in rows]
    rows = [row for row in rows if not all(map(_RULE.fullmatch, map(str, row.cells)))]
    valued = [row for row in rows if any(map(is_value, row.cells)) and not _comment(row)]
    if not valued:
        raise ValueError(f"{path} holds no numbers. Give a table with one row per observation.")
    sample = valued[len(valued) // 4 :][:: len(valued) // 200 + 1]
    width = Counter(len(row.cells) for row in sample).most_common(1)[0][0]
    usual = int(np.median([sum(cell != "" for cell in row.cells) for row in sample]))
    numeric = [k for k in range(width) if _share([_at(row, k) for row in sample]) > 0.5]

    def share(row: Row) -> float:
        return _share([_at(row, k) for k in numeric])

    def wide(row: Row) -> bool:
        return 2 * sum(cell != "" for cell in row.cells) >= usual + (usual > 1)

    full = (k for k, row in enumerate(rows) if share(row) == 1 and wide(row) and not _comment(row))
    if (first := next(full, None)) is None:
        raise ValueError(f"{path} has no column of numbers throughout. Is the delimiter unusual?")
    # Below a header, rows with some values are data too, whatever else is wrong with them.
    highest = next(k for k, row in enumerate(rows) if wide(row))
    while first - 1 > highest and share(rows[first - 1]) >= 0.5 and not _comment(rows[first - 1]):
        first -= 1
    above, body = rows[:first], rows[first:]
    named = [row for row in above if wide(row) and (aligned or width - len(row.cells) in (0, 1))]
    if len(named) > 1 and any(_UNIT.fullmatch(text_of(cell)) for cell in named[-1].cells):
        named.pop()
    top = named[-1] if named else None
    if top is None or (share(top) > 0 and top is above[-1] and not _comment(top)):
        body = [above.pop(), *body] if top else body
        header = _is_header(body, numeric, path, notes) if header is None else header
        top = body.pop(0) if header else None
    top = None if header is False else top

    why = {row.line: "above the table" for row in above if row is not top}
    while body and not any(map(is_value, body[-1].cells[usual > 1 :])) and not wide(body[-1]):
        why[body.pop().line] = "below the table"
    for row in body:
        if top is not None and row.cells == top.cells and not all(map(is_value, top.cells)):
            why[row.line] = "the header again"
        elif _comment(row) and not (aligned and share(row) == 1 and wide(row)):
            why[row.line] = "comments"
    body = [row for row in body if row.line not in why]
    grid = _grid(body, numeric)
    totals = _totals(body, numeric, _finite(grid))
    why |= {body[k].line: "totals" for k in totals}
    for reason in dict.fromkeys(why.values()):
        notes.append(f"Left out {lines_of(sorted(n for n in why if why[n] == reason))}: {reason}.")
    body, grid = [row for row in body if row.line not in why], np.delete(grid, totals, axis=0)
    names = None if top is None else _names(top, body, width, path)
    width = max(width, len(names or ()))
    for line, cells in body:
        if len(cells) == width:
            continue
        if any(cell != "" for cell in cells[width:]) or (len(cells) < width and not aligned):
            raise ValueError(
                f"{path}, line {line}: there are {len(cells)} cells, but other rows have "
                f"{width}. Quote any cell that holds the delimiter, and write NA for a missing one."
            )
        cells[:] = (cells + [""] * width)[:width]
    return (
        names and (names + [""] * width)[:width],
        body,
        dict(zip(numeric, grid.swapaxes(0, 1), strict=True)),
    )


def lines_of(lines: list[int]) -> str:
    """Some line numbers, in words."""
    more = f" and {len(lines) - 5:,} more" if len(lines) > 5 else ""
    return f"line{'s' * (len(lines) > 1)} {', '.join(map(str, lines[:5]))}{more}"


def _at(row: Row, column: int) -> Any:
    return row.cells[column] if column < len(row.cells) else ""


def _share(cells: list[Any]) -> float:
    """Of the cells that are not missing, those that are values."""
    return sum(map(is_value, cells)) / max(len(cells) - sum(map(is_missing, cells)), 1)


def _comment(row: Row) -> bool:
    return str(row.cells[0]).startswith("#") and not is_missing(row.cells[0])


def _grid(rows: list[Row], columns: list[int]) -> np.ndarray:
    """By row, column and decimal mark."""
    grid = np.empty((len(rows), len(columns), 2))
    for place, k in enumerate(columns):
        grid[:, place] = column_readings([c[k] if k < len(c) else "" for _, c in rows])
    return grid


def _finite(grid: np.ndarray) -> np.ndarray:
    return np.where(np.abs(grid) < 1e150, grid, np.nan)


def _is_header(rows: list[Row], numeric: list[int], path: FilePath, notes: list[str]) -> bool:
    """Whether a first row with numbers in it names the columns. In doubt, the file is refused."""
    (line, cells), grid = rows[0], np.fmin.reduce(_finite(_grid(rows[:200], numeric)), axis=2)
    words = [c for k in numeric if not (is_value(c := _at(rows[0], k)) or is_missing(c))]
    known = ~np.isnan(grid[0])
    own, below = grid[0, known], grid[1:, known][~np.isnan(grid[1:, known]).any(axis=1)]
    if len(words) > len(own) and all(re.match(r"\W*[^\W\d]", word) for word in words):
        return True
    steps, corner = np.diff(own), cells[0] == "" and _at(rows[-1], 0) != ""
    doubtful: Any = False
    certain: Any = False
    if len(own) and len(below) and len(set(own)) == len(own):  # Headings differ.
        gaps = np.maximum(below.min(axis=0) - own, own - below.max(axis=0))
        percent = [any(map(is_percent, row.cells)) for row in rows[:2]] == [True, False]
        rounder = np.all(own % 1 == 0) and np.mean(below % 1 != 0) > 0.8
        apart = len(own) > 1 and len(below) > 3 and np.all(gaps > np.ptp(below, axis=0))
        years = np.isin(own, _YEARS).all() and np.mean(np.isin(below, _YEARS)) < 0.5
        counted = bool(own[0] in (0, 1) and np.all(steps == 1))
        series = len(below) > 2 and np.all(np.diff(grid[:, known][:, 0]) > 0)  # A column of times.
        doubtful = percent or apart or corner or (rounder and counted) or (years and len(own) > 1)
        if abs(np.sign(steps).sum()) == len(steps):
            alone = np.mean(np.all(np.diff(below) * steps > 0, axis=1)) < 0.5 or np.all(steps == 1)
            patterned = len(own) > 2 and (np.all(gaps > 0) or np.allclose(steps, steps[0]))
            doubtful |= alone and (patterned or len(own) > 4 or (rounder and len(own) > 2))
        doubtful |= not series and _chance(own, below) < _UNLIKELY
        counted &= bool((rounder and not series) or (len(own) > 3 and np.any(gaps > 0)))
        certain = doubtful and (corner or (len(own) > 1 and (percent or years or counted)))
    if certain:
        notes.append(f"Took line {line} for the header, though it holds numbers.")
    elif words or doubtful:
        cause = f"{words[0]!r:.40} is no number" if words else "its numbers look like headings"
        raise ValueError(
            f"{path}, line {line}, may be the header or a row of data: {cause}. Give header=True, "
            f"or else {'correct the cell' if words else 'header=False'}."
        )
    return bool(certain)


def _chance(own: np.ndarray, below: np.ndarray) -> float:
    """That a row like those below is whole where this one is, and lies as far out as it does.

    Cantelli's inequality gives the second, for any law. The most usual column stands for all, since
    columns may go together.
    """
    whole = (np.sum(below % 1 == 0, axis=0) + 1) / (len(below) + 1)
    out = below.var(axis=0) / (below.var(axis=0) + (own - below.mean(axis=0)) ** 2 + 1e-300)
    whole_chance = np.prod(whole) if np.all(own % 1 == 0) else 1.0
    return float(whole_chance * max(out.max(), 1 / (len(below) + 1)))


def _names(top: Row, body: list[Row], width: int, path: FilePath) -> list[str]:
    """NumPy writes its header as a comment, and R gives its row names no heading."""
    names = [text_of(cell) for cell in top.cells]
    names[0] = (names[0].lstrip("# ") or "#") if _comment(top) else names[0]
    if len(names) != width - 1:
        return names
    front, back = ([text_of(_at(row, k)) for row in body] for k in (0, width - 1))
    if "" in back or len(set(front)) < max(len(front), 1):
        return names
    if front[:3] == ["1", "2", "3"][: len(front)] or _share(front) < 0.5 < _share(back):
        return ["", *names]
    raise ValueError(
        f"{path}, line {top.line}: the header has {len(names)} names for {width} columns, so the "
        "first or the last has none. Add it, or give header=False."
    )


def _totals(rows: list[Row], numeric: list[int], grid: np.ndarray) -> list[int]:
    """The rows that sum up the others. A row of data may be named "total", as in word counts."""
    labels = [str(c[0] if c[0] != "" else next(x for x in c if x != "")) for _, c in rows]
    named = np.array([bool(TOTAL.fullmatch(label)) for label in labels], bool)
    found, start = [], 0
    whole, count = np.nansum(grid[~named], axis=0), np.sum(~np.isnan(grid[~named]), axis=0)
    for k in np.flatnonzero(named).tolist():
        group = np.nansum(grid[start:k], axis=0) if k - start > 1 else whole
        matches = np.isclose(grid[k], [whole, whole / np.maximum(count, 1), group], rtol=0.01)
        adds_up = 2 * matches.any(axis=2).sum(axis=1).max() > np.isfinite(grid[k]).any(1).sum()
        last = k > len(rows) - 5 and named[k:].all() and re.match(r"(?i).*total", labels[k])
        if adds_up or 0 in numeric or last or labels[k].lower().startswith("sub"):
            found.append(k)
        start = k + 1
    for k in np.flatnonzero(~named)[3:][-1:].tolist():  # The last other row, whatever its name.
        adds_up = np.isclose(2 * grid[k], whole, rtol=1e-4) & (np.sum(np.abs(grid) > 0, 0) > 3)
        found += [k] * bool(adds_up.any(axis=1).sum() > max(len(numeric) / 2, 1))
    return found
