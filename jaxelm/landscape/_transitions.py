"""A map's transition states, together with the passes of its tree that are not among them."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from jaxelm.landscape._record import Record, as_points, frozen
from jaxelm.landscape._stationary import UNKNOWN_ORDER
from jaxelm.landscape._tree import Tree


@dataclass(frozen=True, eq=False, repr=False)
class Transitions:
    """The known transition states between a map's listed minima, one a row.

    Two minima may have several. Under a symmetry, one may lead from a minimum to its own image.

    Attributes:
        ends: the numbers of the two minima that each descends to.
        energies: absolute.
        verified: False for a pass of the tree that is only an upper bound, and no saddle.
        points: as the point pytree with a leading axis. What is not known is NaN, or else 0.
        log_product: the log of the product of the positive curvatures, or NaN.
        symmetry_order: how many operations of the symmetry leave it in place; 0 if not known.
        atoms: from `from_ase`, their `species`, and any `cell` and `periodic` axes.
    """

    ends: np.ndarray
    energies: np.ndarray
    verified: np.ndarray
    points: Any
    log_product: np.ndarray
    symmetry_order: np.ndarray
    atoms: dict[str, Any] | None = None

    def __len__(self) -> int:
        return len(self.energies)

    def __repr__(self) -> str:
        bounds = int(np.sum(~self.verified))
        return f"<Transitions: {len(self) - bounds:,} verified, and {bounds:,} upper bounds>"


class Passes(NamedTuple):
    """As `Transitions`, with flat points."""

    ends: np.ndarray
    energies: np.ndarray
    verified: np.ndarray
    points: np.ndarray
    log_product: np.ndarray
    order: np.ndarray

    def take(self, rows: np.ndarray) -> "Passes":
        """Some rows."""
        return Passes._make(column[rows] for column in self)

    def among(self, nodes: np.ndarray) -> "Passes":
        """Those between some ascending nodes, with the places among them as their ends."""
        inside = self.take(np.flatnonzero(np.isin(self.ends, nodes).all(axis=1)))
        return inside._replace(ends=np.searchsorted(nodes, inside.ends))

    def published(self, record: Record) -> Transitions:
        """For the user."""
        ends, energies, verified, points, log_product, order = map(frozen, self)
        points = as_points(record.layout, points)
        return Transitions(
            ends, energies, verified, points, log_product, order, record.layout.get("atoms")
        )


def every_pass(record: Record) -> tuple[Passes, np.ndarray]:
    """Between any of the network's nodes; and the row that stands for each edge of the tree."""
    network, count = record.network, len(record.network.ends)
    unknown = (np.full(count, np.nan), np.full(count, UNKNOWN_ORDER))
    tree = Passes(network.ends, network.heights, network.verified, _tops(record), *unknown)
    if record.stationary is None or not len(record.stationary.saddles.ends):
        return tree, np.arange(count)
    saddles = record.stationary.saddles
    keys, wanted = (np.sort(t.ends, axis=1) @ [len(network.energies), 1] for t in (saddles, tree))
    order = np.lexsort((saddles.energies, keys))
    rows = order[np.searchsorted(keys[order], wanted) % len(keys)]
    window, above = record.descent.get("window", 0), saddles.energies[rows] - network.heights
    others = np.flatnonzero((keys[rows] != wanted) | (above > window))
    rows[others] = len(keys) + np.arange(len(others))
    own = (*saddles[:2], np.ones(len(keys), bool), saddles.points, *saddles[-2:])
    every = Passes._make(map(np.concatenate, zip(own, tree.take(others), strict=True)))
    # A saddle that was found twice differs by rounding. It gets the tree's value.
    same = np.abs(above) <= window
    every.energies[rows[same]] = network.heights[same]
    return every, rows


def with_shortcuts(record: Record, nodes: np.ndarray, tree: Tree) -> Passes:
    """The passes among some nodes, and one more for each barrier of their `tree` whose path leads
    through other nodes. So these passes alone give that tree."""
    every, rows = every_pass(record)
    direct = every.among(nodes)
    if len(nodes) == len(record.network.energies):
        return direct
    order = np.argsort(direct.energies, kind="stable")
    own = Tree.build(len(nodes), direct.ends[order], direct.energies[order])
    joins = np.array([join for join in tree.joins() if join[2] < len(rows)], int).reshape(-1, 3)
    level = tree.heights[joins[:, 2]] + record.descent.get("window", 0)
    joins = joins[own.between(joins[:, 0], joins[:, 1]) > level]
    shortcuts = every.take(rows[joins[:, 2]])._replace(ends=joins[:, :2])
    return Passes._make(map(np.concatenate, zip(direct, shortcuts, strict=True)))


def _tops(record: Record) -> np.ndarray:
    """Of the tree's passes, where the map holds them."""
    network = record.network
    if len(network.tops):
        return network.tops
    lengths = np.diff(network.offsets)
    named = lengths == 1  # As imported.
    if record.descent:
        named = network.verified & (lengths == 3) & (network.points.dtype.kind == "f")
    middles = network.waypoints[network.offsets[:-1] + lengths // 2]
    return np.where(named[:, None], middles, np.nan)
