"""A run's state as a map."""

import dataclasses

import numpy as np

from jaxelm.engine.atlas import Atlas
from jaxelm.engine.run import wording
from jaxelm.engine.run.state import RunState, Stop
from jaxelm.landscape import Landscape, Report
from jaxelm.landscape.internal import Census, Record, Thermal, Trace, judged, unseen_share

_SAMPLE_ENTRIES = 2**16
"""Coordinates of the visited points that a map keeps."""


def record(
    state: RunState,
    atlas: Atlas,
    census: Census,
    uniform: Census,
    thermal: Thermal | None,
    temperature: float,
) -> Record:
    """The map so far, without notes. If no minimum is low enough, it lists the lowest."""
    verdict, effort, history = state.schedule.verdict, state.explorer.effort, state.history
    assert verdict is not None
    network, number = atlas.passes.network(), atlas.passes.numbering()
    listed = np.union1d(number[atlas.listed()], [0])
    owner = np.full(len(network.energies), -1)
    owner[listed] = listed
    up_to = (
        atlas.cutoff() if verdict.whole else np.append(-np.inf, network.energies)[verdict.vouched]
    )
    uniform = uniform.relabel(number)
    complete = verdict.proof and np.isinf(up_to)
    report = Report(
        converged=verdict.vouched > 0,
        up_to=float(up_to),
        unseen=float(verdict.unseen),
        flatness=float(verdict.flatness),
        gelman_rubin=float(verdict.gelman_rubin),
        distance=float(verdict.distance),
        steps=effort.steps,
        descents=effort.descents,
        evaluations=effort.evaluations,
        useful=effort.useful / max(effort.evaluations, 1),
        nonfinite=effort.nonfinite,
        seconds=state.schedule.seconds,
        notes=(),
        unseen_share=0.0 if complete else unseen_share(uniform, listed),
    )
    geometry, visited = atlas.local.geometry, state.explorer.visited
    kept = slice(_SAMPLE_ENTRIES // geometry.size)
    checks = (history.steps, history.minima, history.distance, history.halves)
    return Record(
        network=network,
        owner=owner,
        census=census.relabel(number),
        uniform=uniform,
        trace=Trace(*checks, visited.x[kept], visited.group[kept] % 2),
        report=report,
        layout=geometry.layout(),
        descent=atlas.registry.signature(),
        temperature=temperature,
        max_energy=atlas.max_energy,
        cutoff=atlas.cutoff(),
        thermal=thermal and thermal.relabel(number),
    )


def described(
    record: Record, state: RunState, atlas: Atlas, creeping: bool, stop: Stop, weigh: bool
) -> Landscape:
    """The finished map, with its verdict in words."""
    if not len(atlas.listed()):
        raise ValueError(
            f"No minimum was found below max_energy={atlas.max_energy:g}; the lowest is at "
            f"{record.network.energies[0]:.7g}. Raise max_energy."
        )
    assert state.schedule.verdict is not None
    notes = wording.describe(state.schedule.verdict, stop, Landscape(record), atlas, creeping)
    record = record._replace(report=dataclasses.replace(record.report, notes=notes))
    return Landscape(judged(record, wording.LONGER if weigh else wording.NOT_WEIGHED))
