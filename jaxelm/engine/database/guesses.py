"""Guesses: segments from one basin into another, near which a saddle may lie."""

from typing import NamedTuple

import numpy as np

from jaxelm.engine.runtime.rows import concatenate, take
from jaxelm.spaces.geometry import Geometry

BOTH = 3
"""Which halves of the chains led to an edge, as bits. Geometry alone counts for both."""
_NODE_BITS, _HALF_BITS = 30, 2


class Guesses(NamedTuple):
    """A table of guesses."""

    nodes: np.ndarray
    ends: np.ndarray
    top: np.ndarray
    """Roughly the highest energy on the segment."""
    halves: np.ndarray


def no_guesses(geometry: Geometry) -> Guesses:
    """An empty table."""
    ends = np.zeros((0, 2, geometry.size), geometry.dtype)
    return Guesses(np.zeros((0, 2), int), ends, np.zeros(0), np.zeros(0, int))


def pair_keys(pairs: np.ndarray, halves: np.ndarray | int = 0) -> np.ndarray:
    """A number for each ordered pair of nodes, with its halves."""
    first, second = pairs.astype(np.int64).T
    return (first << _NODE_BITS | second) << _HALF_BITS | halves


def guess_keys(guesses: Guesses) -> np.ndarray:
    """A number that guesses share if they are between the same basins and of the same halves."""
    a, b = guesses.nodes.T
    return pair_keys(np.column_stack([np.minimum(a, b), np.maximum(a, b)]), guesses.halves)


def lowest_per_pair(tables: list[Guesses], limit: int) -> Guesses:
    """For each pair of basins and each half of the chains, the guess with the lowest top."""
    guesses = concatenate(tables)
    order = np.argsort(guesses.top, kind="stable")
    first = np.sort(np.unique(guess_keys(guesses)[order], return_index=True)[1])
    return take(guesses, order[first[:limit]])
