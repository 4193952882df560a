"""Sums of squares from NIST's Statistical Reference Datasets, with their certified minima."""

import re
from pathlib import Path

import jax.numpy as jnp
import numpy as np
from scipy import optimize, special, stats

import jaxelm
from jaxelm import spaces
from reference.real.answers import Real

MODELS = {
    "Misra1a": lambda xp, b, x: b[0] * (1 - xp.exp(-b[1] * x)),
    "BoxBOD": lambda xp, b, x: b[0] * (1 - xp.exp(-b[1] * x)),
    "Eckerle4": lambda xp, b, x: b[0] / b[1] * xp.exp(-(((x - b[2]) / b[1]) ** 2) / 2),
    "Bennett5": lambda xp, b, x: b[0] * (b[1] + x) ** (-1 / b[2]),
    "MGH09": lambda xp, b, x: b[0] * (x**2 + x * b[1]) / (x**2 + x * b[2] + b[3]),
    "MGH10": lambda xp, b, x: b[0] * xp.exp(b[1] / (x + b[2])),
    "MGH17": lambda xp, b, x: b[0] + b[1] * xp.exp(-x * b[3]) + b[2] * xp.exp(-x * b[4]),
    "Rat43": lambda xp, b, x: b[0] / (1 + xp.exp(b[1] - b[2] * x)) ** (1 / b[3]),
    "Lanczos3": lambda xp, b, x: sum(b[k] * xp.exp(-b[k + 1] * x) for k in (0, 2, 4)),
    "Thurber": lambda xp, b, x: (
        (b[0] + x * (b[1] + x * (b[2] + x * b[3]))) / (1 + x * (b[4] + x * (b[5] + x * b[6])))
    ),
}
_BOXES = {"MGH17": np.array([[-100, -200, -200, 0, 0], [100, 200, 200, 3, 3.0]])}
"""Any other box reaches from a tenth of the least of NIST's starts and answer to twice the most."""
_NEAR = 1e-3
"""As a share of the box: how far an optimiser may go from a listed minimum."""


def fit(folder, name):
    text = (Path(folder) / f"{name}.dat").read_text()
    given = np.array(re.findall(r"b\d += +(\S+) +(\S+) +(\S+)", text), float)
    certified = float(re.search(r"Residual Sum of Squares: +(\S+)", text)[1])
    (y, x), model = np.loadtxt(text.splitlines()[60:]).T, MODELS[name]
    sizes = np.array([np.abs(given).min(axis=1) / 10, 2 * np.abs(given).max(axis=1)])
    low, high = _BOXES.get(name, np.sort(sizes * np.sign(given[:, 2]), axis=0))

    def misses(b):
        return model(np, b, x) - y

    def fall(b):
        bounds = np.clip(b + _NEAR * (high - low) * np.array([[-1], [1]]), low, high)
        tolerances = dict.fromkeys(("ftol", "xtol", "gtol"), 1e-15)
        with np.errstate(all="ignore"):
            end = optimize.least_squares(misses, b, "cs", bounds, max_nfev=300, **tolerances)
        before = misses(b) @ misses(b)
        return 2 * end.cost < before - 1e-9 * before - 1e-14 * (y @ y)

    return Real(
        jaxelm.Problem(lambda b: jnp.sum((model(jnp, b, x) - y) ** 2), spaces.Box(low, high)),
        np.array([certified]),
        complete=certified * (1 - 1e-6),
        slack=1e-6 * certified,
        log_z=_log_z(model, x, y, low, high) if len(low) == 2 or name == "Eckerle4" else np.nan,
        fall=fall,
    )


def _log_z(model, x, y, low, high):
    """The first parameter is a factor, and has a Gaussian integral. The others get a grid."""
    points = round(200_000 ** (1 / (len(low) - 1)))
    axes = (low + (np.arange(points)[:, None] + 0.5) / points * (high - low)).T[1:]
    shapes = model(np, [1.0, *(grid.reshape(-1, 1) for grid in np.meshgrid(*axes))], x)
    sizes = np.maximum(np.sum(shapes**2, axis=1), 1e-12)
    best, width = shapes @ y / sizes, (2 * sizes) ** -0.5
    with np.errstate(divide="ignore"):
        inside = np.log(stats.norm.cdf(high[0], best, width) - stats.norm.cdf(low[0], best, width))
    logs = inside + np.log(np.pi / sizes) / 2 - y @ y + best**2 * sizes
    return special.logsumexp(logs) + np.log((high - low)[1:] / points).sum()
