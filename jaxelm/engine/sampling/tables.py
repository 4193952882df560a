"""The known minima as tables of fixed size, for the device."""

from typing import Any, NamedTuple

import numpy as np

from jaxelm.engine.database import Database
from jaxelm.engine.database.identity import projection
from jaxelm.engine.database.minima import Minima
from jaxelm.engine.local.rules import window
from jaxelm.engine.runtime.rows import padded, put, take
from jaxelm.engine.sampling.habits import Habits
from jaxelm.kernels.bins import LEVELS, Index, Ladder
from jaxelm.kernels.descent import Rule
from jaxelm.kernels.walks import Anchors

_SLOTS = (2**11, 2**14)
"""Reach on the slots at the start. Most runs then share their code, and few need more later."""
_GROWTH = 4
_ENTRIES = 2**24
"""Coordinates of the minima that have slots."""
_SPARE_ROWS, _SPARE_ENTRIES = 1024, 2**22
"""The index also has room for minima that are not listed."""
_FLOAT32_ULPS = 4
_FLOAT32_RADIUS = 0.01
"""Zoomed: float32 widens no minimum's radius beyond this."""


class Tables(NamedTuple):
    """What a round needs to know of the database."""

    slots: int
    """The pool's slot, which follows all others."""
    slot_of: np.ndarray
    """For each node, and last for the pool."""
    rule: Rule
    known: Index
    anchors: Anchors
    anchored: bool


class Inverter:
    """Inverts the factor of each minimum's Gaussian once. Tables are made after many rounds."""

    def __init__(self, dim: int) -> None:
        self._nodes = np.zeros(0, int)
        self._done = (np.zeros((0, dim, dim)), np.zeros(0))

    def invert(self, nodes: np.ndarray, factors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The inverses and the log determinants of some nodes' factors."""
        _, rows, former = np.intersect1d(nodes, self._nodes, True, return_indices=True)
        new = np.setdiff1d(np.arange(len(nodes)), rows, assume_unique=True)
        done = (np.empty_like(factors), np.empty(len(nodes)))
        put(done, rows, take(self._done, former))
        put(done, new, (np.linalg.inv(factors[new]), np.linalg.slogdet(factors[new])[1]))
        self._nodes = nodes
        self._done = done
        return done


def most_listed(max_minima: int, size: int) -> int:
    """A limit on the listed minima that keeps the tables of very large points in bounds."""
    return min(max_minima, _ENTRIES // size + 1)


def slots_for(database: Database) -> int:
    """A number of slots that holds all listed minima, and that seldom changes."""
    slots = 2 ** int(np.ceil(np.log2(np.clip(database.max_minima, *_SLOTS))))
    while slots < min(len(database.minima.nodes.x), database.max_minima):
        slots *= _GROWTH
    return most_listed(slots, database.local.geometry.size)


def make_tables(
    database: Database, habits: Habits, inverter: Inverter, ladder: Ladder, float32: bool
) -> Tables:
    """The lowest minima get the slots, in order."""
    minima, listed, slots = database.minima, database.listed(), slots_for(database)
    slot_of = np.full(len(minima.nodes.x), slots)
    slot_of[listed] = np.arange(len(listed))
    slot_of = np.append(slot_of[minima.nodes.root], slots)
    rule, index = database.local.rule, _index(minima, slot_of, slots)
    if float32:
        rule, index = _loosened(minima, index)
    size = min(slots, habits.most_anchors(minima))
    anchors = _anchors(minima, habits, inverter, listed, size, ladder)
    return Tables(slots, slot_of, rule, index, anchors, bool(anchors.cumulative[-1] > 0))


def _index(minima: Minima, slot_of: np.ndarray, slots: int) -> Index:
    """Every listed node first, then those united with one, then the others as far as they fit."""
    nodes, sketch = minima.nodes, projection(minima.nodes.features.shape[1])
    size = slots + min(slots + _SPARE_ROWS, _SPARE_ENTRIES // len(sketch) + 1)
    alias = nodes.root != np.arange(len(nodes.root))
    rows = np.lexsort((nodes.energy, alias, slot_of[:-1] == slots))[:size]
    keys = nodes.features[rows] @ sketch[:, 0]
    rows = rows[np.argsort(keys)]
    facts = np.column_stack([nodes.energy, nodes.radius, nodes.root, slot_of[:-1]])
    columns: list[Any] = [
        padded(np.sort(keys), size, np.inf),
        padded(nodes.features[rows], size),
        padded(facts[rows], size, np.nan),
    ]
    local = minima.local
    return Index._make([sketch, *columns, np.float64(local.window), local.rule.roof])


def _anchors(
    minima: Minima,
    habits: Habits,
    inverter: Inverter,
    listed: np.ndarray,
    size: int,
    ladder: Ladder,
) -> Anchors:
    local = minima.local
    ranks, gaussians = habits.sites(minima, listed[:size])
    energies = padded(minima.nodes.energy[listed[:size]], size, np.inf)
    points = np.tile(local.program.reference, (size, 1))
    points[ranks] = gaussians.points
    centers = np.zeros((size, local.geometry.dim * habits.smooth))
    centers[ranks, : local.gaussian_dim] = gaussians.centers
    factors, inverses = np.tile(np.eye(local.gaussian_dim), (2, size, 1, 1))
    factors[ranks] = gaussians.factors
    inverses[ranks], log_determinants = inverter.invert(listed[ranks], gaussians.factors)
    chances = np.zeros(size)
    chances[ranks] = (4 + ranks) ** -0.75
    chances /= chances.sum() or 1
    log_density = np.full(size, -np.inf)
    log_density[ranks] = np.log(chances[ranks]) - log_determinants

    # Rises span the ladder from a fraction of the minimum's own level up to the top.
    thickness = (np.maximum(energies - ladder.base, 0) + ladder.width) * ladder.growth
    log_high = np.log(ladder.energy(LEVELS - 1) - ladder.base)
    log_low = np.minimum(np.log(thickness / 4), log_high - 1)
    gaussian = (points, energies, centers, factors, inverses)
    return Anchors._make([*gaussian, log_density, np.cumsum(chances), log_low, log_high])


def _loosened(minima: Minima, index: Index) -> tuple[Rule, Index]:
    """The descent's rule and the lookup table, for the rounding of float32."""
    rule = minima.local.rule
    magnitude = np.abs(minima.nodes.energy[minima.ranked]).max(initial=0)
    extra = _FLOAT32_ULPS * float(np.finfo(np.float32).eps) * magnitude
    rough = rule._replace(tolerance=rule.tolerance + extra, noise=rule.noise + extra)
    wider: Any = np.float64(window(rough) + 10 * extra)
    facts: Any = np.array(index.facts)
    radii = facts[:, 1]
    widest = _FLOAT32_RADIUS * rule.zoom
    radii[:] = np.minimum(radii * np.sqrt(wider / index.window), np.maximum(radii, widest))
    return rough, index._replace(facts=facts, window=wider)
