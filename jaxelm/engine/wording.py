"""A verdict in words."""

import numpy as np

from jaxelm.engine.registry import Registry
from jaxelm.engine.verdict import Verdict
from jaxelm.kernels.newton import DENSE
from jaxelm.landscape import Landscape
from jaxelm.landscape._census import RESOLVED_CELLS
from jaxelm.landscape._network import FLAT, KINK

INTERRUPTED = "The run was interrupted."
_LONGER = "Give explore a larger max_time or max_steps."
_OBSTACLES = {
    "short": f"too few descents have been made to judge by. {_LONGER}",
    "unscanned": f"the check of every state for a minimum has not finished. {_LONGER}",
    "new": f"new minima were still turning up. {_LONGER}",
    "rare": f"few groups of chains met some minima, so others may be missing. {_LONGER}",
    "unrefined": f"paths that could lower a barrier are yet to be refined. {_LONGER}",
    "falling": f"barriers were still falling. {_LONGER}",
    "crowded": "the lowest paths may lead through minima that were not kept. Raise max_minima.",
    "lost": "some descents ended low without reaching a verified minimum. If they met non-finite "
    "energies, make that edge a bound of the space; otherwise smooth or rescale the energy.",
    "bound": "some barriers are only upper bounds, since no saddle was found on them. A pass on a "
    "kink has none: smooth the energy if it has kinks, and otherwise run for longer.",
    "unflooded": "some barriers are only upper bounds, since there are too many states below them "
    "to visit. A longer run may lower them, or prove more of them.",
    "flatness": f"the chains do not yet visit the basins and levels evenly. {_LONGER}",
    "mixing": f"the groups of chains still differ in where they go. {_LONGER}",
    "halves": f"the two halves of the chains found different maps. {_LONGER}",
}


def describe(
    verdict: Verdict, landscape: Landscape, registry: Registry, creeping: bool, stopped: str
) -> tuple[str, ...]:
    """The notes of a report."""
    record, count, up_to = landscape._record, len(landscape), landscape.report.up_to
    unflooded = verdict.obstacle == "bound" and registry.device.space._discrete
    obstacle = _OBSTACLES.get("unflooded" if unflooded else verdict.obstacle)
    if verdict.whole and np.isinf(up_to):
        notes = [f"Converged: the whole landscape, with {_minima(count)} and every barrier."]
    elif verdict.vouched:
        notes = [
            f"Converged up to energy {up_to:.7g}: the lowest {_minima(verdict.vouched)} and the "
            "barriers between them."
        ]
        beyond = "Higher minima are pooled; raise max_minima or max_energy to list them."
        notes.append(beyond if verdict.whole else f"Above that, {obstacle}")
    else:
        notes = [f"Not converged: {obstacle}"]
    if stopped:
        notes.append(stopped)
    if verdict.unseen >= 0.5:
        notes.append(f"An estimated {verdict.unseen:,.0f} or more minima are still unseen.")

    edges = landscape._tree.gaps
    apart = int(np.sum(np.isinf(landscape._tree.heights[edges])))
    if bounds := int(np.sum(~landscape._verified[edges])) - apart:
        notes.append(
            f"{bounds:,} of the {count - 1:,} joins are upper bounds, not verified saddles."
        )
    if apart:
        notes.append(f"The tree is in {apart + 1:,} parts, with no known path between them.")
    shapes = record.network.shapes[landscape._nodes]
    kink = "a kink at the bottom"
    if registry.device.space._dim > DENSE:  # Only part of the Hessian is seen.
        kink += ", or curvatures too uneven for Newton's method to finish"
    for shape, text in ((FLAT, "a flat bottom, shown as one point"), (KINK, kink)):
        if number := int(np.sum(shapes == shape)):
            notes.append(f"Verified only by probing nearby: {_minima(number)} with {text}.")
    if landscape.report.nonfinite:
        notes.append(
            f"The energy was NaN or infinite at {landscape.report.nonfinite:,} sampled points, "
            "which count as outside the space."
        )
    if registry.lost:
        notes.append(
            f"{registry.lost:,} descents reached no minimum and count towards the pool "
            f"({registry.blocked:,} were stopped by non-finite energies); the lowest ended at "
            f"{registry.lowest_lost:.7g}."
        )
    if len(record.census.node) and landscape._mass.cells < RESOLVED_CELLS:
        notes.append(
            f"Few samples carry the mass at temperature {landscape.temperature:g}, so it and its "
            "error are rough. Run for longer, or use a temperature nearer to the barriers' size."
        )
    elif landscape.mass_error.max() > 0.03:
        notes.append("Masses are rough, and errors this large may be understated. Run for longer.")
    if creeping:
        notes.append(
            "Chains climb the energy range only slowly, so the density of states is rough"
            + (", and masses may be further off than their errors say." if count > 1 else ".")
        )
    return tuple(notes)


def _minima(count: int) -> str:
    return "1 minimum" if count == 1 else f"{count:,} minima"
