"""The point that sets a barrier."""

import numpy as np

from jaxelm.landscape._view import View

_REMEDY = "Take the highest point of jaxelm.path(problem, landscape, i, j) instead."


def saddle_of(view: View, i: int, j: int) -> np.ndarray:
    """As a flat point, for two different minima."""
    network, edge = view.record.network, view.tree.edge(i, j)
    if np.isinf(view.tree.heights[edge]):
        raise ValueError(f"No path is known between minima {i} and {j}. Explore for longer.")
    if len(network.tops):
        return network.tops[edge]
    route = network.route(edge)
    if not view.verified[edge]:
        raise ValueError(
            f"The barrier between minima {i} and {j} is only an upper bound, with no saddle. "
            f"Explore for longer. Or: {_REMEDY}"
        )
    imported = not view.record.descent
    if imported and np.isnan(route).any():
        raise ValueError("This map was imported without the coordinates of its saddles.")
    if not imported and (route.dtype.kind != "f" or len(route) != 3):
        raise ValueError(f"This map does not hold the top between minima {i} and {j}. {_REMEDY}")
    return route[len(route) // 2]
