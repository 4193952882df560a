"""Whether a run's verdict survives what was learnt after it."""

import numpy as np

from jaxelm.landscape import Landscape
from jaxelm.landscape.internal import view


def stands(run: Landscape, number: np.ndarray, merged: Landscape, window: float) -> bool:
    """Whether a larger map adds no minimum and lowers no barrier where this run vouched."""
    old, new = view(run).record.network, view(merged).record.network
    up_to = run.report.up_to + window
    nodes = number[old.energies <= up_to]
    if len(nodes) != np.sum(new.energies <= up_to):
        return False
    if not (len(nodes) and view(run).record.barriers):
        return True
    before, after = old.tree().restrict(np.arange(len(nodes))), new.tree().restrict(nodes)
    was, now = (tree.heights[tree.escapes()] for tree in (before, after))
    return bool(np.allclose(was, now, rtol=0, atol=2 * window))
