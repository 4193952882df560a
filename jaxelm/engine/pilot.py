"""A first look at a problem, which sets every scale that a user would otherwise have to tune.

It does not depend on the seed, so all runs on one problem define their basins alike.
"""

from typing import NamedTuple

import numpy as np

from jaxelm.engine.descents import Ends, descend, make_rule
from jaxelm.engine.device import Device
from jaxelm.kernels import batches
from jaxelm.kernels.descent import CONVERGED, Rule
from jaxelm.problem import Problem, flat_batch

_PATIENCE = np.int64(1000)
"""Evaluations per descent. Polishing finishes those that need more."""


class Pilot(NamedTuple):
    """The scales of a problem."""

    rule: Rule
    scale: float
    """About how far the minima spread in energy."""
    typical: float
    """The median energy of a uniform point."""
    starts: np.ndarray
    """Points of finite energy."""
    ends: Ends
    """Where some of them descend to."""


def survey(problem: Problem, device: Device) -> Pilot:
    """Sample the space, descend from a few points, and derive the descent's tolerances."""
    rng, starts, count = (
        np.random.default_rng(1),
        device.reference[None][:0],
        min(device.lanes, 128),
    )
    if problem.starts is not None and not callable(problem.starts):
        starts = confined(device, flat_batch(problem.space, problem.starts), "starts")
        starts = starts[np.isfinite(device.evaluate(starts))]
    given, tried, uniform_energies = len(starts), 0, []
    while len(starts) < given + count and tried < 256 * device.lanes:
        uniform, own = device.draw(rng, 4 * device.lanes)
        if device.hooks.starts is not None:
            own = confined(device, own, "starts")
            own[1::2] = uniform[1::2]
        uniform_energies.append(device.evaluate(uniform))
        starts = np.concatenate([starts, own[np.isfinite(device.evaluate(own))]])
        tried += len(own)
    if not len(starts):
        raise ValueError(
            f"The energy is NaN or infinite at all {tried:,} points tried. Check it with "
            "jaxelm.evaluate, narrow the space, or give Problem(starts=...) a finite point."
        )
    starts = starts[: given + count]
    energies, sampled = device.evaluate(starts), np.concatenate(uniform_energies)
    typical = np.median(sampled[np.isfinite(sampled)] if np.isfinite(sampled).any() else energies)

    # Steep walls can dwarf the landscape, so the scale is refined on what the descents reach.
    scale, ends = _spread(energies), Ends(starts, energies, np.zeros(len(starts), int))
    for _ in range(4):
        rule = make_rule(scale, abs(ends.energy.min()), device.epsilon)
        ends = descend(device, rule._replace(limit=_PATIENCE), ends.x)
        base, coarse, grain = ends.energy.min(), scale, 1e-6 * scale + 100 * rule.noise
        relief = _spread(np.append(energies, base))
        rises = np.unique(np.round((ends.energy[ends.status == CONVERGED] - base) / grain))
        spread = np.quantile(rises[rises > 1], 0.75) * grain if (rises > 1).any() else 0
        low = np.quantile(energies, 0.1) - base
        scale = float(np.clip(spread or low or relief, 1e-6 * coarse, relief))
        if scale > 0.01 * coarse:
            break
    rule = make_rule(scale, abs(base) + scale, device.epsilon)
    return Pilot(
        rule, scale, float(typical), starts, descend(device, rule._replace(limit=_PATIENCE), ends.x)
    )


def confined(device: Device, x: np.ndarray, name: str) -> np.ndarray:
    """A user's points, which may miss the space by rounding only."""
    inside, projected = device.map(batches.confine, x)
    if not inside.all():
        raise ValueError(
            f"{name}[{np.argmin(inside)}] lies outside {device.space!r}. "
            "Widen the space, or move the point into it with space.project."
        )
    return projected


def _spread(energies: np.ndarray) -> float:
    return float(np.median(energies) - energies.min() or np.ptp(energies) or 1.0)
