"""The pilot: a first look at a problem, which sets every scale that a user would have to tune.

It does not depend on the seed, so all runs on one problem define their basins alike.
"""

from typing import NamedTuple

import numpy as np

from jaxelm.engine.local.descents import Descender, Ends
from jaxelm.engine.local.rules import as_stored, make_rule, rule_from
from jaxelm.engine.runtime.program import Program
from jaxelm.kernels.descent import CONVERGED, RUNNING, Rule
from jaxelm.problem import flat_batch

_DESCENTS = (8, 128)
"""Limits on the number of descents."""
_DRAWS = 256
"""Batches of points that are tried, at most, for enough of finite energy."""
_PATIENCE = 1000
"""Evaluations per descent. Polishing finishes those that need more."""
_REFINEMENTS = 4
_SETTLED = 0.01
"""The scale stands once a refinement leaves it more than this share of what it was."""
_SHRINKAGE = 1e-6
"""The least share of the scale that one refinement can resolve."""


class Pilot(NamedTuple):
    """The scales of a problem."""

    rule: Rule
    scale: float
    """About how far the minima spread in energy."""
    typical: float
    """The median energy of a uniform point."""
    starts: np.ndarray
    """Points of finite energy."""
    energies: np.ndarray
    """Theirs, by which a checkpoint knows its problem."""
    ends: Ends
    """Where they descend to."""


def survey(program: Program, seconds: float = np.inf) -> Pilot:
    """Sample the space, descend from a few points, and derive the descent's tolerances.

    Descents that take more than so many `seconds` in all stay where they have got to.
    """
    starts, sampled = _starts(program)
    energies = program.evaluate(starts)
    typical = np.median(sampled if len(sampled) else energies)
    descender = Descender(program)
    descender.prepare(make_rule(1, 1, 0)).ready()
    deadline = program.clock.elapsed + seconds

    def descend(rule: Rule, old: Ends) -> Ends:
        ends = Ends(old.x.copy(), old.energy.copy(), old.status.copy())
        for _ in descender.working(rule_from(as_stored(rule) | {"limit": _PATIENCE}), ends):
            if program.clock.elapsed > deadline:
                break
        return ends

    # Steep walls can dwarf the landscape, so the scale is refined on what the descents reach.
    scale = _spread(energies)
    ends = Ends(starts, energies, np.full(len(starts), RUNNING))
    for _ in range(_REFINEMENTS):
        rule = make_rule(scale, abs(ends.energy.min()), program.epsilon)
        ends = descend(rule, ends)
        base = ends.energy.min()
        coarse = scale
        grain = _SHRINKAGE * scale + 100 * rule.noise
        relief = _spread(np.append(energies, base))
        rises = np.unique(np.round((ends.energy[ends.status == CONVERGED] - base) / grain))
        spread = np.quantile(rises[rises > 1], 0.75) * grain if (rises > 1).any() else 0
        low = np.quantile(energies, 0.1) - base
        scale = float(np.clip(spread or low or relief, _SHRINKAGE * coarse, relief))
        if scale > _SETTLED * coarse:
            break
    rule = make_rule(scale, abs(base) + scale, program.epsilon)
    return Pilot(rule, scale, float(typical), starts, energies, descend(rule, ends))


def _starts(program: Program) -> tuple[np.ndarray, np.ndarray]:
    """The problem's given starts and some drawn ones; and the finite energies of uniform points."""
    problem = program.problem
    rng = np.random.default_rng(1)
    starts = program.reference[None][:0]
    if problem.starts is not None and not callable(problem.starts):
        starts = program.confined(flat_batch(problem.space, problem.starts), "starts")
        starts = starts[np.isfinite(program.evaluate(starts))]
    wanted = len(starts) + int(np.clip(program.lanes, *_DESCENTS))
    tried = 0
    sampled = []
    while len(starts) < wanted and tried < _DRAWS * program.lanes:
        uniform, own = program.draw(rng, program.wide_lanes)
        sampled.append(energies := program.evaluate(uniform))
        if program.hooks.starts is not None:
            own = program.confined(own, "starts")
            own[1::2] = uniform[1::2]
            energies = program.evaluate(own)
        starts = np.concatenate([starts, own[np.isfinite(energies)]])
        tried += len(own)
    if not len(starts):
        raise ValueError(
            f"The energy is NaN or infinite at all {tried:,} points tried. Check it with "
            "jaxelm.evaluate, narrow the space, or give Problem(starts=...) a finite point."
        )
    energies = np.concatenate(sampled)
    return starts[:wanted], energies[np.isfinite(energies)]


def _spread(energies: np.ndarray) -> float:
    return float(np.median(energies) - energies.min() or np.ptp(energies) or 1.0)
