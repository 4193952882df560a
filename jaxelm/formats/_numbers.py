"""Numbers as people and spreadsheets write them."""

import functools
import itertools
import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

_MISSING = re.compile(
    r"(?i)|#?n[/.]?a\.?|-?nan|null|none|nil|missing|<na>|[-\u2013\u2014]{1,2}|[?.]|\\N"
    r"|#(nv|div/0!|value!|num!|ref!|null!)"
)
TRUTH = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}

_PLAIN = re.compile(
    r"-?(?![1-9]\d{0,2}\.\d{3}(?!\d))\d{1,30}(\.\d{1,40})?([eE][-+]?\d\d?)?", re.ASCII
)
"""Most cells: as Python writes them, unless their point could set off thousands."""
_UNITS = re.compile(r"^[$€£¥]\s*|\s*[$€£¥%]$")
_WIDE = {0xFF01 + k: 0x21 + k for k in range(94)}
_GAP = " '\u2019\xa0\u202f"
_FORMS = {
    mark: re.compile(
        rf"(\d+|[1-9]\d{{0,2}}(?:[{other}{_GAP}]\d{{2,3}})*[{other}{_GAP}]\d{{3}})?"
        rf"(?:[{mark}](\d*))?(?:[eEdD]([-+]?\d{{1,4}}))?",
        re.ASCII,
    )
    for mark, other in ((".", ","), (",", "."))
}


def text_of(cell: Any) -> str:
    """A cell as a name."""
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def is_missing(cell: Any) -> bool:
    """Whether a cell is empty, or says that it has no value."""
    return bool(_MISSING.fullmatch(cell)) if isinstance(cell, str) else math.isnan(cell)


def is_number(cell: Any) -> bool:
    """Whether a cell is a number with either decimal mark."""
    return readings(cell) != (None, None)


def is_value(cell: Any) -> bool:
    """Whether a cell is a number, or true or false."""
    return is_number(cell) or str(cell).lower() in TRUTH


def is_percent(cell: Any) -> bool:
    """Whether a cell has a percent sign."""
    return isinstance(cell, str) and ("%" in cell or "\uff05" in cell)


def readings(cell: Any) -> tuple[float | None, float | None]:
    """A cell's value if the decimal mark is a point, and if it is a comma. 12% is 0.12."""
    if not isinstance(cell, str):
        return (None, None) if math.isnan(cell) else (cell, cell)
    if plain := _PLAIN.fullmatch(cell):
        return float(cell), None if plain[1] else float(cell)
    return _readings(cell) if len(cell) < 80 else (None, None)


def column_readings(cells: Sequence[Any]) -> np.ndarray:
    """Each cell's `readings`, with NaN for None. Plain ones are converted together."""
    plain = np.array([type(cell) is str and bool(_PLAIN.fullmatch(cell)) for cell in cells], bool)
    both, texts = np.empty((len(cells), 2)), list(itertools.compress(cells, plain.tolist()))
    both[plain] = np.array(texts, float)[:, None]
    both[plain, 1] *= np.where(["." in text for text in texts], np.nan, 1)
    others = itertools.compress(cells, (~plain).tolist())
    both[~plain] = np.reshape(np.array([*map(readings, others)], float), (-1, 2))
    return both


@functools.lru_cache(2**16)
def _readings(text: str) -> tuple[float | None, float | None]:
    text = text if text.isascii() else text.translate(_WIDE)
    text, sign = text.replace("\u2212", "-").replace("\u2013", "-").removeprefix("'"), 1
    if text.startswith('="') and text.endswith('"'):
        text = text[2:-1]
    if text.startswith("(") and text.endswith(")"):
        text = f"-{text[1:-1]}"
    power = -2 * ("%" in text)
    text = _UNITS.sub("", text)
    if text.startswith(("-", "+")):
        text, sign = _UNITS.sub("", text[1:].lstrip()), -1 if text[0] == "-" else 1
    elif text.endswith("-"):
        text, sign = text[:-1], -1
    if text.lower() in ("inf", "infinity"):
        return sign * math.inf, sign * math.inf

    def value(mark: str) -> float | None:
        match = _FORMS[mark].fullmatch(text)
        if not match or not (match[1] or match[2]):
            return None
        whole = re.sub(r"\D", "", match[1] or "0")
        return sign * float(f"{whole}.{match[2] or 0}e{int(match[3] or 0) + power}")

    return value("."), value(",")
