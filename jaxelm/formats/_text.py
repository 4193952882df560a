"""Files as bytes and as text, within a limit."""

import bz2
import gzip
import lzma
import os
import zlib
from pathlib import Path
from typing import Any

MOST_BYTES = 2**28
PACKED: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_SAVE_AS_TEXT = "Save it as plain text in UTF-8 or, for a table, give its encoding."

FilePath = str | os.PathLike[str]


def read_bytes(path: FilePath) -> bytes:
    """A file's contents, unpacked if its suffix says so, unless they are too large."""
    file = Path(path)
    if file.is_dir():
        raise IsADirectoryError(f"{path} is a folder. Give a file in it.")
    if not file.exists():
        raise FileNotFoundError(f"There is no file {path}. Check its name and folder.")
    size, raw = file.stat().st_size, b""
    with PACKED.get(file.suffix.lower(), open)(file, "rb") as stream:
        try:
            raw = stream.read(MOST_BYTES + 1) if size <= MOST_BYTES else raw
        except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
            raise ValueError(
                f"{path} is cut short, or is not what its suffix says ({error}). Copy it again, "
                "or rename it."
            ) from None
    if max(size, len(raw)) > MOST_BYTES:
        raise ValueError(
            f"{path} is larger than the limit of {MOST_BYTES >> 20} MB. Give a part of it."
        )
    return raw


def decode(raw: bytes, path: FilePath, encoding: str | None = None) -> tuple[str, str]:
    """The text, with newlines of one kind, and the encoding that it was read in."""
    import ftfy

    try:
        text, encoding = (raw.decode(encoding), encoding) if encoding else ftfy.guess_bytes(raw)
    except (LookupError, UnicodeError) as error:
        raise ValueError(f"{path} cannot be decoded ({error}). {_SAVE_AS_TEXT}") from None
    if "\0" in text:
        raise ValueError(f"{path} is not a text file, or is UTF-16 with no mark. {_SAVE_AS_TEXT}")
    text = text.lstrip("\ufeff").rstrip("\x1a").replace("\r\n", "\n").replace("\r", "\n")
    return text, encoding.removeprefix("sloppy-")


def read_lines(path: FilePath) -> list[str]:
    """The lines of a text file. Line number `n` is at index `n - 1`."""
    return decode(read_bytes(path), path)[0].split("\n")


def number(word: str) -> float:
    """As C or Fortran writes one, or else NaN."""
    try:
        return float(word.lower().replace("d", "e").replace("_", " "))
    except ValueError:
        return float("nan")
