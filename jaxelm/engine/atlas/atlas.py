"""The minima, the passes and the crossings together."""

import dataclasses

import numpy as np

from jaxelm.engine.atlas import merging
from jaxelm.engine.atlas.leads import Leads, lowest_per_pair, no_leads
from jaxelm.engine.atlas.passes import Passes, PassesState
from jaxelm.engine.atlas.registry import Registry, RegistryState
from jaxelm.engine.atlas.transitions import Transitions
from jaxelm.engine.local import Local

_LEADS_PER_MINIMUM = 20
_LEAD_ENTRIES = 2**22
"""Coordinates of the crossings that are kept."""


@dataclasses.dataclass
class AtlasState:
    """An atlas as plain data."""

    registry: RegistryState
    passes: PassesState
    crossings: Leads
    """The lowest that the chains have made between each pair of basins, until they are taken."""

    @classmethod
    def empty(cls, local: Local) -> "AtlasState":
        """With nothing known."""
        geometry = local.geometry
        return cls(RegistryState.empty(local), PassesState.empty(geometry), no_leads(geometry))


class Atlas:
    """Explorers and refiners meet only here.

    The lowest `capacity` minima are kept. Those up to `max_minima` and `max_energy` are listed.
    """

    def __init__(
        self,
        local: Local,
        state: AtlasState | None = None,
        capacity: int = 2**62,
        max_minima: int = 2**62,
        max_energy: float = np.inf,
    ) -> None:
        self.local = local
        self.state = state or AtlasState.empty(local)
        self.max_minima = max_minima
        self.max_energy = max_energy
        self.registry = Registry(local, self.state.registry, capacity)
        self.passes = Passes(self.registry, self.state.passes)

    def listed(self) -> np.ndarray:
        """The nodes that the map lists, from the lowest up."""
        ranked = self.registry.ranked[: self.max_minima]
        return ranked[self.registry.nodes.energy[ranked] <= self.max_energy]

    def cutoff(self) -> float:
        """The energy above which known minima are not listed."""
        energies = self.registry.nodes.energy[self.registry.ranked]
        full = energies[self.max_minima - 1] if len(energies) > self.max_minima else np.inf
        return float(min(full, self.max_energy))

    def unite_unparted(self) -> None:
        """Merge the minima that the passes have shown to be one."""
        nodes, table = self.registry.nodes, self.state.passes.transitions
        united = merging.unite_over(self.local, nodes, table.ends, table.heights)
        if united is not nodes:
            self.registry.replace(united)

    def note_crossings(self, leads: Leads) -> None:
        """Take in segments along which chains went from one basin to another."""
        by_minima = _LEADS_PER_MINIMUM * len(self.registry.ranked)
        limit = min(by_minima, _LEAD_ENTRIES // self.local.geometry.size)
        self.state.crossings = lowest_per_pair([self.state.crossings, leads], limit)

    def note_saddles(self, new: Transitions) -> None:
        """Keep those of some saddles that join minima low enough to be listed."""
        low = np.append(self.registry.nodes.energy <= self.cutoff() + self.local.window, False)
        if len(rows := np.flatnonzero(low[new.ends].all(axis=1) & np.isfinite(new.heights))):
            self.state.passes.saddles = self.state.passes.saddles.extended(new.take(rows))

    def take_crossings(self) -> Leads:
        """Hand them over, lowest first and between the nodes as they are now, and start afresh."""
        leads = self.state.crossings
        self.state.crossings = no_leads(self.local.geometry)
        return leads._replace(nodes=self.registry.roots(leads.nodes))
