"""Tables of numbers, from files as people save them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxelm.formats import _cells
from jaxelm.formats._cells import Row
from jaxelm.formats._frame import SUMMARY, frame, lines_of
from jaxelm.formats._numbers import TRUTH, is_missing, readings, text_of
from jaxelm.formats._text import FilePath, read_bytes

_COUNTER = re.compile(
    r"(?i)|#|unnamed: 0|(row|obs|case|record)\W?(names?|num(ber)?)?"
    r"|i?dx|index|n[or]\.?|(.*[\W_])?id"
)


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
) -> Table:
    """Read CSV, TSV, a whitespace table, `.npy` or a workbook.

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
        sheet: of a workbook; by default the first that holds numbers.
        missing: "drop" the rows that lack a value in a column used, or "refuse" them.
    """
    if decimal not in (None, ".", ",") or missing not in ("drop", "refuse"):
        raise ValueError("decimal must be '.' or ',', and missing must be 'drop' or 'refuse'.")
    if delimiter is not None and (len(delimiter) != 1 or delimiter in '"\r\n'):
        raise ValueError(f"delimiter must be one character, such as ';'; got {delimiter!r}.")
    notes: list[str] = []
    names, rows, delimiter = _rows(path, header, delimiter, decimal, sheet, notes)
    if not rows:
        raise ValueError(f"{path} has no rows of data below its header.")
    cells = list(zip(*(row.cells for row in rows), strict=True))
    titles = [name or str(k) for k, name in enumerate(names or [""] * len(cells), 1)]
    label = None if labels is None else _find(labels, titles, path)
    columns = [columns] if isinstance(columns, str) else columns
    chosen = None if columns is None else [_find(name, titles, path) for name in columns]
    wanted = [k for k in range(len(cells)) if k != label] if chosen is None else chosen
    both = {k: np.array([readings(cell) for cell in cells[k]], float) for k in wanted}
    if chosen is None:
        chosen = _choose(both, cells, names, titles, notes)
    if not chosen:
        raise ValueError(f"{path} has no column of data. {' '.join(notes)} Choose columns by name.")

    marks = {mark for k in chosen for mark in _evidence(both[k])}
    usual = decimal or (marks.pop() if len(marks) == 1 else None)
    values = np.column_stack(
        [
            _numbers(
                both[k], cells[k], rows, decimal, usual, delimiter, f"{path}, column {titles[k]!r}"
            )
            for k in chosen
        ]
    )
    whole = ~np.isnan(values).any(axis=1)
    if not whole.all():
        gaps = lines_of([row for row, fine in zip(rows, whole, strict=True) if not fine])
        if missing == "refuse" or not whole.any():
            raise ValueError(
                f"{path} lacks values on {gaps}. Fill them in, or choose other columns."
            )
        notes.append(f"Left out {np.sum(~whole):,} rows with missing values: {gaps}.")
    kept, front = (
        np.flatnonzero(whole),
        next(k for k, c in enumerate(cells) if any(x != "" for x in c)),
    )
    row_names = [row.line for row in rows] if front in (*chosen, label) else cells[front]
    codes, classes = (None, ()) if label is None else _classes([cells[label][k] for k in kept])
    used, row_names = tuple(titles[k] for k in chosen), tuple(text_of(row_names[k]) for k in kept)
    return Table(values[kept], used, row_names, codes, classes, tuple(notes))


def _rows(
    path: FilePath,
    header: bool | None,
    delimiter: str | None,
    decimal: str | None,
    sheet: str | None,
    notes: list[str],
) -> tuple[list[str] | None, list[Row], str | None]:
    raw = read_bytes(path)
    if raw.startswith(b"\x93NUMPY"):
        array = _cells.array_of(raw, path)
        names = array.dtype.names
        if not names and array.dtype.kind not in "biuf":
            raise ValueError(f"{path} holds {array.dtype}, not real numbers. Convert and save it.")
        table = array[:, 0].tolist() if names else array.astype(float).tolist()
        rows = [Row(k, [*map(_cells.cell_of, row)]) for k, row in enumerate(table, 1)]
        return list(names) if names else None, rows, None
    if raw.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        rows, delimiter = _cells.sheet_rows(raw, path, sheet, notes), None
    else:
        rows, delimiter = _cells.text_rows(raw, path, delimiter, decimal)
    return *frame(rows, path, header, delimiter != " ", notes), delimiter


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
    notes: list[str],
) -> list[int]:
    """The columns that hold data."""
    reasons: dict[int, str] = {}
    for k, values in both.items():
        present = [cell for cell in cells[k] if not is_missing(cell)]
        if not present:
            reasons[k] = "empty"
        elif all(str(cell).lower() in TRUTH for cell in present):
            reasons[k] = "true or false"
        elif 2 * np.sum(~np.isnan(values).all(axis=1)) <= len(present):
            reasons[k] = "text"
        elif 2 * len(present) < len(values):
            reasons[k] = "mostly missing"
    numeric = [k for k in both if k not in reasons]
    for k in numeric:
        name, column = names[k] if names else None, np.fmax(*both[k].T)
        if _counts_rows(column, name, k == numeric[0], len(numeric) == 1):
            reasons[k] = "row numbers"
        elif name and SUMMARY.fullmatch(name) and len(numeric) > 2:
            others = np.nansum(
                [both[j][:, 0] for j in numeric if j != k and j not in reasons], axis=0
            )
            reasons |= {k: "totals"} if np.allclose(others, column, rtol=1e-3) else {}
    if len(reasons) == len(both):
        reasons = {k: why for k, why in reasons.items() if why != "true or false"}
    for why in dict.fromkeys(reasons.values()):
        places = [k for k in reasons if reasons[k] == why]
        if shown := [titles[k] for k in places if why != "empty" or (names and names[k])]:
            notes.append(f"Left out column{'s' * (len(shown) > 1)} {_listed(shown)}: {why}.")
    return [k for k in both if k not in reasons]


def _counts_rows(column: np.ndarray, name: str | None, first: bool, alone: bool) -> bool:
    values = column[np.isfinite(column)]
    count = len(values)
    if count < 2 or np.any(values % 1 != 0) or len(np.unique(values)) < count:
        return False
    if name is not None and _COUNTER.fullmatch(name) and (name or first):
        return True
    gapless, rising = np.ptp(values) == count - 1, bool(np.all(np.diff(values) > 0))
    if gapless and ((count >= 8 and values.min() <= 1) or (first and rising and count >= 3)):
        return not alone or values.min() <= 1
    return (
        first and rising and not alone and count >= 8 and 0 <= values[0] < values[-1] <= 3 * count
    )


def _evidence(both: np.ndarray) -> list[str]:
    """The decimal marks that some cell of a column needs."""
    known = ~np.isnan(both)
    return [mark for k, mark in enumerate(".,") if np.any(known[:, k] & ~known[:, 1 - k])]


def _numbers(
    both: np.ndarray,
    cells: tuple[Any, ...],
    rows: list[Row],
    decimal: str | None,
    usual: str | None,
    delimiter: str | None,
    where: str,
) -> np.ndarray:
    """A column's values. Its own cells decide the decimal mark, or else the other columns' do."""
    known, own = ~np.isnan(both), _evidence(both)
    mark = decimal or (".,"[np.argmax(known.sum(axis=0))] if own else usual)
    if mark is None:
        for k in np.flatnonzero(known.all(axis=1) & (both[:, 0] != both[:, 1])):
            if "," in cells[k] or delimiter == ";":
                raise ValueError(
                    f"{where}, line {rows[k].line}: {cells[k]!r} may be {both[k, 0]:g} or "
                    f"{both[k, 1]:g}. Give decimal='.' or decimal=','."
                )
    values = both[:, int(mark == ",")].copy()
    for k in np.flatnonzero(~np.isfinite(values)):
        if str(cells[k]).lower() in TRUTH:
            values[k] = TRUTH[cells[k].lower()]
        elif not is_missing(cells[k]):
            raise ValueError(
                f"{where}, line {rows[k].line}: {cells[k]!r:.40} is no finite number with the "
                f"decimal mark {mark or '.'!r}. Correct it, write NA, or choose other columns."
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
