"""Tables of numbers, from files as people save them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np

from jaxelm.formats import _cells
from jaxelm.formats._frame import TOTAL, frame, lines_of
from jaxelm.formats._numbers import (
    TRUTH,
    column_readings,
    is_missing,
    is_percent,
    readings,
    text_of,
)
from jaxelm.formats._text import FilePath, decode, read_bytes

_ID = re.compile(r"(?i)#|unnamed: 0|\.\.\.1|row\W?(names?|num(ber)?)|idx|(.*[\W_])?id")
_COUNTER = re.compile(r"(?i)(row|obs|case|record|sample|subject)\W?(no\.?)?|index|n[or]\.?")
"""Names that row numbers often have, but measurements may have too."""


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """What `read_table` found. It can be passed wherever an array can.

    Attributes:
        values: the numbers, with a row per observation.
        columns: their names. Without a header, those are "1", "2" and so on.
        row_names: from a first column of names or row numbers, or else the lines' numbers.
        labels: for each row its class from 0, or -1 where it is missing; None if none was chosen.
        classes: the names of those classes.
        notes: what was left out, and why.
    """

    values: np.ndarray
    columns: tuple[str, ...]
    row_names: tuple[str, ...]
    labels: np.ndarray | None
    classes: tuple[str, ...]
    notes: tuple[str, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        """That of `values`."""
        return self.values.shape

    def __len__(self) -> int:
        return len(self.values)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.values, dtype, copy=copy)

    def __repr__(self) -> str:
        size = f"{len(self):,} rows and {len(self.columns):,} column{'s' * (len(self.columns) > 1)}"
        return "\n".join([f"{size}: {_listed(self.columns)}.", *self.notes])


def read_table(
    path: FilePath,
    *,
    columns: Sequence[str] | None = None,
    labels: str | None = None,
    header: bool | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
    missing: str = "drop",
    encoding: str | None = None,
) -> Table:
    """Read CSV, TSV, a whitespace table, `.npy` or a workbook, even if packed as `.gz` or so.

    Titles, comments, totals, columns of text and row numbers are left out, and `notes` says so.
    A file that can be read in two ways is refused, with the argument that would decide.

    Args:
        path: the file.
        columns: the names of those to use; by default all that hold numbers. A column's number,
            from 1 and as text, serves as well.
        labels: the name of a column of classes.
        header: whether the first full row names the columns.
        delimiter: one character; a space stands for any run of blanks.
        decimal: "." or ",".
        sheet: of a workbook; by default the first visible one that holds numbers.
        missing: "drop" the rows that lack a value in a column used, or "refuse" them.
        encoding: of a text file that is not in UTF-8, UTF-16 or Windows-1252, such as "cp1250".
    """
    if decimal not in (None, ".", ",") or missing not in ("drop", "refuse"):
        raise ValueError("decimal must be '.' or ',', and missing must be 'drop' or 'refuse'.")
    if delimiter is not None and (len(delimiter) != 1 or delimiter in '"\r\n'):
        raise ValueError(f"delimiter must be one character, such as ';'; got {delimiter!r}.")
    notes: list[str] = []
    raw = read_bytes(path)
    if raw.startswith(b"\x93NUMPY"):
        names, rows = _cells.array_rows(raw, path)
        read: dict[int, np.ndarray] = {}
    elif raw.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        rows = _cells.sheet_rows(raw, path, sheet, notes)
        names, rows, read = frame(rows, path, header, True, notes)
    else:
        text, found = decode(raw, path, encoding)
        if not (encoding or found.startswith("utf")):
            notes.append(f"Read the text as {found}. If letters look wrong, give its encoding.")
        rows, delimiter = _cells.text_rows(text, path, delimiter, decimal)
        names, rows, read = frame(rows, path, header, delimiter != " ", notes)
    if not rows:
        raise ValueError(f"{path} has no rows of data below its header.")
    cells = list(zip(*(row.cells for row in rows), strict=True))
    titles = [name or str(k) for k, name in enumerate(names or [""] * len(cells), 1)]
    label = None if labels is None else _find(labels, titles, path)
    columns = [columns] if isinstance(columns, str) else columns
    chosen = None if columns is None else [_find(name, titles, path) for name in columns]
    wanted = [k for k in range(len(cells)) if k != label] if chosen is None else chosen
    both = {k: read[k] if k in read else column_readings(cells[k]) for k in wanted}
    if chosen is None:
        headings = names or (titles if raw.startswith(b"\x93NUMPY") else None)
        chosen = _choose(both, cells, headings, titles, path, notes)
    if not chosen:
        raise ValueError(f"{path} has no column of data. {' '.join(notes)} Choose columns by name.")

    marks = {mark for k in chosen for mark in _evidence(both[k])}
    usual = decimal or (marks.pop() if len(marks) == 1 else None)
    lines, values = np.array([row.line for row in rows]), np.empty((len(rows), len(chosen)))
    for column, k in zip(values.T, chosen, strict=True):
        where, own = f"{path}, column {titles[k]!r}", _evidence(both[k])
        mark = decimal or (".,"[np.argmin(np.isnan(both[k]).sum(axis=0))] if own else usual)
        if mark is None and (doubt := _thousands(both[k], cells[k], lines, delimiter, where)):
            notes.append(f"Took {doubt!r} in {titles[k]!r} for a fraction; else give decimal=','.")
        column[:] = _numbers(both[k], cells[k], lines, mark or ".", where)
    whole = ~np.isnan(values).any(axis=1)
    if not whole.all():
        gaps = lines_of(lines[~whole].tolist())
        if missing == "refuse" or not whole.any():
            raise ValueError(f"{path} lacks values on {gaps}. Fill them, or choose other columns.")
        notes.append(f"Left out {np.sum(~whole):,} rows with missing values: {gaps}.")
    kept = np.flatnonzero(whole)
    front = next(k for k, column in enumerate(cells) if any(cell != "" for cell in column))
    row_names = lines.tolist() if front in (*chosen, label) else cells[front]
    codes, classes = (None, ()) if label is None else _classes([cells[label][k] for k in kept])
    used, row_names = (
        tuple(titles[k] for k in chosen),
        tuple(map(text_of, compress(row_names, np.ravel(whole)))),
    )
    return Table(values[kept], used, row_names, codes, classes, tuple(notes))


def _find(name: str, titles: list[str], path: FilePath) -> int:
    name = str(name).strip()
    places = [k for k, title in enumerate(titles) if title == name]
    places = places or [k for k, title in enumerate(titles) if title.lower() == name.lower()]
    places = places or [k for k in range(len(titles)) if str(k + 1) == name]
    if len(places) != 1:
        fault = "several columns" if places else "no column"
        raise ValueError(
            f"{path} has {fault} named {name!r}. Give its number from 1, or one of "
            f"{_listed(titles, 30)}."
        )
    return places[0]


def _choose(
    both: dict[int, np.ndarray],
    cells: list[tuple[Any, ...]],
    names: list[str] | None,
    titles: list[str],
    path: FilePath,
    notes: list[str],
) -> list[int]:
    """The columns that hold data. One of numbers is left out only if its heading says so too."""
    reasons: dict[int, str] = {}
    filled: dict[int, int] = {}
    for k, values in both.items():
        others = [cells[k][row] for row in np.flatnonzero(np.isnan(values).all(axis=1))]
        words, count = [cell for cell in others if not is_missing(cell)], len(values) - len(others)
        kinds = {re.sub(r"[\d.,]", "", word) for word in set(words)}
        present = filled[k] = count + len(words)
        if not present or (names and not names[k] and 2 * present < len(values)):
            reasons[k] = "stray cells" if present else "empty"
        elif not count and all(word.lower() in TRUTH for word in words):
            reasons[k] = "true or false"
        elif not count or (2 * count <= present and len(kinds) > 2):
            reasons[k] = "text"  # A few kinds of word among numbers are remarks, such as "<0.1".
    numeric = {k: np.fmax(*both[k].T) for k in both if k not in reasons}
    for k, column in numeric.items():
        name, known = names[k] if names else None, column[np.isfinite(column)]
        first = k == next(iter(numeric)) and len(numeric) > 1
        distinct = len(np.unique(known)) == len(known) > 1 and np.all(known % 1 == 0)
        rising = first and distinct and np.all(np.diff(known) > 0)
        gapless = distinct and np.ptp(known) == len(known) - 1
        counter = name is not None and bool(_COUNTER.fullmatch(name))
        doubt = "is mostly missing" if 2 * filled[k] < len(column) else ""
        identifies = _ID.fullmatch(name or "") or (first and name == "")
        if (distinct and identifies) or (counter and gapless and (rising or len(known) > 7)):
            reasons[k] = "row numbers"
        elif rising and (counter or (gapless and name is None and known[0] < 2 < len(known))):
            doubt = "may hold row numbers or data"
        elif name and TOTAL.fullmatch(name) and len(numeric) > 2:
            rest = np.nansum([c for j, c in numeric.items() if j != k and j not in reasons], 0)
            reasons |= {k: "totals"} if np.allclose(rest, column, rtol=1e-3) else {}
        elif rising and gapless and len(known) > 2:
            notes.append(f"Kept column {titles[k]!r}, though it counts up like row numbers.")
        if doubt and k not in reasons:
            raise ValueError(f"{path}: column {titles[k]!r} {doubt}. Give the columns to use.")
    if len(reasons) == len(both):
        reasons = {k: why for k, why in reasons.items() if why != "true or false"}
    for why in dict.fromkeys(reasons.values()):
        places = [k for k in reasons if reasons[k] == why]
        if shown := [titles[k] for k in places if why != "empty" or (names and names[k])]:
            notes.append(f"Left out column{'s' * (len(shown) > 1)} {_listed(shown)}: {why}.")
    return [k for k in both if k not in reasons]


def _evidence(both: np.ndarray) -> list[str]:
    """The decimal marks that some cell of a column needs."""
    known = ~np.isnan(both)
    return [mark for k, mark in enumerate(".,") if np.any(known[:, k] & ~known[:, 1 - k])]


def _thousands(
    both: np.ndarray, cells: tuple[Any, ...], lines: np.ndarray, delimiter: str | None, where: str
) -> str:
    """A cell such as 1.234 where nothing shows the decimal mark, if a fraction is the likely
    reading. Beside semicolons, or among whole numbers that fit thousands better, it is refused."""
    marked, bare = (
        np.flatnonzero(np.less(*both.T) | np.greater(*both.T)),
        both[np.equal(*both.T), 0],
    )
    if not len(marked):
        return ""
    zeros = any(cells[k].endswith("0") for k in marked)
    mixed = len(bare) and (zeros or np.median(np.abs(bare)) > np.abs(both[marked, 0]).max())
    if "," in cells[k := marked[0]] or delimiter == ";" or (mixed and delimiter != ","):
        raise ValueError(
            f"{where}, line {lines[k]}: {cells[k]!r} may be {both[k, 0]:g} or {both[k, 1]:g}. "
            "Give decimal='.' or decimal=','."
        )
    return "" if delimiter == "," else cells[k]


def _numbers(
    both: np.ndarray, cells: tuple[Any, ...], lines: np.ndarray, mark: str, where: str
) -> np.ndarray:
    """A column's values under a decimal mark."""
    values = both[:, int(mark == ",")].copy()
    for k in np.flatnonzero(~np.isfinite(values)):
        if str(cells[k]).lower() in TRUTH:
            values[k] = TRUTH[cells[k].lower()]
        elif not is_missing(cells[k]):
            raise ValueError(
                f"{where}, line {lines[k]}: {cells[k]!r:.40} is no finite number with the "
                f"decimal mark {mark!r}. Correct it, write NA, or choose other columns."
            )
    if is_percent("".join(map(str, cells))):  # A workbook's own numbers are in no doubt.
        for cell, value, line in zip(cells, values, lines, strict=True):
            if isinstance(cell, str) and abs(value) > 0 and not is_percent(cell):
                raise ValueError(
                    f"{where}, line {line}: {cell!r} stands among percentages, so it may be "
                    f"{value:g} or {value / 100:g}. Give every cell a percent sign, or none."
                )
    return values


def _classes(cells: list[Any]) -> tuple[np.ndarray, tuple[str, ...]]:
    names = [None if is_missing(cell) else text_of(cell) for cell in cells]
    found = {name for name in names if name is not None} - {"-1"}
    classes = sorted(found, key=lambda name: (readings(name)[0] or 0, name))
    number: dict[Any, int] = {name: k for k, name in enumerate(classes)}
    return np.array([number.get(name, -1) for name in names]), tuple(classes)


def _listed(names: Sequence[str], most: int = 8) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(repr, names[:most])) + more
