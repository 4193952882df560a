"""How chains differ between a continuous and a discrete space."""

import math
from typing import NamedTuple, Protocol

import numpy as np

from jaxelm.engine.database.minima import Minima
from jaxelm.engine.local import Local
from jaxelm.engine.local.interface import Gaussians
from jaxelm.engine.runtime.rows import take
from jaxelm.kernels.bins import LEVELS

_WALK = (4, 24)
"""Reach on the steps in a walk."""
_DEEPEST_START = 0.02
"""The least share of the way from a minimum up to its start at which a chain begins; zoomed."""
_LATTICE_ANCHOR_ENTRIES = 2**20


class Sites(NamedTuple):
    """Listed minima that chains can jump between."""

    ranks: np.ndarray
    gaussians: Gaussians


class Habits(Protocol):
    """The choices that depend on the kind of space."""

    bands: int
    """Cells of the census in each level."""
    burn_in: int
    """Steps per chain before errors are trusted. All chains drift alike from their starts, so
    early errors hide a bias."""
    smooth: bool
    """Whether there are orbits and kicks."""

    def first_width(self, scale: float, span: float) -> float:
        """Of a ladder of this span, for minima that spread about `scale`."""

    def first_trend(self, rise: np.ndarray) -> np.ndarray:
        """A guess at the log density of states, by the share of the way up the ladder."""

    def first_points(self, low: np.ndarray, high: np.ndarray, dice: np.ndarray) -> np.ndarray:
        """Places to begin, between the ends of some descents and their starts."""

    def walk_lengths(self, descent_length: float, hop_success: float) -> np.ndarray:
        """See `Gait`. A walk should cost a fair share of the descent that follows it."""

    def most_anchors(self, minima: Minima) -> int:
        """How many of the lowest minima can be jumped between."""

    def sites(self, minima: Minima, listed: np.ndarray) -> Sites:
        """Those of some listed minima that can."""


class SmoothHabits:
    """In a continuous space."""

    bands = 8
    burn_in = 100
    smooth = True

    def __init__(self, local: Local) -> None:
        self._dim = local.geometry.dim
        self._zoom = local.rule.zoom

    def first_width(self, scale: float, span: float) -> float:
        """In a smooth well, thermal energy grows with the dimension."""
        return min(scale * self._dim / 200, span / LEVELS)

    def first_trend(self, rise: np.ndarray) -> np.ndarray:
        """A harmonic well's."""
        return self._dim * np.log(rise) / 2

    def first_points(self, low: np.ndarray, high: np.ndarray, dice: np.ndarray) -> np.ndarray:
        """Spread over the heights."""
        return low + (_DEEPEST_START * self._zoom) ** dice[:, None] * (high - low)

    def walk_lengths(self, descent_length: float, hop_success: float) -> np.ndarray:
        """A jump tries until it has even odds of a hop."""
        walk = np.clip(descent_length / 4, *_WALK)
        return np.array([walk, walk, np.clip(0.5 / hop_success, 1, walk)], np.int32)

    def most_anchors(self, minima: Minima) -> int:
        """As many as have Gaussians."""
        return minima.most_gaussians if minima.local.gaussian_dim else 1

    def sites(self, minima: Minima, listed: np.ndarray) -> Sites:
        """Those with a Gaussian."""
        _, ranks, rows = np.intersect1d(listed, minima.fitted, True, return_indices=True)
        return Sites(ranks, take(minima.gaussians, rows))


class LatticeHabits:
    """In a discrete space."""

    bands = 64
    burn_in = 400
    smooth = False

    def __init__(self, local: Local) -> None:
        self._geometry = local.geometry

    def first_width(self, scale: float, span: float) -> float:
        """Wide, since there are gaps between the lowest energies."""
        return scale / 2

    def first_trend(self, rise: np.ndarray) -> np.ndarray:
        """A bell curve of states."""
        return -math.log(self._geometry.state_count()) * (1 - rise) ** 2

    def first_points(self, low: np.ndarray, high: np.ndarray, dice: np.ndarray) -> np.ndarray:
        """The ends."""
        return low

    def walk_lengths(self, descent_length: float, hop_success: float) -> np.ndarray:
        """A move costs much less than a step of a descent, which looks at every neighbour."""
        walk = np.clip(2 * descent_length, *_WALK)
        return np.array([walk, walk, 1], np.int32)

    def most_anchors(self, minima: Minima) -> int:
        """As many as fit in a megabyte or so."""
        return _LATTICE_ANCHOR_ENTRIES // self._geometry.dim + 1

    def sites(self, minima: Minima, listed: np.ndarray) -> Sites:
        """All, unless there is a symmetry: a jump would need to know how many images each has."""
        count = len(listed) if minima.local.program.hooks.symmetry is None else 0
        points = minima.nodes.x[listed[:count]]
        gaussians = Gaussians(points, np.zeros((count, 0)), np.zeros((count, 0, 0)))
        return Sites(np.arange(count), gaussians)


def habits_for(local: Local) -> Habits:
    """The kind that suits the space."""
    return LatticeHabits(local) if local.geometry.discrete else SmoothHabits(local)
