"""Where to look for passes: between near minima, and where chains crossed."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import cKDTree

from jaxelm.engine.device import Device, concatenate, take
from jaxelm.engine.passes import BOTH
from jaxelm.engine.registry import Registry

_NEAR, _LOW, _ALWAYS = 56, 8, 4


class Leads(NamedTuple):
    """Segments from a point in one basin to a point in another."""

    nodes: np.ndarray
    ends: np.ndarray
    top: np.ndarray
    """Roughly the highest energy on the segment."""
    halves: np.ndarray


def no_leads(device: Device) -> Leads:
    """An empty table."""
    ends = np.zeros((0, 2, device.space._size))
    return Leads(np.zeros((0, 2), int), ends, np.zeros(0), np.zeros(0, int))


def lowest_per_pair(tables: list[Leads], limit: int) -> Leads:
    """For each pair of basins and each half of the chains, the lead with the lowest top."""
    leads = concatenate(tables)
    pair = np.sort(leads.nodes, axis=1)
    key = (pair[:, 0] * (pair.max(initial=0) + 1) + pair[:, 1]) * (BOTH + 1) + leads.halves
    order = np.argsort(leads.top, kind="stable")
    first = np.sort(np.unique(key[order], return_index=True)[1])
    return take(leads, order[first[:limit]])


def neighbours(registry: Registry) -> np.ndarray:
    """Pairs of minima worth trying whether or not a chain crossed between them.

    They are each minimum's nearest few, its nearest lower one, and its relative neighbours:
    those to which no third minimum is nearer from both sides. Pairs are in order of discovery.
    """
    device, ranked = registry.device, registry.ranked
    x, features, count = registry.nodes.x[ranked], registry.nodes.features[ranked], len(ranked)
    if count < 2:
        return np.zeros((0, 2), int)
    near = cKDTree(features).query(features, list(range(1, min(_NEAR, count) + 1)))[1]
    near = np.column_stack([near, np.tile(np.arange(min(_LOW, count)), (count, 1))])
    near.sort(axis=1)
    repeated = np.diff(near, axis=1, prepend=-1) == 0
    pairs, chunk = [], max(1, 2**15 // max(x.shape[1], 64))
    for at in range(0, count, chunk):
        rows = np.arange(at, min(at + chunk, count))
        offsets = (device.align(x[near[rows]], x[rows, None]) - x[rows, None]) / device.space._unit
        products = offsets @ offsets.mT
        own = np.einsum("nii->ni", products)
        apart = own[:, :, None] + own[:, None, :] - 2 * products
        own = np.where(repeated[rows] | (near[rows] == rows[:, None]), np.inf, own)
        chosen = np.maximum(own[:, None, :], apart).min(axis=2) >= own * (1 - 1e-6)
        chosen |= np.argsort(np.argsort(own, axis=1), axis=1) < _ALWAYS
        lower = np.where(near[rows] < rows[:, None], own, np.inf)
        chosen |= (lower == lower.min(axis=1, keepdims=True)) & np.isfinite(lower)
        row, column = np.nonzero(chosen & np.isfinite(own))
        pairs.append(np.column_stack([rows[row], near[rows[row], column]]))
    return np.unique(np.sort(ranked[np.concatenate(pairs)], axis=1), axis=0)
