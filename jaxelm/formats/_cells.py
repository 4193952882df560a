"""A table's file as rows of cells, each a float or stripped text."""

import contextlib
import csv
import io
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from jaxelm.formats._numbers import is_number, is_value
from jaxelm.formats._text import MOST_BYTES, FilePath

MOST_ROWS, MOST_COLUMNS, MOST_CELLS = 2_000_000, 20_000, 30_000_000
_SAMPLE = 200


class Row(NamedTuple):
    """Cells, with the number of their line in the file."""

    line: int
    cells: list[Any]


def _check_size(path: FilePath, rows: int, columns: int) -> None:
    sizes = {"rows": (rows, MOST_ROWS), "columns": (columns, MOST_COLUMNS)}
    for name, (size, most) in (sizes | {"cells": (rows * columns, MOST_CELLS)}).items():
        if size > most:
            raise ValueError(f"{path} has {size:,} {name}, and the limit is {most:,}. Give a part.")


def array_rows(raw: bytes, path: FilePath) -> tuple[list[str] | None, list[Row]]:
    """The names and the rows of a `.npy` file."""
    try:
        array = np.load(io.BytesIO(raw))
        array = array.reshape(len(array), -1)
    except Exception as error:  # NumPy's parser of the header raises many kinds.
        raise ValueError(f"{path} is no usable .npy file ({error}). Use np.save.") from None
    _check_size(path, *array.shape)
    if not (names := list(array.dtype.names or ())) and array.dtype.kind not in "biuf":
        raise ValueError(f"{path} holds {array.dtype}, not real numbers. Convert and save it.")
    return names or None, _typed((array[:, 0] if names else array.astype(float)).tolist())


def sheet_rows(raw: bytes, path: FilePath, sheet: str | None, notes: list[str]) -> list[Row]:
    """A sheet of a workbook: by default the first visible one that holds numbers."""
    try:
        import openpyxl
        from python_calamine import CalamineWorkbook, SheetVisibleEnum
    except ImportError:
        raise ImportError(f"{path} is a workbook. Install jaxelm[excel], or save as CSV.") from None
    try:
        parts = zipfile.ZipFile(io.BytesIO(raw)).infolist() if raw.startswith(b"PK") else []
        if sum(part.file_size for part in parts) > 4 * MOST_BYTES:
            raise ValueError(f"it unpacks to more than the limit of {MOST_BYTES >> 18} MB")
        book = CalamineWorkbook.from_filelike(io.BytesIO(raw))
        names = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        if not names or sheet not in (None, *book.sheet_names):
            raise ValueError(f"give a sheet from {book.sheet_names}")
        for name in names if sheet is None else [sheet]:
            page = book.get_sheet_by_name(name, load_merged_cells=False)
            _check_size("the sheet", page.total_height, page.total_width)
            rows = _typed(page.to_python(skip_empty_area=False))
            if sum(any(map(is_number, row.cells)) for row in rows) > 1:
                break
        if any(part.filename == "xl/workbook.xml" for part in parts):
            with warnings.catch_warnings(action="ignore"):  # Of styles that it does not know.
                _show_percents(openpyxl.load_workbook(io.BytesIO(raw), read_only=True)[name], rows)
    except KeyboardInterrupt:
        raise
    except BaseException as error:  # A panic in the Rust library is no Exception.
        raise ValueError(f"{path} cannot be read as a workbook: {error}. Try it as CSV.") from None
    if len(names) > 1:
        notes.append(f"Read the sheet {name!r} of {names}.")
    return rows


def _show_percents(sheet: Any, rows: list[Row]) -> None:
    """Percent signs can mark a header, and only openpyxl tells what a cell shows."""
    sheet.reset_dimensions()
    for (_, cells), styled in zip(rows, sheet.iter_rows(), strict=False):
        for k, (cell, style) in enumerate(zip(cells, styled, strict=False)):
            if isinstance(cell, float) and "%" in re.sub(r'".*?"|\\.', "", style.number_format):
                # Three decimals could pass for thousands.
                cells[k] = re.sub(r"(\.\d{3})%", r"\g<1>0%", f"{100 * cell:.15g}%")


