"""The way from one minimum to another over their barrier."""

import itertools
import warnings
from typing import Any

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import breadth_first_order

from jaxelm.engine.session import Local, Session, in_64_bits
from jaxelm.landscape import Landscape
from jaxelm.landscape.internal import Network, view
from jaxelm.problem import Problem


def path(problem: Problem, landscape: Landscape, i: int, j: int, *, steepest: bool = False) -> Any:
    """A batch of points that leads from minimum `i` to minimum `j`, or to an image of it.

    The straight segments between them never rise above `landscape.barrier(i, j)`. On a torus
    the points are not wrapped, so that the segments stay short, and on a sphere the segments are
    great arcs. In a discrete space each point is one move from the last.

    With `steepest` it is the steepest-descent path on either side of each saddle, integrated
    closely. By default it is the map's own descent, which takes fewer evaluations and cuts corners.
    """
    with in_64_bits():
        session = Session(problem)
        local = session.local(landscape)
        network = view(landscape).record.network
        barrier = landscape.barrier(i, j)
        if np.isinf(barrier):
            raise ValueError(f"No path is known between minima {i} and {j}. Explore for longer.")
        nodes, edges = _walk_tree(network, view(landscape).nodes[i], view(landscape).nodes[j])
        # A discrete route stands for its path in one direction only, so it is filled first.
        routes = [
            local.filled(network.route(edge))[:: 1 if network.ends[edge, 0] == node else -1]
            for node, edge in zip(nodes, edges, strict=False)
        ]
        line = network.points[nodes[:1]]
        for node, route in zip(nodes[1:], routes, strict=True):
            leg = _leg(local, route, network.points[node], steepest)
            line = np.concatenate([line, _carried(session, leg, line[-1])])
        line = line[np.append(True, np.diff(line, axis=0).any(axis=1))]
        line, top = local.lowered(line, barrier)
    if top > barrier + local.window:
        warnings.warn(
            f"This path rises to {top:.9g}, above the map's barrier of {barrier:.9g}. The energy "
            "may have features finer than a thousandth of the space; map a smaller space.",
            stacklevel=2,
        )
    return session.geometry.unravel(session.geometry.arcs(line)[0])


def _leg(local: Local, route: np.ndarray, goal: np.ndarray, steepest: bool) -> np.ndarray:
    """From an image of one minimum, over a pass, to an image of the next."""
    back, on = (local.way_down(end, steepest) for end in route[[0, -1]])
    if steepest and not local.geometry.discrete:
        usual = local.descend(route[[0, -1]]).x
        gaps = local.program.distance(usual, np.array([back[-1], on[-1]]))
        if np.any(gaps > local.grains[0]):
            raise ValueError(
                "The steepest-descent path from a saddle ends at another place than the map's own "
                "descent. Leave steepest out, for the path by which the map joins these minima."
            )
    leg = np.concatenate([back[:0:-1], route, on[1:]])
    return np.concatenate([leg, local.program.align(goal[None], leg[-1])])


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


def _carried(session: Session, leg: np.ndarray, start: np.ndarray) -> np.ndarray:
    """The image of a polyline that begins at `start`: each point follows the one before."""
    carried = [start]
    for point in leg:
        carried.append(session.align(point, carried[-1]))
    return np.array(carried[1:])
