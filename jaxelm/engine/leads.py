"""Where to look for passes: between near minima, and where chains crossed."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import cKDTree

from jaxelm.engine.device import Device, concatenate, take
from jaxelm.engine.lines import rough_tops
from jaxelm.engine.passes import BOTH
from jaxelm.engine.registry import Registry

_NEAR, _LOW, _FEW = 48, 16, 4


class Leads(NamedTuple):
    """Segments from a point in one basin to a point in another."""

    nodes: np.ndarray
    ends: np.ndarray
    top: np.ndarray
    """Roughly the highest energy on the segment."""
    halves: np.ndarray


def no_leads(device: Device) -> Leads:
    """An empty table."""
    ends = np.zeros((0, 2, device.space._size), device.space._dtype)
    return Leads(np.zeros((0, 2), int), ends, np.zeros(0), np.zeros(0, int))


def lowest_per_pair(tables: list[Leads], limit: int) -> Leads:
    """For each pair of basins and each half of the chains, the lead with the lowest top."""
    leads = concatenate(tables)
    pair = np.sort(leads.nodes, axis=1)
    key = (pair[:, 0] * (pair.max(initial=0) + 1) + pair[:, 1]) * (BOTH + 1) + leads.halves
    order = np.argsort(leads.top, kind="stable")
    first = np.sort(np.unique(key[order], return_index=True)[1])
    return take(leads, order[first[:limit]])


class Crossings:
    """The lowest crossing that the chains have made between each pair of basins."""

    saved = ("_leads",)

    def __init__(self, registry: Registry) -> None:
        self._registry, self._leads = registry, no_leads(registry.device)

    def note(self, leads: Leads) -> None:
        """Take in a round's crossings."""
        limit = min(20 * len(self._registry.ranked), 2**22 // self._registry.device.space._size)
        self._leads = lowest_per_pair([self._leads, leads], limit)

    def take(self) -> Leads:
        """Hand them over, lowest first, and start afresh."""
        leads, self._leads = self._leads, no_leads(self._registry.device)
        return leads


def neighbours(registry: Registry, wanted: np.ndarray) -> np.ndarray:
    """Pairs worth trying whether or not a chain crossed, for the minima of some ranks.

    A minimum is paired with its nearest few, its nearest lower one, its relative neighbours
    (those to which no third minimum is nearer from both sides), and the few to which the straight
    line is lowest. The very lowest minima are all paired. Pairs are in order of discovery.
    """
    device, ranked = registry.device, registry.ranked
    x, features, count = registry.nodes.x[ranked], registry.nodes.features[ranked], len(ranked)
    tree, pairs = cKDTree(features), [np.zeros((0, 2), int)]
    chunk = max(1, 2**15 // max(x.shape[1], 64))
    for at in range(0, len(wanted), chunk):
        rows = wanted[at : at + chunk]
        near = tree.query(features[rows], list(range(1, min(_NEAR, count) + 1)))[1]
        near = np.sort(
            np.column_stack([near, np.tile(np.arange(min(_LOW, count)), (len(rows), 1))])
        )
        other = (np.diff(near, axis=1, prepend=-1) != 0) & (near != rows[:, None])
        offsets = device.align(take(x, near), x[rows, None]) - x[rows, None]
        scaled = offsets / device.space._unit
        products = scaled @ np.ascontiguousarray(scaled.mT)
        own = np.einsum("nii->ni", products)
        # A third minimum is nearer from both sides if it is nearer, and lies well along the way.
        third, limit = own[:, None, :], own[:, :, None] * (1 - 1e-6)
        between = (third < limit) & (2 * products > third + 1e-6 * own[:, :, None])
        chosen = ~between.any(axis=2)

        tops = np.full(near.shape, np.inf)
        starts = x[rows[np.nonzero(other)[0]]]
        tops[other] = rough_tops(device, starts, starts + offsets[other], 5)
        own = np.where(other, own, np.inf)
        for key, few in (
            (own, _FEW),
            (tops, _FEW),
            (np.where(near < rows[:, None], own, np.inf), 1),
        ):
            chosen |= (np.argsort(np.argsort(key, axis=1), axis=1) < few) & np.isfinite(key)
        chosen |= np.maximum(near, rows[:, None]) < _LOW
        row, column = np.nonzero(chosen & other)
        pairs.append(np.column_stack([rows[row], near[row, column]]))
    return np.unique(np.sort(ranked[np.concatenate(pairs)], axis=1), axis=0)
