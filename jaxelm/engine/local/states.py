"""Discrete states on the host: their neighbours, and lines between them."""

import itertools

import numpy as np

from jaxelm.engine.runtime.program import Program
from jaxelm.engine.runtime.rows import chunks
from jaxelm.kernels import batches
from jaxelm.spaces.geometry import Geometry

_ENTRIES = 2**24
"""Coordinates of the lines that are held at once."""


def changes(program: Program, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each state's energy, and the change that each move makes to it."""
    return program.map(batches.changes, x, work=1)


def moved(geometry: Geometry, x: np.ndarray, move: np.ndarray) -> np.ndarray:
    """Each state after its move, which must be allowed."""
    lattice = geometry.lattice
    places = (np.arange(len(x))[:, None], lattice.sites[move])
    x = x.copy()
    x[places] = lattice.written(x[places], move)
    return x


def filled(geometry: Geometry, waypoints: np.ndarray) -> np.ndarray:
    """A path of single moves through some states, changing coordinates in their order."""
    legs = [geometry.line(a, b)[1:] for a, b in itertools.pairwise(waypoints)]
    return np.concatenate([waypoints[:1], *legs])


def line_tops(program: Program, a: np.ndarray, b: np.ndarray, few: int = 0) -> np.ndarray:
    """The highest energy on the path that `filled` takes from each `a` to its `b`.

    With `few`, only about that many of its states are looked at.
    """
    tops = np.empty(len(a))
    for rows in chunks(len(a), _ENTRIES // a.shape[1] ** 2):
        lines = list(map(program.geometry.line, a[rows], b[rows]))
        lines = [line[:: len(line) // few + 1] for line in lines] if few else lines
        first = np.cumsum([0] + [len(line) for line in lines[:-1]])
        tops[rows] = np.maximum.reduceat(program.evaluate(np.concatenate(lines)), first)
    return tops