def _typed(table: list[Any]) -> list[Row]:
    def cell(value: Any) -> Any:
        return float(value) if type(value) in (int, float) else str(value).strip()

    return [Row(line, [*map(cell, values)]) for line, values in enumerate(table, 1)]


def text_rows(
    text: str, path: FilePath, delimiter: str | None, decimal: str | None
) -> tuple[list[Row], str]:
    """The rows of a text file, and its delimiter; a space stands for any run of blanks."""
    _check_size(path, text.count("\n"), 0)
    if named := re.match(r'"?sep=(.)"?\n', text):  # Excel's way to say it.
        text, delimiter = text[named.end() - 1 :], delimiter or named[1]
    lines = io.StringIO(text).readlines()
    filled = [line for line in lines if line.strip()]
    delimiter = delimiter or _delimiter(filled[:_SAMPLE], path, decimal)
    _check_size(path, len(filled), _fit(filled[-_SAMPLE:], delimiter)[0])
    rows: list[Row] = []
    try:
        rows.extend(_split(lines, delimiter))
    except csv.Error as error:
        line = rows[-1].line + 1 if rows else 1
        raise ValueError(f"{path}, line {line}: {error}. Is a quotation mark unclosed?") from None
    return rows, delimiter


def _split(lines: list[str], delimiter: str) -> Iterator[Row]:
    if delimiter == " ":
        lines = [line.replace("\t", " ").strip() for line in lines]
    # Only an unclosed quotation can carry a row on into the line that is added here.
    reader, first = csv.reader([*lines, ""], delimiter=delimiter, skipinitialspace=True), 1
    for cells in reader:
        if first <= len(lines) < reader.line_num:
            raise csv.Error("a cell never ends")
        yield Row(first, [*map(str.strip, cells)])
        first = reader.line_num + 1


def _fit(lines: list[str], delimiter: str) -> tuple[int, bool, int]:
    """The cell count of most rows with a digit, or 0; whether a row without values has that count;
    and how many digits and letters lie in values."""
    rows: list[list[str]] = []
    with contextlib.suppress(csv.Error):  # This is a part of the file; the rows so far will do.
        rows.extend(row.cells for row in _split([x for x in lines if x[:1] != "#"], delimiter))
    body = [row for row in rows if re.search(r"(?i)\d|true|false|yes|no", "".join(row))]
    widths = Counter(map(len, body[len(body) // 4 :]))
    width = next((width for width, count in widths.items() if 2 * count > widths.total()), 0)
    alike = (row[:50] for row in rows if len(row) == width)
    held = ["".join(c for c in row if is_value(c) and c[-1] != ",") for row in alike]
    return width, held[:1] == [""], sum(map(str.isalnum, "".join(held)))


def _delimiter(lines: list[str], path: FilePath, decimal: str | None) -> str:
    """Chosen by what splits the rows into numbers. General sniffers mistake decimal commas."""
    fits = {mark: fit[1:] for mark in "\t;|, " if (fit := _fit(lines, mark))[0] > 1 and fit[2]}
    for mark, (headed, held) in fits.items():
        if mark in "\t;|" and (headed or 2 * held > max(fit[1] for fit in fits.values())):
            return mark
    body = [line.strip() for line in lines if re.match(r"\s*[-+]?\d", line)]
    if any("," in line for line in body) and all(re.fullmatch(r"[-+]?\d+(,\d+)?", x) for x in body):
        headed = fits.get(",", (False,))[0] and decimal != ","
        if not headed and (decimal == "," or any(re.search(r"^[^,]*$|,0\d", x) for x in body)):
            return ";"
        if not headed and decimal is None and "," not in lines[0]:
            raise ValueError(
                f"{path} is ambiguous: {body[0]!r} may be two columns, or one number with a "
                "decimal comma. Give decimal=',' or delimiter=','."
            )
    # Thousands that are set apart by spaces would pass for several columns.
    spaced = body and all(re.fullmatch(r"-?\d{1,3}( \d{3})*([.,]\d+)?", x) for x in body)
    if spaced and " " in "".join(body) and min(len(line.split()) for line in lines) == 1:
        return ";"
    return max(fits, key=lambda mark: (*fits[mark], mark == ","), default=";")
