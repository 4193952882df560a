"""How the two halves of the chains came to agree (thesis figures 3.3 to 3.5)."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from jaxelm.landscape import Landscape
from jaxelm.landscape.internal import Tree, layout, spanning_edges, view
from jaxelm.plot._branches import Look, draw_tree
from jaxelm.plot._style import axes


def convergence(landscape: Landscape, ax: Sequence[Axes] | None = None) -> np.ndarray:
    """Four panels: minima found by each half of the chains, DE between the halves, and the tree
    that each half has of the lowest minima. Takes and returns four `Axes`."""
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.subplots(2, 2, figsize=(8, 6), layout="constrained")[1]
    if np.size(ax) != 4:  # type: ignore[arg-type]
        raise ValueError("convergence draws on four Axes, such as those of plt.subplots(2, 2).")
    panels = np.array([axes(panel) for panel in np.ravel(ax)])  # type: ignore[arg-type]
    trace = view(landscape).record.trace
    for half, (panel, barriers) in enumerate(zip(panels[2:], trace.barriers, strict=True)):
        name, color = ("First half", "Second half")[half], f"C{half}"
        panels[0].plot(
            trace.steps, trace.minima[:, half], ("o-", "s--")[half], ms=3, color=color, label=name
        )
        found = np.flatnonzero(~np.isnan(np.diag(barriers)))
        panel.set_title(f"{name}: lowest {len(found)} minima", fontsize=10)
        if len(found):
            ends = np.transpose(np.triu_indices(len(found), 1))
            heights = barriers[found[ends[:, 0]], found[ends[:, 1]]]
            edges = spanning_edges(len(found), ends, heights)
            tree = Tree.build(len(found), ends[edges], heights[edges])
            solid = np.full(len(found), layout.VERIFIED)
            draw_tree(panel, tree, np.diag(barriers)[found], solid, color, Look())
    panels[0].set(xscale="symlog", xlabel="Steps", ylabel="Minima found")
    panels[0].legend(frameon=False)
    panels[1].plot(trace.steps, np.round(trace.distance, 9), "o-", ms=3, color="C2")
    panels[1].set(xscale="symlog", xlabel="Steps", ylabel="Distance DE between halves")
    for panel, least in zip(panels, (1, 0.01), strict=False):
        top = max(1.05 * panel.dataLim.ymax, least)
        panel.set_ylim(-0.03 * top, top)
    return panels
