"""A map's record, with the tables that follow from it."""

import operator
from functools import cached_property
from typing import Any

import numpy as np

from jaxelm.landscape._census import POOL, Estimate
from jaxelm.landscape._density import reach
from jaxelm.landscape._harmonic import (
    harmonic_mass,
    harmonic_totals,
    is_harmonic,
    log_weights,
    shares,
)
from jaxelm.landscape._layout import BOUND, SETTLED, VERIFIED
from jaxelm.landscape._record import Record, frozen, unflatten
from jaxelm.landscape._stationary import Wells, by_node
from jaxelm.landscape._thermal import UNKNOWN, Figure, Thermal, Totals
from jaxelm.landscape._transitions import Passes, Transitions, every_pass, with_shortcuts
from jaxelm.landscape._tree import Tree, spills
from jaxelm.landscape._weighed import is_infinite, is_uniform, out_of_range

_CONSISTENT = 3
"""In standard errors."""
_FAR_BELOW, _DEEP = 10, 5
"""A factor on a mass, and a depth in temperatures."""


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

    def exported(self) -> Passes:
        """The passes for a file or a graph that holds only the listed minima."""
        return with_shortcuts(self.record, self.nodes, self.tree)

    @cached_property
    def transitions(self) -> Transitions:
        """Between the listed minima."""
        return every_pass(self.record)[0].among(self.nodes).published(self.record)

    @cached_property
    def wells(self) -> Wells:
        """Of the listed minima."""
        every = by_node(self.record.stationary, len(self.record.owner))
        return Wells._make(frozen(column[self.nodes]) for column in every)

    @property
    def mass_caveat(self) -> str:
        """One word for masses that are not settled, or else nothing."""
        if self.record.report.mass_converged:
            return ""
        return "harmonic" if is_harmonic(self.record) else "unsettled"

    @cached_property
    def energies(self) -> np.ndarray:
        """Of the listed minima."""
        return frozen(self.record.network.energies[self.nodes])

    @property
    def points(self) -> np.ndarray:
        """The listed minima as flat points."""
        return self.record.network.points[self.nodes]

    @property
    def parts(self) -> Any:
        """The listed minima as plain dicts, lists and tuples of arrays."""
        return unflatten(self.record.layout, self.points)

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
    def spills(self) -> tuple[np.ndarray, np.ndarray]:
        """For each listed node, the basin across its lowest pass to a lower one, and that climb."""
        network = self.record.network
        return spills(network.energies, network.ends, network.heights, self.record.owner)

    @cached_property
    def verified(self) -> np.ndarray:
        """For each edge of the tree, whether it is more than a bound."""
        return np.append(self.record.network.verified, False)

    @cached_property
    def settled(self) -> np.ndarray:
        """For each edge of the tree, whether it is a bound that independent searches agree on."""
        return np.append(self.record.network.all_settled(), False) & ~self.verified

    @property
    def standing(self) -> np.ndarray:
        """For each edge of the tree, `BOUND`, `SETTLED` or `VERIFIED`."""
        return np.select([self.verified, self.settled], [VERIFIED, SETTLED], BOUND)

    @property
    def vouched(self) -> int:
        """How many of the lowest minima the verdict covers."""
        return int(np.sum(self.energies <= self.record.report.up_to))

    @cached_property
    def mass(self) -> Estimate:
        """At the record's temperature."""
        record = self.record
        if is_infinite(record):
            return self._undefined()
        if is_uniform(record):
            return self._volume_below(np.inf)
        if is_harmonic(record):
            return _read_only(harmonic_mass(record, self.labels))
        if record.thermal is not None and self._prefers_tempered(record.thermal):
            mass = record.thermal.mass(self.labels, record.temperature)
            mass = mass._replace(error=np.hypot(mass.error, record.thermal.undecided / 2))
            return _read_only(mass if record.thermal.mixed else _without_errors(mass))
        mass = record.census.relabel(self.labels).mass(len(self.nodes), record.temperature)
        mass = self._bounded(mass)
        return _read_only(self._checked(mass))

    @cached_property
    def volume(self) -> Estimate:
        """Below the record's `max_energy`."""
        record = self.record
        return self._volume_below(record.max_energy) if record.finite_volume else self._undefined()

    def _volume_below(self, ceiling: float) -> Estimate:
        """It is worked out for the basins that the run listed, so hiding some changes no other."""
        record = self.record
        every = np.arange(len(record.owner))
        own = record.network.owners(every, record.report.min_depth)
        listed = (record.network.energies <= record.cutoff) | (record.owner >= 0)
        basins, numbers = np.flatnonzero(listed & (own == every)), np.full(len(every), POOL)
        numbers[basins] = np.arange(len(basins))
        numbers = numbers[own]
        census = record.census
        if record.thermal is not None and ceiling < reach(record) < np.inf:
            census = record.thermal.cells
        uniform = record.uniform.relabel(numbers)
        volume = census.relabel(numbers).volume(len(basins), ceiling, uniform)
        return _read_only(self._bounded(volume).united(self.labels[basins]))

    @cached_property
    def totals(self) -> Totals:
        """At the record's temperature, which the samples must cover."""
        thermal, temperature = self.record.thermal, self.record.temperature
        if is_infinite(self.record):
            return UNKNOWN._replace(log_z=Figure(np.inf, np.nan))
        if is_uniform(self.record):
            size = np.nan if thermal is None or self.record.report.nonfinite else thermal.log_size
            return UNKNOWN._replace(log_z=Figure(size, 0 * size))
        if thermal is None:
            return harmonic_totals(self.record) if is_harmonic(self.record) else UNKNOWN
        if not thermal.covers(temperature):
            raise ValueError(
                f"Nothing is known at temperature {temperature:g}: {out_of_range(self.record)}"
            )
        totals = thermal.totals(temperature)
        return totals if thermal.mixed else Totals(*(Figure(f.value, np.nan) for f in totals))

    def _checked(self, mass: Estimate) -> Estimate:
        """The chains' masses, without the errors that the map contradicts.

        A deep basin cannot have far less than its Gaussian or its lowest state. If what is missing
        there, or was left unidentified, is more than the errors allow, none of them holds.
        """
        record = self.record
        if not len(record.trace.steps) or not record.descent:
            return mass
        logs = log_weights(record, record.temperature)
        if record.network.points.dtype.kind == "i":
            logs = -record.network.energies / record.temperature
        own = np.zeros(len(logs)) if np.isnan(logs).all() else np.nan_to_num(shares(logs))
        expected = np.bincount(self.labels % len(mass.share), own, len(mass.share))
        deep = self.tree.heights[self.tree.escapes()] - self.energies > _DEEP * record.temperature
        light = expected > _FAR_BELOW * (mass.share + _CONSISTENT * mass.error)
        light &= np.append(deep, False)
        missing = expected[light].sum()
        if np.isinf(record.cutoff):
            missing += record.census.mass(len(record.owner), record.temperature).share[-1]
        return _without_errors(mass, light | (missing > _CONSISTENT * mass.error.max()))

    def _prefers_tempered(self, thermal: Thermal) -> bool:
        """Whether masses come from the tempered samples, and not from the search's chains.

        Short of a verdict, the more precise serve. If the two contradict each other, the chains
        serve only in a discrete space, where they alone jump between minima.
        """
        record = self.record
        if not thermal.covers(record.temperature):
            return False
        if record.report.mass_converged or not len(record.census.node):
            return True
        nodes = np.arange(len(record.owner))
        ours = thermal.mass(nodes, record.temperature)
        theirs = record.census.mass(len(nodes), record.temperature)
        apart = np.abs(ours.share - theirs.share) > _CONSISTENT * np.hypot(ours.error, theirs.error)
        if apart.any():
            return record.network.points.dtype.kind != "i"
        return bool(not 0 < theirs.error.max() < ours.error.max())

    def _undefined(self) -> Estimate:
        unknown = frozen(np.full(len(self.nodes) + 1, np.nan))
        return Estimate(unknown, unknown, np.inf)

    def _bounded(self, estimate: Estimate) -> Estimate:
        """An enumeration has no checks in its trace, and no error."""
        return estimate.bounded() if len(self.record.trace.steps) else estimate


def _without_errors(estimate: Estimate, where: np.ndarray | bool = True) -> Estimate:
    """Samples that have not forgotten their starts can agree with each other, and all be wrong."""
    return estimate._replace(error=np.where(where, np.nan, estimate.error))


def _read_only(estimate: Estimate) -> Estimate:
    return Estimate(frozen(estimate.share), frozen(estimate.error), estimate.cells)
