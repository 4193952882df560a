"""Sketches of animal faces on a 9 by 9 grid, and noisy samples of any templates."""

import itertools

import numpy as np
from numpy.typing import ArrayLike

from jaxelm.arguments import whole_number
from jaxelm.models._checks import numbers, refuse

GRID = 9
_ENDS = "0121 1012 0022 2002 1001 1021 0112 2112 0021 0012 2001 2012 0221 0210 2201 2210 0020 0002"
STROKES = np.array(list(_ENDS.replace(" ", "")), int).reshape(-1, 2, 2) / 2
"""The 18 lines that a cell can hold, as (x, y) ends among its corners and its sides' midpoints."""

# Polylines for the left half of a face, with y downwards. The right half is their mirror image.
_PARTS = {
    "top": ["2,3 3,2.5 4.5,2.5", "2,3 2.5,2 4.5,2", "2,3 4,2 4.5,1.5"],
    "sides": ["2,3 1,5 1.5,7 3,8.5 4.5,8.5", "2,3 2,6 3,8 4.5,9", "2,3 2.5,5 3,8 4,8.5 4.5,8.5"],
    "ears": [
        "2,3 0.5,2.5 0,1 1,0 2.5,0.5 3,2",
        "2,3 0.5,2 1,1 2,1 3,2",
        "2,3 1,3 0,2 0.5,0.5 2,1.5",
        "2,3 1,0 3,2",
        "2,3 0.5,3 0,6 1,6 2,4",
        "2.5,2 2.5,0 3.5,0 3.5,2",
        "2,3 0,3 1,4 2,4; 3,2 1,1 1,0",
        "2,3 0,2 1,4; 3,2 2,0; 2.5,1 1,1; 2.5,1 3,0",
        "2,3 1,2 0,3 0,7 2,6; 4,5 4,9",
    ],
    "eyes": ["3,4.5 4,4.5", "3,4.5 3.5,4 4,4.5 3.5,5 3,4.5", "3,4 4,5"],
    "nose": ["4,6.5 4.5,6.5", "4.5,6 4,6.5 4.5,7", "4,5 4,7"],
    "mouth": ["4.5,7 4.5,7.5 3,7.5", "3,7 4,8 4.5,8", "4,7.5 4.5,8"],
    "whiskers": ["3,6.5 0,6.5", "3,6 0,5; 3,7 0,8", "3,6.5 1,5.5; 3,6.5 1,7.5", ""],
}
_ANIMALS = {
    "bear": (0, 0, 1, 0, 2, 1, 3),
    "cat": (0, 0, 3, 2, 0, 0, 1),
    "cow": (1, 2, 6, 1, 1, 0, 3),
    "deer": (0, 1, 7, 2, 0, 2, 3),
    "dog": (1, 1, 4, 1, 2, 0, 3),
    "elephant": (1, 1, 8, 0, 2, 2, 3),
    "fox": (2, 2, 3, 2, 1, 2, 0),
    "monkey": (2, 0, 2, 1, 0, 1, 3),
    "mouse": (0, 1, 0, 0, 1, 2, 2),
    "rabbit": (1, 0, 5, 1, 0, 2, 0),
}


def animal_faces(*, slots: int = 1) -> dict[str, np.ndarray]:
    """Ten templates by name, each of shape (9, 9, slots, 18): which strokes each cell holds.

    With one slot a face has 1,458 bits. With three, as in the thesis, it has 4,374, and a cell's
    first, second and further strokes each go in their own slot.
    """
    return {name: _face(choices, slots) for name, choices in _ANIMALS.items()}


def mouse_faces(count: int, *, overlap: float, slots: int = 1, seed: int = 0) -> np.ndarray:
    """Different mouse faces, which have the share `overlap` of their parts in common.

    A face has seven parts, each in three styles. Up to three faces differ in all the other parts.
    """
    count, rng = whole_number(count, "count"), np.random.default_rng(seed)
    varied = len(_PARTS) - round(overlap * len(_PARTS)) if 0 <= overlap <= 1 else -1
    if varied < 0 or count > 3**varied:
        raise ValueError(
            f"There are not {count} different faces with overlap {overlap}. Keep it from 0 to 6/7."
        )
    digits = np.arange(count)[:, None] // 3 ** np.arange(varied) % 3
    choices = np.tile(rng.integers(3, size=len(_PARTS)), (count, 1))
    choices[:, rng.permutation(len(_PARTS))[:varied]] += np.cumsum(digits, axis=1)
    return np.array([_face(tuple(row % 3), slots) for row in choices])


def sample_bernoulli_mixture(
    templates: ArrayLike, samples: int, *, noise: float, seed: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Copies of templates, chosen with equal chances, with each bit flipped with chance `noise`.

    Returns the samples, and the number of the template that each came from.
    """
    clean, rng = numbers(templates, "templates"), np.random.default_rng(seed)
    refuse((clean != 0) & (clean != 1), clean, "templates", "must be binary", "Threshold them.")
    if not 0 <= noise <= 1:
        raise ValueError(f"noise must be a chance from 0 to 1, got {noise}.")
    labels = rng.integers(len(clean), size=whole_number(samples, "samples"))
    flips = rng.random((len(labels), *clean.shape[1:])) < noise
    return ((clean == 1)[labels] ^ flips).astype(int), labels


def _face(choices: tuple[int, ...], slots: int) -> np.ndarray:
    cells = np.zeros((GRID, GRID, len(STROKES)), bool)
    for styles, choice in zip(_PARTS.values(), choices, strict=True):
        for line in filter(None, styles[choice].split(";")):
            corners = np.array([pair.split(",") for pair in line.split()], float)
            for half in (corners, corners * [-1, 1] + [GRID, 0]):
                _trace(half, cells)
    slot = np.minimum(np.cumsum(cells, axis=-1), whole_number(slots, "slots")) - 1
    return (cells[:, :, None] & (slot[:, :, None] == np.arange(slots)[:, None])).astype(int)


def _trace(corners: np.ndarray, cells: np.ndarray) -> None:
    """In each cell that a segment crosses, set the stroke that is most like that stretch."""
    for start, stop in itertools.pairwise(corners):
        points = np.linspace(start, stop, 400)[1:-1]
        homes = np.minimum(points.astype(int), GRID - 1)
        for home in np.unique(homes, axis=0):
            stretch = points[(homes == home).all(axis=1)][[0, -1]] - home
            if np.linalg.norm(stretch[0] - stretch[1]) > 0.3:
                misfit = [
                    np.sum((STROKES - way) ** 2, axis=(1, 2)) for way in (stretch, stretch[::-1])
                ]
                cells[home[1], home[0], np.argmin(np.minimum(*misfit))] = True
