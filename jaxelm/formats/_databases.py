"""Other programs' databases of minima and transition states."""

import contextlib
import itertools
import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from jaxelm.formats._text import FilePath, number, read_lines
from jaxelm.landscape import Landscape
from jaxelm.landscape.internal import Record, from_graph, moments_of_inertia, replacing, view

MOST_LINES = 5_000_000
_NAME = re.compile(r"((?:[^.].*[._-])?)(?:min\.data|ts\.data|min\.coords)(.*)")
_SAMPLE = 100
_INTEGER = re.compile(r"[-+]?\d+")
_PARTS = {"id": (), "log_product": (), "moments": (3,), "order": ()}


def read_pathsample(folder: FilePath) -> Landscape:
    """The map of a PATHSAMPLE database: `min.data` and `ts.data` in one folder.

    Every line is kept, connected or not. Points are `{"id", "log_product", "order", "moments"}`,
    where `id` is the line in its file. Masses are harmonic, and volumes unknown. Without a
    `ts.data`, the minima are unconnected. The files' names may share a prefix or a suffix; of
    several databases in a folder, give one by its minima, such as `runs/collagen.min.data`.
    """
    minima, states, _ = _files(folder)
    if is_topsearch(folder):
        raise ValueError(f"{minima} has TopSearch's layout, `index energy`. Use read_topsearch.")
    (low, low_lines), (high, lines) = _numbers(minima, 1, 6), _numbers(states, 5, 8, True)
    ends = _ids(high[:, 3:5], np.arange(1, len(low) + 1), states, lines)
    points, saddles = (
        np.column_stack([np.arange(1, len(t) + 1), t[:, 1], t[:, -3:], t[:, 2]])
        for t in (low, high)
    )
    parts = [
        {"shape": list(s), "dtype": "float64" if s or n == "log_product" else "int64"}
        for n, s in _PARTS.items()
    ]
    layout = {"container": "dict", "names": list(_PARTS), "parts": parts}
    for path, table, numbers in ((minima, low, low_lines), (states, high, lines)):
        if (wrong := (table[:, 2] < 1) | (table[:, 2] % 1 != 0)).any():
            raise ValueError(
                f"{path}, line {numbers[wrong][0]}: the third number is the order of a point "
                f"group, and cannot be {table[wrong, 2][0]:g}. Write 1 if it is not known."
            )
    known = {"tops": saddles, "wells": low[:, 1:3], "saddles": high[:, 1:3]}
    return _map(minima, low[:, 0], points, layout, ends, high[:, 0], **known)


def read_topsearch(folder: FilePath) -> Landscape:
    """The map of a network that TopSearch wrote. Points are `{"id"}`, with `"coordinates"` if
    there is a `min.coords`.

    The files' names may share a prefix or a suffix. Of several networks in a folder, give one
    by its `min.data`, such as `runs/min.data.final`.
    """
    minima, states, places = _files(folder)
    if not is_topsearch(folder):
        raise ValueError(f"{minima} does not have lines of `index energy`. Try read_pathsample.")
    (low, _), (high, lines) = _numbers(minima, 2, 2), _numbers(states, 3, 3, True)
    points, parts = low[:, :1], {"id": {"shape": [], "dtype": "int64"}}
    if places.exists():
        x = _numbers(places, 1, None)[0]
        if len(x) != len(low):
            raise ValueError(f"{places} has {len(x)} rows for {len(low)} minima. Write it again.")
        parts["coordinates"] = {"shape": [x.shape[1]], "dtype": "float64"}
        points = np.hstack([points, x])
    layout = {"container": "dict", "names": list(parts), "parts": list(parts.values())}
    ends = _ids(high[:, :2], low[:, 0], states, lines)
    return _map(minima, low[:, 1], points, layout, ends, high[:, 2])


def is_topsearch(folder: FilePath) -> bool:
    """Whether a database's minima begin with an index. Some have a column after the energy, and
    then only the narrow lines of `ts.data`, or else the counting, tell them from PATHSAMPLE's."""
    minima, states, _ = _files(folder)
    low = [text.split() for _, text in _rows(minima)[:_SAMPLE]]
    if not low or len(low[0]) < 2 or number(low[0][0]) % 1 != 0 or number(low[0][0]) < 0:
        return False
    if len(low[0]) > 2 and (high := _rows(states, optional=True)):
        return len(high[0][1].split()) < 5
    counted = all(words[0] == str(k) for k, words in enumerate(low))
    return len(low[0]) == 2 or (counted and len(low[0]) < 6)


