"""A metric for L-BFGS, where all wells are long and narrow in the same directions.

Unscaled or correlated parameters make them so. L-BFGS remembers too few steps to learn that anew in
every descent, and would take thousands.
"""

import numpy as np

from jaxelm.engine.local.descents import takes_metric
from jaxelm.engine.local.interface import Local
from jaxelm.engine.local.rules import NO_METRIC
from jaxelm.engine.local.stationary import expansion, flat_curvature, place
from jaxelm.engine.runtime.rows import take
from jaxelm.kernels import batches
from jaxelm.kernels.lbfgs import PAIRS
from jaxelm.kernels.newton import DENSE, Site
from jaxelm.kernels.queries import SLOPES

_UNEVEN = (300, 1e6)
"""The least condition number of the Hessian that is worth a metric. The second is for so few
dimensions that L-BFGS can remember a step in each."""
_GAIN = 10
"""By so much the metric of the lowest well must lessen it in the others."""
_STEP = 1e-5
"""In the smooth chart: over this the change of chart is taken as linear."""
_COMPARED = 3
"""Wells, where each takes two gradients for every coordinate."""
_ON_A_BOUND = 1e-2
"""A chart that shrinks some step to this share is folded there."""


def metric(local: Local, site: Site) -> np.ndarray:
    """From the expansions at some minima, lowest first. It is empty if none would help."""
    if not takes_metric(local.program):
        return NO_METRIC
    site = take(site, (site.curvatures > flat_curvature(local, site)).all(axis=1))
    factors = (_by_axes if local.geometry.dim <= DENSE else _by_differences)(local, site)
    if not len(factors):
        return NO_METRIC
    before = np.linalg.cond(factors) ** 2
    after = np.linalg.cond(np.linalg.solve(factors[0], factors[len(factors) > 1 :])) ** 2
    if np.median(before) < max(_UNEVEN[local.geometry.dim < PAIRS], _GAIN * np.median(after)):
        return NO_METRIC
    inverse = factors[0] @ factors[0].T
    return inverse / np.trace(inverse)


def on_slopes(local: Local, x: np.ndarray) -> np.ndarray:
    """The `metric` for descents that creep along a valley, where curvatures have either sign."""
    if not takes_metric(local.program):
        return NO_METRIC
    site = expansion(local, x)
    sizes = np.abs(site.curvatures) + 2 * flat_curvature(local, site)
    return metric(local, site._replace(curvatures=sizes))


def _by_axes(local: Local, site: Site) -> np.ndarray:
    """For each well, a square root of its inverse Hessian in the chart of the flow."""
    ends = site.coords[:, None, None] + _STEP * np.stack([site.axes, -site.axes], axis=1)
    points = place(local.program, ends).reshape(-1, local.geometry.size)
    flow = local.program.map(batches.coordinates, points)[2]
    flow = flow.reshape(*ends.shape[:-1], flow.shape[-1])
    axes = np.nan_to_num(flow[:, 0] - flow[:, 1]) / (2 * _STEP)
    if axes.shape[1] != axes.shape[2]:
        return axes[:0]
    inside = np.linalg.svd(axes, compute_uv=False)[:, -1] > _ON_A_BOUND
    return (axes[inside] / np.sqrt(site.curvatures[inside])[..., None]).mT


def _by_differences(local: Local, site: Site) -> np.ndarray:
    """The same in a box of so many dimensions that an expansion has only the softest axes."""
    unit, factors = local.geometry.unit, []
    steps = _STEP * local.rule.zoom * np.diag(unit)
    for x in place(local.program, site.coords[:_COMPARED]):
        ahead, behind = (local.program.answer(SLOPES, x + way)[1] for way in (steps, -steps))
        if np.isfinite(hessian := (ahead - behind) * unit).all():
            curvatures, axes = np.linalg.eigh(hessian + hessian.T)
            factors += [axes / np.sqrt(curvatures)] if curvatures[0] > 0 else []
    return np.array(factors)
