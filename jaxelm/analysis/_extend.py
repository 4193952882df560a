"""Add the basins of some points to a map."""

import dataclasses
from typing import Any

import jax
import numpy as np

from jaxelm.analysis._points import basins
from jaxelm.analysis._restore import restore, restore_passes, stands
from jaxelm.engine.device import Device
from jaxelm.engine.refinement import refinement_for
from jaxelm.landscape import Landscape
from jaxelm.landscape._census import POOL
from jaxelm.problem import Problem

_WORK = 100_000
"""Evaluations for joining each new minimum to the tree."""


def extend(problem: Problem, landscape: Landscape, points: Any) -> Landscape:
    """The map with the basin of every point in a batch listed, and joined to the tree.

    Minima are numbered anew, so `locate` again. A basin that the chains never sampled has no mass
    or volume. If something new turns up where the map had converged, the verdict is withdrawn.
    """
    with jax.enable_x64(True):
        registry, (number,) = restore(Device(problem), [landscape])
        known = len(registry.nodes.x)
        reached = basins(registry, points)
        reached = np.unique(reached[reached != POOL])
        if np.isin(reached, number[landscape._labels >= 0]).all():
            return landscape
        passes = restore_passes(registry, [landscape], [number])
        refiner = refinement_for(passes, 1e6 * registry.window)
        refiner.attach(known, _WORK * (len(registry.nodes.x) - known))
    network, final = passes.network()
    record, number, nodes = landscape._record, final[number], np.arange(len(network.energies))
    owner = np.where(network.energies <= landscape.energies[-1], nodes, -1)
    owner[number] = np.append(number, -1)[record.owner]
    owner[final[reached]] = np.where(owner < 0, nodes, owner)[final[reached]]
    record = record._replace(
        network=network,
        owner=owner,
        census=record.census.relabel(number),
        uniform=record.uniform.relabel(number),
    )
    report, added = record.report, Landscape(record)
    note = f"Minima added after the run: {len(added) - len(landscape):,}."
    if stands(landscape, number, added, registry.window):
        report = dataclasses.replace(report, notes=(*report.notes, note))
    else:
        verdict = (
            "Not converged: an added point led to a minimum or a lower barrier in the range that "
            "the run had vouched for. Explore again with such points as starts."
        )
        report = dataclasses.replace(report, converged=False, up_to=-np.inf, notes=(verdict, note))
    return Landscape(record._replace(report=report))
