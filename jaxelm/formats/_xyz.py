"""Atoms' positions as XYZ files: a count, a comment and a line for each atom, frame after frame."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jaxelm.formats._text import FilePath, number, read_lines
from jaxelm.landscape import Landscape
from jaxelm.landscape.internal import replacing

_PROPERTIES = re.compile(r'\bProperties\s*=\s*"?([^\s"]+)', re.IGNORECASE)
_PLAIN = "species:s:1:pos:r:3"
"""How extended XYZ declares the columns of the plain format."""


@dataclass(frozen=True, eq=False, repr=False)
class Structures:
    """What `read_xyz` found.

    Attributes:
        species: a name for each atom, as `models.cluster` takes them.
        points: [frame, atom, 3], which is a batch of such a problem's points.
        comments: each frame's second line.
    """

    species: tuple[str, ...]
    points: np.ndarray
    comments: tuple[str, ...]

    def __repr__(self) -> str:
        return f"<Structures: {len(self.points):,} of {len(self.species):,} atoms>"


def read_xyz(path: FilePath) -> Structures:
    """Every frame of an XYZ file. All must have the same atoms; further columns are ignored.

    A frame that lists the species in another order is put into the first frame's.
    """
    lines = read_lines(path)
    names: list[str] = []
    frames, comments, at = [], [], 0
    while at < len(lines):
        if not lines[at].strip():
            at += 1
            continue
        own, points = _frame(path, lines, at)
        names = names or own
        if sorted(own) != sorted(names):
            raise ValueError(
                f"{path}, line {at + 1}: this frame has other atoms than the first. Give each "
                "kind of cluster a file of its own."
            )
        frames.append(points[np.argsort(own, kind="stable")])
        comments.append(lines[at + 1].strip())
        at += 2 + len(own)
    if not frames:
        raise ValueError(f"{path} is empty. Give an XYZ file with at least one frame.")
    places = np.argsort(np.argsort(names, kind="stable"))
    return Structures(tuple(names), np.array(frames)[:, places], tuple(comments))


def write_xyz(
    structures: Any,
    path: FilePath,
    *,
    species: Sequence[str] | str = "X",
    energies: ArrayLike | None = None,
    overwrite: bool = False,
) -> None:
    """Write a frame for each structure, with `energy=...` as its comment where that is known.

    Args:
        structures: a landscape, for its minima; its `transitions`; a route from `connect`; or an
            array of shape (frames, atoms, 3) or (atoms, 3), such as a `path` or a `saddle`.
        path: the file.
        species: a name for each atom, or one for all. A map does not know them.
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
    if not (known := np.isfinite(points).all(axis=(1, 2))).all():
        raise ValueError(
            f"Structure {np.argmin(known)} has coordinates that are not known, as an upper bound "
            "has. Pass only the others, such as transitions.points[transitions.verified]."
        )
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
    with replacing(path) as file:
        for comment, frame in zip(comments, points.tolist(), strict=True):
            rows = (f"{n} {x!r} {y!r} {z!r}\n" for n, (x, y, z) in zip(names, frame, strict=True))
            file.write(f"{atoms}\n{comment}\n{''.join(rows)}".encode())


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
    declared = _PROPERTIES.search(lines[at + 1])
    if declared and not declared[1].lower().startswith(_PLAIN):
        raise ValueError(
            f"{path}, line {at + 2}: the columns do not begin with the species and the position. "
            "Save it as plain XYZ."
        )
    points = np.full((len(rows), 3), np.nan)
    for k, row in enumerate(rows):
        points[k] = list(map(number, row[1:4])) if len(row) >= 4 else np.nan
        if not np.isfinite(points[k]).all():
            raise ValueError(
                f"{path}, line {at + 3 + k}: expected a name and three numbers between spaces, got "
                f"{' '.join(row)!r:.60}. Correct the line, or the count of atoms above it."
            )
    return [row[0] for row in rows], points
