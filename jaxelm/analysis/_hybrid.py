"""Walk on a grid, then polish in the continuous space (thesis section 4.2.4)."""

import dataclasses
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from jaxelm.engine import explore
from jaxelm.engine.session import Database, Session, identity, in_64_bits
from jaxelm.landscape import Landscape
from jaxelm.landscape.internal import POOL, Record, view
from jaxelm.problem import Problem, flat_batch
from jaxelm.spaces.geometry import Geometry

_LEADS = 3
"""Passes of the grid that are followed, for each minimum."""
_WORK = 20_000
"""Evaluations for each minimum, to look for passes that the grid did not suggest."""


def hybrid(problem: Problem, grid: Problem, **options: Any) -> Landscape:
    """Map a continuous `problem` by walking on `grid`, the same energy at some of its points.

    The grid's minima are polished, which merges those of one basin. Its passes are lowered by
    ridge descent on meshes of half the spacing, again and again, and then finished as saddles.
    Mass and volume count grid points. A basin that holds no minimum of the grid can be missed,
    so the map never counts as converged.

    `options` go to `explore(grid)`, and a budget covers only that walk.
    """
    states = Geometry(grid.space)
    if Geometry(problem.space).discrete or not states.discrete:
        raise ValueError("hybrid takes a continuous problem, and then its version on a grid.")

    def lift(x: np.ndarray) -> np.ndarray:
        return flat_batch(problem.space, states.unravel(x), "The grid's points")

    with in_64_bits():
        session, pilot = Session(problem), Session(grid).pilot()
        some = pilot.starts[:4]
        ours = session.evaluate(session.confined(lift(some), "The grid's points"))
        if not np.allclose(ours, pilot.energies[:4]):
            raise ValueError("The two problems differ in energy. Build both from the same data.")
        options["weigh"] = False
        walked = view(explore(grid, **options)).record
        began, old = time.monotonic(), walked.network
        database = Database(session.local())
        nodes = database.minima.label(lift(old.points))
        if (nodes == POOL).all():
            raise ValueError("No minimum of the grid descends to one of the continuous problem.")
        lattice = states.lattice
        steps = np.zeros((len(lattice.sites), states.size))
        steps[np.arange(len(steps))[:, None], lattice.sites] = lattice.offsets * (
            lattice.factors == 1
        )
        directions = lift(steps + some[0]) - lift(some[:1])

        between = np.flatnonzero(np.diff(nodes[old.ends], axis=1))[: _LEADS * len(set(nodes))]
        ways = [
            lift(np.vstack([old.points[a], old.route(edge), old.points[b]]))
            for edge, (a, b) in zip(between, old.ends[between], strict=True)
        ]
        if ways:
            session.descend_ridges(database, ways, directions[directions.any(axis=1)])
        session.attach(database, 0, _WORK * len(database.minima.ranked))
        return _assemble(database, walked, nodes, lift, time.monotonic() - began)


def _assemble(
    database: Database,
    walked: Record,
    nodes: np.ndarray,
    lift: Callable[[np.ndarray], np.ndarray],
    seconds: float,
) -> Landscape:
    network = database.edges.network()
    number = np.append(database.edges.numbering(), POOL)[nodes]
    advice = "Use explore on the continuous problem for a verdict."
    notes = (
        f"Not converged: a basin that holds no minimum of the grid may be missing. {advice}",
        f"Minima of the grid: {len(nodes):,}. Mass and volume count its points.",
        f"On the grid: {walked.report.notes[0]}",
    )
    report = dataclasses.replace(
        walked.report,
        converged=False,
        up_to=-np.inf,
        proven=False,
        seconds=walked.report.seconds + seconds,
        notes=notes,
    )
    record = walked.relabel(number)._replace(
        network=network,
        owner=np.arange(len(network.energies)),
        trace=walked.trace._replace(samples=lift(walked.trace.samples)),
        report=report,
        advice=advice,
        layout=database.local.geometry.layout(),
        descent=identity.signature(database.local),
    )
    return Landscape(record)
