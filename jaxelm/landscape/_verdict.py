"""A verdict in three lines at most: what is vouched for, what is not, and the one thing to do."""

import numpy as np

from jaxelm.landscape._network import UNVERIFIED
from jaxelm.landscape._unseen import rounded_up
from jaxelm.landscape._view import View

MORE = "The rest is in `report`."


def verdict_lines(view: View) -> list[str]:
    """They follow from the map's tables, so they hold for any part of it, at any temperature."""
    record = view.record
    doubts, advice = _doubts(view), record.advice or record.mass_advice
    lines = [vouched_line(view)]
    lines += [f"Not vouched for: {'; '.join(doubts)}."] * bool(doubts)
    lines += [f"To do: {advice}"] * bool(advice)
    if len(lines) > 1:
        lines[-1] += f" {MORE}"
    return lines


def vouched_line(view: View) -> str:
    """The first of them."""
    record, report, count = view.record, view.record.report, view.vouched
    if not record.descent:
        return "Imported, and not checked."
    exact = record.thermal is not None and record.thermal.exact
    masses = f" Masses and log Z are {'exact' if exact else 'settled'}." * report.mass_converged
    if not count:
        ends = np.all(record.network.shapes[view.nodes] == UNVERIFIED)
        return f"Not converged{': no minimum is verified' * bool(ends)}.{masses}"
    hidden = not report.min_depth and len(view.nodes) < len(view.labels)
    what = f"{count:,} minima" if count > 1 else "minimum"
    if report.up_to < np.inf or hidden:
        what = f"the lowest {what}"
    else:
        what = f"all {what}" if count > 1 else "the one minimum"
    what += f" at least {report.min_depth:g} deep" * bool(report.min_depth)
    what += " within reach of the given point" * record.around
    what += " in the region searched" * (report.proven and record.region is not None)
    what += " and their barriers" * (record.barriers and count > 1)
    return f"Converged{', and proven' * report.proven}: {what}.{masses}"


def _doubts(view: View) -> list[str]:
    record, report, edges = view.record, view.record.report, view.tree.gaps
    apart = int(np.isinf(view.tree.heights[edges]).sum())
    bounds = int(np.sum(~view.verified[edges])) - apart
    unseen, weighed = report.unseen_share, not np.isnan(view.mass.share).all()
    rare = rounded_up(100 * unseen) if view.vouched and 0 < unseen < 1 else ""
    doubts = {
        "higher minima": view.vouched and report.up_to < np.inf,
        "that no minimum or lower barrier is missing": not view.vouched,
        "all that is out of reach": record.around,
        "barriers, which were not sought": not record.barriers,
        f"paths between the tree's {apart + 1:,} parts": apart and record.barriers,
        f"how tight {bounds:,} upper {'bound is' if bounds == 1 else 'bounds are'}": bounds,
        "masses": weighed and not report.mass_converged,
        f"basins that under {rare}% of random starts reach": rare,
        "places where the energy is NaN or infinite": report.nonfinite and not report.proven,
    }
    return [text for text, holds in doubts.items() if holds]
