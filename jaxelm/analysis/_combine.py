"""Two or more maps of one problem: their distance, and their union."""

import dataclasses
from collections.abc import Iterable
from typing import Any

import numpy as np

from jaxelm.analysis._embed import Metric
from jaxelm.analysis._standing import stands
from jaxelm.engine.session import Database, Session, identity, in_64_bits
from jaxelm.landscape import Landscape, Report
from jaxelm.landscape.internal import (
    Census,
    Record,
    Thermal,
    common_layout,
    judged,
    map_distance,
    unite,
    united,
    unseen_share,
    view,
)
from jaxelm.problem import Problem


def distance(
    problem: Problem,
    a: Landscape,
    b: Landscape,
    *,
    weights: tuple[float, float, float] = (1, 1, 1),
    metric: Metric | None = None,
) -> float:
    """The distance DE between two maps, which is 0 when they have the same minima and tree.

    The smaller set of minima is matched into the larger. DE is the sum, with these `weights`, of
    the mean distance between matched minima in units of the space's size, the mean difference of
    their barriers in units of the trees' span, and the relative difference of the two counts.
    `metric(p, q)` replaces the distance between two minima; see `aog.metric`.
    """
    if len(weights) != 3 or not all(0 <= weight < np.inf for weight in weights):
        raise ValueError(f"weights must be three finite numbers, none negative; got {weights}.")
    with in_64_bits():
        session = Session(problem)
        for landscape in (a, b):
            session.check(landscape)
        if metric is None:
            others = view(b).points
            gaps = np.array([session.distance(point, others) for point in view(a).points])
        else:
            ours, theirs = ([one.minimum(k) for k in range(len(one))] for one in (a, b))
            gaps = np.array([[metric(p, q) for q in theirs] for p in ours], float)
    return map_distance(gaps, a.barriers(), b.barriers(), weights)


def merge(problem: Problem | None, landscapes: Iterable[Landscape]) -> Landscape:
    """One map from independent runs on the same problem, made with different seeds.

    It has all their minima and transition states, and pools their samples for mass, volume and
    log Z, at the first map's temperature. It lists every minimum that all the runs would have
    listed, whatever `lowest` or `simplify` have hidden, at their greatest `min_depth`. Of maps
    that share a seed, or a run that they were merged or went on from, only the longest one's
    samples count.

    With None for the problem, minima are matched by what the maps have stored. That serves unless
    some have flat or sharp bottoms.
    """
    maps = list(landscapes)
    if not maps:
        raise ValueError("merge needs at least one landscape.")
    records = [view(landscape).record for landscape in maps]
    if problem is None:
        window = _common_window(records)
        (network, numbers), layout = unite(records, window), common_layout(records)
    else:
        with in_64_bits():
            database, nodes = Session(problem).restore(maps)
            network = database.local.with_tops(database.edges.network())
            records = [_with_features_of(database, record) for record in records]
        window, layout = database.local.window, database.local.geometry.layout()
        numbers = [database.edges.numbering()[node] for node in nodes]
    if len({record.max_energy for record in records}) > 1:
        raise ValueError("The maps differ in max_energy, which defines volume. Use one value.")

    runs = _independent(dict(enumerate(records)))
    cutoff = min(record.cutoff for record in records)
    depth = max(record.report.min_depth for record in records)
    owner = network.owners(np.arange(len(network.energies)), depth)
    listed = (network.energies <= cutoff + window)[owner]
    renamed = [record.relabel(number) for record, number in zip(records, numbers, strict=True)]
    relabelled = [renamed[k] for k in runs]
    thermals = {k: record.thermal for k, record in enumerate(renamed) if record.thermal}
    weighed = [thermals[k] for k in _independent({k: records[k] for k in thermals})]
    tables = [record.stationary for record in renamed if record.stationary is not None]
    merged = records[0]._replace(
        network=network,
        layout=layout,
        owner=np.where(listed, owner, -1),
        report=dataclasses.replace(records[0].report, min_depth=depth),
        census=Census.of_runs([(record.census, record.report.steps) for record in relabelled]),
        uniform=Census.join([record.uniform for record in relabelled]),
        thermal=Thermal.pooled(weighed, records[0].temperature),
        cutoff=cutoff,
        stationary=united(tables, network, window),
        runs=tuple(sorted({name for record in records for name in record.runs})),
    )
    whole = Landscape(merged)
    standing = [
        record
        for run, number, record in zip(maps, numbers, records, strict=True)
        if record.around or stands(run, number, whole, window)
    ]
    sought = any(record.barriers for record in records)
    # A verdict on the minima alone does not stand for a map with barriers.
    vouching = [
        record.report for record in standing if record.barriers == sought and not record.around
    ]
    refuted = len(records) - len(standing)
    report = _joint_report([records[k].report for k in runs], vouching, refuted, cutoff)
    report = dataclasses.replace(report, min_depth=depth)
    merged = merged._replace(barriers=sought, mass_note=None, around=all(r.around for r in records))
    if report.unseen_share != 0:
        share = unseen_share(merged.uniform.relabel(owner), np.flatnonzero(listed))
        report = dataclasses.replace(report, unseen_share=share)
    if merged.thermal is not None and refuted:
        merged = merged._replace(thermal=merged.thermal._replace(mixed=False))
    advice = "" if report.converged else "Run for longer."
    return Landscape(judged(merged._replace(report=report, advice=advice)))


