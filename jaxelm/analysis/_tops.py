"""The point at the top of a pass."""

import numpy as np

from jaxelm.engine.session import Local
from jaxelm.landscape.internal import Network


def pass_top(
    local: Local, network: Network, edge: int, level: bool = False
) -> tuple[np.ndarray, bool]:
    """A batch of one point: the saddle at the top of a pass, or else that top; and which it is.

    With `level`, only a saddle at the pass's own height will do.
    """
    route = network.route(edge)
    if network.verified[edge] and (known := local.saddle_in(route)) is not None:
        return known[None], True
    top, saddle, energy = local.top_of(route)
    miss = abs(energy - network.heights[edge])
    found = bool(miss <= local.window if level else np.isfinite(miss))
    return (saddle if found else top)[None], found
