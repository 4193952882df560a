"""The map of a run in which no descent reached a minimum that could be verified."""

import numpy as np

from jaxelm.engine.atlas import Atlas
from jaxelm.engine.local import lines, local_for
from jaxelm.engine.local.descents import Ends
from jaxelm.engine.run import regions
from jaxelm.engine.runtime.rows import take
from jaxelm.landscape import Landscape, Report
from jaxelm.landscape.internal import UNVERIFIED, Census, Network, Record, Trace

_LISTED = 8
_SCAN = 65
"""Points on the line from each to the lowest."""
_ROOM = 10.0
"""The factor by which the region of an unbounded space is widened for them."""
_DESCENDING = 0.7
"""The share of the time left in which they go on down."""
_WALLED = 0.5
"""With this share of the lowest ends against a wall, the energy is at fault."""


class NoMinimum(Exception):
    """Ends a run, with the empty atlas and the ends of the descents as its arguments."""


def lowest_ends(atlas: Atlas, ends: Ends, temperature: float) -> Landscape:
    """The lowest of some ends, joined by straight lines. Ends against a wall are refused."""
    program, tried = atlas.local.program, len(ends.x)
    clock = program.clock
    if program.geometry.unbounded:  # No minimum has shown how far the region must reach.
        program.move_to(regions.scaled(program.geometry, _ROOM))
        with clock.allowing():
            local = local_for(program, atlas.local.rule)
            atlas = Atlas(local, max_minima=atlas.max_minima, max_energy=atlas.max_energy)
    local = atlas.local
    ends = take(ends, np.argsort(ends.energy, kind="stable")[: min(_LISTED, atlas.max_minima)])
    with clock.allowing():
        if local.geometry.discrete or local.walled(ends).mean() >= _WALLED:
            raise ValueError(
                f"None of {tried} descents reached a minimum; the lowest ended at energy "
                f"{ends.energy[0]:.7g}. The energy may fall without limit, or towards a place "
                "where it jumps or is not finite: bound the space short of that, or use a penalty "
                "that grows smoothly."
            )
    with clock.at_most(_DESCENDING * clock.left):
        for _ in local.descender.working(local.rule, ends):
            pass
    with clock.allowing():
        x = local.geometry.wrap(ends.x)
        energies = program.evaluate(x)
        x, energies = take((x, energies), np.argsort(energies, kind="stable"))
        routes = np.stack(np.broadcast_arrays(x[0], program.align(x, x[0])), axis=1)
        tops = lines.scanned(program, routes[:, 0], routes[:, 1], _SCAN)[0]
        # An end from which the line to the lowest never rises lies on that one's slope.
        parted = np.append(0, np.flatnonzero(tops > energies + local.window_at(energies)))
        x, energies, routes, tops = take((x, energies, routes, tops), np.unique(parted))
        features = atlas.registry.shadow.sketch(program.fingerprint(x))
        signature = atlas.registry.signature()
    edges = 1 + np.argsort(tops[1:], kind="stable")
    edges = edges[np.isfinite(tops[edges])]
    network = Network(
        energies=energies,
        points=x,
        features=features,
        shapes=np.full(len(x), UNVERIFIED),
        radii=np.zeros(len(x)),
        ends=np.column_stack([0 * edges, edges]),
        heights=tops[edges],
        verified=np.zeros(len(edges), bool),
        offsets=2 * np.arange(len(edges) + 1),
        waypoints=routes[edges].reshape(-1, x.shape[1]),
    )
    notes = (
        f"Not converged: none of {tried} descents reached a minimum that could be verified. These "
        "are their lowest ends, unverified, and the barriers are only the tops of straight lines.",
        "That is usual where the energy has many kinks, as a ReLU network's has; jaxelm.connect "
        "finds lower paths between such ends. Otherwise the valleys were too long to follow: "
        "rescale the parameters, or raise max_time.",
    )
    report = Report(
        converged=False,
        up_to=-np.inf,
        unseen=np.nan,
        flatness=np.nan,
        gelman_rubin=np.nan,
        distance=np.nan,
        steps=0,
        descents=tried,
        evaluations=int(program.meter.work),
        useful=np.nan,
        nonfinite=0,
        seconds=clock.elapsed,
        notes=notes,
    )
    return Landscape(
        Record(
            network=network,
            owner=np.arange(len(x)),
            census=Census.join([]),
            uniform=Census.join([]),
            trace=Trace.empty(x),
            report=report,
            layout=local.geometry.layout(),
            descent=signature,
            temperature=temperature,
            max_energy=atlas.max_energy,
            cutoff=np.inf,
        )
    )