def _independent(records: dict[int, Record]) -> list[int]:
    """The maps whose samples count: those with most first, and none that repeats another's."""
    chosen: list[int] = []
    counted: set[str] = set()
    for k in sorted(records, key=lambda k: -records[k].report.steps):
        if counted.isdisjoint(records[k].runs):
            chosen.append(k)
            counted.update(records[k].runs)
    return sorted(chosen)


def _with_features_of(database: Database, record: Record) -> Record:
    """Those of a map's saddles depend on the region that it was made in."""
    if (table := record.stationary) is None:
        return record
    features = identity.sketch(database.local.program.fingerprint(table.saddles.points))
    return record._replace(
        stationary=table._replace(saddles=table.saddles._replace(features=features))
    )


def _common_window(records: list[Record]) -> float:
    """How closely energies must agree, once the maps are seen to be of one problem."""
    first = records[0]
    for k, record in enumerate(records):
        if not record.descent:
            raise ValueError(f"Map {k} was imported, so its minima cannot be matched to others.")
        if record.layout == first.layout and np.any(record.region != first.region):
            raise ValueError(
                f"Maps 0 and {k} cover different regions, so merge needs their problem."
            )
        ours, theirs = first.descent["marks"], record.descent["marks"]
        if record.layout != first.layout or not np.allclose(ours, theirs, 1e-9, 1e-12):
            raise ValueError(
                f"Map {k} is of another problem than map 0. Merge only runs with the same data and "
                "options."
            )
    return max(record.descent["window"] for record in records)


def _joint_report(
    reports: list[Report], standing: list[Report], refuted: int, cutoff: float
) -> Report:
    best = max(standing or reports, key=lambda report: report.up_to)
    up_to = min(best.up_to, cutoff) if standing and not refuted else -np.inf
    if refuted:
        verdict = (
            "Not converged: one run has a minimum or a lower barrier in a range that another "
            "vouched for. Run for longer."
        )
    elif up_to == -np.inf:
        verdict = "Not converged: none of the runs had converged. Run for longer."
    else:
        reach = "every listed minimum" if up_to == np.inf else f"up to energy {up_to:.7g}"
        verdict = f"Converged: {reach}, as one run found and no other contradicts."
    counts = ("steps", "descents", "evaluations", "nonfinite", "seconds")
    totals: dict[str, Any] = {
        name: sum(getattr(report, name) for report in reports) for name in counts
    }
    note = f"Merged from {len(reports)} distinct runs; the checks are those of the best one."
    converged = bool(up_to > -np.inf)
    return dataclasses.replace(
        best,
        converged=converged,
        proven=converged and best.proven,
        up_to=up_to,
        notes=(verdict, note),
        **totals,
    )
