"""A map's record, with the tables that follow from it."""

import operator
from functools import cached_property

import numpy as np

from jaxelm.landscape._census import Estimate
from jaxelm.landscape._record import Record, frozen
from jaxelm.landscape._tree import Tree


class View:
    """What lies behind a `Landscape`. Minima are numbered as it lists them."""

    def __init__(self, record: Record) -> None:
        self.record = record
        self.nodes = np.flatnonzero(record.owner == np.arange(len(record.owner)))
        """The node of the network for each listed minimum."""

    def index(self, i: int) -> int:
        """A user's number of a minimum, which may count from the end."""
        size = len(self.nodes)
        if not -size <= operator.index(i) < size:
            raise IndexError(f"There is no minimum {i}: this map has 0 to {size - 1}.")
        return int(i) % size

    def count(self, k: int) -> int:
        """A user's count of minima, cut to those that there are."""
        if operator.index(k) < 1:
            raise ValueError(f"k must be at least 1, got {k}.")
        return min(k, len(self.nodes))

    def joins(self) -> list[tuple[int, int, int]]:
        """(minimum, minimum, edge) for each known join: the pass's own ends if all are listed."""
        network = self.record.network
        if len(self.nodes) == len(network.energies):
            return [(a, b, edge) for edge, (a, b) in enumerate(network.ends.tolist())]
        return [join for join in self.tree.joins() if join[2] < len(network.ends)]

    @cached_property
    def energies(self) -> np.ndarray:
        """Of the listed minima."""
        return frozen(self.record.network.energies[self.nodes])

    @property
    def points(self) -> np.ndarray:
        """The listed minima as flat points."""
        return self.record.network.points[self.nodes]

    @cached_property
    def labels(self) -> np.ndarray:
        """For each node of the network, the number of the minimum listed for it, or -1."""
        owner = self.record.owner
        return np.where(owner >= 0, np.searchsorted(self.nodes, owner), -1)

    @cached_property
    def tree(self) -> Tree:
        """The barrier tree of the listed minima."""
        return self.record.network.tree().restrict(self.nodes)

    @cached_property
    def verified(self) -> np.ndarray:
        """For each edge of the tree, whether it is more than a bound."""
        return np.append(self.record.network.verified, False)

    @cached_property
    def mass(self) -> Estimate:
        """At the record's temperature."""
        census = self.record.census.relabel(self.labels)
        return _read_only(census.mass(len(self.nodes), self.record.temperature))

    @cached_property
    def volume(self) -> Estimate:
        """Below the record's `max_energy`."""
        census = self.record.census.relabel(self.labels)
        uniform = self.record.uniform.relabel(self.labels)
        return _read_only(census.volume(len(self.nodes), self.record.max_energy, uniform))


def _read_only(estimate: Estimate) -> Estimate:
    return Estimate(frozen(estimate.share), frozen(estimate.error), estimate.cells)
