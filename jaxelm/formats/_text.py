"""Files as bytes and as text, within a limit."""

import os
from pathlib import Path

MOST_BYTES = 2**28

FilePath = str | os.PathLike[str]


def read_bytes(path: FilePath) -> bytes:
    """A file's contents, unless it is too large."""
    file = Path(path)
    if file.is_dir():
        raise IsADirectoryError(f"{path} is a folder. Give a file in it.")
    if not file.exists():
        raise FileNotFoundError(f"There is no file {path}. Check its name and folder.")
    with file.open("rb") as stream:
        if file.stat().st_size > MOST_BYTES or len(raw := stream.read(MOST_BYTES + 1)) > MOST_BYTES:
            raise ValueError(
                f"{path} is larger than the limit of {MOST_BYTES >> 20} MB. Give a part of it."
            )
    return raw


def decode(raw: bytes, path: FilePath) -> str:
    """UTF-8, UTF-16 or Windows text, with newlines of one kind."""
    import charset_normalizer

    marked = raw[:2] in (b"\xff\xfe", b"\xfe\xff")
    encodings = ["utf_16", "utf_32"] if marked else ["utf_8", "cp1252", "utf_16_le", "mac_roman"]
    found = charset_normalizer.from_bytes(raw, cp_isolation=encodings, threshold=1.0)
    ranked = sorted(found, key=lambda one: min(map(encodings.index, one.could_be_from_charset)))
    text = next((text for text in map(str, ranked) if "\0" not in text), None) if raw else ""
    if text is None:
        raise ValueError(f"{path} is not a text file. Save it as plain text, in UTF-8.")
    return text.lstrip("\ufeff").rstrip("\x1a").replace("\r\n", "\n").replace("\r", "\n")


def read_lines(path: FilePath) -> list[str]:
    """The lines of a text file. Line number `n` is at index `n - 1`."""
    return decode(read_bytes(path), path).split("\n")


def number(word: str) -> float:
    """As C or Fortran writes one, or else NaN."""
    try:
        return float(word.lower().replace("d", "e").replace("_", " "))
    except ValueError:
        return float("nan")
