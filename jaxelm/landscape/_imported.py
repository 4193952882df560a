"""A map from another program's minima and passes."""

from typing import Any

import numpy as np

from jaxelm.landscape._census import Census
from jaxelm.landscape._landscape import Landscape
from jaxelm.landscape._network import Network
from jaxelm.landscape._record import Record, Trace
from jaxelm.landscape._report import Report
from jaxelm.landscape._tree import spanning_edges


def from_graph(
    energies: np.ndarray,
    points: np.ndarray,
    layout: dict[str, Any],
    ends: np.ndarray,
    heights: np.ndarray,
    saddles: np.ndarray | None = None,
) -> Landscape:
    """Minima and passes may come in any order, with loops and repeated pairs."""
    order, count = np.argsort(energies, kind="stable"), len(energies)
    floors = energies[ends].max(axis=1)
    ends, sunk = (
        np.argsort(order)[ends],
        int(np.sum((heights < floors) & (np.ptp(ends, axis=1) > 0))),
    )
    heights, zeros = np.maximum(heights, floors), np.zeros(count, int)
    edges = spanning_edges(count, ends, heights)
    routes = np.full((len(edges), points.shape[1]), np.nan) if saddles is None else saddles[edges]
    minima = (energies[order], points[order], np.zeros((count, 0)), zeros, zeros * 0.0)
    passes = (ends[edges], heights[edges], np.ones(len(edges), bool), np.arange(len(edges) + 1))
    notes = [
        f"Imported with {len(ends):,} transition states. Whether any minimum or lower pass is "
        "missing is not known, and nor are mass and volume."
    ]
    if count - len(edges) > 1:
        notes.append(f"The tree is in {count - len(edges):,} parts, with no path between them.")
    if sunk:
        notes.append(f"{sunk:,} transition states lay below a minimum, and were raised to it.")
    report = Report(False, -np.inf, np.nan, np.nan, np.nan, np.nan, 0, 0, 0, 0, 0, 0, tuple(notes))
    tables = (np.arange(count), Census.join([]), Census.join([]), Trace.empty(points), report)
    return Landscape(
        Record(Network(*minima, *passes, routes), *tables, layout, {}, 1.0, np.inf, np.inf)
    )
