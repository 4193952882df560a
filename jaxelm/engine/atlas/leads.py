"""Leads: segments from a point in one basin to a point in another, over which a pass may lie."""

from typing import NamedTuple

import numpy as np

from jaxelm.engine.runtime.rows import concatenate, take
from jaxelm.spaces.geometry import Geometry

BOTH = 3
"""Which halves of the chains led to a pass, as bits. Geometry alone counts for both."""
_NODE_BITS, _HALF_BITS = 30, 2


class Leads(NamedTuple):
    """A table of leads."""

    nodes: np.ndarray
    ends: np.ndarray
    top: np.ndarray
    """Roughly the highest energy on the segment."""
    halves: np.ndarray


def no_leads(geometry: Geometry) -> Leads:
    """An empty table."""
    ends = np.zeros((0, 2, geometry.size), geometry.dtype)
    return Leads(np.zeros((0, 2), int), ends, np.zeros(0), np.zeros(0, int))


def pair_keys(pairs: np.ndarray, halves: np.ndarray | int = 0) -> np.ndarray:
    """A number for each ordered pair of nodes, with its halves."""
    first, second = pairs.astype(np.int64).T
    return (first << _NODE_BITS | second) << _HALF_BITS | halves


def lead_keys(leads: Leads) -> np.ndarray:
    """A number that leads share if they are between the same basins and of the same halves."""
    a, b = leads.nodes.T
    return pair_keys(np.column_stack([np.minimum(a, b), np.maximum(a, b)]), leads.halves)


def lowest_per_pair(tables: list[Leads], limit: int) -> Leads:
    """For each pair of basins and each half of the chains, the lead with the lowest top."""
    leads = concatenate(tables)
    order = np.argsort(leads.top, kind="stable")
    first = np.sort(np.unique(lead_keys(leads)[order], return_index=True)[1])
    return take(leads, order[first[:limit]])
