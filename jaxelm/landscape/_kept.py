"""What a map keeps of its weighing, so that draws need no second one."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxelm.landscape._census import POOL

_MOST, _MOST_ENTRIES = 2**14, 2**19
"""Points, and their coordinates."""


class Points(NamedTuple):
    """Weighted samples. Under a finite symmetry each is the image nearest to its minimum."""

    x: np.ndarray
    node: np.ndarray
    energy: np.ndarray
    log_volume: np.ndarray
    """Up to one constant."""

    @classmethod
    def thinned(cls, parts: "Sequence[Points | None]", temperature: float) -> "Points":
        """As many of them as are kept, chosen by their weights at a temperature."""
        every = cls(*map(np.concatenate, zip(*filter(None, parts), strict=True)))
        most = min(_MOST, _MOST_ENTRIES // every.x.shape[1] + 1)
        chances = np.minimum(most * every.weights(temperature), 1)
        rows = np.flatnonzero(np.diff(np.floor(0.5 + np.cumsum(chances)), prepend=0) > 0)
        kept = cls(*(column[rows] for column in every))
        return kept._replace(log_volume=kept.log_volume - np.log(chances[rows]))

    def weights(self, temperature: float) -> np.ndarray:
        """They sum to 1."""
        with np.errstate(all="ignore"):
            logs = np.nan_to_num(self.log_volume - self.energy / temperature, nan=-np.inf)
            weights = np.exp(logs - logs.max(initial=-np.inf))
            return np.nan_to_num(weights / weights.sum())

    def relabel(self, labels: np.ndarray) -> "Points":
        """With node `i` renamed `labels[i]`."""
        return self._replace(node=np.append(labels, POOL)[self.node].astype(np.int32))


class Laws(NamedTuple):
    """The mixture that importance sampling drew from, with a row for each Student's law."""

    centres: np.ndarray
    axes: np.ndarray
    temperature: np.ndarray
    log_mass: np.ndarray
    """These two lack the last law, which is as wide as the space."""
    home: np.ndarray
    """Under a symmetry, the laws cover the images that are nearest to this point."""
    corners: np.ndarray
    """Of the region, which defines their coordinates."""
