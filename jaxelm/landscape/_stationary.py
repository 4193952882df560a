"""What rates need beyond the tree: every transition state, and the curvatures at all of them."""

import enum
from typing import NamedTuple

import numpy as np

from jaxelm.landscape._network import Network

UNKNOWN_ORDER = 0


class Extent(enum.Enum):
    """How far transition states were sought. The values are stored."""

    READ = "read"
    """They are another program's."""
    TREE = "tree"
    """Only as far as the tree needed."""
    UNFINISHED = "unfinished"
    """Further, but the budget ran out."""
    COMPLETE = "complete"
    """Until those among the listed minima stopped growing."""


class Wells(NamedTuple):
    """The harmonic expansion at some minima."""

    node: np.ndarray
    log_product: np.ndarray
    """Of the positive curvatures. It is NaN at a kink, on a bound and on flat ground."""
    order: np.ndarray
    """How many operations of the symmetry leave the point where it is."""


class Saddles(NamedTuple):
    """Transition states, with loops and repeated pairs."""

    ends: np.ndarray
    energies: np.ndarray
    points: np.ndarray
    features: np.ndarray
    """As a network's."""
    log_product: np.ndarray
    order: np.ndarray

    def take(self, rows: np.ndarray) -> "Saddles":
        """Some rows."""
        return Saddles._make(column[rows] for column in self)


class Stationary(NamedTuple):
    """Both tables, by the nodes of a network."""

    wells: Wells
    saddles: Saddles
    extent: Extent

    def relabel(self, numbers: np.ndarray) -> "Stationary":
        """With node `i` renamed `numbers[i]`."""
        return self._replace(
            wells=self.wells._replace(node=numbers[self.wells.node]),
            saddles=self.saddles._replace(ends=numbers[self.saddles.ends]),
        )


def by_node(stationary: Stationary | None, count: int) -> Wells:
    """A row for each of so many nodes, whether or not anything is known of it."""
    wells = Wells(np.arange(count), np.full(count, np.nan), np.full(count, UNKNOWN_ORDER))
    if stationary is not None:
        wells.log_product[stationary.wells.node] = stationary.wells.log_product
        wells.order[stationary.wells.node] = stationary.wells.order
    return wells


def distinct(
    ends: np.ndarray, energies: np.ndarray, features: np.ndarray, radii: np.ndarray, window: float
) -> np.ndarray:
    """The rows that repeat no earlier saddle. `radii` are those of the nodes."""
    from scipy.spatial import cKDTree

    ends = np.sort(ends, axis=1)
    radius = radii[ends].max(axis=1)
    # The ends are coordinates too, so that only saddles between the same two minima are near.
    apart = 2 * radius.max(initial=0) + 1
    places = np.hstack([features, apart * ends])
    earlier, later = cKDTree(places).query_pairs(apart / 2, output_type="ndarray").T
    same = np.linalg.norm(features[earlier] - features[later], axis=1) <= radius[later]
    same &= np.abs(energies[earlier] - energies[later]) <= window
    return np.setdiff1d(np.arange(len(ends)), later[same])


def united(parts: list[Stationary], network: Network, window: float) -> Stationary | None:
    """The tables of several maps, already by the nodes of their joint network."""
    if not parts:
        return None
    wells = Wells._make(map(np.concatenate, zip(*(part.wells for part in parts), strict=True)))
    every = Saddles._make(map(np.concatenate, zip(*(part.saddles for part in parts), strict=True)))
    saddles = every.take(distinct(*every[:2], every.features, network.radii, window))
    first = np.unique(wells.node, return_index=True)[1]
    complete = any(
        part.extent is Extent.COMPLETE and len(part.saddles.ends) == len(saddles.ends)
        for part in parts
    )
    sought = any(part.extent is not Extent.TREE for part in parts)
    extent = Extent.COMPLETE if complete else Extent.UNFINISHED if sought else Extent.TREE
    return Stationary(Wells._make(column[first] for column in wells), saddles, extent)
