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
_ROOF = 30
"""In spreads. About there, the rounding of an energy outgrows the noise."""
_SIZES = (1e-50, 1e50)
"""Limits on the sizes of energy that a rule is made for, so that no square of one overflows."""
NO_METRIC = np.zeros((0, 0))
_UNSCALED: dict[str, Any] = {"zoom": 1.0, "roof": np.inf, "metric": NO_METRIC}
"""For the maps and checkpoints of release 1.0, which store none of these."""


def make_rule(scale: float, magnitude: float, epsilon: float, zoom: float = 1.0) -> Rule:
    """The descent for a landscape whose minima span `scale`, at energies around `magnitude`."""
    scale, magnitude = np.clip([scale, magnitude], *_SIZES)
    noise = _ROUNDING * epsilon * magnitude + _NOISE * scale
    return rule_from(
        {
            "tolerance": _TOLERANCE * scale + noise,
            "noise": noise,
            "cap": CAP,
            "limit": LIMIT,
            "zoom": zoom,
            "roof": magnitude + _ROOF * scale,
        }
    )


def window(rule: Rule) -> float:
    """How far above its minimum a converged descent may stop."""
    return float(1000 * (rule.tolerance - rule.noise) + 10 * rule.noise)


def spread(rule: Rule) -> float:
    """The spread of the minima that a rule was made for."""
    return float((rule.tolerance - rule.noise) / _TOLERANCE)


def limited(rule: Rule, evaluations: int) -> Rule:
    """With another limit on the evaluations."""
    return rule_from(as_stored(rule) | {"limit": evaluations})


def plain(rule: Rule) -> Rule:
    """Without its metric, for the kernels that need none and are compiled once for all rules."""
    return rule._replace(metric=NO_METRIC)


def rule_from(stored: dict[str, Any]) -> Rule:
    """The inverse of `as_stored`."""
    stored = {**_UNSCALED, **stored}
    kinds = dict.fromkeys(Rule._fields, np.float64) | {"limit": np.int64}
    rule = Rule._make(kind(stored[name]) for name, kind in kinds.items())
    return rule if rule.metric.size else plain(rule)


def as_stored(rule: Rule) -> dict[str, Any]:
    """As plain numbers and lists."""
    return {name: value.tolist() for name, value in rule._asdict().items()}
