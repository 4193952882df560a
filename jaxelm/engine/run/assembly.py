"""A run's state as a map."""

import dataclasses

import numpy as np

from jaxelm.engine.atlas import Atlas
from jaxelm.engine.local.gradients import nan_gradient
from jaxelm.engine.run import regions, wording
from jaxelm.engine.run.judge import Obstacle, Verdict
from jaxelm.engine.run.state import RunState, Stop
from jaxelm.landscape import Landscape, Report
from jaxelm.landscape.internal import (
    Census,
    Network,
    Record,
    Stationary,
    Thermal,
    Trace,
    judged,
    unseen_share,
)

_SAMPLE_ENTRIES = 2**16
"""Coordinates of the visited points that a map keeps."""


def record(
    state: RunState,
    atlas: Atlas,
    census: Census,
    uniform: Census,
    thermal: Thermal | None,
    stationary: Stationary | None,
    temperature: float,
) -> Record:
    """The map so far, without notes. If no minimum is low enough, it lists the lowest."""
    effort, history = state.explorer.effort, state.history
    network, number = atlas.passes.network(), atlas.passes.numbering()
    verdict = _verdict(state, atlas, network)
    region = state.region
    if region is not None and thermal is not None:
        thermal = thermal._replace(hottest=min(thermal.hottest, region.critical))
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
        useful=effort.evaluations / max(effort.capacity, 1),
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
        critical=np.inf if region is None else region.critical,
        finite_volume=region is None or region.encloses,
        stationary=stationary and stationary.relabel(number),
    )


def _verdict(state: RunState, atlas: Atlas, network: Network) -> Verdict:
    """The judge's, for no minimum above the lowest that the region's edge puts in doubt."""
    verdict = state.schedule.verdict
    assert verdict is not None
    if state.region is None:
        return verdict
    energies = network.energies
    doubted = regions.doubted(atlas.local.geometry, network).any(axis=(1, 2))
    limit = energies[doubted].min(initial=state.region.beyond) - atlas.local.window
    sure = int(np.sum(energies < limit))
    if limit > atlas.cutoff() or np.isinf(limit) or verdict.vouched < sure:
        return verdict
    return verdict._replace(vouched=sure, whole=False, obstacle=Obstacle.EDGE)


def described(
    record: Record, state: RunState, atlas: Atlas, creeping: bool, stop: Stop, weigh: bool
) -> Landscape:
    """The finished map, with its verdict in words."""
    if not len(atlas.listed()):
        raise ValueError(
            f"No minimum was found below max_energy={atlas.max_energy:g}; the lowest is at "
            f"{record.network.energies[0]:.7g}. Raise max_energy."
        )
    verdict = _verdict(state, atlas, record.network)
    notes = wording.describe(verdict, stop, Landscape(record), atlas, creeping)
    if record.stationary is not None:
        notes += wording.on_transitions(record.stationary.extent)
    with atlas.local.program.clock.allowing():
        network = atlas.local.with_tops(record.network)
        if fault := nan_gradient(atlas.local, state.pilot):
            notes += (fault.text,)
    record = record._replace(
        network=network, report=dataclasses.replace(record.report, notes=notes)
    )
    return Landscape(judged(record, wording.LONGER if weigh else wording.NOT_WEIGHED))
