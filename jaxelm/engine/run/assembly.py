"""What a run knows, as a map."""

import contextlib
import dataclasses
from typing import Any, NamedTuple

import numpy as np

from jaxelm.engine.database import Database, identity
from jaxelm.engine.local.gradients import nan_gradient
from jaxelm.engine.run import regions, wording
from jaxelm.engine.run.judge import Verdict
from jaxelm.engine.run.state import Knowledge
from jaxelm.engine.run.status import Stop
from jaxelm.engine.runtime.budget import Spent
from jaxelm.engine.search import Obstacle, Wishes
from jaxelm.engine.search.continuous.multistart import supports_masses
from jaxelm.landscape import Landscape, Report
from jaxelm.landscape.internal import (
    POOL,
    STRICT,
    UNVERIFIED,
    Network,
    Record,
    Stationary,
    Trace,
    judged,
    unseen_share,
)

_SAMPLE_ENTRIES = 2**16
"""Coordinates of the visited points that a map keeps."""
_PROBES = 8
_MEND = "Mend the gradient, which is NaN at some points."


class Extras(NamedTuple):
    """What takes evaluations, and so only a finished map has, as far as its budget allowed."""

    network: Network | None = None
    table: Stationary | None = None
    notes: tuple[str, ...] = ()
    creeping: bool = False
    kinked: bool = False
    advice: str = ""


def extras(known: Knowledge, creeping: bool) -> Extras:
    """All but the table."""
    database, found = known.database, Extras(creeping=creeping)
    assert known.verdict is not None and database.pilot is not None
    with contextlib.suppress(Spent):
        found = found._replace(network=database.local.with_tops(database.edges.network()))
        if fault := nan_gradient(database.local, database.pilot):
            found = found._replace(notes=(fault.text,), advice=_MEND)
        if known.verdict.obstacle is Obstacle.BOUND:
            found = found._replace(kinked=wording.on_a_kink(database))
    return found


def landscape(known: Knowledge, wishes: Wishes, stop: Stop | None, extras: Extras) -> Landscape:
    """With its verdict in words. While the run goes on, there is no `stop`."""
    database = known.database
    network = extras.network or database.edges.network()
    if stop not in (None, Stop.OUTGROWN) and not len(database.listed()):
        raise ValueError(
            f"No minimum was found below max_energy={database.max_energy:g}; the lowest is at "
            f"{network.energies[0]:.7g}. Raise max_energy."
        )
    if (
        cramped := database.local.geometry.cramps(network.points) & (network.shapes != STRICT)
    ).any():
        network = network._replace(shapes=np.where(cramped, UNVERIFIED, network.shapes))
    verdict = _verdict(known, network)
    record = _record(known, network, verdict, extras.table, wishes.temperature)
    bare = Landscape(record)
    notes = wording.describe(verdict, stop, bare, database, extras.creeping, extras.kinked)
    if record.stationary is not None and not (verdict.proof or wishes.around):
        notes += wording.on_transitions(record.stationary.extent)
    if model := database.local.geometry.model:
        notes += model.notes
    record = record._replace(
        report=dataclasses.replace(record.report, notes=notes + extras.notes),
        advice=extras.advice or wording.advice(verdict, stop, bare, database, extras.kinked),
    )
    advice = wording.LONGER * (stop is not None) if wishes.weigh else wording.NOT_WEIGHED
    return Landscape(judged(record, "" if wishes.around else advice))


def _record(
    known: Knowledge,
    network: Network,
    verdict: Verdict,
    stationary: Stationary | None,
    temperature: float,
) -> Record:
    """Without notes. If no minimum is low enough, it lists the lowest."""
    database, history, region = known.database, known.history, known.region
    samples, number = database.samples, database.edges.numbering()
    effort, thermal, around = samples.effort, samples.thermal, database.origin != POOL
    if thermal is not None:
        hottest = min(thermal.hottest, np.inf if region is None else region.critical)
        mixed = thermal.mixed and supports_masses(database, temperature)
        thermal = thermal._replace(hottest=hottest, mixed=mixed)
    listed = np.union1d(number[database.listed()], number[[database.origin]] if around else [0])
    owner = network.owners(np.arange(len(network.energies)), known.settings.min_depth)
    uniform = samples.uniform.relabel(number)
    unseen = unseen_share(uniform.relabel(owner), listed)
    owner = np.where(np.isin(owner, listed), owner, -1)
    energies = np.append(-np.inf, network.energies[_judged(database)])
    up_to = database.cutoff() if verdict.whole else energies[verdict.vouched]
    # The list may end among equal minima.
    unlisted = energies[len(listed) + 1 :].min(initial=np.inf) - database.local.window
    if unlisted < up_to < database.max_energy:
        up_to = energies[energies < unlisted].max()
    complete = verdict.proof and np.isposinf(up_to)
    report = Report(
        converged=verdict.vouched > 0 and bool(up_to > -np.inf),
        up_to=float(up_to),
        unseen=float(verdict.unseen),
        flatness=float(verdict.flatness),
        gelman_rubin=float(verdict.gelman_rubin),
        distance=float(verdict.distance),
        steps=effort.steps,
        descents=effort.descents,
        evaluations=known.evaluations,
        useful=effort.evaluations / max(effort.capacity, 1),
        nonfinite=effort.nonfinite,
        seconds=known.seconds,
        notes=(),
        proven=verdict.proof and bool(up_to > -np.inf),
        unseen_share=0.0 if complete else np.nan if around else unseen,
        min_depth=known.settings.min_depth,
    )
    geometry, visited = database.local.geometry, samples.visited
    kept = slice(_SAMPLE_ENTRIES // geometry.size)
    assert database.pilot is not None
    probes = (database.pilot.starts[kept][-_PROBES:], database.pilot.energies[kept][-_PROBES:])
    checks = (history.steps, history.minima, history.distance, history.halves)
    return Record(
        network=network,
        owner=owner,
        census=samples.census.relabel(number),
        uniform=uniform,
        trace=Trace(*checks, visited.x[kept], visited.group[kept] % 2, *probes),
        report=report,
        layout=geometry.layout(),
        descent=identity.signature(database.local),
        temperature=temperature,
        max_energy=database.max_energy,
        cutoff=database.cutoff(),
        thermal=thermal and thermal.relabel(number),
        critical=np.inf if region is None else region.critical,
        finite_volume=region is None or region.encloses,
        stationary=stationary and stationary.relabel(number),
        barriers=known.barriers,
        masses=geometry.masses * geometry.contained
        or (1.0,) * (geometry.size // 3) * geometry.pinned,
        pinned=geometry.pinned,
        around=around,
        sites=tuple(geometry.model.shapes) if geometry.model else (),
        runs=(f"seed {known.settings.seed}", *map(str, known.earlier_runs)),
    )


def _judged(database: Database) -> Any:
    """The network's nodes that a verdict counts."""
    return database.ranks(database.deep()) if database.min_depth else slice(None)


def _verdict(known: Knowledge, network: Network) -> Verdict:
    """The judge's, for no minimum above the lowest that the region's edge puts in doubt."""
    database, verdict = known.database, known.verdict
    assert verdict is not None
    if known.region is None:
        return verdict
    energies = network.energies[rows := _judged(database)]
    doubted = regions.doubted(database.local.geometry, network)[rows].any(axis=(1, 2))
    limit = energies[doubted].min(initial=known.region.beyond) - database.local.window
    sure = int(np.sum(energies < limit))
    if limit > database.cutoff() or np.isinf(limit) or verdict.vouched < sure:
        return verdict
    return verdict._replace(vouched=sure, whole=False, obstacle=Obstacle.EDGE)
