"""Atoms' positions as XYZ files: a count, a comment and a line for each atom, frame after frame."""

import itertools
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jaxelm.formats._text import FilePath, number, read_lines
from jaxelm.landscape import Landscape
from jaxelm.landscape.internal import replacing, view

_SETTING = re.compile(r"""(\w+)\s*=\s*(?:"([^"]*)"|'([^']*)'|\[(.*?\]*)\]|(\S+))""")
"""In the comment of extended XYZ."""


@dataclass(frozen=True, eq=False, repr=False)
class Structures:
    """What `read_xyz` found.

    Attributes:
        species: a name for each atom, as `models.cluster` takes them.
        points: [frame, atom, 3], which is a batch of such a problem's points.
        comments: each frame's second line.
        cells: [frame, vector, 3], from `Lattice`; or None if the file has none. The atoms are then
            no cluster in free space.
        periodic: for each of the three vectors, whether the cell repeats along it.
    """

    species: tuple[str, ...]
    points: np.ndarray
    comments: tuple[str, ...]
    cells: np.ndarray | None = None
    periodic: tuple[bool, ...] = (False, False, False)

    def __repr__(self) -> str:
        cell = " in a periodic cell" * any(self.periodic)
        return f"<Structures: {len(self.points):,} of {len(self.species):,} atoms{cell}>"


def read_xyz(path: FilePath) -> Structures:
    """Every frame of an XYZ file. All must have the same atoms; other columns are ignored.

    A frame that lists the species in another order is put into the first frame's.
    """
    lines = read_lines(path)
    names: list[str] = []
    frames, comments, cells, at = [], [], [], 0
    while at < len(lines):
        if not lines[at].strip():
            at += 1
            continue
        own, points = _frame(path, lines, at)
        names = names or own
        cells.append(_cell(path, lines, at + 1))
        if sorted(own) != sorted(names) or cells[-1][1] != cells[0][1]:
            raise ValueError(
                f"{path}, line {at + 1}: this frame has other atoms than the first, or is "
                "periodic along other axes. Give each kind of structure a file of its own."
            )
        frames.append(points[np.argsort(own, kind="stable")])
        comments.append(lines[at + 1].strip())
        at += 2 + len(own)
    if not frames:
        raise ValueError(f"{path} is empty. Give an XYZ file with at least one frame.")
    places = np.argsort(np.argsort(names, kind="stable"))
    vectors = np.array([cell for cell, _ in cells])
    return Structures(
        tuple(names),
        np.array(frames)[:, places],
        tuple(comments),
        vectors if vectors.any() else None,
        cells[0][1],
    )


def write_xyz(
    structures: Any,
    path: FilePath,
    *,
    species: Sequence[str] | str | None = None,
    cell: ArrayLike | None = None,
    energies: ArrayLike | None = None,
    overwrite: bool = False,
) -> None:
    """Write a frame for each structure, with `energy=...` as its comment where that is known.

    Args:
        structures: a landscape, for its minima; its `transitions`; a route from `connect`; or an
            array of shape (frames, atoms, 3) or (atoms, 3), such as a `path` or a `saddle`.
        path: the file.
        species: a name for each atom, or one for all. By default they are those that `from_ase` or
            `read_xyz` was given, or else X.
        cell: three vectors, as rows; likewise. It repeats along those that are not zero.
        energies: one for each frame of an array.
        overwrite: whether to replace a file that exists.
    """
    energies = getattr(structures, "energies", None) if energies is None else energies
    points = structures.minima if isinstance(structures, Landscape) else structures
    points = getattr(points, "points", points)
    if np.ndim(points) not in (2, 3) or np.shape(points)[-1] != 3:
        raise ValueError(f"An XYZ file needs points of shape (atoms, 3), not {np.shape(points)}.")
    points = np.reshape(points, (-1, *np.shape(points)[-2:])).astype(float)
    count, atoms, _ = points.shape
    if not (finite := np.isfinite(points).all(axis=(1, 2))).all():
        raise ValueError(
            f"Structure {np.argmin(finite)} has coordinates that are not known, as an upper bound "
            "has. Pass only the others, such as transitions.points[transitions.verified]."
        )
    known = _described(structures)
    species = known.get("species", "X") if species is None else species
    names = [species] * atoms if isinstance(species, str) else list(map(str, species))
    if len(names) != atoms or any(name.split() != [name] for name in names):
        raise ValueError(f"species needs a name without spaces for each of the {atoms:,} atoms.")
    if energies is not None and np.size(energies) != count:
        raise ValueError(f"energies needs one number for each of the {count:,} structures.")
    if Path(path).exists() and not overwrite:
        raise FileExistsError(f"{path} exists. Choose another name, or ask to overwrite it.")
    comments = [""] * count
    if energies is not None:
        comments = [f"energy={float(energy)!r}" for energy in np.ravel(energies)]
    if cell is not None and np.shape(cell) != (3, 3):
        raise ValueError(f"cell needs three vectors of three numbers, got shape {np.shape(cell)}.")
    known = known if cell is None else {"cell": cell, "periodic": np.any(cell, axis=1).tolist()}
    if known.get("cell") is not None:
        flags = " ".join("FT"[repeats] for repeats in known["periodic"])
        cells = np.broadcast_to(np.asarray(known["cell"], float), (count, 3, 3))
        for k, entries in enumerate(cells.reshape(count, 9).tolist()):
            comments[k] = f'Lattice="{" ".join(map(repr, entries))}" pbc="{flags}" {comments[k]}'
    with replacing(path) as file:
        for comment, frame in zip(comments, points.tolist(), strict=True):
            rows = (f"{n} {x!r} {y!r} {z!r}\n" for n, (x, y, z) in zip(names, frame, strict=True))
            file.write(f"{atoms}\n{comment}\n{''.join(rows)}".encode())


