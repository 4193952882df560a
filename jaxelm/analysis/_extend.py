"""Add the basins of some points to a map."""

import dataclasses
from typing import Any

import numpy as np

from jaxelm.analysis._points import basins
from jaxelm.analysis._standing import stands
from jaxelm.engine.session import Session, in_64_bits
from jaxelm.landscape import Landscape
from jaxelm.landscape.internal import POOL, Extent, judged, view
from jaxelm.problem import Problem

_WORK = 100_000
"""Evaluations for joining each new minimum to the tree."""


def extend(problem: Problem, landscape: Landscape, points: Any) -> Landscape:
    """The map with the basin of every point in a batch listed, and joined to the tree.

    Minima are numbered anew, so `locate` again. A basin that no sample met has only a bound on its
    mass and volume. If something new turns up where the map had converged, the verdicts are
    withdrawn.
    """
    with in_64_bits():
        session = Session(problem)
        database, (number,) = session.restore([landscape])
        known = len(database.minima.nodes.x)
        reached = basins(session, database, points)
        reached = np.unique(reached[reached != POOL])
        if np.isin(reached, number[view(landscape).labels >= 0]).all():
            return landscape
        session.attach(database, known, _WORK * (len(database.minima.nodes.x) - known))
        network, final = (
            database.local.with_tops(database.edges.network()),
            database.edges.numbering(),
        )
    record, number, nodes = view(landscape).record, final[number], np.arange(len(network.energies))
    owner = np.where(network.energies <= landscape.energies[-1], nodes, -1)
    owner[number] = np.append(number, -1)[record.owner]
    owner[final[reached]] = np.where(owner < 0, nodes, owner)[final[reached]]
    if record.report.min_depth:
        owner = network.owners(nodes, record.report.min_depth)
        shown = np.append(number[view(landscape).nodes], final[reached])
        owner = np.where(np.isin(owner, owner[shown]), owner, -1)
    record = record.relabel(number)._replace(network=network, owner=owner)
    if record.stationary is not None:
        record = record._replace(stationary=record.stationary._replace(extent=Extent.TREE))
    report, added = record.report, Landscape(record)
    note = f"Minima added after the run: {len(added) - len(landscape):,}."
    if stands(landscape, number, added, database.local.window):
        report = dataclasses.replace(report, notes=(*report.notes, note))
    else:
        advice = "Explore again with the added points as starts."
        verdict = (
            "Not converged: an added point led to a minimum or a lower barrier in the range that "
            f"the run had vouched for. {advice}"
        )
        report = dataclasses.replace(
            report, converged=False, up_to=-np.inf, proven=False, notes=(verdict, note)
        )
        record = record._replace(mass_note=None, advice=advice)
        if record.thermal is not None:
            doubted = record.thermal._replace(mixed=False)
            return Landscape(judged(record._replace(report=report, thermal=doubted)))
    return Landscape(record._replace(report=report))
