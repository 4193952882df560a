"""The table of minima."""

from typing import NamedTuple

import numpy as np

from jaxelm.engine.database.identity import Marks, in_windows
from jaxelm.kernels.descent import Rule


class Nodes(NamedTuple):
    """Verified minima, in order of discovery."""

    x: np.ndarray
    energy: np.ndarray
    features: np.ndarray
    shape: np.ndarray
    radius: np.ndarray
    found_at: np.ndarray
    """The chains' steps when it was found."""
    root: np.ndarray
    """The node that stands for this one: itself, unless no barrier parts it from another. This is
    the engine's one union-find, kept flat."""
    sighted: np.ndarray
    """As bits, the groups of searches that came upon it from outside, other than by a jump."""
    quiet: np.ndarray
    """The visits since one last led to a new minimum, or lowered its barrier."""

    @property
    def marks(self) -> Marks:
        """By which they are told apart."""
        return Marks(self.features, self.energy, self.radius)

    def ranked(self) -> np.ndarray:
        """The distinct minima, from the lowest up."""
        distinct = np.flatnonzero(self.root == np.arange(len(self.root)))
        return distinct[np.argsort(self.energy[distinct], kind="stable")]

    def unite(self, a: int, b: int, rule: Rule) -> None:
        """Let the lower of two nodes' roots, or else the older, stand for both."""
        roots = self.root[[a, b]]
        keep, drop = roots[np.lexsort((roots, np.round(in_windows(rule, self.energy[roots]))))]
        self.root[self.root == drop] = keep
        self.found_at[keep] = self.found_at[[keep, drop]].min()
        self.sighted[keep] |= self.sighted[drop]
