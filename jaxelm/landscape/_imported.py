"""A map from another program's minima and passes."""

from typing import Any

import numpy as np

from jaxelm.landscape._census import Census
from jaxelm.landscape._landscape import Landscape
from jaxelm.landscape._network import STRICT, Network
from jaxelm.landscape._record import Record, Trace
from jaxelm.landscape._report import Report
from jaxelm.landscape._stationary import UNKNOWN_ORDER, Extent, Saddles, Stationary, Wells
from jaxelm.landscape._tree import spanning_edges

_HARMONIC = (
    "Masses are harmonic: they follow from the curvatures alone. So do the mean energy and the "
    "heat capacity, to which each vibration would add T/2 and 1/2."
)


def from_graph(
    energies: np.ndarray,
    points: np.ndarray,
    layout: dict[str, Any],
    ends: np.ndarray,
    heights: np.ndarray,
    *,
    tops: np.ndarray | None = None,
    wells: np.ndarray | None = None,
    saddles: np.ndarray | None = None,
) -> Landscape:
    """Minima and passes may come in any order, with loops and repeated pairs.

    `tops` are the passes' points. `wells` and `saddles` have a row for each minimum and each pass:
    its log product of curvatures, and its symmetry order.
    """
    order, count = np.argsort(energies, kind="stable"), len(energies)
    number = np.argsort(order)
    raised = np.maximum(heights, energies[ends].max(axis=1))
    sunk = int(np.sum((heights < raised) & (ends[:, 0] != ends[:, 1])))
    ends = number[ends]
    edges = spanning_edges(count, ends, raised)
    tops = np.full((len(ends), points.shape[1]), np.nan) if tops is None else tops
    network = Network(
        energies=energies[order],
        points=points[order],
        features=np.zeros((count, 0)),
        shapes=np.full(count, STRICT),
        radii=np.zeros(count),
        ends=ends[edges],
        heights=raised[edges],
        verified=np.ones(len(edges), bool),
        offsets=np.arange(len(edges) + 1),
        waypoints=tops[edges],
    )
    notes = [
        f"Imported with {len(ends):,} transition states. Whether any minimum or lower pass is "
        f"missing is not known, and nor {'are mass and' if wells is None else 'is'} volume."
    ]
    if wells is not None:
        notes.append(_HARMONIC)
    if count - len(edges) > 1:
        notes.append(f"The tree is in {count - len(edges):,} parts, with no path between them.")
    if sunk:
        notes.append(f"{sunk:,} transition states lie below a minimum. The tree raises them to it.")
    wells = np.zeros((0, 2)) if wells is None else wells
    saddles = np.tile([np.nan, UNKNOWN_ORDER], (len(ends), 1)) if saddles is None else saddles
    stationary = Stationary(
        Wells(number[: len(wells)], wells[:, 0].astype(float), wells[:, 1].astype(int)),
        Saddles(ends, heights, tops, tops[:, :0], saddles[:, 0], saddles[:, 1].astype(int)),
        Extent.READ,
    )
    report = Report(False, -np.inf, np.nan, np.nan, np.nan, np.nan, 0, 0, 0, 0, 0, 0, tuple(notes))
    tables = (np.arange(count), Census.join([]), Census.join([]), Trace.empty(points), report)
    return Landscape(
        Record(network, *tables, layout, {}, 1.0, np.inf, np.inf, stationary=stationary)
    )
