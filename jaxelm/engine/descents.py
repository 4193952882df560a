"""Batches of descents outside the chains. Finished ones leave the batch, so none waits."""

from typing import NamedTuple

import numpy as np

from jaxelm.engine.budget import Budget
from jaxelm.engine.device import Device, put, take
from jaxelm.kernels import batches
from jaxelm.kernels.descent import RUNNING, Descent, Rule
from jaxelm.kernels.sliding import EVALUATIONS

CAP, LIMIT = 0.03, 5000
_TINY = 2e-3


class Ends(NamedTuple):
    """Where descents stopped, and why."""

    x: np.ndarray
    energy: np.ndarray
    status: np.ndarray


def make_rule(scale: float, magnitude: float, epsilon: float) -> Rule:
    """The descent for a landscape whose minima span `scale`, at energies around `magnitude`."""
    noise = 16 * epsilon * magnitude + 1e-13 * scale
    return Rule(
        np.float64(1e-9 * scale + noise), np.float64(noise), np.float64(CAP), np.int64(LIMIT)
    )


def window(rule: Rule) -> float:
    """How far above its minimum a converged descent may stop."""
    return float(1000 * (rule.tolerance - rule.noise) + 10 * rule.noise)


def begin(device: Device, rule: Rule, x: np.ndarray) -> Descent:
    """A new descent from every point."""
    return device.map(batches.begin, x, shared=(rule,))


def descend(device: Device, rule: Rule, x: np.ndarray, budget: Budget | None = None) -> Ends:
    """Descend from every point. Those that the budget cuts short are still RUNNING."""
    state, ends = begin(device, rule, x), x.copy()
    live, ticks = np.arange(len(x)), 4 if device.space._discrete else 24
    while len(live):
        # A slice of the queue at a time keeps the batches full and the clock in sight.
        rows = live[: 8 * device.lanes]
        ends[rows] = _advance(
            device, rule, state, rows, ticks if len(live) > device.lanes else 4 * ticks
        )
        live = live[state.status[live] == RUNNING]
        if budget is not None and budget.spent:
            break
    return Ends(ends, state.energy, state.status)


def relax(device: Device, rule: Rule, x: np.ndarray, reach: np.ndarray) -> np.ndarray:
    """Move each point a few descent steps downhill, but no further than its `reach`."""
    if device.hooks.descent is None:
        moved = device.map(batches.slide, x, np.minimum(reach / 2, rule.cap), work=EVALUATIONS)
    else:
        moved = _advance(device, rule, begin(device, rule, x), np.arange(len(x)), 3)
    move = np.where(np.isfinite(moved), moved - x, 0)
    return x + move * np.minimum(1, reach / (device.length(move) + 1e-300))[:, None]


def trajectories(
    device: Device, rule: Rule, x: np.ndarray, budget: Budget | None = None
) -> list[np.ndarray]:
    """The points that each descent passes through, from its start. Tiny steps are run together."""
    state = begin(device, rule, x)
    live = np.arange(len(x))
    owners, points, last, ticks = [live], [x], x.copy(), 1
    while len(live) and not (budget is not None and budget.spent):
        owners.append(live)
        points.append(_advance(device, rule, state, live, ticks))
        stride = device.length(points[-1] - last[live]).max() / ticks + 1e-300
        ticks = 1 if device.space._discrete else int(np.clip(_TINY / stride, 1, min(2 * ticks, 32)))
        last[live] = points[-1]
        live = live[state.status[live] == RUNNING]
    owner = np.concatenate(owners)
    visited = np.concatenate(points)[np.argsort(owner, kind="stable")]
    return np.split(visited, np.cumsum(np.bincount(owner))[:-1])


def _advance(
    device: Device, rule: Rule, state: Descent, rows: np.ndarray, ticks: int
) -> np.ndarray:
    shared, lanes = (rule, np.int64(ticks)), device.lanes_for(len(rows), ticks)
    new, x = device.map(batches.advance, take(state, rows), shared=shared, lanes=lanes, work=ticks)
    put(state, rows, new)
    return x
