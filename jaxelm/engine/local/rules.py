"""The tolerances of the descent, and how a map keeps them."""

from typing import Any

import numpy as np

from jaxelm.kernels.descent import Rule

CAP = 0.03
"""The longest step, in the space's units."""
LIMIT = 5000
"""Evaluations for one descent."""
_TOLERANCE, _NOISE = 1e-9, 1e-13
"""As shares of the minima's spread in energy."""
_ROUNDING = 16
"""An energy's rounding error, in units in its last place."""


def make_rule(scale: float, magnitude: float, epsilon: float) -> Rule:
    """The descent for a landscape whose minima span `scale`, at energies around `magnitude`."""
    noise = _ROUNDING * epsilon * magnitude + _NOISE * scale
    return rule_from(
        {"tolerance": _TOLERANCE * scale + noise, "noise": noise, "cap": CAP, "limit": LIMIT}
    )


def window(rule: Rule) -> float:
    """How far above its minimum a converged descent may stop."""
    return float(1000 * (rule.tolerance - rule.noise) + 10 * rule.noise)


def rule_from(stored: dict[str, Any]) -> Rule:
    """The inverse of `as_stored`."""
    floats = (np.float64(stored[name]) for name in ("tolerance", "noise", "cap"))
    return Rule._make([*floats, np.int64(stored["limit"])])


def as_stored(rule: Rule) -> dict[str, Any]:
    """As plain numbers."""
    return {name: value.item() for name, value in rule._asdict().items()}
