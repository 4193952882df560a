"""Elementary and special functions of intervals."""

from collections.abc import Callable
from typing import Any

import numpy as np

from jaxelm.proofs.intervals import EPSILON, TINY, absolute, between, outward, undefined

NUMPY_ERROR, SCIPY_ERROR = 16 * EPSILON, 1e-12
"""The relative errors that their functions are assumed to keep within."""
_GAMMA_BOTTOM, _LEAST_LOG_GAMMA = 1.4616321449683623, -0.12148629053585
_EVERYWHERE = (-np.inf, np.inf)

Function = Callable[[np.ndarray], np.ndarray]


def _monotone(
    function: Function,
    domain: tuple[float, float] = _EVERYWHERE,
    image: tuple[float, float] = _EVERYWHERE,
    falling: bool = False,
    error: float = NUMPY_ERROR,
    absolute_error: float = TINY,
) -> Function:
    def rule(a: np.ndarray) -> np.ndarray:
        ends = function(0.0 - a[0]), function(a[1] + 0.0)
        result = outward(between(*ends[:: -1 if falling else 1]), error, absolute_error)
        np.minimum(result, np.reshape([-image[0], image[1]], (2, 1, 1)), out=result)
        if domain == _EVERYWHERE:
            return result
        return undefined(result, (-a[0] < domain[0]) | (a[1] > domain[1]))

    return rule


def _special(name: str, *arguments: int) -> Function:
    def function(x: np.ndarray) -> Any:
        from scipy import special  # Slow to import.

        return getattr(special, name)(*arguments, x)

    return function


def _even(rule: Function) -> Function:
    return lambda a: rule(absolute(a))


def _passes(a: np.ndarray, phase: float, period: float) -> np.ndarray:
    """Whether each may hold the phase, give or take whole periods."""
    turns = (a + np.reshape([phase, -phase], (2, 1, 1))) / period
    turns = np.floor(turns + 4 * EPSILON * (np.abs(turns) + 1))
    return turns[0] + turns[1] >= 0


def _wave(function: Function, crest: float) -> Function:
    def rule(a: np.ndarray) -> np.ndarray:
        ends = function(-a[0]), function(a[1])
        result = outward(between(np.minimum(*ends), np.maximum(*ends)), NUMPY_ERROR)
        result[0][_passes(a, crest + np.pi, 2 * np.pi)] = 1
        result[1][_passes(a, crest, 2 * np.pi)] = 1
        return np.minimum(result, 1)

    return rule


def _tangent(a: np.ndarray) -> np.ndarray:
    return undefined(_monotone(np.tan)(a), _passes(a, np.pi / 2, np.pi))


def _log_gamma(a: np.ndarray) -> np.ndarray:
    ends = _special("gammaln")(np.abs(a))
    bottom = (-a[0] < _GAMMA_BOTTOM + 1e-6) & (a[1] > _GAMMA_BOTTOM - 1e-6)
    result = between(np.where(bottom, _LEAST_LOG_GAMMA, ends.min(axis=0)), ends.max(axis=0))
    return undefined(outward(result, SCIPY_ERROR, SCIPY_ERROR), a[0] > 0)


def _logistic(x: np.ndarray) -> np.ndarray:
    small = np.exp(-np.abs(x))
    return np.where(x > 0, 1, small) / (1 + small)


def real_power(a: np.ndarray, exponent: float) -> np.ndarray:
    """Of a base that is not negative."""
    return _monotone(lambda x: x**exponent, _POSITIVE, _POSITIVE, exponent < 0)(a)


def log_add_exp(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """It is the greater, plus a term of at most log 2 that may cancel it."""
    result = between(np.logaddexp(-a[0], -b[0]), np.logaddexp(a[1], b[1]))
    return outward(result, NUMPY_ERROR, NUMPY_ERROR)


_POSITIVE, _UNIT = (0.0, np.inf), (-1.0, 1.0)
FUNCTIONS: dict[str, Function] = {
    "exp": _monotone(np.exp, image=_POSITIVE),
    "expm1": _monotone(np.expm1, image=(-1, np.inf)),
    "log": _monotone(np.log, _POSITIVE),
    "log1p": _monotone(np.log1p, (-1, np.inf)),
    "sin": _wave(np.sin, np.pi / 2),
    "cos": _wave(np.cos, 0.0),
    "tan": _tangent,
    "asin": _monotone(np.arcsin, _UNIT),
    "acos": _monotone(np.arccos, _UNIT, _POSITIVE, falling=True),
    "atan": _monotone(np.arctan),
    "sinh": _monotone(np.sinh),
    "cosh": _even(_monotone(np.cosh, image=(1, np.inf))),
    "tanh": _monotone(np.tanh, image=_UNIT),
    "asinh": _monotone(np.arcsinh),
    "acosh": _monotone(np.arccosh, (1, np.inf), _POSITIVE),
    "atanh": _monotone(np.arctanh, _UNIT),
    "logistic": _monotone(_logistic, image=(0, 1)),
    "sech2": _even(
        _monotone(lambda x: np.cosh(x) ** -2.0, image=(0, 1), falling=True, error=3 * NUMPY_ERROR)
    ),
    "erf": _monotone(_special("erf"), image=_UNIT, error=SCIPY_ERROR),
    "erfc": _monotone(_special("erfc"), image=(0, 2), falling=True, error=SCIPY_ERROR),
    "lgamma": _log_gamma,
    "digamma": _monotone(
        _special("digamma"), _POSITIVE, error=SCIPY_ERROR, absolute_error=SCIPY_ERROR
    ),
    "trigamma": _monotone(_special("zeta", 2), _POSITIVE, _POSITIVE, True, SCIPY_ERROR),
}
"""By the names of JAX's primitives. `sech2` is the derivative of `tanh`."""
