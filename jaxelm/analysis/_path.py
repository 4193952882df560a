"""The way from one minimum to another over their barrier."""

import itertools
import warnings
from typing import Any

import jax
import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import breadth_first_order

from jaxelm.analysis._restore import rule_of
from jaxelm.engine import lines, plateaus, states
from jaxelm.engine.descents import descend, trajectories, window
from jaxelm.engine.device import Device
from jaxelm.kernels.descent import Rule
from jaxelm.landscape import Landscape
from jaxelm.landscape._network import Network
from jaxelm.problem import Problem


def path(problem: Problem, landscape: Landscape, i: int, j: int) -> Any:
    """A batch of points that leads from minimum `i` to minimum `j`, or to an image of it.

    The straight segments between them never rise above `landscape.barrier(i, j)`. On a torus
    the points are not wrapped, so that the segments stay short. In a discrete space each point
    is one move from the last.
    """
    with jax.enable_x64(True):
        device = Device(problem)
        rule, network = rule_of(device, landscape), landscape._record.network
        barrier = landscape.barrier(i, j)
        if np.isinf(barrier):
            raise ValueError(f"No path is known between minima {i} and {j}. Explore for longer.")
        nodes, edges = _walk_tree(network, landscape._nodes[i], landscape._nodes[j])
        routes = [
            network.route(edge)[:: 1 if network.ends[edge, 0] == node else -1]
            for node, edge in zip(nodes, edges, strict=False)
        ]
        line = network.points[nodes[:1]]
        for node, route in zip(nodes[1:], routes, strict=True):
            leg = _leg(device, rule, route, network.points[node])
            line = np.concatenate([line, _carried(device, leg, line[-1])])
        line = line[np.append(True, np.diff(line, axis=0).any(axis=1))]
        if device.space._discrete:
            return problem.space._unravel(states.filled(device, line))
        return problem.space._unravel(_lowered(device, rule, line, barrier))


def _leg(device: Device, rule: Rule, route: np.ndarray, goal: np.ndarray) -> np.ndarray:
    """From an image of one minimum, over a pass, to an image of the next."""
    if device.space._discrete:
        back, on = (plateaus.way_down(device, rule, end) for end in route[[0, -1]])
        back, on = (states.filled(device, way) for way in (back, on))
        route = states.filled(device, route)
    else:
        back, on = trajectories(device, rule, route[[0, -1]])
    leg = np.concatenate([back[:0:-1], route, on[1:]])
    return np.concatenate([leg, device.align(goal[None], leg[-1])])


def _walk_tree(network: Network, start: int, goal: int) -> tuple[list[int], list[int]]:
    """The nodes and the edges on the way through the spanning forest."""
    graph = coo_array(
        (np.ones(len(network.ends)), network.ends.T), shape=[len(network.energies)] * 2
    )
    toward = breadth_first_order(graph.tocsr(), goal, directed=False)[1]
    nodes = [int(start)]
    while nodes[-1] != goal:
        nodes.append(int(toward[nodes[-1]]))
    edge_of = {frozenset(pair): edge for edge, pair in enumerate(network.ends.tolist())}
    return nodes, [edge_of[frozenset(pair)] for pair in itertools.pairwise(nodes)]


def _carried(device: Device, leg: np.ndarray, start: np.ndarray) -> np.ndarray:
    """The image of a polyline that begins at `start`: each point follows the one before."""
    carried = [start]
    for point in leg:
        carried.append(device.align(point, carried[-1]))
    return np.array(carried[1:])


def _lowered(device: Device, rule: Rule, line: np.ndarray, barrier: float) -> np.ndarray:
    """Bend any segment that is too high, such as a chord of a curved flat valley."""
    for _ in range(12):
        tops = lines.segment_tops(device, line[:-1], line[1:])[0]
        high = np.flatnonzero(tops > barrier + window(rule))
        if not len(high):
            return line
        line = np.insert(
            line, high + 1, descend(device, rule, (line[high] + line[high + 1]) / 2).x, axis=0
        )
    warnings.warn(
        f"This path rises to {tops.max():.9g}, above the map's barrier of {barrier:.9g}. The "
        "energy may have features finer than a thousandth of the space; map a smaller space.",
        stacklevel=3,
    )
    return line