def _described(structures: Any) -> dict[str, Any]:
    """What they know of their `species`, their `cell` and its `periodic` axes."""
    if isinstance(structures, Structures):
        return {"cell": structures.cells} | vars(structures)
    if isinstance(structures, Landscape):
        return view(structures).record.layout.get("atoms", {})
    return getattr(structures, "atoms", None) or {}


def _frame(path: FilePath, lines: list[str], at: int) -> tuple[list[str], np.ndarray]:
    """The names and positions in the frame whose count is at this index."""
    words = lines[at].split()
    count = number(words[0])
    if len(words) > 1 or not count >= 1 or count % 1:
        raise ValueError(
            f"{path}, line {at + 1}: expected a number of atoms, got {lines[at].strip()!r:.60}. "
            "Each frame is that number, one line of comment, and then so many atoms."
        )
    rows = [line.split() for line in lines[at + 2 : at + 2 + int(count)]]
    if len(rows) < count or not rows[-1]:
        raise ValueError(
            f"{path}, line {at + 1}: this frame ends before its {int(count):,} atoms do. The file "
            "is cut short, or lacks the line of comment after the count."
        )
    name, first, declared = _columns(path, lines, at + 1)
    points = np.full((len(rows), 3), np.nan)
    for k, row in enumerate(rows):
        if len(row) >= max(first + 3, name + 1):
            points[k] = list(map(number, row[first : first + 3]))
        if not np.isfinite(points[k]).all():
            raise ValueError(
                f"{path}, line {at + 3 + k}: expected a name and three numbers between spaces, got "
                f"{' '.join(row)!r:.60}. Correct the line, or the count of atoms above it."
            )
        numbers = len(list(itertools.takewhile(math.isfinite, map(number, row[1:]))))
        if numbers % 3 and not declared:  # Whole vectors, such as forces, follow the position.
            raise ValueError(
                f"{path}, line {at + 3 + k}: {numbers} numbers follow the name, and nothing says "
                "which three are the position. Delete the others, or name the columns in the "
                "comment, as in Properties=species:S:1:charge:R:1:pos:R:3."
            )
    return [row[name] for row in rows], points


def _settings(comment: str) -> dict[str, str]:
    return {key.lower(): "".join(value) for key, *value in _SETTING.findall(comment)}


def _columns(path: FilePath, lines: list[str], at: int) -> tuple[int, int, bool]:
    """By the comment at this index: where the species and the position are, and whether it says."""
    if (text := _settings(lines[at]).get("properties")) is None:
        return 0, 1, False
    fields = re.findall(r"(\w+):[a-z]:(\d{1,6})", text.lower())
    ends = itertools.accumulate(int(width) for _, width in fields)
    starts = {(name, int(n)): end - int(n) for (name, n), end in zip(fields, ends, strict=True)}
    species = starts.get(("species", 1), starts.get(("z", 1)))
    if species is None or ("pos", 3) not in starts:
        raise ValueError(
            f"{path}, line {at + 1}: Properties lacks species:S:1 or pos:R:3. Name those columns, "
            "or save it as plain XYZ."
        )
    return species, starts["pos", 3], True


def _cell(path: FilePath, lines: list[str], at: int) -> tuple[np.ndarray, tuple[bool, ...]]:
    """By the comment at this index: its vectors, or zeros; and along which it repeats."""
    settings = _settings(lines[at])
    if "lattice" not in settings:
        return np.zeros((3, 3)), (False,) * 3
    entries, flags = (
        re.findall(r"[^\s,\[\]]+", settings.get(key, "T")) for key in ("lattice", "pbc")
    )
    vectors = np.array(list(map(number, entries)))
    if len(vectors) != 9 or not np.isfinite(vectors).all() or len(flags) not in (1, 3):
        raise ValueError(
            f"{path}, line {at + 1}: Lattice needs nine numbers, and pbc three of T and F, each "
            "between quotation marks. Correct the line."
        )
    return vectors.reshape(3, 3), tuple(flag[0] in "Tt1" for flag in (3 * flags)[:3])
