"""Exact discrete barriers: visit every state below some level that the known minima reach."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import minimum_spanning_tree

from jaxelm.engine import states
from jaxelm.engine.budget import Budget
from jaxelm.engine.descents import Ends, descend
from jaxelm.engine.device import Device
from jaxelm.engine.passes import Pass, Passes
from jaxelm.kernels.descent import CONVERGED, Rule
from jaxelm.kernels.neighbours import steepest
from jaxelm.landscape._census import POOL


class Lake(NamedTuple):
    """States, the pairs of neighbours among them, and where each state descends to."""

    x: np.ndarray
    energy: np.ndarray
    upper: np.ndarray
    lower: np.ndarray
    sink: np.ndarray


def flood(
    device: Device, rule: Rule, seeds: np.ndarray, level: float, limit: int, budget: Budget
) -> Lake | None:
    """The states up to `level` that are joined to the seeds, or None if they exceed `limit`.

    The seeds are distinct. With a level of -inf they must hold all their lower neighbours.
    """
    layers, known, count = [seeds], np.sort(states.hashes(seeds)), 0
    keys, energies, best, uppers, lowers = [], [], [], [], []
    chunk = max(1, 2**21 // len(device.space._lattice.sites))
    while len(layers[-1]):
        fresh, fresh_keys = [], []
        for at in range(0, len(layers[-1]), chunk):
            x = layers[-1][at : at + chunk]
            energy, values = states.changes(device, x)
            rows, move = np.nonzero(
                values <= np.maximum(level - energy, 2 * rule.tolerance)[:, None]
            )
            reached = states.moved(device, x[rows], move)
            own, key, down = (
                states.hashes(x),
                states.hashes(reached),
                values[rows, move] <= 2 * rule.tolerance,
            )
            keys.append(own)
            energies.append(energy)
            uppers.append((count + rows[down]).astype(np.int32))
            lowers.append(key[down])
            chosen, lower = steepest(values, rule.tolerance)
            best.append(np.where(lower, states.hashes(states.moved(device, x, chosen)), own))
            if level > -np.inf:
                key, first = np.unique(key, return_index=True)
                new = known[np.searchsorted(known, key) % len(known)] != key
                fresh.append(reached[first[new]])
                fresh_keys.append(key[new])
            count += len(x)
            if budget.spent or sum(map(len, fresh)) > 2 * limit:
                return None
        key, first = np.unique(np.concatenate([known[:0], *fresh_keys]), return_index=True)
        layers.append(np.concatenate([seeds[:0], *fresh])[first])
        known = np.sort(np.concatenate([known, key]), kind="stable")
        if len(known) > limit:
            return None

    x, order = np.concatenate(layers), np.argsort(np.concatenate(keys)).astype(np.int32)

    def find(wanted: np.ndarray) -> np.ndarray:
        rank, rows = np.argsort(wanted), np.empty(len(wanted), np.int32)
        rows[rank] = order[np.searchsorted(known, wanted[rank])]
        return rows

    if device.hooks.descent is not None:
        parts = np.array_split(x, len(x) // 2**16 + 1)
        best = [states.hashes(descend(device, rule, part).x) for part in parts]
    sink = find(np.concatenate(best))
    while (sink[sink] != sink).any():
        sink = sink[sink]
    lower = np.concatenate([find(part) for part in lowers])
    return Lake(x, np.concatenate(energies), np.concatenate(uppers), lower, sink)


def drain(lake: Lake, passes: Passes) -> np.ndarray:
    """Admit the lake's minima and add its passes, as verified. Returns each state's node."""
    registry = passes.registry
    sinks, basin = np.unique(lake.sink, return_inverse=True)
    between = basin[lake.upper] != basin[lake.lower]
    upper, lower = lake.upper[between], lake.lower[between]
    pair = np.sort([basin[upper], basin[lower]], axis=0)
    # The lowest crossing of each pair of basins, and of those a spanning forest.
    key, order = pair[0] * len(sinks) + pair[1], np.argsort(lake.energy[upper], kind="stable")
    order = order[np.sort(np.unique(key[order], return_index=True)[1])]
    graph = coo_array(
        (np.arange(1.0, len(order) + 1), pair[:, order].astype(np.int32)), [len(sinks)] * 2
    )
    edges = order[minimum_spanning_tree(graph).data.astype(int) - 1]

    ends = Ends(lake.x[sinks], lake.energy[sinks], np.full(len(sinks), CONVERGED))
    nodes = registry.identify(ends, Budget())
    while len(edges):  # Minima too high for the registry matter only on the way between others.
        tips = (np.bincount(pair[:, edges].ravel(), minlength=len(sinks)) == 1) & (nodes == POOL)
        if not tips.any():
            break
        edges = edges[~tips[pair[:, edges]].any(axis=0)]
    through = np.intersect1d(pair[:, edges], np.flatnonzero(nodes == POOL))
    nodes[through] = registry.identify(
        Ends._make(column[through] for column in ends), Budget(), np.inf
    )
    for route in np.column_stack([upper[edges], lower[edges]]):
        passes.add(nodes[basin[route]], Pass(lake.energy[route].max(), True, lake.x[route]))
    return nodes[basin]
