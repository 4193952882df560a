"""Whether a run's verdict survives what was learnt after it."""

import numpy as np

from jaxelm.landscape import Landscape
from jaxelm.landscape.internal import Network, view

_COARSE = 0.05
"""Of a basin's depth: how far the barriers of a coarse map may be off."""


def stands(run: Landscape, number: np.ndarray, merged: Landscape, window: float) -> bool:
    """Whether a larger map adds no minimum and lowers no barrier where this run vouched."""
    old, new = view(run).record.network, view(merged).record.network
    up_to = run.report.up_to + window
    depth = merged.report.min_depth
    own, all_ = (_deep(network, depth, up_to) for network in (old, new))
    if len(nodes := number[own]) != len(all_):
        return False
    if not (len(nodes) and view(run).record.barriers):
        return True
    before, after = old.tree().restrict(own), new.tree().restrict(nodes)
    was, now = (tree.heights[tree.escapes()] for tree in (before, after))
    slack = _COARSE * np.nan_to_num(was - old.energies[own], posinf=0) * (depth > 0)
    return bool(np.allclose(was, now, rtol=0, atol=2 * window + slack))


def _deep(network: Network, min_depth: float, up_to: float) -> np.ndarray:
    every = np.arange(len(network.energies))
    return every[(network.owners(every, min_depth) == every) & (network.energies <= up_to)]