def read_barriers(path: FilePath) -> Landscape:
    """The map of the output of ViennaRNA's `barriers`. Points are `{"id", "state"}`.

    The columns that `--poset`, `--saddle` and `--bsize` add are left out.
    """
    rows = [(k, line.split()) for k, line in enumerate(read_lines(path), 1) if line.strip()]
    if rows and (len(rows[0][1]) < 5 or not _INTEGER.fullmatch(rows[0][1][0])):
        del rows[0]  # The sequence, or the graph's name.
    table = np.array([_barriers_line(words) for _, words in rows]).reshape(-1, 4)
    (ids, energies, fathers, heights), lines = table.T, np.array([line for line, _ in rows], int)
    if (wrong := ~(np.abs(table) < 1e15).all(axis=1) | (heights < 0)).any():
        raise ValueError(
            f"{path}, line {lines[wrong][0]}: expected `index state energy father height`, with no "
            "negative height. Give the output of `barriers` unchanged."
        )
    # A ligand's mark, or a general graph's labels, make states differ in length.
    names = np.array([words[1] for _, words in rows], str)
    states = names.view(np.uint32).reshape(len(names), names.itemsize // 4)
    joined = fathers != 0
    ends = _ids(np.column_stack([ids, fathers])[joined], ids, path, lines[joined])
    parts = [{"shape": [], "dtype": "int64"}, {"shape": states.shape[1:], "dtype": "text"}]
    layout = {"container": "dict", "names": ["id", "state"], "parts": parts}
    points = np.column_stack([ids, states])
    return _map(path, energies, points, layout, ends, (energies + heights)[joined])


def _barriers_line(words: list[str]) -> list[float]:
    """The index, energy, father and height. `--poset` puts whole numbers before the father, and a
    height is always written with a point."""
    whole = len(list(itertools.takewhile(_INTEGER.fullmatch, words[3:])))
    height = 3 + whole if whole and len(words) > 3 + whole else 4
    places = (0, 2, height - 1, height)
    return [number(words[k]) if len(words) > height else np.nan for k in places]


def read_set(path: FilePath, landscape: Landscape) -> np.ndarray:
    """The numbers of the minima in a file like `min.A`: a count, then lines of `min.data`."""
    words = [(k, word) for k, text in enumerate(read_lines(path), 1) for word in text.split()]
    lines, ids = np.array([(line, number(word)) for line, word in words]).reshape(-1, 2).T
    if len(ids) < 2 or ids[0] != len(ids) - 1:
        raise ValueError(
            f"{path} must hold a count of minima, and then their lines in min.data. It has "
            f"{len(ids):,} entries in all. Correct the count."
        )
    return _ids(ids[1:, None], landscape.minima["id"], path, lines[1:].astype(int))[:, 0]


def write_pathsample(landscape: Landscape, folder: FilePath, *, overwrite: bool = False) -> None:
    """Write `min.data` and `ts.data`, with the listed minima and their transition states.

    A database that was read keeps its order of lines; other minima ascend. A barrier whose path
    leads through minima that are not listed gets a line of its own. Unknown columns are 1.
    If the points are arrays of shape (atoms, 3), `points.min` and `points.ts` get their
    coordinates, as raw doubles in the order of the lines.
    """
    files = [Path(folder, name) for name in ("min.data", "ts.data", "points.min", "points.ts")]
    inside = view(landscape)
    files = files if _of_atoms(inside.record.layout) else files[:2]
    if not overwrite and (there := [file for file in files if file.exists()]):
        raise FileExistsError(f"{there[0]} exists. Choose another folder, or ask to overwrite it.")
    passes, layout = inside.exported(), inside.record.layout
    minima = _harmonic_columns(inside.record, inside.points, *inside.wells[1:])
    states = _harmonic_columns(inside.record, passes.points, passes.log_product, passes.order)
    if bounds := int(np.sum(~passes.verified)):
        warnings.warn(
            f"{bounds:,} of the transition states written are only upper bounds.", stacklevel=2
        )
    lacking = np.isnan(np.append(minima[:, 0], states[:, 0]))
    if lacking.any() and not lacking.all():
        warnings.warn(
            f"{lacking.sum():,} lines have 1 for a log product that is not known, so rates that "
            "involve them would be wrong.",
            stacklevel=2,
        )
    imported = not inside.record.descent and "id" in layout.get("names", ())
    order = np.argsort(landscape.minima["id"]) if imported else np.arange(len(landscape))
    ends = np.argsort(order)[passes.ends] + 1
    Path(folder).mkdir(parents=True, exist_ok=True)
    contents = [
        _lines(landscape.energies[order], minima[order], np.zeros((len(order), 0))),
        _lines(passes.energies, states, ends),
    ]
    if _of_atoms(layout):
        contents += [x.astype("<f8").tobytes() for x in (inside.points[order], passes.points)]
    with contextlib.ExitStack() as stack:
        for file, content in zip(files, contents, strict=False):
            stack.enter_context(replacing(file)).write(content)


def _of_atoms(layout: dict[str, Any]) -> bool:
    return layout.get("shape", [])[1:] == [3] and layout["dtype"] == "float64"


def _harmonic_columns(
    record: Record, points: np.ndarray, log_product: np.ndarray, order: np.ndarray
) -> np.ndarray:
    """The log product, the order and three moments of inertia, or NaN."""
    layout = record.layout
    if layout.get("names") == list(_PARTS):
        return points[:, [1, 5, 2, 3, 4]]
    moments = np.full((len(points), 3), np.nan)
    if _of_atoms(layout):
        masses = np.array(record.masses or [1] * layout["shape"][0])
        moments = moments_of_inertia(masses, points, record.pinned)
    return np.column_stack([log_product, np.maximum(order, 1), moments])


def _lines(energies: np.ndarray, columns: np.ndarray, ends: np.ndarray) -> bytes:
    def line(energy: float, values: list[float], ends: list[int]) -> str:
        product, order, *moments = values
        ids = "".join(f" {end:9d}" for end in ends)
        rest = "".join(f" {moment!r:>19}" for moment in moments)
        return f"{energy!r:>24} {product!r:>24} {int(order):5d}{ids}{rest}\n"

    values = np.nan_to_num(columns, nan=1.0)
    return "".join(map(line, energies.tolist(), values.tolist(), ends.tolist())).encode()


def names_database(path: Path) -> bool:
    """Whether it is called as one of a database's files are."""
    return bool(_NAME.fullmatch(path.name))


def beside(path: FilePath, stem: str) -> Path:
    """One of a database's files, from its folder or from another. They share what stands before and
    after their stems."""
    path = Path(path)
    if path.is_dir() or not names_database(path):
        names = sorted(file.name for file in path.glob("*min.data*") if names_database(file))
        if len(names) > 1 and "min.data" not in names:
            raise ValueError(
                f"{path} holds several databases: {', '.join(names)}. Give the one that you mean, "
                f"as {path / names[0]}."
            )
        path = path / (names[0] if len(names) == 1 else "min.data")
    return path.with_name(_NAME.sub(rf"\g<1>{stem}\g<2>", path.name))


def _files(path: FilePath) -> list[Path]:
    return [beside(path, stem) for stem in ("min.data", "ts.data", "min.coords")]


def _rows(path: Path, optional: bool = False) -> list[tuple[int, str]]:
    """The lines that are no comments, with their numbers."""
    lines = [] if optional and not path.exists() else read_lines(path)
    return [(k, text) for k, text in enumerate(lines, 1) if text.strip()[:1] not in "#"]


def _numbers(
    path: Path, least: int, width: int | None, optional: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """A file's rows, filled up with ones, and their lines' numbers."""
    rows = _rows(path, optional)
    if len(rows) > MOST_LINES:
        raise ValueError(f"{path} has {len(rows):,} lines, and the limit is {MOST_LINES:,}.")
    usual = len(rows[0][1].split()) if rows else least
    table = np.ones((len(rows), width or usual))
    for row, (line, text) in zip(table, rows, strict=True):
        values = [number(word) for word in text.split()[: len(row)]]
        if len(values) < max(least, min(usual, len(row))) or not abs(sum(values)) < 1e15:
            raise ValueError(
                f"{path}, line {line}: expected {max(least, usual)} finite numbers between spaces, "
                f"got {text.strip()!r:.70}. Correct the line; removing it would renumber the rest."
            )
        row[: len(values)] = values
    return table, np.array([line for line, _ in rows], int)


def _ids(ends: np.ndarray, ids: np.ndarray, path: FilePath, lines: np.ndarray) -> np.ndarray:
    """The rows of the minima that some ids name."""
    if len(np.unique(ids)) < len(ids) or np.any((ids % 1 != 0) | (np.abs(ids) > 1e15)):
        raise ValueError(f"The minima for {path} need indices that are whole, and all different.")
    if not (known := np.isin(ends, ids)).all():
        row, column = np.argwhere(~known)[0]
        raise ValueError(
            f"{path}, line {lines[row]}: there is no minimum {ends[row, column]:g} among the "
            f"{len(ids):,}. The files may be cut short, or be from different runs."
        )
    order = np.argsort(ids)
    return order[np.searchsorted(ids[order], ends)]


def _map(path: FilePath, energies: np.ndarray, *rest: Any, **known: Any) -> Landscape:
    if not len(energies):
        raise ValueError(f"{path} holds no minima.")
    return from_graph(energies, *rest, **known)
