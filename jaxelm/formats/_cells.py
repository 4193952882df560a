"""A table's file as rows of cells, each a float or stripped text."""

import contextlib
import csv
import io
import itertools
import math
import re
import zipfile
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from jaxelm.formats._numbers import is_number
from jaxelm.formats._text import MOST_BYTES, FilePath, decode

MOST_ROWS, MOST_COLUMNS, MOST_CELLS = 2_000_000, 20_000, 30_000_000
_SAMPLE = 200


class Row(NamedTuple):
    """Cells, with the number of their line in the file."""

    line: int
    cells: list[Any]


def check_size(path: FilePath, rows: int, columns: int) -> None:
    """Refuse a table beyond the limits."""
    sizes = {"rows": (rows, MOST_ROWS), "columns": (columns, MOST_COLUMNS)}
    for name, (size, most) in (sizes | {"cells": (rows * columns, MOST_CELLS)}).items():
        if size > most:
            raise ValueError(f"{path} has {size:,} {name}, and the limit is {most:,}. Give a part.")


def array_of(raw: bytes, path: FilePath) -> np.ndarray:
    """The array in a `.npy` file. Its header is believed only as far as the file bears it out."""
    stream, npy = io.BytesIO(raw), np.lib.format
    try:
        first = npy.read_magic(stream) == (1, 0)
        shape, _, kind = (npy.read_array_header_1_0 if first else npy.read_array_header_2_0)(stream)
        if not shape or min(shape) < 1 or math.prod(shape) * kind.itemsize > len(raw):
            raise ValueError(f"it cannot hold a table of shape {shape}")
        array = np.load(io.BytesIO(raw), allow_pickle=False)
    except Exception as error:  # NumPy's parser of the header raises many kinds.
        raise ValueError(
            f"{path} is no usable .npy file ({error}). Save numbers with np.save."
        ) from None
    check_size(path, len(array), array.size // len(array))
    return array.reshape(len(array), -1)


def sheet_rows(raw: bytes, path: FilePath, sheet: str | None, notes: list[str]) -> list[Row]:
    """A sheet of a workbook: by default the first that holds numbers."""
    try:
        from python_calamine import CalamineWorkbook
    except ImportError:
        raise ImportError(
            f"{path} is a workbook. Install python-calamine (the `excel` extra), or save as CSV."
        ) from None
    try:
        if raw.startswith(b"PK"):
            with zipfile.ZipFile(io.BytesIO(raw)) as packed:
                if sum(member.file_size for member in packed.infolist()) > 4 * MOST_BYTES:
                    raise ValueError(f"it unpacks to more than the limit of {MOST_BYTES >> 18} MB")
        book = CalamineWorkbook.from_filelike(io.BytesIO(raw))
        if sheet is not None and sheet not in book.sheet_names:
            raise ValueError(f"it has no sheet {sheet!r}, but {book.sheet_names}")
        for name in book.sheet_names if sheet is None else [sheet]:
            page = book.get_sheet_by_name(name)
            check_size("the sheet", page.total_height, page.total_width)
            rows = [[cell_of(c) for c in row] for row in page.to_python(skip_empty_area=False)]
            if sum(any(map(is_number, row)) for row in rows) > 1:
                break
    except KeyboardInterrupt:
        raise
    except BaseException as error:  # A panic in the Rust library is no Exception.
        raise ValueError(f"{path} cannot be read as a workbook: {error}. Try it as CSV.") from None
    if len(book.sheet_names) > 1:
        notes.append(f"Read the sheet {name!r} of {book.sheet_names}.")
    return [Row(line, cells) for line, cells in enumerate(rows, 1)]


def cell_of(value: Any) -> Any:
    """A value from a typed file as a cell."""
    number = isinstance(value, int | float) and not isinstance(value, bool)
    return float(value) if number else str(value).strip()


def text_rows(
    raw: bytes, path: FilePath, delimiter: str | None, decimal: str | None
) -> tuple[list[Row], str]:
    """The rows of a text file, and its delimiter; a space stands for any run of blanks."""
    text = decode(raw, path)
    check_size(path, text.count("\n"), 0)
    if named := re.match(r'"?sep=(.)"?\n', text):  # Excel's way to say it.
        text, delimiter = text[named.end() - 1 :], delimiter or named[1]
    lines = io.StringIO(text).readlines()
    delimiter = delimiter or _delimiter(lines, path, decimal)
    check_size(
        path, sum(1 for line in lines if line.strip()), _width(lines[-_SAMPLE:], delimiter)[0]
    )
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
        yield Row(first, [cell.strip() for cell in cells])
        first = reader.line_num + 1


def _width(lines: list[str], delimiter: str) -> tuple[int, float, float]:
    """Among rows with a number: the usual cell count, its share, and the share that are numbers."""
    rows: list[list[str]] = []
    with contextlib.suppress(csv.Error):  # This is a part of the file; the rows so far will do.
        rows.extend(row.cells for row in _split([x for x in lines if x[:1] != "#"], delimiter))
    rows = [row for row in rows if re.search(r"(?i)\d|true|false|yes|no", "".join(row))]
    if not rows:
        return 0, 0.0, 0.0
    width, count = Counter(map(len, rows[len(rows) // 4 :])).most_common(1)[0]
    cells = [c for row in rows if len(row) == width for c in row[:50] if c]
    return (
        width,
        count / len(rows[len(rows) // 4 :]),
        sum(map(is_number, cells)) / max(len(cells), 1),
    )


def _delimiter(lines: list[str], path: FilePath, decimal: str | None) -> str:
    """Chosen by what splits the rows into numbers. General sniffers mistake decimal commas."""
    sample = [line for line in lines[: 4 * _SAMPLE] if line.strip()][:_SAMPLE]
    fits = {mark: _width(sample, mark) for mark in "\t;|, "}
    splitting = [mark for mark, (width, share, _) in fits.items() if width > 1 and share > 0.5]
    if splitting and splitting[0] in "\t;|":
        return " " if splitting[0] == "\t" and fits[" "][2] > fits["\t"][2] + 0.4 else splitting[0]
    body = [line.strip() for line in sample if re.match(r"\s*[-+]?\d", line)]
    if any("," in line for line in body) and all(re.fullmatch(r"[-+]?\d+(,\d+)?", x) for x in body):
        above = list(itertools.takewhile(lambda line: line.strip() != body[0], sample))[-1:]
        if above and "," in above[0] and decimal != ",":
            return ","
        if decimal == "," or any("," not in line or re.search(r",0\d", line) for line in body):
            return ";"
        if decimal is None and above:
            raise ValueError(
                f"{path} is ambiguous: {body[0]!r} may be two columns, or one number with a "
                "decimal comma. Give decimal=',' or delimiter=','."
            )
    # Thousands that are set apart by spaces would pass for several columns.
    spaced = any(" " in x for x in body) and all(
        re.fullmatch(r"-?\d{1,3}( \d{3})*([.,]\d+)?", x) for x in body
    )
    if spaced and (len(sample[0].split()) == 1 or fits[" "][1] < 1):
        return ";"
    return max(splitting, key=lambda mark: fits[mark][2] + 0.2 * (mark == ","), default=";")
